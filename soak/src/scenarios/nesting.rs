//! Tasks that submit to their own pool, and wait for it (guarantee 4).

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use poolworks::prelude::*;

use super::{AnyPool, Count};

/// The most tasks in a [`chain_of_joins`].
pub static LONGEST_CHAIN: AtomicUsize = AtomicUsize::new(0);

/// Runs `body`, and checks that it is not on top of another such call.
fn unnested(body: impl FnOnce()) {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    assert!(!IS_INSIDE.replace(true), "`Block` ran a task inline");
    body();
    IS_INSIDE.set(false);
}

/// Tasks that submit their own next step to a queue that they keep full.
pub fn resubmission(rng: &mut Rng) {
    fn step(pool: ExecutorHandle, left: usize, blocks: bool, steps: Count) {
        let _ballast = black_box([0_u8; 2048]);
        steps.add();
        let resubmit = || {
            _ = pool.try_execute(|| ());
            let inside = pool.clone();
            let next = move || step(inside, left - 1, blocks, steps);
            pool.execute(next).expect("the policy refuses nothing");
        };
        match left {
            1 => {}
            _ if blocks => unnested(resubmit),
            _ => resubmit(),
        }
    }
    let (size, capacity, blocks) = (rng.usize(1..4), rng.usize(1..4), rng.bool());
    let policy = [Rejection::CallerRuns, Rejection::Block][usize::from(blocks)].clone();
    let (pool, steps) = (
        AnyPool::bounded(rng, size, capacity, policy),
        Count::default(),
    );
    let (chains, length) = (rng.usize(1..4), rng.usize(1..2000));
    for _ in 0..chains {
        step(pool.clone(), length, blocks, steps.clone());
    }
    assert!(pool.wait_idle(Duration::MAX));
    assert_eq!(steps.get(), chains * length);
}

/// More tasks that each join the next than one stack holds, so that other threads stand in.
pub fn chain_of_joins(rng: &mut Rng) {
    fn link(pool: ExecutorHandle, left: usize) -> usize {
        let _ballast = black_box([0_u8; 2048]);
        if left == 0 {
            return 0;
        }
        let inside = pool.clone();
        let next = pool.submit(move || link(inside, left - 1));
        next.unwrap().join().unwrap() + 1
    }
    let (started, stopped) = (Count::default(), Count::default());
    let (start, stop) = (started.clone(), stopped.clone());
    let hooks = Hooks::new().on_thread_start(move || start.add());
    let stack_size = (128 << 10) << rng.u8(..4);
    let pool = AnyPool::unbounded(rng, hooks.on_thread_stop(move || stop.add()), stack_size);
    let length = rng.usize(..=LONGEST_CHAIN.load(Relaxed));
    assert_eq!(link(pool.clone(), length), length);
    drop(pool);
    assert_eq!(started.get(), stopped.get(), "a thread outlived its pool");
}

/// A tree of tasks that all produce tasks, under `Block`.
pub fn blocked_producers(rng: &mut Rng) {
    fn produce(pool: &ExecutorHandle, depth: u32, fan_out: usize, leaves: &Count) {
        if depth == 0 {
            return leaves.add();
        }
        for _ in 0..fan_out {
            let (inside, leaves) = (pool.clone(), leaves.clone());
            let child = move || unnested(|| produce(&inside, depth - 1, fan_out, &leaves));
            pool.execute(child).expect("the policy refuses nothing");
        }
    }
    let (size, capacity) = (rng.usize(1..5), rng.usize(1..8));
    let pool = match rng.u8(..4) {
        0 => AnyPool::threads(size, Queue::Synchronous, Rejection::Block),
        _ => AnyPool::bounded(rng, size, capacity, Rejection::Block),
    };
    let (depth, fan_out, leaves) = (rng.u32(2..5), rng.usize(2..6), Count::default());
    produce(&pool, depth, fan_out, &leaves);
    assert!(pool.wait_idle(Duration::MAX));
    assert_eq!(leaves.get(), fan_out.pow(depth));
}
