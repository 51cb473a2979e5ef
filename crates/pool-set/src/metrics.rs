//! Prometheus metrics, under the names that Micrometer gives to Java's executors.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use poolworks_core::sync::Mutex;
use poolworks_core::{ExecutorHandle, ExecutorService, Histogram, Stats};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::PoolSetHandle;
use crate::usage::{Times, Usage};

/// The metrics of any number of pools and sets, read afresh at each scrape.
///
/// It is a prometheus-client [`Collector`]. Register one in a registry, since a second would repeat
/// the metrics' names; its clones share their list, so pools can still be added afterwards.
#[derive(Clone, Debug, Default)]
pub struct PoolMetrics(Arc<Mutex<Vec<Source>>>);

#[derive(Debug)]
enum Source {
    Pool(ExecutorHandle, Mutex<Usage>),
    Set(PoolSetHandle),
}

impl PoolMetrics {
    /// Metrics of no pool yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pool of any kind. Its histograms need `measure(true)` on its builder.
    pub fn add_pool(&self, pool: &impl ExecutorService) -> &Self {
        self.0.lock().push(Source::Pool(
            pool.executor_handle(),
            Mutex::new(Usage::new()),
        ));
        self
    }

    /// Adds whichever pools `set` has at the time of a scrape.
    pub fn add_set(&self, set: &PoolSetHandle) -> &Self {
        self.0.lock().push(Source::Set(set.clone()));
        self
    }

    /// The metrics in Prometheus's text format, version 0.0.4.
    pub fn prometheus_text(&self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self.clone()));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }

    fn read(&self) -> Vec<Reading> {
        let mut readings = Vec::new();
        for source in self.0.lock().iter() {
            match source {
                Source::Pool(pool, usage) => readings.push(Reading::of(pool, usage)),
                Source::Set(set) => {
                    readings.extend(
                        set.snapshot()
                            .members
                            .iter()
                            .map(|member| Reading::of(&member.executor, &member.usage)),
                    );
                }
            }
        }
        // Two series with the same labels would spoil the whole scrape.
        let mut uses = HashMap::<String, usize>::new();
        for Reading { name, .. } in &mut readings {
            while let Some(count) = uses.get_mut(name) {
                *count += 1;
                *name = format!("{name}#{count}");
            }
            uses.insert(name.clone(), 1);
        }
        readings
    }
}

impl Collector for PoolMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let readings = self.read();
        for (name, help, read) in METRICS {
            let values: Vec<_> = readings
                .iter()
                .filter_map(|reading| Some((reading, read(reading)?)))
                .collect();
            let Some((_, first)) = values.first() else {
                continue;
            };
            let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
            for (reading, value) in values {
                value.encode(family.encode_family(&[("name", reading.name.as_str())])?)?;
            }
        }
        Ok(())
    }
}

/// One pool at one scrape.
struct Reading {
    name: String,
    stats: Stats,
    times: Times,
    knows_cpu: bool,
}

impl Reading {
    fn of(pool: &ExecutorHandle, usage: &Mutex<Usage>) -> Self {
        let mut usage = usage.lock();
        usage.look(&pool.worker_stats());
        Self {
            name: pool.name().to_owned(),
            stats: pool.stats(),
            times: usage.total(),
            knows_cpu: usage.knows_cpu(),
        }
    }
}

enum Value<'a> {
    Level(usize),
    Count(u64),
    Time(Duration),
    Spread(&'a Histogram),
}

impl Value<'_> {
    fn metric_type(&self) -> MetricType {
        match self {
            Self::Level(_) => MetricType::Gauge,
            Self::Count(_) | Self::Time(_) => MetricType::Counter,
            Self::Spread(_) => MetricType::Histogram,
        }
    }

    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Level(level) => encoder.encode_gauge(level),
            Self::Count(count) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
            Self::Time(time) => {
                encoder.encode_counter::<NoLabelSet, _, u64>(&time.as_secs_f64(), None)
            }
            Self::Spread(histogram) => {
                let seconds = |bound| {
                    if bound == Duration::MAX {
                        f64::INFINITY
                    } else {
                        Duration::as_secs_f64(&bound)
                    }
                };
                let buckets: Vec<_> = histogram
                    .buckets()
                    .map(|(bound, count)| (seconds(bound), count))
                    .collect();
                encoder.encode_histogram::<NoLabelSet>(
                    histogram.sum().as_secs_f64(),
                    histogram.count(),
                    &buckets,
                    None,
                )
            }
        }
    }
}

/// A name (to which a counter adds `_total`), its help, and its value if the pool has one.
type Metric = (
    &'static str,
    &'static str,
    fn(&Reading) -> Option<Value<'_>>,
);

#[rustfmt::skip]
const METRICS: &[Metric] = {
    use Value::{Count, Level, Spread, Time};
    &[
        ("executor_pool_size_threads", "Threads, busy or idle.", |r| Some(Level(r.stats.pool_size))),
        ("executor_pool_core_threads", "Threads that the pool keeps.", |r| Some(Level(r.stats.core_size))),
        ("executor_pool_max_threads", "The most threads that the pool may have.", |r| Some(Level(r.stats.max_size))),
        ("executor_active_threads", "Threads that are running a task.", |r| Some(Level(r.stats.active))),
        ("executor_queued_tasks", "Tasks that are waiting.", |r| Some(Level(r.stats.queued))),
        ("executor_queue_remaining_tasks", "Room left in a bounded queue.", |r| Some(Level(r.stats.queue_capacity?.saturating_sub(r.stats.queued)))),
        ("executor_completed_tasks", "Tasks that ended on a pool thread, and calls into a fork-join pool that ended.", |r| Some(Count(r.stats.completed))),
        ("executor_panicked_tasks", "Completed tasks that panicked.", |r| Some(Count(r.stats.panicked))),
        ("executor_rejected_tasks", "Tasks that were refused and handed back.", |r| Some(Count(r.stats.rejected))),
        ("executor_discarded_tasks", "Tasks that the rejection policy threw away.", |r| Some(Count(r.stats.discarded))),
        ("executor_caller_ran_tasks", "Tasks that the rejection policy ran on their submitter.", |r| Some(Count(r.stats.caller_ran))),
        ("executor_cancelled_tasks", "Tasks cancelled before they started.", |r| Some(Count(r.stats.cancelled))),
        ("executor_expired_tasks", "Tasks that were still queued at their deadline.", |r| Some(Count(r.stats.expired))),
        ("executor_returned_tasks", "Tasks that were handed back unstarted at shutdown.", |r| Some(Count(r.stats.returned))),
        ("executor_steals", "Pieces of forked work that moved to another thread.", |r| Some(Count(r.stats.steals))),
        ("executor_spares_refused", "Times that work waited because a fork-join pool had all its spare threads.", |r| Some(Count(r.stats.spares_refused))),
        ("executor_busy_seconds", "Thread time spent in tasks, estimated by sampling.", |r| Some(Time(r.times.busy))),
        ("executor_cpu_seconds", "Thread time spent on a CPU.", |r| r.knows_cpu.then_some(Time(r.times.cpu))),
        ("executor_cpu_wait_seconds", "Thread time spent ready to run but waiting for a CPU.", |r| r.knows_cpu.then_some(Time(r.times.ready))),
        ("executor_idle_seconds", "Time from a task's submission to its start.", |r| Some(Spread(&r.stats.queue_wait))),
        ("executor_seconds", "Time from a task's start to its end.", |r| Some(Spread(&r.stats.run_time))),
        ("executor_timer_lateness_seconds", "Time from when a timer was due to its start.", |r| (r.stats.timer_lateness.count() > 0).then_some(Spread(&r.stats.timer_lateness))),
    ]
};
