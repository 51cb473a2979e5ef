//! The public face of a scheduled pool.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use poolworks_core::pool::Pool;
use poolworks_core::task::Deferred;
use poolworks_core::{Executor, ExecutorHandle, Owner, Rejected, RunState, SettingError, Shared};

use super::builder::ScheduledThreadPoolBuilder;
use super::cadence::Cadence;
use super::clock::Time;
use super::handle::TimerHandle;
use super::periodic::{PeriodicHandle, Repeat};
use super::scheduler::Scheduler;
use super::series::Series;

/// A pool that runs tasks after a delay, at an instant, or again and again.
///
/// Tasks start in order of due time, then of submission, and never early. `execute` and `submit`
/// make timers that are due at once, and priorities are ignored. The queue has no limit, so a task
/// is refused only after shutdown or when the pool can start no thread at all.
///
/// `shutdown` cancels periodic tasks and lets one-off timers run when they are due. Dropping the
/// pool cancels those too, and waits only for tasks that are due already. `wait_idle` likewise
/// waits until no task is due or running, however many timers are pending.
///
/// All that a thread did before scheduling a task happens before that task starts, and each run of
/// a periodic task happens before the next.
///
/// Unlike Java's, this pool removes a cancelled timer at once, and a panic does not end a periodic
/// task.
pub struct ScheduledThreadPoolExecutor<O = Owner> {
    pool: Arc<Scheduler>,
    erased: ExecutorHandle,
    _ownership: O,
}

/// A handle to a [`ScheduledThreadPoolExecutor`], with the same methods. It can be cloned, and
/// dropping it leaves the pool running.
pub type ScheduledThreadPoolHandle = ScheduledThreadPoolExecutor<Shared>;

impl ScheduledThreadPoolExecutor {
    /// A builder for a pool of one thread with the default options.
    pub fn builder() -> ScheduledThreadPoolBuilder {
        ScheduledThreadPoolBuilder::default()
    }

    pub(super) fn own(pool: Arc<Scheduler>) -> Self {
        let erased = ExecutorHandle::new(pool.clone());
        Self {
            _ownership: Owner::new(erased.clone()),
            pool,
            erased,
        }
    }
}

impl<O> ScheduledThreadPoolExecutor<O> {
    /// A handle to this pool, for tasks and other threads to keep.
    pub fn handle(&self) -> ScheduledThreadPoolHandle {
        ScheduledThreadPoolExecutor {
            pool: self.pool.clone(),
            erased: self.erased.clone(),
            _ownership: Shared,
        }
    }

    /// Runs `task` once, when `delay` has passed. `Duration::MAX` means never.
    ///
    /// # Errors
    ///
    /// If the pool has been shut down or can start no thread.
    #[inline]
    #[track_caller]
    pub fn schedule<T: Send + 'static>(
        &self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        self.once(self.pool.clock().now().plus(delay), task)
    }

    /// Runs `task` once, at `instant`, or as soon as it can if that has passed.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule).
    #[track_caller]
    pub fn schedule_at<T: Send + 'static>(
        &self,
        instant: Instant,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        self.once(Time::of(instant), task)
    }

    /// Runs `task` after `initial_delay` and then every `period`, without drift: each run is due a
    /// period after the last one was due. Runs never overlap, and [`MissedTicks`] says what happens
    /// when they fall behind. The task returns `()`, or a `ControlFlow` to end itself.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule), and if `period` is zero. The task that the error gives
    /// back is a single run.
    ///
    /// [`MissedTicks`]: super::MissedTicks
    #[track_caller]
    pub fn schedule_at_fixed_rate<R: Repeat>(
        &self,
        initial_delay: Duration,
        period: Duration,
        task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        let cadence = Cadence::Rate(period, self.pool.options.missed_ticks);
        self.periodic(initial_delay, cadence, task)
    }

    /// Runs `task` after `initial_delay`, and then again `delay` after the end of each run. The
    /// task returns `()`, or a `ControlFlow` to end itself.
    ///
    /// # Errors
    ///
    /// As for [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate).
    #[track_caller]
    pub fn schedule_with_fixed_delay<R: Repeat>(
        &self,
        initial_delay: Duration,
        delay: Duration,
        task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        self.periodic(initial_delay, Cadence::Delay(delay), task)
    }

    /// The number of threads that the pool may have.
    pub fn size(&self) -> usize {
        self.pool.size()
    }

    /// Changes the number of threads. New ones start at once if timers are pending, and surplus
    /// ones leave as soon as they are not running a task.
    ///
    /// # Errors
    ///
    /// If `threads` is 0, or this is a single-thread executor.
    #[doc(alias = "set_core_size")]
    pub fn set_size(&self, threads: usize) -> Result<(), SettingError> {
        self.pool.set_size(threads)
    }

    /// Starts all threads now, so that no timer waits for one. Returns how many it started.
    pub fn prestart_core_threads(&self) -> usize {
        match self.pool.core().state() {
            RunState::Running => self.pool.start_threads(self.size()),
            _ => 0,
        }
    }

    /// How long the first pending timer has been due, or zero. It grows while slow tasks hold all
    /// of the pool's threads.
    pub fn lag(&self) -> Duration {
        self.pool.lag()
    }

    #[inline(always)]
    #[track_caller]
    fn once<T: Send + 'static>(
        &self,
        due: Time,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        let (pool, task) = (self.pool.clone(), Deferred::new(task));
        let ticket = self.counted(pool.admit_dormant(task, due))?;
        Ok(TimerHandle::new(pool, ticket, due))
    }

    #[track_caller]
    fn periodic<R: Repeat>(
        &self,
        initial_delay: Duration,
        cadence: Cadence,
        mut task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        let due = self.pool.clock().now().plus(initial_delay);
        let started = Series::start(&self.pool, due, cadence, move || task().into_flow());
        self.counted(started).map(PeriodicHandle::new)
    }

    #[inline]
    fn counted<T>(&self, result: Result<T, Rejected>) -> Result<T, Rejected> {
        result.inspect_err(|_| self.pool.core().count_rejected())
    }
}

impl<O> Executor for ScheduledThreadPoolExecutor<O> {
    #[inline]
    fn erased(&self) -> &ExecutorHandle {
        &self.erased
    }
}

impl Clone for ScheduledThreadPoolHandle {
    fn clone(&self) -> Self {
        self.handle()
    }
}

impl<O> fmt::Debug for ScheduledThreadPoolExecutor<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScheduledThreadPoolExecutor")
            .field(&self.erased)
            .finish()
    }
}
