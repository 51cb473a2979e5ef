//! Waiting without parking. Every spin loop of the library is here.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::shim::{LOOM, yield_now};
use super::timing::SPIN_BEFORE_PARK;

/// Polls `is_ready` for about `time`, and says whether it became true. It goes by the clock, since
/// the length of the processor's own pause varies a hundredfold between models.
#[inline]
pub fn spin(time: Duration, mut is_ready: impl FnMut() -> bool) -> bool {
    if LOOM || time.is_zero() {
        return false;
    }
    let end = Instant::now() + time;
    // Reading the clock takes longer than a poll, and gives a sibling hyperthread no rest.
    let mut poll = |_| is_ready() || (std::hint::spin_loop(), false).1;
    while !(0..4).any(&mut poll) {
        if Instant::now() >= end {
            return false;
        }
    }
    true
}

/// Lets about `time` pass without touching shared memory.
pub fn pause(time: Duration) {
    spin(time, || false);
}

/// Waits for another thread to end a short step that it does not announce. The sleeps give that
/// thread the CPU back if it has been preempted, whatever its priority.
#[cold]
pub fn poll_until(mut is_done: impl FnMut() -> bool) {
    for attempt in 0_u64.. {
        if is_done() {
            return;
        } else if attempt < 4 || LOOM {
            yield_now();
        } else {
            std::thread::sleep(Duration::from_micros(attempt));
        }
    }
}

/// Spins only while spinning has lately paid (guarantee 7). Each spin in vain doubles the number
/// of waits that go straight to sleep.
#[derive(Debug, Default)]
pub struct Backoff {
    penalty: Cell<u8>,
    skips: Cell<u8>,
}

impl Backoff {
    /// A back-off that will spin in its first wait.
    pub const fn new() -> Self {
        Self::skipping(0)
    }

    /// A back-off that will not spin in its first `waits` waits.
    pub(crate) const fn skipping(waits: u8) -> Self {
        Self {
            penalty: Cell::new(0),
            skips: Cell::new(waits),
        }
    }

    /// Lends the calling thread's back-off, for waits other than a worker's wait for work.
    pub fn with_local<R>(wait: impl FnOnce(&Self) -> R) -> R {
        crate::const_thread_local! { static LOCAL: Backoff = Backoff::new(); }
        LOCAL.with(wait)
    }

    /// Whether this wait should spin. If so, pass the outcome to [`record`](Self::record).
    pub fn should_spin(&self) -> bool {
        !LOOM && self.skips.replace(self.skips.get().saturating_sub(1)) == 0
    }

    /// Notes whether a spin ended the wait.
    pub fn record(&self, paid: bool) {
        let penalty = self.penalty.get();
        self.penalty.set(if paid {
            penalty / 4
        } else {
            penalty.saturating_mul(2) | 1
        });
        self.skips.set(if paid { 0 } else { penalty });
    }

    /// [`spin_for`](Self::spin_for) as long as a thread may spin before it parks.
    pub fn spin_until(&self, is_ready: impl FnMut() -> bool) -> bool {
        self.spin_for(SPIN_BEFORE_PARK, is_ready)
    }

    /// Polls `is_ready` for about `time`, or not at all, and says whether it became true.
    pub fn spin_for(&self, time: Duration, mut is_ready: impl FnMut() -> bool) -> bool {
        self.should_spin() && {
            let paid = is_ready() || spin(time, is_ready);
            self.record(paid);
            paid
        }
    }
}
