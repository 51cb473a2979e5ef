//! Tasks that run again and again.

use std::ops::ControlFlow;
use std::time::Duration;

use poolworks::prelude::*;

use crate::support::*;

/// A stopwatch task whose first run takes `first`, and whose others take `rest`.
fn slow(rig: &Rig, first: Duration, rest: Duration) -> (Log<u128>, impl FnMut() + Send + use<>) {
    let clock = rig.clock.clone();
    rig.stopwatch(move |run| clock.advance(if run == 1 { first } else { rest }))
}

#[test]
fn a_fixed_rate_does_not_drift() {
    watchdog(|| {
        let rig = Rig::new();
        let (starts, task) = slow(&rig, ms(3), ms(3));
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(ms(5), ms(10), task)
            .unwrap();
        rig.clock.run_for(ms(40));
        assert_eq!(starts.take(), [5, 15, 25, 35]);
        assert_eq!(
            (
                ticker.runs(),
                ticker.missed_ticks(),
                ticker.time_until_due()
            ),
            (4, 0, ms(5))
        );
    });
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_a_run() {
    watchdog(|| {
        let rig = Rig::new();
        let (starts, task) = slow(&rig, ms(100), ms(3));
        let poller = rig
            .pool
            .schedule_with_fixed_delay(ms(5), ms(10), task)
            .unwrap();
        rig.clock.run_for(ms(145));
        assert_eq!(starts.take(), [5, 115, 128, 141]);
        assert_eq!(poller.missed_ticks(), 0);
    });
}

#[test]
fn ticks_missed_during_a_long_run_follow_the_policy() {
    watchdog(|| {
        let caught_up = [vec![0], vec![1005; 100], vec![1010, 1020]].concat();
        for (policy, expected) in [
            (MissedTicks::default(), caught_up),
            (MissedTicks::Skip, vec![0, 1010, 1020]),
            (MissedTicks::Delay, vec![0, 1005, 1015]),
        ] {
            let rig = Rig::with(|builder| builder.size(4).missed_ticks(policy));
            rig.pool.prestart_core_threads();
            let (starts, task) = slow(&rig, ms(1005), NOW);
            let ticker = rig
                .pool
                .schedule_at_fixed_rate(SECOND, ms(10), task)
                .unwrap();
            rig.clock.run_for(SECOND + ms(1020));
            let starts: Vec<_> = starts.take().iter().map(|start| start - 1000).collect();
            assert_eq!(
                (starts, ticker.missed_ticks()),
                (expected, 100),
                "{policy:?}"
            );
        }
    });
}

#[test]
fn ticks_missed_during_a_stall_follow_the_policy() {
    watchdog(|| {
        for (policy, expected) in [
            (MissedTicks::CatchUp, vec![35, 35, 35, 40, 50]),
            (MissedTicks::Skip, vec![35, 40, 50]),
            (MissedTicks::Delay, vec![35, 45]),
        ] {
            let rig = Rig::with(|builder| builder.missed_ticks(policy));
            let (starts, task) = rig.stopwatch(|_| ());
            let ticker = rig
                .pool
                .schedule_at_fixed_rate(ms(10), ms(10), task)
                .unwrap();
            rig.jump(ms(35));
            rig.clock.run_for(ms(15));
            assert_eq!(
                (starts.take(), ticker.missed_ticks()),
                (expected, 2),
                "{policy:?}"
            );
        }
    });
}

#[test]
fn runs_never_overlap_however_far_behind_they_are() {
    watchdog(|| {
        let (pool, inside) = (Executors::new_scheduled_thread_pool(4), Tally::new());
        pool.prestart_core_threads();
        let mut runs = 0;
        let ticker = pool.schedule_at_fixed_rate(NOW, Duration::from_nanos(1), move || {
            let _token = inside.token();
            runs += 1;
            match inside.get() {
                1 if runs < 5000 => ControlFlow::Continue(()),
                at_once => ControlFlow::Break((runs, at_once)),
            }
        });
        assert_eq!(ticker.unwrap().join().unwrap(), (5000, 1));
    });
}

#[test]
fn a_periodic_task_keeps_its_turn_among_equal_due_times() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        rig.pool.schedule(ms(20), log.task('a')).unwrap();
        rig.pool
            .schedule_at_fixed_rate(ms(10), ms(10), log.task('b'))
            .unwrap();
        rig.pool.schedule(ms(20), log.task('c')).unwrap();
        rig.clock.run_for(ms(20));
        assert_eq!(log.take(), ['b', 'a', 'b', 'c']);
    });
}

fn failing_on_run_two(rig: &Rig) -> PeriodicHandle {
    let (_, task) = rig.stopwatch(|run| {
        if run == 2 {
            quiet_panic("run 2")
        }
    });
    let ticker = rig
        .pool
        .schedule_at_fixed_rate(SECOND, SECOND, task)
        .unwrap();
    rig.clock.run_for(5 * SECOND);
    assert_eq!(rig.panics.take(), ["run 2"]);
    assert_eq!(rig.pool.stats().panicked, 1);
    ticker
}

#[test]
fn a_panic_is_reported_and_the_task_goes_on() {
    watchdog(|| {
        let rig = Rig::new();
        let ticker = failing_on_run_two(&rig);
        assert_eq!((ticker.runs(), ticker.is_finished()), (5, false));
        assert_eq!(rig.pool.stats().completed, 5);
    });
}

#[test]
fn a_panic_that_stops_the_task_reaches_the_handler_once_and_the_joiner() {
    watchdog(|| {
        let rig = Rig::with(|builder| builder.after_panic(AfterPanic::Stop));
        let ticker = failing_on_run_two(&rig);
        assert_eq!((ticker.runs(), ticker.cancel()), (2, false));
        assert_eq!(
            ticker.join().unwrap_err().into_panic().unwrap().message(),
            Some("run 2")
        );

        let rig = Rig::with(|builder| builder.after_panic(AfterPanic::Stop));
        drop(failing_on_run_two(&rig));
        assert!(rig.panics.take().is_empty());
    });
}

#[test]
fn a_task_that_only_panics_is_accepted() {
    watchdog(|| {
        let rig = Rig::new();
        rig.pool
            .schedule_at_fixed_rate(NOW, SECOND, || quiet_panic("always"))
            .unwrap();
        rig.clock.run_for(SECOND);
        assert_eq!(rig.panics.take(), ["always"; 2]);
    });
}

#[test]
fn a_task_can_end_itself_with_a_value() {
    watchdog(|| {
        let (rig, payloads) = (Rig::new(), Tally::new());
        let (mut held, mut tries) = (holding(&payloads), 0);
        let retry = rig
            .pool
            .schedule_with_fixed_delay(NOW, SECOND, move || {
                held();
                tries += 1;
                if tries < 3 {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(tries)
                }
            })
            .unwrap();
        rig.clock.run_for(HOUR);
        assert_eq!(
            (retry.runs(), retry.time_until_due(), retry.cancel()),
            (3, Duration::MAX, false)
        );
        assert_eq!((payloads.get(), rig.pool.stats().queued), (0, 0));
        assert_eq!(block_on(retry).unwrap(), 3);
    });
}

#[test]
fn cancelling_between_runs_frees_the_task_at_once() {
    watchdog(|| {
        let (rig, payloads) = (Rig::new(), Tally::new());
        let mut ticker = rig
            .pool
            .schedule_at_fixed_rate(NOW, SECOND, holding(&payloads))
            .unwrap();
        rig.clock.run_for(SECOND);
        assert!(ticker.join_timeout(NOW).unwrap_err().is_timeout());
        assert!(ticker.canceller().cancel() && !ticker.cancel());
        assert_eq!(
            (
                payloads.get(),
                rig.pool.stats().queued,
                ticker.is_finished()
            ),
            (0, 0, true)
        );
        rig.clock.run_for(HOUR);
        assert_eq!(ticker.runs(), 2);
        assert!(ticker.join().unwrap_err().is_cancelled());
    });
}

#[test]
fn cancelling_reaches_a_run_and_the_join_waits_for_it() {
    watchdog(|| {
        let (rig, woken, gate) = (Rig::new(), Log::new(), Gate::new());
        let (log, inside) = (woken.clone(), gate.clone());
        let (_, task) = rig.stopwatch(move |run| {
            if run == 2 {
                inside.meet(1);
                log.push((poolworks::sleep(HOUR).is_err(), poolworks::is_cancelled()));
                inside.wait();
            }
        });
        let mut ticker = rig.pool.schedule_at_fixed_rate(NOW, SECOND, task).unwrap();
        rig.clock.advance(HOUR);
        gate.await_arrivals(1);
        assert!(ticker.cancel());
        gate.await_arrivals(2);
        assert!(ticker.join_timeout(NOW).unwrap_err().is_timeout());
        gate.open();
        assert!(ticker.join_timeout(PATIENCE).unwrap_err().is_cancelled());
        assert_eq!((woken.take(), ticker.runs()), (vec![(true, true)], 2));
    });
}

#[test]
fn cancelling_never_loses_a_race_with_the_next_run() {
    watchdog(|| {
        let (pool, payloads) = (Executors::new_scheduled_thread_pool(2), Tally::new());
        for round in 0..2000 {
            let period = [Duration::from_nanos(1), HOUR][round % 2];
            let ticker = pool
                .schedule_at_fixed_rate(NOW, period, holding(&payloads))
                .unwrap();
            (0..round % 5).for_each(|_| std::thread::yield_now());
            assert!(ticker.cancel());
            assert!(ticker.join().unwrap_err().is_cancelled());
            assert_eq!(payloads.get(), 0);
        }
        assert!(pool.wait_idle(PATIENCE));
        assert_eq!(pool.stats().queued, 0);
    });
}

#[test]
fn dropping_a_periodic_handle_cancels_only_when_asked_to() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        let start = |name| {
            rig.pool
                .schedule_at_fixed_rate(SECOND, SECOND, log.task(name))
                .unwrap()
        };
        drop((start("kept"), start("guard").cancel_on_drop()));
        rig.clock.run_for(2 * SECOND);
        assert_eq!(log.take(), ["kept"; 2]);
    });
}

#[test]
fn a_zero_period_is_refused_and_the_task_comes_back_as_one_run() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        for refused in [
            rig.pool
                .schedule_at_fixed_rate(NOW, NOW, log.task(()))
                .unwrap_err(),
            rig.pool
                .schedule_with_fixed_delay(NOW, NOW, log.task(()))
                .unwrap_err(),
        ] {
            assert_eq!(refused.reason(), RejectReason::ZeroPeriod);
            refused.into_task().run();
        }
        rig.clock.run_for(HOUR);
        assert_eq!((log.take().len(), rig.pool.stats().rejected), (2, 2));
    });
}

#[test]
fn the_longest_period_means_one_run() {
    watchdog(|| {
        for policy in [MissedTicks::CatchUp, MissedTicks::Skip, MissedTicks::Delay] {
            let rig =
                Rig::with(|builder| builder.missed_ticks(policy).periodic_after_shutdown(true));
            let ticker = rig
                .pool
                .schedule_at_fixed_rate(NOW, Duration::MAX, || ())
                .unwrap();
            rig.clock.run_for(Duration::MAX);
            assert_eq!((ticker.runs(), ticker.time_until_due()), (1, Duration::MAX));
            rig.pool.shutdown();
            assert!(ticker.join().unwrap_err().is_cancelled());
        }
    });
}

#[test]
fn a_panicking_destructor_is_reported_and_the_handle_resolves() {
    watchdog(|| {
        struct Bomb;
        impl Drop for Bomb {
            fn drop(&mut self) {
                quiet_panic("bomb");
            }
        }
        let rig = Rig::new();
        let start = |delay| {
            let bomb = Bomb;
            rig.pool
                .schedule_at_fixed_rate(delay, SECOND, move || {
                    let _ = &bomb;
                    ControlFlow::Break(1)
                })
                .unwrap()
        };
        assert_eq!(start(NOW).join().unwrap(), 1);
        let cancelled = start(HOUR);
        assert!(cancelled.cancel() && cancelled.join().unwrap_err().is_cancelled());
        assert_eq!(rig.panics.take(), ["bomb"; 2]);
    });
}
