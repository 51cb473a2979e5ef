//! A task in three words, for queues that hold millions for a long time.

use std::panic::Location;
use std::sync::Arc;

use super::{Body, Runnable, Task, Tracked};

/// A [`Task`] that is smaller if it has a handle and no notes, and boxed otherwise.
pub struct PackedTask(Packing);

enum Packing {
    Bare(Bare, &'static Location<'static>),
    Boxed(Box<Task>),
}

/// `None` once taken.
struct Bare(Option<Arc<dyn Runnable>>);

impl Bare {
    fn take(&mut self) -> Tracked {
        Tracked {
            cell: self.0.take(),
            notes: None,
        }
    }
}

impl Drop for Bare {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            drop(self.take());
        }
    }
}

impl PackedTask {
    /// Packs `task`.
    #[inline]
    pub fn new(mut task: Task) -> Self {
        Self(match &mut task.body {
            Body::Tracked(Tracked { cell, notes: None }) => {
                Packing::Bare(Bare(cell.take()), task.origin)
            }
            _ => Packing::Boxed(Box::new(task)),
        })
    }

    /// The task as it was.
    #[inline]
    pub fn unpack(self) -> Task {
        match self.0 {
            Packing::Bare(mut bare, origin) => Task {
                body: Body::Tracked(bare.take()),
                origin,
            },
            Packing::Boxed(task) => *task,
        }
    }

    /// See [`Task::is_tombstone`].
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        match &self.0 {
            Packing::Bare(Bare(cell), _) => cell.as_ref().is_some_and(|c| c.status().is_claimed()),
            Packing::Boxed(task) => task.is_tombstone(),
        }
    }
}

impl std::fmt::Debug for PackedTask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PackedTask").finish_non_exhaustive()
    }
}

const _: () = assert!(size_of::<PackedTask>() == 3 * size_of::<usize>());
