//! Tests or lints the library for other systems, wherever their tools are installed.

mod runs;
mod target;

use std::time::Instant;

use crate::cargo::Outcome;
use runs::{ARM_GCC, I686_GCC, QEMU, WINDOWS_GCC};
use target::{Target, is_on_path};

struct Platform {
    name: &'static str,
    tuple: &'static str,
    /// What a pass shows.
    scope: &'static str,
    /// The programs that it needs, each with what to install for it. The packages are Debian's.
    tools: &'static [(&'static str, &'static str)],
    check: fn(&Target) -> Outcome,
}

const CLIPPY: &[(&str, &str)] = &[("cargo-clippy", "rustup component add clippy")];

const PLATFORMS: [Platform; 6] = [
    Platform {
        name: "arm",
        tuple: "aarch64-unknown-linux-gnu",
        scope: "tests under qemu, which on x86 does not test weak memory ordering",
        tools: &[
            (
                ARM_GCC,
                "apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
            ),
            (QEMU, "apt-get install qemu-user"),
        ],
        check: runs::arm,
    },
    Platform {
        name: "i686",
        tuple: "i686-unknown-linux-gnu",
        scope: "tests",
        tools: &[(
            I686_GCC,
            "apt-get install gcc-i686-linux-gnu libc6-dev-i386-cross",
        )],
        check: runs::i686,
    },
    Platform {
        name: "windows",
        tuple: "x86_64-pc-windows-gnu",
        scope: "tests under Wine, which is not Windows",
        tools: &[
            (WINDOWS_GCC, "apt-get install gcc-mingw-w64-x86-64-win32"),
            ("wine", "apt-get install wine wine64"),
        ],
        check: runs::windows,
    },
    Platform {
        name: "wasm",
        tuple: "wasm32-unknown-unknown",
        scope: "a small program under node",
        tools: &[("node", "apt-get install nodejs")],
        check: runs::wasm,
    },
    Platform {
        name: "msvc",
        tuple: "x86_64-pc-windows-msvc",
        scope: "Clippy only",
        tools: CLIPPY,
        check: runs::clippy,
    },
    Platform {
        name: "macos",
        tuple: "aarch64-apple-darwin",
        scope: "Clippy only",
        tools: CLIPPY,
        check: runs::clippy,
    },
];

/// Checks the named platforms, or all that can be checked here. Having to skip a named one is an
/// error, and so is having to skip them all.
pub fn check(names: &[String]) -> Outcome {
    let known = PLATFORMS.map(|platform| platform.name);
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("`{name}` is not one of {}", known.join(", ")));
    }
    let is_chosen = |p: &&Platform| names.is_empty() || names.iter().any(|name| name == p.name);
    let (mut summary, mut failed, mut skipped) = (String::new(), Vec::new(), Vec::new());
    for platform in PLATFORMS.iter().filter(is_chosen) {
        let start = Instant::now();
        let verdict = match platform.prepare()? {
            Err(needs) => {
                skipped.push(platform.name);
                format!("SKIPPED. To run it: {needs}")
            }
            Ok(target) => {
                let outcome = (platform.check)(&target).inspect_err(|error| {
                    eprintln!("error: {error}");
                    failed.push(platform.name);
                });
                let word = outcome.map_or("FAILED", |()| "passed");
                format!(
                    "{word} in {} s: {}",
                    start.elapsed().as_secs(),
                    platform.scope
                )
            }
        };
        summary += &format!("\n{:8} {verdict}", platform.name);
    }
    println!("{summary}");
    if !failed.is_empty() {
        Err(format!("failed for {}", failed.join(", ")))
    } else if skipped.len() == PLATFORMS.len() || !(names.is_empty() || skipped.is_empty()) {
        Err(format!("tools are missing for {}", skipped.join(", ")))
    } else {
        Ok(())
    }
}

impl Platform {
    /// The target, or else the commands that install what is missing.
    fn prepare(&self) -> Outcome<Result<Target, String>> {
        let missing = self
            .tools
            .iter()
            .filter(|(program, _)| !is_on_path(program));
        let mut needs: Vec<String> = missing.map(|&(_, install)| install.into()).collect();
        match Target::find(self.tuple)? {
            Some(target) if needs.is_empty() => return Ok(Ok(target)),
            Some(_) => {}
            None => needs.push(format!("rustup target add {}", self.tuple)),
        }
        Ok(Err(needs.join("; ")))
    }
}
