//! Guarantees 1, 2 and 6 under random, concurrent submission, cancellation, resizing and shutdown.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use fastrand::Rng;

use crate::support::*;

const SUBMITTERS: usize = 3;
const TASKS_EACH: usize = 150;

/// What the tasks saw.
#[derive(Default)]
struct Witness {
    runs: Vec<AtomicU8>,
    captures: Tally,
    /// Tasks on pool threads: now, and the most at once.
    running: AtomicUsize,
    peak: AtomicUsize,
}

fn job(
    witness: &Arc<Witness>,
    id: usize,
    random: &mut Rng,
) -> impl FnOnce() -> usize + Send + use<> {
    let (witness, capture) = (witness.clone(), witness.captures.token());
    let (submitter, yields, panics) = (
        thread::current().id(),
        random.u8(0..3),
        random.u8(0..20) == 0,
    );
    move || {
        let (_capture, place) = (capture, usize::from(thread::current().id() != submitter));
        witness.runs[id].fetch_add(1, SeqCst);
        witness
            .peak
            .fetch_max(witness.running.fetch_add(place, SeqCst) + place, SeqCst);
        (0..yields).for_each(|_| thread::yield_now());
        witness.running.fetch_sub(place, SeqCst);
        if panics { quiet_panic("by chance") } else { id }
    }
}

fn random_policy(random: &mut Rng) -> Rejection {
    use Rejection::*;
    random
        .choice([Abort, CallerRuns, Discard, DiscardOldest, Block, Block])
        .unwrap()
}

fn random_pool(random: &mut Rng, max: usize) -> ThreadPoolExecutor {
    let capacity = random.usize(1..6);
    let queues = [
        Queue::Unbounded,
        Queue::Priority,
        Queue::Synchronous,
        Queue::Bounded(capacity),
        Queue::BoundedPriority(capacity),
    ];
    let builder = sized(random.usize(0..=max), max)
        .queue(random.choice(queues).unwrap())
        .rejection(random_policy(random))
        .keep_alive(Duration::from_micros(random.u64(1..300)))
        .core_timeout(random.bool())
        .eager_growth(random.bool())
        .prestart(random.bool())
        .measure(random.bool());
    builder.build().unwrap()
}

/// Returns the handles that it kept, and how many of its tasks were refused.
fn submit_some(
    pool: &ThreadPoolHandle,
    witness: &Arc<Witness>,
    first: usize,
    mut random: Rng,
) -> (Vec<(usize, TaskHandle<usize>)>, u64) {
    let (mut handles, mut refused) = (Vec::<(usize, TaskHandle<usize>)>::new(), 0);
    for id in first..first + TASKS_EACH {
        let (job, mut task) = (
            job(witness, id, &mut random),
            pool.task().priority(random.i32(0..3)),
        );
        if random.u8(0..10) == 0 {
            task = task.deadline(Instant::now() + Duration::from_micros(20));
        }
        let answer = match random.u8(0..6) {
            0 | 1 => task.execute(|| _ = job()).map(|()| None),
            2 => task.try_submit(job).map(Some),
            3 => task
                .submit_timeout(Duration::from_micros(50), job)
                .map(Some),
            _ => task.submit(job).map(Some),
        };
        match answer {
            Ok(handle) => handles.extend(handle.map(|handle| (id, handle))),
            Err(_) => {
                assert_eq!(witness.runs[id].load(SeqCst), 0, "a refused task ran");
                refused += 1;
            }
        }
        let recent = handles.len().saturating_sub(random.usize(1..4));
        match random.u8(0..10) {
            0 | 1 => _ = handles.get(recent).map(|(_, handle)| handle.cancel()),
            2 => drop(handles.pop()),
            3 => handles
                .pop()
                .into_iter()
                .for_each(|task| check(witness, task)),
            _ => {}
        }
    }
    (handles, refused)
}

fn check(witness: &Witness, (id, handle): (usize, TaskHandle<usize>)) {
    let (outcome, runs) = (handle.join(), witness.runs[id].load(SeqCst));
    match outcome {
        Ok(value) => assert_eq!((value, runs), (id, 1)),
        Err(error) if error.is_panic() => assert_eq!(runs, 1),
        Err(error) if error.is_discarded() || error.is_expired() => assert_eq!(runs, 0),
        Err(error) => assert!(error.is_cancelled(), "{error}"),
    }
}

/// Changes settings, and perhaps ends the pool, until `is_over`.
fn meddle(pool: &ThreadPoolExecutor, max: usize, random: &mut Rng, is_over: impl Fn() -> bool) {
    while !is_over() {
        let size = random.usize(1..=max);
        match random.u8(0..100) {
            0 => pool.shutdown(),
            1 => drop(pool.shutdown_now()),
            2..40 => pool.resize(random.usize(0..=size), size).unwrap(),
            40..50 => _ = pool.set_queue_capacity(random.bool().then_some(size)),
            50..60 => pool.set_rejection(random_policy(random)).unwrap(),
            60..70 => _ = pool.prestart_core_threads(),
            _ => assert!(pool.stats().pool_size <= max),
        }
        thread::yield_now();
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (max, total) = (random.usize(1..5), SUBMITTERS * TASKS_EACH);
    let pool = random_pool(&mut random, max);
    let witness = Arc::new(Witness {
        runs: (0..total).map(|_| AtomicU8::new(0)).collect(),
        ..Witness::default()
    });
    let start = |n| {
        let (pool, witness, random) = (pool.handle(), witness.clone(), random.fork());
        let submitter = thread::Builder::new().name(format!("seed {seed}"));
        submitter
            .spawn(move || submit_some(&pool, &witness, n * TASKS_EACH, random))
            .unwrap()
    };
    let submitters: Vec<_> = (0..SUBMITTERS).map(start).collect();
    // Without meddling, nothing rescues a task or a submitter whose wake-up was lost.
    if random.u8(0..3) > 0 {
        meddle(&pool, max, &mut random, || {
            submitters.iter().all(|s| s.is_finished())
        });
    }
    let mut refused = 0;
    for submitter in submitters {
        let (handles, count) = submitter.join().unwrap();
        handles.into_iter().for_each(|task| check(&witness, task));
        refused += count;
    }
    assert!(pool.wait_idle(PATIENCE), "seed {seed}");

    let stats = finish(&pool);
    let runs: Vec<_> = witness.runs.iter().map(|runs| runs.load(SeqCst)).collect();
    let ran = runs.iter().filter(|&&runs| runs == 1).count() as u64;
    let unrun = stats.rejected + stats.discarded + stats.cancelled + stats.expired + stats.returned;
    let case = format!("seed {seed}: {stats:?}");
    assert!(runs.iter().all(|&runs| runs <= 1), "{case}");
    assert_eq!(
        (ran, ran + unrun),
        (stats.completed + stats.caller_ran, total as u64),
        "{case}"
    );
    assert_eq!(
        (stats.rejected, stats.queued, witness.captures.get()),
        (refused, 0, 0),
        "{case}"
    );
    assert!(
        witness.peak.load(SeqCst) <= max && stats.largest_pool_size <= max,
        "{case}"
    );
}

#[test]
fn every_task_is_accounted_for_every_handle_resolves_and_limits_hold() {
    let seeds = std::env::var("POOLWORKS_SEEDS").map_or(300, |count| count.parse().unwrap());
    (0..seeds).for_each(|seed| watchdog(move || run(seed)));
}
