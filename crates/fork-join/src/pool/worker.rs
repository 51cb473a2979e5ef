//! A fork-join worker's loop: search, work while there is work, rest.

use std::panic::Location;
use std::time::Duration;

use poolworks_core::idle::{IdleList, IdleTicket};
use poolworks_core::queue::TaskQueue;
use poolworks_core::sync::{self, LOOM};
use poolworks_core::time::Deadline;
use poolworks_core::worker::{Retired, Worker};
use poolworks_core::{RunState, Task};

use super::{Shared, Urgency};
use crate::lane::Lane;
use crate::seat::{self, Role, Seat};
use crate::thief::{Moment, Prospect, Thief};
use crate::wait::NAP;

/// A worker looks beyond its favourite queue once per this many tasks, so that nothing starves.
const FAIRNESS_INTERVAL: u32 = 64;
/// How long an idle thread stays while the pool has more threads than its parallelism.
const SPARE_KEEP_ALIVE: Duration = Duration::from_millis(500);

/// The worker starts as a searcher, which whoever started it has counted.
pub(super) fn work(pool: &Shared, worker: &Worker) -> Retired {
    seat::enter(
        pool,
        || (Role::Worker, false),
        |seat| {
            let mut this = Loop {
                pool,
                worker,
                seat,
                thief: Thief { seat, under: None },
                turn: 0,
            };
            loop {
                let found = this.search();
                if matches!(found, Found::Waiting | Found::Forked) && this.take_place() {
                    this.work_while_possible();
                } else if let Some(retired) = this.rest(found) {
                    return retired;
                }
            }
        },
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    /// Work that only a worker will run.
    Waiting,
    /// Work that its owner would run in the end.
    Forked,
    /// Owners that fork work too small to steal.
    Crumbs,
    Nothing,
}

struct Loop<'a> {
    pool: &'a Shared,
    worker: &'a Worker,
    seat: Seat,
    thief: Thief<'a>,
    turn: u32,
}

impl Loop<'_> {
    fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.pool
            .lanes(Role::Worker)
            .iter_from(self.seat.lane.index() + self.turn as usize)
    }

    fn look(&self, now: Moment) -> Option<Found> {
        if !self.pool.injector.looks_empty() || self.lanes().any(|lane| !lane.tasks.looks_empty()) {
            return Some(Found::Waiting);
        }
        match self.thief.earliest_offer() {
            Moment::URGENT => Some(Found::Waiting),
            ripe_at => (ripe_at <= now).then_some(Found::Forked),
        }
    }

    fn search(&self) -> Found {
        let (pool, spinner) = (self.pool, self.worker.spinner());
        let start = Moment::now();
        if let Some(found) = self.look(start) {
            return found;
        }
        let census = pool.occupancy.census();
        let has_company = census.searchers() > pool.config.cpus.div_ceil(2);
        if LOOM || has_company || census.places_taken() >= pool.places() {
            return Found::Nothing;
        }
        let spins = pool.core.state() == RunState::Running && spinner.should_spin();
        let (mut now, mut before) = (start, Prospect::None);
        let found = loop {
            let prospect = self.thief.beg(now);
            if now >= start + prospect.search_time(spins) {
                let lively = prospect.max(before) == Prospect::Lively;
                break if lively {
                    Found::Crumbs
                } else {
                    Found::Nothing
                };
            }
            now.pause(|| pool.injector.inbox_looks_filled());
            (now, before) = (Moment::now(), prospect);
            if let Some(found) = self.look(now) {
                break found;
            }
        };
        if spins {
            spinner.record(matches!(found, Found::Waiting | Found::Forked));
        }
        found
    }

    fn take_place(&self) -> bool {
        let taken = self.pool.occupancy.start_work(self.pool.places()).is_some();
        self.seat.set_place(taken);
        taken
    }

    /// Returns as a searcher without a place.
    fn work_while_possible(&mut self) {
        let pool = self.pool;
        // Summon the next searcher only once this one's find is out of sight (O3).
        let mut owes_summons = true;
        let mut repay = || {
            if std::mem::take(&mut owes_summons) {
                pool.summon_if_needed();
            }
        };
        let census = loop {
            if pool.occupancy.census().places_taken() > pool.places() {
                self.pass_on_tasks();
                if let Some(census) = pool.occupancy.stop_work(pool.places()) {
                    break Some(census);
                }
            }
            self.turn = self.turn.wrapping_add(1);
            let is_fair_turn = self.turn.is_multiple_of(FAIRNESS_INTERVAL);
            let usual = if is_fair_turn {
                None
            } else {
                self.usual_task()
            };
            let loot = if usual.is_none() {
                self.loot(is_fair_turn)
            } else {
                None
            };
            if let Some(loot) = loot {
                repay();
                self.worker
                    .busy_with(Location::caller(), || loot.run(self.seat));
            } else if let Some(task) = usual.or_else(|| self.any_task()) {
                repay();
                self.worker.run(task);
            } else {
                if !self.seat.lane.is_armed() {
                    self.seat.arm();
                }
                break pool.occupancy.stop_work(0);
            }
        };
        self.seat.set_place(false);
        if census.is_some_and(|census| census.is_empty()) {
            pool.core.idle.notify_all();
        }
    }

    #[inline]
    fn usual_task(&self) -> Option<Task> {
        self.take(&self.seat.lane.tasks)
            .or_else(|| self.take(&self.pool.injector))
    }

    fn loot(&self, is_fair_turn: bool) -> Option<crate::lane::Loot> {
        // Fair turns alternate between forked work and other queues.
        if is_fair_turn && self.turn.is_multiple_of(2 * FAIRNESS_INTERVAL) {
            return None;
        }
        let now = Moment::now();
        let loot = self.thief.steal(now);
        if loot.is_none() && is_fair_turn && !LOOM {
            self.thief.beg(now);
        }
        loot
    }

    fn any_task(&self) -> Option<Task> {
        let own = &*self.seat.lane;
        let steal = |lane: &Lane| {
            let task = self.take(&lane.tasks)?;
            own.steals().bump();
            Some(task)
        };
        self.take(&self.pool.injector)
            .or_else(|| {
                self.lanes()
                    .filter(|lane| lane.index() != own.index())
                    .find_map(steal)
            })
            // Under the lock, since quiescence relies on this queue being really empty.
            .or_else(|| self.refill(&own.tasks))
    }

    #[inline]
    fn take<S>(&self, queue: &TaskQueue<S>) -> Option<Task> {
        if queue.looks_empty() {
            None
        } else {
            queue.pop_ready().or_else(|| self.refill(queue))
        }
    }

    fn refill<S>(&self, queue: &TaskQueue<S>) -> Option<Task> {
        let task = queue.lock().pop();
        // A searcher may have missed the tasks that were moving to the outbox.
        if task.is_some() && !queue.looks_empty() {
            self.pool.summon(Urgency::Now);
        }
        task
    }

    /// Empties this worker's queue into the injector, before it gives up its place under a backlog.
    fn pass_on_tasks(&self) {
        self.seat.arm();
        let mut own = self.seat.lane.tasks.lock();
        let mut injector = self.pool.injector.inbox();
        while let Some(task) = own.pop() {
            injector.push(task, 0);
        }
    }

    /// Goes idle until woken as a searcher, or retires.
    fn rest(&self, found: Found) -> Option<Retired> {
        let pool = self.pool;
        let census = pool.occupancy.census();
        let is_last_hope = census.searchers() == 1 && census.places_taken() < pool.places();
        let mut dozes = found == Found::Crumbs;
        if found == Found::Nothing && is_last_hope {
            self.thief.arm_all();
            dozes = !self.thief.are_all_armed();
            if dozes && LOOM {
                sync::yield_now();
                return None;
            }
        }

        let mut injector = pool.injector.lock();
        if pool.core.state() > RunState::Running && pool.is_quiescent(&mut injector) {
            pool.occupancy.remove_searcher(false);
            let retired = self.worker.retire();
            drop(injector);
            pool.wake_all();
            return Some(retired);
        }
        let dozes = dozes && pool.occupancy.start_dozing();
        let ticket = IdleList::push(&mut injector.inbox, self.worker.sleeper());
        pool.occupancy.remove_searcher(found == Found::Waiting);
        drop(injector);

        if dozes {
            self.doze(ticket);
            return None;
        }
        pool.summon_if_needed();
        self.sleep(ticket)
    }

    /// Looks again after a nap, which spares owners of small work the cost of waking a thread.
    fn doze(&self, ticket: IdleTicket) {
        self.pool.summon_if_needed();
        if !self.worker.sleep(Deadline::after(NAP)) {
            self.end_wait(ticket, || false);
        }
        self.pool.occupancy.stop_dozing();
    }

    fn sleep(&self, ticket: IdleTicket) -> Option<Retired> {
        let pool = self.pool;
        let is_spare = || pool.core.workers() > pool.parallelism();
        let keep_alive = Deadline::after(pool.config.keep_alive);
        let as_spare = if is_spare() {
            Deadline::after(SPARE_KEEP_ALIVE)
        } else {
            Deadline::Never
        };
        if self.worker.sleep(keep_alive.min(as_spare)) {
            return None;
        }
        self.end_wait(ticket, || is_spare() || keep_alive.has_passed())
    }

    /// After a timeout, retires if `may_retire` and nothing would be stranded, or else searches.
    fn end_wait(&self, ticket: IdleTicket, may_retire: impl FnOnce() -> bool) -> Option<Retired> {
        let pool = self.pool;
        let mut inbox = pool.injector.inbox();
        if !inbox.remove(ticket) {
            drop(inbox);
            self.worker.sleep(Deadline::Never);
            return None;
        }
        let is_needed = pool.core.workers() == 1
            && !(inbox.is_empty()
                && pool
                    .lanes(Role::Worker)
                    .iter()
                    .all(|lane| !lane.has_offers()));
        if may_retire() && !is_needed && !self.seat.lane.has_offers() {
            return Some(self.worker.retire());
        }
        pool.occupancy.add_searchers(1);
        None
    }
}
