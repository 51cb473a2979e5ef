//! Changing a running set.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use poolworks_core::{Executor, ExecutorService};
use poolworks_pool_set::Change;
use poolworks_testkit::{Gate, PATIENCE, eventually, watchdog};

use crate::support::{admissions, assert_mentions, config, eight_cpus, occupy, set};

fn custom(core: usize, max: usize) -> String {
    format!("pools: {{ p: {{ type: custom, core_size: {core}, max_size: {max} }} }}")
}

#[test]
fn core_and_max_change_as_a_unit() {
    let pools = set(&custom(10, 10));
    let pool = pools.executor("p").unwrap();
    for (wanted, real) in [
        ((9, 9), (9, 9)),
        ((40, 60), (40, 60)),
        ((5, 2), (40, 60)),
        ((1, 2), (1, 2)),
    ] {
        let reloaded = eight_cpus()
            .load_yaml(&custom(wanted.0, wanted.1))
            .and_then(|config| pools.reload(config));
        assert_eq!(reloaded.is_ok(), wanted == real);
        assert_eq!((pool.stats().core_size, pool.stats().max_size), real);
        assert_eq!(pools.config().pools()[0].max_size(), real.1);
    }
}

#[test]
fn a_new_capacity_and_policy_decide_what_is_admitted() {
    watchdog(|| {
        for pool_type in [
            "type: single",
            "type: fixed, size: 1",
            "type: fixed, size: 1, queue: priority",
        ] {
            let yaml = |settings| format!("pools: {{ p: {{ {pool_type}, {settings} }} }}");
            let pools = set(&yaml("queue_capacity: 3"));
            let pool = pools.executor("p").unwrap();
            let gate = occupy(&pool, 1);
            assert_eq!(admissions(&pool), 3);

            pools.reload(config(&yaml("queue_capacity: 8"))).unwrap();
            assert_eq!(
                (admissions(&pool), pool.stats().queue_capacity),
                (5, Some(8))
            );
            pools
                .reload(config(&yaml("queue_capacity: unbounded")))
                .unwrap();
            assert_eq!(
                (admissions(&pool), pool.stats().queue_capacity),
                (100_000, None)
            );
            pools
                .reload(config(&yaml("queue_capacity: 2, rejection: discard")))
                .unwrap();
            pool.execute(|| ()).unwrap();
            assert_eq!((pool.stats().queued, pool.stats().discarded), (100_008, 1));

            gate.open();
            assert!(pool.wait_idle(PATIENCE));
            assert_eq!(pool.stats().completed, 100_009);
        }
    });
}

#[test]
fn growing_puts_waiting_tasks_to_work_in_every_kind_of_pool() {
    watchdog(|| {
        for pool_type in ["fixed", "fork-join", "scheduled"] {
            let yaml = |size| format!("pools: {{ p: {{ type: {pool_type}, size: {size} }} }}");
            let pools = set(&yaml(1));
            let (pool, gate) = (pools.executor("p").unwrap(), Gate::new());
            (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
            gate.await_arrivals(1);
            pools.reload(config(&yaml(3))).unwrap();
            gate.await_arrivals(3);
            gate.open();
        }
    });
}

#[test]
fn thread_lifetimes_change_in_either_direction() {
    watchdog(|| {
        let yaml =
            |settings| format!("pools: {{ p: {{ type: custom, core_size: 2, {settings} }} }}");
        let pools = set(&yaml("keep_alive: 0s"));
        let threads = || pools.executor("p").unwrap().stats().pool_size;
        pools
            .reload(config(&yaml("keep_alive: 0s, prestart: true")))
            .unwrap();
        assert_eq!(threads(), 2);
        pools
            .reload(config(&yaml("keep_alive: 1ms, core_timeout: true")))
            .unwrap();
        eventually("the threads end", || threads() == 0);
        pools
            .reload(config(&yaml("keep_alive: 0s, prestart: true")))
            .unwrap();
        assert_eq!(threads(), 2);
    });
}

#[test]
fn a_reload_says_what_changed() {
    let pools = set("pools: { a: { type: io }, b: { type: cpu }, c: { type: cpu } }");
    let new = "watchdog: { repeat: 1m }
pools:
  c: { type: cpu, size: 9 }
  a: { type: io, wait_time: 2s, compute_time: 1s, rejection: block }
  d: { type: single }";
    assert_eq!(
        pools
            .reload(config(new))
            .unwrap()
            .iter()
            .map(Change::to_string)
            .collect::<Vec<_>>(),
        [
            "pool `a`: wait_time none -> 2s",
            "pool `a`: compute_time none -> 1s",
            "pool `a`: size 16 -> 24",
            "pool `a`: rejection abort -> block",
            "pool `d` added",
            "pool `b` removed",
            "shutdown_order a, b, c -> c, a, d",
            "repeat 30s -> 1m",
            "watchdog false -> true",
        ]
    );
    assert!(pools.reload(config(new)).unwrap().is_empty());
}

#[test]
fn what_cannot_change_live_is_refused_by_name_and_nothing_else_applies() {
    let yaml =
        |size, other| format!("pools:\n  a: {{ type: fixed, size: {size} }}\n  b: {{ {other} }}");
    for (before, after, key) in [
        ("type: cpu", "type: fork-join", "type"),
        ("type: cpu", "type: cpu, queue: priority", "queue"),
        ("type: cpu", "type: cpu, nice: 3", "nice"),
        ("type: cpu, stack_size: 1MiB", "type: cpu", "stack_size"),
        ("type: scheduled", "type: scheduled, run_on: a", "run_on"),
    ] {
        let pools = set(&yaml(1, before));
        let error = pools.reload(config(&yaml(2, after))).unwrap_err();
        let [problem] = error.problems() else {
            panic!("{error}")
        };
        assert_eq!(
            (problem.line(), problem.pool(), problem.key()),
            (Some(3), Some("b"), Some(key))
        );
        assert_eq!(pools.executor("a").unwrap().stats().max_size, 1);
    }
}

#[test]
fn a_removed_pool_refuses_new_tasks_and_drains_while_its_name_is_used_again() {
    watchdog(|| {
        let with = "pools: { p: { type: single } }";
        let pools = set(with);
        let old = pools.executor("p").unwrap();
        let gate = occupy(&old, 1);
        let queued = old.submit(|| 7).unwrap();

        assert_eq!(
            *pools.reload(config("pools: {}")).unwrap(),
            [Change::Removed("p".into())]
        );
        assert!(old.execute(|| ()).unwrap_err().is_shutdown());
        assert!(pools.executor("p").is_err());

        pools.reload(config(with)).unwrap();
        assert_eq!(
            pools
                .executor("p")
                .unwrap()
                .submit(|| 8)
                .unwrap()
                .join()
                .unwrap(),
            8
        );
        gate.open();
        assert_eq!(queued.join().unwrap(), 7);
        assert!(old.await_termination(PATIENCE));
    });
}

#[test]
fn removing_a_scheduled_pool_cancels_its_timers_whatever_survives_shutdown() {
    watchdog(|| {
        let pools = set("pools: { p: { type: scheduled, periodic_after_shutdown: true } }");
        let (pool, hour) = (pools.scheduled("p").unwrap(), Duration::from_secs(3600));
        let distant = pool.schedule(hour, || ()).unwrap();
        pool.schedule_at_fixed_rate(Duration::ZERO, Duration::from_millis(1), || ())
            .unwrap();
        pools.reload(config("pools: {}")).unwrap();
        assert!(pool.await_termination(PATIENCE));
        assert!(distant.join().unwrap_err().is_cancelled());
    });
}

#[test]
fn pools_that_are_removed_together_drain_in_the_shutdown_order() {
    watchdog(|| {
        let pools = set("pools: { parse: { type: single }, fetch: { type: single } }
shutdown_order: [fetch]");
        let [fetch, parse] = ["fetch", "parse"].map(|name| pools.executor(name).unwrap());
        let (gate, next) = (occupy(&fetch, 1), parse.clone());
        let handed_on = fetch.submit(move || next.execute(|| ()).is_ok()).unwrap();
        pools.reload(config("pools: {}")).unwrap();
        assert!(fetch.is_shutdown());
        gate.open();
        assert!(handed_on.join().unwrap());
        assert!(parse.await_termination(PATIENCE));
        assert_eq!(parse.stats().completed, 1);
    });
}

#[test]
fn a_removed_pool_stays_open_for_the_scheduler_that_is_removed_with_it() {
    watchdog(|| {
        let pools =
            set("pools: { work: { type: single }, timers: { type: scheduled, run_on: work } }");
        let [work, timers] = ["work", "timers"].map(|name| pools.executor(name).unwrap());
        let gate = occupy(&work, 1);
        let due = timers.submit(|| 7).unwrap();
        pools.reload(config("pools: {}")).unwrap();
        assert!(!work.is_shutdown());
        gate.open();
        assert_eq!(due.join().unwrap(), 7);
        assert!(work.await_termination(PATIENCE));
    });
}

#[test]
fn a_task_can_remove_its_own_pool() {
    watchdog(|| {
        let pools = set("pools: { p: { type: single } }");
        let handle = pools.handle();
        let task = pools
            .executor("p")
            .unwrap()
            .submit(move || [(); 2].map(|()| handle.reload(config("pools: {}")).unwrap().len()));
        assert_eq!(task.unwrap().join().unwrap(), [1, 0]);
    });
}

#[test]
fn a_set_that_is_shut_down_refuses_to_reload() {
    let pools = set("pools: {}");
    let handle = pools.handle();
    drop(pools);
    assert_mentions(
        handle.reload(config(&custom(1, 1))).unwrap_err(),
        &["shut down"],
    );
}

#[test]
fn under_load_every_accepted_task_runs_once_through_any_reloads() {
    const TASKS: usize = 10_000;
    const NAMES: [&str; 4] = ["queue", "stealing", "timers", "flicker"];
    watchdog(|| {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut random_config = move || {
            let (core, size, capacity) = (rng.usize(0..4), rng.usize(3..6), rng.usize(1..40));
            let policy = rng.choice(["abort", "block", "caller-runs"]).unwrap();
            let flicker = if rng.bool() {
                "flicker: { type: cpu, size: 2 }"
            } else {
                ""
            };
            config(&format!(
                "pools:
                   queue: {{ type: custom, core_size: {core}, max_size: {size}, queue_capacity: {capacity}, rejection: {policy} }}
                   stealing: {{ type: fork-join, size: {} }}
                   timers: {{ type: scheduled, size: {} }}
                   {flicker}",
                core + 1,
                size - 2,
            ))
        };
        let pools = poolworks_pool_set::PoolSet::new(random_config()).unwrap();
        let producers = NAMES.map(|name| {
            let pools = pools.handle();
            let kept = pools.executor(name).ok().filter(|_| name != "flicker");
            thread::spawn(move || {
                let runs: Arc<[AtomicU8]> = (0..TASKS).map(|_| AtomicU8::new(0)).collect();
                let offer = |id: usize| {
                    let (runs, pool) = (
                        runs.clone(),
                        kept.clone().or_else(|| pools.executor(name).ok()),
                    );
                    pool.is_some_and(|pool| {
                        pool.execute(move || _ = runs[id].fetch_add(1, Relaxed))
                            .is_ok()
                    })
                };
                for id in 0..TASKS {
                    while !offer(id) {
                        thread::yield_now();
                    }
                }
                runs
            })
        });
        while producers.iter().any(|producer| !producer.is_finished()) {
            pools.reload(random_config()).unwrap();
        }
        assert!(pools.close(PATIENCE).is_clean());
        for producer in producers {
            assert!(
                producer
                    .join()
                    .unwrap()
                    .iter()
                    .all(|runs| runs.load(Relaxed) == 1)
            );
        }
    });
}
