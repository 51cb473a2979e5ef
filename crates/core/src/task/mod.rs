//! A unit of work that waits in a pool.

mod builder;
mod canceller;
mod cell;
mod deferred;
mod error;
mod expiring;
mod handle;
mod host;
#[cfg(all(test, poolworks_loom))]
mod models;
mod queueing;
mod stage;
mod status;
mod submission;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use builder::TaskBuilder;
pub use canceller::{Cancellable, Canceller};
use cell::CellRef;
pub(crate) use cell::Claim;
pub use deferred::{AnyHandle, Deferred};
pub(crate) use error::Kind;
pub use error::TaskError;
pub use expiring::Expiring;
pub use handle::{Submitted, TaskHandle};
use host::Holder;
pub(crate) use host::Host;
pub use queueing::Queueing;
pub(crate) use status::Status;
pub(crate) use submission::RECHECK;
pub use submission::Submission;

use crate::Panic;
use crate::context::{Context, on_top};
use crate::inline_fn::InlineFn;
use crate::pool::PoolCore;
use crate::propagation::Captured;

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
    /// `None` once claimed.
    cell: Option<CellRef>,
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
    /// The right to run the task, unless its handle has claimed it first.
    #[inline]
    pub fn claim(&mut self) -> Option<Claim> {
        self.cell.take()?.into_claim()
    }
}

impl Drop for Tracked {
    #[inline]
    fn drop(&mut self) {
        if let Some(claim) = self.claim() {
            Holder::host(|holder| claim.abandon(Kind::Cancelled, holder));
        }
    }
}

impl Task {
    /// A task without a handle.
    #[inline]
    #[track_caller]
    pub(crate) fn new(closure: impl FnOnce() + Send + 'static) -> Self {
        match Captured::for_task(|| Duration::ZERO) {
            Some(context) => Self::plain(move || context.run(closure)),
            None => Self::plain(closure),
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn plain(closure: impl FnOnce() + Send + 'static) -> Self {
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
        Holder::host(|holder| self.run_with(None, holder));
    }

    /// Runs the task on top of other code, whose state and cancellation it does not see.
    pub(crate) fn run_with(self, pool: Option<&PoolCore>, host: &mut dyn Host) {
        on_top(pool, || self.run_hidden(host));
    }

    fn run_hidden(self, host: &mut dyn Host) {
        match self.body {
            Body::Plain(closure) => {
                let run = || Panic::catch(|| closure.call(()));
                let result = Context::in_task(&Status::without_handle(), host.pool(), run);
                let panicked = result.map_err(|panic| host.report(panic)).is_err();
                host.ended(panicked);
            }
            Body::Tracked(mut tracked) => match (tracked.claim(), &tracked.notes) {
                (None, _) => {}
                (Some(claim), Some(notes)) if has_expired(notes.deadline) => {
                    host.expired();
                    claim.abandon(Kind::Expired, host);
                }
                (Some(claim), _) => claim.run(host),
            },
        }
    }

    /// The name given with [`TaskBuilder::name`](crate::TaskBuilder::name).
    pub fn name(&self) -> Option<&str> {
        self.notes()?.name.as_deref()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.notes()?.deadline
    }

    #[inline]
    fn notes(&self) -> Option<&Notes> {
        match &self.body {
            Body::Plain(_) => None,
            Body::Tracked(tracked) => tracked.notes.as_deref(),
        }
    }

    /// Where the task was submitted.
    pub fn origin(&self) -> &'static Location<'static> {
        self.origin
    }

    pub(crate) fn with_origin(self, origin: &'static Location<'static>) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn annotate(self, edit: impl FnOnce(&mut Notes)) -> Self {
        let mut tracked = match self.body {
            Body::Tracked(tracked) => tracked,
            Body::Plain(closure) => Tracked {
                cell: Some(CellRef::without_handle(closure)),
                notes: None,
            },
        };
        edit(tracked.notes.get_or_insert_default());
        Self {
            body: Body::Tracked(tracked),
            origin: self.origin,
        }
    }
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
