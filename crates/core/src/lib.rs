//! The worker core that every poolworks pool shares. Depend on `poolworks`, not on this crate.
//!
//! The items at the root are those that `poolworks` re-exports. The modules serve the other
//! poolworks crates and can change in any release. A kind of pool implements [`pool::Pool`], which
//! says where a worker finds its next task, and gets the rest from [`pool::PoolCore`].

pub mod close;
pub mod context;
pub mod errand;
pub mod idle;
pub mod inline_fn;
pub mod nesting;
pub mod notifier;
pub mod ownership;
pub mod park;
pub mod pool;
pub mod propagation;
pub mod queue;
pub mod room;
pub mod settings;
pub mod stack;
pub mod sync;
pub mod task;
pub mod threads;
pub mod time;
pub mod worker;

mod batch;
#[cfg(any(test, not(poolworks_loom)))]
mod brief_lock;
mod cancel;
mod counters;
mod error;
mod executor;
mod forward;
mod histogram;
mod hooks;
mod lifecycle;
mod panic;
mod prefetch;
mod rejection;
mod sampler;
mod service;
mod stack_pointer;
mod stats;
mod stored;
mod thread_name;
mod tuning;
mod waits;
mod wake_timer;

pub use batch::any::InvokeAnyError;
pub use batch::completion::{Completion, CompletionService};
pub use cancel::{Cancelled, is_cancelled, sleep};
pub use close::CloseReport;
pub use error::{RejectReason, Rejected, SettingError};
pub use executor::{Executor, ExecutorHandle};
pub use histogram::Histogram;
pub use hooks::{Hooks, TaskInfo, ThreadBody};
pub use lifecycle::RunState;
pub use ownership::{Owner, Shared};
pub use panic::Panic;
pub use propagation::{Entered, InContext, propagate};
pub use rejection::{Rejection, RejectionHandler};
pub use service::ExecutorService;
pub use stats::{Stats, WorkerStats};
pub use task::{Canceller, Task, TaskBuilder, TaskError, TaskHandle};
