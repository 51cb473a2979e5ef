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

mod executor;
mod join;
mod loops;
mod pool_set;
mod scope;
mod sweep;
mod timer;
mod work;

use std::num::NonZeroUsize;

use crate::harness::Suite;

/// The pool size that the targets are set for.
pub const DEFAULT_THREADS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// Every suite, for pools of `threads` threads.
pub fn all(threads: usize) -> Vec<Suite> {
    vec![
        join::suite(threads),
        join::scaling(threads),
        scope::suite(threads),
        loops::suite(threads),
        executor::suite(threads),
        timer::suite(threads),
        pool_set::suite(threads),
        sweep::suite(threads),
    ]
}
