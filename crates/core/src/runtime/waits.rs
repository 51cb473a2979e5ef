//! Which pools' work waits for which other pools, so that dropping a pool never waits for work that
//! needs the dropping thread (guarantee 8).
//!
//! A pool *needs* itself, its `run_on` pool, each pool for which one of its tasks is blocked in the
//! library, and whatever those need. A drop stops waiting once the pool needs one that the dropping
//! code holds up.
//!
//! A task lists its wait and then notifies its own pool's `threads.ended`. The dropping thread
//! registers there, for every pool that is needed, and then reads the lists again. So it sees each
//! wait, whether that began before the drop or after.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use super::pool::{Pool, PoolCore};
use crate::stats::RunState;
use crate::sync::{Deadline, Mutex, blocking, park_until, thread_waker};
use crate::task::Context;

type Pools = Vec<Arc<dyn Pool>>;

/// The pools for which a pool's tasks are blocked, once for each wait.
#[derive(Default)]
pub(crate) struct Waits(Mutex<Pools>);

/// Lists a wait for as long as it lives. See [`PoolCore::note_wait`].
#[must_use = "keep it until the wait has ended"]
pub(crate) struct Wait<'a> {
    awaited: &'a PoolCore,
    waiters: Pools,
}

impl PoolCore {
    /// Runs `wait`, which blocks until this pool's work has moved on or `limit` has passed.
    pub fn await_work<R>(&self, limit: Deadline, wait: impl FnOnce() -> R) -> R {
        let _wait = self.note_wait();
        self.runner().stalled_until(limit, wait)
    }

    /// Notes that the calling code is about to block until this pool's work has moved on.
    pub(crate) fn note_wait(&self) -> Wait<'_> {
        let waiters = self.other_pools_of_caller();
        for waiter in &waiters {
            waiter.core().waits.0.lock().push(self.pool());
            waiter.core().threads.ended.notify_all();
        }
        Wait {
            awaited: self,
            waiters,
        }
    }

    /// The pools that this one needs, beginning with itself.
    fn needs(&self) -> Pools {
        let (mut unseen, mut needed) = (vec![self.pool()], Vec::new());
        while let Some(pool) = unseen.pop() {
            if position(&needed, pool.core()).is_none() {
                unseen.extend(pool.core().run_on().map(|other| other.core().pool()));
                unseen.extend_from_slice(&pool.core().waits.0.lock());
                needed.push(pool);
            }
        }
        needed
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        for waiter in &self.waiters {
            let mut waits = waiter.core().waits.0.lock();
            position(&waits, self.awaited).map(|index| waits.swap_remove(index));
        }
    }
}

/// The pools of a set of tasks, each with the number of its tasks in the set.
#[derive(Default)]
pub(crate) struct AwaitedPools(Vec<(Arc<dyn Pool>, usize)>);

impl AwaitedPools {
    fn index_of(&self, pool: &Arc<dyn Pool>) -> Option<usize> {
        (self.0.iter()).position(|(known, _)| Arc::ptr_eq(known, pool))
    }

    pub fn add(&mut self, pool: &Arc<dyn Pool>) {
        match self.index_of(pool) {
            Some(index) => self.0[index].1 += 1,
            None => self.0.push((pool.clone(), 1)),
        }
    }

    pub fn remove(&mut self, pool: &Arc<dyn Pool>) {
        let index = self.index_of(pool).expect("the task was added");
        self.0[index].1 -= 1;
        if self.0[index].1 == 0 {
            self.0.swap_remove(index);
        }
    }

    /// [`PoolCore::await_work`] for all of them at once.
    pub fn await_work<R>(&self, limit: Deadline, wait: impl FnOnce() -> R) -> R {
        let pools = self.0.iter().map(|(pool, _)| pool.core());
        let _waits: Vec<_> = pools.clone().map(PoolCore::note_wait).collect();
        let is_held_up = |pool: &&PoolCore| Context::holds_up_worker_of(*pool);
        match pools.map(PoolCore::runner).find(is_held_up) {
            Some(runner) => runner.stalled_until(limit, wait),
            None => wait(),
        }
    }
}

fn position(pools: &Pools, wanted: &PoolCore) -> Option<usize> {
    (pools.iter()).position(|pool| std::ptr::eq(pool.core(), wanted))
}

impl PoolCore {
    /// Waits until the pool has terminated, or for the global pool until it is idle. Returns `false`
    /// as soon as its work may need the calling thread, and `true` at once if it never can.
    pub(crate) fn await_end_unless_needed(&self) -> bool {
        let (pool, core) = (self.pool(), self);
        let is_held_up = |pools: &Pools| pools.iter().any(|pool| pool.core().is_own_thread());
        if core.is_own_thread() {
            return false;
        }
        let has_ended = || match pool.is_permanent() {
            true => core.is_idle(),
            false => core.state() == RunState::Terminated,
        };
        let watch = || {
            let (_wait, waker) = (core.note_wait(), thread_waker());
            loop {
                let watched = core.needs();
                let notifiers = watched.iter().map(|pool| &pool.core().threads.ended);
                let notifiers = notifiers.chain([&core.idle]);
                let mut listeners: Vec<_> = notifiers.map(|each| each.listener()).collect();
                let answer = park_until(|| {
                    listeners.iter_mut().for_each(|each| each.register(&waker));
                    let needed = core.needs();
                    if has_ended() {
                        Break(Some(true))
                    } else if is_held_up(&needed) {
                        Break(Some(false))
                    } else if (needed.iter()).all(|pool| position(&watched, pool.core()).is_some())
                    {
                        Continue(Deadline::Never)
                    } else {
                        Break(None)
                    }
                });
                if let Some(has_ended) = answer {
                    return has_ended;
                }
            }
        };
        // No pool can need a thread that does no pool's work.
        core.other_pools_of_caller().is_empty() || blocking(watch)
    }

    /// The pools whose work the calling code is part of, other than this one.
    fn other_pools_of_caller(&self) -> Pools {
        let mut pools = Pools::new();
        Context::for_each_pool(|pool: &Self| {
            if !std::ptr::eq(pool, self) && position(&pools, pool).is_none() {
                pools.push(pool.pool());
            }
        });
        pools
    }
}
