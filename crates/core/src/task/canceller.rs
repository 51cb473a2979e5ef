//! Cancelling a task without its handle.

use std::fmt;
use std::sync::Arc;

use super::cell::CellRef;
use super::submission::cancel;
use crate::pool::Pool;

/// Cancels a task without owning its outcome. Every kind of handle has a `canceller` method.
#[derive(Clone)]
pub struct Canceller(Target);

#[derive(Clone)]
enum Target {
    Task(CellRef, Arc<dyn Pool>),
    Other(Arc<dyn Cancellable>),
}

/// Work that is not a single task, and that a [`Canceller`] can end.
pub trait Cancellable: Send + Sync + 'static {
    /// Ends the work, and says whether this call did so.
    fn cancel(&self) -> bool;

    /// A canceller that calls `cancel`.
    fn canceller(self: Arc<Self>) -> Canceller
    where
        Self: Sized,
    {
        Canceller(Target::Other(self))
    }
}

impl Canceller {
    pub(super) fn of_task(cell: CellRef, pool: Arc<dyn Pool>) -> Self {
        Self(Target::Task(cell, pool))
    }

    /// The same as `cancel` on the task's handle.
    pub fn cancel(&self) -> bool {
        match &self.0 {
            Target::Task(cell, pool) => cancel(cell, &**pool),
            Target::Other(work) => work.cancel(),
        }
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").finish_non_exhaustive()
    }
}
