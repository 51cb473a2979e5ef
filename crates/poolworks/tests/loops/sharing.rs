//! How a loop's items are spread over threads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use poolworks::par;
use poolworks::prelude::*;
use poolworks_testkit::{Gate, Tally, eventually, watchdog};

use crate::in_pool;

#[test]
fn a_few_long_items_all_run_at_once() {
    for count in [2, 3, 5, 8] {
        in_pool(count, move || {
            let barrier = Gate::new();
            par::for_each(0..count, |_| barrier.meet(count));
        });
    }
}

#[test]
fn long_items_at_either_end_of_a_cheap_loop_run_at_once() {
    for long in [0..2, 99_998..100_000] {
        in_pool(2, move || {
            let barrier = Gate::new();
            par::for_each(0..100_000, |n| {
                if long.contains(&n) {
                    barrier.meet(2);
                }
            });
        });
    }
}

#[test]
fn everything_else_is_stolen_from_behind_a_blocked_item() {
    in_pool(2, || {
        let done = Tally::new();
        let body = |n| {
            match n {
                0 => eventually("the other items ran", || done.get() == 9_999),
                _ => drop(done.add()),
            }
            n
        };
        assert!(par::map(0..10_000, body).into_iter().eq(0..10_000));
    });
}

#[test]
fn scratch_state_is_made_once_unless_work_is_stolen() {
    in_pool(1, || {
        let made = Tally::new();
        par::for_each_init(0..0, || made.add(), |_, _| ());
        assert_eq!(made.get(), 0);
        par::for_each_init(0..100_000, || made.add(), |_, _| ());
        assert_eq!(made.get(), 1);
    });
}

#[test]
fn an_earlier_find_wins_over_a_quicker_one() {
    in_pool(2, || {
        let later_found = AtomicBool::new(false);
        let test = |&n: &u32| {
            match n {
                0 => eventually("a later find", || later_found.load(SeqCst)),
                600.. => later_found.store(true, SeqCst),
                _ => {}
            }
            n == 300 || n >= 600
        };
        assert_eq!(par::find_first(0..1000, test), Some(300));
    });
}

#[test]
fn cancelling_the_task_around_a_loop_skips_nothing() {
    watchdog(|| {
        let pool = ForkJoinPool::new(2);
        let (gate, saw_cancellation) = (Gate::new(), Tally::new());
        let shared = Arc::new((gate.clone(), saw_cancellation.clone()));
        let task = pool.submit(move || {
            par::for_each(0..5000, |_| {
                shared.0.wait();
                if poolworks::is_cancelled() {
                    shared.1.add();
                }
            });
        });
        let task = task.unwrap();
        gate.await_arrivals(2);
        task.cancel();
        gate.open();
        let _cancelled = task.join();
        assert_eq!(saw_cancellation.get(), 5000);
    });
}

#[test]
fn many_outside_threads_can_loop_at_once() {
    watchdog(|| {
        std::thread::scope(|threads| {
            for offset in 0..8_u64 {
                threads.spawn(move || {
                    for _ in 0..50 {
                        let total = par::sum(0..10_000, |n| n + offset);
                        assert_eq!(total, 5000 * 9999 + 10_000 * offset);
                    }
                });
            }
        });
    });
}

/// Every run is at one call site, so each is planned by what the ones before it cost.
fn run_at_one_site(count: usize, item: &(dyn Fn(usize) + Sync)) {
    par::for_each(0..count, item);
}

#[test]
fn a_loop_that_was_always_short_is_still_shared_when_it_blocks() {
    watchdog(|| {
        let pool = ForkJoinPool::new(2);
        for count in [2, 7, 100, 10_000] {
            let both = Gate::new();
            pool.invoke(|| {
                (0..500).for_each(|_| run_at_one_site(count, &|_| ()));
                run_at_one_site(count, &|n| {
                    if n == 0 || n == count - 1 {
                        both.meet(2);
                    }
                });
            });
            assert_eq!(both.arrivals(), 2);
        }
    });
}

#[test]
fn a_join_after_short_loops_is_shared() {
    watchdog(|| {
        let (pool, both) = (ForkJoinPool::new(2), Gate::new());
        pool.invoke(|| {
            (0..500).for_each(|_| run_at_one_site(4, &|_| ()));
            poolworks::join(|| both.meet(2), || both.meet(2));
        });
        assert_eq!(both.arrivals(), 2);
    });
}

#[test]
fn a_pool_comes_to_rest_after_short_loops() {
    watchdog(|| {
        let pool = ForkJoinPool::new(2);
        (0..500).for_each(|_| pool.invoke(|| run_at_one_site(4, &|_| ())));
        poolworks_testkit::eventually("no wake-up for 200 ms", || {
            let before = pool.stats().wakeups;
            std::thread::sleep(std::time::Duration::from_millis(200));
            pool.stats().wakeups == before
        });
    });
}

#[test]
fn items_that_were_always_instant_may_all_wait_for_each_other() {
    watchdog(|| {
        let (pool, all) = (ForkJoinPool::new(2), Gate::new());
        pool.invoke(|| {
            (0..500).for_each(|_| run_at_one_site(24, &|_| ()));
            run_at_one_site(24, &|_| poolworks::block_in_place(|| all.meet(24)));
        });
        assert_eq!(all.arrivals(), 24);
    });
}
