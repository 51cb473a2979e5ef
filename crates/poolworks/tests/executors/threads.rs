//! How threads are made, the hooks that run on them, and what happens when there are none.

use std::error::Error;

use crate::support::*;

#[test]
fn threads_are_named_after_their_pool() {
    watchdog(|| {
        let name = || thread::current().name().unwrap().to_owned();
        assert_eq!(
            on_worker(&sized(1, 1).name("logs").build().unwrap(), name),
            "logs-1"
        );
        let unnamed = Executors::new_fixed_thread_pool(1);
        assert_eq!(
            on_worker(&unnamed, name),
            format!("{}-thread-1", unnamed.name())
        );
    });
}

#[test]
fn a_larger_stack_holds_a_larger_frame() {
    watchdog(|| {
        let pool = sized(1, 1).stack_size(64 << 20).build().unwrap();
        assert_eq!(
            on_worker(&pool, || std::hint::black_box(&mut [1_u8; 8 << 20]).len()),
            8 << 20
        );
    });
}

#[test]
fn hooks_run_in_order_around_threads_and_tasks() {
    watchdog(|| {
        let log = Log::default();
        let [start, before, after, stop, end] = [(); 5].map(|()| log.clone());
        let builder = sized(1, 1)
            .on_thread_start(move || start.add("start"))
            .before_task(move |task| before.add(format!("before {:?}", task.name)))
            .after_task(move |task| after.add(format!("after {}", task.panicked)))
            .on_thread_stop(move || stop.add("stop"))
            .on_terminated(move || end.add("end"));
        let pool = builder.build().unwrap();
        pool.task().name("a").execute(log.task("task")).unwrap();
        assert!(pool.submit(|| quiet_panic("b")).unwrap().join().is_err());
        log.add("joined");
        finish(&pool);
        pool.shutdown_now();
        let tasks = [
            "before Some(\"a\")",
            "task",
            "after false",
            "before None",
            "after true",
        ];
        assert_eq!(
            log.events(),
            [&["start"][..], &tasks, &["joined", "stop", "end"]].concat()
        );
    });
}

#[test]
fn a_panic_in_any_hook_is_reported_and_changes_nothing() {
    watchdog(|| {
        let reports = Log::default();
        let handler = reports.panic_handler();
        let builder = sized(1, 1)
            .on_thread_start(|| quiet_panic("start"))
            .before_task(|_| quiet_panic("before"))
            .after_task(|_| quiet_panic("after"))
            .on_thread_stop(|| quiet_panic("stop"))
            .on_terminated(|| quiet_panic("end"))
            .panic_handler(move |panic| {
                handler(panic);
                quiet_panic("handler")
            });
        let pool = builder.build().unwrap();
        assert_eq!(on_worker(&pool, || 7), 7);
        finish(&pool);
        assert_eq!(
            reports.events(),
            ["start", "before", "after", "stop", "end"]
        );
    });
}

#[test]
fn a_pool_that_can_start_no_thread_refuses_under_any_policy_and_recovers() {
    watchdog(|| {
        for policy in [Rejection::Abort, Rejection::Block, Rejection::Discard] {
            let pool = flaky(sized(2, 2).rejection(policy), |attempt| attempt == 1)
                .build()
                .unwrap();
            let refused = pool.execute(|| ()).unwrap_err();
            assert_eq!(refused.reason(), RejectReason::NoThread);
            assert_eq!(refused.source().unwrap().to_string(), "out of threads");
            assert_eq!((pool.stats().queued, pool.stats().pool_size), (0, 0));
            assert_eq!(on_worker(&pool, || 7), 7);
        }
    });
}

#[test]
fn live_workers_take_over_when_a_thread_cannot_start_and_growth_resumes() {
    watchdog(|| {
        let pool = flaky(sized(3, 3), |attempt| attempt == 3).build().unwrap();
        let gate = occupy(&pool, 2);
        let queued = pool.submit(|| 7).unwrap();
        assert_eq!((pool.stats().queued, pool.stats().pool_size), (1, 2));
        gate.open();
        assert_eq!(queued.join().unwrap(), 7);
        occupy(&pool, 3).open();
    });
}

#[test]
fn a_hand_off_pool_out_of_threads_refuses_or_waits_for_one_that_it_has() {
    watchdog(|| {
        let pool = flaky(sized(0, 9).queue(Queue::Synchronous), |attempt| attempt > 1)
            .build()
            .unwrap();
        let gate = occupy(&pool, 1);
        assert_eq!(
            pool.execute(|| ()).unwrap_err().reason(),
            RejectReason::NoThread
        );
        gate.open();
        pool.execute_timeout(PATIENCE, || ()).unwrap();
    });
}

#[test]
fn a_failed_prestart_is_an_error_and_leaves_no_thread() {
    watchdog(|| {
        let stopped = Tally::new();
        let counter = stopped.clone();
        let builder = sized(3, 3)
            .prestart(true)
            .on_thread_stop(move || _ = counter.add());
        let error = flaky(builder, |attempt| attempt == 3).build().unwrap_err();
        assert_eq!((error.setting(), stopped.get()), ("prestart", 2));
    });
}

#[test]
fn a_slow_start_hook_delays_no_task_that_another_thread_could_run() {
    watchdog(|| {
        let (starts, slow) = (Tally::new(), Gate::new());
        let gate = slow.clone();
        let hook = move || {
            if starts.add() == 2 {
                gate.wait()
            }
        };
        let pool = sized(2, 2)
            .on_thread_start(hook)
            .prestart(true)
            .build()
            .unwrap();
        (0..100).for_each(|n| assert_eq!(on_worker(&pool, move || n), n));
        slow.open();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn nice_and_affinity_apply_to_a_pool_and_not_to_threads_that_it_starts_for_another() {
    watchdog(|| {
        use rustix::thread::{CpuSet, gettid, sched_getaffinity};
        fn tuning() -> (i32, Vec<usize>) {
            let cpus = sched_getaffinity(None).unwrap();
            let nice = rustix::process::getpriority_process(Some(gettid())).unwrap();
            (
                nice,
                (0..CpuSet::MAX_CPU)
                    .filter(|&cpu| cpus.is_set(cpu))
                    .collect(),
            )
        }
        let ours = tuning();
        let tuned = sized(1, 1).nice(19).affinity([ours.1[0]]).build().unwrap();
        assert_eq!(on_worker(&tuned, tuning), (19, vec![ours.1[0]]));

        let plain = Executors::new_fixed_thread_pool(1);
        assert_eq!(on_worker(&tuned, move || on_worker(&plain, tuning)), ours);
        assert_eq!(tuning(), ours);

        let missing = sized(1, 1)
            .affinity([ours.1[0], 100_000])
            .build()
            .unwrap_err();
        assert_eq!(missing.rule(), "this process has no CPU 100000");
    });
}

#[cfg(feature = "tracing")]
#[test]
fn a_task_runs_in_the_span_that_it_was_submitted_in() {
    watchdog(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let span_name = || tracing::Span::current().metadata().map(|span| span.name());
        let (pool, (tell, told)) = (
            Executors::new_fixed_thread_pool(1),
            std::sync::mpsc::channel(),
        );
        tracing::info_span!("request").in_scope(|| {
            pool.execute(move || tell.send(span_name()).unwrap())
                .unwrap();
            assert_eq!(on_worker(&pool, span_name), Some("request"));
        });
        assert_eq!(told.recv().unwrap(), Some("request"));
        assert_eq!(on_worker(&pool, span_name), None);

        // The child is run by its joiner, which has left the span by then.
        let own = pool.handle();
        let child = move || tracing::info_span!("child").in_scope(|| own.submit(span_name));
        assert_eq!(
            on_worker(&pool, move || child().unwrap().join().unwrap()),
            Some("child")
        );
    });
}
