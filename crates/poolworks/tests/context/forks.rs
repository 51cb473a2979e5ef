//! Forked work runs in its forker's context, whichever thread runs it.

use poolworks::prelude::*;
use poolworks::{join, par};
use poolworks_testkit::{Gate, watchdog};

use crate::{in_request, on_worker, request};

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
