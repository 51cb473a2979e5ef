//! Random histories, on a pool and on a plain list that says what should happen.

use std::ops::ControlFlow;

use poolworks::prelude::*;

use crate::support::*;

/// A pending task in the model. Times are milliseconds, and ids rise in order of submission.
#[derive(Clone, Copy)]
struct Pending {
    id: usize,
    due: u64,
    period: u64,
    fixed_rate: bool,
    runs_left: u32,
}

struct Model {
    policy: MissedTicks,
    now: u64,
    pending: Vec<Pending>,
}

impl Model {
    /// Runs what is due, and returns the ids in order.
    fn run(&mut self) -> Vec<usize> {
        let mut ran = Vec::new();
        self.pending.sort_by_key(|task| (task.due, task.id));
        // A task that is still due after its run goes behind the others.
        while let Some(first) = self.pending.iter().position(|task| task.due <= self.now) {
            self.pending[first..].rotate_left(1);
            let task = self.pending.last_mut().unwrap();
            ran.push(task.id);
            task.runs_left -= 1;
            task.due += task.period;
            match self.policy {
                _ if !task.fixed_rate => task.due = self.now + task.period,
                MissedTicks::Delay if task.due < self.now => task.due = self.now + task.period,
                MissedTicks::Skip => {
                    while task.due < self.now {
                        task.due += task.period
                    }
                }
                _ => {}
            }
            self.pending.retain(|task| task.runs_left > 0);
        }
        ran
    }

    fn cancel(&mut self, id: usize) -> bool {
        let index = self.pending.iter().position(|task| task.id == id);
        index.map(|index| self.pending.remove(index)).is_some()
    }
}

/// Sets a random task on both, and returns what cancels it on the pool.
fn set(
    rig: &Rig,
    model: &mut Model,
    log: &Log<usize>,
    id: usize,
    random: &mut fastrand::Rng,
) -> Box<dyn Fn() -> bool> {
    let (delay, period) = (random.u64(..40), random.u64(1..10));
    let (periodic, fixed_rate) = (random.u8(..3) == 0, random.bool());
    let mut runs_left = if periodic { random.u32(1..12) } else { 1 };
    model.pending.push(Pending {
        id,
        due: model.now + delay,
        period,
        fixed_rate,
        runs_left,
    });
    let mut record = log.task(id);
    if !periodic {
        let timer = rig.pool.schedule(ms(delay), record).unwrap();
        return match random.u8(..3) {
            0 => Box::new(move || timer.cancel()),
            1 => Box::new(move || !timer.is_finished() && timer.cancel()),
            _ => {
                let canceller = timer.canceller();
                Box::new(move || canceller.cancel())
            }
        };
    }
    let task = move || {
        record();
        runs_left -= 1;
        if runs_left > 0 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let ticker = match fixed_rate {
        true => rig.pool.schedule_at_fixed_rate(ms(delay), ms(period), task),
        false => rig
            .pool
            .schedule_with_fixed_delay(ms(delay), ms(period), task),
    }
    .unwrap();
    Box::new(move || ticker.cancel())
}

#[test]
fn a_pool_does_what_the_model_does() {
    watchdog(|| {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let policy =
                [MissedTicks::CatchUp, MissedTicks::Skip, MissedTicks::Delay][seed as usize % 3];
            let size = random.usize(1..4);
            let (rig, log) = (
                Rig::with(|builder| builder.size(size).missed_ticks(policy)),
                Log::new(),
            );
            let mut model = Model {
                policy,
                now: 0,
                pending: Vec::new(),
            };
            let mut cancellers = Vec::new();
            for step in 0..300 {
                let mut jump = 0;
                match random.u8(..10) {
                    0..5 => {
                        cancellers.push(set(&rig, &mut model, &log, cancellers.len(), &mut random))
                    }
                    5..7 if !cancellers.is_empty() => {
                        let id =
                            random.usize(cancellers.len().saturating_sub(12)..cancellers.len());
                        assert_eq!(
                            cancellers[id](),
                            model.cancel(id),
                            "seed {seed}, step {step}"
                        );
                    }
                    7 if size > 1 => rig.pool.set_size(random.usize(1..5)).unwrap(),
                    _ => jump = random.u64(..15),
                }
                model.now += jump;
                rig.jump(ms(jump));
                let (mut ran, mut expected) = (log.take(), model.run());
                if size > 1 {
                    ran.sort();
                    expected.sort();
                }
                assert_eq!(
                    (ran, rig.pool.stats().queued),
                    (expected, model.pending.len()),
                    "seed {seed}, step {step}"
                );
            }
        }
    });
}
