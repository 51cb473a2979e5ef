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
//! - Q5. Work that grows with the queue is done about a chunk at a time, or without the locks.
//! - Q6. A large closure shares a block with those queued around it. A task that leaves other than
//!   to be run or dropped, or whose neighbours are swept, takes its closure out of that block.
//!
//! A lock-free queue would need a second protocol for each of capacity, priorities, removal and
//! shutdown, and makes the two sides share a cache line for every task.

mod arenas;
mod buckets;
mod expiries;
mod sweep;
#[cfg(all(test, not(poolworks_loom)))]
mod tests;

use std::collections::VecDeque;
use std::mem;
use std::ops::{Deref, DerefMut};

use super::capacity::Backlog;
use crate::stats::{Counter, Sampler};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicI64};
use crate::sync::{BriefGuard, BriefLock, CachePadded};
use crate::task::{Expiring, Queueing, Task};
use arenas::Arenas;
pub use arenas::ClosureArena;
use buckets::{Buckets, CHUNK_TASKS, Chunk, ChunkId};
use expiries::Expiries;

/// How many tasks ahead a worker prefetches.
const AHEAD: usize = 4;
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
    arenas: Arenas,
    expiries: Expiries,
    /// The last chunk that this round of sweeps has done.
    swept: Option<ChunkId>,
    state: S,
}

#[derive(Debug, Default)]
struct Outbox {
    /// Only the last chunk may be empty.
    chunks: BriefLock<VecDeque<Chunk>>,
    /// Live tasks and tombstones that have left the queue. Written under the lock.
    taken: Counter,
    buried: Counter,
}

impl Outbox {
    /// The first live task of `chunk`.
    #[inline]
    fn take(&self, chunk: &mut Chunk) -> Option<Task> {
        self.dequeue(chunk);
        chunk.tasks.pop_front()
    }

    /// Drops leading tombstones and counts the next task, if any, as taken. The caller pops it,
    /// straight into its result: each copy of a task on the way costs as much as the lock.
    #[inline(always)]
    fn dequeue(&self, chunk: &mut Chunk) {
        while let Some(task) = chunk.tasks.front() {
            if task.dequeue() {
                return self.taken.bump();
            }
            chunk.tasks.pop_front();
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
            arenas: Arenas::default(),
            expiries: Expiries::default(),
            swept: None,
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
        let locked = Locked {
            chunks: self.outbox.chunks.lock(),
            inbox: Inbox {
                queue: self,
                incoming: self.inbox.lock_eagerly(),
            },
        };
        if locked.inbox.tombstones() <= CHUNK_TASKS as u64 {
            return locked;
        }
        drop(locked);
        self.lock_past_tombstones()
    }

    /// Locks both sides for one of many steps, after those who have waited for the last (Q5).
    fn lock_fairly(&self) -> Locked<'_, S> {
        Locked {
            chunks: self.outbox.chunks.lock_fairly(),
            inbox: Inbox {
                queue: self,
                incoming: self.inbox.lock_fairly(),
            },
        }
    }

    /// The next task, if it can be had without locking the inbox. Otherwise use [`Locked::pop`].
    #[inline(never)]
    pub fn pop_ready(&self) -> Option<Task> {
        let mut chunks = self.outbox.chunks.lock();
        let depth = chunks.len();
        let chunk = chunks.back_mut()?;
        if i64::from(chunk.id.priority) < self.hints.inbox_top.load(Relaxed) {
            return None;
        }
        if chunk.tasks.front().is_some_and(Task::has_cell) {
            chunk.tasks.get(AHEAD).inspect(|task| task.prefetch());
        }
        self.outbox.dequeue(chunk);
        if chunk.tasks.len() <= 1 && depth == 1 {
            self.hints.outbox_filled.store(false, Relaxed);
        }
        chunk.tasks.pop_front()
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
            self.sweep();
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
    pub fn push(&mut self, task: Task, priority: i32) -> bool {
        let is_self_contained = task.is_self_contained();
        let incoming = &mut *self.incoming;
        incoming.added += 1;
        let Some(chunk) = incoming.buckets.open_chunk(priority) else {
            return self.push_to_new_chunk(task, priority);
        };
        // Changed only now: a copy of a task that has just been changed would wait for those stores.
        let task = chunk.push(task);
        if let Some(sampler) = &mut incoming.sampler {
            sampler.offer(task);
        } else if is_self_contained {
            return false;
        }
        task.enqueue_and_move(
            #[inline(always)]
            |closure| incoming.arenas.store(closure, priority),
        );
        if let Some(deadline) = task.deadline() {
            incoming.expiries.add(chunk, deadline);
        }
        false
    }

    #[inline(never)]
    fn push_to_new_chunk(&mut self, mut task: Task, priority: i32) -> bool {
        self.sample(&mut task);
        let incoming = &mut *self.incoming;
        task.enqueue_and_move(|closure| incoming.arenas.store(closure, priority));
        let may_be_top = match task.deadline() {
            None => incoming.buckets.push(task, priority),
            Some(deadline) => {
                let chunk = incoming.buckets.chunk_with_room(priority);
                incoming.expiries.add(chunk, deadline);
                chunk.push(task);
                true
            }
        };
        if !may_be_top {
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

    #[inline]
    fn tombstones(&self) -> u64 {
        match self.incoming.withdrawn {
            0 => 0,
            withdrawn => withdrawn.saturating_sub(self.queue.outbox.buried.get()),
        }
    }

    fn needs_sweep(&mut self) -> bool {
        self.tombstones() > self.len() as u64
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
    chunks: BriefGuard<'a, VecDeque<Chunk>>,
}

impl<S> Locked<'_, S> {
    fn buckets(&mut self) -> &mut Buckets {
        &mut self.inbox.incoming.buckets
    }

    fn recycle(&mut self, emptied: Option<Chunk>) {
        if let Some(mut chunk) = emptied {
            self.inbox.incoming.expiries.relist(&mut chunk, None);
            self.buckets().recycle(chunk);
        }
    }

    fn drop_emptied_chunk(&mut self) {
        if self.chunks.back().is_some_and(|last| last.tasks.is_empty()) {
            let emptied = self.chunks.pop_back();
            self.recycle(emptied);
        }
    }

    /// Sees to it that the outbox's last chunk starts with the next entry, if there is any.
    fn refill(&mut self) {
        self.drop_emptied_chunk();
        if self.buckets().highest() > self.chunks.back().map(|last| last.id.priority) {
            let chunk = self.buckets().take_highest();
            self.chunks.extend(chunk);
        }
    }

    /// Lends a chunk of either side to `edit`, which may remove tasks. An empty one must be unlisted.
    fn edit(&mut self, id: ChunkId, edit: impl FnOnce(&mut Chunk, &mut Expiries)) {
        let incoming = &mut *self.inbox.incoming;
        let edit = |chunk: &mut Chunk| edit(chunk, &mut incoming.expiries);
        let Ok(index) = self.chunks.binary_search_by_key(&id, |chunk| chunk.id) else {
            return incoming.buckets.edit(id, edit);
        };
        edit(&mut self.chunks[index]);
        if self.chunks[index].tasks.is_empty() {
            let emptied = self.chunks.remove(index);
            self.recycle(emptied);
        }
    }

    /// Whether every queued task is in the outbox.
    pub fn inbox_is_drained(&self) -> bool {
        self.inbox.incoming.buckets.highest().is_none()
    }

    /// The next task.
    pub fn pop(&mut self) -> Option<Task> {
        loop {
            self.refill();
            let Some(chunk) = self.chunks.back_mut() else {
                self.inbox.incoming.arenas.trim();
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
            let lowest_out = self.chunks.front().map(|first| first.id.priority);
            if self
                .buckets()
                .lowest()
                .is_some_and(|low| lowest_out.is_none_or(|out| low < out))
            {
                let chunk = self.buckets().take_lowest()?;
                self.chunks.push_front(chunk);
            }
            let chunk = (self.chunks.front_mut()).filter(|first| first.id.priority <= at_most)?;
            let task = self.inbox.queue.outbox.take(chunk);
            if chunk.tasks.is_empty() {
                let emptied = self.chunks.pop_front();
                self.recycle(emptied);
            }
            if task.is_some() {
                return task;
            }
        }
    }

    /// Some queued tasks that are past their deadline, or none if there are none (Q5). They leave
    /// when [`PoolCore::expire_all`](super::PoolCore::expire_all) is called.
    pub fn expired(&mut self) -> Vec<Expiring> {
        let mut expired = Vec::new();
        while expired.len() < CHUNK_TASKS / 2
            && let Some(id) = self.inbox.incoming.expiries.first_due()
        {
            self.edit(id, |chunk, expiries| expiries.collect(chunk, &mut expired));
        }
        expired
    }

    /// Unlocks the queue and returns every task, in the order that they would have run. They count
    /// in its length until then.
    pub fn drain(mut self) -> Vec<Task> {
        let (queue, incoming) = (self.inbox.queue, &mut *self.inbox.incoming);
        let _unused = (
            mem::take(&mut incoming.arenas),
            mem::take(&mut incoming.expiries),
        );
        let (mut inbox, outbox) = (mem::take(self.buckets()), mem::take(&mut *self.chunks));
        drop(self);

        let mut chunks = Vec::from_iter(outbox.into_iter().rev());
        chunks.extend(std::iter::from_fn(|| inbox.take_highest()));
        // Stable: by Q2 the outbox's tasks are the older ones of their priority.
        chunks.sort_by_key(|chunk| std::cmp::Reverse(chunk.id.priority));
        let entries: usize = chunks.iter().map(|chunk| chunk.tasks.len()).sum();
        let mut tasks = Vec::with_capacity(entries);
        for mut task in chunks.into_iter().flat_map(|chunk| chunk.tasks) {
            if task.dequeue() {
                task.own_closure(); // Q6
                tasks.push(task);
            }
        }
        let _locked = queue.outbox.chunks.lock();
        queue.outbox.buried.add((entries - tasks.len()) as u64);
        queue.outbox.taken.add(tasks.len() as u64);
        tasks
    }
}

impl<S> Drop for Locked<'_, S> {
    fn drop(&mut self) {
        let hints = &self.inbox.queue.hints;
        let filled = self.chunks.iter().any(|chunk| !chunk.tasks.is_empty());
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
