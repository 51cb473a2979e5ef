//! The settings that depend on which pool implements a type, and the builders that they make.

use std::time::Duration;

use poolworks_core::SettingError;
use poolworks_executors::{
    AfterPanic, MissedTicks, Queue, Rejection, ScheduledThreadPoolBuilder, ThreadPoolBuilder,
};
use poolworks_fork_join::ForkJoinBuilder;

use super::values::{Words, words};

words! {
    pub(crate) enum QueueKind {
        Fifo = "fifo",
        Priority = "priority",
        Synchronous = "synchronous",
    }
}

words! {
    pub(crate) enum Policy {
        Abort = "abort",
        CallerRuns = "caller-runs",
        Discard = "discard",
        DiscardOldest = "discard-oldest",
        Block = "block",
    }
}

impl Words for MissedTicks {
    const WORDS: &[(&str, Self)] = &[
        ("catch-up", Self::CatchUp),
        ("skip", Self::Skip),
        ("delay", Self::Delay),
    ];
}

impl Words for AfterPanic {
    const WORDS: &[(&str, Self)] = &[("continue", Self::Continue), ("stop", Self::Stop)];
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Executor(ExecutorConfig),
    ForkJoin(ForkJoinConfig),
    Scheduled(ScheduledConfig),
}

#[derive(Clone, Debug)]
pub(crate) struct ExecutorConfig {
    pub core_size: usize,
    pub max_size: usize,
    pub keep_alive: Duration,
    pub core_timeout: bool,
    pub eager_growth: bool,
    pub strict_order: bool,
    pub queue: QueueKind,
    /// `None` is unbounded. A synchronous queue has 0.
    pub capacity: Option<usize>,
    pub rejection: Policy,
}

#[derive(Clone, Debug)]
pub(crate) struct ForkJoinConfig {
    pub size: usize,
    pub max_spares: usize,
    pub keep_alive: Duration,
    /// `None` is unbounded.
    pub capacity: Option<usize>,
    pub rejection: Policy,
    pub workers_only: bool,
    pub global: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ScheduledConfig {
    pub size: usize,
    pub strict_order: bool,
    pub missed_ticks: MissedTicks,
    pub after_panic: AfterPanic,
    pub delayed_after_shutdown: bool,
    pub periodic_after_shutdown: bool,
    pub run_on: Option<String>,
}

impl Kind {
    /// Applies the builders' rules between settings.
    pub(super) fn check(&self) -> Result<(), SettingError> {
        match self {
            Self::Executor(config) => config.builder().check(),
            Self::ForkJoin(config) => config.builder().check(),
            Self::Scheduled(config) if config.strict_order => {
                ScheduledThreadPoolBuilder::check_strict_order(config.size, config.run_on.is_some())
            }
            Self::Scheduled(_) => Ok(()),
        }
    }
}

impl ExecutorConfig {
    pub fn builder(&self) -> ThreadPoolBuilder {
        let queue = match self.queue {
            QueueKind::Fifo => self.capacity.map_or(Queue::Unbounded, Queue::Bounded),
            QueueKind::Priority => self
                .capacity
                .map_or(Queue::Priority, Queue::BoundedPriority),
            QueueKind::Synchronous => Queue::Synchronous,
        };
        ThreadPoolBuilder::default()
            .core_size(self.core_size)
            .max_size(self.max_size)
            .keep_alive(self.keep_alive)
            .core_timeout(self.core_timeout)
            .eager_growth(self.eager_growth)
            .strict_order(self.strict_order)
            .queue(queue)
            .rejection(self.rejection.into())
    }
}

impl ForkJoinConfig {
    pub fn builder(&self) -> ForkJoinBuilder {
        ForkJoinBuilder::default()
            .parallelism(self.size)
            .max_spares(self.max_spares)
            .keep_alive(self.keep_alive)
            .queue_capacity(self.capacity)
            .rejection(self.rejection.into())
            .workers_only(self.workers_only)
    }
}

impl ScheduledConfig {
    /// The builder still lacks `run_on`, which needs a running pool.
    pub fn builder(&self) -> ScheduledThreadPoolBuilder {
        ScheduledThreadPoolBuilder::default()
            .size(self.size)
            .strict_order(self.strict_order)
            .missed_ticks(self.missed_ticks)
            .after_panic(self.after_panic)
            .delayed_after_shutdown(self.delayed_after_shutdown)
            .periodic_after_shutdown(self.periodic_after_shutdown)
    }
}

impl From<Policy> for Rejection {
    fn from(policy: Policy) -> Self {
        match policy {
            Policy::Abort => Self::Abort,
            Policy::CallerRuns => Self::CallerRuns,
            Policy::Discard => Self::Discard,
            Policy::DiscardOldest => Self::DiscardOldest,
            Policy::Block => Self::Block,
        }
    }
}
