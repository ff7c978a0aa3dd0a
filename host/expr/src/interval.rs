//! The units of an interval, its text, and moving a time by one.

use std::fmt::Write;

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use wasmill_model::{Zone, time::Micros, types};
use wasmill_text::{
    datetime::{DAY, HOUR, MINUTE, SECOND, civil_from_days, days_from_civil, days_in_month},
    number,
};

use crate::kernel::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

const UNITS: [Unit; 6] = [Unit::Year, Unit::Month, Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];

impl Unit {
    /// In months or in microseconds.
    pub fn size(self) -> i64 {
        [12, 1, DAY, HOUR, MINUTE, SECOND][self as usize]
    }

    fn name(self) -> &'static str {
        ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"][self as usize]
    }

    /// What is written in front of this unit when a larger one comes first.
    fn separator(self) -> char {
        ['-', '-', ' ', ' ', ':', ':'][self as usize]
    }
}

/// An interval's largest and smallest unit, as in `DAY TO SECOND`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Unit, pub Unit);

impl Span {
    pub const DAYS: Self = Self(Unit::Day, Unit::Day);
    pub const DAY_TO_SECOND: Self = Self(Unit::Day, Unit::Second);
    pub const YEAR_TO_MONTH: Self = Self(Unit::Year, Unit::Month);

    /// All the units of an interval type.
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Duration(_) => Some(Self::DAY_TO_SECOND),
            other => (*other == types::YEAR_MONTH_INTERVAL).then_some(Self::YEAR_TO_MONTH),
        }
    }

    pub fn data_type(self) -> DataType {
        if self.0 < Unit::Day { types::YEAR_MONTH_INTERVAL } else { types::DAY_TIME_INTERVAL }
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    fn units(self) -> impl Iterator<Item = Unit> {
        UNITS.into_iter().filter(move |unit| (self.0..=self.1).contains(unit))
    }

    pub fn name(self) -> String {
        if self.0 == self.1 {
            self.0.name().into()
        } else {
            format!("{} TO {}", self.0.name(), self.1.name())
        }
    }

    /// As a cast to STRING: `INTERVAL '1 02' DAY TO HOUR`.
    pub(crate) fn write(self, value: i64, out: &mut String) {
        out.push_str(if value < 0 { "INTERVAL '-" } else { "INTERVAL '" });
        let mut rest = value.unsigned_abs();
        for unit in self.units() {
            out.extend((unit != self.0).then_some(unit.separator()));
            let (size, width) = (unit.size() as u64, if unit > Unit::Day { 2 } else { 1 });
            let _ = write!(out, "{:0width$}", rest / size);
            rest %= size;
        }
        if self.1 == Unit::Second && rest > 0 {
            out.push_str(format!(".{rest:06}").trim_end_matches('0'));
        }
        let _ = write!(out, "' {}", self.name());
    }

    /// Reads what [`Self::write`] writes, or just the part between the quotes.
    pub fn parse(self, text: &str) -> Option<i64> {
        let text = text.trim();
        if let [keyword, body, units] = text.split('\'').collect::<Vec<_>>()[..] {
            let keyword = keyword.trim().to_ascii_uppercase();
            let sign = signed(keyword.strip_prefix("INTERVAL")?.trim()).0;
            return units
                .trim()
                .eq_ignore_ascii_case(&self.name())
                .then(|| self.parse(body))??
                .checked_mul(sign);
        }
        let (sign, mut rest) = signed(text);
        let mut total = 0i64;
        for unit in self.units() {
            if unit != self.0 {
                rest = rest.strip_prefix(unit.separator())?;
            }
            let is_digit = |c: char| c.is_ascii_digit() || (c == '.' && unit == Unit::Second);
            let digits;
            (digits, rest) = rest.split_at(rest.find(|c| !is_digit(c)).unwrap_or(rest.len()));
            let amount = match unit {
                Unit::Second => i64::try_from(number::parse_decimal(digits, 28, 9)? / 1000).ok()?,
                _ => digits.parse::<i64>().ok()?.checked_mul(unit.size())?,
            };
            if unit != self.0 && amount >= UNITS[unit as usize - 1].size() {
                return None;
            }
            total = total.checked_add(sign * amount)?;
        }
        rest.is_empty().then_some(total)
    }
}

fn signed(text: &str) -> (i64, &str) {
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

/// The same day of a later month, or that month's last. These functions give `None` on overflow.
pub fn add_months(days: i32, months: i64) -> Option<i32> {
    let (year, month, day) = civil_from_days(days);
    let total = (i64::from(year) * 12 + i64::from(month) - 1).checked_add(months)?;
    let (year, month) = (total.div_euclid(12).try_into().ok()?, total.rem_euclid(12) as u32 + 1);
    days_from_civil(year, month, day.min(days_in_month(year, month)))
}

/// Moves an instant by months and days on the zone's calendar, and then by an exact time.
pub fn advance(instant: Micros, months: i64, days: i64, micros: Micros, zone: Zone) -> Option<Micros> {
    if months == 0 && days == 0 {
        return instant.checked_add(micros);
    }
    let local = zone.to_local(instant);
    let date = i64::from(add_months(local.div_euclid(DAY) as i32, months)?).checked_add(days)?;
    let moved = date.checked_mul(DAY)?.checked_add(local.rem_euclid(DAY))?;
    instant_near(moved, instant, zone).checked_add(micros)
}

/// The instant of a local time. One that is repeated keeps the offset that `near` has, as in Java.
pub fn instant_near(local: Micros, near: Micros, zone: Zone) -> Micros {
    let kept = local.saturating_sub(Micros::from(zone.offset_at(near)) * SECOND);
    if zone.to_local(kept) == local { kept } else { zone.to_instant(local) }
}

pub fn calendar(months: i64, days: i64, micros: Micros) -> Option<IntervalMonthDayNano> {
    Some(IntervalMonthDayNano::new(months.try_into().ok()?, days.try_into().ok()?, micros.checked_mul(1000)?))
}

/// An interval of any kind as months, days and microseconds.
pub fn parts(row: Row, argument: usize) -> (i64, i64, i64) {
    match row.data_type(argument) {
        DataType::Interval(IntervalUnit::YearMonth) => (row.int(argument), 0, 0),
        DataType::Interval(_) => {
            let length = row.readers[argument].calendar(row.index);
            (length.months.into(), length.days.into(), length.nanoseconds / 1000)
        }
        _ => (0, row.int(argument) / DAY, row.int(argument) % DAY),
    }
}
