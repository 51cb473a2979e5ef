//! How many threads a pool has, and what they do at rest.

use std::{io, thread};

use poolworks::prelude::*;

use crate::support::*;

#[test]
fn each_timer_starts_a_thread_until_the_pool_is_full() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(3);
        for expected in [0, 1, 2, 3, 3] {
            assert_eq!(pool.stats().pool_size, expected);
            pool.schedule(HOUR, || ()).unwrap();
        }
    });
}

#[test]
fn prestart_starts_every_thread_or_fails() {
    watchdog(|| {
        let builder = ScheduledThreadPoolExecutor::builder()
            .size(3)
            .prestart(true);
        assert_eq!(builder.clone().build().unwrap().stats().pool_size, 3);
        let starved = builder.spawner(|_, _| Err(io::Error::other("no thread")));
        assert_eq!(starved.build().unwrap_err().setting(), "prestart");
    });
}

#[test]
fn timers_that_are_due_together_get_a_thread_each() {
    watchdog(|| {
        let (rig, barrier) = (Rig::with(|builder| builder.size(4)), Gate::new());
        for _ in 0..4 {
            let barrier = barrier.clone();
            rig.pool.schedule(SECOND, move || barrier.meet(4)).unwrap();
        }
        rig.jump(SECOND);
        assert_eq!(
            (rig.pool.stats().completed, rig.pool.stats().panicked),
            (4, 0)
        );
    });
}

#[test]
fn another_worker_leads_while_the_leader_runs_a_task() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(2);
        for gap in [0, 1, 5] {
            let gate = Gate::new();
            let blocked = pool.schedule(ms(5), gate.task()).unwrap();
            pool.schedule(ms(5 + gap), move || gate.open()).unwrap();
            blocked.join().unwrap();
        }
    });
}

#[test]
fn nobody_wakes_for_timers_that_are_far_off() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(4);
        pool.schedule(HOUR, || ()).unwrap();
        pool.prestart_core_threads();
        for _ in 0..1000 {
            pool.schedule(2 * HOUR, || ()).unwrap().cancel();
        }
        thread::sleep(ms(200));
        // The first worker may have gone to sleep before the first timer was there.
        assert!(pool.stats().wakeups <= 1);
    });
}

#[test]
fn waiting_for_a_timer_takes_a_few_wakeups_however_long_it_is() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(1);
        pool.schedule(ms(300), || ()).unwrap().join().unwrap();
        assert!(pool.stats().wakeups <= 4);
    });
}

#[test]
fn growing_starts_threads_for_pending_timers() {
    watchdog(|| {
        let (rig, barrier) = (Rig::new(), Gate::new());
        for _ in 0..3 {
            let barrier = barrier.clone();
            rig.pool.execute(move || barrier.meet(3)).unwrap();
        }
        barrier.await_arrivals(1);
        rig.pool.set_size(8).unwrap();
        rig.jump(NOW);
        let stats = rig.pool.stats();
        assert_eq!(
            (
                stats.panicked,
                stats.pool_size,
                stats.core_size,
                rig.pool.size()
            ),
            (0, 3, 8, 8)
        );
    });
}

#[test]
fn shrinking_leaves_a_leader_and_holds_under_a_backlog() {
    watchdog(|| {
        let rig = Rig::with(|builder| builder.size(4));
        let far = rig.pool.schedule(SECOND, || ()).unwrap();
        let gates = [rig.occupy(), rig.occupy(), rig.occupy()];
        rig.pool.set_size(1).unwrap();
        eventually("the idle worker leaves", || rig.pool.stats().pool_size == 3);
        let handle = rig.pool.handle();
        let size_seen = rig.pool.submit(move || handle.stats().pool_size).unwrap();
        gates.iter().for_each(Gate::open);
        assert_eq!(size_seen.join().unwrap(), 1);
        rig.jump(SECOND);
        assert!(far.is_finished());
    });
}

#[test]
fn a_timer_is_refused_only_if_no_thread_at_all_can_start() {
    watchdog(|| {
        let attempts = Tally::new();
        let rig = Rig::with(|builder| {
            builder
                .size(3)
                .spawner(move |builder, body| match attempts.add() {
                    1 | 3 => Err(io::Error::other("no thread")),
                    _ => builder.spawn(body),
                })
        });
        let refused = rig
            .pool
            .schedule_at_fixed_rate(NOW, SECOND, || ())
            .unwrap_err();
        assert_eq!(
            (refused.reason(), rig.pool.stats().queued),
            (RejectReason::NoThread, 0)
        );
        for expected in [1, 1, 2] {
            rig.pool.schedule(NOW, || ()).unwrap().join().unwrap();
            assert_eq!(rig.pool.stats().pool_size, expected);
        }
    });
}

#[test]
fn invalid_sizes_are_refused_by_name() {
    let builder = ScheduledThreadPoolExecutor::builder;
    assert_eq!(builder().size(0).build().unwrap_err().setting(), "size");
    assert_eq!(
        builder()
            .size(2)
            .strict_order(true)
            .build()
            .unwrap_err()
            .setting(),
        "strict_order"
    );
    let pool = Executors::new_scheduled_thread_pool(2);
    assert_eq!(
        (pool.set_size(0).unwrap_err().setting(), pool.size()),
        ("size", 2)
    );
    let single = Executors::new_single_thread_scheduled_executor();
    assert!(
        single
            .set_size(2)
            .unwrap_err()
            .rule()
            .contains("cannot be resized")
    );
}

#[test]
#[should_panic(expected = "a size of at least 1")]
fn the_factory_refuses_a_size_of_zero() {
    drop(Executors::new_scheduled_thread_pool(0));
}
