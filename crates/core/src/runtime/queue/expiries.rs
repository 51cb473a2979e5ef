//! Finding the expired tasks of a full queue.
//!
//! The index lists chunks and not tasks, so it is cheap enough to keep at all times: deadlines
//! mostly rise, and then only a chunk's first one changes it.
//!
//! - X1. A chunk is listed, under its `expiry`, no later than the deadline of any task in it that
//!   [`Expiries::collect`] has not given out. It may be listed earlier, for a task that has left.

use std::collections::BTreeSet;
use std::time::Instant;

use super::buckets::{Chunk, ChunkId};
use crate::sync::Deadline;
use crate::task::Expiring;

#[derive(Debug, Default)]
pub(super) struct Expiries(BTreeSet<(Instant, ChunkId)>);

impl Expiries {
    /// Notes the deadline of a task in `chunk`.
    #[inline]
    pub fn add(&mut self, chunk: &mut Chunk, deadline: Instant) {
        if chunk.expiry.is_none_or(|expiry| deadline < expiry) {
            self.relist(chunk, Some(deadline));
        }
    }

    /// Lists a chunk under another time, or not at all.
    pub fn relist(&mut self, chunk: &mut Chunk, expiry: Option<Instant>) {
        if let Some(old) = std::mem::replace(&mut chunk.expiry, expiry) {
            self.0.remove(&(old, chunk.id));
        }
        self.0.extend(expiry.map(|new| (new, chunk.id)));
    }

    /// No task expires before this.
    pub fn next(&self) -> Deadline {
        (self.0.first()).map_or(Deadline::Never, |first| Deadline::At(first.0))
    }

    /// A chunk that may hold an expired task.
    pub fn first_due(&self) -> Option<ChunkId> {
        let &(expiry, id) = self.0.first()?;
        (expiry <= Instant::now()).then_some(id)
    }

    /// Adds the tasks of `chunk` that are past their deadline to `expired`. Tombstones count, so
    /// that a search among many of them ends at the first.
    pub fn collect(&mut self, chunk: &mut Chunk, expired: &mut Vec<Expiring>) {
        let (now, mut next) = (Instant::now(), None);
        for task in &chunk.tasks {
            match task.deadline() {
                Some(deadline) if deadline <= now => expired.extend(Expiring::of(task)),
                Some(deadline) if next.is_none_or(|next| deadline < next) => next = Some(deadline),
                _ => {}
            }
        }
        self.relist(chunk, next);
    }
}
