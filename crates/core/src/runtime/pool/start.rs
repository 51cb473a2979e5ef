//! Starting a worker, so that a start that fails strands no task.

use std::sync::Arc;
use std::{io, mem, thread};

use super::PoolCore;
use crate::runtime::error::SettingError;
use crate::runtime::held::accepted_until;
use crate::runtime::hooks::Spawner;
use crate::runtime::worker::NewThread;
use crate::stats::RunState;
use crate::sync::Mutex;
use crate::task::Task;
use crate::thread::{ThreadName, stack};

/// Why [`PoolCore::start_worker`] started nothing.
#[derive(Debug)]
pub struct NotStarted {
    /// The first task, given back.
    pub task: Option<Task>,
    /// The system's error. `None` if the limit or the run state forbade the start.
    pub error: Option<io::Error>,
}

/// What a starter and its new thread share. Whichever learns first that the thread exists counts it.
enum Launch {
    Pending(Option<Task>),
    Counted(Option<Task>),
    Failed,
}

/// What [`PoolCore::start_workers`] did.
#[derive(Debug)]
pub struct Started {
    /// How many threads it started.
    pub count: usize,
    /// The system's error, if that is what stopped it.
    error: Option<io::Error>,
}

impl Started {
    /// Whether the system refused a thread.
    pub fn was_refused(&self) -> bool {
        self.error.is_some()
    }

    /// The outcome for a builder's `prestart`.
    ///
    /// # Errors
    ///
    /// If the system refused a thread.
    pub fn for_builder(self) -> Result<(), SettingError> {
        let rule = |error| format!("the system gave only {} threads: {error}", self.count);
        self.error.map_or(Ok(()), |error| {
            Err(SettingError::new("prestart", rule(error)))
        })
    }
}

impl PoolCore {
    /// Starts up to `most` workers without a task, as [`start_worker`](Self::start_worker) does, and
    /// calls `after_each`.
    pub fn start_workers(
        self: &Arc<Self>,
        most: usize,
        limit: usize,
        mut after_each: impl FnMut(),
    ) -> Started {
        for count in 0..most {
            if let Err(NotStarted { error, .. }) = self.start_worker(limit, None) {
                return Started { count, error };
            }
            after_each();
        }
        Started {
            count: most,
            error: None,
        }
    }

    /// Starts a worker, unless there are `limit` already. One with a `first` task starts only in a
    /// running pool, or after `shutdown` too if that is a turn (H2). One without starts at any time
    /// before termination. Hold no lock: the spawner is user code.
    ///
    /// # Errors
    ///
    /// Gives `first` back if no thread was started.
    pub fn start_worker(
        self: &Arc<Self>,
        limit: usize,
        first: Option<Task>,
    ) -> Result<(), NotStarted> {
        let mut last_id = self.starter.lock();
        let latest = first.as_ref().map_or(RunState::Stop, accepted_until);
        if !self.lifecycle.begin_start(limit, latest) {
            return Err(NotStarted {
                task: first,
                error: None,
            });
        }
        let id = *last_id + 1;
        let first = first.map(|task| self.timed(task));
        let launch = Arc::new(Mutex::new(Launch::Pending(first)));
        let shared = launch.clone();
        let spawned = self.spawn(id, self.settings.stack_size, move |thread| {
            let first = thread
                .core
                .count_thread(&mut shared.lock())
                .map(Option::take);
            if let Some(first) = first {
                thread.work(first);
            }
        });

        let mut launch = launch.lock();
        if let (Err(error), Launch::Pending(first)) = (spawned, &mut *launch) {
            let task = first.take();
            *launch = Launch::Failed;
            self.lifecycle.abort_start();
            drop((launch, last_id));
            self.try_terminate();
            return Err(NotStarted {
                task,
                error: Some(error),
            });
        }
        self.count_thread(&mut launch);
        *last_id = id;
        drop((launch, last_id));
        if self.workers() >= limit {
            self.tuning.release_launcher();
        }
        Ok(())
    }

    /// Starts a thread with the pool's settings. `life` is cloned for each attempt.
    pub(super) fn spawn(
        &self,
        id: u64,
        stack_size: Option<usize>,
        life: impl FnOnce(NewThread) + Clone + Send + 'static,
    ) -> io::Result<()> {
        let (starting, plan) = (self.threads.starting(), self.tuning.plan());
        let name = (self.thread_names).get(&self.name, self.settings.name.is_none(), id);
        let attempt = |may_use_helper| {
            let builder = builder(&name, stack_size);
            let start = |body| plan.spawn(builder, self.spawner(), may_use_helper, body);
            let (pool, core, life) = (self.pool(), self.shared(), life.clone());
            let (plan, name) = (plan.clone(), name.clone());
            starting.spawn(id, self.tuning.launcher_for_worker(), start, move || {
                name.tell_kernel();
                let is_temporary = core.tuning.arrive(&plan);
                life(NewThread {
                    pool,
                    core,
                    id,
                    is_temporary,
                });
            })
        };
        attempt(true).or_else(|error| {
            // The launcher or a helper may have been the last thread that the system had to give.
            let may_retry = error.kind() == io::ErrorKind::WouldBlock
                && match self.settings.hooks.spawner {
                    Some(_) => plan.needs_helper(),
                    None => self.tuning.release_launcher(),
                };
            if may_retry {
                attempt(false)
            } else {
                Err(error)
            }
        })
    }

    /// Counts a new thread once, and lends its first task. `None` if its start has been given up.
    fn count_thread<'a>(&self, launch: &'a mut Launch) -> Option<&'a mut Option<Task>> {
        if let Launch::Pending(first) = launch {
            *launch = Launch::Counted(mem::take(first));
            self.counters.note_pool_size(self.lifecycle.commit_start());
        }
        match launch {
            Launch::Counted(first) => Some(first),
            _ => None,
        }
    }

    /// The size of a worker's stack.
    pub(crate) fn stack_size(&self) -> usize {
        (self.settings.stack_size).unwrap_or_else(stack::default_size)
    }

    /// The user's spawner, with its panics turned into errors.
    fn spawner(&self) -> Option<Spawner> {
        let (spawner, core) = (self.settings.hooks.spawner.clone()?, self.shared());
        Some(Arc::new(move |builder, body| {
            let spawned = core.contain(|| spawner(builder, body));
            spawned.unwrap_or_else(|| Err(io::Error::other("the spawner panicked")))
        }))
    }
}

fn builder(name: &ThreadName, stack_size: Option<usize>) -> thread::Builder {
    let builder = thread::Builder::new().name(name.full.clone());
    match stack_size {
        Some(bytes) => builder.stack_size(bytes),
        None => builder,
    }
}
