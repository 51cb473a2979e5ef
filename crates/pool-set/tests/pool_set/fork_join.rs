//! The keys that bound a fork-join pool's queue, and keep its work off callers.

use std::thread;

use poolworks_core::{Executor, ExecutorService};
use poolworks_pool_set::PoolSetConfig;
use poolworks_testkit::watchdog;

use crate::support::{admissions, assert_mentions, config, occupy, set, value};

fn yaml(settings: &str) -> String {
    format!("pools: {{ p: {{ type: fork-join, size: 1, {settings} }} }}")
}

#[test]
fn a_reload_changes_the_capacity_and_the_policy() {
    watchdog(|| {
        let pools = set(&yaml("queue_capacity: cpus / 2"));
        assert_eq!(pools.config().pools()[0].queue_capacity(), Some(4));
        let pool = pools.executor("p").unwrap();
        let room = || {
            value(
                &pools.prometheus_text(),
                "executor_queue_remaining_tasks",
                "p",
            )
        };
        let gate = occupy(&pool, 1);
        assert_eq!((room(), admissions(&pool)), (Some(4.0), 4));
        assert!(pool.execute(|| ()).is_err());

        let changes = pools.reload(config(&yaml("queue_capacity: 6, rejection: discard")));
        assert_eq!(
            changes.unwrap().to_string(),
            "pool `p`: queue_capacity 4 -> 6; pool `p`: rejection abort -> discard"
        );
        assert_eq!(admissions(&pool), 2);
        pool.execute(|| ()).unwrap();
        assert_eq!(pool.stats().discarded, 1);

        pools.reload(config(&yaml(""))).unwrap();
        (0..100).for_each(|_| pool.execute(|| ()).unwrap());
        assert_eq!((room(), pool.stats().queued), (None, 106));
        gate.open();
    });
}

#[test]
fn the_policy_holds_from_the_start() {
    watchdog(|| {
        let pools = set(&yaml("queue_capacity: 1, rejection: CallerRuns"));
        let pool = pools.executor("p").unwrap();
        let gate = occupy(&pool, 1);
        assert_eq!(admissions(&pool), 1);
        let runner = pool.submit(|| thread::current().id()).unwrap();
        assert_eq!(runner.join().unwrap(), thread::current().id());
        gate.open();
    });
}

#[test]
fn only_a_capacity_in_the_pools_own_mapping_bounds_it() {
    let config = config(
        "defaults: &defaults { queue_capacity: 5, rejection: block }
x-quiet: &quiet { measure: false }
pools:
  parse:  { <<: *defaults, type: cpu }
  plain:  { type: fork-join }
  quiet:  { <<: *quiet, type: fork-join }
  merged: { <<: *defaults, type: fork-join }
  lifted: { <<: *defaults, type: fork-join, queue-capacity: unbounded }",
    );
    let capacities = Vec::from_iter(config.pools().iter().map(|pool| pool.queue_capacity()));
    assert_eq!(capacities, [Some(5), None, None, Some(5), None]);
}

#[test]
fn the_defaults_are_listed() {
    let text = config(&yaml("")).to_string();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(
        words,
        &[
            "queue_capacity unbounded (default)",
            "rejection abort (default)",
            "workers_only false (default)",
        ],
    );
}

#[test]
fn bad_values_are_refused_as_for_other_types() {
    for setting in [
        "queue_capacity: 0",
        "queue_capacity: lots",
        "rejection: blok",
    ] {
        let refusal = |yaml: &str| PoolSetConfig::from_yaml(yaml).unwrap_err().to_string();
        let yaml = yaml(setting);
        assert_eq!(refusal(&yaml), refusal(&yaml.replace("fork-join", "fixed")));
    }
}

#[test]
fn workers_only_keeps_work_off_the_caller_and_is_not_live() {
    watchdog(|| {
        let this_thread = || thread::current().id();
        for is_on in [false, true] {
            let pools = set(&yaml(&format!("workers_only: {is_on}")));
            let runner = pools.fork_join("p").unwrap().invoke(this_thread);
            assert_eq!(runner != this_thread(), is_on);
            let flipped = config(&yaml(&format!("workers_only: {}", !is_on)));
            assert_mentions(pools.reload(flipped).unwrap_err(), &["`workers_only`"]);
        }
    });
}
