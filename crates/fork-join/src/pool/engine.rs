//! The state that a fork-join pool's threads share, and who gets woken for what.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use poolworks_core::context::with_worker;
use poolworks_core::idle::{IdleList, Spinner};
use poolworks_core::pool::{Pool, PoolCore, WhenFull};
use poolworks_core::queue::{Locked, TaskQueue};
use poolworks_core::sync::CachePadded;
use poolworks_core::sync::atomic::Ordering::{Relaxed, SeqCst};
use poolworks_core::sync::atomic::{AtomicUsize, fence};
use poolworks_core::task::Queueing;
use poolworks_core::worker::{Counter, Retired, Worker};
use poolworks_core::{RejectReason, Rejected, RunState, Stats, Task};

use super::occupancy::{Occupancy, Urgency};
use crate::barrier::Barrier;
use crate::lane::{Lane, Lanes, News};
use crate::moment::Moment;
use crate::node::Node;
use crate::seat::{Role, Seat};
use crate::unbound::Unbound;
use crate::waiters::Waiters;

/// The settings that only a fork-join pool has, and that never change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Config {
    pub max_spares: usize,
    pub keep_alive: Duration,
    pub has_special_threads: bool,
    pub is_global: bool,
    pub cpus: usize,
    pub barrier: Barrier,
}

pub(crate) struct Engine {
    pub core: Arc<PoolCore>,
    pub(super) config: Config,
    /// `Relaxed`: a change is followed by a wake-up of every idle worker.
    parallelism: AtomicUsize,
    pub occupancy: CachePadded<Occupancy>,
    /// Tasks from outside, and tasks with handles. Workers go idle and retire under its lock.
    pub(super) injector: TaskQueue<IdleList>,
    lanes: Lanes,
    /// The lanes of callers that came after shutdown, which workers never look at.
    late_lanes: Lanes,
    pub waiters: CachePadded<Waiters>,
    pub forced_steals: CachePadded<Counter>,
    barriers: CachePadded<Counter>,
    spares_refused: CachePadded<Counter>,
}

impl Engine {
    pub(super) fn new(core: Arc<PoolCore>, parallelism: usize, config: Config) -> Self {
        Self {
            injector: TaskQueue::new(IdleList::default(), core.sampler()),
            core,
            config,
            parallelism: AtomicUsize::new(parallelism),
            occupancy: Default::default(),
            lanes: Lanes::default(),
            late_lanes: Lanes::default(),
            waiters: Default::default(),
            forced_steals: Default::default(),
            barriers: Default::default(),
            spares_refused: Default::default(),
        }
    }

    #[inline]
    pub fn parallelism(&self) -> usize {
        self.parallelism.load(Relaxed)
    }

    /// How many places there are: `parallelism`, unless parked waiters hold them all.
    #[inline]
    pub fn places(&self) -> usize {
        self.parallelism().max(self.waiters.places() + 1)
    }

    pub(super) fn set_parallelism(&self, parallelism: usize) {
        self.parallelism.store(parallelism, Relaxed);
        self.wake_all();
        self.summon_if_needed();
    }

    pub fn lanes(&self, role: Role) -> &Lanes {
        if role == Role::Late {
            &self.late_lanes
        } else {
            &self.lanes
        }
    }

    pub fn acquire_lane(&self, role: Role) -> &Lane {
        let tasks = || TaskQueue::new((), self.core.sampler());
        self.lanes(role)
            .acquire(|index| Lane::new(index, self.config.barrier, tasks()))
    }

    pub fn count_barrier(&self) {
        self.barriers
            .add(u64::from(self.config.barrier == Barrier::Asymmetric));
    }

    /// The role of a thread that comes to call `invoke` or `scope`.
    fn caller_role(&self) -> Role {
        match with_worker(|worker| worker.map(|worker| worker.serves(&self.core))) {
            Some(true) => Role::Caller,
            None if !self.config.has_special_threads => Role::Caller,
            _ => Role::Stranger,
        }
    }

    /// Counts a thread that calls the free `join` or a loop. It takes a place only if one is free.
    pub fn admit_guest(&self) -> (Role, bool) {
        let has_place = self.occupancy.enter_with_place(self.places());
        if has_place {
            (Role::Caller, true)
        } else {
            self.admit_aside(Role::Caller)
        }
    }

    /// Counts a thread that takes no place, in a pool that cannot terminate meanwhile.
    pub fn admit_aside(&self, role: Role) -> (Role, bool) {
        if role != Role::Late {
            self.occupancy.enter_aside();
        }
        (role, role == Role::Late)
    }

    /// Counts a thread that calls `invoke` or `scope`, unless it is too late.
    pub(super) fn admit_caller(&self, wants_place: bool) -> (Role, bool) {
        let role = self.caller_role();
        let has_place = wants_place && role == Role::Caller && self.await_place();
        if !has_place {
            self.occupancy.enter_aside();
        }
        // Shutdown stores the state, fences, and reads the occupancy. Without the fences the pool
        // could terminate with this caller inside.
        fence(SeqCst);
        if self.core.state() == RunState::Running {
            return (role, has_place);
        }
        self.leave(has_place);
        (Role::Late, true)
    }

    /// Takes a place, allowing a moment for short calls to end: that beats a hand-off to a worker.
    fn await_place(&self) -> bool {
        let enter = || self.occupancy.enter_with_place(self.places());
        enter() || Spinner::with_local(|spinner| spinner.spin_until(enter))
    }

    /// Whether a worker will come for the offers on a shelf. It starts one if there is none.
    pub fn can_count_on_workers(&self) -> bool {
        // Under the lock, since the last worker retires under it, and only if it sees no offer.
        let has_worker = || (self.injector.inbox(), self.core.workers() > 0).1;
        has_worker() || self.start_first_worker().is_ok()
    }

    /// Counts a caller out.
    pub fn leave(&self, has_place: bool) {
        let census = self.occupancy.leave(has_place);
        if has_place && census.is_wanted() {
            self.summon_if_needed();
        }
        if census.is_empty() {
            self.note_idle();
        }
    }

    /// The last piece of work may have ended.
    pub(super) fn note_idle(&self) {
        // Its fence also orders the state's load below after the change of occupancy.
        self.core.idle.notify_all();
        if self.core.state() > RunState::Running {
            self.wake_all();
            self.core.try_terminate();
        }
    }

    /// Counts one piece of a node's work as done.
    pub fn finish(&self, node: Unbound<Node>) {
        if let Some(key) = Node::remove_pending(node, 1) {
            self.waiters.wake_finished(key);
        }
    }

    /// Tells parked waiters and idle workers of forked work on the lane of a thread with `role`.
    pub fn announce(&self, news: News, role: Role) {
        if let Some(lineage) = news.0 {
            self.waiters.wake_helpers(lineage);
            if role != Role::Late {
                self.summon(Urgency::Soon);
            }
        }
    }

    /// Sees to it that a worker will look for work.
    #[inline]
    pub fn summon(&self, urgency: Urgency) {
        if self.occupancy.summon(|| self.places(), urgency) {
            self.wake_or_start();
        }
    }

    pub fn summon_if_needed(&self) {
        fence(SeqCst); // O3
        let is_waiting =
            |lane: &Lane| !lane.tasks.looks_empty() || lane.ripe_at() == Moment::URGENT;
        if !self.injector.looks_empty() || self.lanes.iter().any(is_waiting) {
            self.summon(Urgency::Now);
        } else if self
            .lanes
            .iter()
            .any(|lane| !lane.is_armed() || lane.has_offers())
        {
            self.summon(Urgency::Soon);
        }
    }

    /// Finds a thread for the searcher that has just been counted.
    #[cold]
    fn wake_or_start(&self) {
        loop {
            let call = self.injector.inbox().call();
            if call.has_worker() {
                return;
            }
            let limit = self.parallelism() + self.config.max_spares;
            let Err(refusal) = self.core.start_worker(limit, None) else {
                return;
            };
            if refusal.error.is_none() && self.core.workers() >= limit {
                self.spares_refused.add(1);
            }
            if self.give_up_searcher() {
                return;
            }
        }
    }

    /// Takes back the count of a searcher for which there is no thread. Says `false` if a worker has
    /// gone idle meanwhile: it relied on that searcher, and must take its part.
    fn give_up_searcher(&self) -> bool {
        let inbox = self.injector.inbox();
        let nobody = IdleList::is_empty(&inbox);
        if nobody {
            self.occupancy.remove_searcher(false);
            self.occupancy.set_wanted();
        }
        nobody
    }

    pub(super) fn wake_all(&self) {
        let mut inbox = self.injector.inbox();
        let calls = inbox.call_all();
        self.occupancy.add_searchers(calls.len());
        drop((inbox, calls));
    }

    /// Whether nothing is queued or running. A lane's queue is empty unless its worker is counted in
    /// the occupancy, and the lock keeps tasks from moving between the injector and a worker.
    pub(super) fn is_quiescent(&self, injector: &mut Locked<'_, IdleList>) -> bool {
        injector.inbox.is_empty() && self.occupancy.census().is_empty()
    }

    /// Queues a task under the lock that orders it against shutdown, unless the state is past `latest`.
    #[inline]
    fn push<S>(&self, queue: &TaskQueue<S>, task: Task, latest: RunState) -> Result<(), Task> {
        let mut inbox = queue.inbox();
        if self.core.state() > latest || self.core.workers() == 0 {
            return Err(task);
        }
        let was_empty = inbox.push(task, 0);
        drop(inbox);
        // Otherwise the summons for an earlier task holds, and is passed on with the rest.
        if was_empty {
            self.summon(Urgency::Now);
        }
        Ok(())
    }

    /// Starts a thread unless the pool has one.
    fn start_first_worker(&self) -> io::Result<()> {
        self.occupancy.add_searchers(1);
        let Err(refusal) = self.core.start_worker(1, None) else {
            return Ok(());
        };
        if !self.give_up_searcher() {
            self.wake_or_start();
        }
        if let Some(error) = refusal.error {
            return Err(error);
        }
        // Others may have relied on the searcher that was not needed.
        self.summon_if_needed();
        Ok(())
    }

    /// Finds a worker for a task that `push` gave back, or refuses the task.
    #[cold]
    fn push_again(&self, mut task: Task, latest: RunState) -> Result<(), Rejected> {
        while self.core.state() <= latest {
            if let Err(error) = self.start_first_worker() {
                return Err(self.core.refuse_for_lack_of_thread(task, error));
            }
            match self.push(&self.injector, task, latest) {
                Ok(()) => return Ok(()),
                Err(refused) => task = refused,
            }
        }
        Err(self.core.refuse(task, RejectReason::Shutdown))
    }
}

impl Pool for Engine {
    fn core(&self) -> &PoolCore {
        &self.core
    }

    fn offer(&self, task: Task, _priority: i32, _: WhenFull) -> Result<(), Rejected> {
        let seat = Seat::current().filter(|seat| seat.pool.is(self) && seat.role != Role::Late);
        let latest = if seat.is_some() {
            RunState::Shutdown
        } else {
            RunState::Running
        };
        let pushed = match seat {
            // A handle withdraws its task from the injector, so only other tasks can stay local.
            Some(seat) if seat.role == Role::Worker && !task.has_handle() => {
                self.push(&seat.lane.tasks, task, latest)
            }
            _ => self.push(&self.injector, task, latest),
        };
        pushed.or_else(|task| self.push_again(task, latest))
    }

    fn work(&self, worker: &Worker, _first: Option<Task>) -> Retired {
        super::worker::work(self, worker)
    }

    fn withdraw(&self) {
        self.injector.withdraw();
        // A searcher may have missed the tasks that a sweep was moving.
        if !self.injector.looks_empty() {
            self.summon(Urgency::Now);
        }
        self.note_idle();
    }

    fn on_shutdown(&self) {
        fence(SeqCst); // See `admit_caller`.
        self.wake_all();
    }

    fn drain(&self) -> Vec<Task> {
        // Lanes first: a worker that gives up its place moves its tasks to the injector.
        let local: Vec<_> = self
            .lanes
            .iter()
            .flat_map(|lane| lane.tasks.lock().drain())
            .collect();
        let mut tasks = self.injector.lock().drain();
        tasks.extend(local);
        tasks
    }

    fn is_idle(&self) -> bool {
        self.is_quiescent(&mut self.injector.lock())
    }

    fn describe(&self, stats: &mut Stats) {
        let local: usize = self
            .lanes
            .iter()
            .map(|lane| lane.tasks.inbox().report_len())
            .sum();
        stats.queued = local + self.injector.inbox().report_len();
        stats.core_size = self.parallelism();
        stats.max_size = self.parallelism() + self.config.max_spares;
        stats.steals = self.lanes.steals();
        stats.forced_steals = self.forced_steals.get();
        stats.barriers = self.barriers.get();
        stats.spares_refused = self.spares_refused.get();
    }

    fn has_free_worker(&self) -> bool {
        let census = self.occupancy.census();
        // A free place is of no use if the summons for it found no thread.
        census.places_taken() < self.places() && (census.searchers() > 0 || !census.is_wanted())
    }

    fn host_stand_in(&self, task: &mut dyn FnMut()) {
        crate::seat::enter(self, || self.admit_guest(), |_| task());
    }

    fn has_spares(&self) -> bool {
        true
    }

    fn is_permanent(&self) -> bool {
        self.config.is_global
    }

    fn hosts_current_thread(&self) -> bool {
        Seat::current().is_some_and(|seat| seat.pool.is(self))
    }
}
