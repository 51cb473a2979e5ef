//! Ending a set: one pool after another, so that each can still hand work to those after it.

use std::time::Duration;
use std::{fmt, mem, thread};

use poolworks_core::time::Deadline;
use poolworks_core::{ExecutorService, Task};

use super::{Member, Owned, PoolSetHandle};
use crate::text::Quoted;

/// What [`close`](PoolSetHandle::close) left undone. It shows as one line.
#[derive(Debug)]
#[non_exhaustive]
pub struct PoolSetCloseReport {
    /// The pools that had work left at the deadline, in the shutdown order.
    pub unfinished: Vec<Unfinished>,
}

/// The work that one pool had left at the deadline.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// The pool's name.
    pub pool: String,
    /// How many tasks were running. They have been asked to stop, except in the global pool, which
    /// carries on, and whose queued tasks count here too.
    pub still_running: usize,
    /// The tasks that never started. Dropping them cancels them.
    pub unstarted: Vec<Task>,
}

impl Unfinished {
    fn after_closing(member: &Member, timeout: Duration) -> Self {
        let executor = &member.executor;
        let (still_running, unstarted) = if !member.is_global {
            let left = executor.close(timeout);
            (left.still_running, left.unstarted)
        } else if executor.wait_idle(timeout) {
            (0, Vec::new())
        } else {
            let stats = executor.stats();
            (stats.active + stats.queued, Vec::new())
        };
        Self {
            pool: executor.name().to_owned(),
            still_running,
            unstarted,
        }
    }
}

impl PoolSetCloseReport {
    /// Whether every accepted task ended in time.
    pub fn is_clean(&self) -> bool {
        self.unfinished.is_empty()
    }
}

impl fmt::Display for PoolSetCloseReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |left: &Unfinished| {
            format!(
                "pool {}: {} still running, {} never started",
                Quoted(&left.pool),
                left.still_running,
                left.unstarted.len()
            )
        };
        let pools: Vec<_> = self.unfinished.iter().map(describe).collect();
        f.write_str(&if pools.is_empty() {
            "every task finished".to_owned()
        } else {
            pools.join("; ")
        })
    }
}

impl PoolSetHandle {
    /// Shuts the pools down within `timeout` in all, and says what did not finish.
    ///
    /// Each pool in the shutdown order refuses new tasks and drains while those after it still accept
    /// work. At the deadline, the rest give up their queued tasks and ask their running ones to stop.
    pub fn close(&self, timeout: Duration) -> PoolSetCloseReport {
        let deadline = Deadline::after(timeout);
        let mut control = self.0.control.lock();
        control.is_closed = true;
        control.replace_watcher(None);
        let snapshot = self.snapshot();
        let current = snapshot
            .config
            .shutdown_order()
            .iter()
            .filter_map(|name| Some(snapshot.get(name)?.1));
        let members: Vec<_> = control
            .removed
            .iter()
            .map(|owned| &owned.member)
            .chain(current)
            .cloned()
            .collect();
        drop(control);

        let mut unfinished = Vec::new();
        for member in members {
            let left =
                Unfinished::after_closing(&member, deadline.remaining().unwrap_or(Duration::MAX));
            // An idle pool that was reached at the deadline has lost nothing.
            if left.still_running > 0 || !left.unstarted.is_empty() {
                unfinished.push(left);
            }
        }
        self.0.control.lock().replace_watchdog(None);
        PoolSetCloseReport { unfinished }
    }

    /// The owner is being dropped (guarantee 8).
    pub(super) fn end(&self) {
        let mut control = self.0.control.lock();
        let was_closed = mem::replace(&mut control.is_closed, true);
        control.replace_watcher(None);
        let mut owners = mem::take(&mut control.removed);
        owners.extend(
            self.config()
                .shutdown_order()
                .iter()
                .filter_map(|name| control.owners.remove(name)),
        );
        drop(control);

        let is_own_thread = owners
            .iter()
            .any(|owned| owned.member.executor.is_own_thread());
        if was_closed {
            drop(owners);
        } else if is_own_thread || thread::panicking() {
            // This thread must not wait, yet the order must hold. If no thread can be had, the
            // closure's captures are dropped here.
            let set = self.clone();
            let _ = thread::Builder::new()
                .name("pool-set-close".into())
                .spawn(move || set.drain(owners));
        } else {
            self.drain(owners);
        }
    }

    fn drain(&self, owners: Vec<Owned>) {
        // The watchdog stays to tell of a task that holds this up.
        for owned in owners {
            if owned.member.is_global {
                owned.member.executor.wait_idle(Duration::MAX);
            }
            drop(owned);
        }
        let mut control = self.0.control.lock();
        control.replace_watchdog(None);
        let stopping = mem::take(&mut control.stopping);
        drop(control);
        for background in stopping {
            if background.thread().id() != thread::current().id() {
                let _ = background.join();
            }
        }
    }
}
