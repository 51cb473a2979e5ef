//! Work, inputs and drivers that several suites use.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use std::{iter, thread};

use crate::harness::{Batch, Sample, Shared, shared};

/// Computes for a while without touching memory. Each step needs the last one's result and takes
/// about six cycles. Never inlined, so that every contestant runs the same machine code.
#[inline(never)]
pub fn churn(seed: u64, steps: u64) -> u64 {
    let mut state = seed | 1 << 63;
    for _ in 0..steps {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    state >> 32
}

/// How many steps of [`churn`] take `time` on this machine.
pub fn steps_for(time: Duration) -> u64 {
    const STEPS: u64 = 200_000;
    let best = best_time(|| _ = black_box(churn(black_box(1), STEPS)));
    (time.div_duration_f64(best) * STEPS as f64) as u64
}

/// What `work` takes when nothing disturbs it.
pub fn best_time(mut work: impl FnMut()) -> Duration {
    let trials = (0..10).map(|_| timed(&mut work));
    trials.min().expect("there are trials")
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The same `len` random numbers every time.
pub fn random_numbers(len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(7);
    iter::repeat_with(|| random.u32(..)).take(len).collect()
}

/// Numbers to sort.
pub struct Unsorted {
    input: Vec<u32>,
    sorted: Vec<u32>,
}

impl Unsorted {
    pub fn new(len: usize) -> Shared<Self> {
        Self::of(move || random_numbers(len))
    }

    /// Numbers in order, but for this many random exchanges.
    pub fn nearly_sorted(len: usize, exchanges: usize) -> Shared<Self> {
        Self::of(move || {
            let mut numbers = Vec::from_iter(0..len as u32);
            for pair in random_numbers(2 * exchanges).chunks(2) {
                numbers.swap(pair[0] as usize % len, pair[1] as usize % len);
            }
            numbers
        })
    }

    fn of(make: impl FnOnce() -> Vec<u32> + 'static) -> Shared<Self> {
        shared(move || {
            let input = make();
            let mut sorted = input.clone();
            sorted.sort_unstable();
            Self { input, sorted }
        })
    }

    /// Times `sort` on fresh copies. Copying and checking are off the clock.
    pub fn time(&self, batch: &mut Batch, mut sort: impl FnMut(&mut [u32])) -> Sample {
        batch.time_prepared(
            || self.input.clone(),
            |numbers| sort(numbers),
            |numbers| assert!(numbers == self.sorted, "the numbers are not sorted"),
        )
    }
}

/// A chess board with a queen in each of its first rows, as sets of attacked columns in the next.
#[derive(Clone, Copy)]
pub struct Board {
    empty_columns: u32,
    left_diagonals: u32,
    right_diagonals: u32,
}

impl Board {
    pub const SIZE: usize = 12;
    pub const SOLUTIONS: u64 = 14_200;

    pub fn empty() -> Self {
        Self {
            empty_columns: black_box((1 << Self::SIZE) - 1),
            left_diagonals: 0,
            right_diagonals: 0,
        }
    }

    pub fn is_full(self) -> bool {
        self.empty_columns == 0
    }

    /// A bit for each square of the next row that no queen attacks.
    pub fn safe_squares(self) -> u32 {
        self.empty_columns & !(self.left_diagonals | self.right_diagonals)
    }

    /// The board with a queen on the lowest of `squares`.
    pub fn place_first(self, squares: u32) -> Self {
        let square = squares & squares.wrapping_neg();
        Self {
            empty_columns: self.empty_columns ^ square,
            left_diagonals: (self.left_diagonals | square) << 1,
            right_diagonals: (self.right_diagonals | square) >> 1,
        }
    }
}

/// Shares the numbers below `total` among `producers` threads, and waits for them.
pub fn produce(producers: u64, total: u64, producer: impl Fn(Range<u64>) + Sync) {
    let share = |index| producer(total * index / producers..total * (index + 1) / producers);
    thread::scope(|scope| {
        for index in 1..producers {
            scope.spawn(move || share(index));
        }
        share(0);
    });
}

/// Keeps every thread of a pool occupied until it is dropped, so that tasks pile up.
pub struct Blockade(Arc<Barrier>);

impl Blockade {
    pub fn new(threads: usize, execute: impl Fn(Box<dyn FnOnce() + Send>)) -> Self {
        let barrier = Arc::new(Barrier::new(threads + 1));
        for _ in 0..threads {
            let barrier = Arc::clone(&barrier);
            execute(Box::new(move || {
                barrier.wait();
                barrier.wait();
            }));
        }
        barrier.wait();
        Self(barrier)
    }
}

impl Drop for Blockade {
    fn drop(&mut self) {
        self.0.wait();
    }
}

/// `20us` for 20 µs, in a workload's name.
pub fn brief(time: Duration) -> String {
    match time.as_nanos() {
        ns if ns.is_multiple_of(1_000_000) => format!("{}ms", ns / 1_000_000),
        ns if ns.is_multiple_of(1_000) => format!("{}us", ns / 1_000),
        ns => format!("{ns}ns"),
    }
}

/// `1k` for 1,000 and `10m` for 10,000,000, in a workload's name.
pub fn short(count: u64) -> String {
    match count {
        1_000_000.. => format!("{}m", count / 1_000_000),
        _ => format!("{}k", count / 1_000),
    }
}
