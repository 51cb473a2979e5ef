//! A submitted task as those who wait for it or cancel it see it, whatever its value's type.

use std::panic::Location;
use std::sync::Arc;

use super::cell::{Cancel, CellRef, Claim};
use super::error::Kind;
use super::{Notes, has_expired};
use crate::context::{Context, with_worker};
use crate::errand::Errand;
use crate::pool::Pool;
use crate::{RunState, cancel};

/// A submitted task, lent by its handle.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub(super) cell: &'a CellRef,
    pub(super) pool: &'a Arc<dyn Pool>,
    pub(super) origin: &'static Location<'static>,
    pub(super) notes: Option<&'a Notes>,
}

impl<'a> Submission<'a> {
    /// The pool whose workers run the task.
    fn runner(self) -> &'a dyn Pool {
        self.pool.core().run_on().unwrap_or(&**self.pool)
    }

    /// Whether the calling code holds up one of the runner's workers: it is on that worker, or is
    /// part of what that worker has forked.
    fn holds_up_runner(self) -> bool {
        let runner = self.runner().core();
        runner.is_own_worker() || Context::with_errands_for(runner, |_| ()).is_some()
    }

    /// Whether guarantee 4 lets the calling code have the task run out of turn.
    pub fn may_help(self) -> bool {
        self.holds_up_runner() && !self.runner().has_strict_order()
    }

    /// Whether the task can only end after the calling code has.
    pub fn would_deadlock(self) -> bool {
        let status = self.cell.status();
        let is_later_task = || {
            self.runner().has_strict_order()
                && !status.flags().is_claimed()
                && self.holds_up_runner()
        };
        Context::is_inside_task(status) || is_later_task()
    }

    /// Has the task run out of turn, if it has not started and guarantee 4 allows it. A worker runs
    /// it at once. Forked work asks its worker to, and must keep the errand while it waits.
    #[inline]
    #[must_use]
    pub fn help(self) -> Option<Errand> {
        let is_wanted = self.may_help() && !self.cell.status().flags().is_claimed();
        is_wanted.then(|| self.run_or_post())?
    }

    fn run_or_post(self) -> Option<Errand> {
        let runner = self.runner().core();
        if runner.is_own_worker() {
            self.run_here();
            return None;
        }
        let (cell, pool) = (self.cell.clone(), self.pool.clone());
        let (origin, notes) = (self.origin, self.notes.cloned());
        let run = move || {
            let (cell, pool, notes) = (&cell, &pool, notes.as_ref());
            Submission {
                cell,
                pool,
                origin,
                notes,
            }
            .run_here();
        };
        Context::with_errands_for(runner, |errands| errands.post_task(run))
    }

    fn run_here(self) {
        self.expire_if_late();
        let Some(claim) = self.withdraw(self.cell.claim()) else {
            return;
        };
        let core = self.pool.core();
        if claim.before.is_given_back() && core.state() >= RunState::Stop {
            // Waiting could hang, since its holder may be waiting for this worker.
            return core.abandon(claim, Kind::Cancelled);
        }
        with_worker(|worker| match worker.filter(|own| own.serves(core)) {
            Some(worker) => {
                let name = self.notes.and_then(|notes| notes.name.as_ref());
                worker.run_claimed(claim, self.origin, name, &mut || ());
            }
            None => core.run_forwarded_claim(claim),
        });
    }

    /// Whether the task waits in a queue, and is not on its way to a particular worker.
    pub(crate) fn is_queued(self) -> bool {
        let flags = self.cell.status().flags();
        // A forwarded task sits inside another, and only that one is marked.
        flags.is_queued() || self.pool.core().run_on().is_some() && !flags.is_claimed()
    }

    /// Whether the task is queued and no worker is free for it.
    pub(crate) fn is_stranded(self) -> bool {
        !self.runner().has_free_worker() && self.is_queued()
    }

    #[inline]
    pub(super) fn expire_if_late(self) {
        if self.notes.is_some_and(|notes| has_expired(notes.deadline))
            && let Some(claim) = self.withdraw(self.cell.claim())
        {
            self.pool.core().abandon(claim, Kind::Expired);
        }
    }

    /// Tells the pool if a claim has taken the task out of its queue (T2).
    fn withdraw(self, claim: Option<Claim>) -> Option<Claim> {
        claim.inspect(|claim| withdraw(claim, &**self.pool))
    }
}

fn withdraw(claim: &Claim, pool: &dyn Pool) {
    if claim.before.is_queued() {
        pool.withdraw();
    }
}

/// Cancels a task of `pool`, and says whether this call did so.
pub(super) fn cancel(cell: &CellRef, pool: &dyn Pool) -> bool {
    match cell.cancel() {
        Cancel::TooLate => return false,
        Cancel::Running => cancel::interrupt(cell.status()),
        Cancel::Unstarted(claim) => {
            withdraw(&claim, pool);
            pool.core().abandon(claim, Kind::Cancelled);
        }
    }
    true
}

impl std::fmt::Debug for Submission<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Submission({})", self.origin)
    }
}
