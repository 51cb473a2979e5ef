//! Merge sort as a `RecursiveTask`, the way it is written for Java's `ForkJoinPool`.
//!
//! `cargo run --release --example merge_sort -- [COUNT]`
//!
//! To sort in a real program, call `poolworks::par::sort`.

use std::time::Instant;
use std::{env, iter};

use anyhow::{Context, Result, ensure};
use poolworks::prelude::*;

/// Up to this length, std's sort is faster than more merging.
const LEAF: usize = 1 << 16;

/// Sorts `data`, with the help of a `scratch` slice of the same length.
struct MergeSort<'a, T> {
    data: &'a mut [T],
    scratch: &'a mut [T],
}

impl<T: Ord + Copy + Send> RecursiveTask for MergeSort<'_, T> {
    type Output = ();

    fn compute(self) {
        let Self { data, scratch } = self;
        if data.len() <= LEAF {
            return data.sort();
        }
        let middle = data.len() / 2;
        let (left, right) = data.split_at_mut(middle);
        let (left_scratch, right_scratch) = scratch.split_at_mut(middle);
        let half = |data, scratch| move || MergeSort { data, scratch }.compute();
        poolworks::join(half(left, left_scratch), half(right, right_scratch));
        scratch.copy_from_slice(data);
        merge(&scratch[..middle], &scratch[middle..], data);
    }
}

/// Of two equal elements, the left one comes first.
fn merge<T: Ord + Copy>(left: &[T], right: &[T], merged: &mut [T]) {
    let (mut l, mut r) = (0, 0);
    while l < left.len() && r < right.len() {
        let from_right = right[r] < left[l];
        merged[l + r] = if from_right { right[r] } else { left[l] };
        l += usize::from(!from_right);
        r += usize::from(from_right);
    }
    let rest = if l < left.len() {
        &left[l..]
    } else {
        &right[r..]
    };
    merged[l + r..].copy_from_slice(rest);
}

fn merge_sort<T: Ord + Copy + Send>(pool: &ForkJoinPool, data: &mut [T]) {
    let scratch = &mut data.to_vec();
    pool.invoke(MergeSort { data, scratch });
}

fn main() -> Result<()> {
    let count = match env::args().nth(1) {
        Some(text) => text
            .parse()
            .with_context(|| format!("COUNT must be a whole number, not `{text}`"))?,
        None => 5_000_000,
    };
    let mut input = Vec::new();
    input
        .try_reserve_exact(count)
        .with_context(|| format!("no room for {count} numbers"))?;
    input.extend(iter::repeat_with(|| fastrand::u32(..)).take(count));

    for threads in [1, poolworks::current_parallelism()] {
        let (pool, mut numbers) = (ForkJoinPool::new(threads), input.clone());
        let start = Instant::now();
        merge_sort(&pool, &mut numbers);
        let time = start.elapsed();
        ensure!(numbers.is_sorted(), "the numbers are not sorted");
        println!("parallelism {threads}: sorted {count} numbers in {time:.1?}");
    }
    Ok(())
}

#[test]
fn agrees_with_std() {
    let (pool, mut random) = (ForkJoinPool::new(3), fastrand::Rng::with_seed(1));
    for count in [0, 1, LEAF + 1, 3 * LEAF] {
        let mut numbers = Vec::from_iter((0..count).map(|_| random.u16(..)));
        let mut expected = numbers.clone();
        expected.sort_unstable();
        merge_sort(&pool, &mut numbers);
        assert!(numbers == expected);
    }
}
