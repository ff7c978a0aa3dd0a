//! Instants are microseconds since 1970, as in a TIMESTAMP column.

use chrono::{DateTime, SecondsFormat, Utc};

pub type Micros = i64;

/// Passed in wherever time matters, so that tests can move it.
pub trait Clock: Send + Sync {
    fn now(&self) -> Micros;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Micros {
        Utc::now().timestamp_micros()
    }
}

/// Spark keeps watermarks and batch times in whole milliseconds.
pub fn floor_to_millis(time: Micros) -> Micros {
    time.saturating_sub(time.rem_euclid(1000))
}

/// As Spark's progress writes an instant: `2026-03-01T12:00:00.000Z`.
pub fn iso(time: Micros) -> String {
    DateTime::from_timestamp_micros(time)
        .map_or_else(|| format!("{time} µs"), |time| time.to_rfc3339_opts(SecondsFormat::Millis, true))
}
