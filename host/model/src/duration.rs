//! Lengths of time as Spark spells them: `10 minutes`, `1 hour 30 minutes`, `500ms`.

use std::time::Duration;

use crate::{Error, Result};

const SECOND: u64 = 1_000_000;
const DAY: u64 = 86_400 * SECOND;
const UNITS: &[(&[&str], u64)] = &[
    (&["year", "years"], 372 * DAY),
    // Spark counts 31 days to a month wherever a fixed length is needed.
    (&["month", "months"], 31 * DAY),
    (&["week", "weeks", "w"], 7 * DAY),
    (&["day", "days", "d"], DAY),
    (&["hour", "hours", "h"], 3600 * SECOND),
    (&["minute", "minutes", "min", "m"], 60 * SECOND),
    (&["second", "seconds", "sec", "s"], SECOND),
    (&["millisecond", "milliseconds", "ms"], 1000),
    (&["microsecond", "microseconds", "us"], 1),
];
const LONGEST: f64 = 1e18;

pub fn parse(text: &str) -> Result<Duration> {
    micros(text).map(Duration::from_micros).ok_or_else(|| {
        Error::invalid(format!(
            "`{text}` is not a length of time; write a number that is not negative and a unit, \
             such as `10 seconds` or `1 hour 30 minutes`"
        ))
    })
}

fn micros(text: &str) -> Option<u64> {
    let lower = text.trim().to_lowercase();
    let mut rest = lower.strip_prefix("interval").unwrap_or(&lower).trim_start();
    let mut total = None;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let after = after.trim_start();
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let (_, size) = UNITS.iter().find(|(names, _)| names.contains(&unit))?;
        *total.get_or_insert(0.0) += number.parse::<f64>().ok()? * *size as f64;
        rest = after.trim_start();
    }
    total.filter(|total| *total <= LONGEST).map(|total: f64| total.round() as u64)
}

/// The inverse of [`parse`], in the largest unit that fits exactly.
pub fn describe(length: Duration) -> String {
    let micros = length.as_micros() as u64;
    let fits = UNITS[3..].iter().find(|(_, size)| micros >= *size && micros.is_multiple_of(*size));
    match fits {
        Some((names, size)) => format!("{} {}", micros / size, names[usize::from(micros != *size)]),
        None => "0 seconds".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sparks_spellings() {
        for (text, millis) in [("10 seconds", 10_000), ("INTERVAL 1 hour 30 min", 5_400_000), ("1.5s", 1500)]
        {
            assert_eq!(parse(text).unwrap(), Duration::from_millis(millis));
        }
        assert_eq!(describe(parse("90 minutes").unwrap()), "90 minutes");
    }

    #[test]
    fn refuses_what_is_not_a_length() {
        for text in ["", "10", "-1 second", "ten minutes", "1 fortnight", "99999999999 years"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
