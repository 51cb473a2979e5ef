//! What `cargo xtask bench` runs.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use poolworks_benches::harness::{self, Effort, Suite, child};
use poolworks_benches::report::{Report, Section};
use poolworks_benches::suites;

/// Runs the same workloads on poolworks and its peers, interleaved, and checks every result.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Run only the workloads whose `suite/name` contains one of these. The fine sweeps run only
    /// for a filter that starts with `fine`
    filter: Vec<String>,
    /// Also write the tables to this file as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write a chart of the headline workloads to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Take fewer samples
    #[arg(long)]
    quick: bool,
    /// Name the workloads instead of running them
    #[arg(long)]
    list: bool,
    /// The threads in each pool; the targets are set for the default
    #[arg(long, value_name = "N", default_value_t = suites::DEFAULT_THREADS)]
    threads: NonZeroUsize,
    /// Also run the pools' timed workloads on this commit's library, and allow 5% beyond it
    #[arg(long, value_name = "COMMIT")]
    against: Option<String>,
    /// Take samples for a parent process
    #[arg(long, hide = true, num_args = 2, value_names = ["WORKLOAD", "CONTESTANT"])]
    serve: Vec<String>,
}

fn main() -> ExitCode {
    match compare(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn compare(options: &Options) -> Result<(), String> {
    if let [workload, contestant] = &options.serve[..] {
        return child::serve(&suites::all(options.threads.get()), workload, contestant);
    }
    let suites = choose(options)?;
    if options.list {
        names(&suites).for_each(|name| println!("{name}"));
        return Ok(());
    }
    let report = measure(suites, options);
    print!("{}", report.text());
    for (path, contents) in [
        (&options.markdown, report.markdown()),
        (&options.svg, report.svg()),
    ] {
        if let Some(path) = path {
            fs::write(path, contents)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
    }
    Ok(())
}

fn names(suites: &[Suite]) -> impl Iterator<Item = String> {
    suites.iter().flat_map(|suite| {
        let workloads = suite.workloads.iter();
        workloads.map(|workload| suite.full_name(workload))
    })
}

fn choose(options: &Options) -> Result<Vec<Suite>, String> {
    let mut suites = suites::all(options.threads.get());
    if !options.filter.is_empty() {
        suites.extend(suites::fine(options.threads.get()));
        for filter in &options.filter {
            if !names(&suites).any(|name| suites::matches(filter, &name)) {
                return Err(format!(
                    "no workload matches `{filter}`; `--list` and `--list fine` name them"
                ));
            }
        }
        for suite in &mut suites {
            suite.retain(|name| {
                options
                    .filter
                    .iter()
                    .any(|part| suites::matches(part, name))
            });
        }
        suites.retain(|suite| !suite.workloads.is_empty());
    }
    if options.against.is_some() {
        let program =
            child::build(child::BASELINE).ok_or("only `cargo xtask bench` takes `--against`")?;
        suites::add_baseline(&mut suites, &program, options.threads.get());
    }
    Ok(suites)
}

fn measure(suites: Vec<Suite>, options: &Options) -> Report {
    let effort = if options.quick {
        Effort::Quick
    } else {
        Effort::Full
    };
    let (total, mut number) = (names(&suites).count(), 0);
    let mut sections = Vec::new();
    for Suite {
        name,
        method,
        workloads,
    } in suites
    {
        let mut outcomes = Vec::new();
        for workload in workloads {
            number += 1;
            eprint!("[{number}/{total}] {name}/{} ... ", workload.name);
            let start = Instant::now();
            outcomes.push(harness::run(workload, effort, &outcomes));
            eprintln!("{:.1?}", start.elapsed());
        }
        sections.push(Section {
            name,
            method,
            outcomes,
        });
    }
    let threads = options.threads.get();
    Report { threads, sections }
}
