//! Threads and CPU counts that belong to the process, and not to whichever thread asks.

use std::num::NonZero;
use std::{io, thread};

use super::scheduling::Scheduling;

/// Starts a thread with the process's nice level and CPU mask, whatever the caller's are. Every
/// thread starts here except workers, stand-ins, the launcher and short-lived helpers. A
/// thread-local's destructor may call it.
///
/// ```
/// # use poolworks_core::thread::spawn_background;
/// let builder = std::thread::Builder::new().name("pool-example".into());
/// assert_eq!(spawn_background(builder, || 7)?.join().unwrap(), 7);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If the system has no thread to give. `body` is dropped then.
pub fn spawn_background<T: Send + 'static>(
    builder: thread::Builder,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    Scheduling::of_process().spawn(builder, body)
}

/// How many CPUs the process's mask and its cgroup's quota allow, on whichever thread this is called.
///
/// ```
/// assert!(poolworks_core::thread::cpus() >= 1);
/// ```
pub fn cpus() -> usize {
    let mask = Scheduling {
        nice: None,
        ..Scheduling::of_process()
    };
    // `std` knows about quotas, but counts the mask of the thread that asks.
    mask.run(|| thread::available_parallelism().map_or(1, NonZero::get))
}
