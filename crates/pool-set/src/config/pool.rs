//! One pool's settings: which keys each type takes, their defaults, and the rules between them.

use std::fmt;
use std::time::Duration;

use poolworks_executors::{AfterPanic, Executors, MissedTicks};

use super::formula;
use super::keys::*;
use super::section::{Context, Section, Setting};
use super::tree::{Content, Entry};
use super::values::{MAX_THREADS, Words, words};
use crate::error::Problem;
use crate::text::same_word;

const DEFAULT_CAPACITY: usize = 10_000;
const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(60);
const DEFAULT_MAX_SPARES: usize = 256;
const DEFAULT_TASK_LIMIT: Duration = Duration::from_secs(60);

words! {
    /// The `type` of a pool in a set.
    #[non_exhaustive]
    pub enum PoolType {
        /// A fixed pool for computing, of `cpus + 1` threads by default.
        Cpu = "cpu",
        /// A fixed pool for blocking calls, of `2 * cpus` threads by default.
        Io = "io",
        /// A fixed pool of a stated size.
        Fixed = "fixed",
        /// One thread that runs tasks in strict order.
        Single = "single",
        /// No queue; a thread is started whenever none is free.
        Cached = "cached",
        /// Delayed and periodic tasks.
        Scheduled = "scheduled",
        /// A work-stealing pool, of `cpus` threads by default.
        ForkJoin = "fork-join",
        /// A `ThreadPoolExecutor` with every setting open.
        Custom = "custom",
    }
}

impl fmt::Display for PoolType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}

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

words! {
    /// What the watchdog expects a pool's threads to spend their time on.
    pub(crate) enum Workload {
        Cpu = "cpu",
        Io = "io",
        Mixed = "mixed",
    }
}

/// One pool of a [`PoolSetConfig`](super::PoolSetConfig), with its sizes worked out.
#[derive(Clone, Debug)]
pub struct PoolConfig {
    name: String,
    pool_type: PoolType,
    line: Option<u64>,
    settings: Vec<Setting>,
    pub(crate) kind: Kind,
    pub(crate) stack_size: Option<usize>,
    pub(crate) nice: Option<i32>,
    pub(crate) affinity: Option<Vec<usize>>,
    pub(crate) prestart: bool,
    pub(crate) measure: bool,
    pub(crate) task_limit: Duration,
    pub(crate) workload: Workload,
}

/// The settings that depend on which pool implements the type.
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

impl PoolConfig {
    /// The pool's name, which is also the stem of its threads' names.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pool's `type`.
    pub fn pool_type(&self) -> PoolType {
        self.pool_type
    }

    /// How many threads the pool keeps.
    pub fn core_size(&self) -> usize {
        match &self.kind {
            Kind::Executor(executor) => executor.core_size,
            _ => self.max_size(),
        }
    }

    /// How many tasks the pool runs at once, at most.
    pub fn max_size(&self) -> usize {
        match &self.kind {
            Kind::Executor(executor) => executor.max_size,
            Kind::ForkJoin(fork_join) => fork_join.size,
            Kind::Scheduled(scheduled) => scheduled.size,
        }
    }

    /// How many tasks may wait, or `None` if there is no limit.
    pub fn queue_capacity(&self) -> Option<usize> {
        match &self.kind {
            Kind::Executor(executor) => executor.capacity,
            _ => None,
        }
    }

    /// Every key that has a value, defaults included.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The setting for one key.
    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.key() == key)
    }

    /// The pool that runs this one's due tasks.
    pub(crate) fn run_on(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scheduled(scheduled) => scheduled.run_on.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn is_global(&self) -> bool {
        matches!(&self.kind, Kind::ForkJoin(fork_join) if fork_join.global)
    }

    /// A problem with this pool as a whole.
    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message)
            .in_pool(Some(&self.name))
            .at_line(self.line)
    }

    /// A problem with one of this pool's keys.
    pub(crate) fn problem_at(&self, key: &str, message: impl Into<String>) -> Problem {
        let line = self.setting(key).and_then(|setting| setting.line);
        self.problem(message)
            .at_key(key)
            .at_line(line.or(self.line))
    }

    /// Reads one entry of `pools`. The result only holds if no problem was noted.
    pub(super) fn read(context: &mut Context, entry: &Entry) -> Option<Self> {
        let Content::Map(entries) = &entry.value.content else {
            let found = entry.value.describe();
            let message = format!(
                "found {found}; expected settings such as `{{ type: cpu }}`, beside the name or indented below it"
            );
            context.problems.push(
                Problem::new(message)
                    .at_line(entry.line)
                    .in_pool(Some(&entry.key)),
            );
            return None;
        };
        let mut section = Section::new(context, Some(&entry.key), entry.line, entries);
        let Some(pool_type) = section.required(&TYPE) else {
            section.allow(POOL_KEYS);
            refuse_unread(&mut section, "a pool");
            return None;
        };
        let kind = read_kind(&mut section, pool_type);
        let workload = match pool_type {
            PoolType::Cpu | PoolType::ForkJoin => Workload::Cpu,
            PoolType::Io => Workload::Io,
            _ => Workload::Mixed,
        };
        let has_core_threads = !matches!(pool_type, PoolType::Cached | PoolType::ForkJoin);
        let mut pool = Self {
            name: entry.key.clone(),
            pool_type,
            line: entry.line,
            settings: Vec::new(),
            kind,
            prestart: has_core_threads && section.or(&PRESTART, false),
            stack_size: section.optional(&STACK_SIZE),
            nice: section.optional(&NICE),
            affinity: section.optional(&AFFINITY),
            measure: section.or(&MEASURE, true),
            task_limit: section.or(&TASK_LIMIT, DEFAULT_TASK_LIMIT),
            workload: section.or(&WORKLOAD, workload),
        };
        refuse_unread(&mut section, &format!("type `{pool_type}`"));
        pool.settings = section.into_settings();
        Some(pool)
    }
}

/// Pools are equal if they have the same name and settings.
impl PartialEq for PoolConfig {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.settings) == (&other.name, &other.settings)
    }
}

impl Eq for PoolConfig {}

fn refuse_unread(section: &mut Section<'_, '_>, owner: &str) {
    for entry in section.unread() {
        let is_any = |keys: &[&str]| keys.iter().any(|key| same_word(key, &entry.key));
        let fault = if is_any(POOL_KEYS) {
            Some("means nothing for this type")
        } else if is_any(&["parallelism", "threads", "workers", "pool_size"]) {
            Some("unknown key (did you mean `size`?)")
        } else {
            None
        };
        section.refuse_unread(entry, owner, fault);
    }
}

fn read_kind(section: &mut Section<'_, '_>, pool_type: PoolType) -> Kind {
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
    let executor = ExecutorConfig {
        core_size,
        max_size,
        queue,
        capacity,
        rejection: section.or(&REJECTION, Policy::Abort),
        keep_alive: section.or(&KEEP_ALIVE, DEFAULT_KEEP_ALIVE),
        core_timeout: section.or(&CORE_TIMEOUT, false),
        eager_growth: false,
    };
    if executor.core_timeout && executor.keep_alive.is_zero() {
        section.refuse(
            &KEEP_ALIVE,
            "must be more than zero with `core_timeout: true`",
        );
    }
    executor
}

fn read_custom(section: &mut Section<'_, '_>) -> ExecutorConfig {
    let core_size = section.required(&CORE_SIZE).unwrap_or(1);
    let max_size = section.or(&MAX_SIZE, core_size.max(1));
    if section.is_sound() && core_size > max_size {
        section.refuse(&CORE_SIZE, format!("{core_size} is above `max_size`, which is {max_size}; lower the one or raise the other"));
    }
    let executor = ExecutorConfig {
        eager_growth: section.or(&EAGER_GROWTH, false),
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
    let executor = ExecutorConfig {
        core_size: 1,
        max_size: 1,
        queue: QueueKind::Fifo,
        capacity: read_capacity(section),
        rejection: section.or(&REJECTION, Policy::Abort),
        keep_alive: DEFAULT_KEEP_ALIVE,
        core_timeout: false,
        eager_growth: false,
    };
    if executor.rejection == Policy::CallerRuns {
        section.refuse(&REJECTION, "`caller-runs` would break the strict order of a `single` pool; expected `abort`, `discard`, `discard-oldest` or `block`");
    }
    executor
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
    }
}

fn read_fork_join(section: &mut Section<'_, '_>) -> ForkJoinConfig {
    let fork_join = ForkJoinConfig {
        size: section.or(&SIZE, section.context.cpus.logical),
        max_spares: section.or(&MAX_SPARES, DEFAULT_MAX_SPARES),
        keep_alive: section.or(&FORK_JOIN_KEEP_ALIVE, DEFAULT_KEEP_ALIVE),
        global: section.or(&GLOBAL, false),
    };
    if fork_join.keep_alive.is_zero() {
        section.refuse(&FORK_JOIN_KEEP_ALIVE, "must be more than zero");
    }
    fork_join
}

fn read_scheduled(section: &mut Section<'_, '_>) -> ScheduledConfig {
    let scheduled = ScheduledConfig {
        size: section.or(&SIZE, 1),
        strict_order: section.or(&STRICT_ORDER, false),
        missed_ticks: section.or(&MISSED_TICKS, MissedTicks::CatchUp),
        after_panic: section.or(&AFTER_PANIC, AfterPanic::Continue),
        delayed_after_shutdown: section.or(&DELAYED_AFTER_SHUTDOWN, true),
        periodic_after_shutdown: section.or(&PERIODIC_AFTER_SHUTDOWN, false),
        run_on: section.optional(&RUN_ON),
    };
    if scheduled.strict_order && (scheduled.size > 1 || scheduled.run_on.is_some()) {
        section.refuse(&STRICT_ORDER, "needs a `size` of 1 and no `run_on`");
    }
    scheduled
}
