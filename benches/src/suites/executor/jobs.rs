//! What is asked of a pool, written once for all of them. `jdk/Peer.java` mirrors this file.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use poolworks::Executor;

use super::pools::{Pool, ValuePool};
use crate::harness::heap::{ALLOCATIONS_EACH, BYTES_EACH, BYTES_LEFT, Meter};
use crate::harness::tally::{self, Tally};
use crate::harness::{Batch, Metric, Sample, Sampler, Unit};
use crate::suites::work::{Blockade, churn, produce};

/// The tasks in one sample of tiny tasks.
pub const TINY_TASKS: u64 = 100_000;

pub const CPU_PER_SECOND: Metric = Metric::new("CPU per second", Unit::Nanoseconds);

/// Something to measure on any [`Pool`].
pub trait Job: 'static {
    fn sampler<P: Pool>(&self, threads: usize) -> Sampler;
}

/// Tasks that do nothing but count, from this many producers.
pub struct Tiny {
    pub producers: u64,
}

/// Has `producers` threads pass each task's number to `execute`, and waits for the tasks.
pub fn flood(producers: u64, tasks: u64, execute: impl Fn(u64) + Sync) -> Sample {
    let tally = Tally::start(tasks);
    produce(producers, tasks, |ids| ids.for_each(&execute));
    Sample::time(tally.wait(), tasks)
}

/// [`Tiny`] for a poolworks pool of any kind.
pub fn flood_executor(pool: &(impl Executor + Sync), producers: u64, tasks: u64) -> Sample {
    flood(producers, tasks, |id| {
        pool.execute(move || tally::record(id))
            .expect("the pool accepts the task");
    })
}

impl Job for Tiny {
    fn sampler<P: Pool>(&self, threads: usize) -> Sampler {
        let (pool, producers) = (P::start(threads), self.producers);
        Box::new(move || {
            flood(producers, TINY_TASKS, |id| {
                pool.run(move || tally::record(id))
            })
        })
    }
}

/// Tiny tasks from a producer that `start` makes a task of the same pool.
pub fn flood_from_inside(
    start: impl FnOnce(Box<dyn FnOnce() + Send>),
    execute: impl Fn(u64) + Send + 'static,
) -> Sample {
    let tally = Tally::start(TINY_TASKS);
    start(Box::new(|| (0..TINY_TASKS).for_each(execute)));
    Sample::time(tally.wait(), TINY_TASKS)
}

/// Tasks that each compute for a number of steps.
pub struct Busy {
    pub tasks: u64,
    pub steps: u64,
}

impl Job for Busy {
    fn sampler<P: Pool>(&self, threads: usize) -> Sampler {
        let (pool, tasks, steps) = (P::start(threads), self.tasks, self.steps);
        Box::new(move || {
            flood(1, tasks, |id| {
                pool.run(move || {
                    black_box(churn(id, steps));
                    tally::record(id);
                });
            })
        })
    }
}

/// Submits `at_once` tasks and then joins them, over and over.
/// `task` makes a task that returns the given number.
pub fn submit_and_join<P: ValuePool, T: FnOnce() -> u64 + Send + 'static>(
    threads: usize,
    at_once: u64,
    task: impl Fn(u64) -> T,
) -> impl FnMut() -> Sample {
    let (pool, mut batch) = (P::start(threads), Batch::default());
    move || {
        let mut handles = Vec::with_capacity(at_once as usize);
        let mut sample = batch.time(|| {
            handles.extend((0..at_once).map(|id| pool.evaluate(task(id))));
            for (join, id) in handles.drain(..).zip(0..) {
                assert_eq!(join(), id);
            }
        });
        sample.readings[0].1 /= at_once as f64;
        sample
    }
}

/// The whole process's CPU time while a pool gets a task every millisecond, or none.
pub struct Trickle {
    pub at_rest: bool,
}

impl Job for Trickle {
    fn sampler<P: Pool>(&self, threads: usize) -> Sampler {
        const TICKS: u32 = 200;
        const TICK: Duration = Duration::from_millis(1);
        let at_rest = self.at_rest;
        // A pool for each sample: a peer's idle threads would be charged to whoever is measured.
        Box::new(move || {
            let pool = P::start(threads);
            drop(Blockade::new(threads, |task| pool.run(task)));
            thread::sleep(20 * TICK);

            let (cpu, start) = (ProcessTime::now(), Instant::now());
            if at_rest {
                thread::sleep(TICKS * TICK);
            } else {
                flood(1, TICKS.into(), |id| {
                    thread::sleep((start + id as u32 * TICK).duration_since(Instant::now()));
                    pool.run(move || tally::record(id));
                });
            }
            Sample::of(
                CPU_PER_SECOND,
                cpu.elapsed().div_duration_f64(start.elapsed()) * 1e9,
            )
        })
    }
}

/// The memory that this many queued tasks hold, each of which captures three words.
pub struct Backlog(pub u64);

impl Job for Backlog {
    fn sampler<P: Pool>(&self, threads: usize) -> Sampler {
        let (pool, tasks) = (P::start(threads), self.0);
        Box::new(move || {
            let blockade = Blockade::new(threads, |task| pool.run(task));
            let (tally, meter) = (Tally::start(tasks), Meter::start());
            for id in 0..tasks {
                let words = [id; 3];
                pool.run(move || tally::record(black_box(words)[0]));
            }
            let sample = Sample::of(BYTES_EACH, meter.bytes() / tasks as f64)
                .and(ALLOCATIONS_EACH, meter.allocations() / tasks as f64);
            drop(blockade);
            tally.wait();
            // A pool may tidy up as it goes idle.
            thread::sleep(Duration::from_millis(50));
            sample.and(BYTES_LEFT, meter.bytes())
        })
    }
}
