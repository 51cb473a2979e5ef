//! `join`, and the offer of one task that lies under it.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use poolworks_core::sync::out_of_order;

use super::current::{participate, with_current};
use crate::base::{Finally, RecursiveTask, without_unwinding};
use crate::participant::Participant;
use crate::steal::{Frame, FrameRef, Origin, newest_frame, pop_frame, push_frame};

/// Runs two closures, in parallel if another thread is free, and returns both results.
///
/// `a` runs on the calling thread. `b` follows it there unless it has been stolen, and it can be
/// stolen even while `a` computes or blocks. A join that is not stolen allocates nothing and takes
/// a few nanoseconds, so recursion needs no cut-off. While the caller waits for a stolen `b` it runs
/// only parts of `b`: a lock may be held across the call if `a` and `b` do not need it.
///
/// It uses the innermost [`ForkJoinPool`](crate::ForkJoinPool) whose work is running, or else the
/// global one.
///
/// # Panics
///
/// If either closure does, once both have stopped. If `a` panics, `b` is dropped unless it has
/// started, and a panic in it goes to the pool's panic handler.
///
/// ```
/// let (small, large) = [1, 2, 30, 40].split_at(2);
/// let sum = |numbers: &[i32]| numbers.iter().sum::<i32>();
/// assert_eq!(poolworks::join(|| sum(small), || sum(large)), (3, 70));
/// ```
#[inline(always)]
#[track_caller]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    let frame = Frame::new(b, newest_frame());
    // SAFETY: the frame stays in place, and is popped by `is_diverted` or `run_beside` (FF1).
    let pushed = unsafe { frame.as_ref() };
    if push_frame(pushed) && is_diverted(pushed) {
        // SAFETY: the frame was popped unstolen (FF2).
        return join_in_new_call(a, unsafe { frame.take_task() }, Location::caller());
    }
    // SAFETY: the frame has just been pushed.
    match unsafe { run_beside(&frame, a) } {
        (left, Offered::Unstolen(b)) => (left, b()),
        (left, Offered::Stolen(right)) => (left, right),
    }
}

/// The slow path of a join's push. After `true` the push has been undone, since the thread must first
/// enter a pool, hand the join to a worker, or capture its context.
#[cold]
#[inline(never)]
fn is_diverted(frame: FrameRef) -> bool {
    let Some(me) = Participant::current() else {
        pop_frame(frame);
        return true;
    };
    me.queue.confirms_slow_path(frame.addr())
        && without_unwinding(|| {
            let is_diverted = (me.leaves_work_to_workers() || me.has_new_context())
                && me.queue.take_back_push(frame);
            if !is_diverted {
                me.answer();
            }
            is_diverted
        })
}

#[cold]
#[inline(never)]
fn join_in_new_call<RA: Send, RB: Send>(
    a: impl FnOnce() -> RA + Send,
    b: impl FnOnce() -> RB + Send,
    origin: Origin,
) -> (RA, RB) {
    participate(origin, || match offer(b, false, a) {
        (left, Offered::Unstolen(b)) => (left, b()),
        (left, Offered::Stolen(right)) => (left, right),
    })
}

pub(crate) enum Offered<T: RecursiveTask> {
    Stolen(T::Output),
    Unstolen(T),
}

/// Runs `here` while other threads can steal `task`. The thread is in a pool. Panics go as in [`join`].
/// With `at_once` the task is known to be worth stealing, and is published without a request.
#[inline(always)]
pub(crate) fn offer<T, R>(task: T, at_once: bool, here: impl FnOnce() -> R) -> (R, Offered<T>)
where
    T: RecursiveTask + Send,
    T::Output: Send,
{
    let frame = Frame::new(task, newest_frame());
    // SAFETY: the frame stays in place, and is popped by `run_beside` (FF1).
    let pushed = unsafe { frame.as_ref() };
    if push_frame(pushed) || at_once {
        after_push(pushed, at_once);
    }
    // SAFETY: the frame has just been pushed.
    unsafe { run_beside(&frame, here) }
}

/// Runs `here`, and then pops `frame`.
///
/// # Safety
///
/// `frame` is the newest that the thread has pushed.
#[inline(always)]
unsafe fn run_beside<T: RecursiveTask, R>(
    frame: &Frame<T>,
    here: impl FnOnce() -> R,
) -> (R, Offered<T>) {
    // SAFETY: the frame is popped below or by `abandon` (FF1).
    let pushed = unsafe { frame.as_ref() };
    // Caught, since the wait for a thief may run a task, which must not see this panic.
    let value = match catch_unwind(AssertUnwindSafe(here)) {
        Ok(value) => value,
        Err(panic) => abandon(frame, panic),
    };

    if pop_frame(pushed) && after_pop(pushed) {
        // SAFETY: `after_pop` has waited for the thief.
        let result = unsafe { frame.take_result() };
        return (
            value,
            Offered::Stolen(result.unwrap_or_else(|panic| panic.resume())),
        );
    }
    // SAFETY: the frame was popped unstolen (FF2).
    (value, Offered::Unstolen(unsafe { frame.take_task() }))
}

#[cold]
#[inline(never)]
fn after_push(frame: FrameRef, at_once: bool) {
    let me = Participant::current().expect("the thread is in a pool");
    if at_once {
        without_unwinding(|| me.offer_at_once());
    } else if me.queue.confirms_slow_path(frame.addr()) {
        without_unwinding(|| me.answer());
    }
}

/// Returns whether the frame was stolen, and in that case only after its thief has finished.
#[cold]
#[inline(never)]
fn after_pop(frame: FrameRef) -> bool {
    let me = Participant::current().filter(|me| me.base() != frame.as_ptr());
    let me = me.unwrap_or_else(|| out_of_order());
    me.queue.confirms_slow_path(frame.addr()) && without_unwinding(|| take_back_or_wait(me, frame))
}

#[inline(never)]
fn take_back_or_wait(me: Participant, frame: FrameRef) -> bool {
    let stolen = me.announcing(me.queue.finish_pop(frame));
    if stolen {
        // SAFETY: this is the frame's one pop, and it was stolen.
        unsafe { frame.await_thief(|node| me.help_until_finished(node)) };
    }
    me.note_progress();
    stolen
}

#[cold]
#[inline(never)]
fn abandon<T: RecursiveTask>(frame: &Frame<T>, panic: Box<dyn Any + Send>) -> ! {
    // SAFETY: this is the pop that FF1 asks for.
    let pushed = unsafe { frame.as_ref() };
    let stolen = pop_frame(pushed) && after_pop(pushed);
    // The guard drops the second half during the unwinding, so that its destructors see
    // `thread::panicking()`. A pool's destructor does not wait then.
    let _discard = Finally(|| {
        with_current(|pool| {
            // SAFETY: as at the end of `run_beside`.
            pool.core.contain(|| unsafe {
                if stolen {
                    drop(frame.take_result().map_err(|panic| pool.core.report(panic)));
                } else {
                    drop(frame.take_task());
                }
            });
        });
    });
    resume_unwind(panic)
}
