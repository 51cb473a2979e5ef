//! The pool behind a scheduled executor. One lock guards its timers and its waiting workers.
//!
//! - S1. The run state is read under the lock, and the lock is taken after each change of it.
//! - S2. A timer is added only while a worker exists, and the last worker stays while one is
//!   pending. Workers retire under the lock.
//! - S3. A task that has left the queue counts as `running` or `away` until it has ended. A
//!   periodic task queues its next run before that, so the pool never looks idle in between.
//! - S4. No task is run, cancelled or dropped under the lock, except for tombstones.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use poolworks_core::pool::{Pool, PoolCore, Sampler, WhenFull};
use poolworks_core::settings::Settings;
use poolworks_core::sync::{BriefGuard, BriefLock, CachePadded};
use poolworks_core::task::{AnyHandle, Deferred, Queueing};
use poolworks_core::time::Deadline;
use poolworks_core::worker::{Retired, Worker};
use poolworks_core::{RejectReason, Rejected, RunState, SettingError, Stats, Task};

use super::alarm::Alarm;
use super::builder::Options;
use super::clock::{Clock, Time};
use super::forward::forward;
use super::timers::{Entry, Ticket, Timers, Turn};
use super::waiting::{Call, Role, Waiting};

pub(super) struct Scheduler {
    me: OnceLock<Weak<Self>>,
    core: Arc<PoolCore>,
    pub options: Options,
    /// Written under the lock. Read without it, it only decides whether to try starting a thread.
    size: AtomicUsize,
    state: CachePadded<BriefLock<State>>,
}

type Locked<'a> = BriefGuard<'a, State>;

enum Refusal {
    Shutdown,
    NoThread(std::io::Error),
}

#[derive(Default)]
struct State {
    timers: Timers,
    waiting: Waiting,
    /// A past reading of the clock, which spares reading it for each timer of a backlog.
    clock_seen: Time,
    /// Workers that have taken a task, and the number of [`Away`] values (S3).
    running: usize,
    away: usize,
    /// How many tasks workers have taken.
    taken: u64,
    /// How many timers were cancelled while dormant. The core counts the others.
    cancelled: u64,
    ending: Ending,
    sampler: Option<Sampler>,
}

/// Which timers have been cancelled because the pool is ending.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Ending {
    #[default]
    Not,
    /// Those that the options do not keep.
    Shutdown,
    /// All that are periodic or not yet due.
    OwnerDropped,
}

/// What has happened in a pool, for a manual clock.
#[derive(PartialEq)]
pub(super) struct Progress {
    taken: u64,
    pub next_due: Time,
}

/// Keeps the pool from being idle while a thread other than its workers has its tasks (S3).
pub(super) struct Away(pub Arc<Scheduler>);

impl Drop for Away {
    fn drop(&mut self) {
        let pool = &self.0;
        let mut state = pool.lock();
        state.away -= 1;
        pool.dismiss_if_finished(&mut state);
        drop(state);
        pool.core.idle.notify_all();
        pool.core.try_terminate();
    }
}

impl Scheduler {
    pub fn new(
        settings: Settings,
        size: usize,
        options: Options,
    ) -> Result<Arc<Self>, SettingError> {
        check_size(size)?;
        let pool = PoolCore::build(settings, |core| Self {
            me: OnceLock::new(),
            state: CachePadded::new(BriefLock::new(State {
                sampler: core.sampler(),
                ..State::default()
            })),
            size: size.into(),
            core,
            options,
        })?;
        pool.me.get_or_init(|| Arc::downgrade(&pool));
        if let Clock::Manual(clock) = pool.clock() {
            clock.attach(&pool);
        }
        Ok(pool)
    }

    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.options.clock
    }

    #[inline]
    fn lock(&self) -> Locked<'_> {
        self.state.lock()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    pub fn set_size(&self, size: usize) -> Result<(), SettingError> {
        if self.options.ordered {
            let rule = "a single-thread executor cannot be resized";
            return Err(SettingError::new("size", rule));
        }
        check_size(size)?;
        let mut state = self.lock();
        self.size.store(size, Relaxed);
        if self.core.workers() > size {
            state.waiting.call_all();
        }
        let pending = state.timers.live();
        drop(state);
        self.start_threads(pending);
        Ok(())
    }

    /// Starts up to `count` threads within the pool's size, and returns how many it started.
    pub fn start_threads(&self, count: usize) -> usize {
        let start = |_: &usize| self.core.start_worker(self.size(), None).is_ok();
        (0..count).take_while(start).count()
    }

    /// Takes the lock for a new timer, having started a thread if the pool lacks one.
    #[inline(always)]
    fn admission(&self) -> Result<Locked<'_>, Refusal> {
        if self.core.workers() < self.size() {
            self.grow()?;
        }
        let state = self.lock();
        match self.core.state() {
            RunState::Running => Ok(state),
            _ => Err(Refusal::Shutdown),
        }
    }

    #[cold]
    fn grow(&self) -> Result<(), Refusal> {
        let core = &self.core;
        if core.state() == RunState::Running
            && let Err(not_started) = core.start_worker(self.size(), None)
            && let Some(error) = not_started.error.filter(|_| core.workers() == 0)
        {
            return Err(Refusal::NoThread(error));
        }
        Ok(())
    }

    #[cold]
    fn refuse(&self, task: Task, refusal: Refusal) -> Rejected {
        match refusal {
            Refusal::Shutdown => self.core.refuse(task, RejectReason::Shutdown),
            Refusal::NoThread(error) => self.core.refuse_for_lack_of_thread(task, error),
        }
    }

    /// Accepts or refuses a task. For a periodic one, `on_turn` learns its turn before any worker
    /// can see it.
    #[inline]
    pub fn admit(
        &self,
        task: Task,
        due: Time,
        on_turn: Option<&dyn Fn(Turn)>,
    ) -> Result<(), Rejected> {
        let mut state = match self.admission() {
            Ok(state) => state,
            Err(refusal) => return Err(self.refuse(task, refusal)),
        };
        let turn = state.timers.next_turn(on_turn.is_some());
        on_turn.inspect(|on_turn| on_turn(turn));
        state.timers.push(due, turn, task);
        announce(state, due);
        Ok(())
    }

    /// Accepts or refuses a one-off timer, whose handle must end up calling `cancel` with success,
    /// `attach` or `detach`.
    #[inline(always)]
    pub fn admit_dormant(&self, deferred: Deferred, due: Time) -> Result<Ticket, Rejected> {
        let mut state = match self.admission() {
            Ok(state) => state,
            Err(refusal) => return Err(self.refuse(deferred.into_task(), refusal)),
        };
        let ticket = state.timers.push_dormant(due, deferred);
        announce(state, due);
        Ok(ticket)
    }

    pub fn is_dormant(&self, ticket: Ticket) -> bool {
        self.lock().timers.is_dormant(ticket)
    }

    /// Cancels a timer if it is dormant, and says whether it was.
    pub fn cancel(&self, ticket: Ticket) -> bool {
        let (mut state, mut removed) = (self.lock(), None);
        if !state.timers.cancel(ticket, &mut removed) {
            return false;
        }
        state.cancelled += 1;
        self.dismiss_if_finished(&mut state);
        drop(state);
        self.core.contain(|| removed = None);
        true
    }

    /// See [`Timers::attach`].
    pub fn attach(&self, ticket: Ticket) -> Option<AnyHandle> {
        self.lock().timers.attach(ticket, &self.core)
    }

    /// See [`Timers::detach`].
    pub fn detach(&self, ticket: Ticket) {
        let parcel = self.lock().timers.detach(ticket);
        drop(parcel);
    }

    /// Queues a periodic task's next run, or gives it back if the pool is ending.
    pub fn repeat(&self, task: Task, due: Time, turn: Turn) -> Result<(), Task> {
        let mut state = self.lock();
        let accepted = match self.core.state() {
            RunState::Running => true,
            RunState::Shutdown => self.keeps_periodic(&state) && due != Time::NEVER,
            _ => false,
        };
        // A joiner on another pool's thread can run a task after the last worker has left (S2).
        if !accepted || self.core.workers() == 0 {
            return Err(task);
        }
        state.timers.push(due, turn, task);
        announce(state, due);
        Ok(())
    }

    fn keeps_periodic(&self, state: &State) -> bool {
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
    fn has_finished(&self, state: &State) -> bool {
        let may_repeat = || self.keeps_periodic(state) && state.running + state.away > 0;
        match self.core.state() {
            RunState::Running => false,
            RunState::Shutdown => state.timers.live() == 0 && !may_repeat(),
            _ => true,
        }
    }

    #[inline]
    fn dismiss_if_finished(&self, state: &mut State) {
        if self.has_finished(state) {
            state.waiting.call_all();
        }
    }

    fn away(&self, state: &mut State) -> Away {
        state.away += 1;
        let me = self.me.get().and_then(Weak::upgrade);
        Away(me.expect("the pool is in use"))
    }

    /// Cancels the timers that do not outlive this stage of the pool's end.
    fn end(&self, ending: Ending) {
        let mut state = self.lock();
        state.waiting.call_all();
        if state.ending >= ending || self.core.state() > RunState::Shutdown {
            return;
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
        drop(state);
        doomed.into_iter().for_each(|task| self.core.cancel(task));
    }

    /// How long the first pending timer has been due.
    pub fn lag(&self) -> Duration {
        self.clock().now().since(self.progress().next_due)
    }

    pub fn progress(&self) -> Progress {
        let mut state = self.lock();
        Progress {
            taken: state.taken,
            next_due: state.timers.next_due().unwrap_or(Time::NEVER),
        }
    }

    /// Waits until the pool is idle. Returns `false` on its own thread.
    pub fn wait_idle(&self) -> bool {
        let core = &self.core;
        !core.is_own_thread() && core.idle.wait_until(Deadline::Never, || self.is_idle())
    }

    pub fn clock_moved(&self) {
        self.lock().waiting.call_leader(self.clock().now());
    }

    /// Records the lateness of a timer that is about to start, if the pool measures its tasks.
    #[inline]
    pub fn note_start(&self, due: Time) -> Duration {
        if !self.core.settings().measure {
            return Duration::ZERO;
        }
        let lateness = self.clock().now().since(due);
        self.core.record_lateness(lateness);
        lateness
    }

    #[inline]
    fn take_due(&self, state: &mut State) -> Option<(Entry, Task)> {
        state
            .timers
            .pop_due(state.clock_seen, &self.core)
            .or_else(|| {
                state.clock_seen = self.clock().now();
                state.timers.pop_due(state.clock_seen, &self.core)
            })
    }

    /// Runs or forwards a timer, without the lock.
    #[inline]
    fn fire<'a>(
        &'a self,
        worker: &Worker,
        mut state: Locked<'a>,
        (entry, mut task): (Entry, Task),
    ) -> Locked<'a> {
        state.taken += 1;
        state.running += 1;
        let successor = state.call_successor();
        if self.core.runs_on().is_some() {
            let away = self.away(&mut state);
            drop((state, successor));
            forward(away, entry, task);
        } else {
            if let Some(sampler) = &mut state.sampler {
                sampler.offer(&mut task);
            }
            drop((state, successor));
            if self.core.settings().measure {
                task.backdate(self.note_start(entry.due));
            }
            worker.run(task);
        }
        let mut state = self.lock();
        state.running -= 1;
        state
    }

    /// Sleeps as the leader or a follower, without the lock.
    fn sleep<'a>(
        &'a self,
        worker: &Worker,
        alarm: &mut Alarm,
        mut state: Locked<'a>,
    ) -> Locked<'a> {
        let next_due = state.timers.next_wakeup();
        let role = state.waiting.join(worker.sleeper(), next_due);
        drop(state);
        self.core.idle.notify_all();
        let called = match role {
            Role::Follower => false,
            Role::Leader(ticket, due) => {
                let called = alarm.sleep(worker, self.clock().deadline(due));
                if !called {
                    let mut state = self.lock();
                    if state.waiting.step_down(ticket) {
                        return state;
                    }
                }
                called
            }
        };
        if !called {
            worker.sleep(Deadline::Never);
        }
        let mut state = self.lock();
        state.waiting.arrive();
        state
    }
}

impl State {
    #[inline]
    fn call_successor(&mut self) -> Call {
        match self.timers.live() {
            0 => Call::default(),
            _ => self.waiting.call_successor(),
        }
    }
}

/// Unlocks the pool, and wakes a worker if a new timer needs one.
#[inline(always)]
fn announce(mut state: Locked<'_>, due: Time) {
    let call = state.waiting.call_for(due);
    drop((state, call));
}

fn check_size(size: usize) -> Result<(), SettingError> {
    match size {
        0 => Err(SettingError::new("size", "must be at least 1")),
        _ => Ok(()),
    }
}

impl Pool for Scheduler {
    #[inline]
    fn core(&self) -> &PoolCore {
        &self.core
    }

    fn offer(&self, task: Task, _priority: i32, _: WhenFull) -> Result<(), Rejected> {
        self.admit(task, self.clock().now(), None)
    }

    fn work(&self, worker: &Worker, _first: Option<Task>) -> Retired {
        let mut alarm = Alarm::new();
        let mut state = self.lock();
        while !self.has_finished(&state) && self.core.workers() <= self.size() {
            state = match self.take_due(&mut state) {
                Some(timer) => self.fire(worker, state, timer),
                None => self.sleep(worker, &mut alarm, state),
            };
        }
        self.dismiss_if_finished(&mut state);
        let (retired, successor) = (worker.retire(), state.call_successor());
        drop((state, successor));
        self.core.idle.notify_all();
        retired
    }

    fn withdraw(&self) {
        let mut state = self.lock();
        state.timers.withdraw();
        self.dismiss_if_finished(&mut state);
    }

    fn on_shutdown(&self) {
        self.end(Ending::Shutdown);
    }

    fn on_owner_drop(&self) {
        self.end(Ending::OwnerDropped);
    }

    fn drain(&self) -> Vec<Task> {
        self.lock().timers.extract(|_| true, &self.core)
    }

    /// Timers that are not yet due do not count, except that `shutdown_now` must get them (S2).
    fn is_idle(&self) -> bool {
        let mut state = self.lock();
        let is_waiting = |due| self.core.state() >= RunState::Stop || due <= self.clock().now();
        state.running + state.away == 0 && !state.timers.next_due().is_some_and(is_waiting)
    }

    fn describe(&self, stats: &mut Stats) {
        let mut state = self.lock();
        state.sampler.as_mut().map(Sampler::restart);
        stats.queued = state.timers.live();
        stats.cancelled += state.cancelled;
        stats.core_size = self.size();
        stats.max_size = self.size();
    }

    fn has_free_worker(&self) -> bool {
        self.lock().running < self.core.workers().min(self.size())
    }

    fn is_ordered(&self) -> bool {
        self.options.ordered
    }
}
