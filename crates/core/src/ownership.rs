//! The difference between a pool and a handle to it.

use std::time::Duration;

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

impl Owner {
    #[doc(hidden)]
    pub fn new(pool: ExecutorHandle) -> Self {
        Self(pool)
    }
}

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
