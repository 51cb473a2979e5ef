//! A fork-join pool's settings: their defaults, their rules, and the builder methods that set them.

use std::time::Duration;

use poolworks_core::runtime::Settings;
use poolworks_core::thread::cpus;
use poolworks_core::{Rejection, SettingError};

/// The most threads that may work at once, and the most spares.
pub const MAX_PARALLELISM: usize = 32_767;

poolworks_core::pool_settings! {
    /// A fork-join pool's own settings, which a builder or a pool-set file fills in.
    pub struct ForkJoinConfig {
        pub parallelism: Option<usize> = None,
        pub queue_capacity: Option<usize> = None,
    }

    impl ForkJoinBuilder {
        /// How many threads may take the places of blocked ones, up to 32,767. The default is 256.
        pub fn max_spares(max_spares: usize) = 256;

        /// How long an idle thread stays. The default is 60 seconds; a spare stays at most half a second.
        pub fn keep_alive(keep_alive: Duration) = Duration::from_secs(60);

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
        pub fn workers_only(on: bool) = false;

        /// What happens to a task for which there is no room. The default is [`Rejection::Abort`].
        pub fn rejection(policy: Rejection) = Rejection::Abort;
    }
}

/// Builds a [`ForkJoinPool`](crate::ForkJoinPool). Its threads have 8 MiB of stack unless `stack_size`
/// says otherwise, and never less than `RUST_MIN_STACK`.
///
/// A caller of `invoke` normally does the work itself, with an idle worker's permit. A pool with its
/// own stack size, nice level, affinity, spawner or thread hooks always uses its own threads, as does
/// one that is [`workers_only`](Self::workers_only).
///
/// ```
/// # use poolworks_fork_join::ForkJoinPool;
/// let pool = ForkJoinPool::builder().name("render").parallelism(4).build()?;
/// assert_eq!(pool.parallelism(), 4);
/// # Ok::<(), poolworks_core::SettingError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "no pool exists until `build` is called"]
pub struct ForkJoinBuilder {
    pub(super) settings: Settings,
    pub(super) config: ForkJoinConfig,
}

impl ForkJoinBuilder {
    /// How many threads work at once, from 1 to 32,767. The default is the number of usable CPUs.
    pub fn parallelism(mut self, parallelism: usize) -> Self {
        self.config.parallelism = Some(parallelism);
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
        self.config.queue_capacity = capacity.into();
        self
    }
}

impl ForkJoinConfig {
    /// The parallelism that was set, or else the number of usable CPUs.
    pub fn parallelism(&self) -> usize {
        self.parallelism.unwrap_or_else(cpus)
    }

    /// Applies the rules of this kind of pool.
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
