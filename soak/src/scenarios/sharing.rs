//! Jobs that share a fork-join pool, and wait in it (guarantees 5, 6 and 11).

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use poolworks::prelude::*;
use poolworks::{join, par};

use super::{AnyPool, build};

fn builder(rng: &mut Rng, least_parallelism: usize) -> ForkJoinBuilder {
    let builder = ForkJoinPool::builder().parallelism(rng.usize(least_parallelism..5));
    builder.workers_only(rng.bool())
}

/// Takes a moment and says `true`, until the small jobs have ended.
type Leaf<'a> = &'a (dyn Fn() -> bool + Sync);

/// Runs small jobs of each kind once `large` has started, and checks that they end first.
fn beside(rng: &mut Rng, large: impl FnOnce(Leaf) + Send) {
    let pool = build!(builder(rng, 2));
    let (leaves, goes_on) = (AtomicUsize::new(0), AtomicBool::new(true));
    let leaf = || {
        let goes_on = goes_on.load(Relaxed);
        if goes_on {
            leaves.fetch_add(1, Relaxed);
            thread::sleep(Duration::from_micros(200));
        }
        goes_on
    };
    thread::scope(|threads| {
        threads.spawn(|| {
            pool.invoke(|| large(&leaf));
            assert!(!goes_on.load(Relaxed), "small jobs waited for a large one");
        });
        for number in 0..rng.usize(1..12) {
            let seen = leaves.load(Relaxed);
            while leaves.load(Relaxed) < seen + 4 {
                thread::sleep(Duration::from_micros(100));
            }
            let answer = match rng.u8(..3) {
                0 => pool.invoke(|| join(|| number, || ()).0),
                1 => pool.submit(move || number).unwrap().join().unwrap(),
                _ => pool.scope(|scope| scope.fork(move || number).join()),
            };
            assert_eq!(answer, number);
        }
        goes_on.store(false, Relaxed);
    });
}

pub fn small_beside_large(rng: &mut Rng) {
    fn descend(depth: u32, leaf: Leaf) {
        if leaf() && depth > 0 {
            join(|| descend(depth - 1, leaf), || descend(depth - 1, leaf));
        }
    }
    fn respawn<'scope>(scope: &'scope Scope<'scope, '_>, leaf: Leaf<'scope>) {
        if leaf() {
            scope.spawn(move |scope| respawn(scope, leaf));
        }
    }
    let shape = rng.u8(..3);
    beside(rng, |leaf| match shape {
        0 => _ = par::find_any(0..u64::MAX, |_| !leaf()),
        1 => descend(50, leaf),
        _ => poolworks::scope(|scope| (0..8).for_each(|_| respawn(scope, leaf))),
    });
}

pub fn small_beside_sort(rng: &mut Rng) {
    let (count, is_stable) = (rng.u32(20_000..40_000), rng.bool());
    let mut numbers = Vec::from_iter(0..count);
    rng.shuffle(&mut numbers);
    beside(rng, |leaf| {
        let compare = |a: &u32, b: &u32| {
            leaf();
            a.cmp(b)
        };
        match is_stable {
            true => par::sort_by(&mut numbers, compare),
            false => par::sort_unstable_by(&mut numbers, compare),
        }
    });
    assert!(numbers.into_iter().eq(0..count));
}

/// A loop whose items each wait in the library starts few of them at once.
pub fn waits_in_a_loop(rng: &mut Rng) {
    /// A job that has twice its parallelism gets another thread only by standing still for so long.
    const STALL: Duration = Duration::from_millis(250);
    let (pool, other) = (
        build!(builder(rng, 1)),
        AnyPool::bounded(rng, 1, 2, Rejection::Block),
    );
    let (other, third) = (&*other, build!(builder(rng, 1)));
    let (way, in_flight, start) = (rng.u8(..4), AtomicUsize::new(0), Instant::now());
    let moment = Duration::from_micros(50);
    let nap = move || thread::sleep(moment);
    let item = |_| {
        let count = in_flight.fetch_add(1, Relaxed) + 1;
        let stalls = start.elapsed().div_duration_f64(STALL) as usize;
        assert!(
            count <= 2 * pool.parallelism() + stalls,
            "{count} items in flight"
        );
        match way {
            0 => other.submit(nap).unwrap().join().unwrap(),
            1 => other.execute(nap).unwrap(),
            2 => third.invoke(nap),
            _ => poolworks::sleep(moment).unwrap(),
        }
        in_flight.fetch_sub(1, Relaxed);
    };
    let items = rng.usize(..300);
    pool.invoke(|| par::for_each(0..items, item));
}

/// Pools that call each other end, with however few spares.
pub fn calls_between_pools(rng: &mut Rng) {
    let [a, b] = [(); 2].map(|()| build!(builder(rng, 1).max_spares(rng.usize(..3))));
    let (items, submits) = (rng.usize(1..8), rng.bool());
    let there_and_back = |a: &ForkJoinPool, b: &ForkJoinPool| {
        let back = || match submits {
            true => a.submit(|| 1).unwrap().join().unwrap(),
            false => a.invoke(|| 1),
        };
        let sum: usize = a.invoke(|| par::sum(0..items, |_| b.invoke(back)));
        assert_eq!(sum, items);
    };
    thread::scope(|threads| {
        if rng.bool() {
            threads.spawn(|| there_and_back(&b, &a));
        }
        there_and_back(&a, &b);
    });
}

/// The items of a loop hold a lock while they join a task of the same pool.
pub fn lock_across_join(rng: &mut Rng) {
    let (pool, total, items) = (build!(builder(rng, 1)), Mutex::new(0), rng.usize(1..12));
    let add = |_| {
        let mut total = total.lock().unwrap();
        *total += pool.submit(|| 1).unwrap().join().unwrap();
    };
    pool.invoke(|| par::for_each(0..items, add));
    assert_eq!(*total.lock().unwrap(), items);
}

/// No caller runs any of the work, even while the workers are busy with that of the others.
pub fn workers_only(rng: &mut Rng) {
    let pool = build!(builder(rng, 1).workers_only(true));
    let call = |mut rng: Rng| {
        let caller = thread::current().id();
        let check = move || assert_ne!(thread::current().id(), caller, "work ran on its caller");
        for _ in 0..20 {
            match rng.u8(..5) {
                0 => pool.invoke(check),
                1 => pool.scope(|scope| scope.spawn(move |_| check())),
                2 => pool.scope(|scope| scope.fork(check).join()),
                3 => pool.scope(|_| _ = join(check, check)),
                _ => pool.scope(|_| par::for_each(0..50, |_| check())),
            }
        }
    };
    thread::scope(|threads| {
        for _ in 0..rng.u8(1..6) {
            let rng = rng.fork();
            threads.spawn(|| call(rng));
        }
    });
}

/// One loop, run again and again. Its items are mostly instant, and now and then each waits for all
/// the others, so nothing that it has learnt of their cost may keep them on one thread.
pub fn changing_loop(rng: &mut Rng) {
    let pool = build!(builder(rng, 2));
    let (items, stays_inside) = (pool.parallelism(), rng.bool());
    let all = Barrier::new(items);
    let run = |blocks: bool| par::for_each(0..items, |_| _ = blocks && all.wait().is_leader());
    let plan = Vec::from_iter((0..rng.usize(..300)).map(|_| rng.u8(..30) == 0));
    match stays_inside {
        true => pool.invoke(|| plan.into_iter().for_each(run)),
        false => (plan.into_iter()).for_each(|blocks| pool.invoke(|| run(blocks))),
    }
}
