//! Tasks that a worker runs for the work that it has forked.
//!
//! A worker that joins a queued task of its own pool runs it (guarantee 4). If the join is in forked
//! work that another thread has stolen, that thread may not run the task, and the worker waits for
//! that thread: a pool with no other worker would hang. So the thief posts a *help request*, and the
//! worker runs the task once it waits for the stolen work.
//!
//! - R1. A request is posted and the worker is then unparked. The worker looks for requests before
//!   it parks, with no other park in between.
//! - R2. A request names the fork-join waits that cannot end before its task has, by addresses that
//!   stay in use while its poster keeps it.
//! - R3. Forked work can also join a `Forked` that it did not fork. It posts that as a *wait edge*,
//!   under the same rules, and the worker follows the edges to find its requests.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use crate::sync::{Mutex, Unparker};

/// A request to a worker, which lapses when this is dropped.
#[derive(Debug)]
pub struct HelpRequest {
    _request: Arc<Request>,
}

#[derive(Debug)]
struct Request {
    awaited_by: Vec<usize>,
    needs: Need,
}

enum Need {
    Task(Box<dyn Fn() + Send + Sync>),
    WaitEdge(usize),
}

impl fmt::Debug for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Need").finish_non_exhaustive()
    }
}

/// One worker's help requests.
#[derive(Debug)]
pub(crate) struct HelpRequests {
    posted: Mutex<Vec<Weak<Request>>>,
    worker: Unparker,
    /// How many waits for the worker's own pool it and its forked work are in. See `capacity`.
    pub waits: AtomicUsize,
}

impl HelpRequests {
    pub fn for_current_thread() -> Self {
        Self {
            posted: Mutex::default(),
            worker: Unparker::current(),
            waits: AtomicUsize::new(0),
        }
    }

    /// Asks the worker to call `run`, which the waits `awaited_by` need.
    pub fn post_task(
        &self,
        awaited_by: Vec<usize>,
        run: impl Fn() + Send + Sync + 'static,
    ) -> HelpRequest {
        self.post(awaited_by, Need::Task(Box::new(run)))
    }

    /// Tells the worker that the waits `awaited_by` cannot end before `wait` has (R3).
    pub fn post_wait_edge(&self, awaited_by: Vec<usize>, wait: usize) -> HelpRequest {
        self.post(awaited_by, Need::WaitEdge(wait))
    }

    fn post(&self, awaited_by: Vec<usize>, needs: Need) -> HelpRequest {
        let request = Arc::new(Request { awaited_by, needs });
        let mut posted = self.posted.lock();
        posted.retain(|request| request.strong_count() > 0);
        posted.push(Arc::downgrade(&request));
        drop(posted);
        self.worker.unpark();
        HelpRequest { _request: request }
    }

    /// A task that must end before `wait` can.
    fn find(&self, wait: usize) -> Option<Arc<Request>> {
        let mut unseen: Vec<_> = self
            .posted
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let (mut next, mut edges) = (Some(wait), Vec::new());
        while let Some(wait) = next {
            for request in unseen.extract_if(.., |request| request.awaited_by.contains(&wait)) {
                match request.needs {
                    Need::Task(_) => return Some(request),
                    Need::WaitEdge(further) => edges.push(further),
                }
            }
            next = edges.pop();
        }
        None
    }

    /// Whether [`take`](Self::take) would give a task.
    pub fn has_task_for(&self, wait: usize) -> bool {
        self.find(wait).is_some()
    }

    /// Takes a task that must end before the wait with this address can.
    pub fn take(&self, wait: usize) -> Option<impl FnOnce() + use<>> {
        let request = self.find(wait)?;
        (self.posted.lock()).retain(|other| other.as_ptr() != Arc::as_ptr(&request));
        Some(move || {
            if let Need::Task(run) = &request.needs {
                run();
            }
        })
    }
}
