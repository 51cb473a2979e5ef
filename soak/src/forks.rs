//! Steps that fork work which borrows (guarantees 2, 5 and 10).

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, thread};

use poolworks::prelude::*;

use crate::job::Actor;

/// Runs `body` in a fork-join pool's `invoke`, or just where it is.
pub fn somewhere(actor: &mut Actor, body: impl FnOnce(&mut Actor) + Send) {
    match actor.pool(|pool| pool.fork_join().is_some()) {
        Some(pool) if !actor.one_in(3) => {
            let mut inside = actor.fork_in(&pool);
            pool.call(|pool| pool.invoke(|| body(&mut inside)));
        }
        _ => body(actor),
    }
}

pub fn join(actor: &mut Actor) {
    somewhere(actor, |actor| {
        let (a, b, c) = (actor.fork(), actor.fork(), actor.fork());
        let ids = [&a, &b, &c].map(|job| job.record.id);
        let ((a, b), c) = poolworks::join(|| poolworks::join(|| a.run(), || b.run()), || c.run());
        assert_eq!([a, b, c].map(|value| value.number()), ids);
    });
}

pub fn scope(actor: &mut Actor) {
    match actor.pool(|pool| pool.fork_join().is_some()) {
        Some(pool) if actor.rng.bool() => {
            pool.call(|handle| scope_in(Some(handle), &mut actor.fork_in(&pool)));
        }
        _ => somewhere(actor, |actor| scope_in(None, actor)),
    }
}

fn scope_in(pool: Option<&ForkJoinHandle>, actor: &mut Actor) {
    let mut ran = vec![false; actor.rng.usize(..7)];
    match pool {
        Some(pool) => pool.scope(|scope| fill(scope, actor, &mut ran)),
        None => poolworks::scope(|scope| fill(scope, actor, &mut ran)),
    }
    assert!(!ran.contains(&false), "a scope skipped a task");
}

/// Starts a task for each of `ran`, in one way or another.
fn fill<'scope>(scope: &'scope Scope<'scope, '_>, actor: &mut Actor, ran: &'scope mut [bool]) {
    let mut forked = Vec::new();
    for ran in ran {
        let job = actor.fork();
        let id = job.record.id;
        let task = move || {
            *ran = true;
            job.run()
        };
        match actor.rng.u8(..6) {
            0 => scope.spawn(|_| drop(task())),
            1 => scope.spawn(|scope| scope.spawn(|_| drop(task()))),
            2 => drop(scope.fork(task)),
            3 => mem::forget(scope.fork(task)),
            _ => forked.push((id, scope.fork(task))),
        }
    }
    actor.rng.shuffle(&mut forked);
    for (id, task) in forked {
        assert_eq!(task.join().number(), id);
    }
}

/// Numbers the slots by fine-grained recursion, and checks that each was written once.
fn number_slots(actor: &mut Actor, split: fn(&mut [usize], usize)) {
    somewhere(actor, |actor| {
        let mut slots = vec![0; actor.rng.usize(1..2000)];
        split(&mut slots, 0);
        assert!(slots.iter().copied().eq(0..slots.len()));
    });
}

/// A leaf of a tree. Some give way, so that thieves get their turn on few cores too.
fn leaf(slot: &mut usize, number: usize) {
    *slot += number;
    if number % 512 == 100 {
        thread::yield_now();
    }
}

pub fn join_tree(actor: &mut Actor) {
    fn split(slots: &mut [usize], first: usize) {
        if let [slot] = slots {
            return leaf(slot, first);
        }
        let (left, right) = slots.split_at_mut(slots.len().div_ceil(3));
        let middle = first + left.len();
        poolworks::join(|| split(left, first), || split(right, middle));
    }
    number_slots(actor, split);
}

pub fn fork_tree(actor: &mut Actor) {
    fn split(slots: &mut [usize], first: usize) {
        if let [slot] = slots {
            return leaf(slot, first);
        }
        let size = slots.len().div_ceil(4);
        let parts = slots.chunks_mut(size).zip((first..).step_by(size));
        poolworks::invoke_all(parts.map(|(part, first)| move || split(part, first)));
    }
    number_slots(actor, split);
}

/// Hangs unless a pool at rest steals from an owner that never calls the library again.
pub fn await_theft(pool: &ForkJoinHandle) {
    let stolen = AtomicBool::new(false);
    let hold_out = || {
        while !stolen.load(Relaxed) {
            thread::yield_now();
        }
    };
    pool.invoke(|| poolworks::join(hold_out, || stolen.store(true, Relaxed)));
}
