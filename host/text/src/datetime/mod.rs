//! Dates and times on the proleptic Gregorian calendar.
//!
//! A date is days since 1970. A "local" time is microseconds since 1970 on some zone's clocks,
//! which is also what a TIMESTAMP_NTZ holds.

mod civil;
mod iso;
mod pattern;
#[cfg(test)]
mod tests;

pub use civil::{
    Civil, DAY, HOUR, MINUTE, SECOND, civil_from_days, day_of_year, days_from_civil, days_in_month,
    is_leap_year, iso_weekday,
};
pub(crate) use iso::parse_without_zone;
pub use iso::{
    parse_date, parse_timestamp, parse_timestamp_ntz, write_date, write_iso, write_iso_local, write_timestamp,
};
pub use pattern::Pattern;
