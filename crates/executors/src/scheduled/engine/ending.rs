//! Which timers outlive a shutdown, and when the pool has finished.

use std::sync::{Arc, Weak};

use poolworks_core::RunState;

use super::{Engine, Locked, State};
use crate::scheduled::clock::Time;
use crate::scheduled::timers::{Entry, Turn};

/// Which timers have been cancelled because the pool is ending.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Ending {
    #[default]
    Not,
    /// Those that the options do not keep.
    Shutdown,
    /// All that are periodic or not yet due.
    OwnerDropped,
}

/// Keeps the pool from being idle while a thread other than its workers has its tasks (S3).
pub(in crate::scheduled) struct Away(pub Arc<Engine>);

impl Drop for Away {
    fn drop(&mut self) {
        let pool = &self.0;
        let mut state = pool.lock();
        state.away -= 1;
        pool.unlock_after_removal(state);
        pool.core.idle.notify_all();
        pool.core.try_terminate();
    }
}

impl Engine {
    pub(super) fn keeps_periodic(&self, state: &State) -> bool {
        self.options.periodic_after_shutdown && state.ending < Ending::OwnerDropped
    }

    /// Whether a task that has left the queue may still start.
    pub fn may_start(&self, turn: Turn) -> bool {
        match self.core.state() {
            RunState::Running => true,
            RunState::Shutdown => !turn.is_periodic() || self.keeps_periodic(&self.lock()),
            _ => false,
        }
    }

    /// Whether the workers will never have anything more to do.
    #[inline]
    pub(super) fn has_finished(&self, state: &State) -> bool {
        let may_repeat = || self.keeps_periodic(state) && state.running + state.away > 0;
        match self.core.state() {
            RunState::Running => false,
            RunState::Shutdown => state.timers.live() == 0 && !may_repeat(),
            _ => true,
        }
    }

    /// Unlocks the pool, and dismisses the workers if it has just finished.
    #[inline]
    pub(super) fn unlock_after_removal(&self, mut state: Locked<'_>) {
        let calls = self.has_finished(&state).then(|| state.waiting.call_all());
        drop((state, calls));
    }

    pub(super) fn away(&self, state: &mut State) -> Away {
        state.away += 1;
        let me = self.me.get().and_then(Weak::upgrade);
        Away(me.expect("the pool is in use"))
    }

    /// Cancels the timers that do not outlive this stage of the pool's end.
    pub(super) fn end(&self, ending: Ending) {
        let mut state = self.lock();
        let calls = state.waiting.call_all();
        if state.ending >= ending || self.core.state() > RunState::Shutdown {
            return drop((state, calls));
        }
        state.ending = ending;
        let keeps_periodic = self.keeps_periodic(&state);
        let latest = if self.options.delayed_after_shutdown && ending == Ending::Shutdown {
            Time::LAST
        } else {
            self.clock().now()
        };
        let is_doomed = |entry: Entry| {
            if entry.ticket.turn.is_periodic() {
                !keeps_periodic || entry.due == Time::NEVER
            } else {
                entry.due > latest
            }
        };
        let doomed = state.timers.extract(is_doomed, &self.core);
        let _away = self.away(&mut state);
        drop((state, calls));
        doomed.into_iter().for_each(|task| self.core.cancel(task));
    }
}
