//! Bodies of equal mass, each pulled by all the others.

use std::array;

use super::{Loops, Program};

type Vector = [f64; 3];

pub struct Bodies {
    positions: Vec<Vector>,
    steps: usize,
}

impl Bodies {
    pub fn new(bodies: usize, steps: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(11);
        let positions = (0..bodies)
            .map(|_| array::from_fn(|_| random.f64()))
            .collect();
        Self { positions, steps }
    }
}

impl Program for Bodies {
    type Output = Vec<Vector>;

    fn run<L: Loops>(&self) -> Vec<Vector> {
        const TICK: f64 = 1e-3;
        let mut positions = self.positions.clone();
        let mut velocities = vec![[0.0; 3]; positions.len()];
        for _ in 0..self.steps {
            let pulls = L::map(&positions, |body| pull(body, &positions));
            for ((position, velocity), pull) in positions.iter_mut().zip(&mut velocities).zip(pulls)
            {
                for axis in 0..3 {
                    velocity[axis] += pull[axis] * TICK;
                    position[axis] += velocity[axis] * TICK;
                }
            }
        }
        positions
    }
}

fn pull(body: &Vector, all: &[Vector]) -> Vector {
    const SOFTENING: f64 = 1e-3;
    all.iter().fold([0.0; 3], |sum, other| {
        let apart: Vector = array::from_fn(|axis| other[axis] - body[axis]);
        let square = apart.iter().map(|d| d * d).sum::<f64>() + SOFTENING;
        let strength = 1.0 / (square * square.sqrt());
        array::from_fn(|axis| sum[axis] + apart[axis] * strength)
    })
}
