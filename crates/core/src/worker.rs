//! A worker thread: how it starts, runs a task, waits and leaves.

use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, mem, ptr};

pub use crate::counters::Counter;

use crate::context::{Context, as_worker};
use crate::counters::WorkerCounters;
use crate::errand::Errands;
use crate::idle::{Sleeper, Spinner};
use crate::pool::{Pool, PoolCore};
use crate::sync::CachePadded;
use crate::task::{Body, Claim, Host, Kind, Tracked, has_expired};
use crate::time::Deadline;
use crate::{Panic, Task, TaskInfo};

/// A pool's thread, as the code on that thread sees it.
pub struct Worker {
    pool: Arc<dyn Pool>,
    pub(crate) core: Arc<PoolCore>,
    counters: Arc<CachePadded<WorkerCounters>>,
    sleeper: Arc<Sleeper>,
    spinner: Spinner,
    pub(crate) errands: Option<Errands>,
}

/// Proof that a worker has taken itself out of its pool's count.
#[derive(Debug)]
#[must_use = "return it from `Pool::work`"]
pub struct Retired(());

/// The whole life of a worker thread.
pub(crate) fn main(pool: Arc<dyn Pool>, core: Arc<PoolCore>, id: u64, first: Option<Task>) {
    let worker = Worker {
        counters: core.counters.add_worker(id),
        sleeper: Arc::new(Sleeper::for_current_thread()),
        spinner: Spinner::new(),
        errands: (!pool.has_spares()).then(Errands::for_current_thread),
        pool,
        core,
    };
    let core = &*worker.core;
    Context::in_pool(core, || {
        core.call(&core.settings.hooks.on_thread_start);
        let Retired(()) = as_worker(&worker, || worker.pool.work(&worker, first));
        core.call(&core.settings.hooks.on_thread_stop);
    });
    core.counters.remove_worker(id);
    core.try_terminate();
}

impl Worker {
    /// Whether this worker belongs to `pool`.
    #[inline]
    pub fn serves(&self, pool: &PoolCore) -> bool {
        ptr::eq(&*self.core, pool)
    }

    /// What to put on an idle list.
    pub fn sleeper(&self) -> &Arc<Sleeper> {
        &self.sleeper
    }

    /// This worker's memory of whether spinning pays.
    pub fn spinner(&self) -> &Spinner {
        &self.spinner
    }

    /// Waits on an idle list, spinning first while that pays. Says whether it was woken in time.
    pub fn wait(&self, deadline: Deadline) -> bool {
        self.spinner.spin_until(|| self.sleeper.is_signalled()) || self.sleep(deadline)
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
        match &mut task.body {
            Body::Plain(closure) => {
                let mut running = Running::begin(self, task.origin, None);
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
        let Some(mut notes) = tracked.notes.take() else {
            return self.run_claimed(claim, origin, None, ended);
        };
        if has_expired(notes.deadline) {
            ended();
            return self.core.abandon(claim, Kind::Expired);
        }
        let counters = &self.core.counters;
        let sample = notes
            .sample
            .map(|(queued, weight)| (queued, Instant::now(), weight));
        let mut ended = || {
            if let Some((queued, started, weight)) = sample {
                counters.queue_wait.record(started - queued, weight);
                counters.run_time.record(started.elapsed(), weight);
            }
            ended();
        };
        let name = notes.name.take();
        self.run_claimed(claim, origin, name, &mut ended);
    }

    pub(crate) fn run_claimed(
        &self,
        claim: Claim,
        origin: &'static Location<'static>,
        name: Option<Arc<str>>,
        ended: &mut dyn FnMut(),
    ) {
        let running = Running::begin(self, origin, name);
        claim.run(&mut Hosting { running, ended });
    }

    /// Shows this worker as busy while it does forked work, which is not counted as a task.
    pub fn busy_with(&self, origin: &'static Location<'static>, work: impl FnOnce()) {
        self.counters.sequence.bump();
        let outer = self.counters.task_origin.load();
        self.counters.task_origin.store(Some(origin));
        work();
        self.counters.task_origin.store(outer);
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
struct Running<'a> {
    worker: &'a Worker,
    origin: &'static Location<'static>,
    name: Option<Arc<str>>,
    outer_origin: Option<&'static Location<'static>>,
    outer_name: Option<Arc<str>>,
}

impl<'a> Running<'a> {
    #[inline(always)]
    fn begin(
        worker: &'a Worker,
        origin: &'static Location<'static>,
        name: Option<Arc<str>>,
    ) -> Self {
        let counters = &worker.counters;
        counters.sequence.bump();
        let outer_origin = counters.task_origin.load();
        counters.task_origin.store(Some(origin));
        let renames = name.is_some() || outer_origin.is_some();
        let outer_name = renames
            .then(|| mem::replace(&mut *counters.task_name.lock(), name.clone()))
            .flatten();
        let running = Self {
            worker,
            origin,
            name,
            outer_origin,
            outer_name,
        };
        if let Some(hook) = &worker.core.settings.hooks.before_task {
            running.call(&**hook, false);
        }
        running
    }

    #[inline(always)]
    fn end(&mut self, panicked: bool, ended: impl FnOnce()) {
        if let Some(hook) = &self.worker.core.settings.hooks.after_task {
            self.call(&**hook, panicked);
        }
        ended();
        let counters = &self.worker.counters;
        if self.name.is_some() || self.outer_name.is_some() {
            *counters.task_name.lock() = self.outer_name.take();
        }
        if panicked {
            counters.panicked.bump();
        }
        counters.completed.bump();
        counters.task_origin.store(self.outer_origin);
    }

    #[inline(never)]
    fn call(&self, hook: &dyn Fn(&TaskInfo<'_>), panicked: bool) {
        let info = TaskInfo {
            name: self.name.as_deref(),
            origin: self.origin,
            panicked,
        };
        self.worker.core.contain(|| hook(&info));
    }
}

struct Hosting<'a> {
    running: Running<'a>,
    ended: &'a mut dyn FnMut(),
}

impl Host for Hosting<'_> {
    fn pool(&self) -> Option<&PoolCore> {
        Some(&self.running.worker.core)
    }

    fn ended(&mut self, panicked: bool) {
        self.running.end(panicked, &mut *self.ended);
    }

    fn report(&mut self, panic: Panic) {
        self.running.worker.core.report(panic);
    }
}
