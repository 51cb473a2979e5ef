//! Waiting for a full pool to have room, on a thread or in async code.
//!
//! Waiters are woken one for each place that frees up, in the order that they came. A woken waiter
//! offers its task again, and keeps its turn if a newcomer was quicker. None of the functions here
//! counts a refusal.

use std::time::Duration;

use crate::idle::{Spinner, pause};
use crate::pool::{Pool, WhenFull};
use crate::time::Deadline;
use crate::{RejectReason, Rejected, Task, const_thread_local};

const_thread_local! { static SPINNER: Spinner = Spinner::new(); }

/// How long a waiter tries before it sleeps, while that has lately paid.
const SPIN: Duration = Duration::from_micros(10);

/// A task on its way into a pool.
struct Applicant<'a> {
    pool: &'a dyn Pool,
    priority: i32,
    /// The answer to the latest offer.
    answer: Result<(), Rejected>,
}

impl<'a> Applicant<'a> {
    fn new(pool: &'a dyn Pool, task: Task, priority: i32) -> Self {
        Self {
            pool,
            priority,
            answer: pool.offer(task, priority, WhenFull::Refuse),
        }
    }

    /// Whether waiting cannot change the answer.
    fn is_settled(&self) -> bool {
        match self.answer.as_ref().map_err(Rejected::reason) {
            Err(RejectReason::Full) => false,
            Err(RejectReason::NoThread) => self.pool.core().workers() == 0,
            _ => true,
        }
    }

    /// Offers a refused task again, and says whether that settled it.
    fn retry(&mut self) -> bool {
        if let Err(refused) = std::mem::replace(&mut self.answer, Ok(())) {
            *self = Self::new(self.pool, refused.into_task(), self.priority);
        }
        self.is_settled()
    }
}

/// Offers `task` until the pool takes it, shuts down, or the deadline passes.
///
/// A pool's own thread may be the only one that can make room. So it never waits without a
/// deadline: it runs the task itself, or is refused where that would break the pool's order.
///
/// # Errors
///
/// The pool's last refusal.
pub fn wait(pool: &dyn Pool, task: Task, priority: i32, limit: Deadline) -> Result<(), Rejected> {
    let (core, mut applicant) = (pool.core(), Applicant::new(pool, task, priority));
    if applicant.is_settled() {
        return applicant.answer;
    }
    if limit != Deadline::Never || !core.is_own_thread() {
        // Long pauses let a fast pool make room for many tasks, and not for one at a time.
        let mut retry_soon = || (pause(Duration::from_micros(2)), applicant.retry()).1;
        let is_first = !limit.has_passed() && !core.room.is_awaited();
        if !(is_first && SPINNER.with(|spinner| spinner.try_for(SPIN, &mut retry_soon))) {
            let _wait = core.note_wait();
            core.room.wait_until(limit, || applicant.retry());
        }
    } else if !pool.has_strict_order() {
        let run_here = |refused: Rejected| core.run_in_caller(refused.into_task());
        applicant.answer.unwrap_or_else(run_here);
        return Ok(());
    }
    applicant.answer
}

/// Offers `task` until the pool takes it or shuts down.
pub(crate) async fn wait_async(pool: &dyn Pool, task: Task, priority: i32) -> Result<(), Rejected> {
    let mut applicant = Applicant::new(pool, task, priority);
    if !applicant.is_settled() {
        let room = &pool.core().room;
        room.until(|| applicant.retry()).await;
    }
    applicant.answer
}
