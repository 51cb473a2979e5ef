//! Waiting for a node: help with the work under it, or park.
//!
//! - W1. A waiter registers, fences, and then looks at its node and at the lanes. Whoever finishes a
//!   node, offers work or switches a lane does that, fences, and then looks for waiters. Without the
//!   `SeqCst` fences each could miss the other, and the waiter would sleep for ever.
//! - W2. Waiters are known only by their node's mark, since the node may be gone by the time they are
//!   woken. A wake-up can therefore be spurious.
//! - W3. A waiter that parks keeps its place, so that it does not push the pool over its limit when it
//!   goes on. But its thief may be blocked on work that needs a place. So while *every* place is held
//!   by a parked waiter, the pool has one more.

use std::time::Duration;

use poolworks_core::const_thread_local;
use poolworks_core::context::blocking;
use poolworks_core::idle::Spinner;
use poolworks_core::sync::atomic::Ordering::{Relaxed, SeqCst};
use poolworks_core::sync::atomic::{AtomicU64, AtomicUsize, fence};
use poolworks_core::sync::{self, CachePadded, LOOM, Mutex};
use poolworks_core::time::Deadline;

use crate::node::{Lineage, Node};
use crate::seat::{Finally, Role, Seat, next_serial};
use crate::thief::{Moment, Thief};

/// How long a thread rests before it looks again at lanes that it could not arm.
pub(crate) const NAP: Duration = Duration::from_micros(100);

const_thread_local! { static SPINNER: Spinner = Spinner::new(); }

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Waiting {
    /// The thread runs work that lies under the node.
    Helping,
    /// The thread runs nothing, and gives up its place if it has one.
    Blocked,
}

/// The threads that are parked until a node finishes.
#[derive(Default)]
pub(crate) struct Waiters {
    /// The marks in `parked`: all of them, and those of the waiters that help.
    marks: AtomicU64,
    helper_marks: AtomicU64,
    /// How many of them hold a place.
    places: AtomicUsize,
    parked: CachePadded<Mutex<Vec<Parked>>>,
}

struct Parked {
    id: u64,
    mark: Lineage,
    waiting: Waiting,
    has_place: bool,
    thread: sync::Thread,
}

impl Waiters {
    fn edit(&self, edit: impl FnOnce(&mut Vec<Parked>)) {
        let mut parked = self.parked.lock();
        edit(&mut parked);
        let marks = |helpers_only: bool| {
            let counted = parked
                .iter()
                .filter(|p| !helpers_only || p.waiting == Waiting::Helping);
            counted.fold(0, |marks, parked| marks | parked.mark)
        };
        self.marks.store(marks(false), Relaxed);
        self.helper_marks.store(marks(true), Relaxed);
        self.places.store(
            parked.iter().filter(|parked| parked.has_place).count(),
            Relaxed,
        );
    }

    /// The places held by parked waiters (W3).
    #[inline]
    pub fn places(&self) -> usize {
        self.places.load(Relaxed)
    }

    /// Lists the calling thread until it is woken or the result is dropped.
    fn register(&self, node: &Node, waiting: Waiting, has_place: bool) -> impl Drop {
        let (id, thread) = (next_serial(), sync::current_thread());
        self.edit(|parked| {
            parked.push(Parked {
                id,
                mark: node.mark(),
                waiting,
                has_place,
                thread,
            })
        });
        fence(SeqCst); // W1
        Finally(move || self.edit(|parked| parked.retain(|parked| parked.id != id)))
    }

    fn wake(&self, wanted: impl Fn(&Parked) -> bool) {
        let mut woken = Vec::new();
        self.edit(|parked| woken.extend(parked.extract_if(.., |parked| wanted(parked))));
        woken.iter().for_each(|parked| parked.thread.unpark());
    }

    pub fn has_helper_under(&self, lineage: Lineage) -> bool {
        lineage != 0 && {
            fence(SeqCst); // W1
            self.helper_marks.load(Relaxed) & lineage != 0
        }
    }

    /// Wakes those that may run work with this lineage.
    pub fn wake_helpers(&self, lineage: Lineage) {
        if self.has_helper_under(lineage) {
            self.wake(|parked| parked.waiting == Waiting::Helping && parked.mark & lineage != 0);
        }
    }

    /// Wakes the waiter of a node that has finished.
    pub fn wake_finished(&self, mark: Lineage) {
        fence(SeqCst); // W1
        if self.marks.load(Relaxed) & mark != 0 {
            self.wake(|parked| parked.mark == mark);
        }
    }
}

impl Seat {
    /// Returns when `node` has finished.
    pub fn wait_for(self, node: &Node, waiting: Waiting) {
        if node.is_finished() {
            return;
        }
        match waiting {
            Waiting::Helping => self.help_until_finished(node),
            Waiting::Blocked => blocking(|| self.park_until_finished(node)),
        }
    }

    fn help_until_finished(self, node: &Node) {
        let thief = Thief {
            seat: self,
            under: Some(node),
        };
        self.arm();
        while !node.is_finished() {
            // Only this call's frame stays on the stack under the stolen work.
            if let Some(loot) = search(thief, node).or_else(|| park(thief, node)) {
                loot.run(self);
            }
        }
    }

    fn park_until_finished(self, node: &Node) {
        SPINNER.with(|spinner| spinner.spin_until(|| node.is_finished()));
        while !node.is_finished() {
            let _listed = self.pool.waiters.register(node, Waiting::Blocked, false);
            if !node.is_finished() {
                sync::park(Deadline::Never);
            }
        }
    }
}

/// Looks for work under `node` for a while, or until it finishes.
#[inline(never)]
fn search(thief: Thief<'_>, node: &Node) -> Option<crate::lane::Loot> {
    let spins = SPINNER.with(Spinner::should_spin);
    let start = Moment::now();
    let mut now = start;
    let (loot, paid) = loop {
        let loot = thief.steal(now);
        if loot.is_some() || node.is_finished() {
            break (loot, true);
        }
        if LOOM || now >= start + thief.beg(now).search_time(spins) {
            break (None, false);
        }
        now.pause(|| node.is_finished());
        now = Moment::now();
    };
    if spins {
        SPINNER.with(|spinner| spinner.record(paid));
    }
    loot
}

/// Parks once, unless there is work under `node` after all.
#[inline(never)]
fn park(thief: Thief<'_>, node: &Node) -> Option<crate::lane::Loot> {
    if node.is_finished() {
        return None;
    }
    thief.seat.arm();
    thief.arm_all();
    let (pool, has_place) = (
        &thief.seat.pool,
        thief.seat.has_place() && thief.seat.role != Role::Late,
    );
    let _listed = pool.waiters.register(node, Waiting::Helping, has_place);
    let armed = thief.are_all_armed();
    let loot = thief.steal(Moment::EVENTUALLY);
    if loot.is_none() && !node.is_finished() {
        if pool.places() > pool.parallelism() {
            pool.summon_if_needed(); // W3
        }
        match armed {
            true => sync::park(Deadline::Never),
            false if LOOM => sync::yield_now(),
            false => sync::park(Deadline::after(NAP)),
        }
    }
    loot
}
