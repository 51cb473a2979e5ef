//! Contestants in a child process, for what happens once in a process or needs another build.
//!
//! The child is this program, run with `--serve`. It takes a sample for each line that it is sent
//! and answers with the time, so its samples interleave with everybody else's.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Metric, Sample, Sampler, Suite, settle};

/// The variable in which `cargo xtask bench` names its build with `--cfg poolworks_fenced`.
pub const FENCED: &str = "POOLWORKS_BENCH_FENCED";
/// The variable in which `cargo xtask bench --against` names its build on another commit.
pub const BASELINE: &str = "POOLWORKS_BENCH_BASELINE";

// Relaxed: only the main thread uses it.
static SERVING: AtomicBool = AtomicBool::new(false);

/// The program that `variable` names, if it was built.
pub fn build(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from)
}

/// Whether this process is a child, in which a contestant does the work itself.
pub fn is_serving() -> bool {
    SERVING.load(Relaxed)
}

/// The full names of the workloads that `program` has.
pub fn workloads(program: &Path) -> Vec<String> {
    let list = Command::new(program).arg("--list").output();
    let list = list.unwrap_or_else(|error| panic!("cannot start {}: {error}", program.display()));
    Vec::from_iter(
        String::from_utf8_lossy(&list.stdout)
            .lines()
            .map(String::from),
    )
}

/// Starts `program` as a contestant of the workload with this full name.
pub fn start(program: &Path, workload: &str, contestant: &str, threads: usize) -> Sampler {
    let mut child = Command::new(program)
        .args([
            "--threads",
            &threads.to_string(),
            "--serve",
            workload,
            contestant,
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map(Server)
        .unwrap_or_else(|error| panic!("cannot start {}: {error}", program.display()));
    let mut answers = BufReader::new(child.0.stdout.take().expect("stdout is piped")).lines();
    Box::new(move || {
        let asked = child.ask().ok();
        let time = asked.and_then(|()| answers.next()?.ok()?.parse().ok());
        Sample::of(
            Metric::TIME,
            time.expect("the child process gave no sample"),
        )
    })
}

/// A child, which exits when its input ends.
struct Server(Child);

impl Server {
    fn ask(&mut self) -> io::Result<()> {
        writeln!(self.0.stdin.as_mut().expect("stdin is piped"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input. A failure has already shown as a missing sample.
        let _ = self.0.wait();
    }
}

/// The child's side of [`start`].
pub fn serve(suites: &[Suite], workload: &str, contestant: &str) -> Result<(), String> {
    SERVING.store(true, Relaxed);
    let mut sampler = (suites.iter())
        .find_map(|suite| {
            suite
                .workloads
                .iter()
                .find(|w| suite.full_name(w) == workload)
        })
        .and_then(|workload| workload.contestants.iter().find(|c| c.name == contestant))
        .and_then(|contestant| contestant.start())
        .ok_or_else(|| format!("`{contestant}` cannot run `{workload}`"))?;
    for _request in io::stdin().lines().map_while(Result::ok) {
        let time = sampler().readings[0].1;
        // The parent cannot see this process's threads spin.
        settle();
        println!("{time}");
    }
    Ok(())
}
