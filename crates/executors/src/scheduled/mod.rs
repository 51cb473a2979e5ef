//! Pools for delayed and periodic tasks.
#![forbid(unsafe_code)]

mod builder;
mod cadence;
mod clock;
mod executor;
mod forward;
mod handle;
mod periodic;
mod scheduler;
mod series;
mod timers;
mod waiting;

pub use builder::{OnPanic, ScheduledThreadPoolBuilder};
pub use cadence::MissedTicks;
pub use clock::ManualClock;
pub use executor::{ScheduledThreadPoolExecutor, ScheduledThreadPoolHandle};
pub use handle::TimerHandle;
pub use periodic::{PeriodicCanceller, PeriodicHandle, Repeat};
