//! The thief's half of an asymmetric fence.
//!
//! An owner and a thief each store, then load what the other stored, and one of them must see the
//! other's store. That takes a fence on both sides. With Linux's `membarrier` the thief makes every
//! running thread of the process execute one, so the owner needs only a compiler fence. Elsewhere
//! both sides use real fences.

use std::sync::OnceLock;

use poolworks_core::sync::LOOM;
use poolworks_core::sync::atomic::Ordering::SeqCst;
use poolworks_core::sync::atomic::fence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    Asymmetric,
    Fenced,
}

impl Barrier {
    /// The best that the system has, unless the environment says `POOLWORKS_BARRIER=fence`.
    pub fn for_process() -> Self {
        static CHOICE: OnceLock<Barrier> = OnceLock::new();
        *CHOICE.get_or_init(|| {
            let declined = std::env::var_os("POOLWORKS_BARRIER").is_some_and(|v| v == "fence");
            let usable = !LOOM && !cfg!(miri) && !declined && system::register();
            if usable {
                Self::Asymmetric
            } else {
                Self::Fenced
            }
        })
    }

    /// On `false` the call failed, and nothing may be concluded about any owner.
    #[must_use]
    pub fn heavy(self) -> bool {
        fence(SeqCst);
        self == Self::Fenced || system::fence_every_thread()
    }
}

#[cfg(target_os = "linux")]
mod system {
    use rustix::thread::{MembarrierCommand, membarrier};

    pub fn register() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok() && fence_every_thread()
    }

    pub fn fence_every_thread() -> bool {
        membarrier(MembarrierCommand::PrivateExpedited).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn register() -> bool {
        false
    }

    pub fn fence_every_thread() -> bool {
        false
    }
}
