//! Loops of microseconds, repeated back to back or with serial work between them.

use std::hint::black_box;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use super::join::runtimes::Runtime;
use super::loops::libraries::{Loops, Poolworks, Rayon, Sequential};
use super::work::{best_time, brief, churn, steps_for, timed};
use crate::harness::{
    Metric, Pace, SEQUENTIAL, Sample, Shared, Suite, Target, Unit, Workload, settle, shared,
};

const CPU: Metric = Metric::new("CPU", Unit::Nanoseconds);
const ROW: usize = 256;

pub fn suite(threads: usize) -> Suite {
    let mut workloads = grid(threads, &[2, 5, 10, 20, 40, 150, 500], &[0]);
    workloads.extend(grid(
        threads,
        &[2, 10, 40, 150, 500],
        &[10, 100, 1_000, 10_000],
    ));
    Suite {
        name: "short-loops",
        method: "Time for one loop over rows of 256 floats, named for its sequential time. It is \
                 repeated `inside` one `invoke`, or through the `free` functions from an ordinary \
                 thread, back to back or `after` so much serial work. CPU time is the whole \
                 process's for each loop, less that of the serial work.",
        workloads,
    }
}

pub fn fine(threads: usize) -> Suite {
    let lengths = [
        1, 2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 60, 100, 150, 250, 500, 1_000,
    ];
    let gaps = [0, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000];
    Suite {
        name: "fine-short-loops",
        method: "The short-loops suite at more lengths and gaps.",
        workloads: grid(threads, &lengths, &gaps),
    }
}

#[derive(Clone, Copy)]
enum Caller {
    Inside,
    Free,
}

/// Every length after every gap, both in microseconds.
fn grid(threads: usize, lengths: &[u64], gaps: &[u64]) -> Vec<Workload> {
    let mut workloads = Vec::new();
    for caller in [Caller::Inside, Caller::Free] {
        for gap in gaps.iter().copied().map(Duration::from_micros) {
            let lengths = lengths.iter().copied().map(Duration::from_micros);
            workloads.extend(lengths.map(|length| workload(threads, caller, length, gap)));
        }
    }
    workloads
}

fn workload(threads: usize, caller: Caller, length: Duration, gap: Duration) -> Workload {
    let place = match caller {
        Caller::Inside => "inside",
        Caller::Free => "free",
    };
    let pause = match gap {
        Duration::ZERO => "back-to-back".into(),
        _ => format!("after-{}", brief(gap)),
    };
    let plan = shared(move || Plan::new(caller, length, gap));
    let workload = Workload::new(format!("{place}-{}-{pause}", brief(length))).pace(Pace::Light);
    let workload = enter::<Poolworks>(workload, threads, plan.clone());
    let workload = enter::<Rayon>(workload, threads, plan.clone());
    let workload = enter::<Sequential>(workload, threads, plan)
        .must_reach(Target::times(0.95, &[Rayon::NAME]));
    if gap.is_zero() {
        return workload;
    }
    workload
        .must_reach(Target::times(0.8, &[SEQUENTIAL]))
        .must_reach(Target::within(1.0, Rayon::NAME).on(CPU))
}

fn enter<L: Loops>(workload: Workload, threads: usize, plan: Shared<Plan>) -> Workload {
    workload.contestant(L::NAME, move || {
        let plan: Plan = **plan;
        let pool = match plan.caller {
            Caller::Inside => Some(L::Pool::new(threads)),
            Caller::Free => {
                L::start(threads);
                None
            }
        };
        let mut cells = vec![0.0; plan.rows * ROW];
        move || plan.sample::<L>(pool.as_ref(), &mut cells)
    })
}

/// Adds up a row and increments it: about 0.3 µs, as each addition needs the last one's result.
#[inline(never)]
fn update(row: &mut [f32]) {
    let mut sum = 0.0;
    for cell in row {
        sum += *cell;
        *cell += 1.0;
    }
    black_box(sum);
}

/// What one sample does, in this machine's units.
#[derive(Clone, Copy)]
struct Plan {
    caller: Caller,
    rows: usize,
    serial_steps: u64,
    loops: u64,
}

impl Plan {
    fn new(caller: Caller, length: Duration, gap: Duration) -> Self {
        const SAMPLE: Duration = Duration::from_millis(10);
        const TRIAL_ROWS: usize = 256;
        let mut cells = vec![0.0; TRIAL_ROWS * ROW];
        let trial = best_time(|| cells.chunks_mut(ROW).for_each(update));
        let rows = (length.div_duration_f64(trial) * TRIAL_ROWS as f64).round() as usize;
        Self {
            caller,
            rows: rows.max(2),
            serial_steps: steps_for(gap),
            loops: (SAMPLE.div_duration_f64(length + gap) as u64).max(4),
        }
    }

    fn sample<L: Loops>(self, pool: Option<&L::Pool>, cells: &mut [f32]) -> Sample {
        cells.fill(0.0);
        let cpu = ProcessTime::now();
        let (in_loops, serial_cpu) = match pool {
            Some(pool) => pool.invoke(|_| self.repeat::<L>(cells)),
            None => self.repeat::<L>(cells),
        };
        let mut sample = Sample::time(in_loops, self.loops);
        if self.serial_steps > 0 {
            // The spinning that follows the last loop counts too.
            settle();
            let cpu = cpu.elapsed().saturating_sub(serial_cpu);
            sample = sample.and(CPU, cpu.as_nanos() as f64 / self.loops as f64);
        }
        let expected = self.loops as f32;
        assert!(
            cells.iter().all(|&cell| cell == expected),
            "a row was skipped or repeated"
        );
        sample
    }

    /// Returns the time spent in the loops, and the CPU time of the serial work.
    fn repeat<L: Loops>(self, cells: &mut [f32]) -> (Duration, Duration) {
        let mut one_loop = || L::for_each_chunk(cells, ROW, |_, row| update(row));
        let (mut in_loops, mut serial_cpu) = (Duration::ZERO, Duration::ZERO);
        if self.serial_steps == 0 {
            return (
                timed(|| (0..self.loops).for_each(|_| one_loop())),
                serial_cpu,
            );
        }
        for seed in 0..self.loops {
            let cpu = ThreadTime::now();
            black_box(churn(seed, self.serial_steps));
            serial_cpu += cpu.elapsed();
            in_loops += timed(&mut one_loop);
        }
        (in_loops, serial_cpu)
    }
}
