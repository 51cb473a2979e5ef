//! Every key of the format, defined once: its name, its kind of value, and whether a reload can
//! change it. Which types take a key, and its default, follow from where it is read.

use std::marker::PhantomData;

use poolworks_executors::{AfterPanic, MissedTicks};

use super::kind::{Policy, QueueKind};
use super::pool::{PoolType, Workload};
use super::values::{
    Capacity, Choice, CpuCount, CpuList, Flag, Nice, PoolName, StackSize, Threads, Time,
};

/// When a new value for a key takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Applies {
    Live,
    AtStart,
}

pub(crate) struct Key<F> {
    pub name: &'static str,
    pub applies: Applies,
    form: PhantomData<F>,
}

macro_rules! keys {
    ($all:ident: $($key:ident = $name:literal, $form:ty, $applies:ident;)*) => {
        $(pub(crate) const $key: Key<$form> = Key { name: $name, applies: Applies::$applies, form: PhantomData };)*
        pub(super) const $all: &[&str] = &[$($name),*];
    };
}

keys! { POOL_KEYS:
    TYPE = "type", Choice<PoolType>, AtStart;
    SIZE = "size", Threads<1>, Live;
    WAIT_TIME = "wait_time", Time, Live;
    COMPUTE_TIME = "compute_time", Time, Live;
    CORE_SIZE = "core_size", Threads<0>, Live;
    MAX_SIZE = "max_size", Threads<1>, Live;
    KEEP_ALIVE = "keep_alive", Time, Live;
    FORK_JOIN_KEEP_ALIVE = "keep_alive", Time, AtStart;
    CORE_TIMEOUT = "core_timeout", Flag, Live;
    EAGER_GROWTH = "eager_growth", Flag, Live;
    PRESTART = "prestart", Flag, Live;
    QUEUE = "queue", Choice<QueueKind>, AtStart;
    QUEUE_CAPACITY = "queue_capacity", Capacity, Live;
    REJECTION = "rejection", Choice<Policy>, Live;
    MAX_SPARES = "max_spares", Threads<0>, AtStart;
    WORKERS_ONLY = "workers_only", Flag, AtStart;
    GLOBAL = "global", Flag, AtStart;
    STRICT_ORDER = "strict_order", Flag, AtStart;
    MISSED_TICKS = "missed_ticks", Choice<MissedTicks>, AtStart;
    AFTER_PANIC = "after_panic", Choice<AfterPanic>, AtStart;
    DELAYED_AFTER_SHUTDOWN = "delayed_after_shutdown", Flag, AtStart;
    PERIODIC_AFTER_SHUTDOWN = "periodic_after_shutdown", Flag, AtStart;
    RUN_ON = "run_on", PoolName, AtStart;
    STACK_SIZE = "stack_size", StackSize, AtStart;
    NICE = "nice", Nice, AtStart;
    AFFINITY = "affinity", CpuList, AtStart;
    MEASURE = "measure", Flag, AtStart;
    TASK_LIMIT = "task_limit", Time, Live;
    WORKLOAD = "workload", Choice<Workload>, Live;
}

keys! { SET_KEYS:
    CPUS = "cpus", CpuCount, Live;
    PHYSICAL_CPUS = "physical_cpus", CpuCount, Live;
    WATCHDOG = "watchdog", Flag, Live;
}

keys! { WATCHDOG_KEYS:
    INTERVAL = "interval", Time, Live;
    WINDOW = "window", Time, Live;
    REPEAT = "repeat", Time, Live;
}

// The keys of the set that hold more than one value.
pub(crate) const POOLS: &str = "pools";
pub(crate) const SHUTDOWN_ORDER: &str = "shutdown_order";
