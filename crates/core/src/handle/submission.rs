//! A submitted task as those who wait for it or cancel it see it, whatever its value's type.

use std::ops::ControlFlow::{Break, Continue};
use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;

use crate::runtime::{Pool, PoolCore, Worker, is_outside_pools, with_worker, withdraw};
use crate::stats::RunState;
use crate::sync;
use crate::sync::timing::{HELP_RECHECK, STAND_IN_RECHECK};
use crate::sync::{Backoff, Deadline, blocking, park_until, thread_waker};
use crate::task::{
    Cancel, CellRef, Claim, Context, HelpRequest, Kind, cancel, has_expired, on_top,
};
use crate::thread::stack;

/// What a handle's `try_cancel` found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CancelOutcome {
    /// The task had not started, and this call has cancelled it.
    Cancelled,
    /// The task has started, and is left to finish. For a moment this is also the answer while
    /// another thread is cancelling or discarding it.
    Running,
    /// The task had ended already. A join says how.
    Finished,
}

/// The key that a task waits under. A joiner that helps must run the key's earlier tasks first.
pub(crate) trait KeyOrder: Send + Sync {
    /// Whether the key's next task only lacks a worker.
    fn awaits_worker(&self) -> bool;

    /// Whether the calling code is part of the key's running task.
    fn is_running_caller(&self) -> bool;

    /// If the key awaits a worker, runs its tasks here until `is_done`, or until one asks for a delay.
    fn run_until(&self, is_done: &dyn Fn() -> bool);
}

/// A submitted task, lent by its handle.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub(super) cell: &'a CellRef,
    pub(super) pool: &'a Arc<dyn Pool>,
    pub(super) origin: &'static Location<'static>,
    pub(super) name: Option<&'a Arc<str>>,
    pub(super) deadline: Option<Instant>,
    pub(super) key: Option<&'a Arc<dyn KeyOrder>>,
}

impl<'a> Submission<'a> {
    pub(crate) fn pool(self) -> &'a Arc<dyn Pool> {
        self.pool
    }

    /// The pool whose workers run the task.
    fn runner(self) -> &'a dyn Pool {
        self.pool.core().run_on().unwrap_or(&**self.pool)
    }

    pub(crate) fn is_claimed(self) -> bool {
        self.cell.status().flags().is_claimed()
    }

    pub(crate) fn is_keyed(self) -> bool {
        self.key.is_some()
    }

    /// The task's key, unless the task has been given back and so has left its key's order.
    fn key(self) -> Option<&'a Arc<dyn KeyOrder>> {
        self.key
            .filter(|_| !self.cell.status().flags().is_given_back())
    }

    /// Whether the calling code holds up one of the runner's workers: it is on that worker, or is
    /// part of what that worker has forked.
    pub(crate) fn holds_up_runner(self) -> bool {
        let runner = self.runner().core();
        runner.is_own_worker() || Context::holds_up_worker_of(runner)
    }

    /// Whether guarantee 4 lets the calling code have the task run out of turn.
    pub fn may_help(self) -> bool {
        self.holds_up_runner() && !self.runner().has_strict_order()
    }

    /// Whether the task can only end after the calling code has.
    pub fn would_deadlock(self) -> bool {
        if is_outside_pools() {
            return false;
        }
        match self.is_claimed() {
            true => Context::is_inside_task(self.cell.status()),
            false => {
                self.runner().has_strict_order() && self.holds_up_runner()
                    || self.key().is_some_and(|key| key.is_running_caller())
            }
        }
    }

    /// Sees to it that the task starts, if the calling code holds up a worker that it may need. It
    /// waits for another worker to take the task, and has it run out of turn only if none can
    /// (guarantee 4). Keep the help request, if any, while waiting for the outcome.
    #[inline]
    #[must_use]
    pub fn help(self) -> Option<HelpRequest> {
        let may_help = !is_outside_pools() && !self.is_claimed() && self.may_help();
        if may_help && self.is_keyed() {
            return self.help_with_key(true);
        }
        (may_help && self.wait_until_stranded(true)).then(|| self.run_out_of_turn())?
    }

    /// A key's earlier tasks can take any time, and leave it without a worker more than once.
    #[inline(never)]
    fn help_with_key(self, has_handle: bool) -> Option<HelpRequest> {
        let wait = || blocking(|| self.wait_until_stranded(has_handle));
        while !self.would_deadlock() && self.pool.core().await_work(Deadline::Never, wait) {
            if let Some(request) = self.run_out_of_turn() {
                return Some(request);
            }
        }
        None
    }

    /// Waits until the task is stranded, and says `false` if it is claimed first. One that is in no
    /// queue is no sure thing until then: it may be about to be queued, or given back. Only the thread
    /// that `has_handle` may set the task's waker.
    fn wait_until_stranded(self, has_handle: bool) -> bool {
        let (mut has_spun, mut interval) = (false, HELP_RECHECK / 2);
        park_until(|| {
            loop {
                self.expire_if_late();
                if self.is_claimed() {
                    return Break(false);
                }
                if self.is_stranded() {
                    return Break(true);
                }
                if sync::LOOM {
                    sync::yield_now();
                } else if std::mem::replace(&mut has_spun, true) {
                    if has_handle {
                        self.cell.watch(thread_waker());
                    }
                    interval = STAND_IN_RECHECK.min(interval * 2);
                    return Continue(Deadline::after(interval));
                } else {
                    Backoff::with_local(|backoff| backoff.spin_until(|| self.is_claimed()));
                }
            }
        })
    }

    /// A worker runs the task at once. Forked work asks its worker to.
    #[must_use]
    pub(crate) fn run_out_of_turn(self) -> Option<HelpRequest> {
        let runner = self.runner().core();
        if runner.is_own_worker() {
            self.run_on_this_worker();
            return None;
        }
        let run = self.for_another_thread();
        Context::with_held_worker(runner, |requests| {
            Some(requests?.post_task(Context::awaited_by(), run))
        })
    }

    /// Runs the task on the worker that calls the result.
    fn for_another_thread(self) -> impl Fn() + Send + Sync + 'static {
        let (cell, pool, name) = (self.cell.clone(), self.pool.clone(), self.name.cloned());
        let (origin, deadline, key) = (self.origin, self.deadline, self.key.cloned());
        move || {
            let (cell, pool, name) = (&cell, &pool, name.as_ref());
            let task = Submission {
                cell,
                pool,
                origin,
                name,
                deadline,
                key: key.as_ref(),
            };
            task.run_on_this_worker();
            if key.is_some() {
                drop(task.help_with_key(false));
            }
        }
    }

    /// For an untimed wait: has a stand-in run the task if its fork-join pool has run out of spare
    /// threads, since they may all be waiting for the calling code. Says when to call this again.
    pub(crate) fn rescue(self) -> Deadline {
        let pool = &**self.pool;
        // A key can come to need a worker at any time.
        let may_queue = || self.is_queued() || self.is_keyed() && !self.is_claimed();
        if !pool.has_spares() || !Context::is_pool_work() || !may_queue() {
            return Deadline::Never;
        }
        if self.is_queued() && pool.is_out_of_threads() {
            pool.core().start_stand_in(self.for_another_thread());
        }
        Deadline::after(STAND_IN_RECHECK)
    }

    fn run_on_this_worker(self) {
        let _not_idle = self.pool.expect_joiner();
        if let Some(key) = self.key() {
            let (key, cell) = (key.clone(), self.cell.clone());
            return self.nest(move || key.run_until(&|| cell.status().flags().is_claimed()));
        }
        self.expire_if_late();
        let Some(claim) = self.withdraw(self.cell.claim()) else {
            return;
        };
        let core = self.pool.core();
        if claim.before.is_given_back() && core.state() >= RunState::Stop {
            // Waiting could hang, since its holder may be waiting for this worker.
            core.abandon(claim, Kind::Cancelled);
        } else {
            let (pool, origin, name) = (self.pool.clone(), self.origin, self.name.cloned());
            self.nest(move || run_claimed(&*pool, claim, origin, name.as_ref()));
        }
    }

    /// Runs `task` on top of the calling worker, or on a stand-in if the worker's stack is too full.
    fn nest(self, task: impl FnOnce() + Send + 'static) {
        #[cold]
        #[inline(never)]
        fn on_stand_in(runner: &PoolCore, task: impl FnOnce() + Send + 'static) {
            if let Err(task) = runner.run_on_stand_in(task) {
                // The rest of the stack may well do, and the alternative is a hang.
                on_top(Some(runner), task);
            }
        }
        match stack::may_nest() {
            true => on_top(Some(self.pool.core()), task),
            false => on_stand_in(self.runner().core(), task),
        }
    }

    /// Whether the task waits in a queue, and is not on its way to a particular worker.
    pub(crate) fn is_queued(self) -> bool {
        let flags = self.cell.status().flags();
        if let Some(key) = self.key() {
            return !flags.is_claimed() && key.awaits_worker();
        }
        // A forwarded task sits inside another, and only that one is marked.
        flags.is_queued() || self.pool.core().run_on().is_some() && !flags.is_claimed()
    }

    /// Whether an unclaimed task may never start unless the worker that the calling code holds up
    /// sees to it. It starts another worker if that would do.
    pub(crate) fn is_stranded(self) -> bool {
        let runner = self.runner();
        // The pool takes such a worker for a free one, and may even have promised it the task.
        let is_counted_on = |own: &Worker| own.serves(runner.core()) && own.is_between_tasks();
        // Whoever has a task that was given back may be waiting for this worker.
        if self.cell.status().flags().is_given_back() {
            return true;
        }
        if with_worker(|worker| worker.is_some_and(is_counted_on)) {
            return self.key().is_none_or(|key| key.awaits_worker());
        }
        let lacks_worker = || !runner.has_free_worker() && self.is_queued();
        self.is_queued() && lacks_worker() && !runner.add_worker() && self.is_queued()
    }

    /// When the task expires unless it starts first.
    pub(crate) fn expiry(self) -> Deadline {
        match self.deadline {
            Some(deadline) if !self.is_claimed() => Deadline::At(deadline),
            _ => Deadline::Never,
        }
    }

    pub(crate) fn deadline(self) -> Deadline {
        self.deadline.map_or(Deadline::Never, Deadline::At)
    }

    #[inline]
    pub(crate) fn expire_if_late(self) {
        if has_expired(self.deadline)
            && let Some(claim) = self.withdraw(self.cell.claim())
        {
            self.pool.core().abandon(claim, Kind::Expired);
        }
    }

    /// Cancels the task unless it has been claimed. It calls `before_drop` once the task can no
    /// longer start.
    pub fn try_cancel(self, before_drop: impl FnOnce()) -> CancelOutcome {
        match self.withdraw(self.cell.cancel_unclaimed()) {
            Some(claim) => {
                before_drop();
                self.pool.core().abandon(claim, Kind::Cancelled);
                CancelOutcome::Cancelled
            }
            None if self.cell.status().flags().is_done() => CancelOutcome::Finished,
            None => CancelOutcome::Running,
        }
    }

    /// Tells the pool if a claim has taken the task out of its queue (T2).
    fn withdraw(self, claim: Option<Claim>) -> Option<Claim> {
        claim.inspect(|claim| withdraw(claim, &**self.pool))
    }
}

/// Runs a task of `pool` on the calling thread, which is a worker of that pool or of its runner.
fn run_claimed(
    pool: &dyn Pool,
    claim: Claim,
    origin: &'static Location<'static>,
    name: Option<&Arc<str>>,
) {
    let core = pool.core();
    with_worker(|worker| match worker.filter(|own| own.serves(core)) {
        Some(worker) => worker.run_claimed(claim, origin, name, &mut || ()),
        None => core.run_forwarded_claim(claim, name),
    });
}

/// Cancels a task of `pool`, and says whether this call did so.
pub(super) fn cancel(cell: &CellRef, pool: &dyn Pool) -> bool {
    match cell.cancel() {
        Cancel::TooLate => return false,
        Cancel::Running => cancel::interrupt(cell.status()),
        Cancel::Unstarted(claim) => {
            withdraw(&claim, pool);
            pool.core().abandon(claim, Kind::Cancelled);
        }
    }
    true
}

impl std::fmt::Debug for Submission<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Submission({})", self.origin)
    }
}
