//! The keys that each `type` takes, their defaults, and the rules that only a file has. The other
//! rules are the builders': see [`Kind::check`].

use std::time::Duration;

use poolworks_executors::{AfterPanic, Executors, MissedTicks, ThreadPoolBuilder};
use poolworks_fork_join::ForkJoinBuilder;

use super::formula;
use super::keys::*;
use super::kind::{ExecutorConfig, ForkJoinConfig, Kind, Policy, QueueKind, ScheduledConfig};
use super::pool::PoolType;
use super::section::Section;
use super::values::MAX_THREADS;

const DEFAULT_CAPACITY: usize = 10_000;
const DEFAULT_KEEP_ALIVE: Duration = ThreadPoolBuilder::DEFAULT_KEEP_ALIVE;

pub(super) fn read_kind(section: &mut Section<'_, '_>, pool_type: PoolType) -> Kind {
    let cpus = section.context.cpus.logical;
    let size = match pool_type {
        PoolType::Cpu => section.or(&SIZE, (cpus + 1).min(MAX_THREADS)),
        PoolType::Io => read_io_size(section),
        PoolType::Fixed => section.required(&SIZE).unwrap_or(1),
        PoolType::Single => return Kind::Executor(read_single(section)),
        PoolType::Cached => return Kind::Executor(read_cached(section)),
        PoolType::Custom => return Kind::Executor(read_custom(section)),
        PoolType::Scheduled => return Kind::Scheduled(read_scheduled(section)),
        PoolType::ForkJoin => return Kind::ForkJoin(read_fork_join(section)),
    };
    let executor = read_queued(section, size, size);
    if section.is_sound() && section.has(&KEEP_ALIVE) && !section.has(&CORE_TIMEOUT) {
        let message = "means nothing for a pool of fixed size; add `core_timeout: true` to let its idle threads end";
        section.refuse(&KEEP_ALIVE, message);
    }
    Kind::Executor(executor)
}

/// `size`, or else `cpus * (1 + wait_time / compute_time)`, or else `2 * cpus`.
fn read_io_size(section: &mut Section<'_, '_>) -> usize {
    let cpus = section.context.cpus.logical;
    let mut size = (2 * cpus).min(MAX_THREADS);
    if !section.has(&WAIT_TIME) && !section.has(&COMPUTE_TIME) {
        section.allow(&[WAIT_TIME.name, COMPUTE_TIME.name]);
    } else if section.has(&SIZE) {
        section.allow(&[WAIT_TIME.name, COMPUTE_TIME.name]);
        section.refuse(
            &SIZE,
            "give either `size`, or `wait_time` and `compute_time`, but not both",
        );
    } else if let (Some(wait), Some(compute)) = (
        section.required(&WAIT_TIME),
        section.required(&COMPUTE_TIME),
    ) {
        size = formula::to_size(cpus as f64 * (1.0 + wait.div_duration_f64(compute)));
        if compute.is_zero() {
            section.refuse(&COMPUTE_TIME, "must be more than zero");
        } else if size > MAX_THREADS {
            let message = format!(
                "cpus * (1 + wait_time / compute_time) is over {MAX_THREADS} when cpus is {cpus}; give a `size` instead"
            );
            section.refuse(&WAIT_TIME, message);
        }
    }
    section.or(&SIZE, size)
}

fn read_capacity(section: &mut Section<'_, '_>) -> Option<usize> {
    section.or(&QUEUE_CAPACITY, Some(DEFAULT_CAPACITY))
}

/// The keys that the fixed-size types share with `custom`.
fn read_queued(section: &mut Section<'_, '_>, core_size: usize, max_size: usize) -> ExecutorConfig {
    let queue = section.or(&QUEUE, QueueKind::Fifo);
    let capacity = if queue == QueueKind::Synchronous {
        if section.entry(QUEUE_CAPACITY.name).is_some() {
            section.refuse(&QUEUE_CAPACITY, "means nothing for a `synchronous` queue, which holds no tasks; remove it, or use `queue: fifo`");
        }
        Some(0)
    } else {
        read_capacity(section)
    };
    ExecutorConfig {
        core_size,
        max_size,
        queue,
        capacity,
        rejection: section.or(&REJECTION, Policy::Abort),
        keep_alive: section.or(&KEEP_ALIVE, DEFAULT_KEEP_ALIVE),
        core_timeout: section.or(&CORE_TIMEOUT, false),
        eager_growth: false,
        strict_order: false,
    }
}

fn read_custom(section: &mut Section<'_, '_>) -> ExecutorConfig {
    let core_size = section.required(&CORE_SIZE).unwrap_or(1);
    let max_size = section.or(&MAX_SIZE, core_size.max(1));
    let has_queue = section.has(&QUEUE) || section.has(&QUEUE_CAPACITY);
    let executor = ExecutorConfig {
        eager_growth: section.or(&EAGER_GROWTH, !has_queue && max_size > core_size.max(1)),
        ..read_queued(section, core_size, max_size)
    };
    if section.is_sound()
        && executor.capacity.is_none()
        && !executor.eager_growth
        && max_size > core_size.max(1)
    {
        let message = format!(
            "{max_size} can never be reached: the pool grows past `core_size` only when its queue is full, \
             and this queue is unbounded; give `queue_capacity` a number, or set `eager_growth: true`"
        );
        section.refuse(&MAX_SIZE, message);
    }
    executor
}

fn read_single(section: &mut Section<'_, '_>) -> ExecutorConfig {
    ExecutorConfig {
        core_size: 1,
        max_size: 1,
        queue: QueueKind::Fifo,
        capacity: read_capacity(section),
        rejection: section.or(&REJECTION, Policy::Abort),
        keep_alive: DEFAULT_KEEP_ALIVE,
        core_timeout: false,
        eager_growth: false,
        strict_order: true,
    }
}

fn read_cached(section: &mut Section<'_, '_>) -> ExecutorConfig {
    ExecutorConfig {
        core_size: 0,
        max_size: section.or(&MAX_SIZE, Executors::CACHED_MAX_SIZE),
        queue: QueueKind::Synchronous,
        capacity: Some(0),
        rejection: section.or(&REJECTION, Policy::Abort),
        keep_alive: section.or(&KEEP_ALIVE, DEFAULT_KEEP_ALIVE),
        core_timeout: false,
        eager_growth: false,
        strict_order: false,
    }
}

fn read_fork_join(section: &mut Section<'_, '_>) -> ForkJoinConfig {
    ForkJoinConfig {
        size: section.or(&SIZE, section.context.cpus.logical),
        max_spares: section.or(&MAX_SPARES, ForkJoinBuilder::DEFAULT_MAX_SPARES),
        keep_alive: section.or(&FORK_JOIN_KEEP_ALIVE, ForkJoinBuilder::DEFAULT_KEEP_ALIVE),
        capacity: section.or(&QUEUE_CAPACITY, None),
        rejection: section.or(&REJECTION, Policy::Abort),
        workers_only: section.or(&WORKERS_ONLY, false),
        global: section.or(&GLOBAL, false),
    }
}

fn read_scheduled(section: &mut Section<'_, '_>) -> ScheduledConfig {
    ScheduledConfig {
        size: section.or(&SIZE, 1),
        strict_order: section.or(&STRICT_ORDER, false),
        missed_ticks: section.or(&MISSED_TICKS, MissedTicks::default()),
        after_panic: section.or(&AFTER_PANIC, AfterPanic::default()),
        delayed_after_shutdown: section.or(&DELAYED_AFTER_SHUTDOWN, true),
        periodic_after_shutdown: section.or(&PERIODIC_AFTER_SHUTDOWN, false),
        run_on: section.optional(&RUN_ON),
    }
}
