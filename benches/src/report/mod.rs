//! Turns outcomes into text, Markdown and a chart.

mod chart;
mod table;

use std::env::consts::{ARCH, OS};
use std::thread;

use crate::harness::{Outcome, Verdict, jdk};
use table::Table;

/// A suite that has run.
#[derive(Debug)]
pub struct Section {
    /// The suite's name.
    pub name: &'static str,
    /// What it measures and how.
    pub method: &'static str,
    /// The workloads that were chosen.
    pub outcomes: Vec<Outcome>,
}

/// Everything that one run found.
#[derive(Debug)]
pub struct Report {
    /// The number of threads that each pool had.
    pub threads: usize,
    /// The suites that ran.
    pub sections: Vec<Section>,
}

impl Report {
    /// Tables for a terminal.
    pub fn text(&self) -> String {
        let table = |section: &Section| Table::new(section).text() + "\n";
        let tables: String = self.sections.iter().map(table).collect();
        format!("{tables}{}\n{}\n", self.conditions(), self.summary())
    }

    /// Tables, each under its method.
    pub fn markdown(&self) -> String {
        let mut page = format!("{}\n\n{}\n", self.conditions(), self.summary());
        for section in &self.sections {
            let table = Table::new(section).markdown();
            page += &format!("\n### {}\n\n{}\n\n{table}", section.name, section.method);
        }
        page
    }

    /// A chart of the headline workloads, or of all if none of them ran.
    pub fn svg(&self) -> String {
        let all = || self.sections.iter().flat_map(|section| &section.outcomes);
        let mut shown: Vec<_> = all().filter(|outcome| outcome.headline.is_some()).collect();
        if shown.is_empty() {
            shown.extend(all());
        }
        let caption = format!("Medians, {}. Shorter is better.", self.machine());
        chart::draw(&shown, &caption)
    }

    fn machine(&self) -> String {
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        format!("{} threads on {cpus} CPUs ({ARCH} {OS})", self.threads)
    }

    fn conditions(&self) -> String {
        let mut lines = vec![
            format!("Medians of interleaved samples, {}.", self.machine()),
            "A ratio is the peer's figure over poolworks': above 1, poolworks is ahead.".into(),
        ];
        lines.extend(jdk::note());
        lines.join("\n")
    }

    fn summary(&self) -> String {
        let (mut met, mut all, mut missed) = (0, 0, Vec::new());
        for section in &self.sections {
            for outcome in &section.outcomes {
                for target in &outcome.targets {
                    all += 1;
                    match target.judge(&outcome.scores) {
                        Verdict::Met => met += 1,
                        Verdict::Missed => {
                            missed.push(format!("{}/{}", section.name, outcome.name))
                        }
                        Verdict::Unjudged => {}
                    }
                }
            }
        }
        missed.dedup();
        let mut summary = format!("{met} of {all} targets met.");
        if !missed.is_empty() {
            summary += &format!(" Missed: {}.", missed.join(", "));
        }
        summary
    }
}
