//! Sets of thread pools: declared in YAML, reloaded live, with metrics and a watchdog.

#![forbid(unsafe_code)]

mod config;
mod error;
mod text;

pub use config::{ConfigLoader, PoolConfig, PoolSetConfig, PoolType, Setting};
pub use error::{ConfigError, Problem};
