//! Starting threads, and knowing when each of a pool's has really exited (guarantee 8).

use std::cell::Cell;
use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::{io, mem, ptr, thread};

use crate::const_thread_local;
use crate::hooks::ThreadBody;
use crate::notifier::Notifier;
use crate::sync::{JoinHandle, Mutex};
use crate::tuning::{Launcher, Scheduling};

/// Starts a thread with the process's nice level and CPU mask, whatever the caller's are. Every
/// thread that is not a worker starts here. A thread-local's destructor may call it.
///
/// ```
/// # use poolworks_core::threads::spawn_background;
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
/// assert!(poolworks_core::threads::cpus() >= 1);
/// ```
pub fn cpus() -> usize {
    let mask = Scheduling {
        nice: None,
        ..Scheduling::of_process()
    };
    // `std` knows about quotas, but counts the mask of the thread that asks.
    mask.run(|| thread::available_parallelism().map_or(1, NonZero::get))
}

const_thread_local! {
    /// The address of the `Threads` that this thread belongs to. Thread-local destructors see it.
    static HOME: Cell<usize> = Cell::new(0);
}

#[derive(Debug, Default)]
pub(crate) struct Threads {
    roll: Mutex<Roll>,
    /// Held while joining at the end, so that a second waiter does not return before the first.
    joining: Mutex<()>,
    /// Notified when the pool terminates and when its last thread leaves.
    pub ended: Notifier,
}

#[derive(Debug, Default)]
struct Roll {
    /// The number of `Presence` values.
    present: usize,
    unjoined: HashMap<u64, JoinHandle<()>>,
    /// Threads that have nothing left to run, so that joining them is quick.
    left: Vec<u64>,
}

/// Holds back `await_termination` while a thread is being started or has code left to run.
struct Presence {
    threads: Arc<Threads>,
    id: Option<u64>,
    /// For the destructors of the thread's thread-locals, which may start threads.
    launcher: Option<Arc<Launcher>>,
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.launcher = None;
        let mut roll = self.threads.roll.lock();
        roll.left.extend(self.id);
        roll.present -= 1;
        if roll.present == 0 {
            drop(roll);
            self.threads.ended.notify_all();
        }
    }
}

/// Keeps `spawn`'s caller on the roll. See [`Threads::starting`].
pub(crate) struct Starting(Presence);

impl Threads {
    fn presence(self: &Arc<Self>) -> Presence {
        self.roll.lock().present += 1;
        Presence {
            threads: self.clone(),
            id: None,
            launcher: None,
        }
    }

    /// Call this while the pool cannot yet terminate.
    pub fn starting(self: &Arc<Self>) -> Starting {
        Starting(self.presence())
    }

    /// Joins the threads that have left, so that a pool whose threads come and go keeps no list.
    fn reap(&self) {
        let mut roll = self.roll.lock();
        let mut handles = Vec::new();
        for id in mem::take(&mut roll.left) {
            match roll.unjoined.remove(&id) {
                Some(handle) => handles.push(handle),
                None => roll.left.push(id), // Its starter has yet to store the handle.
            }
        }
        drop(roll);
        handles.into_iter().for_each(|handle| drop(handle.join()));
    }

    pub fn has_current(&self) -> bool {
        HOME.with(Cell::get) == ptr::from_ref(self).addr()
    }

    pub fn have_all_left(&self) -> bool {
        self.roll.lock().present == 0
    }

    /// Waits out the last instructions of threads that have all left a terminated pool.
    pub fn join_all(&self) {
        let _joining = self.joining.lock();
        self.reap();
    }
}

impl Starting {
    /// Has `start` start thread `id`, which holds `launcher` until it exits.
    pub fn spawn(
        &self,
        id: u64,
        launcher: Option<Arc<Launcher>>,
        start: impl FnOnce(ThreadBody) -> io::Result<thread::JoinHandle<()>>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let threads = &self.0.threads;
        let mut presence = threads.presence();
        presence.launcher = launcher;
        let handle = spawn(
            start,
            Box::new(move || {
                presence.id = Some(id);
                let threads = presence.threads.clone();
                HOME.with(|home| home.set(Arc::as_ptr(&threads).addr()));
                let _guard = keep_until_exit(presence);
                body();
                threads.reap();
            }),
        )?;
        threads.roll.lock().unjoined.insert(id, handle);
        Ok(())
    }
}

/// Thread-local destructors run newest first, so this one runs after the user's. That only keeps
/// a timed wait punctual: the join that follows is what guarantees the exit.
fn keep_until_exit(presence: Presence) -> Option<Presence> {
    thread_local! { static PRESENCE: Cell<Option<Presence>> = const { Cell::new(None) }; }
    if crate::sync::LOOM {
        Some(presence)
    } else {
        PRESENCE.replace(Some(presence))
    }
}

#[cfg(not(poolworks_loom))]
fn spawn(
    start: impl FnOnce(ThreadBody) -> io::Result<JoinHandle<()>>,
    body: ThreadBody,
) -> io::Result<JoinHandle<()>> {
    start(body)
}

#[cfg(poolworks_loom)]
fn spawn<Start>(_: Start, body: ThreadBody) -> io::Result<JoinHandle<()>> {
    Ok(crate::sync::spawn(body))
}
