//! A scope's unstarted task, with its type and lifetime erased.
//!
//! A job is built where it will wait and run where it was popped to: each further copy of one stalls
//! the processor for about as long as the rest of a spawn takes.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};
use std::ops::Range;

use poolworks_core::inline_fn::InlineFn;

use super::ScopeCore;
use super::fork::ForkCell;
use crate::lane::Shelf;
use crate::unbound::Unbound;

pub(crate) struct Job {
    pub(super) task: ErasedTask,
    scope: Unbound<ScopeCore>,
    pub(super) kind: Kind,
}

/// One of the constants here, or else the number of the handle that may claim a forked task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(pub u64);

impl Kind {
    pub const SPAWNED: Self = Self(0);

    /// What is left on the stack of a forked task that was joined out of turn.
    const HOLE: Self = Self(u64::MAX);
    /// Added to a handle's number once the task is a call of `ForkCell::run`, which must happen even if
    /// the scope has failed.
    const IN_CELL: u64 = 1 << 63;
}

pub(super) struct ErasedTask(InlineFn<'static, Destination, 5>);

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
        kind: Kind,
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
                    out.write(Some(ErasedValue(erase_lifetime(give))));
                },
            }
        };
        // SAFETY: promised by the caller.
        unsafe {
            let task = ErasedTask(erase_lifetime(InlineFn::new(deliver)));
            Self {
                task,
                scope: Unbound::new(scope),
                kind,
            }
        }
    }

    #[inline]
    pub fn scope(&self) -> Unbound<ScopeCore> {
        self.scope
    }

    /// Whether this job runs the cell of the forked task `id`.
    pub fn runs_cell_of(&self, id: u64) -> bool {
        self.kind == Kind(id | Kind::IN_CELL)
    }

    /// Whether this is a forked task that only its handle's index can find.
    #[inline]
    fn lacks_cell(&self) -> bool {
        self.kind != Kind::SPAWNED && self.kind.0 & Kind::IN_CELL == 0
    }

    /// Moves the job out, and leaves a hole.
    fn take(&mut self) -> Self {
        Self {
            task: self.task.take(),
            scope: self.scope,
            kind: mem::replace(&mut self.kind, Kind::HOLE),
        }
    }

    /// Gives a forked task a cell, in which its handle can find it wherever the job goes.
    #[inline]
    pub fn share(&mut self) {
        if self.lacks_cell() {
            let (scope, kind) = (self.scope, Kind(self.kind.0 | Kind::IN_CELL));
            let cell = ForkCell::enrol(&scope, self.kind.0, self.task.take());
            // SAFETY: this job takes the place of one that met the same conditions.
            *self = unsafe { Self::new(&scope, kind, move || cell.run(&scope)) };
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
    /// Moves the task out, and leaves one that does nothing.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        mem::replace(self, Self(InlineFn::spent()))
    }

    #[inline]
    pub fn run(&mut self) {
        self.0.call_in_place(Destination::Nowhere);
    }

    pub fn run_erased(&mut self) -> ErasedValue {
        let mut value = None;
        self.0.call_in_place(Destination::Erased(&raw mut value));
        value.expect("a task that returns has delivered")
    }

    /// # Safety
    ///
    /// The task has been neither run nor taken, and `T` is the type that it returns.
    #[inline]
    pub unsafe fn run_typed<T>(&mut self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        self.0
            .call_in_place(Destination::Typed(value.as_mut_ptr().cast()));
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

/// A thread's private jobs, oldest first. The newest is never a hole.
#[derive(Default)]
pub(crate) struct JobStack {
    jobs: Vec<Job>,
    /// Every job below this index has been given up, and has left a hole.
    given_up: usize,
    /// The lowest index of a task that the owner has joined since it last gave up jobs.
    lowest_joined: usize,
}

impl JobStack {
    /// How much memory a stack keeps once it has been emptied.
    const KEPT_JOBS: usize = 1024;

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Returns the job's index.
    #[inline(always)]
    pub fn push(&mut self, job: impl FnOnce() -> Job) -> usize {
        if self.jobs.len() == self.jobs.capacity() {
            self.make_room();
        }
        let index = self.jobs.len();
        self.jobs.spare_capacity_mut()[0].write(job());
        // SAFETY: the line above has initialised the new element.
        unsafe { self.jobs.set_len(index + 1) };
        index
    }

    /// Closes the holes if they are most of a large stack. The handles of the tasks that move then
    /// find them by way of a cell.
    #[cold]
    fn make_room(&mut self) {
        let holes = self
            .jobs
            .iter()
            .filter(|job| job.kind == Kind::HOLE)
            .count();
        if holes > Self::KEPT_JOBS.max(self.jobs.len() / 2) {
            self.jobs.retain(|job| job.kind != Kind::HOLE);
            self.given_up = 0;
        }
        self.jobs.reserve(1);
    }

    #[inline(always)]
    fn drop_trailing_holes(&mut self) {
        while let Some(hole) = self.jobs.pop_if(|job| job.kind == Kind::HOLE) {
            mem::forget(hole); // It holds nothing.
            self.given_up = self.given_up.min(self.jobs.len());
        }
    }

    /// Moves the newest job to `into` if it belongs to `scope`.
    #[inline(always)]
    pub(super) fn pop<'a>(
        &mut self,
        scope: &ScopeCore,
        into: &'a mut MaybeUninit<Job>,
    ) -> Option<&'a mut Job> {
        let index = self
            .jobs
            .len()
            .checked_sub(1)
            .filter(|&index| self.jobs[index].scope.is(scope))?;
        // SAFETY: the job moves out, and the stack forgets it.
        let job = unsafe {
            into.as_mut_ptr()
                .copy_from_nonoverlapping(&self.jobs[index], 1);
            self.jobs.set_len(index);
            into.assume_init_mut()
        };
        self.drop_trailing_holes();
        Some(job)
    }

    #[inline(always)]
    fn fork_at(&mut self, index: usize, id: u64) -> Option<&mut Job> {
        self.jobs.get_mut(index).filter(|job| job.kind == Kind(id))
    }

    /// Moves the forked task `id` to `into` if it is still at `index`.
    #[inline(always)]
    pub(super) fn take_fork<'a>(
        &mut self,
        index: usize,
        id: u64,
        into: &'a mut MaybeUninit<ErasedTask>,
    ) -> Option<&'a mut ErasedTask> {
        self.lowest_joined = self.lowest_joined.min(index);
        let job = self.fork_at(index, id)?;
        job.kind = Kind::HOLE;
        // SAFETY: the task moves out, and one that does nothing overwrites it.
        let task = unsafe {
            into.as_mut_ptr().copy_from_nonoverlapping(&job.task, 1);
            (&raw mut job.task).write(ErasedTask(InlineFn::spent()));
            into.assume_init_mut()
        };
        self.drop_trailing_holes();
        Some(task)
    }

    /// Makes the forked task `id` a spawned one, and says whether it was still at `index`.
    pub(super) fn disown_fork(&mut self, index: usize, id: u64) -> bool {
        self.fork_at(index, id)
            .map(|job| job.kind = Kind::SPAWNED)
            .is_some()
    }

    /// The jobs to give up if at most `most_cells` forked tasks may get a cell. They are the oldest,
    /// unless the owner is joining those.
    fn portion(&self, most_cells: usize) -> Range<usize> {
        let Range { start, end } = self.given_up..self.jobs.len();
        let mut forks = (start..end).filter(|&index| self.jobs[index].lacks_cell());
        if end - start <= most_cells {
            0..end
        } else if self.lowest_joined < start.midpoint(end) {
            forks.nth_back(most_cells).map_or(0, |kept| kept + 1)..end
        } else {
            start..forks.nth(most_cells).unwrap_or(end)
        }
    }

    /// Moves jobs to `shelf`: all of them, unless over `most_cells` would need a cell. The rest keep
    /// their indices.
    pub fn give_up(&mut self, most_cells: usize, shelf: &mut Shelf) {
        let portion = self.portion(most_cells);
        self.lowest_joined = usize::MAX;
        let is_job = |job: &Job| job.kind != Kind::HOLE;
        if portion.end < self.jobs.len() {
            self.given_up = portion.end;
            return shelf.add_jobs(self.jobs[portion].iter_mut().map(Job::take).filter(is_job));
        }
        shelf.add_jobs(self.jobs.drain(portion).filter(is_job));
        self.given_up = self.given_up.min(self.jobs.len());
        self.drop_trailing_holes();
        // The memory of a burst goes back once it has passed.
        self.jobs
            .shrink_to(Self::KEPT_JOBS.max(self.jobs.len() * 4));
    }
}
