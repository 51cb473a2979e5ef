//! Calls from outside a fork-join pool, in the metrics, the watchdog and the report of `close`.

use std::thread;
use std::time::{Duration, Instant};

use poolworks_core::ExecutorService;
use poolworks_pool_set::Report;
use poolworks_testkit::{Gate, eventually, watchdog};

use crate::support::{assert_mentions, occupy, set, value, watched};

#[test]
fn a_stuck_call_is_reported_with_the_callers_line() {
    watchdog(|| {
        for workers_only in [false, true] {
            let (pools, reports) = watched(
                "repeat: 1h",
                &format!(
                    "p: {{ type: fork-join, task_limit: 20ms, workers_only: {workers_only} }}"
                ),
            );
            let (pool, gate) = (pools.fork_join("p").unwrap(), Gate::new());
            let (work, line) = (gate.task(), line!() + 1);
            let caller = thread::spawn(move || pool.invoke(work));
            // On a loaded machine the worker can be late, and that is reported first.
            let is_slow = |report: &Report| matches!(report, Report::SlowTask { .. });
            let report = std::iter::repeat_with(|| reports.next()).find(is_slow);
            assert_mentions(report.unwrap(), &["pool `p`", &format!("calls.rs:{line}:")]);
            gate.open();
            caller.join().unwrap();
        }
    });
}

#[test]
fn a_call_that_cannot_start_is_reported_as_a_stalled_queue() {
    watchdog(|| {
        let (pools, reports) = watched(
            "window: never, repeat: 5ms",
            "p: { type: fork-join, size: 1, task_limit: 20ms }",
        );
        let pool = pools.fork_join("p").unwrap();
        let gate = occupy(&pool.executor_handle(), 1);
        thread::scope(|threads| {
            let call = format!("{}:{}:", file!(), line!() + 2);
            for _ in 0..2 {
                threads.spawn(|| pool.invoke(|| ()));
            }
            loop {
                let report = reports.next();
                if let Report::QueueStalled {
                    queued: 2, lasting, ..
                } = report
                {
                    assert!(lasting > Duration::from_millis(20));
                    assert_mentions(
                        report,
                        &["pool `p`", "stood still", "2 task(s) or call(s)", &call],
                    );
                    break;
                }
            }
            gate.open();
        });
    });
}

/// The slow task in `clock` shows that the watchdog has judged several windows.
#[cfg(target_os = "linux")]
#[test]
fn a_caller_that_computes_is_not_taken_for_blocked() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    watchdog(|| {
        let (pools, reports) = watched(
            "window: 100ms, repeat: 1h",
            "p: { type: fork-join }, clock: { type: single, task_limit: 500ms }",
        );
        let (pool, is_over) = (pools.fork_join("p").unwrap(), AtomicBool::new(false));
        // Only a pool with some CPU time is judged.
        poolworks_core::Executor::execute(&pool, || ()).unwrap();
        eventually("a worker has CPU time", || {
            value(&pools.prometheus_text(), "executor_cpu_seconds_total", "p").is_some()
        });
        let first = thread::scope(|threads| {
            threads.spawn(|| {
                pool.invoke(|| {
                    while !is_over.load(Relaxed) {
                        std::hint::spin_loop()
                    }
                })
            });
            let gate = occupy(&pools.executor("clock").unwrap(), 1);
            let first = reports.next();
            is_over.store(true, Relaxed);
            gate.open();
            first
        });
        assert_eq!(first.pool(), Some("clock"), "{first}");
    });
}

#[test]
fn a_call_shows_in_the_gauges_the_histograms_and_the_busy_time() {
    watchdog(|| {
        let pools = set("pools: { p: { type: fork-join, size: 1 } }");
        let (pool, gate) = (pools.fork_join("p").unwrap(), Gate::new());
        let read =
            |name| value(&pools.prometheus_text(), &format!("executor_{name}"), "p").unwrap();
        let (busy, last_look) = thread::scope(|threads| {
            threads.spawn(|| pool.invoke(gate.task()));
            gate.await_arrivals(1);
            threads.spawn(|| pool.invoke(|| ()));
            eventually("the second call waits", || read("queued_tasks") == 1.0);
            assert_eq!(read("active_threads"), 1.0);
            let before = read("busy_seconds_total");
            eventually("the first is busy", || {
                read("busy_seconds_total") > before + 0.02
            });
            let seen = (read("busy_seconds_total"), Instant::now());
            gate.open();
            seen
        });
        // The call counts for half of the time between the last look at it and the next.
        let half_gap = last_look.elapsed().as_secs_f64() / 2.0;
        assert!(read("busy_seconds_total") >= busy + half_gap);
        let counts = [
            "completed_tasks_total",
            "seconds_count",
            "idle_seconds_count",
        ];
        assert_eq!(counts.map(read), [2.0; 3]);
        assert!(read("seconds_sum") >= 0.01 && read("idle_seconds_sum") >= 0.01);
    });
}

#[test]
fn close_counts_each_call_that_runs_or_waits() {
    watchdog(|| {
        let pools = set("pools: { p: { type: fork-join, size: 2 } }");
        let (pool, gate) = (pools.fork_join("p").unwrap(), Gate::new());
        let report = thread::scope(|threads| {
            for _ in 0..5 {
                threads.spawn(|| pool.invoke(gate.task()));
            }
            gate.await_arrivals(2);
            eventually("three wait", || pool.stats().queued == 3);
            let report = pools.close(Duration::ZERO);
            gate.open();
            report
        });
        assert_eq!(
            report.to_string(),
            "pool `p`: 5 still running, 0 never started"
        );
    });
}

#[test]
fn close_is_not_clean_while_the_body_of_a_scope_runs() {
    watchdog(|| {
        let pools = set("pools: { p: { type: fork-join } }");
        let (pool, gate) = (pools.fork_join("p").unwrap(), Gate::new());
        let body = gate.task();
        let caller = thread::spawn(move || pool.scope(|_| body()));
        gate.await_arrivals(1);
        let report = pools.close(Duration::ZERO);
        gate.open();
        caller.join().unwrap();
        assert_eq!(
            report.to_string(),
            "pool `p`: 1 still running, 0 never started"
        );
    });
}
