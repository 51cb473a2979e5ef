//! The remaining calls that can sit in a loop: none may grow faster than its job or lose to a peer.

mod calls;
mod flat;

use std::time::Duration;

use poolworks::{Executor, ForkJoinPool, Queue, ThreadPoolExecutor};

use super::executor::jobs::flood;
use super::executor::pools::{ChannelExecutors, Fixed, Pool, Rayon, Threadpool, Tokio};
use super::pool_set::set;
use super::work::{Blockade, short, timed};
use crate::harness::{Batch, POOLWORKS, Pace, Sample, Suite, Target, Workload, tally};
use calls::{Call, PRODUCERS, abort_each, await_each, large_closure};

const SMALL: &str = "poolworks, 1% of the size";
const FORK_JOIN: &str = "poolworks, fork-join";
/// What an item may cost in a job a hundred times the size, which no longer fits the caches.
const GROWTH: f64 = 3.0;
const ITEMS: u64 = 100_000;

pub fn suite(threads: usize) -> Suite {
    let growing = |name, call| growing(name, call, threads, ITEMS);
    let mut workloads = vec![
        growing("priorities", Call::Priorities),
        growing("deadlines", Call::Deadlines),
        growing("names", Call::Names),
        beside_peers(
            growing("closures-of-1kb", Call::LargeClosures),
            threads,
            1,
            large_closure,
        ),
        beside_peers(
            routes("64-producers", Call::ManyProducers, threads, ITEMS),
            threads,
            PRODUCERS,
            |id| move || tally::record(id),
        ),
        beside_tokio(
            growing("await", Call::Await),
            threads,
            ITEMS,
            |pool, _, items| await_each(items, |id| pool.spawn_blocking(move || id)),
        ),
        growing("invoke-all", Call::InvokeAll),
        growing("invoke-any", Call::InvokeAny),
        growing("completion-order", Call::CompletionOrder),
        growing("stats", Call::Stats),
        cancelling(threads),
        lifetime(threads),
        lifetime(32 * threads),
        lookup(),
    ];
    workloads.extend(flat::workloads(threads));
    Suite {
        name: "sweep",
        method: "Time per item on a fixed pool, beside the same job through its handle, on a pool \
                 from a set, on a fork-join pool, and at 1% of the size. Priorities are random and \
                 all queued at once, as are the tasks of `invoke-any`. `cancel` goes oldest first; \
                 tokio's time runs until the aborted tasks have left its queue. `stats` is a task \
                 and a reading of the growing queue, with more readings while it drains. \
                 `create-drop` is the time per thread to make a pool, occupy every thread and drop \
                 it; threadpool and rayon do not wait for their threads to end. `lookup` finds each \
                 pool of a set by name. A `scope` is flat, and rayon spawns in all of them. \
                 `join-from-outside` uses the global pools.",
        workloads,
    }
}

/// A sampler for a `job` of this many items, which times itself.
fn per_item(items: u64, mut job: impl FnMut() -> Duration) -> impl FnMut() -> Sample {
    let mut batch = Batch::default();
    move || {
        let mut sample = batch.time_with(|size| (0..size).map(|_| job()).sum());
        sample.readings[0].1 /= items as f64;
        sample
    }
}

/// The queue that `call` needs, and its name in a pool set's file.
fn queue_for(call: Call) -> (Queue, &'static str) {
    match call {
        Call::Priorities => (Queue::Priority, "priority"),
        _ => (Queue::Unbounded, "fifo"),
    }
}

fn pool_for(call: Call, threads: usize) -> ThreadPoolExecutor {
    let builder = ThreadPoolExecutor::builder()
        .core_size(threads)
        .max_size(threads);
    builder
        .queue(queue_for(call).0)
        .build()
        .expect("the settings are valid")
}

fn calling(
    call: Call,
    pool: impl Executor + Sync,
    threads: usize,
    items: u64,
) -> impl FnMut() -> Sample {
    per_item(items, move || call.time(&pool, threads, items))
}

/// `call` by every way to reach a pool.
fn routes(name: &str, call: Call, threads: usize, items: u64) -> Workload {
    let workload = Workload::new(format!("{name}-{}", short(items)))
        .contestant(POOLWORKS, move || {
            calling(call, pool_for(call, threads), threads, items)
        })
        .contestant("poolworks, handle", move || {
            let pool = pool_for(call, threads);
            per_item(items, move || call.time(&pool.handle(), threads, items))
        })
        .contestant("poolworks, set", move || {
            let pools = set(&format!(
                "pools: {{ p: {{ type: custom, core_size: {threads}, max_size: {threads}, \
                 queue: {}, queue_capacity: unbounded }} }}",
                queue_for(call).1
            ));
            per_item(items, move || {
                call.time(
                    &pools.executor("p").expect("it is declared"),
                    threads,
                    items,
                )
            })
        });
    match call {
        Call::Priorities => workload,
        _ => workload.contestant(FORK_JOIN, move || {
            calling(call, ForkJoinPool::new(threads), threads, items)
        }),
    }
}

/// [`routes`], beside a smaller job.
fn growing(name: &str, call: Call, threads: usize, items: u64) -> Workload {
    routes(name, call, threads, items)
        .contestant(SMALL, move || {
            calling(call, pool_for(call, threads), threads, items / 100)
        })
        .must_reach(Target::within(GROWTH, SMALL))
}

fn beside_tokio(
    workload: Workload,
    threads: usize,
    items: u64,
    job: fn(&Tokio, usize, u64) -> Duration,
) -> Workload {
    workload
        .contestant(Tokio::NAME, move || {
            let pool = Tokio::start(threads);
            per_item(items, move || job(&pool, threads, items))
        })
        .must_reach(Target::times_best_peer(1.0))
}

/// Adds peers that run a detached `task` for each item.
fn beside_peers<T: FnOnce() + Send + 'static>(
    workload: Workload,
    threads: usize,
    producers: u64,
    task: impl Fn(u64) -> T + Copy + Sync + 'static,
) -> Workload {
    fn flooding<T: FnOnce() + Send + 'static>(
        pool: impl Pool,
        producers: u64,
        task: impl Fn(u64) -> T + Sync,
    ) -> impl FnMut() -> Sample {
        move || flood(producers, ITEMS, |id| pool.run(task(id)))
    }
    workload
        .contestant(Threadpool::NAME, move || {
            flooding(Threadpool::start(threads), producers, task)
        })
        .contestant(ChannelExecutors::NAME, move || {
            flooding(ChannelExecutors::start(threads), producers, task)
        })
        .contestant(Rayon::NAME, move || {
            flooding(Rayon::start(threads), producers, task)
        })
        .must_reach(Target::times_best_peer(1.0))
}

fn cancelling(threads: usize) -> Workload {
    const QUEUED: u64 = 1_000_000;
    let workload = growing("cancel", Call::Cancel, threads, QUEUED).pace(Pace::Slow);
    beside_tokio(workload, threads, QUEUED, abort_each)
}

fn lifetime(threads: usize) -> Workload {
    fn peer<P: Pool>(threads: usize) -> impl FnMut() -> Sample {
        living(threads, P::start, |pool, task| pool.run(task))
    }
    fn living<P>(
        threads: usize,
        start: impl Fn(usize) -> P,
        run: impl Fn(&P, Box<dyn FnOnce() + Send>),
    ) -> impl FnMut() -> Sample {
        per_item(threads as u64, move || {
            timed(|| {
                let pool = start(threads);
                drop(Blockade::new(threads, |task| run(&pool, task)));
            })
        })
    }
    Workload::new(format!("create-drop-{threads}"))
        .contestant(POOLWORKS, move || peer::<Fixed>(threads))
        .contestant(FORK_JOIN, move || {
            living(threads, ForkJoinPool::new, |pool, task| {
                pool.execute(task).expect("the pool is running");
            })
        })
        .contestant(Tokio::NAME, move || peer::<Tokio>(threads))
        .contestant(Threadpool::NAME, move || peer::<Threadpool>(threads))
        .contestant(Rayon::NAME, move || peer::<Rayon>(threads))
        .must_reach(Target::times(1.0, &[Tokio::NAME]))
}

fn lookup() -> Workload {
    let contestant = |size: u64| {
        move || {
            let names: Vec<_> = (0..size).map(|n| format!("pool-{n}")).collect();
            let lines = names
                .iter()
                .map(|name| format!("  {name}: {{ type: cpu }}\n"));
            let pools = set(&format!("pools:\n{}", lines.collect::<String>()));
            per_item(size, move || {
                timed(|| assert!(names.iter().all(|name| pools.executor(name).is_ok())))
            })
        }
    };
    Workload::new("lookup-1k")
        .contestant(POOLWORKS, contestant(1000))
        .contestant(SMALL, contestant(10))
        .must_reach(Target::within(GROWTH, SMALL))
}
