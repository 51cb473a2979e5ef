//! A forked task's handle.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::{fmt, mem};

use poolworks_core::runtime::helping;
use poolworks_core::sync::poll_until;
use poolworks_core::task::propagation;

use super::core::ScopeCore;
use crate::participant::{NoWorker, Participant, Target, Thief, enter};
use crate::scheduler::{Role, Waiting};
use crate::steal::{ErasedTask, ForkCell, Outcomes};

/// A task forked in a [`Scope`](crate::Scope).
///
/// If the handle is dropped or forgotten the task still runs, and the scope drops its value.
///
/// ```
/// let text = String::from("fork and join");
/// let counts = poolworks::scope(|scope| {
///     let words = scope.fork(|| text.split(' ').count());
///     (text.chars().count(), words.join())
/// });
/// assert_eq!(counts, (13, 3));
/// ```
#[must_use = "dropping the handle discards the task's value; use `spawn` for that"]
pub struct Forked<'scope, T> {
    join_ref: JoinRef<'scope, T>,
    /// Where the task was put among the private subtasks.
    index: usize,
}

/// The right to a forked task's value. It is two words, so that it travels in registers.
struct JoinRef<'scope, T> {
    scope: &'scope ScopeCore,
    /// Unique in the process.
    id: u64,
    /// Invariant, so that `T` stays the type that the task returns.
    value: PhantomData<(T, fn(T))>,
}

impl<T> Clone for JoinRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for JoinRef<'_, T> {}

impl<'scope, T> Forked<'scope, T> {
    /// # Safety
    ///
    /// `id` belongs to a task of `scope` that returns a `T` and has no other handle.
    #[inline]
    pub(super) unsafe fn new(scope: &'scope ScopeCore, id: u64, index: usize) -> Self {
        Self {
            join_ref: JoinRef {
                scope,
                id,
                value: PhantomData,
            },
            index,
        }
    }

    /// Returns the task's value. If the task has not started it runs here; otherwise the caller
    /// helps with its parts.
    ///
    /// # Panics
    ///
    /// If the task did, or was skipped because another task of the scope did. So do not join in a
    /// destructor, which would abort the process if it ran during that panic.
    #[inline]
    pub fn join(self) -> T {
        let (join_ref, index) = (self.join_ref, self.index);
        mem::forget(self);
        // Finding the task among the private subtasks shows that this is the scope's pool.
        if let Some(me) = Participant::current()
            && me.has_permit()
            && let Some(value) = join_ref.run_private(me, index)
        {
            return value;
        }
        join_ref.join_slowly(index)
    }
}

impl<T> JoinRef<'_, T> {
    #[inline(always)]
    fn run_private(self, me: Participant, index: usize) -> Option<T> {
        let mut slot = MaybeUninit::uninit();
        let task = me.edit_subtasks(|subtasks| subtasks.take_fork(index, self.id, &mut slot))?;
        Some(self.run(task))
    }

    #[cold]
    #[inline(never)]
    fn join_slowly(self, index: usize) -> T {
        let scope = self.scope;
        let join = |me| {
            scope.with_permit(me, |waiting| {
                let private = (waiting == Waiting::Helping).then(|| self.run_private(me, index));
                (private.flatten()).map_or_else(|| self.join_cell(me, waiting), Ok)
            })
        };
        match Participant::current().filter(|&me| scope.is_served_by(me)) {
            Some(me) => join(me),
            None => {
                let role = if scope.role == Role::Late {
                    Role::Late
                } else {
                    Role::Ineligible
                };
                enter(&scope.pool, || scope.pool.admit_without_permit(role), join)
            }
        }
    }

    #[inline(always)]
    fn run(self, task: &mut ErasedTask) -> T {
        if propagation::is_in_use() && self.scope.node.origin().lacks_state(true) {
            return self.run_in_scopes_context(task);
        }
        self.run_here(task)
    }

    #[inline(always)]
    fn run_here(self, task: &mut ErasedTask) -> T {
        // SAFETY: the task was found under this handle's id, so it returns a `T`.
        let outcome = self.scope.attempt(task, |task| unsafe { task.run_typed() });
        outcome.unwrap_or_else(|panic| self.unwind(panic))
    }

    /// Hides the state that the joiner has and the forker had not.
    #[cold]
    #[inline(never)]
    fn run_in_scopes_context(self, task: &mut ErasedTask) -> T {
        self.scope
            .node
            .origin()
            .captured()
            .resume(|| self.run_here(task))
    }

    #[cold]
    fn unwind(self, panic: Option<usize>) -> ! {
        resume_unwind(self.scope.with_outcomes(|outcomes| outcomes.lend(panic)))
    }

    fn take_cell(self) -> Option<Arc<ForkCell>> {
        self.scope
            .with_outcomes(|outcomes| outcomes.forks.remove(&self.id))
    }

    #[inline(never)]
    fn join_cell(self, me: Participant, waiting: Waiting) -> Result<T, NoWorker> {
        let mut cell = self.take_cell();
        if cell.is_none() {
            // The task is still private: to another thread, or at another index.
            poll_until(|| {
                me.publish_all();
                Thief::new(me, Target::Anything).force_all();
                cell = self.take_cell();
                cell.is_some()
            });
        }
        let cell = cell.expect("the loop above has found it");
        if waiting == Waiting::Helping
            && let Some(mut task) = cell.claim()
        {
            me.queue.forget_fork(self.scope, self.id);
            return Ok(self.run(&mut task));
        }
        if !cell.node.is_finished() {
            // The task may not be one that the caller forked.
            let _wait_edge = helping::post_wait_edge(cell.node.key().address);
            let put_back = |outcomes: &mut Outcomes| outcomes.forks.insert(self.id, cell.clone());
            (self.scope.wait_for(me, &cell.node, waiting))
                .inspect_err(|_| drop(self.scope.with_outcomes(put_back)))?;
        }
        let outcome = cell.take_outcome();
        match outcome
            .expect("a forked task was joined after its closing scope had dropped the value")
        {
            // SAFETY: the cell was found under this handle's id, so it holds a `T`.
            Ok(value) => Ok(unsafe { value.into_typed() }),
            Err(panic) => self.unwind(panic),
        }
    }
}

impl<T> Drop for Forked<'_, T> {
    /// Lets the value go as soon as there is one, so that a long-lived scope does not pile them up.
    fn drop(&mut self) {
        let disown = |me: Participant| {
            me.edit_subtasks(|subtasks| subtasks.disown_fork(self.index, self.join_ref.id))
        };
        if !Participant::current().is_some_and(disown) {
            let cell = self.join_ref.take_cell();
            self.join_ref.scope.contain(|| drop(cell));
        }
    }
}

impl<T> fmt::Debug for Forked<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forked").finish_non_exhaustive()
    }
}
