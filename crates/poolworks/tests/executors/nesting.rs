//! When a task runs on top of another, and how deeply.

use std::sync::mpsc::{Sender, channel};
use std::thread::ThreadId;

use crate::support::*;

const LINKS: u32 = 100_000;

fn this_thread() -> ThreadId {
    thread::current().id()
}

/// Runs `test` on pools of each kind that lets a task join another, with one worker and with four.
fn on_every_kind(test: fn(ExecutorHandle)) {
    watchdog(move || {
        for size in [1, 4] {
            test(Executors::new_fixed_thread_pool(size).executor_handle());
            test(Executors::new_scheduled_thread_pool(size).executor_handle());
            test(ForkJoinPool::new(size).executor_handle());
        }
        test(
            sized(1, 1)
                .stack_size(64 << 10)
                .build()
                .unwrap()
                .executor_handle(),
        );
    });
}

#[test]
fn a_chain_of_tasks_that_each_join_the_one_before_ends() {
    on_every_kind(|pool| {
        let inside = pool.clone();
        let chain = move || {
            let mut last = inside.submit(|| 0).unwrap();
            for _ in 0..LINKS {
                last = inside.submit(move || last.join().unwrap() + 1).unwrap();
            }
            last.join().unwrap()
        };
        assert_eq!(on_worker(&pool, chain), LINKS);
    });
}

#[test]
fn a_chain_of_tasks_that_each_submit_and_join_the_next_ends() {
    fn link(pool: ExecutorHandle, left: u32) -> u32 {
        match left {
            0 => 0,
            _ => on_worker(&pool.clone(), move || link(pool, left - 1)) + 1,
        }
    }
    on_every_kind(|pool| assert_eq!(link(pool, LINKS), LINKS));
}

#[test]
fn a_stand_in_has_the_hooks_of_a_worker_and_has_exited_when_the_pool_ends() {
    thread_local!(static IS_SET_UP: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    fn link(pool: ThreadPoolHandle, first: ThreadId) -> bool {
        let _ballast = std::hint::black_box([0_u8; 16 << 10]);
        match this_thread() == first {
            true => on_worker(&pool.clone(), move || link(pool, first)),
            false => IS_SET_UP.get(),
        }
    }
    watchdog(|| {
        let stopped = Tally::new();
        let theirs = stopped.clone();
        let builder = sized(1, 1).on_thread_start(|| IS_SET_UP.set(true));
        let pool = (builder.on_thread_stop(move || _ = theirs.add()).build()).unwrap();
        let inside = pool.handle();
        assert!(on_worker(&pool, || link(inside, this_thread())));
        assert_eq!((finish(&pool).largest_pool_size, stopped.get()), (1, 2));
    });
}

#[test]
fn a_join_leaves_the_task_to_a_worker_that_is_free_or_can_be_started() {
    fn check(pool: &impl ExecutorService) {
        let inside = pool.executor_handle();
        let is_nested = move || (0..300).any(|_| on_worker(&inside, this_thread) == this_thread());
        assert!(!on_worker(pool, is_nested), "{}", pool.name());
    }
    watchdog(|| {
        check(&sized(8, 8).name("idle").prestart(true).build().unwrap());
        check(&sized(2, 2).name("one other").build().unwrap());
        check(
            &sized(1, 2)
                .name("may grow")
                .queue(Queue::Bounded(9))
                .build()
                .unwrap(),
        );
        check(&Executors::new_cached_thread_pool());
        check(&Executors::new_scheduled_thread_pool(2));
        check(&ForkJoinPool::new(3));
    });
}

#[test]
fn a_join_runs_the_task_after_all_if_the_free_worker_takes_another() {
    watchdog(|| {
        let (pool, gate) = (sized(2, 2).prestart(true).build().unwrap(), Gate::new());
        let inside = pool.handle();
        on_worker(&pool, move || {
            inside.execute(gate.task()).unwrap();
            on_worker(&inside, move || gate.open());
        });
    });
}

/// Submits its own next step, and in the end says how many steps ran on top of one another.
fn step(pool: ThreadPoolHandle, left: u32, deepest: usize, done: Sender<usize>) {
    thread_local!(static DEPTH: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    let deepest = deepest.max(DEPTH.replace(DEPTH.get() + 1) + 1);
    match left {
        0 => done.send(deepest).unwrap(),
        _ => {
            // It keeps the queue full.
            _ = pool.try_execute(|| ());
            let next = pool.clone();
            (pool.execute(move || step(next, left - 1, deepest, done))).unwrap();
        }
    }
    DEPTH.set(DEPTH.get() - 1);
}

fn deepest_of_a_chain_in_a_full_pool(builder: ThreadPoolBuilder) -> usize {
    let (pool, (done, deepest)) = (builder.build().unwrap(), channel());
    let inside = pool.handle();
    pool.execute(move || step(inside, LINKS, 0, done)).unwrap();
    deepest.recv().unwrap()
}

#[test]
fn block_never_runs_a_workers_task_on_that_worker() {
    watchdog(|| {
        for (queue, strict) in [
            (Queue::Bounded(1), false),
            (Queue::Bounded(1), true),
            (Queue::BoundedPriority(1), false),
            (Queue::Synchronous, false),
        ] {
            let builder = sized(1, 1).queue(queue).strict_order(strict);
            let builder = builder.rejection(Rejection::Block);
            assert_eq!(deepest_of_a_chain_in_a_full_pool(builder), 1);
        }
    });
}

#[test]
fn caller_runs_does_not_nest_without_end() {
    watchdog(|| {
        let builder = sized(1, 1).queue(Queue::Bounded(1));
        let deepest = deepest_of_a_chain_in_a_full_pool(builder.rejection(Rejection::CallerRuns));
        assert!((2..10_000).contains(&deepest), "{deepest}");

        let ((pool, gate), (done, deepest)) = (full(Rejection::CallerRuns), channel());
        step(pool.handle(), LINKS, 0, done);
        gate.open();
        assert!(deepest.recv().unwrap() < 10_000);
    });
}
