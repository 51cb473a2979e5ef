//! Propagating `tracing`'s current span and dispatcher.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Id, Span, dispatcher};

use super::{Entered, InContext};

/// A span keeps its parent open. So where each task opens a span and submits the next from there,
/// the chain is cut after this many, and the next task starts outside any span.
const MOST_GENERATIONS: u8 = 8;

/// A timer that is due later than this, like a periodic one, would hold its span open for too long.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

thread_local! {
    /// The id of the span that the running work was given, and its generation.
    static INHERITED: Cell<(u64, u8)> = const { Cell::new((0, 0)) };
}

/// The process's dispatcher, once it has been seen. `tracing` cannot be asked for it on a thread that
/// has one of its own.
static GLOBAL: OnceLock<Dispatch> = OnceLock::new();

#[inline]
pub(super) fn is_in_use() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

#[derive(Clone, Default)]
pub(super) struct Captured {
    span: Option<Span>,
    /// How many tasks in a row have each passed on a span of their own.
    generation: u8,
    /// The thread's own dispatcher, if it had one.
    dispatch: Option<Dispatch>,
}

impl Captured {
    /// `delay` is that of a task. Forked work has none, and ends before its forker does.
    pub fn take(delay: Option<Duration>) -> Self {
        if !is_in_use() {
            return Self::default();
        }
        let (span, (inherited, generation)) = (Span::current(), INHERITED.get());
        let is_new = delay.is_some() && span.id().is_some_and(|id| id.into_u64() != inherited);
        let generation = generation + u8::from(is_new);
        let is_carried = !span.is_none()
            && generation <= MOST_GENERATIONS
            && delay.is_none_or(|delay| delay <= LONGEST_DELAY);
        Self {
            span: is_carried.then_some(span),
            generation: if is_carried { generation } else { 0 },
            dispatch: own_dispatch(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.span.is_none() && self.dispatch.is_none()
    }

    pub fn enter<'a>(&self, work: InContext<'a>) -> Entered<'a> {
        let _outer_spans = ExitedSpans::exit_all();
        let global = || GLOBAL.get().cloned().unwrap_or_else(Dispatch::none);
        let wanted = (self.dispatch.clone()).or_else(|| own_dispatch().map(|_| global()));
        let _dispatch = wanted.as_ref().map(dispatcher::set_default);
        let _span = self.span.as_ref().map(Span::enter);
        let id = self.span.as_ref().and_then(Span::id);
        let outer = INHERITED.replace((id.as_ref().map_or(0, Id::into_u64), self.generation));
        let done = work.run();
        INHERITED.set(outer);
        done
    }
}

impl Drop for Captured {
    /// A registry lets go of a closed span's parent through the thread's dispatcher.
    fn drop(&mut self) {
        if let (Some(span), Some(dispatch)) = (self.span.take(), &self.dispatch) {
            dispatcher::with_default(dispatch, || drop(span));
        }
    }
}

/// The calling thread's dispatcher, unless that is the process's.
fn own_dispatch() -> Option<Dispatch> {
    dispatcher::get_default(|dispatch| {
        if !is_global(dispatch) {
            return Some(dispatch.clone());
        }
        if GLOBAL.get().is_none() && !dispatch.is::<NoSubscriber>() {
            GLOBAL.get_or_init(|| dispatch.clone());
        }
        None
    })
}

/// Only `Debug` tells. Should its text change, every task would set its dispatcher: slower, but right.
fn is_global(dispatch: &Dispatch) -> bool {
    struct FirstWord(Option<bool>);
    impl Write for FirstWord {
        fn write_str(&mut self, word: &str) -> fmt::Result {
            self.0.get_or_insert(word == "Dispatch::Global");
            Err(fmt::Error)
        }
    }
    let mut first = FirstWord(None);
    let _ = write!(first, "{dispatch:?}");
    first.0 == Some(true)
}

/// The spans that the thread was in, the innermost first. Dropping this enters them again.
struct ExitedSpans(Vec<Span>);

impl ExitedSpans {
    /// Bounds the work for a subscriber whose current span never changes.
    const MOST: usize = 1024;

    fn exit_all() -> Self {
        let current = || Some(Span::current()).filter(|span| !span.is_none());
        let exit = |span: &Span| _ = span.with_subscriber(|(id, dispatch)| dispatch.exit(id));
        let spans = std::iter::from_fn(current).take(Self::MOST);
        Self(spans.inspect(exit).collect())
    }
}

impl Drop for ExitedSpans {
    fn drop(&mut self) {
        for span in self.0.iter().rev() {
            span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
        }
    }
}
