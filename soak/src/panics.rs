//! Planned panics, each of which must reach a joiner or a panic handler (guarantee 3).

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use poolworks::Panic;

use crate::resources::Token;

static RECEIVED: AtomicU64 = AtomicU64::new(0);

struct Planned {
    source: &'static str,
    was_received: bool,
    _token: Token,
}

impl Drop for Planned {
    fn drop(&mut self) {
        assert!(self.was_received, "a panic in {} was lost", self.source);
    }
}

pub fn throw(source: &'static str) -> ! {
    resume_unwind(Box::new(Planned {
        source,
        was_received: false,
        _token: Token::new(0),
    }))
}

/// Every pool's panic handler, and where joiners take the panics that they get.
pub fn handle(panic: Panic) {
    let text = panic.to_string();
    let Ok(mut planned) = panic.into_payload().downcast::<Planned>() else {
        panic!("a panic that no job threw: {text}");
    };
    planned.was_received = true;
    RECEIVED.fetch_add(1, Relaxed);
}

/// Runs `body` and receives its panic.
pub fn contain(body: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
        handle(payload.into());
    }
}

pub fn received() -> u64 {
    RECEIVED.load(Relaxed)
}
