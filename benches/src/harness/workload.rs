//! Suites, workloads and contestants. Describing them costs nothing: inputs and pools are made
//! only when a workload runs.

use std::cell::LazyCell;
use std::rc::Rc;
use std::{fmt, mem};

use super::{Sample, Target};

/// The contestant that targets are about.
pub const POOLWORKS: &str = "poolworks";

/// The contestant that uses no pool. It is shown, but is nobody's fastest peer.
pub const SEQUENTIAL: &str = "sequential";

/// Runs a workload once more, checks the result and says what it cost. It owns its pool.
pub type Sampler = Box<dyn FnMut() -> Sample>;

/// An input that a workload's contestants share, made on first use.
pub type Shared<T> = Rc<LazyCell<T, Box<dyn FnOnce() -> T>>>;

/// Makes a [`Shared`] input.
pub fn shared<T>(make: impl FnOnce() -> T + 'static) -> Shared<T> {
    Rc::new(LazyCell::new(Box::new(make)))
}

/// Workloads that share a table.
#[derive(Debug)]
pub struct Suite {
    /// What comes before the slash in a workload's full name.
    pub name: &'static str,
    /// What is measured and how, for the report.
    pub method: &'static str,
    /// The rows of the table.
    pub workloads: Vec<Workload>,
}

impl Suite {
    /// The name that filters are matched against.
    pub fn full_name(&self, workload: &Workload) -> String {
        format!("{}/{}", self.name, workload.name)
    }

    /// Keeps the workloads whose full name is `wanted`, and those that a wanted mean is made of.
    pub fn retain(&mut self, wanted: impl Fn(&str) -> bool) {
        let mut workloads = mem::take(&mut self.workloads);
        let is_wanted = |workload: &Workload| wanted(&self.full_name(workload));
        if !workloads
            .iter()
            .any(|w| w.pace == Pace::Derived && is_wanted(w))
        {
            workloads.retain(is_wanted);
        }
        self.workloads = workloads;
    }
}

/// How many samples a workload is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// A warm-up, then as many rounds as fit in the time allowed.
    Brisk,
    /// Like `Brisk` in a third of the time, for tables of many rows.
    Light,
    /// A sample takes most of a second: a few rounds, and no warm-up.
    Slow,
    /// It counts instead of timing, so one round tells all.
    Exact,
    /// It takes no samples: see [`Workload::geometric_mean`].
    Derived,
}

/// One job, those who compete at it, and what poolworks must reach.
#[derive(Debug)]
pub struct Workload {
    /// What comes after the slash in the full name.
    pub name: String,
    /// The title of its panel, if it is in the chart.
    pub headline: Option<&'static str>,
    /// How many samples it is worth.
    pub pace: Pace,
    /// Who competes.
    pub contestants: Vec<Contestant>,
    /// What poolworks must reach.
    pub targets: Vec<Target>,
}

impl Workload {
    /// A brisk workload that has no contestants yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            headline: None,
            pace: Pace::Brisk,
            contestants: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// A row with each contestant's geometric mean time over the workloads before it in its suite.
    pub fn geometric_mean() -> Self {
        Self::new("geometric-mean").pace(Pace::Derived)
    }

    /// Adds a contestant. `start` sets it up, untimed, and returns its [`Sampler`].
    pub fn contestant<S>(self, name: &'static str, start: impl Fn() -> S + 'static) -> Self
    where
        S: FnMut() -> Sample + 'static,
    {
        self.optional_contestant(name, move || Some(Box::new(start())))
    }

    /// Adds a contestant that this machine may not be able to run.
    pub fn optional_contestant(
        mut self,
        name: &'static str,
        start: impl Fn() -> Option<Sampler> + 'static,
    ) -> Self {
        let start = Box::new(start);
        self.contestants.push(Contestant { name, start });
        self
    }

    /// Adds a target.
    pub fn must_reach(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }

    /// Sets the pace.
    pub fn pace(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    /// Puts the workload in the chart, under this title.
    pub fn headline(mut self, title: &'static str) -> Self {
        self.headline = Some(title);
        self
    }
}

/// One library's way to run a workload.
pub struct Contestant {
    /// The library, and after a comma the variant if it enters more than once.
    pub name: &'static str,
    start: Box<dyn Fn() -> Option<Sampler>>,
}

impl Contestant {
    /// Sets the contestant up, unless this machine cannot run it.
    pub fn start(&self) -> Option<Sampler> {
        (self.start)()
    }
}

impl fmt::Debug for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
