//! Where a new task goes: to a thread, to the queue or to the rejection policy.

use std::time::{Duration, Instant};
use std::{io, mem, thread};

use poolworks_core::const_thread_local;
use poolworks_core::idle::{Spinner, pause};
use poolworks_core::pool::WhenFull;
use poolworks_core::queue::Inbox;
use poolworks_core::task::Expiring;
use poolworks_core::{RejectReason, Rejected, RunState, Task};

use super::engine::{Engine, State};
use super::{Queue, Rejection};

const_thread_local! { static LINGERER: Spinner = Spinner::new(); }

/// About what it costs to start a thread and end it.
const LINGER: Duration = Duration::from_micros(150);

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Closed,
    /// To a new thread, unless there are this many by then.
    Start(usize),
    Queue,
    /// There is no queue, and a worker is free.
    HandOff,
    /// The queue is full only because a free worker has yet to take its head.
    Displace,
    Full,
}

impl Engine {
    #[inline(always)]
    fn route(&self, inbox: &mut Inbox<'_, State>, may_start: bool) -> Route {
        if self.core.state() != RunState::Running {
            return Route::Closed;
        }
        let workers = self.core.workers();
        let (max, limit) = (inbox.config.max_size, inbox.config.size_before_queueing());
        if may_start
            && workers < limit
            && !(inbox.config.grows_eagerly() && inbox.crew.spare() > inbox.len())
        {
            return Route::Start(limit);
        }
        if workers == 0 {
            return Route::Full; // E2
        }
        let queue = inbox.config.queue;
        let Some(capacity) = queue.capacity().filter(|&most| !inbox.has_room(most)) else {
            return Route::Queue;
        };
        let spare = inbox.crew.spare();
        // Tasks beyond the capacity have the first claim on free workers.
        if spare > workers.saturating_sub(max) + inbox.len().saturating_sub(capacity) {
            match queue {
                Queue::Synchronous => Route::HandOff,
                _ => Route::Displace,
            }
        } else if may_start && workers < max {
            Route::Start(max)
        } else {
            Route::Full
        }
    }

    #[inline]
    pub(super) fn admit(
        &self,
        mut task: Task,
        priority: i32,
        when_full: WhenFull,
    ) -> Result<(), Rejected> {
        let priority = if self.has_priorities { priority } else { 0 };
        let mut inbox = self.queue.inbox();
        let call = match self.route(&mut inbox, true) {
            Route::Queue => {
                inbox.push(task, priority);
                inbox.crew.call_if_none_searches()
            }
            Route::HandOff => {
                inbox.sample(&mut task);
                inbox.crew.promise(task)
            }
            _ => {
                drop(inbox);
                return self.admit_slowly(task, priority, when_full);
            }
        };
        drop(inbox);
        drop(call);
        Ok(())
    }

    #[inline(never)]
    fn admit_slowly(
        &self,
        mut task: Task,
        priority: i32,
        when_full: WhenFull,
    ) -> Result<(), Rejected> {
        let (mut no_thread, mut may_linger) = (None, self.hands_off);
        loop {
            let mut locked = self.queue.lock();
            let call = match self.route(&mut locked.inbox, no_thread.is_none()) {
                Route::Closed => return Err(self.core.refuse(task, RejectReason::Shutdown)),
                Route::Start(limit) => {
                    let is_extra = self.core.workers() >= locked.inbox.config.core_size.max(1);
                    drop(locked);
                    if is_extra && mem::take(&mut may_linger) {
                        self.linger();
                        continue;
                    }
                    let Err(not_started) = self.core.start_worker(limit, Some(task)) else {
                        return Ok(());
                    };
                    task = not_started.task.expect("the first task comes back");
                    no_thread = not_started.error;
                    continue;
                }
                Route::Queue => {
                    locked.inbox.push(task, priority);
                    locked.inbox.crew.call_if_none_searches()
                }
                Route::HandOff | Route::Displace => {
                    locked.inbox.push(task, priority);
                    let head = locked.pop().expect("nobody can withdraw the new task yet");
                    locked.inbox.crew.promise(head)
                }
                Route::Full if self.may_exceed(&mut locked.inbox, when_full) => {
                    locked.inbox.push(task, priority);
                    locked.inbox.crew.call_if_none_searches()
                }
                Route::Full => {
                    let expired = locked.expired();
                    if !expired.is_empty() {
                        drop(locked);
                        Expiring::expire_all(expired, self);
                        continue;
                    }
                    // No policy can help a pool that has no thread.
                    if when_full != WhenFull::ApplyPolicy || self.core.workers() == 0 {
                        drop(locked);
                        return Err(self.refuse(task, no_thread));
                    }
                    let policy = locked.inbox.config.rejection.clone();
                    if policy == Rejection::DiscardOldest
                        && let Some(oldest) = locked.pop_least_urgent(priority)
                    {
                        // The queue was not empty, so W2 holds already.
                        locked.inbox.push(mem::replace(&mut task, oldest), priority);
                    }
                    drop(locked);
                    return policy.apply(self, self.refuse(task, no_thread), priority);
                }
            };
            drop(locked);
            drop(call);
            return Ok(());
        }
    }

    fn may_exceed(&self, inbox: &mut Inbox<'_, State>, when_full: WhenFull) -> bool {
        let (WhenFull::Exceed(by), Some(capacity)) = (when_full, inbox.config.queue.capacity())
        else {
            return false;
        };
        self.core.workers() > 0 && inbox.has_room(capacity.saturating_add(by as usize))
    }

    /// Gives busy workers a moment to become free before a hand-off pool grows, while that has
    /// lately paid. Under a stream of short tasks they lack a CPU, which more threads cannot mend.
    fn linger(&self) {
        if !LINGERER.with(Spinner::should_spin) {
            return;
        }
        let (start, mut found) = (Instant::now(), false);
        while !found && start.elapsed() < LINGER {
            if start.elapsed() < Duration::from_micros(2) {
                pause(Duration::from_nanos(500));
            } else {
                thread::yield_now();
            }
            found = self.queue.inbox().crew.spare() > 0;
        }
        let paid = found && start.elapsed() < 4 * LINGER;
        LINGERER.with(|spinner| spinner.record(paid));
    }

    fn refuse(&self, task: Task, no_thread: Option<io::Error>) -> Rejected {
        match no_thread {
            Some(error) => self.core.refuse_for_lack_of_thread(task, error),
            None => self.core.refuse(task, RejectReason::Full),
        }
    }
}
