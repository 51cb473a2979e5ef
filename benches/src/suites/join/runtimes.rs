//! The libraries that offer a two-way join.

use std::num::NonZeroUsize;

use poolworks::{ExecutorService, ForkJoinPool};

use crate::harness::{Batch, POOLWORKS, SEQUENTIAL, Sample};

/// What a library needs handed down through the recursion. For most that is `()`, which is passed
/// by value and so costs nothing.
pub type Context<'a, 's, R> = <R as Lend<'a, 's>>::Context;

/// Declares a [`Context`]. The defaulted parameter implies `'s: 'a`, which a generic associated
/// type cannot yet do under `for<'a, 's>`.
pub trait Lend<'a, 's, Implied = &'a &'s ()> {
    type Context;
}

/// A fork-join pool.
pub trait Runtime: for<'a, 's> Lend<'a, 's> + Sync + Sized + 'static {
    const NAME: &'static str;

    /// A pool in which `threads` threads compute.
    fn new(threads: usize) -> Self;

    /// Runs `root` in the pool, from outside.
    fn invoke<R: Send>(&self, root: impl FnOnce(Context<'_, '_, Self>) -> R + Send) -> R;

    /// Runs both; `first` first, unless `second` is stolen.
    fn join<A: Send, B: Send>(
        context: Context<'_, '_, Self>,
        first: impl FnOnce(Context<'_, '_, Self>) -> A + Send,
        second: impl FnOnce(Context<'_, '_, Self>) -> B + Send,
    ) -> (A, B);

    /// The pool's own counts of what it has done so far.
    fn events(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// Starts a pool and returns a sampler that adds the pool's events to what `time` measures.
pub fn sampler<R: Runtime, T: FnMut(&R, &mut Batch) -> Sample>(
    threads: usize,
    mut time: T,
) -> impl FnMut() -> Sample + use<R, T> {
    let (pool, mut batch) = (R::new(threads), Batch::default());
    move || {
        let (before, runs_before) = (pool.events(), batch.total());
        let mut sample = time(&pool, &mut batch);
        let runs = (batch.total() - runs_before) as f64;
        for ((name, after), (_, before)) in pool.events().into_iter().zip(before) {
            sample.events.push((name, (after - before) as f64 / runs));
        }
        sample
    }
}

pub type Poolworks = ForkJoinPool;

impl Lend<'_, '_> for Poolworks {
    type Context = ();
}

impl Runtime for Poolworks {
    const NAME: &'static str = POOLWORKS;

    fn new(threads: usize) -> Self {
        ForkJoinPool::new(threads)
    }

    fn invoke<R: Send>(&self, root: impl FnOnce(()) -> R + Send) -> R {
        ForkJoinPool::invoke(self, || root(()))
    }

    #[inline(always)]
    fn join<A: Send, B: Send>(
        (): (),
        first: impl FnOnce(()) -> A + Send,
        second: impl FnOnce(()) -> B + Send,
    ) -> (A, B) {
        poolworks::join(|| first(()), || second(()))
    }

    fn events(&self) -> Vec<(&'static str, u64)> {
        let stats = self.stats();
        vec![
            ("steals", stats.steals),
            ("forced", stats.forced_steals),
            ("barriers", stats.barriers),
            ("wake-ups", stats.wakeups),
        ]
    }
}

pub struct Sequential;

impl Lend<'_, '_> for Sequential {
    type Context = ();
}

impl Runtime for Sequential {
    const NAME: &'static str = SEQUENTIAL;

    fn new(_: usize) -> Self {
        Self
    }

    fn invoke<R: Send>(&self, root: impl FnOnce(()) -> R + Send) -> R {
        root(())
    }

    #[inline(always)]
    fn join<A: Send, B: Send>(
        (): (),
        first: impl FnOnce(()) -> A + Send,
        second: impl FnOnce(()) -> B + Send,
    ) -> (A, B) {
        (first(()), second(()))
    }
}

pub type Rayon = rayon::ThreadPool;

impl Lend<'_, '_> for Rayon {
    type Context = ();
}

impl Runtime for Rayon {
    const NAME: &'static str = "rayon";

    fn new(threads: usize) -> Self {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
        builder.build().expect("rayon starts")
    }

    fn invoke<R: Send>(&self, root: impl FnOnce(()) -> R + Send) -> R {
        self.install(|| root(()))
    }

    #[inline(always)]
    fn join<A: Send, B: Send>(
        (): (),
        first: impl FnOnce(()) -> A + Send,
        second: impl FnOnce(()) -> B + Send,
    ) -> (A, B) {
        rayon::join(|| first(()), || second(()))
    }
}

pub type Chili = chili::ThreadPool;

impl<'a, 's> Lend<'a, 's> for Chili {
    type Context = &'a mut chili::Scope<'s>;
}

impl Runtime for Chili {
    const NAME: &'static str = "chili";

    fn new(threads: usize) -> Self {
        // The count includes the caller, which computes too.
        Self::with_config(chili::Config {
            thread_count: NonZeroUsize::new(threads),
            ..chili::Config::default()
        })
    }

    fn invoke<R: Send>(&self, root: impl FnOnce(Context<'_, '_, Self>) -> R + Send) -> R {
        root(&mut self.scope())
    }

    #[inline(always)]
    fn join<A: Send, B: Send>(
        scope: Context<'_, '_, Self>,
        first: impl FnOnce(Context<'_, '_, Self>) -> A + Send,
        second: impl FnOnce(Context<'_, '_, Self>) -> B + Send,
    ) -> (A, B) {
        // chili runs its second closure first.
        let (b, a) = scope.join(second, first);
        (a, b)
    }
}
