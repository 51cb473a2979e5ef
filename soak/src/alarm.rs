//! Ends the process on a failed check or a hang, with the seed and every pool's state.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};
use std::time::Duration;
use std::{panic, process, thread};

use poolworks::prelude::*;

/// How many seconds without progress make a hang.
const PATIENCE: u32 = 20;

static SEED: AtomicU64 = AtomicU64::new(0);
static PROGRESS: AtomicU64 = AtomicU64::new(0);
static STAGE: Mutex<&str> = Mutex::new("");
/// The round's pools, each with its settings.
static POOLS: Mutex<Vec<(ExecutorHandle, String)>> = Mutex::new(Vec::new());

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

/// Replaces the pools whose state is printed.
pub fn watch(pools: Vec<(ExecutorHandle, String)>) {
    *POOLS.lock().unwrap() = pools;
}

fn raise(fault: &str) {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        let (seed, stage) = (SEED.load(Relaxed), *STAGE.lock().unwrap());
        eprintln!("FAULT: {fault} while {stage}, in the round with seed {seed}");
        eprintln!("To try again: cargo xtask soak --seed {seed} --repeat");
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
