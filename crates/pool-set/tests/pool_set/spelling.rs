//! Values that a YAML parser or a unit parser would read otherwise than their author meant.

use poolworks_pool_set::PoolSetConfig;

use crate::support::{assert_mentions, config, eight_cpus};

fn value(config: &PoolSetConfig, pool: &str, key: &str) -> String {
    let setting = config.pool(pool).unwrap().setting(key).unwrap();
    setting.value().to_owned()
}

fn load(key: &str, text: &str) -> Result<String, String> {
    let yaml = format!("pools: {{ p: {{ type: cached, {key}: {text} }} }}");
    let loaded = eight_cpus().load_yaml(&yaml);
    (loaded.map(|config| value(&config, "p", key))).map_err(|error| error.to_string())
}

#[test]
fn a_space_never_joins_two_numbers_of_a_duration() {
    for text in [
        "1 30s",
        "1h 2 30s",
        "1 000ms",
        "1 .5s",
        "1. 5s",
        "1.5 5s",
        "1\t30s",
        "1\u{202f}30s",
    ] {
        let error = load("keep_alive", text).unwrap_err();
        assert_mentions(error, &["`keep_alive`", "a number without a unit"]);
    }
    for text in ["90s", "90 s", "1m 30s", "1 min 30 sec", "1m30s", "1.5m"] {
        assert_eq!(load("keep_alive", text).unwrap(), "1m 30s", "{text}");
    }
}

#[test]
fn the_smallest_stack_can_be_written_with_any_k() {
    for text in ["64k", "64K", "64 kB", "64KiB", "65k", "65536", "0x10000"] {
        assert_eq!(load("stack_size", text).unwrap(), "64KiB", "{text}");
    }
    for text in ["63k", "63KiB", "65535", "64"] {
        assert_mentions(load("stack_size", text).unwrap_err(), &["out of range"]);
    }
    assert_eq!(load("stack_size", "256k").unwrap(), "250KiB");
    assert_eq!(load("stack_size", "1073m").unwrap(), "1047852KiB");
}

fn naming(name: &str, others: &str) -> String {
    format!(
        "pools:\n  t: {{ type: scheduled, run_on: {name} }} # é\n  {name}: {{ type: cpu }}\n{others}shutdown_order:\n- t\n- {name}\n"
    )
}

#[test]
fn a_name_that_looks_like_a_number_keeps_its_text() {
    let others = "  1.1: { type: io }\n  16: { type: io }\n  1000: { type: io }\n";
    for name in [
        "1.10", "1e3", "0x10", "1_000", "+16", "016", "1.", "1e999", ".inf", "True", "null",
    ] {
        for start in ["", "\u{feff}", "# ${Ü:-1}\u{a0}\r\n"] {
            let config = config(&format!("{start}{}", naming(name, others)));
            assert_eq!(value(&config, "t", "run_on"), name);
            assert_eq!(config.shutdown_order()[..2], ["t", name]);
        }
    }
    let aliased =
        config("x-a: &a 1.10\npools: { 1.10: { type: io }, t: { type: scheduled, run_on: *a } }");
    assert_eq!(value(&aliased, "t", "run_on"), "1.10");
}

#[test]
fn another_deserializer_finds_such_a_name_or_asks_for_quotes() {
    for name in ["1.10", "1e3", "0x10", "1_000", "+16", "True", "7"] {
        let yaml = naming(name, "");
        assert_eq!(
            serde_yaml::from_str::<PoolSetConfig>(&yaml).unwrap(),
            yaml.parse().unwrap()
        );
    }
    let twins = serde_yaml::from_str::<PoolSetConfig>(&naming("1.10", "  1.1: { type: io }\n"));
    assert_mentions(twins.unwrap_err(), &["`1.10` or `1.1`", "in quotes"]);
}

#[test]
fn a_merged_key_is_overridden_in_any_spelling() {
    let yaml = "
x-a: &a { type: cpu, queue-capacity: 1 }
x-b: &b { <<: *a, queueCapacity: 2 }
x-pools: &pools { Own: { type: io }, own: { type: io } }
pools:
  <<: *pools
  own: { <<: *a, queue_capacity: 3 }
  nested: { <<: *b }
  first: { <<: [*a, *b] }";
    for config in [config(yaml), serde_yaml::from_str(yaml).unwrap()] {
        let capacity = |pool| config.pool(pool).unwrap().queue_capacity().unwrap();
        assert_eq!(
            ["own", "nested", "first", "Own"].map(capacity),
            [3, 2, 1, 10_000]
        );
    }
    let twice = "pools: { p: { <<: { type: cpu, size: 1 }, Size: 2, size: 3 } }";
    assert_mentions(eight_cpus().load_yaml(twice).unwrap_err(), &["given twice"]);
}

#[test]
fn a_template_is_in_use_even_if_all_its_keys_are_overridden() {
    let config = config("base: &a { size: 1 }\npools: { p: { <<: *a, type: cpu, size: 3 } }");
    assert_eq!(value(&config, "p", "size"), "3");
}
