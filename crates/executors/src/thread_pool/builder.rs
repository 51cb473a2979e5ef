//! Building a thread pool.

use std::time::Duration;

use poolworks_core::SettingError;
use poolworks_core::pool::{PoolCore, PoolRef};
use poolworks_core::settings::Settings;
use poolworks_core::threads::cpus;

use super::config::Config;
use super::engine::Engine;
use super::{Queue, Rejection, ThreadPoolExecutor};

/// The settings of a [`ThreadPoolExecutor`]. The defaults give a fixed pool with a thread for each
/// CPU and an unbounded queue.
#[derive(Clone, Debug, Default)]
#[must_use = "no pool exists until `build` is called"]
pub struct ThreadPoolBuilder {
    settings: Settings,
    core_size: Option<usize>,
    max_size: Option<usize>,
    keep_alive: Option<Duration>,
    core_timeout: bool,
    eager_growth: Option<bool>,
    strict_order: bool,
    prestart: bool,
    queue: Option<Queue>,
    rejection: Rejection,
}

impl ThreadPoolBuilder {
    #[doc(hidden)]
    pub const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(60);

    /// Sets how many threads the pool keeps while idle. No task waits while it has fewer. The
    /// default is the number of usable CPUs, or `max_size` if that is less.
    pub fn core_size(mut self, threads: usize) -> Self {
        self.core_size = Some(threads);
        self
    }

    /// Sets the most threads that the pool may have. The default is the core size, or 1 if that is 0.
    ///
    /// The pool grows to this size before it queues tasks. If it is given a [`queue`](Self::queue), it
    /// grows past its core size only when that is full, as in Java, and an unbounded queue never is.
    /// [`eager_growth`](Self::eager_growth) chooses either order.
    pub fn max_size(mut self, threads: usize) -> Self {
        self.max_size = Some(threads);
        self
    }

    /// Sets how long a thread beyond the core size stays without work. The default is 60 seconds.
    pub fn keep_alive(mut self, time: Duration) -> Self {
        self.keep_alive = Some(time);
        self
    }

    /// Lets core threads time out too, so that an idle pool has no thread.
    pub fn core_timeout(mut self, on: bool) -> Self {
        self.core_timeout = on;
        self
    }

    /// Gives a task to an idle thread, or else to a new one up to `max_size`, and only then queues it.
    ///
    /// By default this is on while `max_size` is above the core size, unless a queue has been set.
    pub fn eager_growth(mut self, on: bool) -> Self {
        self.eager_growth = Some(on);
        self
    }

    /// Promises that tasks run one at a time in the order of submission. The pool has one thread and
    /// cannot be resized, and a task that joins a later one gets an error.
    pub fn strict_order(mut self, on: bool) -> Self {
        self.strict_order = on;
        self
    }

    /// Starts the core threads in `build`, and not as tasks arrive.
    pub fn prestart(mut self, on: bool) -> Self {
        self.prestart = on;
        self
    }

    /// Sets where tasks wait. The default is [`Queue::Unbounded`].
    pub fn queue(mut self, queue: Queue) -> Self {
        self.queue = Some(queue);
        self
    }

    /// Sets what happens to a task for which there is no room. The default is [`Rejection::Abort`].
    pub fn rejection(mut self, policy: Rejection) -> Self {
        self.rejection = policy;
        self
    }

    poolworks_core::common_settings!();

    /// Applies the rules of this kind of pool, and builds nothing.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), SettingError> {
        self.config().map(drop)
    }

    fn config(&self) -> Result<Config, SettingError> {
        let core_size = self.core_size.unwrap_or_else(|| {
            let wanted = if self.strict_order { 1 } else { cpus() };
            wanted.min(self.max_size.unwrap_or(wanted))
        });
        let config = Config {
            core_size,
            max_size: self.max_size.unwrap_or(core_size.max(1)),
            keep_alive: self.keep_alive.unwrap_or(Self::DEFAULT_KEEP_ALIVE),
            core_timeout: self.core_timeout,
            eager_growth: self.eager_growth.or(self.queue.map(|_| false)),
            strict_order: self.strict_order,
            queue: self.queue.unwrap_or_default(),
            rejection: self.rejection.clone(),
        };
        config.check("max_size")?;
        Ok(config)
    }

    /// Builds the pool.
    ///
    /// # Errors
    ///
    /// Names the setting that is invalid or that the system refused, and the rule.
    pub fn build(self) -> Result<ThreadPoolExecutor, SettingError> {
        let config = self.config()?;
        let engine = PoolRef::own(PoolCore::build(self.settings, |core| {
            Engine::new(core, config)
        })?);
        if self.prestart {
            engine.prestart(usize::MAX).for_builder()?;
        }
        Ok(ThreadPoolExecutor { engine })
    }
}
