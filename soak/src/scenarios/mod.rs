//! Loads that need pools of their own, since they hold a pool full or count on its settings. They run
//! beside a round's jobs, and nothing else disturbs their pools, so their checks are exact.

mod ending;
mod full;
mod keys;
mod nesting;
mod sharing;
mod sizing;
mod streaming;
mod timers;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::channel;

use fastrand::Rng;
use poolworks::prelude::*;

use crate::alarm;
use crate::pools::Ownership;
use crate::resources::Token;
pub use nesting::LONGEST_CHAIN;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    body: fn(&mut Rng),
}

macro_rules! scenarios {
    ($($module:ident::$name:ident,)*) => {
        &[$(Scenario { name: stringify!($name), body: $module::$name }),*]
    };
}

pub const ALL: &[Scenario] = scenarios![
    nesting::resubmission,
    nesting::chain_of_joins,
    nesting::blocked_producers,
    full::neglected_futures,
    full::deadlines,
    full::forwarded_timers,
    full::policies,
    keys::order_by_key,
    keys::joins_under_a_key,
    keys::worker_state,
    ending::captured_owner,
    ending::far_timers,
    timers::resets,
    timers::cancels_in_time,
    timers::named_timers,
    timers::clock_steps,
    timers::cron_days,
    sharing::small_beside_large,
    sharing::small_beside_sort,
    sharing::waits_in_a_loop,
    sharing::calls_between_pools,
    sharing::lock_across_join,
    sharing::workers_only,
    sharing::changing_loop,
    streaming::maps,
    streaming::scopes,
    streaming::completion_streams,
    sizing::changing_load,
];

static PLAYED: AtomicUsize = AtomicUsize::new(0);

impl Scenario {
    pub fn play(self, rng: &mut Rng) {
        let _note = alarm::note_scenario(self.name);
        (self.body)(rng);
        PLAYED.fetch_add(1, Relaxed);
        alarm::progress();
    }
}

pub fn played() -> usize {
    PLAYED.load(Relaxed)
}

/// Builds a pool whose state is printed with a fault.
macro_rules! build {
    ($builder:expr) => {{
        let builder = $builder;
        let settings = format!("in a scenario, {builder:?}");
        let pool = builder.build().expect("the settings are valid");
        crate::alarm::watch(pool.executor_handle(), settings);
        pool
    }};
}
use build;

/// A pool of any kind, with its owner.
struct AnyPool {
    executor: ExecutorHandle,
    _owner: Ownership,
}

impl AnyPool {
    fn new(owner: impl Executor + Send + 'static) -> Self {
        Self {
            executor: owner.executor_handle(),
            _owner: Box::new(owner),
        }
    }

    /// A thread pool or a fork-join pool.
    fn bounded(rng: &mut Rng, size: usize, capacity: usize, policy: Rejection) -> Self {
        let queue = match rng.u8(..3) {
            0 => Queue::Bounded(capacity),
            1 => Queue::BoundedPriority(capacity),
            _ => {
                let builder = ForkJoinPool::builder().parallelism(size);
                return Self::new(build!(builder.queue_capacity(capacity).rejection(policy)));
            }
        };
        Self::threads(size, queue, policy)
    }

    fn threads(size: usize, queue: Queue, policy: Rejection) -> Self {
        let builder = ThreadPoolExecutor::builder().core_size(size);
        Self::new(build!(builder.queue(queue).rejection(policy)))
    }

    /// A thread pool, a scheduled pool or a fork-join pool.
    fn unbounded(rng: &mut Rng, hooks: Hooks, stack_size: usize) -> Self {
        macro_rules! finish {
            ($builder:expr) => {
                Self::new(build!($builder.hooks(hooks).stack_size(stack_size)))
            };
        }
        let size = rng.usize(1..4);
        match rng.u8(..3) {
            0 => finish!(ThreadPoolExecutor::builder().core_size(size)),
            1 => finish!(ScheduledThreadPoolExecutor::builder().size(size)),
            _ => {
                let builder = ForkJoinPool::builder().parallelism(size);
                finish!(builder.max_spares(rng.usize(..8)))
            }
        }
    }
}

impl Deref for AnyPool {
    type Target = ExecutorHandle;

    fn deref(&self) -> &ExecutorHandle {
        &self.executor
    }
}

/// Holds `threads` of an idle pool's threads until the result is dropped.
fn occupy(pool: &ExecutorHandle, threads: usize) -> impl Send + use<> {
    let hold = |_| {
        let ((arrive, arrival), (release, released)) = (channel(), channel::<()>());
        let task = move || {
            arrive.send(()).unwrap();
            released.recv().unwrap_err();
        };
        pool.try_execute(task).expect("a thread is free");
        arrival.recv().unwrap();
        release
    };
    Vec::from_iter((0..threads).map(hold))
}

/// A count that clones share.
#[derive(Clone, Default)]
struct Count(Arc<AtomicUsize>);

impl Count {
    fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// A task that adds one, and shows as a leak unless it is run or dropped.
    fn task(&self) -> impl FnOnce() + Send + use<> {
        let (count, token) = (self.clone(), Token::new(0));
        move || {
            drop(token);
            count.add();
        }
    }
}
