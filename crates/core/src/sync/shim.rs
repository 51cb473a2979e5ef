//! The synchronisation primitives of every poolworks crate. `--cfg poolworks_loom` swaps in
//! loom's, so that the models run the shipping code.

use std::sync::PoisonError;

#[cfg(poolworks_loom)]
use loom::sync as backend;
#[cfg(not(poolworks_loom))]
use std::sync as backend;

pub use backend::{MutexGuard, atomic};
pub use crossbeam_utils::CachePadded;
pub use platform::*;

/// Whether this is a loom build, which neither spins nor reads the clock to decide anything.
pub const LOOM: bool = cfg!(poolworks_loom);

/// A mutex without poisoning: no user code runs under these locks, except with its panics caught,
/// as a spawner does.
#[derive(Debug, Default)]
pub struct Mutex<T>(backend::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        Self(backend::Mutex::new(value))
    }

    /// Blocks until the lock is held.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A mutex that loom does not see, for statistics. They order nothing, and would multiply the runs of
/// every model. Use nothing else from this module while holding it.
#[derive(Debug, Default)]
pub(crate) struct StatsMutex<T>(std::sync::Mutex<T>);

impl<T> StatsMutex<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    pub fn lock(&self) -> std::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(not(poolworks_loom))]
mod platform {
    use crate::sync::time::Deadline;

    pub use std::thread::{JoinHandle, Thread, current as current_thread, yield_now};

    /// An `UnsafeCell` with the interface of loom's.
    #[derive(Debug)]
    pub struct Racy<T: ?Sized>(std::cell::UnsafeCell<T>);

    impl<T> Racy<T> {
        /// A cell that holds `value`.
        #[inline(always)]
        pub fn new(value: T) -> Self {
            Self(value.into())
        }
    }

    impl<T: ?Sized> Racy<T> {
        /// Lends a pointer to the value, for one use that no other may overlap.
        #[inline(always)]
        pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
            access(self.0.get())
        }
    }

    /// Sleeps until this thread is unparked or the deadline passes. May return early.
    pub fn park(deadline: Deadline) {
        match deadline.remaining() {
            Some(time) => std::thread::park_timeout(time),
            None => std::thread::park(),
        }
    }

    /// Declares a thread-local with a constant initial value.
    #[macro_export]
    macro_rules! const_thread_local {
        ($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;) => {
            ::std::thread_local! { $(#[$meta])* static $name: $type = const { $value }; }
        };
    }
}

#[cfg(poolworks_loom)]
mod platform {
    use crate::sync::time::Deadline;
    use loom::sync::atomic::AtomicUsize;
    use loom::sync::atomic::Ordering::Relaxed;
    use loom::sync::{Condvar, Mutex};
    use std::sync::Arc;

    // The real one polls, which would swamp every model but its own.
    pub use super::{Mutex as BriefLock, MutexGuard as BriefGuard};
    pub use loom::cell::UnsafeCell as Racy;
    /// Runs the rest of a model in one order only, once what it is about has been checked.
    pub use loom::skip_branch as stop_exploring;
    pub use loom::thread::{JoinHandle, yield_now};
    pub use loom::thread_local as loom_thread_local;

    impl<T> BriefLock<T> {
        /// The same as `lock`.
        pub fn lock_eagerly(&self) -> BriefGuard<'_, T> {
            self.lock()
        }

        /// A failure would only make a model's thread look again.
        pub fn try_lock(&self) -> Option<BriefGuard<'_, T>> {
            Some(self.lock())
        }

        /// The same as `lock`, since loom tries every order.
        pub fn lock_fairly(&self) -> BriefGuard<'_, T> {
            self.lock()
        }
    }

    /// Stands in for `std::thread::Thread`.
    #[derive(Clone, Debug, Default)]
    pub struct Thread(Arc<(Mutex<bool>, Condvar)>);

    loom::thread_local! { static CURRENT: Thread = Thread::default(); }

    impl Thread {
        /// Ends the thread's current or next `park`.
        pub fn unpark(&self) {
            *self.0.0.lock().unwrap() = true;
            self.0.1.notify_one();
        }
    }

    /// The calling thread.
    pub fn current_thread() -> Thread {
        CURRENT.with(Thread::clone)
    }

    /// Never times out, so a lost wake-up shows as a deadlock.
    pub fn park(_: Deadline) {
        let thread = current_thread();
        let mut token = thread.0.0.lock().unwrap();
        while !std::mem::take(&mut *token) {
            token = thread.0.1.wait(token).unwrap();
        }
    }

    /// Explores `model` with at most `preemptions` forced thread switches per run.
    pub fn model(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(preemptions);
        builder.max_branches = 20_000;
        let model = Arc::new(model);
        builder.check(move || {
            // Loom's first thread has a stack too small for a pool.
            let model = model.clone();
            spawn(move || model()).join().unwrap();
        });
    }

    /// A `Relaxed` count: a reader that is not ordered after the writer can see a stale value.
    #[derive(Debug, Default)]
    pub struct Runs(AtomicUsize);

    impl Runs {
        /// Counts one.
        pub fn add(&self) {
            self.0.fetch_add(1, Relaxed);
        }

        /// The count, as far as this thread can know it.
        pub fn get(&self) -> usize {
            self.0.load(Relaxed)
        }
    }

    /// Starts a model thread.
    pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let builder = loom::thread::Builder::new().stack_size(0x8000);
        builder.spawn(body).unwrap()
    }

    /// Declares a thread-local with a constant initial value.
    #[macro_export]
    macro_rules! const_thread_local {
        ($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;) => {
            $crate::sync::loom_thread_local! { static $name: $type = $value; }
        };
    }
}
