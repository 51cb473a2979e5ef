//! Joining, cancelling and panicking.

use std::error::Error;
use std::sync::mpsc::channel;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    Never,
    Queued,
    Running,
    Ended,
}

/// Cancels a task and drops its handle at the given stages. One that is kept is joined.
fn combine(panics: bool, cancel: When, drop_handle: When) {
    let case = format!("panics: {panics}, cancel: {cancel:?}, drop: {drop_handle:?}");
    let (reports, live, body) = (Log::default(), Tally::new(), Gate::new());
    let pool = sized(1, 1)
        .panic_handler(reports.panic_handler())
        .build()
        .unwrap();
    let ahead = occupy(&pool, 1);
    let (capture, value, wait) = (live.token(), live.token(), body.task());
    let task = pool.submit(move || {
        let _capture = capture;
        wait();
        assert_eq!(poolworks::is_cancelled(), cancel == When::Running);
        if panics { quiet_panic("body") } else { value }
    });
    let mut task = Some(task.unwrap());
    let canceller = task.as_ref().unwrap().canceller();
    let mut reach = |stage| {
        if cancel == stage {
            assert_eq!(canceller.cancel(), stage != When::Ended, "{case}");
            assert!(!canceller.cancel(), "{case}");
        }
        task.take_if(|_| drop_handle == stage);
    };

    let runs = cancel != When::Queued;
    reach(When::Queued);
    ahead.open();
    body.await_arrivals(runs.into());
    reach(When::Running);
    body.open();
    assert!(pool.wait_idle(PATIENCE));
    reach(When::Ended);

    let cancelled = matches!(cancel, When::Queued | When::Running);
    let joiner_sees_panic = panics && !cancelled && task.is_some();
    match task.map(TaskHandle::join) {
        Some(Ok(_)) => assert!(!panics && !cancelled, "{case}"),
        Some(Err(error)) if cancelled => assert!(error.is_cancelled(), "{case}"),
        Some(Err(error)) => assert_eq!(error.into_panic().unwrap().message(), Some("body")),
        None => {}
    }
    let reported = usize::from(panics && runs && !joiner_sees_panic);
    assert_eq!(reports.events(), vec!["body"; reported], "{case}");
    let stats = pool.stats();
    let expected = (
        0,
        1 + u64::from(runs),
        u64::from(!runs),
        u64::from(panics && runs),
    );
    assert_eq!(
        (live.get(), stats.completed, stats.cancelled, stats.panicked),
        expected,
        "{case}"
    );
}

#[test]
fn every_combination_of_panic_cancellation_and_handle_drop_is_accounted_for() {
    watchdog(|| {
        let stages = [When::Never, When::Queued, When::Running, When::Ended];
        for (cancel, drop_handle) in stages.into_iter().flat_map(|a| stages.map(|b| (a, b))) {
            combine(false, cancel, drop_handle);
            combine(true, cancel, drop_handle);
        }
    });
}

#[test]
fn parents_that_fill_the_pool_can_join_their_children() {
    watchdog(|| {
        for size in [1, 4] {
            let (pool, barrier) = (Executors::new_fixed_thread_pool(size), Gate::new());
            let parents = (0..size).map(|n| {
                let (own, barrier) = (pool.handle(), barrier.clone());
                move || {
                    barrier.meet(size);
                    own.submit(move || n).unwrap().join().unwrap()
                }
            });
            let values = pool
                .invoke_all(parents)
                .unwrap()
                .into_iter()
                .map(Result::unwrap);
            assert!(values.eq(0..size));
            assert_eq!(finish(&pool).completed, 2 * size as u64);
        }
    });
}

#[test]
fn a_join_that_could_never_finish_is_an_error() {
    watchdog(|| {
        let pool = Executors::new_single_thread_executor();
        let (own, log) = (pool.handle(), Log::default());
        let later = log.task("later");
        let parent = pool
            .submit(move || own.submit(later).unwrap().join())
            .unwrap();
        assert!(parent.join().unwrap().unwrap_err().is_deadlock());

        let ((give, take), (tell, told)) = (channel::<TaskHandle<()>>(), channel());
        let selfish = pool.submit(move || tell.send(take.recv().unwrap().join()).unwrap());
        give.send(selfish.unwrap()).unwrap();
        assert!(told.recv().unwrap().unwrap_err().is_deadlock());
        assert_eq!(log.events(), ["later"]);
    });
}

#[test]
fn a_timed_join_leaves_the_task_alone() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        let mut task = pool.submit(|| thread::current().id()).unwrap();
        assert!(task.join_timeout(MOMENT).unwrap_err().is_timeout());
        gate.open();
        assert!(pool.wait_idle(PATIENCE) && task.is_finished());
        assert_ne!(
            task.join_timeout(Duration::ZERO).unwrap(),
            thread::current().id()
        );
    });
}

#[test]
fn cancelled_tasks_free_their_captures_and_their_room_at_once() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Bounded(2), Rejection::Abort);
        let (held, survivor) = (Tally::new(), pool.submit(|| 7).unwrap());
        for _ in 0..10_000 {
            let payload = held.token();
            drop(pool.submit(move || drop(payload)).unwrap().cancel_on_drop());
            assert_eq!(held.get(), 0);
        }
        assert_eq!((pool.stats().queued, pool.stats().cancelled), (1, 10_000));
        gate.open();
        assert_eq!(survivor.cancel_on_drop().join().unwrap(), 7);
    });
}

#[test]
fn cancelling_wakes_a_sleeping_task_and_the_join_waits_until_it_has_stopped() {
    watchdog(|| {
        let (pool, started, tidying) = (
            Executors::new_fixed_thread_pool(1),
            Gate::new(),
            Gate::new(),
        );
        let (sleep, tidy) = (until_cancelled(&started), tidying.task());
        let mut task = pool.submit(|| (sleep(), tidy())).unwrap();
        started.await_arrivals(1);
        assert!(task.cancel());
        tidying.await_arrivals(1);
        assert!(task.join_timeout(MOMENT).unwrap_err().is_timeout());
        tidying.open();
        assert!(task.join().unwrap_err().is_cancelled());
        assert!(
            !pool
                .submit(poolworks::is_cancelled)
                .unwrap()
                .join()
                .unwrap()
        );
    });
}

#[test]
fn panics_in_tasks_and_destructors_are_reported_and_cost_no_worker() {
    watchdog(|| {
        let reports = Log::default();
        let pool = sized(2, 2)
            .panic_handler(reports.panic_handler())
            .build()
            .unwrap();
        let gate = occupy(&pool, 2);
        let capture = Bomb("capture");
        assert!(pool.submit(move || drop(capture)).unwrap().cancel());
        for _ in 0..10 {
            pool.execute(|| quiet_panic("task")).unwrap();
            drop(pool.submit(|| Bomb("value")).unwrap());
            pool.execute(|| std::panic::resume_unwind(Box::new(Bomb("payload"))))
                .unwrap();
        }
        gate.open();
        occupy(&pool, 2).open();
        let stats = finish(&pool);
        assert_eq!(
            (stats.completed, stats.panicked, stats.largest_pool_size),
            (34, 20, 2)
        );
        let count = |text| {
            reports
                .events()
                .iter()
                .filter(|event| *event == text)
                .count()
        };
        assert_eq!(["capture", "task", "value"].map(count), [1, 10, 10]);
        assert_eq!(reports.events().len(), 31);
    });
}

#[test]
fn public_types_cross_threads() {
    fn shared<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
    fn handle<T: Clone + Send + Sync + 'static>() {}
    fn error<T: Error + Send + Sync + 'static>() {}
    type NotSync = std::cell::Cell<u8>;
    shared::<(
        ThreadPoolExecutor,
        TaskHandle<NotSync>,
        CompletionService<NotSync>,
    )>();
    shared::<(Task, CloseReport, Stats, WorkerStats, Panic)>();
    handle::<(
        ThreadPoolHandle,
        ExecutorHandle,
        Canceller,
        ThreadPoolBuilder,
        Rejection,
        Hooks,
    )>();
    error::<Rejected>();
    error::<TaskError>();
    error::<SettingError>();
    error::<InvokeAnyError>();
    error::<poolworks::Cancelled>();
}

#[test]
fn a_task_that_its_joiner_runs_does_not_show_the_joiners_name() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(1);
        let inside = pool.handle();
        let outer = pool.task().name("outer").submit(move || {
            let pool = inside.clone();
            let name = move || pool.worker_stats()[0].task_name.clone();
            (inside.submit(name.clone()).unwrap().join().unwrap(), name())
        });
        assert_eq!(outer.unwrap().join().unwrap(), (None, Some("outer".into())));
    });
}
