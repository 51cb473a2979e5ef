//! A unit of work that waits in a pool.

mod cell;
mod deferred;
mod error;
mod handle;
mod status;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use cell::{Host, Runnable};
pub use deferred::{AnyHandle, Deferred};
pub(crate) use error::Kind;
pub use error::TaskError;
pub use handle::{Canceller, TaskHandle};
pub(crate) use status::{Claim, Status};

use crate::Panic;
use crate::inline_fn::InlineFn;
use crate::pool::PoolCore;

/// Work that has not started, as given back by a refusal or by `shutdown_now`.
///
/// Dropping it resolves its handle, if it has one, as cancelled.
pub struct Task {
    pub(crate) body: Body,
    pub(crate) origin: &'static Location<'static>,
}

pub(crate) enum Body {
    /// No handle and no notes, and so no allocation for a small closure.
    Plain(InlineFn<'static, (), 3>),
    Tracked(Tracked),
}

pub(crate) struct Tracked {
    /// `None` once taken, which spares `drop` an atomic operation.
    cell: Option<Arc<dyn Runnable>>,
    pub notes: Option<Box<Notes>>,
}

/// What few tasks carry.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub name: Option<Arc<str>>,
    pub deadline: Option<Instant>,
    /// When the task was queued, and how many tasks its timings stand for.
    pub sample: Option<(Instant, u32)>,
}

impl Tracked {
    /// The cell and the right to run it, unless its handle has claimed it first.
    pub fn claim(&mut self) -> Option<(Arc<dyn Runnable>, Claim)> {
        let cell = self.cell.take()?;
        cell.status().claim().map(|claim| (cell, claim))
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        if let Some((cell, claim)) = self.claim() {
            Caller::host(|caller| cell.abandon(claim, Kind::Cancelled, caller));
        }
    }
}

/// The host of a task that its holder runs or drops: a panic with no handle to go to is theirs.
struct Caller(Option<Panic>);

impl Caller {
    fn host(body: impl FnOnce(&mut Self)) {
        let mut caller = Self(None);
        body(&mut caller);
        match caller.0 {
            Some(panic) if std::thread::panicking() => panic.dispose(),
            Some(panic) => panic.resume(),
            None => {}
        }
    }
}

impl Host for Caller {
    fn pool(&self) -> Option<&PoolCore> {
        None
    }

    fn report(&mut self, panic: Panic) {
        self.0 = Some(panic);
    }
}

impl Task {
    /// A task without a handle.
    #[doc(hidden)]
    #[inline]
    #[track_caller]
    pub fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        #[cfg(feature = "tracing")]
        if let Some(span) = current_span() {
            return Self::plain(move || span.in_scope(closure));
        }
        Self::plain(closure)
    }

    #[inline]
    #[track_caller]
    fn plain(closure: impl FnOnce() + Send + 'static) -> Self {
        Self {
            body: Body::Plain(InlineFn::new(move |()| closure())),
            origin: Location::caller(),
        }
    }

    /// A task that does nothing, to stand in for one that has been moved out.
    pub(crate) fn shell() -> Self {
        Self {
            body: Body::Plain(InlineFn::spent()),
            origin: Location::caller(),
        }
    }

    /// Runs the task on the calling thread, unless it has been cancelled or has expired.
    ///
    /// A panic goes to the task's handle. If there is none, it unwinds from here.
    pub fn run(self) {
        Caller::host(|caller| self.run_with(caller));
    }

    pub(crate) fn run_with(self, host: &mut dyn Host) {
        match self.body {
            Body::Plain(closure) => {
                let result = Panic::catch(|| closure.call(()));
                let panicked = result.map_err(|panic| host.report(panic)).is_err();
                host.ended(panicked);
            }
            Body::Tracked(mut tracked) => match (tracked.claim(), &tracked.notes) {
                (None, _) => {}
                (Some((cell, claim)), Some(notes)) if has_expired(notes.deadline) => {
                    host.expired();
                    cell.abandon(claim, Kind::Expired, host);
                }
                (Some((cell, claim)), _) => cell.run(claim, host),
            },
        }
    }

    /// The name given with [`TaskBuilder::name`](crate::TaskBuilder::name).
    pub fn name(&self) -> Option<&str> {
        match &self.body {
            Body::Plain(_) => None,
            Body::Tracked(tracked) => tracked.notes.as_ref()?.name.as_deref(),
        }
    }

    /// Where the task was submitted.
    pub fn origin(&self) -> &'static Location<'static> {
        self.origin
    }

    pub(crate) fn with_origin(self, origin: &'static Location<'static>) -> Self {
        Self { origin, ..self }
    }

    /// If the task is being timed, dates its wait from `earlier` before it was marked.
    #[doc(hidden)]
    pub fn backdate(&mut self, earlier: std::time::Duration) {
        if let Body::Tracked(tracked) = &mut self.body
            && let Some((queued, _)) = tracked.notes.as_mut().and_then(|n| n.sample.as_mut())
        {
            *queued = queued.checked_sub(earlier).unwrap_or(*queued);
        }
    }

    pub(crate) fn annotate(self, edit: impl FnOnce(&mut Notes)) -> Self {
        let mut tracked = match self.body {
            Body::Tracked(tracked) => tracked,
            Body::Plain(closure) => {
                let cell = cell::Cell::new(move || closure.call(()));
                Caller::host(|caller| cell::Joinable::detach(&*cell, caller));
                Tracked {
                    cell: Some(cell),
                    notes: None,
                }
            }
        };
        edit(tracked.notes.get_or_insert_default());
        Self {
            body: Body::Tracked(tracked),
            origin: self.origin,
        }
    }

    #[inline]
    fn status(&self) -> Option<&Status> {
        match &self.body {
            Body::Plain(_) => None,
            Body::Tracked(tracked) => tracked.cell.as_deref().map(Runnable::status),
        }
    }

    /// Whether a handle may withdraw the task from a queue.
    #[doc(hidden)]
    #[inline]
    pub fn has_handle(&self) -> bool {
        self.status().is_some_and(|status| !status.is_detached())
    }

    /// Marks the task as counted in a queue. If its handle claims it from now on, the pool hears of
    /// it through [`Pool::withdraw`](crate::pool::Pool::withdraw).
    #[doc(hidden)]
    #[inline]
    pub fn enqueue(&self) {
        self.status().inspect(|status| status.enqueue());
    }

    /// Undoes `enqueue`. Returns `false` for a tombstone, whose handle has withdrawn it.
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub fn dequeue(&self) -> bool {
        self.status().is_none_or(Status::dequeue)
    }

    /// Marks a task that its pool counts as returned or rejected while its handle lives on. Returns
    /// `false` if the handle has just claimed it.
    #[doc(hidden)]
    pub fn give_back(&self) -> bool {
        self.status().is_none_or(Status::give_back)
    }

    /// Whether this queue entry is dead. Dropping it runs no user code.
    #[doc(hidden)]
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.status().is_some_and(Status::is_claimed)
    }
}

#[cfg(feature = "tracing")]
#[inline]
fn current_span() -> Option<tracing::Span> {
    Some(tracing::Span::current()).filter(|span| !span.is_none())
}

pub(crate) fn has_expired(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("name", &self.name())
            .field("origin", &format_args!("{}", self.origin))
            .finish_non_exhaustive()
    }
}

const _: () = assert!(size_of::<Task>() == 5 * size_of::<usize>());
