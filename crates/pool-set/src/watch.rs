//! Follows a file.
//!
//! The file is read by its path each time and compared by content. That sees a write in place, a
//! rename, and a symlink swapped anywhere along the path, on any file system, and needs no
//! timestamps.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::read_file;
use crate::set::Omitted;
use crate::ticker::Ticker;
use crate::{PoolSetHandle, Report};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The file has settled when it has read the same this many times in a row: for a second.
const READINGS_TO_SETTLE: u32 = 5;

pub(crate) fn start(set: &PoolSetHandle, path: PathBuf) -> io::Result<Ticker> {
    let set = set.clone();
    let mut settling = Settling::new();
    Ticker::start("pool-file-watch", POLL_INTERVAL, move || {
        let Some(content) = settling.observe(read_file(&path)) else {
            return;
        };
        let outcome = content
            .and_then(|bytes| set.snapshot().config.loader.load_bytes(&bytes, &path))
            .and_then(|config| set.apply(config, Omitted::Keep));
        match outcome {
            Ok((changes, omitted)) => {
                if !changes.is_empty() {
                    set.report(&Report::Reloaded(changes));
                }
                if !omitted.is_empty() {
                    set.report(&Report::PoolsOmitted(omitted));
                }
            }
            Err(error) => set.report(&Report::ReloadFailed(error)),
        }
    })
}

/// Passes a reading on once, when it has stopped changing.
struct Settling<T> {
    latest: Option<T>,
    readings: u32,
}

impl<T: PartialEq> Settling<T> {
    fn new() -> Self {
        Self {
            latest: None,
            readings: 0,
        }
    }

    fn observe(&mut self, reading: T) -> Option<T> {
        if self.latest.as_ref() != Some(&reading) {
            (self.latest, self.readings) = (Some(reading), 1);
            return None;
        }
        self.readings = self.readings.saturating_add(1);
        (self.readings == READINGS_TO_SETTLE).then_some(reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_file_is_never_passed_on_and_a_settled_one_only_once() {
        let mut settling = Settling::new();
        let readings = [
            ["size: 2"; 4].as_slice(),
            &[""],
            &["size: 2"; 4],
            &["size: 20"; 12],
        ]
        .concat();
        let passed: Vec<_> = readings
            .into_iter()
            .filter_map(|text| settling.observe(text))
            .collect();
        assert_eq!(passed, ["size: 20"]);
    }
}
