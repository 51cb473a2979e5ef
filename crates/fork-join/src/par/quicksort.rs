//! The unstable sort: partitions in place, and in parallel, until std's sort can take the parts.
//!
//! Std's sort gains nothing from input that is nearly in order. Such input is partitioned further, in
//! a way that keeps its order, until the parts are sorted or tiny.

use std::cmp::Ordering;

use super::scan::{is_sorted, leading, trailing};
use super::sort::SMALLEST_PART;
use super::{chunks_mut, for_each, zip};
use crate::join;

/// How many parts each thread should get, so that all finish at about the same time.
const PARTS_PER_THREAD: usize = 8;

/// Partitioning or swapping fewer elements than this is not worth sharing.
const SMALLEST_BLOCK: usize = 16 * 1024;

/// After this many lopsided partitions in one line of descent, std's sort takes over. It is
/// O(n log n) on any input.
const LOPSIDED_ALLOWANCE: u32 = 4;

/// A part that is nearly in order goes to std's sort only at this size.
const TINY: usize = 32;

pub(super) fn quicksort<T: Send + Sync>(
    slice: &mut [T],
    threads: usize,
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) {
    let sizes = Sizes {
        largest_part: (slice.len() / (threads * PARTS_PER_THREAD)).max(SMALLEST_PART),
        largest_block: slice.len().div_ceil(threads).max(SMALLEST_BLOCK),
    };
    sort(slice, sizes, LOPSIDED_ALLOWANCE, compare);
}

/// The most elements that one thread sorts, or partitions, by itself.
#[derive(Clone, Copy)]
struct Sizes {
    largest_part: usize,
    largest_block: usize,
}

fn sort<T: Send + Sync>(
    slice: &mut [T],
    sizes: Sizes,
    mut allowance: u32,
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) {
    let len = slice.len();
    if is_sorted(slice, |a, b| compare(a, b).is_le()) {
        return;
    }
    if len <= TINY || allowance == 0 {
        return slice.sort_unstable_by(compare);
    }
    let (pivot, order) = match len <= sizes.largest_part {
        true => choose_pivot_quickly(slice, compare),
        false => choose_pivot(slice, compare),
    };
    if len <= sizes.largest_part && order == Order::Shuffled {
        return slice.sort_unstable_by(compare);
    }
    slice.swap(0, pivot);
    let (pivot, rest) = slice.split_first_mut().expect("the slice is long");
    let pivot = &*pivot;
    let less = partition(rest, sizes.largest_block, order, &|x| {
        compare(x, pivot).is_lt()
    });
    // So few are less than a median when many are equal to it. Those need no more sorting.
    let equal = match less < len / 4 {
        true => partition(&mut rest[less..], sizes.largest_block, order, &|x| {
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
    join(
        || sort(left, sizes, allowance, compare),
        || sort(right, sizes, allowance, compare),
    );
}

/// What a sample suggests about a slice.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    NearlySorted,
    Shuffled,
}

/// The index of the median of a large sample.
fn choose_pivot<T>(slice: &[T], compare: &impl Fn(&T, &T) -> Ordering) -> (usize, Order) {
    let count = (slice.len().isqrt() / 4).min(1023) | 1;
    let stride = slice.len() / count;
    // One from each stride, at an offset that varies so that periodic input is sampled fairly.
    let offset = |index: usize| index.wrapping_mul(index).wrapping_mul(0x9e37_79b9) % stride;
    let mut sample: Vec<_> = (0..count).map(|i| i * stride + offset(i)).collect();
    median(slice, &mut sample, compare)
}

/// The index of the median of a few elements.
fn choose_pivot_quickly<T>(slice: &[T], compare: &impl Fn(&T, &T) -> Ordering) -> (usize, Order) {
    let mut sample = [1, 2, 3, 4, 5, 6, 7].map(|eighths| slice.len() / 8 * eighths);
    median(slice, &mut sample, compare)
}

/// The median of `sample`, whose indices rise.
#[inline]
fn median<T>(
    slice: &[T],
    sample: &mut [usize],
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
    let order = if descents <= sample.len().div_ceil(16) {
        Order::NearlySorted
    } else {
        Order::Shuffled
    };
    (sample[middle], order)
}

/// Moves the elements that pass `test` to the front, and counts them.
fn partition<T: Send>(
    slice: &mut [T],
    largest_block: usize,
    order: Order,
    test: &(impl Fn(&T) -> bool + Sync),
) -> usize {
    if slice.len() <= largest_block {
        return match order {
            Order::NearlySorted => partition_in_order(slice, test),
            Order::Shuffled => partition_block(slice, test),
        };
    }
    let (left, right) = slice.split_at_mut(slice.len() / 2);
    let (left_passed, right_passed) = join(
        || partition(left, largest_block, order, test),
        || partition(right, largest_block, order, test),
    );
    // Exchange the left's first failures with the right's last passes.
    let misplaced = right_passed.min(left.len() - left_passed);
    let failures = chunks_mut(&mut left[left_passed..][..misplaced], SMALLEST_BLOCK);
    let passes = &mut right[right_passed - misplaced..right_passed];
    for_each(
        zip(failures, chunks_mut(passes, SMALLEST_BLOCK)),
        |(a, b)| {
            a.swap_with_slice(b);
        },
    );
    left_passed + right_passed
}

/// Lomuto's partition. It swaps every element, which is faster than a branch that is mispredicted.
fn partition_block<T>(slice: &mut [T], test: &impl Fn(&T) -> bool) -> usize {
    let mut passed = 0;
    for index in 0..slice.len() {
        let passes = test(&slice[index]);
        slice.swap(passed, index);
        passed += usize::from(passes);
    }
    passed
}

/// Hoare's partition. It moves only the elements that are on the wrong side.
fn partition_in_order<T>(slice: &mut [T], test: &impl Fn(&T) -> bool) -> usize {
    let (mut start, mut end) = (0, slice.len());
    loop {
        start += leading(&slice[start..end], test);
        if end - start < 2 {
            return start;
        }
        end -= trailing(&slice[start + 1..end], |x| !test(x));
        if end - start < 2 {
            return start;
        }
        slice.swap(start, end - 1);
        (start, end) = (start + 1, end - 1);
    }
}
