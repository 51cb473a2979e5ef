//! Shares out the items of an iterator, which only one thread at a time can read.
//!
//! Each thread in the loop, a *reader*, locks the iterator, reads a batch into a queue of its own, and
//! runs the items from there one by one. The caller is the first reader, and the others are tasks of
//! a scope. Items are numbered as they are read, and [`Runs`] merges their outputs in that order.
//!
//! - PI1. No thread sleeps on the iterator's lock. A reader that cannot get it soon steals from the
//!   queues, and leaves if they are empty. So a blocked `next` holds one thread.
//! - PI2. A reader that gets items makes sure that a task for one more reader is waiting in the scope.
//!   The pool decides whether a thread is free to run it.
//! - PI3. An item can be stolen from the moment it is read until it starts. Readers look for overdue
//!   queues even while the iterator has more, so a slow item holds up no other.
//! - PI4. A reader with items in its queue calls `next` only if another reader is there to run them,
//!   since `next` may be waiting for their effects. It pushes and then loads `readers`; a reader that
//!   leaves decrements `readers` and then looks in each queue. The queue's lock orders the push and
//!   the look, so either the one sees the decrement or the other sees the item.

use std::collections::VecDeque;
use std::mem;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use poolworks_core::sync::{BriefLock, Timestamp, spin};

use super::ending::{Ending, Skip};
use super::runs::{Run, Runs};
use super::source::Piece;
use crate::free::{participate, scope};
use crate::participant::Participant;
use crate::scope::Scope;
use crate::steal::Origin;

/// How long reading and running a batch should take. Passing the iterator to another core costs a few
/// hundred nanoseconds.
const BATCH_TIME: Duration = Duration::from_micros(20);
/// A batch takes this many times as long as merging its output, up to [`LONGEST_BATCH`].
const TIMES_MERGING: u32 = 16;
const LONGEST_BATCH: Duration = Duration::from_millis(2);
/// Bounds the memory of a queue.
const MOST_ITEMS: usize = 4096;
/// The clock is read once for so many items, in case `next` has become slow.
const READS_PER_CHECK: usize = 32;
/// How long a reader of single items waits for the iterator: about what leaving and coming back cost.
const SHORT_WAIT: Duration = Duration::from_micros(3);
/// How long the caller reads alone. A loop that ends by then would be slower if it were shared.
const HEAD_START: Duration = Duration::from_micros(15);
/// The age at which a queue is stolen from (PI3), and how often a reader looks for one.
const OVERDUE: Duration = Duration::from_millis(1);

/// A batch of one item, or of none once it has been cut. Larger ones could not be stolen from (PI3).
#[derive(Debug)]
pub struct Single<T>(Option<T>);

impl<T: Send> Piece for Single<T> {
    type Item = T;

    fn count(&self) -> u64 {
        self.0.is_some().into()
    }

    fn cut(self, count: u64) -> (Self, Self) {
        match count {
            0 => (Self(None), self),
            _ => (self, Self(None)),
        }
    }

    fn items(self) -> impl Iterator<Item = T> {
        self.0.into_iter()
    }
}

/// [`Driver::drive`](super::input::Driver::drive) for an iterator.
pub(super) fn drive<I, W, O, B>(
    origin: Origin,
    items: I,
    skip: Skip,
    run: impl Fn(&mut W, &mut O, Single<I::Item>) -> ControlFlow<B> + Sync,
    append: impl Fn(&mut O, O) -> ControlFlow<B> + Sync,
) -> Result<O, B>
where
    I: Iterator<Item: Send> + Send,
    W: Default,
    O: Default + Send,
    B: Send,
{
    participate(origin, || {
        let ending = CachePadded::new(Ending::new(skip));
        // Destructors can panic too.
        let output = ending.catch(|| {
            let stream = Stream {
                input: BriefLock::new(CachePadded::new(Numbered {
                    items,
                    position: 0,
                    has_ended: false,
                })),
                queues: CachePadded::default(),
                runs: CachePadded::new(Runs::new()),
                readers: CachePadded::default(),
                shared_from: Timestamp::now() + HEAD_START,
                has_waiting_task: CachePadded::default(),
                ending: &ending,
                append: &append,
            };
            scope(|scope| stream.take_part(scope, &run));
            let whole = stream.runs.pop();
            drop(stream);
            ending.check()?;
            Ok(whole.unwrap_or_default().output)
        });
        ending.into_inner().conclude(output)
    })
}

/// The iterator, and how far it has been read.
struct Numbered<I> {
    items: I,
    position: u64,
    has_ended: bool,
}

impl<I: Iterator> Numbered<I> {
    /// The next item and its position, unless the iterator or the loop has ended.
    #[inline]
    fn next<B>(&mut self, ending: &Ending<B>) -> Option<(u64, I::Item)> {
        if self.has_ended || ending.skips(self.position) {
            return None;
        }
        let Ok(Some(item)) = ending.catch(|| Ok(self.items.next())) else {
            self.has_ended = true;
            return None;
        };
        self.position += 1;
        Some((self.position - 1, item))
    }
}

/// Items that have been read and not started, with their positions.
struct Queue<T> {
    items: VecDeque<(u64, T)>,
    filled: Timestamp,
}

type SharedQueue<T> = Arc<CachePadded<BriefLock<Queue<T>>>>;

/// What the readers of one loop share.
struct Stream<'a, I: Iterator, O, B> {
    /// Held while `next` runs, and so only ever tried (PI1). The padding keeps those tries off the
    /// cache line that `next` writes.
    input: BriefLock<CachePadded<Numbered<I>>>,
    queues: CachePadded<Mutex<Vec<SharedQueue<I::Item>>>>,
    runs: CachePadded<Runs<O>>,
    /// How many readers will look in the queues before they leave. `Relaxed`: see PI4.
    readers: CachePadded<AtomicUsize>,
    /// Whether a reader's task has been spawned and not started (PI2). `Relaxed`: a reader clears it
    /// before it looks in the queues, and loads it after it has pushed, as in PI4.
    has_waiting_task: CachePadded<AtomicBool>,
    /// The end of the caller's [`HEAD_START`].
    shared_from: Timestamp,
    ending: &'a Ending<B>,
    append: &'a (dyn Fn(&mut O, O) -> ControlFlow<B> + Sync),
}

/// The state of one thread in the loop.
struct Reader<T, W, O> {
    queue: SharedQueue<T>,
    scratch: W,
    run: Run<O>,
    pace: ReadPace,
}

/// How many items a reader takes at a time.
struct ReadPace {
    size: usize,
    /// The longest recent merge. Not the latest, since about every other run has no neighbour yet.
    merging: Duration,
    next_overdue_check: Timestamp,
}

impl ReadPace {
    fn batch_time(&self) -> Duration {
        (self.merging * TIMES_MERGING).clamp(BATCH_TIME, LONGEST_BATCH)
    }

    /// How long to wait for the iterator, which another reader may hold for most of a batch.
    fn patience(&self) -> Duration {
        match self.size {
            1 => SHORT_WAIT,
            _ => BATCH_TIME * 2,
        }
    }

    /// Notes that `count` items took `time` to get and to run.
    fn correct(&mut self, count: usize, time: Duration) {
        let fitting = count as f32 * self.batch_time().div_duration_f32(time);
        self.size = (fitting as usize).clamp(1, MOST_ITEMS);
        self.merging -= self.merging / 8;
    }
}

impl<I: Iterator<Item: Send> + Send, O: Default + Send, B: Send> Stream<'_, I, O, B> {
    /// No user code runs under the lock.
    fn queues(&self) -> MutexGuard<'_, Vec<SharedQueue<I::Item>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_alone(&self) -> bool {
        self.readers.load(Relaxed) == 1
    }

    fn wait_out_head_start(&self) {
        let has_caller_left = || self.readers.load(Relaxed) == 0;
        // Asked first, since `spin` needs a clock, which a browser does not have.
        if !has_caller_left() {
            spin(self.shared_from.since(Timestamp::now()), has_caller_left);
        }
    }

    /// Runs items as a new reader, until there are none to be had.
    fn take_part<'s, W: Default>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        run: &'s (impl Fn(&mut W, &mut O, Single<I::Item>) -> ControlFlow<B> + Sync),
    ) {
        let recruit = || {
            if !self.has_waiting_task.load(Relaxed) && !self.has_waiting_task.swap(true, Relaxed) {
                scope.spawn(move |scope| {
                    self.wait_out_head_start();
                    self.has_waiting_task.store(false, Relaxed);
                    self.take_part(scope, run);
                });
            }
        };
        let queue = Queue {
            items: VecDeque::new(),
            filled: Timestamp::ZERO,
        };
        let mut reader = Reader {
            queue: Arc::new(CachePadded::new(BriefLock::new(queue))),
            scratch: W::default(),
            run: Run::default(),
            pace: ReadPace {
                size: 1,
                merging: Duration::ZERO,
                next_overdue_check: Timestamp::ZERO,
            },
        };
        self.queues().push(reader.queue.clone());
        self.readers.fetch_add(1, Relaxed);
        loop {
            // The only reader may not read ahead (PI4), so it needs neither its queue nor the clock.
            while self.is_alone()
                && let Some(item) = self.try_read_one()
            {
                recruit();
                self.run_item(&mut reader, item, run);
            }
            let Some(started) = self.refill(&reader.queue, &mut reader.pace, recruit) else {
                break;
            };
            recruit();
            let mut count = 0;
            while let Some(item) = pop(&reader.queue) {
                self.run_item(&mut reader, item, run);
                count += 1;
            }
            reader.pace.correct(count, Timestamp::now().since(started));
        }
        self.queues()
            .retain(|queue| !Arc::ptr_eq(queue, &reader.queue));
        self.finish_run(&mut reader.run, &mut reader.pace);
        // The destructor of the scratch state can panic.
        let _stopped = self.ending.catch(|| {
            drop(reader);
            Ok(())
        });
    }

    #[inline]
    fn try_read_one(&self) -> Option<(u64, I::Item)> {
        self.input.try_lock()?.next(self.ending)
    }

    /// Runs an item, or drops it if the loop has stopped.
    #[inline(always)]
    fn run_item<W>(
        &self,
        reader: &mut Reader<I::Item, W, O>,
        (position, item): (u64, I::Item),
        run: impl Fn(&mut W, &mut O, Single<I::Item>) -> ControlFlow<B>,
    ) {
        if position != reader.run.positions.end {
            self.finish_run(&mut reader.run, &mut reader.pace);
            reader.run.positions.start = position;
        }
        reader.run.positions.end = position + 1;
        let _stopped = self.ending.run(position, || {
            run(
                &mut reader.scratch,
                &mut reader.run.output,
                Single(Some(item)),
            )
        });
        // As a join would, this shows that the job is not stalled, and makes way for a waiting job.
        let me = Participant::current().expect("a loop runs in a pool");
        me.note_progress();
    }

    /// Merges a reader's output with those of the other readers, and leaves it an empty run.
    #[inline(never)]
    fn finish_run(&self, run: &mut Run<O>, pace: &mut ReadPace) {
        if run.positions.is_empty() {
            return;
        }
        let started = Timestamp::now();
        let append = |output: &mut O, later: Run<O>| {
            (self.ending).run(later.positions.start, || {
                (self.append)(output, later.output)
            })
        };
        let _stopped = self.ending.catch(|| self.runs.add(mem::take(run), append));
        pace.merging = pace.merging.max(Timestamp::now().since(started));
    }

    /// Puts items in a reader's empty queue, and returns when it began to, not counting any wait.
    /// After `None` the reader has left the count of readers.
    #[inline(never)]
    fn refill(
        &self,
        queue: &SharedQueue<I::Item>,
        pace: &mut ReadPace,
        recruit: impl Fn(),
    ) -> Option<Timestamp> {
        let mut now = Timestamp::now();
        if now >= pace.next_overdue_check {
            if self.steal(queue, now, OVERDUE) {
                return Some(now);
            }
            pace.next_overdue_check = now + OVERDUE;
        }
        let mut input = self.input.try_lock();
        if input.is_none() {
            spin(pace.patience(), || {
                input = self.input.try_lock();
                input.is_some()
            });
            now = Timestamp::now();
        }
        if input.is_some_and(|mut input| self.read(&mut input, queue, pace, now, recruit)) {
            return Some(now);
        }
        self.readers.fetch_sub(1, Relaxed); // PI4
        let now = Timestamp::now();
        self.steal(queue, now, Duration::ZERO).then(|| {
            self.readers.fetch_add(1, Relaxed);
            now
        })
    }

    /// Reads a batch into `queue`, and says whether there was any item.
    fn read(
        &self,
        input: &mut Numbered<I>,
        queue: &SharedQueue<I::Item>,
        pace: &ReadPace,
        started: Timestamp,
        recruit: impl Fn(),
    ) -> bool {
        queue.lock().filled = started;
        let deadline = started + pace.batch_time();
        let mut count = 0;
        while let Some(item) = input.next(self.ending) {
            queue.lock().items.push_back(item);
            count += 1;
            let is_late = count % READS_PER_CHECK == 0 && Timestamp::now() > deadline;
            if count == pace.size || is_late || self.is_alone() {
                break;
            }
            recruit();
        }
        count > 0
    }

    /// Moves to `own` the later half of some queue that was filled at least `age` ago, if there is one.
    fn steal(&self, own: &SharedQueue<I::Item>, now: Timestamp, age: Duration) -> bool {
        let stolen = self.queues().iter().find_map(|queue| {
            let mut queue = queue.lock();
            let count = queue.items.len();
            (count > 0 && now.since(queue.filled) >= age).then(|| queue.items.split_off(count / 2))
        });
        stolen
            .map(|items| *own.lock() = Queue { items, filled: now })
            .is_some()
    }
}

/// A function, so that the lock is released before the item runs.
#[inline]
fn pop<T>(queue: &SharedQueue<T>) -> Option<(u64, T)> {
    queue.lock().items.pop_front()
}
