//! The sorts. Std's sorts do the work of each thread.

use std::cmp::Ordering;

use super::merge::merge_runs;
use super::quicksort::{SMALLEST_PART, quicksort};
use super::{chunks_mut, for_each};
use crate::current_parallelism;
use crate::seat::participate;

/// More runs even out the threads' work, and each doubling costs a pass of merges.
const RUNS_PER_THREAD: usize = 2;

/// How many parts of a pass of merges each thread should get.
const MERGES_PER_THREAD: usize = 8;

/// Sorts the slice, keeping equal elements in their order.
///
/// It takes O(n log n) comparisons on any input and O(n) on sorted input, and allocates room for a
/// copy of the slice. If the comparison panics, or is not a total order (which may cause a panic),
/// the order is unspecified and the slice still holds each of its elements once.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let mut words = ["pear", "fig", "apple"];
/// poolworks::par::sort(&mut words);
/// assert_eq!(words, ["apple", "fig", "pear"]);
/// ```
pub fn sort<T: Ord + Send>(slice: &mut [T]) {
    sort_by(slice, T::cmp);
}

/// [`sort`], in the order given by `compare`.
pub fn sort_by<T: Send>(slice: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    let is_less = |a: &T, b: &T| compare(a, b).is_lt();
    let sort_alone = |run: &mut [T]| run.sort_by(&compare);
    share(slice, sort_alone, |slice, threads| {
        let len = slice.len();
        let run = len.div_ceil((threads * RUNS_PER_THREAD).min(len.div_ceil(SMALLEST_PART)));
        for_each(chunks_mut(slice, run), sort_alone);
        let mut seams = (run..len).step_by(run);
        if seams.any(|seam| is_less(&slice[seam], &slice[seam - 1])) {
            merge_runs(slice, run, threads * MERGES_PER_THREAD, &is_less);
        }
    });
}

/// [`sort`], by a key that is computed for each comparison.
pub fn sort_by_key<T: Send, K: Ord>(slice: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_by(slice, move |a, b| key(a).cmp(&key(b)));
}

/// Sorts the slice in place. Equal elements may change their order.
///
/// It needs no copy of the slice, and is usually faster than [`sort`]; the rest is as there.
/// Elements must be `Sync`, because several threads compare them with one pivot.
pub fn sort_unstable<T: Ord + Send + Sync>(slice: &mut [T]) {
    sort_unstable_by(slice, T::cmp);
}

/// [`sort_unstable`], in the order given by `compare`.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let mut readings = [2.5, -1.0, 0.25];
/// poolworks::par::sort_unstable_by(&mut readings, f64::total_cmp);
/// assert_eq!(readings, [-1.0, 0.25, 2.5]);
/// ```
pub fn sort_unstable_by<T: Send + Sync>(
    slice: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering + Sync,
) {
    share(
        slice,
        |slice| slice.sort_unstable_by(&compare),
        |slice, threads| quicksort(slice, threads, &compare),
    );
}

/// [`sort_unstable`], by a key that is computed for each comparison.
pub fn sort_unstable_by_key<T: Send + Sync, K: Ord>(slice: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_unstable_by(slice, move |a, b| key(a).cmp(&key(b)));
}

/// Sorts with `sort_together`, which is told the number of threads, if that can pay.
fn share<T>(
    slice: &mut [T],
    sort_alone: impl FnOnce(&mut [T]),
    sort_together: impl FnOnce(&mut [T], usize),
) {
    if slice.len() <= SMALLEST_PART || size_of::<T>() == 0 {
        return sort_alone(slice);
    }
    participate(|| match current_parallelism() {
        1 => sort_alone(slice),
        threads => sort_together(slice, threads),
    });
}
