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

use std::sync::{Arc, Weak};

use crate::context::{awaited_by, with_worker};
use crate::sync::{self, Mutex};

/// A request to a worker, which lapses when this is dropped.
#[derive(Debug)]
pub struct Errand {
    _request: Arc<Request>,
}

struct Request {
    awaited_by: Vec<usize>,
    run: Box<dyn Fn() + Send + Sync>,
}

impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.awaited_by.fmt(f)
    }
}

/// One worker's errands.
#[derive(Debug)]
pub(crate) struct Errands {
    posted: Mutex<Vec<Weak<Request>>>,
    worker: sync::Thread,
}

impl Errands {
    pub fn for_current_thread() -> Self {
        Self {
            posted: Mutex::default(),
            worker: sync::current_thread(),
        }
    }

    pub fn post(&self, run: impl Fn() + Send + Sync + 'static) -> Errand {
        let request = Arc::new(Request {
            awaited_by: awaited_by(),
            run: Box::new(run),
        });
        let mut posted = self.posted.lock();
        posted.retain(|request| request.strong_count() > 0);
        posted.push(Arc::downgrade(&request));
        drop(posted);
        self.worker.unpark();
        Errand { _request: request }
    }

    fn find(&self, wait: usize, remove: bool) -> Option<Arc<Request>> {
        let mut posted = self.posted.lock();
        let is_due = |request: &Arc<Request>| request.awaited_by.contains(&wait);
        let mut live = posted.iter().map(Weak::upgrade).enumerate();
        let (index, request) = live.find(|(_, request)| request.as_ref().is_some_and(is_due))?;
        if remove {
            posted.remove(index);
        }
        request
    }
}

fn find(wait: usize, remove: bool) -> Option<Arc<Request>> {
    with_worker(|worker| worker?.errands.as_ref()?.find(wait, remove))
}

/// Takes an errand of the calling worker that must end before the wait with this address can.
pub fn take(wait: usize) -> Option<impl FnOnce()> {
    find(wait, true).map(|request| move || (request.run)())
}

/// Whether [`take`] would give an errand.
pub fn is_posted(wait: usize) -> bool {
    find(wait, false).is_some()
}
