//! Ending a pool.

use std::cell::Cell;
use std::sync::mpsc::channel;

use poolworks_testkit::Token;

use crate::support::*;

#[test]
fn dropping_the_pool_waits_for_its_tasks_and_dropping_a_handle_does_nothing() {
    watchdog(|| {
        let (pool, log) = (Executors::new_fixed_thread_pool(2), Log::default());
        drop(pool.handle());
        let handle = pool.handle();
        (0..1000).for_each(|n| handle.execute(log.task(n)).unwrap());
        drop(pool);
        assert_eq!(log.events().len(), 1000);
        assert!(handle.is_terminated() && handle.execute(|| ()).unwrap_err().is_shutdown());
    });
}

#[test]
fn a_pool_does_not_wait_for_itself() {
    watchdog(|| {
        let (pool, (tell, told)) = (Executors::new_fixed_thread_pool(1), channel());
        let handle = pool.handle();
        let task = move || {
            let waits = (
                pool.wait_idle(Duration::MAX),
                pool.await_termination(Duration::MAX),
            );
            drop(pool);
            tell.send(waits).unwrap();
        };
        handle.execute(task).unwrap();
        assert_eq!(told.recv().unwrap(), (false, false));
        assert!(handle.await_termination(PATIENCE));
    });
}

#[test]
fn a_panicking_owner_does_not_wait() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        let handle = pool.handle();
        let owner = thread::spawn(move || {
            let _pool = pool;
            quiet_panic("owner")
        });
        assert!(owner.join().is_err());
        assert_eq!(handle.stats().state, RunState::Shutdown);
        gate.open();
    });
}

#[test]
fn dropping_what_shutdown_now_returns_wakes_every_waiter() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        thread::scope(|scope| {
            scope.spawn(|| {
                assert!(
                    pool.submit(|| ())
                        .unwrap()
                        .join()
                        .unwrap_err()
                        .is_cancelled()
                )
            });
            scope.spawn(|| {
                assert!(
                    pool.invoke_all([|| ()])
                        .unwrap()
                        .remove(0)
                        .unwrap_err()
                        .is_cancelled()
                )
            });
            scope.spawn(|| {
                let any = pool.invoke_any([|| ()]);
                assert!(matches!(any, Err(InvokeAnyError::Failed(error)) if error.is_cancelled()));
            });
            eventually("all are queued", || pool.stats().queued == 3);
            assert_eq!(pool.shutdown_now().len(), 3);
        });
        gate.open();
    });
}

#[test]
fn a_task_that_shutdown_now_returned_can_still_be_run_for_its_handle() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        let task = pool.submit(|| 7).unwrap();
        pool.shutdown_now().into_iter().for_each(Task::run);
        assert_eq!(task.join().unwrap(), 7);
        gate.open();
        assert_eq!(finish(&pool).returned, 1);
    });
}

#[test]
fn a_worker_that_joins_a_returned_task_neither_runs_it_nor_waits_for_it() {
    watchdog(|| {
        let (pool, gate, log) = (
            Executors::new_fixed_thread_pool(1),
            Gate::new(),
            Log::default(),
        );
        let (own, wait, child) = (pool.handle(), gate.task(), log.task("child"));
        let parent = move || {
            let child = own.submit(child).unwrap();
            wait();
            child.join().unwrap_err();
        };
        pool.execute(parent).unwrap();
        gate.await_arrivals(1);
        let _held = pool.shutdown_now();
        gate.open();
        let stats = finish(&pool);
        assert_eq!(
            (
                stats.returned,
                stats.cancelled,
                stats.completed,
                stats.panicked
            ),
            (1, 0, 1, 0)
        );
        assert!(log.events().is_empty());
    });
}

#[test]
fn close_gives_up_on_time_and_reports_what_was_left() {
    watchdog(|| {
        let (pool, started) = (Executors::new_fixed_thread_pool(2), Gate::new());
        let deaf = occupy(&pool, 1);
        pool.execute(until_cancelled(&started)).unwrap();
        pool.execute(|| ()).unwrap();
        started.await_arrivals(1);

        let report = pool.close(MOMENT);
        assert!(!report.terminated && report.still_running >= 1);
        assert_eq!(report.unstarted.len(), 1);
        eventually("the sleeper stops", || pool.stats().active == 1);
        assert!(!pool.await_termination(MOMENT));
        drop(pool);
        deaf.open();
    });
}

#[test]
fn termination_waits_for_the_thread_locals_of_every_thread_ever_started() {
    watchdog(|| {
        struct Slow(#[expect(dead_code)] Token);
        impl Drop for Slow {
            fn drop(&mut self) {
                thread::sleep(MOMENT);
            }
        }
        thread_local! { static LOCAL: Cell<Option<Slow>> = const { Cell::new(None) }; }
        let live = Tally::new();
        let tokens = live.clone();
        let builder = sized(0, 8)
            .queue(Queue::Synchronous)
            .keep_alive(Duration::ZERO);
        let pool = builder
            .on_thread_start(move || LOCAL.set(Some(Slow(tokens.token()))))
            .build()
            .unwrap();
        occupy(&pool, 8).open();
        eventually("the workers retire", || pool.stats().pool_size == 0);
        finish(&pool);
        assert_eq!(live.get(), 0);
    });
}

#[test]
fn wait_idle_waits_for_queued_and_running_tasks_and_leaves_the_pool_open() {
    watchdog(|| {
        let (pool, gate) = full(Rejection::Abort);
        assert!(!pool.wait_idle(MOMENT));
        gate.open();
        assert!(pool.wait_idle(PATIENCE));
        assert_eq!((pool.stats().completed, pool.stats().active), (2, 0));
        pool.execute(|| ()).unwrap();
    });
}

#[test]
fn a_dropped_pool_leaks_nothing() {
    watchdog(|| {
        let live = Tally::new();
        let (hook, policy) = (live.token(), live.token());
        let builder = sized(2, 2).on_terminated(move || _ = &hook);
        let pool = builder
            .rejection(Rejection::custom(move |_, _| Ok(_ = &policy)))
            .build()
            .unwrap();
        assert_eq!(pool.invoke_any([|| 1; 50]).unwrap(), 1);
        drop(pool);
        assert_eq!(live.get(), 0);
    });
}

#[test]
fn a_caller_run_task_stays_cancelled_after_its_pool_has_terminated() {
    watchdog(|| {
        let (pool, gate) = full(Rejection::CallerRuns);
        let (inside, log) = (pool.handle(), Log::default());
        let events = log.clone();
        let task = move || {
            inside.shutdown_now();
            gate.open();
            eventually("the pool terminates", || inside.is_terminated());
            events.add(poolworks::is_cancelled());
        };
        pool.submit(task).unwrap().join().unwrap();
        assert_eq!(log.events(), ["true"]);
    });
}

#[test]
fn close_counts_a_task_that_stops_as_soon_as_it_is_asked_to() {
    watchdog(|| {
        for _ in 0..50 {
            let (pool, started) = (Executors::new_fixed_thread_pool(1), Gate::new());
            pool.execute(until_cancelled(&started)).unwrap();
            started.await_arrivals(1);
            assert_eq!(pool.close(Duration::ZERO).still_running, 1);
        }
    });
}

#[test]
fn a_refused_follow_up_spoils_a_close_and_a_refused_client_does_not() {
    watchdog(|| {
        for follow_ups in [0, 2] {
            let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
            for _ in 0..follow_ups {
                let own = pool.handle();
                pool.execute(move || drop(own.execute(|| ()))).unwrap();
            }
            let closing = pool.close_async(PATIENCE);
            assert!(pool.execute(|| ()).is_err());
            gate.open();
            let runtime = tokio::runtime::Builder::new_current_thread().build();
            let report = runtime.unwrap().block_on(closing);
            assert_eq!(
                (report.terminated, report.refused_follow_ups),
                (true, follow_ups)
            );
            assert_eq!(report.is_clean(), follow_ups == 0);
            assert_eq!(
                report.to_string().ends_with("2 follow-ups refused"),
                follow_ups == 2
            );
        }
    });
}

#[test]
fn a_task_that_is_dropped_unrun_does_not_wait_for_the_pool_that_it_owns() {
    type Owning = Box<dyn FnOnce() + Send>;
    type Lose = fn(&ThreadPoolHandle, Owning);
    let fates: [(_, Lose); 5] = [
        (Rejection::Abort, |pool, task| {
            assert!(pool.submit(task).unwrap().cancel())
        }),
        (Rejection::Abort, |pool, task| {
            pool.execute(|| ()).unwrap();
            pool.execute(task).unwrap_err();
        }),
        (Rejection::Abort, |pool, task| {
            pool.execute(|| ()).unwrap();
            pool.submit(task).unwrap_err();
        }),
        (Rejection::Discard, |pool, task| {
            pool.execute(|| ()).unwrap();
            pool.execute(task).unwrap();
        }),
        (Rejection::DiscardOldest, |pool, task| {
            pool.execute(task).unwrap();
            pool.execute(|| ()).unwrap();
        }),
    ];
    for (policy, lose) in fates {
        watchdog(move || {
            let (pool, gate) = gated(Queue::Bounded(1), policy);
            let handle = pool.handle();
            lose(&handle, Box::new(move || drop(pool)));
            assert_eq!(handle.stats().state, RunState::Shutdown);
            gate.open();
            assert!(handle.await_termination(PATIENCE));
        });
    }
}

#[test]
fn a_drop_stops_waiting_when_the_pool_waits_for_the_dropping_thread() {
    let waits: [fn(ExecutorHandle, TaskHandle<()>); 5] = [
        |_, dropper| dropper.join().unwrap(),
        |host, _| host.submit(|| ()).unwrap().join().unwrap(),
        |host, _| (0..2).for_each(|_| host.execute(|| ()).unwrap()),
        |host, _| host.invoke_any([|| ()]).unwrap(),
        |_, dropper| {
            let between = Executors::new_fixed_thread_pool(1);
            between.execute(|| dropper.join().unwrap()).unwrap();
        },
    ];
    for (wait, drops_first) in waits.into_iter().flat_map(|w| [(w, true), (w, false)]) {
        watchdog(move || {
            let builder = sized(1, 1).queue(Queue::Bounded(1));
            let host = builder.rejection(Rejection::Block).build().unwrap();
            let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
            let (handle, other, start) = (pool.handle(), host.executor_handle(), Gate::new());
            let started = start.task();
            let dropper = host.submit(move || (started(), drop(pool)).1).unwrap();
            let waiter = handle.submit(move || wait(other, dropper)).unwrap();
            if drops_first {
                start.open();
                eventually("the drop has begun", || handle.is_shutdown());
                gate.open();
            } else {
                gate.open();
                assert!(!handle.wait_idle(MOMENT));
                start.open();
            }
            waiter.join().unwrap();
            assert!(handle.await_termination(PATIENCE));
        });
    }
}

#[test]
fn a_task_of_another_pool_waits_for_a_pool_that_does_not_need_it() {
    watchdog(|| {
        let [host, third] = [(); 2].map(|()| Executors::new_fixed_thread_pool(1));
        let (pool, gate) = (Executors::new_fixed_thread_pool(1), Gate::new());
        let (handle, awaited) = (pool.handle(), third.submit(gate.task()).unwrap());
        pool.execute(|| awaited.join().unwrap()).unwrap();
        let mut dropper = host.submit(move || drop(pool)).unwrap();
        assert!(dropper.join_timeout(MOMENT).unwrap_err().is_timeout());
        gate.open();
        dropper.join().unwrap();
        assert!(handle.is_terminated());
    });
}

#[test]
fn a_worker_that_joins_a_task_while_shutdown_now_takes_it_cancels_it() {
    watchdog(|| {
        let (pool, queued) = (sized(1, 1).build().unwrap(), Gate::new());
        let (inside, theirs) = (pool.handle(), queued.clone());
        let parent = pool.submit(move || {
            // These come first, and so hold the last between leaving the queue and being given back.
            let _others = Vec::from_iter((0..100_000).map(|_| inside.submit(|| ()).unwrap()));
            let last = inside.submit(|| ()).unwrap();
            theirs.meet(2);
            while inside.stats().queued > 0 {
                thread::yield_now();
            }
            last.join()
        });
        queued.meet(2);
        let _left = pool.shutdown_now();
        assert!(pool.await_termination(PATIENCE));
        assert!(parent.unwrap().join().unwrap().unwrap_err().is_cancelled());
    });
}

#[test]
fn a_worker_in_a_completion_service_cancels_tasks_that_were_given_back() {
    watchdog(|| {
        let (pool, gate) = (sized(1, 1).build().unwrap(), Gate::new());
        let (inside, wait) = (pool.handle(), gate.task());
        let parent = pool.submit(move || {
            let mut service = inside.completion_service();
            (0..2).for_each(|_| _ = service.submit(|| ()).unwrap());
            wait();
            Vec::from_iter(service.map(|(_, outcome)| outcome.unwrap_err().is_cancelled()))
        });
        gate.await_arrivals(1);
        let left = pool.shutdown_now();
        gate.open();
        assert!(pool.await_termination(PATIENCE));
        assert_eq!(parent.unwrap().join().unwrap(), [true; 2]);
        assert_eq!(left.len(), 2);
    });
}

#[test]
fn a_drop_does_not_wait_for_a_completion_service_that_holds_the_dropping_task() {
    watchdog(|| {
        let [dropped, unrelated, other] = [(); 3].map(|()| sized(1, 1).build().unwrap());
        let (give, given) = std::sync::mpsc::channel::<ThreadPoolExecutor>();
        let mut service = unrelated.completion_service();
        service.push(other.submit(move || drop(given.recv())).unwrap());
        let waiter = dropped.submit(move || service.next().unwrap().1).unwrap();
        give.send(dropped).unwrap();
        waiter.join().unwrap().unwrap();
    });
}
