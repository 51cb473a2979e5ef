//! The `tracing` feature. Each test has a dispatcher of its own, which its tasks must get too.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use poolworks::prelude::*;
use poolworks_testkit::{Tally, Token, eventually, watchdog};
use tracing::span::{Attributes, Id};
use tracing::{Span, Subscriber, info_span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::{caller_runs, on_worker};

struct CountOpenSpans(Tally);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for CountOpenSpans {
    fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let span = context.span(id).unwrap();
        span.extensions_mut().insert::<Token>(self.0.token());
    }
}

/// Runs `test` with a subscriber, and gives it the number of open spans.
pub fn traced(test: fn(Tally)) {
    watchdog(move || {
        let open = Tally::new();
        let subscriber = tracing_subscriber::registry().with(CountOpenSpans(open.clone()));
        tracing::subscriber::with_default(subscriber, || test(open));
    });
}

pub fn span() -> Option<&'static str> {
    Span::current().metadata().map(|span| span.name())
}

#[test]
fn a_task_gets_its_submitters_span_and_dispatcher() {
    traced(|open| {
        let pool = Executors::new_fixed_thread_pool(1);
        assert_eq!(
            info_span!("request").in_scope(|| on_worker(&pool, span)),
            Some("request")
        );
        assert_eq!(on_worker(&pool, span), None);
        assert_eq!(
            on_worker(&pool, || info_span!("own").in_scope(span)),
            Some("own")
        );
        assert_eq!(open.get(), 0);
    });
}

#[test]
fn a_task_on_top_of_another_sees_only_its_own_span() {
    traced(|_| {
        let pool = Executors::new_fixed_thread_pool(1);
        let inside = pool.handle();
        let seen = on_worker(&pool, move || {
            let without = inside.submit(span).unwrap();
            let _outer = info_span!("outer").entered();
            let in_outer = inside.submit(span).unwrap();
            let _inner = info_span!("inner").entered();
            [without.join().unwrap(), in_outer.join().unwrap(), span()]
        });
        assert_eq!(seen, [None, Some("outer"), Some("inner")]);

        let (pool, gate) = caller_runs();
        assert_eq!(
            info_span!("caller").in_scope(|| on_worker(&pool, span)),
            Some("caller")
        );
        gate.open();
    });
}

#[test]
fn a_chain_of_resubmissions_lets_its_ancestors_spans_close() {
    fn poll(pool: ScheduledThreadPoolHandle, left: u32, open: Tally, report: Sender<usize>) {
        let _span = info_span!("poll").entered();
        report.send(open.get()).unwrap();
        let again = pool.clone();
        let next = move || poll(again, left - 1, open, report);
        match left {
            0 => {}
            1..500 => pool.execute(next).unwrap(),
            _ => drop(pool.schedule(Duration::from_nanos(1), next).unwrap()),
        }
    }
    traced(|open| {
        let (pool, (report, counts)) = (Executors::new_scheduled_thread_pool(1), channel());
        poll(pool.handle(), 1000, open, report);
        let counts = Vec::from_iter(counts);
        assert_eq!(counts.len(), 1001);
        assert!(counts.iter().all(|&open| open < 20), "{counts:?}");
    });
}

#[test]
fn a_chain_that_opens_no_spans_stays_in_its_first() {
    fn last_span(pool: ThreadPoolHandle, left: u32) -> Option<&'static str> {
        match left {
            0 => span(),
            _ => on_worker(&pool.clone(), move || last_span(pool, left - 1)),
        }
    }
    traced(|_| {
        let (pool, _request) = (
            Executors::new_fixed_thread_pool(2),
            info_span!("request").entered(),
        );
        assert_eq!(last_span(pool.handle(), 50), Some("request"));
    });
}

#[test]
fn only_a_timer_that_is_due_soon_holds_its_submitters_span() {
    traced(|open| {
        let (pool, hour) = (
            Executors::new_scheduled_thread_pool(1),
            Duration::from_secs(3600),
        );
        let (tell, told) = channel();
        let tick = move || {
            tell.send((span(), info_span!("tick").in_scope(span)))
                .unwrap()
        };
        let soon = info_span!("request").in_scope(|| {
            drop(pool.schedule(hour, || ()).unwrap());
            drop(
                pool.schedule_at_fixed_rate(Duration::ZERO, hour, tick)
                    .unwrap(),
            );
            pool.schedule(Duration::from_millis(1), span).unwrap()
        });
        assert_eq!(soon.join().unwrap(), Some("request"));
        assert_eq!(told.recv().unwrap(), (None, Some("tick")));
        eventually("the span closes", || open.get() == 0);
    });
}

#[test]
fn stolen_work_is_in_its_forkers_span() {
    traced(|open| {
        let pool = ForkJoinPool::new(2);
        let halves = || crate::forks::stolen(span);
        let inner = || (halves(), info_span!("step").in_scope(halves));
        let seen = info_span!("request").in_scope(|| pool.invoke(inner));
        assert_eq!(seen.0, (Some("request"), Some("request")));
        assert_eq!(seen.1, (Some("step"), Some("step")));
        assert_eq!(pool.invoke(halves), (None, None));
        eventually("the spans close", || open.get() == 0);
    });
}
