//! Whole programs, with their serial parts, written once for every library.

mod bodies;
mod clusters;
mod search;
mod sieve;
mod stencil;

use std::hint::black_box;

use super::loops::libraries::{Loops, Poolworks, Rayon, Sequential};
use crate::harness::{Batch, Shared, Suite, Target, Workload, shared};
use bodies::Bodies;
use clusters::Clusters;
use search::Search;
use sieve::Sieve;
use stencil::Stencil;

/// A program and its input. Its output does not depend on how its loops are split.
trait Program: 'static {
    type Output: PartialEq;

    fn run<L: Loops>(&self) -> Self::Output;
}

pub fn suite(threads: usize) -> Suite {
    Suite {
        name: "programs",
        method: "Time for a whole program, which calls each library's loops from an ordinary \
                 thread, with no tuning of their grain. The stencil takes 200 steps on 128² cells \
                 or 20 on 1,024². n-body takes 100 steps with 64 bodies or 2 with 2,048. k-means \
                 takes 20 rounds over 1,000 points or 5 over 200,000, for 8 clusters. The search \
                 goes by levels through a random graph of 10,000 or 500,000 nodes, with 8 edges \
                 from each. The sieve counts the primes below 200,000 or 20,000,000, in segments.",
        workloads: vec![
            race("stencil-small", threads, || Stencil::new(128, 200)),
            race("stencil-large", threads, || Stencil::new(1_024, 20)),
            race("n-body-small", threads, || Bodies::new(64, 100)),
            race("n-body-large", threads, || Bodies::new(2_048, 2)),
            race("k-means-small", threads, || Clusters::new(1_000, 20)),
            race("k-means-large", threads, || Clusters::new(200_000, 5)),
            race("search-small", threads, || Search::new(10_000)),
            race("search-large", threads, || Search::new(500_000)),
            race("sieve-small", threads, || Sieve::below(200_000)),
            race("sieve-large", threads, || Sieve::below(20_000_000)),
            Workload::geometric_mean()
                .headline("Ten whole programs, geometric mean")
                .must_reach(Target::times(1.3, &[Rayon::NAME])),
        ],
    }
}

fn race<P: Program>(name: &str, threads: usize, program: fn() -> P) -> Workload {
    let case = shared(move || {
        let program = program();
        let expected = program.run::<Sequential>();
        (program, expected)
    });
    let workload = enter::<Poolworks, P>(Workload::new(name), threads, case.clone());
    let workload = enter::<Rayon, P>(workload, threads, case.clone());
    enter::<Sequential, P>(workload, threads, case).must_reach(Target::times(0.95, &[Rayon::NAME]))
}

fn enter<L: Loops, P: Program>(
    workload: Workload,
    threads: usize,
    case: Shared<(P, P::Output)>,
) -> Workload {
    workload.contestant(L::NAME, move || {
        L::start(threads);
        let (case, mut batch) = (case.clone(), Batch::default());
        move || {
            let (program, expected) = &**case;
            batch.time_prepared(
                || None,
                |output| *output = Some(black_box(program).run::<L>()),
                |output| assert!(output.as_ref() == Some(expected), "the output is wrong"),
            )
        }
    })
}
