//! Forked work runs in its forker's context, whichever thread runs it.

use poolworks::prelude::*;
use poolworks::{join, par};
use poolworks_testkit::{Gate, watchdog};

use crate::{IN_OTHER_POOL, IN_SCOPE, UNCAPTURABLE, in_request, on_worker, request};

/// What both halves of a join see, when the second is stolen.
pub fn stolen<T: Send>(look: impl Fn() -> T + Sync) -> (T, T) {
    let both = Gate::new();
    let half = || (both.meet(2), look()).1;
    join(half, half)
}

#[test]
fn stolen_work_sees_the_context_of_the_call() {
    watchdog(|| {
        for workers_only in [false, true] {
            let builder = ForkJoinPool::builder().parallelism(2);
            let pool = builder.workers_only(workers_only).build().unwrap();
            for id in [Some(1), None, Some(2)] {
                in_request(id, || {
                    assert_eq!(pool.invoke(|| stolen(request)), (id, id));
                    assert_eq!(on_worker(&pool, || stolen(request)), (id, id));
                });
            }
        }
    });
}

#[test]
fn a_loop_sees_the_context_in_which_it_was_called() {
    watchdog(|| {
        let (pool, both) = (ForkJoinPool::new(2), Gate::new());
        let inner = || par::map(0..2, |_| (both.meet(2), request()).1);
        let seen = in_request(1, || pool.invoke(|| (warm_up(), in_request(2, inner)).1));
        assert_eq!(seen, [Some(2); 2]);
    });
}

fn warm_up() {
    (0..100).for_each(|_| _ = join(|| (), || ()));
}

#[test]
fn each_task_of_a_scope_sees_the_context_of_its_spawn() {
    watchdog(|| {
        let pool = ForkJoinPool::new(2);
        in_request(0, || {
            pool.scope(|scope| {
                let forks =
                    Vec::from_iter((1..50).map(|id| in_request(id, || scope.fork(request))));
                for id in 1..50 {
                    in_request(id, || scope.spawn(move |_| assert_eq!(request(), Some(id))));
                }
                assert!(
                    forks
                        .into_iter()
                        .map(|fork| fork.join())
                        .eq((1..50).map(Some))
                );
            });
        });
    });
}

#[test]
fn work_that_is_entered_inside_a_scope_runs_outside_it_and_is_reported() {
    watchdog(|| {
        for id in [IN_OTHER_POOL, IN_SCOPE] {
            let (tell, told) = std::sync::mpsc::channel();
            let handler = move |panic: Panic| _ = tell.send(panic.to_string());
            let builder = ForkJoinPool::builder().parallelism(2);
            let pool = builder.panic_handler(handler).build().unwrap();
            let (forker, thief) = in_request(id, || pool.invoke(|| stolen(request)));
            assert_eq!((forker, thief), (Some(id), None));
            let message = told.try_recv().unwrap();
            assert!(message.contains("`run` inside a scope"), "{message}");
        }
    });
}

#[test]
fn a_capture_that_panics_in_a_join_unwinds_to_its_caller() {
    watchdog(|| {
        let pool = ForkJoinPool::new(2);
        let fork = || std::panic::catch_unwind(warm_up);
        let outcome = in_request(None, || pool.invoke(|| in_request(UNCAPTURABLE, fork)));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"uncapturable"));
        assert_eq!(pool.invoke(|| stolen(|| 7)), (7, 7));
    });
}
