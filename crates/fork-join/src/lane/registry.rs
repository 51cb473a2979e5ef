//! A pool's lanes. They are reused and never freed, so thieves go through them without a lock.
//!
//! - Y1. A thread has a lane while it has that lane's `is_taken` flag. It first tries the one that it
//!   had last, which takes no lock and touches nothing that other threads write.
//! - Y2. Every lane from `in_view` on is vacant. That number changes under the lock, and falls only past
//!   lanes whose flags the thread holds. So whoever takes a flag then sees if its lane is out of view.

use std::cell::Cell;
use std::sync::OnceLock;

use poolworks_core::const_thread_local;
use poolworks_core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use poolworks_core::sync::atomic::{AtomicBool, AtomicUsize};
use poolworks_core::sync::{BriefLock, CachePadded, LOOM};

use super::Lane;

/// Below this many, vacant lanes stay in view: looking at them costs less than hiding them.
const ALWAYS_IN_VIEW: usize = if LOOM { 0 } else { 16 };

const_thread_local! { static LAST_INDEX: Cell<usize> = Cell::new(0); }

struct Entry {
    lane: Lane,
    is_taken: CachePadded<AtomicBool>,
}

impl Entry {
    fn try_take(&self) -> bool {
        !self.is_taken.load(Relaxed) && !self.is_taken.swap(true, Acquire)
    }

    fn vacate(&self) {
        self.is_taken.store(false, Release);
    }
}

type Slot = OnceLock<Box<Entry>>;

#[derive(Default)]
pub(crate) struct Lanes {
    /// Segment `n` has room for `2^n` lanes.
    segments: [OnceLock<Box<[Slot]>>; 32],
    /// Release: it publishes a new lane to `iter_from`.
    in_view: AtomicUsize,
    resizing: CachePadded<BriefLock<()>>,
    #[cfg(test)]
    pub reads: std::sync::atomic::AtomicU64,
}

impl Lanes {
    fn slot(&self, index: usize) -> &Slot {
        let segment = (index + 1).ilog2();
        let room = 1 << segment;
        let slots = || (0..room).map(|_| OnceLock::new()).collect();
        &self.segments[segment as usize].get_or_init(slots)[index + 1 - room]
    }

    fn entry(&self, index: usize) -> Option<&Entry> {
        self.slot(index).get().map(|entry| &**entry)
    }

    /// Takes a vacant lane, or has `create` make one with the given index.
    pub fn acquire(&self, create: impl Fn(usize) -> Lane) -> &Lane {
        let last = LAST_INDEX.with(Cell::get);
        if last < self.len()
            && let Some(entry) = self.entry(last).filter(|entry| entry.try_take())
        {
            if last < self.len() {
                return &entry.lane; // Y2
            }
            entry.vacate();
        }
        let _resizing = self.resizing.lock();
        let new = |index| Entry {
            lane: create(index),
            is_taken: CachePadded::default(),
        };
        let mut entries = (0..).map(|index| self.slot(index).get_or_init(|| Box::new(new(index))));
        let lane = &entries
            .find(|entry| entry.try_take())
            .expect("endless")
            .lane;
        if self.len() <= lane.index() {
            self.in_view.store(lane.index() + 1, Release);
        }
        LAST_INDEX.with(|last| last.set(lane.index()));
        lane
    }

    /// Gives back a lane that is detached and holds no work.
    pub fn release(&self, lane: &Lane) {
        let entry = self.entry(lane.index()).expect("the lane is one of these");
        entry.vacate();
        if lane.index() >= ALWAYS_IN_VIEW && lane.index() + 1 == self.len() {
            let _resizing = self.resizing.lock();
            let last_first = (ALWAYS_IN_VIEW..self.len()).rev();
            for vacant in last_first.map_while(|index| self.entry(index).filter(|e| e.try_take())) {
                self.in_view.store(vacant.lane.index(), Release);
                vacant.vacate();
            }
        }
    }

    /// How many lanes may be in use.
    pub fn len(&self) -> usize {
        self.in_view.load(Acquire)
    }

    /// The lanes that may be in use, once each, starting near `start`.
    pub fn iter_from(&self, start: usize) -> impl Iterator<Item = &Lane> {
        let count = self.len();
        let start = start.checked_rem(count).unwrap_or(0);
        (start..count)
            .chain(0..start)
            .filter_map(|index| self.get(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.iter_from(0)
    }

    /// The lane with an index that has been in use.
    pub fn get(&self, index: usize) -> Option<&Lane> {
        #[cfg(test)]
        self.reads.fetch_add(1, Relaxed);
        self.entry(index).map(|entry| &entry.lane)
    }

    /// Every lane that has ever been used.
    pub fn all(&self) -> impl Iterator<Item = &Lane> {
        let slots = self.segments.iter().filter_map(OnceLock::get).flatten();
        slots.filter_map(OnceLock::get).map(|entry| &entry.lane)
    }
}

#[cfg(all(test, poolworks_loom))]
mod models {
    use std::sync::Arc;

    use poolworks_core::sync::{model, spawn};

    use super::*;
    use crate::barrier::Barrier;

    #[test]
    fn a_lane_has_one_thread_and_stays_in_view() {
        fn visit(lanes: &Lanes) {
            let lane = lanes.acquire(|index| Lane::new(index, Barrier::Fenced, || None));
            assert!(lane.index() < lanes.len());
            assert!(!lane.calls.set_at_work(true), "the lane has another thread");
            assert!(lane.index() < lanes.len());
            lane.calls.set_at_work(false);
            lanes.release(lane);
        }
        model(3, || {
            let lanes = Arc::new(Lanes::default());
            // Loom does not see how `OnceLock` publishes a lane, so both are made first.
            let make = || lanes.acquire(|index| Lane::new(index, Barrier::Fenced, || None));
            [make(), make()]
                .into_iter()
                .for_each(|lane| lanes.release(lane));
            let theirs = lanes.clone();
            let other = spawn(move || (visit(&theirs), visit(&theirs)));
            visit(&lanes);
            other.join().unwrap();
        });
    }
}
