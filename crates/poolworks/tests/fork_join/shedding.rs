//! A queue capacity and a rejection policy.

use std::thread;
use std::time::Duration;

use poolworks::prelude::*;
use poolworks_testkit::{Gate, Tally, eventually, watchdog};

use crate::fib;

/// A pool whose one worker waits at the gate, with the two tasks that fill its queue.
fn full(policy: Rejection) -> (ForkJoinPool, Gate, [TaskHandle<u32>; 2]) {
    let builder = ForkJoinPool::builder().parallelism(1).queue_capacity(2);
    let (pool, gate) = (builder.rejection(policy).build().unwrap(), Gate::new());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let queued = [1, 2].map(|n| pool.submit(move || n).unwrap());
    (pool, gate, queued)
}

#[test]
fn a_full_pool_refuses_tasks_until_there_is_room() {
    watchdog(|| {
        let (pool, gate, [first, _]) = full(Rejection::Abort);
        assert_eq!(
            pool.execute(|| ()).unwrap_err().reason(),
            RejectReason::Full
        );
        assert!(first.cancel());
        pool.execute(|| ()).unwrap();
        let stats = pool.stats();
        assert_eq!(
            (stats.queued, stats.queue_capacity, stats.rejected),
            (2, Some(2), 1)
        );
        pool.set_queue_capacity(None).unwrap();
        (0..100).for_each(|_| pool.execute(|| ()).unwrap());
        gate.open();
    });
}

#[test]
fn discard_oldest_evicts_the_first_task() {
    watchdog(|| {
        let (pool, gate, [first, second]) = full(Rejection::DiscardOldest);
        let third = pool.submit(|| 3).unwrap();
        assert!(first.join().is_err());
        gate.open();
        assert_eq!((second.join().unwrap(), third.join().unwrap()), (2, 3));
        assert_eq!(pool.stats().discarded, 1);
    });
}

#[test]
fn caller_runs_runs_the_task_on_the_submitter() {
    watchdog(|| {
        let (pool, gate, _) = full(Rejection::CallerRuns);
        let runner = pool.submit(|| thread::current().id()).unwrap();
        assert_eq!(runner.join().unwrap(), thread::current().id());
        gate.open();
    });
}

#[test]
fn block_waits_for_room() {
    watchdog(|| {
        let (pool, gate, _) = full(Rejection::Block);
        let waited = pool.execute_timeout(Duration::from_millis(5), || ());
        assert_eq!(waited.unwrap_err().reason(), RejectReason::Full);
        thread::scope(|threads| {
            for number in 0..8 {
                let pool = &pool;
                threads.spawn(move || {
                    for _ in 0..50 {
                        let task = pool.submit(move || number).unwrap();
                        assert!(pool.stats().queued <= 3, "two, and one for a free worker");
                        assert_eq!(task.join().unwrap(), number);
                    }
                });
            }
            gate.open();
        });
        assert_eq!(pool.stats().rejected, 1);
    });
}

#[test]
fn work_in_the_pool_may_block_on_its_own_queue() {
    watchdog(|| {
        let builder = ForkJoinPool::builder().parallelism(2).queue_capacity(1);
        let (pool, ran) = (
            builder.rejection(Rejection::Block).build().unwrap(),
            Tally::new(),
        );
        let submit = |ran: Tally| pool.execute(move || _ = ran.add()).unwrap();
        pool.invoke(|| poolworks::par::for_each(0..300, |_| submit(ran.clone())));
        drop(pool);
        assert_eq!(ran.get(), 300);
    });
}

#[test]
fn a_call_takes_no_room_and_is_never_refused() {
    watchdog(|| {
        let (pool, gate, _) = full(Rejection::Abort);
        thread::scope(|threads| {
            let caller = threads.spawn(|| pool.invoke(|| fib(10)));
            eventually("it waits", || pool.stats().queued == 3);
            gate.open();
            assert_eq!(caller.join().unwrap(), 55);
        });
    });
}

#[test]
fn a_capacity_of_zero_is_refused() {
    let error = ForkJoinPool::builder()
        .queue_capacity(0)
        .build()
        .unwrap_err();
    assert!(error.to_string().contains("queue_capacity"), "{error}");
}
