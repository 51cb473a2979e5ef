//! `invoke_all`.

use std::collections::VecDeque;

use super::Batch;
use crate::task::{Kind, Submitted};
use crate::time::Deadline;
use crate::{Rejected, TaskError, TaskHandle, cancel, is_cancelled};

/// The tasks that have not been joined, which are cancelled if the call ends early.
struct Unjoined<T>(VecDeque<TaskHandle<T>>);

impl<T> Unjoined<T> {
    /// Newest first, or a worker that is freed would start a task that is about to be cancelled.
    fn cancel(&self) -> Vec<bool> {
        let mut cancelled: Vec<_> = self.0.iter().rev().map(TaskHandle::cancel).collect();
        cancelled.reverse();
        cancelled
    }
}

impl<T> Drop for Unjoined<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Batch<'_> {
    pub fn all<T: Send + 'static>(
        &self,
        tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
    ) -> Result<Vec<Result<T, TaskError>>, Rejected> {
        let (mut unjoined, mut total) = (Unjoined(VecDeque::new()), 0);
        for task in tasks {
            unjoined.0.extend(self.submit(task)?);
            total += 1;
        }

        let mut outcomes = Vec::with_capacity(total);
        cancel::interruptibly(|| {
            while let Some(handle) = unjoined.0.front_mut().filter(|_| !self.is_cut_short()) {
                let _errand = (self.limit == Deadline::Never).then(|| handle.submission().help());
                match handle.wait_unless(self.limit, is_cancelled) {
                    Err(error) if error.is_timeout() => break,
                    outcome => outcomes.push(outcome),
                }
                unjoined.0.pop_front();
            }
        });

        let cancelled = || Err(TaskError(Kind::Cancelled));
        for was_cancelled in unjoined.cancel() {
            // A task that could not be cancelled has ended already.
            let ended = unjoined.0.pop_front().filter(|_| !was_cancelled);
            outcomes.push(ended.map_or_else(cancelled, TaskHandle::join));
        }
        outcomes.resize_with(total, cancelled);
        Ok(outcomes)
    }
}
