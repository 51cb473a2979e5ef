//! The queue of waiting tasks: by priority, and first in first out among equals.
//!
//! Submitters lock the *inbox* and workers the *outbox*. Tasks cross over a chunk at a time, so the
//! two sides seldom touch the same memory. The outbox is shared: a worker takes one task at a time
//! (guarantee 6).
//!
//! - Q1. The outbox is locked before the inbox.
//! - Q2. The outbox's chunks rise strictly in priority, and each holds the oldest tasks of its own.
//! - Q3. `inbox_top` and `outbox_filled` change only under their side's lock. Read without it they
//!   are hints, and `Relaxed` is enough: a push that happened before the read is seen, and a worker
//!   that relies on seeing a later one fences or takes the lock.
//! - Q4. The inbox's lock also guards a value of the pool's choice, so that a pool decides about
//!   admission, sleep and shutdown in the same critical section as a push.
//!
//! A lock-free queue would need a second protocol for each of capacity, priorities, removal and
//! shutdown, and makes the two sides share a cache line for every task.

mod buckets;
mod expiries;
#[cfg(all(test, not(poolworks_loom)))]
mod tests;

use std::ops::{Deref, DerefMut};

use crate::Task;
use crate::pool::Sampler;
use crate::room::Backlog;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicI64};
use crate::sync::{BriefGuard, BriefLock, CachePadded};
use crate::task::{Expiring, Queueing};
use crate::worker::Counter;
use buckets::{Buckets, Chunk};
use expiries::Expiries;

/// Below every priority.
const NO_TASK: i64 = i64::MIN;

/// A queue whose submitters' lock also guards an `S`.
#[derive(Debug)]
pub struct TaskQueue<S> {
    inbox: CachePadded<BriefLock<Incoming<S>>>,
    outbox: CachePadded<Outbox>,
    hints: CachePadded<Hints>,
}

#[derive(Debug)]
struct Hints {
    /// The highest priority in the inbox.
    inbox_top: AtomicI64,
    outbox_filled: AtomicBool,
}

#[derive(Debug)]
struct Incoming<S> {
    buckets: Buckets,
    /// Tasks pushed, less those that handles have withdrawn.
    added: u64,
    withdrawn: u64,
    /// A past value of `Outbox::taken`, which spares submitters reading the workers' cache line.
    taken_seen: u64,
    sampler: Option<Sampler>,
    expiries: Expiries,
    state: S,
}

#[derive(Debug, Default)]
struct Outbox {
    /// Only the last chunk may be empty.
    chunks: BriefLock<Vec<(i32, Chunk)>>,
    /// Live tasks and tombstones that have left the queue. Written under the lock.
    taken: Counter,
    buried: Counter,
}

impl Outbox {
    /// The first live task of `chunk`.
    #[inline]
    fn take(&self, chunk: &mut Chunk) -> Option<Task> {
        self.dequeue(chunk);
        chunk.pop_front()
    }

    /// Drops leading tombstones and counts the next task, if any, as taken. The caller pops it,
    /// straight into its result: each copy of a task on the way costs as much as the lock.
    #[inline(always)]
    fn dequeue(&self, chunk: &mut Chunk) {
        while let Some(task) = chunk.front() {
            if task.dequeue() {
                return self.taken.bump();
            }
            chunk.pop_front();
            self.buried.bump();
        }
    }
}

impl<S> TaskQueue<S> {
    /// An empty queue.
    pub fn new(state: S, sampler: Option<Sampler>) -> Self {
        let buckets = Buckets::default();
        let inbox = Incoming {
            buckets,
            added: 0,
            withdrawn: 0,
            taken_seen: 0,
            sampler,
            expiries: Expiries::None,
            state,
        };
        let hints = Hints {
            inbox_top: AtomicI64::new(NO_TASK),
            outbox_filled: false.into(),
        };
        Self {
            inbox: BriefLock::new(inbox).into(),
            outbox: Default::default(),
            hints: hints.into(),
        }
    }

    /// Locks the submitters' side.
    #[inline]
    pub fn inbox(&self) -> Inbox<'_, S> {
        Inbox {
            queue: self,
            incoming: self.inbox.lock(),
        }
    }

    /// Locks both sides.
    pub fn lock(&self) -> Locked<'_, S> {
        Locked {
            chunks: self.outbox.chunks.lock(),
            inbox: self.inbox(),
        }
    }

    /// The next task, if it can be had without locking the inbox. Otherwise use [`Locked::pop`].
    #[inline(never)]
    pub fn pop_ready(&self) -> Option<Task> {
        let mut chunks = self.outbox.chunks.lock();
        let depth = chunks.len();
        let (priority, chunk) = chunks.last_mut()?;
        if i64::from(*priority) < self.hints.inbox_top.load(Relaxed) {
            return None;
        }
        self.outbox.dequeue(chunk);
        if chunk.len() <= 1 && depth == 1 {
            self.hints.outbox_filled.store(false, Relaxed);
        }
        chunk.pop_front()
    }

    /// Whether the inbox seems to hold a task (Q3).
    #[inline]
    pub fn inbox_looks_filled(&self) -> bool {
        self.hints.inbox_top.load(Relaxed) != NO_TASK
    }

    /// Whether the queue seems to hold nothing (Q3). It can miss tasks that another worker is moving
    /// to the outbox, so that worker must see to it that they are noticed.
    #[inline]
    pub fn looks_empty(&self) -> bool {
        !self.inbox_looks_filled() && !self.hints.outbox_filled.load(Relaxed)
    }

    /// Notes that a handle has claimed a queued task. Tombstones are swept once they outnumber the
    /// live tasks, which takes amortised constant time.
    pub fn withdraw(&self) {
        let mut inbox = self.inbox();
        inbox.incoming.added -= 1;
        inbox.incoming.withdrawn += 1;
        if inbox.needs_sweep() {
            drop(inbox);
            self.lock().sweep();
        }
    }
}

/// The submitters' side of a [`TaskQueue`], locked. It dereferences to the pool's state (Q4).
#[derive(Debug)]
pub struct Inbox<'a, S> {
    queue: &'a TaskQueue<S>,
    incoming: BriefGuard<'a, Incoming<S>>,
}

impl<S> Inbox<'_, S> {
    /// Queues a task, and returns whether the inbox was empty before.
    #[inline(always)]
    pub fn push(&mut self, mut task: Task, priority: i32) -> bool {
        self.sample(&mut task);
        task.enqueue();
        self.incoming.added += 1;
        if task.deadline().is_some() {
            let incoming = &mut *self.incoming;
            let len = incoming.added - incoming.taken_seen;
            incoming.expiries.add(&task, len as usize);
        }
        if !self.incoming.buckets.push(task, priority) {
            return false;
        }
        let top = self.queue.hints.inbox_top.load(Relaxed);
        if top < priority.into() {
            self.queue.hints.inbox_top.store(priority.into(), Relaxed);
        }
        top == NO_TASK
    }

    /// Marks a task for timing if it is its turn. `push` does this itself.
    #[inline]
    pub fn sample(&mut self, task: &mut Task) {
        if let Some(sampler) = &mut self.incoming.sampler {
            sampler.offer(task);
        }
    }

    /// The number of live tasks. It still includes one whose handle has yet to call `withdraw`, and
    /// may include one that a worker is taking at this moment.
    pub fn len(&mut self) -> usize {
        self.incoming.taken_seen = self.queue.outbox.taken.get();
        (self.incoming.added - self.incoming.taken_seen) as usize
    }

    /// Whether `len` is zero.
    pub fn is_empty(&mut self) -> bool {
        self.len() == 0
    }

    /// Whether `len` is below `capacity`, without touching the outbox while it plainly is.
    #[inline]
    pub fn has_room(&mut self, capacity: usize) -> bool {
        self.incoming.added - self.incoming.taken_seen < capacity as u64 || self.len() < capacity
    }

    /// The queue's state, given its capacity.
    pub fn backlog(&mut self, capacity: usize) -> Backlog {
        Backlog {
            len: self.len(),
            capacity,
            taken: self.incoming.taken_seen,
            next_expiry: self.incoming.expiries.next(),
        }
    }

    /// `len`, for a report. The next task is timed, so that the next report is fresh.
    pub fn report_len(&mut self) -> usize {
        self.incoming.sampler.as_mut().map(Sampler::restart);
        self.len()
    }

    fn needs_sweep(&mut self) -> bool {
        let tombstones = self
            .incoming
            .withdrawn
            .saturating_sub(self.queue.outbox.buried.get());
        tombstones > self.len() as u64
    }
}

impl<S> Deref for Inbox<'_, S> {
    type Target = S;

    #[inline]
    fn deref(&self) -> &S {
        &self.incoming.state
    }
}

impl<S> DerefMut for Inbox<'_, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S {
        &mut self.incoming.state
    }
}

/// Both sides of a [`TaskQueue`], locked.
#[derive(Debug)]
pub struct Locked<'a, S> {
    /// The submitters' side.
    pub inbox: Inbox<'a, S>,
    chunks: BriefGuard<'a, Vec<(i32, Chunk)>>,
}

impl<S> Locked<'_, S> {
    fn buckets(&mut self) -> &mut Buckets {
        &mut self.inbox.incoming.buckets
    }

    fn drop_emptied_chunk(&mut self) {
        if let Some((_, emptied)) = self.chunks.pop_if(|(_, chunk)| chunk.is_empty()) {
            self.buckets().recycle(emptied);
        }
    }

    /// Whether every queued task is in the outbox.
    pub fn inbox_is_drained(&self) -> bool {
        self.inbox.incoming.buckets.highest().is_none()
    }

    /// The next task.
    pub fn pop(&mut self) -> Option<Task> {
        loop {
            self.drop_emptied_chunk();
            if self.buckets().highest() > self.chunks.last().map(|&(priority, _)| priority) {
                let chunk = self.buckets().take_highest();
                self.chunks.extend(chunk);
            }
            let Some((_, chunk)) = self.chunks.last_mut() else {
                self.inbox.incoming.expiries = Expiries::None;
                return None;
            };
            if let Some(task) = self.inbox.queue.outbox.take(chunk) {
                return Some(task);
            }
        }
    }

    /// The oldest task of the lowest priority, unless that priority is above `at_most`.
    pub fn pop_least_urgent(&mut self, at_most: i32) -> Option<Task> {
        loop {
            self.drop_emptied_chunk();
            let lowest_out = self.chunks.first().map(|&(priority, _)| priority);
            if self
                .buckets()
                .lowest()
                .is_some_and(|low| lowest_out.is_none_or(|out| low < out))
            {
                let chunk = self.buckets().take_lowest()?;
                self.chunks.insert(0, chunk);
            }
            let (_, chunk) = self
                .chunks
                .first_mut()
                .filter(|(priority, _)| *priority <= at_most)?;
            let task = self.inbox.queue.outbox.take(chunk);
            if chunk.is_empty() {
                self.chunks.remove(0);
            }
            if task.is_some() {
                return task;
            }
        }
    }

    /// The queued tasks that are past their deadline. They leave when [`Expiring::expire_all`] is called.
    pub fn expired(&mut self) -> Vec<Expiring> {
        let incoming = &mut *self.inbox.incoming;
        let outbox = self.chunks.iter().flat_map(|(_, chunk)| chunk);
        (incoming.expiries).take_expired(outbox.chain(incoming.buckets.iter()))
    }

    /// Every task, in the order that they would have run.
    pub fn drain(&mut self) -> Vec<Task> {
        std::iter::from_fn(|| self.pop()).collect()
    }

    fn sweep(&mut self) {
        if !self.inbox.needs_sweep() {
            return;
        }
        let mut old = std::mem::take(self.buckets());
        let outbox = std::mem::take(&mut *self.chunks);
        // By Q2 the outbox's tasks are the older ones of their priority.
        for (priority, chunk) in outbox
            .into_iter()
            .chain(std::iter::from_fn(|| old.take_highest()))
        {
            for task in chunk {
                if task.is_tombstone() {
                    self.inbox.queue.outbox.buried.bump();
                } else {
                    self.buckets().push(task, priority);
                }
            }
        }
    }
}

impl<S> Drop for Locked<'_, S> {
    fn drop(&mut self) {
        let hints = &self.inbox.queue.hints;
        let filled = self.chunks.iter().any(|(_, chunk)| !chunk.is_empty());
        let top = self.buckets().highest().map_or(NO_TASK, i64::from);
        // Workers read this cache line for every task, so leave it alone when nothing changed.
        if hints.outbox_filled.load(Relaxed) != filled {
            hints.outbox_filled.store(filled, Relaxed);
        }
        if hints.inbox_top.load(Relaxed) != top {
            hints.inbox_top.store(top, Relaxed);
        }
    }
}
