//! Running due tasks on another pool.

use std::thread;

use poolworks::prelude::*;

use crate::support::*;

fn workers(size: usize, capacity: usize, policy: Rejection) -> ThreadPoolExecutor {
    let builder = ThreadPoolExecutor::builder().name("work").core_size(size);
    builder
        .queue(Queue::Bounded(capacity))
        .rejection(policy)
        .build()
        .unwrap()
}

fn rig_on(pool: &ThreadPoolExecutor) -> Rig {
    Rig::with(|builder| builder.run_on(pool).measure(true))
}

#[test]
fn a_slow_task_delays_no_other_timer() {
    watchdog(|| {
        let work = workers(2, 8, Rejection::Abort);
        let rig = rig_on(&work);
        let gate = rig.occupy();
        let timer = rig
            .pool
            .schedule(ms(10), || thread::current().name().map(String::from))
            .unwrap();
        rig.clock.advance(ms(10));
        assert!(timer.join().unwrap().unwrap().starts_with("work-"));
        assert_eq!(
            work.worker_stats()[0].task_origin.unwrap().file(),
            file!().replace("forwarding", "support")
        );
        assert!(!rig.pool.wait_idle(NOW));
        gate.open();
        rig.jump(NOW);
        let stats = rig.pool.stats();
        assert_eq!(
            (
                stats.completed,
                stats.timer_lateness.count(),
                stats.timer_lateness.sum()
            ),
            (2, 2, NOW)
        );
    });
}

#[test]
fn a_forwarded_periodic_task_does_not_overlap_itself() {
    watchdog(|| {
        let work = workers(4, 8, Rejection::Abort);
        let (rig, gate) = (rig_on(&work), Gate::new());
        let inside = gate.clone();
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(NOW, SECOND, move || inside.wait())
            .unwrap();
        gate.await_arrivals(1);
        rig.clock.advance(9 * SECOND);
        rig.pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!((gate.arrivals(), rig.pool.stats().queued), (1, 0));
        gate.open();
        rig.jump(NOW);
        assert_eq!(ticker.runs(), 10);
    });
}

#[test]
fn an_evicted_run_is_a_missed_tick() {
    watchdog(|| {
        let work = workers(1, 1, Rejection::DiscardOldest);
        let (rig, gate) = (rig_on(&work), occupy(&work));
        let ticker = rig.pool.schedule_at_fixed_rate(NOW, SECOND, || ()).unwrap();
        eventually("the run is forwarded", || work.stats().queued == 1);
        let evictor = work.submit(|| ()).unwrap();
        gate.open();
        evictor.join().unwrap();
        rig.clock.run_for(SECOND);
        assert_eq!((ticker.runs(), ticker.missed_ticks()), (1, 1));
    });
}

#[test]
fn handles_resolve_when_the_other_pool_ends() {
    watchdog(|| {
        let work = workers(1, 8, Rejection::Abort);
        let (rig, gate) = (rig_on(&work), occupy(&work));
        let timers = [NOW, SECOND].map(|delay| rig.pool.schedule(delay, || ()).unwrap());
        let tickers = [NOW, SECOND].map(|delay| {
            rig.pool
                .schedule_at_fixed_rate(delay, SECOND, || ())
                .unwrap()
        });
        eventually("two are forwarded", || work.stats().queued == 2);
        drop(work.shutdown_now());
        rig.jump(SECOND);
        assert!(
            timers
                .into_iter()
                .all(|timer| timer.join().unwrap_err().is_discarded())
        );
        assert!(
            tickers
                .into_iter()
                .all(|ticker| ticker.join().unwrap_err().is_cancelled())
        );
        gate.open();
    });
}

#[test]
fn shutdown_waits_for_forwarded_timers_and_stops_forwarded_runs() {
    watchdog(|| {
        let work = workers(1, 8, Rejection::Abort);
        let (rig, gate) = (rig_on(&work), occupy(&work));
        let timer = rig.pool.schedule(NOW, || 1).unwrap();
        let ticker = rig.pool.schedule_at_fixed_rate(NOW, SECOND, || ()).unwrap();
        eventually("both are forwarded", || work.stats().queued == 2);
        rig.pool.shutdown();
        assert!(!rig.pool.await_termination(ms(10)));
        gate.open();
        assert!(rig.pool.await_termination(PATIENCE));
        assert_eq!(
            (timer.join().unwrap(), ticker.runs(), ticker.is_finished()),
            (1, 0, true)
        );
    });
}

#[test]
fn a_forwarded_task_sees_either_pool_stop() {
    watchdog(|| {
        for stop_scheduler in [true, false] {
            let work = workers(1, 8, Rejection::Abort);
            let (rig, started) = (rig_on(&work), Gate::new());
            let gate = started.clone();
            let timer = rig
                .pool
                .schedule(NOW, move || {
                    gate.meet(1);
                    poolworks::sleep(HOUR)
                })
                .unwrap();
            started.await_arrivals(1);
            drop(if stop_scheduler {
                rig.pool.shutdown_now()
            } else {
                work.shutdown_now()
            });
            assert!(timer.join().unwrap().is_err());
        }
    });
}

#[test]
fn a_forwarded_panic_belongs_to_the_scheduler() {
    watchdog(|| {
        let work = workers(1, 8, Rejection::Abort);
        let rig = rig_on(&work);
        let ticker = rig
            .pool
            .schedule_at_fixed_rate(NOW, SECOND, || quiet_panic("tick"))
            .unwrap();
        rig.jump(NOW);
        rig.pool.execute(|| quiet_panic("plain")).unwrap();
        rig.clock.run_for(SECOND);
        assert_eq!(
            (rig.panics.take(), ticker.runs()),
            (["tick", "plain", "tick"].map(String::from).into(), 2)
        );
        assert_eq!((rig.pool.stats().panicked, work.stats().panicked), (3, 0));
    });
}

#[test]
fn a_forwarded_task_can_join_its_own_timers_on_a_pool_of_one() {
    watchdog(|| {
        let work = workers(1, 8, Rejection::Abort);
        let pool = ScheduledThreadPoolExecutor::builder()
            .run_on(&work)
            .build()
            .unwrap();
        let handle = pool.handle();
        let parent = pool.submit(move || {
            let submitted = handle.submit(|| 1).unwrap().join().unwrap();
            submitted + handle.schedule(ms(2), || 2).unwrap().join().unwrap()
        });
        assert_eq!(parent.unwrap().join().unwrap(), 3);
        assert_eq!(pool.stats().completed, 3);
    });
}
