//! Shutting down and dropping.

use std::thread;

use poolworks::prelude::*;

use crate::support::*;

#[test]
fn shutdown_keeps_one_off_timers_and_cancels_periodic_tasks() {
    watchdog(|| {
        let (rig, log) = (Rig::with(|builder| builder.size(2)), Log::new());
        rig.pool.schedule(SECOND, log.task("once")).unwrap();
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(SECOND, SECOND, log.task("tick"))
            .unwrap();
        rig.pool.shutdown();
        assert!(ticker.is_finished() && ticker.join().unwrap_err().is_cancelled());
        assert!(rig.pool.schedule(NOW, || ()).unwrap_err().is_shutdown());
        assert!(
            rig.pool
                .schedule_with_fixed_delay(NOW, SECOND, || ())
                .unwrap_err()
                .is_shutdown()
        );
        assert!(rig.pool.execute(|| ()).unwrap_err().is_shutdown());
        assert!(!rig.pool.await_termination(ms(5)));
        rig.clock.advance(SECOND);
        assert!(rig.pool.await_termination(PATIENCE));
        let stats = rig.pool.stats();
        assert_eq!(
            (log.take(), stats.completed, stats.cancelled, stats.rejected),
            (vec!["once"], 1, 1, 3)
        );
    });
}

#[test]
fn shutdown_can_cancel_the_timers_that_are_not_yet_due() {
    watchdog(|| {
        let rig = Rig::with(|builder| builder.delayed_after_shutdown(false));
        let gate = rig.occupy();
        let [due, later] = [1, 2].map(|n| rig.pool.schedule(n * SECOND, move || n).unwrap());
        let overdue = rig.pool.schedule_at_fixed_rate(NOW, SECOND, || ()).unwrap();
        rig.clock.advance(SECOND);
        rig.pool.shutdown();
        assert!(later.join().unwrap_err().is_cancelled());
        assert_eq!((overdue.is_finished(), overdue.runs()), (true, 0));
        gate.open();
        assert_eq!(due.join().unwrap(), 1);
        assert!(rig.pool.await_termination(PATIENCE));
    });
}

#[test]
fn periodic_tasks_can_outlive_shutdown_until_they_are_cancelled() {
    watchdog(|| {
        let rig = Rig::with(|builder| builder.size(2).periodic_after_shutdown(true));
        rig.pool.prestart_core_threads();
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(SECOND, SECOND, || ())
            .unwrap();
        rig.pool.shutdown();
        rig.clock.run_for(30 * SECOND);
        assert_eq!((ticker.runs(), rig.pool.stats().pool_size), (30, 2));
        ticker.cancel();
        assert!(rig.pool.await_termination(PATIENCE));
    });
}

#[test]
fn a_run_in_progress_at_shutdown_is_the_last() {
    watchdog(|| {
        let (rig, gate) = (Rig::new(), Gate::new());
        let inside = gate.clone();
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(NOW, SECOND, move || inside.wait())
            .unwrap();
        gate.await_arrivals(1);
        rig.clock.advance(HOUR);
        rig.pool.shutdown();
        gate.open();
        assert!(rig.pool.await_termination(PATIENCE));
        assert_eq!(ticker.runs(), 1);
        assert!(ticker.join().unwrap_err().is_cancelled());
    });
}

#[test]
fn a_cancelled_timer_never_holds_up_shutdown() {
    watchdog(|| {
        for cancel_first in [true, false] {
            let pool = Executors::new_scheduled_thread_pool(2);
            let timers = [HOUR, 2 * HOUR].map(|delay| pool.schedule(delay, || ()).unwrap());
            if !cancel_first {
                pool.shutdown();
                assert!(!pool.await_termination(ms(5)));
            }
            assert!(timers.iter().all(TimerHandle::cancel));
            pool.shutdown();
            assert!(pool.await_termination(PATIENCE));
        }
    });
}

#[test]
fn dropping_the_pool_runs_what_is_due_and_cancels_the_rest() {
    watchdog(|| {
        let (rig, payloads) = (
            Rig::with(|builder| builder.periodic_after_shutdown(true)),
            Tally::new(),
        );
        let (gate, handle) = (rig.occupy(), rig.pool.handle());
        let due = rig.pool.schedule(NOW, || 1).unwrap();
        let far = rig.pool.schedule(HOUR, holding(&payloads)).unwrap();
        rig.pool
            .schedule_at_fixed_rate(NOW, SECOND, holding(&payloads))
            .unwrap();
        let dropper = thread::spawn(move || drop(rig));
        assert!(far.join().unwrap_err().is_cancelled());
        gate.open();
        dropper.join().unwrap();
        assert!(handle.is_terminated() && due.is_finished());
        assert_eq!(
            (
                due.join().unwrap(),
                payloads.get(),
                handle.stats().completed
            ),
            (1, 0, 2)
        );
    });
}

#[test]
fn a_pool_can_be_dropped_by_its_own_task() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(1);
        let (handle, far) = (pool.handle(), pool.schedule(HOUR, || ()).unwrap());
        handle.schedule(ms(1), move || drop(pool)).unwrap();
        assert!(far.join().unwrap_err().is_cancelled());
        assert!(handle.await_termination(PATIENCE));
    });
}

#[test]
fn shutdown_now_returns_the_pending_tasks_in_order_and_uncancelled() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        let started = Gate::new();
        let gate = started.clone();
        let sleeper = rig
            .pool
            .schedule_at_fixed_rate(NOW, SECOND, move || {
                gate.meet(1);
                poolworks::sleep(HOUR).unwrap_err();
            })
            .unwrap();
        started.await_arrivals(1);
        let last = rig.pool.schedule(HOUR, log.task(3)).unwrap();
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(SECOND, SECOND, log.task(2))
            .unwrap();
        rig.pool.schedule(ms(1), log.task(0)).unwrap().cancel();
        rig.pool.execute(log.task(1)).unwrap();

        let unstarted = rig.pool.shutdown_now();
        assert!(rig.pool.await_termination(PATIENCE));
        assert!(sleeper.is_finished() && !last.is_finished() && !ticker.is_finished());
        unstarted.into_iter().for_each(Task::run);
        assert_eq!((log.take(), rig.pool.stats().returned), (vec![1, 2, 3], 3));
        assert!(last.join().is_ok() && ticker.join().unwrap_err().is_cancelled());
        assert!(rig.panics.take().is_empty());
    });
}

#[test]
fn close_gives_back_the_timers_that_did_not_come_due_in_time() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(1);
        let far = pool.schedule(HOUR, || ()).unwrap();
        let report = pool.close(ms(1));
        assert_eq!((report.terminated, report.unstarted.len()), (false, 1));
        drop(report);
        assert!(far.join().unwrap_err().is_cancelled());
    });
}

#[test]
fn every_timer_is_accounted_for_when_shutdown_races_submitters() {
    watchdog(|| {
        for seed in 0..60 {
            let (pool, ran, payloads) = (
                Executors::new_scheduled_thread_pool(2),
                Tally::new(),
                Tally::new(),
            );
            let submit = |caller: u64| {
                let mut random = fastrand::Rng::with_seed(seed * 3 + caller);
                for _ in 0..200 {
                    let (ran, mut held) = (ran.clone(), holding(&payloads));
                    let delay = std::time::Duration::from_micros(random.u64(..300));
                    let timer = pool.schedule(delay, move || (held(), ran.add()));
                    timer
                        .ok()
                        .filter(|_| random.bool())
                        .map(|timer| timer.cancel());
                }
            };
            thread::scope(|scope| {
                for caller in 0..3 {
                    scope.spawn(move || submit(caller));
                }
                eventually("a timer was set", || pool.stats().largest_pool_size > 0);
                if seed % 2 == 0 {
                    pool.shutdown()
                } else {
                    drop(pool.shutdown_now())
                }
            });
            assert!(pool.await_termination(PATIENCE));
            let stats = pool.stats();
            assert_eq!(
                (stats.completed, stats.queued, payloads.get()),
                (ran.get() as u64, 0, 0)
            );
            assert_eq!(
                stats.completed + stats.cancelled + stats.rejected + stats.returned,
                600
            );
        }
    });
}
