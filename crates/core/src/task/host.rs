//! The thread that runs or drops a task, as the task sees it.

use crate::Panic;
use crate::pool::PoolCore;

pub(crate) trait Host {
    /// The pool whose `shutdown_now` cancels the task.
    fn pool(&self) -> Option<&PoolCore>;

    /// Called between the end of the body and the moment that a joiner can see it.
    fn ended(&mut self, _panicked: bool) {}

    /// Called when the task turns out to be past its deadline.
    fn expired(&mut self) {}

    /// Takes a panic that no handle will see.
    fn report(&mut self, panic: Panic);
}

/// The host of a task that its holder runs or drops: a panic with no handle to go to is theirs.
pub(super) struct Holder(Option<Panic>);

impl Holder {
    pub fn host(body: impl FnOnce(&mut Self)) {
        let mut holder = Self(None);
        body(&mut holder);
        match holder.0 {
            Some(panic) if std::thread::panicking() => panic.dispose(),
            Some(panic) => panic.resume(),
            None => {}
        }
    }
}

impl Host for Holder {
    fn pool(&self) -> Option<&PoolCore> {
        None
    }

    fn report(&mut self, panic: Panic) {
        self.0 = Some(panic);
    }
}
