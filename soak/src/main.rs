//! Random load on every kind of pool at once, checked against the guarantees.
//!
//! A run is a series of rounds. Each builds its pools, loads and disturbs them, ends them and checks
//! the books. Every check is an assertion, and the first to fail ends the process. The program's own
//! atomics are all `Relaxed`, so that they hide no missing ordering in the library.

mod alarm;
mod context;
mod forks;
mod futures;
mod job;
mod loops;
mod panics;
mod pools;
mod resources;
mod round;
mod scenarios;
mod set;
mod tasks;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use poolworks::ForkJoinPool;

use resources::Baseline;

/// Loads every kind of pool at random, and checks the guarantees.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How long to go on starting rounds
    #[arg(long, value_name = "N", default_value_t = 60)]
    seconds: u64,
    /// The first round's seed; later rounds count up from it [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Give every round the same seed, to bring back a fault that depends on timing
    #[arg(long, requires = "seed")]
    repeat: bool,
    /// Propagate a context from the first round on, and not only in the second half of the run
    #[arg(long)]
    propagate: bool,
    /// Make each round this scenario alone
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(scenarios::ALL.iter().map(|it| it.name)))]
    scenario: Option<String>,
    /// The most tasks in a chain of joins
    #[arg(long, value_name = "N", default_value_t = 3000)]
    longest_chain: usize,
}

fn main() {
    let options = Options::parse();
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("soaking for {} s from seed {first}", options.seconds);

    ForkJoinPool::builder()
        .parallelism(4)
        .keep_alive(Duration::from_millis(2))
        .panic_handler(panics::handle)
        .build_global()
        .expect("nothing has used the global pool");
    alarm::install();
    scenarios::LONGEST_CHAIN.store(options.longest_chain, Relaxed);

    let (start, baseline) = (Instant::now(), Baseline::take());
    let only = (scenarios::ALL.iter()).find(|it| Some(it.name) == options.scenario.as_deref());
    let mut rounds = 0;
    loop {
        let seed = first.wrapping_add(if options.repeat { 0 } else { rounds });
        if options.propagate || start.elapsed() * 2 >= Duration::from_secs(options.seconds) {
            context::propagate();
        }
        alarm::begin_round(seed);
        match only {
            Some(scenario) => scenario.play(&mut fastrand::Rng::with_seed(seed)),
            None => round::play(seed),
        }
        alarm::end_round();
        baseline.await_return();
        rounds += 1;
        if start.elapsed().as_secs() >= options.seconds {
            break;
        }
    }
    baseline.await_rest();
    println!(
        "no fault in {rounds} rounds: {} jobs, {} scenarios, {} panics, {} threads refused, {} bytes kept",
        job::started(),
        scenarios::played(),
        panics::received(),
        pools::threads_refused(),
        baseline.heap_growth(),
    );
}
