//! Finding work on other lanes: take what is offered, ask for more, and force a silent owner.

use std::time::Duration;

use poolworks_core::idle::Spinner;

use crate::lane::{Demand, Extent, Lane, Loot, Request};
use crate::moment::Moment;
use crate::node::Node;
use crate::seat::{Seat, next_serial};

/// How long an owner has to answer before it is robbed: about the cost of the barrier.
const PATIENCE: Duration = Duration::from_micros(4);
/// Long enough to ask, be ignored, and force.
const SHORT_SEARCH: Duration = Duration::from_micros(12);

/// What a look at the lanes suggests, the most promising last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Prospect {
    /// Every lane is armed.
    None,
    /// An owner has been asked and has not answered.
    Silent,
    /// An owner is forking, or there is work that is not ripe yet.
    Lively,
}

impl Prospect {
    /// How long to search in all. `spins` says whether long searches have lately paid.
    pub fn search_time(self, spins: bool) -> Duration {
        match self {
            _ if spins => Spinner::LIMIT,
            Self::None => Duration::ZERO,
            Self::Silent | Self::Lively => SHORT_SEARCH,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Thief<'a> {
    pub seat: Seat,
    /// The node that the thread waits for. An idle worker has none, and may run anything.
    pub under: Option<&'a Node>,
}

impl Thief<'_> {
    fn victims(&self) -> impl Iterator<Item = &Lane> {
        let own = self.seat.lane.lane;
        // Each steal moves the start on, so that no lane is always last.
        let start = own.index() + 1 + own.steals().get() as usize;
        let lanes = self.seat.pool.lanes(self.seat.role).iter_from(start);
        lanes
            .filter(move |lane| !own.is(lane) && self.under.is_none_or(|node| lane.may_serve(node)))
    }

    /// The earliest moment at which an offer is ripe for this thread.
    pub fn earliest_offer(&self) -> Moment {
        let own = if self.seat.lane.has_offers() {
            Moment::ALREADY
        } else {
            Moment::NEVER
        };
        self.victims().map(Lane::ripe_at).fold(own, Moment::min)
    }

    pub fn steal(&self, now: Moment) -> Option<Loot> {
        let own = &*self.seat.lane;
        let take = |lane: &Lane| lane.steal(self.under, next_serial());
        own.has_offers().then(|| take(own)).flatten().or_else(|| {
            let loot = self
                .victims()
                .filter(|lane| lane.ripe_at() <= now)
                .find_map(take)?;
            own.steals().bump();
            Some(loot)
        })
    }

    /// Asks each owner for work, and robs those that have ignored a request for too long.
    pub fn beg(&self, now: Moment) -> Prospect {
        let mut prospect = Prospect::None;
        let mut overdue = Vec::new();
        for lane in self.victims() {
            prospect = prospect.max(match lane.demand() {
                _ if lane.has_offers() && lane.ripe_at() > now => Prospect::Lively,
                Demand::Armed => Prospect::None,
                Demand::Open => lane.ask(now).map_or(Prospect::None, |_| Prospect::Lively),
                Demand::Asked(since) => {
                    if since + PATIENCE <= now {
                        let request = lane.ask(now).filter(|_| lane.seems_to_hide_work());
                        overdue.extend(request.map(|request| (lane, request)));
                    }
                    Prospect::Silent
                }
            });
        }
        self.rob(overdue);
        prospect
    }

    /// Tries to arm every lane, as a thread must before it sleeps.
    pub fn arm_all(&self) {
        let now = Moment::now();
        let unarmed = self.victims().filter(|lane| lane.demand() != Demand::Armed);
        self.rob(
            unarmed
                .filter_map(|lane| Some((lane, lane.ask(now)?)))
                .collect(),
        );
    }

    /// Whether no lane that may serve this thread hides work.
    pub fn are_all_armed(&self) -> bool {
        self.victims().all(Lane::is_armed)
    }

    fn rob(&self, requests: Vec<(&Lane, Request)>) {
        let pool = &self.seat.pool;
        if requests.is_empty() {
            return;
        }
        pool.count_barrier();
        // What a waiter may run could lie behind any number of portions.
        let extent = self.under.map_or(Extent::Portion, |_| Extent::All);
        for news in Lane::force_all(requests, extent) {
            if news.0.is_some() {
                pool.forced_steals.add(1);
            }
            pool.announce(news, self.seat.role);
        }
    }
}

impl Loot {
    pub fn run(self, seat: Seat) {
        match self {
            Self::Frame(frame) => frame.run(seat),
            Self::Jobs(scope, jobs) => crate::scope::visit(seat, scope, jobs),
        }
    }
}
