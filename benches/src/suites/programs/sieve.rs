//! Counts primes with a sieve of Eratosthenes, in segments that fit the first cache.

use super::{Loops, Program};

const SEGMENT: usize = 16 * 1024;

pub struct Sieve {
    limit: usize,
}

impl Sieve {
    pub fn below(limit: usize) -> Self {
        Self { limit }
    }
}

impl Program for Sieve {
    type Output = usize;

    fn run<L: Loops>(&self) -> usize {
        let is_prime = |&n: &usize| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        let primes: Vec<usize> = (2..=self.limit.isqrt()).filter(is_prime).collect();
        let starts: Vec<usize> = (2..self.limit).step_by(SEGMENT).collect();
        L::fold(
            &starts,
            || 0,
            |count, &start| count + survivors(start, SEGMENT.min(self.limit - start), &primes),
            |a, b| a + b,
        )
    }
}

/// Never inlined, so that everybody runs the same code.
#[inline(never)]
fn survivors(start: usize, len: usize, primes: &[usize]) -> usize {
    let mut is_prime = vec![true; len];
    for &prime in primes {
        let first = start.next_multiple_of(prime).max(prime * prime);
        for index in (first - start..len).step_by(prime) {
            is_prime[index] = false;
        }
    }
    is_prime.into_iter().filter(|&is_prime| is_prime).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suites::loops::libraries::Sequential;

    #[test]
    fn it_counts_the_primes_across_segments() {
        assert_eq!(Sieve::below(100_000).run::<Sequential>(), 9_592);
    }
}
