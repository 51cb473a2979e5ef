//! Timers that are reset, cancelled and named as they come due, and clocks that jump under them.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use fastrand::Rng;
use poolworks::prelude::*;

use super::{AnyPool, Count, build};

const MINUTE: Duration = Duration::from_secs(60);

/// A scheduled pool, and a small pool that half of the time runs its timers.
fn pools(
    rng: &mut Rng,
    builder: ScheduledThreadPoolBuilder,
) -> (ScheduledThreadPoolExecutor, AnyPool) {
    let (size, capacity) = (rng.usize(1..3), rng.usize(1..4));
    let host = AnyPool::bounded(rng, size, capacity, Rejection::Block);
    let builder = builder.size(rng.usize(1..4));
    let builder = if rng.bool() {
        builder.run_on(&*host)
    } else {
        builder
    };
    (build!(builder), host)
}

fn soon(rng: &mut Rng) -> Duration {
    Duration::from_micros(rng.u64(..400))
}

/// A timer runs once, and never before the time of the last reset that came in time.
pub fn resets(rng: &mut Rng) {
    let ((timers, _host), ran) = (&pools(rng, Default::default()), &Count::default());
    let debounce = |mut rng: Rng| {
        for _ in 0..10 {
            let task = ran.task();
            let timer = timers
                .schedule(60 * MINUTE, || (task(), Instant::now()).1)
                .unwrap();
            let _canceller = rng.bool().then(|| timer.canceller());
            let mut earliest = None;
            for _ in 0..rng.u8(1..20) {
                let (now, delay) = (Instant::now(), soon(&mut rng));
                earliest = timer.reset(delay).then_some(now + delay).or(earliest);
                thread::sleep(soon(&mut rng) / 4);
            }
            assert!(timer.join().unwrap() >= earliest.expect("the first reset is in time"));
        }
    };
    let ticker = timers
        .schedule_at_fixed_rate(MINUTE, MINUTE, || ())
        .unwrap();
    let callers = rng.usize(1..4);
    thread::scope(|threads| {
        for own in Vec::from_iter((0..callers).map(|_| rng.fork())) {
            threads.spawn(move || debounce(own));
        }
        for _ in 0..20 {
            assert!(ticker.reset(soon(rng)));
            thread::sleep(soon(rng));
        }
    });
    assert!(ticker.reset(Duration::ZERO) && timers.wait_idle(Duration::MAX));
    assert!((1..=21).contains(&ticker.runs()));
    assert_eq!((ran.get(), timers.stats().queued), (10 * callers, 1));
}

/// `try_cancel` says `Cancelled` exactly of the timers that never run, and disturbs no other.
pub fn cancels_in_time(rng: &mut Rng) {
    let ((timers, _host), ran) = (&pools(rng, Default::default()), Count::default());
    let mut spared = 0;
    for _ in 0..rng.u8(1..60) {
        let task = ran.task();
        let timer = timers.schedule(soon(rng) / 4, || (task(), poolworks::is_cancelled()).1);
        let timer = timer.unwrap();
        thread::sleep(soon(rng) / 4);
        match (timer.try_cancel(), timer.join()) {
            (CancelOutcome::Cancelled, outcome) => assert!(outcome.unwrap_err().is_cancelled()),
            (_, outcome) => spared += usize::from(!outcome.expect("it was left to finish")),
        }
    }
    assert_eq!(ran.get(), spared);

    let tick = || assert!(!poolworks::is_cancelled());
    let ticker = timers
        .schedule_with_fixed_delay(Duration::ZERO, MINUTE / 600_000, tick)
        .unwrap();
    thread::sleep(soon(rng));
    while ticker.try_cancel() != CancelOutcome::Cancelled {
        thread::yield_now();
    }
    let runs = ticker.runs();
    assert!(ticker.is_finished() && timers.wait_idle(Duration::MAX));
    let stats = timers.stats();
    assert_eq!((ticker.runs(), stats.queued, stats.panicked), (runs, 0, 0));
}

/// The panic handler hears of each timer under that timer's own name.
pub fn named_timers(rng: &mut Rng) {
    let right = Count::default();
    let heard = right.clone();
    let builder = ScheduledThreadPoolExecutor::builder().after_panic(AfterPanic::Stop);
    let builder = builder.panic_handler(move |panic| {
        if panic.task_name() == panic.message() {
            heard.add();
        }
    });
    let ((timers, _host), count) = (&pools(rng, builder), rng.usize(1..40));
    for name in (0..count).map(|id| format!("timer {id}")) {
        let timer = timers.timer().name(&*name);
        let fail = move || std::panic::resume_unwind(Box::new(name.clone()));
        match rng.bool() {
            true => drop(timer.schedule(Duration::ZERO, fail).unwrap()),
            false => drop(
                timer
                    .schedule_at_fixed_rate(Duration::ZERO, MINUTE, fail)
                    .unwrap(),
            ),
        }
    }
    assert!(timers.wait_idle(Duration::MAX));
    assert_eq!(right.get(), count);
}

/// However the wall clock moves, a timer has run, with its follow-up, exactly if the clock has been
/// left at its time or later.
pub fn clock_steps(rng: &mut Rng) {
    let (clock, ran) = (ManualClock::new(), Count::default());
    let (timers, host) = &pools(rng, ScheduledThreadPoolExecutor::builder().clock(&clock));
    clock.track(&**host);
    let start = clock.system_time();
    let times = Vec::from_iter((0..rng.u8(1..80)).map(|_| start + rng.u32(1..300) * MINUTE));
    for &time in &times {
        let (host, follow_up) = (host.executor_handle(), ran.task());
        (timers.schedule_at_system_time(time, move || host.execute(follow_up).unwrap())).unwrap();
    }
    let mut latest = start;
    for _ in 0..20 {
        let span = rng.u32(..60) * MINUTE;
        match rng.u8(..4) {
            0 => clock.set_system_time(clock.system_time() - span),
            1 => clock.suspend(span),
            2 => clock.advance(span),
            _ => clock.run_for(span),
        }
        clock.run_for(Duration::ZERO);
        latest = latest.max(clock.system_time());
        assert_eq!(
            ran.get(),
            times.iter().filter(|&&time| time <= latest).count()
        );
    }
}

/// A daily task runs once for each of its times, across daylight saving and small steps back.
pub fn cron_days(rng: &mut Rng) {
    const ZONES: [&str; 4] = [
        "UTC",
        "Europe/Berlin",
        "America/New_York",
        "Australia/Lord_Howe",
    ];
    let clock = ManualClock::new();
    // Some days before the clocks change in one zone or another, in 2025.
    let day = rng.choice([64, 85, 92, 274, 295, 302]).unwrap();
    clock.set_system_time(UNIX_EPOCH + (20_089 + day) * 1440 * MINUTE);
    let (timers, _host) = &pools(rng, ScheduledThreadPoolExecutor::builder().clock(&clock));
    let expression = format!("{} {} * * *", rng.u8(..60), rng.u8(1..4));
    let cron = Cron::new(&expression, rng.choice(ZONES).unwrap()).unwrap();
    let (mut start, runs) = (clock.system_time(), Arc::new(Mutex::new(Vec::new())));
    let (log, inside) = (runs.clone(), clock.clone());
    let task = move || log.lock().unwrap().push(inside.system_time());
    // The clock is years fast, and is corrected while the task is being scheduled.
    clock.set_system_time(start + 1000 * 1440 * MINUTE);
    let job = thread::scope(|scope| {
        scope.spawn(|| clock.set_system_time(start));
        timers.schedule_cron(&cron, task).unwrap()
    });
    for _ in 0..30 {
        clock.set_system_time(clock.system_time() - rng.u32(..=180) * MINUTE);
        // Until the first run, a step back brings earlier times into reach.
        if runs.lock().unwrap().is_empty() {
            start = start.min(clock.system_time());
        }
        clock.run_for(rng.u32(180..720) * MINUTE);
    }
    let times = std::iter::successors(cron.next_after(start), |&time| cron.next_after(time));
    let expected = Vec::from_iter(times.take_while(|&time| time <= clock.system_time()));
    let runs = runs.lock().unwrap();
    assert_eq!((&*runs, job.missed_ticks()), (&expected, 0), "{cron:?}");
    for pair in runs.windows(2) {
        let apart = pair[1].duration_since(pair[0]).unwrap();
        assert!(apart.abs_diff(1440 * MINUTE) <= 60 * MINUTE, "{cron:?}");
    }
}
