//! Ending a set: one pool after another, so that each can still hand work to those after it.

use std::thread::JoinHandle;
use std::time::Duration;
use std::{fmt, mem, thread};

use poolworks_core::time::Deadline;
use poolworks_core::{ExecutorService, Task};

use super::member::Typed;
use super::{Member, Owned, PoolSetHandle, Removal};
use crate::text::Quoted;

/// What [`close`](PoolSetHandle::close) left undone. It shows as one line.
#[derive(Debug)]
#[non_exhaustive]
pub struct PoolSetCloseReport {
    /// The pools that had work left at the deadline, removed ones first, in the shutdown order.
    pub unfinished: Vec<Unfinished>,
}

/// The work that one pool had left at the deadline.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// The pool's name.
    pub pool: String,
    /// How many tasks were running. They have been asked to stop, except in the global pool, which
    /// carries on, and whose queued tasks count here too. In a fork-join pool where only callers
    /// of `invoke` or `scope` were at work, it is 1.
    pub still_running: usize,
    /// The tasks that never started. Dropping them cancels them.
    pub unstarted: Vec<Task>,
}

impl Unfinished {
    /// Closes the pool. One that is idle at the deadline has lost nothing, although its threads may
    /// not have exited yet.
    fn after_closing(member: &Member, deadline: Deadline) -> Option<Self> {
        let (executor, timeout) = (&member.executor, time_left(deadline));
        let (counted, unstarted) = if !member.is_global {
            let left = executor.close(timeout);
            (left.still_running, left.unstarted)
        } else if executor.wait_idle(timeout) {
            return None;
        } else {
            let stats = executor.stats();
            (stats.active + stats.queued, Vec::new())
        };
        // The figures cover a pool's own threads, but callers work in a fork-join pool too.
        let is_busy =
            matches!(member.typed, Typed::ForkJoin(_)) && !executor.wait_idle(Duration::ZERO);
        let still_running = counted.max(is_busy.into());
        (still_running > 0 || !unstarted.is_empty()).then(|| Self {
            pool: executor.name().to_owned(),
            still_running,
            unstarted,
        })
    }
}

fn time_left(deadline: Deadline) -> Duration {
    deadline.remaining().unwrap_or(Duration::MAX)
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
    ///
    /// Pools that a reload has removed may still feed the others, so they drain first, but the others
    /// wait for them for at most half of `timeout`.
    pub fn close(&self, timeout: Duration) -> PoolSetCloseReport {
        let (halfway, deadline) = (Deadline::after(timeout / 2), Deadline::after(timeout));
        let mut control = self.0.control.lock();
        control.is_closed = true;
        control.replace_watcher(None);
        let removed: Vec<_> = (control.removals.iter())
            .flat_map(|removal| removal.members.clone())
            .collect();
        drop(control);

        for member in &removed {
            member.executor.await_termination(time_left(halfway));
        }
        let snapshot = self.snapshot();
        let current: Vec<_> = (snapshot.config.shutdown_order().iter())
            .filter_map(|name| Unfinished::after_closing(snapshot.get(name)?.1, deadline))
            .collect();
        let unfinished = (removed.iter())
            .filter_map(|member| Unfinished::after_closing(member, deadline))
            .chain(current)
            .collect();
        self.0.control.lock().replace_watchdog(None);
        PoolSetCloseReport { unfinished }
    }

    /// The owner is being dropped (guarantee 8).
    pub(super) fn end(&self) {
        let mut control = self.0.control.lock();
        let was_closed = mem::replace(&mut control.is_closed, true);
        control.replace_watcher(None);
        let removals = mem::take(&mut control.removals);
        let owners: Vec<_> = (self.config().shutdown_order().iter())
            .filter_map(|name| control.owners.remove(name))
            .collect();
        drop(control);

        let is_own_thread = (removals.iter().flat_map(|removal| &removal.members))
            .chain(owners.iter().map(|owned| &owned.member))
            .any(|member| member.executor.is_own_thread());
        if was_closed {
            drop(owners);
        } else if is_own_thread || thread::panicking() {
            // This thread must not wait, yet the order must hold. If no thread can be had, the
            // closure's captures are dropped here.
            let set = self.clone();
            let builder = thread::Builder::new().name("pool-set-close".into());
            let _ = poolworks_core::threads::spawn_background(builder, move || {
                set.drain(removals, owners)
            });
        } else {
            self.drain(removals, owners);
        }
    }

    fn drain(&self, removals: Vec<Removal>, owners: Vec<Owned>) {
        // The watchdog stays to tell of a task that holds this up.
        removals
            .into_iter()
            .for_each(|removal| join(removal.thread));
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
        stopping.into_iter().for_each(join);
    }
}

/// Waits for one of the set's background threads, unless that is the one that drops the set.
fn join(background: JoinHandle<()>) {
    if background.thread().id() != thread::current().id() {
        let _ = background.join();
    }
}
