//! Scopes with any number of subtasks, beside rayon's.

use std::hint::black_box;
use std::iter;

use super::join::runtimes::{Poolworks, Rayon, Runtime, Sequential, sampler};
use super::work::{Board, churn};
use crate::harness::{POOLWORKS, Sample, Shared, Suite, Target, Workload, shared};

pub fn suite(threads: usize) -> Suite {
    let mut workloads = Vec::new();
    workloads.extend(both_ways::<Skynet>("skynet", threads, 2.0));
    workloads.extend(both_ways::<Queens>("queens-12", threads, 2.0));
    workloads.extend(both_ways::<Lopsided>("unbalanced", threads, 0.95));
    Suite {
        name: "scope",
        method: "Time for a whole tree of nested scopes, with a subtask for every child. skynet is \
                 ten-way with 1M empty leaves; the unbalanced tree has 20,000 leaves of about \
                 2 µs. rayon has no `fork`, so it spawns in both.",
        workloads,
    }
}

fn both_ways<T: Search>(name: &str, threads: usize, factor: f64) -> [Workload; 2] {
    let expected = shared(|| T::run::<Sequential>());
    let peers = |workload: Workload| {
        workload
            .contestant(Rayon::NAME, entry::<T, Rayon>(threads, &expected))
            .contestant(Sequential::NAME, entry::<T, Sequential>(threads, &expected))
            .must_reach(Target::times(factor, &[Rayon::NAME]))
    };
    let spawn = Workload::new(format!("{name}-spawn"))
        .contestant(POOLWORKS, entry::<T, Spawn>(threads, &expected));
    let fork = Workload::new(format!("{name}-fork"))
        .contestant(POOLWORKS, entry::<T, Fork>(threads, &expected));
    [spawn, fork].map(peers)
}

fn entry<T: Search, S: Scopes>(
    threads: usize,
    expected: &Shared<u64>,
) -> impl Fn() -> Box<dyn FnMut() -> Sample> + use<T, S> {
    let expected = expected.clone();
    move || {
        let expected = **expected;
        Box::new(sampler(threads, move |pool: &S::Pool, batch| {
            batch.time(|| assert_eq!(pool.invoke(|_| T::run::<S>()), expected))
        }))
    }
}

/// The most children that a node has.
const WIDEST: usize = Board::SIZE;

/// A way to run subtasks in a scope.
trait Scopes: 'static {
    type Pool: Runtime;

    /// Opens a scope, runs `task` on each child as a subtask, and adds up the results.
    fn sum<C: Send>(
        children: impl Iterator<Item = C> + Send,
        task: impl Fn(C) -> u64 + Copy + Send,
    ) -> u64;
}

struct Spawn;

impl Scopes for Spawn {
    type Pool = Poolworks;

    #[inline(always)]
    fn sum<C: Send>(
        children: impl Iterator<Item = C> + Send,
        task: impl Fn(C) -> u64 + Copy + Send,
    ) -> u64 {
        let mut results = [0; WIDEST];
        poolworks::scope(|scope| {
            for (child, result) in children.zip(&mut results) {
                scope.spawn(move |_| *result = task(child));
            }
        });
        results.iter().sum()
    }
}

struct Fork;

impl Scopes for Fork {
    type Pool = Poolworks;

    #[inline(always)]
    fn sum<C: Send>(
        children: impl Iterator<Item = C> + Send,
        task: impl Fn(C) -> u64 + Copy + Send,
    ) -> u64 {
        poolworks::scope(|scope| {
            let mut forks = [const { None }; WIDEST];
            for (child, fork) in children.zip(&mut forks) {
                *fork = Some(scope.fork(move || task(child)));
            }
            // Newest first, the order in which rayon runs what it has spawned.
            let forks = forks.iter_mut().rev().filter_map(Option::take);
            forks.map(|fork| fork.join()).sum()
        })
    }
}

impl Scopes for Sequential {
    type Pool = Self;

    #[inline(always)]
    fn sum<C: Send>(
        children: impl Iterator<Item = C> + Send,
        task: impl Fn(C) -> u64 + Copy + Send,
    ) -> u64 {
        children.map(task).sum()
    }
}

impl Scopes for Rayon {
    type Pool = Self;

    #[inline(always)]
    fn sum<C: Send>(
        children: impl Iterator<Item = C> + Send,
        task: impl Fn(C) -> u64 + Copy + Send,
    ) -> u64 {
        let mut results = [0; WIDEST];
        rayon::in_place_scope(|scope| {
            for (child, result) in children.zip(&mut results) {
                scope.spawn(move |_| *result = task(child));
            }
        });
        results.iter().sum()
    }
}

/// A tree of subtasks that yields a number.
trait Search: 'static {
    fn run<S: Scopes>() -> u64;
}

struct Skynet;

impl Search for Skynet {
    fn run<S: Scopes>() -> u64 {
        skynet::<S>(0, black_box(1_000_000))
    }
}

fn skynet<S: Scopes>(first: u64, leaves: u64) -> u64 {
    if leaves == 1 {
        return black_box(first);
    }
    let each = leaves / 10;
    let children = (0..10).map(move |index| first + index * each);
    S::sum(children, move |first| skynet::<S>(first, each))
}

struct Queens;

impl Search for Queens {
    fn run<S: Scopes>() -> u64 {
        queens::<S>(Board::empty())
    }
}

fn queens<S: Scopes>(board: Board) -> u64 {
    let squares = board.safe_squares();
    if squares == 0 {
        return board.is_full().into();
    }
    let without_first = |squares: &u32| Some(squares & (squares - 1)).filter(|&rest| rest != 0);
    let choices = iter::successors(Some(squares), without_first);
    S::sum(
        choices.map(move |squares| board.place_first(squares)),
        queens::<S>,
    )
}

struct Lopsided;

impl Search for Lopsided {
    fn run<S: Scopes>() -> u64 {
        lopsided::<S>(0, black_box(20_000))
    }
}

/// Each child takes a random part of the leaves that the earlier ones left.
fn lopsided<S: Scopes>(first: u64, leaves: u64) -> u64 {
    if leaves == 1 {
        return churn(first, 1000);
    }
    let mut random = fastrand::Rng::with_seed(first << 32 | leaves);
    let (mut next, end) = (first, first + leaves);
    let children = (1..=WIDEST).map_while(move |child| {
        let (start, left) = (next, end - next);
        next += match left {
            0 => return None,
            _ if child == WIDEST => left,
            _ => random.u64(1..=left.min(leaves - 1)),
        };
        Some((start, next - start))
    });
    S::sum(children, |(first, leaves)| lopsided::<S>(first, leaves))
}
