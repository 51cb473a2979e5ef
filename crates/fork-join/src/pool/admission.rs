//! How a submitted task gets into a queue, or is refused.

use std::{io, mem};

use poolworks_core::runtime::{Inbox, WhenFull, accepted_until};
use poolworks_core::sync::atomic::Ordering::Relaxed;
use poolworks_core::task::Queueing;
use poolworks_core::{RejectReason, Rejected, Rejection, RunState, Task};

use crate::participant::Participant;
use crate::scheduler::{Engine, InjectorState, Role, Urgency};

impl Engine {
    #[inline]
    pub(super) fn admit(&self, task: Task, when_full: WhenFull) -> Result<(), Rejected> {
        let me = Participant::current().filter(|me| me.pool.is(self) && me.role != Role::Late);
        let latest = if me.is_some() {
            RunState::Shutdown
        } else {
            accepted_until(&task)
        };
        let pushed = match me {
            _ if self.is_bounded.load(Relaxed) => Err(task),
            // A handle withdraws its task from the injector, so only other tasks can stay local. The
            // turn of a `Keyed` goes there too, since it must come after the tasks that wait there.
            Some(me)
                if me.role == Role::Worker
                    && !task.has_handle()
                    && accepted_until(&task) == RunState::Running =>
            {
                let pushed = me
                    .queue
                    .own_tasks()
                    .push(task, || self.core.state() <= latest);
                pushed.map(|is_first| _ = is_first.then(|| self.notify(Urgency::Now)))
            }
            _ => self.inject(task, latest),
        };
        pushed.or_else(|task| self.admit_slowly(task, latest, when_full))
    }

    /// Queues a task under the lock that orders it against shutdown, unless the state is past `latest`.
    #[inline]
    fn inject(&self, task: Task, latest: RunState) -> Result<(), Task> {
        let inbox = self.injector.inbox();
        if self.core.state() > latest || self.core.workers() == 0 {
            return Err(task);
        }
        self.push_and_unlock(inbox, task);
        Ok(())
    }

    #[inline(always)]
    fn push_and_unlock(&self, mut inbox: Inbox<'_, InjectorState>, task: Task) {
        let was_empty = inbox.push(task, 0);
        drop(inbox);
        // Otherwise the notification for an earlier task holds, and is passed on with the rest.
        if was_empty {
            self.notify(Urgency::Now);
        }
    }

    /// For a pool that is bounded, has no worker or is ending.
    #[inline(never)]
    fn admit_slowly(
        &self,
        mut task: Task,
        latest: RunState,
        when_full: WhenFull,
    ) -> Result<(), Rejected> {
        loop {
            let mut inbox = self.injector.inbox();
            if self.core.state() > latest {
                return Err(self.core.refuse(task, RejectReason::Shutdown));
            }
            if self.core.workers() == 0 {
                drop(inbox);
                match self.start_first_worker() {
                    Ok(()) => continue,
                    Err(error) => return Err(self.core.refuse_for_lack_of_thread(task, error)),
                }
            }
            if self.has_room(&mut inbox, when_full) {
                self.push_and_unlock(inbox, task);
                return Ok(());
            }
            drop(inbox);

            let mut locked = self.injector.lock();
            let (expired, policy) = (locked.expired(), locked.inbox.rejection.clone());
            let has_changed = self.has_room(&mut locked.inbox, when_full);
            if has_changed || !expired.is_empty() || self.core.state() > latest {
                drop(locked);
                self.core.expire_all(expired);
                continue;
            }
            let applies = when_full == WhenFull::ApplyPolicy;
            if applies
                && policy == Rejection::DiscardOldest
                && let Some(oldest) = locked.pop()
            {
                locked.inbox.push(mem::replace(&mut task, oldest), 0);
            }
            drop(locked);
            // A searcher may have missed the tasks that were moving to the outbox.
            self.notify(Urgency::Now);
            let refused = self.core.refuse(task, RejectReason::Full);
            return if applies {
                policy.apply(self, refused, 0)
            } else {
                Err(refused)
            };
        }
    }

    fn has_room(&self, inbox: &mut Inbox<'_, InjectorState>, when_full: WhenFull) -> bool {
        let Some(capacity) = inbox.capacity else {
            return true;
        };
        let allowed = self.core.held.entries_for(when_full.limit(capacity));
        // A task for which a worker is on its way does not count as waiting.
        inbox.has_room(allowed)
            || inbox.has_room(allowed.saturating_add(self.workers_on_their_way()))
    }

    /// How many more tasks could start at once.
    pub(super) fn workers_on_their_way(&self) -> usize {
        match self.is_notify_unanswered() {
            true => 0,
            false => (self.parallelism()).saturating_sub(self.counters.snapshot().permits_taken()),
        }
    }

    /// A task has left the injector, or a permit has been freed.
    #[inline]
    pub(super) fn announce_room(&self) {
        if self.is_bounded.load(Relaxed) {
            self.core.capacity.notify_one();
        }
    }

    pub(super) fn change_injector(&self, change: impl FnOnce(&mut InjectorState)) {
        let mut inbox = self.injector.inbox();
        let old_policy = inbox.rejection.clone();
        change(&mut inbox);
        self.is_bounded.store(inbox.capacity.is_some(), Relaxed);
        drop((inbox, old_policy)); // The policy may be a closure, so it goes last.
        self.core.capacity.notify_all();
    }

    /// Starts a thread unless the pool has one.
    fn start_first_worker(&self) -> io::Result<()> {
        self.counters.add_searchers(1);
        let Err(refusal) = self.core.start_worker(1, None) else {
            return Ok(());
        };
        if !self.give_up_searcher() {
            self.wake_or_start();
        }
        if let Some(error) = refusal.error {
            return Err(error);
        }
        // Others may have relied on the searcher that was not needed.
        self.notify_if_needed();
        Ok(())
    }
}
