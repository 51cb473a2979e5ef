//! How the tests are built and run for each system.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::target::Target;
use crate::cargo::{Outcome, cargo, cargo_published, checkout, output, run, write};

pub const ARM_GCC: &str = "aarch64-linux-gnu-gcc";
pub const I686_GCC: &str = "i686-linux-gnu-gcc";
pub const WINDOWS_GCC: &str = "x86_64-w64-mingw32-gcc";
pub const QEMU: &str = "qemu-aarch64";

/// Tells the tests' watchdog that they are emulated, and so several times slower.
const EMULATED: [(&str, &str); 1] = [("POOLWORKS_TEST_SLOWDOWN", "5")];

pub fn arm(target: &Target) -> Outcome {
    let libraries = c_libraries(ARM_GCC)?;
    let root = libraries.parent().unwrap_or(&libraries);
    let mut tests = linux_tests(target, ARM_GCC, QEMU);
    run(tests.envs(EMULATED).env("QEMU_LD_PREFIX", root))
}

/// An x86-64 kernel runs these itself, given the 32-bit loader.
pub fn i686(target: &Target) -> Outcome {
    let libraries = c_libraries(I686_GCC)?;
    let loader = format!("{0}/ld-linux.so.2 --library-path {0}", libraries.display());
    run(&mut linux_tests(target, I686_GCC, &loader))
}

pub fn windows(target: &Target) -> Outcome {
    let support = target.directory().join("support");
    fs::create_dir_all(&support).map_err(|error| format!("{}: {error}", support.display()))?;
    run(Command::new(WINDOWS_GCC).args(["-shared", "-o"]).args([
        support.join("bcryptprimitives.dll"),
        source("process_prng.c"),
    ]))?;

    let mut tests = tests(target, WINDOWS_GCC, "wine");
    if let Some(library) = &target.std_source {
        // `-Zbuild-std` leaves out the start-up objects. rustc also looks for them among libraries.
        for name in ["rsbegin", "rsend"] {
            run(Command::new("rustc")
                .env("RUSTC_BOOTSTRAP", "1")
                .args([
                    "--emit=obj",
                    "--cap-lints=allow",
                    "--target",
                    target.tuple,
                    "--out-dir",
                ])
                .args([&support, &library.join(format!("rtstartup/{name}.rs"))]))?;
        }
        let search = format!("-Lnative={}", support.display());
        let flags = env::var("RUSTFLAGS").unwrap_or_default();
        let flags: Vec<_> = flags.split_whitespace().chain([&*search]).collect();
        tests.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    }
    run(tests
        .envs(EMULATED)
        .env("WINEPREFIX", target.directory().join("wine"))
        // Searched last, so a Wine that has the library uses its own.
        .env("WINEPATH", support)
        // Or a new prefix offers to download .NET and a browser engine.
        .env("WINEDLLOVERRIDES", "mscoree,mshtml=")
        .env("WINEDEBUG", "-all"))
}

pub fn wasm(target: &Target) -> Outcome {
    let project = target.directory().join("project");
    let manifest = format!(
        "package = {{ name = 'checks', edition = '2024' }}
lib = {{ path = {:?}, crate-type = ['cdylib'] }}
dependencies.poolworks = {{ path = {:?}, default-features = false }}
[workspace]
",
        source("wasm.rs"),
        checkout().join("crates/poolworks"),
    );
    write(&project.join("Cargo.toml"), &manifest)?;
    fs::copy(checkout().join("Cargo.lock"), project.join("Cargo.lock"))
        .map_err(|error| format!("cannot copy Cargo.lock: {error}"))?;

    let mut build = cargo("build");
    target.select(&mut build);
    run(build.current_dir(project))?;
    run(Command::new("node").args([
        source("wasm.mjs"),
        target.directory().join("debug/checks.wasm"),
    ]))
}

pub fn clippy(target: &Target) -> Outcome {
    let mut clippy = cargo_published("clippy --all-targets --all-features");
    target.select(&mut clippy);
    run(clippy.args(["--", "-D", "warnings"]))
}

fn tests(target: &Target, linker: &str, runner: &str) -> Command {
    let mut tests = cargo_published("test --tests --no-fail-fast --quiet");
    target.select(&mut tests);
    (tests.env(target.variable("LINKER"), linker)).env(target.variable("RUNNER"), runner);
    tests
}

/// A test that starts a program of the project's has to use the runner too.
fn linux_tests(target: &Target, linker: &str, runner: &str) -> Command {
    let mut tests = tests(target, linker, runner);
    tests.env("POOLWORKS_TEST_RUNNER", runner);
    tests
}

/// The directory of the C library that a cross compiler links to.
fn c_libraries(gcc: &str) -> Outcome<PathBuf> {
    let libc = output(Command::new(gcc).arg("-print-file-name=libc.so.6"))?;
    let directory = Path::new(libc.trim()).parent();
    (directory.and_then(|directory| directory.canonicalize().ok()))
        .ok_or_else(|| format!("{gcc} has no C library"))
}

fn source(file: &str) -> PathBuf {
    checkout().join("xtask/platforms").join(file)
}
