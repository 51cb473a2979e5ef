//! k-means. The coordinates are whole numbers, so their sums are exact in any order.

use std::array;

use super::{Loops, Program};

const CLUSTERS: usize = 8;

type Point = [f32; 4];

pub struct Clusters {
    points: Vec<Point>,
    rounds: usize,
}

impl Clusters {
    pub fn new(points: usize, rounds: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(13);
        let points = (0..points)
            .map(|_| array::from_fn(|_| random.u8(..).into()))
            .collect();
        Self { points, rounds }
    }
}

/// The points that are nearest to one centre.
#[derive(Clone, Copy, Default)]
struct Members {
    count: f64,
    sum: [f64; 4],
}

impl Members {
    fn add(&mut self, count: f64, sum: [f64; 4]) {
        self.count += count;
        self.sum = array::from_fn(|axis| self.sum[axis] + sum[axis]);
    }
}

impl Program for Clusters {
    type Output = Vec<Point>;

    fn run<L: Loops>(&self) -> Vec<Point> {
        let mut centres = self.points[..CLUSTERS].to_vec();
        for _ in 0..self.rounds {
            let clusters = L::fold(
                &self.points,
                || vec![Members::default(); CLUSTERS],
                |mut clusters, point| {
                    clusters[nearest(point, &centres)].add(1.0, point.map(f64::from));
                    clusters
                },
                |mut clusters, others| {
                    for (members, more) in clusters.iter_mut().zip(others) {
                        members.add(more.count, more.sum);
                    }
                    clusters
                },
            );
            for (centre, members) in centres.iter_mut().zip(clusters) {
                if members.count > 0.0 {
                    *centre = members.sum.map(|sum| (sum / members.count) as f32);
                }
            }
        }
        centres
    }
}

/// Never inlined, so that everybody runs the same code.
#[inline(never)]
fn nearest(point: &Point, centres: &[Point]) -> usize {
    let mut best = (0, f32::INFINITY);
    for (index, centre) in centres.iter().enumerate() {
        let square = point
            .iter()
            .zip(centre)
            .map(|(a, b)| (a - b) * (a - b))
            .sum();
        if square < best.1 {
            best = (index, square);
        }
    }
    best.0
}
