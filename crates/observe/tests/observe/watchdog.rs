//! Alerts.

use std::sync::mpsc::{TryRecvError, channel};
use std::time::Duration;

use poolworks_core::Executor;
use poolworks_executors::{Executors, Queue, ThreadPoolExecutor};
use poolworks_observe::{Alert, Watchdog};
use poolworks_testkit::{Gate, PATIENCE, Tally, eventually, watchdog};

use crate::support::{each_kind, start};

#[test]
fn a_slow_task_in_any_kind_of_pool_is_reported_once_and_the_pool_is_not_kept_alive() {
    watchdog(|| {
        let (dog, alerts) = start(Watchdog::builder().repeat(Duration::MAX));
        let alive = Tally::new();
        for (pool, _owner) in each_kind(&alive) {
            dog.watch(&pool).task_limit(Duration::MAX);
            dog.watch(&pool).task_limit(Duration::from_millis(5));
            let gate = Gate::new();
            let line = line!() + 1;
            pool.execute(gate.task()).unwrap();
            let alert = alerts.recv_timeout(PATIENCE).unwrap();
            assert_eq!(alert.pool(), "p");
            assert!(matches!(alert, Alert::SlowTask { origin, .. } if origin.line() == line));
            gate.open();
        }
        eventually("the pools are freed", || alive.get() == 0);
        eventually("they are forgotten", || {
            !format!("{dog:?}").contains("WatchedPool")
        });
        drop(dog);
        assert_eq!(alerts.try_recv().err(), Some(TryRecvError::Disconnected));
    });
}

#[test]
fn a_queue_of_the_greatest_capacity_does_not_stop_the_watchdog() {
    watchdog(|| {
        let builder = ThreadPoolExecutor::builder().core_size(1);
        let pool = builder.queue(Queue::Bounded(usize::MAX)).build().unwrap();
        let ((dog, alerts), gate) = (start(Watchdog::builder()), Gate::new());
        (0..2).for_each(|_| pool.execute(gate.task()).unwrap());
        dog.watch(&pool).task_limit(Duration::ZERO);
        let alert = alerts.recv_timeout(PATIENCE);
        gate.open();
        assert!(matches!(alert, Ok(Alert::SlowTask { .. })), "{alert:?}");
    });
}

#[test]
fn the_callback_may_drop_its_watchdog() {
    watchdog(|| {
        let (pool, gate) = (Executors::new_fixed_thread_pool(1), Gate::new());
        let ((give, take), dropped) = (channel::<Watchdog>(), gate.clone());
        let builder = Watchdog::builder().interval(Duration::from_millis(1));
        let dog = builder.on_alert(move |_| {
            drop(take.recv());
            dropped.open();
        });
        let dog = dog.start().unwrap();
        dog.watch(&pool).task_limit(Duration::ZERO);
        give.send(dog).unwrap();
        pool.submit(gate.task()).unwrap().join().unwrap();
    });
}

#[test]
fn an_interval_out_of_range_is_refused() {
    for interval in [Duration::ZERO, Duration::MAX] {
        let error = Watchdog::builder().interval(interval).start().unwrap_err();
        let text = error.to_string();
        assert!(text.contains("interval") && text.contains("`1ms` to `1h`"));
    }
}
