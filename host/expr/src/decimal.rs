//! Decimals as unscaled 128-bit integers, with Spark's rules for precision and rounding.

use arrow::datatypes::{DataType, i256};
use wasmill_text::number;

pub const MAX_PRECISION: i32 = 38;

const POWERS: [i128; 39] = {
    let (mut powers, mut i) = ([1; 39], 1);
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

/// Ten to a power from 0 to 38.
#[inline]
pub fn power(exponent: i32) -> i128 {
    POWERS[exponent as usize]
}

#[inline]
pub fn fits(value: i128, precision: u8) -> bool {
    value.unsigned_abs() < power(precision.into()) as u128
}

/// The precision and scale of a decimal, or of the decimal that holds an integer type.
pub fn shape(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match *data_type {
        DataType::Decimal128(precision, scale) => (precision.into(), scale.into()),
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        _ => return None,
    })
}

pub fn bounded(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(precision.clamp(1, MAX_PRECISION) as u8, scale.clamp(0, MAX_PRECISION) as i8)
}

/// The type of a result that wants `precision` digits: past 38, it gives up decimal places down to six.
pub fn adjusted(precision: i32, scale: i32) -> DataType {
    bounded(precision, (scale - (precision - MAX_PRECISION).max(0)).max(scale.min(6)))
}

/// Divides, rounding halves away from zero.
#[inline]
pub fn divide_half_up(value: i128, divisor: i128) -> i128 {
    let rounds_away = (value % divisor).unsigned_abs() >= divisor.unsigned_abs().div_ceil(2);
    value / divisor + i128::from(rounds_away) * value.signum() * divisor.signum()
}

/// Multiplies by ten to a power, rounding half up if that is negative. `None` on overflow.
#[inline]
pub fn shift(value: i128, places: i32) -> Option<i128> {
    match places {
        0 => Some(value),
        1..=MAX_PRECISION => value.checked_mul(power(places)),
        -38..0 => Some(divide_half_up(value, power(-places))),
        _ => (places < 0 || value == 0).then_some(0),
    }
}

/// `value` times ten to a power that is not negative.
pub(crate) fn widen(value: i256, places: i32) -> Option<i256> {
    value.checked_mul(i256::from_i128(10).checked_pow(places as u32)?)
}

/// `value * 10^places / divisor`, rounded half up. `None` on overflow or division by zero.
pub fn scaled_quotient(value: i256, places: i32, divisor: i256) -> Option<i128> {
    let (value, divisor) = (widen(value, places.max(0))?, widen(divisor, (-places).max(0))?);
    let (quotient, rest) = (value.checked_div(divisor)?, value.checked_rem(divisor)?.wrapping_abs());
    let away =
        if rest >= divisor.wrapping_abs() - rest { value.signum() * divisor.signum() } else { i256::ZERO };
    (quotient + away).to_i128()
}

pub fn text(value: i128, scale: i8) -> String {
    let mut text = String::new();
    number::write_decimal(value, scale, &mut text);
    text
}

/// The nearest double.
pub fn to_f64(value: i128, scale: i8) -> f64 {
    // Both numbers are exact as doubles here, so the division rounds once.
    if value.unsigned_abs() < 1 << 53 && scale <= 22 {
        return value as i64 as f64 / power(scale.into()) as f64;
    }
    number::parse_f64(&text(value, scale)).unwrap_or(f64::NAN)
}

/// The digits that a double prints as, rounded half up. `None` if they do not fit.
pub fn from_f64(value: f64, precision: u8, scale: i8, scratch: &mut String) -> Option<i128> {
    scratch.clear();
    number::write_f64(value, scratch);
    number::parse_decimal(scratch, precision, scale)
}
