//! The handle of a one-off timer.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use poolworks_core::notifier::thread_waker;
use poolworks_core::{Canceller, TaskError, TaskHandle};

use super::clock::{Clock, Time};

/// A task that runs once, at a set time: [`join`](Self::join) it, `.await` it or cancel it.
///
/// If the handle is dropped, the task still runs, and a panic in it goes to the pool's panic
/// handler.
pub struct TimerHandle<T> {
    task: TaskHandle<T>,
    due: Time,
    clock: Clock,
}

impl<T> TimerHandle<T> {
    pub(super) fn new(task: TaskHandle<T>, due: Time, clock: Clock) -> Self {
        Self { task, due, clock }
    }

    /// Waits for the task and returns its value.
    ///
    /// On a worker of the task's own pool, this waits until the task is due and then runs it,
    /// unless another worker has.
    ///
    /// # Errors
    ///
    /// If the task panicked, was cancelled or was discarded, or if the wait could never end.
    pub fn join(mut self) -> Result<T, TaskError> {
        if self.task.may_help()
            && !self.task.would_deadlock()
            && let Poll::Ready(outcome) =
                wait_until(&self.clock, self.due, &mut self.task, || false)
        {
            return outcome;
        }
        self.task.join()
    }

    /// Waits for the task for at most `timeout`, and never runs it.
    ///
    /// # Errors
    ///
    /// As for [`TaskHandle::join_timeout`].
    pub fn join_timeout(&mut self, timeout: Duration) -> Result<T, TaskError> {
        self.task.join_timeout(timeout)
    }

    /// Cancels the task, and says whether this call did so.
    ///
    /// A task that has not started leaves the queue and drops its captures before this returns. A
    /// running task sees [`is_cancelled`](poolworks_core::is_cancelled).
    #[inline]
    pub fn cancel(&self) -> bool {
        self.task.cancel()
    }

    /// Makes dropping this handle cancel the task, as for a timeout that guards a scope.
    #[must_use = "dropping the handle cancels the task"]
    pub fn cancel_on_drop(self) -> Self {
        let task = self.task.cancel_on_drop();
        Self { task, ..self }
    }

    /// A way to cancel the task while another thread joins it.
    pub fn canceller(&self) -> Canceller
    where
        T: 'static,
    {
        self.task.canceller()
    }

    /// Whether the task has ended, so that joining it would not wait.
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    /// The time until the task is due: zero from then on, and `Duration::MAX` if it never is.
    pub fn time_until_due(&self) -> Duration {
        self.due.since(self.clock.now())
    }
}

/// Blocks until `due`, or until `task` ends or `interrupted` holds.
pub(super) fn wait_until<T>(
    clock: &Clock,
    due: Time,
    task: &mut TaskHandle<T>,
    mut interrupted: impl FnMut() -> bool,
) -> Poll<Result<T, TaskError>> {
    let (waker, mut outcome) = (thread_waker(), Poll::Pending);
    clock.wait_until(due, || {
        outcome = Pin::new(&mut *task).poll(&mut Context::from_waker(&waker));
        outcome.is_ready() || interrupted()
    });
    outcome
}

impl<T> Future for TimerHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.get_mut().task).poll(context)
    }
}

impl<T> fmt::Debug for TimerHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimerHandle")
            .field("task", &self.task)
            .field("time_until_due", &self.time_until_due())
            .finish()
    }
}
