//! The one allocation that a task and its handle share: first the closure, then the outcome.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::error::{Kind, TaskError};
use super::status::{Claim, Status};
use crate::Panic;
use crate::context::Context;
use crate::notifier::wake;
use crate::pool::PoolCore;
use crate::sync::BriefLock;

/// Whoever runs or abandons a task.
pub(crate) trait Host {
    /// The pool whose `shutdown_now` cancels the task.
    fn pool(&self) -> Option<&PoolCore>;

    /// Called between the end of the body and the moment that a joiner can see it.
    fn ended(&mut self, _panicked: bool) {}

    /// Called when the task turns out to be past its deadline.
    fn expired(&mut self) {}

    /// Takes a panic that no handle will see.
    fn report(&mut self, panic: Panic);

    fn contain(&mut self, body: &mut dyn FnMut()) {
        Panic::catch(body).unwrap_or_else(|panic| self.report(panic));
    }
}

/// A cell as a pool sees it.
pub(crate) trait Runnable: Send + Sync {
    fn status(&self) -> &Status;

    fn run(&self, claim: Claim, host: &mut dyn Host);

    /// Drops the closure and resolves the handle with `why`.
    fn abandon(&self, claim: Claim, why: Kind, host: &mut dyn Host);
}

/// A cell as its handle sees it.
pub(crate) trait Joinable<T>: Runnable {
    /// Takes the outcome, or else stores `waker` for when there is one.
    fn poll(&self, waker: &Waker) -> Poll<Result<T, TaskError>>;

    /// Calls `waker` once there is an outcome, which may be now.
    fn watch(&self, waker: Waker);

    /// Gives up the outcome, present or future.
    fn detach(&self, host: &mut dyn Host);
}

pub(super) struct Cell<F, T> {
    status: Status,
    slot: BriefLock<Slot<F, T>>,
}

struct Slot<F, T> {
    stage: Stage<F, T>,
    /// `None` once the handle is gone.
    waker: Option<Waker>,
}

enum Stage<F, T> {
    Waiting(F),
    Running,
    Ended(Result<T, TaskError>),
    Taken,
}

impl<F: FnOnce() -> T, T> Cell<F, T> {
    pub fn new(closure: F) -> Arc<Self> {
        let slot = Slot {
            stage: Stage::Waiting(closure),
            waker: Some(Waker::noop().clone()),
        };
        Arc::new(Self {
            status: Status::default(),
            slot: BriefLock::new(slot),
        })
    }

    fn take_closure(&self, _: Claim) -> Option<F> {
        match mem::replace(&mut self.slot.lock().stage, Stage::Running) {
            Stage::Waiting(closure) => Some(closure),
            _ => unreachable!("a task is claimed once"),
        }
    }

    fn resolve(&self, outcome: Result<T, TaskError>, host: &mut dyn Host) {
        let mut slot = self.slot.lock();
        let Some(waker) = &mut slot.waker else {
            drop(slot);
            self.status.publish();
            return throw_away(outcome, host);
        };
        let waker = mem::replace(waker, Waker::noop().clone());
        slot.stage = Stage::Ended(outcome);
        drop(slot);
        self.status.publish();
        wake(waker);
    }
}

/// Disposes of an outcome that nobody will see, without losing a panic (guarantee 3).
fn throw_away<T>(outcome: Result<T, TaskError>, host: &mut dyn Host) {
    let panic = match outcome {
        Ok(value) => Panic::catch(|| drop(value)).err(),
        Err(error) => error.into_panic().ok(),
    };
    if let Some(panic) = panic {
        host.report(panic);
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Runnable for Cell<F, T> {
    fn status(&self) -> &Status {
        &self.status
    }

    fn run(&self, claim: Claim, host: &mut dyn Host) {
        let (mut closure, mut result) = (self.take_closure(claim), None);
        Context::in_task(&self.status, host.pool(), &mut || {
            result = closure.take().map(Panic::catch);
        });
        let result = result.expect("the body runs once");
        let panicked = result.is_err();
        let mut outcome = result.map_err(|panic| TaskError(Kind::Panicked(panic)));

        let settled = self.status.settle();
        if settled.cancelled || settled.detached {
            throw_away(
                mem::replace(&mut outcome, Err(TaskError(Kind::Cancelled))),
                host,
            );
        }
        host.ended(panicked);
        self.resolve(outcome, host);
    }

    fn abandon(&self, claim: Claim, why: Kind, host: &mut dyn Host) {
        let why = if self.status.settle().cancelled {
            Kind::Cancelled
        } else {
            why
        };
        let mut closure = self.take_closure(claim);
        host.contain(&mut || drop(closure.take()));
        self.resolve(Err(TaskError(why)), host);
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Joinable<T> for Cell<F, T> {
    fn poll(&self, waker: &Waker) -> Poll<Result<T, TaskError>> {
        // Cloned before the lock and dropped after it: a waker is foreign code.
        let mut waker = Some(waker.clone());
        let mut slot = self.slot.lock();
        if matches!(slot.stage, Stage::Waiting(_) | Stage::Running) {
            mem::swap(&mut slot.waker, &mut waker);
            return Poll::Pending;
        }
        // The worker may not have got to it, and a joiner must not see an unfinished task now.
        self.status.publish();
        Poll::Ready(match mem::replace(&mut slot.stage, Stage::Taken) {
            Stage::Ended(outcome) => outcome,
            _ => Err(TaskError(Kind::Taken)),
        })
    }

    fn watch(&self, waker: Waker) {
        let mut slot = self.slot.lock();
        if matches!(slot.stage, Stage::Waiting(_) | Stage::Running) {
            let _replaced = slot.waker.replace(waker);
            drop(slot);
        } else {
            drop(slot);
            wake(waker);
        }
    }

    fn detach(&self, host: &mut dyn Host) {
        self.status.detach();
        let mut slot = self.slot.lock();
        let _waker = slot.waker.take();
        let ended = matches!(slot.stage, Stage::Ended(_));
        let stage = ended.then(|| mem::replace(&mut slot.stage, Stage::Taken));
        drop(slot);
        if let Some(Stage::Ended(outcome)) = stage {
            throw_away(outcome, host);
        }
    }
}
