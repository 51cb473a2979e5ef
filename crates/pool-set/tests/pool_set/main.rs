//! Pool sets, from the file to the running pools.

mod bad_input;
mod fuzz;
mod loading;
mod metrics;
mod reload;
mod running;
mod shutdown;
mod support;
#[cfg(target_os = "linux")]
mod system;
mod watch;
mod watchdog;
