//! Keeping a size that a search has found, until the load changes.
//!
//! Most changes show in how long a task takes, or in how much of that it computes. Some do not, as
//! when a dependency that was just saturated gains capacity, so now and then a *probe* tries a size
//! nearby.

use std::collections::VecDeque;

use super::search::Side;
use super::window::Level;

/// Each level covers a whole period of a cgroup's CPU quota.
const LEVEL_TIME: f64 = 0.1;
const KEPT_LEVELS: usize = 10;
/// A smaller change in the time of a task is left to the probes.
const LEAST_CHANGE: f64 = 0.15;
/// The same for the share of that time on a CPU, which is far less steady. Both are logarithms.
const LEAST_CPU_CHANGE: f64 = 1.0;
/// The time between probes to one side doubles from the first of these to the second.
const PROBES: (f64, f64) = (0.6, 3.0);
/// The same, for probes that are unlikely to find anything.
const RARE_PROBES: f64 = 30.0;
/// The least time between probes upwards and downwards, in task times. One lasts for about ten, and
/// one downwards costs throughput for that long.
const TASKS_BETWEEN_PROBES: [f64; 2] = [30.0, 150.0];

/// What a level says of the load.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Same,
    /// It has changed, and tasks take this many times as long as they did.
    Changed(f64),
    /// It is the same, as measured here, and a probe is due.
    Probe(Level, Side),
}

#[derive(Clone, Debug)]
pub struct Hold {
    /// The latest levels that agreed with those before. There is at least one.
    levels: VecDeque<Level>,
    /// How far the last level was off, if it did not agree.
    outlier: Option<f64>,
    /// The times between probes upwards and downwards.
    up: Interval,
    down: Interval,
    /// Whether a probe has found that a few threads fewer cost nothing, but many fewer do.
    pub is_near_knee: bool,
}

#[derive(Clone, Copy, Debug)]
struct Interval {
    length: f64,
    waited: f64,
}

impl Interval {
    /// Says whether it is over, and if so begins the next.
    fn restart_if_over(&mut self, least: f64, is_rare: bool) -> bool {
        let is_over = self.waited >= least.max(if is_rare { RARE_PROBES } else { self.length });
        if is_over {
            (self.length, self.waited) = ((2.0 * self.length).min(PROBES.1), 0.0);
        }
        is_over
    }
}

impl Hold {
    pub fn new(best: Level) -> Self {
        let interval = |length| Interval {
            length,
            waited: 0.0,
        };
        Self {
            levels: [best].into(),
            outlier: None,
            up: interval(PROBES.0),
            down: interval(1.5 * PROBES.0),
            is_near_knee: false,
        }
    }

    pub fn is_enough(level: &Level) -> bool {
        level.time >= LEVEL_TIME && (level.batches >= 2 || level.time >= 3.0 * LEVEL_TIME)
    }

    /// The kept levels as one, and the error of a single one, which their scatter may show to be
    /// greater than it knows.
    fn summary(&self) -> (Level, f64) {
        let all = self.levels.iter().copied().reduce(Level::merge);
        let mut all = all.expect("there is a level");
        let count = self.levels.len() as f64;
        let off = |level: &Level| (level.task_time() / all.task_time()).ln().powi(2);
        let scatter = (self.levels.iter().map(off).sum::<f64>() / (count - 1.0).max(1.0)).sqrt();
        let single = scatter.max(all.error * count.sqrt());
        all.error = all.error.max(0.5 * single);
        (all, single)
    }

    pub fn judge(&mut self, level: Level, cpus: usize) -> Verdict {
        let (usual, noise) = self.summary();
        let off = (level.task_time() / usual.task_time()).ln();
        let tolerance = LEAST_CHANGE.max(3.0 * noise.max(level.error.min(0.3)));
        let cpu_off = (level.times.zip(usual.times)).map_or(0.0, |(now, usual)| {
            (now.cpu_share() / usual.cpu_share()).ln()
        });
        let outlier = match off.abs() > tolerance {
            true => Some(off),
            false => (cpu_off.abs() > LEAST_CPU_CHANGE + tolerance).then_some(cpu_off),
        };
        if let Some(outlier) = outlier {
            // One slow level can be a hiccup of the machine.
            return match self.outlier.replace(outlier) {
                Some(earlier) if earlier * outlier > 0.0 => Verdict::Changed(off.exp()),
                _ if off.abs() > 4.0 * tolerance && level.time > 3.0 * LEVEL_TIME => {
                    Verdict::Changed(off.exp())
                }
                _ => Verdict::Same,
            };
        }
        self.outlier = None;
        if self.levels.len() == KEPT_LEVELS {
            self.levels.pop_front();
        }
        self.levels.push_back(level);
        self.up.waited += level.time;
        self.down.waited += level.time;

        let (usual, _) = self.summary();
        let is_cpu_bound = usual.times.is_some_and(|times| {
            (times.fills(cpus) || times.lacks_cpu(cpus))
                && usual.threads <= times.ceiling(cpus) + 1.0
        });
        let [least_up, least_down] = TASKS_BETWEEN_PROBES.map(|tasks| tasks * usual.task_time());
        if !level.was_short {
            Verdict::Same
        } else if self.up.restart_if_over(least_up, is_cpu_bound) {
            Verdict::Probe(usual, Side::Above)
        } else if self
            .down
            .restart_if_over(least_down, is_cpu_bound || self.is_near_knee)
        {
            Verdict::Probe(usual, Side::Below)
        } else {
            Verdict::Same
        }
    }
}
