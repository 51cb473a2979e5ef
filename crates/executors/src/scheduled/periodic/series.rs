//! A periodic task as a series of one-off timers, each of which queues the next as it ends.
//!
//! Every run is an ordinary task, so hooks, counters, `is_cancelled` and forwarding need no special
//! case. A last task, which is never queued, carries the outcome to the handle.
//!
//! - TP1. There is one [`Runner`], and it moves from run to run, so runs never overlap.
//! - TP2. Whoever sets `closed` decides the outcome. No run is queued afterwards.
//! - TP3. The handle resolves only when the runner is dropped, after the user's closure has been.
//! - TP4. A run is queued under the series' lock, which is taken before the pool's, and after
//!   its `drain_lock`.

use std::ops::ControlFlow;
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::Duration;

use poolworks_core::handle::{Cancellable, Submitted};
use poolworks_core::runtime::Pool;
use poolworks_core::sync::{Mutex, Notifier, Timestamp};
use poolworks_core::task::Captured;
use poolworks_core::{CancelOutcome, Panic, RejectReason, Rejected, RunState, Task, TaskHandle};

use crate::scheduled::config::AfterPanic;
use crate::scheduled::engine::{Engine, Kind, StepListener};
use crate::scheduled::queue::Key;
use crate::scheduled::time::{Due, Position, Reading, Recurrence};

/// What a periodic task shares with its handle.
pub struct Series {
    pub pool: Arc<Engine>,
    recurrence: Recurrence,
    pub origin: &'static Location<'static>,
    name: Option<Arc<str>>,
    state: Mutex<State>,
    /// Notified when `current` changes, or a step of the wall clock moves it.
    pub run_changed: Notifier,
}

#[derive(Clone)]
pub struct State {
    pub position: Position,
    pub runs: u64,
    /// The run that is queued or running. `None` once the series has ended. Dropping it sends that
    /// run's panic to the pool's handler.
    pub current: Option<Arc<TaskHandle<()>>>,
    /// The timer of that run.
    key: Option<Key>,
    /// When the next run is due, if a reset came while `current` was running.
    reset_to: Option<Timestamp>,
    closed: bool,
}

/// The value that a task ended itself with, or a copy of the panic that stopped it.
pub type Outcome<T> = Result<T, Panic>;

impl Series {
    /// Queues the first run.
    #[track_caller]
    pub fn start<T: Send + 'static>(
        pool: &Arc<Engine>,
        position: Position,
        recurrence: Recurrence,
        name: Option<Arc<str>>,
        body: impl FnMut() -> ControlFlow<T> + Send + 'static,
    ) -> Result<(Arc<Self>, TaskHandle<Outcome<T>>), Rejected> {
        let series = Arc::new(Self {
            pool: pool.clone(),
            recurrence,
            origin: Location::caller(),
            name,
            state: Mutex::new(State {
                position,
                runs: 0,
                current: None,
                key: None,
                reset_to: None,
                closed: false,
            }),
            run_changed: Notifier::default(),
        });
        if series.recurrence.follows_wall_clock() {
            pool.step_listeners.add(Arc::downgrade(&series) as Weak<_>);
        }
        let outcome = Arc::new(Mutex::new(None));
        let shared = outcome.clone();
        let take_outcome = move || shared.lock().take().expect("set before this task is run");
        let (last, handle) = Task::with_cell(series.origin, pool.clone(), take_outcome);
        let (task, run) = Box::new(Runner {
            body: Box::new(body),
            context: Captured::for_task(|| Duration::MAX),
            last,
            outcome,
            series: series.clone(),
        })
        .into_task();
        let accepted = {
            let mut state = series.state.lock();
            let accepted = match series.recurrence.has_zero_period() {
                true => Err(pool.core().refuse(task, RejectReason::ZeroPeriod)),
                false => pool.admit(task, position.due, Kind::Periodic),
            };
            (state.current, state.closed) = (Some(run), accepted.is_err());
            accepted.map(|key| state.key = Some(key))
        };
        accepted?;
        if series.recurrence.follows_wall_clock() {
            // A step since `position` was worked out found no timer to move.
            series.clock_stepped();
        }
        Ok((series, handle))
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    pub fn reset(&self, delay: Duration) -> bool {
        let mut state = self.state.lock();
        let Some(key) = state.key.filter(|_| !state.closed) else {
            return false;
        };
        let due = self.pool.clock().now() + delay;
        if self.pool.reset(key, Due::At(due), Duration::ZERO, || ()) {
            state.position = state.position.moved_to(due);
        } else if self.pool.core().state() == RunState::Running {
            state.reset_to = Some(due);
        } else {
            return false;
        }
        true
    }

    pub fn try_cancel(&self) -> CancelOutcome {
        // A run replaces `current` or takes it before it finishes, so this sees each run once.
        while let Some(run) = self.state().current {
            let mut has_closed = false;
            match run.submission().try_cancel(|| has_closed = self.close()) {
                CancelOutcome::Running => return CancelOutcome::Running,
                outcome if has_closed => return outcome,
                _ => {}
            }
        }
        CancelOutcome::Finished
    }

    /// Says whether this call closed the series (TP2).
    fn close(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().closed, true)
    }
}

impl Cancellable for Series {
    fn cancel(&self) -> bool {
        let closed = self.close();
        if closed && let Some(run) = self.state().current {
            run.cancel();
        }
        closed
    }
}

impl StepListener for Series {
    /// A run that is in progress will see the new time as it ends.
    fn clock_stepped(&self) {
        let no_drain = self.pool.exclude_drains();
        let mut state = self.state.lock();
        let wall = self.pool.clock().read().wall;
        if let Some(key) = state.key
            && let Some(position) = self.recurrence.after_step(state.position, wall)
            && self.pool.bring_forward(&no_drain, key, position.due)
        {
            state.position = position;
            drop((state, no_drain));
            self.run_changed.notify_all();
        }
    }
}

/// The user's closure, and the means to resolve its handle (TP1, TP3).
struct Runner<T> {
    body: Box<dyn FnMut() -> ControlFlow<T> + Send>,
    context: Option<Captured>,
    last: Task,
    outcome: Arc<Mutex<Option<Outcome<T>>>>,
    series: Arc<Series>,
}

/// A runner inside a task that has not started.
struct Queued<T: Send + 'static>(Option<Box<Runner<T>>>);

impl<T: Send + 'static> Queued<T> {
    fn run(mut self) {
        self.0.take().expect("it is taken once").run();
    }
}

impl<T: Send + 'static> Drop for Queued<T> {
    fn drop(&mut self) {
        if let Some(runner) = self.0.take() {
            runner.dropped_unrun();
        }
    }
}

impl<T: Send + 'static> Runner<T> {
    fn into_task(self: Box<Self>) -> (Task, Arc<TaskHandle<()>>) {
        let (origin, pool) = (self.series.origin, self.series.pool.clone());
        let (name, queued) = (self.series.name.clone(), Queued(Some(self)));
        let (mut task, mut handle) = Task::with_cell(origin, pool, move || queued.run());
        if let Some(name) = name {
            task = task.named(&mut handle, name);
        }
        (task, Arc::new(handle))
    }

    fn run(mut self: Box<Self>) {
        let series = self.series.clone();
        let clock = series.pool.clock();
        let start = clock.read();
        let result = Panic::catch(|| match &self.context {
            Some(context) => context.run(&mut self.body),
            None => (self.body)(),
        });
        series.state.lock().runs += 1;
        let next = |last, end| series.recurrence.after_run(last, start, end);
        match result {
            Ok(ControlFlow::Continue(())) => self.repeat(next),
            Ok(ControlFlow::Break(value)) => self.end(Some(Ok(value))),
            Err(panic) => {
                match series.pool.config.after_panic {
                    AfterPanic::Continue => self.repeat(next),
                    AfterPanic::Stop => self.end(Some(Err(copy_of(&panic)))),
                }
                panic.resume_to_pool();
            }
        }
    }

    /// A run that the `run_on` pool evicted, or had no thread for, is a missed tick. Any other that
    /// is dropped ends the series.
    fn dropped_unrun(self: Box<Self>) {
        let series = self.series.clone();
        let pool = &series.pool;
        let is_open = |other: &dyn Pool| other.core().state() == RunState::Running;
        if pool.core().run_on().is_some_and(is_open) && pool.may_start(true) {
            self.repeat(|last, end| series.recurrence.after_refusal(last, end));
        } else {
            self.end(None);
        }
    }

    fn repeat(self: Box<Self>, next: impl FnOnce(Position, Reading) -> Position) {
        let series = self.series.clone();
        let mut state = series.state.lock();
        let Some(key) = state.key.filter(|_| !state.closed) else {
            drop(state);
            return self.end(None);
        };
        let end = series.pool.clock().read();
        state.position = next(state.position, end);
        if let Some(due) = state.reset_to.take() {
            state.position = state.position.moved_to(due);
        }
        let due = state.position.due;
        let is_overdue = matches!(due, Due::At(due) if due <= end.now);
        let (task, run) = self.into_task();
        let previous = state.current.replace(run);
        let queued = series.pool.repeat(task, due, key.sequence, is_overdue);
        state.closed = queued.is_err();
        let refused = queued.map(|key| state.key = Some(key)).err();
        drop((state, previous, refused));
        series.run_changed.notify_all();
    }

    /// Resolves the handle: with `outcome` if the series is still open, or else as cancelled.
    fn end(self, outcome: Option<Outcome<T>>) {
        let (series, core) = (&self.series, self.series.pool.core());
        let decides = series.close();
        let current = series.state.lock().current.take();
        drop(current);
        core.contain(|| drop((self.body, self.context)));
        core.contain(|| match outcome.filter(|_| decides) {
            Some(outcome) => {
                *self.outcome.lock() = Some(outcome);
                self.last.run();
            }
            None => drop(self.last),
        });
    }
}

/// The panic itself goes to the pool's handler, since nobody may ever join a periodic task.
fn copy_of(panic: &Panic) -> Panic {
    Panic::from(Box::new(panic.to_string()) as Box<dyn std::any::Any + Send>)
}

#[cfg(all(test, feature = "cron", not(poolworks_loom)))]
mod tests {
    use super::*;
    use crate::scheduled::time::WallTime;
    use crate::{Cron, ManualClock, ScheduledThreadPoolExecutor};

    #[test]
    fn a_step_back_while_a_cron_task_is_being_scheduled_is_not_missed() {
        let clock = ManualClock::new();
        let builder = ScheduledThreadPoolExecutor::builder().clock(&clock);
        let (pool, cron) = (
            builder.build().unwrap(),
            Cron::new("0 * * * *", "UTC").unwrap(),
        );
        let first_after = |time| Position::first_of(&cron, WallTime::of(time));
        let stale = first_after(clock.system_time() + Duration::from_secs(365 * 86_400));
        let (recurrence, body) = (Recurrence::Cron(cron.clone()), || ControlFlow::Break(()));
        let (series, _outcome) =
            Series::start(&pool.engine, stale, recurrence, None, body).unwrap();
        assert_eq!(
            series.state().position.due,
            first_after(clock.system_time()).due
        );
    }
}
