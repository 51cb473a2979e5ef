//! Destructors and wakers that use a pool.

use std::sync::mpsc::channel;

use crate::support::*;

struct OnDrop(Option<Job<()>>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// A task whose capture calls `action` as it is dropped.
fn dropping_calls(action: impl FnOnce() + Send + 'static) -> impl FnOnce() + Send {
    let capture = OnDrop(Some(Box::new(action)));
    move || drop(capture)
}

fn on_each_kind(check: fn(&ExecutorHandle)) {
    watchdog(move || {
        check(Executors::new_fixed_thread_pool(1).erased());
        check(Executors::new_cached_thread_pool().erased());
        check(Executors::new_scheduled_thread_pool(1).erased());
    });
}

#[test]
fn the_capture_of_an_expired_task_can_join_a_task_of_its_pool() {
    on_each_kind(|pool| {
        let (inside, (tell, told)) = (pool.clone(), channel());
        let task = dropping_calls(move || {
            let active = inside.stats().active;
            tell.send((active, on_worker(&inside, || 7))).unwrap();
        });
        pool.task().deadline(Instant::now()).execute(task).unwrap();
        assert_eq!(told.recv_timeout(PATIENCE), Ok((1, 7)));
    });
}

#[test]
fn a_waker_can_join_a_task_of_the_pool_that_calls_it() {
    on_each_kind(|pool| {
        let (inside, gate, (tell, told)) = (pool.clone(), Gate::new(), channel());
        let mut task = pool.submit(gate.task()).unwrap();
        let wake = move || tell.send(on_worker(&inside, || 7)).unwrap();
        assert!(!poll_once(&mut task, wake));
        gate.open();
        assert_eq!(told.recv_timeout(PATIENCE), Ok(7));
    });
}

#[test]
fn a_task_that_a_captures_destructor_runs_waits_for_the_pools_that_it_drops() {
    watchdog(|| {
        let ((pool, gate), (tell, told)) = (gated(Queue::Unbounded, Rejection::Abort), channel());
        let ((full, full_gate), inner) =
            (full(Rejection::CallerRuns), sized(1, 1).build().unwrap());
        let drop_a_pool = move || {
            let handle = inner.handle();
            inner.execute(|| thread::sleep(5 * MOMENT)).unwrap();
            drop(inner);
            tell.send(handle.is_terminated()).unwrap();
        };
        let runs_inline = full.handle();
        let task = dropping_calls(move || runs_inline.execute(drop_a_pool).unwrap());
        assert!(pool.submit(task).unwrap().cancel());
        gate.open();
        full_gate.open();
        assert_eq!(told.try_recv(), Ok(true));
    });
}
