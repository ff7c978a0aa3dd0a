//! Any value as Spark's `CAST(… AS STRING)` writes it.

use arrow::{array::Array, datatypes::IntervalMonthDayNano, util::display::array_value_to_string};
use wasmill_model::{Zone, time::Micros};

use crate::{
    Out, Spelling,
    datetime::{self, DAY, HOUR, MINUTE, SECOND},
    number,
    view::{Values, View, entries},
};

pub struct Formatter<'a> {
    view: View<'a>,
    zone: Zone,
}

impl<'a> Formatter<'a> {
    pub fn new(array: &'a dyn Array, zone: Zone) -> Self {
        Self { view: View::new(array), zone }
    }

    /// A NULL is written as `null`, as it is inside an array.
    pub fn write(&self, row: usize, out: &mut String) {
        write(&self.view, row, self.zone, out);
    }

    pub fn text(&self, row: usize) -> String {
        let mut out = String::new();
        self.write(row, &mut out);
        out
    }
}

pub(crate) fn write<O: Out>(view: &View, row: usize, zone: Zone, out: &mut O) {
    if view.is_null(row) {
        return out.put("null");
    }
    match &view.values {
        Values::Null => {}
        Values::Boolean(values) => out.put(if values.value(row) { "true" } else { "false" }),
        Values::Int8(values) => out.put_integer(values[row].into()),
        Values::Int16(values) => out.put_integer(values[row].into()),
        Values::Int32(values) => out.put_integer(values[row].into()),
        Values::Int64(values) => out.put_integer(values[row]),
        Values::Float32(values) => number::write_f32(values[row], out),
        Values::Float64(values) => number::write_f64(values[row], out),
        Values::Decimal(values, scale) => number::write_decimal(values[row], *scale, out),
        Values::String(values) => out.put(values.value(row)),
        Values::Binary(values) => out.put(&String::from_utf8_lossy(values.value(row))),
        Values::Date(values) => datetime::write_date(values[row], out),
        Values::Timestamp(values) => datetime::write_timestamp(values[row], zone, out),
        Values::TimestampNtz(values) => datetime::write_timestamp(values[row], Zone::UTC, out),
        Values::DayTime(values) => write_day_time(values[row], out),
        Values::YearMonth(values) => write_year_month(values[row], out),
        Values::Calendar(values) => write_calendar(values[row], out),
        Values::List(offsets, items) => {
            write_list(["[", ", ", "]"], entries(offsets, row), out, |item, out| {
                write(items, item, zone, out)
            });
        }
        Values::Map(offsets, pair) => {
            write_list(["{", ", ", "}"], entries(offsets, row), out, |entry, out| {
                write(&pair[0], entry, zone, out);
                out.put(" -> ");
                write(&pair[1], entry, zone, out);
            })
        }
        Values::Struct(_, fields) => {
            write_list(["{", ", ", "}"], 0..fields.len(), out, |field, out| {
                write(&fields[field], row, zone, out)
            });
        }
        Values::Foreign(array) => {
            out.put(&array_value_to_string(*array, row).unwrap_or_else(|error| error.to_string()));
        }
    }
}

/// The text of a value in a JSON or CSV file, before any quoting.
pub(crate) fn write_field(view: &View, row: usize, spelling: &Spelling, out: &mut impl Out) {
    match &view.values {
        Values::Date(values) => spelling.write_date(values[row], out),
        Values::Timestamp(values) => spelling.write_timestamp(values[row], out),
        Values::TimestampNtz(values) => spelling.write_timestamp_ntz(values[row], out),
        Values::Decimal(values, scale) => number::write_big_decimal(values[row], *scale, out),
        _ => write(view, row, spelling.zone, out),
    }
}

pub(crate) fn write_list<O: Out>(
    [open, between, close]: [&str; 3],
    items: std::ops::Range<usize>,
    out: &mut O,
    each: impl Fn(usize, &mut O),
) {
    out.put(open);
    for item in items.clone() {
        if item > items.start {
            out.put(between);
        }
        each(item, out);
    }
    out.put(close);
}

/// A point and the microseconds without trailing zeros, or nothing for none.
pub(crate) fn write_fraction(mut micros: u64, out: &mut impl Out) {
    if micros > 0 {
        let mut width = 6;
        while micros.is_multiple_of(10) {
            (micros, width) = (micros / 10, width - 1);
        }
        out.put_ascii(b'.');
        out.put_padded(micros, width);
    }
}

fn sign(value: i64) -> &'static str {
    if value < 0 { "-" } else { "" }
}

fn write_day_time(length: Micros, out: &mut impl Out) {
    let [days, hours, minutes, seconds, micros] =
        [length / DAY, length / HOUR % 24, length / MINUTE % 60, length / SECOND % 60, length % SECOND]
            .map(i64::unsigned_abs);
    out.put_fmt(format_args!("INTERVAL '{}{days} {hours:02}:{minutes:02}:{seconds:02}", sign(length)));
    write_fraction(micros, out);
    out.put("' DAY TO SECOND");
}

fn write_year_month(months: i32, out: &mut impl Out) {
    let (sign, size) = (sign(months.into()), months.unsigned_abs());
    out.put_fmt(format_args!("INTERVAL '{sign}{}-{}' YEAR TO MONTH", size / 12, size % 12));
}

fn write_calendar(interval: IntervalMonthDayNano, out: &mut impl Out) {
    let (months, micros) = (i64::from(interval.months), interval.nanoseconds / 1000);
    let parts = [
        (months / 12, "years"),
        (months % 12, "months"),
        (interval.days.into(), "days"),
        (micros / HOUR, "hours"),
        (micros / MINUTE % 60, "minutes"),
    ];
    let mut gap = "";
    for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
        out.put_fmt(format_args!("{gap}{count} {unit}"));
        gap = " ";
    }
    let rest = micros % MINUTE;
    if rest != 0 || gap.is_empty() {
        out.put_fmt(format_args!("{gap}{}{}", sign(rest), rest.abs() / SECOND));
        write_fraction((rest % SECOND).unsigned_abs(), out);
        out.put(" seconds");
    }
}

#[cfg(test)]
mod tests {
    use arrow::{array::*, datatypes::Int32Type};

    use super::*;

    #[test]
    fn nested_values_and_intervals_read_as_in_spark() {
        let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]);
        let calendar = IntervalMonthDayNano::new(14, 0, -1_500_000_000);
        let cases: [(&dyn Array, &str); 4] = [
            (&list, "[1, null]"),
            (&DurationMicrosecondArray::from(vec![-DAY - 500_000]), "INTERVAL '-1 00:00:00.5' DAY TO SECOND"),
            (&IntervalYearMonthArray::from(vec![14]), "INTERVAL '1-2' YEAR TO MONTH"),
            (&IntervalMonthDayNanoArray::from(vec![calendar]), "1 years 2 months -1.5 seconds"),
        ];
        for (array, expected) in cases {
            assert_eq!(Formatter::new(array, Zone::UTC).text(0), expected);
        }
    }
}
