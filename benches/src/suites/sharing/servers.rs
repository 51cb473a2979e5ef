//! The libraries whose pool a server could share among its requests.

use std::cmp::Ordering;
use std::sync::mpsc;

use poolworks::{Executor, par};
use rayon::prelude::*;

use crate::suites::join::runtimes::{Poolworks, Rayon, Runtime};

/// A fork-join pool that also takes tasks. The calls without `self` are made inside it.
pub trait Server: Runtime {
    /// Submits `task`, and returns the call that waits for its value.
    fn request<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        task: F,
    ) -> impl FnOnce() -> T;

    /// Adds up `term` over the numbers below `len`, in a loop.
    fn sum(len: u64, term: impl Fn(u64) -> u64 + Send + Sync) -> u64;

    /// Spawns every task in one scope.
    fn spawn_all(tasks: impl Iterator<Item: FnOnce() + Send> + Send);

    fn sort_by(numbers: &mut [u32], compare: impl Fn(&u32, &u32) -> Ordering + Sync);
}

impl Server for Poolworks {
    fn request<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        task: F,
    ) -> impl FnOnce() -> T {
        let handle = self.submit(task).expect("the pool is running");
        || handle.join().expect("the task ends")
    }

    fn sum(len: u64, term: impl Fn(u64) -> u64 + Send + Sync) -> u64 {
        par::fold(0..len, || 0, |sum, n| sum + term(n), |a, b| a + b)
    }

    fn spawn_all(tasks: impl Iterator<Item: FnOnce() + Send> + Send) {
        poolworks::scope(|scope| tasks.for_each(|task| scope.spawn(|_| task())));
    }

    fn sort_by(numbers: &mut [u32], compare: impl Fn(&u32, &u32) -> Ordering + Sync) {
        par::sort_by(numbers, compare);
    }
}

impl Server for Rayon {
    fn request<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        task: F,
    ) -> impl FnOnce() -> T {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.spawn(move || sender.send(task()).expect("the caller waits"));
        move || receiver.recv().expect("the task ends")
    }

    fn sum(len: u64, term: impl Fn(u64) -> u64 + Send + Sync) -> u64 {
        (0..len as usize)
            .into_par_iter()
            .map(|n| term(n as u64))
            .sum()
    }

    fn spawn_all(tasks: impl Iterator<Item: FnOnce() + Send> + Send) {
        rayon::scope(|scope| tasks.for_each(|task| scope.spawn(|_| task())));
    }

    fn sort_by(numbers: &mut [u32], compare: impl Fn(&u32, &u32) -> Ordering + Sync) {
        numbers.par_sort_by(compare);
    }
}

/// How a small job enters the pool.
#[derive(Clone, Copy)]
pub enum Call {
    Invoke,
    Submit,
}

impl Call {
    pub const BOTH: [Self; 2] = [Self::Invoke, Self::Submit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Invoke => "invoke",
            Self::Submit => "submit",
        }
    }

    /// Runs `job` in `pool`, and waits for it.
    pub fn make<T: Send + 'static>(
        self,
        pool: &impl Server,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        match self {
            Self::Invoke => pool.invoke(|_| job()),
            Self::Submit => pool.request(job)(),
        }
    }
}
