//! Whether a `custom` pool grows or queues first.

use poolworks_core::{Executor, ExecutorService};
use poolworks_testkit::{Gate, watchdog};

use crate::support::{config, set};

fn custom(keys: &str) -> String {
    format!("pools: {{ p: {{ type: custom, core_size: 1, {keys} }} }}")
}

#[test]
fn a_pool_grows_first_unless_its_file_speaks_of_the_queue_or_of_growth() {
    watchdog(|| {
        let cases = [
            ("max_size: 4", 4),
            ("max_size: 4, rejection: block", 4),
            ("max_size: 4, queue_capacity: 10, eager_growth: true", 4),
            ("max_size: 4, queue_capacity: 10", 1),
            ("max_size: 4, queue: fifo", 1),
            ("max_size: 4, eager_growth: false", 1),
        ];
        // A reload from any of them gives what a fresh start does.
        let starts = cases.iter().map(|case| case.0).chain(["max_size: 1"]);
        for (start, (keys, threads)) in starts.flat_map(|start| cases.map(|case| (start, case))) {
            let (pools, gate) = (set(&custom(start)), Gate::new());
            pools.reload(config(&custom(keys))).unwrap();
            let pool = pools.executor("p").unwrap();
            (0..6).for_each(|_| pool.execute(gate.task()).unwrap());
            let size = pool.stats().pool_size;
            gate.open();
            assert_eq!(size, threads, "from `{start}` to `{keys}`");
        }
    });
}

#[test]
fn a_reload_starts_threads_for_queued_tasks_only_if_the_pool_is_to_grow_first() {
    watchdog(|| {
        let (pools, gate) = (set(&custom("max_size: 2")), Gate::new());
        let pool = pools.executor("p").unwrap();
        (0..6).for_each(|_| pool.execute(gate.task()).unwrap());
        let sizes = ["max_size: 4, queue_capacity: 10", "max_size: 4"].map(|keys| {
            pools.reload(config(&custom(keys))).unwrap();
            pool.stats().pool_size
        });
        gate.open();
        assert_eq!(sizes, [2, 4]);
    });
}
