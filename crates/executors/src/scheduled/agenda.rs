//! A priority queue in which adding an entry is an append, and no step touches more than a few
//! thousand entries.
//!
//! New entries collect, unsorted, in `fresh`, which is sealed into a *run* when it is full. A run is
//! sorted only when its least entry is taken, so entries that are swept out before then, as most
//! timeouts are, are never sorted. Runs are merged as entries are taken, and hold no memory for
//! growth. When entries are taken before `fresh` fills up, they pass through a small heap.
//!
//! One large heap would miss the cache at every level. A timing wheel or a radix heap stalls while
//! it redistributes a full bucket.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

use super::clock::Time;
use super::timers::Entry;

pub(super) const RUN: usize = if cfg!(test) { 16 } else { 1024 };

/// Fewer entries than this are not worth a run of their own.
const FEW: usize = RUN / 8;

const AHEAD: usize = if cfg!(test) { 3 } else { 32 };

/// Compares by its first field, since no two entries are equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    least: Reverse<Entry>,
    /// Whether `entries` is in descending order.
    sorted: bool,
    entries: Vec<Entry>,
}

#[derive(Default)]
struct Runs(BinaryHeap<Run>);

impl Runs {
    fn add(&mut self, mut entries: Vec<Entry>) {
        entries.shrink_to_fit();
        if let Some(&least) = entries.iter().min() {
            self.add_with_least(entries, least);
        }
    }

    fn add_with_least(&mut self, entries: Vec<Entry>, least: Entry) {
        self.0.push(Run {
            least: Reverse(least),
            sorted: false,
            entries,
        });
    }

    #[inline]
    fn least(&self) -> Option<Entry> {
        self.0.peek().map(|run| run.least.0)
    }

    #[inline]
    fn remove_least(&mut self) {
        let Some(mut top) = self.0.peek_mut() else {
            return;
        };
        let run = &mut *top;
        if !mem::replace(&mut run.sorted, true) {
            run.entries.sort_unstable_by_key(|&entry| Reverse(entry));
        }
        run.entries.pop();
        if run.entries.len() * 4 < run.entries.capacity() {
            run.entries.shrink_to_fit();
        }
        if let Some(&next) = run.entries.last() {
            run.least = Reverse(next);
            return;
        }
        PeekMut::pop(top);
        if self.0.len() * 4 < self.0.capacity() {
            self.0.shrink_to(self.0.len().max(4));
        }
    }
}

#[derive(Default)]
pub(super) struct Agenda {
    /// Entries that were the least when [`look_ahead`](Self::look_ahead) was called, in order.
    ahead: VecDeque<Entry>,
    fresh: Vec<Entry>,
    least_fresh: Option<Entry>,
    heap: BinaryHeap<Reverse<Entry>>,
    /// The runs that this round of sweeps has done or need not do, and the rest.
    swept: Runs,
    unswept: Runs,
    /// How many rounds of sweeps have begun.
    rounds: u64,
    len: usize,
}

impl Agenda {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        if self.least_fresh.is_none_or(|least| entry < least) {
            self.least_fresh = Some(entry);
        }
        self.fresh.push(entry);
        self.len += 1;
        if self.fresh.len() == RUN {
            self.empty_fresh();
        }
    }

    fn empty_fresh(&mut self) {
        let Some(least) = self.least_fresh.take() else {
            return;
        };
        if self.fresh.len() >= FEW {
            self.swept.add_with_least(self.fresh.clone(), least);
            return self.fresh.clear();
        }
        if self.heap.len() >= FEW {
            let entries = self.heap.drain().map(|entry| entry.0);
            self.swept.add(entries.collect());
        }
        self.heap.extend(self.fresh.drain(..).map(Reverse));
    }

    #[inline]
    fn least_of_heap(&self) -> Option<Entry> {
        self.heap.peek().map(|entry| entry.0)
    }

    #[inline]
    fn least_of_runs(&self) -> Option<Entry> {
        lesser(self.swept.least(), self.unswept.least())
    }

    #[inline]
    pub fn least(&self) -> Option<Entry> {
        let recent = lesser(self.least_fresh, self.least_of_heap());
        lesser(
            lesser(self.ahead.front().copied(), self.least_of_runs()),
            recent,
        )
    }

    /// Once those of the last call are gone, gives the next few entries of the runs that are due by
    /// `now`, so that the caller can take the cache misses for all of them at once.
    #[inline]
    pub fn look_ahead(&mut self, now: Time) -> impl Iterator<Item = Entry> {
        let known = self.ahead.len();
        while known == 0
            && self.ahead.len() < AHEAD
            && let Some(least) = self.least_of_runs().filter(|least| least.due <= now)
        {
            self.remove_from_runs(least);
            self.ahead.push_back(least);
        }
        self.ahead.range(known..).copied()
    }

    /// Says whether `least` was in a run.
    #[inline]
    fn remove_from_runs(&mut self, least: Entry) -> bool {
        let mut all = [&mut self.swept, &mut self.unswept].into_iter();
        all.find(|runs| runs.least() == Some(least))
            .map(Runs::remove_least)
            .is_some()
    }

    /// Removes the entry that [`least`](Self::least) has just returned.
    #[inline]
    pub fn remove(&mut self, least: Entry) {
        if self.least_fresh == Some(least) {
            self.empty_fresh();
        }
        if self.ahead.front() == Some(&least) {
            self.ahead.pop_front();
        } else if !self.remove_from_runs(least) {
            self.heap.pop();
        }
        self.len -= 1;
    }

    /// Filters one run, or else the entries that are in none, and returns how many it looked at.
    /// Successive calls go round all the entries.
    pub fn sweep(&mut self, mut keep: impl FnMut(Entry) -> bool) -> usize {
        let (mut seen, mut removed) = (0, 0);
        let mut keep = |entry: &Entry| {
            let kept = keep(*entry);
            seen += 1;
            removed += usize::from(!kept);
            kept
        };
        if let Some(mut run) = self.unswept.0.pop() {
            run.entries.retain(&mut keep);
            self.swept.add(run.entries);
        } else {
            self.ahead.retain(&mut keep);
            self.fresh.retain(&mut keep);
            self.least_fresh = self.fresh.iter().min().copied();
            self.heap.retain(|entry| keep(&entry.0));
            self.unswept = mem::take(&mut self.swept);
            self.rounds += 1;
        }
        self.len -= removed;
        seen
    }

    /// Once this has risen by two, [`sweep`](Self::sweep) has seen every entry that was here before.
    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    /// Filters all the entries, each exactly once.
    pub fn retain(&mut self, mut keep: impl FnMut(Entry) -> bool) {
        self.swept.0.append(&mut mem::take(&mut self.unswept.0));
        self.sweep(&mut keep);
        while !self.unswept.0.is_empty() {
            self.sweep(&mut keep);
        }
        self.unswept = Runs::default();
    }
}

#[inline]
fn lesser(a: Option<Entry>, b: Option<Entry>) -> Option<Entry> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (only, None) | (None, only) => only,
    }
}
