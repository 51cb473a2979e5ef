//! Heat spreading over a square plate whose edges keep their temperature.

use std::mem;

use super::{Loops, Program};
use crate::suites::work::random_numbers;

pub struct Stencil {
    plate: Vec<f32>,
    side: usize,
    steps: usize,
}

impl Stencil {
    pub fn new(side: usize, steps: usize) -> Self {
        let numbers = random_numbers(side * side).into_iter();
        let plate = numbers.map(|n| (n % 100) as f32).collect();
        Self { plate, side, steps }
    }
}

impl Program for Stencil {
    type Output = Vec<f32>;

    fn run<L: Loops>(&self) -> Vec<f32> {
        let side = self.side;
        let (mut now, mut next) = (self.plate.clone(), self.plate.clone());
        for _ in 0..self.steps {
            L::for_each_chunk(&mut next[side..side * (side - 1)], side, |y, out| {
                relax(&now[y * side..][..3 * side], out);
            });
            mem::swap(&mut now, &mut next);
        }
        now
    }
}

/// Computes the middle one of three rows. Never inlined, so that everybody runs the same code.
#[inline(never)]
fn relax(rows: &[f32], out: &mut [f32]) {
    let side = out.len();
    let (above, row, below) = (
        &rows[..side],
        &rows[side..][..side],
        &rows[2 * side..][..side],
    );
    for x in 1..side - 1 {
        out[x] = 0.25 * (above[x] + below[x] + row[x - 1] + row[x + 1]);
    }
}
