//! What a lane's owner does. The rules are in the parent module.

use std::marker::PhantomData;

use poolworks_core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use poolworks_core::sync::atomic::fence;

use super::tip::{ASKED, Tip, pop_frame, store_and_load_trip};
use super::{Demand, Extent, Lane, Locked, News};
use crate::barrier::Barrier;
use crate::frame::FrameRef;
use crate::job::Job;
use crate::moment::Moment;
use crate::node::Activity;
use crate::scope::{ScopeCore, Subtask, SubtaskStack};
use crate::unbound::Unbound;

/// The owner's side of a lane. It is used only between `attach` and `detach`.
#[derive(Clone, Copy)]
pub(crate) struct OwnLane {
    pub lane: Unbound<Lane>,
    pub(super) not_send: PhantomData<*const ()>,
}

impl std::ops::Deref for OwnLane {
    type Target = Lane;

    #[inline]
    fn deref(&self) -> &Lane {
        &self.lane
    }
}

impl OwnLane {
    /// Whether a trip of the thread-local word is real (L5).
    #[inline]
    pub fn confirms_trip(&self, address: usize) -> bool {
        self.barrier != Barrier::Fenced || {
            fence(SeqCst); // L3
            address >= self.private.fenced_trip.load(Relaxed)
        }
    }

    /// Runs `change` under the lock, and then answers a request if there is one.
    fn answering<R>(&self, change: impl FnOnce(&mut Locked) -> R) -> (R, News) {
        self.change(|locked| {
            let result = change(locked);
            if locked.demand == Demand::Open {
                self.set_demand(locked, Demand::Open);
                return (result, News(None));
            }
            // SAFETY: this is the owner.
            unsafe { self.promote(locked, Extent::Portion) };
            let has_offers = !locked.shelf.is_empty();
            self.set_demand(
                locked,
                if has_offers {
                    Demand::Open
                } else {
                    Demand::Armed
                },
            );
            (
                result,
                if has_offers {
                    locked.news()
                } else {
                    News(None)
                },
            )
        })
    }

    pub fn answer(&self) -> ((), News) {
        self.answering(|_| ())
    }

    /// Promotes unasked, and lets thieves take the offers without the usual delay.
    pub fn offer_at_once(&self) -> ((), News) {
        self.change(|locked| {
            // SAFETY: this is the owner.
            unsafe { self.promote(locked, Extent::Portion) };
            locked.shelf.ripen(Moment::ALREADY);
            self.set_demand(locked, Demand::Open);
            ((), locked.news())
        })
    }

    /// Opens the lane, so that the next pushes stay private.
    pub fn open(&self) -> News {
        self.change(|locked| {
            self.set_demand(locked, Demand::Open);
            locked.news()
        })
    }

    /// Completes a pop that tripped, and says whether the frame was stolen.
    pub fn settle(&self, frame: FrameRef) -> (bool, News) {
        self.answering(|locked| {
            locked.boundary == Some(frame) && {
                locked.boundary = frame.older();
                !locked.shelf.take_back_frame(frame)
            }
        })
    }

    /// Promotes, and then runs `change`.
    fn flushing(&self, extent: Extent, change: impl FnOnce(&mut Locked)) -> ((), News) {
        self.change(|locked| {
            // SAFETY: this is the owner.
            let news =
                News(unsafe { self.promote(locked, extent) }.then(|| locked.shelf.lineage()));
            change(locked);
            self.set_demand(locked, locked.demand);
            ((), news)
        })
    }

    /// Promotes everything and arms the lane, for an owner that is about to wait.
    pub fn arm(&self) -> ((), News) {
        self.flushing(Extent::All, |locked| locked.demand = Demand::Armed)
    }

    /// Like `arm`, unless many forked tasks are private and the wait may be too short to repay that.
    pub fn arm_if_cheap(&self) -> ((), News) {
        self.flushing(Extent::Portion, Locked::arm_if_bare)
    }

    /// Promotes, since the frames pushed from now on belong to `activity`. Subtasks may stay private only
    /// if every waiter that may run them will also look for that activity's work.
    pub fn switch(&self, activity: Activity, extent: Extent) -> ((), News) {
        self.flushing(extent, |locked| locked.activity = activity)
    }

    /// Promotes everything and ends the attachment. Offers stay on the shelf.
    pub fn detach(self) -> ((), News) {
        let outcome = self.flushing(Extent::All, |locked| {
            (locked.tip, locked.boundary) = (None, None);
            (locked.activity, locked.demand) = (Activity::default(), Demand::Armed);
        });
        Tip::with(|tip| tip.trip.store(ASKED, Relaxed));
        self.private.stays_tripped.store(false, Relaxed);
        outcome
    }

    /// Says which job the work on this lane belongs to from now on. The lane has none at present.
    pub fn work_for(&self, job: Option<Unbound<Job>>) {
        let job = job.as_deref().map_or(std::ptr::null(), std::ptr::from_ref);
        self.signs.helped_job.store(job.cast_mut(), Release);
    }

    /// Makes every push and pop take the slow path, or stops that from the next one on.
    pub fn stay_tripped(&self, on: bool) {
        let before = self.private.stays_tripped.load(Relaxed);
        self.private.stays_tripped.store(on, Relaxed);
        if on && !before {
            self.change(|locked| self.set_demand(locked, locked.demand));
        }
    }

    /// Undoes the push of `frame`, unless it has been promoted already.
    pub fn take_back_push(&self, frame: FrameRef) -> bool {
        self.change(|locked| {
            (locked.boundary != Some(frame))
                .then(|| pop_frame(frame))
                .is_some()
        })
    }

    /// Edits the private subtasks, normally without the lock (L3), and says whether a thief has asked.
    /// The caller must then `answer`. `edit` must not run user code.
    #[inline(always)]
    #[must_use]
    pub fn edit_subtasks<R>(&self, edit: impl FnOnce(&mut SubtaskStack) -> R) -> (R, bool) {
        let busy = &self.private.busy;
        // Release: a thief that reads any value of `busy` sees the edits made before it.
        let trip = store_and_load_trip(|_, ordering| busy.store(true, ordering));
        let asked = trip == ASKED && self.wait_out_thieves();
        // SAFETY: by L3 a thief has either been waited for, or sees `busy` and keeps out.
        let result = unsafe { self.with_subtasks(edit) };
        busy.store(false, Release);
        (result, asked)
    }

    /// Says whether a thief has asked. Any that takes the lock after this sees `busy`.
    #[cold]
    #[inline(never)]
    fn wait_out_thieves(self) -> bool {
        self.confirms_trip(ASKED) && {
            drop(self.locked.lock());
            true
        }
    }

    /// Clears the shelf of a forked task that its handle has claimed.
    pub fn forget_fork(&self, scope: &ScopeCore, id: u64) {
        self.change(|locked| locked.shelf.forget_fork(scope, id));
    }

    /// Makes the newest shelved subtasks of `scope` private again, and returns one of them. The caller
    /// is the scope's waiter, or is keeping it from finishing.
    pub fn take_back_subtask(&self, scope: &ScopeCore) -> (Option<Subtask>, News) {
        self.answering(|locked| {
            // SAFETY: this is the owner, and the lock keeps thieves out.
            unsafe {
                self.with_subtasks(|subtasks| locked.shelf.take_back_subtasks(scope, subtasks))
            }
        })
    }
}
