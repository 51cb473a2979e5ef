//! Gates, a watchdog and drop counters for the poolworks tests.
#![forbid(unsafe_code)]

use std::ffi::OsStr;
use std::panic::resume_unwind;
use std::process::{Command, Output};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

/// Longer than any wait that is meant to end, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Runs a test on its own thread, and fails it if it hangs.
#[track_caller]
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (finished, outcome) = channel::<()>();
    let name = thread::current().name().unwrap_or("test").to_owned();
    let runner = thread::Builder::new()
        .name(name)
        .stack_size(8 << 20)
        .spawn(move || {
            let _finished = finished;
            test();
        });
    let slowdown = std::env::var("POOLWORKS_TEST_SLOWDOWN").map_or(1, |factor| {
        (factor.parse()).expect("POOLWORKS_TEST_SLOWDOWN is a whole number")
    });
    let hung = outcome.recv_timeout(PATIENCE * 2 * slowdown) == Err(RecvTimeoutError::Timeout);
    assert!(!hung, "the test hangs");
    runner
        .unwrap()
        .join()
        .unwrap_or_else(|panic| resume_unwind(panic));
}

/// Starts a program that was built with the tests, under the emulator or loader that runs them.
pub fn built_program(path: impl AsRef<OsStr>) -> Command {
    let runner = std::env::var("POOLWORKS_TEST_RUNNER").unwrap_or_default();
    let mut words = runner
        .split_whitespace()
        .map(OsStr::new)
        .chain([path.as_ref()]);
    let mut command = Command::new(words.next().expect("the path is a word"));
    command.args(words);
    command
}

/// Runs the test called `name` again in a process of its own, with these environment variables, and
/// there runs `test`. Returns the output, or `None` in the child.
pub fn in_own_process(
    name: &str,
    variables: &[(&str, &str)],
    test: impl FnOnce() + Send + 'static,
) -> Option<Output> {
    const CHILD: &str = "POOLWORKS_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        watchdog(test);
        return None;
    }
    // Not `current_exe`, which names the loader when the tests are started through one.
    let mut child = built_program(std::env::args_os().next().unwrap());
    let child = child.args(["--exact", name, "--nocapture"]).env(CHILD, "1");
    Some(child.envs(variables.iter().copied()).output().unwrap())
}

/// Polls until `condition` holds, for states that no gate can announce.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_micros(100));
    }
}

/// A latch that the test opens, and that counts who has come to it. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    arrivals: usize,
}

impl Gate {
    /// A shut gate.
    pub fn new() -> Self {
        Self::default()
    }

    fn change(&self, change: impl FnOnce(&mut GateState)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    fn reaches(&self, timeout: Duration, goal: impl Fn(&GateState) -> bool) -> bool {
        let state = self.0.0.lock().unwrap();
        goal(
            &self
                .0
                .1
                .wait_timeout_while(state, timeout, |state| !goal(state))
                .unwrap()
                .0,
        )
    }

    /// Lets everyone through, now and later.
    pub fn open(&self) {
        self.change(|state| state.open = true);
    }

    /// Arrives, and blocks until the gate is open.
    #[track_caller]
    pub fn wait(&self) {
        assert!(self.wait_for(PATIENCE), "the gate was never opened");
    }

    /// Arrives, and says whether the gate opened in time.
    pub fn wait_for(&self, timeout: Duration) -> bool {
        self.change(|state| state.arrivals += 1);
        self.reaches(timeout, |state| state.open)
    }

    /// Arrives, and blocks until `count` have: a barrier that fails in place of hanging.
    #[track_caller]
    pub fn meet(&self, count: usize) {
        self.change(|state| state.arrivals += 1);
        self.await_arrivals(count);
    }

    /// Blocks until `count` have arrived.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        assert!(
            self.reaches(PATIENCE, |state| state.arrivals >= count),
            "{count} never arrived"
        );
    }

    /// How many have arrived.
    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().arrivals
    }

    /// A task that waits at this gate.
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let gate = self.clone();
        move || gate.wait()
    }
}

/// A count that clones share.
#[derive(Clone, Debug, Default)]
pub struct Tally(Arc<AtomicUsize>);

impl Tally {
    /// Zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one, and returns the new count.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    /// The count.
    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A value that is counted for as long as it lives.
    pub fn token(&self) -> Token {
        self.add();
        Token(self.clone())
    }
}

/// See [`Tally::token`].
#[derive(Debug)]
pub struct Token(Tally);

impl Drop for Token {
    fn drop(&mut self) {
        assert_ne!(
            self.0.0.fetch_sub(1, SeqCst),
            0,
            "a token was dropped twice"
        );
    }
}

/// Panics with `message`, without printing it.
pub fn quiet_panic(message: &'static str) -> ! {
    resume_unwind(Box::new(message))
}
