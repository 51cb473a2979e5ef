//! Several jobs on one fork-join pool, beside rayon.

mod large;
mod scenes;
mod servers;

use std::time::Duration;

use super::join::runtimes::{Poolworks, Rayon, Runtime};
use super::work::{short, timed};
use crate::harness::{Pace, Sample, Shared, Suite, Target, Workload, shared};
use large::{Kind, LargeJob, Shape};
use scenes::{AtOnce, IN_FLIGHT, Interrupted, Latency, ParkedJoiners, Scene, Waiting};
use servers::{Call, Server};

const RAYON: &[&str] = &[Rayon::NAME];

pub fn suite(threads: usize) -> Suite {
    let kinds = kinds(&[
        (Shape::Loop, &[20, 1_000_000]),
        (Shape::Recursion, &[20, 1_000_000]),
        (Shape::Scope, &[1_000, 1_000_000]),
        (Shape::Sort, &[20, 200]),
    ]);
    let mut workloads = beside_large_jobs(threads, &kinds);
    for shape in [Shape::Loop, Shape::Recursion] {
        let kind = Kind(shape, Duration::from_micros(10));
        workloads.extend([2, 4, 8].map(|jobs| at_once(threads, kind, jobs)));
    }
    workloads.push(
        race(
            "behind-parked-joiners",
            threads,
            &shared(ParkedJoiners::new),
        )
        .must_reach(Target::times(0.9, RAYON)),
    );
    workloads.extend(Call::BOTH.map(|call| in_flight(threads, call, 100_000)));
    Suite {
        name: "sharing",
        method: "A large job is named for the time of one leaf, or of one comparison in a sort. \
                 `start` is the median wait of nine small jobs that arrive in the first quarter of \
                 a large one of 300 ms. `loss` is the time of a job of 50 ms while a client sends \
                 one of 100 µs every 2 ms, less each thread's share of their CPU time. `at-once` is \
                 the time for so many jobs of 10 ms. `behind-parked-joiners` is the time for 40 \
                 tasks of 0.5 ms while a loop waits for one blocked item. `in-flight` counts the \
                 unfinished items of a loop in which each waits for another pool; with `invoke`, \
                 rayon overflows its stack there. rayon's `submit` is `spawn` and a channel.",
        workloads,
    }
}

pub fn fine(threads: usize) -> Suite {
    const LEAVES: &[u64] = &[200, 2_000, 10_000, 50_000, 250_000];
    let kinds = kinds(&[
        (Shape::Loop, LEAVES),
        (Shape::Recursion, LEAVES),
        (Shape::Scope, &LEAVES[1..]),
        (Shape::Sort, &[60, 1_000, 5_000]),
    ]);
    let mut workloads = beside_large_jobs(threads, &kinds);
    for items in [1_000, 10_000] {
        workloads.extend(Call::BOTH.map(|call| in_flight(threads, call, items)));
    }
    Suite {
        name: "fine-sharing",
        method: "The sharing suite with other leaves, and shorter loops.",
        workloads,
    }
}

/// Each shape with each of its leaves, in nanoseconds.
fn kinds(shapes: &[(Shape, &[u64])]) -> Vec<Kind> {
    let kinds = shapes.iter().flat_map(|&(shape, leaves)| {
        leaves
            .iter()
            .map(move |&leaf| Kind(shape, Duration::from_nanos(leaf)))
    });
    kinds.collect()
}

fn beside_large_jobs(threads: usize, kinds: &[Kind]) -> Vec<Workload> {
    let starts = kinds
        .iter()
        .flat_map(|&kind| Call::BOTH.map(|call| start(threads, kind, call)));
    starts
        .chain(kinds.iter().map(|&kind| loss(threads, kind)))
        .collect()
}

fn start(threads: usize, kind: Kind, call: Call) -> Workload {
    let large = move || LargeJob::new(kind, threads, Duration::from_millis(300));
    let name = format!("start-{}-beside-{}", call.name(), kind.name());
    race(&name, threads, &shared(move || Latency(large(), call)))
        .pace(Pace::Slow)
        .must_reach(Target::at_most(2e6))
        .must_reach(Target::times(100.0, RAYON))
}

fn loss(threads: usize, kind: Kind) -> Workload {
    let large = move || LargeJob::new(kind, threads, Duration::from_millis(50));
    let scene = shared(move || Interrupted::new(large()));
    let workload = race(&format!("loss-{}", kind.name()), threads, &scene);
    beside_itself(workload, "poolworks, alone", threads, move |pool| {
        scene.large.run(pool)
    })
}

fn at_once(threads: usize, kind: Kind, jobs: u64) -> Workload {
    let job = move || LargeJob::new(kind, threads, Duration::from_millis(10));
    let scene = shared(move || AtOnce(job(), jobs));
    let workload = race(&format!("at-once-{jobs}-{}", kind.name()), threads, &scene);
    beside_itself(
        workload,
        "poolworks, one after another",
        threads,
        move |pool| {
            (0..jobs).for_each(|_| scene.0.run(pool));
        },
    )
}

fn in_flight(threads: usize, call: Call, items: u64) -> Workload {
    let name = format!("in-flight-{}-{}", short(items), call.name());
    let scene = shared(move || Waiting { items, call });
    let workload = match call {
        // rayon starts more items on top of one that waits in `install`, until its stack overflows.
        Call::Invoke => enter::<Poolworks>(Workload::new(name), threads, scene),
        Call::Submit => race(&name, threads, &scene),
    };
    workload
        .pace(Pace::Exact)
        .must_reach(Target::at_most(2.0 * threads as f64).on(IN_FLIGHT))
}

fn race(name: &str, threads: usize, scene: &Shared<impl Scene>) -> Workload {
    let workload = Workload::new(name).pace(Pace::Light);
    let workload = enter::<Poolworks>(workload, threads, scene.clone());
    enter::<Rayon>(workload, threads, scene.clone())
}

fn enter<S: Server>(workload: Workload, threads: usize, scene: Shared<impl Scene>) -> Workload {
    workload.contestant(S::NAME, move || {
        let (pool, scene) = (S::new(threads), scene.clone());
        move || scene.play(&pool, threads)
    })
}

/// Adds the same work on a pool that is not shared, and allows sharing a tenth more.
fn beside_itself(
    workload: Workload,
    name: &'static str,
    threads: usize,
    work: impl Fn(&Poolworks) + Clone + 'static,
) -> Workload {
    workload
        .contestant(name, move || {
            let (pool, work) = (Poolworks::new(threads), work.clone());
            move || Sample::time(timed(|| work(&pool)), 1)
        })
        .must_reach(Target::within(1.1, name))
}
