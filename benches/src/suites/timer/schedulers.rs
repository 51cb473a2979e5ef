//! The libraries that run a task after a delay.

use std::time::Duration;

use poolworks::{ScheduledThreadPoolExecutor, TimerHandle};
use scheduled_thread_pool::{JobHandle, OnPoolDropBehavior, ScheduledThreadPool};

use crate::harness::POOLWORKS;

/// A pool with timers. Dropping it discards those that are pending.
pub trait Scheduler: Sync + Sized + 'static {
    const NAME: &'static str;
    type Timer: Send;

    fn start(threads: usize) -> Self;

    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Self::Timer;

    fn cancel(timer: Self::Timer);
}

pub type Poolworks = ScheduledThreadPoolExecutor;

impl Scheduler for Poolworks {
    const NAME: &'static str = POOLWORKS;
    type Timer = TimerHandle<()>;

    fn start(threads: usize) -> Self {
        poolworks::Executors::new_scheduled_thread_pool(threads)
    }

    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Self::Timer {
        self.schedule(delay, task).expect("the pool is running")
    }

    fn cancel(timer: Self::Timer) {
        assert!(timer.cancel(), "a pending timer can be cancelled");
    }
}

impl Scheduler for ScheduledThreadPool {
    const NAME: &'static str = "scheduled-thread-pool";
    type Timer = JobHandle;

    fn start(threads: usize) -> Self {
        Self::builder()
            .num_threads(threads)
            .on_drop_behavior(OnPoolDropBehavior::DiscardPendingScheduled)
            .build()
    }

    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> JobHandle {
        self.execute_after(delay, task)
    }

    fn cancel(timer: JobHandle) {
        timer.cancel();
    }
}

/// A task that sleeps first.
pub type Tokio = tokio::runtime::Runtime;

impl Scheduler for Tokio {
    const NAME: &'static str = "tokio";
    type Timer = tokio::task::JoinHandle<()>;

    fn start(threads: usize) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads(threads)
            .enable_time()
            .build()
            .expect("tokio starts")
    }

    fn after(&self, delay: Duration, task: impl FnOnce() + Send + 'static) -> Self::Timer {
        let due = tokio::time::Instant::now() + delay;
        self.spawn(async move {
            tokio::time::sleep_until(due).await;
            task();
        })
    }

    fn cancel(timer: Self::Timer) {
        timer.abort();
    }
}
