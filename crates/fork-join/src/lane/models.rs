//! Loom models of one owner against one thief, explored more deeply than a whole pool can be.

use std::sync::Arc;

use poolworks_core::sync::{JoinHandle, model, spawn};

use super::IfLocked::Wait;
use super::{Extent, Lane, OwnLane, newest_frame, pop_frame, push_frame};
use crate::barrier::Barrier;
use crate::frame::Frame;
use crate::moment::Moment;
use crate::node::Activity;

/// Runs `here` as a join would. Says whether the push was answered, and whether the frame was stolen.
fn offer(lane: OwnLane, here: impl FnOnce()) -> (bool, bool) {
    let frame = Frame::new(|| (), newest_frame());
    // SAFETY: the frame is popped below, and these thieves never run what they take.
    let frame = unsafe { frame.as_ref() };
    let answered =
        push_frame(frame) && lane.confirms_trip(frame.addr()) && lane.answer().1.0.is_some();
    here();
    (
        answered,
        pop_frame(frame) && lane.confirms_trip(frame.addr()) && lane.settle(frame).0,
    )
}

/// Runs `owner` on an open lane, while `other` runs on another thread.
fn against_in(barrier: Barrier, other: fn(&Lane) -> bool, owner: fn(OwnLane, JoinHandle<bool>)) {
    model(5, move || {
        let lane = Arc::new(Lane::new(0, barrier, || None));
        // SAFETY: the lane is new, and is detached below.
        let own = unsafe { lane.attach(newest_frame(), Activity::default()) };
        assert_eq!(offer(own, || ()), (true, false));
        let victim = lane.clone();
        owner(own, spawn(move || other(&victim)));
        let _ = own.detach();
    });
}

fn against(other: fn(&Lane) -> bool, owner: fn(OwnLane, JoinHandle<bool>)) {
    against_in(Barrier::Fenced, other, owner);
    against_in(Barrier::FencedPop, other, owner);
}

/// Asks, forces, and says whether it got anything.
fn a_thief(victim: &Lane) -> bool {
    let request = victim.ask(Moment::ALREADY, Wait).expect("the lane is open");
    let _ = victim.force(request, Extent::All, Wait);
    victim.steal(1, Wait, |_| true).is_some()
}

#[test]
fn owner_and_thief_agree_on_who_has_each_frame() {
    against(a_thief, |lane, thief| {
        let mut inner = false;
        let (_, outer) = offer(lane, || inner = offer(lane, || ()).1);
        assert!(!inner, "the oldest frame goes first");
        assert_eq!(outer, thief.join().unwrap());
    });
}

#[test]
fn a_push_is_seen_by_a_thief_or_announced_to_it() {
    against(a_thief, |lane, thief| {
        let (mut found, mut may_sleep) = (false, false);
        let look = || (found, may_sleep) = (thief.join().unwrap(), lane.is_armed());
        let (announced, _) = offer(lane, look);
        assert!(
            found || announced || !may_sleep,
            "the thief would sleep beside hidden work"
        );
    });
}

#[test]
fn a_thief_never_touches_the_subtasks_while_the_owner_does() {
    against(a_thief, |lane, thief| {
        for _ in 0..2 {
            assert!(lane.edit_subtasks(|subtasks| subtasks.is_empty()).0);
        }
        assert!(!thief.join().unwrap());
    });
}

#[test]
fn whoever_sees_a_lane_armed_sees_its_offers() {
    let would_sleep = |lane: &Lane| lane.is_armed() && !lane.has_offers();
    against(would_sleep, |lane, other| {
        offer(lane, || {
            let _ = lane.arm();
            assert!(!other.join().unwrap());
        });
    });
}
