//! A wait lends its permit to other jobs, and multiplies nothing (guarantee 6).

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use poolworks::prelude::*;
use poolworks::{block_in_place, join, par};
use poolworks_testkit::{Gate, eventually, watchdog};

use crate::Peak;

/// A job may be given more threads if this machine stalls it, but not hundreds.
const FEW: usize = 8;

#[test]
fn a_loop_that_waits_for_another_pool_keeps_few_items_in_flight() {
    watchdog(|| {
        let (pool, peak) = (ForkJoinPool::new(2), Peak::default());
        let other = Executors::new_fixed_thread_pool(1);
        let ask = |n: u64| peak.during(|| other.submit(move || n).unwrap().join().unwrap());
        assert_eq!(pool.invoke(|| par::sum(0..2000_u64, ask)), 1999 * 1000);
        assert!(peak.get() <= FEW, "{} in flight", peak.get());
    });
}

#[test]
fn a_loop_that_feeds_a_full_queue_is_held_back() {
    watchdog(|| {
        let builder = ThreadPoolExecutor::builder()
            .core_size(1)
            .queue(Queue::Bounded(4));
        let writer = builder.rejection(Rejection::Block).build().unwrap();
        let (pool, peak) = (ForkJoinPool::new(2), Peak::default());
        let write = || std::thread::sleep(Duration::from_micros(200));
        pool.invoke(|| par::for_each(0..600, |_| peak.during(|| writer.execute(write).unwrap())));
        assert!(peak.get() <= FEW, "{} in flight", peak.get());
    });
}

#[test]
fn pools_that_call_each_other_end_with_any_number_of_spares() {
    watchdog(|| {
        for (max_spares, items) in [(256, 1000), (1, 20), (0, 10)] {
            let builder = ForkJoinPool::builder()
                .parallelism(2)
                .max_spares(max_spares);
            let [a, b] = [(); 2].map(|()| builder.clone().workers_only(true).build().unwrap());
            let there_and_back = |_| b.invoke(|| a.invoke(|| 1));
            assert_eq!(a.invoke(|| par::sum(0..items, there_and_back)), items);
        }
    });
}

#[test]
fn more_jobs_than_spares_call_each_others_pools() {
    watchdog(|| {
        let builder = ForkJoinPool::builder().parallelism(2).max_spares(4);
        let [a, b] = [(); 2].map(|()| builder.clone().build().unwrap());
        let job = |n: usize| {
            let (a, b) = (a.handle(), b.handle());
            move || b.invoke(|| a.submit(move || n).unwrap().join().unwrap())
        };
        let results = a.invoke_all((0..40).map(job)).unwrap();
        assert!(results.into_iter().map(Result::unwrap).eq(0..40));
    });
}

#[test]
fn a_lock_may_be_held_across_the_join_of_a_task() {
    watchdog(|| {
        let (pool, total) = (ForkJoinPool::new(2), Mutex::new(0));
        pool.invoke(|| {
            par::for_each(0..10, |_| {
                *total.lock().unwrap() += pool.submit(|| 1).unwrap().join().unwrap();
            });
        });
        pool.invoke(|| {
            par::for_each(0..10, |_| {
                let mut total = total.lock().unwrap();
                *total += pool.submit(|| 1).unwrap().join().unwrap();
            });
        });
        assert_eq!(*total.lock().unwrap(), 20);
    });
}

#[test]
fn a_job_that_waits_for_its_own_other_half_gets_another_thread() {
    watchdog(|| {
        let (pool, other) = (ForkJoinPool::new(1), Executors::new_fixed_thread_pool(1));
        let (send, receive) = mpsc::channel();
        let received = other.submit(move || receive.recv().unwrap()).unwrap();
        let both = pool.invoke(|| join(|| received.join().unwrap(), || send.send(7).unwrap()));
        assert_eq!(both, (7, ()));
    });
}

#[test]
fn a_job_gets_as_many_threads_as_it_needs_to_end() {
    watchdog(|| {
        let (pool, all) = (ForkJoinPool::new(2), Gate::new());
        let other = Executors::new_cached_thread_pool();
        let meet = |gate: Gate| other.submit(move || gate.meet(5)).unwrap().join().unwrap();
        pool.invoke(|| par::for_each(0..5, |_| meet(all.clone())));
        assert_eq!(all.arrivals(), 5);
    });
}

#[test]
fn block_in_place_lends_to_the_same_job() {
    watchdog(|| {
        let (pool, all) = (ForkJoinPool::new(2), Gate::new());
        // A job that only stalled would need minutes for so many threads.
        pool.invoke(|| {
            poolworks::scope(|scope| {
                (0..100).for_each(|_| scope.spawn(|_| block_in_place(|| all.meet(100))));
            });
        });
        assert_eq!(all.arrivals(), 100);
    });
}

#[test]
fn a_job_whose_only_member_is_a_parked_joiner_gets_another_thread() {
    watchdog(|| {
        let (pool, stolen, spawned) = (ForkJoinPool::new(1), Gate::new(), Gate::new());
        pool.invoke(|| {
            poolworks::scope(|scope| {
                let second = || {
                    stolen.meet(2);
                    eventually("the joiner is back", || stolen.arrivals() == 3);
                    scope.spawn(|_| spawned.open());
                    block_in_place(|| spawned.wait());
                };
                join(
                    || (block_in_place(|| stolen.meet(2)), stolen.meet(3)),
                    second,
                );
            });
        });
        assert_eq!(spawned.arrivals(), 1);
    });
}

#[test]
fn a_stalled_job_gets_a_thread_in_a_pool_that_is_never_idle() {
    fn keep_busy(pool: ForkJoinHandle, until: Gate) {
        if until.arrivals() == 0 {
            pool.clone()
                .execute(move || keep_busy(pool, until))
                .unwrap();
        }
    }
    watchdog(|| {
        let (pool, done) = (ForkJoinPool::new(1), Gate::new());
        let poll = || {
            keep_busy(pool.handle(), done.clone());
            while done.arrivals() == 0 {
                poolworks::sleep(Duration::from_millis(1)).unwrap();
            }
        };
        pool.invoke(|| join(poll, || done.meet(1)));
        assert_eq!(done.arrivals(), 1);
    });
}

#[test]
fn a_scope_ends_although_its_only_worker_blocks_and_there_is_no_spare() {
    watchdog(|| {
        let builder = ForkJoinPool::builder().parallelism(1).max_spares(0);
        let (pool, both) = (builder.workers_only(true).build().unwrap(), Gate::new());
        pool.scope(|scope| {
            scope.spawn(|_| block_in_place(|| both.meet(2)));
            both.await_arrivals(1);
            scope.spawn(|_| both.meet(2));
        });
        assert_eq!(both.arrivals(), 2);
    });
}

#[test]
fn a_woken_joiner_goes_on_although_tasks_that_need_its_lock_have_every_permit() {
    watchdog(|| {
        let (pool, lock) = (ForkJoinPool::new(2), Arc::new(Mutex::new(0)));
        let (stolen, tasks, sent) = (Gate::new(), Gate::new(), Gate::new());
        let second = || {
            stolen.meet(2);
            for (lock, tasks) in [(); 2].map(|()| (lock.clone(), tasks.clone())) {
                pool.execute(move || _ = (tasks.meet(1), *lock.lock().unwrap() += 1))
                    .unwrap();
            }
            block_in_place(|| tasks.await_arrivals(2));
            join(|| block_in_place(|| sent.wait()), || sent.open());
        };
        pool.invoke(|| {
            let _held = lock.lock().unwrap();
            join(|| stolen.meet(2), second);
        });
        drop(pool);
        assert_eq!(*lock.lock().unwrap(), 2);
    });
}
