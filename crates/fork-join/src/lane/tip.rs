//! All that an unstolen join does: two stores and two tests of thread-local words. The rules are in
//! the parent module.

use std::ptr;
use std::sync::atomic::compiler_fence;

use poolworks_core::const_thread_local;
use poolworks_core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use poolworks_core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::frame::{FrameRef, Header};

pub(super) const ASKED: usize = 0;

/// The words that a join touches. They are thread-local, so that it follows no pointer.
pub(super) struct Tip {
    /// The newest frame. Its stores are `Release`: they publish the frames to a thief that forces.
    pub head: AtomicPtr<Header>,
    /// `ASKED` on a thread without a lane, whose first join thereby gets one. Loads are `Relaxed`:
    /// the value only decides whether to take the lock.
    pub trip: AtomicUsize,
    /// For code that runs long without a join, and can afford to test a word.
    pub is_asked_to_pause: std::sync::atomic::AtomicBool,
}

const_thread_local! {
    static TIP: Tip = Tip {
        head: AtomicPtr::new(ptr::null_mut()),
        trip: AtomicUsize::new(ASKED),
        is_asked_to_pause: std::sync::atomic::AtomicBool::new(false),
    };
}

impl Tip {
    #[inline(always)]
    pub fn with<R>(read: impl FnOnce(&Self) -> R) -> R {
        TIP.with(read)
    }
}

#[inline(always)]
pub(crate) fn newest_frame() -> *mut Header {
    Tip::with(|tip| tip.head.load(Relaxed))
}

#[inline(always)]
fn set_head(head: *mut Header, frame: FrameRef) -> bool {
    Tip::with(|tip| {
        tip.head.store(head, Release);
        compiler_fence(SeqCst); // L3
        frame.addr() >= tip.trip.load(Relaxed)
    })
}

/// Returns whether the owner must take the slow path (L1).
#[inline(always)]
pub(crate) fn push_frame(frame: FrameRef) -> bool {
    set_head(frame.as_ptr(), frame)
}

/// Returns whether the owner must take the slow path (L1).
#[inline(always)]
pub(crate) fn pop_frame(frame: FrameRef) -> bool {
    if newest_frame() != frame.as_ptr() {
        poolworks_core::nesting::out_of_order();
    }
    set_head(
        frame.older().map_or(ptr::null_mut(), FrameRef::as_ptr),
        frame,
    )
}

#[inline(always)]
pub(crate) fn is_asked_to_pause() -> bool {
    Tip::with(|tip| tip.is_asked_to_pause.load(Relaxed))
}

pub(crate) fn forget_request_to_pause() {
    // A swap, so that a request which it overwrites is seen with the reasons for it.
    Tip::with(|tip| tip.is_asked_to_pause.swap(false, Acquire));
}
