//! The general-purpose pool: threads between a core and a maximum size, behind one queue.
//!
//! From the top: this file and `builder` are the public face. `engine` is the pool's state, and
//! `admission`, `work` and `unready` are what submitters and workers do with it. Below those are
//! `idle_set`, `config`, `queue` and `worker_state`. `auto` lets a pool find its own size.

mod admission;
mod auto;
mod builder;
mod config;
mod engine;
mod idle_set;
#[cfg(all(test, poolworks_loom))]
mod models;
mod queue;
mod unready;
mod work;
mod worker_state;

use std::time::Duration;

use poolworks_core::executor::{PoolRef, task_scope};
use poolworks_core::{SettingError, TaskError, TaskScope};

pub use config::{Config, ThreadPoolBuilder};
use engine::Engine;
pub use poolworks_core::{Rejection, RejectionHandler};
pub use queue::Queue;
pub use worker_state::WorkerState;

/// A pool of threads behind one queue, like Java's class of the same name.
///
/// A task goes to the first of these that can take it:
///
/// 1. a new thread, while there are fewer than the core size;
/// 2. the [`Queue`], from which idle threads take it at once;
/// 3. a new thread, while there are fewer than the maximum size;
/// 4. the [`Rejection`] policy.
///
/// Unless a queue was set, the pool [grows before it queues](ThreadPoolBuilder::eager_growth).
///
/// Tasks are submitted through [`Executor`](poolworks_core::Executor), and the pool is watched and
/// ended through [`ExecutorService`](poolworks_core::ExecutorService). Dropping the pool shuts it down
/// and waits for the tasks that it has accepted.
///
/// ```
/// # use poolworks_core::Executor;
/// # use poolworks_executors::{Queue, Rejection, ThreadPoolExecutor};
/// let pool = ThreadPoolExecutor::builder()
///     .core_size(2)
///     .max_size(8)
///     .queue(Queue::Bounded(512))
///     .rejection(Rejection::Block)
///     .build()?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Unlike in Java, a task is never refused while a thread is idle, every handle resolves, a
/// cancelled task frees its room at once, a panic costs no thread, and every policy refuses with an
/// error after shutdown.
#[must_use = "dropping the pool shuts it down"]
pub struct ThreadPoolExecutor {
    engine: PoolRef<Engine>,
}

poolworks_core::common_pool_items!(ThreadPoolExecutor, ThreadPoolHandle);

impl ThreadPoolExecutor {
    /// The settings of a new pool, at their defaults.
    pub fn builder() -> ThreadPoolBuilder {
        ThreadPoolBuilder::default()
    }
}

impl ThreadPoolExecutor {
    /// Runs `body` on the calling thread, with a scope whose tasks and maps may borrow local data,
    /// and waits until they have all ended.
    ///
    /// They are ordinary tasks, in the pool's queue and under its rejection policy. On the pool's
    /// own worker the scope runs them itself when no other worker can, so it cannot deadlock the
    /// pool. If the calling task is cancelled, so are those that are unfinished when `body` ends.
    ///
    /// ```
    /// # use poolworks_core::TaskError;
    /// # use poolworks_executors::Executors;
    /// let pool = Executors::new_fixed_thread_pool(4);
    /// let (words, mut longest) = (vec!["no", "static", "needed"], 0);
    /// let letters = pool.scope(|s| {
    ///     s.spawn(|| longest = words.iter().map(|word| word.len()).max().unwrap_or(0));
    ///     s.submit(|| words.concat().len()).join()
    /// })??;
    /// assert_eq!((longest, letters), (6, 14));
    /// # Ok::<(), TaskError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a task was refused, discarded or cancelled, and no join was told. Cancelling a task
    /// through its handle is no error.
    ///
    /// # Panics
    ///
    /// If `body` does, or a task that is not joined. The other tasks are cancelled and waited for
    /// first, and any further panics go to the panic handler.
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope TaskScope<'scope, 'env>) -> R,
    ) -> Result<R, TaskError> {
        task_scope(self.engine.erased(), body)
    }

    /// Starts the core threads that are missing, and returns how many it started.
    pub fn prestart_core_threads(&self) -> usize {
        self.engine.prestart(usize::MAX).count
    }

    /// Starts one core thread if any is missing, and says whether it did.
    pub fn prestart_core_thread(&self) -> bool {
        self.engine.prestart(1).count == 1
    }

    /// Sets both sizes in one step.
    ///
    /// A larger core size starts threads for queued tasks at once. Threads beyond the core size
    /// leave after the keep-alive time, and those beyond the maximum as soon as they have no task.
    ///
    /// A pool that [sizes itself](ThreadPoolBuilder::auto_size) goes on doing so between the two.
    ///
    /// # Errors
    ///
    /// If `max_size` is 0 or below `core_size`, or the pool keeps strict order.
    pub fn resize(&self, core_size: usize, max_size: usize) -> Result<(), SettingError> {
        self.change(|config| (config.core_size, config.max_size) = (core_size, max_size))
    }

    /// Sets the core size alone.
    ///
    /// # Errors
    ///
    /// As for [`resize`](Self::resize).
    pub fn set_core_size(&self, threads: usize) -> Result<(), SettingError> {
        let edit = |config: &mut Config| config.core_size = threads;
        self.engine.reconfigure("core_size", edit)
    }

    /// Sets the maximum size alone.
    ///
    /// # Errors
    ///
    /// As for [`resize`](Self::resize).
    pub fn set_max_size(&self, threads: usize) -> Result<(), SettingError> {
        self.change(|config| config.max_size = threads)
    }

    /// Sets the keep-alive time. A shorter one restarts the waits of idle threads, and a longer one
    /// applies from their next wait.
    ///
    /// # Errors
    ///
    /// If it is zero while core threads time out.
    pub fn set_keep_alive(&self, time: Duration) -> Result<(), SettingError> {
        self.change(|config| config.keep_alive = time)
    }

    /// Sets whether core threads time out.
    ///
    /// # Errors
    ///
    /// If it is turned on while the keep-alive time is zero.
    pub fn set_core_timeout(&self, on: bool) -> Result<(), SettingError> {
        self.change(|config| config.core_timeout = on)
    }

    /// Sets the rejection policy. Submitters that are blocked already go on waiting.
    ///
    /// # Errors
    ///
    /// If it is `CallerRuns` and the pool keeps strict order.
    pub fn set_rejection(&self, policy: Rejection) -> Result<(), SettingError> {
        self.change(|config| config.rejection = policy.clone())
    }

    /// Sets how many tasks may wait: a number, or `None` for no limit. Tasks beyond a new limit stay
    /// queued. As in the builder, a pool whose queue is set queues before it grows, unless
    /// `eager_growth` was chosen.
    ///
    /// # Errors
    ///
    /// If it is 0 or the queue is synchronous.
    pub fn set_queue_capacity(
        &self,
        capacity: impl Into<Option<usize>>,
    ) -> Result<(), SettingError> {
        let capacity = capacity.into();
        if self.queue() == Queue::Synchronous {
            let rule = "a synchronous queue has no capacity to change";
            return Err(SettingError::new("queue_capacity", rule));
        }
        if capacity == Some(0) {
            return Err(SettingError::new("queue_capacity", "must be at least 1"));
        }
        self.change(|config| {
            config.queue = config.queue.with_capacity(capacity);
            config.eager_growth.get_or_insert(false);
        })
    }

    /// Sets whether the pool [grows before it queues](ThreadPoolBuilder::eager_growth). Turning that
    /// on starts threads for queued tasks at once. A pool that sizes itself ignores it.
    ///
    /// ```
    /// # use poolworks_executors::ThreadPoolExecutor;
    /// let pool = ThreadPoolExecutor::builder().core_size(1).max_size(8).build()?;
    /// pool.set_eager_growth(true);
    /// pool.set_queue_capacity(100)?; // It still grows first.
    /// # Ok::<(), poolworks_core::SettingError>(())
    /// ```
    pub fn set_eager_growth(&self, on: bool) {
        self.change(|config| config.eager_growth = Some(on))
            .expect("either order suits any valid settings");
    }

    /// How many threads the pool starts before it queues tasks, and keeps while idle.
    pub fn core_size(&self) -> usize {
        self.config().core_size
    }

    /// The most threads that the pool may have.
    pub fn max_size(&self) -> usize {
        self.config().max_size
    }

    /// How long a thread that may time out stays without work.
    pub fn keep_alive(&self) -> Duration {
        self.config().keep_alive
    }

    /// Whether core threads time out.
    pub fn core_timeout(&self) -> bool {
        self.config().core_timeout
    }

    /// The rejection policy.
    pub fn rejection(&self) -> Rejection {
        self.config().rejection
    }

    /// The kind of queue, with its current capacity.
    pub fn queue(&self) -> Queue {
        self.config().queue
    }

    /// How many tasks may wait, or `None` for no limit.
    pub fn queue_capacity(&self) -> Option<usize> {
        self.queue().capacity()
    }

    fn config(&self) -> Config {
        self.engine.queue.inbox().config.clone()
    }

    fn change(&self, edit: impl FnOnce(&mut Config)) -> Result<(), SettingError> {
        self.engine.reconfigure("max_size", edit)
    }
}
