//! A scope's unstarted task, with its type and lifetime erased.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};
use std::sync::Arc;

use poolworks_core::inline_fn::InlineFn;

use super::ScopeCore;
use super::fork::ForkCell;
use crate::unbound::Unbound;

pub(crate) struct Job {
    scope: Unbound<ScopeCore>,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// `fork` is the number of the handle that may claim it, or zero.
    Private { fork: u64, task: ErasedTask },
    /// A forked task that other threads can reach. Its handle may have claimed it already.
    Shared(Arc<ForkCell>),
}

pub(super) struct ErasedTask(InlineFn<'static, Destination, 6>);

/// A task's value with its type erased. Calling it moves the value to the given address.
pub(super) struct ErasedValue(InlineFn<'static, *mut (), 3>);

enum Destination {
    Nowhere,
    Typed(*mut ()),
    Erased(*mut Option<ErasedValue>),
}

impl Job {
    /// # Safety
    ///
    /// The job, and any value that it yields, must be run or dropped before `scope` closes, and
    /// `task` must live until then.
    #[inline(always)]
    pub(super) unsafe fn new<'a, T: Send + 'a>(
        scope: &ScopeCore,
        fork: u64,
        task: impl FnOnce() -> T + Send + 'a,
    ) -> Self {
        let deliver = move |destination| {
            let value = task();
            match destination {
                Destination::Nowhere => drop(value),
                // SAFETY: the caller of `run_typed` has passed room for a `T`.
                Destination::Typed(out) => unsafe { out.cast::<T>().write(value) },
                // SAFETY: `run_erased` has passed its own local, and `into_typed` passes room for a
                // `T`. The caller of `new` keeps the value within its lifetime.
                Destination::Erased(out) => unsafe {
                    let give = InlineFn::new(move |out: *mut ()| out.cast::<T>().write(value));
                    *out = Some(ErasedValue(erase_lifetime(give)));
                },
            }
        };
        // SAFETY: promised by the caller.
        unsafe {
            let task = ErasedTask(erase_lifetime(InlineFn::new(deliver)));
            Self {
                scope: Unbound::new(scope),
                work: Work::Private { fork, task },
            }
        }
    }

    #[inline]
    pub fn scope(&self) -> Unbound<ScopeCore> {
        self.scope
    }

    /// Gives a forked task a cell, in which its handle can find it wherever the job goes.
    #[inline]
    pub fn into_shared(self) -> Self {
        match self.work {
            Work::Private { fork, task } if fork != 0 => Self {
                scope: self.scope,
                work: Work::Shared(ForkCell::enrol(&self.scope, fork, task)),
            },
            _ => self,
        }
    }
}

#[inline(always)]
unsafe fn erase_lifetime<A, const N: usize>(
    function: InlineFn<'_, A, N>,
) -> InlineFn<'static, A, N> {
    // SAFETY: only the lifetime differs, which the caller answers for.
    unsafe { mem::transmute(function) }
}

impl ErasedTask {
    #[inline]
    pub fn run(self) {
        self.0.call(Destination::Nowhere);
    }

    pub fn run_erased(self) -> ErasedValue {
        let mut value = None;
        self.0.call(Destination::Erased(&raw mut value));
        value.expect("a task that returns has delivered")
    }

    /// # Safety
    ///
    /// `T` is the type that the task returns.
    #[inline]
    pub unsafe fn run_typed<T>(self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        self.0.call(Destination::Typed(value.as_mut_ptr().cast()));
        // SAFETY: a task that returns has delivered a `T`.
        unsafe { value.assume_init() }
    }
}

impl ErasedValue {
    /// # Safety
    ///
    /// `T` is the value's type.
    pub unsafe fn into_typed<T>(self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        self.0.call(value.as_mut_ptr().cast());
        // SAFETY: the call has written a `T`.
        unsafe { value.assume_init() }
    }
}

/// A thread's private jobs, oldest first. A forked task that was joined out of turn leaves a hole.
#[derive(Default)]
pub(crate) struct JobStack(Vec<Option<Job>>);

impl JobStack {
    /// How much memory a stack keeps once it has been emptied.
    const KEPT_JOBS: usize = 1024;

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the job's index.
    #[inline(always)]
    pub fn push(&mut self, job: Job) -> usize {
        self.0.push(Some(job));
        self.0.len() - 1
    }

    #[inline]
    fn trim(&mut self) {
        while self.0.pop_if(|slot| slot.is_none()).is_some() {}
        if self.0.capacity() > Self::KEPT_JOBS && self.0.len() < self.0.capacity() / 8 {
            self.0.shrink_to(self.0.capacity() / 4);
        }
    }

    /// Takes the newest job if it belongs to `scope`.
    #[inline(always)]
    pub(super) fn pop(&mut self, scope: &ScopeCore) -> Option<Job> {
        self.trim();
        self.0
            .pop_if(|slot| slot.as_ref().is_some_and(|job| job.scope.is(scope)))
            .flatten()
    }

    #[inline(always)]
    fn slot_of(&mut self, index: usize, id: u64) -> Option<&mut Option<Job>> {
        let is_fork = |job: &Job| matches!(job.work, Work::Private { fork, .. } if fork == id);
        self.0
            .get_mut(index)
            .filter(|slot| slot.as_ref().is_some_and(is_fork))
    }

    /// Takes the forked task `id` if it is still at `index`.
    #[inline(always)]
    pub(super) fn take_fork(&mut self, index: usize, id: u64) -> Option<ErasedTask> {
        let Work::Private { task, .. } = self.slot_of(index, id)?.take()?.work else {
            return None;
        };
        if index + 1 == self.0.len() {
            self.trim();
        }
        Some(task)
    }

    /// Makes the forked task `id` a spawned one, and says whether it was still at `index`.
    pub(super) fn disown_fork(&mut self, index: usize, id: u64) -> bool {
        let slot = self.slot_of(index, id).and_then(Option::as_mut);
        let Some(Job {
            work: Work::Private { fork, .. },
            ..
        }) = slot
        else {
            return false;
        };
        *fork = 0;
        true
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Job> {
        self.0.drain(..).flatten()
    }
}
