//! A pool set whose file is rewritten at random.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use poolworks::prelude::*;

use crate::panics;
use crate::pools::{Books, Kind, Pool, size};
use crate::resources::Token;

/// The pools that every version of the file has, in the shutdown order.
pub const LASTING: [&str; 3] = ["set-timers", "set-custom", "set-compute"];

/// A pool that reloads add and remove.
const PASSING: &str = "set-passing";

fn config(rng: &mut Rng, width: usize) -> PoolSetConfig {
    let [timers, max, compute, passing] = [(); 4].map(|()| size(rng, width));
    let (core, capacity) = (rng.usize(..=max), rng.usize(1..20));
    let policies = ["abort", "caller-runs", "discard", "discard-oldest", "block"];
    let (policy, watchdog) = (policies[rng.usize(..5)], rng.bool());
    let compute_capacity = ["unbounded", "1", "8"][rng.usize(..3)];
    let mut text = format!(
        "watchdog: {watchdog}
pools:
  set-timers: {{ type: scheduled, size: {timers} }}
  set-compute:
    type: fork-join
    size: {compute}
    queue_capacity: {compute_capacity}
    rejection: {policy}
  set-custom:
    type: custom
    core_size: {core}
    max_size: {max}
    keep_alive: 1ms
    queue_capacity: {capacity}
    rejection: {policy}
"
    );
    if rng.bool() {
        writeln!(text, "  {PASSING}: {{ type: fixed, size: {passing} }}").unwrap();
    }
    writeln!(text, "shutdown_order: [{}]", LASTING.join(", ")).unwrap();
    text.parse().expect("the file is valid")
}

/// The set, and its lasting pools with ranks from `first_rank`.
pub fn build(rng: &mut Rng, first_rank: usize, width: usize) -> (PoolSet, Vec<Pool>) {
    let mut builder = PoolSet::builder(config(rng, width))
        .default_hooks(Hooks::new().panic_handler(panics::handle));
    let books = LASTING.map(|_| Arc::<Books>::default());
    for (name, books) in LASTING.into_iter().zip(&books) {
        let own_threads = rng.bool();
        builder = builder.hooks(name, books.hooks(rng, own_threads));
    }
    let set = builder.build().expect("the set needs no privilege");
    let pool = |((name, books), rank)| {
        let kind = (set.fork_join(name).map(Kind::ForkJoin))
            .or_else(|_| set.scheduled(name).map(Kind::Scheduled))
            .or_else(|_| set.executor(name).map(Kind::Erased));
        Pool::new(rank, kind.unwrap(), books, "in the pool set".into())
    };
    let pools = LASTING.into_iter().zip(books).zip(first_rank..);
    let pools = pools.map(pool).collect();
    (set, pools)
}

/// Reloads the set, with tasks in a pool that this may remove.
pub fn reload(set: &PoolSetHandle, rng: &mut Rng, width: usize) {
    let mut tasks = Vec::new();
    if let Ok(pool) = set.executor(PASSING) {
        let nap = || poolworks::sleep(Duration::from_micros(100)).map(|()| Token::new(0));
        tasks.extend((0..4).map(|_| pool.submit(nap).expect("the pool is open")));
    }
    let changes = set.reload(config(rng, width));
    changes.expect("only live keys have changed");
    for task in tasks {
        assert!(matches!(task.join(), Ok(Ok(_))), "a reload lost a task");
    }
}
