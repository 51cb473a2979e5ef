//! Calls from outside a pool: how they are counted, and which thread runs them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use poolworks::prelude::*;
use poolworks::{join, par};
use poolworks_testkit::{Gate, eventually, quiet_panic, watchdog};

use crate::{fib, panic_of};

#[test]
fn calls_count_as_tasks_whether_they_run_or_wait() {
    watchdog(|| {
        for workers_only in [false, true] {
            let builder = ForkJoinPool::builder().parallelism(2);
            let (pool, gate) = (
                builder.workers_only(workers_only).build().unwrap(),
                Gate::new(),
            );
            thread::scope(|threads| {
                for _ in 0..10 {
                    threads.spawn(|| pool.invoke(|| gate.wait()));
                }
                gate.await_arrivals(2);
                eventually("two run and eight wait", || {
                    let stats = pool.stats();
                    (stats.active, stats.queued) == (2, 8)
                });
                gate.open();
            });
            assert_eq!(panic_of(|| pool.invoke(|| quiet_panic("call"))), "call");
            assert!(pool.wait_idle(std::time::Duration::MAX));
            let stats = pool.stats();
            assert_eq!((stats.active, stats.queued), (0, 0));
            assert_eq!((stats.completed, stats.panicked), (11, 1));
        }
    });
}

#[test]
fn every_thread_of_a_job_is_reported_with_the_callers_line() {
    watchdog(|| {
        let (pool, gate) = (ForkJoinPool::new(2), Gate::new());
        thread::scope(|threads| {
            let line = line!() + 1;
            threads.spawn(|| pool.invoke(|| par::for_each(0..2, |_| gate.wait())));
            gate.await_arrivals(2);
            let workers = pool.worker_stats();
            let origins = workers.iter().filter_map(|worker| worker.task_origin);
            let places = Vec::from_iter(origins.map(|origin| (origin.file(), origin.line())));
            gate.open();
            assert_eq!(places, [(file!(), line); 2]);
        });
    });
}

#[test]
fn a_workers_only_pool_runs_nothing_on_its_caller() {
    watchdog(|| {
        let pool = ForkJoinPool::builder().workers_only(true).build().unwrap();
        let caller = thread::current().id();
        let check = || assert_ne!(thread::current().id(), caller);
        pool.invoke(check);
        pool.scope(|scope| {
            scope.spawn(|_| check());
            scope.fork(check).join();
            join(check, check);
            par::for_each(0..100, |_| check());
        });
    });
}

#[test]
fn a_spawner_may_use_another_pool() {
    watchdog(|| {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let other = ForkJoinPool::new(2);
        let builder = ForkJoinPool::builder()
            .parallelism(4)
            .spawner(move |builder, body| {
                assert_eq!(other.invoke(|| fib(6)), 8);
                match CALLS.fetch_add(1, Relaxed) {
                    0 | 1 => builder.spawn(body),
                    _ => Err(std::io::Error::other("no more threads")),
                }
            });
        let pool = builder.build().unwrap();
        while CALLS.load(Relaxed) < 100 {
            let forks = || poolworks::scope(|scope| scope.fork(|| fib(10)).join());
            assert_eq!(pool.invoke(|| join(forks, forks)), (55, 55));
        }
    });
}
