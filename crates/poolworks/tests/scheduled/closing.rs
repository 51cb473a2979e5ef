//! `close`, and timers that own pools.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;

use poolworks::prelude::*;

use crate::support::*;

#[test]
fn close_runs_the_timers_that_are_due_in_time_and_hands_back_the_rest_at_once() {
    watchdog(|| {
        for is_async in [false, true] {
            let builder = ScheduledThreadPoolExecutor::builder().periodic_after_shutdown(true);
            let pool = builder.build().unwrap();
            let [near, far] = [ms(20), 2 * HOUR].map(|delay| pool.schedule(delay, || ()).unwrap());
            let ticker = pool
                .schedule_at_fixed_rate(ms(10), 2 * HOUR, || ())
                .unwrap();
            let report = match is_async {
                true => block_on(pool.close_async(HOUR)),
                false => pool.close(HOUR),
            };
            assert_eq!(report.to_string(), "0 still running, 2 never started");
            assert!(!report.is_clean() && pool.is_terminated());
            assert_eq!((near.join().is_ok(), ticker.runs()), (true, 1));
            report.unstarted.into_iter().for_each(Task::run);
            assert!(far.join().is_ok() && ticker.is_finished());
        }
    });
}

#[test]
fn close_waits_for_a_manual_clock_only_while_a_timer_is_within_its_timeout() {
    watchdog(|| {
        let rig = Rig::new();
        let [first, second, _far] =
            [SECOND, 2 * SECOND, 2 * HOUR].map(|delay| rig.pool.schedule(delay, || ()).unwrap());
        let closing = rig.pool.close_async(HOUR);
        rig.jump(SECOND);
        first.join().unwrap();
        assert!(second.cancel());
        assert_eq!(block_on(closing).unstarted.len(), 1);
    });
}

#[test]
fn cancelling_periodic_tasks_is_a_clean_close_and_discarding_a_timer_is_not() {
    watchdog(|| {
        for (discarded, text) in [
            (0, "every task finished"),
            (1, "0 still running, 0 never started, 1 discarded"),
        ] {
            let work = Executors::new_fixed_thread_pool(1);
            let rig = Rig::with(|builder| builder.run_on(&work));
            rig.pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
            rig.pool.schedule(SECOND, || ()).unwrap();
            let closing = rig.pool.close_async(PATIENCE);
            if discarded > 0 {
                work.shutdown();
            }
            rig.clock.advance(SECOND);
            let report = block_on(closing);
            assert_eq!((report.terminated, report.discarded), (true, discarded));
            assert_eq!(
                (report.is_clean(), &*report.to_string()),
                (discarded == 0, text)
            );
        }
    });
}

/// Gives `capture` to a periodic task that is not due, which `shutdown` cancels.
fn hold(pool: &ScheduledThreadPoolHandle, capture: impl Send + 'static) -> PeriodicHandle {
    let task = move || _ = &capture;
    pool.schedule_at_fixed_rate(HOUR, HOUR, task).unwrap()
}

#[test]
fn close_keeps_its_other_timers_when_it_cancels_the_task_that_owns_the_pool() {
    watchdog(|| {
        let Rig { pool, clock, .. } = Rig::new();
        let (handle, timer) = (pool.handle(), pool.schedule(SECOND, || ()).unwrap());
        let heartbeat = hold(&handle, pool);
        let closing = handle.close_async(PATIENCE);
        assert!(heartbeat.join().unwrap_err().is_cancelled());
        clock.advance(SECOND);
        assert!(block_on(closing).is_clean() && timer.join().is_ok());
    });
}

#[test]
fn close_does_not_wait_past_its_timeout_for_a_destructor() {
    struct Stuck(Gate);
    impl Drop for Stuck {
        fn drop(&mut self) {
            self.0.wait();
        }
    }
    watchdog(|| {
        let (pool, gate) = (Executors::new_scheduled_thread_pool(1), Gate::new());
        hold(&pool.handle(), Stuck(gate.clone()));
        assert!(!pool.close(ms(10)).is_clean());
        gate.await_arrivals(1);
        assert!(!pool.is_terminated());
        gate.open();
        assert!(pool.await_termination(PATIENCE));
    });
}

#[test]
fn a_timer_that_is_dropped_unrun_waits_for_no_pool_that_it_owns() {
    type End = fn(&ScheduledThreadPoolHandle, &dyn Fn());
    let endings: [End; 4] = [
        |_, cancel| cancel(),
        |pool, _| pool.shutdown(),
        |pool, _| drop(pool.shutdown_now()),
        |pool, _| drop(pool.close(ms(1))),
    ];
    for (end, is_periodic) in endings
        .into_iter()
        .flat_map(|end| [(end, true), (end, false)])
    {
        watchdog(move || {
            let builder = ScheduledThreadPoolExecutor::builder().delayed_after_shutdown(false);
            let (pool, busy) = (
                builder.build().unwrap(),
                Executors::new_fixed_thread_pool(1),
            );
            let (handle, other) = (pool.handle(), busy.handle());
            let gates = [occupy(&pool), occupy(&busy)];
            if is_periodic {
                let ticker = hold(&handle, (pool, busy));
                end(&handle, &|| assert!(ticker.cancel()));
            } else {
                let timer = handle.schedule(HOUR, move || drop((pool, busy))).unwrap();
                end(&handle, &|| assert!(timer.cancel()));
            }
            eventually("both are dropped", || other.is_shutdown());
            assert_eq!((handle.stats().active, other.stats().active), (1, 1));
            gates.iter().for_each(Gate::open);
            assert!(handle.await_termination(PATIENCE) && other.await_termination(PATIENCE));
        });
    }
}

#[test]
fn a_worker_of_the_run_on_pool_does_not_wait_for_the_timers_behind_it() {
    watchdog(|| {
        let work = Executors::new_fixed_thread_pool(1);
        let (rig, (send, owner)) = (Rig::with(|builder| builder.run_on(&work)), channel());
        work.execute(move || drop(owner.recv())).unwrap();
        let (handle, timer) = (rig.pool.handle(), rig.pool.schedule(NOW, || 1).unwrap());
        send.send(rig.pool).unwrap();
        assert_eq!(timer.join().unwrap(), 1);
        assert!(handle.await_termination(PATIENCE));
    });
}

#[test]
fn a_timer_thread_does_not_wait_for_the_run_on_pool_whose_owner_it_discards() {
    watchdog(|| {
        let work = Arc::new(Executors::new_fixed_thread_pool(1));
        let (rig, gate) = (Rig::with(|builder| builder.run_on(&work)), Gate::new());
        let (later, wait) = (rig.pool.schedule(2 * SECOND, || ()).unwrap(), gate.task());
        let joiner = work
            .submit(move || (wait(), later.is_finished()).1)
            .unwrap();
        work.shutdown();
        rig.pool.schedule(SECOND, move || drop(work)).unwrap();
        thread::spawn(move || (rig.jump(2 * SECOND), gate.open()));
        assert!(joiner.join().unwrap());
    });
}
