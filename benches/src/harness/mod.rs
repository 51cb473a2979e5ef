//! What a workload is, how it is sampled, and the instruments that suites share.

pub mod child;
pub mod heap;
pub mod jdk;
mod run;
mod sample;
pub mod tally;
mod target;
mod workload;

pub use run::{Effort, Outcome, Score, median, quantile, run, settle};
pub use sample::{Batch, Metric, Sample, Unit};
pub use target::{Target, Verdict};
pub use workload::{
    Contestant, POOLWORKS, Pace, SEQUENTIAL, Sampler, Shared, Suite, Workload, shared,
};
