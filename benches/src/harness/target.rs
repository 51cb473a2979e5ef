//! What poolworks must reach, and whether it did.

use std::fmt;

use super::{Metric, POOLWORKS, SEQUENTIAL, Score};

/// A figure that poolworks must reach.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// What it is about: [`Metric::TIME`], unless [`Target::on`] says otherwise.
    pub metric: Metric,
    rule: Rule,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    /// The best of these peers (of all, if none is named) costs at least `factor` times as much.
    Ratio {
        factor: f64,
        peers: &'static [&'static str],
    },
    /// It costs at most `factor` times as much as this peer.
    Within {
        factor: f64,
        peer: &'static str,
    },
    AtMost(f64),
}

/// How a target came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Reached.
    Met,
    /// Not reached.
    Missed,
    /// A contestant that it depends on did not run.
    Unjudged,
}

impl Target {
    /// At least `factor` times as fast as the best of `peers`, their variants included.
    pub fn times(factor: f64, peers: &'static [&'static str]) -> Self {
        Self::new(Rule::Ratio { factor, peers })
    }

    /// At least `factor` times as fast as every peer.
    pub fn times_best_peer(factor: f64) -> Self {
        Self::times(factor, &[])
    }

    /// At most `factor` times the figure of `peer`.
    pub fn within(factor: f64, peer: &'static str) -> Self {
        Self::new(Rule::Within { factor, peer })
    }

    /// At most `limit`, whatever the peers do.
    pub fn at_most(limit: f64) -> Self {
        Self::new(Rule::AtMost(limit))
    }

    /// The same rule for another metric.
    pub fn on(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    fn new(rule: Rule) -> Self {
        let metric = Metric::TIME;
        Self { metric, rule }
    }

    /// Compares a workload's scores with the target.
    pub fn judge(&self, scores: &[Score]) -> Verdict {
        let best = |chosen: &dyn Fn(&Score) -> bool| {
            let chosen = scores.iter().filter(|score| chosen(score));
            chosen
                .filter_map(|score| score.median(self.metric))
                .reduce(f64::min)
        };
        let limit = match self.rule {
            Rule::Ratio { factor, peers: [] } => {
                best(&|score| ![POOLWORKS, SEQUENTIAL].contains(&score.library()))
                    .map(|peer| peer / factor)
            }
            Rule::Ratio { factor, peers } => {
                best(&|score| peers.contains(&score.library())).map(|peer| peer / factor)
            }
            Rule::Within { factor, peer } => {
                best(&|score| score.name == peer).map(|peer| peer * factor)
            }
            Rule::AtMost(limit) => Some(limit),
        };
        match best(&|score| score.name == POOLWORKS).zip(limit) {
            Some((ours, limit)) if ours <= limit => Verdict::Met,
            Some(_) => Verdict::Missed,
            None => Verdict::Unjudged,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Rule::Ratio { factor, peers: [] } => write!(f, "{factor}x the best peer"),
            Rule::Ratio { factor, peers } => write!(f, "{factor}x {}", peers.join(" and ")),
            Rule::Within { factor, peer } => write!(f, "within {factor}x of {peer}"),
            Rule::AtMost(limit) => write!(f, "at most {}", self.metric.unit.format(limit)),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Met => "met",
            Self::Missed => "MISSED",
            Self::Unjudged => "not judged",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Sample;

    #[test]
    fn targets_are_judged_against_the_best_variant_of_the_named_peers() {
        let scores = [
            (POOLWORKS, 10.0),
            (SEQUENTIAL, 1.0),
            ("rayon", 30.0),
            ("chili", 25.0),
            ("chili, kept scope", 15.0),
        ]
        .map(|(name, time)| Score {
            name,
            samples: vec![Sample::of(Metric::TIME, time)],
        });
        for (target, verdict) in [
            (Target::times(3.0, &["rayon"]), Verdict::Met),
            (Target::times(2.0, &["chili"]), Verdict::Missed),
            (Target::times(1.0, &["JDK"]), Verdict::Unjudged),
            (Target::times_best_peer(1.5), Verdict::Met),
            (Target::times_best_peer(1.6), Verdict::Missed),
            (Target::within(1.5, SEQUENTIAL), Verdict::Missed),
            (Target::at_most(10.0), Verdict::Met),
        ] {
            assert_eq!(target.judge(&scores), verdict, "{target}");
        }
    }
}
