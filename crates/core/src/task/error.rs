//! Why a task gave no value.

use crate::sync::Panic;

/// Why a task gave no value.
///
/// ```
/// use poolworks::prelude::*;
///
/// let pool = Executors::new_fixed_thread_pool(1);
/// let error: TaskError = pool.submit(|| panic!("disk full"))?.join().unwrap_err();
/// assert_eq!(error.into_panic()?.message(), Some("disk full"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TaskError(pub(crate) Kind);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Kind {
    #[error("the task panicked: {0}")]
    Panicked(Panic),
    #[error("the task was cancelled")]
    Cancelled,
    #[error("the task was discarded by the pool's rejection policy")]
    Discarded,
    #[error("the pool refused the task: {0}")]
    Rejected(&'static &'static str),
    #[error("the task was still queued at its deadline")]
    Expired,
    #[error("the task did not finish in time")]
    TimedOut,
    #[error("the task cannot finish until the code that joins it has")]
    Deadlock,
    #[error("the task's outcome has been taken already")]
    Taken,
}

impl From<Panic> for TaskError {
    fn from(panic: Panic) -> Self {
        Self(Kind::Panicked(panic))
    }
}

impl TaskError {
    #[doc(hidden)]
    pub fn deadlock() -> Self {
        Self(Kind::Deadlock)
    }

    /// A joiner may keep the error for long, and needs no context of the task's.
    #[cold]
    pub(crate) fn without_context(mut self) -> Self {
        if let Kind::Panicked(panic) = &mut self.0 {
            panic.take_context();
        }
        self
    }

    /// The task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Kind::Panicked(_))
    }

    /// The task was cancelled, or dropped unrun.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.0, Kind::Cancelled)
    }

    /// The pool's rejection policy threw the task away, or the pool that a timer was to run on
    /// did not take it.
    pub fn is_discarded(&self) -> bool {
        matches!(self.0, Kind::Discarded)
    }

    /// The pool refused an item of a streaming map or a task of a scope, as it does after shutdown.
    /// The message says why.
    pub fn is_rejected(&self) -> bool {
        matches!(self.0, Kind::Rejected(_))
    }

    /// The task had not started by its deadline, and never will.
    pub fn is_expired(&self) -> bool {
        matches!(self.0, Kind::Expired)
    }

    /// The wait ran out of time.
    pub fn is_timeout(&self) -> bool {
        matches!(self.0, Kind::TimedOut)
    }

    /// The join could never have finished: a task joined itself, or a later task of its own key or
    /// single-thread executor. The joined task is unaffected.
    pub fn is_deadlock(&self) -> bool {
        matches!(self.0, Kind::Deadlock)
    }

    /// The task's panic, with its message and payload.
    ///
    /// # Errors
    ///
    /// Gives the error back if it is not a panic.
    pub fn into_panic(self) -> Result<Panic, Self> {
        match self.0 {
            Kind::Panicked(panic) => Ok(panic),
            other => Err(Self(other)),
        }
    }
}
