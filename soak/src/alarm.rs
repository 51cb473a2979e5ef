//! Ends the process on a failed check or a hang, with the seed and every pool's state.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};
use std::time::Duration;
use std::{panic, process, thread};

use poolworks::prelude::*;

use crate::context;

/// How many seconds without progress make a hang.
const PATIENCE: u32 = 20;

static SEED: AtomicU64 = AtomicU64::new(0);
static PROGRESS: AtomicU64 = AtomicU64::new(0);
static STAGE: Mutex<&str> = Mutex::new("");
/// The round's pools, each with its settings.
static POOLS: Mutex<Vec<(ExecutorHandle, String)>> = Mutex::new(Vec::new());
static SCENARIOS: Mutex<Vec<&str>> = Mutex::new(Vec::new());

pub fn install() {
    let print_panic = panic::take_hook();
    // Planned panics do not call the hook.
    panic::set_hook(Box::new(move |panic| {
        print_panic(panic);
        raise("a check failed");
    }));
    thread::spawn(|| {
        let (mut seen, mut stalled) = (0, 0);
        while stalled < PATIENCE {
            thread::sleep(Duration::from_secs(1));
            let progress = PROGRESS.load(Relaxed);
            stalled = if progress == seen { stalled + 1 } else { 0 };
            seen = progress;
        }
        raise("a hang");
    });
}

pub fn begin_round(seed: u64) {
    SEED.store(seed, Relaxed);
    stage("building the pools");
}

/// Says what the round is doing, to complete "a hang while ...".
pub fn stage(doing: &'static str) {
    *STAGE.lock().unwrap() = doing;
    progress();
}

pub fn progress() {
    PROGRESS.fetch_add(1, Relaxed);
}

/// Has the pool's state printed with a fault, until the round ends.
pub fn watch(pool: ExecutorHandle, settings: String) {
    POOLS.lock().unwrap().push((pool, settings));
}

pub fn end_round() {
    POOLS.lock().unwrap().clear();
}

/// Has a fault name the scenario, until the result is dropped.
pub fn note_scenario(name: &'static str) -> impl Drop {
    struct Note(&'static str);
    impl Drop for Note {
        fn drop(&mut self) {
            let mut names = SCENARIOS.lock().unwrap();
            let index = names.iter().position(|&name| name == self.0);
            names.remove(index.expect("it was noted"));
        }
    }
    SCENARIOS.lock().unwrap().push(name);
    Note(name)
}

fn raise(fault: &str) {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        let (seed, stage) = (SEED.load(Relaxed), *STAGE.lock().unwrap());
        eprintln!("FAULT: {fault} while {stage}, in the round with seed {seed}");
        eprintln!("Scenarios under way: {:?}", SCENARIOS.lock().unwrap());
        let propagate = ["", " --propagate"][usize::from(context::is_propagated())];
        eprintln!("To try again, add to the same options: --seed {seed} --repeat{propagate}");
        // Reading a pool takes its locks, which the fault may be holding.
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(5));
            process::exit(1);
        });
        for (pool, settings) in POOLS.lock().unwrap().iter() {
            describe(pool, settings);
        }
        describe(ForkJoinPool::global(), "the global pool");
        process::exit(1);
    });
}

fn describe(pool: &impl Executor, settings: &str) {
    eprintln!("\n{}: {settings}\n  {:?}", pool.name(), pool.stats());
    for worker in pool.worker_stats() {
        if let Some(origin) = worker.task_origin {
            eprintln!("  worker {} runs a task from {origin}", worker.id);
        }
    }
}
