//! Tasks that capture as much as those of ordinary programs do.

use std::hint::black_box;

use poolworks::ForkJoinPool;

use super::executor::Enter;
use super::executor::jobs::{Job, flood, submit_and_join};
use super::executor::pools::{
    ChannelExecutors, Fixed, Pool, Rayon, RustyPool, StealingExecutors, Tokio, ValuePool,
};
use crate::harness::{Sampler, Suite, Target, Workload, shared, tally};

const EXECUTED: u64 = 50_000;
const SUBMITTED: u64 = 10_000;

pub fn suite(threads: usize) -> Suite {
    let [fixed, stealing, submit] = beside_all::<8>(threads);
    let sizes = [
        beside_all::<4>(threads),
        [
            fixed.headline("A task that captures 64 bytes"),
            stealing,
            submit,
        ],
        beside_all::<32>(threads),
        beside_all::<128>(threads),
    ];
    Suite {
        name: "closures",
        method: "Time per task, for closures that capture this many bytes. One producer passes \
                 50,000 to `execute`, on a fixed pool or a fork-join pool, and the time runs until \
                 the last has run. `submit` is 10,000 submissions to a fixed pool and then their \
                 joins. tokio is `spawn_blocking`.",
        workloads: sizes.into_iter().flatten().collect(),
    }
}

pub fn fine(threads: usize) -> Suite {
    macro_rules! sizes {
        ($($words:literal)*) => { [$(beside_closest::<$words>(threads)),*] };
    }
    let sizes = sizes!(2 3 4 5 7 8 9 16 17 32 33 64 65 128 129 512);
    Suite {
        name: "fine-closures",
        method: "The closures suite at more sizes, beside fewer peers.",
        workloads: sizes.into_iter().flatten().collect(),
    }
}

/// The rows for one size, beside every peer.
fn beside_all<const WORDS: usize>(threads: usize) -> [Workload; 3] {
    let [fixed, stealing, submit] = rows::<WORDS>(threads);
    let job = shared(|| Execute::<WORDS>);
    let submit = submitting::<RustyPool, WORDS>(submit, threads);
    let submit = submitting::<ChannelExecutors, WORDS>(submit, threads);
    let submit = submitting::<StealingExecutors, WORDS>(submit, threads);
    [
        fixed.enter_peers(threads, &job),
        stealing.enter_peers(threads, &job),
        submitting::<Tokio, WORDS>(submit, threads),
    ]
}

/// The rows for one size, beside few peers: each is compiled once for each size.
fn beside_closest<const WORDS: usize>(threads: usize) -> [Workload; 3] {
    let [fixed, stealing, submit] = rows::<WORDS>(threads);
    let job = shared(|| Execute::<WORDS>);
    let [fixed, stealing] = [fixed, stealing].map(|row| {
        row.enter::<ChannelExecutors>(threads, &job)
            .enter::<Rayon>(threads, &job)
    });
    [
        fixed,
        stealing,
        submitting::<ChannelExecutors, WORDS>(submit, threads),
    ]
}

/// The rows for one size, with poolworks and the targets.
fn rows<const WORDS: usize>(threads: usize) -> [Workload; 3] {
    let bytes = size_of_val(&task::<WORDS>(0));
    let row = |name, factor| {
        Workload::new(format!("{name}-{bytes}b")).must_reach(Target::times_best_peer(factor))
    };
    let (job, factor) = (
        shared(|| Execute::<WORDS>),
        if bytes <= 256 { 3.0 } else { 2.0 },
    );
    [
        row("fixed", factor).enter::<Fixed>(threads, &job),
        row("fork-join", factor).enter::<ForkJoinPool>(threads, &job),
        submitting::<Fixed, WORDS>(row("submit", 2.0), threads),
    ]
}

/// A task that returns `id`, from both ends of what it captures.
fn task<const WORDS: usize>(id: u64) -> impl FnOnce() -> u64 + Send {
    let words = [id; WORDS];
    move || {
        let words = black_box(&words);
        (words[0] + words[WORDS - 1]) / 2
    }
}

struct Execute<const WORDS: usize>;

impl<const WORDS: usize> Job for Execute<WORDS> {
    fn sampler<P: Pool>(&self, threads: usize) -> Sampler {
        let pool = P::start(threads);
        Box::new(move || {
            flood(1, EXECUTED, |id| {
                let task = task::<WORDS>(id);
                pool.run(move || tally::record(task()));
            })
        })
    }
}

fn submitting<P: ValuePool, const WORDS: usize>(row: Workload, threads: usize) -> Workload {
    row.contestant(P::NAME, move || {
        submit_and_join::<P, _>(threads, SUBMITTED, task::<WORDS>)
    })
}
