//! The runs of periodic tasks that were due already when the run before them ended.
//!
//! In order of due time, a task that has fallen behind would come before every other timer until it
//! had caught up, which may be never. So these runs take turns with the other timers:
//!
//! - O1. Before each of them come all the other timers that are due when it is first in line.
//! - O2. Timers that come due after that wait for it, so it cannot starve.

use std::collections::VecDeque;

use super::agenda::RUN;
use super::clock::Time;
use super::timers::{Entry, Turn};

#[derive(Default)]
pub(super) struct Overdue {
    /// The runs that this round of sweeps has done, which come before the rest.
    swept: VecDeque<Entry>,
    runs: VecDeque<Entry>,
    rounds: u64,
    /// The last due time and turn that go before the first run, once that has been asked.
    cutoff: Option<(Time, Turn)>,
}

impl Overdue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.swept.is_empty()
    }

    pub fn len(&self) -> usize {
        self.swept.len() + self.runs.len()
    }

    pub fn push(&mut self, run: Entry) {
        self.runs.push_back(run);
    }

    pub fn first(&self) -> Option<Entry> {
        self.swept.front().or(self.runs.front()).copied()
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.cutoff = None;
        self.swept.pop_front().or_else(|| self.runs.pop_front())
    }

    /// Whether `timer` goes before the first run. `present` is the time and the latest turn.
    pub fn yields_to(&mut self, timer: Option<Entry>, present: (Time, Turn)) -> bool {
        let cutoff = *self.cutoff.get_or_insert(present);
        timer.is_some_and(|timer| (timer.due, timer.ticket.turn) <= cutoff)
    }

    /// Filters some of the runs. Successive calls go round all of them.
    pub fn sweep(&mut self, mut keep: impl FnMut(Entry) -> bool) {
        let first = self.first();
        let some = self.runs.drain(..self.runs.len().min(RUN));
        self.swept.extend(some.filter(|&run| keep(run)));
        if self.runs.is_empty() {
            std::mem::swap(&mut self.runs, &mut self.swept);
            self.rounds += 1;
        }
        self.cutoff = self.cutoff.filter(|_| self.first() == first);
    }

    /// Once this has risen by two, [`sweep`](Self::sweep) has seen every run that was here before.
    pub fn rounds(&self) -> u64 {
        self.rounds
    }
}
