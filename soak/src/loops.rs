//! Steps that run parallel loops and sorts.

use poolworks::par;

use crate::forks::somewhere;
use crate::job::Actor;
use crate::panics;
use crate::resources::Token;

/// A loop of a few items, each of which is a job.
pub fn map(actor: &mut Actor) {
    somewhere(actor, |actor| {
        let jobs: Vec<_> = (0..actor.rng.u8(..8)).map(|_| actor.fork()).collect();
        let ids: Vec<_> = jobs.iter().map(|job| job.record.id).collect();
        let values = par::map(jobs, |job| job.run());
        assert!(values.iter().map(Token::number).eq(ids));
    });
}

/// A loop that moves many values, and may meet an error or a panic on the way.
pub fn stop_early(actor: &mut Actor) {
    somewhere(actor, |actor| {
        let count = actor.rng.u64(1..1500);
        let (bad, panics) = (actor.rng.u64(..2 * count), actor.round.has_panics);
        let tokens: Vec<_> = (0..count).map(Token::new).collect();
        let kept = par::try_filter_map(tokens, |token| match token.number() {
            number if number == bad && panics => panics::throw("a loop"),
            number if number == bad => Err(token),
            number => Ok((number % 3 == 0).then_some(token)),
        });
        match kept {
            Ok(kept) => {
                assert!(bad >= count, "a loop lost its error");
                assert!(kept.iter().map(Token::number).eq((0..count).step_by(3)));
            }
            Err(token) => assert_eq!(token.number(), bad),
        }
    });
}

pub fn sort(actor: &mut Actor) {
    somewhere(actor, |actor| {
        let count = actor.rng.u32(..40).pow(3);
        let mut numbers: Vec<_> = (0..count).collect();
        actor.rng.shuffle(&mut numbers);
        match actor.rng.bool() {
            true => par::sort(&mut numbers),
            false => par::sort_unstable(&mut numbers),
        }
        assert_eq!(
            par::find_first(0..count, |&n| numbers[n as usize] != n),
            None
        );
    });
}
