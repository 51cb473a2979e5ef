//! The runs of periodic tasks that were due already when the run before them ended.
//!
//! In order of due time, a task that has fallen behind would come before every other timer until it
//! had caught up, which may be never. So these runs take turns with the other timers:
//!
//! - O1. Before each of them come all the other timers that are due when it is first in line.
//! - O2. Timers that come due after that wait for it, so it cannot starve.

use std::collections::VecDeque;

use super::clock::Time;
use super::timers::{Entry, Turn};

#[derive(Default)]
pub(super) struct Overdue {
    runs: VecDeque<Entry>,
    /// The last due time and turn that go before the first run, once that has been asked.
    cutoff: Option<(Time, Turn)>,
}

impl Overdue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    pub fn push(&mut self, run: Entry) {
        self.runs.push_back(run);
    }

    pub fn first(&self) -> Option<Entry> {
        self.runs.front().copied()
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.cutoff = None;
        self.runs.pop_front()
    }

    /// Whether `timer` goes before the first run. `present` is the time and the latest turn.
    pub fn yields_to(&mut self, timer: Option<Entry>, present: (Time, Turn)) -> bool {
        let cutoff = *self.cutoff.get_or_insert(present);
        timer.is_some_and(|timer| (timer.due, timer.ticket.turn) <= cutoff)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Entry) -> bool) {
        self.cutoff = None;
        self.runs.retain(|&run| keep(run));
    }
}
