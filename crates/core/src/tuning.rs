//! Nice levels and CPU affinity.
//!
//! A new thread inherits both from the thread that starts it, and cannot take a nice level back
//! without privileges. Pools start threads on demand, so a niced worker that submits to another
//! pool would pass its level on. Each tuned pool therefore keeps one untuned thread, its launcher,
//! and its workers start threads through that.

use std::cell::OnceCell;
use std::io;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use crate::SettingError;
use crate::settings::Settings;

type Errand = Box<dyn FnOnce() + Send>;

thread_local! { static LAUNCHER: OnceCell<Sender<Option<Errand>>> = const { OnceCell::new() }; }

#[derive(Debug)]
pub(crate) struct Tuning {
    nice: Option<i32>,
    affinity: Option<Vec<usize>>,
    /// `None` ends the launcher.
    errands: Sender<Option<Errand>>,
}

impl Tuning {
    /// Checks that the system allows the settings, and starts the launcher if any is set.
    pub fn new(settings: &Settings) -> Result<Option<(Self, JoinHandle<()>)>, SettingError> {
        let (nice, affinity) = (settings.nice, settings.affinity.clone());
        if !cfg!(target_os = "linux") || nice.is_none() && affinity.is_none() {
            return Ok(None);
        }
        let setting = if nice.is_some() { "nice" } else { "affinity" };
        let no_thread = |error| SettingError::new(setting, format!("needs a thread: {error}"));

        let cpus = affinity.clone();
        let trial = move || thread::Builder::new().spawn(move || tune(nice, cpus.as_deref()));
        untuned(trial)
            .map_err(no_thread)?
            .join()
            .expect("tuning does not panic")?;

        let (errands, inbox) = channel::<Option<Errand>>();
        let serve = move || {
            inbox
                .iter()
                .map_while(|errand| errand)
                .for_each(|errand| errand())
        };
        let launch = || {
            thread::Builder::new()
                .name("pool-launcher".into())
                .spawn(serve)
        };
        Ok(Some((
            Self {
                nice,
                affinity,
                errands,
            },
            untuned(launch).map_err(no_thread)?,
        )))
    }

    /// Tunes the calling worker.
    pub fn apply(&self) {
        LAUNCHER.with(|launcher| drop(launcher.set(self.errands.clone())));
        // The trial passed. If the system has changed since, an untuned worker beats none.
        let _ = tune(self.nice, self.affinity.as_deref());
    }

    pub fn end_launcher(&self) {
        let _ = self.errands.send(None);
    }
}

/// Runs `spawn` on a thread that no pool has tuned.
pub(crate) fn untuned<T: Send + 'static>(
    spawn: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let Ok(Some(launcher)) = LAUNCHER.try_with(|launcher| launcher.get().cloned()) else {
        return spawn();
    };
    let (reply, result) = channel();
    let _ = launcher.send(Some(Box::new(move || drop(reply.send(spawn())))));
    result
        .recv()
        .map_err(|_| io::Error::other("the calling thread's pool has terminated"))?
}

#[cfg(target_os = "linux")]
fn tune(nice: Option<i32>, affinity: Option<&[usize]>) -> Result<(), SettingError> {
    use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

    if let Some(nice) = nice {
        // On Linux, a thread id names one thread here, not its process.
        rustix::process::setpriority_process(Some(gettid()), nice).map_err(|error| {
            SettingError::new(
                "nice",
                format!("this process may not use level {nice}: {error}"),
            )
        })?;
    }
    let Some(cpus) = affinity else { return Ok(()) };
    let mut wanted = CpuSet::new();
    cpus.iter()
        .filter(|&&cpu| cpu < CpuSet::MAX_CPU)
        .for_each(|&cpu| wanted.set(cpu));
    // The kernel silently leaves out CPUs that the process may not use, so read the mask back.
    let granted = sched_setaffinity(None, &wanted).and_then(|()| sched_getaffinity(None));
    let is_granted = |cpu| cpu < CpuSet::MAX_CPU && granted.is_ok_and(|set| set.is_set(cpu));
    match cpus.iter().find(|&&cpu| !is_granted(cpu)) {
        Some(cpu) => Err(SettingError::new(
            "affinity",
            format!("this process has no CPU {cpu}"),
        )),
        None => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn tune(_: Option<i32>, _: Option<&[usize]>) -> Result<(), SettingError> {
    Ok(())
}
