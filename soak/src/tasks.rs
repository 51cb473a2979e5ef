//! Steps that offer tasks and timers, and check what becomes of them (guarantees 1, 2 and 9).

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use poolworks::prelude::*;

use crate::futures::{block_on, poll_once};
use crate::job::{Actor, Record};
use crate::panics;
use crate::pools::Pool;
use crate::resources::Token;

/// A task with random options, counted as offered.
fn options<'a>(actor: &mut Actor, pool: &'a Pool) -> TaskBuilder<'a> {
    pool.books.offer(1, 1);
    let task = pool.executor.task().priority(actor.rng.i32(-2..3));
    match actor.rng.u8(..8) {
        0 => task.name("named"),
        1 => task.deadline(Instant::now() + actor.moment()),
        _ => task,
    }
}

/// Runs or drops the task if it was refused.
fn accepted<T>(actor: &mut Actor, pool: &Pool, answer: Result<T, Rejected>) -> Option<T> {
    let settle = |refusal: Rejected| {
        assert!(!refusal.is_shutdown() || pool.executor.is_shutdown());
        pool.take_back(refusal.into_task(), actor.rng.bool());
    };
    answer.map_err(settle).ok()
}

pub fn execute(actor: &mut Actor) {
    let Some(pool) = actor.pool(|_| true) else {
        return;
    };
    let (job, task) = (actor.task(&pool).brittle(), options(actor, &pool));
    let answer = match actor.rng.u8(..4) {
        0 => task.try_execute(|| drop(job.run())),
        1 => task.execute_timeout(actor.moment(), || drop(job.run())),
        2 => task.execute(|| drop(job.run())),
        _ => {
            // Small enough to be stored in the queue itself.
            let job = Box::new(job);
            task.execute(move || drop(job.run()))
        }
    };
    accepted(actor, &pool, answer);
}

pub fn flood(actor: &mut Actor) {
    let Some(pool) = actor.pool(|_| true) else {
        return;
    };
    for _ in 0..actor.rng.u8(..100) {
        let job = Box::new(actor.task(&pool).leaf());
        pool.books.offer(1, 1);
        let answer = pool.executor.execute(move || drop(job.run()));
        accepted(actor, &pool, answer);
    }
}

/// Closures of 32 bytes to 4 KiB, some with a wide alignment, side by side in one queue.
pub fn large_closures(actor: &mut Actor) {
    #[repr(align(64))]
    #[derive(Default)]
    struct CacheLine;

    fn offer<const BYTES: usize, Alignment: Default + Send + 'static>(
        actor: &mut Actor,
        pool: &Arc<Pool>,
    ) {
        let job = Box::new(actor.task(pool).leaf().brittle());
        let captures = ([job.record.id as u8; BYTES], Alignment::default(), job);
        let task = move || {
            let captures = captures;
            let (bytes, _, job) = captures;
            assert!(
                bytes == [job.record.id as u8; BYTES],
                "a closure was damaged"
            );
            job.run();
        };
        let answer = options(actor, pool).execute(task);
        accepted(actor, pool, answer);
    }

    let Some(pool) = actor.pool(|_| true) else {
        return;
    };
    let sizes = [
        offer::<24, ()>,
        offer::<25, ()>,
        offer::<56, CacheLine>,
        offer::<100, u128>,
        offer::<248, ()>,
        offer::<500, CacheLine>,
        offer::<1016, ()>,
        offer::<4088, ()>,
    ];
    for _ in 0..actor.rng.u8(..60) {
        sizes[actor.rng.usize(..sizes.len())](actor, &pool);
    }
}

/// A future that is polled once at most, left alone while other tasks are offered, and dropped.
pub fn abandoned_future(actor: &mut Actor) {
    let Some(pool) = actor.pool(|_| true).filter(|_| actor.is_driver()) else {
        return;
    };
    let job = actor.task(&pool);
    pool.books.offer(0, 1);
    let mut future = pin!(pool.executor.execute_async(|| drop(job.run())));
    if !actor.one_in(4)
        && let Poll::Ready(answer) = poll_once(future.as_mut())
    {
        accepted(actor, &pool, answer);
    }
    flood(actor);
}

pub fn submit(actor: &mut Actor) {
    let mut pending = Vec::new();
    for _ in 0..actor.rng.u8(1..5) {
        let Some(pool) = actor.pool(|_| true) else {
            return;
        };
        let (job, task) = (actor.task(&pool).brittle(), options(actor, &pool));
        let record = job.record.clone();
        let answer = match actor.rng.u8(..6) {
            0 => task.try_submit(|| job.run()),
            1 => task.submit_timeout(actor.moment(), || job.run()),
            2 if actor.is_driver() => block_on(task.submit_async(|| job.run())),
            _ => task.submit(|| job.run()),
        };
        pending.extend(accepted(actor, &pool, answer).map(|handle| (pool, record, handle)));
    }
    actor.rng.shuffle(&mut pending);
    for (pool, record, mut handle) in pending {
        let cancelled = actor.one_in(4) && handle.cancel();
        let outcome = match actor.rng.u8(..8) {
            0 => continue,
            1 => {
                drop(handle.cancel_on_drop());
                continue;
            }
            2 if actor.is_driver() => block_on(handle),
            3 => match handle.join_timeout(actor.moment()) {
                Err(error) if error.is_timeout() => handle.join(),
                outcome => outcome,
            },
            _ => handle.join(),
        };
        check(&pool, &record, cancelled, outcome);
    }
}

/// Checks an untimed join's outcome against what the job did.
fn check(pool: &Pool, record: &Record, cancelled: bool, outcome: Result<Token, TaskError>) {
    let (started, gone) = (record.started.load(Relaxed), record.gone.load(Relaxed));
    let error = match outcome.map_err(TaskError::into_panic) {
        Ok(value) => return assert!(value.number() == record.id && gone && !cancelled),
        Err(Ok(panic)) => return panics::handle(panic),
        Err(Err(error)) => error,
    };
    let is_right = if error.is_cancelled() {
        gone && (cancelled || pool.is_ending())
    } else if error.is_deadlock() {
        pool.is_ordered && !started
    } else {
        (error.is_discarded() || error.is_expired()) && gone && !started
    };
    let name = pool.executor.name();
    assert!(
        is_right,
        "{name}: {error}; {record:?}, cancelled: {cancelled}"
    );
}

pub fn invoke_all(actor: &mut Actor) {
    let Some(pool) = actor.pool(|_| true) else {
        return;
    };
    let jobs: Vec<_> = (0..actor.rng.u8(..6)).map(|_| actor.task(&pool)).collect();
    let records: Vec<_> = jobs.iter().map(|job| job.record.clone()).collect();
    pool.books.offer(0, jobs.len() as u64);
    match (pool.executor).invoke_all(jobs.into_iter().map(|job| || job.run())) {
        Ok(outcomes) => {
            assert_eq!(outcomes.len(), records.len());
            for (record, outcome) in records.iter().zip(outcomes) {
                // A cancelled caller cancels the batch, and does not wait for it to stop.
                let gave_up = |error: &TaskError| error.is_cancelled() && poolworks::is_cancelled();
                if !outcome.as_ref().is_err_and(gave_up) {
                    check(&pool, record, false, outcome);
                }
            }
        }
        Err(refusal) => pool.take_back(refusal.into_task(), false),
    }
}

pub fn invoke_any(actor: &mut Actor) {
    let Some(pool) = actor.pool(|_| true) else {
        return;
    };
    let jobs: Vec<_> = (0..actor.rng.u8(1..5)).map(|_| actor.task(&pool)).collect();
    let ids: Vec<_> = jobs.iter().map(|job| job.record.id).collect();
    pool.books.offer(0, jobs.len() as u64);
    let tasks = jobs.into_iter().map(|job| || job.run());
    let outcome = match actor.rng.bool() {
        true => pool.executor.invoke_any(tasks),
        false => pool.executor.invoke_any_timeout(actor.moment(), tasks),
    };
    match outcome {
        Ok(value) => assert!(ids.contains(&value.number())),
        Err(InvokeAnyError::Failed(error)) => drop(error.into_panic().map(panics::handle)),
        Err(_) => {}
    }
}

pub fn in_order(actor: &mut Actor) {
    let Some(pool) = actor.pool(|pool| pool.is_ordered) else {
        return;
    };
    let latest = Arc::new(AtomicUsize::new(0));
    for turn in 1..10 {
        let (job, latest) = (actor.task(&pool).leaf(), latest.clone());
        let answer = options(actor, &pool).execute(move || {
            assert!(latest.swap(turn, Relaxed) < turn, "a task ran out of turn");
            job.run();
        });
        drop(answer);
    }
}

pub fn timer(actor: &mut Actor) {
    let Some(pool) = actor.pool(|pool| pool.scheduled().is_some()) else {
        return;
    };
    let (job, never) = (actor.task(&pool).brittle(), actor.one_in(8));
    let delay = if never { Duration::MAX } else { actor.moment() };
    let (record, start) = (job.record.clone(), Instant::now());
    pool.books.offer(1, 1);
    let answer = pool.scheduled().unwrap().schedule(delay, move || {
        // `shutdown_now` hands a timer back whether or not it is due.
        assert!(
            start.elapsed() >= delay || Pool::is_taking_back(),
            "a timer ran early"
        );
        job.run()
    });
    let Some(timer) = accepted(actor, &pool, answer) else {
        return;
    };
    // A timer that is dropped and never due is left for the shutdown to cancel.
    if !actor.one_in(4) {
        let cancelled = (never || actor.one_in(3)) && timer.cancel();
        check(&pool, &record, cancelled, timer.join());
    }
}

pub fn periodic(actor: &mut Actor) {
    let Some(pool) = actor.pool(|pool| pool.scheduled().is_some()) else {
        return;
    };
    let count = actor.rng.usize(1..4);
    let mut jobs: Vec<_> = (0..count).map(|_| actor.task(&pool)).collect();
    let token = Token::new(0);
    let run = move || match jobs.pop() {
        Some(job) => {
            job.run();
            ControlFlow::Continue(())
        }
        None => ControlFlow::Break(token.number()),
    };
    let (delay, period) = (actor.moment(), actor.moment() + Duration::from_micros(1));
    pool.books.is_open_ended.store(true, Relaxed);
    let timers = pool.scheduled().unwrap();
    let answer = match actor.rng.bool() {
        true => timers.schedule_at_fixed_rate(delay, period, run),
        false => timers.schedule_with_fixed_delay(delay, period, run),
    };
    let Ok(series) = answer else { return };
    if actor.one_in(4) {
        return;
    }
    let cancelled = actor.one_in(3) && {
        thread::sleep(actor.moment());
        series.cancel()
    };
    match series.join().map_err(TaskError::into_panic) {
        Ok(_) => assert!(!cancelled, "a cancelled series gave a value"),
        // A copy: the panic itself goes to the handler.
        Err(Ok(_)) => {}
        Err(Err(error)) if error.is_deadlock() => assert!(pool.is_ordered),
        Err(Err(error)) => assert!(cancelled || pool.is_ending(), "{error}"),
    }
}
