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
/// Some thread is paused, and one of those is due. See [`permits`](super::permits).
const PAUSED: u64 = 1 << 57;
const DUE: u64 = 1 << 58;
/// A job other than a task waits for its first thread.
const QUEUED_JOB: u64 = 1 << 59;
/// An idle worker will look again for stalled jobs.
const WATCHING: u64 = 1 << 60;
const WANTED: u64 = 1 << 61;
const STARVED: u64 = 1 << 62;
const DOZING: u64 = 1 << 63;

/// How soon work needs a worker, the most urgent last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Only if its job stalls or its loop is longer than expected, which a watching worker will notice.
    IfStalled,
    /// It may wait for a dozing worker to look again by itself.
    Soon,
    Now,
}

/// What came of a summons.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Summons {
    /// Some worker will look anyway.
    Heard,
    /// The caller must wake or start a worker, which is counted as searching already.
    NeedsWorker,
    NoPlace,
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
        self.places_taken() == 0 && !self.has_aside()
    }

    pub fn has_aside(self) -> bool {
        self.0 % PAUSED >= ASIDE
    }

    pub fn is_wanted(self) -> bool {
        self.0 & WANTED != 0
    }

    pub fn has_paused(self) -> bool {
        self.0 & PAUSED != 0
    }

    pub fn has_due(self) -> bool {
        self.0 & DUE != 0
    }

    pub fn has_queued_job(self) -> bool {
        self.0 & QUEUED_JOB != 0
    }

    /// Whether something may be waiting for a place.
    #[inline]
    pub fn is_contested(self) -> bool {
        self.0 & (WANTED | PAUSED) != 0
    }

    /// Whether a worker may go straight on to the next task of its queue.
    #[inline]
    pub fn allows_streak(self, places: usize) -> bool {
        self.0 & (DUE | QUEUED_JOB) == 0 && self.places_taken() <= places
    }

    fn admits_caller(self, places: usize) -> bool {
        self.places_taken() < places && self.0 & (STARVED | DUE) == 0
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

    /// A paused thread gets a place, if one is free.
    pub fn resume(&self, places: usize) -> bool {
        let change = |now: Census| (now.places_taken() < places).then(|| now.0 - ASIDE + PLACE);
        self.try_change(change).is_some()
    }

    fn set_flags(&self, flags: u64, value: u64) {
        self.try_change(|now| (now.0 & flags != value).then_some(now.0 & !flags | value));
    }

    pub fn set_paused(&self, has_paused: bool, has_due: bool) {
        self.set_flags(
            PAUSED | DUE,
            PAUSED * u64::from(has_paused) + DUE * u64::from(has_due),
        );
    }

    pub fn set_queued_job(&self, has_any: bool) {
        self.set_flags(QUEUED_JOB, QUEUED_JOB * u64::from(has_any));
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

    /// O1.
    #[must_use]
    pub fn summon(&self, places: impl Fn() -> usize, urgency: Urgency) -> Summons {
        fence(SeqCst); // O3
        let mut outcome = Summons::Heard;
        let change = |word: u64| {
            let now = Census(word);
            outcome = match now.searchers() > 0 || word & urgency.covered_by() != 0 {
                true => Summons::Heard,
                false if now.places_taken() < places() => Summons::NeedsWorker,
                false => Summons::NoPlace,
            };
            match outcome {
                Summons::Heard => None,
                Summons::NeedsWorker => Some((word + SEARCHER) & !WANTED),
                Summons::NoPlace => (!now.is_wanted()).then_some(word | WANTED),
            }
        };
        let _ = self.0.fetch_update(AcqRel, Acquire, change);
        outcome
    }

    /// Records that a summons found no thread, so that the next free place brings another.
    pub fn set_wanted(&self) {
        self.0.fetch_or(WANTED, AcqRel);
    }

    /// Says whether the caller became the one worker that naps, to look for work of this urgency.
    pub fn start_nap(&self, urgency: Urgency) -> bool {
        self.0.fetch_or(urgency.nap_flag(), AcqRel) & urgency.nap_flag() == 0
    }

    /// That worker calls this once it counts as a searcher again.
    pub fn end_nap(&self, urgency: Urgency) {
        self.0.fetch_and(!urgency.nap_flag(), AcqRel);
    }
}

impl Urgency {
    fn nap_flag(self) -> u64 {
        match self {
            Self::IfStalled => WATCHING,
            Self::Soon => DOZING,
            Self::Now => 0,
        }
    }

    /// The flags of the napping workers that will look soon enough.
    fn covered_by(self) -> u64 {
        match self {
            Self::IfStalled => WATCHING | DOZING,
            _ => self.nap_flag(),
        }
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
            let summoned = shared.0.summon(|| 1, Urgency::Now) == Summons::NeedsWorker;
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
