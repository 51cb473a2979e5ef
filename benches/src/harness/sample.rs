//! What one run of a contestant yields.

use std::time::{Duration, Instant};

/// How a figure is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A time.
    Nanoseconds,
    /// An amount of memory.
    Bytes,
    /// A plain number.
    Count,
}

impl Unit {
    /// Writes `value` with about three digits.
    pub fn format(self, value: f64) -> String {
        let suffixes: &[&str] = match self {
            Self::Nanoseconds => &[" ns", " µs", " ms", " s"],
            Self::Bytes => &[" B", " kB", " MB", " GB"],
            Self::Count => &[""],
        };
        let (mut value, mut step) = (value, 0);
        while value >= 999.5 && step + 1 < suffixes.len() {
            value /= 1e3;
            step += 1;
        }
        let decimals = match value {
            _ if value >= 99.95 || (value.fract() == 0.0 && step == 0) => 0,
            9.995.. => 1,
            0.1.. => 2,
            _ => 3,
        };
        format!("{value:.decimals$}{}", suffixes[step])
    }
}

/// Something measured. Less is always better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metric {
    /// Its name in the report.
    pub name: &'static str,
    /// How it is written.
    pub unit: Unit,
}

impl Metric {
    /// The time that one operation takes: what most workloads measure.
    pub const TIME: Self = Self::new("time", Unit::Nanoseconds);

    /// A metric of a suite's own.
    pub const fn new(name: &'static str, unit: Unit) -> Self {
        Self { name, unit }
    }
}

/// The figures from one run of a contestant, each per operation.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Figures that are compared. Each gets a row in the report.
    pub readings: Vec<(Metric, f64)>,
    /// Events, such as steals, that explain the readings. The report gives their means.
    pub events: Vec<(&'static str, f64)>,
}

impl Sample {
    /// A sample with one reading.
    pub fn of(metric: Metric, value: f64) -> Self {
        Self::default().and(metric, value)
    }

    /// `operations` took `elapsed` in all.
    pub fn time(elapsed: Duration, operations: u64) -> Self {
        Self::of(Metric::TIME, elapsed.as_nanos() as f64 / operations as f64)
    }

    /// Adds a reading.
    pub fn and(mut self, metric: Metric, value: f64) -> Self {
        self.readings.push((metric, value));
        self
    }
}

/// Repeats an operation often enough for a sample to stand well above the clock's noise.
#[derive(Debug)]
pub struct Batch {
    size: u64,
    total: u64,
}

impl Default for Batch {
    fn default() -> Self {
        Self { size: 1, total: 0 }
    }
}

impl Batch {
    const SHORTEST: Duration = Duration::from_millis(10);

    /// Times a batch of calls to `operation`.
    pub fn time(&mut self, mut operation: impl FnMut()) -> Sample {
        self.time_with(|size| {
            let start = Instant::now();
            for _ in 0..size {
                operation();
            }
            start.elapsed()
        })
    }

    /// Times `operation` on inputs from `prepare`, which `check` then looks at. Those two are off
    /// the clock, which is read for each operation: it should take microseconds at least.
    pub fn time_prepared<T>(
        &mut self,
        mut prepare: impl FnMut() -> T,
        mut operation: impl FnMut(&mut T),
        mut check: impl FnMut(T),
    ) -> Sample {
        let mut once = |_| {
            let mut input = prepare();
            let start = Instant::now();
            operation(&mut input);
            let elapsed = start.elapsed();
            check(input);
            elapsed
        };
        self.time_with(|size| (0..size).map(&mut once).sum())
    }

    /// Has `batch` run and time the given number of operations, so that it can leave their
    /// preparation and checks off the clock. A batch that proves too short is run again, larger.
    pub fn time_with(&mut self, mut batch: impl FnMut(u64) -> Duration) -> Sample {
        let first = self.total == 0;
        loop {
            let elapsed = batch(self.size);
            self.total += self.size;
            // Later batches get slack: dropping every fast one would bias the median.
            if elapsed >= Self::SHORTEST / if first { 1 } else { 10 } {
                return Sample::time(elapsed, self.size);
            }
            self.size *= 2;
        }
    }

    /// Records that the caller ran a number of operations of its own choosing in `elapsed`.
    pub fn timed(&mut self, elapsed: Duration, operations: u64) -> Sample {
        self.total += operations;
        Sample::time(elapsed, operations)
    }

    /// How many operations have run so far.
    pub fn total(&self) -> u64 {
        self.total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(Unit::Nanoseconds.format(4.256), "4.26 ns");
        assert_eq!(Unit::Nanoseconds.format(999.7), "1.00 µs");
        assert_eq!(Unit::Nanoseconds.format(29_940_000.0), "29.9 ms");
        assert_eq!(Unit::Bytes.format(48.0), "48 B");
        assert_eq!(Unit::Count.format(12_345.6), "12346");
    }

    #[test]
    fn a_batch_grows_until_it_is_long_enough() {
        let mut largest = 0;
        let sample = Batch::default().time_with(|size| {
            largest = size;
            Duration::from_micros(size)
        });
        assert_eq!(largest, 16_384);
        assert_eq!(sample.readings, [(Metric::TIME, 1000.0)]);
    }
}
