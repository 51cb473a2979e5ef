//! What the calling thread is working on.
//!
//! - C1. Each thread-local pointer here is null, or was made from a reference by a `lend` call that
//!   is still on this thread's stack. Readers get the reference only inside a closure, which ends
//!   before that call does. [`Nesting`] stops the process if the calls end in another order.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;

use crate::errand::Errands;
use crate::nesting::Nesting;
use crate::pool::{Pool, PoolCore};
use crate::propagation::{self, Captured};
use crate::task::Status;
use crate::worker::Worker;
use crate::{Panic, RunState, const_thread_local, ownership};

const_thread_local! { static CONTEXT: Cell<*const ()> = Cell::new(ptr::null()); }
const_thread_local! { static WORKER: Cell<*const ()> = Cell::new(ptr::null()); }
const_thread_local! { static SCHEDULER: Cell<Option<&'static dyn Scheduler>> = Cell::new(None); }

#[inline]
fn lend<T, R>(slot: &Cell<*const ()>, value: Option<&T>, body: impl FnOnce() -> R) -> R {
    struct Restore<'a>(&'a Cell<*const ()>, *const ());
    impl Drop for Restore<'_> {
        #[inline]
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(
        slot,
        slot.replace(value.map_or(ptr::null(), ptr::from_ref).cast()),
    );
    let _nesting = Nesting::enter();
    body()
}

/// One link in the chain of tasks and pools that cannot finish before the running code does.
#[derive(Debug)]
pub struct Context<'a> {
    task: Option<&'a Status>,
    pool: Option<&'a PoolCore>,
    /// Set in the link under which a worker of `pool` runs its tasks.
    errands: Option<&'a Errands>,
    /// What waits for the work of the fork-join pool that the thread left for this link's.
    awaited_by: Option<&'a Vec<usize>>,
    /// The thread-local state of the work from here on.
    captured: Option<&'a Captured>,
    outer: Option<&'a Context<'a>>,
}

impl Context<'_> {
    /// Lends the calling thread's context to `read`.
    #[inline]
    pub fn with_current<R>(read: impl for<'a> FnOnce(Option<&'a Context<'a>>) -> R) -> R {
        // SAFETY: only `set` writes `CONTEXT`, so by C1 it is null or a live `Context`.
        read(unsafe { CONTEXT.with(Cell::get).cast::<Context<'_>>().as_ref() })
    }

    #[inline]
    fn set<R>(context: Option<&Context<'_>>, body: impl FnOnce() -> R) -> R {
        CONTEXT.with(|slot| lend(slot, context, body))
    }

    /// Runs `body` in a context that may come from another thread, as stolen work does.
    #[inline]
    pub fn adopt<R>(context: Option<&Context<'_>>, body: impl FnOnce() -> R) -> R {
        Self::set(context, || {
            if !propagation::is_in_use() {
                return body();
            }
            Self::captured_in(context)
                .unwrap_or(&Captured::default())
                .enter(body)
        })
    }

    /// The thread-local state that work in `context` has.
    pub fn captured_in<'c>(context: Option<&'c Context<'c>>) -> Option<&'c Captured> {
        context?.within_task().find_map(|link| link.captured)
    }

    /// Whether work that is forked in `context` would miss some of the calling thread's state.
    ///
    /// It never unwinds. If a user's `capture` panics it says `true`, and leaves the panic to the
    /// capture that follows.
    pub fn lacks_state(context: Option<&Context<'_>>, if_unsure: bool) -> bool {
        match Panic::catch(|| Captured::is_current(Self::captured_in(context))) {
            Ok(is_current) => is_current.map_or(if_unsure, |is_current| !is_current),
            Err(panic) => {
                panic.dispose();
                true
            }
        }
    }

    /// Runs `body` in a context from which forked work inherits the calling thread's state.
    #[inline]
    pub fn for_forks<R>(body: impl FnOnce() -> R) -> R {
        #[cold]
        #[inline(never)]
        fn capturing<R>(body: impl FnOnce() -> R) -> R {
            Context::with_captured(&Captured::for_forks(), body)
        }
        if propagation::is_in_use() && Self::with_current(|own| Self::lacks_state(own, true)) {
            capturing(body)
        } else {
            body()
        }
    }

    /// Whether the calling code is part of any pool's work.
    pub(crate) fn is_pool_work() -> bool {
        Self::chain_has(|link| link.pool.is_some())
    }

    const EMPTY: Self = Self {
        task: None,
        pool: None,
        errands: None,
        awaited_by: None,
        captured: None,
        outer: None,
    };

    /// Runs `body` with this link added to the current context.
    #[inline]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        Self::with_current(|outer| Self::set(Some(&Context { outer, ..self }), body))
    }

    /// Runs `body` as work of `pool`, within the current context.
    #[inline]
    pub fn in_pool<R>(pool: &PoolCore, body: impl FnOnce() -> R) -> R {
        Context {
            pool: Some(pool),
            ..Context::EMPTY
        }
        .enter(body)
    }

    /// Like `in_pool`, for a thread that leaves the work of another fork-join pool meanwhile.
    #[inline]
    pub fn in_fork_join_pool<R>(pool: &PoolCore, body: impl FnOnce() -> R) -> R {
        let awaited_by = SCHEDULER.with(Cell::get).map(Scheduler::awaited_by);
        Context {
            pool: Some(pool),
            awaited_by: awaited_by.as_ref(),
            ..Context::EMPTY
        }
        .enter(body)
    }

    /// Runs `body`, which the thread's state is `captured` for, so that work forked in it inherits that.
    pub fn with_captured<R>(captured: &Captured, body: impl FnOnce() -> R) -> R {
        let body = || through_scheduler(|scheduler, body| scheduler.in_new_context(body), body);
        Context {
            captured: Some(captured),
            ..Context::EMPTY
        }
        .enter(body)
    }

    /// Runs the body of a task that has a cell, or that starts on top of other code.
    #[inline]
    pub(crate) fn in_task<R>(
        task: &Status,
        pool: Option<&PoolCore>,
        body: impl FnOnce() -> R,
    ) -> R {
        let body = || through_scheduler(|scheduler, body| scheduler.in_new_task(body), body);
        Context {
            task: Some(task),
            pool,
            ..Context::EMPTY
        }
        .enter(body)
    }

    /// The links from `first` outwards.
    fn chain<'c>(first: Option<&'c Context<'c>>) -> impl Iterator<Item = &'c Context<'c>> {
        std::iter::successors(first, |link| link.outer)
    }

    /// Passes a panic to the handler of the innermost pool.
    pub(crate) fn report(panic: Panic) {
        Self::with_current(
            |first| match Self::chain(first).find_map(|link| link.pool) {
                Some(pool) => pool.report(panic),
                None => panic.dispose(),
            },
        );
    }

    /// Lends the errands of the worker of `pool` that the calling code holds up, if there is one.
    pub(crate) fn with_errands_for<R>(
        pool: &PoolCore,
        read: impl FnOnce(Option<&Errands>) -> R,
    ) -> R {
        Self::with_current(|first| {
            let mut links =
                Self::chain(first).filter(|link| link.pool.is_some_and(|own| ptr::eq(own, pool)));
            read(links.find_map(|link| link.errands))
        })
    }

    /// Like `with_errands_for`, whatever the worker's pool.
    pub(crate) fn with_errands<R>(post: impl FnOnce(&Errands) -> R) -> Option<R> {
        Self::with_current(|first| Self::chain(first).find_map(|link| link.errands).map(post))
    }

    /// The addresses of the fork-join waits, in any pool, that cannot end before the calling code has.
    pub(crate) fn awaited_by() -> Vec<usize> {
        let mut waits = SCHEDULER
            .with(Cell::get)
            .map(Scheduler::awaited_by)
            .unwrap_or_default();
        Self::with_current(|first| {
            waits.extend(
                Self::chain(first)
                    .filter_map(|link| link.awaited_by)
                    .flatten(),
            )
        });
        waits
    }

    /// The pools whose work the calling code is part of, other than `known`.
    pub(crate) fn pools_except(known: &PoolCore) -> Vec<std::sync::Arc<dyn Pool>> {
        Self::with_current(|first| {
            let pools = Self::chain(first).filter_map(|link| link.pool);
            let mut pools: Vec<_> = pools.filter(|pool| !ptr::eq(*pool, known)).collect();
            pools.dedup_by(|a, b| ptr::eq(*a, *b));
            pools.into_iter().map(PoolCore::pool).collect()
        })
    }

    fn chain_has(test: impl Fn(&Context<'_>) -> bool) -> bool {
        Self::with_current(|first| Self::chain(first).any(test))
    }

    /// Whether the calling code is part of `pool`'s work, so that waiting for the pool is futile.
    pub fn is_inside(pool: &PoolCore) -> bool {
        Self::chain_has(|link| link.pool.is_some_and(|own| ptr::eq(own, pool)))
    }

    /// Whether the calling code is part of `task`, so that joining it is futile.
    pub(crate) fn is_inside_task(task: &Status) -> bool {
        Self::chain_has(|link| link.task.is_some_and(|own| ptr::eq(own, task)))
    }

    /// The links up to and including the innermost task. The running code sees no others' state.
    fn within_task(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |link| {
            link.outer.filter(|_| link.task.is_none())
        })
    }

    /// This link's pool, and the one that lends it threads.
    fn pools(&self) -> impl Iterator<Item = &PoolCore> {
        std::iter::successors(self.pool, |pool| pool.run_on().map(Pool::core))
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.within_task().any(|link| match link.task {
            // A task that runs on its submitter can outlast the pool.
            Some(task) => task.flags().is_cancelled() || link.pools().any(PoolCore::was_stopped),
            None => link.pools().any(|pool| pool.state() == RunState::Stop),
        })
    }

    /// The addresses of the task and the pools whose cancellation `is_cancelled` reports.
    pub(crate) fn cancel_sources(&self) -> Vec<usize> {
        let tasks = self.within_task().filter_map(|link| link.task);
        let pools = self.within_task().flat_map(Self::pools);
        let tasks = tasks.map(|task| ptr::from_ref(task).addr());
        tasks
            .chain(pools.map(|pool| ptr::from_ref(pool).addr()))
            .collect()
    }
}

/// Lends `read` the worker that the calling thread is, if any.
#[inline]
pub fn with_worker<R>(read: impl FnOnce(Option<&Worker>) -> R) -> R {
    // SAFETY: only `as_worker` writes `WORKER`, so by C1 it is null or a live `Worker`.
    read(unsafe { WORKER.with(Cell::get).cast::<Worker>().as_ref() })
}

/// Whether the calling code is in no task and on no worker, and so can hold nothing up.
///
/// A join asks this before it reads its task's status. Each such read can see any of several stale
/// values, so each multiplies the runs of every loom model that joins.
#[inline]
pub(crate) fn is_outside_pools() -> bool {
    CONTEXT.with(Cell::get).is_null() && WORKER.with(Cell::get).is_null()
}

pub(crate) fn as_worker<R>(worker: &Worker, body: impl FnOnce() -> R) -> R {
    let link = Context {
        pool: Some(&worker.core),
        errands: worker.errands.as_ref(),
        ..Context::EMPTY
    };
    WORKER.with(|slot| lend(slot, Some(worker), || link.enter(body)))
}

/// How a fork-join pool hears of what the core does on a thread that takes part in it.
pub trait Scheduler: Sync {
    /// Runs `wait` once, and lets another thread work in this one's place meanwhile.
    fn blocking(&self, wait: &mut dyn FnMut());

    /// Runs `body` once. The current [`Context`] has just changed.
    fn in_new_context(&self, body: &mut dyn FnMut());

    /// Like `in_new_context`, where `body` is a task.
    fn in_new_task(&self, body: &mut dyn FnMut());

    /// Runs `task` once, outside the fork-join pool unless that is `pool`.
    fn outside_unless(&self, pool: &PoolCore, task: &mut dyn FnMut());

    /// The addresses of the waits that cannot end before the running code has.
    fn awaited_by(&self) -> Vec<usize>;
}

/// Sets the calling thread's scheduler and returns the one before it.
///
/// # Safety
///
/// Scopes rely on their waits being run. So only the fork-join crate may call this, and its scheduler
/// must run each closure once.
#[inline]
pub unsafe fn set_scheduler(
    scheduler: Option<&'static dyn Scheduler>,
) -> Option<&'static dyn Scheduler> {
    SCHEDULER.with(|slot| slot.replace(scheduler))
}

/// Runs code that may block for long. Every wait of the library goes through here (guarantee 4).
pub fn blocking<R>(wait: impl FnOnce() -> R) -> R {
    through_scheduler(|scheduler, wait| scheduler.blocking(wait), wait)
}

/// Runs a task of `pool` on top of other code, as if that code were not there (guarantee 12).
pub(crate) fn on_top(pool: Option<&PoolCore>, task: impl FnOnce()) {
    let task = || ownership::hide(|| propagation::hide(task));
    match pool.map(PoolCore::runner) {
        Some(pool) => {
            through_scheduler(|scheduler, task| scheduler.outside_unless(pool, task), task)
        }
        None => task(),
    }
}

/// Whether the calling thread takes part in a fork-join pool.
pub(crate) fn has_scheduler() -> bool {
    SCHEDULER.with(Cell::get).is_some()
}

/// Runs `body`, by way of `method` if the thread has a scheduler.
#[inline]
fn through_scheduler<R>(
    method: impl FnOnce(&dyn Scheduler, &mut dyn FnMut()),
    body: impl FnOnce() -> R,
) -> R {
    let Some(scheduler) = SCHEDULER.with(Cell::get) else {
        return body();
    };
    let (mut body, mut result) = (Some(body), None);
    method(scheduler, &mut || result = body.take().map(|body| body()));
    result.expect("a scheduler runs the closure once")
}
