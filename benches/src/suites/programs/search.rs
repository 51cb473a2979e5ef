//! Breadth-first search, with a loop over each level.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Loops, Program};

const UNREACHED: u32 = u32::MAX;

pub struct Search {
    neighbours: Vec<[u32; 8]>,
}

impl Search {
    pub fn new(nodes: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(17);
        let neighbours = (0..nodes)
            .map(|_| [(); 8].map(|()| random.u32(..nodes)))
            .collect();
        Self { neighbours }
    }
}

impl Program for Search {
    /// Each node's distance from the first.
    type Output = Vec<u32>;

    fn run<L: Loops>(&self) -> Vec<u32> {
        // Relaxed: a distance is written once, and the end of each loop orders the levels.
        let distances: Vec<_> = self
            .neighbours
            .iter()
            .map(|_| AtomicU32::new(UNREACHED))
            .collect();
        distances[0].store(0, Relaxed);
        let (mut level, mut distance) = (vec![0], 0);
        while !level.is_empty() {
            distance += 1;
            let claim = |&node: &u32| {
                let slot = &distances[node as usize];
                slot.load(Relaxed) == UNREACHED
                    && slot
                        .compare_exchange(UNREACHED, distance, Relaxed, Relaxed)
                        .is_ok()
            };
            level = L::fold(
                &level,
                Vec::new,
                |mut next, &node| {
                    next.extend(self.neighbours[node as usize].into_iter().filter(claim));
                    next
                },
                |mut next, mut more| {
                    next.append(&mut more);
                    next
                },
            );
        }
        distances.into_iter().map(AtomicU32::into_inner).collect()
    }
}
