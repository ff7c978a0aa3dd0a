//! Time zones as Spark names them: a region such as `Europe/Paris`, or an offset such as `+05:30`.

use std::{fmt, str::FromStr};

use chrono::{DateTime, FixedOffset, Offset, TimeZone};
use chrono_tz::Tz;

use crate::{Error, Result, suggest, time::Micros};

const SECOND: Micros = 1_000_000;
const DAY: Micros = 86_400 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i32),
    Region(Tz),
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Seconds east of Greenwich at an instant.
    pub fn offset_at(self, instant: Micros) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => DateTime::from_timestamp_micros(instant)
                .map_or(0, |utc| region.offset_from_utc_datetime(&utc.naive_utc()).fix().local_minus_utc()),
        }
    }

    /// What this zone's clocks show at an instant, as microseconds since 1970 on those clocks.
    pub fn to_local(self, instant: Micros) -> Micros {
        instant.saturating_add(Micros::from(self.offset_at(instant)) * SECOND)
    }

    /// The instant at which the clocks show `local`. As in Java, a repeated time takes its first
    /// occurrence, and a skipped time moves forward by the length of the gap.
    pub fn to_instant(self, local: Micros) -> Micros {
        let under = |near: Micros| local.saturating_sub(Micros::from(self.offset_at(near)) * SECOND);
        let before = under(local.saturating_sub(DAY));
        if self.to_local(before) == local {
            return before;
        }
        let after = under(local.saturating_add(DAY));
        if self.to_local(after) == local { after } else { before }
    }
}

const SHORT_IDS: &[(&str, Tz)] = &[
    ("PST", Tz::America__Los_Angeles),
    ("CST", Tz::America__Chicago),
    ("AST", Tz::America__Anchorage),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("CTT", Tz::Asia__Shanghai),
    ("ECT", Tz::Europe__Paris),
    ("AET", Tz::Australia__Sydney),
];

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        if name == "Z" || (offset.is_empty() && !name.is_empty()) {
            return Ok(Self::UTC);
        }
        let short = || SHORT_IDS.iter().find(|(id, _)| *id == name).map(|(_, region)| *region);
        let region = || name.parse().ok().or_else(short).map(Self::Region);
        parse_offset(offset).map(Self::Fixed).or_else(region).ok_or_else(|| {
            let near = suggest::closest(name, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()));
            let example = near.unwrap_or("Europe/Paris");
            Error::invalid(format!(
                "unknown time zone `{name}`; give a region such as `{example}` or an offset such as `+05:30`"
            ))
        })
    }
}

fn parse_offset(text: &str) -> Option<i32> {
    let sign = [('+', 1), ('-', -1)].iter().find(|(mark, _)| text.starts_with(*mark))?.1;
    let digits = &text[1..];
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let parts: Vec<&str> = match digits.len() {
        4 | 6 if !digits.contains(':') => (0..digits.len()).step_by(2).map(|i| &digits[i..i + 2]).collect(),
        _ => digits.split(':').collect(),
    };
    let numbers: Vec<i32> =
        parts.iter().map(|part| part.parse().ok().filter(|n| *n < 60)).collect::<Option<_>>()?;
    let seconds = numbers.iter().zip([3600, 60, 1]).map(|(number, unit)| number * unit).sum::<i32>();
    (numbers.len() <= 3 && seconds <= 18 * 3600).then_some(sign * seconds)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Region(region) => f.write_str(region.name()),
            Self::Fixed(seconds) => match FixedOffset::east_opt(*seconds).filter(|_| *seconds != 0) {
                Some(offset) => offset.fmt(f),
                None => f.write_str("UTC"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Micros {
        text.parse::<chrono::NaiveDateTime>().unwrap().and_utc().timestamp_micros()
    }

    #[test]
    fn gaps_move_forward_and_overlaps_take_the_first() {
        let paris: Zone = "Europe/Paris".parse().unwrap();
        assert_eq!(paris.to_instant(at("2026-03-29T02:30:00")), at("2026-03-29T01:30:00"));
        assert_eq!(paris.to_instant(at("2026-03-29T12:00:00")), at("2026-03-29T10:00:00"));
        assert_eq!(paris.to_instant(at("2026-10-25T02:30:00")), at("2026-10-25T00:30:00"));
    }

    #[test]
    fn offsets_have_several_spellings() {
        for name in ["+05:30", "+0530", "GMT+5:30"] {
            assert_eq!(name.parse::<Zone>().unwrap(), Zone::Fixed(19_800));
        }
        assert!("Europe/Pariss".parse::<Zone>().unwrap_err().message.contains("`Europe/Paris`"));
    }
}
