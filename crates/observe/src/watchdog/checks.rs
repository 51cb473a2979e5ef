//! The checks of one pool. Most report their trouble again for as long as it lasts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use poolworks_core::{ExecutorHandle, ExecutorService, ResizeReason, Stats, WorkerStats};

use super::settings::{Expectations, Timing, Workload};
use super::sizing::{Load, better_size};
use crate::alert::Alert;
use crate::monitor::Monitor;
use crate::usage::Times;

/// A queue is nearly full from this many tenths of its capacity.
const NEARLY_FULL_TENTHS: u128 = 9;
/// The share of its busy time that a pool may spend on the wrong kind of work.
const WRONG_WORK_SHARE: f64 = 0.75;
/// The most time between two readings of the threads' CPU time.
const CPU_READING_GAP: Duration = Duration::from_secs(1);

/// After this many changes, a pool's size is reported even if it has yet to settle.
const LONGEST_SEARCH: usize = 32;

/// What the checks share at one sample of one pool.
struct Sample<'a> {
    now: Instant,
    pool: &'a ExecutorHandle,
    timing: Timing,
    expected: Expectations,
}

impl Sample<'_> {
    /// Whether a trouble that was last reported at `last` is to be reported now. If so, notes that.
    fn is_due(&self, last: &mut Option<Instant>) -> bool {
        let is_due = last.is_none_or(|last| self.now - last >= self.timing.repeat);
        if is_due {
            *last = Some(self.now);
        }
        is_due
    }

    fn name(&self) -> String {
        self.pool.name().to_owned()
    }
}

/// A condition, such as a running task or a full queue, that is reported if it lasts.
struct Episode {
    since: Instant,
    reported: Option<Instant>,
}

impl Episode {
    fn new(since: Instant) -> Self {
        Self {
            since,
            reported: None,
        }
    }
}

/// The stretch of time over which a pool's use of its threads is being observed.
struct Window {
    /// When it began, and the pool's totals and size then.
    start: Instant,
    times: Times,
    completed: u64,
    size: usize,
    samples: u64,
    samples_with_queue: u64,
}

/// What the watchdog remembers of one pool.
pub(super) struct Checks {
    monitor: Arc<Monitor>,
    /// By worker and its task's sequence number.
    running: HashMap<(u64, u64), Episode>,
    nearly_full: Option<Episode>,
    /// With the counts of completed and queued tasks at the last sample.
    stall: Option<(Episode, u64, usize)>,
    discards_reported: u64,
    last_discard_report: Option<Instant>,
    window: Option<Window>,
    last_cpu_reading: Instant,
    last_workload_report: Option<Instant>,
    /// The last sizes that were reported as too small and as too large.
    sizes_reported: [Option<usize>; 2],
    /// How many changes a pool that sizes itself had made when it was last seen to have settled.
    resizes_seen: u64,
}

impl Checks {
    /// The first `discarded` tasks that the pool has discarded will not be reported.
    pub fn new(monitor: Arc<Monitor>, discarded: u64) -> Self {
        Self {
            monitor,
            running: HashMap::new(),
            nearly_full: None,
            stall: None,
            discards_reported: discarded,
            last_discard_report: None,
            window: None,
            last_cpu_reading: Instant::now(),
            last_workload_report: None,
            sizes_reported: [None; 2],
            resizes_seen: 0,
        }
    }

    /// Samples the pool, and says what is to be reported now.
    pub fn run(&mut self, timing: Timing, expected: Expectations) -> Vec<Alert> {
        let Some(pool) = self.monitor.pool() else {
            return Vec::new();
        };
        let (stats, workers) = (pool.stats(), pool.worker_stats());
        let sample = Sample {
            now: Instant::now(),
            pool: &pool,
            timing,
            expected,
        };
        let mut alerts = self.slow_tasks(&sample, &workers);
        alerts.extend(self.full_queue(&sample, &stats));
        alerts.extend(self.stalled_queue(&sample, &stats));
        alerts.extend(self.discards(&sample, &stats));
        alerts.extend(self.resized(&sample, &stats));
        if let Some(load) = self.observe_load(&sample, &stats, &workers) {
            alerts.extend(self.wrong_workload(&sample, load.times));
            alerts.extend(self.wrong_size(&sample, &stats, load));
        }
        alerts
    }

    /// Adds the sample to the window. If that ends it, gives its load, unless it cannot be judged.
    fn observe_load(
        &mut self,
        sample: &Sample<'_>,
        stats: &Stats,
        workers: &[WorkerStats],
    ) -> Option<Load> {
        let mut usage = self.monitor.usage.lock();
        usage.sample(workers);
        if let Some(window) = &mut self.window {
            window.samples += 1;
            window.samples_with_queue += u64::from(stats.queued > 0);
        }
        if sample.now - self.last_cpu_reading < CPU_READING_GAP.min(sample.timing.window / 4) {
            return None;
        }
        self.last_cpu_reading = sample.now;
        let total = usage.total();
        let is_open = |window: &Window| sample.now - window.start < sample.timing.window;
        if self.window.as_ref().is_some_and(is_open) {
            return None;
        }
        let ended = self.window.replace(Window {
            start: sample.now,
            times: total,
            completed: stats.completed,
            size: stats.max_size,
            samples: 0,
            samples_with_queue: 0,
        })?;
        let (elapsed, times) = (sample.now - ended.start, total - ended.times);
        // Less than half a thread's worth of work harms nobody, and is too little to sample well.
        (usage.knows_cpu() && times.measured >= elapsed / 2).then(|| Load {
            times,
            seconds: elapsed.as_secs_f64(),
            was_resized: ended.size != stats.max_size,
            completed: stats.completed.saturating_sub(ended.completed),
            samples: ended.samples,
            samples_with_queue: ended.samples_with_queue,
        })
    }

    fn slow_tasks(&mut self, sample: &Sample<'_>, workers: &[WorkerStats]) -> Vec<Alert> {
        let mut known = std::mem::take(&mut self.running);
        let mut alerts = Vec::new();
        for worker in workers {
            let Some(origin) = worker.task_origin else {
                continue;
            };
            let task = (worker.id, worker.sequence);
            let mut episode = known.remove(&task).unwrap_or(Episode::new(sample.now));
            let running_for = sample.now - episode.since;
            if running_for > sample.expected.task_limit && sample.is_due(&mut episode.reported) {
                alerts.push(Alert::SlowTask {
                    pool: sample.name(),
                    task: worker.task_name.clone(),
                    origin,
                    running_for,
                });
            }
            self.running.insert(task, episode);
        }
        alerts
    }

    fn full_queue(&mut self, sample: &Sample<'_>, stats: &Stats) -> Option<Alert> {
        let queued = stats.queued;
        // Rounded down, so that a short queue from which one task has just been taken still counts.
        let is_nearly_full = |capacity: &usize| {
            queued > 0 && queued as u128 >= *capacity as u128 * NEARLY_FULL_TENTHS / 10
        };
        let Some(capacity) = stats.queue_capacity.filter(is_nearly_full) else {
            self.nearly_full = None;
            return None;
        };
        let episode = self.nearly_full.get_or_insert(Episode::new(sample.now));
        let lasting = sample.now - episode.since;
        (lasting >= sample.timing.window && sample.is_due(&mut episode.reported)).then(|| {
            Alert::QueueNearlyFull {
                pool: sample.name(),
                queued,
                capacity,
                lasting,
            }
        })
    }

    /// In other pools a stalled queue shows as a slow task. In a fork-join pool it may not, since
    /// each piece of forked work that a thread takes up counts as a new task for `slow_tasks`.
    fn stalled_queue(&mut self, sample: &Sample<'_>, stats: &Stats) -> Option<Alert> {
        let (before, queued) = (self.stall.take(), stats.queued);
        if queued == 0 || stats.parallelism.is_none() {
            return None;
        }
        let mut episode = before
            .filter(|&(_, completed, was_queued)| {
                completed == stats.completed && was_queued <= queued
            })
            .map_or(Episode::new(sample.now), |(episode, ..)| episode);
        let lasting = sample.now - episode.since;
        let is_due = lasting > sample.expected.task_limit && sample.is_due(&mut episode.reported);
        self.stall = Some((episode, stats.completed, queued));
        is_due.then(|| Alert::QueueStalled {
            pool: sample.name(),
            oldest_call: stats.oldest_waiting_call,
            queued,
            lasting,
        })
    }

    fn discards(&mut self, sample: &Sample<'_>, stats: &Stats) -> Option<Alert> {
        let tasks = stats.discarded - self.discards_reported;
        (tasks > 0 && sample.is_due(&mut self.last_discard_report)).then(|| {
            self.discards_reported = stats.discarded;
            Alert::Discarding {
                pool: sample.name(),
                tasks,
            }
        })
    }

    fn resized(&mut self, sample: &Sample<'_>, stats: &Stats) -> Option<Alert> {
        let sizing = stats.sizing.as_ref()?;
        let total: u64 = sizing.counts().map(|(_, count)| count).sum();
        let (unseen, listed) = ((total - self.resizes_seen) as usize, sizing.latest().len());
        if sizing.is_searching && unseen < LONGEST_SEARCH {
            return None;
        }
        self.resizes_seen = total;
        let steps = sizing.latest().skip(listed.saturating_sub(unseen));
        let (from, to) = (steps.clone().next()?.from, sizing.size);
        let main_step = steps
            .filter(|step| step.to.cmp(&step.from) == to.cmp(&from))
            .max_by_key(|step| {
                (
                    step.reason != ResizeReason::Trial,
                    step.to.abs_diff(step.from),
                )
            })?;
        Some(Alert::Resized {
            pool: sample.name(),
            from,
            to,
            reason: main_step.reason,
        })
    }

    fn wrong_size(&mut self, sample: &Sample<'_>, stats: &Stats, load: Load) -> Option<Alert> {
        let (pool, size) = (sample.pool.as_pool(), stats.max_size);
        let is_thread_pool = stats.parallelism.is_none() && stats.scheduled_once.is_none();
        // A single-thread executor has its size for the sake of order.
        if !is_thread_pool || stats.core_size != size || pool.has_strict_order() {
            return None;
        }
        let suggested = better_size(size, pool.core().cpus(), load)?;
        let reported = &mut self.sizes_reported[usize::from(suggested < size)];
        (reported.replace(size) != Some(size)).then(|| Alert::BadlySized {
            pool: sample.name(),
            size,
            suggested,
        })
    }

    fn wrong_workload(&mut self, sample: &Sample<'_>, times: Times) -> Option<Alert> {
        let (computing, pool) = (times.computing_share(), sample.name());
        let alert = match sample.expected.workload {
            Workload::Cpu if 1.0 - computing > WRONG_WORK_SHARE => Alert::MostlyBlocked {
                pool,
                share: 1.0 - computing,
            },
            Workload::Io if computing > WRONG_WORK_SHARE => Alert::MostlyComputing {
                pool,
                share: computing,
            },
            _ => return None,
        };
        sample
            .is_due(&mut self.last_workload_report)
            .then_some(alert)
    }
}
