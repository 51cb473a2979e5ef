//! A thread pool's own settings, and the rules that they obey when built and when changed.

use std::time::Duration;

use poolworks_core::SettingError;

use super::{Queue, Rejection};

#[derive(Clone, Debug)]
pub(super) struct Config {
    pub core_size: usize,
    pub max_size: usize,
    pub keep_alive: Duration,
    pub core_timeout: bool,
    /// `None` while nothing has been said about growth or the queue.
    pub eager_growth: Option<bool>,
    pub strict_order: bool,
    pub queue: Queue,
    pub rejection: Rejection,
}

impl Config {
    /// `size_setting` is blamed if the two sizes disagree.
    pub fn check(&self, size_setting: &'static str) -> Result<(), SettingError> {
        let (core, max) = (self.core_size, self.max_size);
        let broken = |setting, rule: &str| Err(SettingError::new(setting, rule));
        if max == 0 {
            return broken("max_size", "must be at least 1");
        }
        if core > max {
            let rule = format!("core_size ({core}) must not exceed max_size ({max})");
            return broken(size_setting, &rule);
        }
        if self.core_timeout && self.keep_alive.is_zero() {
            return broken("keep_alive", "must be above zero while core_timeout is on");
        }
        if matches!(self.queue, Queue::Bounded(0) | Queue::BoundedPriority(0)) {
            let rule = "the capacity must be at least 1; Queue::Synchronous has none";
            return broken("queue", rule);
        }
        if !self.strict_order {
            Ok(())
        } else if (core, max) != (1, 1) {
            let rule = "must be 1: a pool with strict order has one thread";
            broken(if core == 1 { "max_size" } else { "core_size" }, rule)
        } else if self.queue.has_priorities() {
            broken("queue", "priorities would break the pool's strict order")
        } else if self.rejection == Rejection::CallerRuns {
            let rule = "caller-runs would break the pool's strict order; Block keeps it";
            broken("rejection", rule)
        } else {
            Ok(())
        }
    }

    /// Whether the pool grows to its maximum size before it queues.
    #[inline]
    pub fn grows_eagerly(&self) -> bool {
        (self.eager_growth).unwrap_or(self.max_size > self.core_size.max(1))
    }

    /// How far the pool grows before tasks wait for a thread.
    pub fn size_before_queueing(&self) -> usize {
        if self.grows_eagerly() {
            self.max_size
        } else {
            self.core_size.max(1)
        }
    }

    /// Whether an idle worker, one of `workers`, leaves after the keep-alive time.
    pub fn times_out(&self, workers: usize) -> bool {
        self.core_timeout || workers > self.core_size
    }
}
