//! A worker thread: how it starts, runs a task, waits and leaves.

use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, mem, ptr};

use super::hooks::{TaskHook, TaskInfo};
use super::idle::Sleeper;
use super::pool::{Pool, PoolCore};
use crate::const_thread_local;
use crate::stats::WorkerCounters;
use crate::sync::{Backoff, CachePadded, Deadline, Panic, Scoped};
use crate::task::{
    Body, Claim, Context, HelpRequests, Host, Kind, Supervisor, Task, Tracked, has_expired,
};
use crate::thread::stack;

const_thread_local! { static WORKER: Scoped<Worker> = Scoped::new(); }

/// Lends `read` the worker that the calling thread is, if any.
#[inline]
pub fn with_worker<R>(read: impl FnOnce(Option<&Worker>) -> R) -> R {
    WORKER.with(|slot| slot.get(read))
}

/// Whether the calling code is in no task and on no worker, and so can hold nothing up.
///
/// A join asks this before it reads its task's status. Each such read can see any of several stale
/// values, so each multiplies the runs of every loom model that joins.
#[inline]
pub(crate) fn is_outside_pools() -> bool {
    Context::with_current(|context| context.is_none()) && with_worker(|worker| worker.is_none())
}

/// A pool's thread, as the code on that thread sees it.
pub struct Worker {
    pool: Arc<dyn Pool>,
    pub(crate) core: Arc<PoolCore>,
    counters: Arc<CachePadded<WorkerCounters>>,
    sleeper: Arc<Sleeper>,
    backoff: Backoff,
    is_temporary: bool,
    pub(crate) help_requests: Option<HelpRequests>,
}

/// Proof that a worker has taken itself out of its pool's count.
#[derive(Debug)]
#[must_use = "return it from `Pool::work`"]
pub struct Retired(());

/// A thread that has just started for a pool.
pub(crate) struct NewThread {
    pub pool: Arc<dyn Pool>,
    pub core: Arc<PoolCore>,
    pub id: u64,
    pub is_temporary: bool,
}

impl NewThread {
    /// The whole life of a worker.
    pub fn work(self, first: Option<Task>) {
        let pool = self.pool.clone();
        let core = pool.core();
        self.live(stack::allowance_in(core.stack_size()), |worker| {
            let Retired(()) = worker.pool.work(worker, first);
        });
        core.try_terminate();
    }

    /// The whole life of a stand-in, which runs one task for code that waits for it.
    pub fn stand_in(self, task: impl FnOnce()) {
        let mut task = Some(task);
        self.live(stack::STAND_IN_ALLOWANCE, |worker| {
            (worker.pool).host_stand_in(&mut || task.take().map_or((), |task| task()));
        });
    }

    fn live(self, allowance: usize, work: impl FnOnce(&Worker)) {
        let worker = Worker {
            counters: self.core.counters.add_worker(self.id),
            sleeper: Arc::new(Sleeper::for_current_thread()),
            // A thread that gets only one task should not spin after it.
            backoff: Backoff::skipping(1),
            is_temporary: self.is_temporary,
            help_requests: (!self.pool.has_spares()).then(HelpRequests::for_current_thread),
            pool: self.pool,
            core: self.core,
        };
        let core = &*worker.core;
        Context::in_pool(core, || {
            core.call(&core.settings.hooks.on_thread_start);
            let work = || Context::on_worker(core, worker.help_requests.as_ref(), || work(&worker));
            stack::with_allowance(allowance, || {
                WORKER.with(|slot| slot.set(Some(&worker), work))
            });
            core.call(&core.settings.hooks.on_thread_stop);
        });
        core.counters.remove_worker(self.id);
    }
}

impl Worker {
    /// Whether this worker belongs to `pool`.
    #[inline]
    pub fn serves(&self, pool: &PoolCore) -> bool {
        ptr::eq(&*self.core, pool)
    }

    /// Whether this worker is stuck with its starter's nice level, and should leave once it is idle.
    pub fn is_temporary(&self) -> bool {
        self.is_temporary
    }

    /// What to put on an idle list.
    pub fn sleeper(&self) -> &Arc<Sleeper> {
        &self.sleeper
    }

    /// This worker's memory of whether spinning pays.
    pub fn backoff(&self) -> &Backoff {
        &self.backoff
    }

    /// Waits on an idle list, spinning first while that pays. Says whether it was woken in time.
    pub fn wait(&self, deadline: Deadline) -> bool {
        self.backoff.spin_until(|| self.sleeper.is_notified()) || self.sleep(deadline)
    }

    /// Waits on an idle list without spinning. Says whether it was woken in time.
    pub fn sleep(&self, deadline: Deadline) -> bool {
        let woken = self.sleeper.sleep(deadline);
        self.counters.wakeups.bump();
        woken
    }

    /// Leaves the pool's count. Do it under the lock with which submitters check that count.
    pub fn retire(&self) -> Retired {
        self.core.lifecycle.remove_worker();
        Retired(())
    }

    /// Runs a task that has left its queue, with hooks, counters and panic containment.
    #[inline(always)]
    pub fn run(&self, task: Task) {
        self.run_then(task, || ());
    }

    /// Like `run`, and calls `ended` once, before a joiner or the counters show that the task has ended.
    #[inline(always)]
    pub fn run_then(&self, mut task: Task, ended: impl FnOnce()) {
        self.run_in_place(&mut task, ended);
    }

    /// Like `run_then` without moving the task, of which an empty shell remains.
    #[inline(always)]
    pub fn run_in_place(&self, task: &mut Task, ended: impl FnOnce()) {
        let is_turn = task.is_turn();
        match &mut task.body {
            Body::Plain(closure) if is_turn => {
                self.core.contain(|| closure.call_in_place(()));
                ended();
            }
            Body::Plain(closure) => {
                let running = Running::begin(self, task.origin, None);
                let result = Panic::catch(|| closure.call_in_place(()));
                let panicked = result.map_err(|panic| self.core.report(panic)).is_err();
                running.end(panicked, ended);
            }
            Body::Tracked(tracked) => {
                let mut ended = Some(ended);
                let mut once = || ended.take().map_or((), |ended| ended());
                self.run_tracked(tracked, task.origin, &mut once);
                once();
            }
        }
    }

    fn run_tracked(
        &self,
        tracked: &mut Tracked,
        origin: &'static Location<'static>,
        ended: &mut dyn FnMut(),
    ) {
        let Some(claim) = tracked.claim() else {
            return;
        };
        let Some(metadata) = tracked.metadata.take() else {
            return self.run_claimed(claim, origin, None, ended);
        };
        if has_expired(metadata.deadline) {
            // The captures' destructors are user code, so the worker is not free until they end.
            let outer_origin = self.show_busy(origin);
            return self.core.abandon_then(claim, Kind::Expired, || {
                ended();
                self.counters.task_origin.store(outer_origin);
            });
        }
        let sample = metadata
            .sample
            .map(|(queued, weight)| (queued, Instant::now(), weight));
        let mut ended = || {
            if let Some((queued, started, weight)) = sample {
                self.core
                    .record_times(started - queued, started.elapsed(), weight);
            }
            ended();
        };
        self.run_claimed(claim, origin, metadata.name.as_ref(), &mut ended);
    }

    pub(crate) fn run_claimed(
        &self,
        claim: Claim,
        origin: &'static Location<'static>,
        name: Option<&Arc<str>>,
        ended: &mut dyn FnMut(),
    ) {
        let shown_name = &self.counters.task_name;
        let is_nested = self.counters.task_origin.load().is_some();
        let mut outer_name = (name.is_some() || is_nested)
            .then(|| mem::replace(&mut *shown_name.lock(), name.cloned()));
        let ended = &mut || {
            ended();
            if let Some(outer_name) = outer_name.take() {
                *shown_name.lock() = outer_name;
            }
        };
        let running = Running::begin(self, origin, name.map(|name| &**name));
        claim.run(name, &mut Hosting { running, ended });
    }

    /// Shows this worker as busy while it does forked work, which is not counted as a task.
    pub fn busy_with(&self, origin: &'static Location<'static>, work: impl FnOnce()) {
        let outer = self.show_busy(origin);
        work();
        self.counters.task_origin.store(outer);
    }

    /// Returns the origin to put back afterwards.
    #[inline(always)]
    fn show_busy(&self, origin: &'static Location<'static>) -> Option<&'static Location<'static>> {
        self.counters.sequence.bump();
        let outer = self.counters.task_origin.load();
        self.counters.task_origin.store(Some(origin));
        outer
    }

    /// Whether the pool counts this worker as free. It does while a task's outcome is delivered,
    /// which can call a waker or a destructor.
    pub(crate) fn is_between_tasks(&self) -> bool {
        self.counters.task_origin.load().is_none()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("pool", &self.core.name())
            .finish_non_exhaustive()
    }
}

/// The bookkeeping around one task. Tasks nest when one joins another that is still queued.
///
/// It is `Copy` and never borrowed, so that it stays in registers.
#[derive(Clone, Copy)]
struct Running<'a> {
    worker: &'a Worker,
    origin: &'static Location<'static>,
    name: Option<&'a str>,
    outer_origin: Option<&'static Location<'static>>,
}

impl<'a> Running<'a> {
    #[inline(always)]
    fn begin(
        worker: &'a Worker,
        origin: &'static Location<'static>,
        name: Option<&'a str>,
    ) -> Self {
        let outer_origin = worker.show_busy(origin);
        let running = Self {
            worker,
            origin,
            name,
            outer_origin,
        };
        running.call(&worker.core.settings.hooks.before_task, false);
        running
    }

    #[inline(always)]
    fn end(self, panicked: bool, ended: impl FnOnce()) {
        self.call(&self.worker.core.settings.hooks.after_task, panicked);
        ended();
        let counters = &self.worker.counters;
        if panicked {
            counters.panicked.bump();
        }
        counters.completed.bump();
        counters.task_origin.store(self.outer_origin);
    }

    #[inline(always)]
    fn call(self, hook: &TaskHook, panicked: bool) {
        if let Some(hook) = hook {
            let info = TaskInfo {
                name: self.name,
                origin: self.origin,
                panicked,
            };
            self.worker.core.contain(|| hook(&info));
        }
    }
}

struct Hosting<'a> {
    running: Running<'a>,
    ended: &'a mut dyn FnMut(),
}

impl Host for Hosting<'_> {
    fn pool(&self) -> Option<&dyn Supervisor> {
        Some(&*self.running.worker.core)
    }

    fn ended(&mut self, panicked: bool) {
        self.running.end(panicked, &mut *self.ended);
    }

    fn report(&mut self, panic: Panic) {
        self.running.worker.core.report(panic);
    }
}
