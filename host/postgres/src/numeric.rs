//! `numeric` on the wire: a count, the first digit's power of 10,000, a sign, a scale, then digits in that base.

use bytes::BufMut;
use wasmill_model::{Error, Result};

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;

pub(crate) fn write(unscaled: i128, scale: i8, out: &mut Vec<u8>) {
    let (scale, mut rest) = (u32::from(scale.unsigned_abs()), unscaled.unsigned_abs());
    // The least significant first. The point lies between two digits, so the last may need padding.
    let (mut digits, mut count) = ([0u16; 12], 0);
    let mut width = if scale % 4 == 0 { 4 } else { scale % 4 };
    while rest > 0 {
        let base = 10u128.pow(width);
        digits[count] = (rest % base) as u16 * 10u16.pow(4 - width);
        (rest, count, width) = (rest / base, count + 1, 4);
    }
    out.put_i16(count as i16);
    out.put_i16(count as i16 - 1 - scale.div_ceil(4) as i16);
    out.put_u16(if unscaled < 0 { NEGATIVE } else { POSITIVE });
    out.put_u16(scale as u16);
    digits[..count].iter().rev().for_each(|digit| out.put_u16(*digit));
}

/// The unscaled value, rounded half up as in Spark.
pub(crate) fn read(bytes: &[u8], scale: i8) -> Result<i128> {
    let word = |pair: &[u8; 2]| u16::from_be_bytes(*pair);
    let ([_, weight, sign, _, digits @ ..], []) = bytes.as_chunks::<2>() else {
        return Err(Error::data("the server sent a malformed numeric"));
    };
    let unfit = |value: &str| Error::data(format!("{value} does not fit a DECIMAL"));
    let sign = match word(sign) {
        POSITIVE => 1,
        NEGATIVE => -1,
        NAN => return Err(unfit("NaN")),
        INFINITY => return Err(unfit("Infinity")),
        _ => return Err(unfit("-Infinity")),
    };
    let weight = i32::from(word(weight) as i16);
    let mut sum = Some(0i128);
    for (digit, place) in digits.iter().map(|digit| i128::from(word(digit))).zip(0..) {
        let worth = match 4 * (weight - place) + i32::from(scale) {
            _ if digit == 0 => continue,
            power @ 0.. => 10i128.checked_pow(power as u32).and_then(|unit| unit.checked_mul(digit)),
            power @ -4.. => Some((digit / 10i128.pow((-power - 1) as u32) + 5) / 10),
            _ => break,
        };
        sum = sum.zip(worth).and_then(|(sum, worth)| sum.checked_add(worth));
    }
    sum.map(|sum| sum * sign).ok_or_else(|| {
        let first = digits.first().map_or(0, word);
        unfit(&format!("a number of about {}e{}", sign * i128::from(first), 4 * weight))
    })
}

/// The precision and the scale in a column's type modifier, if it has them.
pub(crate) fn shape(modifier: i32) -> Option<(i32, i32)> {
    // The scale is the low 11 bits, signed.
    (modifier >= 4).then(|| ((modifier - 4) >> 16, ((modifier - 4) << 21) >> 21))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wire(unscaled: i128, scale: i8) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(unscaled, scale, &mut bytes);
        bytes
    }

    #[test]
    fn every_scale_round_trips() {
        let largest = 10i128.pow(38) - 1;
        for scale in 0..=38 {
            for value in [0, 1, -1, 10_000, 123_456_789, largest, -largest] {
                assert_eq!(read(&wire(value, scale), scale).unwrap(), value, "scale {scale}");
            }
        }
    }

    #[test]
    fn fewer_places_round_half_up_and_too_many_digits_are_refused() {
        for (value, from, to, expected) in
            [(125, 2, 1, 13), (-125, 2, 1, -13), (12_499, 4, 1, 12), (5, 1, 0, 1), (5, 5, 4, 1), (5, 9, 4, 0)]
        {
            assert_eq!(read(&wire(value, from), to).unwrap(), expected, "{value} at scale {from}");
        }
        assert!(read(&wire(3 * 10i128.pow(36), 0), 18).unwrap_err().message.contains("about 3e36"));
    }
}
