//! The tests and a short soak under AddressSanitizer and ThreadSanitizer.

use std::process::Command;

use crate::BARRIER;
use crate::cargo::{Outcome, cargo, cargo_published, output, run, target_dir};

const SANITIZERS: [&str; 2] = ["address", "thread"];

/// Two tests that nest 100,000 tasks. That overflows ThreadSanitizer's record of the call stack, and
/// fills AddressSanitizer's fake stack, which then makes every call slow.
const CHAINS: &str = "a_chain_of_tasks_that_each";

/// Tests that pass a scope's handles, tasks or maps to `mem::forget`, and so leak them.
const FORGETFUL: [&str; 5] = [
    "a_task_that_a_rejection_closure_keeps_or_leaks",
    "a_rejection_closure_that_keeps_the_task_and_fails",
    "what_forgotten_handles_and_maps_hold",
    "a_panic_that_no_join_takes",
    "a_destructor_that_runs_at_the_end",
];

pub fn sanitize(args: &[String]) -> Outcome {
    match args {
        [] => SANITIZERS.into_iter().try_for_each(under),
        [one] if SANITIZERS.contains(&one.as_str()) => under(one),
        _ => Err("`sanitize` takes `address`, `thread`, or nothing for both".into()),
    }
}

fn under(sanitizer: &str) -> Outcome {
    let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let instrumented = |mut command: Command| {
        // Naming the target keeps the flags away from build scripts and macros.
        command
            .args(["--target", host.trim()])
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTFLAGS", format!("-Zsanitizer={sanitizer}"))
            .env("CARGO_PROFILE_DEV_DEBUG", "line-tables-only")
            .env("CARGO_TARGET_DIR", target_dir(sanitizer))
            .env("POOLWORKS_TEST_SLOWDOWN", "5")
            .env("ASAN_OPTIONS", "detect_stack_use_after_return=1")
            // The global pool never ends, so nothing joins the last of its threads to time out.
            .env("TSAN_OPTIONS", "halt_on_error=1 report_thread_leaks=0");
        if sanitizer == "thread" {
            // It must see the synchronisation inside the standard library.
            command.arg("-Zbuild-std");
        }
        command
    };
    let mut tests = instrumented(cargo_published("test --tests --no-fail-fast"));
    // Its 100,000 hand-offs among 257 threads outlast the tests' watchdog when instrumented.
    tests.args(["--", "--skip", "does_not_pile_tasks_on_one_stack"]);
    tests.args(["--skip", CHAINS]);
    if sanitizer == "thread" {
        // They nest deeply enough to overflow the sanitizer's own fixed-size record of the call stack.
        for name in [
            "recursion_is_limited_only_by_the_stack",
            "free_calls_get_the_global_pools_stack",
            "workers_have_the_stack_that_the_environment_asks_for",
        ] {
            tests.args(["--skip", name]);
        }
    } else {
        tests.args(FORGETFUL.iter().flat_map(|name| ["--skip", name]));
    }
    run(&mut tests)?;
    if sanitizer == "address" {
        let no_fake_stack = "detect_stack_use_after_return=0";
        let no_leak_check = "detect_stack_use_after_return=1 detect_leaks=0";
        for (names, options) in [(&[CHAINS][..], no_fake_stack), (&FORGETFUL, no_leak_check)] {
            let mut some = instrumented(cargo_published("test --test executors"));
            run(some.arg("--").args(names).env("ASAN_OPTIONS", options))?;
        }
    }
    let mut soak = instrumented(cargo("run --package poolworks-soak"));
    soak.args(["--", "--seconds", "30"]);
    if sanitizer == "thread" {
        // A link can be 70 calls or more, and the sanitizer's record of the call stack holds 65,536.
        soak.args(["--longest-chain", "500"]);
    }
    run(soak.env_remove(BARRIER))?;
    run(soak.env(BARRIER, "fence"))
}
