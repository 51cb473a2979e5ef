//! What a pool set costs, and what separate pools gain.

use std::hint::black_box;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use poolworks::prelude::{
    Executor, ExecutorService, ForkJoinPool, PoolSet, PoolSetConfig, Queue, ThreadPoolExecutor,
};

use super::executor::jobs::{TINY_TASKS, flood_executor};
use super::work::{churn, steps_for};
use crate::harness::{
    Batch, Metric, POOLWORKS, Pace, Sample, Suite, Target, Unit, Workload, quantile,
};

const BARE: &str = "bare pool";
const SHARED: &str = "one shared pool";
const SMALL: &str = "100 pools";
const P99_DELAY: Metric = Metric::new("p99 start delay", Unit::Nanoseconds);

pub fn suite(threads: usize) -> Suite {
    let mut workloads = Vec::new();
    for producers in [1, 4] {
        let fixed = format!("type: fixed, size: {threads}, queue_capacity: {TINY_TASKS}");
        workloads.push(measured("fixed", fixed, producers, move || {
            let builder = ThreadPoolExecutor::builder()
                .core_size(threads)
                .max_size(threads);
            builder
                .queue(Queue::Bounded(TINY_TASKS as usize))
                .build()
                .expect("the settings are valid")
        }));
        let fork_join = format!("type: fork-join, size: {threads}");
        workloads.push(measured("fork-join", fork_join, producers, move || {
            ForkJoinPool::new(threads)
        }));
    }
    workloads.extend([isolation(threads), loading()]);
    Suite {
        name: "pool-set",
        method: "`measured` is the time per tiny task on a pool from a set, with its histograms and \
                 the watchdog on, beside the same pool built in code with neither. `io-delay` is \
                 the time until an IO task starts, one every 2 ms, behind a backlog of 1 ms \
                 computations: on an `io` pool beside a `cpu` pool, and on one pool with as many \
                 threads as both. `load` is the time per pool to read, build and drop a set of \
                 1,000 pools, beside one of 100.",
        workloads,
    }
}

pub(super) fn set(yaml: &str) -> PoolSet {
    PoolSet::new(PoolSetConfig::from_yaml(yaml).expect("the file is valid"))
        .expect("the set builds")
}

fn measured<P: Executor + Sync + 'static>(
    kind: &str,
    settings: String,
    producers: u64,
    bare: impl Fn() -> P + 'static,
) -> Workload {
    Workload::new(format!("measured-{kind}-{producers}p"))
        .contestant(POOLWORKS, move || {
            let pools = set(&format!("watchdog: true\npools: {{ p: {{ {settings} }} }}"));
            move || {
                flood_executor(
                    &pools.executor("p").expect("it is declared"),
                    producers,
                    TINY_TASKS,
                )
            }
        })
        .contestant(BARE, move || {
            let pool = bare();
            move || flood_executor(&pool, producers, TINY_TASKS)
        })
        .must_reach(Target::within(1.11, BARE)) // 90% of its rate
}

fn isolation(threads: usize) -> Workload {
    let contestant = |pools: String, cpu: &'static str, io: &'static str| {
        move || {
            let pools = set(&format!("cpus: {threads}\npools: {{ {pools} }}"));
            let steps = steps_for(Duration::from_millis(1));
            move || {
                let pool = |name| pools.executor(name).expect("it is declared");
                io_delay(&pool(cpu), &pool(io), 64 * threads, steps)
            }
        }
    };
    Workload::new("io-delay")
        .contestant(
            POOLWORKS,
            contestant("cpu: { type: cpu }, io: { type: io }".into(), "cpu", "io"),
        )
        .contestant(
            SHARED,
            contestant(
                "both: { type: fixed, size: 3 * cpus + 1 }".into(),
                "both",
                "both",
            ),
        )
        .pace(Pace::Slow)
        .must_reach(Target::times(10.0, &[SHARED]).on(P99_DELAY))
}

/// Keeps `backlog` computations waiting on `cpu` while it sends short blocking tasks to `io`.
fn io_delay(cpu: &impl Executor, io: &impl Executor, backlog: usize, steps: u64) -> Sample {
    const IO_TASKS: usize = 300;
    let (started, delays) = channel();
    for _ in 0..IO_TASKS {
        for _ in cpu.stats().queued..backlog {
            cpu.execute(move || _ = black_box(churn(1, steps)))
                .expect("there is room");
        }
        thread::sleep(Duration::from_millis(2));
        let (started, submitted) = (started.clone(), Instant::now());
        let task = move || {
            started
                .send(submitted.elapsed().as_nanos() as f64)
                .expect("the sampler waits");
            thread::sleep(Duration::from_micros(200));
        };
        io.execute(task).expect("there is room");
    }
    let mut delays: Vec<_> = delays.iter().take(IO_TASKS).collect();
    assert!(cpu.wait_idle(Duration::from_secs(60)));
    Sample::of(P99_DELAY, quantile(&mut delays, 0.99))
}

fn loading() -> Workload {
    let contestant = |pools: usize| {
        move || {
            let types = [
                "cpu",
                "io, size: cpus * 4",
                "cached",
                "scheduled",
                "fork-join",
            ];
            let line = |n: usize| format!("  pool-{n}: {{ type: {} }}\n", types[n % types.len()]);
            let yaml = format!("pools:\n{}", (0..pools).map(line).collect::<String>());
            let mut batch = Batch::default();
            move || {
                let mut sample =
                    batch.time(|| assert_eq!(set(&yaml).config().pools().len(), pools));
                sample.readings[0].1 /= pools as f64;
                sample
            }
        }
    };
    Workload::new("load-1k")
        .contestant(POOLWORKS, contestant(1000))
        .contestant(SMALL, contestant(100))
        .must_reach(Target::within(1.25, SMALL))
}
