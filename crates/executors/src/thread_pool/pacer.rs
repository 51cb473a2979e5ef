//! Keeps a worker from chasing a submitter task by task.
//!
//! A worker that is faster than its submitter finds a task or two each time it empties the inbox,
//! and each visit takes the submitter's cache lines away. A short pause lets a chunk build up. The
//! worker pauses only if it had caught up at its last visit a moment ago, and only while pausing
//! has lately brought more tasks. So a backlog, a lone task and a chain of tasks are not delayed.

use std::time::{Duration, Instant};

use poolworks_core::idle::{Spinner, pause};
use poolworks_core::queue::Locked;

use super::engine::State;

const INTERVAL: Duration = Duration::from_micros(4);
/// A pause has paid if this many tasks wait after it.
const WORTHWHILE: usize = 16;
/// A smaller queue would fill up during the pause.
const LEAST_CAPACITY: usize = 256;

pub(super) struct Pacer {
    spinner: Spinner,
    /// The worker's last visit emptied the inbox of a queue that is worth pacing.
    caught_up: bool,
    last_refill: Instant,
    has_paused: bool,
}

impl Pacer {
    pub fn new() -> Self {
        Self {
            spinner: Spinner::new(),
            caught_up: false,
            last_refill: Instant::now(),
            has_paused: false,
        }
    }

    /// The outbox has run dry and the inbox holds tasks.
    pub fn before_refill(&mut self) {
        if !self.caught_up {
            return;
        }
        let now = Instant::now();
        let left = INTERVAL.saturating_sub(now - self.last_refill);
        self.last_refill = now;
        if !left.is_zero() && self.spinner.should_spin() {
            pause(left);
            self.last_refill += left;
            self.has_paused = true;
        }
    }

    pub fn after_refill(&mut self, locked: &mut Locked<'_, State>) {
        if std::mem::take(&mut self.has_paused) {
            self.spinner.record(locked.inbox.len() >= WORTHWHILE);
        }
        let capacity = locked.inbox.config.queue.capacity();
        self.caught_up =
            locked.inbox_is_drained() && capacity.is_none_or(|most| most >= LEAST_CAPACITY);
    }
}
