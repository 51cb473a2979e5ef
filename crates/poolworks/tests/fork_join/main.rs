//! The fork-join pool through its public API. CI runs this in both barrier modes.

mod blocking;
mod callers;
mod executor;
mod join;
mod processes;
mod random_trees;
mod scope;
mod sharing;
mod shedding;
mod waits;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use poolworks::prelude::*;
use poolworks_testkit::Tally;

fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = poolworks::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

/// The message with which `body` panics.
#[track_caller]
fn panic_of<T>(body: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(body))
        .err()
        .expect("no panic");
    Panic::from(payload).to_string()
}

/// A pool, and the messages that reach its panic handler.
fn reporting_pool(parallelism: usize) -> (ForkJoinPool, Arc<Mutex<Vec<String>>>) {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = reports.clone();
    let builder = ForkJoinPool::builder().parallelism(parallelism);
    let builder = builder.panic_handler(move |panic| sink.lock().unwrap().push(panic.to_string()));
    (builder.build().unwrap(), reports)
}

/// The most calls of `during` that have overlapped.
#[derive(Clone, Default)]
struct Peak(Tally, Arc<Mutex<usize>>);

impl Peak {
    fn during<T>(&self, body: impl FnOnce() -> T) -> T {
        let _inside = self.0.token();
        let mut peak = self.1.lock().unwrap();
        *peak = self.0.get().max(*peak);
        drop(peak);
        dawdle();
        body()
    }

    fn get(&self) -> usize {
        *self.1.lock().unwrap()
    }
}

/// Takes long enough for other threads to steal and overlap.
fn dawdle() {
    (0..500).for_each(|_| std::hint::spin_loop());
}
