//! The thief's half of an asymmetric fence.
//!
//! An owner and a thief each store, then load what the other stored, and one of them must see the
//! other's store. That takes a fence on both sides. With a process-wide barrier the thief makes every
//! running thread execute one, so the owner needs only a compiler fence.
//!
//! - FB1. The process has at most one barrier in flight. [`Epochs`] counts their starts and ends.
//! - FB2. A thief stores, fences, and reads the count. Any barrier that starts after that serves it,
//!   whichever thread issues it.

use std::sync::OnceLock;

use poolworks_core::sync::LOOM;
use poolworks_core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use poolworks_core::sync::atomic::{AtomicU64, fence};

/// Whether the inlined code of a join has a fence: on systems with no process-wide barrier. Linux has
/// a broken one on RISC-V before version 6.9.
pub(crate) const POP_IS_FENCED: bool = LOOM
    || cfg!(poolworks_fenced)
    || cfg!(any(target_arch = "riscv32", target_arch = "riscv64"))
    || !cfg!(any(target_os = "linux", windows));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    /// The thief issues a process-wide barrier.
    Asymmetric,
    /// The owner fences in each pop, and not in a push. Chosen at compile time.
    FencedPop,
    /// The owner leaves the inlined code to fence, since the barrier that it was built for is missing.
    Fenced,
}

/// The end of a barrier, as a value of [`Epochs`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u64);

/// Odd while a barrier is in flight (FB1).
#[derive(Default)]
struct Epochs(AtomicU64);

impl Epochs {
    /// The end of the first barrier that starts after this call (FB2).
    fn next(&self) -> Epoch {
        fence(SeqCst);
        Epoch((self.0.load(Relaxed) + 3) & !1)
    }

    /// Acquire: the caller's later loads come after the barrier.
    fn has_passed(&self, epoch: Epoch) -> bool {
        self.0.load(Acquire) >= epoch.0
    }

    /// Calls `issue`, unless `epoch` has passed or a barrier is in flight. Says whether it issued one.
    fn advance(&self, epoch: Epoch, issue: impl FnOnce() -> bool) -> bool {
        let idle = self.0.load(Relaxed);
        let start = || self.0.compare_exchange(idle, idle + 1, Acquire, Relaxed);
        if idle >= epoch.0 || idle % 2 == 1 || start().is_err() {
            return false;
        }
        fence(SeqCst); // FB2
        let succeeded = issue();
        self.0.store(idle + 2 * u64::from(succeeded), Release);
        succeeded
    }
}

fn epochs() -> &'static Epochs {
    static EPOCHS: OnceLock<poolworks_core::sync::CachePadded<Epochs>> = OnceLock::new();
    EPOCHS.get_or_init(Default::default)
}

impl Barrier {
    /// The best that the system has, unless the environment says `POOLWORKS_BARRIER=fence`.
    pub fn for_process() -> Self {
        static CHOICE: OnceLock<Barrier> = OnceLock::new();
        let is_declined = || std::env::var_os("POOLWORKS_BARRIER").is_some_and(|v| v == "fence");
        *CHOICE.get_or_init(|| {
            // Loom has no clock, which `FencedPop` needs (FL6).
            if POP_IS_FENCED && !LOOM {
                Self::FencedPop
            } else if LOOM || cfg!(miri) || is_declined() || !system::prepare() {
                Self::Fenced
            } else {
                Self::Asymmetric
            }
        })
    }

    /// The thief calls this after its store, and may rely on its loads once the result
    /// [has passed](Self::has_passed).
    pub fn next_epoch(self) -> Epoch {
        if self == Self::Asymmetric {
            epochs().next()
        } else {
            fence(SeqCst);
            Epoch::default()
        }
    }

    /// Tries to make `epoch` pass, and says whether it issued a barrier for that. It never waits.
    pub fn advance(self, epoch: Epoch) -> bool {
        self == Self::Asymmetric && epochs().advance(epoch, system::fence_every_thread)
    }

    pub fn has_passed(self, epoch: Epoch) -> bool {
        self != Self::Asymmetric || epochs().has_passed(epoch)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::fs::MetadataExt;
    use std::{fs, thread};

    use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

    /// Says whether the barrier exists. Until the process is registered for it, each use fails.
    pub fn prepare() -> bool {
        let register = || membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
        // Registering is instant for a lone thread, and otherwise sleeps for some 15 ms. The directory
        // has two links, and one for each thread.
        let is_alone = || fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 3);
        let helper = thread::Builder::new().name("pool-barrier".into());
        membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
            && (!is_alone() && helper.spawn(register).is_ok() || register())
    }

    pub fn fence_every_thread() -> bool {
        membarrier(MembarrierCommand::PrivateExpedited).is_ok()
    }
}

#[cfg(windows)]
#[allow(unsafe_code)]
mod system {
    use windows_sys::Win32::System::Threading::FlushProcessWriteBuffers;

    pub fn prepare() -> bool {
        true
    }

    pub fn fence_every_thread() -> bool {
        // SAFETY: it has no arguments and no preconditions.
        unsafe { FlushProcessWriteBuffers() };
        true
    }
}

#[cfg(not(any(target_os = "linux", windows)))]
mod system {
    pub fn prepare() -> bool {
        false
    }

    pub fn fence_every_thread() -> bool {
        false
    }
}

#[cfg(all(test, poolworks_loom))]
mod models {
    use std::sync::Arc;

    use poolworks_core::sync::atomic::AtomicBool;
    use poolworks_core::sync::{Runs, model, spawn};

    use super::*;

    /// A barrier here copies `asked` to `seen`, as a real one shows a thief's store to the owner.
    #[test]
    fn a_barrier_serves_only_requests_made_before_it_and_flies_alone() {
        model(4, || {
            let flags = (AtomicBool::new(false), AtomicBool::new(false));
            let shared = Arc::new((Epochs::default(), flags, Runs::default()));
            let issue =
                |(_, (asked, seen), barriers): &(Epochs, (AtomicBool, AtomicBool), Runs)| {
                    barriers.add();
                    seen.store(asked.load(Relaxed), Relaxed);
                    true
                };
            let theirs = shared.clone();
            let other = spawn(move || theirs.0.advance(theirs.0.next(), || issue(&theirs)));
            let (epochs, (asked, seen), _) = &*shared;
            asked.store(true, Relaxed);
            let epoch = epochs.next();
            epochs.advance(epoch, || issue(&shared));
            assert!(!epochs.has_passed(epoch) || seen.load(Relaxed));
            other.join().unwrap();
        });
    }
}
