//! The one routine that shares out the items of every loop over a [`Source`](super::Source).
//!
//! A thread cuts its piece in two, offers the right part to thieves and goes into the left, until the
//! piece is small enough to run as a *batch*. If nobody took the right part, the thread goes on into
//! it. So each thread works from left to right through a *strand* of consecutive items, with one result
//! and one scratch state, and only a steal starts another strand. [`Pace`] says how large a batch is.

use std::mem;
use std::ops::{ControlFlow, Range};

use poolworks_core::sync::Timestamp;

use super::ending::{Ending, Skip, Stopped};
use super::forecast::Forecast;
use super::pace::{Pace, Plan};
use super::source::Piece;
use crate::base::RecursiveTask;
use crate::free::{Offered, offer, participate};
use crate::participant::Participant;
use crate::steal::Origin;

/// Runs all the items of `piece` in parallel, and returns their result or the earliest break.
///
/// `run` adds a batch to the result of the items before it, and may keep state of its own in a `W`.
/// `append` adds a stolen strand's result likewise. A default `O` is the result of no items.
#[inline]
pub(super) fn drive<P: Piece, W: Default, O: Default + Send, B: Send>(
    origin: Origin,
    piece: P,
    skip: Skip,
    run: impl Fn(&mut W, &mut O, P) -> ControlFlow<B> + Sync,
    append: impl Fn(&mut O, O) -> ControlFlow<B> + Sync,
) -> Result<O, B> {
    if piece.count() == 0 {
        return Ok(O::default());
    }
    participate(origin, || {
        let (me, count) = (
            Participant::current().expect("a loop runs in a pool"),
            piece.count(),
        );
        let mut pace = Pace::of_caller(me, Forecast::of(origin), count);
        let shared = Loop {
            run: &run,
            append: &append,
            plan: pace.plan,
            ending: Ending::new(skip),
        };
        let output = shared.strand(0, piece, &mut pace);
        pace.finish();
        shared.ending.conclude(output)
    })
}

/// The part of a loop that its strands share. Aligned, to keep it off the cache lines that the
/// caller writes while it works.
#[repr(align(128))]
struct Loop<'a, P, W, O, B> {
    /// Behind a pointer, so that the items' code is compiled apart from the recursion.
    run: &'a (dyn Fn(&mut W, &mut O, P) -> ControlFlow<B> + Sync),
    append: &'a (dyn Fn(&mut O, O) -> ControlFlow<B> + Sync),
    plan: Plan,
    ending: Ending<B>,
}

struct Strand<'a, W, O> {
    pace: &'a mut Pace,
    /// The positions in the loop that the strand began with.
    positions: Range<u64>,
    scratch: W,
    output: O,
}

impl<P: Piece, W: Default, O: Default + Send, B: Send> Loop<'_, P, W, O, B> {
    /// Runs a piece, whose first item is at `start` in the loop, as a new strand.
    fn strand(&self, start: u64, piece: P, pace: &mut Pace) -> Result<O, Stopped> {
        // Destructors can panic too.
        self.ending.catch(|| {
            let mut strand = Strand {
                pace,
                positions: start..start + piece.count(),
                scratch: W::default(),
                output: O::default(),
            };
            self.walk(&mut strand, start, piece)?;
            // First, since a value that is being returned is leaked if a destructor panics.
            drop(strand.scratch);
            Ok(strand.output)
        })
    }

    fn walk(
        &self,
        strand: &mut Strand<'_, W, O>,
        mut start: u64,
        mut piece: P,
    ) -> Result<(), Stopped> {
        loop {
            let count = piece.count();
            let margin = (start - strand.positions.start).min(strand.positions.end - start - count);
            let batch_size = strand.pace.batch_size(margin);
            if count <= batch_size {
                self.batch(strand, start, piece)?;
                strand.pace.advance(start + count - strand.positions.start);
                return Ok(());
            }
            let left_count = strand.pace.cut(count, batch_size);
            let (left, right) = piece.cut(left_count);
            let right = Offer {
                shared: self,
                start: start + left_count,
                piece: right,
            };
            let at_once = strand.pace.is_eager && mem::take(&mut strand.pace.is_eager);
            let (left, right) = offer(right, at_once, || {
                if at_once {
                    strand.pace.restart_clock();
                }
                self.walk(strand, start, left)
            });
            left?;
            match right {
                Offered::Unstolen(right) => (start, piece) = (right.start, right.piece),
                Offered::Stolen(output) => {
                    return self.take_over(strand, start + left_count, output?);
                }
            }
        }
    }

    #[inline]
    fn batch(&self, strand: &mut Strand<'_, W, O>, start: u64, piece: P) -> Result<(), Stopped> {
        let run = || (self.run)(&mut strand.scratch, &mut strand.output, piece);
        self.ending.run(start, run)
    }

    /// Appends the result of a stolen strand.
    #[cold]
    #[inline(never)]
    fn take_over(
        &self,
        strand: &mut Strand<'_, W, O>,
        start: u64,
        (next, work): (Box<O>, f32),
    ) -> Result<(), Stopped> {
        strand.pace.add_stolen_work(work);
        let append = || (self.append)(&mut strand.output, *next);
        self.ending.run(start, append)
    }
}

/// The right part of a piece, while it can be stolen.
struct Offer<'a, P, W, O, B> {
    shared: &'a Loop<'a, P, W, O, B>,
    start: u64,
    piece: P,
}

impl<P: Piece, W: Default, O: Default + Send, B: Send> RecursiveTask for Offer<'_, P, W, O, B> {
    /// The result and the nanoseconds of work. Boxed, or every level of the recursion would have room
    /// for an accumulator of any size.
    type Output = Result<(Box<O>, f32), Stopped>;

    fn compute(self) -> Self::Output {
        let shared = self.shared;
        let mut pace = Pace::of_thief(shared.plan, self.piece.count());
        let output = shared.strand(self.start, self.piece, &mut pace)?;
        Ok((Box::new(output), pace.work(Timestamp::now())))
    }
}
