//! A thread that runs one task for a worker whose stack is too full to nest it (guarantee 4).
//!
//! A stand-in has the pool's settings and hooks. It is not counted among the workers: the one that it
//! stands in for waits meanwhile, and so keeps both its place and the pool.

use std::sync::Arc;

use super::PoolCore;
use crate::context::blocking;
use crate::notifier::Notifier;
use crate::stack::STAND_IN_ALLOWANCE;
use crate::sync::Mutex;
use crate::time::Deadline;
use crate::worker::NewThread;

enum Stage<F> {
    Waiting(F),
    Running,
    Ended,
}

impl PoolCore {
    /// Runs `task` on a new thread and waits for it, or gives it back if there is no thread to be had.
    pub(crate) fn run_on_stand_in<F: FnOnce() + Send + 'static>(
        self: &Arc<Self>,
        task: F,
    ) -> Result<(), F> {
        let shared = Arc::new((Mutex::new(Stage::Waiting(task)), Notifier::default()));
        let theirs = shared.clone();
        let life = move |thread: NewThread| {
            if let Some(task) = Stage::take(&theirs.0) {
                thread.stand_in(task);
                *theirs.0.lock() = Stage::Ended;
                theirs.1.notify_all();
            }
        };
        blocking(|| {
            let mut last_id = self.starter.lock();
            *last_id += 1;
            let stack_size = self.stack_size().saturating_add(STAND_IN_ALLOWANCE);
            let spawned = self.spawn(*last_id, Some(stack_size), life);
            drop(last_id);
            if let Some(task) = spawned.err().and_then(|_| Stage::take(&shared.0)) {
                return Err(task);
            }
            let has_ended = || matches!(*shared.0.lock(), Stage::Ended);
            shared.1.wait_until(Deadline::Never, has_ended);
            Ok(())
        })
    }
}

impl<F> Stage<F> {
    fn take(stage: &Mutex<Self>) -> Option<F> {
        let mut stage = stage.lock();
        match std::mem::replace(&mut *stage, Self::Running) {
            Self::Waiting(task) => return Some(task),
            other => *stage = other,
        }
        None
    }
}
