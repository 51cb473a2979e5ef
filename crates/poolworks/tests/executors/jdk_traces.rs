//! Replays recordings of `java.util.concurrent.ThreadPoolExecutor` (Eclipse Temurin 25).
//!
//! A scenario is a line of settings, and then lines of the form `step -> outcome | observation`.
//! Each task that a pool thread starts waits at its own gate until a step releases it, and each
//! observation was made once the pool had settled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use poolworks::prelude::*;
use poolworks_testkit::{Gate, PATIENCE, quiet_panic, watchdog};

/// What the tasks have done, by id.
#[derive(Default)]
struct Log {
    running: BTreeSet<u32>,
    told_to_panic: BTreeSet<u32>,
    ran_in_caller: Option<u32>,
    dropped_unrun: Vec<u32>,
}

struct Job {
    id: u32,
    gate: Gate,
    log: Arc<Mutex<Log>>,
    caller: ThreadId,
    has_run: bool,
}

impl Job {
    fn run(mut self) {
        self.has_run = true;
        if thread::current().id() == self.caller {
            self.log.lock().unwrap().ran_in_caller = Some(self.id);
            return;
        }
        self.log.lock().unwrap().running.insert(self.id);
        self.gate.wait();
        self.log.lock().unwrap().running.remove(&self.id);
        if self.log.lock().unwrap().told_to_panic.contains(&self.id) {
            quiet_panic("as recorded");
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.has_run {
            self.log.lock().unwrap().dropped_unrun.push(self.id);
        }
    }
}

struct Replay {
    pool: ThreadPoolExecutor,
    gates: BTreeMap<u32, Gate>,
    log: Arc<Mutex<Log>>,
}

fn list(ids: impl IntoIterator<Item = u32>) -> String {
    let ids: Vec<_> = ids.into_iter().map(|id| id.to_string()).collect();
    if ids.is_empty() {
        "-".into()
    } else {
        ids.join(",")
    }
}

impl Replay {
    fn new(header: &str) -> Self {
        let settings: BTreeMap<_, _> = header
            .split(' ')
            .filter_map(|s| s.split_once('='))
            .collect();
        let builder = ThreadPoolExecutor::builder()
            .core_size(settings["core"].parse().unwrap())
            .max_size(settings["max"].parse().unwrap())
            .keep_alive(Duration::from_secs(3600))
            .queue(match settings["queue"] {
                "unbounded" => Queue::Unbounded,
                "synchronous" => Queue::Synchronous,
                "priority" => Queue::Priority,
                other => Queue::Bounded(other.strip_prefix("bounded:").unwrap().parse().unwrap()),
            })
            .rejection(match settings["policy"] {
                "abort" => Rejection::Abort,
                "caller-runs" => Rejection::CallerRuns,
                "discard" => Rejection::Discard,
                "discard-oldest" => Rejection::DiscardOldest,
                other => panic!("unknown policy {other}"),
            });
        Self {
            pool: builder.build().unwrap(),
            gates: BTreeMap::new(),
            log: Arc::default(),
        }
    }

    fn take_dropped(&self) -> Vec<u32> {
        std::mem::take(&mut self.log.lock().unwrap().dropped_unrun)
    }

    fn execute(&mut self, id: u32, priority: i32) -> String {
        let job = Job {
            id,
            gate: self.gates.entry(id).or_default().clone(),
            log: self.log.clone(),
            caller: thread::current().id(),
            has_run: false,
        };
        let task = self.pool.task().priority(priority);
        let accepted = task.execute(|| job.run()).is_ok();
        match self.take_dropped()[..] {
            [] if self.log.lock().unwrap().ran_in_caller == Some(id) => "ran-in-caller".into(),
            [] if accepted => "accepted".into(),
            [lost] if lost == id => if accepted { "discarded" } else { "rejected" }.into(),
            [lost] if accepted => format!("accepted-evicting:{lost}"),
            ref lost => format!("accepted: {accepted}, lost: {lost:?}"),
        }
    }

    fn step(&mut self, step: &str) -> String {
        let words: Vec<_> = step.split([' ', '=']).collect();
        let number = |index: usize| words.get(index).map_or(0, |n| n.parse::<u32>().unwrap());
        let mut result = Ok(());
        match words[0] {
            "execute" => return self.execute(number(1), number(3) as i32),
            "finish" => self.gates[&number(1)].open(),
            "panic" => {
                self.log.lock().unwrap().told_to_panic.insert(number(1));
                self.gates[&number(1)].open();
            }
            "prestart" => drop(self.pool.prestart_core_threads()),
            "set-core" => result = self.pool.set_core_size(number(1) as usize),
            "set-max" => result = self.pool.set_max_size(number(1) as usize),
            "shutdown" => self.pool.shutdown(),
            "shutdown-now" => {
                drop(self.pool.shutdown_now());
                return format!("returned:{}", list(self.take_dropped()));
            }
            other => panic!("unknown step {other}"),
        }
        result.map_or("invalid", |()| "ok").into()
    }

    fn observe(&self) -> String {
        let stats = self.pool.stats();
        format!(
            "state={} threads={} running={} queued={} completed={} largest={}",
            format!("{:?}", stats.state).to_lowercase(),
            stats.pool_size,
            list(self.log.lock().unwrap().running.clone()),
            stats.queued,
            stats.completed,
            stats.largest_pool_size,
        )
    }

    /// Waits for `expected`, and then long enough for a worker to become free after its task.
    fn settle(&self, expected: &str) -> String {
        let start = Instant::now();
        while self.observe() != expected && start.elapsed() < PATIENCE {
            thread::yield_now();
        }
        self.observe()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.gates.values().for_each(Gate::open);
    }
}

#[test]
fn every_step_of_every_recording_matches() {
    watchdog(|| {
        let scenarios: Vec<_> = include_str!("thread-pool.trace")
            .split("scenario ")
            .skip(1)
            .collect();
        assert_eq!(scenarios.len(), 200);
        for scenario in scenarios {
            let mut lines = scenario.lines().filter(|line| !line.is_empty());
            let header = lines.next().unwrap();
            let mut replay = Replay::new(header);
            for line in lines {
                let (step, rest) = line.split_once(" -> ").unwrap();
                let (mut outcome, observation) = rest.split_once(" | ").unwrap();
                if outcome == "discarded" && replay.pool.is_shutdown() {
                    outcome = "rejected"; // Guarantee 1.
                }
                assert_eq!(replay.step(step), outcome, "{header}: {line}");
                assert_eq!(replay.settle(observation), observation, "{header}: {line}");
            }
        }
    });
}
