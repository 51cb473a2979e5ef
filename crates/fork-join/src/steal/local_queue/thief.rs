//! What other threads do to a local queue. The rules are in the parent module.

use poolworks_core::sync::Timestamp;
use poolworks_core::sync::atomic::Ordering::{Acquire, Relaxed};

use super::state::{Extent, LocalQueue, Locked, Mode, Notification, Request};
use crate::base::RawRef;
use crate::base::timing::STORE_DELAY;
use crate::steal::barrier::Barrier;
use crate::steal::job::Job;
use crate::steal::node::Node;
use crate::steal::shared_deque::StolenWork;
use crate::steal::subtask::Subtask;

/// What a thread does if it finds a queue locked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfLocked {
    /// For one that will look again. The owner needs the lock to pop, so thieves do not queue for it.
    Skip,
    /// For the last look before it sleeps.
    Wait,
}

impl LocalQueue {
    /// Takes the oldest offer under `node`.
    pub fn steal_under(&self, node: &Node, if_locked: IfLocked) -> Option<StolenWork> {
        self.try_change(if_locked, |locked| {
            locked.shared.take_oldest(Some(node), self.index)
        })
    }

    /// Takes the oldest offer, if there is one and the thief can `join` its job.
    pub fn steal(
        &self,

        if_locked: IfLocked,
        join: impl FnOnce(&Job) -> bool,
    ) -> Option<(StolenWork, RawRef<Job>)> {
        self.try_change(if_locked, |locked| {
            let job = Some(self.raw_job()).filter(|job| !locked.shared.is_empty() && join(job))?;
            let work = locked.shared.take_oldest(None, self.index);
            Some((work.expect("the shared deque has an offer"), job))
        })
    }

    /// Publishes a subtask for a thread that is not visiting its scope, and so cannot keep it private.
    pub fn push_remote(&self, subtask: Subtask) -> Notification {
        self.change(|locked| {
            locked.shared.add_subtasks(std::iter::once(subtask));
            Notification(Some(locked.shared.lineage()))
        })
    }

    /// Asks the owner to publish at its next push or pop. `None` if there is no need.
    pub fn ask(&self, now: Timestamp, if_locked: IfLocked) -> Option<Request> {
        self.try_change(if_locked, |locked| {
            let before = Some(locked.mode).filter(|&mode| mode != Mode::PublishOnPush)?;
            self.set_mode(locked, Mode::Requested(now));
            if before == Mode::Private {
                let (number, epoch) = (locked.request.number + 1, self.barrier.next_epoch());
                (locked.request, locked.first_forced) = (Request { number, epoch }, None);
            }
            Some(locked.request)
        })
    }

    /// Whether forcing seems worth a barrier.
    pub fn seems_to_hide_work(&self) -> bool {
        self.unlocked.has_subtasks.load(Relaxed)
            || (self.locked.try_lock())
                .is_some_and(|locked| Self::newest_private(&locked).is_some())
    }

    /// Issues a barrier for requests that `ask` has returned, unless another thread's will do or is in
    /// flight. Says whether it did.
    pub fn issue_barrier(requests: &[(&Self, Request)]) -> bool {
        let newest = requests.iter().max_by_key(|(_, request)| request.epoch);
        newest.is_some_and(|(queue, request)| queue.barrier.advance(request.epoch))
    }

    /// Publishes in the owner's stead, if there has been a barrier since `request`, and the owner has
    /// neither answered nor is in the middle of a push or pop.
    pub fn force(&self, request: Request, extent: Extent, if_locked: IfLocked) -> Notification {
        if !self.barrier.has_passed(request.epoch) {
            return Notification(None);
        }
        Notification(self.try_change(if_locked, |locked| {
            let unanswered = matches!(locked.mode, Mode::Requested(_)) && locked.request == request;
            // Acquire: pairs with the Release store that ends `edit_subtasks`.
            if !unanswered || self.unlocked.busy.load(Acquire) {
                return None;
            }
            let sees_every_push = self.barrier != Barrier::FencedPop || {
                let now = Timestamp::now();
                *locked.first_forced.get_or_insert(now) + STORE_DELAY <= now
            };
            // SAFETY: `steal_request` has been `REQUESTED` since before the barrier, and `busy` is
            // clear (FL3).
            let published = unsafe { self.publish(locked, extent) };
            if sees_every_push {
                locked.publish_on_push_if_empty();
            }
            locked.shared.end_steal_delay();
            published.then(|| locked.shared.lineage())
        }))
    }

    /// [`change`](Self::change), for a thief.
    fn try_change<R>(
        &self,
        if_locked: IfLocked,
        change: impl FnOnce(&mut Locked) -> Option<R>,
    ) -> Option<R> {
        let mut locked = match if_locked {
            IfLocked::Skip => self.locked.try_lock()?,
            IfLocked::Wait => self.locked.lock(),
        };
        let result = change(&mut locked);
        self.update_polled(&locked);
        result
    }
}
