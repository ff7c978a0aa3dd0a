//! Numbers as Java reads and writes them.

use std::fmt::{Debug, UpperExp};

use crate::Out;

/// As `Double.toString`: `100.0`, `1.23456789E7`, `NaN`.
pub fn write_f64(value: f64, out: &mut impl Out) {
    write_float(value, value, out);
}

pub fn write_f32(value: f32, out: &mut impl Out) {
    write_float(value, value.into(), out);
}

fn write_float(value: impl Debug + UpperExp, wide: f64, out: &mut impl Out) {
    if wide.is_infinite() {
        out.put(if wide > 0.0 { "Infinity" } else { "-Infinity" });
    } else if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        out.put_fmt(format_args!("{value:?}"));
    } else {
        use std::io::Write;
        let mut shortest = [0; 32];
        let _ = write!(&mut shortest[..], "{value:E}");
        // Java always shows two digits, and takes the second from the exact value.
        match shortest.contains(&b'.') {
            true => shortest.iter().take_while(|byte| **byte != 0).for_each(|byte| out.put_ascii(*byte)),
            false => out.put_fmt(format_args!("{value:.1E}")),
        }
    }
}

/// Drops the spaces and control characters that Java's `trim` drops.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ')
}

/// As a cast: surrounding spaces, a `d` or `f` suffix, `NaN`, `inf` and `Infinity` are allowed.
pub fn parse_f64(text: &str) -> Option<f64> {
    fast_float2::parse(float_text(text)).ok()
}

pub fn parse_f32(text: &str) -> Option<f32> {
    fast_float2::parse(float_text(text)).ok()
}

fn float_text(text: &str) -> &[u8] {
    match trim(text).as_bytes() {
        whole @ [.., b'0'..=b'9' | b'.', b'd' | b'D' | b'f' | b'F'] => &whole[..whole.len() - 1],
        whole => whole,
    }
}

#[inline]
fn split_sign(bytes: &[u8]) -> (bool, &[u8]) {
    match bytes {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, bytes),
    }
}

/// An optional sign and digits, with nothing around them.
#[inline]
pub fn parse_i64(bytes: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(bytes);
    let mut size = 0u64;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        size = size.checked_mul(10)?.checked_add(digit.into())?;
    }
    match (digits.is_empty(), negative) {
        (true, _) => None,
        (_, true) => 0i64.checked_sub_unsigned(size),
        (_, false) => size.try_into().ok(),
    }
}

/// The unscaled value of text such as `-1.005` or `1e3`, rounded half up. `None` if it does not fit.
pub fn parse_decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let (negative, rest) = split_sign(trim(text).as_bytes());
    let (mantissa, exponent) = match memchr::memchr2(b'e', b'E', rest) {
        Some(at) => (&rest[..at], i32::try_from(parse_i64(&rest[at + 1..])?).ok()?),
        None => (rest, 0),
    };
    let (whole, fraction) = match mantissa.iter().position(|byte| *byte == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    let count = (whole.len() + fraction.len()) as i64;
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0i128;
    for (place, byte) in (0..).zip(whole.iter().chain(fraction)) {
        let digit = i128::from(char::from(*byte).to_digit(10)?);
        if place < kept {
            value = value.checked_mul(10)?.checked_add(digit)?;
        } else if place == kept && digit >= 5 {
            value = value.checked_add(1)?;
        }
    }
    if kept > count && value != 0 {
        value = value.checked_mul(10i128.checked_pow((kept - count).try_into().ok()?)?)?;
    }
    (count > 0 && value < 10i128.checked_pow(precision.into())?).then_some(if negative {
        -value
    } else {
        value
    })
}

/// An unscaled value in plain notation, with every digit of its scale.
pub fn write_decimal(value: i128, scale: i8, out: &mut impl Out) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    let places = scale.max(0) as usize;
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    if value < 0 {
        out.put_ascii(b'-');
    }
    out.put(if whole.is_empty() { "0" } else { whole });
    if places > 0 {
        out.put_ascii(b'.');
        (fraction.len()..places).for_each(|_| out.put_ascii(b'0'));
        out.put(fraction);
    }
}

/// As `BigDecimal.toString`, which Spark's JSON and CSV use: a value under 1e-6 gets an exponent.
pub(crate) fn write_big_decimal(value: i128, scale: i8, out: &mut impl Out) {
    let length = value.unsigned_abs().checked_ilog10().unwrap_or(0) as i8;
    match length - scale {
        -6.. => write_decimal(value, scale, out),
        exponent => {
            write_decimal(value, length, out);
            out.put_fmt(format_args!("E{exponent}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut String)) -> String {
        let mut out = String::new();
        write(&mut out);
        out
    }

    #[test]
    fn floats_are_spelt_as_in_java() {
        let cases = [
            (100.0, "100.0"),
            (-0.0, "-0.0"),
            (0.001, "0.001"),
            (0.00012, "1.2E-4"),
            (1e7, "1.0E7"),
            (12_345_678.9, "1.23456789E7"),
            (5e-324, "4.9E-324"),
            (f64::MIN, "-1.7976931348623157E308"),
            (f64::NEG_INFINITY, "-Infinity"),
            (f64::NAN, "NaN"),
        ];
        for (value, expected) in cases {
            assert_eq!(text(|out| write_f64(value, out)), expected);
        }
        assert_eq!(text(|out| write_f32(0.1, out)), "0.1");
    }

    #[test]
    fn floats_and_integers_are_read_as_in_java() {
        assert_eq!(
            [" 1e3 ", "-.5", "2.5d", "-inf"].map(parse_f64),
            [1e3, -0.5, 2.5, -f64::INFINITY].map(Some)
        );
        assert_eq!(["", "1,5", "d", "1e"].map(parse_f64), [None; 4]);
        assert_eq!(parse_i64(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(
            ["9223372036854775808", "-", " 1", "1.0"].map(|text| parse_i64(text.as_bytes())),
            [None; 4]
        );
    }

    #[test]
    fn decimals_round_half_up_and_must_fit() {
        let read = |text| parse_decimal(text, 6, 2);
        let good = ["1.005", "-1.005", "1e3", ".5", "12345e-4", "0e999", "0.004", "5e-9"];
        assert_eq!(good.map(read), [101, -101, 100_000, 50, 123, 0, 0, 0].map(Some));
        assert_eq!(["9999.995", "1e999", ".", "", "1.2.3", "1e"].map(read), [None; 6]);
        assert_eq!(text(|out| write_decimal(-5, 2, out)), "-0.05");
        assert_eq!(text(|out| write_big_decimal(0, 10, out)), "0E-10");
        assert_eq!(text(|out| write_big_decimal(-12, 9, out)), "-1.2E-8");
    }
}
