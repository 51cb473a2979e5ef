//! Finding the expired tasks of a full queue.
//!
//! The index is built when a queue that has had a task with a deadline is first found full, so
//! other queues pay nothing for it. Entries of tasks that have left stay until they outnumber the
//! rest; the index is then dropped, and built again when needed.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::time::Instant;

use crate::Task;
use crate::task::Expiring;
use crate::time::Deadline;

#[derive(Debug, Default)]
pub(super) enum Expiries {
    /// No queued task has a deadline.
    #[default]
    None,
    Unindexed,
    Indexed(BinaryHeap<Entry>),
}

/// The earliest is the greatest.
#[derive(Debug)]
pub(super) struct Entry(Instant, Expiring);

impl Entry {
    fn of(task: &Task) -> Option<Self> {
        Some(Self(task.deadline()?, Expiring::of(task)?))
    }
}

impl Expiries {
    /// Notes a task with a deadline, which makes `len` in the queue.
    pub fn add(&mut self, task: &Task, len: usize) {
        match self {
            Self::Indexed(heap) if heap.len() < 2 * len + 16 => heap.extend(Entry::of(task)),
            _ => *self = Self::Unindexed,
        }
    }

    pub fn next(&self) -> Deadline {
        match self {
            Self::None => Deadline::Never,
            Self::Unindexed => Deadline::At(Instant::now()),
            Self::Indexed(heap) => heap
                .peek()
                .map_or(Deadline::Never, |first| Deadline::At(first.0)),
        }
    }

    /// The tasks whose deadline has passed, among `queued`, which is read only to build the index.
    pub fn take_expired<'a>(&mut self, queued: impl Iterator<Item = &'a Task>) -> Vec<Expiring> {
        if let Self::Unindexed = self {
            *self = Self::Indexed(queued.filter_map(Entry::of).collect());
        }
        let Self::Indexed(heap) = self else {
            return Vec::new();
        };
        let (now, mut expired) = (Instant::now(), Vec::new());
        while let Some(first) = heap.peek_mut() {
            match (first.1.is_queued(), first.0 <= now) {
                (true, true) => expired.push(PeekMut::pop(first).1),
                (true, false) => return expired,
                (false, _) => drop(PeekMut::pop(first)),
            }
        }
        *self = Self::None;
        expired
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Entry {}
