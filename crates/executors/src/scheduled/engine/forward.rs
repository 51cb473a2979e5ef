//! Handing due timers to the pool that is to run them, and waiting for room there.
//!
//! That pool gets a [`Carrier`], which fetches the timer as it starts. Until then the timer is
//! pending here, so it is counted, cancelled and returned like any other.
//!
//! - F1. One worker at a time forwards, so timers arrive in order. It takes the first due timer anew
//!   for each offer, and puts it back if there is no room.
//! - F2. It sleeps only after an offer that came after it had registered for room, and only if it
//!   sees under the lock that its waker has not been called since. The waker takes the lock.
//! - F3. Room is not reserved, so other submitters can be quicker every time. For each loss after the
//!   first [`FREE_LOSSES`], the timer may exceed the capacity by one more.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use poolworks_core::notifier::Listener;
use poolworks_core::pool::{Label, Pool, WhenFull};
use poolworks_core::time::Deadline;
use poolworks_core::worker::Worker;
use poolworks_core::{RejectReason, Rejected};

use super::{Engine, Locked};
use crate::scheduled::timers::Sent;

/// Leaves the other submitters their turns while timers are backed up.
const FREE_LOSSES: u32 = 2;

/// Runs a timer on the other pool. If that pool drops it, the timer is discarded.
struct Carrier {
    pool: Arc<Engine>,
    sent: Option<Sent>,
}

impl Carrier {
    fn deliver(&mut self, run: bool) {
        let Some(sent) = self.sent.take() else { return };
        let (pool, mut state) = (&self.pool, self.pool.lock());
        let Some(task) = state.timers.receive(sent) else {
            return;
        };
        let _away = pool.away(&mut state);
        drop(state);
        if !run {
            pool.core.discard(task);
        } else if pool.may_start(sent.entry.ticket.turn) {
            pool.note_start(sent.entry.due);
            pool.core.run_forwarded(task);
        } else {
            pool.core.cancel(task);
        }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.deliver(false);
    }
}

struct RoomWaker(Weak<Engine>);

impl Wake for RoomWaker {
    fn wake(self: Arc<Self>) {
        let Some(pool) = self.0.upgrade() else { return };
        let mut state = pool.lock();
        state.room_announced = true;
        let call = state.waiting.call_forwarder();
        drop((state, call));
    }
}

/// Whether a refusal lasts only until `other` announces room.
fn lacks_room(other: &dyn Pool, refused: &Rejected) -> bool {
    refused.is_full() || refused.reason() == RejectReason::NoThread && other.core().workers() > 0
}

impl Engine {
    /// Forwards the first due timer, waiting for room unless the worker must leave. Returns `false`,
    /// without having unlocked the pool, if there is none for this worker.
    pub(super) fn forward_first<'a>(
        &'a self,
        worker: &Worker,
        other: &dyn Pool,
        mut state: Locked<'a>,
    ) -> (Locked<'a>, bool) {
        if state.is_forwarding {
            return (state, false); // F1
        }
        let (mut room, mut losses) = (None, 0);
        while self.keeps_worker(&state)
            && let Some((entry, task)) = self.take_due(&mut state)
        {
            (state.is_forwarding, state.room_announced) = (true, false);
            state.taken += 1;
            let label = Label::of(&task);
            let sent = state.timers.send(entry, task);
            drop(state);

            let is_registered = room.is_some();
            if let Some((listener, waker)) = &mut room {
                Listener::register(listener, waker);
            }
            let mut carrier = Carrier {
                pool: self.me(),
                sent: Some(sent),
            };
            let when_full = match losses {
                ..=FREE_LOSSES => WhenFull::Refuse,
                _ => WhenFull::Exceed(losses - FREE_LOSSES),
            };
            let carrier = label.carrier(move || carrier.deliver(true));
            let refused = other.offer(carrier, 0, when_full).err();
            let Some(refused) = refused.filter(|refused| lacks_room(other, refused)) else {
                state = self.lock();
                break;
            };
            // In this order, or dropping the carrier would discard the timer.
            self.lock().timers.put_back(sent);
            drop(refused);
            room.get_or_insert_with(|| {
                let waker = RoomWaker(Arc::downgrade(&self.me()));
                (other.core().room.listener(), Waker::from(Arc::new(waker)))
            });

            state = self.lock();
            if is_registered && !state.room_announced && self.keeps_worker(&state) {
                state.waiting.wait_for_room(worker.sleeper()); // F2
                drop(state);
                worker.sleep(Deadline::Never);
                state = self.lock();
                state.waiting.arrive();
            }
            losses += u32::from(state.room_announced);
        }
        if room.is_some() {
            // A listener that leaves may call another's waker.
            drop((state, room));
            state = self.lock();
        }
        let has_tried = std::mem::take(&mut state.is_forwarding);
        (state, has_tried)
    }
}
