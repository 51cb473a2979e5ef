//! Where tasks wait, and what happens when they cannot.

use std::fmt;
use std::sync::Arc;

use poolworks_core::{ExecutorHandle, Rejected};

/// Where tasks wait for a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Queue {
    /// First in, first out, without limit. It is never full, so the pool grows past its core size
    /// only with [`eager_growth`](crate::ThreadPoolBuilder::eager_growth).
    #[default]
    Unbounded,
    /// First in, first out, with room for this many tasks.
    Bounded(usize),
    /// No queue: a task is accepted only if a thread is free for it or can be started.
    Synchronous,
    /// The highest priority first, and first in, first out among equals, without limit.
    Priority,
    /// Like `Priority`, with room for this many tasks.
    BoundedPriority(usize),
}

impl Queue {
    /// How many tasks may wait, or `None` for no limit.
    #[inline]
    pub fn capacity(self) -> Option<usize> {
        match self {
            Self::Unbounded | Self::Priority => None,
            Self::Bounded(capacity) | Self::BoundedPriority(capacity) => Some(capacity),
            Self::Synchronous => Some(0),
        }
    }

    pub(super) fn has_priorities(self) -> bool {
        matches!(self, Self::Priority | Self::BoundedPriority(_))
    }

    /// A queue with the same order and another capacity.
    pub(super) fn with_capacity(self, capacity: Option<usize>) -> Self {
        if self.has_priorities() {
            capacity.map_or(Self::Priority, Self::BoundedPriority)
        } else {
            capacity.map_or(Self::Unbounded, Self::Bounded)
        }
    }
}

/// The closure of [`Rejection::Custom`].
pub type RejectionHandler =
    Arc<dyn Fn(Rejected, &ExecutorHandle) -> Result<(), Rejected> + Send + Sync>;

/// What `execute` and `submit` do when every thread is busy, the queue is full and the pool may not
/// grow. After shutdown no policy applies: the task is refused with an error.
#[derive(Clone, Default)]
pub enum Rejection {
    /// Refuse the task with an error that gives it back.
    #[default]
    Abort,
    /// Run the task on the submitting thread, without the hooks. Where such runs nest too deeply,
    /// queue it over the capacity.
    CallerRuns,
    /// Throw the task away. Its handle reports that, and `stats().discarded` counts it.
    Discard,
    /// Throw away the oldest queued task of the lowest priority to make room. If all of them are
    /// more urgent than the new task, or there is no queue, throw away the new one.
    DiscardOldest,
    /// Wait for room. The pool's own threads wait while others drain the queue, and are let in over
    /// the capacity when none can, or none has for a short while.
    Block,
    /// Leave it to a closure. See [`Rejection::custom`].
    Custom(RejectionHandler),
}

impl Rejection {
    /// Calls `handler` on the submitting thread, with the refusal and the pool. The submitter gets
    /// what it returns. Either way the task counts as rejected.
    pub fn custom(
        handler: impl Fn(Rejected, &ExecutorHandle) -> Result<(), Rejected> + Send + Sync + 'static,
    ) -> Self {
        Self::Custom(Arc::new(handler))
    }
}

impl fmt::Debug for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Abort => "Abort",
            Self::CallerRuns => "CallerRuns",
            Self::Discard => "Discard",
            Self::DiscardOldest => "DiscardOldest",
            Self::Block => "Block",
            Self::Custom(_) => "Custom(..)",
        })
    }
}

/// Two custom policies are equal if one is a clone of the other.
impl PartialEq for Rejection {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Custom(ours), Self::Custom(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Eq for Rejection {}
