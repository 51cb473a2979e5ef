//! Configuring a fork-join pool.

use std::sync::OnceLock;
use std::time::Duration;

use poolworks_core::pool::{PoolCore, PoolRef};
use poolworks_core::settings::Settings;
use poolworks_core::{Rejection, SettingError, stack};

use super::ForkJoinPool;
use super::engine::{Config, Engine};
use crate::barrier::Barrier;

const MAX_PARALLELISM: usize = 32_767;
/// That of a main thread on Linux, so that recursion does not overflow only when it is stolen.
const DEFAULT_STACK_SIZE: usize = 8 << 20;

static GLOBAL: OnceLock<ForkJoinPool> = OnceLock::new();

/// Builds a [`ForkJoinPool`]. Its threads have 8 MiB of stack unless `stack_size` says otherwise,
/// and never less than `RUST_MIN_STACK`.
///
/// A caller of `invoke` normally does the work itself, in an idle worker's place. A pool with its
/// own stack size, nice level, affinity, spawner or thread hooks always uses its own threads, as does
/// one that is [`workers_only`](Self::workers_only).
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `build` is called"]
pub struct ForkJoinBuilder {
    settings: Settings,
    parallelism: Option<usize>,
    max_spares: usize,
    keep_alive: Duration,
    workers_only: bool,
    queue_capacity: Option<usize>,
    rejection: Rejection,
}

impl Default for ForkJoinBuilder {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            parallelism: None,
            max_spares: Self::DEFAULT_MAX_SPARES,
            keep_alive: Self::DEFAULT_KEEP_ALIVE,
            workers_only: false,
            queue_capacity: None,
            rejection: Rejection::default(),
        }
    }
}

pub(super) fn check_parallelism(parallelism: usize) -> Result<usize, SettingError> {
    let rule = || format!("must be from 1 to {MAX_PARALLELISM}, not {parallelism}");
    let valid = (1..=MAX_PARALLELISM).contains(&parallelism);
    valid
        .then_some(parallelism)
        .ok_or_else(|| SettingError::new("parallelism", rule()))
}

pub(super) fn check_capacity(capacity: Option<usize>) -> Result<Option<usize>, SettingError> {
    match capacity {
        Some(0) => Err(SettingError::new("queue_capacity", "must be at least 1")),
        _ => Ok(capacity),
    }
}

/// The global pool, with the default settings if it has not been built yet.
pub(super) fn global() -> &'static ForkJoinPool {
    let default = || ForkJoinBuilder::default().build_as(true);
    GLOBAL.get_or_init(|| default().expect("the default settings are valid"))
}

impl ForkJoinBuilder {
    #[doc(hidden)]
    pub const MAX_PARALLELISM: usize = MAX_PARALLELISM;
    #[doc(hidden)]
    pub const DEFAULT_MAX_SPARES: usize = 256;
    #[doc(hidden)]
    pub const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(60);

    /// How many threads work at once, from 1 to 32,767. The default is the number of usable CPUs.
    pub fn parallelism(mut self, parallelism: usize) -> Self {
        self.parallelism = Some(parallelism);
        self
    }

    /// How many threads may stand in for blocked ones, up to 32,767. The default is 256.
    pub fn max_spares(mut self, max_spares: usize) -> Self {
        self.max_spares = max_spares;
        self
    }

    /// How long an idle thread stays. The default is 60 seconds; a spare stays at most half a second.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.keep_alive = keep_alive;
        self
    }

    /// Keeps all work off the callers of `invoke`, and of the free functions if this is the global
    /// pool. Use it for code that must not run on an async runtime's thread. The caller still blocks,
    /// and the body of a scope still runs on it.
    ///
    /// ```
    /// let pool = poolworks_fork_join::ForkJoinPool::builder().workers_only(true).build()?;
    /// let this_thread = || std::thread::current().id();
    /// assert_ne!(pool.invoke(this_thread), this_thread());
    /// # Ok::<(), poolworks_core::SettingError>(())
    /// ```
    pub fn workers_only(mut self, on: bool) -> Self {
        self.workers_only = on;
        self
    }

    /// How many submitted tasks may wait. By default there is no limit. Forked work and calls of
    /// `invoke` take no room, and are never refused.
    ///
    /// ```
    /// # use poolworks_core::Rejection;
    /// let builder = poolworks_fork_join::ForkJoinPool::builder();
    /// let pool = builder.queue_capacity(1000).rejection(Rejection::DiscardOldest).build()?;
    /// # Ok::<(), poolworks_core::SettingError>(())
    /// ```
    pub fn queue_capacity(mut self, capacity: impl Into<Option<usize>>) -> Self {
        self.queue_capacity = capacity.into();
        self
    }

    /// What happens to a task for which there is no room. The default is [`Rejection::Abort`].
    pub fn rejection(mut self, policy: Rejection) -> Self {
        self.rejection = policy;
        self
    }

    poolworks_core::common_settings!();

    /// Builds the pool. Its threads start when there is work for them.
    ///
    /// # Errors
    ///
    /// If a setting is invalid.
    pub fn build(self) -> Result<ForkJoinPool, SettingError> {
        self.build_as(false)
    }

    /// Builds the [global pool](ForkJoinPool::global).
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or the global pool has been built or used already.
    pub fn build_global(self) -> Result<&'static ForkJoinPool, SettingError> {
        let exists =
            || SettingError::new("global", "the global pool has been built or used already");
        if GLOBAL.get().is_some() {
            return Err(exists());
        }
        GLOBAL.set(self.build_as(true)?).map_err(|_| exists())?;
        Ok(global())
    }

    /// Applies the rules of this kind of pool, and builds nothing.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), SettingError> {
        self.parallelism.map(check_parallelism).transpose()?;
        check_capacity(self.queue_capacity)?;
        if self.max_spares > MAX_PARALLELISM {
            let rule = format!("must be at most {MAX_PARALLELISM}, not {}", self.max_spares);
            return Err(SettingError::new("max_spares", rule));
        }
        if self.keep_alive.is_zero() {
            return Err(SettingError::new("keep_alive", "must be longer than zero"));
        }
        Ok(())
    }

    fn build_as(mut self, is_global: bool) -> Result<ForkJoinPool, SettingError> {
        // Asking reads several files, so where the answer only tunes the spinning an old one will do.
        static FIRST_ANSWER: OnceLock<usize> = OnceLock::new();
        let ask = poolworks_core::threads::cpus;
        let cpus = *FIRST_ANSWER.get_or_init(ask);
        let parallelism = check_parallelism(self.parallelism.unwrap_or_else(ask))?;
        self.check()?;
        let least_stack = stack::stated_minimum().unwrap_or(0);
        let config = Config {
            max_spares: self.max_spares,
            keep_alive: self.keep_alive,
            has_special_threads: self.workers_only
                || self.settings.customises_threads()
                || least_stack > DEFAULT_STACK_SIZE,
            is_global,
            cpus,
            barrier: Barrier::for_process(),
        };
        self.settings.check()?;
        let stack_size = self.settings.stack_size.unwrap_or(DEFAULT_STACK_SIZE);
        self.settings.stack_size = Some(stack_size.max(least_stack));
        if is_global {
            self.settings
                .name
                .get_or_insert_with(|| "fork-join-global".into());
        }
        let engine = PoolCore::build(self.settings, |core| Engine::new(core, parallelism, config))?;
        engine.change_gate(|gate| {
            (gate.capacity, gate.rejection) = (self.queue_capacity, self.rejection)
        });
        Ok(ForkJoinPool {
            engine: PoolRef::own(engine),
        })
    }
}
