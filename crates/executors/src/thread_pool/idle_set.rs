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
use poolworks_core::runtime::{IdleList, Wakeup};

use super::auto::Alarm;

/// Kept under the queue's lock.
#[derive(Debug, Default)]
pub(super) struct IdleSet {
    pub searching: usize,
    /// A thread is added once it exists, by which time it may have arrived and been subtracted. So
    /// this can be too low, even negative, but never too high.
    pub arriving: isize,
    pub parked: IdleList,
    /// In a pool with worker state, the workers that have theirs.
    pub ready: usize,
    /// Those that sleep until their next attempt to get it.
    pub retrying: IdleList,
    /// The monitor of a pool that sizes itself, which is woken when no worker can be (AS4).
    pub alarm: Alarm,
    promised: VecDeque<Task>,
}

impl IdleSet {
    /// How many more tasks could start without waiting for a running one to end.
    #[inline]
    pub fn available(&self) -> usize {
        (self.parked.len() + self.searching)
            .saturating_add_signed(self.arriving)
            .saturating_sub(self.promised.len())
    }

    /// Makes the worker that went idle last search. If none is idle, it notifies the monitor (AS4).
    pub fn notify_one(&mut self) -> Wakeup {
        if self.parked.is_empty() {
            return self.alarm.note_backlog();
        }
        self.searching += 1;
        self.parked.notify_one()
    }

    /// Whether W2 wants a notification, given that tasks wait.
    #[inline]
    pub fn lacks_searcher(&self) -> bool {
        self.searching == 0 && (!self.parked.is_empty() || self.alarm.is_set())
    }

    /// Keeps W2 after a task has been queued.
    #[inline]
    pub fn notify_if_none_searches(&mut self) -> Wakeup {
        if self.lacks_searcher() {
            self.notify_one()
        } else {
            Wakeup::default()
        }
    }

    /// Makes every idle worker look at the pool's state and settings again.
    pub fn notify_all(&mut self) -> Vec<Wakeup> {
        self.searching += self.parked.len();
        let mut wakeups = self.parked.notify_all();
        wakeups.append(&mut self.retrying.notify_all());
        wakeups
    }

    /// Reserves a worker for `task`. There must be an [`available`](Self::available) one (W3).
    pub fn promise(&mut self, task: Task) -> Wakeup {
        self.promised.push_back(task);
        if self.promised.len() > self.searching {
            self.notify_one()
        } else {
            Wakeup::default()
        }
    }

    pub fn take_promised(&mut self) -> Option<Task> {
        self.promised.pop_front()
    }

    pub fn promised(&self) -> usize {
        self.promised.len()
    }
}
