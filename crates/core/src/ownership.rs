//! The difference between a pool and a handle to it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::pool::Pool;
use crate::{ExecutorHandle, ExecutorService, RunState};

/// Marks the value that owns its pool: the one that a constructor returns.
///
/// Dropping it shuts the pool down, cancels timers that are not yet due, and waits for accepted
/// tasks. It does not wait on the pool's own thread, during a panic, or after `shutdown_now` or
/// `close`.
#[derive(Debug)]
pub struct Owner(ExecutorHandle);

/// Marks a handle to a pool: it can be cloned, and dropping it does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Shared;

impl Drop for Owner {
    fn drop(&mut self) {
        let stopped = self.0.0.core().state() >= RunState::Stop;
        self.0.shutdown();
        self.0.0.on_owner_drop();
        if !stopped && !std::thread::panicking() {
            self.0.await_termination(Duration::MAX);
        }
    }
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
