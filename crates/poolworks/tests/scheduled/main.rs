//! Scheduled pools, as a user sees them.

mod closing;
mod ending;
mod forwarding;
mod joining;
mod model;
mod one_off;
mod overdue;
mod periodic;
mod room;
mod support;
mod threads;
