//! `invoke_all`, `invoke_any` and completion order.

use crate::support::*;

fn sleeper(started: &Gate) -> Job<u32> {
    let sleep = until_cancelled(started);
    Box::new(|| {
        sleep();
        0
    })
}

/// A task that gives `value` once `count` others have arrived at `started`.
fn after(started: &Gate, count: usize, value: u32) -> Job<u32> {
    let started = started.clone();
    Box::new(move || {
        started.await_arrivals(count);
        value
    })
}

fn are_cancelled<T>(outcomes: &[Result<T, TaskError>]) -> Vec<bool> {
    let is_cancelled =
        |outcome: &Result<T, _>| outcome.as_ref().is_err_and(TaskError::is_cancelled);
    outcomes.iter().map(is_cancelled).collect()
}

#[test]
fn invoke_all_gives_every_outcome_in_the_order_given() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(3);
        let tasks = (0..100).map(|n| move || if n == 7 { quiet_panic("seven") } else { n });
        let outcomes = pool.invoke_all(tasks).unwrap().into_iter().map(Result::ok);
        assert!(outcomes.eq((0..100).map(|n| (n != 7).then_some(n))));
    });
}

#[test]
fn an_empty_batch_is_fine_for_all_and_an_error_for_any() {
    watchdog(|| {
        let (pool, none) = (Executors::new_fixed_thread_pool(1), Vec::<Job<()>>::new);
        assert!(pool.invoke_all(none()).unwrap().is_empty());
        assert!(matches!(
            pool.invoke_any(none()),
            Err(InvokeAnyError::Empty)
        ));
    });
}

#[test]
fn a_timed_invoke_all_keeps_what_has_ended_and_does_not_wait_for_the_rest() {
    watchdog(|| {
        let (pool, deaf, log) = (
            Executors::new_fixed_thread_pool(1),
            Gate::new(),
            Log::default(),
        );
        let tasks: [Job<()>; 3] = [
            Box::new(|| ()),
            Box::new(deaf.task()),
            Box::new(log.task("ran")),
        ];
        let outcomes = pool.invoke_all_timeout(50 * MOMENT, tasks).unwrap();
        deaf.open();
        assert!(outcomes[0].is_ok());
        assert_eq!(are_cancelled(&outcomes), [false, true, true]);
        finish(&pool);
        assert!(log.events().is_empty());
    });
}

#[test]
fn a_zero_timeout_runs_nothing() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(1);
        let outcomes = pool.invoke_all_timeout(Duration::ZERO, [|| (); 2]).unwrap();
        assert_eq!(are_cancelled(&outcomes), [true; 2]);
        let any = pool.invoke_any_timeout(Duration::ZERO, [|| ()]);
        assert!(matches!(any, Err(InvokeAnyError::TimedOut)));
        assert_eq!(pool.stats().largest_pool_size, 0);
    });
}

#[test]
fn a_timeout_also_ends_a_wait_for_room() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Bounded(1), Rejection::Block);
        let outcomes = pool.invoke_all_timeout(MOMENT, [|| (); 3]).unwrap();
        assert_eq!(are_cancelled(&outcomes), [true; 3]);
        let any = pool.invoke_any_timeout(MOMENT, [|| (); 3]);
        assert!(matches!(any, Err(InvokeAnyError::TimedOut)));
        assert_eq!(pool.stats().queued, 0);
        gate.open();
    });
}

#[test]
fn a_refusal_cancels_the_whole_batch() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Bounded(2), Rejection::Abort);
        assert!(pool.invoke_all([|| (); 3]).unwrap_err().is_full());
        assert!(matches!(
            pool.invoke_any([|| (); 3]),
            Err(InvokeAnyError::Rejected(_))
        ));
        gate.open();
        let stats = finish(&pool);
        assert_eq!(
            (stats.completed, stats.cancelled, stats.rejected),
            (1, 4, 2)
        );
    });
}

#[test]
fn cancelling_the_caller_cancels_its_batch() {
    watchdog(|| {
        for any in [false, true] {
            let [outer, inner] = [1, 2].map(Executors::new_fixed_thread_pool);
            let (started, batch_pool) = (Gate::new(), inner.handle());
            let tasks = [(); 3].map(|()| sleeper(&started));
            let caller = outer.submit(move || match any {
                true => assert!(matches!(
                    batch_pool.invoke_any(tasks),
                    Err(InvokeAnyError::Failed(_))
                )),
                false => assert_eq!(
                    are_cancelled(&batch_pool.invoke_all(tasks).unwrap()),
                    [true; 3]
                ),
            });
            started.await_arrivals(2);
            assert!(caller.unwrap().cancel());
            assert_eq!((finish(&outer).panicked, finish(&inner).completed), (0, 2));
        }
    });
}

#[test]
fn invoke_any_gives_the_first_success_and_cancels_the_rest() {
    watchdog(|| {
        let (reports, started) = (Log::default(), Gate::new());
        let pool = sized(2, 2)
            .panic_handler(reports.panic_handler())
            .build()
            .unwrap();
        let failing: Job<u32> = Box::new(|| quiet_panic("early"));
        let tasks = [
            failing,
            sleeper(&started),
            after(&started, 1, 7),
            sleeper(&started),
        ];
        assert_eq!(pool.invoke_any(tasks).unwrap(), 7);
        finish(&pool);
        assert_eq!(
            (reports.events(), started.arrivals()),
            (vec!["early".into()], 1)
        );
    });
}

#[test]
fn invoke_any_stops_submitting_once_it_has_a_winner() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Synchronous, Rejection::CallerRuns);
        assert_eq!(pool.invoke_any((5..).map(|n| move || n)).unwrap(), 5);
        gate.open();
    });
}

#[test]
fn invoke_any_without_a_winner_returns_the_last_failure_and_reports_the_others() {
    watchdog(|| {
        let reports = Log::default();
        let pool = sized(1, 1)
            .panic_handler(reports.panic_handler())
            .build()
            .unwrap();
        let tasks = ["a", "b", "c"].map(|text| move || -> u8 { quiet_panic(text) });
        let error = pool.invoke_any(tasks).unwrap_err();
        assert_eq!(error.to_string(), "no task succeeded: the task panicked: c");
        assert_eq!(reports.events(), ["a", "b"]);

        let any = pool.invoke_any_timeout(MOMENT, [(); 2].map(|()| sleeper(&Gate::new())));
        assert!(matches!(any, Err(InvokeAnyError::TimedOut)));
        finish(&pool);
    });
}

#[test]
fn batches_on_the_only_worker_run_their_own_tasks() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(1);
        let own = pool.handle();
        let parent = pool.submit(move || {
            let tasks = || (0..3).map(|n| move || if n == 0 { quiet_panic("first") } else { n });
            let mut service = own.completion_service();
            tasks().for_each(|task| _ = service.submit(task).unwrap());
            let each: i32 = service.flat_map(|(_, outcome)| outcome).sum();
            let all: i32 = own.invoke_all(tasks()).unwrap().into_iter().flatten().sum();
            (each, all, own.invoke_any(tasks()).unwrap())
        });
        assert_eq!(parent.unwrap().join().unwrap(), (3, 3, 1));
    });
}

#[test]
fn batches_on_a_single_thread_executors_own_worker_fail_at_once() {
    watchdog(|| {
        let pool = Executors::new_single_thread_executor();
        let own = pool.handle();
        let parent = pool.submit(move || (own.invoke_all([|| ()]), own.invoke_any([|| (); 2])));
        let (all, any) = parent.unwrap().join().unwrap();
        assert!(all.unwrap().remove(0).unwrap_err().is_deadlock());
        assert!(matches!(any, Err(InvokeAnyError::Failed(error)) if error.is_deadlock()));
    });
}

#[test]
fn the_winner_frees_a_caller_that_is_running_a_loser() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(2);
        for _ in 0..100 {
            let (own, started) = (pool.handle(), Gate::new());
            let tasks = [after(&started, 1, 7), sleeper(&started)];
            let parent = pool.submit(move || own.invoke_any(tasks).unwrap());
            assert_eq!(parent.unwrap().join().unwrap(), 7);
        }
    });
}

#[test]
fn a_worker_leaves_its_tasks_to_free_threads_and_so_sees_each_as_it_ends() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(3);
        for _ in 0..100 {
            let own = pool.handle();
            let parent = pool.submit(move || {
                let (mut service, slow) = (own.completion_service(), Gate::new());
                service.submit(slow.task()).unwrap();
                service.submit(|| ()).unwrap();
                service
                    .map(|(number, _)| number)
                    .inspect(|_| slow.open())
                    .collect::<Vec<_>>()
            });
            assert_eq!(parent.unwrap().join().unwrap(), [1, 0]);
            assert!(pool.wait_idle(PATIENCE));
        }
    });
}

#[test]
fn outcomes_come_in_the_order_that_tasks_end() {
    watchdog(|| {
        let (pool, gates) = (
            Executors::new_fixed_thread_pool(3),
            [(); 4].map(|()| Gate::new()),
        );
        let mut service = pool.completion_service();
        gates
            .iter()
            .for_each(|gate| _ = service.submit(gate.task()).unwrap());
        assert!(service.try_next().is_none() && service.next_timeout(MOMENT).is_none());

        assert!(service.cancel(3));
        assert!(matches!(service.try_next(), Some((3, Err(error))) if error.is_cancelled()));
        for number in [2, 0, 1] {
            gates[number].open();
            assert!(matches!(service.next(), Some((ended, Ok(()))) if ended == number));
        }
        assert!(service.is_empty() && service.next().is_none());
    });
}

#[test]
fn a_dropped_completion_service_loses_no_panic() {
    watchdog(|| {
        let reports = Log::default();
        let pool = sized(1, 1)
            .panic_handler(reports.panic_handler())
            .build()
            .unwrap();
        let task = pool.submit(|| -> u8 { quiet_panic("unseen") }).unwrap();
        assert!(pool.wait_idle(PATIENCE));
        pool.completion_service().push(task);
        assert_eq!(reports.events(), ["unseen"]);
    });
}
