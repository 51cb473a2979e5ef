//! A pool's own tasks that submit to it under `Block`.

use std::sync::{Arc, Mutex};

use crate::support::*;

fn blocking_pool(size: usize, capacity: usize) -> ThreadPoolExecutor {
    let builder = sized(size, size).queue(Queue::Bounded(capacity));
    builder.rejection(Rejection::Block).build().unwrap()
}

#[test]
fn a_worker_that_produces_tasks_waits_for_the_others() {
    watchdog(|| {
        let pool = blocking_pool(3, 4);
        let inside = pool.handle();
        let longest_queue = on_worker(&pool, move || {
            let submit = |_| {
                let slow = || thread::sleep(Duration::from_micros(200));
                inside.execute(slow).unwrap();
                inside.stats().queued
            };
            (0..500).map(submit).max().unwrap()
        });
        // A machine that stalls the other workers lets a few more in.
        assert!(longest_queue < 50, "{longest_queue}");
        assert_eq!(finish(&pool).completed, 501);
    });
}

#[test]
fn a_worker_is_let_in_when_the_others_need_a_lock_that_it_holds() {
    watchdog(|| {
        let (pool, count) = (blocking_pool(2, 2), Arc::new(Mutex::new(0)));
        let (inside, shared) = (pool.handle(), count.clone());
        on_worker(&pool, move || {
            let _held = shared.lock().unwrap();
            for count in std::iter::repeat_n(shared.clone(), 30) {
                inside.execute(move || *count.lock().unwrap() += 1).unwrap();
            }
        });
        assert_eq!(finish(&pool).caller_ran, 0);
        assert_eq!(*count.lock().unwrap(), 30);
    });
}

#[test]
fn tasks_that_all_produce_tasks_end() {
    fn visit(pool: ThreadPoolHandle, depth: u32) {
        for pool in std::iter::repeat_n(pool, if depth == 0 { 0 } else { 8 }) {
            let next = pool.clone();
            pool.execute(move || visit(next, depth - 1)).unwrap();
        }
    }
    watchdog(|| {
        let pool = blocking_pool(4, 2);
        visit(pool.handle(), 5);
        assert!(pool.wait_idle(PATIENCE));
        assert_eq!(pool.stats().completed, 8 + 64 + 512 + 4096 + 32_768);
    });
}

#[test]
fn a_producer_does_not_count_on_the_worker_that_joins_it() {
    watchdog(|| {
        let pool = blocking_pool(2, 1);
        let inside = pool.handle();
        // With a wait for the joiner before each overdraft, this would outlast the watchdog.
        let produce = move |pool: ThreadPoolHandle| {
            (0..1_000_000).for_each(|_| pool.execute(|| ()).unwrap());
        };
        on_worker(&pool, move || {
            on_worker(&inside.clone(), move || produce(inside))
        });
        assert_eq!(finish(&pool).completed, 1_000_002);
    });
}

#[test]
fn strict_order_is_kept_over_the_capacity() {
    watchdog(|| {
        let builder = sized(1, 1).strict_order(true).queue(Queue::Bounded(1));
        let (pool, log) = (
            builder.rejection(Rejection::Block).build().unwrap(),
            Log::default(),
        );
        let (inside, events) = (pool.handle(), log.clone());
        on_worker(&pool, move || {
            (0..3).for_each(|n| inside.execute(events.task(n)).unwrap());
            events.add("parent");
        });
        finish(&pool);
        assert_eq!(log.events(), ["parent", "0", "1", "2"]);
    });
}

#[test]
fn a_spawner_that_parks_does_not_cost_a_submitter_its_wake_up() {
    watchdog(|| {
        let (attempts, in_spawner) = (Tally::new(), Gate::new());
        let (armed, theirs) = (Gate::new(), in_spawner.clone());
        let is_armed = armed.clone();
        let builder = sized(1, 2).queue(Queue::Bounded(1));
        let builder = builder
            .rejection(Rejection::Block)
            .spawner(move |thread, body| {
                if attempts.add() == 1 {
                    return thread.spawn(body);
                }
                if thread::current().name() == Some("submitter")
                    && is_armed.wait_for(Duration::ZERO)
                {
                    theirs.wait();
                    thread::park_timeout(Duration::ZERO);
                }
                Err(std::io::Error::other("out of threads"))
            });
        let pool = builder.build().unwrap();
        let gate = occupy(&pool, 1);
        let queued = pool.submit(|| ()).unwrap();
        let (inside, submitter) = (
            pool.handle(),
            thread::Builder::new().name("submitter".into()),
        );
        let submitter = submitter.spawn(move || inside.execute(|| ())).unwrap();
        // Nothing shows that it has gone to sleep, so give it time. Then have it try again.
        Gate::new().wait_for(5 * MOMENT);
        armed.open();
        pool.set_keep_alive(PATIENCE).unwrap();
        in_spawner.await_arrivals(1);
        // Room appears while it is in the spawner, and is gone by the time that it looks.
        queued.cancel();
        pool.try_execute(|| ()).unwrap();
        in_spawner.open();
        Gate::new().wait_for(5 * MOMENT);
        gate.open();
        submitter.join().unwrap().unwrap();
    });
}

/// Calls `body` with more of a worker's stack in use than tasks may nest in.
#[inline(never)]
fn on_deep_stack<T>(body: impl FnOnce() -> T) -> T {
    let buffer = [0_u8; 300 << 10];
    std::hint::black_box(&buffer);
    let result = body();
    std::hint::black_box(&buffer);
    result
}

#[test]
fn a_submitter_with_large_locals_still_runs_its_own_tasks() {
    watchdog(|| {
        let ((pool, gate), outer) = (full(Rejection::CallerRuns), sized(1, 1).build().unwrap());
        let inside = pool.handle();
        let produce = move || (0..100).for_each(|_| inside.execute(|| ()).unwrap());
        on_worker(&outer, || on_deep_stack(produce));
        let stats = pool.stats();
        gate.open();
        assert_eq!((stats.caller_ran, stats.queued), (100, 1));
    });
}

#[test]
fn a_submitter_that_is_nested_too_deeply_to_run_its_tasks_waits_for_room() {
    watchdog(|| {
        let (pool, gate) = full(Rejection::CallerRuns);
        let (inside, (tell, told)) = (pool.handle(), std::sync::mpsc::channel());
        let produce = move || {
            gate.open();
            for _ in 0..500 {
                let slow = || thread::sleep(Duration::from_micros(200));
                inside.execute(slow).unwrap();
                tell.send(inside.stats().queued).unwrap();
            }
        };
        pool.execute(|| on_deep_stack(produce)).unwrap();
        // A machine that stalls the worker lets a few more in.
        let longest_queue = told.iter().max().unwrap();
        assert!(longest_queue < 50, "{longest_queue}");
    });
}
