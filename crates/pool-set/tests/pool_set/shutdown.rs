//! Ending a set.

use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use poolworks_core::{Executor, ExecutorService};
use poolworks_pool_set::PoolSet;
use poolworks_testkit::{PATIENCE, Tally, eventually, watchdog};

use crate::support::{config, occupy, set};

#[test]
fn a_pool_drains_while_the_one_it_feeds_still_accepts_work() {
    let endings: [fn(PoolSet); 3] = [
        |pools| assert!(pools.close(PATIENCE).is_clean()),
        drop,
        |pools| {
            pools
                .executor("other")
                .unwrap()
                .execute(move || drop(pools))
                .unwrap()
        },
    ];
    for end in endings {
        watchdog(move || {
            let pools = set("pools: { sink: { type: single }, source: { type: single }, other: { type: single } }
shutdown_order: [source]");
            let [source, sink] = ["source", "sink"].map(|name| pools.executor(name).unwrap());
            let (gate, delivered) = (occupy(&source, 1), Tally::new());
            for _ in 0..100 {
                let (sink, delivered) = (sink.clone(), delivered.clone());
                source
                    .execute(move || sink.execute(move || _ = delivered.add()).unwrap())
                    .unwrap();
            }
            let ending = thread::spawn(move || end(pools));
            eventually("the source shuts down", || source.is_shutdown());
            assert!(!sink.is_shutdown());
            gate.open();
            ending.join().unwrap();
            assert!(sink.await_termination(PATIENCE));
            assert_eq!(delivered.get(), 100);
        });
    }
}

#[test]
fn at_the_deadline_close_says_what_is_left_and_the_drop_does_not_wait() {
    watchdog(|| {
        let kept = "idle: { type: cpu, prestart: true }, stuck: { type: fixed, size: 2 }";
        let pools = set(&format!("pools: {{ {kept}, removed: {{ type: single }} }}"));
        let [idle, stuck, removed] =
            ["idle", "stuck", "removed"].map(|name| pools.executor(name).unwrap());
        let gates = [occupy(&stuck, 2), occupy(&removed, 1)];
        let queued = stuck.submit(|| ()).unwrap();
        pools
            .reload(config(&format!("pools: {{ {kept} }}")))
            .unwrap();

        let report = pools.close(Duration::from_millis(20));
        assert!(!report.is_clean());
        assert_eq!(
            report.to_string(),
            "pool `removed`: 1 still running, 0 never started; pool `stuck`: 2 still running, 1 never started"
        );
        assert!(idle.is_shutdown());
        drop((report, pools));
        assert!(queued.join().unwrap_err().is_cancelled());
        gates.iter().for_each(|gate| gate.open());
    });
}

#[test]
fn a_set_dropped_by_its_own_task_does_not_wait_for_work_that_needs_that_task() {
    watchdog(|| {
        let pools = set("pools: { waiter: { type: single }, dropper: { type: single } }");
        let [waiter, dropper] = ["waiter", "dropper"].map(|name| pools.executor(name).unwrap());
        let (dropped, after_drop) = channel();
        let waiting = waiter.submit(move || after_drop.recv().is_ok()).unwrap();
        dropper
            .execute(move || {
                drop(pools);
                dropped.send(()).unwrap();
            })
            .unwrap();
        assert!(waiting.join().unwrap());
        assert!(dropper.await_termination(PATIENCE));
    });
}

#[test]
fn dropping_cancels_distant_timers_and_frees_the_callback() {
    watchdog(|| {
        let alive = Tally::new();
        let token = alive.token();
        let file = tempfile::NamedTempFile::new().unwrap();
        let pools = PoolSet::builder(config("pools: { timers: { type: scheduled } }"))
            .on_report(move |_| _ = &token)
            .build()
            .unwrap();
        pools.watch(&file).unwrap();
        let timer = pools
            .scheduled("timers")
            .unwrap()
            .schedule(Duration::from_secs(3600), || ())
            .unwrap();
        drop(pools);
        assert!(timer.join().unwrap_err().is_cancelled());
        assert_eq!(alive.get(), 0);
    });
}
