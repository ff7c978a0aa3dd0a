//! Bits, bitmaps' arithmetic, and numbers in other bases.

use std::fmt::Write;

use arrow::datatypes::DataType;
use wasmill_expr::{
    Op, Value,
    kernel::{Row, ok},
};
use wasmill_model::{Error, Result};

use crate::function::{Function, Type::*, custom, rows, text};

const BITMAP_BITS: i64 = 32_768;

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("shiftleft", &[Integer, Int], |s| s.operator(Op::ShiftLeft)),
    custom("shiftright", &[Integer, Int], |s| s.operator(Op::ShiftRight)),
    custom("shiftrightunsigned", &[Integer, Int], |s| s.operator(Op::ShiftRightUnsigned)),
    custom("bit_count", &[Any], |s| {
        let site = if s.data_type(0) == DataType::Boolean { s } else { s.coerce(0, Integer)? };
        site.rows(DataType::Int32, |r| ok(r.int(0).count_ones()))
    }),
    custom("bit_get getbit", &[Integer, Int], |s| {
        let width = 8 * s.data_type(0).primitive_width().unwrap_or(8) as i64;
        s.rows(DataType::Int8, move |r| match (0..width).contains(&r.int(1)) {
            true => ok(r.int(0) >> r.int(1) & 1),
            false => Err(Error::data(format!("the position must be from 0 to {}", width - 1))),
        })
    }),
    text("bin", &[Long], |r, out| write!(out, "{:b}", r.int(0)).map_err(Error::bug)),
    rows("conv", &[Str, Int, Int], Str, conv),
    rows("bitmap_bucket_number", &[Long], Long, |r| {
        ok(if r.int(0) > 0 { 1 + (r.int(0) - 1) / BITMAP_BITS } else { r.int(0) / BITMAP_BITS })
    }),
    rows("bitmap_bit_position", &[Long], Long, |r| {
        ok(if r.int(0) > 0 { r.int(0) - 1 } else { r.int(0).wrapping_neg() } % BITMAP_BITS)
    }),
    rows("bitmap_count", &[Bin], Long, |r| ok(r.bytes(0).iter().map(|byte| byte.count_ones()).sum::<u32>())),
];

/// Reads digits up to the first that is not one. The number is unsigned unless the new base is negative.
fn conv(row: Row) -> Result<Value> {
    let (text, from, to) = (row.str(0).trim_matches(' '), row.int(1), row.int(2));
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.abs()) {
        return Ok(Value::Null);
    }
    let (is_negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let mut digits = digits.chars().map_while(|digit| digit.to_digit(from as u32));
    let size = digits.try_fold(0u64, |size, digit| size.checked_mul(from as u64)?.checked_add(digit.into()));
    let size = size.ok_or_else(|| Error::data("the number overflows 64 bits"))?;
    let is_huge = (size as i64) < 0;
    let (has_minus, mut rest) = match (to < 0, is_negative) {
        (true, _) => (is_negative || is_huge, (size as i64).unsigned_abs()),
        (false, true) => (false, if is_huge { u64::MAX } else { size.wrapping_neg() }),
        (false, false) => (false, size),
    };
    let (base, mut backwards) = (to.unsigned_abs(), Vec::new());
    while rest > 0 || backwards.is_empty() {
        backwards.push(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[(rest % base) as usize]);
        rest /= base;
    }
    backwards.extend(has_minus.then_some(b'-'));
    backwards.reverse();
    ok(backwards)
}
