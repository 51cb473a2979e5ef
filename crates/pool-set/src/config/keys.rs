//! The table of keys. Loading, the list of effective settings, reloading, the hints and the schema
//! all follow it.
//!
//! ```text
//! /// What the key is for, as editors show it.
//! CONSTANT = "name", its form of value, Live or AtStart, for the types that take it
//!     => the field that holds it, in each settings type that has one
//!     | hint for "its names" "in other systems";
//! ```
//!
//! A key's default is whatever its field holds beforehand: see `types.rs`. A reload refuses to
//! change an `AtStart` key, and hands the others to the `apply_to` method of the settings type.
//! Settings are listed in the order of the rows.

use std::fmt;

use poolworks_core::Rejection;
use poolworks_core::runtime::Settings;
use poolworks_executors::{AfterPanic, MissedTicks, Queue, ScheduledConfig, ThreadPoolConfig};
use poolworks_fork_join::ForkJoinConfig;

use super::table::{Field, Key, find, keys};
use super::targets::{FileOnly, TopLevel, WatchdogConfig};
use super::values::*;
use super::words::PoolType::{self, *};
use super::words::{QueueKind, Workload};

/// The types that take all the queue keys.
macro_rules! queued {
    () => {
        Cpu | Io | Fixed | Custom | Auto
    };
}

keys! { POOL_KEYS:
    /// The kind of pool, which decides its default size and the other keys that it takes.
    TYPE = "type", choice::<PoolType>(), AtStart, for _, required by _ => FileOnly.pool_type
        | hint for "executorType" "executor";
    /// How long a typical task waits. The size is `cpus * (1 + wait_time / compute_time)`.
    WAIT_TIME = "wait_time", TIME, Live, for Io => FileOnly.wait_time;
    /// How long a typical task computes. It goes with `wait_time`, in place of `size`.
    COMPUTE_TIME = "compute_time", TIME, Live, for Io => FileOnly.compute_time;
    /// How many threads work at once.
    SIZE = "size", threads::<1>(), Live, for Cpu | Io | Fixed | ForkJoin | Scheduled, required by Fixed
        => ThreadPoolConfig.core_size, ForkJoinConfig.parallelism, ScheduledConfig.size
        | hint for "parallelism" "threads" "workers" "pool_size" "fixed-pool-size" "num_threads" "worker_threads";
    /// How many threads the pool keeps while it is idle.
    CORE_SIZE = "core_size", threads::<0>(), Live, for Custom, required by Custom => ThreadPoolConfig.core_size
        | hint for "corePoolSize" "core" "core_threads";
    /// The least size that the pool may choose.
    MIN_SIZE = "min_size", threads::<1>(), Live, for Auto => ThreadPoolConfig.core_size
        | hint for "min" "min_threads" "minimum_size";
    /// The most threads that the pool may have.
    MAX_SIZE = "max_size", threads::<1>(), Live, for Custom | Cached | Auto => ThreadPoolConfig.max_size
        | hint for "maximumPoolSize" "maxPoolSize" "max" "max_threads" "maximum_size";
    /// Grow to `max_size` before queueing. Otherwise the pool passes `core_size` only while its queue
    /// is full.
    EAGER_GROWTH = "eager_growth", FLAG, Live, for Custom => ThreadPoolConfig.eager_growth;
    /// How many threads may take the places of blocked ones.
    MAX_SPARES = "max_spares", threads::<0>(), AtStart, for ForkJoin => ForkJoinConfig.max_spares;
    /// How long an idle thread stays.
    FORK_JOIN_KEEP_ALIVE = "keep_alive", TIME, AtStart, for ForkJoin => ForkJoinConfig.keep_alive;
    /// The order in which tasks wait. A `synchronous` queue holds none.
    QUEUE = "queue", choice::<QueueKind>(), AtStart, for queued!() => ThreadPoolConfig.queue
        | hint for "queueType" "task-queue-type";
    /// How many tasks may wait.
    QUEUE_CAPACITY = "queue_capacity", CAPACITY, Live, for queued!() | Single | ForkJoin
        => ThreadPoolConfig.queue, ForkJoinConfig.queue_capacity
        | hint for "queue_size" "task-queue-size" "max_queue_size" "capacity";
    /// What happens to a task for which there is no room.
    REJECTION = "rejection", choice::<Rejection>(), Live, for queued!() | Single | Cached | ForkJoin
        => ThreadPoolConfig.rejection, ForkJoinConfig.rejection
        | hint for "rejectedHandlerType" "rejectedExecutionHandler" "rejection-handler" "rejection_policy";
    /// How long a surplus thread stays idle. A pool of fixed size needs `core_timeout` for it.
    KEEP_ALIVE = "keep_alive", TIME, Live, for queued!() | Cached => ThreadPoolConfig.keep_alive
        | hint for "keepAliveTime" "keepAliveSeconds" "idle_timeout";
    /// Core threads also end after `keep_alive`.
    CORE_TIMEOUT = "core_timeout", FLAG, Live, for queued!() => ThreadPoolConfig.core_timeout
        | hint for "allowCoreThreadTimeOut" "allow-core-timeout";
    /// A caller of `invoke` never does the work itself, so that it stays off an async runtime's thread.
    WORKERS_ONLY = "workers_only", FLAG, AtStart, for ForkJoin => ForkJoinConfig.workers_only;
    /// Also serve the free `join`, `scope` and loops. A process has one such pool.
    GLOBAL = "global", FLAG, AtStart, for ForkJoin => FileOnly.global;
    /// A single thread that never runs a task out of turn.
    STRICT_ORDER = "strict_order", FLAG, AtStart, for Scheduled => ScheduledConfig.strict_order;
    /// What a fixed-rate task does when it has fallen behind.
    MISSED_TICKS = "missed_ticks", choice::<MissedTicks>(), AtStart, for Scheduled => ScheduledConfig.missed_ticks;
    /// What a periodic task does after a panic.
    AFTER_PANIC = "after_panic", choice::<AfterPanic>(), AtStart, for Scheduled => ScheduledConfig.after_panic;
    /// Pending one-off timers still run after shutdown.
    DELAYED_AFTER_SHUTDOWN = "delayed_after_shutdown", FLAG, AtStart, for Scheduled
        => ScheduledConfig.delayed_after_shutdown
        | hint for "executeExistingDelayedTasksAfterShutdownPolicy";
    /// Periodic tasks go on after shutdown, until the deadline.
    PERIODIC_AFTER_SHUTDOWN = "periodic_after_shutdown", FLAG, AtStart, for Scheduled
        => ScheduledConfig.periodic_after_shutdown
        | hint for "continueExistingPeriodicTasksAfterShutdownPolicy";
    /// Another pool that runs the due tasks, so that a slow one delays no other timer.
    RUN_ON = "run_on", POOL_NAME, AtStart, for Scheduled => FileOnly.run_on;
    /// Start the core threads before the first task.
    PRESTART = "prestart", FLAG, Live, for queued!() | Single | Scheduled
        => ThreadPoolConfig.prestart, ScheduledConfig.prestart
        | hint for "preStartAllCoreThreads";
    /// The size of each thread's stack.
    STACK_SIZE = "stack_size", STACK_BYTES, AtStart, for _ => Settings.stack_size
        | hint for "thread_stack_size";
    /// The threads' nice level, on Linux. One below the process's needs privileges.
    NICE = "nice", NICE_LEVEL, AtStart, for _ => Settings.nice;
    /// The CPUs that the threads stay on, on Linux.
    AFFINITY = "affinity", CPU_LIST, AtStart, for _ => Settings.affinity;
    /// Fill the histograms of waiting and running times.
    MEASURE = "measure", FLAG, AtStart, for _ => Settings.measure;
    /// The watchdog reports a task that runs longer than this. It does not stop the task.
    TASK_LIMIT = "task_limit", TIME, Live, for _ => FileOnly.task_limit
        | hint for "runTimeout";
    /// What the watchdog expects the threads to spend their time on.
    WORKLOAD = "workload", choice::<Workload>(), Live, for _ => FileOnly.workload;
}

keys! { SET_KEYS:
    /// What `cpus` stands for in formulas and default sizes. `auto` is what the process may use.
    CPUS = "cpus", CPU_COUNT, Live, for _ => TopLevel.cpus
        | hint for "processors";
    /// What `physical_cpus` stands for in formulas.
    PHYSICAL_CPUS = "physical_cpus", CPU_COUNT, Live, for _ => TopLevel.physical_cpus;
    /// Report slow tasks, full queues, and pools that do the wrong kind of work. It can also be a mapping
    /// of `interval`, `window` and `repeat`.
    WATCHDOG = "watchdog", FLAG, Live, for _ => TopLevel.watchdog;
}

keys! { WATCHDOG_KEYS:
    /// The time between two looks at the pools, from `1ms` to `1h`.
    INTERVAL = "interval", TIME, Live, for _ => WatchdogConfig.interval
        | hint for "monitorInterval";
    /// How long a queue must stay nearly full, and over how long CPU use is judged.
    WINDOW = "window", TIME, Live, for _ => WatchdogConfig.window;
    /// The time between two reports of the same trouble.
    REPEAT = "repeat", TIME, Live, for _ => WatchdogConfig.repeat;
}

// The keys of the set that hold more than one value.
pub const POOLS: &str = "pools";
pub const SHUTDOWN_ORDER: &str = "shutdown_order";

/// A mapping in a file that has keys from the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Top,
    Watchdog,
    /// A pool whose type is not known counts as taking the keys of every type.
    Pool(Option<PoolType>),
}

impl Place {
    pub fn keys(self) -> Vec<&'static Key> {
        match self {
            Self::Top => SET_KEYS.to_vec(),
            Self::Watchdog => WATCHDOG_KEYS.to_vec(),
            Self::Pool(pool_type) => (POOL_KEYS.iter().copied())
                .filter(|key| pool_type.is_none_or(key.is_taken_by))
                .collect(),
        }
    }

    /// The names of all its keys, each once.
    pub fn names(self) -> Vec<&'static str> {
        let mut names = match self {
            Self::Top => vec![POOLS, SHUTDOWN_ORDER],
            _ => Vec::new(),
        };
        for key in self.keys() {
            if !names.contains(&key.name) {
                names.push(key.name);
            }
        }
        names
    }

    pub fn takes(self, key: &Key) -> bool {
        self.names().contains(&key.name)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Top => f.write_str("the top level"),
            Self::Watchdog => f.write_str("`watchdog`"),
            Self::Pool(None) => f.write_str("a pool"),
            Self::Pool(Some(pool_type)) => write!(f, "type `{pool_type}`"),
        }
    }
}

// Two keys share a `Queue`: `queue` is its kind, and `queue_capacity` its capacity.

impl Field<QueueKind> for Queue {
    fn store(&mut self, kind: QueueKind) {
        *self = kind.with_capacity(self.capacity());
    }

    fn stored(&self) -> Option<QueueKind> {
        Some(QueueKind::of(*self))
    }
}

impl Field<Option<usize>> for Queue {
    fn store(&mut self, capacity: Option<usize>) {
        *self = QueueKind::of(*self).with_capacity(capacity);
    }

    fn stored(&self) -> Option<Option<usize>> {
        (*self != Queue::Synchronous).then(|| self.capacity())
    }
}
