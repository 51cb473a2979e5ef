//! Seeded mutation tests. For a long run:
//!
//! ```sh
//! POOLWORKS_FUZZ_ROUNDS=1000000 POOLWORKS_FUZZ_SEED=7 cargo test --release -p poolworks-pool-set fuzz
//! ```

use std::fmt::Write;
use std::panic;

use fastrand::Rng;
use poolworks_pool_set::{ConfigLoader, PoolSetConfig};

use crate::support::{eight_cpus, sample_files};

/// Runs `round` many times, each with a seed of its own that a failure names.
fn fuzz(round: impl Fn(&mut Rng) + panic::RefUnwindSafe) {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first: u64 = number("POOLWORKS_FUZZ_SEED", 0);
    for seed in first..first + number("POOLWORKS_FUZZ_ROUNDS", 1500) {
        let outcome = panic::catch_unwind(|| round(&mut Rng::with_seed(seed)));
        assert!(outcome.is_ok(), "failed with POOLWORKS_FUZZ_SEED={seed}");
    }
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\r", "\t", " ", "  ", ": ", ", ", "- ", "? ", "#", "[", "]", "{", "}", "(", ")", "'", "\"", "\\", "|", ">",
    "&a ", "*a", "*stage", "<<: ", "---\n", "!!binary ", "!!int ", "!x ", "~", "${", "${A}", "${A:-", "$", "${=}", "\0",
    "\u{feff}", "\u{a0}", "\u{85}", "\u{2028}", "\u{fdd0}", "\u{1b}", "é", "İ", "日", "0", "-", "+", "*", "/", ".", "1e999", ".nan",
    "18446744073709551615", "18446744073709551615s 1000ms", "99999999999999999999999999999999999999999", "EiB", "ns", "years",
    "cpus", "min(", "never", "unbounded", "true", "synchronous", "custom", "single", "0s", "0-1023",
    "\n    affinity: 0", "\n    nice: 1", "\n    core_timeout: true", "\n    eager_growth: true", "\n    run_on: ship",
];

fn mutate(rng: &mut Rng, text: &str) -> String {
    let mut text: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..=3) {
        let start = rng.usize(..=text.len());
        let end = (start + rng.usize(..12)).min(text.len());
        let line_end = text[start..]
            .iter()
            .position(|c| *c == '\n')
            .map_or(text.len(), |n| start + n);
        let piece: Vec<char> = rng.choice(PIECES).unwrap().chars().collect();
        let (range, new) = match rng.u8(..6) {
            0 => (start..end, Vec::new()),
            1 => (start..start, piece),
            2 => (start..line_end, piece),
            3 => (line_end..line_end, piece),
            4 => (start..start, text[start..line_end].to_vec()),
            _ => (
                start..end,
                text.iter()
                    .skip(rng.usize(..=text.len()))
                    .take(rng.usize(..30))
                    .copied()
                    .collect(),
            ),
        };
        text.splice(range, new);
    }
    text.into_iter().collect()
}

/// A file that states what `config` came to.
fn write_out(config: &PoolSetConfig) -> String {
    let quote = |text: &str| {
        text.chars().fold(String::new(), |all, c| {
            all + &format!("\\U{:08x}", c as u32)
        })
    };
    let mut yaml = String::from("pools: {\n");
    for pool in config.pools() {
        write!(yaml, " ? \"{}\" : {{", quote(pool.name())).unwrap();
        for setting in pool
            .settings()
            .iter()
            .filter(|setting| !setting.is_default())
        {
            write!(yaml, " {}: \"{}\",", setting.key(), quote(setting.value())).unwrap();
        }
        yaml.push_str(" },\n");
    }
    yaml + " }"
}

#[test]
fn a_mutated_file_is_sound_or_refused_with_a_reason() {
    let without_comments = |text: String| {
        text.lines()
            .filter(|line| !line.contains("# "))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let samples: Vec<_> = sample_files()
        .iter()
        .map(|file| without_comments(std::fs::read_to_string(file).unwrap()))
        .collect();
    fuzz(|rng| {
        let sample = rng.choice(&samples).unwrap();
        let text = mutate(rng, sample);
        match eight_cpus().load_yaml(&text) {
            Ok(config) => {
                assert_eq!(config.shutdown_order().len(), config.pools().len());
                for pool in config.pools() {
                    let spares = pool
                        .setting("max_spares")
                        .map_or(0, |spares| spares.value().parse().unwrap());
                    assert!(
                        (pool.core_size().max(1)..=32_767).contains(&(pool.max_size() - spares)),
                        "{text}"
                    );
                }
                let again = eight_cpus().load_yaml(&write_out(&config)).unwrap();
                assert_eq!(again.pools(), config.pools(), "{text}");
            }
            Err(error) => {
                assert!(!error.problems().is_empty());
                for problem in error.problems() {
                    assert!(
                        !problem.to_string().contains(char::is_control),
                        "{problem:?}"
                    );
                    assert!(
                        problem.line().unwrap_or(0) <= text.split(['\n', '\r']).count() as u64 + 1
                    );
                }
            }
        }
    });
}

/// A random formula, and its value as an exact fraction. Divisors are positive.
fn formula(rng: &mut Rng, cpus: i128, depth: u32) -> (String, (i128, i128)) {
    if depth == 0 || rng.u8(..4) == 0 {
        return match rng.i128(0..12) {
            0..4 => ("cpus".to_owned(), (cpus, 1)),
            4 => ("0.7".to_owned(), (7, 10)),
            n => ((n - 4).to_string(), (n - 4, 1)),
        };
    }
    let (left, (a, b)) = formula(rng, cpus, depth - 1);
    let (right, (c, d)) = formula(rng, cpus, depth - 1);
    match rng.u8(..6) {
        0 => (format!("({left} - {right})"), (a * d - c * b, b * d)),
        1 => (format!("{left}*{right}"), (a * c, b * d)),
        2 if c > 0 => (format!("{left} / ({right})"), (a * d, b * c)),
        3 => (
            format!("min({left}, {right})"),
            if a * d < c * b { (a, b) } else { (c, d) },
        ),
        4 => (
            format!("max({left},{right})"),
            if a * d > c * b { (a, b) } else { (c, d) },
        ),
        _ => (format!("({left}+{right})"), (a * d + c * b, b * d)),
    }
}

#[test]
fn formulas_agree_with_exact_arithmetic_and_survive_mutation() {
    fuzz(|rng| {
        let cpus = rng.usize(1..=64);
        let size_of = |formula: &str| {
            let loader = ConfigLoader::new().cpus(cpus).var("SIZE", formula);
            let config = loader.load_yaml("pools: { p: { type: fixed, size: ${SIZE} } }");
            config
                .ok()
                .map(|config| config.pools()[0].max_size() as i128)
        };
        let (text, (numerator, denominator)) = formula(rng, cpus as i128, 3);
        let expected = Some((numerator / denominator).max(1)).filter(|size| *size <= 32_767);
        assert_eq!(
            size_of(&format!("({text})")),
            expected,
            "{text} with {cpus} CPUs"
        );
        assert!(size_of(&mutate(rng, &text)).is_none_or(|size| (1..=32_767).contains(&size)));
    });
}
