//! Cron expressions in a time zone. croner reads and matches the fields, and jiff knows the zones.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use croner::JobType;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::{AmbiguousOffset, TimeZone};

/// A cron expression in a time zone, for
/// [`schedule_cron`](crate::ScheduledThreadPoolExecutor::schedule_cron). Clones are cheap.
///
/// The fields are minute, hour, day of the month, month and day of the week, with an optional field
/// for the second before them. `@hourly`, `@daily`, `@weekly`, `@monthly` and `@yearly` work too.
///
/// Daylight saving is handled as in Vixie cron. An expression with no `*` or `/` in its second,
/// minute or hour names *fixed times*: one that the clocks skip runs as the skipped hour ends, and
/// one that they repeat runs the first time only. Any other expression runs whenever the local time
/// matches, so `*/15 * * * *` stays 15 minutes apart.
///
/// ```
/// # use poolworks_executors::{Cron, CronError};
/// use poolworks::prelude::*;
/// use std::time::{Duration, UNIX_EPOCH};
///
/// let mornings = Cron::new("0 9 * * MON-FRI", "Europe/Berlin")?;
/// let eight_utc = UNIX_EPOCH + Duration::from_secs(8 * 3600);
/// assert_eq!(mornings.next_after(UNIX_EPOCH), Some(eight_utc));
/// # Ok::<(), CronError>(())
/// ```
#[derive(Clone)]
pub struct Cron {
    pattern: Arc<croner::Cron>,
    zone: TimeZone,
}

/// Why an expression and a time zone make no [`Cron`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct CronError(Kind);

#[derive(Clone, Debug, thiserror::Error)]
enum Kind {
    #[error("bad cron expression {0:?}: {1}")]
    Expression(String, String),
    #[error("bad time zone {0:?}: {1}")]
    Zone(String, String),
}

impl CronError {
    /// Whether the fault is in the time zone, and not in the expression.
    pub fn is_time_zone(&self) -> bool {
        matches!(self.0, Kind::Zone(..))
    }
}

impl Cron {
    /// Reads `expression`, and looks up `zone`, which is `UTC` or an IANA name such as
    /// `America/New_York`, in the system's time zone database, or a built-in copy if it has none.
    ///
    /// # Errors
    ///
    /// If the expression is malformed or matches no date, or the zone is not found.
    pub fn new(expression: &str, zone: &str) -> Result<Self, CronError> {
        let bad = |cause| CronError(Kind::Expression(expression.into(), cause));
        let pattern = parse(expression).map_err(|error| bad(explain(expression, error)))?;
        let found = TimeZone::get(zone).map_err(|error| error.to_string());
        let found = found.and_then(|found| match found.is_unknown() {
            true => Err("it stands for a zone that is not known".into()),
            false => Ok(found),
        });
        let cron = Self {
            pattern: Arc::new(pattern),
            zone: found.map_err(|cause| CronError(Kind::Zone(zone.into(), cause)))?,
        };
        match cron.next_after(SystemTime::UNIX_EPOCH) {
            Some(_) => Ok(cron),
            None => Err(bad("no date matches it".into())),
        }
    }

    /// The first time after `time` at which a task with this schedule is due, unless that is beyond
    /// the year 5000.
    pub fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        let after = jiff::Timestamp::try_from(time).ok()?;
        if !self.has_fixed_times() {
            let zoned = after.to_zoned_datetime(self.zone.clone());
            let next = self.pattern.find_next_occurrence(&zoned, false).ok()?;
            return next.timestamp().try_into().ok();
        }
        // Given the zone, croner would drop a skipped time if the gap ends on a day that does not
        // match, as Saturday 23:30 does in Greenland. So it gets local times only.
        let mut local = self.zone.to_datetime(after);
        loop {
            local = self.pattern.find_next_occurrence(&local, false).ok()?;
            let candidates = self.zone.to_ambiguous_timestamp(local);
            let mut next = candidates.earlier().ok()?;
            if let AmbiguousOffset::Gap { .. } = candidates.offset() {
                next = self.zone.following(next).next()?.timestamp();
            }
            if next > after {
                return next.try_into().ok();
            }
        }
    }

    fn has_fixed_times(&self) -> bool {
        self.pattern.determine_job_type() == JobType::FixedTime
    }

    /// How far the clock may be set back before a task starts again from the new time, and so may
    /// repeat a run. These are the limits of Vixie cron, which counts in minutes.
    pub(super) fn step_tolerance(&self) -> Duration {
        Duration::from_secs(if self.has_fixed_times() { 3 * 3600 } else { 60 })
    }
}

fn parse(expression: &str) -> Result<croner::Cron, croner::errors::CronError> {
    let parser = CronParser::builder().year(Year::Disallowed);
    (parser.fixed_time_rule(FixedTimeRule::NoWildcard).build()).parse(expression)
}

/// croner's errors do not say which field is at fault, so this tries each field alone.
fn explain(expression: &str, error: croner::errors::CronError) -> String {
    const FIELDS: [&str; 6] = [
        "second (0-59)",
        "minute (0-59)",
        "hour (0-23)",
        "day of the month (1-31)",
        "month (1-12 or JAN-DEC)",
        "day of the week (0-7 or SUN-SAT)",
    ];
    let fields = Vec::from_iter(expression.split_whitespace());
    if !matches!(fields.len(), 5 | 6) && !expression.trim_start().starts_with('@') {
        return format!(
            "it needs 5 fields, or 6 with seconds, and has {}",
            fields.len()
        );
    }
    let blame = |(field, index): (&str, usize)| {
        let mut alone = ["*"; 6];
        alone[index] = field;
        let error = parse(&alone.join(" ")).err()?;
        Some(format!("{field:?} is no {}: {error}", FIELDS[index]))
    };
    match fields.len() {
        count @ (5 | 6) => fields.into_iter().zip(6 - count..).find_map(blame),
        _ => Some("use @hourly, @daily, @weekly, @monthly or @yearly, alone".into()),
    }
    .unwrap_or_else(|| error.to_string())
}

impl fmt::Debug for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (expression, zone) = (self.pattern.as_str(), self.zone.iana_name().unwrap_or("?"));
        f.debug_tuple("Cron")
            .field(&expression)
            .field(&zone)
            .finish()
    }
}
