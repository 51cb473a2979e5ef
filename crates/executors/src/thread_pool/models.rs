//! Loom models of the whole pool. Parking never times out in them, so a lost wake-up is a deadlock.

use std::sync::Arc;
use std::time::Duration;

use poolworks_core::sync::{Deadline, model, spawn, stop_exploring};
use poolworks_core::{Executor, ExecutorService};
use poolworks_fork_join::ForkJoinPool;

use super::{Queue, Rejection, ThreadPoolBuilder, ThreadPoolExecutor};

fn sized(core: usize, max: usize) -> ThreadPoolBuilder {
    ThreadPoolExecutor::builder().core_size(core).max_size(max)
}

fn submit_against_shutdown(builder: ThreadPoolBuilder, now: bool) {
    model(2, move || {
        let pool = builder.clone().build().unwrap();
        let theirs = pool.handle();
        let submitter = spawn(move || theirs.execute(|| ()).is_ok());
        if now {
            pool.shutdown_now();
        } else {
            pool.shutdown();
        }
        assert!(pool.await_termination(Duration::MAX));
        let stats = pool.stats();
        let accepted = submitter.join().unwrap();
        assert_eq!(stats.completed + stats.returned, u64::from(accepted));
        assert_eq!(stats.queued, 0);
    });
}

#[test]
fn a_task_that_races_shutdown_is_run_or_refused() {
    submit_against_shutdown(sized(1, 1), false);
    submit_against_shutdown(sized(1, 1).prestart(true), false);
    submit_against_shutdown(sized(1, 1).prestart(true).queue(Queue::Synchronous), false);
}

#[test]
fn a_task_that_races_shutdown_now_is_run_refused_or_returned() {
    submit_against_shutdown(sized(1, 1).prestart(true), true);
}

#[test]
fn a_worker_that_is_falling_asleep_sees_a_new_task() {
    model(3, || {
        let pool = sized(1, 1).prestart(true).build().unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
    });
}

#[test]
fn a_task_left_behind_by_a_blocked_worker_wakes_another() {
    model(2, || {
        let pool = sized(2, 2).prestart(true).build().unwrap();
        let latch = Arc::new(poolworks_core::sync::Notifier::default());
        let ran = Arc::new(poolworks_core::sync::Mutex::new(false));
        let (their_latch, their_ran) = (latch.clone(), ran.clone());
        let wait = move || assert!(their_latch.wait_until(Deadline::Never, || *their_ran.lock()));
        pool.execute(wait).unwrap();
        let release = move || {
            *ran.lock() = true;
            latch.notify_all();
        };
        pool.submit(release).unwrap().join().unwrap();
    });
}

#[test]
fn a_worker_that_is_timing_out_strands_no_task() {
    model(2, || {
        let pool = sized(0, 1).keep_alive(Duration::ZERO).build().unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
    });
}

#[test]
fn a_joiner_finds_the_worker_of_a_hand_off_pool_free() {
    model(3, || {
        let pool = sized(1, 1).queue(Queue::Synchronous).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        pool.execute(|| ()).unwrap();
    });
}

#[test]
fn a_blocked_submitter_hears_of_room() {
    for queue in [Queue::Synchronous, Queue::Bounded(1)] {
        model(2, move || {
            let pool = sized(1, 1)
                .queue(queue)
                .rejection(Rejection::Block)
                .build()
                .unwrap();
            (0..3).for_each(|_| pool.execute(|| ()).unwrap());
            assert!(pool.wait_idle(Duration::MAX));
            assert_eq!(pool.stats().completed, 3);
        });
    }
}

#[test]
fn cancelling_the_last_task_of_a_draining_pool_lets_it_terminate() {
    model(2, || {
        let pool = sized(1, 1).prestart(true).build().unwrap();
        let task = pool.submit(|| ()).unwrap();
        let canceller = spawn(move || task.cancel());
        pool.shutdown();
        assert!(pool.await_termination(Duration::MAX));
        canceller.join().unwrap();
        assert_eq!(pool.stats().completed + pool.stats().cancelled, 1);
    });
}

#[test]
fn a_worker_that_is_parking_hears_of_a_help_request() {
    model(1, || {
        let pool = sized(1, 1).build().unwrap();
        let fork_join = ForkJoinPool::builder().parallelism(1).max_spares(0);
        let (inside, fork_join) = (pool.handle(), fork_join.build().unwrap());
        let theirs = fork_join.handle();
        let task = move || theirs.invoke(|| inside.submit(|| 7).unwrap().join().unwrap());
        assert_eq!(pool.submit(task).unwrap().join().unwrap(), 7);
        stop_exploring();
    });
}

#[test]
fn a_completion_service_hears_of_each_task() {
    model(2, || {
        let pool = sized(1, 1).prestart(true).build().unwrap();
        let mut service = pool.completion_service();
        (0..2).for_each(|n| _ = service.submit(move || n).unwrap());
        assert_eq!(service.map(|(_, n)| n.unwrap()).sum::<i32>(), 1);
        stop_exploring();
    });
}

#[test]
fn the_monitor_hears_of_a_task_that_finds_no_worker_and_ends_with_its_pool() {
    model(1, || {
        let pool = sized(1, 1).auto_size(true).build().unwrap();
        let gate = Arc::new(poolworks_core::sync::Mutex::new(()));
        let (held, theirs) = (gate.lock(), gate.clone());
        pool.execute(move || drop(theirs.lock())).unwrap();
        pool.execute(|| ()).unwrap();
        assert!(!pool.engine.queue.inbox().idle.alarm.is_set());
        drop(held);
    });
}
