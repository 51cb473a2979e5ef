//! How a thread with nothing to do waits: a short spin while that pays, then sleep.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{self, CachePadded};
use crate::time::Deadline;

/// Lets about `time` pass without touching shared memory. The length of the processor's own pause
/// varies a hundredfold between models, so this goes by the clock.
pub fn pause(time: Duration) {
    pause_until(Instant::now() + time, || false);
}

/// Like [`pause`], until `end` or until `interrupt` says so.
#[inline]
pub fn pause_until(end: Instant, mut interrupt: impl FnMut() -> bool) {
    let mut spin = |_| interrupt() || (std::hint::spin_loop(), false).1;
    while !sync::LOOM && Instant::now() < end && !(0..4).any(&mut spin) {}
}

/// Waits for another thread to end a short step that it does not announce. The naps give that thread
/// the CPU back if it has been preempted, whatever its priority.
#[cold]
pub(crate) fn poll_until(mut is_done: impl FnMut() -> bool) {
    for attempt in 0_u64.. {
        if is_done() {
            return;
        } else if attempt < 4 || sync::LOOM {
            sync::yield_now();
        } else {
            std::thread::sleep(Duration::from_micros(attempt));
        }
    }
}

/// Spins only while spinning has lately paid (guarantee 7). Each spin in vain doubles the number
/// of waits that go straight to sleep.
#[derive(Debug, Default)]
pub struct Spinner {
    penalty: Cell<u8>,
    skips: Cell<u8>,
}

impl Spinner {
    /// Longer than it takes to wake a thread, or two threads that answer each other would never
    /// find each other awake.
    pub const LIMIT: Duration = Duration::from_micros(60);

    /// A spinner that will try its first wait.
    pub const fn new() -> Self {
        Self {
            penalty: Cell::new(0),
            skips: Cell::new(0),
        }
    }

    /// A spinner that will sleep through its first wait, for a thread that may have only one.
    pub(crate) const fn reluctant() -> Self {
        Self {
            penalty: Cell::new(0),
            skips: Cell::new(1),
        }
    }

    /// Lends the calling thread's spinner, for waits other than a worker's wait for work.
    pub fn with_local<R>(wait: impl FnOnce(&Self) -> R) -> R {
        crate::const_thread_local! { static LOCAL: Spinner = Spinner::new(); }
        LOCAL.with(wait)
    }

    /// Whether this wait should spin. If so, pass the outcome to [`record`](Self::record).
    pub fn should_spin(&self) -> bool {
        !sync::LOOM && self.skips.replace(self.skips.get().saturating_sub(1)) == 0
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

    /// Polls `is_ready` for a moment, or not at all, and says whether it became true.
    pub fn spin_until(&self, mut is_ready: impl FnMut() -> bool) -> bool {
        self.try_for(Self::LIMIT, || {
            (0..32).any(|_| {
                std::hint::spin_loop();
                is_ready()
            })
        })
    }

    /// Repeats `attempt` for about `time`, or not at all, and says whether it succeeded.
    pub fn try_for(&self, time: Duration, mut attempt: impl FnMut() -> bool) -> bool {
        if !self.should_spin() {
            return false;
        }
        let mut paid = attempt();
        if !paid {
            let start = Instant::now();
            while !paid && start.elapsed() < time {
                paid = attempt();
            }
        }
        self.record(paid);
        paid
    }
}

/// The part of a worker through which another thread wakes it.
#[derive(Debug)]
pub struct Sleeper {
    signalled: CachePadded<AtomicBool>,
    thread: sync::Thread,
}

impl Sleeper {
    pub(crate) fn for_current_thread() -> Self {
        Self {
            signalled: CachePadded::default(),
            thread: sync::current_thread(),
        }
    }

    fn wake(&self) {
        // Release: publishes the queue to the Acquire load in `is_signalled`.
        self.signalled.store(true, Release);
        self.thread.unpark();
    }

    pub(crate) fn is_signalled(&self) -> bool {
        self.signalled.load(Acquire)
    }

    /// Sleeps until woken, and says whether that happened by the deadline.
    pub(crate) fn sleep(&self, deadline: Deadline) -> bool {
        while !self.is_signalled() {
            if deadline.has_passed() {
                return false;
            }
            sync::park(deadline);
        }
        true
    }
}

/// A worker that has been taken off an [`IdleList`], or none. Dropping this wakes it, so unlock the
/// list first.
#[derive(Debug, Default)]
pub struct Call(Option<Arc<Sleeper>>);

impl Call {
    /// Whether there was a worker to call.
    #[inline]
    pub fn has_worker(&self) -> bool {
        self.0.is_some()
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        self.0.as_ref().inspect(|sleeper| sleeper.wake());
    }
}

/// A worker's entry in an [`IdleList`].
#[derive(Debug)]
#[must_use = "a worker whose wait times out needs its ticket to leave the list"]
pub struct IdleTicket(u64);

/// A pool's idle workers, kept under the pool's lock. The last to go idle is the first to be woken:
/// its cache is warm, it may still be spinning, and the others can time out.
#[derive(Debug, Default)]
pub struct IdleList {
    by_arrival: BTreeMap<u64, Arc<Sleeper>>,
    arrivals: u64,
}

impl IdleList {
    /// Lists the calling worker, which should then wait.
    pub fn push(&mut self, sleeper: &Arc<Sleeper>) -> IdleTicket {
        // Relaxed: the list's lock orders this before the next `wake`.
        sleeper.signalled.store(false, Relaxed);
        self.arrivals += 1;
        self.by_arrival.insert(self.arrivals, sleeper.clone());
        IdleTicket(self.arrivals)
    }

    /// Takes the worker that went idle last.
    pub fn call(&mut self) -> Call {
        Call(self.by_arrival.pop_last().map(|(_, sleeper)| sleeper))
    }

    /// Takes the calling worker off the list after a timeout. On `false` another thread has taken
    /// it already, and it must wait, untimed, for that thread's signal.
    #[must_use]
    pub fn remove(&mut self, ticket: IdleTicket) -> bool {
        self.by_arrival.remove(&ticket.0).is_some()
    }

    /// Takes every worker.
    pub fn call_all(&mut self) -> Vec<Call> {
        let sleepers = std::mem::take(&mut self.by_arrival).into_values();
        sleepers.map(|sleeper| Call(Some(sleeper))).collect()
    }

    /// The number of idle workers.
    pub fn len(&self) -> usize {
        self.by_arrival.len()
    }

    /// Whether no worker is idle.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_arrival.is_empty()
    }
}

#[cfg(all(test, poolworks_loom))]
mod models {
    use super::*;
    use crate::sync::{Runs, model, spawn};

    #[test]
    fn a_sleeper_wakes_and_sees_what_its_caller_did() {
        model(4, || {
            let shared = Arc::new((Sleeper::for_current_thread(), Runs::default()));
            let theirs = shared.clone();
            let caller = spawn(move || {
                theirs.1.add();
                theirs.0.wake();
            });
            assert!(shared.0.sleep(Deadline::Never));
            assert_eq!(shared.1.get(), 1);
            caller.join().unwrap();
        });
    }
}
