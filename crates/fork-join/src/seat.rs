//! A thread's part in a pool: its lane, whether it has a place, and what it is running.
//!
//! - S1. Seats nest. Taking one suspends the seat before it, whose work is promoted and whose place
//!   is given up until the thread is back.
//! - S2. A seat's pool outlives it: a worker holds the pool, any other thread has borrowed it.
//! - S3. A `Seat` value is used only in the call that read it, while it is the current seat.
#![allow(unsafe_code)]

use std::cell::Cell;

use poolworks_core::const_thread_local;
use poolworks_core::context::{self, Context, Scheduler};

use crate::frame::{FrameRef, Header};
use crate::lane::{self, Extent, News, OwnLane};
use crate::node::{Activity, Node};
use crate::pool::{self, Engine, Urgency};
use crate::scope::{JobStack, ScopeCore};
use crate::unbound::Unbound;

/// Why a thread is in a pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// One of the pool's threads.
    Worker,
    /// A caller that may take a free place.
    Caller,
    /// A caller whose thread is unfit to stand in for a worker.
    Stranger,
    /// A caller that came after shutdown, and works alone and uncounted.
    Late,
}

#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub pool: Unbound<Engine>,
    pub lane: OwnLane,
    pub role: Role,
}

#[derive(Clone, Copy, Default)]
struct State {
    seat: Option<Seat>,
    has_place: bool,
    activity: Activity,
    /// The scope whose jobs this thread will run before it returns to anything older.
    visit: Option<Unbound<ScopeCore>>,
}

struct Local {
    seat: Cell<Option<Seat>>,
    has_place: Cell<bool>,
    activity: Cell<Option<Activity>>,
    visit: Cell<Option<Unbound<ScopeCore>>>,
    /// The frame of a free `join` for which this thread entered the global pool.
    entry_frame: Cell<Option<FrameRef>>,
    serial: Cell<u64>,
}

const_thread_local! {
    static LOCAL: Local = Local {
        seat: Cell::new(None),
        has_place: Cell::new(false),
        activity: Cell::new(None),
        visit: Cell::new(None),
        entry_frame: Cell::new(None),
        serial: Cell::new(0),
    };
}

impl Local {
    fn replace(&self, new: State) -> State {
        // SAFETY: `Waits` runs each closure once, and is set exactly while the thread has a seat.
        unsafe { context::set_scheduler(new.seat.map(|_| &Waits as &dyn Scheduler)) };
        State {
            seat: self.seat.replace(new.seat),
            has_place: self.has_place.replace(new.has_place),
            activity: self
                .activity
                .replace(Some(new.activity))
                .unwrap_or_default(),
            visit: self.visit.replace(new.visit),
        }
    }
}

/// A number that no other call in the process returns, and never zero.
#[inline]
pub(crate) fn next_serial() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    const BLOCK: u64 = 1 << 16;
    #[cfg(not(poolworks_loom))]
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    #[cfg(poolworks_loom)]
    loom::lazy_static! { static ref BLOCKS: AtomicU64 = AtomicU64::new(0); }

    LOCAL.with(|local| {
        let mut serial = local.serial.get();
        if serial.is_multiple_of(BLOCK) {
            serial = BLOCKS.fetch_add(BLOCK, Relaxed) + 1;
        }
        local.serial.set(serial + 1);
        serial
    })
}

/// Runs its closure when dropped, during a panic too.
pub(crate) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Runs library code that catches all user panics. If it unwound all the same, other threads would be
/// left with borrows of this stack, so that aborts.
#[inline(always)]
pub(crate) fn without_unwinding<R>(body: impl FnOnce() -> R) -> R {
    let abort = Finally(|| {
        if !poolworks_core::sync::LOOM {
            std::process::abort()
        }
    });
    let result = body();
    std::mem::forget(abort);
    result
}

/// Seats the calling thread, which `pool` has counted already, and returns its former state.
///
/// # Safety
///
/// The thread has no attached lane. It calls `stand_up` while `pool` and its current context live,
/// and before it pops `base`.
unsafe fn sit_down(pool: &Engine, role: Role, has_place: bool, base: *mut Header) -> State {
    // SAFETY: promised by the caller; the lane is vacant, and lives as long as its pool.
    let state = unsafe {
        let activity = Activity::default().in_current_context();
        let lane = pool.acquire_lane(role).attach(base, activity);
        let seat = Seat {
            pool: Unbound::new(pool),
            lane,
            role,
        };
        State {
            seat: Some(seat),
            has_place,
            activity,
            visit: None,
        }
    };
    LOCAL.with(|local| local.replace(state))
}

/// Renews the attachment of a seat that was suspended with all its frames promoted (S1).
///
/// # Safety
///
/// The thread has no attached lane, and is back in the call that suspended the seat.
unsafe fn reattach(suspended: State) {
    if let Some(seat) = suspended.seat {
        // SAFETY: the seat's first attachment has promised the rest.
        unsafe { seat.lane.attach(lane::newest_frame(), suspended.activity) };
    }
}

/// Ends the current seat and goes back to `former`.
fn stand_up(former: State) {
    let state = LOCAL.with(|local| local.replace(former));
    let seat = state.seat.expect("the thread sat down");
    // Every join and scope of this seat has ended, so there is nothing to announce.
    let _ = seat.lane.detach();
    seat.pool.lanes(seat.role).release(&seat.lane);
    // SAFETY: the lane that the thread had meanwhile has just been detached.
    unsafe { reattach(former) };
    // Last, since it can run the termination hook.
    if matches!(seat.role, Role::Caller | Role::Stranger) {
        seat.pool.leave(state.has_place);
    }
}

/// Runs `body` in a new seat, which `admit` counts in `pool` and describes.
pub(crate) fn enter<R>(
    pool: &Engine,
    admit: impl FnOnce() -> (Role, bool),
    body: impl FnOnce(Seat) -> R,
) -> R {
    context::blocking(|| {
        let (role, has_place) = admit();
        if let Some(outer) = Seat::current() {
            // `blocking` has promoted and announced everything.
            let _ = outer.lane.detach();
        }
        Context::in_fork_join_pool(&pool.core, || {
            // SAFETY: the outer lane is detached, and the guard stands up within this call.
            let former = unsafe { sit_down(pool, role, has_place, lane::newest_frame()) };
            let _leave = Finally(|| stand_up(former));
            body(Seat::current().expect("the thread sat down"))
        })
    })
}

/// Runs `body` in the current pool, or as a guest of the global one.
#[inline]
pub(crate) fn participate<R>(body: impl FnOnce() -> R) -> R {
    if Seat::current().is_some() {
        return body();
    }
    let pool = pool::global();
    enter(pool, || pool.admit_guest(), |_| body())
}

/// Makes a thread that has pushed `frame` outside any pool a guest of the global one, until its pop.
pub(crate) fn enter_for_frame(frame: FrameRef) {
    let pool = pool::global();
    let (role, has_place) = pool.admit_guest();
    let base = frame.older().map_or(std::ptr::null_mut(), FrameRef::as_ptr);
    // SAFETY: the thread has no seat. Answering promotes the frame, so its pop takes the slow path
    // and reaches `leave_after_frame`, in the same context.
    unsafe { sit_down(pool, role, has_place, base) };
    LOCAL.with(|local| local.entry_frame.set(Some(frame)));
    Seat::current().inspect(|seat| seat.answer());
}

pub(crate) fn leave_after_frame(frame: FrameRef) {
    if LOCAL.with(|local| local.entry_frame.get()) == Some(frame) {
        LOCAL.with(|local| local.entry_frame.set(None));
        stand_up(State::default());
    }
}

impl Seat {
    #[inline]
    pub fn current() -> Option<Self> {
        LOCAL.with(|local| local.seat.get())
    }

    /// The current seat, if the thread is running the body or a job of `scope` and nothing newer.
    #[inline]
    pub fn visiting(scope: &ScopeCore) -> Option<Self> {
        let visit = LOCAL.with(|local| local.visit.get());
        Self::current().filter(|_| visit.is_some_and(|visit| visit.is(scope)))
    }

    #[inline]
    pub fn activity(self) -> Activity {
        LOCAL.with(|local| local.activity.get()).unwrap_or_default()
    }

    #[inline]
    pub fn has_place(self) -> bool {
        LOCAL.with(|local| local.has_place.get())
    }

    pub fn set_place(self, has_place: bool) {
        LOCAL.with(|local| local.has_place.set(has_place));
    }

    /// Sets the scope that the thread visits, and returns the one before.
    #[inline]
    pub fn set_visit(self, scope: Option<Unbound<ScopeCore>>) -> Option<Unbound<ScopeCore>> {
        LOCAL.with(|local| local.visit.replace(scope))
    }

    /// Tells the pool a lane's news.
    pub fn announcing<R>(self, (result, news): (R, News)) -> R {
        self.pool.announce(news, self.role);
        result
    }

    #[cold]
    #[inline(never)]
    pub fn answer(self) {
        self.announcing(self.lane.answer());
    }

    pub fn arm(self) {
        self.announcing(self.lane.arm());
    }

    #[inline(always)]
    pub fn edit_jobs<R>(self, edit: impl FnOnce(&mut JobStack) -> R) -> R {
        let (result, asked) = self.lane.edit_jobs(edit);
        if asked {
            self.answer();
        }
        result
    }

    fn switch(self, activity: Activity, extent: Extent) -> Activity {
        self.announcing(self.lane.switch(activity, extent));
        // A parked waiter may have passed this lane over, when its work was of no use to it.
        if self.pool.waiters.has_helper_under(activity.lineage()) {
            self.arm();
        }
        LOCAL
            .with(|local| local.activity.replace(Some(activity)))
            .unwrap_or_default()
    }

    fn run_as<R>(
        self,
        activity: Activity,
        visit: Option<Unbound<ScopeCore>>,
        extent: Extent,
        body: impl FnOnce() -> R,
    ) -> R {
        let (outer, outer_visit) = (self.switch(activity, extent), self.set_visit(visit));
        let _back = Finally(|| {
            self.set_visit(outer_visit);
            self.switch(outer, extent);
        });
        body()
    }

    /// Runs work that was forked elsewhere.
    pub fn run_stolen(
        self,
        activity: Activity,
        visit: Option<Unbound<ScopeCore>>,
        body: impl FnOnce(),
    ) {
        activity.adopt_context(|| self.run_as(activity, visit, Extent::All, body));
    }

    /// Runs a forked task of the scope that the thread is visiting. The jobs can stay private: the
    /// task's node lies under the scope's, and the visit goes on afterwards.
    pub fn run_forked(self, activity: Activity, body: impl FnOnce()) {
        let visit = LOCAL.with(|local| local.visit.get());
        activity.adopt_context(|| self.run_as(activity, visit, Extent::Frames, body));
    }

    /// Runs another pool's task as a thread that is in no fork-join pool would (S1).
    pub fn suspend(self, task: impl FnOnce()) {
        context::blocking(|| {
            // `blocking` has promoted and announced everything.
            let _ = self.lane.detach();
            let (state, frame) =
                LOCAL.with(|local| (local.replace(State::default()), local.entry_frame.take()));
            let _back = Finally(|| {
                LOCAL.with(|local| (local.replace(state), local.entry_frame.set(frame)));
                // SAFETY: any seat that the task took has ended.
                unsafe { reattach(state) };
            });
            // It still holds this pool up, and so must not wait for it.
            Context::in_pool(&self.pool.core, task);
        });
    }

    /// Takes a free place until the result is dropped, for a thread that has none.
    pub fn borrow_place(self) -> Option<impl Drop> {
        let may = self.role != Role::Stranger && self.pool.occupancy.step_in(self.pool.places());
        may.then(|| {
            self.set_place(true);
            Finally(move || self.step_aside())
        })
    }

    fn step_aside(self) {
        self.set_place(false);
        if self.pool.occupancy.step_aside().is_wanted() {
            self.pool.summon(Urgency::Now);
        }
    }
}

/// What the core's waits and tasks do to a seat.
struct Waits;

impl Scheduler for Waits {
    fn blocking(&self, wait: &mut dyn FnMut()) {
        let seat = Seat::current().expect("the scheduler is set with the seat");
        seat.arm();
        if !seat.has_place() || seat.role == Role::Late {
            return wait();
        }
        seat.step_aside();
        let _back = Finally(|| {
            seat.pool.occupancy.step_back_in();
            seat.set_place(true);
        });
        wait();
    }

    fn in_new_context(&self, body: &mut dyn FnMut()) {
        let seat = Seat::current().expect("the scheduler is set with the seat");
        // SAFETY: `run_as` switches back before this call returns, and so before the context ends.
        seat.run_as(
            unsafe { seat.activity().in_current_context() },
            None,
            Extent::All,
            body,
        );
    }

    fn awaited_by(&self) -> Vec<usize> {
        let activity = Seat::current()
            .expect("the scheduler is set with the seat")
            .activity();
        let nodes = activity.node().into_iter().flat_map(Node::path);
        nodes.map(|node| node.key().address).collect()
    }
}
