//! The watchdog. From the bottom: its `settings`, the `sizing` rule, the `checks` of one pool, the
//! `thread` that runs them, and here its interface for pools built in code.

mod checks;
mod settings;
mod sizing;
mod thread;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use poolworks_core::sync::{Mutex, drop_may_wait};
use poolworks_core::{ExecutorService, SettingError};

pub use self::settings::{Expectations, Timing, Workload};
pub use self::thread::spawn_watchdog;
use crate::alert::Alert;
use crate::monitor::Monitor;
use crate::ticker::Ticker;

/// One thread that checks any number of pools, and raises an [`Alert`] for slow tasks, full queues, a bad
/// size and the wrong kind of work. A pool set has its own.
///
/// It keeps no pool alive, and forgets those that are gone. Dropping it ends the thread, and waits
/// for a callback that is running.
///
/// ```
/// # use poolworks_executors::Executors;
/// # use poolworks_observe::Watchdog;
/// # use std::time::Duration;
/// let pool = Executors::new_fixed_thread_pool(4);
/// let watchdog = Watchdog::start()?; // warns through the `log` crate
/// watchdog.watch(&pool).task_limit(Duration::from_secs(5));
/// # Ok::<(), poolworks_core::SettingError>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a watchdog stops it"]
pub struct Watchdog {
    pools: Arc<Mutex<Vec<WatchedPool>>>,
    /// `None` only during the drop.
    ticker: Option<Ticker>,
}

impl Watchdog {
    /// Starts a watchdog with the default settings, which writes its alerts to the `log` crate.
    ///
    /// # Errors
    ///
    /// If the system has no thread to give.
    pub fn start() -> Result<Self, SettingError> {
        Self::builder().start()
    }

    /// For other settings, or a callback in place of the log.
    pub fn builder() -> WatchdogBuilder {
        WatchdogBuilder {
            timing: Timing::DEFAULT,
            on_alert: Box::new(Alert::log),
        }
    }

    /// Watches a pool of any kind, given as the pool or a handle, for as long as it exists. The result
    /// sets what is expected of the pool, and can be dropped. A second call for a pool gives the same.
    pub fn watch(&self, pool: &impl ExecutorService) -> WatchedPool {
        let monitor = Monitor::of(pool);
        let is_fork_join = pool.stats().parallelism.is_some();
        let mut pools = self.pools.lock();
        if let Some(known) = pools.iter().find(|it| it.monitor.id() == monitor.id()) {
            return known.clone();
        }
        let expected = Arc::new(Mutex::new(Expectations {
            task_limit: Expectations::DEFAULT_TASK_LIMIT,
            workload: match is_fork_join {
                true => Workload::Cpu,
                false => Workload::Mixed,
            },
        }));
        let watched = WatchedPool { monitor, expected };
        pools.retain(|it| !it.monitor.is_gone());
        pools.push(watched.clone());
        watched
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(stopping) = self.ticker.take().map(Ticker::stop)
            && drop_may_wait()
        {
            stopping.join();
        }
    }
}

/// What a [`Watchdog`] expects of one pool. A change applies from the next sample.
///
/// ```
/// # use poolworks_executors::Executors;
/// # use poolworks_observe::{Watchdog, Workload};
/// # use std::time::Duration;
/// # let (pool, watchdog) = (Executors::new_fixed_thread_pool(4), Watchdog::start()?);
/// watchdog.watch(&pool).task_limit(Duration::MAX).workload(Workload::Io);
/// # Ok::<(), poolworks_core::SettingError>(())
/// ```
#[derive(Clone, Debug)]
pub struct WatchedPool {
    monitor: Arc<Monitor>,
    expected: Arc<Mutex<Expectations>>,
}

impl WatchedPool {
    /// How long a task may run before it is reported: 60 s by default, and `Duration::MAX` for ever.
    pub fn task_limit(&self, limit: Duration) -> &Self {
        self.expected.lock().task_limit = limit;
        self
    }

    /// What the threads should spend their time on. The default is `Cpu` for a fork-join pool, and
    /// `Mixed` for the others.
    pub fn workload(&self, workload: Workload) -> &Self {
        self.expected.lock().workload = workload;
        self
    }
}

/// The settings of a [`Watchdog`].
///
/// ```
/// # use poolworks_observe::Watchdog;
/// # use std::time::Duration;
/// let watchdog = Watchdog::builder()
///     .repeat(Duration::from_secs(300))
///     .on_alert(|alert| eprintln!("{alert}"))
///     .start()?;
/// # Ok::<(), poolworks_core::SettingError>(())
/// ```
#[must_use]
pub struct WatchdogBuilder {
    timing: Timing,
    on_alert: Box<dyn Fn(&Alert) + Send>,
}

impl WatchdogBuilder {
    /// The time between two samples of the pools, from 1 ms to 1 h. The default is 100 ms.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.timing.interval = interval;
        self
    }

    /// How long a queue or a workload is observed before it is judged. The default is 10 s.
    pub fn window(mut self, window: Duration) -> Self {
        self.timing.window = window;
        self
    }

    /// The time between two alerts for a trouble that lasts. The default is 30 s.
    pub fn repeat(mut self, repeat: Duration) -> Self {
        self.timing.repeat = repeat;
        self
    }

    /// Sends alerts to `callback` instead of the `log` crate. It is called on the watchdog's thread,
    /// which survives its panic.
    pub fn on_alert(mut self, callback: impl Fn(&Alert) + Send + 'static) -> Self {
        self.on_alert = Box::new(callback);
        self
    }

    /// Starts the watchdog's thread.
    ///
    /// # Errors
    ///
    /// If the interval is out of range, or the system has no thread to give.
    pub fn start(self) -> Result<Watchdog, SettingError> {
        let Self { timing, on_alert } = self;
        Timing::check_interval(timing.interval)
            .map_err(|rule| SettingError::new("interval", rule))?;
        let pools = Arc::<Mutex<Vec<WatchedPool>>>::default();
        let shared = pools.clone();
        let list = move || {
            let mut pools = shared.lock();
            pools.retain(|it| !it.monitor.is_gone());
            let entry = |it: &WatchedPool| (it.monitor.clone(), *it.expected.lock());
            pools.iter().map(entry).collect()
        };
        let ticker = spawn_watchdog(timing, list, move |alert| on_alert(&alert))
            .map_err(|error| SettingError::new("watchdog", format!("needs a thread: {error}")))?;
        Ok(Watchdog {
            pools,
            ticker: Some(ticker),
        })
    }
}

impl fmt::Debug for WatchdogBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WatchdogBuilder")
            .field("timing", &self.timing)
            .finish_non_exhaustive()
    }
}
