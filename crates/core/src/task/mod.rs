//! A unit of work: its closure, its states, its cancellation and the context that it runs in.
//!
//! This layer knows a pool only as a [`Supervisor`].

pub(crate) mod cancel;
mod cell;
mod context;
mod error;
mod expiring;
mod help_requests;
mod host;
#[cfg(all(test, poolworks_loom))]
mod models;
mod queueing;
mod stage;
mod status;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use cancel::{Cancelled, is_cancelled, sleep};
pub(crate) use cell::{Cancel, CellRef, Claim, JoinRef};
pub use context::Context;
pub(crate) use context::on_top;
pub use context::propagation::{self, Captured};
pub(crate) use error::Kind;
pub use error::TaskError;
pub use expiring::Expiring;
pub use help_requests::HelpRequest;
pub(crate) use help_requests::HelpRequests;
pub use host::Supervisor;
pub(crate) use host::{Holder, Host};
pub use queueing::Queueing;
pub(crate) use status::Status;

use crate::sync::{InlineFn, Panic};

/// Work that has not started, as given back by a refusal or by `shutdown_now`.
///
/// Dropping it resolves its handle, if it has one, as cancelled.
///
/// ```
/// use poolworks::prelude::*;
///
/// let pool = Executors::new_fixed_thread_pool(1);
/// pool.shutdown();
/// let task: Task = pool.task().name("late").execute(|| println!("ran")).unwrap_err().into_task();
/// assert_eq!(task.name(), Some("late"));
/// task.run();
/// ```
pub struct Task {
    pub(crate) body: Body,
    pub(crate) origin: &'static Location<'static>,
}

/// The origin that marks a [turn](Task::turn). A flag would make every task larger.
static TURN: &Location<'static> = Location::caller();

pub(crate) enum Body {
    /// No handle and no metadata, and so no allocation for a small closure.
    Plain(InlineFn<'static, (), 3>),
    Tracked(Tracked),
}

pub(crate) struct Tracked {
    /// `None` once claimed.
    cell: Option<CellRef>,
    pub metadata: Option<Box<Metadata>>,
}

/// The options of a task. They are boxed, since most tasks have none.
#[derive(Clone, Default)]
pub(crate) struct Metadata {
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

    /// A queue entry that stands for the next task of a `Keyed`, and gets its keys a worker.
    #[inline]
    pub(crate) fn turn(closure: impl FnOnce() + Send + 'static) -> Self {
        Self::plain(closure).with_origin(TURN)
    }

    /// Whether this is such an entry.
    #[inline(always)]
    pub(crate) fn is_turn(&self) -> bool {
        std::ptr::eq(self.origin, TURN)
    }

    /// A task whose closure is in `cell`.
    #[inline(always)]
    pub(crate) fn of_cell(cell: CellRef, origin: &'static Location<'static>) -> Self {
        let (cell, metadata) = (Some(cell), None);
        let body = Body::Tracked(Tracked { cell, metadata });
        Self { body, origin }
    }

    /// A task that does nothing, to take the place of one that has been moved out.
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
    pub(crate) fn run_with(self, pool: Option<&dyn Supervisor>, host: &mut dyn Host) {
        on_top(pool, || self.run_hidden(host));
    }

    fn run_hidden(self, host: &mut dyn Host) {
        let is_turn = self.is_turn();
        match self.body {
            Body::Plain(closure) if is_turn => closure.call(()),
            Body::Plain(closure) => {
                let run = || Panic::catch(|| closure.call(()));
                let result = Context::in_task(&Status::without_handle(), host.pool(), run);
                let panicked = result.map_err(|panic| host.report(panic)).is_err();
                host.ended(panicked);
            }
            Body::Tracked(mut tracked) => match (tracked.claim(), &tracked.metadata) {
                (None, _) => {}
                (Some(claim), Some(metadata)) if has_expired(metadata.deadline) => {
                    host.expired();
                    claim.abandon(Kind::Expired, host);
                }
                (Some(claim), metadata) => {
                    claim.run(metadata.as_ref().and_then(|it| it.name.as_ref()), host)
                }
            },
        }
    }

    /// The name given with [`TaskBuilder::name`](crate::TaskBuilder::name).
    pub fn name(&self) -> Option<&str> {
        self.metadata()?.name.as_deref()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.metadata()?.deadline
    }

    #[inline]
    fn metadata(&self) -> Option<&Metadata> {
        match &self.body {
            Body::Plain(_) => None,
            Body::Tracked(tracked) => tracked.metadata.as_deref(),
        }
    }

    /// Where the task was submitted.
    pub fn origin(&self) -> &'static Location<'static> {
        self.origin
    }

    pub(crate) fn with_origin(self, origin: &'static Location<'static>) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn annotate(self, edit: impl FnOnce(&mut Metadata)) -> Self {
        let mut tracked = match self.body {
            Body::Tracked(tracked) => tracked,
            Body::Plain(closure) => Tracked {
                cell: Some(CellRef::without_handle(closure)),
                metadata: None,
            },
        };
        edit(tracked.metadata.get_or_insert_default());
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
