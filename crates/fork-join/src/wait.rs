//! Waiting for a node: help with the work under it, or park.

use std::time::Duration;

use poolworks_core::context::blocking;
use poolworks_core::errand;
use poolworks_core::idle::Spinner;
use poolworks_core::sync::{self, LOOM};
use poolworks_core::time::Deadline;

use crate::lane::Loot;
use crate::moment::Moment;
use crate::node::Node;
use crate::seat::{Role, Seat};
use crate::thief::Thief;

/// How long a thread rests before it looks again at lanes that it could not arm.
pub(crate) const NAP: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Waiting {
    /// The thread runs work that lies under the node.
    Helping,
    /// The thread runs nothing, and gives up its place if it has one.
    Blocked,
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
        self.announcing(self.lane.arm_if_cheap());
        while !node.is_finished() {
            // Only this call's frame stays on the stack under the stolen work.
            if let Some(errand) = errand::take(node.key().address) {
                self.suspend(errand);
            } else if let Some(loot) = search(thief, node).or_else(|| park(thief, node)) {
                loot.run(self);
            }
        }
    }

    fn park_until_finished(self, node: &Node) {
        Spinner::with_local(|spinner| spinner.spin_until(|| node.is_finished()));
        while !node.is_finished() {
            if let Some(errand) = errand::take(node.key().address) {
                self.suspend(errand);
                continue;
            }
            let _listed = self.pool.waiters.register(node, Waiting::Blocked, false);
            if !node.is_finished() {
                sync::park(Deadline::Never);
            }
        }
    }
}

/// Looks for work under `node` for a while, or until it finishes.
#[inline(never)]
fn search(thief: Thief<'_>, node: &Node) -> Option<Loot> {
    let spins = Spinner::with_local(Spinner::should_spin);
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
        Spinner::with_local(|spinner| spinner.record(paid));
    }
    loot
}

/// Parks once, unless there is work under `node` after all.
#[inline(never)]
fn park(thief: Thief<'_>, node: &Node) -> Option<Loot> {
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
            pool.summon_if_needed(); // W3 in `waiters`
            // Starting a thread can park this one, and so use up its wake-up.
            if !pool.waiters.has_helper_for(node) {
                return None;
            }
        }
        if errand::is_posted(node.key().address) {
            return None;
        }
        match armed {
            true => sync::park(Deadline::Never),
            false if LOOM => sync::yield_now(),
            false => sync::park(Deadline::after(NAP)),
        }
    }
    loot
}
