//! Periodic tasks that have fallen behind, beside other timers.

use std::ops::ControlFlow;

use poolworks::prelude::*;

use crate::support::*;

/// Adds a task that is due every 10 ms and takes 40, until it has run `runs` times.
fn overrun(rig: &Rig, runs: usize) -> PeriodicHandle {
    let (clock, count) = (rig.clock.clone(), Tally::new());
    let task = move || {
        clock.advance(ms(40));
        match count.add() < runs {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    };
    rig.pool
        .schedule_at_fixed_rate(ms(1), ms(10), task)
        .unwrap()
}

#[test]
fn overrunning_tasks_delay_another_timer_by_one_run() {
    watchdog(|| {
        for policy in [MissedTicks::CatchUp, MissedTicks::Delay, MissedTicks::Skip] {
            for tasks in [1, 3] {
                let rig = Rig::with(|builder| builder.missed_ticks(policy));
                let tickers: Vec<_> = (0..tasks).map(|_| overrun(&rig, 50)).collect();
                let timers = [250, 500, 1001].map(|delay| {
                    let (clock, due) = (rig.clock.clone(), rig.clock.now() + ms(delay));
                    rig.pool
                        .schedule_at(due, move || clock.now() - due)
                        .unwrap()
                });
                rig.clock.run_for(HOUR);
                // A task that skips is never overdue, so each has a run in order of due time.
                let runs = if policy == MissedTicks::Skip {
                    tasks
                } else {
                    1
                };
                for late in timers.map(|timer| timer.join().unwrap()) {
                    assert!(late <= runs * ms(40), "{policy:?}, {tasks}: {late:?}");
                }
                assert!(tickers.iter().all(|ticker| ticker.runs() == 50));
            }
        }
    });
}

#[test]
fn tasks_that_catch_up_take_turns_and_lose_no_run() {
    watchdog(|| {
        let (rig, log) = (Rig::new(), Log::new());
        for name in ['a', 'b'] {
            let task = log.task(name);
            rig.pool
                .schedule_at_fixed_rate(SECOND, SECOND, task)
                .unwrap();
        }
        rig.pool.schedule(4 * SECOND, log.task('!')).unwrap();
        rig.jump(4 * SECOND);
        assert_eq!(String::from_iter(log.take()), "ab!ababab");
    });
}

#[test]
fn a_stream_of_other_tasks_does_not_starve_one_that_catches_up() {
    fn resubmit(pool: ScheduledThreadPoolHandle, until: Tally) {
        if until.get() < 100 {
            let again = pool.clone();
            pool.execute(move || resubmit(again, until)).unwrap();
        }
    }
    watchdog(|| {
        let (rig, runs) = (Rig::new(), Tally::new());
        resubmit(rig.pool.handle(), runs.clone());
        let tick = move || _ = runs.add();
        let ticker = rig.pool.schedule_at_fixed_rate(SECOND, SECOND, tick);
        rig.jump(100 * SECOND);
        assert_eq!(ticker.unwrap().runs(), 100);
    });
}

#[test]
fn an_overdue_run_is_queued_like_any_other() {
    watchdog(|| {
        let (rig, gate) = (Rig::new(), Gate::new());
        let [kept, cancelled] = [(); 2].map(|()| {
            let ticker = rig.pool.schedule_at_fixed_rate(SECOND, SECOND, || ());
            ticker.unwrap()
        });
        rig.pool.schedule(9 * SECOND, gate.task()).unwrap();
        rig.clock.advance(9 * SECOND);
        gate.await_arrivals(1);
        assert_eq!((rig.pool.stats().queued, rig.pool.lag()), (2, 7 * SECOND));
        assert!(cancelled.cancel());
        assert_eq!((rig.pool.shutdown_now().len(), kept.runs()), (1, 1));
        gate.open();
    });
}
