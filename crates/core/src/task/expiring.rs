//! Taking a task that is past its deadline out of the middle of a queue.

use super::cell::CellRef;
use super::error::Kind;
use super::submission::withdraw;
use super::{Body, Task};
use crate::pool::Pool;

/// A reference to a queued task that has a deadline. Dropping it runs no user code.
#[derive(Debug)]
pub struct Expiring(CellRef);

impl Expiring {
    pub(crate) fn of(task: &Task) -> Option<Self> {
        match &task.body {
            Body::Plain(_) => None,
            Body::Tracked(tracked) => tracked.cell.clone().map(Self),
        }
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.0.status().flags().is_queued()
    }

    /// Expires those of `pool`'s tasks that have not started. Hold no lock.
    pub fn expire_all(tasks: Vec<Self>, pool: &dyn Pool) {
        // All the room is freed before any destructor runs.
        let claims = tasks.into_iter().filter_map(|task| task.0.into_claim());
        let claims: Vec<_> = claims.inspect(|claim| withdraw(claim, pool)).collect();
        for claim in claims {
            pool.core().abandon(claim, Kind::Expired);
        }
    }
}
