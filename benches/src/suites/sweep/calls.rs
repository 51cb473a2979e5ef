//! The calls that every executor has, each made for a number of items and checked.

use std::hint::black_box;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use poolworks::{Executor, ExecutorService, TaskBuilder, TaskHandle};

use crate::harness::tally::{self, Tally};
use crate::suites::executor::pools::{Pool, Tokio};
use crate::suites::work::{Blockade, produce, random_numbers, timed};

const ACCEPTED: &str = "the pool accepts the task";
const PATIENCE: Duration = Duration::from_secs(60);
pub const PRODUCERS: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Priorities,
    Deadlines,
    Names,
    LargeClosures,
    ManyProducers,
    Await,
    InvokeAll,
    InvokeAny,
    CompletionOrder,
    Cancel,
    Stats,
}

impl Call {
    /// The time that `items` of this call take on `pool`, which has `threads` threads.
    pub fn time(self, pool: &(impl Executor + Sync), threads: usize, items: u64) -> Duration {
        let block = || Blockade::new(threads, |task| pool.execute(task).expect(ACCEPTED));
        let count = |task: TaskBuilder<'_>, id| {
            task.execute(move || tally::record(id)).expect(ACCEPTED);
        };
        let submit = |id| pool.submit(move || id).expect(ACCEPTED);
        let values = || (0..items).map(|id| move || id);
        match self {
            Self::Priorities => {
                let (priorities, blockade) = (random_numbers(items as usize), block());
                until_idle(pool, items, || {
                    for (id, priority) in (0..).zip(priorities) {
                        count(pool.task().priority(priority.cast_signed()), id);
                    }
                    drop(blockade);
                })
            }
            Self::Deadlines => until_idle(pool, items, || {
                let deadline = |id| Instant::now() + PATIENCE + Duration::from_micros(id);
                (0..items).for_each(|id| count(pool.task().deadline(deadline(id)), id));
            }),
            Self::Names => until_idle(pool, items, || {
                (0..items).for_each(|id| count(pool.task().name(format!("task {id}")), id));
            }),
            Self::LargeClosures => until_idle(pool, items, || {
                (0..items).for_each(|id| pool.execute(large_closure(id)).expect(ACCEPTED));
            }),
            Self::ManyProducers => until_idle(pool, items, || {
                produce(PRODUCERS, items, |ids| {
                    ids.for_each(|id| count(pool.task(), id))
                });
            }),
            Self::Await => await_each(items, submit),
            Self::InvokeAll => timed(|| {
                let outcomes = pool.invoke_all(values()).expect(ACCEPTED);
                assert!(outcomes.into_iter().flatten().eq(0..items));
            }),
            Self::InvokeAny => timed(|| {
                // The workers are let go with the last task, so that all the others are entered.
                let mut blockade = Some(block());
                let tasks =
                    values().inspect(|task| drop(blockade.take_if(|_| task() + 1 == items)));
                assert!(pool.invoke_any(tasks).expect("a task succeeds") < items);
            }),
            Self::CompletionOrder => timed(|| {
                let mut service = pool.completion_service();
                values().for_each(|task| _ = service.submit(task).expect(ACCEPTED));
                let matching =
                    service.filter(|(n, value)| value.as_ref().ok() == Some(&(*n as u64)));
                assert_eq!(matching.count() as u64, items);
            }),
            Self::Cancel => {
                let _blockade = block();
                let handles: Vec<_> = (0..items).map(submit).collect();
                let elapsed = timed(|| assert!(handles.iter().all(TaskHandle::cancel)));
                assert_eq!(pool.stats().queued, 0);
                elapsed
            }
            Self::Stats => {
                let blockade = block();
                until_idle(pool, items, || {
                    for id in 0..items {
                        count(pool.task(), id);
                        assert_eq!(pool.stats().queued as u64, id + 1);
                    }
                    drop(blockade);
                    while pool.stats().queued > 0 {}
                })
            }
        }
    }
}

/// The time until the tasks from `submit` have run. A tally alone looks too seldom for a few tasks.
fn until_idle(pool: &impl Executor, tasks: u64, submit: impl FnOnce()) -> Duration {
    let tally = Tally::start(tasks);
    let elapsed = timed(|| {
        submit();
        assert!(pool.wait_idle(PATIENCE));
    });
    tally.wait();
    elapsed
}

/// A task that captures 1 KiB.
pub fn large_closure(id: u64) -> impl FnOnce() + Send {
    let words = [id; 128];
    move || tally::record(black_box(&words)[0])
}

/// Submits every task, and then awaits each.
pub fn await_each<F, E>(items: u64, submit: impl Fn(u64) -> F) -> Duration
where
    F: Future<Output = Result<u64, E>>,
{
    timed(|| {
        let handles: Vec<_> = (0..items).map(submit).collect();
        block_on(async {
            for (handle, id) in handles.into_iter().zip(0..) {
                assert_eq!(handle.await.ok(), Some(id));
            }
        });
    })
}

/// [`Call::Cancel`] on tokio. An aborted task stays queued, so the time runs until it has left.
pub fn abort_each(pool: &Tokio, threads: usize, items: u64) -> Duration {
    let blockade = Blockade::new(threads, |task| pool.run(task));
    let handles: Vec<_> = (0..items)
        .map(|id| pool.spawn_blocking(move || id))
        .collect();
    timed(|| {
        handles.iter().for_each(|handle| handle.abort());
        drop(blockade);
        let last = handles.last().expect("there are tasks").abort_handle();
        while !last.is_finished() {
            std::thread::sleep(Duration::from_micros(100));
        }
    })
}
