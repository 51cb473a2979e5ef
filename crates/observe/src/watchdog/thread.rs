//! The watchdog's thread.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use poolworks_core::ExecutorService;

use super::checks::Checks;
use super::settings::{Expectations, Timing};
use crate::alert::Alert;
use crate::monitor::Monitor;
use crate::ticker::Ticker;

/// Starts a thread that at each interval checks the pools which `pools` then lists.
///
/// # Errors
///
/// If the system has no thread to give.
pub fn spawn_watchdog(
    timing: Timing,
    pools: impl Fn() -> Vec<(Arc<Monitor>, Expectations)> + Send + 'static,
    on_alert: impl Fn(Alert) + Send + 'static,
) -> io::Result<Ticker> {
    // What the pools that are listed now have discarded so far is not reported.
    let first_checks = |(monitor, _): (Arc<Monitor>, _)| {
        let discarded = monitor.pool()?.stats().discarded;
        Some((monitor.id(), Checks::new(monitor, discarded)))
    };
    let mut by_pool: HashMap<_, _> = pools().into_iter().filter_map(first_checks).collect();
    Ticker::start("pool-watchdog", timing.interval, move || {
        let mut known = std::mem::take(&mut by_pool);
        for (monitor, expected) in pools() {
            let id = monitor.id();
            let mut checks = known.remove(&id).unwrap_or_else(|| Checks::new(monitor, 0));
            for alert in checks.run(timing, expected) {
                // The panic hook has printed the callback's panic, and the watchdog must go on.
                let _ = catch_unwind(AssertUnwindSafe(|| on_alert(alert)));
            }
            by_pool.insert(id, checks);
        }
    })
}
