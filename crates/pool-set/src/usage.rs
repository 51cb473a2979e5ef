//! How a pool's threads spend their time, found by looking at them from outside.
//!
//! Workers read no clock for this. Busy time is estimated from whether a worker has a task at each
//! look, and CPU time comes from the kernel's scheduler statistics.

use std::collections::HashMap;
use std::ops::{AddAssign, Sub};
use std::time::{Duration, Instant};

use poolworks_core::WorkerStats;

/// Thread time, added up over a pool.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    /// With a task in hand.
    pub busy: Duration,
    /// On a CPU.
    pub cpu: Duration,
    /// Ready to run, but waiting for a CPU.
    pub ready: Duration,
}

impl Times {
    /// The share of the busy time in which the threads wanted a CPU. Counting the wait for one
    /// keeps an overloaded machine from looking like blocking.
    pub fn computing_share(self) -> f64 {
        (self.cpu + self.ready).div_duration_f64(self.busy).min(1.0)
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, more: Self) {
        self.busy += more.busy;
        self.cpu += more.cpu;
        self.ready += more.ready;
    }
}

impl Sub for Times {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            busy: self.busy.saturating_sub(earlier.busy),
            cpu: self.cpu.saturating_sub(earlier.cpu),
            ready: self.ready.saturating_sub(earlier.ready),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Usage {
    last_look: Instant,
    threads: HashMap<u64, Thread>,
    total: Times,
    knows_cpu: bool,
}

#[derive(Debug, Default)]
struct Thread {
    os_id: Option<u32>,
    sequence: u64,
    was_busy: bool,
    /// Whether it has worked since it was last added to the total.
    has_worked: bool,
    so_far: Times,
    in_total: Times,
}

impl Usage {
    pub fn new() -> Self {
        Self {
            last_look: Instant::now(),
            threads: HashMap::new(),
            total: Times::default(),
            knows_cpu: false,
        }
    }

    /// Notes which workers are busy. This makes no system call.
    pub fn look(&mut self, workers: &[WorkerStats]) {
        let now = Instant::now();
        let half = (now - std::mem::replace(&mut self.last_look, now)) / 2;
        let mut known = std::mem::take(&mut self.threads);
        for worker in workers {
            let mut thread = known.remove(&worker.id).unwrap_or_default();
            let is_busy = worker.task_origin.is_some();
            // Each look stands for the half of the gap that is nearer to it.
            thread.so_far.busy += half * (u32::from(thread.was_busy) + u32::from(is_busy));
            thread.has_worked |= thread.was_busy || is_busy || thread.sequence != worker.sequence;
            (thread.os_id, thread.sequence, thread.was_busy) =
                (worker.os_id, worker.sequence, is_busy);
            self.threads.insert(worker.id, thread);
        }
    }

    /// The totals as of the last look. It reads a file for each thread that has worked, and adds busy
    /// and CPU time together, so a thread that exits takes the same last stretch out of both.
    pub fn total(&mut self) -> Times {
        for thread in self.threads.values_mut().filter(|thread| thread.has_worked) {
            if let Some((cpu, ready)) = thread.os_id.and_then(scheduler_times) {
                thread.so_far.cpu = cpu.max(thread.so_far.cpu);
                thread.so_far.ready = ready.max(thread.so_far.ready);
                self.knows_cpu |= !cpu.is_zero();
            }
            self.total += thread.so_far - thread.in_total;
            (thread.in_total, thread.has_worked) = (thread.so_far, false);
        }
        self.total
    }

    /// Whether the system has given any CPU time. Only Linux does.
    pub fn knows_cpu(&self) -> bool {
        self.knows_cpu
    }
}

/// A thread's time on a CPU and on a run queue: the first two fields, in nanoseconds.
fn scheduler_times(os_id: u32) -> Option<(Duration, Duration)> {
    let text = std::fs::read_to_string(format!("/proc/self/task/{os_id}/schedstat")).ok()?;
    let mut fields = text
        .split(' ')
        .map(|field| field.parse().ok().map(Duration::from_nanos));
    Some((fields.next()??, fields.next()??))
}
