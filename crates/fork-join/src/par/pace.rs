//! How many items go in a batch.
//!
//! A batch cannot be shared, and a thread makes way for another job only between batches. So they start
//! small, grow with the distance covered as long as they stay brief, and shrink again towards the
//! strand's end, where other threads run out of work.

use super::forecast::{Forecast, WORTH_SHARING, WORTH_WAKING, nanos, note_gain};
use crate::moment::Moment;
use crate::seat::Seat;

/// In nanoseconds. Starting a batch takes about ten.
const SHORTEST_BATCH: f32 = 500.0;
const LONGEST_BATCH: f32 = 50_000.0;
const MOST_ITEMS: u64 = 16_384;
/// With fewer items than this for each thread, every item is a batch.
const FEW_ITEMS: u64 = 16;
/// How many batches go by between two looks at the clock.
const BATCHES_PER_CHECK: u32 = 16;
/// What a steal adds to the time of the threads on both sides, in nanoseconds.
const STEAL_COST: f32 = 1_500.0;

/// The sizes of a loop's batches.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    smallest: u64,
    /// Until the items have been timed.
    largest: u64,
    /// However cheap they prove.
    limit: u64,
}

impl Sizes {
    const SINGLE: Self = Self {
        smallest: 1,
        largest: 1,
        limit: 1,
    };

    /// A short loop has at least 8 batches for each thread, and a long one 256 and more, where that
    /// leaves them 1,024 items each. One that is known to be brief has as few as two.
    #[inline]
    fn new(forecast: Forecast, count: u64, threads: u64, shortest_batch: f32) -> Self {
        if count < FEW_ITEMS * threads {
            return Self::SINGLE;
        }
        let share = count / threads;
        let limit = (share / 256).clamp(1024, MOST_ITEMS).min(share / 8);
        let items_in = |time: f32| {
            forecast
                .nanos_per_item
                .map_or(1, |each| (time / each) as u64)
        };
        let smallest = items_in(shortest_batch).clamp(1, (share / 4 * 3).min(MOST_ITEMS));
        let limit = limit.max(smallest);
        Self {
            smallest,
            largest: items_in(LONGEST_BATCH).clamp(smallest, limit),
            limit,
        }
    }
}

/// The state of one strand.
pub(super) struct Pace {
    pub sizes: Sizes,
    count: u64,
    /// `None` if the strand is not timed.
    started: Option<Moment>,
    /// How long publishing the first offer took, which may have included waking a thread.
    publishing: f32,
    /// When the clock was last read, and how many items were done.
    checked: (Moment, u64),
    batches_to_check: u32,
    /// The nanoseconds that thieves have spent on this strand's items, if there were any.
    stolen_work: Option<f32>,
    /// Whether the strand's first offer is yet to be made, and is to be published at once.
    pub is_eager: bool,
    /// Whether no thief is expected. The batches are then cut off the front, which costs less than halving.
    pub is_short: bool,
    /// Whether the workers have not been woken for the loop.
    is_held_back: bool,
}

impl Pace {
    #[inline]
    fn new(sizes: Sizes, count: u64, started: Option<Moment>, first_check: u32) -> Self {
        Self {
            sizes,
            count,
            started,
            checked: (started.unwrap_or(Moment::ALREADY), 0),
            batches_to_check: first_check,
            stolen_work: None,
            publishing: 0.0,
            is_eager: false,
            is_short: false,
            is_held_back: false,
        }
    }

    /// For the caller's strand, which has all `count` items of the loop at first.
    #[inline(always)]
    pub fn of_caller(seat: Seat, forecast: Forecast, count: u64) -> Self {
        if !forecast.skips_timing(count) {
            return Self::timed(seat, forecast, count);
        }
        let sizes = Sizes::new(
            forecast,
            count,
            seat.pool.parallelism() as u64,
            WORTH_SHARING,
        );
        Self {
            is_short: true,
            is_held_back: seat.hold_back_offers(),
            ..Self::new(sizes, count, None, u32::MAX)
        }
    }

    fn timed(seat: Seat, forecast: Forecast, count: u64) -> Self {
        let now = Moment::now();
        let is_short = forecast.is_short(count, now);
        let shortest_batch = if is_short {
            WORTH_SHARING
        } else {
            SHORTEST_BATCH
        };
        let sizes = Sizes::new(
            forecast,
            count,
            seat.pool.parallelism() as u64,
            shortest_batch,
        );
        Self {
            is_short,
            is_held_back: is_short && seat.hold_back_offers(),
            is_eager: !is_short && forecast.is_worth_sharing(count) && seat.pool.has_free_permit(),
            ..Self::new(sizes, count, Some(now), first_check(forecast, count))
        }
    }

    pub fn of_thief(forecast: Forecast, sizes: Sizes, count: u64) -> Self {
        let is_wanted = |seat: Seat| seat.pool.has_free_permit();
        Self {
            is_eager: forecast.is_worth_sharing(count) && Seat::current().is_some_and(is_wanted),
            ..Self::new(
                sizes,
                count,
                Some(Moment::now()),
                first_check(forecast, count),
            )
        }
    }

    /// The size of a batch that is `margin` items from the nearer end of the strand.
    #[inline]
    pub fn batch_size(&self, margin: u64) -> u64 {
        (margin / 2)
            .max(self.sizes.smallest)
            .min(self.sizes.largest)
    }

    /// The first offer has been published.
    #[inline(never)]
    pub fn restart_clock(&mut self) {
        let now = Moment::now();
        self.publishing = nanos(now.since(self.checked.0));
        (self.started, self.checked.0) = (Some(now), now);
    }

    /// A batch has ended, and with it the first `done` items of the strand.
    #[inline]
    pub fn advance(&mut self, done: u64) {
        self.batches_to_check -= 1;
        if self.batches_to_check == 0 {
            self.check(done);
        }
    }

    #[inline(never)]
    fn check(&mut self, done: u64) {
        let now = Moment::now();
        let (then, done_then) = std::mem::replace(&mut self.checked, (now, done));
        let each = nanos(now.since(then)) / (done - done_then) as f32;
        self.sizes.largest = ((LONGEST_BATCH / each) as u64).clamp(1, self.sizes.limit);
        self.batches_to_check = BATCHES_PER_CHECK;
        let spent = nanos(now.since(self.started.unwrap_or(now)));
        if spent.min(each * (self.count - done) as f32) > WORTH_WAKING {
            self.is_short = false;
            self.stop_holding_back();
        }
    }

    #[inline]
    fn stop_holding_back(&mut self) {
        if std::mem::take(&mut self.is_held_back) {
            Seat::current().expect("a loop has a seat").arm();
        }
    }

    pub fn add_stolen_work(&mut self, work: f32) {
        *self.stolen_work.get_or_insert(0.0) += (work - STEAL_COST).max(0.0);
    }

    /// The nanoseconds of work in a timed strand that ends `now`.
    pub fn work(&self, now: Moment) -> f32 {
        nanos(now.since(self.started.unwrap_or(now))) + self.stolen_work.unwrap_or(0.0)
    }

    /// Ends the caller's strand, and with it the loop.
    #[inline]
    pub fn finish(&mut self, forecast: Forecast) {
        self.stop_holding_back();
        if self.started.is_some() {
            let now = Moment::now();
            forecast.correct(self.count, self.work(now), now);
            if self.publishing > 0.0 {
                note_gain(self.stolen_work.unwrap_or(0.0) - self.publishing, now);
            }
        } else if self.stolen_work.is_some() {
            forecast.forget();
        }
    }
}

/// After how many batches a strand first looks at the clock.
fn first_check(forecast: Forecast, count: u64) -> u32 {
    match forecast.is_below(count, LONGEST_BATCH) {
        true => BATCHES_PER_CHECK,
        false => 2,
    }
}
