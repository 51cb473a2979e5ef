//! Seeded trees that mix every way to fork and wait, checked against a sequential walk.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use fastrand::Rng;
use poolworks::prelude::*;
use poolworks::{block_in_place, invoke_all, join, scope};
use poolworks_testkit::{PATIENCE, Tally, Token, quiet_panic, watchdog};

use crate::{dawdle, reporting_pool};

#[derive(Clone)]
struct Forest {
    pools: [ForkJoinHandle; 2],
    /// One leaf in this many panics.
    panic_rate: u64,
    live: Tally,
    panics: Tally,
}

/// A node's way of running its children, and their seeds. A leaf has none.
fn shape(seed: u64, depth: u32) -> (u32, Vec<u64>) {
    let mut random = Rng::with_seed(seed);
    let width = if depth == 0 { 0 } else { random.usize(1..5) };
    (
        random.u32(0..12),
        (0..width).map(|_| random.u64(..)).collect(),
    )
}

/// The sum of the leaves, or `None` if one panics.
fn expected(seed: u64, depth: u32, panic_rate: u64) -> Option<u64> {
    match shape(seed, depth).1 {
        leaf if leaf.is_empty() => (!seed.is_multiple_of(panic_rate)).then_some(seed % 1000),
        seeds => seeds
            .into_iter()
            .map(|seed| expected(seed, depth - 1, panic_rate))
            .sum(),
    }
}

impl Forest {
    fn walk(&self, seed: u64, depth: u32) -> (u64, Token) {
        let (way, seeds) = shape(seed, depth);
        if seeds.is_empty() && seed.is_multiple_of(self.panic_rate) {
            self.panics.add();
            quiet_panic("leaf");
        }
        if seed.is_multiple_of(7) {
            dawdle();
        }
        let sum = if seeds.is_empty() {
            seed % 1000
        } else {
            self.sum(way, &seeds, depth - 1)
        };
        (sum, self.live.token())
    }

    fn sum(&self, way: u32, seeds: &[u64], depth: u32) -> u64 {
        let child = |&seed: &u64| {
            let capture = self.live.token();
            move || (self.walk(seed, depth), capture).0
        };
        let pool = &self.pools[seeds.len() % 2];
        match (way, seeds) {
            (0..4, [only]) => child(only)().0,
            (0..4, [first, rest @ ..]) => {
                let (first, rest) = join(child(first), || self.sum(0, rest, depth));
                first.0 + rest
            }
            (4 | 5, _) => {
                let total = Mutex::new(0);
                let add = |sum| *total.lock().unwrap() += sum;
                scope(|s| {
                    seeds
                        .iter()
                        .map(child)
                        .for_each(|task| s.spawn(|_| add(task().0)))
                });
                total.into_inner().unwrap()
            }
            (6, _) => invoke_all(seeds.iter().map(child))
                .iter()
                .map(|value| value.0)
                .sum(),
            (7, _) => pool.scope(|s| {
                let forks: Vec<_> = seeds.iter().map(|seed| s.fork(child(seed))).collect();
                std::mem::forget(s.fork(|| self.live.token()));
                let joiner = s.fork(|| forks.into_iter().map(|fork| fork.join().0).sum::<u64>());
                joiner.join()
            }),
            (8, _) => block_in_place(|| self.sum(0, seeds, depth)),
            (9, _) => pool.invoke(|| self.sum(4, seeds, depth)),
            _ => {
                let (forest, seeds, token) = (self.clone(), seeds.to_vec(), self.live.token());
                pool.submit(move || drop(token)).unwrap().cancel();
                let task = pool.submit(move || forest.sum(6, &seeds, depth)).unwrap();
                task.join()
                    .unwrap_or_else(|error| error.into_panic().unwrap().resume())
            }
        }
    }
}

#[test]
fn random_trees_match_the_sequential_result_and_lose_nothing() {
    watchdog(|| {
        for seed in 0..300 {
            let size = [1, 2, 3, 8][seed as usize % 4];
            let ((first, reports), (second, more_reports)) =
                (reporting_pool(size), reporting_pool(2));
            let forest = Forest {
                pools: [first.handle(), second.handle()],
                panic_rate: if seed % 3 == 0 { 60 } else { u64::MAX },
                live: Tally::new(),
                panics: Tally::new(),
            };
            let run = || first.invoke(|| forest.walk(seed, 6).0);
            let sum = catch_unwind(AssertUnwindSafe(run)).ok();
            assert_eq!(sum, expected(seed, 6, forest.panic_rate), "seed {seed}");
            assert!(first.wait_idle(PATIENCE) && second.wait_idle(PATIENCE));
            assert_eq!(forest.live.get(), 0, "seed {seed}");
            let reported = reports.lock().unwrap().len() + more_reports.lock().unwrap().len();
            assert_eq!(
                reported + usize::from(sum.is_none()),
                forest.panics.get(),
                "seed {seed}"
            );
        }
    });
}
