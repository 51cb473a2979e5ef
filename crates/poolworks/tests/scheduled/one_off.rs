//! Timers that run once.

use std::time::{Duration, Instant};

use poolworks::prelude::*;

use crate::support::*;

#[test]
fn a_timer_runs_when_it_is_due_and_not_a_nanosecond_before() {
    watchdog(|| {
        let rig = Rig::new();
        let timer = rig.pool.schedule(SECOND, || 42).unwrap();
        assert_eq!(timer.time_until_due(), SECOND);
        rig.jump(SECOND - Duration::from_nanos(1));
        assert!(!timer.is_finished());
        assert_eq!(timer.time_until_due(), Duration::from_nanos(1));
        rig.jump(Duration::from_nanos(1));
        assert!(timer.is_finished());
        assert_eq!(timer.time_until_due(), NOW);
        assert!(!timer.cancel());
        assert_eq!(timer.join().unwrap(), 42);
    });
}

#[test]
fn no_timer_is_early_on_the_real_clock() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(3);
        let mut random = fastrand::Rng::with_seed(1);
        let timers: Vec<_> = (0..400)
            .map(|index| {
                let delay = Duration::from_micros(random.u64(..60_000));
                let due = Instant::now() + delay;
                let timer = match index % 2 {
                    0 => pool.schedule(delay, Instant::now),
                    _ => pool.schedule_at(due, Instant::now),
                };
                (due, timer.unwrap())
            })
            .collect();
        for (due, timer) in timers {
            assert!(timer.join().unwrap() >= due);
        }
    });
}

#[test]
fn timers_run_by_due_time_and_then_by_submission() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        let mut random = fastrand::Rng::with_seed(2);
        let mut expected: Vec<_> = (0..20_000).map(|id| (random.u64(1..50), id)).collect();
        for &timer in &expected {
            rig.pool.schedule(ms(timer.0), log.task(timer)).unwrap();
        }
        rig.jump(SECOND);
        expected.sort();
        assert_eq!(log.take(), expected);
    });
}

#[test]
fn execute_and_submit_are_timers_that_are_due_at_once() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        let (pool, gate) = (&rig.pool, rig.occupy());
        pool.schedule(ms(1), log.task("later")).unwrap();
        pool.execute(log.task("executed")).unwrap();
        pool.schedule(NOW, log.task("scheduled")).unwrap();
        drop(
            pool.task()
                .priority(9)
                .submit(log.task("submitted"))
                .unwrap(),
        );
        pool.schedule_at(rig.clock.now() - SECOND, log.task("past"))
            .unwrap();
        pool.schedule_at(rig.clock.now() - 2 * SECOND, log.task("long past"))
            .unwrap();
        gate.open();
        rig.jump(ms(1));
        assert_eq!(
            log.take(),
            [
                "long past",
                "past",
                "executed",
                "scheduled",
                "submitted",
                "later"
            ]
        );
    });
}

#[test]
fn an_earlier_timer_cuts_the_leaders_sleep_short() {
    watchdog(|| {
        for size in [1, 3] {
            let pool = Executors::new_scheduled_thread_pool(size);
            pool.schedule(HOUR, || ()).unwrap();
            for round in 0..20 {
                assert_eq!(
                    pool.schedule(ms(1), move || round).unwrap().join().unwrap(),
                    round
                );
            }
        }
    });
}

#[test]
fn cancelled_timers_leave_at_once() {
    watchdog(|| {
        let (rig, payloads) = (Rig::new(), Tally::new());
        let set = |_| rig.pool.schedule(HOUR, holding(&payloads)).unwrap();
        let timers: Vec<_> = (0..100_000).map(set).collect();
        assert_eq!(
            (payloads.get(), rig.pool.stats().queued),
            (100_000, 100_000)
        );
        assert!(timers.iter().all(TimerHandle::cancel));
        let stats = rig.pool.stats();
        assert_eq!(
            (payloads.get(), stats.queued, stats.cancelled),
            (0, 0, 100_000)
        );
        rig.jump(HOUR);
        assert_eq!(rig.pool.stats().completed, 0);
        assert!(
            timers
                .into_iter()
                .all(|timer| timer.join().unwrap_err().is_cancelled())
        );
    });
}

#[test]
fn dropping_a_handle_cancels_only_when_asked_to() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        drop(rig.pool.schedule(SECOND, log.task("kept")).unwrap());
        drop(
            rig.pool
                .schedule(SECOND, log.task("guard"))
                .unwrap()
                .cancel_on_drop(),
        );
        rig.jump(SECOND);
        assert_eq!(log.take(), ["kept"]);
    });
}

#[test]
fn a_running_timer_can_be_asked_to_stop() {
    watchdog(|| {
        let (rig, started) = (Rig::new(), Gate::new());
        let gate = started.clone();
        let timer = rig
            .pool
            .schedule(NOW, move || {
                gate.meet(1);
                poolworks::sleep(HOUR).unwrap_err()
            })
            .unwrap();
        started.await_arrivals(1);
        assert!(timer.canceller().cancel());
        assert!(timer.join().unwrap_err().is_cancelled());
        assert_eq!(rig.pool.stats().panicked, 0);
    });
}

#[test]
fn a_panic_goes_to_the_joiner_or_else_once_to_the_handler() {
    watchdog(|| {
        let rig = Rig::new();
        let fail = |message| {
            rig.pool
                .schedule(SECOND, move || -> u8 { quiet_panic(message) })
                .unwrap()
        };
        let (joined, late) = (fail("joined"), fail("dropped after"));
        drop(fail("dropped before"));
        rig.jump(SECOND);
        drop(late);
        assert_eq!(
            joined.join().unwrap_err().into_panic().unwrap().message(),
            Some("joined")
        );
        assert_eq!(rig.panics.take(), ["dropped before", "dropped after"]);
        assert_eq!(rig.pool.stats().panicked, 3);
    });
}

#[test]
fn the_longest_delay_means_never() {
    watchdog(|| {
        let rig = Rig::new();
        let never = rig.pool.schedule(Duration::MAX, || ()).unwrap();
        let far = rig.pool.schedule(HOUR * 24 * 365 * 200, || ()).unwrap();
        rig.jump(Duration::MAX);
        rig.jump(Duration::MAX);
        assert!(far.is_finished());
        assert_eq!(never.time_until_due(), Duration::MAX);
        assert!(rig.clock.now() > Instant::now());
        rig.pool.submit(|| ()).unwrap().join().unwrap();
        rig.pool.shutdown();
        assert!(never.join().unwrap_err().is_cancelled());
        assert!(rig.pool.await_termination(PATIENCE));
    });
}

#[test]
fn a_timer_can_be_awaited_or_joined_with_a_timeout() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(1);
        assert_eq!(block_on(pool.schedule(ms(2), || 7).unwrap()).unwrap(), 7);
        let mut far = pool.schedule(HOUR, || ()).unwrap();
        assert!(far.join_timeout(ms(1)).unwrap_err().is_timeout());
        assert!(far.cancel());
        assert!(block_on(far).unwrap_err().is_cancelled());
    });
}

#[test]
fn lateness_shows_while_a_slow_task_blocks_and_afterwards() {
    watchdog(|| {
        let rig = Rig::with(|builder| builder.measure(true));
        let gate = rig.occupy();
        rig.pool.schedule(ms(10), || ()).unwrap();
        assert_eq!(rig.pool.lag(), NOW);
        rig.clock.advance(ms(250));
        assert_eq!(rig.pool.lag(), ms(240));
        assert!(!rig.pool.wait_idle(NOW));
        gate.open();
        rig.jump(NOW);
        let stats = rig.pool.stats();
        assert_eq!(
            (stats.timer_lateness.count(), stats.timer_lateness.sum()),
            (2, ms(240))
        );
        assert_eq!((stats.run_time.count(), rig.pool.lag()), (2, NOW));
        assert!(stats.queue_wait.sum() >= ms(240));
    });
}

#[test]
fn hooks_see_where_a_timer_was_set() {
    watchdog(|| {
        let origins = Log::new();
        let seen = origins.clone();
        let rig = Rig::with(|builder| {
            builder.before_task(move |task| seen.push(task.origin.file().to_owned()))
        });
        rig.pool.schedule(NOW, || ()).unwrap();
        rig.pool.schedule_at_fixed_rate(NOW, SECOND, || ()).unwrap();
        rig.clock.run_for(SECOND);
        assert_eq!(origins.take(), [file!(); 3]);
    });
}

#[test]
fn a_manual_clock_steps_through_timers_that_pools_set_for_each_other() {
    watchdog(|| {
        let rig = Rig::new();
        let other = ScheduledThreadPoolExecutor::builder()
            .clock(&rig.clock)
            .build()
            .unwrap();
        let (starts, last) = rig.stopwatch(|_| ());
        let first = rig.pool.handle();
        other
            .schedule(ms(10), move || {
                let second = first.clone();
                first
                    .execute(move || drop(second.schedule(ms(5), last)))
                    .unwrap();
            })
            .unwrap();
        let start = rig.clock.now();
        rig.clock.run_for(SECOND);
        assert_eq!((starts.take(), rig.clock.now() - start), (vec![15], SECOND));

        let clock = rig.clock.clone();
        let inside = rig.pool.submit(move || clock.run_for(SECOND)).unwrap();
        assert!(
            inside
                .join()
                .unwrap_err()
                .to_string()
                .contains("its own task")
        );
    });
}

#[test]
fn pools_and_handles_can_cross_threads() {
    fn is_shareable<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
    is_shareable::<ScheduledThreadPoolExecutor>();
    is_shareable::<ScheduledThreadPoolHandle>();
    is_shareable::<TimerHandle<std::cell::Cell<u8>>>();
    is_shareable::<PeriodicHandle>();
    is_shareable::<ManualClock>();
}

#[test]
fn timers_that_someone_waits_for_are_cancelled_as_cleanly() {
    watchdog(|| {
        let (rig, payloads) = (Rig::new(), Tally::new());
        let set = |index: u64| {
            rig.pool
                .schedule(HOUR + ms(index * 7919 % 1000), holding(&payloads))
                .unwrap()
        };
        let cancellers: Vec<_> = (0..20_000).map(|index| set(index).canceller()).collect();
        assert!(cancellers.iter().skip(10).all(Canceller::cancel));
        assert_eq!((payloads.get(), rig.pool.stats().queued), (10, 10));
        rig.jump(2 * HOUR);
        let stats = rig.pool.stats();
        assert_eq!(
            (stats.completed, stats.cancelled, stats.queued),
            (10, 19_990, 0)
        );
    });
}

#[test]
fn a_timer_runs_or_exactly_one_of_its_racing_cancellers_wins() {
    watchdog(|| {
        let (pool, wins) = (Executors::new_scheduled_thread_pool(2), Tally::new());
        let set = |index: u64| {
            pool.schedule(Duration::from_micros(index % 4000), || ())
                .unwrap()
        };
        let timers: Vec<_> = (0..20_000).map(set).collect();
        let ways: [fn(&TimerHandle<()>) -> bool; 3] = [
            |timer| timer.cancel(),
            |timer| !timer.is_finished() && timer.cancel(),
            |timer| timer.canceller().cancel(),
        ];
        std::thread::scope(|scope| {
            for cancel in ways {
                let (timers, wins) = (&timers, &wins);
                scope.spawn(move || {
                    timers
                        .iter()
                        .rev()
                        .filter(|timer| cancel(timer))
                        .for_each(|_| _ = wins.add())
                });
            }
        });
        let cancelled = timers.into_iter().filter_map(|timer| timer.join().err());
        assert_eq!(
            cancelled.filter(TaskError::is_cancelled).count(),
            wins.get()
        );
        assert!(pool.wait_idle(PATIENCE));
        let stats = pool.stats();
        assert_eq!(
            (stats.completed + stats.cancelled, stats.queued),
            (20_000, 0)
        );
    });
}

#[test]
fn a_destructor_may_panic_or_use_the_pool_when_its_timer_is_cancelled() {
    watchdog(|| {
        struct Meddler(ScheduledThreadPoolHandle);
        impl Drop for Meddler {
            fn drop(&mut self) {
                self.0.schedule(HOUR, || ()).unwrap();
                quiet_panic("destructor");
            }
        }
        let rig = Rig::new();
        let meddler = Meddler(rig.pool.handle());
        let timer = rig.pool.schedule(SECOND, move || drop(meddler)).unwrap();
        assert!(timer.cancel() && timer.is_finished() && !timer.cancel());
        assert_eq!(rig.panics.take(), ["destructor"]);
        assert_eq!(rig.pool.stats().queued, 1);
    });
}
