//! A task's deadline, in a pool whose worker never comes by.

use crate::support::*;

fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(future)
}

fn soon(pool: &impl Executor) -> TaskBuilder<'_> {
    pool.task().deadline(Instant::now() + MOMENT)
}

#[test]
fn an_awaiter_learns_of_the_expiry() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        let outcome = block_on(soon(&pool).submit(|| ()).unwrap());
        assert!(outcome.unwrap_err().is_expired());
        assert_eq!((pool.stats().queued, pool.stats().active), (0, 1));
        gate.open();
    });
}

#[test]
fn a_completion_service_yields_the_expiry() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Unbounded, Rejection::Abort);
        let mut service = pool.completion_service();
        service.submit(|| ()).unwrap();
        for way in 0..3 {
            let number = service.push(soon(&pool).submit(|| ()).unwrap());
            let (ended, outcome) = match way {
                0 => service.next().unwrap(),
                1 => service.next_timeout(PATIENCE).unwrap(),
                _ => block_on(service.next_async()).unwrap(),
            };
            assert!(ended == number && outcome.unwrap_err().is_expired());
        }
        assert_eq!(pool.stats().completed, 0);
        gate.open();
    });
}

#[test]
fn a_wait_for_room_ends_at_the_deadline() {
    watchdog(|| {
        let (pool, gate) = full(Rejection::Block);
        for task in [
            soon(&pool).submit(|| ()),
            soon(&pool).submit_timeout(PATIENCE, || ()),
            block_on(soon(&pool).submit_async(|| ())),
        ] {
            assert!(task.unwrap().join().unwrap_err().is_expired());
        }
        soon(&pool).execute(|| unreachable!()).unwrap();
        let stats = pool.stats();
        assert_eq!((stats.expired, stats.rejected, stats.completed), (4, 0, 0));
        gate.open();
    });
}

#[test]
fn expired_tasks_keep_no_live_one_out_under_any_policy() {
    watchdog(|| {
        use Rejection::{Abort, Block, CallerRuns, Discard, DiscardOldest};
        for policy in [Abort, Block, CallerRuns, Discard, DiscardOldest] {
            let (pool, gate) = gated(Queue::BoundedPriority(600), policy);
            let (far, past) = (Instant::now() + PATIENCE, Instant::now());
            for n in 0..900 {
                let deadline = if n < 600 && n % 2 == 0 { past } else { far };
                let task = pool.task().priority(n % 3).deadline(deadline);
                task.execute(|| ()).unwrap();
            }
            assert_eq!((pool.stats().expired, pool.stats().queued), (300, 600));
            gate.open();
            assert_eq!(finish(&pool).completed, 601);
        }
    });
}

#[test]
fn those_who_wait_for_room_get_that_of_tasks_that_expire() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Bounded(4), Rejection::Block);
        for n in 1..=4 {
            let task = pool.task().deadline(Instant::now() + 2 * n * MOMENT);
            task.execute(|| ()).unwrap();
        }
        thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| pool.execute(|| ()).unwrap());
                threads.spawn(|| block_on(pool.execute_async(|| ())).unwrap());
            }
        });
        assert_eq!((pool.stats().expired, pool.stats().completed), (4, 0));
        gate.open();
    });
}

#[test]
fn a_waiter_whose_task_expires_passes_its_wake_up_on() {
    watchdog(|| {
        let (pool, gate) = gated(Queue::Synchronous, Rejection::Block);
        let wakes = [Tally::new(), Tally::new()];
        let counting = |index: usize| {
            let wakes = wakes[index].clone();
            move || _ = wakes.add()
        };
        let task = pool.task().deadline(Instant::now() + 20 * MOMENT);
        let mut first = Box::pin(task.execute_async(|| ()));
        let mut second = Box::pin(pool.execute_async(|| ()));
        if poll_once(&mut first, counting(0)) {
            return gate.open(); // The machine has stalled for longer than the deadline.
        }
        assert!(!poll_once(&mut second, counting(1)));
        eventually("the deadline wakes the first", || wakes[0].get() > 0);
        gate.open();
        eventually("room is announced", || wakes[0].get() + wakes[1].get() > 1);
        assert!(poll_once(&mut first, || ()));
        eventually("the second is woken", || wakes[1].get() > 0);
        block_on(second).unwrap();
        assert_eq!(pool.stats().expired, 1);
    });
}
