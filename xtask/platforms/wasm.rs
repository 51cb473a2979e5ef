//! With no threads and no clock, `join`, scopes and loops run sequentially. `wasm.mjs` calls each
//! exported check.

use std::panic;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use poolworks::{join, par, scope};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn report(text: *const u8, len: usize);
}

macro_rules! checks {
    ($(fn $name:ident() $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            panic::set_hook(Box::new(|panic| {
                let text = panic.to_string();
                report(text.as_ptr(), text.len());
            }));
            $body
        }
    )*};
}

fn fib(n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let (a, b) = join(|| fib(n - 1), || fib(n - 2));
    a + b
}

checks! {
    fn joins_nest() {
        assert_eq!(fib(25), 75_025);
    }

    fn a_scope_runs_every_task() {
        let runs = AtomicU32::new(0);
        scope(|scope| {
            for _ in 0..1_000 {
                scope.spawn(|scope| scope.spawn(|_| _ = runs.fetch_add(1, Relaxed)));
            }
        });
        assert_eq!(runs.into_inner(), 1_000);
    }

    fn forks_return_their_values() {
        let values = scope(|scope| {
            let (first, second) = (scope.fork(|| fib(10)), scope.fork(|| fib(11)));
            (first.join(), second.join())
        });
        assert_eq!(values, (55, 89));
    }

    fn loops_visit_every_item() {
        let mut numbers = par::map(0..100_000_u64, |n| n + 1);
        par::for_each(&mut numbers, |n| *n *= 2);
        assert_eq!(par::fold(&numbers, || 0, |sum, n| sum + n, |a, b| a + b), 100_000 * 100_001);
        assert_eq!(par::find_first(&numbers, |&&n| n > 150_000), Some(&150_002));
    }

    fn sorts_sort() {
        for sort in [par::sort, par::sort_unstable] {
            let mut numbers = Vec::from_iter((0..100_000_u32).map(|n| n * 7_919 % 100_000));
            sort(&mut numbers);
            assert!(numbers.into_iter().eq(0..100_000));
        }
    }
}
