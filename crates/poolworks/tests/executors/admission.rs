//! Which thread or queue a task goes to, and in what order tasks run.

use std::collections::HashSet;

use crate::support::*;

#[test]
fn a_single_thread_executor_keeps_order_across_panics() {
    watchdog(|| {
        let (pool, log) = (Executors::new_single_thread_executor(), Log::default());
        for n in 0..2000 {
            pool.task().priority(n).execute(log.task(n)).unwrap();
            if n % 100 == 0 {
                pool.execute(|| quiet_panic("no matter")).unwrap();
            }
        }
        assert_eq!(finish(&pool).largest_pool_size, 1);
        assert_eq!(
            log.events(),
            (0..2000).map(|n| n.to_string()).collect::<Vec<_>>()
        );
    });
}

#[test]
fn priorities_go_highest_first_and_in_order_among_equals() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Priority, Rejection::Abort);
        let log = Log::default();
        let tasks = [
            ("a", 0),
            ("b", i32::MIN),
            ("c", 5),
            ("d", 0),
            ("e", i32::MAX),
            ("f", 5),
        ];
        for (name, priority) in tasks {
            pool.task()
                .priority(priority)
                .execute(log.task(name))
                .unwrap();
        }
        gate.open();
        finish(&pool);
        assert_eq!(log.events(), ["e", "c", "f", "a", "d", "b"]);
    });
}

#[test]
fn an_urgent_task_overtakes_those_that_a_worker_has_begun_on() {
    watchdog(|| {
        let (pool, first) = gated(Queue::Priority, Rejection::Abort);
        let (second, log) = (Gate::new(), Log::default());
        pool.execute(second.task()).unwrap();
        pool.execute(log.task("ordinary")).unwrap();
        first.open();
        second.await_arrivals(1);
        pool.task().priority(1).execute(log.task("urgent")).unwrap();
        second.open();
        finish(&pool);
        assert_eq!(log.events(), ["urgent", "ordinary"]);
    });
}

#[test]
fn an_unbounded_queue_keeps_the_pool_at_its_core_size() {
    watchdog(|| {
        let pool = sized(1, 4).queue(Queue::Unbounded).build().unwrap();
        let gate = occupy(&pool, 1);
        (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
        assert_eq!((pool.stats().pool_size, pool.stats().queued), (1, 3));
        gate.open();
    });
}

#[test]
fn eager_growth_uses_idle_threads_then_new_ones_then_the_queue() {
    watchdog(|| {
        let pool = sized(1, 4).eager_growth(true).build().unwrap();
        for n in 0..1000 {
            assert_eq!(pool.submit(move || n).unwrap().join().unwrap(), n);
        }
        assert_eq!(pool.stats().largest_pool_size, 1);
        let gate = occupy(&pool, 4);
        pool.execute(|| ()).unwrap();
        assert_eq!((pool.stats().pool_size, pool.stats().queued), (4, 1));
        pool.set_max_size(5).unwrap();
        eventually("a new thread takes the backlog", || {
            pool.stats().queued == 0
        });
        gate.open();
    });
}

#[test]
fn a_burst_reaches_every_idle_worker() {
    watchdog(|| {
        let pool = sized(16, 16).prestart(true).build().unwrap();
        for _ in 0..20 {
            assert!(pool.wait_idle(PATIENCE));
            occupy(&pool, 16).open();
        }
    });
}

#[test]
fn no_task_is_refused_while_a_thread_is_free() {
    watchdog(|| {
        for queue in [
            Queue::Synchronous,
            Queue::Bounded(1),
            Queue::BoundedPriority(2),
        ] {
            for _ in 0..50 {
                let pool = sized(4, 4).queue(queue).prestart(true).build().unwrap();
                let (gate, capacity) = (Gate::new(), queue.capacity().unwrap());
                let accepted = (0..10)
                    .take_while(|_| pool.execute(gate.task()).is_ok())
                    .count();
                gate.await_arrivals(4);
                let queued = pool.stats().queued;
                gate.open();
                assert_eq!((accepted, queued), (4 + capacity, capacity), "{queue:?}");
            }
        }
    });
}

#[test]
fn a_worker_takes_one_task_at_a_time() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(2);
        let (start, stuck, done) = (occupy(&pool, 2), Gate::new(), Tally::new());
        pool.execute(stuck.task()).unwrap();
        for _ in 0..100 {
            let done = done.clone();
            pool.execute(move || _ = done.add()).unwrap();
        }
        start.open();
        eventually("the other worker runs the rest", || done.get() == 100);
        stuck.open();
    });
}

#[test]
fn submitting_after_a_join_is_never_refused_by_a_hand_off_pool() {
    watchdog(|| {
        let pool = sized(1, 1).queue(Queue::Synchronous).build().unwrap();
        for n in 0..5000 {
            let task = pool.submit(move || {
                if n % 7 == 0 {
                    quiet_panic("seven")
                }
            });
            assert_eq!(task.unwrap().join().is_err(), n % 7 == 0);
        }
    });
}

#[test]
fn a_cached_pool_reuses_the_thread_that_was_idle_last() {
    watchdog(|| {
        let pool = Executors::new_cached_thread_pool();
        occupy(&pool, 4).open();
        let whoever = || {
            assert!(pool.wait_idle(PATIENCE));
            pool.submit(|| thread::current().id())
                .unwrap()
                .join()
                .unwrap()
        };
        assert_eq!((0..200).map(|_| whoever()).collect::<HashSet<_>>().len(), 1);

        pool.set_keep_alive(MOMENT).unwrap();
        eventually("the others expire in spite of a trickle", || {
            pool.submit(|| ()).unwrap().join().unwrap();
            pool.stats().pool_size == 1
        });
    });
}

#[test]
fn a_cached_pool_grows_for_blocked_tasks_and_refuses_at_its_ceiling() {
    watchdog(|| {
        let pool = Executors::new_cached_thread_pool();
        assert_eq!(pool.max_size(), 10_000);
        pool.set_max_size(200).unwrap();
        let gate = occupy(&pool, 200);
        assert!(pool.execute(|| ()).unwrap_err().is_full());
        assert_eq!(pool.stats().queued, 0);
        gate.open();
    });
}

#[test]
fn a_task_knows_its_name_and_where_it_was_submitted() {
    watchdog(|| {
        let (pool, gate) = (Executors::new_fixed_thread_pool(1), Gate::new());
        let (submitted, line) = (pool.task().name("slow").execute(gate.task()), line!());
        submitted.unwrap();
        gate.await_arrivals(1);
        let worker = pool.worker_stats().remove(0);
        gate.open();
        assert_eq!(worker.task_name.as_deref(), Some("slow"));
        assert_eq!(
            worker.task_origin.map(|at| (at.file(), at.line())),
            Some((file!(), line))
        );
    });
}

#[test]
fn a_task_still_queued_at_its_deadline_expires_unrun() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        let (log, soon) = (Log::default(), Instant::now() + MOMENT);
        pool.task()
            .deadline(soon)
            .execute(log.task("detached"))
            .unwrap();
        let joined = pool
            .task()
            .deadline(soon)
            .submit(log.task("joined"))
            .unwrap();
        pool.task()
            .deadline(soon + PATIENCE)
            .execute(log.task("in time"))
            .unwrap();
        assert!(joined.join().unwrap_err().is_expired());
        gate.open();
        assert_eq!(finish(&pool).expired, 2);
        assert_eq!(log.events(), ["in time"]);
    });
}

#[test]
fn an_idle_pool_never_wakes() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(4);
        occupy(&pool, 4).open();
        assert!(pool.wait_idle(PATIENCE));
        let before = pool.stats().wakeups;
        thread::sleep(10 * MOMENT);
        assert_eq!(pool.stats().wakeups, before);
    });
}

#[test]
fn measuring_times_every_task_of_a_slow_pool_and_estimates_a_flood() {
    watchdog(|| {
        let pool = sized(1, 1).measure(true).build().unwrap();
        let gate = occupy(&pool, 1);
        (0..4).for_each(|_| pool.execute(|| ()).unwrap());
        thread::sleep(MOMENT);
        gate.open();
        assert!(pool.wait_idle(PATIENCE));
        let stats = pool.stats();
        assert_eq!((stats.queue_wait.count(), stats.run_time.count()), (5, 5));
        assert!(stats.queue_wait.sum() >= 4 * MOMENT && stats.run_time.sum() >= MOMENT);
        assert!(stats.queue_wait.quantile(0.5).unwrap() >= MOMENT);

        (0..100_000).for_each(|_| pool.execute(|| ()).unwrap());
        let counted = finish(&pool).run_time.count();
        assert!((98_000..=100_005).contains(&counted), "{counted}");
    });
}

#[test]
fn nothing_is_timed_by_default() {
    watchdog(|| {
        let pool = Executors::new_fixed_thread_pool(1);
        pool.execute(|| ()).unwrap();
        assert_eq!(finish(&pool).run_time.count(), 0);
    });
}
