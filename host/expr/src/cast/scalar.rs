//! Casts to types that are not nested.

use arrow::{
    array::{Array, ArrayRef},
    datatypes::DataType::{self, *},
};
use wasmill_model::{Error, Result, Zone, types::type_name};
use wasmill_text::{
    datetime::{self, DAY, SECOND},
    display::Formatter,
    number,
};

use super::{Cast, CastMode};
use crate::{
    Builder, Reader, Value,
    coerce::is_datetime,
    decimal,
    interval::{Span, Unit},
};

/// Converts the value at a position. `None` if it has no equal in the new type.
type Convert<'a> = Box<dyn FnMut(usize) -> Option<Value<'a>> + 'a>;

fn with<'a, T: Into<Value<'a>>>(mut convert: impl FnMut(usize) -> Option<T> + 'a) -> Convert<'a> {
    Box::new(move |row| convert(row).map(Into::into))
}

impl Cast {
    pub(super) fn scalars(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = array.data_type();
        let cannot_fail =
            (from.is_integer() && to.is_integer() && from.primitive_width() < to.primitive_width())
                || ((from.is_integer() || from.is_floating()) && to.is_floating())
                || (*from == Utf8 && *to == Binary);
        if cannot_fail {
            return Ok(arrow::compute::cast(array, to)?);
        }
        let (input, mut out) = (Reader::new(array), Builder::new(to, array.len()));
        if *to == Utf8 {
            return self.write(&input, out);
        }
        let mut convert = match from {
            Utf8 => self.parser(&input, to),
            _ if is_datetime(from) && is_datetime(to) => self.time_converter(&input, to),
            Float32 | Float64 => float_converter(&input, to),
            _ => self.exact_converter(&input, to),
        };
        for row in 0..array.len() {
            if input.is_null(row) {
                out.push_null();
            } else if convert(row).is_none_or(|value| out.push(value).is_err()) {
                if self.mode == CastMode::Ansi {
                    let cause =
                        if *from == Utf8 { "it is malformed or too large" } else { "it would overflow" };
                    return Err(Error::data(format!(
                        "the {} value {} cannot be cast to {}: {cause}; correct it, or use try_cast to get NULL",
                        type_name(from),
                        input.show(row),
                        type_name(to)
                    )));
                }
                out.push_null();
            }
        }
        out.finish()
    }

    fn write(self, input: &Reader, mut out: Builder) -> Result<ArrayRef> {
        let (formatter, mut text) = (Formatter::new(input.array, self.zone), String::new());
        for row in 0..input.array.len() {
            if input.is_null(row) {
                out.push_null();
                continue;
            }
            text.clear();
            match self.span {
                Some(span) => span.write(input.int(row), &mut text),
                None => formatter.write(row, &mut text),
            }
            out.push(text.as_str().into())?;
        }
        out.finish()
    }

    fn parser<'a>(self, input: &'a Reader, to: &DataType) -> Convert<'a> {
        let text = |row| number::trim(input.str(row));
        match *to {
            Boolean => with(move |row| parse_boolean(text(row))),
            Float32 => with(move |row| number::parse_f32(text(row)).map(f64::from)),
            Float64 => with(move |row| number::parse_f64(text(row))),
            Decimal128(precision, scale) => {
                with(move |row| number::parse_decimal(text(row), precision, scale))
            }
            Date32 => with(move |row| datetime::parse_date(text(row))),
            Timestamp(_, None) => with(move |row| datetime::parse_timestamp_ntz(text(row))),
            Timestamp(..) => with(move |row| datetime::parse_timestamp(text(row), self.zone)),
            _ => match self.span.or(Span::of(to)) {
                Some(span) => with(move |row| span.parse(text(row))),
                None => with(move |row| number::parse_i64(text(row).as_bytes())),
            },
        }
    }

    /// Dates and timestamps meet on the session's clocks.
    fn time_converter<'a>(self, input: &'a Reader, to: &DataType) -> Convert<'a> {
        let clocks = |data_type: &DataType| match data_type {
            Timestamp(_, Some(_)) => (self.zone, 1),
            Timestamp(..) => (Zone::UTC, 1),
            _ => (Zone::UTC, DAY),
        };
        let ((from_zone, from_unit), (to_zone, to_unit)) = (clocks(input.array.data_type()), clocks(to));
        with(move |row| {
            let local = from_zone.to_local(input.int(row).checked_mul(from_unit)?);
            Some(to_zone.to_instant(local).div_euclid(to_unit))
        })
    }

    /// From booleans, integers, decimals, timestamps and intervals, all of which are exact numbers.
    fn exact_converter<'a>(self, input: &'a Reader, to: &DataType) -> Convert<'a> {
        let from = input.array.data_type();
        let is_instant = matches!(from, Timestamp(..));
        // An interval counts its smallest unit, and a timestamp counts seconds.
        let unit = |data_type| Span::of(data_type).map(|all| self.span.unwrap_or(all).1);
        let (divisor, scale) = match unit(from) {
            Some(Unit::Second) => (1, 6),
            Some(unit) => (unit.size().into(), 0),
            None => (1, if is_instant { 6 } else { input.scale() }),
        };
        let number = move |row| if divisor == 1 { input.decimal(row) } else { input.decimal(row) / divisor };
        let rescaled = move |row, places: i8| decimal::shift(number(row), (places - scale).into());
        let one = decimal::power(scale.into());
        match (to, unit(to)) {
            (Boolean, _) => with(move |row| Some(number(row) != 0)),
            (Float32 | Float64, _) => with(move |row| Some(decimal::to_f64(number(row), scale))),
            (&Decimal128(_, places), _) => with(move |row| rescaled(row, places)),
            (Timestamp(..), _) if scale > 6 => {
                with(move |row| i64::try_from(number(row) / (one / i128::from(SECOND))).ok())
            }
            (Timestamp(..), _) => {
                with(move |row| Some(rescaled(row, 6)?.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
            }
            (_, Some(Unit::Second)) => with(move |row| i64::try_from(rescaled(row, 6)?).ok()),
            (_, Some(unit)) => {
                with(move |row| i64::try_from(rescaled(row, 0)?).ok()?.checked_mul(unit.size()))
            }
            _ if is_instant => with(move |row| Some(input.int(row).div_euclid(SECOND))),
            _ if scale == 0 => with(move |row| i64::try_from(number(row)).ok()),
            _ => with(move |row| i64::try_from(number(row) / one).ok()),
        }
    }
}

fn float_converter<'a>(input: &'a Reader, to: &DataType) -> Convert<'a> {
    let truncate =
        |value: f64| (value >= i64::MIN as f64 && value <= i64::MAX as f64).then_some(value as i64);
    match *to {
        Boolean => with(move |row| Some(input.float(row) != 0.0)),
        Decimal128(precision, scale) => {
            let mut scratch = String::new();
            with(move |row| match input.float(row) {
                value if value.is_finite() => {
                    decimal::from_f64(value, precision, scale, &mut scratch).map(Some)
                }
                _ => Some(None),
            })
        }
        Timestamp(..) => with(move |row| truncate(input.float(row) * SECOND as f64)),
        _ => with(move |row| truncate(input.float(row))),
    }
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["t", "true", "y", "yes", "1"]) {
        return Some(true);
    }
    is_among(["f", "false", "n", "no", "0"]).then_some(false)
}
