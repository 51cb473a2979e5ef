//! Sets of thread pools: declared in YAML, reloaded live, with metrics and a watchdog.
//!
//! The `poolworks` crate re-exports all of this. Start at [`PoolSet`].

#![forbid(unsafe_code)]

mod config;
mod error;
mod metrics;
mod report;
mod set;
mod text;
mod ticker;
mod usage;
mod watch;
mod watchdog;

pub use config::{ConfigLoader, PoolConfig, PoolSetConfig, PoolType, Setting};
pub use error::{ConfigError, LookupError, Problem};
pub use metrics::PoolMetrics;
/// The version of prometheus-client whose registries take a [`PoolMetrics`].
pub use prometheus_client;
pub use report::Report;
pub use set::{
    Change, Changes, PoolSet, PoolSetBuilder, PoolSetCloseReport, PoolSetHandle, Unfinished,
};
