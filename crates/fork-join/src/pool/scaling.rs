//! Counts that must not grow too fast with the pool. `--nocapture` prints them.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use poolworks_core::ExecutorService;

use crate::steal::LocalQueue;
use crate::{ForkJoinPool, block_in_place, par};

/// Runs loops of 1 µs items, and returns the queues that were read for each round of a search.
fn queues_per_round(workers: usize) -> f64 {
    let (pool, all) = (ForkJoinPool::new(workers), std::sync::Barrier::new(workers));
    pool.invoke(|| par::for_each(0..workers, |_| _ = block_in_place(|| all.wait())));
    let queues = &pool.engine.queues;
    let counts = || {
        assert!(pool.wait_idle(Duration::MAX));
        let rounds = queues
            .all()
            .map(LocalQueue::rounds)
            .map(|rounds| rounds.get());
        let stats = pool.stats();
        [
            queues.reads.load(Relaxed),
            rounds.sum(),
            stats.barriers,
            stats.steals,
        ]
    };
    let before = counts();
    let item = |n: u64| {
        (0..if cfg!(debug_assertions) { 50 } else { 1000 }).fold(n, |a, b| black_box(a ^ b))
    };
    for _ in 0..100 {
        pool.invoke(|| par::for_each(0..2000, |n| _ = item(n)));
    }
    let after = counts();
    let [reads, rounds, barriers, steals] =
        [0, 1, 2, 3].map(|i| (after[i] - before[i]).max(1) as f64);
    println!(
        "{workers} workers: {:.1} queues read per round, {:.0} per steal, {:.2} barriers per steal",
        reads / rounds,
        reads / steals,
        barriers / steals
    );
    reads / rounds
}

#[test]
fn a_search_reads_no_more_than_in_proportion_to_the_pool() {
    let (small, large) = (queues_per_round(8), queues_per_round(64));
    // In proportion is 8 times, and quadratic 64. The rest is room for noise.
    assert!(large < small * 24.0, "{small} and {large}");
}
