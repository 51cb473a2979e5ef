//! The state of a thread pool, and changes to it while it runs.
//!
//! - E1. Every decision about admission, sleep and retirement is taken under the lock of the
//!   queue's inbox, and reads the run state and the worker count there.
//! - E2. Workers retire under that lock, and the last one never leaves tasks behind, short of
//!   `shutdown_now`. A task is queued only while a worker exists, so none is stranded.
//! - E3. No user code runs under the queue's locks, and so no thread is started there.

use std::mem;
use std::sync::Arc;

use poolworks_core::runtime::{
    Backlog, Holding, Pool, PoolCore, Retired, Started, TaskQueue, WhenFull, Worker,
};
use poolworks_core::sync::atomic::Ordering::Relaxed;
use poolworks_core::sync::atomic::{AtomicBool, AtomicUsize};
use poolworks_core::{Rejected, ResizeReason, RunState, SettingError, Sizing, Stats, Task};

use super::auto::first_size;
use super::config::Config;
use super::idle_set::IdleSet;
use super::worker_state::AnyFactory;
use super::{Queue, Rejection};

#[derive(Debug)]
pub(super) struct Engine {
    pub core: Arc<PoolCore>,
    pub queue: TaskQueue<State>,
    /// Copies of settings, and of `State::limit`, for workers that do not lock the inbox. They
    /// change with both sides of the queue locked, so `Relaxed` is enough.
    pub max_size: AtomicUsize,
    pub bounded: AtomicBool,
    pub eager_growth: AtomicBool,
    pub has_priorities: bool,
    pub hands_off: bool,
    pub worker_state: Option<Arc<dyn AnyFactory>>,
    strict_order: bool,
    has_monitor: bool,
}

/// What the inbox's lock guards (E1).
#[derive(Debug)]
pub(super) struct State {
    pub idle: IdleSet,
    pub config: Config,
    /// The pool's owner has been dropped.
    pub is_dropped: bool,
    /// The most threads that the pool may have now: its maximum, unless it sizes itself.
    pub limit: usize,
    pub sizing: Option<Box<Sizing>>,
}

impl State {
    /// How far the pool grows before tasks wait for a thread.
    #[inline]
    pub fn size_before_queueing(&self) -> usize {
        match self.config.grows_eagerly() {
            true => self.limit,
            false => self.config.core_size.max(1),
        }
    }
}

impl Engine {
    pub fn new(core: Arc<PoolCore>, config: Config) -> Self {
        let idle = IdleSet::default();
        let auto_size = config.auto_size.then(|| first_size(&config, core.cpus()));
        let limit = auto_size.unwrap_or(config.max_size);
        Self {
            max_size: limit.into(),
            bounded: config.queue.capacity().is_some().into(),
            has_priorities: config.queue.has_priorities(),
            hands_off: config.queue == Queue::Synchronous,
            eager_growth: config.grows_eagerly().into(),
            strict_order: config.strict_order,
            has_monitor: config.auto_size,
            worker_state: config.worker_state.clone(),
            queue: TaskQueue::new(
                State {
                    idle,
                    config,
                    is_dropped: false,
                    limit,
                    sizing: auto_size.map(|size| Box::new(Sizing::new(size))),
                },
                core.sampler(),
            ),
            core,
        }
    }

    /// Applies `edit` to the settings if the result is valid, and acts on the difference.
    pub fn reconfigure(
        &self,
        size_setting: &'static str,
        edit: impl FnOnce(&mut Config),
    ) -> Result<(), SettingError> {
        let mut locked = self.queue.lock();
        let queued = locked.inbox.len();
        let state = &mut *locked.inbox;
        let (mut new, old_limit) = (state.config.clone(), state.size_before_queueing());
        edit(&mut new);
        new.check(size_setting)?;
        let old = mem::replace(&mut state.config, new);

        self.set_limit(state, state.limit, ResizeReason::Settings);
        let (limit, monitor) = (state.size_before_queueing(), state.idle.alarm.ring());
        let (idle, config) = (&mut state.idle, &state.config);
        let bounded = config.queue.capacity().is_some();
        self.bounded.store(bounded, Relaxed);
        self.eager_growth.store(config.grows_eagerly(), Relaxed);
        let workers = self.core.workers();
        let leave_sooner = config.core_size < old.core_size
            || config.keep_alive < old.keep_alive
            || config.core_timeout && !old.core_timeout;
        let wakeups = (workers > state.limit || leave_sooner && config.times_out(workers))
            .then(|| idle.notify_all());
        let raised_by = limit.saturating_sub(old_limit);
        drop(locked); // Before `old`, whose policy may be a closure (E3).

        drop((wakeups, monitor));
        self.start_without_task(raised_by.min(queued), limit);
        self.core.capacity.notify_all();
        Ok(())
    }

    /// Gives a pool that sizes itself a new size. Its monitor starts the threads.
    pub fn set_size(&self, size: usize, reason: ResizeReason) {
        let mut locked = self.queue.lock();
        let state = &mut *locked.inbox;
        self.set_limit(state, size, reason);
        let wakeups = (self.core.workers() > state.limit).then(|| state.idle.notify_all());
        drop(locked);
        drop(wakeups);
        self.core.capacity.notify_all();
    }

    /// Brings the limit in line with the settings, and as near to `size` as they allow.
    fn set_limit(&self, state: &mut State, size: usize, reason: ResizeReason) {
        state.limit = state.config.max_size;
        if let Some(sizing) = &mut state.sizing {
            state.limit = size.clamp(state.config.core_size.max(1), state.limit);
            sizing.resize(state.limit, reason);
        }
        self.max_size.store(state.limit, Relaxed);
    }

    /// Starts up to `most` missing core threads.
    pub fn prestart(&self, most: usize) -> Started {
        let mut inbox = self.queue.inbox();
        let useful = match self.core.state() {
            RunState::Running => most,
            _ => most.min(inbox.len()),
        };
        let limit = inbox.config.core_size;
        drop(inbox);
        // Threads that time out can leave as fast as they are started, and the limit is then never reached.
        self.start_without_task(useful.min(limit), limit)
    }

    pub fn start_without_task(&self, most: usize, limit: usize) -> Started {
        self.core.start_workers(most, limit, || {
            self.queue.inbox().idle.arriving += isize::from(self.worker_state.is_none());
            self.core.capacity.notify_one();
        })
    }
}

impl Pool for Engine {
    fn core(&self) -> &PoolCore {
        &self.core
    }

    fn offer(&self, task: Task, priority: i32, when_full: WhenFull) -> Result<(), Rejected> {
        self.admit(task, priority, when_full)
    }

    fn work(&self, worker: &Worker, first: Option<Task>) -> Retired {
        self.serve(worker, first)
    }

    fn withdraw(&self) {
        self.queue.withdraw();
        self.core.capacity.notify_one();
        if self.core.idle.is_awaited() && self.is_idle() {
            self.core.idle.notify_all();
        }
        self.core.try_terminate();
    }

    fn on_shutdown(&self) {
        let wakeups = self.queue.inbox().idle.notify_all();
        drop(wakeups); // Only now, without the lock.
    }

    fn on_terminated(&self) {
        if self.has_monitor {
            let monitor = self.queue.inbox().idle.alarm.ring();
            drop(monitor); // Only now, without the lock.
        }
    }

    fn on_owner_drop(&self) {
        self.queue.inbox().is_dropped = true;
    }

    fn drain(&self) -> Vec<Task> {
        self.queue.lock().drain()
    }

    fn is_idle(&self) -> bool {
        let mut inbox = self.queue.inbox();
        self.are_all_at_rest(&inbox.idle) && inbox.is_empty()
    }

    fn describe(&self, stats: &mut Stats) {
        let mut inbox = self.queue.inbox();
        stats.queued = inbox.report_len();
        stats.core_size = inbox.config.core_size;
        stats.max_size = inbox.config.max_size;
        stats.sizing = inbox.sizing.as_deref().cloned();
        stats.queue_capacity = inbox.config.queue.capacity();
    }

    fn rejection(&self) -> Rejection {
        self.queue.inbox().config.rejection.clone()
    }

    fn hold(&self, when_full: WhenFull, holding: Holding) -> bool {
        self.admit_held(when_full, holding)
    }

    fn make_room(&self, has_ready_key: bool) -> bool {
        let expired = self.queue.lock().expired();
        let has_expired = !expired.is_empty();
        self.core.expire_all(expired);
        // Without a queue, `hold` has counted on every thread that the pool may have.
        let has_work = !self.hands_off && (has_ready_key || !self.queue.looks_empty());
        has_expired || has_work && self.add_worker()
    }

    fn discard_oldest(&self) -> bool {
        let oldest = self.queue.lock().pop_least_urgent(0);
        oldest.map(|task| self.core.discard(task)).is_some()
    }

    fn announce_room(&self) {
        Engine::announce_room(self);
    }

    fn may_take_task(&self) -> bool {
        self.may_go_on()
    }

    fn may_have_queued(&self) -> bool {
        !self.queue.looks_empty()
    }

    fn queue_progress(&self) -> Option<Backlog> {
        Some(self.queue.inbox().backlog(0))
    }

    fn has_free_worker(&self) -> bool {
        let mut inbox = self.queue.inbox();
        let (has_available, is_short) = (
            inbox.idle.available() > 0,
            inbox.len() <= self.core.workers(),
        );
        let unready = self.unready(&inbox.idle);
        drop(inbox);
        // A worker that has just ended a task is not in the idle set yet. A long queue will keep it busy.
        has_available || is_short && self.core.busy_workers() + unready < self.core.workers()
    }

    fn add_worker(&self) -> bool {
        let limit = self.max_size.load(Relaxed);
        // Another would probably be as slow to get its state.
        let is_preparing =
            || self.worker_state.is_some() && self.unready(&self.queue.inbox().idle) > 0;
        self.core.workers() < limit
            && !is_preparing()
            && self.start_without_task(1, limit).count == 1
    }

    fn backlog(&self) -> Option<Backlog> {
        let mut inbox = self.queue.inbox();
        let capacity = inbox.config.queue.capacity()?;
        Some(self.core.held.add_to(inbox.backlog(capacity)))
    }

    fn has_strict_order(&self) -> bool {
        self.strict_order
    }
}
