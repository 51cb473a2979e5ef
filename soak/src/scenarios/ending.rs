//! Pools that are dropped or closed while they hold work (guarantee 8).

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use poolworks::prelude::*;

use super::{AnyPool, Count, build};

const HOUR: Duration = Duration::from_secs(3600);

/// The last owner of a pool is any one of its tasks, which is run, cancelled or handed back.
pub fn captured_owner(rng: &mut Rng) {
    let owner = AnyPool::unbounded(rng, Hooks::new(), 1 << 20);
    let (pool, ran) = (owner.clone(), Count::default());
    let owner = Arc::new(Mutex::new(owner));
    let submit = |_| {
        let (owner, task) = (owner.clone(), ran.task());
        pool.submit(move || (task(), drop(owner))).unwrap()
    };
    let tasks = Vec::from_iter((0..rng.u8(1..30)).map(submit));
    drop(owner);
    let mut is_undisturbed = false;
    match rng.u8(..4) {
        0 => tasks
            .iter()
            .for_each(|task| _ = rng.bool() && task.cancel()),
        1 => drop(pool.shutdown_now()),
        2 => drop(pool.close(Duration::from_micros(rng.u64(..500)))),
        _ => is_undisturbed = true,
    }
    assert!(pool.await_termination(Duration::MAX));
    let count = tasks.len();
    let outcomes = tasks.into_iter().map(TaskHandle::join);
    let succeeded = outcomes.filter(Result::is_ok).count();
    assert!(succeeded <= ran.get() && (succeeded == count || !is_undisturbed));
    assert_eq!(pool.stats().completed, ran.get() as u64);
}

/// `close` runs the timers that are due in time, and hands back the others without waiting for them.
pub fn far_timers(rng: &mut Rng) {
    let host = AnyPool::bounded(rng, 1, 1, Rejection::Abort);
    let mut builder = ScheduledThreadPoolExecutor::builder().size(rng.usize(1..4));
    if rng.bool() {
        builder = builder.run_on(&*host);
    }
    let (owner, ran) = (Arc::new(build!(builder)), Count::default());
    let (pool, near, far) = (owner.handle(), rng.usize(..20), rng.usize(..20));
    for _ in 0..near {
        let delay = Duration::from_micros(rng.u64(..3000));
        pool.schedule(delay, ran.task()).unwrap();
    }
    for _ in 0..far {
        let (owner, task) = (owner.clone(), ran.task());
        pool.schedule(2 * HOUR, move || (task(), drop(owner)))
            .unwrap();
    }
    // If there are far timers, they can be the pool's only owners.
    let _owner = (far == 0 || rng.bool()).then_some(owner);
    let report = match rng.bool() {
        true => pool.close(HOUR),
        false => crate::futures::block_on(pool.close_async(HOUR)),
    };
    assert_eq!((ran.get(), report.unstarted.len()), (near, far), "{report}");
    assert_eq!(report.is_clean(), far == 0, "{report}");
}
