//! A suite's table: a row for each metric of each workload, a line in it for each peer.

use std::array;

use super::Section;
use crate::harness::{Metric, Outcome, POOLWORKS, Score, Unit};

const COLUMNS: usize = 6;
const ALIGN_RIGHT: [bool; COLUMNS] = [false, true, false, true, true, false];

/// The lines of each cell.
type Row = [Vec<String>; COLUMNS];

pub(super) struct Table {
    heading: Row,
    rows: Vec<Row>,
}

impl Table {
    pub(super) fn new(section: &Section) -> Self {
        let titles = [
            section.name,
            POOLWORKS,
            "peer",
            "median",
            "ratio",
            "must reach",
        ];
        let mut rows = Vec::new();
        for outcome in &section.outcomes {
            rows.extend(outcome.metrics().iter().map(|&metric| row(outcome, metric)));
        }
        let heading = titles.map(|title| vec![title.to_owned()]);
        Self { heading, rows }
    }

    pub(super) fn text(&self) -> String {
        let widths: [usize; COLUMNS] = array::from_fn(|column| {
            let rows = self.rows.iter().chain([&self.heading]);
            let lines = rows.flat_map(|row| &row[column]);
            lines.map(|line| line.chars().count()).max().unwrap_or(0)
        });
        let rule = widths.map(|width| vec!["-".repeat(width)]);
        let mut text = String::new();
        for row in [&self.heading, &rule].into_iter().chain(&self.rows) {
            for line in 0..row.iter().map(Vec::len).max().unwrap_or(0) {
                let cells: [String; COLUMNS] = array::from_fn(|column| {
                    let cell = row[column].get(line).map_or("", String::as_str);
                    let width = widths[column];
                    if ALIGN_RIGHT[column] {
                        format!("{cell:>width$}")
                    } else {
                        format!("{cell:width$}")
                    }
                });
                text += cells.join("  ").trim_end();
                text.push('\n');
            }
        }
        text
    }

    pub(super) fn markdown(&self) -> String {
        let rule = ALIGN_RIGHT.map(|right| vec![if right { "--:" } else { "---" }.to_owned()]);
        let line = |row: &Row| {
            let cells = row.each_ref().map(|cell| cell.join("<br>"));
            format!("| {} |\n", cells.join(" | "))
        };
        let rows = [&self.heading, &rule].into_iter().chain(&self.rows);
        rows.map(line).collect()
    }
}

fn row(outcome: &Outcome, metric: Metric) -> Row {
    let [
        mut label,
        mut own,
        mut peers,
        mut medians,
        mut ratios,
        mut targets,
    ] = Row::default();
    let subject = outcome.scores.iter().find(|score| score.name == POOLWORKS);
    let ours = subject.and_then(|score| score.median(metric));
    own.extend(ours.map(|ours| metric.unit.format(ours)));

    if metric == Metric::TIME {
        label.push(outcome.name.clone());
        label.extend(subject.map(events).unwrap_or_default());
    } else {
        label.push(format!("{}: {}", outcome.name, metric.name));
    }
    for peer in outcome.scores.iter().filter(|peer| peer.name != POOLWORKS) {
        if let Some(theirs) = peer.median(metric) {
            peers.push(peer.name.to_owned());
            medians.push(metric.unit.format(theirs));
            ratios.push(match ours {
                Some(ours) if ours > 0.0 => format!("{:.2}x", theirs / ours),
                _ => "-".to_owned(),
            });
        }
    }
    for target in outcome.targets.iter().filter(|t| t.metric == metric) {
        targets.push(format!("{target}: {}", target.judge(&outcome.scores)));
    }
    [label, own, peers, medians, ratios, targets]
}

/// The events per run, two to a line.
fn events(score: &Score) -> Vec<String> {
    let describe = |(name, count)| format!("{} {name}", Unit::Count.format(count));
    let events: Vec<String> = score.events().into_iter().map(describe).collect();
    let line = |pair: &[String]| format!("  {}", pair.join(", "));
    events.chunks(2).map(line).collect()
}
