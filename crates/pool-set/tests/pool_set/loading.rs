//! What good files come to.

use std::fs;

use poolworks_pool_set::{ConfigLoader, PoolSetConfig, PoolType};

use crate::support::{assert_mentions, config, eight_cpus, sample_files};

fn size_with(loader: &ConfigLoader, size: &str) -> usize {
    let yaml = format!("pools:\n  p:\n    type: fixed\n    size: {size}\n");
    loader.load_yaml(&yaml).unwrap().pools()[0].max_size()
}

fn value_of(settings: &str, key: &str) -> String {
    let config = config(&format!("pools: {{ p: {{ {settings} }} }}"));
    config.pools()[0].setting(key).unwrap().value().to_owned()
}

#[test]
fn each_type_has_its_sizes_and_capacity() {
    let config = config(
        "pools:
           compute:  { type: fork-join }
           parse:    { type: cpu }
           network:  { type: io }
           crawler:  { type: io, wait_time: 90ms, compute_time: 10ms }
           database: { type: fixed, size: 20, queue_capacity: unbounded }
           audit:    { type: single }
           burst:    { type: cached }
           timers:   { type: scheduled }
           logs:     { type: custom, core_size: 6, max_size: 8, queue_capacity: 512 }",
    );
    let resolved: Vec<_> = (config.pools().iter())
        .map(|pool| {
            (
                pool.pool_type(),
                pool.core_size(),
                pool.max_size(),
                pool.queue_capacity(),
            )
        })
        .collect();
    let expected = [
        (PoolType::ForkJoin, 8, 8 + 256, None),
        (PoolType::Cpu, 9, 9, Some(10_000)),
        (PoolType::Io, 16, 16, Some(10_000)),
        (PoolType::Io, 80, 80, Some(10_000)),
        (PoolType::Fixed, 20, 20, None),
        (PoolType::Single, 1, 1, Some(10_000)),
        (PoolType::Cached, 0, 10_000, Some(0)),
        (PoolType::Scheduled, 1, 1, None),
        (PoolType::Custom, 6, 8, Some(512)),
    ];
    assert_eq!(resolved, expected);
}

#[test]
fn formulas_follow_precedence_and_round_down_once() {
    let loader = eight_cpus().physical_cpus(4);
    for (formula, size) in [
        ("cpus+1", 9),
        ("2 + 3 * cpus", 26),
        ("(2 + 3) * CPUS", 40),
        ("cpus - 2 - 1", 5),
        ("cpus / 3", 2),
        ("cpus / 3 * 3", 8),
        ("cpus * 0.75", 6),
        ("0.29 * 100", 29),
        ("physical_cpus", 4),
        ("max(2, min(cpus * 4, 20), 3)", 20),
        ("010", 10),
        ("1_000", 1000),
    ] {
        assert_eq!(size_with(&loader, formula), size, "{formula}");
    }
}

#[test]
fn a_formula_never_gives_less_than_one() {
    for formula in ["cpus / 2", "cpus - 1", "cpus - 100"] {
        assert_eq!(
            size_with(&ConfigLoader::new().cpus(1), formula),
            1,
            "{formula}"
        );
    }
}

#[test]
fn cpus_comes_from_the_loader_then_the_file_then_the_system() {
    let yaml = "cpus: ${POOLWORKS_TEST_CPUS:-auto}\npools: { p: { type: cpu } }";
    let usable = std::thread::available_parallelism().unwrap().get();
    let in_file = ConfigLoader::new().var("POOLWORKS_TEST_CPUS", "48");
    for (loader, cpus) in [
        (ConfigLoader::new(), usable),
        (in_file.clone(), 48),
        (in_file.cpus(3), 3),
    ] {
        let config = loader.load_yaml(yaml).unwrap();
        assert_eq!(
            (config.cpus(), config.pools()[0].max_size()),
            (cpus, cpus + 1)
        );
        assert!((1..=cpus).contains(&config.physical_cpus()));
    }
}

#[test]
fn variables_expand_in_block_flow_and_quoted_values() {
    let loader = eight_cpus().var("N", "5").var("EMPTY", "");
    assert_eq!(size_with(&loader, "${N}"), 5);
    assert_eq!(size_with(&loader, "'${N:-2}'"), 5);
    assert_eq!(
        size_with(&loader, "${EMPTY:-2} * ${N} # not ${UNSET}, nor ${"),
        10
    );
    let flow = "pools: { p: { size: ${POOLWORKS_UNSET:-min(cpus, 3)}, type: fixed } }";
    assert_eq!(loader.load_yaml(flow).unwrap().pools()[0].max_size(), 3);
    // The environment has a path, which is no size.
    let error = loader.load_yaml("pools: { p: { type: fixed, size: ${PATH:-1} } }");
    assert_mentions(error.unwrap_err(), &["(from `${PATH:-1}`)"]);
}

#[test]
fn a_variable_cannot_add_keys() {
    let loader = eight_cpus().var("N", "4\n    nice: 19");
    let error = loader
        .load_yaml("pools:\n  p:\n    type: cpu\n    size: ${N}")
        .unwrap_err();
    assert_mentions(&error, &["key `size`", "`4\\n    nice: 19` (from `${N}`)"]);
}

#[test]
fn values_may_be_spelled_in_many_ways() {
    for (key, spellings, value) in [
        (
            "rejection",
            &[
                "caller-runs",
                "CallerRuns",
                "caller_runs",
                "CALLER_RUNS",
                "' caller runs '",
            ][..],
            "caller-runs",
        ),
        (
            "size",
            &["4", "'4'", "\"4\"", "+4", "04", "0x4", "!!int '4'"],
            "4",
        ),
        ("prestart", &["true", "True", "yes", "ON", "'true'"], "true"),
        (
            "task_limit",
            &[
                "5m",
                "5M",
                "300s",
                "300 s",
                "5 minutes",
                "4m 60s",
                "4.5m 30000ms",
            ],
            "5m",
        ),
        (
            "stack_size",
            &["2MiB", "2 mib", "2Mi", "2048KiB", "2097152"],
            "2MiB",
        ),
        (
            "affinity",
            &["[0, 1, 2, 5]", "[5, 0-2]", "'0-2, 5'"],
            "0-2,5",
        ),
    ] {
        for spelling in spellings {
            assert_eq!(
                value_of(&format!("type: cpu, {key}: {spelling}"), key),
                value,
                "{spelling}"
            );
        }
    }
    assert_eq!(value_of("Type: ForkJoin, maxSpares: 3", "max_spares"), "3");
    assert_eq!(
        value_of("type: IO, queue-capacity: 3", "queue_capacity"),
        "3"
    );
}

#[test]
fn names_stay_as_written() {
    let names = [
        "日志", "größe", "no", "null", "007", "1.10", "a b", "${HOME}",
    ];
    let pools: String = names
        .map(|name| format!("  {name}: {{ type: cpu }}\n"))
        .concat();
    let config = config(&format!("pools:\n{pools}"));
    assert_eq!(
        config
            .pools()
            .iter()
            .map(|pool| pool.name())
            .collect::<Vec<_>>(),
        names
    );
}

#[test]
fn merge_keys_take_settings_from_templates_and_other_pools() {
    let merged = config(
        "defaults: &defaults { type: fixed, size: 2, rejection: block }
x-unused: { anything: [1, 2] }
pools:
  a: &a { <<: *defaults, size: 3 }
  b: { nice: 1, <<: [*a, *defaults] }
  c: *defaults",
    );
    let written_out = config(
        "pools:
           a: { type: fixed, size: 3, rejection: block }
           b: { type: fixed, size: 3, rejection: block, nice: 1 }
           c: { type: fixed, size: 2, rejection: block }",
    );
    assert_eq!(merged, written_out);
}

#[test]
fn ten_thousand_pools_can_share_one_anchor() {
    let pools: String = (0..10_001)
        .map(|n| format!("  p{n}: {{ <<: *io, nice: 1 }}\n"))
        .collect();
    let config = config(&format!(
        "x-io: &io {{ type: io, size: 3 }}\npools:\n{pools}"
    ));
    assert_eq!(config.pool("p10000").unwrap().max_size(), 3);
}

#[test]
fn shutdown_order_is_as_stated_then_as_declared_with_schedulers_before_their_targets() {
    let pools = "pools: { a: {type: cpu}, b: {type: cpu}, c: {type: cpu}, t: {type: scheduled, run_on: b} }";
    assert_eq!(config(pools).shutdown_order(), ["a", "t", "b", "c"]);
    assert_eq!(
        config(&format!("{pools}\nshutdown_order: [c, b]")).shutdown_order(),
        ["c", "t", "b", "a"]
    );
}

#[test]
fn sample_files_read_the_same_however_they_are_saved() {
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("pools.yaml");
    let files = sample_files();
    assert!(files.len() >= 3);
    for file in files {
        let expected = eight_cpus().load_path(&file).unwrap();
        let text = fs::read_to_string(&file).unwrap();
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let variants: [(&str, Vec<u8>); 9] = [
            ("byte-order mark", format!("\u{feff}{text}").into()),
            ("UTF-16", utf16),
            ("CRLF", text.replace('\n', "\r\n").into()),
            ("CR", text.replace('\n', "\r").into()),
            ("trailing blanks", text.replace('\n', " \t\n").into()),
            ("no final newline", text.trim_end().into()),
            ("no-break spaces", text.replace(' ', "\u{a0}").into()),
            (
                "document markers",
                format!("%YAML 1.2\n---\n{text}...\n---\n").into(),
            ),
            (
                "Latin-1 comment",
                [b"# gr\xf6\xdfe\n", text.as_bytes()].concat(),
            ),
        ];
        for (change, bytes) in variants {
            fs::write(&copy, bytes).unwrap();
            assert_eq!(
                eight_cpus().load_path(&copy),
                Ok(expected.clone()),
                "{file:?}: {change}"
            );
        }
        assert_eq!(config(&format!("\u{feff}{text}")), expected);
    }
}

#[test]
fn a_configuration_loads_as_part_of_an_application_file_through_serde_yaml() {
    #[derive(Debug, serde::Deserialize)]
    struct Nested {
        port: u16,
        threads: PoolSetConfig,
    }
    #[derive(Debug, serde::Deserialize)]
    struct Flat {
        port: u16,
        #[serde(flatten)]
        threads: PoolSetConfig,
    }

    let expected =
        config("pools: { a: { type: io, nice: -1 }, 7: { type: io, size: 3, affinity: [0] } }");
    let set = "cpus: 8
pools:
  a: &a { type: io, size: '${POOLWORKS_UNSET:-2 * cpus}', nice: -1 }
  7: { type: io, size: 3, affinity: [0] }";
    let indented = set.replace('\n', "\n  ");
    let nested: Nested =
        serde_yaml::from_str(&format!("port: 80\nthreads:\n  {indented}")).unwrap();
    assert_eq!((nested.port, &nested.threads), (80, &expected));
    let flat: Flat =
        serde_yaml::from_str(&format!("port: 80\n{}", set.replace("7:", "'7':"))).unwrap();
    assert_eq!((flat.port, &flat.threads), (80, &expected));

    let error = serde_yaml::from_str::<Nested>(
        "port: 80\nthreads: { pools: { a: { type: io, size: 0 } } }",
    );
    assert_mentions(error.unwrap_err(), &["pool `a`, key `size`", "from 1 to"]);
}

#[test]
fn merge_keys_work_through_serde_yaml_too() {
    let yaml = "defaults: &d { type: fixed, size: 2 }
pools:
  a: &a { <<: *d, size: 3 }
  b: { <<: [*a, *d], nice: 1 }";
    let embedded = serde_yaml::from_str::<PoolSetConfig>(&yaml.replace("defaults", "x-defaults"));
    assert_eq!(embedded.unwrap(), config(yaml));
}
