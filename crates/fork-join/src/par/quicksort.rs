//! The unstable sort: partitions in place, and in parallel, until std's sort can take the parts.
//!
//! Std's sort gains nothing from input that is nearly in order. Such input is partitioned further, in
//! a way that keeps its order, until the parts are sorted or tiny.

use std::cmp::Ordering;

use super::partition::{Block, Order, SMALLEST_BLOCK, partition};
use super::scan::is_sorted;
use super::sort::{SMALLEST_PART, SortPlan};
use crate::free::join;

/// How many parts each thread should get, so that all finish at about the same time.
const PARTS_PER_THREAD: usize = 8;

/// After this many lopsided partitions in one line of descent, std's sort takes over. It is
/// O(n log n) on any input.
const LOPSIDED_ALLOWANCE: u32 = 4;

/// A part that is nearly in order is partitioned down to this size.
const TINY: usize = 64;

pub(super) fn quicksort<T: Send + Sync>(
    slice: &mut [T],
    plan: SortPlan,
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) {
    if slice.len() <= TINY {
        return slice.sort_unstable_by(compare);
    }
    let parts = match plan.threads {
        1 => 1,
        threads => threads * PARTS_PER_THREAD,
    };
    let share = slice.len().div_ceil(plan.threads).max(SMALLEST_BLOCK);
    let sizes = Sizes {
        largest_part: (slice.len() / parts)
            .max(SMALLEST_PART)
            .min(plan.leaf.saturating_mul(2)),
        block: Block {
            largest: share,
            longest_pass: plan.longest_pass(),
        },
    };
    sort(slice, sizes, LOPSIDED_ALLOWANCE, Order::Shuffled, compare);
}

/// The most elements that one thread sorts, or partitions, by itself.
#[derive(Clone, Copy)]
struct Sizes {
    largest_part: usize,
    block: Block,
}

/// `expected` is the order of the slice that this one was cut from.
fn sort<T: Send + Sync>(
    slice: &mut [T],
    sizes: Sizes,
    mut allowance: u32,
    expected: Order,
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) {
    let len = slice.len();
    if len <= TINY && expected == Order::NearlySorted {
        return insertion_sort(slice, compare);
    }
    if is_sorted(slice, |a, b| compare(a, b).is_le()) {
        return;
    }
    if len <= TINY || allowance == 0 {
        return slice.sort_unstable_by(compare);
    }
    let (pivot, order) = match len <= SMALLEST_PART {
        true => choose_pivot_quickly(slice, expected, compare),
        false => choose_pivot(slice, compare),
    };
    if len <= sizes.largest_part && order == Order::Shuffled {
        return slice.sort_unstable_by(compare);
    }
    slice.swap(0, pivot);
    let (pivot, rest) = slice.split_first_mut().expect("the slice is long");
    let pivot = &*pivot;
    let less = partition(rest, sizes.block, order, &|x| compare(x, pivot).is_lt());
    // So few are less than a median only when many are equal to it. Those need no more sorting.
    let equal = match less < len / 4 {
        true => partition(&mut rest[less..], sizes.block, order, &|x| {
            compare(x, pivot).is_le()
        }),
        false => 0,
    };
    slice.swap(0, less);
    let (left, rest) = slice.split_at_mut(less);
    let right = &mut rest[1 + equal..];
    if left.len().max(right.len()) > len - len / 8 {
        allowance -= 1;
    }
    let sort = |part: &mut [T]| sort(part, sizes, allowance, order, compare);
    if len <= SMALLEST_PART.min(sizes.largest_part) {
        sort(left);
        sort(right);
    } else {
        join(|| sort(left), || sort(right));
    }
}

/// Costs one comparison for each element that is in its place.
fn insertion_sort<T>(slice: &mut [T], compare: &impl Fn(&T, &T) -> Ordering) {
    for mut index in 1..slice.len() {
        while index > 0 && compare(&slice[index], &slice[index - 1]).is_lt() {
            slice.swap(index, index - 1);
            index -= 1;
        }
    }
}

/// The index of the median of a large sample.
fn choose_pivot<T>(slice: &[T], compare: &impl Fn(&T, &T) -> Ordering) -> (usize, Order) {
    let count = (slice.len().isqrt() / 4).min(1023) | 1;
    let stride = slice.len() / count;
    // One from each stride, at an offset that varies so that periodic input is sampled fairly.
    let offset = |index: usize| index.wrapping_mul(index).wrapping_mul(0x9e37_79b9) % stride;
    let mut sample: Vec<_> = (0..count).map(|i| i * stride + offset(i)).collect();
    median(slice, &mut sample, count / 4, compare)
}

/// The index of the median of a few elements. Being so few, they must be far out of order to overrule
/// `expected`.
fn choose_pivot_quickly<T>(
    slice: &[T],
    expected: Order,
    compare: &impl Fn(&T, &T) -> Ordering,
) -> (usize, Order) {
    let mut sample = [1, 2, 3, 4, 5, 6, 7].map(|eighths| slice.len() / 8 * eighths);
    let most_descents = match expected {
        Order::NearlySorted => 2,
        Order::Shuffled => 1,
    };
    median(slice, &mut sample, most_descents, compare)
}

/// The median of `sample`, whose indices rise.
#[inline]
fn median<T>(
    slice: &[T],
    sample: &mut [usize],
    most_descents: usize,
    compare: &impl Fn(&T, &T) -> Ordering,
) -> (usize, Order) {
    let by_element = |&a: &usize, &b: &usize| compare(&slice[a], &slice[b]);
    let descents = sample
        .windows(2)
        .filter(|pair| by_element(&pair[0], &pair[1]).is_gt())
        .count();
    let middle = sample.len() / 2;
    if descents > 0 {
        sample.select_nth_unstable_by(middle, by_element);
    }
    let order = if descents <= most_descents {
        Order::NearlySorted
    } else {
        Order::Shuffled
    };
    (sample[middle], order)
}
