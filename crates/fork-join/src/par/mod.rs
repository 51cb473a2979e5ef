//! Parallel loops and sorts.
//!
//! A loop takes an [`Input`] and a closure, and returns when every item is done. The input is a
//! [`Source`], such as a range or a slice, or any iterator wrapped in [`bridge()`]. The loop runs on the
//! fork-join pool that the caller is in, or else on the global one, and the caller takes part.
//!
//! ```
//! # use poolworks_fork_join as poolworks;
//! use poolworks::par;
//!
//! let mut squares = par::map(0..1000_u64, |n| n * n);
//! par::for_each(&mut squares, |square| *square %= 7);
//! par::sort_unstable(&mut squares);
//! assert_eq!(par::find_first(&squares, |&&square| square > 2), Some(&4));
//! ```
//!
//! | To | Call | With a closure that can fail |
//! |---|---|---|
//! | act on each item | [`for_each`] | [`try_for_each`] |
//! | build a `Vec`, in order | [`map`], [`filter_map`], [`flat_map`] | [`try_map`], [`try_filter_map`] |
//! | build two | [`partition()`], [`unzip`] | |
//! | build a map, a set or a string | [`collect()`] | [`try_collect`] |
//! | combine the items | [`fold`], [`reduce()`], [`sum`] | [`try_fold`], [`try_fold_reduce`], [`try_reduce`] |
//! | search | [`find_first`], [`find_any`], [`min_by_key`], [`max_by_key`] | |
//! | sort | [`sort()`], [`sort_unstable`], and their `_by` and `_by_key` forms | |
//!
//! The forms that end in `_init`, such as [`for_each_init`], also lend the closure scratch state.
//!
//! # Sharing the work
//!
//! There is no grain size to choose. A loop of a few long items gives each to another thread, and a
//! loop of many cheap ones runs them in batches that the compiler can vectorise. Any batch that has not
//! started can be stolen. Items may run one after another, so one must not wait for another.
//!
//! # Stopping early
//!
//! After an error or a panic no thread starts another batch, and the loop ends when those under way
//! have. Results made so far are dropped. Of several errors, the one from the earliest item is
//! returned; an item that was skipped might have failed too. The first panic resumes in the caller,
//! ahead of any error, and later ones go to the pool's panic handler.
//!
//! Cancelling the task around a loop skips nothing (guarantee 2). To stop on cancellation, return
//! an error from a `try_` form when `is_cancelled()`.

mod bridge;
mod collect;
mod collections;
mod ending;
mod forecast;
mod hash_table;
mod input;
mod kept;
mod loops;
mod merge;
mod merge_sort;
mod pace;
mod partition;
mod quicksort;
mod range;
mod reduce;
mod runs;
mod scan;
mod sort;
mod source;
mod split;
mod stream;

pub use bridge::{Bridge, bridge};
pub use collections::{Collection, collect, try_collect};
pub use input::Input;
pub use loops::{
    filter_map, filter_map_init, find_any, find_first, flat_map, for_each, for_each_init, map,
    map_init, partition, try_filter_map, try_filter_map_init, try_for_each, try_for_each_init,
    try_map, try_map_init, unzip,
};
pub use reduce::{
    fold, max_by_key, min_by_key, reduce, sum, try_fold, try_fold_reduce, try_reduce,
};
pub use sort::{sort, sort_by, sort_by_key, sort_unstable, sort_unstable_by, sort_unstable_by_key};
pub use source::{Chunks, Enumerate, Source, Zip, chunks, chunks_mut, enumerate, zip};
