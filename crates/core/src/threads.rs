//! Starting a pool's threads, and knowing when each has really exited (guarantee 8).

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::{io, mem, ptr, thread};

use crate::const_thread_local;
use crate::hooks::{Spawner, ThreadBody};
use crate::notifier::Notifier;
use crate::sync::{JoinHandle, Mutex};

const_thread_local! {
    /// The address of the `Threads` that this thread belongs to. Thread-local destructors see it.
    static HOME: Cell<usize> = Cell::new(0);
}

#[derive(Debug, Default)]
pub(crate) struct Threads {
    roll: Mutex<Roll>,
    /// Held while joining at the end, so that a second waiter does not return before the first.
    launcher: Mutex<Option<thread::JoinHandle<()>>>,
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
}

impl Drop for Presence {
    fn drop(&mut self) {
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
    pub fn new(launcher: Option<thread::JoinHandle<()>>) -> Arc<Self> {
        Arc::new(Self {
            launcher: Mutex::new(launcher),
            ..Self::default()
        })
    }

    fn presence(self: &Arc<Self>) -> Presence {
        self.roll.lock().present += 1;
        Presence {
            threads: self.clone(),
            id: None,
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
        let mut launcher = self.launcher.lock();
        self.reap();
        launcher.take().map(thread::JoinHandle::join);
    }
}

impl Starting {
    pub fn spawn(
        self,
        id: u64,
        builder: thread::Builder,
        spawner: Option<Spawner>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let threads = &self.0.threads;
        let mut presence = threads.presence();
        let handle = spawn(
            builder,
            spawner,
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
    builder: thread::Builder,
    spawner: Option<Spawner>,
    body: ThreadBody,
) -> io::Result<JoinHandle<()>> {
    crate::tuning::untuned(move || match spawner {
        Some(spawner) => spawner(builder, body),
        None => builder.spawn(body),
    })
}

#[cfg(poolworks_loom)]
fn spawn(_: thread::Builder, _: Option<Spawner>, body: ThreadBody) -> io::Result<JoinHandle<()>> {
    Ok(crate::sync::spawn(body))
}
