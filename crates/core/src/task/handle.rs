//! Waiting for a task and cancelling it.

use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, ptr};

use super::cell::{Cell, Joinable, Runnable};
use super::error::{Kind, TaskError};
use super::status::{Cancel, Claim};
use super::{Body, Notes, Task, Tracked, has_expired};
use crate::context::{Context, blocking, with_worker};
use crate::idle::Spinner;
use crate::notifier::thread_waker;
use crate::pool::Pool;
use crate::time::Deadline;
use crate::{RunState, cancel, sync};

/// The outcome of a submitted task: [`join`](Self::join) it, or `.await` it under any runtime.
///
/// All that the task did happens before a successful join returns. If the handle is dropped, the
/// task still runs, and a panic in it goes to the pool's panic handler.
#[must_use = "dropping the handle leaves the task running and discards its value; use `execute` for that"]
pub struct TaskHandle<T> {
    cell: Arc<dyn Joinable<T>>,
    /// Here and not in the cell, so that workers never touch the pool's reference count.
    pool: Arc<dyn Pool>,
    origin: &'static Location<'static>,
    /// A copy of the task's notes, for a joiner that runs it or sees it expire.
    pub(crate) notes: Option<Box<Notes>>,
    on_drop: OnDrop,
}

#[derive(Clone, Copy, PartialEq)]
enum OnDrop {
    Detach,
    Cancel,
    /// The outcome has been taken.
    Nothing,
}

impl Task {
    /// A task for `pool`, and its handle.
    #[doc(hidden)]
    #[track_caller]
    pub fn with_handle<T: Send + 'static>(
        pool: Arc<dyn Pool>,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, TaskHandle<T>) {
        Self::with_handle_from(Location::caller(), pool, closure)
    }

    /// Like `with_handle`, for a task that was submitted at `origin`.
    #[doc(hidden)]
    pub fn with_handle_from<T: Send + 'static>(
        origin: &'static Location<'static>,
        pool: Arc<dyn Pool>,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, TaskHandle<T>) {
        #[cfg(feature = "tracing")]
        if let Some(span) = super::current_span() {
            return Self::with_cell(origin, pool, move || span.in_scope(closure));
        }
        Self::with_cell(origin, pool, closure)
    }

    /// Like `with_handle_from`, without the caller's span.
    #[inline(always)]
    pub(super) fn with_cell<T: Send + 'static>(
        origin: &'static Location<'static>,
        pool: Arc<dyn Pool>,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, TaskHandle<T>) {
        let cell = Cell::new(closure);
        let body = Body::Tracked(Tracked {
            cell: Some(cell.clone()),
            notes: None,
        });
        (
            Self { body, origin },
            TaskHandle {
                cell,
                pool,
                origin,
                notes: None,
                on_drop: OnDrop::Detach,
            },
        )
    }
}

impl<T> TaskHandle<T> {
    /// Waits for the task and returns its value.
    ///
    /// On a worker of the task's own pool, a task that is still queued is run here and now, so
    /// tasks that wait for tasks cannot deadlock the pool.
    ///
    /// # Errors
    ///
    /// If the task panicked, was cancelled, was discarded or expired, or if the wait could never end.
    pub fn join(mut self) -> Result<T, TaskError> {
        self.help();
        self.wait(Deadline::Never)
    }

    /// Waits for the task for at most `timeout`, and never runs it.
    ///
    /// # Errors
    ///
    /// As for [`join`](Self::join). After an error that [`is_timeout`](TaskError::is_timeout) the
    /// task is unaffected and can be joined again.
    pub fn join_timeout(&mut self, timeout: Duration) -> Result<T, TaskError> {
        self.wait(Deadline::after(timeout))
    }

    /// Cancels the task, and says whether this call did so.
    ///
    /// A task that has not started never will: its captures are dropped and its room in the queue
    /// is freed before this returns. A running task sees [`is_cancelled`](crate::is_cancelled), and
    /// its value is thrown away; a join still waits until it has stopped.
    pub fn cancel(&self) -> bool {
        cancel(&*self.cell, &*self.pool)
    }

    /// Makes dropping this handle cancel the task, as for a request whose client has gone.
    pub fn cancel_on_drop(mut self) -> Self {
        self.on_drop = OnDrop::Cancel;
        self
    }

    /// A way to cancel the task while another thread joins it.
    pub fn canceller(&self) -> Canceller
    where
        T: 'static,
    {
        Canceller {
            cell: self.cell.clone(),
            pool: self.pool.clone(),
        }
    }

    /// Whether the task has ended, so that joining it would not wait.
    pub fn is_finished(&self) -> bool {
        self.cell.status().is_done()
    }

    fn deadline(&self) -> Option<Instant> {
        self.notes.as_ref()?.deadline
    }

    /// The pool whose workers run the task.
    fn runner(&self) -> &dyn Pool {
        self.pool.core().runs_on().unwrap_or(&*self.pool)
    }

    fn is_on_runner(&self) -> bool {
        self.runner().core().is_own_worker()
    }

    /// Whether guarantee 4 lets the calling thread run the task.
    #[doc(hidden)]
    pub fn may_help(&self) -> bool {
        self.is_on_runner() && !self.runner().is_ordered()
    }

    /// Runs the task here if it has not started and guarantee 4 allows it.
    #[doc(hidden)]
    pub fn help(&self) {
        if self.may_help()
            && !has_expired(self.deadline())
            && let Some(claim) = self.cell.status().claim()
        {
            let core = self.pool.core();
            withdraw(&claim, &*self.pool);
            if claim.was_given_back && core.state() >= RunState::Stop {
                // Waiting could hang, since its holder may be waiting for this worker.
                return core.abandon(&*self.cell, claim, Kind::Cancelled);
            }
            with_worker(|worker| match worker.filter(|own| own.serves(core)) {
                Some(worker) => {
                    let name = self.notes.as_ref().and_then(|notes| notes.name.clone());
                    worker.run_claimed(&*self.cell, claim, self.origin, name, &mut || ());
                }
                None => core.run_forwarded_claim(&*self.cell, claim),
            });
        }
    }

    /// Whether the task waits in a queue, and is not on its way to a particular worker.
    pub(crate) fn is_queued(&self) -> bool {
        let status = self.cell.status();
        // A forwarded task sits inside another, and only that one is marked.
        status.is_queued() || self.pool.core().runs_on().is_some() && !status.is_claimed()
    }

    /// Like `help`, for a waiter that would rather not. Says whether no other worker was free.
    pub(crate) fn help_if_stranded(&self) -> bool {
        let stranded = !self.runner().has_free_worker() && self.is_queued();
        if stranded {
            self.help();
            self.expire_if_late();
        }
        stranded
    }

    pub(crate) fn wake_when_finished(&self, waker: Waker) {
        self.cell.watch(waker);
    }

    /// Whether the task can only end after the calling code has.
    #[doc(hidden)]
    pub fn would_deadlock(&self) -> bool {
        let status = self.cell.status();
        let is_later_task =
            || self.runner().is_ordered() && !status.is_claimed() && self.is_on_runner();
        Context::is_inside_task(status) || is_later_task()
    }

    fn wait(&mut self, limit: Deadline) -> Result<T, TaskError> {
        self.wait_unless(limit, || false)
    }

    /// Times out early if the thread is unparked and `give_up` is true.
    pub(crate) fn wait_unless(
        &mut self,
        limit: Deadline,
        give_up: fn() -> bool,
    ) -> Result<T, TaskError> {
        if self.is_finished()
            && let Poll::Ready(outcome) = self.poll_outcome(Waker::noop())
        {
            return outcome;
        }
        if limit == Deadline::Never && self.would_deadlock() {
            return Err(TaskError(Kind::Deadlock));
        }
        blocking(|| {
            let finished = limit.has_passed()
                || Spinner::with_local(|spinner| spinner.spin_until(|| self.is_finished()));
            let waker = if finished {
                Waker::noop().clone()
            } else {
                thread_waker()
            };
            loop {
                if let Poll::Ready(outcome) = self.poll_outcome(&waker) {
                    return outcome;
                }
                if limit.has_passed() || give_up() {
                    return Err(TaskError(Kind::TimedOut));
                }
                let expiry = self.deadline().filter(|_| !self.cell.status().is_claimed());
                sync::park(expiry.map_or(limit, |expiry| limit.min(Deadline::At(expiry))));
            }
        })
    }

    fn expire_if_late(&self) {
        if has_expired(self.deadline())
            && let Some(claim) = self.cell.status().claim()
        {
            withdraw(&claim, &*self.pool);
            self.pool.core().abandon(&*self.cell, claim, Kind::Expired);
        }
    }

    fn poll_outcome(&mut self, waker: &Waker) -> Poll<Result<T, TaskError>> {
        self.expire_if_late();
        let outcome = self.cell.poll(waker);
        if outcome.is_ready() {
            self.on_drop = OnDrop::Nothing;
        }
        outcome
    }
}

fn withdraw(claim: &Claim, pool: &dyn Pool) {
    if claim.was_queued {
        pool.withdraw();
    }
}

fn cancel(cell: &dyn Runnable, pool: &dyn Pool) -> bool {
    match cell.status().cancel() {
        Cancel::TooLate => return false,
        Cancel::Running => cancel::interrupt(cell.status()),
        Cancel::Unstarted(claim) => {
            withdraw(&claim, pool);
            pool.core().abandon(cell, claim, Kind::Cancelled);
        }
    }
    true
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        self.get_mut().poll_outcome(context.waker())
    }
}

impl<T> Drop for TaskHandle<T> {
    fn drop(&mut self) {
        if self.on_drop == OnDrop::Cancel {
            self.cancel();
        }
        if self.on_drop != OnDrop::Nothing {
            self.cell.detach(&mut self.pool.core());
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle")
            .field("origin", &format_args!("{}", self.origin))
            .field("finished", &self.is_finished())
            .finish_non_exhaustive()
    }
}

/// Cancels a task without owning its outcome. See [`TaskHandle::canceller`].
#[derive(Clone)]
pub struct Canceller {
    cell: Arc<dyn Runnable>,
    pool: Arc<dyn Pool>,
}

impl Canceller {
    /// The same as [`TaskHandle::cancel`].
    pub fn cancel(&self) -> bool {
        cancel(&*self.cell, &*self.pool)
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Canceller")
            .field(&ptr::from_ref(self.cell.status()))
            .finish()
    }
}
