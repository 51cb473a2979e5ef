//! What a task's cell holds: first the closure, then the outcome.

use std::mem;

use super::error::{Kind, TaskError};
use crate::Panic;
use crate::ownership::dropping_captures;

pub(super) enum Stage<F, T> {
    Waiting(F),
    Ended(Result<T, TaskError>),
    Empty,
}

/// A stage whose types are not known.
pub(super) trait AnyStage: Send {
    /// Replaces the closure with its outcome, and says whether it panicked.
    fn run(&mut self) -> bool;

    /// Replaces the closure or the outcome with `why`. Returns the panic that was there, or that
    /// dropping it caused, which must not be lost (guarantee 3).
    fn discard(&mut self, why: Kind) -> Option<Panic>;
}

impl<F, T> Stage<F, T> {
    #[inline]
    pub fn take_outcome(&mut self) -> Result<T, TaskError> {
        match mem::replace(self, Self::Empty) {
            Self::Ended(outcome) => outcome.map_err(TaskError::without_context),
            _ => Err(TaskError(Kind::Taken)),
        }
    }
}

impl<F: FnOnce() -> T + Send, T: Send> AnyStage for Stage<F, T> {
    fn run(&mut self) -> bool {
        let Self::Waiting(closure) = mem::replace(self, Self::Empty) else {
            unreachable!("a task is claimed once");
        };
        let outcome = Panic::catch(closure).map_err(TaskError::from);
        let panicked = outcome.is_err();
        *self = Self::Ended(outcome);
        panicked
    }

    fn discard(&mut self, why: Kind) -> Option<Panic> {
        match mem::replace(self, Self::Ended(Err(TaskError(why)))) {
            Self::Ended(Err(error)) => error.into_panic().ok(),
            other => dropping_captures(|| Panic::catch(|| drop(other)).err()),
        }
    }
}
