//! What the watchdog and the file watcher have to say, and where it goes.

use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use crate::text::Quoted;
use crate::{Changes, ConfigError};

/// News from the watchdog or from [`watch`](crate::PoolSetHandle::watch). It shows as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Report {
    /// A task has been running for longer than its pool's `task_limit`.
    #[non_exhaustive]
    SlowTask {
        /// The pool's name.
        pool: String,
        /// The task's name, if it has one.
        task: Option<Arc<str>>,
        /// Where the task was submitted, or `invoke` was called.
        origin: &'static Location<'static>,
        /// How long it has been running, at least.
        running_for: Duration,
    },
    /// A queue has stayed at least 90% full for the watchdog's `window`.
    #[non_exhaustive]
    QueueNearlyFull {
        /// The pool's name.
        pool: String,
        /// How many tasks are waiting.
        queued: usize,
        /// How many may wait.
        capacity: usize,
        /// How long it has been like that.
        lasting: Duration,
    },
    /// Tasks or calls of `invoke` have waited for a fork-join pool for longer than its `task_limit`,
    /// and in that time no job has ended and the queue has not shrunk.
    #[non_exhaustive]
    QueueStalled {
        /// The pool's name.
        pool: String,
        /// Where the call that has waited longest was made, unless only tasks are waiting.
        oldest_call: Option<&'static Location<'static>>,
        /// How many tasks and calls are waiting.
        queued: usize,
        /// How long it has been like that.
        lasting: Duration,
    },
    /// The rejection policy has thrown tasks away.
    #[non_exhaustive]
    Discarding {
        /// The pool's name.
        pool: String,
        /// How many, since the last such report.
        tasks: u64,
    },
    /// A pool meant for computing spends most of its busy time blocked.
    #[non_exhaustive]
    MostlyBlocked {
        /// The pool's name.
        pool: String,
        /// The blocked share, up to 1.
        share: f64,
    },
    /// A pool meant for blocking calls spends most of its busy time computing.
    #[non_exhaustive]
    MostlyComputing {
        /// The pool's name.
        pool: String,
        /// The computing share, up to 1.
        share: f64,
    },
    /// The watched file has changed, and the set now follows it.
    Reloaded(Changes),
    /// The watched file cannot be read or applied. The old settings stay.
    ReloadFailed(ConfigError),
    /// The watched file no longer has these pools. They keep running.
    PoolsOmitted(Vec<String>),
}

impl Report {
    /// The pool that is in trouble, if the report comes from the watchdog.
    pub fn pool(&self) -> Option<&str> {
        match self {
            Self::SlowTask { pool, .. }
            | Self::QueueNearlyFull { pool, .. }
            | Self::QueueStalled { pool, .. }
            | Self::Discarding { pool, .. }
            | Self::MostlyBlocked { pool, .. }
            | Self::MostlyComputing { pool, .. } => Some(pool),
            Self::Reloaded(_) | Self::ReloadFailed(_) | Self::PoolsOmitted(_) => None,
        }
    }

    /// Writes the report to the `log` crate under the target `poolworks`, as a set does by default.
    pub fn log(&self) {
        let level = match self {
            Self::Reloaded(_) => log::Level::Info,
            Self::ReloadFailed(_) => log::Level::Error,
            _ => log::Level::Warn,
        };
        log::log!(target: "poolworks", level, "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pool) = self.pool() {
            write!(f, "pool {}: ", Quoted(pool))?;
        }
        match self {
            Self::SlowTask {
                task,
                origin,
                running_for,
                ..
            } => {
                match task {
                    Some(name) => write!(f, "task {}", Quoted(name))?,
                    None => f.write_str("a task")?,
                }
                write!(
                    f,
                    ", submitted at {origin}, has been running for {running_for:.1?}"
                )
            }
            Self::QueueNearlyFull {
                queued,
                capacity,
                lasting,
                ..
            } => {
                write!(
                    f,
                    "the queue has been nearly full for {lasting:.1?} (now {queued} of {capacity})"
                )
            }
            Self::QueueStalled {
                queued,
                lasting,
                oldest_call,
                ..
            } => {
                write!(
                    f,
                    "the queue has stood still for {lasting:.1?}, with {queued} task(s) or call(s) waiting"
                )?;
                oldest_call.map_or(Ok(()), |origin| {
                    write!(f, "; the oldest call is at {origin}")
                })
            }
            Self::Discarding { tasks, .. } => {
                write!(f, "discarded {tasks} task(s) for lack of room")
            }
            Self::MostlyBlocked { share, .. } => {
                write!(
                    f,
                    "its threads are blocked for {:.0}% of their busy time; blocking calls belong on an `io` pool",
                    share * 100.0
                )
            }
            Self::MostlyComputing { share, .. } => {
                write!(
                    f,
                    "its threads compute for {:.0}% of their busy time; computing belongs on a `cpu` pool",
                    share * 100.0
                )
            }
            Self::Reloaded(changes) => write!(f, "reloaded: {changes}"),
            Self::ReloadFailed(error) => {
                write!(
                    f,
                    "keeping the old settings: {}",
                    error.to_string().replace('\n', " | ")
                )
            }
            Self::PoolsOmitted(pools) => {
                let pools: Vec<_> = pools.iter().map(|pool| Quoted(pool).to_string()).collect();
                write!(
                    f,
                    "missing from the watched file, but kept running: {}",
                    pools.join(", ")
                )
            }
        }
    }
}

pub(crate) type Callback = Arc<dyn Fn(&Report) + Send + Sync>;

/// Passes `report` to the callback, or else to the log.
pub(crate) fn deliver(callback: Option<&Callback>, report: &Report) {
    // The panic hook has told of a panic; the reporting thread must go on.
    let _ = catch_unwind(AssertUnwindSafe(|| match callback {
        Some(callback) => callback(report),
        None => report.log(),
    }));
}
