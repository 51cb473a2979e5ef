//! Fixed, cached, scheduled and fork-join thread pools over one worker core.
#![forbid(unsafe_code)]

#[doc(inline)]
pub use poolworks_core::{Cancelled, is_cancelled, sleep};

#[cfg(feature = "yaml")]
pub use poolworks_pool_set::prometheus_client;

#[doc(inline)]
pub use poolworks_fork_join::{block_in_place, current_parallelism, invoke_all, join, par, scope};

#[doc(inline)]
pub use prelude::*;

/// The traits and every type, for `use poolworks::prelude::*`.
pub mod prelude {
    #[doc(no_inline)]
    pub use poolworks_core::{
        Canceller, CloseReport, Completion, CompletionService, Executor, ExecutorHandle,
        ExecutorService, Histogram, Hooks, InvokeAnyError, Owner, Panic, RejectReason, Rejected,
        RunState, SettingError, Shared, Stats, Task, TaskBuilder, TaskError, TaskHandle, TaskInfo,
        ThreadBody, WorkerStats,
    };
    #[doc(no_inline)]
    pub use poolworks_executors::{
        Executors, ManualClock, MissedTicks, OnPanic, PeriodicCanceller, PeriodicHandle, Queue,
        Rejection, RejectionHandler, Repeat, ScheduledThreadPoolBuilder,
        ScheduledThreadPoolExecutor, ScheduledThreadPoolHandle, ThreadPoolBuilder,
        ThreadPoolExecutor, ThreadPoolHandle, TimerHandle,
    };
    #[doc(no_inline)]
    pub use poolworks_fork_join::{
        ForkJoinBuilder, ForkJoinHandle, ForkJoinPool, Forked, RecursiveTask, Scope,
    };
    #[cfg(feature = "yaml")]
    #[doc(no_inline)]
    pub use poolworks_pool_set::{
        Change, Changes, ConfigError, ConfigLoader, LookupError, PoolConfig, PoolMetrics, PoolSet,
        PoolSetBuilder, PoolSetConfig, PoolSetHandle, PoolType, Problem, Report, Setting,
        ShutdownReport, Unfinished,
    };
}
