//! The timed workloads under criterion, for following one contestant from change to change:
//! `cargo bench -p poolworks-benches -- join/fib-35/poolworks`.

use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use poolworks_benches::harness::{Pace, jdk};
use poolworks_benches::suites;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for suite in suites::all(suites::DEFAULT_THREADS.get()) {
        for workload in suite
            .workloads
            .into_iter()
            .filter(|w| w.pace == Pace::Brisk)
        {
            let mut group = criterion.benchmark_group(format!("{}/{}", suite.name, workload.name));
            group.sampling_mode(SamplingMode::Flat);
            let contestants = workload.contestants.iter();
            for contestant in contestants.filter(|c| !c.name.starts_with(jdk::JDK)) {
                // Started inside the benchmark, so that a filter skips the set-up too.
                let mut sampler = None;
                group.bench_function(contestant.name, |bencher| {
                    let sampler = sampler.get_or_insert_with(|| {
                        contestant.start().expect("only the JDK is optional")
                    });
                    bencher.iter_custom(|samples| {
                        let nanoseconds: f64 = (0..samples).map(|_| sampler().readings[0].1).sum();
                        Duration::from_secs_f64(nanoseconds / 1e9)
                    });
                });
            }
        }
    }
    criterion.final_summary();
}
