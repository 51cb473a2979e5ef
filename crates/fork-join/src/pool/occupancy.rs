//! One atomic word that says who is in a pool.
//!
//! A thread that runs the pool's work has one of `parallelism` *places*. A thread that is in the
//! pool without one is *aside*: blocked, a guest, or a caller that waits. A worker that looks for
//! work is *searching* and has no place, so a caller can take it.
//!
//! - O1. Whoever makes work available fences and calls `summon`. That ends with a searcher, with a
//!   dozing worker that will become one, or with `WANTED` set while no place is free.
//! - O2. Whoever frees a place and finds `WANTED` set summons a searcher, or becomes one.
//! - O3. A worker that stops searching fences, looks for work once more, and summons if it sees any.
//!   Without the two `SeqCst` fences it could miss work whose maker still saw it searching.
//! - O4. `STARVED` keeps callers from taking places ahead of work that has already waited for one.

use poolworks_core::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use poolworks_core::sync::atomic::{AtomicU64, fence};

const PLACE: u64 = 1;
const SEARCHER: u64 = 1 << 20;
const ASIDE: u64 = 1 << 37;
const WANTED: u64 = 1 << 61;
const STARVED: u64 = 1 << 62;
const DOZING: u64 = 1 << 63;

/// Whether work may wait for a dozing worker to look again by itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    Soon,
    Now,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Census(u64);

impl Census {
    pub fn places_taken(self) -> usize {
        (self.0 % SEARCHER) as usize
    }

    pub fn searchers(self) -> usize {
        (self.0 % ASIDE / SEARCHER) as usize
    }

    /// Whether no thread has work in hand.
    pub fn is_empty(self) -> bool {
        self.places_taken() == 0 && self.0 % WANTED < ASIDE
    }

    pub fn is_wanted(self) -> bool {
        self.0 & WANTED != 0
    }

    fn admits_caller(self, places: usize) -> bool {
        self.places_taken() < places && self.0 & STARVED == 0
    }
}

/// Every change is `AcqRel`, so a thread that takes a place sees what its last holder did.
#[derive(Default)]
pub(crate) struct Occupancy(AtomicU64);

impl Occupancy {
    #[inline]
    pub fn census(&self) -> Census {
        Census(self.0.load(Acquire))
    }

    /// Returns the new value, unless `change` declines.
    fn try_change(&self, mut change: impl FnMut(Census) -> Option<u64>) -> Option<Census> {
        let old = self
            .0
            .fetch_update(AcqRel, Acquire, |word| change(Census(word)))
            .ok()?;
        change(Census(old)).map(Census)
    }

    fn exchange(&self, leaving: u64, entering: u64) -> Census {
        let change = entering.wrapping_sub(leaving);
        Census(self.0.fetch_add(change, AcqRel).wrapping_add(change))
    }

    /// A caller comes in with a place, if one is free.
    pub fn enter_with_place(&self, places: usize) -> bool {
        self.try_change(|now| now.admits_caller(places).then_some(now.0 + PLACE))
            .is_some()
    }

    pub fn enter_aside(&self) {
        self.exchange(0, ASIDE);
    }

    pub fn leave(&self, has_place: bool) -> Census {
        self.exchange(if has_place { PLACE } else { ASIDE }, 0)
    }

    pub fn step_aside(&self) -> Census {
        self.exchange(PLACE, ASIDE)
    }

    /// A thread that is aside takes a place, if one is free.
    pub fn step_in(&self, places: usize) -> bool {
        let change = |now: Census| now.admits_caller(places).then(|| now.0 - ASIDE + PLACE);
        self.try_change(change).is_some()
    }

    /// A thread whose wait has ended goes on at once, even over the limit (guarantee 6).
    pub fn step_back_in(&self) {
        self.exchange(ASIDE, PLACE);
    }

    /// A searcher takes a place, if one is free.
    pub fn start_work(&self, places: usize) -> Option<Census> {
        let change = |now: Census| (now.0 - SEARCHER + PLACE) & !STARVED;
        self.try_change(|now| (now.places_taken() < places).then(|| change(now)))
    }

    /// A worker gives up its place and searches, if more than `keep_up_to` places are taken.
    pub fn stop_work(&self, keep_up_to: usize) -> Option<Census> {
        let change = |now: Census| (now.0 - PLACE + SEARCHER) & !WANTED;
        self.try_change(|now| (now.places_taken() > keep_up_to).then(|| change(now)))
    }

    pub fn add_searchers(&self, count: usize) {
        self.exchange(0, SEARCHER * count as u64);
    }

    /// A searcher goes idle or was never started. It says whether it leaves work starved.
    pub fn remove_searcher(&self, starved: bool) {
        let flag = if starved { STARVED } else { 0 };
        self.try_change(|now| Some((now.0 - SEARCHER) & !STARVED | flag));
    }

    /// Says whether the caller must wake or start a worker, which is then counted as searching (O1).
    #[must_use]
    pub fn summon(&self, places: impl Fn() -> usize, urgency: Urgency) -> bool {
        fence(SeqCst); // O3
        let mut summoned = false;
        let change = |word: u64| {
            let now = Census(word);
            summoned = false;
            if now.searchers() > 0 || urgency == Urgency::Soon && word & DOZING != 0 {
                return None;
            }
            summoned = now.places_taken() < places();
            if summoned {
                return Some((word + SEARCHER) & !WANTED);
            }
            (!now.is_wanted()).then_some(word | WANTED)
        };
        self.0.fetch_update(AcqRel, Acquire, change).is_ok() && summoned
    }

    /// Records that a summons found no thread, so that the next free place brings another.
    pub fn set_wanted(&self) {
        self.0.fetch_or(WANTED, AcqRel);
    }

    /// Says whether the caller became the one dozing worker.
    pub fn start_dozing(&self) -> bool {
        self.0.fetch_or(DOZING, AcqRel) & DOZING == 0
    }

    /// The dozing worker calls this once it counts as a searcher again.
    pub fn stop_dozing(&self) {
        self.0.fetch_and(!DOZING, AcqRel);
    }
}

#[cfg(all(test, poolworks_loom))]
mod models {
    use super::*;
    use poolworks_core::sync::{Runs, model, spawn};
    use std::sync::Arc;

    #[test]
    fn work_is_seen_by_the_last_searcher_or_summons_another() {
        model(4, || {
            let shared = Arc::new((Occupancy::default(), Runs::default()));
            shared.0.add_searchers(1);
            let theirs = shared.clone();
            let searcher = spawn(move || {
                theirs.0.remove_searcher(false);
                fence(SeqCst); // O3
                theirs.1.get() == 1
            });
            shared.1.add();
            let summoned = shared.0.summon(|| 1, Urgency::Now);
            assert!(searcher.join().unwrap() || summoned);
        });
    }

    #[test]
    fn whoever_finds_a_place_free_sees_what_its_last_holder_did() {
        model(4, || {
            let shared = Arc::new((Occupancy::default(), Runs::default()));
            assert!(shared.0.enter_with_place(1));
            let theirs = shared.clone();
            let holder = spawn(move || {
                theirs.1.add();
                theirs.0.leave(true);
            });
            if shared.0.census().is_empty() || shared.0.enter_with_place(1) {
                assert_eq!(shared.1.get(), 1);
            }
            holder.join().unwrap();
        });
    }
}
