//! The JDK as a contestant. `jdk/Peer.java` is started once, on first use, and takes one sample
//! for each line that it is sent, so its samples interleave with everybody else's.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::{Metric, Sample, Sampler};

/// The contestant's name.
pub const JDK: &str = "JDK";

/// How long a workload runs before it is sampled, so that the JIT has compiled it.
const WARM_UP: Duration = Duration::from_millis(600);

static JVM: OnceLock<io::Result<Mutex<Jvm>>> = OnceLock::new();

/// Starts the workload that `Peer.java` knows as `request`, whose answers are these metrics.
/// For [`Workload::optional_contestant`](super::Workload::optional_contestant).
pub fn contestant(
    request: String,
    metrics: &'static [Metric],
) -> impl Fn() -> Option<Sampler> + 'static {
    move || {
        let jvm = JVM.get_or_init(|| Jvm::start().map(Mutex::new));
        let fixture = Fixture {
            jvm: jvm.as_ref().ok()?,
            request: request.clone(),
        };
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            fixture.sample(metrics);
        }
        Some(Box::new(move || fixture.sample(metrics)))
    }
}

/// A sentence on which JDK ran or why none did, if a workload asked for it.
pub fn note() -> Option<String> {
    Some(match JVM.get()? {
        Ok(jvm) => format!("The JDK is version {}.", jvm.lock().unwrap().version),
        Err(error) => format!("The JDK was skipped: cannot run `java`: {error}."),
    })
}

/// A workload's pool inside the JVM, which is closed with this value.
struct Fixture {
    jvm: &'static Mutex<Jvm>,
    request: String,
}

impl Fixture {
    fn sample(&self, metrics: &[Metric]) -> Sample {
        let answer = self.jvm.lock().unwrap().ask("sample", &self.request);
        let answer = answer.unwrap_or_else(|error| panic!("JDK, {}: {error}", self.request));
        let values = answer.split(' ').map(|value| value.parse().expect(&answer));
        Sample {
            readings: metrics.iter().copied().zip(values).collect(),
            events: Vec::new(),
        }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // A JVM that has died holds no pool, and the next sample reports its death.
        let _ = self.jvm.lock().unwrap().ask("close", &self.request);
    }
}

/// The JVM exits when its input ends, that is with this process.
struct Jvm {
    child: Child,
    answers: BufReader<ChildStdout>,
    version: String,
}

impl Jvm {
    fn start() -> io::Result<Self> {
        // The collector with the best throughput, which also does nothing between samples.
        let mut child = Command::new("java")
            .args(["-XX:+UseParallelGC", "-Xms1g", "-XX:+AlwaysPreTouch"])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/jdk/Peer.java"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut jvm = Self {
            answers: BufReader::new(child.stdout.take().expect("stdout is piped")),
            child,
            version: String::new(),
        };
        jvm.version = jvm.answer()?;
        Ok(jvm)
    }

    fn ask(&mut self, verb: &str, request: &str) -> io::Result<String> {
        let input = self.child.stdin.as_mut().expect("stdin is piped");
        input.write_all(format!("{verb} {request}\n").as_bytes())?;
        self.answer()
    }

    fn answer(&mut self) -> io::Result<String> {
        let line = (&mut self.answers).lines().next();
        line.unwrap_or_else(|| Err(io::Error::other("it exited without an answer")))
    }
}
