//! The difference between a pool and a handle to it.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

use crate::pool::Pool;
use crate::{ExecutorHandle, ExecutorService, RunState, close};

/// Marks the value that owns its pool: the one that a constructor returns.
///
/// Dropping it shuts the pool down, cancels timers that are not yet due, and waits for accepted
/// tasks. It never waits for work that may need the dropping thread: not as a capture of a task that
/// is dropped unrun, and not in the work of this pool, of its `run_on` pool or of a pool that one of
/// its tasks waits for. Nor does it wait during a panic, or after `shutdown_now` or `close`. The
/// pool then drains in the background.
#[derive(Debug)]
pub struct Owner(ExecutorHandle);

/// Marks a handle to a pool: it can be cloned, and dropping it does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Shared;

impl Drop for Owner {
    fn drop(&mut self) {
        end(&self.0);
    }
}

/// Does what dropping the pool's owner does, and says whether that waited until the end.
pub fn end(pool: &ExecutorHandle) -> bool {
    let core = pool.0.core();
    let waits = core.state() < RunState::Stop && may_wait() && !core.is_own_thread();
    // A `close` that lets go of the owner has promised to run the timers or hand them back.
    if waits || !close::is_closing(core) {
        pool.shutdown();
        pool.0.on_owner_drop();
    }
    waits && pool.await_end()
}

// Orders nothing, so loom need not see it.
thread_local! { static IS_DROPPING_CAPTURES: Cell<bool> = const { Cell::new(false) }; }

/// Whether an owner that the calling code drops may wait for its pools.
pub fn may_wait() -> bool {
    !std::thread::panicking() && !IS_DROPPING_CAPTURES.get()
}

/// Runs `drop`, which drops the closure of a task that has not run. No owner waits meanwhile: the
/// task's handle and its pool wait for this, and whoever cancelled or evicted it did not ask to.
#[inline]
pub(crate) fn dropping_captures<R>(drop: impl FnOnce() -> R) -> R {
    set_dropping_captures(true, drop)
}

/// Runs a task, whose owners wait even if the code beneath it is dropping captures (guarantee 12).
#[inline]
pub(crate) fn hide<R>(task: impl FnOnce() -> R) -> R {
    set_dropping_captures(false, task)
}

#[inline]
fn set_dropping_captures<R>(is_dropping: bool, body: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            IS_DROPPING_CAPTURES.set(self.0);
        }
    }
    let _restore = Restore(IS_DROPPING_CAPTURES.replace(is_dropping));
    body()
}

/// What the public type of each kind of pool wraps. `O` is [`Owner`] or [`Shared`].
#[derive(Debug)]
pub struct PoolRef<P, O> {
    _ownership: O,
    pool: Arc<P>,
    erased: ExecutorHandle,
}

impl<P: Pool> PoolRef<P, Owner> {
    /// Takes ownership of a new pool.
    pub fn own(pool: Arc<P>) -> Self {
        let erased = ExecutorHandle::new(pool.clone());
        Self {
            _ownership: Owner(erased.clone()),
            pool,
            erased,
        }
    }
}

impl<P, O> PoolRef<P, O> {
    /// A reference that owns nothing.
    pub fn share(&self) -> PoolRef<P, Shared> {
        PoolRef {
            _ownership: Shared,
            pool: self.pool.clone(),
            erased: self.erased.clone(),
        }
    }

    /// The pool, without its kind.
    #[inline]
    pub fn erased(&self) -> &ExecutorHandle {
        &self.erased
    }
}

impl<P, O> Deref for PoolRef<P, O> {
    type Target = Arc<P>;

    #[inline]
    fn deref(&self) -> &Arc<P> {
        &self.pool
    }
}

/// What the public type of every kind of pool has, for a type with a field `engine: PoolRef<_, O>`.
#[macro_export]
macro_rules! common_pool_items {
    ($pool:ident, $handle:ident) => {
        #[doc = concat!("A handle to a [`", stringify!($pool), "`], with the same methods.")]
        ///
        /// It can be cloned, and dropping it leaves the pool running.
        pub type $handle = $pool<$crate::Shared>;

        impl<O> $pool<O> {
            /// A handle for other threads, and for the pool's own tasks, to keep.
            pub fn handle(&self) -> $handle {
                $pool {
                    engine: self.engine.share(),
                }
            }
        }

        impl Clone for $handle {
            fn clone(&self) -> Self {
                self.handle()
            }
        }

        impl<O> $crate::Executor for $pool<O> {
            #[inline]
            fn erased(&self) -> &$crate::ExecutorHandle {
                self.engine.erased()
            }
        }

        impl<O> ::std::fmt::Debug for $pool<O> {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_tuple(stringify!($pool))
                    .field(self.engine.erased())
                    .finish()
            }
        }
    };
}
