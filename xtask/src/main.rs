//! The project's automation. It only starts Cargo, so that it compiles in a moment.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

const USAGE: &str = "\
Usage: cargo xtask <task>

Tasks:
  bench [ARGS]  Compare poolworks with its peers (see `cargo xtask bench --help`)
  ci            Check formatting, lints, tests, docs and the loom models, and soak briefly
  loom [ARGS]   Run the loom models; ARGS go to `cargo test`
  soak [ARGS]   Load every kind of pool at random (see `cargo xtask soak --help`)";

/// The fork-join pool reads this variable. `fence` turns off its use of `membarrier`.
const BARRIER: &str = "POOLWORKS_BARRIER";

type Outcome = Result<(), String>;

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let outcome = match args.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("bench", rest)) => bench(rest),
        Some(("ci", [])) => ci(),
        Some(("loom", rest)) => loom(rest),
        Some(("soak", rest)) => run(soak().args(rest)),
        None | Some(("help" | "--help" | "-h", _)) => {
            println!("{USAGE}");
            Ok(())
        }
        Some(_) => Err(format!("`{}` is not a task\n\n{USAGE}", args.join(" "))),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn bench(args: &[String]) -> Outcome {
    run(cargo("run --release --package poolworks-benches --bin compare --").args(args))
}

fn ci() -> Outcome {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo(
        "clippy --workspace --all-targets --all-features -- -D warnings",
    ))?;
    run(cargo("test --workspace").env_remove(BARRIER))?;
    // Still the whole workspace, or its features would differ and everything be rebuilt.
    run(cargo("test --workspace --test fork_join --test loops").env(BARRIER, "fence"))?;
    run(soak().args(["--seconds", "3"]).env_remove(BARRIER))?;
    run(soak().args(["--seconds", "3"]).env(BARRIER, "fence"))?;
    run(cargo("doc --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    loom(&[])
}

fn soak() -> Command {
    cargo("run --profile soak --package poolworks-soak --")
}

fn loom(args: &[String]) -> Outcome {
    // A directory of its own, or the changed flags would rebuild everything twice.
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target");
    let target = env::var_os("CARGO_TARGET_DIR").map_or(target, Into::into);
    run(cargo(
        "test --release --lib -p poolworks-core -p poolworks-executors -p poolworks-fork-join",
    )
    .args(args)
    .env("RUSTFLAGS", "--cfg poolworks_loom")
    .env("CARGO_TARGET_DIR", target.join("loom")))
}

/// The Cargo that started this program, with the given words as its arguments.
fn cargo(words: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(words.split(' '));
    command
}

fn run(command: &mut Command) -> Outcome {
    let args: Vec<_> = command.get_args().map(|a| a.to_string_lossy()).collect();
    let line = format!("cargo {}", args.join(" "));
    eprintln!("$ {line}");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` failed ({status})")),
        Err(error) => Err(format!("cannot start `{line}`: {error}")),
    }
}
