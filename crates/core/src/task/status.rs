//! The atomic state of a task that has a handle.
//!
//! ```text
//! (QUEUED) --claim--> CLAIMED --settle--> SETTLED --publish--> done
//! ```
//!
//! - T1. Whoever sets `CLAIMED` takes the closure, to run it or to drop it, and resolves the handle.
//! - T2. Whoever clears `QUEUED` subtracts the task from its queue's length. If that was not the
//!   queue itself, the entry left there is a tombstone.
//! - T3. `CANCELLED` is set only before `SETTLED`, and then the outcome is a cancellation.
//! - T4. `done` is a hint for spinning joiners. The closure and the outcome sit under a lock, which
//!   orders them, so the flags need only be atomic.

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::atomic::{AtomicBool, AtomicU8};

const QUEUED: u8 = 1;
const CLAIMED: u8 = 1 << 1;
const CANCELLED: u8 = 1 << 2;
const SETTLED: u8 = 1 << 3;
/// The handle is gone.
const DETACHED: u8 = 1 << 4;
/// The pool has given the task back and counted it, so a later cancellation is not counted too.
const GIVEN_BACK: u8 = 1 << 5;

#[derive(Debug, Default)]
pub(crate) struct Status {
    flags: AtomicU8,
    /// Apart from the flags, so that a plain store can set it.
    done: AtomicBool,
}

/// The right to a task's closure (T1).
#[must_use]
pub(crate) struct Claim {
    /// The claimer must tell the pool that a queued task has left (T2).
    pub was_queued: bool,
    pub was_given_back: bool,
}

impl Claim {
    #[inline]
    fn after(old_flags: u8) -> Self {
        Self {
            was_queued: old_flags & QUEUED != 0,
            was_given_back: old_flags & GIVEN_BACK != 0,
        }
    }
}

#[must_use]
pub(crate) enum Cancel {
    Unstarted(Claim),
    Running,
    TooLate,
}

/// What had happened to a task by the time its body ended.
pub(crate) struct Settled {
    pub cancelled: bool,
    pub detached: bool,
}

impl Status {
    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.flags.load(Acquire) & flag != 0
    }

    /// Sets `flags` and clears `QUEUED`, unless one of `obstacles` is set. Returns the old flags.
    #[inline]
    fn take(&self, flags: u8, obstacles: u8) -> Option<u8> {
        let change = |old| (old & obstacles == 0).then_some(old & !QUEUED | flags);
        self.flags.fetch_update(AcqRel, Acquire, change).ok()
    }

    #[inline]
    pub fn enqueue(&self) {
        self.flags.fetch_or(QUEUED, AcqRel);
    }

    /// Returns `false` for a tombstone.
    #[inline]
    pub fn dequeue(&self) -> bool {
        self.flags.fetch_and(!QUEUED, AcqRel) & QUEUED != 0
    }

    #[inline]
    pub fn claim(&self) -> Option<Claim> {
        self.take(CLAIMED, CLAIMED).map(Claim::after)
    }

    /// Returns `false` if the task has been claimed, and so counted, already.
    pub fn give_back(&self) -> bool {
        self.flags.fetch_or(GIVEN_BACK, AcqRel) & CLAIMED == 0
    }

    pub fn cancel(&self) -> Cancel {
        match self.take(CLAIMED | CANCELLED, SETTLED | CANCELLED) {
            None => Cancel::TooLate,
            Some(old) if old & CLAIMED != 0 => Cancel::Running,
            Some(old) => Cancel::Unstarted(Claim::after(old)),
        }
    }

    #[inline]
    pub fn settle(&self) -> Settled {
        let old = self.flags.fetch_or(SETTLED, AcqRel);
        Settled {
            cancelled: old & CANCELLED != 0,
            detached: old & DETACHED != 0,
        }
    }

    #[inline]
    pub fn publish(&self) {
        self.done.store(true, Release);
    }

    pub fn detach(&self) {
        self.flags.fetch_or(DETACHED, AcqRel);
    }

    pub fn is_queued(&self) -> bool {
        self.has(QUEUED)
    }

    #[inline]
    pub fn is_claimed(&self) -> bool {
        self.has(CLAIMED)
    }

    pub fn is_cancelled(&self) -> bool {
        self.has(CANCELLED)
    }

    pub fn is_detached(&self) -> bool {
        self.has(DETACHED)
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.done.load(Acquire)
    }
}

#[cfg(all(test, poolworks_loom))]
mod models {
    use super::*;
    use crate::sync::{model, spawn};
    use std::sync::Arc;

    #[test]
    fn a_worker_and_a_canceller_agree_on_who_has_the_task() {
        model(4, || {
            let status = Arc::new(Status::default());
            status.enqueue();
            let theirs = status.clone();
            let worker = spawn(move || {
                let dequeued = theirs.dequeue();
                (dequeued, theirs.claim().map(|_| theirs.settle().cancelled))
            });
            let cancel = status.cancel();
            let (dequeued, ran) = worker.join().unwrap();
            match cancel {
                Cancel::Unstarted(claim) => assert_eq!((ran, claim.was_queued), (None, !dequeued)),
                Cancel::Running => assert_eq!((ran, dequeued), (Some(true), true)),
                Cancel::TooLate => assert_eq!((ran, dequeued), (Some(false), true)),
            }
        });
    }
}
