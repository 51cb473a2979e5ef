//! The pending timers, in order of due time and then of submission.
//!
//! A new timer goes to the end of `in_order` if it belongs there, as with constant delays, and
//! otherwise to a small heap. Either is sealed into a sorted *run* when it has [`RUN`] entries, and
//! the runs are merged as timers are taken. So no operation but a shutdown touches more than a few
//! runs, and no memory is held for growth. One large heap would miss the cache at every level, and
//! a timing wheel or radix heap stalls while it redistributes a full bucket.
//!
//! - M1. `live` counts the entries that neither this queue nor their handle has taken. A handle
//!   that takes one leaves a tombstone and calls `withdraw` a moment later.
//! - M2. While tombstones outnumber live entries by over [`SLACK`], each removal sweeps about one
//!   run. A round of sweeps removes every tombstone that existed when it began, so the cost per
//!   tombstone is constant.

use std::cmp::Ordering;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

use poolworks_core::{PackedTask, Task};

use super::clock::Time;

const RUN: usize = if cfg!(test) { 8 } else { 1024 };
const SLACK: usize = if cfg!(test) { 2 } else { 32 };

/// Breaks ties between equal due times. A periodic task keeps its turn for all its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn(u64);

impl Turn {
    pub fn is_periodic(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A timer's place in the queue. The least is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub due: Time,
    pub turn: Turn,
}

/// A value that compares by its key, the *earliest* being the greatest, as `BinaryHeap` needs.
struct Keyed<T>(Key, T);

impl<T> Ord for Keyed<T> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<T> PartialOrd for Keyed<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Keyed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Keyed<T> {}

type Entry = Keyed<PackedTask>;

/// Sorted runs, each with its earliest entry last and under that entry's key.
#[derive(Default)]
struct Runs(BinaryHeap<Keyed<Vec<Entry>>>);

impl Runs {
    fn add(&mut self, mut run: Vec<Entry>) {
        run.shrink_to_fit();
        if let Some(first) = run.last() {
            self.0.push(Keyed(first.0, run));
        }
    }

    #[inline]
    fn first(&self) -> Option<&Entry> {
        self.0.peek()?.1.last()
    }

    #[inline]
    fn pop(&mut self) -> Option<Entry> {
        let mut top = self.0.peek_mut()?;
        let Keyed(key, run) = &mut *top;
        let entry = run.pop();
        if run.len() * 4 < run.capacity() {
            run.shrink_to_fit();
        }
        match run.last() {
            Some(next) => *key = next.0,
            None => drop(PeekMut::pop(top)),
        }
        entry
    }
}

#[derive(Clone, Copy)]
enum Source {
    InOrder,
    Heap,
    Swept,
    Unswept,
}

#[derive(Default)]
pub(super) struct Timers {
    in_order: VecDeque<Entry>,
    heap: BinaryHeap<Entry>,
    /// The runs that this round of sweeps has done or need not do, and the rest.
    swept: Runs,
    unswept: Runs,
    entries: usize,
    live: usize,
    turns: u64,
}

impl Timers {
    /// The number of timers that are pending (M1).
    #[inline]
    pub fn live(&self) -> usize {
        self.live
    }

    /// A turn after all that were given before.
    #[inline]
    pub fn next_turn(&mut self, periodic: bool) -> Turn {
        self.turns += 2;
        Turn(self.turns | u64::from(periodic))
    }

    /// Adds a task, unless its handle has claimed it already.
    #[inline]
    pub fn push(&mut self, key: Key, task: Task) {
        task.enqueue();
        if task.is_tombstone() && task.dequeue() {
            return;
        }
        self.live += 1;
        self.insert(Keyed(key, PackedTask::new(task)));
    }

    #[inline]
    fn insert(&mut self, entry: Entry) {
        self.entries += 1;
        if self.in_order.back().is_none_or(|last| last.0 < entry.0) {
            self.in_order.push_back(entry);
            if self.in_order.len() == RUN {
                self.swept.add(self.in_order.drain(..).rev().collect());
            }
        } else {
            self.heap.push(entry);
            if self.heap.len() == RUN {
                let mut run: Vec<_> = self.heap.drain().collect();
                run.sort_unstable();
                self.swept.add(run);
            }
        }
    }

    #[inline]
    fn first(&self) -> Option<(&Entry, Source)> {
        let heads = [
            (self.in_order.front(), Source::InOrder),
            (self.heap.peek(), Source::Heap),
            (self.swept.first(), Source::Swept),
            (self.unswept.first(), Source::Unswept),
        ];
        let heads = heads.into_iter();
        let heads = heads.filter_map(|(entry, source)| Some((entry?, source)));
        heads.max_by_key(|&(entry, _)| entry)
    }

    /// Takes the first entry of `source`, unless it is a tombstone, which is only dropped.
    #[inline]
    fn take(&mut self, source: Source) -> Option<(Key, Task)> {
        let Keyed(key, task) = match source {
            Source::InOrder => self.in_order.pop_front(),
            Source::Heap => self.heap.pop(),
            Source::Swept => self.swept.pop(),
            Source::Unswept => self.unswept.pop(),
        }?;
        self.entries -= 1;
        let task = Some(task.unpack()).filter(Task::dequeue)?;
        self.live -= 1;
        Some((key, task))
    }

    /// When the first pending timer is due.
    pub fn next_due(&mut self) -> Option<Time> {
        loop {
            let (Keyed(key, task), source) = self.first()?;
            if !task.is_tombstone() {
                return Some(key.due);
            }
            self.take(source);
        }
    }

    /// Takes the first pending timer if it is due by `now`.
    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<(Key, Task)> {
        loop {
            let (_, source) = self.first().filter(|(first, _)| first.0.due <= now)?;
            if let Some(timer) = self.take(source) {
                self.tidy();
                return Some(timer);
            }
        }
    }

    /// Takes the pending timers whose keys are `chosen`, in order.
    pub fn extract(&mut self, chosen: impl Fn(Key) -> bool) -> Vec<Task> {
        let mut rest = Self::default();
        let mut extracted = Vec::new();
        while let Some((Keyed(key, _), source)) = self.first() {
            let key = *key;
            match self.take(source) {
                Some((_, task)) if chosen(key) => extracted.push(task),
                Some((_, task)) => rest.push(key, task),
                None => {}
            }
        }
        // What `live` still counts has been claimed by handles that have yet to withdraw it.
        *self = Self {
            live: self.live + rest.live,
            turns: self.turns,
            ..rest
        };
        extracted
    }

    /// Notes that a handle has claimed a timer (M1).
    #[inline]
    pub fn withdraw(&mut self) {
        self.live -= 1;
        self.tidy();
    }

    #[inline]
    fn tidy(&mut self) {
        if self.live == 0 {
            self.in_order.clear();
            self.heap.clear();
            (self.swept, self.unswept, self.entries) = Default::default();
        } else if self.is_littered() {
            self.sweep();
        }
    }

    #[inline]
    fn is_littered(&self) -> bool {
        self.entries > 2 * self.live + SLACK
    }

    /// M2. Dropping a tombstone runs no user code.
    #[cold]
    fn sweep(&mut self) {
        let mut visited = 0;
        while visited < RUN && self.is_littered() {
            let mut removed = 0;
            let mut keep = |Keyed(_, task): &Entry| {
                let is_dead = task.is_tombstone();
                visited += 1;
                removed += usize::from(is_dead);
                !is_dead
            };
            if let Some(Keyed(_, mut run)) = self.unswept.0.pop() {
                run.retain(&mut keep);
                self.swept.add(run);
            } else {
                self.in_order.retain(&mut keep);
                self.heap.retain(&mut keep);
                self.unswept = mem::take(&mut self.swept);
            }
            self.entries -= removed;
        }
    }
}
