//! The fields of a local queue, and the steps that its owner and thieves share. The rules are in the
//! parent module.

use std::ptr;

use poolworks_core::stats::{Counter, Sampler};
use poolworks_core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use poolworks_core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use poolworks_core::sync::{BriefLock, CachePadded, LOOM, Racy, Timestamp};

use crate::base::RawRef;
use crate::steal::barrier::{Barrier, Epoch};
use crate::steal::call_stats::CallStats;
use crate::steal::frame::{FrameRef, Header};
use crate::steal::frame_head::{FrameHead, REQUESTED};
use crate::steal::job::Job;
use crate::steal::node::{Activity, Lineage, Node};
use crate::steal::shared_deque::SharedDeque;
use crate::steal::subtask_stack::SubtaskStack;
use crate::steal::task_deque::TaskDeque;

/// What the owner does with the work that it forks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    /// It keeps the work to itself.
    Private,
    /// It will publish at its next push or pop, as a thief last requested at this time.
    Requested(Timestamp),
    /// It has no private work, and will publish what it pushes next.
    #[default]
    PublishOnPush,
}

/// How much private work to publish. Each includes the one before.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Frames,
    /// The subtasks too, but no more than [`PORTION`] forked tasks: each costs the owner a cell.
    Portion,
    All,
}

const PORTION: usize = if LOOM { 1 } else { 128 };

/// Says that work has become available, if any has, and which nodes it may lie under.
#[must_use = "threads may sleep for ever unless the pool is told"]
pub(crate) struct Notification(pub Option<Lineage>);

/// A request for work.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Request {
    /// It shows after a barrier that the owner has not cleared the request since.
    pub(super) number: u64,
    /// The first barrier that will do for it.
    pub(super) epoch: Epoch,
}

pub(crate) struct LocalQueue {
    pub(super) index: usize,
    pub(super) barrier: Barrier,
    pub(super) unlocked: CachePadded<Unlocked>,
    pub(super) locked: CachePadded<BriefLock<Locked>>,
    pub(super) polled: CachePadded<Polled>,
    /// Tasks that this queue's worker has submitted.
    pub tasks: TaskDeque,
    /// The job of which this queue's thread is the root.
    own_job: CachePadded<Job>,
    pub calls: CallStats,
}

/// What the owner uses without the lock.
pub(super) struct Unlocked {
    subtasks: Racy<SubtaskStack>,
    /// The owner is using `subtasks` without the lock.
    pub(super) busy: AtomicBool,
    /// Whether `subtasks` was empty when last used. Only a hint.
    pub(super) has_subtasks: std::sync::atomic::AtomicBool,
    /// Stands in for the thread-local `steal_request` (FL5).
    pub(super) fenced_request: AtomicUsize,
    steals: Counter,
    rounds: Counter,
    /// The owner wants its next joins to take the slow path. Only the owner uses it.
    pub(super) keeps_slow_path: std::sync::atomic::AtomicBool,
}

// SAFETY: subtasks are `Send`, and FL3 gives one thread at a time access to them.
unsafe impl Sync for Unlocked {}

#[derive(Default)]
pub(super) struct Locked {
    /// `None` while no thread has the queue.
    pub(super) frame_head: Option<RawRef<FrameHead>>,
    /// The newest frame that is not private.
    pub(super) boundary: Option<FrameRef>,
    /// What the private frames belong to.
    pub(super) activity: Activity,
    pub(super) mode: Mode,
    pub(super) request: Request,
    /// When the request was first forced (FL6).
    pub(super) first_forced: Option<Timestamp>,
    pub(super) shared: SharedDeque,
    /// Whether some subtasks stayed private when the others were last published.
    left_subtasks_behind: bool,
}

impl Locked {
    /// For a queue that becomes `Private`, and so may hide work as well as offer it.
    pub(super) fn notification(&self) -> Notification {
        Notification(Some(self.activity.lineage() | self.shared.lineage()))
    }

    /// Sets `PublishOnPush` after publishing, unless that left subtasks private (FL4).
    pub(super) fn publish_on_push_if_empty(&mut self) {
        if !self.left_subtasks_behind {
            self.mode = Mode::PublishOnPush;
        }
    }
}

/// Copies of locked state, for thieves to poll. Stale values are harmless, except before sleep, where
/// the fences of a notification order them.
pub(super) struct Polled {
    pub(super) mode: AtomicI64,
    /// When the shared deque's offers may be stolen, or `Timestamp::NEVER` if it has none.
    stealable_at: AtomicI64,
    lineage: AtomicU64,
    /// The job that the queue's work belongs to, if not its own. It changes only while there is none.
    pub(super) helped_job: std::sync::atomic::AtomicPtr<Job>,
}

const PRIVATE: i64 = i64::MAX - 1;
const PUBLISH_ON_PUSH: i64 = i64::MAX;

impl LocalQueue {
    pub fn new(index: usize, barrier: Barrier, sampler: impl Fn() -> Option<Sampler>) -> Self {
        let unlocked = Unlocked {
            subtasks: Racy::new(SubtaskStack::default()),
            busy: AtomicBool::new(false),
            has_subtasks: false.into(),
            fenced_request: AtomicUsize::new(REQUESTED),
            steals: Counter::default(),
            rounds: Counter::default(),
            keeps_slow_path: false.into(),
        };

        let polled = Polled {
            mode: AtomicI64::new(PUBLISH_ON_PUSH),
            stealable_at: AtomicI64::new(Timestamp::NEVER.0),
            lineage: AtomicU64::new(0),
            helped_job: ptr::null_mut::<Job>().into(),
        };

        Self {
            index,
            barrier,
            unlocked: unlocked.into(),
            locked: Default::default(),
            polled: polled.into(),
            tasks: TaskDeque::new(sampler()),
            own_job: Job::new(index).into(),
            calls: CallStats::new(sampler()),
        }
    }

    /// The job that this queue's thread works for.
    #[inline]
    pub fn job(&self) -> &Job {
        // SAFETY: a job lies in a queue of the same pool, and those are freed together.
        unsafe { self.polled.helped_job.load(Acquire).as_ref() }.unwrap_or(&self.own_job)
    }

    /// [`job`](Self::job), for the pool's own lists and threads.
    pub fn raw_job(&self) -> RawRef<Job> {
        // SAFETY: it lives as long as the pool.
        unsafe { RawRef::new(self.job()) }
    }

    /// Whether the queue has offers or may hide work. It reads the two in the order that FL4 needs.
    pub fn may_have_work(&self) -> bool {
        !self.publishes_on_push() || self.has_offers()
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// The steals made by the threads that have had this queue.
    pub fn steals(&self) -> &Counter {
        &self.unlocked.steals
    }

    /// The rounds of searching that they have made.
    pub fn rounds(&self) -> &Counter {
        &self.unlocked.rounds
    }

    pub fn mode(&self) -> Mode {
        match self.polled.mode.load(Relaxed) {
            PRIVATE => Mode::Private,
            PUBLISH_ON_PUSH => Mode::PublishOnPush,
            time => Mode::Requested(Timestamp(time)),
        }
    }

    pub fn stealable_at(&self) -> Timestamp {
        Timestamp(self.polled.stealable_at.load(Relaxed))
    }

    pub fn has_offers(&self) -> bool {
        self.stealable_at() != Timestamp::NEVER
    }

    /// Whether any of this queue's work may lie under `node`.
    pub fn may_serve(&self, node: &Node) -> bool {
        self.polled.lineage.load(Relaxed) & node.mark() != 0
    }

    /// Runs `change` under the lock, and brings the polled copies up to date.
    #[inline(always)]
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut Locked) -> R) -> R {
        let mut locked = self.locked.lock();
        let result = change(&mut locked);
        self.update_polled(&locked);
        result
    }

    /// Writes only what has changed, since every thief polls these copies.
    #[inline]
    pub(super) fn update_polled(&self, locked: &Locked) {
        let mode = match locked.mode {
            Mode::Private => PRIVATE,
            Mode::Requested(time) => time.0,
            Mode::PublishOnPush => PUBLISH_ON_PUSH,
        };
        let lineage = locked.activity.lineage() | locked.shared.lineage();
        let polled = &self.polled;
        let stealable_at = locked.shared.stealable_at().0;
        if polled.lineage.load(Relaxed) != lineage {
            polled.lineage.store(lineage, Relaxed);
        }
        if polled.stealable_at.load(Relaxed) != stealable_at {
            polled.stealable_at.store(stealable_at, Relaxed);
        }
        if polled.mode.load(Relaxed) != mode {
            // Release: whoever sees `PublishOnPush` in `publishes_on_push` also sees the offers made
            // before it.
            polled.mode.store(mode, Release);
        }
    }

    /// Before sleep, test this first and look for offers afterwards (FL4).
    #[inline]
    pub fn publishes_on_push(&self) -> bool {
        self.polled.mode.load(Acquire) == PUBLISH_ON_PUSH
    }

    #[inline]
    pub(super) fn set_mode(&self, locked: &mut Locked, mode: Mode) {
        locked.mode = mode;
        let steal_request = match mode {
            Mode::Private if self.unlocked.keeps_slow_path.load(Relaxed) => REQUESTED,
            Mode::Private => locked.boundary.map_or(usize::MAX, FrameRef::addr),
            _ => REQUESTED,
        };
        match (self.barrier, &locked.frame_head) {
            (Barrier::Fenced, _) | (_, None) => {
                self.unlocked.fenced_request.store(steal_request, Relaxed)
            }
            (_, Some(frame_head)) => frame_head.steal_request.store(steal_request, Relaxed),
        }
    }

    /// The newest private frame.
    #[inline]
    pub(super) fn newest_private(locked: &Locked) -> Option<*mut Header> {
        let newest = locked.frame_head?.newest.load(Acquire);
        let is_head =
            |frame: Option<FrameRef>| frame.map_or(ptr::null_mut(), FrameRef::as_ptr) == newest;
        // An owner that has popped the boundary frame and waits for the lock is one frame below it.
        let below = locked
            .boundary
            .is_some_and(|boundary| is_head(boundary.older()));
        (!is_head(locked.boundary) && !below).then_some(newest)
    }

    /// Moves private work to the shared deque, and says whether there was any.
    ///
    /// # Safety
    ///
    /// The caller is the owner, or a thief that has met FL3.
    pub(super) unsafe fn publish(&self, locked: &mut Locked, extent: Extent) -> bool {
        let before = locked.shared.additions();
        if let Some(newest) = Self::newest_private(locked) {
            // SAFETY: the owner cannot leave this frame while the caller has the lock.
            let newest = unsafe { FrameRef::from_ptr(newest) };
            let boundary = std::mem::replace(&mut locked.boundary, newest);
            let frames = std::iter::successors(newest, |frame| frame.older());
            locked
                .shared
                .add_frames(frames.take_while(|&f| Some(f) != boundary), locked.activity);
        }
        let most_cells = match extent {
            Extent::Frames => return locked.shared.additions() != before,
            Extent::Portion => PORTION,
            Extent::All => usize::MAX,
        };
        // SAFETY: the owner is not using the subtasks, and no other thief has the lock.
        unsafe {
            self.with_subtasks(|subtasks| {
                if !subtasks.is_empty() {
                    subtasks.publish(most_cells, &mut locked.shared);
                }
                locked.left_subtasks_behind = !subtasks.is_empty();
            })
        };
        locked.shared.additions() != before
    }

    /// # Safety
    ///
    /// No other thread may be using the subtasks.
    #[inline(always)]
    pub(super) unsafe fn with_subtasks<R>(&self, edit: impl FnOnce(&mut SubtaskStack) -> R) -> R {
        self.unlocked.subtasks.with_mut(|subtasks| {
            // SAFETY: promised by the caller.
            let subtasks = unsafe { &mut *subtasks };
            let result = edit(subtasks);
            self.unlocked
                .has_subtasks
                .store(!subtasks.is_empty(), Relaxed);
            result
        })
    }
}
