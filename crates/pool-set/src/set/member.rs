//! One running pool of a set: where a [`PoolConfig`] meets the builders and the live setters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use poolworks_core::sync::Mutex;
use poolworks_core::{ExecutorHandle, ExecutorService, Hooks, SettingError};
use poolworks_executors::{ScheduledThreadPoolHandle, ThreadPoolHandle};
use poolworks_fork_join::{ForkJoinBuilder, ForkJoinHandle, ForkJoinPool};

use super::changes::differences;
use crate::config::keys::GLOBAL;
use crate::config::kind::{ExecutorConfig, ForkJoinConfig, Kind, QueueKind};
use crate::text::Quoted;
use crate::usage::Usage;
use crate::{PoolConfig, Problem};

/// Handles to a pool, and what is known of it from outside.
pub(crate) struct Member {
    /// Tells a pool from an earlier one of the same name.
    pub id: u64,
    pub executor: ExecutorHandle,
    pub usage: Mutex<Usage>,
    /// The global pool belongs to the process, and ignores shutdown.
    pub(super) is_global: bool,
    pub(super) typed: Typed,
}

pub(super) enum Typed {
    Executor(ThreadPoolHandle),
    ForkJoin(ForkJoinHandle),
    Scheduled(ScheduledThreadPoolHandle),
}

/// A member with its pool's owner. Dropping it waits for the pool, so it stays out of snapshots.
pub(super) struct Owned {
    pub member: Arc<Member>,
    _owner: Box<dyn Send>,
}

/// Gives any kind of builder the settings that they all have.
macro_rules! with_common_settings {
    ($builder:expr, $pool:ident, $hooks:ident) => {{
        let hooks = $hooks.cloned().unwrap_or_default();
        let mut builder = $builder
            .name($pool.name())
            .measure($pool.measure)
            .hooks(hooks);
        if let Some(bytes) = $pool.stack_size {
            builder = builder.stack_size(bytes);
        }
        if let Some(level) = $pool.nice {
            builder = builder.nice(level);
        }
        if let Some(cpus) = &$pool.affinity {
            builder = builder.affinity(cpus.iter().copied());
        }
        builder
    }};
}

impl Owned {
    /// Builds the pool, which starts no worker unless `prestart` is set.
    pub fn build(
        pool: &PoolConfig,
        hooks: Option<&Hooks>,
        run_on: Option<&ExecutorHandle>,
    ) -> Result<Self, Problem> {
        Ok(match &pool.kind {
            Kind::Executor(config) => {
                let builder = config.builder().prestart(pool.prestart);
                let owner = with_common_settings!(builder, pool, hooks)
                    .build()
                    .map_err(|error| pool.refusal(error))?;
                Self::new(Typed::Executor(owner.handle()), owner, false)
            }
            Kind::ForkJoin(config) => {
                let builder = with_common_settings!(config.builder(), pool, hooks);
                if config.global {
                    let global = global_pool(pool, config, builder, hooks.is_some())?;
                    return Ok(Self::new(Typed::ForkJoin(global.clone()), global, true));
                }
                let owner = builder.build().map_err(|error| pool.refusal(error))?;
                Self::new(Typed::ForkJoin(owner.handle()), owner, false)
            }
            Kind::Scheduled(config) => {
                let mut builder = config.builder().prestart(pool.prestart);
                if let Some(target) = run_on {
                    builder = builder.run_on(target);
                }
                let owner = with_common_settings!(builder, pool, hooks)
                    .build()
                    .map_err(|error| pool.refusal(error))?;
                Self::new(Typed::Scheduled(owner.handle()), owner, false)
            }
        })
    }

    fn new(typed: Typed, owner: impl ExecutorService + Send + 'static, is_global: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let member = Member {
            id: NEXT_ID.fetch_add(1, Relaxed),
            executor: owner.executor_handle(),
            usage: Mutex::new(Usage::new()),
            is_global,
            typed,
        };
        Self {
            member: Arc::new(member),
            _owner: Box::new(owner),
        }
    }
}

impl Member {
    /// Applies the live settings of a configuration that differs from the last in no others.
    pub(super) fn update(&self, pool: &PoolConfig) -> Result<(), Problem> {
        let outcome = match (&self.typed, &pool.kind) {
            (Typed::Executor(executor), Kind::Executor(config)) => {
                update_executor(executor, config)
            }
            (Typed::ForkJoin(fork_join), Kind::ForkJoin(config)) => {
                update_fork_join(fork_join, config)
            }
            (Typed::Scheduled(_), Kind::Scheduled(config)) if config.strict_order => Ok(()),
            (Typed::Scheduled(scheduled), Kind::Scheduled(config)) => {
                scheduled.set_size(config.size)
            }
            _ => unreachable!("a reload refuses a change of type"),
        };
        outcome.map_err(|error| pool.refusal(error))
    }

    /// Starts the core threads that a running pool lacks, if `pool` asks for that.
    pub(super) fn prestart(&self, pool: &PoolConfig) {
        match &self.typed {
            Typed::Executor(executor) if pool.prestart => _ = executor.prestart_core_threads(),
            Typed::Scheduled(scheduled) if pool.prestart => _ = scheduled.prestart_core_threads(),
            _ => {}
        }
    }
}

/// Builds the global pool. It outlives its set, so a later set that declares the same pool takes it
/// over, as happens when an application's tests each load its file.
fn global_pool(
    pool: &PoolConfig,
    config: &ForkJoinConfig,
    builder: ForkJoinBuilder,
    has_hooks: bool,
) -> Result<ForkJoinHandle, Problem> {
    static DECLARED: LazyLock<Mutex<Option<PoolConfig>>> = LazyLock::new(Mutex::default);
    let mut declared = DECLARED.lock();
    let Some(first) = &*declared else {
        let global = builder
            .build_global()
            .map_err(|error| pool.refusal(error))?;
        *declared = Some(pool.clone());
        return Ok(global.handle());
    };
    let is_same = first.name() == pool.name()
        && differences(first.settings(), pool.settings())
            .all(|difference| difference.setting.is_live());
    if has_hooks || !is_same {
        let first = Quoted(first.name());
        let message = format!(
            "{first} is this process's global pool already; only a pool with its name and settings, and no hooks, can take it over"
        );
        return Err(pool.problem_at(GLOBAL.name, message));
    }
    let global = ForkJoinPool::global().handle();
    update_fork_join(&global, config).map_err(|error| pool.refusal(error))?;
    Ok(global)
}

fn update_fork_join(pool: &ForkJoinHandle, config: &ForkJoinConfig) -> Result<(), SettingError> {
    pool.set_parallelism(config.size)?;
    // A task that comes between these calls must not meet the policy of the unbounded version.
    if config.capacity.is_none() {
        pool.set_queue_capacity(None)?;
    }
    pool.set_rejection(config.rejection.into());
    pool.set_queue_capacity(config.capacity)
}

fn update_executor(
    executor: &ThreadPoolHandle,
    config: &ExecutorConfig,
) -> Result<(), SettingError> {
    // Between these calls the pool must not grow for queued tasks, if it is not to in the end.
    if !config.eager_growth {
        executor.set_eager_growth(false);
    }
    executor.resize(config.core_size, config.max_size)?;
    executor.set_eager_growth(config.eager_growth);
    // Core threads may not time out at a keep-alive of zero, not even between two of these calls.
    executor.set_core_timeout(config.core_timeout && executor.core_timeout())?;
    executor.set_keep_alive(config.keep_alive)?;
    executor.set_core_timeout(config.core_timeout)?;
    if config.queue != QueueKind::Synchronous {
        executor.set_queue_capacity(config.capacity)?;
    }
    executor.set_rejection(config.rejection.into())
}
