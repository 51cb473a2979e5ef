//! The workloads that are measured in a child process.

use std::hint::black_box;
use std::sync::Barrier;
use std::{env, thread};

use super::RAYON;
use super::problems::{Fib, Problem};
use super::runtimes::{Poolworks, Rayon, Runtime, sampler};
use crate::harness::{Pace, Sample, Sampler, Target, Workload, child};
use crate::suites::work::timed;

/// fib(35) as on a system with no process-wide barrier. rayon runs in the same build.
pub fn fenced_fib(threads: usize) -> Workload {
    fn start<R: Runtime>(threads: usize) -> Option<Sampler> {
        if child::is_serving() {
            let time = |pool: &R, batch: &mut _| Fib.time(pool, batch);
            return cfg!(poolworks_fenced).then(|| Box::new(sampler(threads, time)) as Sampler);
        }
        let program = child::build(child::FENCED)?;
        Some(child::start(
            &program,
            "join/fib-35-fenced",
            R::NAME,
            threads,
        ))
    }
    Workload::new("fib-35-fenced")
        .pace(Pace::Light)
        .optional_contestant(Poolworks::NAME, move || start::<Poolworks>(threads))
        .optional_contestant(Rayon::NAME, move || start::<Rayon>(threads))
        .must_reach(Target::times(1.7, RAYON))
}

/// The first `join` of a process, with all that the library sets up for it.
pub fn first_join(threads: usize) -> Workload {
    type Half = fn() -> u32;
    let contestant = |name: &'static str, join: fn(Half, Half) -> (u32, u32)| {
        move || {
            move || {
                if child::is_serving() {
                    return among_threads(|| {
                        assert_eq!(join(|| black_box(1), || black_box(2)), (1, 2))
                    });
                }
                let program = env::current_exe().expect("this program has a path");
                child::start(&program, "join/first-join", name, threads)()
            }
        }
    };
    Workload::new("first-join")
        .pace(Pace::Light)
        .contestant(
            Poolworks::NAME,
            contestant(Poolworks::NAME, poolworks::join),
        )
        .contestant(Rayon::NAME, contestant(Rayon::NAME, rayon::join))
        .must_reach(Target::at_most(500e3))
}

/// Times `work` in a process that has other threads, for which some system calls cost far more.
fn among_threads(work: impl FnOnce()) -> Sample {
    const OTHERS: usize = 4;
    static BARRIER: Barrier = Barrier::new(OTHERS + 1);
    for _ in 0..OTHERS {
        thread::spawn(|| {
            BARRIER.wait();
            loop {
                thread::park();
            }
        });
    }
    BARRIER.wait();
    crate::harness::settle();
    Sample::time(timed(work), 1)
}
