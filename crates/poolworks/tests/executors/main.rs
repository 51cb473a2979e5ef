//! `ThreadPoolExecutor` and the executor traits, through the public API.

mod jdk_traces;
