//! The workers that have no task, and the tasks that have been promised one of them.
//!
//! ```text
//! arriving --> at the queue --> busy --> at the queue --> idle --> searching --> at the queue
//! ```
//!
//! A worker is *on its way* if it is sure to lock the queue soon: it is *arriving* (a new thread
//! without a first task) or *searching* (woken, or about to publish a result).
//!
//! - W1. A worker goes idle only if it finds the queue empty, with both sides locked.
//! - W2. While tasks wait and a worker is idle, some worker is searching. Whoever queues a task or
//!   stops searching sees to that, so a burst wakes workers in a spreading chain and the submitter
//!   pays for one wake-up at most.
//! - W3. There are no more promised tasks than workers on their way. Any worker at the queue takes
//!   a promised task before it does anything else, so none is left behind.

use std::collections::VecDeque;

use poolworks_core::Task;
use poolworks_core::idle::{Call, IdleList};

/// Kept under the queue's lock.
#[derive(Debug, Default)]
pub(super) struct Crew {
    pub searching: usize,
    /// A thread is added once it exists, by which time it may have arrived and been subtracted. So
    /// this can be too low, even negative, but never too high.
    pub arriving: isize,
    pub idle: IdleList,
    promised: VecDeque<Task>,
}

impl Crew {
    /// How many more tasks could start without waiting for a running one to end.
    #[inline]
    pub fn spare(&self) -> usize {
        (self.idle.len() + self.searching)
            .saturating_add_signed(self.arriving)
            .saturating_sub(self.promised.len())
    }

    /// Sends the worker that went idle last searching.
    pub fn call(&mut self) -> Call {
        let call = self.idle.call();
        self.searching += usize::from(call.has_worker());
        call
    }

    /// Whether W2 wants a call, given that tasks wait.
    #[inline]
    pub fn lacks_searcher(&self) -> bool {
        self.searching == 0 && !self.idle.is_empty()
    }

    /// Keeps W2 after a task has been queued.
    #[inline]
    pub fn call_if_none_searches(&mut self) -> Call {
        if self.lacks_searcher() {
            self.call()
        } else {
            Call::default()
        }
    }

    /// Makes every idle worker look at the pool's state and settings again.
    pub fn call_all(&mut self) -> Vec<Call> {
        self.searching += self.idle.len();
        self.idle.call_all()
    }

    /// Reserves a worker for `task`. There must be a [`spare`](Self::spare) one (W3).
    pub fn promise(&mut self, task: Task) -> Call {
        self.promised.push_back(task);
        if self.promised.len() > self.searching {
            self.call()
        } else {
            Call::default()
        }
    }

    pub fn take_promised(&mut self) -> Option<Task> {
        self.promised.pop_front()
    }

    pub fn promised(&self) -> usize {
        self.promised.len()
    }
}
