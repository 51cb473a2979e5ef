//! Scheduled pools, as a user sees them.

mod ending;
mod forwarding;
mod joining;
mod model;
mod one_off;
mod periodic;
mod support;
mod threads;
