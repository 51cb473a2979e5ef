//! Handing a due timer to the pool that is to run it.

use poolworks_core::Task;
use poolworks_core::pool::Pool;
use poolworks_core::task::Queueing;

use super::engine::Away;
use super::timers::Entry;

/// A timer on its way. If the other pool drops it, it is discarded.
struct Carrier {
    task: Option<Task>,
    entry: Entry,
    away: Away,
}

impl Carrier {
    fn run(mut self) {
        let Some(task) = self.task.take() else { return };
        let pool = &self.away.0;
        if !pool.may_start(self.entry.ticket.turn) {
            pool.core().cancel(task);
        } else if !task.is_tombstone() {
            pool.note_start(self.entry.due);
            pool.core().run_forwarded(task);
        }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        if let Some(task) = self.task.take() {
            self.away.0.core().discard(task);
        }
    }
}

/// Never blocks: a refusal drops the carrier.
pub(super) fn forward(away: Away, entry: Entry, task: Task) {
    let pool = away.0.clone();
    let _ = pool.core().forward(task, |task| {
        let task = Some(task);
        let carrier = Carrier { task, entry, away };
        move || carrier.run()
    });
}
