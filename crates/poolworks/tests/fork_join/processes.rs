//! What needs a process of its own: the global pool's settings, the environment, and aborts.

use std::cell::Cell;
use std::hint::black_box;

use poolworks::prelude::*;
use poolworks::{join, par};
use poolworks_testkit::{Gate, in_own_process};

fn passes(name: &str, variables: &[(&str, &str)], test: fn()) {
    if let Some(output) = in_own_process(&format!("processes::{name}"), variables, test) {
        let has_run = String::from_utf8_lossy(&output.stdout).contains("1 passed");
        assert!(output.status.success() && has_run, "{output:?}");
    }
}

/// Needs more than a kibibyte of stack for each level.
fn deep(levels: usize) -> usize {
    if levels == 0 {
        return 0;
    }
    let local = black_box([0_u8; 1024]);
    join(|| deep(levels - 1), || ()).0 + 1 + usize::from(black_box(&local)[0])
}

#[test]
fn free_calls_get_the_global_pools_stack() {
    passes("free_calls_get_the_global_pools_stack", &[], || {
        let builder = ForkJoinPool::builder().parallelism(2);
        builder.stack_size(128 << 20).build_global().unwrap();
        assert_eq!(deep(20_000), 20_000);
        assert_eq!(par::sum(0..2, |_| deep(20_000)), 40_000);
        assert_eq!(
            poolworks::scope(|scope| scope.fork(|| deep(20_000)).join()),
            20_000
        );
    });
}

#[test]
fn free_calls_get_the_global_pools_hooks() {
    thread_local!(static IS_SET_UP: Cell<bool> = const { Cell::new(false) });
    passes("free_calls_get_the_global_pools_hooks", &[], || {
        let builder = ForkJoinPool::builder().on_thread_start(|| IS_SET_UP.set(true));
        builder.build_global().unwrap();
        let check = || assert!(IS_SET_UP.get());
        join(check, check);
        par::for_each(0..100, |_| check());
        poolworks::scope(|scope| scope.spawn(|_| check()));
    });
}

#[test]
fn workers_have_the_stack_that_the_environment_asks_for() {
    let name = "workers_have_the_stack_that_the_environment_asks_for";
    passes(name, &[("RUST_MIN_STACK", "134217728")], || {
        let (pool, both) = (ForkJoinPool::new(2), Gate::new());
        assert_eq!(
            pool.submit(|| deep(20_000)).unwrap().join().unwrap(),
            20_000
        );
        let half = || (both.meet(2), deep(20_000)).1;
        assert_eq!(pool.invoke(|| join(half, half)), (20_000, 20_000));
    });
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod coroutines {
    use corosensei::Coroutine;

    use super::*;

    fn aborts(name: &str, test: fn()) {
        if let Some(output) = in_own_process(&format!("processes::coroutines::{name}"), &[], test) {
            let names_cause = String::from_utf8_lossy(&output.stderr).contains("coroutine");
            assert!(!output.status.success() && names_cause, "{output:?}");
        }
    }

    #[test]
    fn ending_a_scope_inside_a_later_one_stops_the_process() {
        aborts(
            "ending_a_scope_inside_a_later_one_stops_the_process",
            || {
                let mut generator = Coroutine::<(), (), ()>::new(|yielder, ()| {
                    ForkJoinPool::new(2).scope(|_| yielder.suspend(()));
                });
                generator.resume(());
                poolworks::scope(|_| _ = generator.resume(()));
            },
        );
    }

    #[test]
    fn leaving_a_scope_with_a_later_one_open_stops_the_process() {
        aborts(
            "leaving_a_scope_with_a_later_one_open_stops_the_process",
            || {
                let mut generator = Coroutine::<(), (), ()>::new(|yielder, ()| {
                    poolworks::scope(|_| yielder.suspend(()));
                });
                poolworks::scope(|_| _ = generator.resume(()));
            },
        );
    }

    #[test]
    fn a_coroutine_may_use_a_pool_between_its_suspensions() {
        let name = "coroutines::a_coroutine_may_use_a_pool_between_its_suspensions";
        passes(name, &[], || {
            let mut generator = Coroutine::<(), u64, ()>::new(|yielder, ()| {
                (0..3).for_each(|_| yielder.suspend(crate::fib(12)));
            });
            let mut next = || generator.resume(()).as_yield();
            assert_eq!(next(), Some(144));
            assert_eq!(poolworks::scope(|_| next()), Some(144));
        });
    }
}
