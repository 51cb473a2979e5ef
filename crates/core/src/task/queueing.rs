//! What a pool does to the tasks that it keeps.

use std::time::Duration;

use super::{Body, Status, Task};

/// The methods of a [`Task`] that are for pools. A trait, so that users cannot call them.
pub trait Queueing {
    /// Whether a handle may withdraw the task from a queue.
    fn has_handle(&self) -> bool;

    /// Marks the task as counted in a queue. If its handle claims it from now on, the pool hears of
    /// it through [`Pool::withdraw`](crate::pool::Pool::withdraw).
    fn enqueue(&self);

    /// Undoes `enqueue`. Returns `false` for a tombstone, whose handle has withdrawn it.
    #[must_use]
    fn dequeue(&self) -> bool;

    /// Marks a task that its pool counts as returned or rejected while its handle lives on. Returns
    /// `false` if the handle has just claimed it.
    fn give_back(&self) -> bool;

    /// Whether this queue entry is dead. Dropping it runs no user code.
    fn is_tombstone(&self) -> bool;

    /// If the task is being timed, dates its wait from `earlier` before it was marked.
    fn backdate(&mut self, earlier: Duration);
}

#[inline]
fn status(task: &Task) -> Option<&Status> {
    match &task.body {
        Body::Plain(_) => None,
        Body::Tracked(tracked) => Some(tracked.cell.as_ref()?.status()),
    }
}

impl Queueing for Task {
    #[inline]
    fn has_handle(&self) -> bool {
        status(self).is_some_and(|status| !status.flags().is_detached())
    }

    #[inline]
    fn enqueue(&self) {
        status(self).inspect(|status| status.enqueue());
    }

    #[inline]
    fn dequeue(&self) -> bool {
        status(self).is_none_or(Status::dequeue)
    }

    fn give_back(&self) -> bool {
        status(self).is_none_or(Status::give_back)
    }

    #[inline]
    fn is_tombstone(&self) -> bool {
        status(self).is_some_and(|status| status.flags().is_claimed())
    }

    fn backdate(&mut self, earlier: Duration) {
        if let Body::Tracked(tracked) = &mut self.body
            && let Some((queued, _)) = tracked.notes.as_mut().and_then(|n| n.sample.as_mut())
        {
            *queued = queued.checked_sub(earlier).unwrap_or(*queued);
        }
    }
}
