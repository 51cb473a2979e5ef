//! The libraries that run detached tasks on a fixed number of threads.

use std::time::Duration;

use executors::parker::DynParker;
use executors::{FuturesExecutor, crossbeam_channel_pool, crossbeam_workstealing_pool};
use futures_executor::block_on;
use poolworks::{Executor, ForkJoinPool, ThreadPoolExecutor};

use crate::harness::POOLWORKS;
use crate::suites::join::runtimes::{self, Runtime};

/// A pool that runs detached tasks.
pub trait Pool: Sync + Sized + 'static {
    const NAME: &'static str;

    fn start(threads: usize) -> Self;

    fn run(&self, task: impl FnOnce() + Send + 'static);
}

/// A pool whose tasks can return a value.
pub trait ValuePool: Pool {
    /// Submits `task`, and returns the call that waits for its value.
    fn evaluate<F: FnOnce() -> u64 + Send + 'static>(&self, task: F) -> impl FnOnce() -> u64;
}

pub type Fixed = ThreadPoolExecutor;

impl Pool for Fixed {
    const NAME: &'static str = POOLWORKS;

    fn start(threads: usize) -> Self {
        poolworks::Executors::new_fixed_thread_pool(threads)
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task).expect("the pool is running");
    }
}

impl ValuePool for Fixed {
    fn evaluate<F: FnOnce() -> u64 + Send + 'static>(&self, task: F) -> impl FnOnce() -> u64 {
        let handle = self.submit(task).expect("the pool is running");
        || handle.join().expect("the task ends")
    }
}

impl Pool for ForkJoinPool {
    const NAME: &'static str = POOLWORKS;

    fn start(threads: usize) -> Self {
        Self::new(threads)
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task).expect("the pool is running");
    }
}

pub type Threadpool = threadpool::ThreadPool;

impl Pool for Threadpool {
    const NAME: &'static str = "threadpool";

    fn start(threads: usize) -> Self {
        Self::new(threads)
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

pub type RustyPool = rusty_pool::ThreadPool;

impl Pool for RustyPool {
    const NAME: &'static str = "rusty_pool";

    fn start(threads: usize) -> Self {
        Self::new(threads, threads, Duration::from_secs(60))
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

impl ValuePool for RustyPool {
    fn evaluate<F: FnOnce() -> u64 + Send + 'static>(&self, task: F) -> impl FnOnce() -> u64 {
        let handle = RustyPool::evaluate(self, task);
        || handle.await_complete()
    }
}

/// One of the `executors` crate's pools, which must be shut down to end their threads.
pub struct Executors<E: FuturesExecutor>(E);

pub type ChannelExecutors = Executors<crossbeam_channel_pool::ThreadPool>;
pub type StealingExecutors = Executors<crossbeam_workstealing_pool::ThreadPool<DynParker>>;

impl Pool for ChannelExecutors {
    const NAME: &'static str = "executors, channel";

    fn start(threads: usize) -> Self {
        Self(crossbeam_channel_pool::ThreadPool::new(threads))
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        executors::Executor::execute(&self.0, task);
    }
}

impl Pool for StealingExecutors {
    const NAME: &'static str = "executors, stealing";

    fn start(threads: usize) -> Self {
        Self(crossbeam_workstealing_pool::pool_with_auto_parker(threads))
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        executors::Executor::execute(&self.0, task);
    }
}

impl<E: FuturesExecutor> ValuePool for Executors<E>
where
    Self: Pool,
{
    fn evaluate<F: FnOnce() -> u64 + Send + 'static>(&self, task: F) -> impl FnOnce() -> u64 {
        let handle = self.0.spawn(async { task() });
        || block_on(handle)
    }
}

impl<E: FuturesExecutor> Drop for Executors<E> {
    fn drop(&mut self) {
        self.0.shutdown_borrowed().expect("the pool shuts down");
    }
}

pub type Rayon = runtimes::Rayon;

impl Pool for Rayon {
    const NAME: &'static str = <Self as Runtime>::NAME;

    fn start(threads: usize) -> Self {
        <Self as Runtime>::new(threads)
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn(task);
    }
}

/// tokio's pool for blocking work.
pub type Tokio = tokio::runtime::Runtime;

impl Pool for Tokio {
    const NAME: &'static str = "tokio";

    fn start(threads: usize) -> Self {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder
            .max_blocking_threads(threads)
            .build()
            .expect("tokio starts")
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_blocking(task);
    }
}

impl ValuePool for Tokio {
    fn evaluate<F: FnOnce() -> u64 + Send + 'static>(&self, task: F) -> impl FnOnce() -> u64 {
        let handle = self.spawn_blocking(task);
        || block_on(handle).expect("the task ends")
    }
}
