//! What the controller is told at each look at its pool. All times are in seconds.

use std::ops::AddAssign;

/// The state of a pool, and what has happened in it since the last sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// The time since the last sample.
    pub elapsed: f64,
    /// Tasks that have ended since then.
    pub completed: u64,
    /// Threads that have a task.
    pub busy: usize,
    /// Tasks for which no thread is free, those of blocked submitters included.
    pub waiting: usize,
    /// Whether the queue has had no room for a task since then.
    pub overflowed: bool,
    /// The threads' times since the last sample that had any. They cost more than the rest, so most
    /// samples have none, and on some systems none ever has.
    pub times: Option<Times>,
}

/// Thread time, added up over a pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// How long the measurement took.
    pub span: f64,
    /// With a task in hand.
    pub busy: f64,
    /// On a CPU.
    pub on_cpu: f64,
    /// Ready to run, but waiting for a CPU.
    pub run_queue: f64,
}

impl Times {
    /// Waiting for anything but a CPU.
    fn blocked(self) -> f64 {
        (self.busy - self.on_cpu - self.run_queue).max(0.0)
    }

    /// The share of the busy time that is spent on a CPU. Under a thousandth, it is mostly noise.
    pub fn cpu_share(self) -> f64 {
        (self.on_cpu / self.busy).max(0.001)
    }

    /// How many threads are blocked at a time while the tasks keep `cpus` busy.
    fn blocked_threads(self, cpus: f64) -> f64 {
        cpus * self.blocked() / self.on_cpu.max(f64::MIN_POSITIVE.sqrt())
    }

    /// A quota of one and a half CPUs counts as one, so the threads can get more than `cpus`.
    fn usable(self, cpus: usize) -> f64 {
        (self.on_cpu / self.span).clamp(cpus as f64, cpus as f64 + 1.0)
    }

    /// `cpus * (1 + wait / compute)`.
    pub fn formula(self, cpus: usize) -> f64 {
        let cpus = self.usable(cpus);
        cpus + self.blocked_threads(cpus)
    }

    /// The most threads that can be of use. The formula is exact only if tasks take turns like
    /// clockwork. The number that are blocked varies by about its square root, and this covers that.
    pub fn ceiling(self, cpus: usize) -> f64 {
        let slack = 2.5 * self.blocked_threads(self.usable(cpus)).sqrt();
        self.formula(cpus) + slack.max(1.0)
    }

    /// Whether the threads get all of `cpus`.
    pub fn fills(self, cpus: usize) -> bool {
        self.on_cpu >= 0.97 * cpus as f64 * self.span
    }

    /// Whether another thread would only wait for a CPU, whoever has them.
    pub fn lacks_cpu(self, cpus: usize) -> bool {
        self.run_queue > 0.1 * self.on_cpu && (self.run_queue > self.blocked() || self.fills(cpus))
    }

    /// Whether the threads are blocked for more of the time than errors of measurement explain.
    pub fn shows_blocking(self) -> bool {
        self.blocked() > 0.25 * self.busy
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, more: Self) {
        self.span += more.span;
        self.busy += more.busy;
        self.on_cpu += more.on_cpu;
        self.run_queue += more.run_queue;
    }
}
