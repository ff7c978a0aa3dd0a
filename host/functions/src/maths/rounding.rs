//! round, bround, floor and ceil.

use std::{cmp::Ordering, fmt::Write};

use arrow::datatypes::DataType;
use wasmill_expr::{Expr, Value, decimal, kernel::ok};
use wasmill_model::{Error, Result};

use crate::{
    function::{Function, Type::*, custom, rows},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("round", &[Number, Optional, Int], |s| to_places(s, Rounding::HalfUp)),
    custom("bround", &[Number, Optional, Int], |s| to_places(s, Rounding::HalfEven)),
    custom("floor", &[Number, Optional, Int], |s| toward(s, Rounding::Floor)),
    custom("ceil ceiling", &[Number, Optional, Int], |s| toward(s, Rounding::Ceiling)),
    rows("rint", &[Double], Double, |r| ok(r.float(0).round_ties_even())),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
}

impl Rounding {
    /// Drops an integer's last digits.
    pub fn drop_digits(self, value: i128, digits: i32) -> i128 {
        let (kept, rest, half) = match digits {
            ..=0 => return value,
            1..=38 => {
                let unit = decimal::power(digits);
                (value / unit, value % unit, (value % unit).abs().cmp(&(unit / 2)))
            }
            _ => (0, value, Ordering::Less),
        };
        let away = match self {
            Self::HalfUp => half.is_ge(),
            Self::HalfEven => half.is_gt() || (half.is_eq() && kept % 2 != 0),
            Self::Floor => rest < 0,
            Self::Ceiling => rest > 0,
        };
        kept + i128::from(away) * value.signum()
    }
}

/// The digits that a finite double prints as, and how many of them follow the point. Java rounds these,
/// so 2.675 goes up although the nearest double is below it.
pub(crate) fn printed_digits(value: f64, scratch: &mut String) -> (i128, i32) {
    scratch.clear();
    let _ = write!(scratch, "{:e}", value.abs());
    let (mantissa, exponent) = scratch.split_once('e').unwrap_or(("0", "0"));
    let digits = mantissa.bytes().filter(u8::is_ascii_digit);
    let (number, count) =
        digits.fold((0, 0), |(number, count), digit| (number * 10 + i128::from(digit - b'0'), count + 1));
    (if value < 0.0 { -number } else { number }, count - 1 - exponent.parse().unwrap_or(0))
}

fn round_float(value: f64, places: i32, rounding: Rounding, scratch: &mut String) -> f64 {
    if !value.is_finite() {
        return value;
    }
    let (digits, scale) = printed_digits(value, scratch);
    match rounding.drop_digits(digits, scale - places) {
        _ if scale <= places => value + 0.0,
        kept if (0..=22).contains(&places) => decimal::to_f64(kept, places as i8),
        kept => format!("{kept}e{}", -places).parse().unwrap_or(value),
    }
}

fn to_places(site: Site, rounding: Rounding) -> Result<Expr> {
    let site = site.or_default(1, Expr::int(0));
    // Past these, no more digits of any type are kept or lost.
    let places = if let Value::Int(places) = site.constant(1)? { places.clamp(-400, 400) as i32 } else { 0 };
    let input = site.data_type(0);
    let Some((precision, scale)) = decimal::shape(&input) else {
        return site.columns(input, move |args| {
            let mut scratch = String::new();
            args.map(&mut |r| ok(round_float(r.float(0), places, rounding, &mut scratch)))
        });
    };
    let rounded = move |value| {
        let rounded = decimal::shift(rounding.drop_digits(value, scale - places), (-places).max(0));
        rounded.ok_or_else(|| Error::data("overflow; round to fewer digits"))
    };
    if input.is_integer() {
        let too_large = |_| Error::data("the result overflows BIGINT; CAST to DECIMAL(20,0)");
        return site.rows(input, move |r| ok(i64::try_from(rounded(r.decimal(0))?).map_err(too_large)?));
    }
    let (whole, kept) = (precision - scale + 1, places.clamp(0, scale));
    site.rows(decimal::bounded(whole.max(1 - places) + kept, kept), move |r| ok(rounded(r.decimal(0))?))
}

fn toward(site: Site, rounding: Rounding) -> Result<Expr> {
    match (site.data_type(0), site.arguments.len()) {
        (DataType::Decimal128(_, 0), 1) => Ok(site.argument(0)),
        (DataType::Decimal128(..), _) => to_places(site, rounding),
        (integer, 1) if integer.is_integer() => site.into_cast(&DataType::Int64),
        (_, 1) => site.rows(DataType::Int64, move |r| {
            match if rounding == Rounding::Floor { r.float(0).floor() } else { r.float(0).ceil() } {
                whole if whole.abs() > i64::MAX as f64 => {
                    Err(Error::data("the result overflows BIGINT; use round"))
                }
                whole => ok(whole as i64),
            }
        }),
        (other, _) => {
            let for_float = if other == DataType::Float32 { (14, 7) } else { (30, 15) };
            let (precision, scale) = decimal::shape(&other).unwrap_or(for_float);
            to_places(site.cast(0, &decimal::bounded(precision, scale))?, rounding)
        }
    }
}
