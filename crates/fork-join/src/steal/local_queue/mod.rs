//! A *local queue*: how one thread's forked work reaches other threads.
//!
//! Work is *private* at first: join frames in a list through the owner's stack, and a scope's subtasks
//! in a vector. *Publishing* moves it to the *shared deque*, which a lock guards and from which thieves
//! take. A thief *requests* that the owner publish, and if it gets no answer *forces*: it publishes the
//! work itself. The queue's [`Mode`] says how far that has got.
//!
//! ```text
//! Private --thief requests--> Requested --owner finds nothing, or thief forces--> PublishOnPush
//!    ^--- owner publishes and announces ---'-------------------------------------------'
//! ```
//!
//! - FL1. After each push or pop the owner compares the frame's address with `steal_request`, and takes
//!   the lock if it is not below. That word is `REQUESTED` (zero) or the address of the newest
//!   published frame, so a published frame is always popped under the lock. On a stack that grows down,
//!   newer frames pass the test; on any other they would only be slow.
//! - FL2. A thief sets `steal_request` to `REQUESTED` under the lock. Only the owner sets anything
//!   else, also under the lock, where it learns of all that thieves have done.
//! - FL3. The owner stores `newest` or `busy`, fences, and loads `steal_request`. A thief that forces
//!   stores `steal_request`, issues a process-wide barrier, and loads `newest` and `busy`. So the thief
//!   sees the owner's store, or the owner sees `REQUESTED` and stops at the lock. Holding the lock, the
//!   thief may thus walk the frames from `newest`, which the owner cannot leave, and if `busy` is clear
//!   take the subtasks.
//! - FL4. `PublishOnPush` means that nothing is private, and that the owner will publish what it pushes
//!   next. A queue becomes `Private` only with a [`Notification`]. So a thread may sleep once it has
//!   registered for notifications, and then seen every queue in `PublishOnPush` and without offers.
//! - FL5. Under `Barrier::Fenced` the thread-local `steal_request` stays `REQUESTED`, which keeps the
//!   inlined code the same. The slow path then issues a real fence and tests the queue's own copy.
//! - FL6. Under `Barrier::FencedPop` FL3 does not hold for a push. That is safe, since a frame that the
//!   thief misses only stays private. But the owner may have missed the request too, so a thief sets
//!   `PublishOnPush` only if it forces again after `STORE_DELAY`, when that push has become visible.
//!
//! Loom runs those two kinds of barrier, since it cannot model a process-wide one.
#![allow(unsafe_code)]

#[cfg(all(test, poolworks_loom))]
mod models;
mod owner;
mod state;
mod thief;

pub(crate) use owner::OwnQueue;
pub(crate) use state::{Extent, LocalQueue, Mode, Notification, Request};
pub(crate) use thief::IfLocked;
