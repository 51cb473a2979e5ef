//! One pool's settings, and the keys that every type takes.

use std::fmt;
use std::time::Duration;

use poolworks_core::SettingError;

use super::keys::*;
use super::kind::Kind;
use super::section::{Context, Section, Setting};
use super::tree::{Content, Entry};
use super::types::read_kind;
use super::values::{Words, words};
use crate::error::Problem;
use crate::text::same_word;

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

impl PoolConfig {
    /// The pool's name, which is also the stem of its threads' names.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pool's `type`.
    pub fn pool_type(&self) -> PoolType {
        self.pool_type
    }

    /// How many threads the pool keeps, or a fork-join pool's parallelism.
    pub fn core_size(&self) -> usize {
        match &self.kind {
            Kind::Executor(executor) => executor.core_size,
            Kind::ForkJoin(fork_join) => fork_join.size,
            Kind::Scheduled(scheduled) => scheduled.size,
        }
    }

    /// The most threads that the pool may have, a fork-join pool's spares included.
    pub fn max_size(&self) -> usize {
        match &self.kind {
            Kind::Executor(executor) => executor.max_size,
            Kind::ForkJoin(fork_join) => fork_join.size + fork_join.max_spares,
            Kind::Scheduled(scheduled) => scheduled.size,
        }
    }

    /// How many tasks may wait, or `None` if there is no limit.
    pub fn queue_capacity(&self) -> Option<usize> {
        match &self.kind {
            Kind::Executor(executor) => executor.capacity,
            Kind::ForkJoin(fork_join) => fork_join.capacity,
            Kind::Scheduled(_) => None,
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

    /// A builder's or a setter's error, at the key that stands for its setting.
    pub(crate) fn refusal(&self, error: SettingError) -> Problem {
        let key = match error.setting() {
            "parallelism" | "core_size" | "max_size" if self.setting(SIZE.name).is_some() => {
                SIZE.name
            }
            // A file can give a queue a bad capacity, but not a bad kind.
            "queue" => QUEUE_CAPACITY.name,
            same => same,
        };
        self.problem_at(key, error.rule())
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
        let broken_rule = kind.check().err().filter(|_| section.is_sound());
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
        if let Some(error) = broken_rule {
            context.problems.push(pool.refusal(error));
        }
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
