//! Tasks in chunks, first in first out within each priority.

use std::collections::btree_map::OccupiedEntry;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

use crate::Task;

/// Consecutive tasks of one priority.
pub(super) type Chunk = VecDeque<Task>;

const CHUNK_TASKS: usize = if crate::sync::LOOM { 2 } else { 256 };
/// Emptied chunks kept for reuse. The rest are freed, so a drained queue gives its memory back.
const SPARE_CHUNKS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Buckets {
    by_priority: BTreeMap<i32, Bucket>,
    spare: Vec<Chunk>,
}

/// No chunk in it is empty.
#[derive(Debug)]
struct Bucket {
    older: VecDeque<Chunk>,
    newest: Chunk,
}

impl Buckets {
    /// Returns whether no task had this priority before.
    #[inline(always)]
    pub fn push(&mut self, task: Task, priority: i32) -> bool {
        match self.by_priority.get_mut(&priority) {
            Some(bucket) if bucket.newest.len() < CHUNK_TASKS => bucket.newest.push_back(task),
            _ => return self.push_to_new_chunk(task, priority),
        }
        false
    }

    fn push_to_new_chunk(&mut self, task: Task, priority: i32) -> bool {
        let bucket = self.by_priority.get_mut(&priority);
        // A bucket starts small, since there may be as many priorities as tasks.
        let capacity = if bucket.is_some() { CHUNK_TASKS } else { 1 };
        let mut newest = self.spare.pop().unwrap_or_default();
        newest.reserve_exact(capacity);
        newest.push_back(task);
        let Some(bucket) = bucket else {
            self.by_priority.insert(
                priority,
                Bucket {
                    older: VecDeque::new(),
                    newest,
                },
            );
            return true;
        };
        bucket
            .older
            .push_back(mem::replace(&mut bucket.newest, newest));
        false
    }

    pub fn highest(&self) -> Option<i32> {
        self.by_priority
            .last_key_value()
            .map(|(&priority, _)| priority)
    }

    pub fn lowest(&self) -> Option<i32> {
        self.by_priority
            .first_key_value()
            .map(|(&priority, _)| priority)
    }

    /// Takes the oldest chunk of the highest priority.
    pub fn take_highest(&mut self) -> Option<(i32, Chunk)> {
        self.by_priority.last_entry().map(take_oldest)
    }

    /// Takes the oldest chunk of the lowest priority.
    pub fn take_lowest(&mut self) -> Option<(i32, Chunk)> {
        self.by_priority.first_entry().map(take_oldest)
    }

    pub fn recycle(&mut self, emptied: Chunk) {
        if self.spare.len() < SPARE_CHUNKS {
            self.spare.push(emptied);
        }
    }
}

fn take_oldest(mut entry: OccupiedEntry<'_, i32, Bucket>) -> (i32, Chunk) {
    (
        *entry.key(),
        entry
            .get_mut()
            .older
            .pop_front()
            .unwrap_or_else(|| entry.remove().newest),
    )
}
