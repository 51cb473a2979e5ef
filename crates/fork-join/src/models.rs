//! Loom models of the whole pool. Data crosses threads in loom's cells, so a missing ordering is
//! reported as a race, and a lost wake-up as a deadlock. Each explores the orders only of the steps
//! that it is about.

use std::sync::Arc;
use std::time::Duration;

use loom::sync::{Mutex, Notify};
use poolworks_core::sync::{Runs, model, spawn, stop_exploring};
use poolworks_core::{Executor, ExecutorService};

use crate::participant::Participant;
use crate::scheduler::Role;
use crate::{ForkJoinPool, block_in_place, join, scope};

/// Loom has room for few threads.
fn pool(parallelism: usize, max_spares: usize) -> ForkJoinPool {
    let builder = ForkJoinPool::builder().parallelism(parallelism);
    builder.max_spares(max_spares).build().unwrap()
}

#[derive(Default)]
struct Signal(Mutex<bool>, Notify);

impl Signal {
    fn raise(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify();
    }

    fn wait(&self) {
        while !*self.0.lock().unwrap() {
            self.1.wait();
        }
    }
}

#[test]
fn a_frame_is_stolen_or_popped_but_not_both() {
    model(2, || {
        let (outer, inner) = (Runs::default(), Runs::default());
        let pool = pool(2, 0);
        pool.invoke(|| {
            join(|| join(|| (), || inner.add()), || outer.add());
            assert_eq!((outer.get(), inner.get()), (1, 1));
            stop_exploring();
        });
    });
}

#[test]
fn a_private_frame_is_stolen_from_an_owner_that_blocks() {
    model(1, || {
        let started = Signal::default();
        pool(2, 0).invoke(|| {
            // The first join makes the queue `Private`, so that the second one's frame can stay
            // private.
            join(|| (), || ());
            join(|| started.wait(), || started.raise());
        });
    });
}

#[test]
fn a_parked_waiter_is_woken_to_help_its_thief() {
    model(2, || {
        loom::stop_exploring();
        let (stolen, helped) = (Signal::default(), Signal::default());
        pool(2, 0).invoke(|| {
            let second = || {
                loom::explore();
                stolen.raise();
                join(|| helped.wait(), || (stop_exploring(), helped.raise()));
            };
            join(|| stolen.wait(), second);
        });
    });
}

#[test]
fn a_subtask_is_stolen_or_popped_but_not_both() {
    model(2, || {
        let runs = Runs::default();
        pool(2, 0).invoke(|| {
            scope(|scope| {
                scope.spawn(|_| runs.add());
                scope.spawn(|_| runs.add());
                assert_eq!(scope.fork(|| 7).join(), 7);
            });
            assert_eq!(runs.get(), 2);
            stop_exploring();
        });
    });
}

#[test]
fn forks_are_stolen_a_portion_at_a_time_from_an_owner_that_blocks() {
    model(1, || {
        let ran = Signal::default();
        pool(2, 0).invoke(|| {
            scope(|scope| {
                let forks = [0, 1, 2].map(|n| {
                    let ran = &ran;
                    scope.fork(move || ((n == 2).then(|| ran.raise()), n).1)
                });
                ran.wait();
                assert_eq!(forks.map(|fork| fork.join()), [0, 1, 2]);
            });
        });
    });
}

#[test]
fn a_sweep_of_cancelled_tasks_hides_no_task_from_a_worker() {
    model(2, || {
        let pool = pool(1, 0);
        let task = |n| move || ((n == 2).then(stop_exploring), n).1;
        let [first, second, last] = [0, 1, 2].map(|n| pool.submit(task(n)).unwrap());
        first.cancel();
        second.cancel();
        assert_eq!(last.join().unwrap(), 2);
    });
}

#[test]
fn a_task_wakes_a_worker_that_is_going_to_sleep() {
    model(2, || {
        loom::stop_exploring();
        let pool = pool(1, 0);
        pool.submit(loom::explore).unwrap().join().unwrap();
        let second = pool.submit(|| (stop_exploring(), 2).1).unwrap();
        assert_eq!(second.join().unwrap(), 2);
    });
}

#[test]
fn a_permit_that_is_given_up_reaches_the_work_that_waits() {
    model(2, || {
        let (pool, ran) = (pool(1, 0), Arc::new(Signal::default()));
        pool.invoke(|| {
            let theirs = ran.clone();
            pool.execute(move || theirs.raise()).unwrap();
            block_in_place(|| ran.wait());
            stop_exploring();
        });
    });
}

#[test]
fn a_task_racing_shutdown_runs_or_is_refused() {
    model(2, || {
        let (pool, runs) = (pool(1, 0), Arc::new(Runs::default()));
        let (handle, theirs) = (pool.handle(), runs.clone());
        let submitter = spawn(move || handle.execute(move || theirs.add()).is_ok());
        pool.shutdown();
        assert!(pool.await_termination(Duration::MAX));
        let ran = runs.get();
        assert_eq!(ran, usize::from(submitter.join().unwrap()));
    });
}

#[test]
fn an_invoke_racing_shutdown_runs_and_lets_the_pool_end() {
    model(3, || {
        let pool = pool(1, 0);
        let handle = pool.handle();
        let caller = spawn(move || handle.invoke(|| join(|| 1, || 2)));
        drop(pool);
        assert_eq!(caller.join().unwrap(), (1, 2));
    });
}

#[test]
fn a_pool_does_not_end_with_a_caller_inside() {
    model(3, || {
        let (pool, shut) = (pool(1, 0), Arc::new(Signal::default()));
        let (handle, theirs) = (pool.handle(), shut.clone());
        let caller = spawn(move || {
            handle.invoke(|| {
                theirs.wait();
                Participant::current().unwrap().role == Role::Late || !handle.is_terminated()
            })
        });
        pool.shutdown();
        shut.raise();
        assert!(caller.join().unwrap());
    });
}

/// Runs a job that has both permits of a pool, and calls `first` and `second` on its two threads. Each
/// gets a way to submit a task, and the signal that the task raises. Only the orders from there to the
/// end of the job are explored, since three threads have too many.
fn with_both_permits(first: fn(&dyn Fn(), &Signal), second: fn(&dyn Fn(), &Signal)) {
    model(1, move || {
        loom::stop_exploring();
        let (pool, runs) = (pool(2, 1), Runs::default());
        let (stolen, go, ran) = (
            Signal::default(),
            Signal::default(),
            Arc::new(Signal::default()),
        );
        let submit = || {
            let ran = ran.clone();
            pool.execute(move || ran.raise()).unwrap();
        };
        pool.invoke(|| {
            let left = || {
                stolen.wait();
                go.raise();
                loom::explore();
                first(&submit, &ran);
            };
            let right = || {
                stolen.raise();
                go.wait();
                second(&submit, &ran);
                runs.add();
            };
            join(left, right);
            assert_eq!(runs.get(), 1);
        });
        stop_exploring();
    });
}

#[test]
fn a_wide_job_hands_a_permit_to_a_new_job_and_gets_it_back() {
    let make_way = |submit: &dyn Fn(), ran: &Signal| {
        submit();
        // The only point where this job can make way, since its other thread is blocked.
        join(|| (), || ());
        assert!(*ran.0.lock().unwrap(), "it went on before the task had run");
    };
    with_both_permits(make_way, |_, ran| ran.wait());
}

#[test]
fn a_parked_joiner_lends_its_permit_and_gets_it_back() {
    with_both_permits(|_, _| (), |submit, ran| (submit(), ran.wait()).1);
}

#[test]
fn two_calls_take_turns_with_one_permit() {
    model(1, || {
        let (pool, runs) = (pool(1, 0), Arc::new(Runs::default()));
        let (handle, theirs) = (pool.handle(), runs.clone());
        let other = spawn(move || handle.invoke(|| theirs.add()));
        pool.invoke(|| runs.add());
        other.join().unwrap();
        assert_eq!(runs.get(), 2);
        stop_exploring();
    });
}

#[test]
fn a_pool_ends_while_its_worker_goes_to_sleep() {
    model(2, || {
        let (pool, runs) = (pool(1, 0), Arc::new(Runs::default()));
        let theirs = runs.clone();
        pool.execute(move || theirs.add()).unwrap();
        drop(pool);
        assert_eq!(runs.get(), 1);
    });
}
