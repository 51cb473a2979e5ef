//! Tasks that one pool accepts and another runs. See [`Settings::run_on`].
//!
//! Such a task belongs to the pool that accepted it, which counts it and hears of its panic. The
//! other pool sees an ordinary task, the carrier, that has the same name and origin.
//!
//! [`Settings::run_on`]: crate::settings::Settings::run_on

use crate::context::Context;
use crate::pool::{Pool, PoolCore, WhenFull};
use crate::task::{Claim, Host};
use crate::{Panic, Rejected, Task};

impl PoolCore {
    /// The other pool whose workers run this one's tasks, if there is one.
    #[inline]
    pub fn run_on(&self) -> Option<&dyn Pool> {
        self.settings.run_on.as_ref().map(|other| &*other.0)
    }

    /// Offers the closure that `carry` makes of `task` to the other pool, without blocking.
    ///
    /// # Errors
    ///
    /// Gives the carrier back if that pool refuses it.
    ///
    /// # Panics
    ///
    /// If this pool runs its tasks itself.
    pub fn forward<F: FnOnce() + Send + 'static>(
        &self,
        task: Task,
        carry: impl FnOnce(Task) -> F,
    ) -> Result<(), Rejected> {
        let other = self.settings.run_on.as_ref().expect("a pool to run on");
        let (origin, name) = (task.origin, task.name().map(Into::into));
        let mut carrier = Task::new(carry(task)).with_origin(origin);
        if name.is_some() {
            carrier = carrier.annotate(|notes| notes.name = name);
        }
        other.offer(carrier, 0, WhenFull::Refuse)
    }

    /// Runs a task that its carrier has brought to the other pool.
    pub fn run_forwarded(&self, task: Task) {
        Context::in_pool(self, || task.run_with(&mut Forwarded(self)));
    }

    pub(crate) fn run_forwarded_claim(&self, claim: Claim) {
        claim.run(&mut Forwarded(self));
    }
}

struct Forwarded<'a>(&'a PoolCore);

impl Host for Forwarded<'_> {
    fn pool(&self) -> Option<&PoolCore> {
        Some(self.0)
    }

    fn ended(&mut self, panicked: bool) {
        self.0.counters.completed_elsewhere.add(1);
        self.0.counters.panicked_elsewhere.add(panicked.into());
    }

    fn expired(&mut self) {
        self.0.counters.expired.add(1);
    }

    fn report(&mut self, panic: Panic) {
        self.0.report(panic);
    }
}
