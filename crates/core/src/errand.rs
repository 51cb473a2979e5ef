//! Tasks that a worker runs for the work that it has forked.
//!
//! A worker that joins a queued task of its own pool runs it (guarantee 4). If the join is in forked
//! work that another thread has stolen, that thread may not run the task, and the worker waits for
//! that thread: a pool with no other worker would hang. So the thief posts an errand, and the worker
//! runs it once it waits for the stolen work.
//!
//! - R1. An errand is posted and the worker is then unparked. The worker looks for errands before it
//!   parks, with no other park in between.
//! - R2. An errand names the fork-join waits that cannot end before it has, by addresses that stay in
//!   use while its poster keeps it.
//! - R3. Forked work can also join a `Forked` that it did not fork. It posts that as a *detour*,
//!   under the same rules, and the worker follows detours to find its errands.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use crate::context::{Context, with_worker};
use crate::park::Unparker;
use crate::sync::Mutex;

/// A request to a worker, which lapses when this is dropped.
#[derive(Debug)]
pub struct Errand {
    _request: Arc<Request>,
}

#[derive(Debug)]
struct Request {
    awaited_by: Vec<usize>,
    needs: Need,
}

enum Need {
    Task(Box<dyn Fn() + Send + Sync>),
    Detour(usize),
}

impl fmt::Debug for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Need").finish_non_exhaustive()
    }
}

/// One worker's errands.
#[derive(Debug)]
pub(crate) struct Errands {
    posted: Mutex<Vec<Weak<Request>>>,
    worker: Unparker,
    /// How many waits for the worker's own pool it and its forked work are in. See `room`.
    pub waits: AtomicUsize,
}

impl Errands {
    pub fn for_current_thread() -> Self {
        Self {
            posted: Mutex::default(),
            worker: Unparker::current(),
            waits: AtomicUsize::new(0),
        }
    }

    pub fn post_task(&self, run: impl Fn() + Send + Sync + 'static) -> Errand {
        self.post(Need::Task(Box::new(run)))
    }

    fn post(&self, needs: Need) -> Errand {
        let awaited_by = Context::awaited_by();
        let request = Arc::new(Request { awaited_by, needs });
        let mut posted = self.posted.lock();
        posted.retain(|request| request.strong_count() > 0);
        posted.push(Arc::downgrade(&request));
        drop(posted);
        self.worker.unpark();
        Errand { _request: request }
    }

    /// A task that must end before `wait` can.
    fn find(&self, wait: usize) -> Option<Arc<Request>> {
        let mut unseen: Vec<_> = self
            .posted
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let (mut next, mut detours) = (Some(wait), Vec::new());
        while let Some(wait) = next {
            for request in unseen.extract_if(.., |request| request.awaited_by.contains(&wait)) {
                match request.needs {
                    Need::Task(_) => return Some(request),
                    Need::Detour(further) => detours.push(further),
                }
            }
            next = detours.pop();
        }
        None
    }

    fn remove(&self, request: &Arc<Request>) {
        let mut posted = self.posted.lock();
        posted.retain(|other| other.as_ptr() != Arc::as_ptr(request));
    }
}

/// Posts a detour (R3), if the calling code holds up a worker on another thread.
#[must_use]
pub fn detour(wait: usize) -> Option<Errand> {
    let is_own = |errands: &Errands| with_own(|own| Some(std::ptr::eq(own, errands))) == Some(true);
    Context::with_errands(|errands| (!is_own(errands)).then(|| errands.post(Need::Detour(wait))))?
}

fn with_own<R>(read: impl FnOnce(&Errands) -> Option<R>) -> Option<R> {
    with_worker(|worker| read(worker?.errands.as_ref()?))
}

/// Takes an errand of the calling worker that must end before the wait with this address can.
pub fn take(wait: usize) -> Option<impl FnOnce()> {
    let request = with_own(|own| own.find(wait).inspect(|request| own.remove(request)))?;
    Some(move || {
        if let Need::Task(run) = &request.needs {
            run();
        }
    })
}

/// Whether [`take`] would give an errand.
pub fn is_posted(wait: usize) -> bool {
    with_own(|own| own.find(wait)).is_some()
}
