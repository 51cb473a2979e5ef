//! Samples a workload's contestants in turn, so that the machine's moods hit them all alike.

use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use super::{Metric, Pace, Sample, Target, Workload};

/// How long to spend on each workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Enough for a first look.
    Quick,
    /// Enough to publish.
    Full,
}

/// One contestant's samples.
#[derive(Debug)]
pub struct Score {
    /// The contestant.
    pub name: &'static str,
    /// One for each round.
    pub samples: Vec<Sample>,
}

impl Score {
    /// The contestant's name without its variant.
    pub fn library(&self) -> &'static str {
        self.name
            .split_once(',')
            .map_or(self.name, |(name, _)| name)
    }

    /// The median reading, if the contestant measures this.
    pub fn median(&self, metric: Metric) -> Option<f64> {
        let readings = self.samples.iter().flat_map(|sample| &sample.readings);
        let mut values: Vec<f64> = readings
            .filter_map(|&(measured, value)| (measured == metric).then_some(value))
            .collect();
        (!values.is_empty()).then(|| median(&mut values))
    }

    /// The mean number of each event.
    pub fn events(&self) -> Vec<(&'static str, f64)> {
        let mean = |index: usize| {
            let counts = self.samples.iter().map(|sample| sample.events[index].1);
            counts.sum::<f64>() / self.samples.len() as f64
        };
        let names = self.samples[0].events.iter().map(|&(name, _)| name);
        names.zip((0..).map(mean)).collect()
    }
}

/// A workload that has run.
#[derive(Debug)]
pub struct Outcome {
    /// The workload's name.
    pub name: String,
    /// The title of its panel, if it is in the chart.
    pub headline: Option<&'static str>,
    /// What poolworks had to reach.
    pub targets: Vec<Target>,
    /// The contestants that could run.
    pub scores: Vec<Score>,
}

impl Outcome {
    /// What was measured, the main thing first.
    pub fn metrics(&self) -> Vec<Metric> {
        let mut metrics = Vec::new();
        for &(metric, _) in self.scores.iter().flat_map(|s| &s.samples[0].readings) {
            if !metrics.contains(&metric) {
                metrics.push(metric);
            }
        }
        metrics
    }
}

/// Sets a workload up, samples it and takes it down again. `earlier` is what its suite has so far.
pub fn run(workload: Workload, effort: Effort, earlier: &[Outcome]) -> Outcome {
    Outcome {
        scores: match workload.pace {
            Pace::Derived => geometric_means(earlier),
            _ => take_samples(&workload, effort),
        },
        name: workload.name,
        headline: workload.headline,
        targets: workload.targets,
    }
}

/// The mean time of each contestant that ran in all of `outcomes`.
fn geometric_means(outcomes: &[Outcome]) -> Vec<Score> {
    let mean = |&Score { name, .. }: &Score| {
        let logarithm = |outcome: &Outcome| {
            let score = outcome.scores.iter().find(|score| score.name == name)?;
            Some(score.median(Metric::TIME)?.ln())
        };
        let sum: f64 = outcomes.iter().map(logarithm).sum::<Option<_>>()?;
        let samples = vec![Sample::of(
            Metric::TIME,
            (sum / outcomes.len() as f64).exp(),
        )];
        Some(Score { name, samples })
    };
    let contestants = outcomes.iter().take(1).flat_map(|first| &first.scores);
    contestants.filter_map(mean).collect()
}

fn take_samples(workload: &Workload, effort: Effort) -> Vec<Score> {
    const MOST_ROUNDS: usize = 31;
    let (fewest_rounds, allowed) = match (workload.pace, effort) {
        (Pace::Brisk, Effort::Full) => (7, Duration::from_millis(1200)),
        (Pace::Brisk, Effort::Quick) => (3, Duration::from_millis(300)),
        (Pace::Light, Effort::Full) => (7, Duration::from_millis(400)),
        (Pace::Slow, Effort::Full) | (Pace::Light, Effort::Quick) => (3, Duration::ZERO),
        (Pace::Slow, Effort::Quick) | (Pace::Exact | Pace::Derived, _) => (1, Duration::ZERO),
    };

    let mut field = Vec::new();
    for contestant in &workload.contestants {
        if let Some(mut sampler) = contestant.start() {
            if matches!(workload.pace, Pace::Brisk | Pace::Light) {
                sampler();
            }
            let (name, samples) = (contestant.name, Vec::new());
            field.push((sampler, Score { name, samples }));
        }
    }

    // Shuffled rather than rotated, so that nobody always runs in the same contestant's wake.
    let mut order: Vec<usize> = (0..field.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let start = Instant::now();
    for round in 0..MOST_ROUNDS {
        if round >= fewest_rounds && start.elapsed() >= allowed {
            break;
        }
        random.shuffle(&mut order);
        for &index in &order {
            let (sampler, score) = &mut field[index];
            settle();
            score.samples.push(sampler());
        }
    }

    field.into_iter().map(|(_, score)| score).collect()
}

/// Waits, for half a second at most, until the last contestant's threads have stopped spinning.
pub fn settle() {
    // Longer than a scheduler tick, which is when a running thread's time is added up.
    const WINDOW: Duration = Duration::from_millis(5);
    for _ in 0..100 {
        let cpu = ProcessTime::now();
        thread::sleep(WINDOW);
        if cpu.elapsed() < WINDOW / 10 {
            return;
        }
    }
}

/// The middle one of `values`; of two, the greater.
pub fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0.5)
}

/// The value that `share` of `values` lie below. `share` is less than 1.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (values.len() as f64 * share) as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Suite;

    #[test]
    fn a_chosen_mean_brings_its_rows_and_covers_those_who_ran_in_all() {
        let row = |name, time| {
            let sampler = move || move || Sample::of(Metric::TIME, time);
            let workload = Workload::new(name).pace(Pace::Exact);
            workload
                .contestant("both", sampler)
                .contestant(name, sampler)
        };
        let mut suite = Suite {
            name: "suite",
            method: "",
            workloads: vec![row("a", 2.0), row("b", 32.0), Workload::geometric_mean()],
        };
        suite.retain(|name| name == "suite/geometric-mean");
        let mut outcomes = Vec::new();
        for workload in suite.workloads {
            outcomes.push(run(workload, Effort::Quick, &outcomes));
        }
        let [mean] = &outcomes[2].scores[..] else {
            panic!("one contestant ran in both rows");
        };
        assert!((mean.median(Metric::TIME).unwrap() - 8.0).abs() < 1e-9);
    }
}
