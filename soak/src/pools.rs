//! Pools with random settings, and the books that are kept on each.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{io, thread};

use fastrand::Rng;
use poolworks::prelude::*;

use crate::panics;

static THREADS_REFUSED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static TAKING_BACK: Cell<bool> = const { Cell::new(false) };
    static PRESENCE: Cell<Option<Presence>> = const { Cell::new(None) };
}

/// What a pool's counters are checked against.
#[derive(Debug, Default)]
pub struct Books {
    offered_at_least: AtomicU64,
    offered_at_most: AtomicU64,
    pub started: AtomicU64,
    started_by_hand: AtomicU64,
    /// Calls of `invoke` and `scope`, which count as tasks if they come from outside the pool.
    calls_at_least: AtomicU64,
    calls_at_most: AtomicU64,
    /// The pool has periodic or forwarded tasks, of which no count is kept.
    pub is_open_ended: AtomicBool,
    /// Threads from the spawner whose thread-local destructors have yet to run.
    threads: AtomicUsize,
    pub refuses_threads: AtomicBool,
}

impl Books {
    /// A batch may stop before it has offered all its tasks, hence the range.
    pub fn offer(&self, at_least: u64, at_most: u64) {
        self.offered_at_least.fetch_add(at_least, Relaxed);
        self.offered_at_most.fetch_add(at_most, Relaxed);
    }

    /// Random hooks. With `own_threads` they include a spawner, which can be made to fail.
    pub fn hooks(self: &Arc<Self>, rng: &mut Rng, own_threads: bool) -> Hooks {
        let mut hooks = Hooks::new().panic_handler(panics::handle);
        let flaky = || {
            if fastrand::u8(..16) == 0 {
                panics::throw("a hook");
            }
        };
        if rng.u8(..4) == 0 {
            hooks = hooks.before_task(move |_| flaky());
            hooks = hooks.after_task(move |_| flaky()).on_terminated(flaky);
        }
        if !own_threads {
            return hooks;
        }
        let books = self.clone();
        let hooks = hooks.on_thread_start(flaky).on_thread_stop(flaky);
        hooks.spawner(move |builder, body| {
            if books.refuses_threads.load(Relaxed) {
                THREADS_REFUSED.fetch_add(1, Relaxed);
                return Err(io::ErrorKind::WouldBlock.into());
            }
            books.threads.fetch_add(1, Relaxed);
            let presence = Presence(books.clone());
            builder.spawn(move || {
                PRESENCE.set(Some(presence));
                body();
            })
        })
    }
}

struct Presence(Arc<Books>);

impl Drop for Presence {
    fn drop(&mut self) {
        thread::yield_now();
        self.0.threads.fetch_sub(1, Relaxed);
    }
}

pub enum Kind {
    Threads(ThreadPoolHandle),
    Scheduled(ScheduledThreadPoolHandle),
    ForkJoin(ForkJoinHandle),
    /// A pool set gives its thread pools no typed handle.
    Erased(ExecutorHandle),
}

pub struct Pool {
    /// Its place in the round's list.
    pub rank: usize,
    pub executor: ExecutorHandle,
    pub kind: Kind,
    pub is_ordered: bool,
    /// The pool that runs this one's timers.
    pub host: Option<ExecutorHandle>,
    pub books: Arc<Books>,
    pub settings: String,
}

/// A pool's owner, to be dropped.
pub type Ownership = Box<dyn Send>;

/// From 1 to `limit`, mostly small.
pub fn size(rng: &mut Rng, limit: usize) -> usize {
    let limit = rng.usize(1..=limit);
    rng.usize(1..=limit)
}

fn keep_alive(rng: &mut Rng) -> Duration {
    let short = Duration::from_micros(rng.u64(1..2000));
    if rng.bool() { short } else { Duration::MAX }
}

pub fn rejection(rng: &mut Rng) -> Rejection {
    match rng.u8(..6) {
        0 => Rejection::Abort,
        1 => Rejection::CallerRuns,
        2 => Rejection::Discard,
        3 => Rejection::DiscardOldest,
        4 => Rejection::custom(|refusal, _| Err(refusal)),
        _ => Rejection::Block,
    }
}

fn capacity(rng: &mut Rng) -> Option<usize> {
    Some(rng.usize(..20)).filter(|&room| room > 0)
}

/// The pools that a round builds directly.
#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    Fixed,
    Cached,
    Single,
    Custom,
    Scheduled,
    SingleScheduled,
    ForkJoin,
}

impl Recipe {
    pub const ALL: [Self; 8] = [
        Self::Fixed,
        Self::Cached,
        Self::Single,
        Self::Custom,
        Self::Scheduled,
        Self::SingleScheduled,
        Self::ForkJoin,
        Self::ForkJoin,
    ];

    /// A scheduled pool may run its tasks on `next`, the pool that follows it in the list.
    pub fn build(
        self,
        rng: &mut Rng,
        rank: usize,
        width: usize,
        next: Option<&Pool>,
    ) -> (Pool, Ownership) {
        let (books, own_threads) = (Arc::<Books>::default(), rng.bool());
        let (hooks, size) = (books.hooks(rng, own_threads), size(rng, width));
        let is_ordered = matches!(self, Self::Single | Self::SingleScheduled);
        let may_forward = matches!(self, Self::Scheduled) && rng.bool();
        let next =
            next.filter(|next| may_forward && !next.is_ordered && next.scheduled().is_none());
        let host = next.map(|next| next.executor.clone());
        macro_rules! build {
            ($kind:ident, $builder:expr) => {{
                let builder = $builder.name(format!("{self:?}{rank}"));
                let builder = builder.hooks(hooks).measure(rng.bool());
                let settings = format!("own threads: {own_threads}, {builder:?}");
                let owner = builder.build().expect("the settings are valid");
                let pool = Pool::new(rank, Kind::$kind(owner.handle()), books, settings);
                (
                    Pool {
                        is_ordered,
                        host,
                        ..pool
                    },
                    Box::new(owner),
                )
            }};
        }
        match self {
            Self::ForkJoin => {
                let mut builder = ForkJoinPool::builder().parallelism(size);
                if own_threads && rng.bool() {
                    builder = builder.max_spares(rng.usize(..3));
                }
                if rng.bool() {
                    builder = (builder.queue_capacity(capacity(rng))).rejection(rejection(rng));
                }
                let builder = builder.workers_only(rng.u8(..4) == 0);
                build!(ForkJoin, builder.keep_alive(keep_alive(rng)))
            }
            Self::Scheduled | Self::SingleScheduled => {
                let ticks = [MissedTicks::CatchUp, MissedTicks::Skip, MissedTicks::Delay];
                let mut builder = ScheduledThreadPoolExecutor::builder()
                    .size(if is_ordered { 1 } else { size })
                    .strict_order(is_ordered)
                    .missed_ticks(ticks[rng.usize(..3)])
                    .after_panic([AfterPanic::Continue, AfterPanic::Stop][rng.usize(..2)])
                    .delayed_after_shutdown(rng.bool());
                if let Some(next) = next {
                    next.books.is_open_ended.store(true, Relaxed);
                    books.is_open_ended.store(true, Relaxed);
                    builder = builder.run_on(&next.executor);
                }
                build!(Scheduled, builder)
            }
            _ => build!(Threads, self.thread_pool(rng, size)),
        }
    }

    fn thread_pool(self, rng: &mut Rng, size: usize) -> ThreadPoolBuilder {
        let builder = ThreadPoolExecutor::builder().keep_alive(keep_alive(rng));
        let (builder, capacity) = (builder.core_timeout(rng.bool()), rng.usize(1..20));
        match self {
            Self::Fixed => builder.core_size(size).prestart(rng.bool()),
            Self::Single if rng.bool() => builder.strict_order(true),
            Self::Single => (builder.strict_order(true))
                .queue(Queue::Bounded(capacity))
                .rejection(Rejection::Block),
            Self::Cached => (builder.core_size(0).max_size(size))
                .queue(Queue::Synchronous)
                .rejection(rejection(rng)),
            _ => (builder.core_size(rng.usize(..=size)).max_size(size))
                .eager_growth(rng.bool())
                .rejection(rejection(rng))
                .queue(match rng.u8(..4) {
                    0 => Queue::Priority,
                    1 => Queue::BoundedPriority(capacity),
                    _ => Queue::Bounded(capacity),
                }),
        }
    }
}

impl Pool {
    pub fn new(rank: usize, kind: Kind, books: Arc<Books>, settings: String) -> Self {
        let executor = match &kind {
            Kind::Threads(pool) => pool.executor_handle(),
            Kind::Scheduled(pool) => pool.executor_handle(),
            Kind::ForkJoin(pool) => pool.executor_handle(),
            Kind::Erased(pool) => pool.clone(),
        };
        Self {
            rank,
            executor,
            kind,
            is_ordered: false,
            host: None,
            books,
            settings,
        }
    }

    pub fn fork_join(&self) -> Option<&ForkJoinHandle> {
        match &self.kind {
            Kind::ForkJoin(pool) => Some(pool),
            _ => None,
        }
    }

    /// Has `call` use this fork-join pool's `invoke` or `scope` once, and counts that.
    pub fn call(&self, call: impl FnOnce(&ForkJoinHandle)) {
        let is_outside = !self.executor.is_own_thread();
        self.books.calls_at_most.fetch_add(1, Relaxed);
        let outcome = catch_unwind(AssertUnwindSafe(|| call(self.fork_join().unwrap())));
        // A call after shutdown is the caller's own business.
        let is_counted = is_outside && !self.executor.is_shutdown();
        (self.books.calls_at_least).fetch_add(is_counted.into(), Relaxed);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    pub fn scheduled(&self) -> Option<&ScheduledThreadPoolHandle> {
        match &self.kind {
            Kind::Scheduled(pool) => Some(pool),
            _ => None,
        }
    }

    /// Whether it may cancel tasks by itself.
    pub fn is_ending(&self) -> bool {
        self.executor.is_shutdown() || self.host.as_ref().is_some_and(|host| host.is_shutdown())
    }

    /// Changes a live setting. A pool refuses those that it does not have, which is no fault.
    pub fn reconfigure(&self, rng: &mut Rng, width: usize) {
        let size = size(rng, width);
        let _ = match &self.kind {
            Kind::Scheduled(pool) => pool.set_size(size),
            Kind::ForkJoin(pool) => match rng.u8(..6) {
                0 => pool.set_queue_capacity(rng.usize(1..20)),
                1 => pool.set_queue_capacity(None),
                2 => {
                    pool.set_rejection(rejection(rng));
                    Ok(())
                }
                _ => pool.set_parallelism(size),
            },
            Kind::Erased(_) => Ok(()),
            Kind::Threads(pool) => match rng.u8(..7) {
                0 => pool.set_keep_alive(keep_alive(rng)),
                1 => pool.set_core_timeout(rng.bool()),
                2 => pool.set_rejection(rejection(rng)),
                3 => pool.set_queue_capacity(capacity(rng)),
                4 => Ok(_ = pool.prestart_core_threads()),
                _ => pool.resize(rng.usize(..=size), size),
            },
        };
    }

    /// Runs or drops a task that the pool gave back.
    pub fn take_back(&self, task: Task, run: bool) {
        let outer = TAKING_BACK.replace(true);
        self.books.started_by_hand.fetch_add(run.into(), Relaxed);
        panics::contain(|| if run { task.run() } else { drop(task) });
        TAKING_BACK.set(outer);
    }

    /// Whether the calling thread is inside [`take_back`](Self::take_back).
    pub fn is_taking_back() -> bool {
        TAKING_BACK.get()
    }

    /// Waits for a pool that has been shut down, and checks that its threads are gone (guarantee 8).
    pub fn await_end(&self) {
        assert!(self.executor.await_termination(Duration::MAX));
        let (name, threads) = (self.executor.name(), self.books.threads.load(Relaxed));
        assert_eq!(threads, 0, "{name}: threads outlived the pool");
    }

    /// Checks the counters, once every pool has ended (guarantees 1 and 6).
    pub fn audit(&self, width: usize) {
        let (name, stats, books) = (self.executor.name(), self.executor.stats(), &self.books);
        let left = (stats.pool_size, stats.active, stats.queued);
        assert_eq!(left, (0, 0, 0), "{name}: threads, active and queued");
        let spares = self.fork_join().map(|_| stats.max_size - stats.core_size);
        let limit = width + spares.unwrap_or(0);
        assert!(stats.largest_pool_size <= limit, "{name} outgrew {limit}");

        let ran = stats.completed + stats.caller_ran;
        let unrun = stats.discarded + stats.cancelled + stats.expired;
        let counted = ran + unrun + stats.rejected + stats.returned;
        let started = books.started.load(Relaxed);
        let fewest_calls = books.calls_at_least.load(Relaxed);
        let most_calls = books.calls_at_most.load(Relaxed);
        let adds_up = counted >= books.offered_at_least.load(Relaxed) + fewest_calls
            && (books.is_open_ended.load(Relaxed)
                || counted <= books.offered_at_most.load(Relaxed) + most_calls
                    && ran <= started + most_calls
                    && started + fewest_calls <= ran + books.started_by_hand.load(Relaxed));
        assert!(adds_up, "{name}: {ran} ran of {counted}, but {books:?}");
    }
}

pub fn threads_refused() -> u64 {
    THREADS_REFUSED.load(Relaxed)
}
