//! The suites. Each writes its workloads once, generic over a small trait that every library
//! implements with its fastest ordinary calls.
//!
//! To add one, write a module with a function that returns a [`Suite`], and name it in [`all`]:
//!
//! ```text
//! Workload::new("start-100-pools")
//!     .contestant(POOLWORKS, move || {
//!         let input = ..;                  // set-up: untimed, and skipped by a filter
//!         let mut batch = Batch::default();
//!         move || batch.time(|| assert_eq!(work(&input), expected))
//!     })
//!     .contestant("rayon", ..)
//!     .must_reach(Target::times(2.0, &["rayon"]))
//! ```

mod closures;
mod executor;
mod join;
#[cfg(feature = "recent")]
mod keyed;
#[cfg(feature = "recent")]
mod lock;
mod loops;
mod pool_set;
mod programs;
mod scope;
mod sharing;
mod short_loops;
#[cfg(feature = "recent")]
mod sizing;
#[cfg(feature = "recent")]
mod streaming;
mod sweep;
mod timer;
mod work;

use std::num::NonZeroUsize;
use std::path::Path;

use crate::harness::{POOLWORKS, Pace, Suite, Target, child};

/// The pool size that the targets are set for.
pub const DEFAULT_THREADS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// Every suite that runs by default, for pools of `threads` threads.
pub fn all(threads: usize) -> Vec<Suite> {
    vec![
        join::suite(threads),
        join::scaling(threads),
        scope::suite(threads),
        loops::suite(threads),
        short_loops::suite(threads),
        programs::suite(threads),
        sharing::suite(threads),
        executor::suite(threads),
        closures::suite(threads),
        #[cfg(feature = "recent")]
        keyed::suite(threads),
        #[cfg(feature = "recent")]
        lock::suite(threads),
        #[cfg(feature = "recent")]
        streaming::suite(threads),
        timer::suite(threads),
        pool_set::suite(threads),
        #[cfg(feature = "recent")]
        sizing::suite(threads),
        sweep::suite(threads),
    ]
}

/// Sweeps in small steps, which find cliffs between the rows of the other suites.
pub fn fine(threads: usize) -> Vec<Suite> {
    vec![
        short_loops::fine(threads),
        sharing::fine(threads),
        closures::fine(threads),
    ]
}

/// Whether `filter` picks the workload with this full name. A [`fine`] sweep takes minutes, so only
/// a filter that starts as its name does can pick it.
pub fn matches(filter: &str, name: &str) -> bool {
    name.contains(filter) && (filter.starts_with("fine") || !name.starts_with("fine"))
}

/// Has the timed workloads of the pools keep up with `program`: these suites, built on another commit.
pub fn add_baseline(suites: &mut [Suite], program: &Path, threads: usize) {
    const BASELINE: &str = "poolworks, baseline";
    const COMPARED: [&str; 7] = [
        "join", "scope", "loops", "programs", "executor", "closures", "timer",
    ];
    let known = child::workloads(program);
    for suite in suites {
        if !COMPARED.contains(&suite.name) {
            continue;
        }
        for mut workload in std::mem::take(&mut suite.workloads) {
            let (program, name) = (program.to_owned(), suite.full_name(&workload));
            if workload.pace == Pace::Brisk && known.contains(&name) {
                workload = workload
                    .contestant(BASELINE, move || {
                        child::start(&program, &name, POOLWORKS, threads)
                    })
                    .must_reach(Target::within(1.05, BASELINE));
            }
            suite.workloads.push(workload);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_filter_that_names_a_fine_sweep_picks_it() {
        assert!(matches("closures/", "closures/fixed-64b"));
        assert!(!matches("closures/", "fine-closures/fixed-64b"));
        assert!(matches("fine-closures/", "fine-closures/fixed-64b"));
    }
}
