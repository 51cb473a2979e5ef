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

    /// Does what a handle does to cancel a task, and says whether it was queued.
    #[cfg(all(test, not(poolworks_loom)))]
    pub(crate) fn withdraw_from<S>(self, queue: &crate::queue::TaskQueue<S>) -> bool {
        let Some(claim) = self.0.into_claim() else {
            return false;
        };
        queue.withdraw();
        super::Holder::host(|holder| claim.abandon(Kind::Cancelled, holder));
        true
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
