//! A *job*: one task or one call from outside the pool, with all that is forked under it.
//!
//! The record of a job is kept in the local queue of its first thread, its *root*, and serves one job
//! after another. Between jobs it shows one running thread, so starting and ending a job write nothing
//! to it.

use std::panic::Location;
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;
use poolworks_core::sync::Timestamp;
use poolworks_core::sync::atomic::AtomicU64;
use poolworks_core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::base::timing::{FIRST_STALL_DELAY, LONG_STALL_DELAY, MAX_STALL_DELAY};

/// Where a job was submitted or called.
pub(crate) type Origin = &'static Location<'static>;

/// How a thread counts in the job whose work it has in hand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ThreadState {
    /// At work.
    Running,
    /// In one of the library's waits, or waiting to get its permit back.
    Waiting,
    /// In `block_in_place`, or in the body of an outside scope. Another thread may join in its stead.
    Detached,
}

// The three counts of a `Headcount`, of 16 bits each.
const THREAD: u64 = 1;
const MEMBER: u64 = 1 << 16;
const RUNNING: u64 = 1 << 32;

impl ThreadState {
    const fn weight(self) -> u64 {
        THREAD
            + match self {
                Self::Running => MEMBER + RUNNING,
                Self::Waiting => MEMBER,
                Self::Detached => 0,
            }
    }
}

/// How many threads a job has in each [`ThreadState`].
#[derive(Clone, Copy)]
pub(crate) struct Headcount(u64);

impl Headcount {
    fn of(self, unit: u64) -> usize {
        (self.0 / unit) as u16 as usize
    }

    pub fn threads(self) -> usize {
        self.of(THREAD)
    }

    /// The threads that count against the pool's parallelism: all but the detached.
    pub fn members(self) -> usize {
        self.of(MEMBER)
    }

    pub fn running(self) -> usize {
        self.of(RUNNING)
    }

    /// Whether the job can give up a permit and still go on.
    pub fn is_wide(self) -> bool {
        self.running() > 1
    }
}

/// A headcount before and after a change.
pub(crate) type Change = (Headcount, Headcount);

/// Nothing is ordered by the fields other than `headcount`, so they are `Relaxed`, and hidden from loom.
pub(crate) struct Job {
    /// The index of the root's queue.
    pub root: usize,
    headcount: AtomicU64,
    origin: AtomicCell<Origin>,
    /// Whether it is among the pool's waiting jobs. It changes under the injector's lock.
    is_queued: std::sync::atomic::AtomicBool,
    /// Since when it has been seen to make no progress, or `Timestamp::NEVER`.
    stalled_since: std::sync::atomic::AtomicI64,
}

impl Job {
    pub fn new(root: usize) -> Self {
        Self {
            root,
            headcount: AtomicU64::new(ThreadState::Running.weight()),
            origin: AtomicCell::new(Location::caller()),
            is_queued: false.into(),
            stalled_since: Timestamp::NEVER.0.into(),
        }
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        self.origin.load()
    }

    #[inline]
    pub fn set_origin(&self, origin: Origin) {
        self.origin.store(origin);
    }

    #[inline]
    pub fn headcount(&self) -> Headcount {
        Headcount(self.headcount.load(Acquire))
    }

    /// Counts a new running thread, unless the job has `limit` members.
    pub fn try_join(&self, limit: usize) -> Option<Change> {
        let joined = |word| word + ThreadState::Running.weight();
        let change = |word| (Headcount(word).members() < limit).then(|| joined(word));
        let before = self.headcount.fetch_update(AcqRel, Acquire, change).ok()?;
        Some((Headcount(before), Headcount(joined(before))))
    }

    /// Changes one thread's state. With `None` it leaves the job.
    pub fn change(&self, from: ThreadState, to: Option<ThreadState>) -> Change {
        let difference = to
            .map_or(0, ThreadState::weight)
            .wrapping_sub(from.weight());
        let before = self.headcount.fetch_add(difference, AcqRel);
        (
            Headcount(before),
            Headcount(before.wrapping_add(difference)),
        )
    }

    pub fn is_queued(&self) -> bool {
        self.is_queued.load(Relaxed)
    }

    pub fn set_queued(&self, is_queued: bool) {
        self.is_queued.store(is_queued, Relaxed);
    }

    /// Notes that a piece of the job was forked, joined or stolen. It writes only if someone has looked.
    #[inline]
    pub fn note_progress(&self) {
        if self.stalled_since.load(Relaxed) != Timestamp::NEVER.0 {
            self.stalled_since.store(Timestamp::NEVER.0, Relaxed);
        }
    }

    /// Whether the job has made no progress for so long that it is to get one more thread.
    pub fn is_stalled(&self, now: Timestamp, parallelism: usize) -> bool {
        let since = self.stalled_since.fetch_min(now.0, Relaxed).min(now.0);
        let extra = self.headcount().members().saturating_sub(parallelism);
        Timestamp(since) + stall_delay(extra, parallelism) <= now
    }
}

/// The stall after which a job that is `extra` threads over its limit gets another. It doubles, up to a
/// second. Going past twice the parallelism takes a long stall, so that slow waits do not look like a
/// deadlock.
fn stall_delay(extra: usize, parallelism: usize) -> Duration {
    let (first, doublings) = match extra.checked_sub(parallelism) {
        None => (FIRST_STALL_DELAY, extra),
        Some(beyond_twice) => (LONG_STALL_DELAY, beyond_twice.max(extra.saturating_sub(4))),
    };
    (first * (1 << doublings.min(6))).min(MAX_STALL_DELAY)
}
