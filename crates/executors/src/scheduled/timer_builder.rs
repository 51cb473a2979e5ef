//! The ways to schedule a timer.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use poolworks_core::Rejected;
use poolworks_core::handle::Deferred;
use poolworks_core::runtime::Pool;
use poolworks_core::sync::Timestamp;

use super::engine::Engine;
use super::one_off::TimerHandle;
use super::periodic::{PeriodicHandle, Repeat, Series};
#[cfg(feature = "cron")]
use super::time::Cron;
use super::time::{Due, Position, Recurrence, WallTime};

/// The options of one timer, from [`timer`](crate::ScheduledThreadPoolExecutor::timer). It has the
/// pool's `schedule` methods.
///
/// ```
/// use poolworks::prelude::*;
/// use std::time::Duration;
///
/// let pool = Executors::new_scheduled_thread_pool(1);
/// pool.timer().name("backup").schedule(Duration::from_secs(3600), || ())?;
/// assert_eq!(pool.shutdown_now()[0].name(), Some("backup"));
/// # Ok::<(), Rejected>(())
/// ```
#[must_use = "nothing runs until one of the `schedule` methods is called"]
pub struct TimerBuilder<'a> {
    pool: &'a Arc<Engine>,
    name: Option<Arc<str>>,
}

impl<'a> TimerBuilder<'a> {
    #[inline]
    pub(super) fn new(pool: &'a Arc<Engine>) -> Self {
        Self { pool, name: None }
    }

    /// Names the task, or each run of a periodic one, for hooks, the panic handler, `worker_stats`,
    /// the watchdog and [`Task::name`](poolworks_core::Task::name).
    pub fn name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// [`schedule`](crate::ScheduledThreadPoolExecutor::schedule) with these options.
    #[inline(always)]
    #[track_caller]
    pub fn schedule<T: Send + 'static>(
        self,
        delay: Duration,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        let due = Due::At(self.pool.clock().now() + delay);
        self.once(due, Deferred::new(|| delay, task))
    }

    /// [`schedule_at`](crate::ScheduledThreadPoolExecutor::schedule_at) with these options.
    #[track_caller]
    pub fn schedule_at<T: Send + 'static>(
        self,
        instant: Instant,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        self.once_at(Due::At(Timestamp::of(instant)), task)
    }

    /// [`schedule_at_system_time`](crate::ScheduledThreadPoolExecutor::schedule_at_system_time) with
    /// these options.
    #[track_caller]
    pub fn schedule_at_system_time<T: Send + 'static>(
        self,
        time: SystemTime,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        self.once_at(Due::wall(WallTime::of(time)), task)
    }

    /// [`schedule_at_fixed_rate`](crate::ScheduledThreadPoolExecutor::schedule_at_fixed_rate) with
    /// these options.
    #[track_caller]
    pub fn schedule_at_fixed_rate<R: Repeat>(
        self,
        initial_delay: Duration,
        period: Duration,
        task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        let first = Position::at(self.pool.clock().now() + initial_delay);
        let recurrence = Recurrence::FixedRate(period, self.pool.config.missed_ticks);
        self.periodic(first, recurrence, task)
    }

    /// [`schedule_with_fixed_delay`](crate::ScheduledThreadPoolExecutor::schedule_with_fixed_delay)
    /// with these options.
    #[track_caller]
    pub fn schedule_with_fixed_delay<R: Repeat>(
        self,
        initial_delay: Duration,
        delay: Duration,
        task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        let first = Position::at(self.pool.clock().now() + initial_delay);
        self.periodic(first, Recurrence::FixedDelay(delay), task)
    }

    /// [`schedule_cron`](crate::ScheduledThreadPoolExecutor::schedule_cron) with these options.
    #[cfg(feature = "cron")]
    #[track_caller]
    pub fn schedule_cron<R: Repeat>(
        self,
        cron: &Cron,
        task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        let first = Position::first_of(cron, self.pool.clock().read().wall);
        self.periodic(first, Recurrence::Cron(cron.clone()), task)
    }

    #[track_caller]
    fn once_at<T: Send + 'static>(
        self,
        due: Due,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TimerHandle<T>, Rejected> {
        let task = Deferred::new(|| self.pool.clock().until(due), task);
        self.once(due, task)
    }

    /// `task` returns a `T`.
    #[inline(always)]
    fn once<T: Send + 'static>(self, due: Due, task: Deferred) -> Result<TimerHandle<T>, Rejected> {
        match self.name {
            None => TimerHandle::lazy(self.pool, due, task),
            Some(name) => TimerHandle::named(self.pool, due, task, name),
        }
    }

    #[track_caller]
    fn periodic<R: Repeat>(
        self,
        first: Position,
        recurrence: Recurrence,
        mut task: impl FnMut() -> R + Send + 'static,
    ) -> Result<PeriodicHandle<R::Output>, Rejected> {
        let body = move || task().into_flow();
        let started = Series::start(self.pool, first, recurrence, self.name, body);
        self.pool.core().counted(started).map(PeriodicHandle::new)
    }
}

impl std::fmt::Debug for TimerBuilder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("TimerBuilder").field("name", &self.name)).finish_non_exhaustive()
    }
}
