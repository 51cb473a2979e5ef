//! Finds the errors in a log of JSON lines, and shows what each rejection policy would cost.
//!
//! `cargo run --release --example log_pipeline -- [FILE]`
//!
//! A reader batches lines into a pool that parses and filters them, and that pool passes its hits to
//! a reporting pool. A hit is a line whose `level` is `error`. With no file it makes up a log.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fs, iter, mem};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use poolworks::prelude::*;
use serde_json::{Map, Value};

const LINES_PER_BATCH: usize = 50;

/// Finds the errors in a log of JSON lines
#[derive(Parser)]
struct Args {
    /// One JSON object per line, with `level` and `service` keys [default: a made-up log]
    file: Option<PathBuf>,
}

/// A line and its number, counted from 1.
type Line = (usize, String);

enum Hit {
    Error { service: String },
    Malformed { line: usize, cause: String },
}

#[derive(Debug, Default, PartialEq)]
struct Report {
    errors_by_service: BTreeMap<String, u64>,
    /// The cause, by line number.
    malformed: BTreeMap<usize, String>,
}

impl Report {
    fn add(&mut self, hits: Vec<Hit>) {
        for hit in hits {
            match hit {
                Hit::Error { service } => *self.errors_by_service.entry(service).or_default() += 1,
                Hit::Malformed { line, cause } => drop(self.malformed.insert(line, cause)),
            }
        }
    }

    fn errors(&self) -> u64 {
        self.errors_by_service.values().sum()
    }
}

fn batches(log: &str) -> impl Iterator<Item = Vec<Line>> {
    let lines = (1..).zip(log.lines().map(String::from));
    let mut lines = lines.filter(|(_, line)| !line.trim().is_empty());
    iter::repeat_with(move || Vec::from_iter(lines.by_ref().take(LINES_PER_BATCH)))
        .take_while(|batch| !batch.is_empty())
}

fn filter(batch: Vec<Line>) -> Vec<Hit> {
    let examine = |(line, text): Line| match serde_json::from_str::<Map<String, Value>>(&text) {
        Ok(record) => {
            let field = |key| record.get(key).and_then(Value::as_str);
            field("level")?
                .eq_ignore_ascii_case("error")
                .then(|| Hit::Error {
                    service: field("service").unwrap_or("no service").to_owned(),
                })
        }
        Err(error) => Some(Hit::Malformed {
            line,
            cause: error.to_string(),
        }),
    };
    batch.into_iter().filter_map(examine).collect()
}

fn on_one_thread(log: &str) -> Report {
    let mut report = Report::default();
    batches(log).for_each(|batch| report.add(filter(batch)));
    report
}

/// Returns the report, and the parsing pool's final figures.
fn in_pipeline(log: &str, policy: Rejection) -> Result<(Report, Stats)> {
    let report = Arc::new(Mutex::new(Report::default()));
    let reporter = Executors::new_single_thread_executor();
    let parsers = ThreadPoolExecutor::builder()
        .name("parse")
        .core_size(6)
        .max_size(8)
        .queue(Queue::Bounded(512))
        .rejection(policy)
        .build()?;

    for batch in batches(log) {
        let (reporter, report) = (reporter.handle(), report.clone());
        let submitted = parsers.execute(move || {
            let hits = filter(batch);
            if !hits.is_empty() {
                let add = move || report.lock().unwrap().add(hits);
                reporter.execute(add).expect("the reporter ends last");
            }
        });
        // The pool counts the batches that it has no room for.
        submitted.or_else(|refused| {
            if refused.is_full() {
                Ok(())
            } else {
                Err(refused)
            }
        })?;
    }

    // Dropping a pool waits for its tasks, so the stages end in the order that work flows.
    let figures = parsers.handle();
    drop(parsers);
    drop(reporter);
    Ok((mem::take(&mut report.lock().unwrap()), figures.stats()))
}

fn make_up_log(lines: usize) -> String {
    let (mut random, mut log) = (fastrand::Rng::with_seed(1), String::new());
    for id in 0..lines {
        let level = if random.u8(0..50) == 0 {
            "error"
        } else {
            "info"
        };
        let service = ["auth", "billing", "search", "storage"][random.usize(0..4)];
        let (millis, item) = (random.u32(1..900), random.u32(..));
        let _ = writeln!(
            log,
            r#"{{"id":{id},"level":"{level}","service":"{service}","request":{{"method":"GET","path":"/items/{item}","millis":{millis}}},"tags":["edge","v2"]}}"#
        );
    }
    log
}

/// Reads UTF-8, or the encoding that a byte-order mark names.
fn read_log(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!has_errors, "{} is not UTF-8 text", path.display());
    Ok(Cow::into_owned(text))
}

fn main() -> Result<()> {
    let log = match Args::parse().file {
        Some(path) => read_log(&path)?,
        None => make_up_log(400_000),
    };
    let (lines, out) = (log.lines().count(), &mut io::stdout());
    let rate = |start: Instant| lines as f64 / start.elapsed().as_secs_f64();

    let start = Instant::now();
    let complete = on_one_thread(&log);
    let base = rate(start);
    writeln!(out, "{lines} lines, {} errors", complete.errors())?;
    for (service, errors) in &complete.errors_by_service {
        writeln!(out, "{errors:>9}  {}", service.escape_debug())?;
    }
    if let Some((line, cause)) = complete.malformed.first_key_value() {
        let count = complete.malformed.len();
        writeln!(
            out,
            "Not JSON objects: {count}. The first is line {line} ({cause})."
        )?;
    }

    writeln!(
        out,
        "\npolicy            lines/s  threads  batches lost  errors found"
    )?;
    let mut row = |name: &str, rate: f64, threads: usize, lost: u64, found: u64| {
        writeln!(
            out,
            "{name:<14} {rate:>10.0} {threads:>8} {lost:>13} {found:>13}"
        )
    };
    row("one thread", base, 1, 0, complete.errors())?;
    use Rejection::{Abort, Block, CallerRuns, Discard, DiscardOldest};
    for policy in [Block, CallerRuns, Abort, Discard, DiscardOldest] {
        let (name, start) = (format!("{policy:?}"), Instant::now());
        let (report, stats) = in_pipeline(&log, policy)?;
        let (parsed, lost) = (
            stats.completed + stats.caller_ran,
            stats.rejected + stats.discarded,
        );
        // Lost lines were not parsed, and do not count towards the rate.
        let rate = rate(start) * parsed as f64 / (parsed + lost).max(1) as f64;
        ensure!(
            lost > 0 || report == complete,
            "the pipeline's report is wrong"
        );
        row(&name, rate, stats.largest_pool_size, lost, report.errors())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn policies_that_lose_nothing_give_the_report_of_one_thread() {
        let log = make_up_log(40_000);
        let expected = on_one_thread(&log);
        assert_eq!(expected.errors(), log.matches(r#""error""#).count() as u64);
        for policy in [Rejection::Block, Rejection::CallerRuns] {
            assert_eq!(in_pipeline(&log, policy).unwrap().0, expected);
        }
    }

    #[test]
    fn a_file_saved_on_windows_is_read_and_its_bad_lines_are_numbered() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(
            &file,
            "\u{feff}{\"level\":\"ERROR\"}\r\n\r\n{\"level\":\r\n",
        )
        .unwrap();
        let (report, _) = in_pipeline(&read_log(file.path()).unwrap(), Rejection::Block).unwrap();
        assert_eq!(report.errors(), 1);
        assert!(report.malformed.keys().eq(&[3]));
    }
}
