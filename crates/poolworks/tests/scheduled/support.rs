//! A pool on a manual clock, and other things that the tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use poolworks::prelude::*;
pub use poolworks_testkit::{Gate, PATIENCE, Tally, eventually, quiet_panic, watchdog};

pub const NOW: Duration = Duration::ZERO;
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// A list that tasks add to. Clones share it.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone + Send> Log<T> {
    /// A task that adds `item` each time that it runs.
    pub fn task(&self, item: T) -> impl FnMut() + Send + use<T> {
        let log = self.clone();
        move || log.push(item.clone())
    }
}

/// A pool on a manual clock, with the messages that its panic handler has heard.
pub struct Rig {
    pub pool: ScheduledThreadPoolExecutor,
    pub clock: ManualClock,
    pub panics: Log<String>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub fn with(
        configure: impl FnOnce(ScheduledThreadPoolBuilder) -> ScheduledThreadPoolBuilder,
    ) -> Self {
        let (clock, panics) = (ManualClock::new(), Log::new());
        let heard = panics.clone();
        let builder = ScheduledThreadPoolExecutor::builder()
            .clock(&clock)
            .panic_handler(move |panic| heard.push(panic.to_string()));
        let pool = configure(builder).build().unwrap();
        Self {
            pool,
            clock,
            panics,
        }
    }

    /// Jumps ahead, and waits for the tasks that are due.
    #[track_caller]
    pub fn jump(&self, duration: Duration) {
        self.clock.advance(duration);
        assert!(self.pool.wait_idle(PATIENCE));
    }

    /// Occupies one of the pool's threads until the gate is opened.
    pub fn occupy(&self) -> Gate {
        occupy(&self.pool)
    }

    /// A task that logs the milliseconds from now until each of its runs, and then calls `then`
    /// with the number of the run.
    pub fn stopwatch<F: FnMut(usize) + Send>(
        &self,
        mut then: F,
    ) -> (Log<u128>, impl FnMut() + Send + use<F>) {
        let (log, clock, start) = (Log::new(), self.clock.clone(), self.clock.now());
        let (starts, runs) = (log.clone(), Tally::new());
        let task = move || {
            starts.push((clock.now() - start).as_millis());
            then(runs.add());
        };
        (log, task)
    }
}

pub fn occupy(pool: &impl Executor) -> Gate {
    let gate = Gate::new();
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    gate
}

/// A task that does nothing, and holds a token for as long as it exists.
pub fn holding(tally: &Tally) -> impl FnMut() + Send + use<> {
    let token = tally.token();
    move || _ = &token
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Polls a future on this thread until it is ready.
pub fn block_on<F: Future>(future: F) -> F::Output {
    use std::task::{Context, Poll, Wake};
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(std::thread::current())).into();
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}
