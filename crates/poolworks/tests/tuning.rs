//! The nice level, CPU mask and kernel name of every thread that the library starts.
//!
//! These tests change or count what belongs to the whole process, so each runs in a child of its own:
//! once with the privileges that the tests were given, and once without.
#![cfg(all(target_os = "linux", not(miri)))]

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{env, fs, thread};

use poolworks::prelude::*;
use poolworks_testkit::{Gate, PATIENCE, eventually, in_own_process};
use rustix::process::{
    Pid, Resource, Rlimit, getpid, getpriority_process, setpriority_process, setrlimit,
};
use rustix::thread::{
    CapabilitySet, CpuSet, capabilities, sched_getaffinity, sched_setaffinity, set_capabilities,
};

const MODE: &str = "POOLWORKS_TEST_MODE";

macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            in_children(stringify!($name), || $body);
        }
    )*};
}

fn in_children(name: &str, test: fn()) {
    let in_mode = move || {
        if env::var(MODE).unwrap() == "unprivileged" {
            drop_privileges();
        }
        test();
    };
    for mode in ["as given", "unprivileged"] {
        let Some(output) = in_own_process(name, &[(MODE, mode)], in_mode) else {
            return;
        };
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && text.contains("1 passed"),
            "{mode}: {text}"
        );
    }
}

/// For the calling thread and those that it starts.
fn drop_privileges() {
    let mut sets = capabilities(None).unwrap();
    sets.effective.remove(CapabilitySet::SYS_NICE);
    set_capabilities(None, sets).unwrap();
    let none = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    setrlimit(Resource::Nice, none).unwrap();
}

/// A nice level and CPUs.
type Tuning = (i32, Vec<usize>);

fn tuning_of(thread: Option<Pid>) -> Tuning {
    let set = sched_getaffinity(thread).unwrap();
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu));
    (getpriority_process(thread).unwrap(), cpus.collect())
}

fn own() -> Tuning {
    tuning_of(None)
}

fn process() -> Tuning {
    tuning_of(Some(getpid()))
}

/// The least that a thread can have.
fn lowly() -> Tuning {
    (19, vec![process().1[0]])
}

fn tune(thread: Option<Pid>, (level, cpus): Tuning) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    sched_setaffinity(thread, &set).unwrap();
    setpriority_process(thread, level).unwrap();
}

fn on_lowly_thread<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    let tuned = || {
        tune(None, lowly());
        body()
    };
    thread::scope(|scope| scope.spawn(tuned).join().unwrap())
}

fn worker_of(pool: &impl Executor) -> Tuning {
    pool.submit(own).unwrap().join().unwrap()
}

fn one() -> ThreadPoolBuilder {
    ThreadPoolExecutor::builder().core_size(1)
}

/// The kernel's names and ids of the process's threads.
fn threads() -> Vec<(String, Pid)> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        Some((name.trim_end().to_owned(), id))
    };
    fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(read)
        .collect()
}

/// Waits for a thread of this name that has the process's settings.
#[track_caller]
fn expect_untuned(name: &str) {
    eventually(name, || {
        (threads().iter()).any(|(found, id)| found == name && tuning_of(Some(*id)) == process())
    });
}

/// Reports the settings of a worker of its pool when it is dropped.
struct Flush(ExecutorHandle, Sender<Tuning>);

impl Drop for Flush {
    fn drop(&mut self) {
        let report = self.1.clone();
        self.0.execute(move || report.send(own()).unwrap()).unwrap();
    }
}

thread_local! { static FLUSH: RefCell<Option<Flush>> = const { RefCell::new(None) }; }

tests! {
    fn no_kind_of_worker_takes_after_its_submitter() {
        let fixed = one().build().unwrap();
        let cached = Executors::new_cached_thread_pool();
        let scheduled = Executors::new_scheduled_thread_pool(1);
        let fork_join = ForkJoinPool::new(2);
        let spawned = one().spawner(|thread, body| thread.spawn(body)).build().unwrap();
        let pools = [
            fixed.executor_handle(),
            cached.executor_handle(),
            scheduled.executor_handle(),
            fork_join.executor_handle(),
            spawned.executor_handle(),
            ForkJoinPool::global().executor_handle(),
        ];
        // The global pool goes first, while the others still hold the launcher.
        for pool in pools.iter().rev() {
            assert_eq!(on_lowly_thread(|| worker_of(pool)), process(), "{}", pool.name());
        }
    }

    fn a_setting_that_a_pool_lacks_comes_from_the_process() {
        let (level, cpus) = process();
        let (nicer, last) = ((level + 1).min(19), *cpus.last().unwrap());
        for builder in [one(), one().spawner(|thread, body| thread.spawn(body))] {
            let niced = builder.clone().nice(nicer).build().unwrap();
            assert_eq!(on_lowly_thread(|| worker_of(&niced)), (nicer, cpus.clone()));
            let pinned = on_lowly_thread(|| builder.affinity([last]).build().unwrap());
            assert_eq!(on_lowly_thread(|| worker_of(&pinned)), (level, vec![last]));
        }
    }

    fn what_a_spawner_gives_its_thread_stays() {
        let tuning = |thread: thread::Builder, body: poolworks::ThreadBody| {
            thread.spawn(|| {
                tune(None, lowly());
                body();
            })
        };
        let pool = one().spawner(tuning).build().unwrap();
        assert_eq!(on_lowly_thread(|| worker_of(&pool)), lowly());
    }

    fn a_pool_built_on_a_niced_thread_ends_up_with_the_right_workers() {
        let nicer = (process().0 + 1).min(19);
        let check = |build: &(dyn Fn() -> Box<dyn Fn() -> Tuning + Send + Sync> + Sync), level| {
            let ask = on_lowly_thread(|| {
                let ask = build();
                assert_eq!(ask().1, process().1);
                ask
            });
            eventually("the niced worker is replaced", || {
                // A worker leaves only if it gets a moment without work.
                thread::sleep(Duration::from_millis(5));
                ask().0 == level
            });
        };
        fn asker(pool: impl Executor + Send + Sync + 'static) -> Box<dyn Fn() -> Tuning + Send + Sync> {
            Box::new(move || worker_of(&pool))
        }
        check(&|| asker(one().build().unwrap()), process().0);
        check(&|| asker(one().nice(nicer).build().unwrap()), nicer);
        check(&|| asker(ForkJoinPool::new(1)), process().0);
        check(&|| asker(Executors::new_scheduled_thread_pool(1)), process().0);
    }

    fn workers_that_leave_because_of_their_level_lose_no_task() {
        fn hammer(pool: impl Executor + Sync) {
            let submit = || (0..200).for_each(|n| assert_eq!(pool.submit(move || n).unwrap().join().unwrap(), n));
            thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(submit))));
        }
        on_lowly_thread(|| {
            for size in [1, 2] {
                hammer(Executors::new_fixed_thread_pool(size));
                hammer(Executors::new_scheduled_thread_pool(size));
                hammer(ForkJoinPool::new(size));
            }
        });
    }

    fn a_destructor_of_a_terminated_pools_worker_can_start_a_thread() {
        let (level, cpus) = lowly();
        for builder in [one().nice(level), one().affinity(cpus)] {
            let (pool, (report, reported)) = (builder.build().unwrap(), channel());
            let flush = Flush(ForkJoinPool::global().executor_handle(), report.clone());
            pool.execute(move || FLUSH.set(Some(flush))).unwrap();
            drop(pool);
            assert_eq!(reported.recv_timeout(PATIENCE).unwrap(), process());
        }
        let (log, (report, reported)) = (one().build().unwrap(), channel());
        on_lowly_thread(|| FLUSH.set(Some(Flush(log.executor_handle(), report))));
        assert_eq!(reported.recv_timeout(PATIENCE).unwrap(), process());
    }

    fn default_sizes_are_the_same_on_a_pinned_thread() {
        let cpus = thread::available_parallelism().unwrap().get();
        let sizes = on_lowly_thread(|| {
            [
                poolworks::current_parallelism(),
                ForkJoinPool::builder().build().unwrap().parallelism(),
                ThreadPoolExecutor::builder().build().unwrap().core_size(),
            ]
        });
        assert_eq!(sizes, [cpus; 3]);
    }

    fn a_change_to_the_main_thread_counts_for_pools_built_afterwards() {
        let (before, earlier) = (process(), one().build().unwrap());
        // Only the mask: another thread's level may be out of this one's reach.
        let mut first = CpuSet::new();
        first.set(before.1[0]);
        sched_setaffinity(None, &first).unwrap();
        if sched_setaffinity(Some(getpid()), &first).is_err() {
            // This thread has given up a privilege that the main thread still has.
            return assert_eq!(env::var(MODE).unwrap(), "unprivileged");
        }
        assert_eq!(worker_of(&earlier), before);

        let later = ThreadPoolExecutor::builder().build().unwrap();
        assert_eq!((later.core_size(), worker_of(&later)), (1, process()));
        let outside = before.1[0] + 1;
        let error = one().affinity([outside]).build().unwrap_err();
        assert_eq!(error.rule(), format!("this process has no CPU {outside}"));
    }

    fn a_level_that_needs_privileges_is_refused_with_the_systems_reason() {
        drop_privileges();
        let error = one().nice(process().0 - 1).build().unwrap_err();
        assert_eq!(error.setting(), "nice");
        assert!(error.rule().contains("Permission denied"), "{error}");
    }

    fn the_thread_that_closes_a_pool_does_not_take_after_its_caller() {
        let (pool, _spare) = (one().build().unwrap(), one().build().unwrap());
        let gate = Gate::new();
        pool.execute(gate.task()).unwrap();
        on_lowly_thread(|| drop(pool.close_async(PATIENCE)));
        expect_untuned("pool-closer");
        gate.open();
    }

    fn a_full_pool_has_no_extra_thread_and_an_ended_one_has_none() {
        let before = threads().len();
        let expect_extra = |count| eventually("threads leave", || threads().len() == before + count);
        let pool = one().build().unwrap();
        on_lowly_thread(|| worker_of(&pool));
        expect_extra(1);
        let (niced, unused) = (one().nice(19).build().unwrap(), ForkJoinPool::new(2));
        worker_of(&niced);
        expect_extra(3);
        // They are neither dropped nor awaited.
        pool.shutdown();
        niced.shutdown();
        unused.shutdown();
        expect_extra(0);
        ForkJoinPool::global();
        expect_extra(0);
    }

    fn the_kernel_can_tell_all_threads_apart() {
        let twelve = || ThreadPoolExecutor::builder().core_size(12);
        let names = ["order-processing-eu", "order-processing-us", "обработка-заказов"];
        let mut pools = Vec::from(names.map(|name| twelve().name(name).build().unwrap()));
        pools.extend((0..11).map(|_| twelve().build().unwrap()));
        let global = ForkJoinPool::builder().parallelism(12).build_global().unwrap();
        let mut handles: Vec<_> = pools.iter().map(|pool| pool.executor_handle()).collect();
        handles.push(global.executor_handle());

        let (gate, count) = (Gate::new(), 12 * handles.len());
        let both_names = move || {
            gate.meet(count);
            let kernel = fs::read_to_string("/proc/thread-self/comm").unwrap();
            (kernel, thread::current().name().unwrap().to_owned())
        };
        let tasks: Vec<_> = (handles.iter().cycle().take(count))
            .map(|pool| pool.submit(both_names.clone()).unwrap())
            .collect();
        let (kernel, full): (HashSet<_>, HashSet<_>) =
            tasks.into_iter().map(|task| task.join().unwrap()).unzip();
        assert_eq!(kernel.len(), count);
        assert!(kernel.contains("pool-11-12\n") && full.contains("pool-11-thread-12"));
        assert!(full.contains("order-processing-eu-12"));
    }
}

#[cfg(feature = "yaml")]
tests! {
    fn a_sets_background_threads_do_not_take_after_their_caller() {
        let yaml = "pools: { idle: { type: io }, a: { type: single }, b: { type: single } }";
        let (pools, gate) = (PoolSet::new(yaml.parse().unwrap()).unwrap(), Gate::new());
        for name in ["a", "b"] {
            pools.executor(name).unwrap().execute(gate.task()).unwrap();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let yaml = "watchdog: true\npools: { idle: { type: io }, b: { type: single } }";
        fs::write(&file, yaml).unwrap();
        on_lowly_thread(|| {
            pools.reload(yaml.parse().unwrap()).unwrap();
            pools.watch(file.path()).unwrap();
        });
        for name in ["pool-file-watch", "pool-watchdog", "pool-set-remove"] {
            expect_untuned(name);
        }
        let idle = pools.executor("idle").unwrap();
        let drop_set = move || {
            tune(None, lowly());
            drop(pools);
        };
        idle.execute(drop_set).unwrap();
        expect_untuned("pool-set-close");
        gate.open();
    }
}
