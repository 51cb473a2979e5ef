//! Tasks in chunks, first in first out within each priority.

use std::collections::btree_map::{Entry, OccupiedEntry};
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

#[derive(Debug)]
enum Bucket {
    /// Needs no allocation, since there may be as many priorities as tasks.
    One(Task),
    Many(Chunks),
}

/// No chunk in it is empty.
#[derive(Debug)]
struct Chunks {
    older: VecDeque<Chunk>,
    newest: Chunk,
}

impl Buckets {
    /// Returns whether no task had this priority before.
    #[inline(always)]
    pub fn push(&mut self, task: Task, priority: i32) -> bool {
        match self.by_priority.get_mut(&priority) {
            Some(Bucket::Many(chunks)) if chunks.newest.len() < CHUNK_TASKS => {
                chunks.newest.push_back(task);
                false
            }
            _ => self.push_to_new_chunk(task, priority),
        }
    }

    fn push_to_new_chunk(&mut self, task: Task, priority: i32) -> bool {
        let bucket = match self.by_priority.entry(priority) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Bucket::One(task));
                return true;
            }
        };
        let mut newest = self.spare.pop().unwrap_or_default();
        match bucket {
            Bucket::One(first) => {
                newest.extend([mem::replace(first, Task::shell()), task]);
                let older = VecDeque::new();
                *bucket = Bucket::Many(Chunks { older, newest });
            }
            Bucket::Many(chunks) => {
                newest.reserve_exact(CHUNK_TASKS);
                newest.push_back(task);
                chunks
                    .older
                    .push_back(mem::replace(&mut chunks.newest, newest));
            }
        }
        false
    }

    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.by_priority.values().flat_map(|bucket| {
            let (one, many) = match bucket {
                Bucket::One(task) => (Some(task), None),
                Bucket::Many(chunks) => (None, Some(chunks.older.iter().chain([&chunks.newest]))),
            };
            one.into_iter().chain(many.into_iter().flatten().flatten())
        })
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
        Some(take_oldest(self.by_priority.last_entry()?, &mut self.spare))
    }

    /// Takes the oldest chunk of the lowest priority.
    pub fn take_lowest(&mut self) -> Option<(i32, Chunk)> {
        Some(take_oldest(
            self.by_priority.first_entry()?,
            &mut self.spare,
        ))
    }

    pub fn recycle(&mut self, emptied: Chunk) {
        if self.spare.len() < SPARE_CHUNKS {
            self.spare.push(emptied);
        }
    }
}

fn take_oldest(mut entry: OccupiedEntry<'_, i32, Bucket>, spare: &mut Vec<Chunk>) -> (i32, Chunk) {
    let priority = *entry.key();
    if let Bucket::Many(chunks) = entry.get_mut()
        && let Some(oldest) = chunks.older.pop_front()
    {
        return (priority, oldest);
    }
    match entry.remove() {
        Bucket::Many(chunks) => (priority, chunks.newest),
        Bucket::One(task) => {
            let mut chunk = spare.pop().unwrap_or_default();
            chunk.push_back(task);
            (priority, chunk)
        }
    }
}
