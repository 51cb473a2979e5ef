//! `ThreadPoolExecutor` and the executor traits, through the public API.

mod accounting;
mod admission;
mod awaiting;
mod batches;
mod errands;
mod handles;
mod jdk_traces;
mod rejection;
mod shutdown;
mod sizing;
mod support;
mod threads;
