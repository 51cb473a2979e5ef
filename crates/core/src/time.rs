//! Deadlines that cannot overflow (guarantee 9).

use std::time::{Duration, Instant};

/// When a wait gives up. An earlier deadline compares as less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deadline {
    /// At this instant.
    At(Instant),
    /// Never.
    Never,
}

impl Deadline {
    /// `timeout` from now, or never if the clock cannot express that.
    pub fn after(timeout: Duration) -> Self {
        Instant::now()
            .checked_add(timeout)
            .map_or(Self::Never, Self::At)
    }

    /// The time left, or `None` for never.
    pub fn remaining(self) -> Option<Duration> {
        match self {
            Self::At(instant) => Some(instant.saturating_duration_since(Instant::now())),
            Self::Never => None,
        }
    }

    /// Whether no time is left.
    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }
}
