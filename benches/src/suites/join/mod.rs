//! `join` and `invoke`, beside rayon, chili and sequential code.

mod children;
mod problems;
pub(super) mod runtimes;

use std::hint::black_box;

use crate::harness::heap::{ALLOCATIONS_EACH, Meter};
use crate::harness::{Batch, Pace, Sample, Shared, Suite, Target, Workload, shared};
use crate::suites::work::Unsorted;
use problems::{
    Crowd, EmptyInvoke, Fib, Leaves, MatrixProduct, MergeSort, Problem, Queens, Quicksort,
    RareInvoke, Shape, Tree, fib,
};
use runtimes::{Chili, Poolworks, Rayon, Runtime, Sequential, sampler};

const RAYON: &[&str] = &[Rayon::NAME];
const CHILI: &[&str] = &[Chili::NAME];

const SMALL_TREE: u64 = 1023;
const SORTED: usize = 2_000_000;

pub fn suite(threads: usize) -> Suite {
    let fine = |workload: Workload| {
        workload
            .must_reach(Target::times(2.0, RAYON))
            .must_reach(Target::times(1.0, CHILI))
    };
    let coarse = |workload: Workload| workload.must_reach(Target::times_best_peer(0.95));
    let leaves = |name, count, shape| race(name, threads, move || Leaves::new(count, shape));
    let crowd = shared(|| Crowd(Tree::balanced(SMALL_TREE)));
    Suite {
        name: "join",
        method: "Time per `invoke` from outside the pool. fib, the trees and queens have no \
                 cut-off. Every library visits the first half first. Under each name are \
                 poolworks' events per `invoke`. `fib-35-fenced` is built with `--cfg \
                 poolworks_fenced`, as for a system with no process-wide barrier. `first-join` is \
                 the first free `join` of a new process that has four other threads.",
        workloads: vec![
            race("fib-35", threads, || Fib)
                .headline("fib(35), a join for every call")
                .must_reach(Target::times(3.0, RAYON))
                .must_reach(Target::times(1.0, CHILI)),
            children::fenced_fib(threads),
            children::first_join(threads),
            small_tree(threads),
            fine(race("tree-8m", threads, || Tree::balanced((1 << 23) - 1))),
            fine(race("tree-unbalanced", threads, || {
                Tree::unbalanced(1 << 20)
            })),
            fine(race("queens-12", threads, || Queens)),
            coarse(race("quicksort", threads, || {
                Quicksort(Unsorted::new(SORTED))
            })),
            coarse(race("merge-sort", threads, || {
                MergeSort(Unsorted::new(SORTED))
            })),
            coarse(race("matrix-product", threads, MatrixProduct::new)),
            coarse(leaves("leaves-2", 2, Shape::Balanced)).headline("Two long halves"),
            coarse(leaves("leaves-16", 16, Shape::Balanced)),
            leaves("chain-leaf-first", 64, Shape::LeafFirst).must_reach(Target::times(0.9, RAYON)),
            leaves("chain-rest-first", 64, Shape::RestFirst).must_reach(Target::times(0.9, RAYON)),
            pools("invoke-empty", threads, &shared(|| EmptyInvoke))
                .must_reach(Target::times(2.0, RAYON)),
            pools("invoke-once-a-ms", threads, &shared(|| RareInvoke))
                .must_reach(Target::times(2.0, RAYON)),
            // chili has no limit on its callers, so it would have more threads than the others.
            Workload::new("invoke-from-8-threads")
                .enter::<Poolworks>(threads, &crowd)
                .enter::<Rayon>(threads, &crowd)
                .must_reach(Target::times(1.0, RAYON)),
            Workload::new("unstolen")
                .pace(Pace::Exact)
                .contestant(Poolworks::NAME, allocations_per_join::<Poolworks>)
                .contestant(Rayon::NAME, allocations_per_join::<Rayon>)
                .contestant(Chili::NAME, allocations_per_join::<Chili>)
                .must_reach(Target::at_most(0.0).on(ALLOCATIONS_EACH)),
        ],
    }
}

/// Far more workers than cores.
pub fn scaling(threads: usize) -> Suite {
    let mut workloads = Vec::new();
    for workers in [8, 64] {
        let sizes = (threads, workers);
        workloads.extend([
            oversized("fib-35", sizes, || Fib),
            oversized("tree-1023", sizes, || Tree::balanced(SMALL_TREE)),
            oversized("queens-12", sizes, || Queens),
            oversized("quicksort", sizes, || Quicksort(Unsorted::new(SORTED))),
            oversized("chain-rest-first", sizes, || {
                Leaves::new(64, Shape::RestFirst)
            }),
        ]);
    }
    Suite {
        name: "scaling",
        method: "Workloads of the join suite with 8 and 64 workers, beside poolworks at the usual \
                 size. Under each name are the large pool's events per `invoke`; the join suite \
                 has those of the usual size.",
        workloads,
    }
}

fn oversized<P: Problem>(
    name: &str,
    (threads, workers): (usize, usize),
    problem: fn() -> P,
) -> Workload {
    const USUAL: &str = "poolworks, usual size";
    let problem = shared(problem);
    Workload::new(format!("{name}-on-{workers}"))
        .enter::<Poolworks>(workers, &problem)
        .enter_as::<Poolworks>(USUAL, threads, &problem)
        .enter::<Rayon>(workers, &problem)
        .must_reach(Target::within(1.5, USUAL))
}

fn small_tree(threads: usize) -> Workload {
    let tree = shared(|| Tree::balanced(SMALL_TREE));
    pools("tree-1023", threads, &tree)
        .enter::<Sequential>(threads, &tree)
        .contestant("chili, one scope", move || {
            let tree = tree.clone();
            sampler(threads, move |pool: &Chili, batch| {
                let mut scope = pool.scope();
                batch.time(|| tree.check_sum::<Chili>(&mut scope))
            })
        })
        .must_reach(Target::times(3.0, RAYON))
        .must_reach(Target::times(0.8, CHILI))
}

/// Every pool, and sequential code.
fn race<P: Problem>(name: &str, threads: usize, problem: impl FnOnce() -> P + 'static) -> Workload {
    let problem = shared(problem);
    pools(name, threads, &problem).enter::<Sequential>(threads, &problem)
}

fn pools(name: &str, threads: usize, problem: &Shared<impl Problem>) -> Workload {
    Workload::new(name)
        .enter::<Poolworks>(threads, problem)
        .enter::<Rayon>(threads, problem)
        .enter::<Chili>(threads, problem)
}

trait Enter: Sized {
    /// Has `R` solve `problem`, under the given name.
    fn enter_as<R: Runtime>(
        self,
        name: &'static str,
        threads: usize,
        problem: &Shared<impl Problem>,
    ) -> Self;

    fn enter<R: Runtime>(self, threads: usize, problem: &Shared<impl Problem>) -> Self {
        self.enter_as::<R>(R::NAME, threads, problem)
    }
}

impl Enter for Workload {
    fn enter_as<R: Runtime>(
        self,
        name: &'static str,
        threads: usize,
        problem: &Shared<impl Problem>,
    ) -> Self {
        let problem = problem.clone();
        self.contestant(name, move || {
            let problem = problem.clone();
            sampler(threads, move |pool: &R, batch: &mut Batch| {
                problem.time(pool, batch)
            })
        })
    }
}

/// On one thread nothing is stolen. The first call lets the pool grow its buffers.
fn allocations_per_join<R: Runtime>() -> impl FnMut() -> Sample {
    const JOINS: f64 = 10_945.0;
    let pool = R::new(1);
    let count = move || {
        pool.invoke(|context| {
            let meter = Meter::start();
            assert_eq!(fib::<R>(context, black_box(20)), 6_765);
            Sample::of(ALLOCATIONS_EACH, meter.allocations() / JOINS)
        })
    };
    count();
    count
}
