//! The controller against simulated loads, whose figures are drawn anew for each seed.

use fastrand::Rng;

use super::simulation::{Arrivals, Dependency, Load, Machine, Simulation};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Computing,
    Waiting(u8),
    Limited,
    Crowded,
    Lock,
    Mixture,
}

const KINDS: [Kind; 8] = [
    Kind::Computing,
    Kind::Waiting(50),
    Kind::Waiting(90),
    Kind::Waiting(99),
    Kind::Limited,
    Kind::Crowded,
    Kind::Lock,
    Kind::Mixture,
];

/// A number between two others, with each order of magnitude as likely as any.
fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

impl Kind {
    /// A load of this kind whose tasks take about `time` when nothing holds them up.
    fn load(self, random: &mut Rng, time: f64, spread: f64) -> Load {
        let plain = |waiting: f64| Load {
            compute: time * (1.0 - waiting),
            wait: time * waiting,
            spread,
            ..Load::default()
        };
        let calling = |share: f64, limit: f64, crowding| Load {
            compute: time * 0.005,
            wait: time * (0.995 - share),
            dependency: Some(Dependency {
                time: time * share,
                limit: limit as usize,
                crowding,
            }),
            ..plain(0.0)
        };
        match self {
            Self::Computing => plain(0.0),
            Self::Waiting(percent) => plain(f64::from(percent) / 100.0),
            Self::Limited => calling(0.995, between(random, 3.0, 100.0), 0.0),
            Self::Crowded => calling(0.995, between(random, 4.0, 60.0), between(random, 0.3, 1.0)),
            Self::Lock => calling(between(random, 0.1, 0.9), 1.0, 0.05 * random.f64()),
            Self::Mixture => Load {
                spread: between(random, 1.0, 1.6),
                ..plain(1.0 - between(random, 0.05, 0.5))
            },
        }
    }
}

/// How many seeds each case gets. `POOLWORKS_SEEDS` gives more.
fn seeds() -> u64 {
    std::env::var("POOLWORKS_SEEDS").map_or(4, |count| count.parse().unwrap())
}

/// Calls `case` with a new pool on each kind of machine, for each seed.
fn on_all_machines(case: impl FnMut(&mut Simulation, &mut Rng)) {
    with_seeds(seeds(), case);
}

fn with_seeds(seeds: u64, mut case: impl FnMut(&mut Simulation, &mut Rng)) {
    let mut random = Rng::with_seed(0x512E);
    for _ in 0..seeds {
        for cpus in [2, 8, 64] {
            for gives_cpu_times in [true, false] {
                let machine = Machine {
                    cpus,
                    gives_cpu_times,
                    has_quota: false,
                };
                let max = if cpus == 64 { 1024 } else { 256 };
                case(
                    &mut Simulation::new(machine, max, random.u64(..)),
                    &mut random,
                );
            }
        }
    }
}

/// How a pool did over some time.
#[derive(Clone, Copy, Debug)]
struct Outcome {
    /// Its throughput, as a share of the best fixed size's.
    rate: f64,
    threads: f64,
    /// The smallest size that reaches 95% of the best throughput.
    enough: f64,
    /// The largest size over the smallest, not counting one thread.
    swing: f64,
}

impl Outcome {
    fn of(pool: &Simulation, load: &Load, from: f64, to: f64) -> Self {
        let (best, enough) = load.best(pool.machine.cpus, pool.controller.bounds.max);
        let sizes = pool.during(from, to).map(|moment| moment.size as f64);
        Self {
            rate: pool.rate(load, from, to) / best,
            threads: pool.mean(from, to, |moment| moment.size as f64),
            enough: enough as f64,
            swing: (sizes.clone().fold(0.0, f64::max) - 1.0) / sizes.fold(f64::MAX, f64::min),
        }
    }

    fn is_good(&self) -> bool {
        self.rate >= 0.9 && self.threads <= 2.0 * self.enough + 2.0
    }
}

/// Many outcomes. Noise makes any search go astray now and then, so they are judged together.
#[derive(Default)]
struct Outcomes(Vec<Outcome>);

impl Outcomes {
    fn median(&self, figure: impl Fn(&Outcome) -> f64) -> f64 {
        let mut figures = Vec::from_iter(self.0.iter().map(figure));
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    }

    #[track_caller]
    fn assert_share(&self, share: f64, what: &str, holds: impl Fn(&Outcome) -> bool) {
        let (misses, runs) = (
            Vec::from_iter(self.0.iter().filter(|it| !holds(it))),
            self.0.len(),
        );
        println!("{what}: {} of {runs}", runs - misses.len());
        let allowed = ((1.0 - share) * runs as f64).ceil() as usize;
        assert!(
            misses.len() <= allowed,
            "{what}, of {runs} runs: {:.2?}",
            &misses[..misses.len().min(8)]
        );
    }

    #[track_caller]
    fn assert_typically_near_the_best(&self) {
        let (rate, threads) = (
            self.median(|it| it.rate),
            self.median(|it| it.threads / it.enough),
        );
        println!("median: {rate:.3} of the throughput with {threads:.2} of the threads");
        assert!(rate >= 0.97 && threads <= 1.25, "{rate} with {threads}");
    }
}

/// A load of tasks from 0.1 to 10 ms, which take the same time or random ones.
fn ordinary(kind: Kind, random: &mut Rng) -> Load {
    let (time, spread) = (between(random, 1e-4, 0.01), f64::from(random.u8(..2)));
    kind.load(random, time, spread)
}

fn largest(pool: &Simulation, from: f64, to: f64) -> usize {
    pool.during(from, to)
        .map(|moment| moment.size)
        .max()
        .unwrap()
}

#[test]
fn a_new_pool_finds_its_size_for_each_kind_of_load() {
    let mut all = Outcomes::default();
    for kind in KINDS {
        println!("{kind:?}");
        let (mut early, mut late) = (Outcomes::default(), Outcomes::default());
        on_all_machines(|pool, random| {
            let load = ordinary(kind, random);
            pool.run(load, 6.0);
            early.0.push(Outcome::of(pool, &load, 1.0, 2.0));
            late.0.push(Outcome::of(pool, &load, 5.0, 6.0));
        });
        assert!(early.median(|it| it.rate) >= 0.97);
        late.assert_typically_near_the_best();
        late.assert_share(0.92, "good after 5 s", Outcome::is_good);
        all.0.append(&mut late.0);
    }
    all.assert_share(0.98, "good after 5 s", Outcome::is_good);
}

#[test]
fn a_pool_follows_a_change_of_load_and_then_holds_still() {
    let (mut soon, mut later) = (Outcomes::default(), Outcomes::default());
    for kind in KINDS {
        on_all_machines(|pool, random| {
            let before = ordinary(KINDS[random.usize(..KINDS.len())], random);
            pool.run(before, between(random, 2.0, 4.0));
            let (load, size) = (ordinary(kind, random), pool.controller.size());
            // A pool can neither measure nor shrink faster than the tasks that it has begun can end.
            let turn = size as f64 / load.rate(size, pool.machine.cpus);
            let due = pool.now + (5.0 * turn).max(5.0);
            if turn < 10.0 {
                pool.run(load, due + 5.0 - pool.now);
                soon.0.push(Outcome::of(pool, &load, due, due + 1.0));
                later.0.push(Outcome::of(pool, &load, due + 1.0, due + 5.0));
            }
        });
    }
    soon.assert_typically_near_the_best();
    soon.assert_share(0.96, "good after 5 s", Outcome::is_good);
    later.assert_share(0.97, "still good", Outcome::is_good);
    later.assert_share(0.9, "steady", |it| it.swing <= 2.0);
    assert!(later.median(|it| it.swing) <= 1.35);
}

#[test]
fn a_dependency_that_gains_capacity_is_noticed_though_no_task_got_quicker() {
    let mut outcomes = Outcomes::default();
    on_all_machines(|pool, random| {
        let mut load = ordinary(Kind::Limited, random);
        pool.run(load, 10.0);
        load.dependency.as_mut().unwrap().limit *= 2;
        pool.run(load, 6.0);
        outcomes.0.push(Outcome::of(pool, &load, 15.0, 16.0));
    });
    outcomes.assert_share(0.96, "good", Outcome::is_good);
}

#[test]
fn other_work_is_noticed_at_once_though_its_tasks_take_as_long() {
    let mut outcomes = Outcomes::default();
    on_all_machines(|pool, random| {
        if !pool.machine.gives_cpu_times {
            return;
        }
        let time = between(random, 1e-3, 5e-3);
        let limited = Load {
            dependency: Some(Dependency {
                time: 0.99 * time,
                limit: 5 * pool.machine.cpus,
                crowding: 0.0,
            }),
            compute: 0.01 * time,
            ..Load::default()
        };
        pool.run(limited, between(random, 6.0, 9.0));
        let (load, start) = (Kind::Waiting(90).load(random, time, 0.0), pool.now);
        pool.run(load, 2.0);
        (outcomes.0).push(Outcome::of(pool, &load, start + 1.0, start + 2.0));
    });
    outcomes.assert_share(0.85, "good after 1 s", Outcome::is_good);
}

#[test]
fn tasks_of_microseconds_and_of_seconds_get_their_size_too() {
    for (low, high, spread) in [
        (1e-6, 1e-4, 1.0),
        (0.02, 0.2, 0.0),
        (0.5, 3.0, 0.0),
        (0.5, 3.0, 1.0),
    ] {
        let mut outcomes = Outcomes::default();
        // The slowest tasks come close to the bound, so fewer runs would leave the verdict to chance.
        with_seeds(seeds().max(16), |pool, random| {
            let kind = [Kind::Waiting(90), Kind::Waiting(99), Kind::Limited][random.usize(..3)];
            let time = between(random, low, high);
            let (load, cpus) = (kind.load(random, time, spread), pool.machine.cpus);
            // Each measurement lasts for a few tasks, and crowding at the first size slows them.
            let due = (100.0 * time + 20.0 * (cpus + 20) as f64 / load.best(cpus, 256).0).max(5.0);
            pool.run(load, 1.2 * due);
            outcomes.0.push(Outcome::of(pool, &load, due, 1.2 * due));
        });
        outcomes.assert_share(0.85, &format!("from {low} s"), Outcome::is_good);
        assert!(outcomes.median(|it| it.rate) >= 0.97);
    }
}

#[test]
fn changes_give_the_reason_that_fits() {
    use ResizeReason::*;
    let machine = Machine {
        cpus: 2,
        gives_cpu_times: true,
        has_quota: false,
    };
    let (mut pool, random) = (Simulation::new(machine, 256, 1), &mut Rng::with_seed(1));
    let waiting = Kind::Waiting(99).load(random, 0.01, 0.0);
    let dependency = Some(Dependency {
        time: 0.01,
        limit: 10,
        crowding: 0.0,
    });
    let mut assert_causes = |load, seconds, expected: &[ResizeReason]| {
        let start = pool.now;
        pool.run(load, seconds);
        let reasons = Vec::from_iter(pool.during(start, pool.now).filter_map(|it| it.reason));
        assert!(
            expected.iter().all(|it| reasons.contains(it)),
            "{expected:?}: {reasons:?}"
        );
    };
    assert_causes(
        Load {
            wait: 0.0,
            dependency,
            ..waiting
        },
        5.0,
        &[Backlog, NoGain, Trial, TooFew],
    );
    assert_causes(
        Load {
            needs: usize::MAX,
            ..waiting
        },
        1.0,
        &[Stalled],
    );
    assert_causes(waiting, 8.0, &[Backlog]);
    assert_causes(Kind::Computing.load(random, 1e-4, 0.0), 3.0, &[CpuBound]);
    assert_causes(waiting, 8.0, &[Backlog]);
    assert_causes(
        Load {
            dependency,
            ..waiting
        },
        3.0,
        &[Slowdown],
    );
    assert_causes(steady(0.1, random), 5.0, &[LightLoad]);
}

#[test]
fn long_computations_are_no_stall() {
    on_all_machines(|pool, random| {
        if pool.machine.gives_cpu_times {
            let time = between(random, 0.1, 4.0);
            pool.run(Kind::Computing.load(random, time, 0.0), 20.0);
            assert!(largest(pool, 0.0, 20.0) <= pool.machine.cpus * 9 / 8 + 2);
        }
    });
}

#[test]
fn submitters_that_wait_for_their_results_count_as_demand() {
    let mut outcomes = Outcomes::default();
    on_all_machines(|pool, random| {
        for kind in [Kind::Waiting(99), Kind::Limited] {
            let mut load = ordinary(kind, random);
            load.arrivals = Arrivals::Clients(between(random, 3.0, 200.0) as usize);
            pool.run(load, 6.0);
            let (from, to) = (pool.now - 1.0, pool.now);
            let threads = pool.mean(from, to, |moment| moment.busy as f64);
            // Up to its first size, a pool has a thread for each task that would otherwise wait.
            if threads > pool.machine.cpus as f64 || kind != Kind::Limited {
                outcomes.0.push(Outcome {
                    threads,
                    ..Outcome::of(pool, &load, from, to)
                });
            }
        }
    });
    outcomes.assert_share(0.96, "good", Outcome::is_good);
}

/// Tasks that mostly wait, and come at random, so that `threads` are busy on average.
fn steady(threads: f64, random: &mut Rng) -> Load {
    let (time, spread) = (between(random, 0.004, 0.03), f64::from(random.u8(..2)));
    let load = Kind::Waiting(99).load(random, time, spread);
    Load {
        arrivals: Arrivals::Rate(threads / (load.wait + load.compute)),
        ..load
    }
}

#[test]
fn a_light_load_causes_no_growth() {
    on_all_machines(|pool, random| {
        let cpus = pool.machine.cpus;
        pool.run(
            steady(cpus as f64 * between(random, 0.05, 0.4), random),
            5.0,
        );
        assert_eq!(largest(pool, 0.0, 5.0), cpus);
    });
}

#[test]
fn a_steady_load_gets_the_threads_that_keep_up_with_it_and_loses_them_when_it_eases() {
    on_all_machines(|pool, random| {
        let cpus = pool.machine.cpus;
        let needed = cpus as f64 * between(random, 1.2, 6.0);
        pool.run(steady(needed, random), 8.0);
        let queued = pool.mean(5.0, 8.0, |moment| moment.queued as f64);
        let size = pool.mean(5.0, 8.0, |moment| moment.size as f64);
        assert!(
            queued < 3.0 * needed + 10.0 && size < 3.0 * needed + 8.0,
            "{queued} {size} {needed}"
        );
        pool.run(steady(0.1, random), 6.0);
        assert!(largest(pool, 13.0, 14.0) <= cpus + 2);
    });
}

#[test]
fn bursts_get_threads_and_keep_them_between() {
    on_all_machines(|pool, random| {
        let (time, gap) = (between(random, 0.002, 0.02), between(random, 0.3, 1.5));
        // At its first size, the pool would be busy for half of the time.
        let tasks = (0.5 * gap / time) as usize * pool.machine.cpus;
        let spread = f64::from(random.u8(..2));
        let load = Kind::Waiting(99).load(random, time, spread);
        pool.run(
            Load {
                arrivals: Arrivals::Bursts(tasks.max(60), gap),
                ..load
            },
            12.0,
        );
        let waiting = pool.mean(6.0, 12.0, |moment| f64::from(moment.queued > 0));
        assert!(waiting < 0.25, "{waiting} {time} {gap} {tasks}");
    });
}

#[test]
fn bursts_do_not_swamp_a_saturated_dependency() {
    let mut outcomes = Outcomes::default();
    on_all_machines(|pool, random| {
        let (load, gap) = (ordinary(Kind::Limited, random), between(random, 0.5, 1.5));
        let tasks = (0.6 * gap * load.best(pool.machine.cpus, 256).0) as usize;
        pool.run(
            Load {
                arrivals: Arrivals::Bursts(tasks, gap),
                ..load
            },
            12.0,
        );
        outcomes.0.push(Outcome::of(pool, &load, 9.0, 12.0));
    });
    outcomes.assert_share(0.9, "good", Outcome::is_good);
}

#[test]
fn a_dependency_that_stops_answering_causes_slow_growth_which_is_undone_afterwards() {
    let mut outcomes = Outcomes::default();
    on_all_machines(|pool, random| {
        let load = ordinary(Kind::Limited, random);
        if random.bool() {
            pool.run(load, between(random, 2.0, 4.0));
        }
        let (start, size) = (pool.now, pool.controller.size());
        pool.run(
            Load {
                needs: usize::MAX,
                ..load
            },
            5.0,
        );
        let before = size.max(largest(pool, start - 1.0, start + 0.02));
        assert!(largest(pool, start, start + 1.0) <= before + 12);
        assert!((size + 10..=before + 30).contains(&pool.controller.size()));
        pool.run(load, 6.0);
        outcomes
            .0
            .push(Outcome::of(pool, &load, pool.now - 1.0, pool.now));
    });
    outcomes.assert_share(0.96, "good again", Outcome::is_good);
}

#[test]
fn tasks_that_wait_for_queued_ones_get_through_and_keep_getting_through() {
    on_all_machines(|pool, random| {
        let needs = pool.machine.cpus + random.usize(1..30);
        let load = Load {
            needs,
            ..ordinary(Kind::Limited, random)
        };
        pool.run(load, 15.0);
        let stuck = pool.mean(8.0, 15.0, |moment| f64::from(moment.size < needs));
        assert!(stuck < 0.3, "{stuck}");
    });
}

#[test]
fn tasks_that_poll_for_queued_ones_get_through_in_the_end() {
    let mut controller = Controller::new(Bounds {
        min: 1,
        max: 100,
        cpus: 2,
    });
    for _ in 0..3000 {
        let (busy, elapsed) = (controller.size(), 0.02);
        let (all, on_cpu) = (busy as f64 * elapsed, 2.0 * elapsed);
        let times = Some(Times {
            span: elapsed,
            busy: all,
            on_cpu,
            run_queue: all - on_cpu,
        });
        controller.observe(&Sample {
            elapsed,
            busy,
            waiting: 1,
            times,
            ..Sample::default()
        });
    }
    assert_eq!(controller.size(), 5);
}

#[test]
fn a_trial_waits_for_threads_that_are_slow_to_start() {
    let mut controller = Controller::new(Bounds {
        min: 1,
        max: 100,
        cpus: 2,
    });
    let (mut busy, mut starting_for) = (2, 0);
    for _ in 0..1000 {
        // New threads take a second, and each thread ends a task in every sample.
        starting_for = if busy < controller.size() {
            starting_for + 1
        } else {
            0
        };
        if starting_for == 100 || busy > controller.size() {
            busy = controller.size();
        }
        controller.observe(&Sample {
            elapsed: 0.01,
            completed: busy as u64,
            busy,
            waiting: 1000,
            ..Sample::default()
        });
    }
    assert!(busy >= 80, "{busy}");
}

#[test]
fn waiting_for_cpus_that_other_processes_have_is_no_reason_to_grow() {
    on_all_machines(|pool, random| {
        let cpus = pool.machine.cpus;
        for (kind, formula) in [(Kind::Computing, cpus), (Kind::Waiting(50), 2 * cpus)] {
            if pool.machine.gives_cpu_times {
                // More threads would take a larger share, so throughput alone would say to grow.
                let rivals = cpus * random.usize(1..5);
                pool.run(
                    Load {
                        rivals,
                        ..ordinary(kind, random)
                    },
                    8.0,
                );
                let size = pool.mean(pool.now - 5.0, pool.now, |moment| moment.size as f64);
                assert!(size <= 1.3 * formula as f64 + 2.0, "{size} for {formula}");
                assert!(size >= 0.8 * cpus as f64, "{size}");
            }
        }
    });
}

#[test]
fn a_cpu_quota_is_no_reason_to_grow() {
    let mut outcomes = Outcomes::default();
    for kind in [Kind::Computing, Kind::Waiting(50), Kind::Waiting(90)] {
        on_all_machines(|pool, random| {
            if pool.machine.gives_cpu_times {
                pool.machine.has_quota = true;
                let time = between(random, 1e-4, 0.005);
                let load = kind.load(random, time, 0.0);
                pool.run(load, 8.0);
                outcomes.0.push(Outcome::of(pool, &load, 5.0, 8.0));
            }
        });
    }
    outcomes.assert_share(0.96, "good", Outcome::is_good);
}

#[test]
fn a_pool_at_rest_is_soon_left_alone() {
    on_all_machines(|pool, random| {
        let load = ordinary(KINDS[random.usize(..4)], random);
        pool.run(load, between(random, 0.05, 3.0));
        pool.run(
            Load {
                arrivals: Arrivals::Rate(0.0),
                ..load
            },
            0.5,
        );
        assert!(!matches!(pool.controller.next_look(), NextLook::After(_)));
    });
}

/// Whatever the samples, even such as no pool could give.
#[test]
fn the_size_stays_within_bounds_and_each_change_has_a_reason() {
    let mut random = Rng::with_seed(7);
    for _ in 0..25 * seeds() {
        let mut bounds = Bounds {
            min: 1,
            max: usize::MAX,
            cpus: random.usize(1..100),
        };
        let (mut controller, mut scale) = (Controller::new(bounds), 1);
        for _ in 0..1000 {
            if random.u32(..200) == 0 {
                bounds.min = random.usize(1..20);
                bounds.max = bounds.min + random.usize(..300);
                controller.rebound(bounds, controller.size().clamp(bounds.min, bounds.max));
            }
            if random.u32(..50) == 0 {
                scale = 1 << random.u32(..20);
            }
            let (before, mut twin) = (controller.size(), controller.clone());
            let mut time = || [0.0, 0.003, 0.02, 0.02, 1.0][random.usize(..5)];
            let times = Times {
                span: time(),
                busy: 50.0 * time(),
                on_cpu: time(),
                run_queue: time(),
            };
            let sample = Sample {
                elapsed: time(),
                completed: random.u64(..scale),
                busy: [before, before, before, before + 1, random.usize(..=before)]
                    [random.usize(..5)],
                waiting: random.usize(..1000),
                overflowed: random.u32(..20) == 0,
                times: (scale % 3 == 1).then_some(times),
            };
            let reason = controller.observe(&sample);
            assert!((bounds.min..=bounds.max).contains(&controller.size()));
            assert_eq!(reason.is_some(), controller.size() != before);
            assert_eq!(
                (twin.observe(&sample), twin.size()),
                (reason, controller.size())
            );
            if let NextLook::After(seconds) = controller.next_look() {
                assert!((0.001..1.0).contains(&seconds));
            }
        }
    }
}

fn controller_on(cpus: usize) -> Controller {
    Controller::new(Bounds {
        min: 1,
        max: 200,
        cpus,
    })
}

/// Shows `sample` at each timed look for up to `seconds`. Says whether the controller then sleeps.
fn falls_asleep(controller: &mut Controller, sample: Sample, seconds: f64) -> bool {
    let mut now = 0.0;
    while let NextLook::After(elapsed) = controller.next_look() {
        if now > seconds {
            return false;
        }
        controller.observe(&Sample { elapsed, ..sample });
        now += elapsed;
    }
    true
}

/// A burst of tasks that wait for 10 ms, which ends while a size of 16 or more is on trial.
fn in_mid_search(cpus: usize) -> Controller {
    let mut controller = controller_on(cpus);
    for _ in 0..1000 {
        let busy = controller.size();
        if controller.is_searching() && busy >= 16 {
            return controller;
        }
        let completed = busy as u64;
        controller.observe(&Sample {
            elapsed: 0.01,
            completed,
            busy,
            waiting: 1000,
            ..Sample::default()
        });
    }
    panic!("it did not grow");
}

#[test]
fn an_overflow_after_an_outage_is_soon_forgotten() {
    let mut controller = controller_on(2);
    controller.rebound(controller.bounds, 200);
    let stuck = Sample {
        elapsed: 0.02,
        busy: 200,
        waiting: 100,
        overflowed: true,
        ..Sample::default()
    };
    (0..3000).for_each(|_| _ = controller.observe(&stuck));
    controller.observe(&Sample {
        completed: 1,
        ..stuck
    });
    controller.observe(&stuck);
    controller.observe(&Sample {
        elapsed: 0.02,
        completed: 299,
        ..Sample::default()
    });
    assert!(falls_asleep(&mut controller, Sample::default(), 6.0));
}

#[test]
fn tasks_that_stay_blocked_after_a_burst_are_not_watched_for_ever() {
    for (cpus, busy) in [(1, 2), (2, 2), (2, 5), (2, 14), (8, 2)] {
        let mut controller = in_mid_search(cpus);
        let blocked = Sample {
            busy,
            ..Sample::default()
        };
        assert!(falls_asleep(&mut controller, blocked, 4.5), "{cpus} {busy}");
        assert!(!controller.is_searching());
        assert!((busy..=cpus.max(2 * busy)).contains(&controller.size()));

        // A task that comes now and then costs one more look.
        for _ in 0..20 {
            controller.observe(&Sample {
                elapsed: 0.3,
                completed: 1,
                ..blocked
            });
            assert!(falls_asleep(&mut controller, blocked, 0.0));
        }
    }
}

#[test]
fn a_trickle_on_one_cpu_is_not_watched_for_ever() {
    let mut controller = in_mid_search(1);
    let trickle = Sample {
        busy: 1,
        completed: 1,
        ..Sample::default()
    };
    assert!(falls_asleep(&mut controller, trickle, 6.5));
    assert_eq!(
        (controller.size(), controller.next_look()),
        (1, NextLook::OnBacklog)
    );
}

#[test]
fn a_load_that_stops_ends_the_trial_and_only_a_prompt_burst_takes_it_up() {
    let mut controller = in_mid_search(2);
    let on_trial = controller.size();
    assert!(falls_asleep(&mut controller, Sample::default(), 0.5));
    let best = controller.size();
    assert!(!controller.is_searching() && (3..on_trial).contains(&best));

    let burst_after = |elapsed| {
        let mut controller = controller.clone();
        let reason = controller.observe(&Sample {
            elapsed,
            busy: best,
            waiting: 1000,
            ..Sample::default()
        });
        (controller.size(), controller.is_searching(), reason)
    };
    assert_eq!(
        burst_after(0.5),
        (on_trial, true, Some(ResizeReason::Trial))
    );
    assert_eq!(burst_after(60.0), (2, false, Some(ResizeReason::LightLoad)));
}
