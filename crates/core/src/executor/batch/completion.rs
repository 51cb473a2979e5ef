//! Outcomes in the order that their tasks ended.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;
use std::{fmt, mem};

use crate::executor::submit::Executor;
use crate::handle::{CancelOnDrop, Submission, Submitted, TaskHandle};
use crate::runtime::{AwaitedPools, ExecutorHandle, Rejected};
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::timing::{HELP_RECHECK, KEY_RECHECK};
use crate::sync::{Backoff, BriefLock, Deadline, Mutex, Notifier, blocking, wake};
use crate::task::TaskError;
use crate::thread::WakeTimer;

/// A task's number in its [`CompletionService`], and its outcome.
pub type Completion<T> = (usize, Result<T, TaskError>);

/// Yields the outcomes of tasks in the order that they end, failures too.
///
/// Tasks are numbered from 0 as they are added. The iterator blocks while any is unfinished, and
/// ends when all have been yielded; more can be added after that. On a pool's own worker it runs a
/// queued task itself when no other worker is free, so it cannot deadlock the pool.
///
/// ```
/// use poolworks::prelude::*;
///
/// let pool = Executors::new_fixed_thread_pool(4);
/// let mut attempts = pool.completion_service().cancel_on_drop();
/// for text in ["x", "17", ""] {
///     attempts.submit(move || text.parse::<u32>())?;
/// }
/// assert_eq!(attempts.find_map(|(_, outcome)| outcome.ok()?.ok()), Some(17));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping it leaves the tasks running and discards their values"]
pub struct CompletionService<T> {
    executor: ExecutorHandle,
    pending: CancelOnDrop<BTreeMap<usize, TaskHandle<T>>>,
    /// The pools of the pending tasks.
    pools: AwaitedPools,
    /// The deadlines of pending tasks that may yet expire, each with its task's number.
    expiries: BTreeSet<(Deadline, usize)>,
    added: usize,
    /// No task below this number needs the waiting thread's help.
    help_from: usize,
    ended: Arc<Ended>,
    /// Numbers taken from `ended` all at once, so that its lock is left to the workers.
    ready: VecDeque<usize>,
}

#[derive(Default)]
struct Ended {
    numbers: BriefLock<VecDeque<usize>>,
    /// Whether `numbers` has any. `Relaxed`: it changes under that lock, and `grew` has fences.
    has_numbers: AtomicBool,
    grew: Notifier,
    /// Async code that waits. It stores its waker and then looks for numbers, and a task adds its
    /// number and then takes the waker, so the lock lets neither miss the other.
    poller: Mutex<Option<Waker>>,
}

impl Ended {
    fn wake_poller(&self) {
        let poller = self.poller.lock().take();
        poller.into_iter().for_each(wake);
    }
}

/// The waker of one task.
struct Announcer(usize, Arc<Ended>);

impl Wake for Announcer {
    fn wake(self: Arc<Self>) {
        let Self(number, ended) = &*self;
        let mut numbers = ended.numbers.lock();
        numbers.push_back(*number);
        ended.has_numbers.store(true, Relaxed);
        drop(numbers);
        ended.grew.notify_all();
        ended.wake_poller();
    }
}

impl<T> CompletionService<T> {
    /// A service that submits to `executor`.
    pub fn new(executor: &(impl Executor + ?Sized)) -> Self {
        Self {
            executor: executor.erased().clone(),
            pending: CancelOnDrop::new(BTreeMap::new()),
            pools: AwaitedPools::default(),
            expiries: BTreeSet::new(),
            added: 0,
            help_from: 0,
            ended: Arc::default(),
            ready: VecDeque::new(),
        }
    }

    /// Makes dropping the service cancel the tasks that it has not yielded.
    pub fn cancel_on_drop(mut self) -> Self {
        self.pending.arm();
        self
    }

    /// Submits a task and returns its number.
    ///
    /// # Errors
    ///
    /// As for [`Executor::submit`].
    #[track_caller]
    pub fn submit(&mut self, task: impl FnOnce() -> T + Send + 'static) -> Result<usize, Rejected>
    where
        T: Send + 'static,
    {
        let handle = self.executor.submit(task)?;
        Ok(self.push(handle))
    }

    /// Adds a task that was submitted with options or to another pool, and returns its number.
    pub fn push(&mut self, handle: TaskHandle<T>) -> usize {
        let number = self.added;
        self.added += 1;
        handle.wake_when_finished(Waker::from(Arc::new(Announcer(number, self.ended.clone()))));
        if let expiry @ Deadline::At(_) = handle.submission().expiry() {
            self.expiries.insert((expiry, number));
            // The poller's timer may be set for a later deadline.
            self.ended.wake_poller();
        }
        self.pools.add(handle.submission().pool());
        self.pending.insert(number, handle);
        number
    }

    fn remove(&mut self, number: usize) -> Option<TaskHandle<T>> {
        let handle = self.pending.remove(&number)?;
        let task = handle.submission();
        self.expiries.remove(&(task.deadline(), number));
        self.pools.remove(task.pool());
        Some(handle)
    }

    /// Cancels the task with this number, which is then yielded like any other. See
    /// [`TaskHandle::cancel`].
    pub fn cancel(&self, number: usize) -> bool {
        self.pending.get(&number).is_some_and(TaskHandle::cancel)
    }

    /// How many tasks have not been yielded.
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether every task has been yielded.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The next outcome, if a task has ended.
    pub fn try_next(&mut self) -> Option<Completion<T>> {
        self.expire_late_tasks();
        loop {
            if self.ready.is_empty() && self.ended.has_numbers.load(Relaxed) {
                let mut numbers = self.ended.numbers.lock();
                mem::swap(&mut *numbers, &mut self.ready);
                self.ended.has_numbers.store(false, Relaxed);
            }
            let number = self.ready.pop_front()?;
            // One that was yielded as a deadlock may have been announced too.
            if let Some(handle) = self.remove(number) {
                return Some((number, handle.join()));
            }
        }
    }

    /// The next outcome, or `None` if none is pending or no task ends within `timeout`.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Completion<T>> {
        self.next_unless(Deadline::after(timeout), || false)
    }

    /// The next outcome, or `None` if none is pending. Dropping the future loses nothing.
    pub async fn next_async(&mut self) -> Option<Completion<T>> {
        let mut timer = None;
        poll_fn(|context| self.poll_next(context.waker(), &mut timer)).await
    }

    /// The next outcome, or else `waker` is called when there may be one. Keep `timer` until then.
    pub(super) fn poll_next(
        &mut self,
        waker: &Waker,
        timer: &mut Option<WakeTimer>,
    ) -> Poll<Option<Completion<T>>> {
        let mut next = self.try_next();
        if next.is_none() && !self.is_empty() {
            let waker = waker.clone(); // Foreign code, so before the lock.
            let _replaced = self.ended.poller.lock().replace(waker);
            next = self.try_next();
        }
        if next.is_some() || self.is_empty() {
            *timer = None;
            return Poll::Ready(next);
        }
        *timer = WakeTimer::until(self.next_expiry(), waker);
        Poll::Pending
    }

    fn next_expiry(&self) -> Deadline {
        (self.expiries.first()).map_or(Deadline::Never, |&(expiry, _)| expiry)
    }

    fn expire_late_tasks(&mut self) {
        while self.next_expiry().has_passed()
            && let Some((_, number)) = self.expiries.pop_first()
        {
            let handle = self.pending.get(&number);
            handle.inspect(|handle| handle.submission().expire_if_late());
        }
    }

    pub(super) fn next_unless(
        &mut self,
        limit: Deadline,
        give_up: fn() -> bool,
    ) -> Option<Completion<T>> {
        let mut next_search = None;
        loop {
            let next = self.try_next();
            if next.is_some() || self.is_empty() || limit.has_passed() || give_up() {
                return next;
            }
            let (mut until, mut help_request) = (limit.min(self.next_expiry()), None);
            if limit == Deadline::Never {
                let (&number, oldest) = self.pending.first_key_value()?;
                if oldest.submission().would_deadlock() {
                    let handle = self.remove(number)?;
                    if self.pending.is_armed() {
                        handle.cancel();
                    }
                    return Some((number, Err(TaskError::deadlock())));
                }
                until = until.min(oldest.submission().rescue());
                let search = next_search.take_if(|time: &mut Deadline| time.has_passed());
                match self.next_to_help(search.is_some()) {
                    Some(task) if task.is_stranded() => {
                        help_request = task.run_out_of_turn();
                        if help_request.is_none() {
                            continue;
                        }
                    }
                    // A key can wait for long, and for a later task.
                    Some(task) if task.is_keyed() => {
                        let search = next_search.get_or_insert(Deadline::after(KEY_RECHECK));
                        until = until.min(*search);
                    }
                    Some(_) => until = until.min(Deadline::after(HELP_RECHECK)),
                    None => {}
                }
            }
            let is_notified = || self.ended.has_numbers.load(Relaxed) || give_up();
            let wait = || self.ended.grew.wait_until(until, is_notified);
            blocking(|| {
                Backoff::with_local(|backoff| backoff.spin_until(is_notified))
                    || self.pools.await_work(limit, wait)
            });
            drop(help_request);
        }
    }

    /// The oldest task that may need the calling thread. With `search`, a later one that does.
    fn next_to_help(&mut self, search: bool) -> Option<Submission<'_>> {
        let mut tasks = self
            .pending
            .range(self.help_from..)
            .map(|(&number, handle)| (number, handle.submission()));
        let may_need = |task: Submission<'_>| task.may_help() && !task.is_claimed();
        let found = tasks.find(|&(_, task)| may_need(task));
        let later = search.then(|| tasks.find(|&(_, task)| may_need(task) && task.is_stranded()));
        self.help_from = found.map_or(self.added, |(number, _)| number);
        later.flatten().or(found).map(|(_, task)| task)
    }
}

impl<T> Iterator for CompletionService<T> {
    type Item = Completion<T>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_unless(Deadline::Never, || false)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<T> fmt::Debug for CompletionService<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionService")
            .field("executor", &self.executor)
            .field("pending", &self.len())
            .finish_non_exhaustive()
    }
}
