//! How a pool's threads spend their time, found by looking at them from outside.
//!
//! Workers read no clock for this. Busy time is estimated from whether a worker has a task at each
//! look, and CPU time comes from the kernel's scheduler statistics. A caller that works in a
//! fork-join pool has busy time too, but its CPU time is not the pool's to know.

use std::collections::HashMap;
use std::ops::Sub;
use std::time::{Duration, Instant};

use poolworks_core::WorkerStats;

/// Thread time, added up over a pool.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    /// With a task in hand.
    pub busy: Duration,
    /// The part of `busy` for which `cpu` and `ready` are known.
    pub measured: Duration,
    /// On a CPU.
    pub cpu: Duration,
    /// Ready to run, but waiting for a CPU.
    pub ready: Duration,
}

impl Times {
    /// The share of the measured time in which the threads wanted a CPU. Counting the wait for one
    /// keeps an overloaded machine from looking like blocking.
    pub fn computing_share(self) -> f64 {
        (self.cpu + self.ready)
            .div_duration_f64(self.measured)
            .min(1.0)
    }
}

impl Sub for Times {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            busy: self.busy.saturating_sub(earlier.busy),
            measured: self.measured.saturating_sub(earlier.measured),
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
    /// Its busy time since then.
    unmeasured: Duration,
    /// Its time on a CPU, and waiting for one, as of then.
    cpu: Duration,
    ready: Duration,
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
            let busy = half * (u32::from(thread.was_busy) + u32::from(is_busy));
            thread.unmeasured += busy;
            self.total.busy += busy;
            thread.has_worked |= thread.was_busy || is_busy || thread.sequence != worker.sequence;
            (thread.os_id, thread.sequence, thread.was_busy) =
                (worker.os_id, worker.sequence, is_busy);
            self.threads.insert(worker.id, thread);
        }
        // A caller is listed only while it works.
        for _ in known.values().filter(|gone| gone.was_busy) {
            self.total.busy += half;
        }
    }

    /// The totals as of the last look. It reads a file for each thread that has worked, and adds measured
    /// and CPU time together, so a thread that exits takes the same last stretch out of both.
    pub fn total(&mut self) -> Times {
        for thread in self.threads.values_mut().filter(|thread| thread.has_worked) {
            thread.has_worked = false;
            let Some((cpu, ready)) = thread.os_id.and_then(scheduler_times) else {
                continue;
            };
            self.total.measured += std::mem::take(&mut thread.unmeasured);
            self.total.cpu += cpu.saturating_sub(thread.cpu);
            self.total.ready += ready.saturating_sub(thread.ready);
            (thread.cpu, thread.ready) = (cpu.max(thread.cpu), ready.max(thread.ready));
            self.knows_cpu |= !cpu.is_zero();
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
