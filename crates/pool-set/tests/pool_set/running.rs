//! Pools do what their settings say.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use poolworks_core::{Executor, ExecutorHandle, ExecutorService, Hooks};
use poolworks_pool_set::{PoolSet, PoolSetHandle};
use poolworks_testkit::{Gate, PATIENCE, Tally, eventually, quiet_panic, watchdog};

use crate::support::{admissions, assert_mentions, config, eight_cpus, in_repository, occupy, set};

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

fn runs_on(pool: &ExecutorHandle) -> String {
    pool.submit(thread_name).unwrap().join().unwrap()
}

/// `service.yaml` claims the global pool, which a process can do once: it runs in `system`.
#[test]
fn the_sample_files_start_no_thread_until_every_pool_runs_a_task() {
    watchdog(|| {
        for file in ["configs/batch.yaml", "configs/log-pipeline.yaml"] {
            let pools = PoolSet::new(eight_cpus().load_path(in_repository(file)).unwrap()).unwrap();
            assert!(
                pools
                    .stats()
                    .iter()
                    .all(|(_, stats)| stats.largest_pool_size == 0)
            );
            for pool in pools.config().pools() {
                let executor = pools.executor(pool.name()).unwrap();
                assert_eq!(executor.submit(|| 7).unwrap().join().unwrap(), 7);
                let stats = executor.stats();
                assert_eq!(
                    (stats.core_size, stats.max_size, stats.queue_capacity),
                    (pool.core_size(), pool.max_size(), pool.queue_capacity()),
                    "{}",
                    pool.name()
                );
            }
            assert!(pools.close(PATIENCE).is_clean());
        }
    });
}

#[test]
fn every_yaml_block_in_the_documentation_loads() {
    for page in ["docs/configuration.md", "docs/metrics.md"] {
        let text = std::fs::read_to_string(in_repository(page)).unwrap();
        let blocks: Vec<_> = text
            .split("```yaml")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect();
        assert!(!blocks.is_empty(), "{page}");
        for block in blocks {
            assert!(!config(block).pools().is_empty(), "{block}");
        }
    }
}

#[test]
fn a_saturated_pool_does_not_hold_up_another() {
    watchdog(|| {
        for (busy, size, other) in [("cpu", 2, "io"), ("io", 8, "cpu")] {
            let pools = set("pools: { cpu: { type: cpu, size: 2 }, io: { type: io, size: 8 } }");
            let (busy, gate) = (pools.executor(busy).unwrap(), Gate::new());
            (0..100).for_each(|_| busy.execute(gate.task()).unwrap());
            gate.await_arrivals(size);
            assert_eq!(
                runs_on(&pools.executor(other).unwrap()),
                format!("{other}-1")
            );
            assert_eq!(
                (gate.arrivals(), busy.stats().largest_pool_size),
                (size, size)
            );
            gate.open();
        }
    });
}

#[test]
fn lookups_name_the_pool_that_was_meant_or_its_real_type() {
    let pools = set(
        "pools: { network: { type: io }, compute: { type: fork-join }, 日志: { type: scheduled } }",
    );
    assert_mentions(
        pools.executor("netwrok").unwrap_err(),
        &["no pool `netwrok`", "did you mean `network`"],
    );
    assert_mentions(
        pools.fork_join("network").unwrap_err(),
        &["type `io`, not `fork-join`"],
    );
    assert_mentions(
        pools.scheduled("compute").unwrap_err(),
        &["type `fork-join`, not `scheduled`"],
    );
    assert_eq!(
        pools
            .fork_join("compute")
            .unwrap()
            .invoke(|| poolworks_fork_join::join(|| 1, || 2)),
        (1, 2)
    );
    let timer = pools
        .scheduled("日志")
        .unwrap()
        .schedule(Duration::ZERO, thread_name)
        .unwrap();
    assert_eq!(timer.join().unwrap(), "日志-1");
}

#[test]
fn sets_and_their_errors_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    shareable::<PoolSet>();
    shareable::<PoolSetHandle>();
    error::<poolworks_pool_set::ConfigError>();
    error::<poolworks_pool_set::LookupError>();
    assert_eq!(size_of::<PoolSetHandle>(), size_of::<usize>());
}

#[test]
fn hooks_go_to_the_pool_they_name_and_default_hooks_to_the_others() {
    watchdog(|| {
        let counting = |tally: &Tally| {
            let tally = tally.clone();
            Hooks::new().before_task(move |_| _ = tally.add())
        };
        let (named, others) = (Tally::new(), Tally::new());
        let pools = PoolSet::builder(config("pools: { a: { type: cpu } }"))
            .hooks("a", counting(&named))
            .default_hooks(counting(&others))
            .build()
            .unwrap();
        pools
            .reload(config(
                "pools: { a: { type: cpu }, b: { type: fork-join }, c: { type: scheduled } }",
            ))
            .unwrap();
        for name in ["a", "b", "c"] {
            runs_on(&pools.executor(name).unwrap());
        }
        assert_eq!((named.get(), others.get()), (1, 2));

        let misnamed = PoolSet::builder(config("pools: { parse: { type: cpu } }"))
            .hooks("prase", Hooks::new());
        assert_mentions(
            misnamed.build().unwrap_err(),
            &["hooks", "did you mean `parse`"],
        );
    });
}

#[test]
fn each_rejection_policy_applies() {
    watchdog(|| {
        for (policy, accepted, discarded, caller_ran) in [
            ("abort", false, 0, 0),
            ("discard", true, 1, 0),
            ("discard-oldest", true, 1, 0),
            ("caller-runs", true, 0, 1),
        ] {
            let pools = set(&format!(
                "pools: {{ p: {{ type: fixed, size: 1, queue_capacity: 1, rejection: {policy} }} }}"
            ));
            let pool = pools.executor("p").unwrap();
            let gate = occupy(&pool, 1);
            let oldest = pool.submit(|| ()).unwrap();
            assert_eq!(pool.execute(|| ()).is_ok(), accepted, "{policy}");
            assert_eq!(
                (pool.stats().discarded, pool.stats().caller_ran),
                (discarded, caller_ran),
                "{policy}"
            );
            gate.open();
            assert_eq!(oldest.join().is_err(), policy == "discard-oldest");
        }
    });
}

#[test]
fn queue_kinds_growth_and_thread_lifetimes_apply() {
    watchdog(|| {
        let pools = set("pools:
          ranked: { type: fixed, size: 1, queue: priority, queue_capacity: 3 }
          direct: { type: cached, max_size: 3, keep_alive: 1ms }
          eager:  { type: custom, core_size: 1, max_size: 4, queue_capacity: unbounded, eager_growth: true }
          warm:   { type: fixed, size: 3, prestart: true }
          brief:  { type: fixed, size: 2, core_timeout: true, keep_alive: 1ms }");
        let pool = |name| pools.executor(name).unwrap();

        let (gate, (sender, order)) = (occupy(&pool("ranked"), 1), channel());
        for priority in [1, 3, 2] {
            let sender = sender.clone();
            pool("ranked")
                .task()
                .priority(priority)
                .execute(move || sender.send(priority).unwrap())
                .unwrap();
        }
        assert_eq!(admissions(&pool("ranked")), 0);
        gate.open();
        assert_eq!(order.iter().take(3).collect::<Vec<_>>(), [3, 2, 1]);

        let gate = occupy(&pool("direct"), 3);
        assert_eq!(admissions(&pool("direct")), 0);
        gate.open();
        occupy(&pool("eager"), 4).open();
        occupy(&pool("brief"), 2).open();
        assert_eq!(pool("warm").stats().pool_size, 3);
        eventually("idle threads end", || {
            pool("direct").stats().pool_size + pool("brief").stats().pool_size == 0
        });
    });
}

#[test]
fn a_single_pool_keeps_strict_order() {
    watchdog(|| {
        let pools = set("pools: { audit: { type: single } }");
        let pool = pools.executor("audit").unwrap();
        let inner = pool.clone();
        let joined_a_later_task = pool.submit(move || inner.submit(|| ()).unwrap().join().is_ok());
        assert!(!joined_a_later_task.unwrap().join().unwrap());
    });
}

#[test]
fn the_stack_size_applies() {
    watchdog(|| {
        let pools = set("pools: { deep: { type: single, stack_size: 32MiB } }");
        let task = pools
            .executor("deep")
            .unwrap()
            .submit(|| std::hint::black_box(&mut [0_u8; 6 << 20]).len());
        assert_eq!(task.unwrap().join().unwrap(), 6 << 20);
    });
}

#[test]
fn scheduling_settings_apply() {
    watchdog(|| {
        let pools = set("pools:
          timers: { type: scheduled, run_on: work }
          work:   { type: single }
          strict: { type: scheduled, after_panic: stop, delayed_after_shutdown: false }");
        let timer = pools
            .scheduled("timers")
            .unwrap()
            .schedule(Duration::from_millis(1), thread_name);
        assert_eq!(timer.unwrap().join().unwrap(), "work-1");

        let strict = pools.scheduled("strict").unwrap();
        let periodic =
            strict.schedule_at_fixed_rate(Duration::ZERO, Duration::from_millis(1), || -> () {
                quiet_panic("once")
            });
        assert!(periodic.unwrap().join().unwrap_err().is_panic());
        let distant = strict.schedule(Duration::from_secs(3600), || ()).unwrap();
        strict.shutdown();
        assert!(distant.join().unwrap_err().is_cancelled());
    });
}
