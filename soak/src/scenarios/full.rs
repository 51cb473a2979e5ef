//! Pools that have no room (guarantees 1 and 2).

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use poolworks::prelude::*;

use super::{AnyPool, Count, build, occupy};
use crate::futures::{block_on, poll_once};
use crate::pools::rejection;

/// Futures that wait for room and are dropped, or never polled again, keep nobody else out.
pub fn neglected_futures(rng: &mut Rng) {
    let (pool, ran) = (
        AnyPool::bounded(rng, 1, 1, Rejection::Block),
        Count::default(),
    );
    let held = occupy(&pool, 1);
    pool.execute(ran.task()).unwrap();
    let offer = |_| Box::pin(pool.execute_async(ran.task()));
    let mut futures = Vec::from_iter((0..rng.u8(1..8)).map(offer));
    for future in futures.iter_mut().filter(|_| rng.u8(..4) > 0) {
        assert!(poll_once(future.as_mut()).is_pending(), "there is no room");
    }
    let (executor, submitters) = (&*pool, rng.usize(1..4));
    thread::scope(|threads| {
        for _ in 0..submitters {
            let (task, is_async) = (ran.task(), rng.bool());
            threads.spawn(move || match is_async {
                true => block_on(executor.execute_async(task)).unwrap(),
                false => executor.execute(task).unwrap(),
            });
        }
        thread::sleep(Duration::from_micros(rng.u64(..1000)));
        drop(held);
        thread::sleep(Duration::from_micros(rng.u64(..200)));
        futures.retain(|_| rng.bool());
    });
    drop(futures);
    drop(pool);
    assert_eq!(ran.get(), 1 + submitters);
}

/// Deadlines in a pool whose worker never comes by, both in the queue and while waiting for room.
pub fn deadlines(rng: &mut Rng) {
    let (pool, ran) = (
        AnyPool::bounded(rng, 1, 1, Rejection::Block),
        Count::default(),
    );
    let held = occupy(&pool, 1);
    let soon = |rng: &mut Rng| {
        let time = Duration::from_micros(rng.u64(..2000));
        pool.task().deadline(Instant::now() + time)
    };
    let expire_some = |rng: &mut Rng| {
        for _ in 0..3 {
            let answer = match rng.u8(..3) {
                0 => soon(rng).submit(ran.task()),
                1 => soon(rng).submit_timeout(Duration::MAX, ran.task()),
                _ => block_on(soon(rng).submit_async(ran.task())),
            };
            let (task, mut service) = (answer.unwrap(), pool.completion_service());
            let outcome = match rng.u8(..4) {
                0 => task.join(),
                1 => block_on(task),
                way => {
                    service.push(task);
                    let next = match way {
                        2 => service.next(),
                        _ => block_on(service.next_async()),
                    };
                    next.expect("it has a task").1
                }
            };
            assert!(outcome.unwrap_err().is_expired());
        }
    };
    expire_some(rng);
    // Nobody waits for this one, yet it gives up its room.
    soon(rng).execute(ran.task()).unwrap();
    match rng.bool() {
        true => pool.execute(ran.task()).unwrap(),
        false => block_on(pool.execute_async(ran.task())).unwrap(),
    }
    expire_some(rng);
    drop(held);
    assert!(pool.wait_idle(Duration::MAX));
    assert_eq!((ran.get(), pool.stats().expired), (1, 7));
}

/// No timer is lost to a `run_on` pool that is full or has no queue, whatever its policy.
pub fn forwarded_timers(rng: &mut Rng) {
    let (size, capacity) = (rng.usize(1..3), rng.usize(1..4));
    let policy = rejection(rng);
    let host = match rng.u8(..3) {
        0 => AnyPool::threads(size, Queue::Synchronous, policy),
        _ => AnyPool::bounded(rng, size, capacity, policy),
    };
    let builder = ScheduledThreadPoolExecutor::builder().size(rng.usize(1..3));
    let (timers, ran) = (build!(builder.run_on(&*host)), Count::default());
    let held = occupy(&host, size);
    let count = rng.usize(1..60);
    let schedule = |_| timers.schedule(Duration::from_micros(rng.u64(..1000)), ran.task());
    let scheduled = Vec::from_iter((0..count).map(schedule));
    thread::sleep(Duration::from_micros(rng.u64(..2000)));
    if rng.bool() {
        timers.shutdown();
    }
    drop(held);
    // Rivals for the room, which evict nothing.
    (0..rng.u8(..)).for_each(|_| _ = host.try_execute(|| ()));
    for timer in scheduled {
        timer.unwrap().join().expect("a timer was lost");
    }
    assert_eq!((ran.get(), timers.stats().discarded), (count, 0));
}

/// A queue holds exactly its capacity, and the policy gets each task beyond it.
pub fn policies(rng: &mut Rng) {
    let (size, capacity, extra) = (rng.usize(1..4), rng.usize(1..20), rng.usize(1..20));
    let policy = rejection(rng);
    let pool = AnyPool::bounded(rng, size, capacity, policy.clone());
    let (held, ran) = (occupy(&pool, size), Count::default());
    (0..capacity).for_each(|_| pool.try_execute(ran.task()).unwrap());
    for _ in 0..extra {
        _ = match policy {
            Rejection::Block => pool.execute_timeout(Duration::from_micros(50), ran.task()),
            _ => pool.execute(ran.task()),
        };
    }
    let stats = pool.stats();
    let (counted, run_here) = match policy {
        Rejection::CallerRuns => (stats.caller_ran, extra),
        Rejection::Discard | Rejection::DiscardOldest => (stats.discarded, 0),
        _ => (stats.rejected, 0),
    };
    assert_eq!((stats.queued, counted), (capacity, extra as u64));
    drop((held, pool));
    assert_eq!(ran.get(), capacity + run_here);
}
