//! Joining a timer on a worker of its own pool (guarantee 4).

use std::ops::ControlFlow;
use std::sync::mpsc::channel;
use std::time::Instant;

use poolworks::prelude::*;

use crate::support::*;

#[test]
fn the_only_worker_runs_the_timer_that_it_joins_but_not_early() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(1);
        let handle = pool.handle();
        let parent = pool.submit(move || {
            assert_eq!(handle.submit(|| 1).unwrap().join().unwrap(), 1);
            let due = Instant::now() + ms(20);
            handle
                .schedule_at(due, Instant::now)
                .unwrap()
                .join()
                .unwrap()
                >= due
        });
        assert!(parent.unwrap().join().unwrap());
        assert_eq!((pool.stats().completed, pool.stats().queued), (3, 0));
    });
}

#[test]
fn a_joining_worker_waits_for_a_manual_clock() {
    watchdog(|| {
        let rig = Rig::new();
        let (starts, task) = rig.stopwatch(|_| ());
        let child = rig.pool.schedule(SECOND, task).unwrap();
        let mut parent = rig.pool.submit(move || child.join()).unwrap();
        rig.clock.advance(ms(999));
        assert!(parent.join_timeout(ms(20)).unwrap_err().is_timeout());
        rig.clock.advance(ms(1));
        parent.join().unwrap().unwrap();
        assert_eq!(starts.take(), [1000]);
    });
}

#[test]
fn cancelling_a_far_timer_frees_the_worker_that_joins_it() {
    watchdog(|| {
        let pool = Executors::new_scheduled_thread_pool(1);
        let timer = pool.schedule(HOUR, || ()).unwrap();
        let ticker = pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        let cancellers = (timer.canceller(), ticker.canceller());
        let mut parent = pool.submit(move || [timer.join(), ticker.join()]).unwrap();
        assert!(parent.join_timeout(ms(10)).unwrap_err().is_timeout());
        cancellers.0.cancel();
        assert!(parent.join_timeout(ms(10)).unwrap_err().is_timeout());
        cancellers.1.cancel();
        assert!(
            parent
                .join()
                .unwrap()
                .into_iter()
                .all(|joined| joined.unwrap_err().is_cancelled())
        );
    });
}

#[test]
fn a_worker_that_joins_a_periodic_task_runs_it_on_time() {
    watchdog(|| {
        for size in [1, 2] {
            let pool = Executors::new_scheduled_thread_pool(size);
            let handle = pool.handle();
            let parent = pool.submit(move || {
                let (start, mut runs) = (Instant::now(), 0);
                let ticker = handle.schedule_at_fixed_rate(ms(1), ms(1), move || {
                    runs += 1;
                    match runs {
                        _ if start.elapsed() < ms(runs) => ControlFlow::Break("early"),
                        3 => quiet_panic("run 3"),
                        30 => ControlFlow::Break("done"),
                        _ => ControlFlow::Continue(()),
                    }
                });
                ticker.unwrap().join().unwrap()
            });
            assert_eq!(parent.unwrap().join().unwrap(), "done");
            assert_eq!(pool.stats().panicked, 1);
        }
    });
}

#[test]
fn a_single_thread_executor_refuses_a_join_of_a_later_task() {
    watchdog(|| {
        let pool = Executors::new_single_thread_scheduled_executor();
        let timer = pool.schedule(HOUR, || ()).unwrap();
        let ticker = pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        let joins = pool.submit(move || [timer.join(), ticker.join()]).unwrap();
        assert!(
            joins
                .join()
                .unwrap()
                .into_iter()
                .all(|joined| joined.unwrap_err().is_deadlock())
        );
        assert_eq!(pool.stats().queued, 2);
    });
}

#[test]
fn a_periodic_task_that_joins_itself_gets_an_error() {
    watchdog(|| {
        let rig = Rig::new();
        let ((send_handle, own_handle), (send_verdict, verdict)) = (channel(), channel());
        let ticker = rig.pool.schedule_at_fixed_rate(NOW, SECOND, move || {
            let own: PeriodicHandle = own_handle.recv().unwrap();
            send_verdict
                .send(own.join().unwrap_err().is_deadlock())
                .unwrap();
        });
        send_handle.send(ticker.unwrap()).unwrap();
        assert!(verdict.recv().unwrap());
    });
}
