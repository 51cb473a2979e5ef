//! A pool's lanes. They are reused and never freed, so thieves go through them without a lock.

use std::sync::OnceLock;

use poolworks_core::sync::atomic::AtomicUsize;
use poolworks_core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use poolworks_core::sync::{BriefLock, CachePadded};

use super::Lane;

/// Below this many, vacant lanes stay in view: looking at them costs less than hiding them.
const ALWAYS_IN_VIEW: usize = 16;

type Slot = OnceLock<Box<Lane>>;

#[derive(Default)]
pub(crate) struct Lanes {
    /// Segment `n` has room for `2^n` lanes.
    segments: [OnceLock<Box<[Slot]>>; 32],
    /// Every lane from this index on is vacant. Release: it publishes a new lane to `iter_from`.
    in_view: AtomicUsize,
    /// A bit for each lane that a thread has.
    taken: CachePadded<BriefLock<Vec<u64>>>,
}

impl Lanes {
    fn slot(&self, index: usize) -> &Slot {
        let segment = (index + 1).ilog2();
        let room = 1 << segment;
        let slots = || (0..room).map(|_| OnceLock::new()).collect();
        &self.segments[segment as usize].get_or_init(slots)[index + 1 - room]
    }

    /// Takes the first vacant lane, or has `create` make the one with that index.
    pub fn acquire(&self, create: impl FnOnce(usize) -> Lane) -> &Lane {
        let mut taken = self.taken.lock();
        let word = taken
            .iter()
            .position(|&word| word != u64::MAX)
            .unwrap_or_else(|| {
                taken.push(0);
                taken.len() - 1
            });
        let bit = taken[word].trailing_ones() as usize;
        taken[word] |= 1 << bit;
        let index = word * 64 + bit;
        let lane = self.slot(index).get_or_init(|| Box::new(create(index)));
        if self.in_view.load(Relaxed) <= index {
            self.in_view.store(index + 1, Release);
        }
        lane
    }

    /// Gives back a lane that is detached and holds no work.
    pub fn release(&self, lane: &Lane) {
        let mut taken = self.taken.lock();
        taken[lane.index() / 64] &= !(1 << (lane.index() % 64));
        let in_view = self.in_view.load(Relaxed);
        if in_view > ALWAYS_IN_VIEW && lane.index() + 1 == in_view {
            let last = taken.iter().rposition(|&word| word != 0);
            let needed = last.map_or(0, |word| word * 64 + taken[word].ilog2() as usize + 1);
            self.in_view.store(needed.max(ALWAYS_IN_VIEW), Release);
        }
    }

    /// The lanes that may be in use, once each, starting near `start`.
    pub fn iter_from(&self, start: usize) -> impl Iterator<Item = &Lane> {
        let count = self.in_view.load(Acquire);
        let start = start.checked_rem(count).unwrap_or(0);
        (start..count)
            .chain(0..start)
            .filter_map(|index| self.slot(index).get().map(|lane| &**lane))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.iter_from(0)
    }

    /// Every lane that has ever been used.
    pub fn all(&self) -> impl Iterator<Item = &Lane> {
        let slots = self.segments.iter().filter_map(OnceLock::get).flatten();
        slots.filter_map(OnceLock::get).map(|lane| &**lane)
    }
}
