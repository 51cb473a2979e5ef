//! Jobs share a pool (guarantee 11). Each large job here ends only after the small ones have run.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;

use poolworks::prelude::*;
use poolworks::{join, par};
use poolworks_testkit::{Gate, Tally, eventually, watchdog};

use crate::{Peak, dawdle, fib};

/// Runs `large` until small jobs of each kind have run beside it. It must call its argument for every
/// leaf, and stop once that says `false`.
fn small_jobs_run_beside(large: fn(&(dyn Fn() -> bool + Sync))) {
    watchdog(move || {
        for (parallelism, workers_only) in [(2, false), (2, true), (4, false)] {
            let builder = ForkJoinPool::builder().parallelism(parallelism);
            let pool = builder.workers_only(workers_only).build().unwrap();
            let (peak, goes_on) = (Peak::default(), AtomicBool::new(true));
            let leaf = || goes_on.load(Relaxed) && peak.during(|| true);
            thread::scope(|threads| {
                threads.spawn(|| pool.invoke(|| large(&leaf)));
                for round in 0..10 {
                    eventually("the pool is full", || pool.stats().active >= parallelism);
                    assert_eq!(pool.invoke(|| fib(8)), 21);
                    assert_eq!(pool.submit(move || round).unwrap().join().unwrap(), round);
                    assert_eq!(pool.scope(|scope| scope.fork(|| round).join()), round);
                }
                goes_on.store(false, Relaxed);
            });
            assert!(peak.get() <= parallelism, "{} leaves at once", peak.get());
        }
    });
}

#[test]
fn small_jobs_run_beside_a_loop() {
    small_jobs_run_beside(|leaf| _ = par::find_any(0..u64::MAX, |_| !leaf()));
}

#[test]
fn small_jobs_run_beside_a_recursion() {
    fn descend(depth: u32, leaf: &(dyn Fn() -> bool + Sync)) {
        if leaf() && depth > 0 {
            join(|| descend(depth - 1, leaf), || descend(depth - 1, leaf));
        }
    }
    small_jobs_run_beside(|leaf| descend(60, leaf));
}

#[test]
fn small_jobs_run_beside_a_scope() {
    fn chain<'scope>(scope: &'scope Scope<'scope, '_>, leaf: &'scope (dyn Fn() -> bool + Sync)) {
        if leaf() {
            scope.spawn(move |scope| chain(scope, leaf));
        }
    }
    small_jobs_run_beside(|leaf| {
        poolworks::scope(|scope| (0..16).for_each(|_| chain(scope, leaf)));
    });
}

#[test]
fn small_jobs_run_beside_threads_that_repeat_short_loops() {
    fn descend(depth: u32, leaf: &(dyn Fn() -> bool + Sync)) {
        if depth > 0 {
            join(|| descend(depth - 1, leaf), || descend(depth - 1, leaf));
        }
        while leaf() {
            par::for_each(0..2, |_| ());
        }
    }
    small_jobs_run_beside(|leaf| descend(2, leaf));
}

#[test]
fn a_sort_makes_way_long_before_a_threads_share_is_sorted() {
    watchdog(|| {
        for is_stable in [true, false] {
            let (pool, full, ran) = (ForkJoinPool::new(2), Gate::new(), Gate::new());
            let (comparisons, mut rng) = (Tally::new(), fastrand::Rng::with_seed(7));
            let mut numbers: Vec<_> = (0..1 << 19).map(|_| rng.u32(..)).collect();
            let compare = |a: &u32, b: &u32| {
                match comparisons.add() {
                    100_000 | 100_001 => full.wait(),
                    // Each thread stops here, with its permit if it has not given that up.
                    1_000_000 | 1_000_001 => ran.await_arrivals(1),
                    _ => {}
                }
                a.cmp(b)
            };
            let sort = || match is_stable {
                true => par::sort_by(&mut numbers, compare),
                false => par::sort_unstable_by(&mut numbers, compare),
            };
            thread::scope(|threads| {
                threads.spawn(|| pool.invoke(sort));
                full.await_arrivals(2);
                let ran = ran.clone();
                pool.execute(move || ran.meet(1)).unwrap();
                full.open();
            });
            assert!(numbers.is_sorted());
        }
    });
}

#[test]
fn a_parked_joiner_lends_its_permit_to_other_jobs() {
    watchdog(|| {
        let (pool, slow, tasks) = (ForkJoinPool::new(4), Gate::new(), Gate::new());
        thread::scope(|threads| {
            threads.spawn(|| pool.invoke(|| join(|| slow.await_arrivals(1), || slow.wait())));
            slow.await_arrivals(1);
            let meet = |gate: Gate| move || gate.meet(3);
            pool.invoke_all([(); 3].map(|()| meet(tasks.clone())))
                .unwrap();
            slow.open();
        });
        assert_eq!(tasks.arrivals(), 3);
    });
}

#[test]
fn waiting_jobs_start_in_order_of_arrival() {
    watchdog(|| {
        let (pool, gate) = (ForkJoinPool::new(1), Gate::new());
        let order = Arc::new(Mutex::new(Vec::new()));
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        thread::scope(|threads| {
            for number in 0..12 {
                let order = order.clone();
                let job = move || order.lock().unwrap().push(number);
                match number % 3 {
                    1 => _ = threads.spawn(|| pool.invoke(job)),
                    _ => pool.execute(job).unwrap(),
                }
                eventually("it is queued", || pool.stats().queued == number + 1);
            }
            gate.open();
        });
        drop(pool);
        assert_eq!(*order.lock().unwrap(), Vec::from_iter(0..12));
    });
}

#[test]
fn a_thread_that_paused_with_a_lock_goes_on_for_the_job_that_needs_it() {
    watchdog(|| {
        let (pool, lock, held) = (ForkJoinPool::new(2), Mutex::new(0), Gate::new());
        let came = Tally::new();
        let hold = || {
            let mut count = lock.lock().unwrap();
            held.meet(1);
            _ = par::find_any(0..u64::MAX, |_| (dawdle(), came.get() > 0).1);
            *count += 1;
        };
        thread::scope(|threads| {
            threads.spawn(|| pool.invoke(hold));
            held.await_arrivals(1);
            for _ in 0..4 {
                threads.spawn(|| pool.invoke(|| (came.add(), *lock.lock().unwrap() += 1)));
            }
        });
        assert_eq!(*lock.lock().unwrap(), 5);
    });
}

#[test]
fn equal_jobs_all_end() {
    watchdog(|| {
        let pool = ForkJoinPool::new(3);
        thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| (0..20).for_each(|_| assert_eq!(pool.invoke(|| fib(18)), 2584)));
            }
        });
        assert_eq!(pool.stats().completed, 160);
    });
}
