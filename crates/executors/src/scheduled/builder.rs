//! The settings of a scheduled pool.

use poolworks_core::pool::PoolRef;
use poolworks_core::settings::Settings;
use poolworks_core::{Executor, SettingError};

use super::cadence::MissedTicks;
use super::clock::{Clock, ManualClock};
use super::engine::Engine;
use super::executor::ScheduledThreadPoolExecutor;

/// What becomes of a periodic task after a run has panicked. Either way the panic goes to the
/// pool's panic handler and is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AfterPanic {
    /// It runs again at its next tick.
    #[default]
    Continue,
    /// It ends, and joining it gives an error with the panic's message.
    Stop,
}

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub clock: Clock,
    pub missed_ticks: MissedTicks,
    pub after_panic: AfterPanic,
    pub delayed_after_shutdown: bool,
    pub periodic_after_shutdown: bool,
    pub strict_order: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Clock::System,
            missed_ticks: MissedTicks::default(),
            after_panic: AfterPanic::default(),
            delayed_after_shutdown: true,
            periodic_after_shutdown: false,
            strict_order: false,
        }
    }
}

/// Builds a [`ScheduledThreadPoolExecutor`].
#[derive(Clone, Debug)]
#[must_use = "no pool exists until `build` is called"]
pub struct ScheduledThreadPoolBuilder {
    settings: Settings,
    size: usize,
    prestart: bool,
    options: Options,
}

impl Default for ScheduledThreadPoolBuilder {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            size: 1,
            prestart: false,
            options: Options::default(),
        }
    }
}

impl ScheduledThreadPoolBuilder {
    /// Sets the number of threads, at least 1, which is the default. Each new timer starts one
    /// until there are that many.
    #[doc(alias = "core_size")]
    pub fn size(mut self, threads: usize) -> Self {
        self.size = threads;
        self
    }

    /// Starts the threads in `build`, and not as timers arrive.
    pub fn prestart(mut self, on: bool) -> Self {
        self.prestart = on;
        self
    }

    /// Makes this a single-thread executor, which cannot be resized. A task that joins a later one
    /// gets an error in place of running it out of turn.
    pub fn strict_order(mut self, on: bool) -> Self {
        self.options.strict_order = on;
        self
    }

    /// Sets what a fixed-rate task does when it has fallen behind. By default it catches up.
    pub fn missed_ticks(mut self, policy: MissedTicks) -> Self {
        self.options.missed_ticks = policy;
        self
    }

    /// Sets what a periodic task does after a panic. By default it goes on.
    pub fn after_panic(mut self, policy: AfterPanic) -> Self {
        self.options.after_panic = policy;
        self
    }

    /// Sets whether one-off timers that are not yet due survive `shutdown`, which they do by
    /// default. Dropping the pool cancels them either way.
    pub fn delayed_after_shutdown(mut self, keep: bool) -> Self {
        self.options.delayed_after_shutdown = keep;
        self
    }

    /// Sets whether periodic tasks go on after `shutdown`, which by default they do not. Dropping
    /// the pool cancels them either way.
    pub fn periodic_after_shutdown(mut self, keep: bool) -> Self {
        self.options.periodic_after_shutdown = keep;
        self
    }

    /// Runs due tasks on `pool`, so that a slow one delays no other timer.
    ///
    /// While `pool` is full they wait for room, in order, whatever its rejection policy. A task that
    /// `pool` evicts, or refuses because it has been shut down or can start no thread at all, counts
    /// as discarded: a one-off timer's handle says so, and a periodic task misses that tick, or ends
    /// if `pool` has been shut down. Panics and counts go to the scheduled pool, and the task hooks
    /// that run are those of `pool`.
    pub fn run_on(mut self, pool: &impl Executor) -> Self {
        self.settings.run_on = Some(pool.erased().clone());
        self
    }

    /// Measures delays and periods on `clock` in place of the system's.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.options.clock = Clock::Manual(clock.clone());
        self
    }

    poolworks_core::common_settings!();

    /// The rule for a pool with strict order, for a caller that has no pool to run on yet.
    #[doc(hidden)]
    pub fn check_strict_order(size: usize, has_run_on: bool) -> Result<(), SettingError> {
        if size > 1 || has_run_on {
            let rule = "needs a `size` of 1 and no `run_on`";
            return Err(SettingError::new("strict_order", rule));
        }
        Ok(())
    }

    /// Builds the pool.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or the system refuses it.
    pub fn build(self) -> Result<ScheduledThreadPoolExecutor, SettingError> {
        let size = self.size;
        if self.options.strict_order {
            Self::check_strict_order(size, self.settings.run_on.is_some())?;
        }
        let engine = PoolRef::own(Engine::new(self.settings, size, self.options)?);
        if self.prestart {
            engine.start_threads(size).for_builder()?;
        }
        Ok(ScheduledThreadPoolExecutor { engine })
    }
}
