//! Moving, truncating and subtracting dates and timestamps.

use arrow::datatypes::DataType;
use wasmill_expr::{
    Expr, Value,
    interval::{self, Span, add_months, advance, instant_near},
    kernel::{Row, ok},
};
use wasmill_model::{Error, Result, Zone, refuse, time::Micros, types};
use wasmill_text::datetime::{
    DAY, HOUR, MINUTE, SECOND, civil_from_days, days_from_civil, days_in_month, iso_weekday,
};

use super::{in_range, parts::DAY_NAMES};
use crate::{
    function::{Function, Type::*, custom, rows},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("date_add dateadd", &[Any, Any, Optional, Any], |s| match s.arguments.len() {
        2 => s.coerce(0, Date)?.coerce(1, Int)?.rows(DataType::Date32, |r| ok(r.int(0) + r.int(1))),
        _ => timestamp_add(s),
    }),
    rows("date_sub", &[Date, Int], Date, |r| ok(r.int(0) - r.int(1))),
    custom("datediff date_diff", &[Any, Any, Optional, Any], |s| match s.arguments.len() {
        2 => s.coerce(0, Date)?.coerce(1, Date)?.rows(DataType::Int32, |r| ok(r.int(0) - r.int(1))),
        _ => timestamp_diff(s),
    }),
    custom("timestampadd", &[Str, Long, Moment], timestamp_add),
    custom("timestampdiff timediff", &[Str, Moment, Moment], timestamp_diff),
    rows("add_months", &[Date, Int], Date, |r| in_range(add_months(r.int(0) as i32, r.int(1)))),
    custom("months_between", &[Timestamp, Timestamp, Optional, Bool], |s| {
        let zone = s.zone;
        s.or_default(2, Expr::boolean(true)).rows(DataType::Float64, move |r| ok(months_between(r, zone)))
    }),
    rows("last_day", &[Date], Date, |r| {
        let (year, month, day) = civil_from_days(r.int(0) as i32);
        ok(r.int(0) + i64::from(days_in_month(year, month) - day))
    }),
    rows("next_day", &[Date, Str], Date, next_day),
    custom("trunc", &[Date, Str], |s| {
        let unit = s.prepare(1, |name| Ok(Unit::for_truncation(name)))?;
        s.rows(DataType::Date32, move |r| {
            let unit = unit.get(r)?.filter(|unit| matches!(unit, Unit::Months(_) | Unit::Days(7)));
            ok(unit.and_then(|unit| unit.first_day(r.int(0) as i32)))
        })
    }),
    custom("time_bucket", &[Any, Moment, Optional, Moment], time_bucket),
    custom("date_trunc", &[Str, Timestamp], |s| {
        let (unit, zone) = (s.prepare(0, |name| Ok(Unit::for_truncation(name)))?, s.zone);
        s.rows(types::timestamp(), move |r| ok(unit.get(r)?.and_then(|unit| unit.truncate(r.int(1), zone))))
    }),
];

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Exact(Micros),
}

impl Unit {
    fn parse(name: &str) -> Option<Self> {
        Some(match &*name.to_uppercase() {
            "YEAR" => Self::Months(12),
            "QUARTER" => Self::Months(3),
            "MONTH" => Self::Months(1),
            "WEEK" => Self::Days(7),
            "DAY" | "DAYOFYEAR" => Self::Days(1),
            "HOUR" => Self::Exact(HOUR),
            "MINUTE" => Self::Exact(MINUTE),
            "SECOND" => Self::Exact(SECOND),
            "MILLISECOND" => Self::Exact(1000),
            "MICROSECOND" => Self::Exact(1),
            _ => return None,
        })
    }

    fn for_truncation(name: &str) -> Option<Self> {
        match &*name.to_uppercase() {
            "YYYY" | "YY" => Some(Self::Months(12)),
            "MM" | "MON" => Some(Self::Months(1)),
            "DD" => Some(Self::Days(1)),
            "DAYOFYEAR" => None,
            other => Self::parse(other),
        }
    }

    fn of(site: &Site) -> Result<Self> {
        let name = site.constant_text(0)?;
        match Self::parse(&name) {
            Some(unit) => Ok(unit),
            None => refuse!("{} has no unit `{name}`; give one from YEAR down to MICROSECOND", site.name),
        }
    }

    /// The first day of the period that a day is in.
    fn first_day(self, days: i32) -> Option<i32> {
        match self {
            Self::Months(size) => {
                let (year, month, _) = civil_from_days(days);
                days_from_civil(year, month - (month - 1) % size as u32, 1)
            }
            Self::Days(7) => days.checked_sub(iso_weekday(days) as i32 - 1),
            _ => Some(days),
        }
    }

    fn truncate(self, instant: Micros, zone: Zone) -> Option<Micros> {
        let local = zone.to_local(instant);
        match self {
            Self::Exact(size) => {
                Some(instant_near(local.checked_sub(local.rem_euclid(size))?, instant, zone))
            }
            _ => Some(
                zone.to_instant(i64::from(self.first_day(local.div_euclid(DAY) as i32)?).checked_mul(DAY)?),
            ),
        }
    }
}

/// The zone whose clocks the first argument is read on.
fn clocks(site: &Site) -> Zone {
    if site.data_type(0) == types::TIMESTAMP_NTZ { Zone::UTC } else { site.zone }
}

fn timestamp_add(site: Site) -> Result<Expr> {
    let (unit, mut site) = (Unit::of(&site)?, site.coerce(1, Long)?.coerce(2, Moment)?);
    site.arguments.reverse();
    let (data_type, zone) = (site.data_type(0), clocks(&site));
    let moved = move |start: i64, count: i64| match unit {
        Unit::Months(size) => advance(start, count.checked_mul(size)?, 0, 0, zone),
        Unit::Days(size) => advance(start, 0, count.checked_mul(size)?, 0, zone),
        Unit::Exact(size) => start.checked_add(count.checked_mul(size)?),
    };
    site.rows(data_type, move |r| in_range(moved(r.int(0), r.int(1))))
}

/// The last step of a given size from the origin that is not after the timestamp.
fn time_bucket(mut site: Site) -> Result<Expr> {
    if Span::of(&site.data_type(0)).is_none() || matches!(site.constant(0)?, Value::Int(..=0)) {
        refuse!("time_bucket needs a positive interval, not {}", site.arguments[0]);
    }
    site.arguments.swap(0, 1);
    let (data_type, zone) = (site.data_type(0), clocks(&site));
    let site = site.or_default(2, Expr::typed(zone.to_instant(0), &data_type)?).cast(2, &data_type)?;
    let bucket = move |r: Row| {
        let ((months, days, micros), time, origin) = (interval::parts(r, 1), r.int(0), r.int(2));
        let step = |n: i64| {
            advance(origin, months.checked_mul(n)?, days.checked_mul(n)?, micros.checked_mul(n)?, zone)
        };
        let near = match months {
            0 => time.checked_sub(origin)?.div_euclid(r.int(1)),
            _ => whole_months(origin, time).div_euclid(months),
        };
        // The length of a month or a clock change can put that estimate one out.
        [1, 0, -1].into_iter().filter_map(|error| step(near.checked_add(error)?)).find(|start| *start <= time)
    };
    site.rows(data_type, move |r| in_range(bucket(r)))
}

/// Whole units between what the clocks show.
fn timestamp_diff(site: Site) -> Result<Expr> {
    let unit = Unit::of(&site)?;
    site.coerce(1, Clock)?.coerce(2, Clock)?.rows(DataType::Int64, move |r| {
        let (start, end) = (r.int(1), r.int(2));
        in_range(match unit {
            Unit::Months(size) => Some(whole_months(start, end) / size),
            Unit::Days(size) => end.checked_sub(start).map(|gap| gap / (size * DAY)),
            Unit::Exact(size) => end.checked_sub(start).map(|gap| gap / size),
        })
    })
}

fn whole_months(start: Micros, end: Micros) -> i64 {
    let (first, mut last) = (start.div_euclid(DAY), end.div_euclid(DAY));
    // A last day that is not complete does not count.
    if (end.rem_euclid(DAY) - start.rem_euclid(DAY)).signum() == -(last - first).signum() {
        last -= (last - first).signum();
    }
    let packed = |days: i64| {
        let (year, month, day) = civil_from_days(days as i32);
        (i64::from(year) * 12 + i64::from(month)) * 32 + i64::from(day)
    };
    (packed(last) - packed(first)) / 32
}

/// The same day of the month, or two last days, are whole months apart. Otherwise a month has 31 days.
fn months_between(row: Row, zone: Zone) -> f64 {
    let [(months_a, day_a, last_a, seconds_a), (months_b, day_b, last_b, seconds_b)] = [0, 1].map(|side| {
        let days = zone.to_local(row.int(side)).div_euclid(DAY);
        let (year, month, day) = civil_from_days(days as i32);
        let seconds = row.int(side).saturating_sub(zone.to_instant(days.saturating_mul(DAY))) / SECOND;
        (i64::from(year) * 12 + i64::from(month), i64::from(day), day == days_in_month(year, month), seconds)
    });
    let months = (months_a - months_b) as f64;
    if day_a == day_b || (last_a && last_b) {
        return months;
    }
    let exact = months + ((day_a - day_b) * 86_400 + seconds_a - seconds_b) as f64 / (31.0 * 86_400.0);
    if row.bool(2) { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact }
}

fn next_day(row: Row) -> Result<Value> {
    let is_named =
        |name: &&str| [&name[..2], &name[..3], name].iter().any(|form| form.eq_ignore_ascii_case(row.str(1)));
    let wanted =
        DAY_NAMES.iter().position(is_named).ok_or_else(|| Error::data("give a day such as 'Mon'"))?;
    ok(row.int(0) + 1 + (wanted as i64 - i64::from(iso_weekday(row.int(0) as i32))).rem_euclid(7))
}
