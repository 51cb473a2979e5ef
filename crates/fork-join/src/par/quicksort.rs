//! The unstable sort: partitions in place, and in parallel, until std's sort can take the parts.

use std::cmp::Ordering;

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
    if len <= sizes.largest_part || allowance == 0 {
        return slice.sort_unstable_by(compare);
    }
    slice.swap(0, choose_pivot(slice, compare));
    let (pivot, rest) = slice.split_first_mut().expect("the slice is long");
    let pivot = &*pivot;
    let less = partition(rest, sizes.largest_block, &|x| compare(x, pivot).is_lt());
    // So few are less than a median when many are equal to it. Those need no more sorting.
    let equal = match less < len / 4 {
        true => partition(&mut rest[less..], sizes.largest_block, &|x| {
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

/// The index of the median of a sample.
fn choose_pivot<T>(slice: &[T], compare: &impl Fn(&T, &T) -> Ordering) -> usize {
    let count = (slice.len().isqrt() / 4).min(1023) | 1;
    let stride = slice.len() / count;
    // One from each stride, at an offset that varies so that periodic input is sampled fairly.
    let offset = |index: usize| index.wrapping_mul(index).wrapping_mul(0x9e37_79b9) % stride;
    let mut sample: Vec<_> = (0..count).map(|i| i * stride + offset(i)).collect();
    let by_element = |&a: &usize, &b: &usize| compare(&slice[a], &slice[b]);
    *sample.select_nth_unstable_by(count / 2, by_element).1
}

/// Moves the elements that pass `test` to the front, and counts them.
fn partition<T: Send>(
    slice: &mut [T],
    largest_block: usize,
    test: &(impl Fn(&T) -> bool + Sync),
) -> usize {
    if slice.len() <= largest_block {
        return partition_block(slice, test);
    }
    let (left, right) = slice.split_at_mut(slice.len() / 2);
    let (left_passed, right_passed) = join(
        || partition(left, largest_block, test),
        || partition(right, largest_block, test),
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
