//! The libraries that offer parallel loops.

use poolworks::{ForkJoinPool, par};
use rayon::prelude::*;

use crate::suites::join::runtimes::{self, Runtime};

/// A library's loops. They run on the caller's pool, or else on the global one.
pub trait Loops: 'static {
    /// The library's pool, for running the loops inside one.
    type Pool: Runtime;
    const NAME: &'static str = <Self::Pool as Runtime>::NAME;

    /// Sizes the global pool, unless it has been started.
    fn start(threads: usize);
    fn for_each(numbers: &mut [u32], body: impl Fn(&mut u32) + Send + Sync);
    fn map<T: Sync, U: Send>(items: &[T], body: impl Fn(&T) -> U + Send + Sync) -> Vec<U>;
    fn sum(numbers: &[u32], term: impl Fn(&u32) -> u64 + Send + Sync) -> u64;
    fn sort(numbers: &mut [u32]);
    fn sort_unstable(numbers: &mut [u32]);
    fn filter_map(numbers: &[u32], body: impl Fn(&u32) -> Option<u32> + Send + Sync) -> Vec<u32>;
    fn find_first(numbers: &[u32], test: impl Fn(&&u32) -> bool + Send + Sync) -> Option<&u32>;
    /// Passes `body` each chunk and its number.
    fn for_each_chunk<T: Send>(
        items: &mut [T],
        size: usize,
        body: impl Fn(usize, &mut [T]) + Send + Sync,
    );
    fn fold<T: Sync, A: Send>(
        items: &[T],
        init: impl Fn() -> A + Send + Sync,
        fold: impl Fn(A, &T) -> A + Send + Sync,
        reduce: impl Fn(A, A) -> A + Send + Sync,
    ) -> A;
}

pub struct Poolworks;

impl Loops for Poolworks {
    type Pool = runtimes::Poolworks;

    fn start(threads: usize) {
        let _already_started = ForkJoinPool::builder().parallelism(threads).build_global();
        assert_eq!(poolworks::current_parallelism(), threads);
    }

    fn for_each(numbers: &mut [u32], body: impl Fn(&mut u32) + Send + Sync) {
        par::for_each(numbers, body);
    }

    fn map<T: Sync, U: Send>(items: &[T], body: impl Fn(&T) -> U + Send + Sync) -> Vec<U> {
        par::map(items, body)
    }

    fn sum(numbers: &[u32], term: impl Fn(&u32) -> u64 + Send + Sync) -> u64 {
        par::fold(numbers, || 0, |sum, n| sum + term(n), |a, b| a + b)
    }

    fn sort(numbers: &mut [u32]) {
        par::sort(numbers);
    }

    fn sort_unstable(numbers: &mut [u32]) {
        par::sort_unstable(numbers);
    }

    fn filter_map(numbers: &[u32], body: impl Fn(&u32) -> Option<u32> + Send + Sync) -> Vec<u32> {
        par::filter_map(numbers, body)
    }

    fn find_first(numbers: &[u32], test: impl Fn(&&u32) -> bool + Send + Sync) -> Option<&u32> {
        par::find_first(numbers, test)
    }

    fn for_each_chunk<T: Send>(
        items: &mut [T],
        size: usize,
        body: impl Fn(usize, &mut [T]) + Send + Sync,
    ) {
        par::for_each(
            par::enumerate(par::chunks_mut(items, size)),
            |(index, chunk)| body(index, chunk),
        );
    }

    fn fold<T: Sync, A: Send>(
        items: &[T],
        init: impl Fn() -> A + Send + Sync,
        fold: impl Fn(A, &T) -> A + Send + Sync,
        reduce: impl Fn(A, A) -> A + Send + Sync,
    ) -> A {
        par::fold(items, init, fold, reduce)
    }
}

pub struct Sequential;

impl Loops for Sequential {
    type Pool = runtimes::Sequential;

    fn start(_: usize) {}

    fn for_each(numbers: &mut [u32], body: impl Fn(&mut u32) + Send + Sync) {
        numbers.iter_mut().for_each(body);
    }

    fn map<T: Sync, U: Send>(items: &[T], body: impl Fn(&T) -> U + Send + Sync) -> Vec<U> {
        items.iter().map(body).collect()
    }

    fn sum(numbers: &[u32], term: impl Fn(&u32) -> u64 + Send + Sync) -> u64 {
        numbers.iter().map(term).sum()
    }

    fn sort(numbers: &mut [u32]) {
        numbers.sort();
    }

    fn sort_unstable(numbers: &mut [u32]) {
        numbers.sort_unstable();
    }

    fn filter_map(numbers: &[u32], body: impl Fn(&u32) -> Option<u32> + Send + Sync) -> Vec<u32> {
        numbers.iter().filter_map(body).collect()
    }

    fn find_first(numbers: &[u32], test: impl Fn(&&u32) -> bool + Send + Sync) -> Option<&u32> {
        numbers.iter().find(test)
    }

    fn for_each_chunk<T: Send>(
        items: &mut [T],
        size: usize,
        body: impl Fn(usize, &mut [T]) + Send + Sync,
    ) {
        items
            .chunks_mut(size)
            .enumerate()
            .for_each(|(index, chunk)| body(index, chunk));
    }

    fn fold<T: Sync, A: Send>(
        items: &[T],
        init: impl Fn() -> A + Send + Sync,
        fold: impl Fn(A, &T) -> A + Send + Sync,
        _: impl Fn(A, A) -> A + Send + Sync,
    ) -> A {
        items.iter().fold(init(), fold)
    }
}

pub struct Rayon;

impl Loops for Rayon {
    type Pool = runtimes::Rayon;

    fn start(threads: usize) {
        let _already_started = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build_global();
        assert_eq!(rayon::current_num_threads(), threads);
    }

    fn for_each(numbers: &mut [u32], body: impl Fn(&mut u32) + Send + Sync) {
        numbers.par_iter_mut().for_each(body);
    }

    fn map<T: Sync, U: Send>(items: &[T], body: impl Fn(&T) -> U + Send + Sync) -> Vec<U> {
        items.par_iter().map(body).collect()
    }

    fn sum(numbers: &[u32], term: impl Fn(&u32) -> u64 + Send + Sync) -> u64 {
        numbers.par_iter().map(term).sum()
    }

    fn sort(numbers: &mut [u32]) {
        numbers.par_sort();
    }

    fn sort_unstable(numbers: &mut [u32]) {
        numbers.par_sort_unstable();
    }

    fn filter_map(numbers: &[u32], body: impl Fn(&u32) -> Option<u32> + Send + Sync) -> Vec<u32> {
        numbers.par_iter().filter_map(body).collect()
    }

    fn find_first(numbers: &[u32], test: impl Fn(&&u32) -> bool + Send + Sync) -> Option<&u32> {
        numbers.par_iter().find_first(test)
    }

    fn for_each_chunk<T: Send>(
        items: &mut [T],
        size: usize,
        body: impl Fn(usize, &mut [T]) + Send + Sync,
    ) {
        items
            .par_chunks_mut(size)
            .enumerate()
            .for_each(|(index, chunk)| body(index, chunk));
    }

    fn fold<T: Sync, A: Send>(
        items: &[T],
        init: impl Fn() -> A + Send + Sync,
        fold: impl Fn(A, &T) -> A + Send + Sync,
        reduce: impl Fn(A, A) -> A + Send + Sync,
    ) -> A {
        items.par_iter().fold(&init, fold).reduce(&init, reduce)
    }
}
