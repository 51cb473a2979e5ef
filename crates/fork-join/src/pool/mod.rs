//! The fork-join pool as users see it.

mod admission;
mod builder;
mod config;
mod runtime;
#[cfg(all(test, not(poolworks_loom)))]
mod scaling;
mod worker;

use std::panic::Location;

use poolworks_core::executor::PoolRef;
use poolworks_core::task::Context;
use poolworks_core::{Rejection, SettingError};

use crate::base::RecursiveTask;
use crate::participant::{Participant, from_outside};
use crate::scheduler::Engine;
use crate::scope::{Admission, Scope, delegate, open};

pub(crate) use builder::global;
pub use config::{ForkJoinBuilder, ForkJoinConfig, MAX_PARALLELISM};

/// A work-stealing pool for recursive, CPU-bound work: Java's `ForkJoinPool`.
///
/// [`invoke`](Self::invoke) and [`scope`](Self::scope) run work that borrows, and inside them
/// [`join`](crate::join), [`scope`](crate::scope) and the parallel loops use this pool. It is also an
/// [`Executor`](poolworks_core::Executor) that starts tasks roughly in order and ignores priorities.
///
/// At most `parallelism` threads work at once, callers of `invoke` included. A large job makes way for
/// a new one at its next join. After `shutdown` it refuses tasks from outside and still accepts those
/// of its own tasks. Unlike Java's, its `shutdown_now` returns the queued tasks, and reaching
/// `max_spares` blocks and never fails.
///
/// ```
/// let numbers = [1, 2, 3, 4];
/// let pool = poolworks::ForkJoinPool::new(4);
/// assert_eq!(pool.invoke(|| poolworks::par::sum(&numbers, |n| n * n)), 30);
/// ```
#[must_use = "dropping the pool shuts it down"]
pub struct ForkJoinPool {
    engine: PoolRef<Engine>,
}

poolworks_core::common_pool_items!(ForkJoinPool, ForkJoinHandle);

impl ForkJoinPool {
    /// A pool in which `parallelism` threads work at once.
    ///
    /// # Panics
    ///
    /// Unless `parallelism` is from 1 to 32,767.
    #[track_caller]
    pub fn new(parallelism: usize) -> Self {
        match Self::builder().parallelism(parallelism).build() {
            Ok(pool) => pool,
            Err(error) => panic!("{error}"),
        }
    }

    /// Starts configuring a pool.
    pub fn builder() -> ForkJoinBuilder {
        ForkJoinBuilder::default()
    }

    /// Runs a closure or [`RecursiveTask`] in this pool, waits for it and returns its value.
    ///
    /// If a permit is free the caller does the work itself; otherwise it waits for a worker. After
    /// shutdown the task runs sequentially on the caller.
    ///
    /// # Panics
    ///
    /// If the task does.
    ///
    /// ```
    /// let (pool, words) = (poolworks::ForkJoinPool::new(2), ["fork", "join"]);
    /// assert_eq!(pool.invoke(|| poolworks::join(|| words[0].len(), || words.len())), (4, 2));
    /// ```
    #[track_caller]
    pub fn invoke<T>(&self, task: T) -> T::Output
    where
        T: RecursiveTask + Send,
        T::Output: Send,
    {
        self.inside(true, |me| {
            if me.has_permit() {
                return task.compute();
            }
            delegate(me, Admission::NeedsPermit, task)
        })
    }

    /// Opens a [`scope`](crate::scope) whose tasks run in this pool.
    ///
    /// `body` runs on the caller and takes no permit, so it may wait for its tasks at any pool size.
    ///
    /// ```
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let answer = poolworks::ForkJoinPool::new(1).scope(|scope| {
    ///     scope.spawn(|_| sender.send(42).unwrap());
    ///     receiver.recv()
    /// });
    /// assert_eq!(answer, Ok(42));
    /// ```
    #[track_caller]
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
    ) -> R {
        self.inside(false, |me| {
            let admission = if me.has_permit() {
                Admission::Free
            } else {
                Admission::NeedsPermit
            };
            open(me, admission, body)
        })
    }

    #[track_caller]
    fn inside<R>(&self, wants_permit: bool, body: impl FnOnce(Participant) -> R) -> R {
        let pool = &**self.engine;
        let admit = || pool.admit_caller(wants_permit);
        match Participant::current().filter(|me| me.pool.is(pool)) {
            Some(me) => Context::for_forks(|| body(me)),
            None => from_outside(pool, Location::caller(), admit, body),
        }
    }

    /// Sets how many tasks may wait: a number, or `None` for no limit. Tasks beyond a new limit stay
    /// queued.
    ///
    /// ```
    /// # use poolworks::prelude::*;
    /// let pool = ForkJoinPool::new(4);
    /// pool.set_queue_capacity(1000)?;
    /// pool.set_rejection(Rejection::Block);
    /// assert_eq!(pool.stats().queue_capacity, Some(1000));
    /// # Ok::<(), poolworks::SettingError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it is 0.
    pub fn set_queue_capacity(
        &self,
        capacity: impl Into<Option<usize>>,
    ) -> Result<(), SettingError> {
        let capacity = config::check_capacity(capacity.into())?;
        self.engine
            .change_injector(|state| state.capacity = capacity);
        Ok(())
    }

    /// Sets the rejection policy. Submitters that are blocked already go on waiting.
    pub fn set_rejection(&self, policy: Rejection) {
        self.engine
            .change_injector(|state| state.rejection = policy);
    }

    /// How many threads may work at once.
    pub fn parallelism(&self) -> usize {
        self.engine.parallelism()
    }

    /// Changes how many threads may work at once. A surplus leaves as its tasks end.
    ///
    /// # Errors
    ///
    /// Unless `parallelism` is from 1 to 32,767.
    pub fn set_parallelism(&self, parallelism: usize) -> Result<(), SettingError> {
        config::check_parallelism(parallelism).map(|valid| self.engine.set_parallelism(valid))
    }
}
