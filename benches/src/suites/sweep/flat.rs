//! Fork-join calls without recursion: one wide scope, and a `join` from outside any pool.

use std::hint::black_box;

use poolworks::ForkJoinPool;

use super::{GROWTH, SMALL, per_item};
use crate::harness::{Batch, POOLWORKS, Pace, Sample, Target, Workload};
use crate::suites::executor::pools::{Pool, Rayon};
use crate::suites::work::timed;

const WIDE: u64 = 1_000_000;

/// Sets each slot to its index, with a subtask for each.
type Fill = fn(&mut [u64]);

pub fn workloads(threads: usize) -> [Workload; 5] {
    [
        wide("scope-spawn-1m", threads, spawn),
        wide("scope-fork-1m", threads, |slots| fork(slots, false)),
        wide("scope-fork-newest-first-1m", threads, |slots| {
            fork(slots, true)
        }),
        wide("scope-invoke-all-1m", threads, invoke_all),
        outside_join(),
    ]
}

fn wide(name: &str, threads: usize, fill: Fill) -> Workload {
    let ours = |items| {
        move || {
            let pool = ForkJoinPool::new(threads);
            filling(items, move |slots| pool.invoke(|| fill(slots)))
        }
    };
    Workload::new(name)
        .pace(Pace::Slow)
        .contestant(POOLWORKS, ours(WIDE))
        .contestant(SMALL, ours(WIDE / 100))
        .contestant(Rayon::NAME, move || {
            let pool = Rayon::start(threads);
            filling(WIDE, move |slots| {
                pool.scope(|scope| {
                    for (slot, id) in slots.iter_mut().zip(0..) {
                        scope.spawn(move |_| *slot = id);
                    }
                });
            })
        })
        .must_reach(Target::within(GROWTH, SMALL))
        .must_reach(Target::times(1.0, &[Rayon::NAME]))
}

fn filling(items: u64, fill: impl Fn(&mut [u64])) -> impl FnMut() -> Sample {
    per_item(items, move || {
        let mut slots = vec![u64::MAX; items as usize];
        let elapsed = timed(|| fill(&mut slots));
        assert!(slots.into_iter().eq(0..items));
        elapsed
    })
}

fn spawn(slots: &mut [u64]) {
    poolworks::scope(|scope| {
        for (slot, id) in slots.iter_mut().zip(0..) {
            scope.spawn(move |_| *slot = id);
        }
    });
}

fn fork(slots: &mut [u64], newest_first: bool) {
    poolworks::scope(|scope| {
        let ids = 0..slots.len() as u64;
        let forks: Vec<_> = ids.map(|id| scope.fork(move || id)).collect();
        let pairs = slots.iter_mut().zip(forks);
        if newest_first {
            pairs.rev().for_each(|(slot, fork)| *slot = fork.join());
        } else {
            pairs.for_each(|(slot, fork)| *slot = fork.join());
        }
    });
}

fn invoke_all(slots: &mut [u64]) {
    let tasks = (0..slots.len() as u64).map(|id| move || id);
    slots.copy_from_slice(&poolworks::invoke_all(tasks));
}

fn outside_join() -> Workload {
    let contestant = |join: fn() -> (u64, u64)| {
        move || {
            let mut batch = Batch::default();
            move || batch.time(|| assert_eq!(join(), (1, 2)))
        }
    };
    Workload::new("join-from-outside")
        .contestant(
            POOLWORKS,
            contestant(|| poolworks::join(|| black_box(1), || black_box(2))),
        )
        .contestant(
            Rayon::NAME,
            contestant(|| rayon::join(|| black_box(1), || black_box(2))),
        )
        .must_reach(Target::times(1.0, &[Rayon::NAME]))
}
