//! Making dates, timestamps and intervals from text, numbers and parts, and back.

pub(crate) mod arithmetic;
pub(crate) mod parts;

use arrow::datatypes::DataType;
use wasmill_expr::{
    CastMode, Expr, Value, cast, decimal,
    interval::{self, Span},
    kernel::{Row, ok},
};
use wasmill_model::{Error, Result, Zone, types};
use wasmill_text::datetime::{Civil, DAY, HOUR, MINUTE, Pattern, SECOND, days_from_civil};

use crate::{
    function::{
        Function,
        Type::{self, *},
        custom, rows,
    },
    site::Site,
};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";
const TIMESTAMP_PARTS: &[Type] = &[Int, Int, Int, Int, Int, Seconds, Optional, Str];

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("current_timestamp now", &[], |_| Ok(Expr::BatchTime)),
    custom("current_date curdate", &[], |s| cast(Expr::BatchTime, &DataType::Date32, CastMode::Ansi, s.zone)),
    custom("localtimestamp", &[], |s| cast(Expr::BatchTime, &types::TIMESTAMP_NTZ, CastMode::Ansi, s.zone)),
    custom("current_timezone", &[], |s| Ok(Expr::string(&s.zone.to_string()))),
    custom("to_timestamp to_timestamp_ltz try_to_timestamp", &[Any, Optional, Str], |s| parse(s, Timestamp)),
    custom("to_timestamp_ntz", &[Any, Optional, Str], |s| parse(s, Ntz)),
    custom("to_date try_to_date", &[Any, Optional, Str], |s| {
        let (zone, to) = (s.zone, if s.arguments.len() == 1 { Date } else { Timestamp });
        cast(parse(s, to)?, &DataType::Date32, CastMode::Ansi, zone)
    }),
    custom("unix_timestamp", &[Optional, Any, Str], |s| unix_timestamp(s.or_default(0, Expr::BatchTime))),
    custom("to_unix_timestamp", &[Any, Optional, Str], unix_timestamp),
    custom("date_format", &[Timestamp, Str], |s| format(s, 1)),
    custom("from_unixtime", &[Long, Optional, Str], |s| {
        format(s.or_default(1, Expr::string(DEFAULT_PATTERN)), SECOND)
    }),
    rows("unix_date", &[Date], Int, |r| ok(r.int(0))),
    rows("date_from_unix_date", &[Int], Date, |r| ok(r.int(0))),
    rows("unix_seconds", &[Timestamp], Long, |r| ok(r.int(0).div_euclid(SECOND))),
    rows("unix_millis", &[Timestamp], Long, |r| ok(r.int(0).div_euclid(1000))),
    rows("unix_micros", &[Timestamp], Long, |r| ok(r.int(0))),
    rows("timestamp_seconds", &[Number], Timestamp, timestamp_seconds),
    rows("timestamp_millis", &[Integer], Timestamp, |r| in_range(r.int(0).checked_mul(1000))),
    rows("timestamp_micros", &[Integer], Timestamp, |r| ok(r.int(0))),
    custom("from_utc_timestamp", &[Timestamp, Str], |s| rezone(s, Zone::to_local)),
    custom("to_utc_timestamp", &[Timestamp, Str], |s| rezone(s, Zone::to_instant)),
    custom("convert_timezone", &[Str, Any, Optional, Any], convert_timezone),
    rows("make_date", &[Int, Int, Int], Date, |r| {
        let days = days_from_civil(r.int(0) as i32, r.int(1) as u32, r.int(2) as u32);
        ok(days.ok_or_else(|| Error::data("there is no such date; check the month and the day"))?)
    }),
    custom(
        "make_timestamp make_timestamp_ltz try_make_timestamp try_make_timestamp_ltz",
        TIMESTAMP_PARTS,
        |s| {
            let session = Expr::string(&s.zone.to_string());
            let site = s.or_default(6, session);
            let zone = site.prepare(6, str::parse::<Zone>)?;
            site.rows(types::timestamp(), move |r| ok(zone.get(r)?.to_instant(local_time(r)?)))
        },
    ),
    rows("make_timestamp_ntz try_make_timestamp_ntz", &[Int, Int, Int, Int, Int, Seconds], Ntz, |r| {
        ok(local_time(r)?)
    }),
    custom("make_interval try_make_interval", &[Optional, Int, Int, Int, Int, Int, Int, Seconds], |s| {
        s.rows(types::CALENDAR_INTERVAL, |r| {
            let (months, days) = (r.int_or(0, 0) * 12 + r.int_or(1, 0), r.int_or(2, 0) * 7 + r.int_or(3, 0));
            in_range(time_length(r, 4).and_then(|micros| interval::calendar(months, days, micros)))
        })
    }),
    custom("make_dt_interval", &[Optional, Int, Int, Int, Seconds], |s| {
        let length = |r: Row| r.int_or(0, 0).checked_mul(DAY)?.checked_add(time_length(r, 1)?);
        Ok(s.rows(types::DAY_TIME_INTERVAL, move |r| in_range(length(r)))?.with_span(Span::DAY_TO_SECOND))
    }),
    custom("make_ym_interval", &[Optional, Int, Int], |s| {
        let months = s.rows(types::YEAR_MONTH_INTERVAL, |r| ok(r.int_or(0, 0) * 12 + r.int_or(1, 0)))?;
        Ok(months.with_span(Span::YEAR_TO_MONTH))
    }),
];

fn in_range<'a>(value: Option<impl Into<Value<'a>>>) -> Result<Value<'a>> {
    value.map(Into::into).ok_or_else(|| Error::data("the result overflows its type; check the units"))
}

/// Without a pattern, or given a date or a timestamp, this is a cast.
fn parse(site: Site, to: Type) -> Result<Expr> {
    if site.arguments.len() == 1 || site.data_type(0).is_temporal() {
        return site.into_cast(&to.data_type());
    }
    let (pattern, zone) = (site.prepare(1, Pattern::new)?, site.zone);
    site.coerce(0, Str)?.rows(to.data_type(), move |r| {
        let pattern = pattern.get(r)?;
        let parsed = if to == Ntz { pattern.parse_local(r.str(0)) } else { pattern.parse(r.str(0), zone) };
        ok(parsed.ok_or_else(|| {
            Error::data("the text does not match the pattern; use try_to_timestamp to get NULL")
        })?)
    })
}

fn unix_timestamp(site: Site) -> Result<Expr> {
    let (name, zone) = (site.name, site.zone);
    let to = if site.data_type(0) == types::TIMESTAMP_NTZ { Ntz } else { Timestamp };
    let instant = parse(site.or_default(1, Expr::string(DEFAULT_PATTERN)), to)?;
    Site { name, arguments: vec![instant], zone, lenient: false }
        .rows(DataType::Int64, |r| ok(r.int(0) / SECOND))
}

/// The first argument counts `unit`s since 1970.
fn format(site: Site, unit: i64) -> Result<Expr> {
    let (pattern, zone) = (site.prepare(1, Pattern::new)?, site.zone);
    site.text(move |r, out| {
        let instant =
            r.int(0).checked_mul(unit).ok_or_else(|| Error::data("the time overflows; give seconds"))?;
        pattern.get(r)?.format(instant, zone, out);
        Ok(())
    })
}

fn timestamp_seconds(row: Row) -> Result<Value> {
    if row.data_type(0).is_floating() {
        return ok(row.float(0).is_finite().then(|| (row.float(0) * SECOND as f64) as i64));
    }
    let places = 6 - i32::from(row.scale(0));
    if places < 0 && row.decimal(0) % decimal::power(-places) != 0 {
        return Err(Error::data("a timestamp holds whole microseconds; round to 6 places first"));
    }
    in_range(decimal::shift(row.decimal(0), places).and_then(|micros| i64::try_from(micros).ok()))
}

fn rezone(site: Site, convert: fn(Zone, i64) -> i64) -> Result<Expr> {
    let zone = site.prepare(1, str::parse::<Zone>)?;
    site.rows(types::timestamp(), move |r| ok(convert(**zone.get(r)?, r.int(0))))
}

fn convert_timezone(mut site: Site) -> Result<Expr> {
    if site.arguments.len() == 2 {
        site.arguments.insert(0, Expr::string(&site.zone.to_string()));
    }
    let site = site.coerce(1, Str)?.coerce(2, Ntz)?;
    let (from, to) = (site.prepare(0, str::parse::<Zone>)?, site.prepare(1, str::parse::<Zone>)?);
    site.rows(types::TIMESTAMP_NTZ, move |r| ok(to.get(r)?.to_local(from.get(r)?.to_instant(r.int(2)))))
}

/// From a year, month, day, hour, minute and seconds, of which exactly 60 is the next minute.
fn local_time(row: Row) -> Result<i64> {
    let [month, day, hour, minute] = [1, 2, 3, 4].map(|part| row.int(part) as u32);
    let start = Civil { year: row.int(0) as i32, month, day, hour, minute, ..Civil::EPOCH }.to_local();
    let micros = Some(row.decimal(5) as i64).filter(|micros| (0..=MINUTE).contains(micros));
    let local = start.zip(micros).and_then(|(start, micros)| start.checked_add(micros));
    local.ok_or_else(|| Error::data("there is no such time; use try_make_timestamp to get NULL"))
}

/// From optional hours, minutes and seconds, starting at an argument.
fn time_length(row: Row, hours: usize) -> Option<i64> {
    let micros = if row.count() > hours + 2 { row.decimal(hours + 2) as i64 } else { 0 };
    (row.int_or(hours, 0) * HOUR).checked_add(row.int_or(hours + 1, 0) * MINUTE + micros)
}
