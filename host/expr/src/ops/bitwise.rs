//! Operators on the bits of integers.

use arrow::datatypes::DataType;
use wasmill_model::{Result, Zone};

use super::{Op, arithmetic::unsupported};
use crate::{
    Call, Expr, Operation,
    coerce::{common_type, implicit, wrong_type},
    kernel::ok,
};

pub(super) fn combine(op: Op, left: Expr, right: Expr) -> Result<Expr> {
    let common = match common_type(left.data_type(), right.data_type()) {
        Some(DataType::Null) => DataType::Int32,
        Some(common) if common.is_integer() => common,
        _ => return Err(unsupported(op, left.data_type(), right.data_type())),
    };
    let operands =
        [left, right].into_iter().map(|side| implicit("a bitwise operator", side, &common, Zone::UTC));
    let call = Call::new(Operation::Binary(op), operands.collect::<Result<_>>()?, common, move |args| {
        args.map(&mut |row| match op {
            Op::BitAnd => ok(row.int(0) & row.int(1)),
            Op::BitOr => ok(row.int(0) | row.int(1)),
            _ => ok(row.int(0) ^ row.int(1)),
        })
    });
    Ok(call.fold())
}

/// As in Java, only the low bits of the distance count.
pub(super) fn shift(op: Op, value: Expr, distance: Expr) -> Result<Expr> {
    let is_long = *value.data_type() == DataType::Int64;
    let data_type = if is_long { DataType::Int64 } else { DataType::Int32 };
    let operands = vec![
        implicit("a shift", value, &data_type, Zone::UTC)?,
        implicit("a shift", distance, &DataType::Int32, Zone::UTC)?,
    ];
    let call = Call::new(Operation::Binary(op), operands, data_type, move |args| {
        args.map(&mut |row| {
            let (value, distance) = (row.int(0), row.int(1) as u32);
            match (op, is_long) {
                (Op::ShiftLeft, true) => ok(value.wrapping_shl(distance)),
                (Op::ShiftLeft, false) => ok((value as i32).wrapping_shl(distance)),
                (Op::ShiftRight, true) => ok(value.wrapping_shr(distance)),
                (Op::ShiftRight, false) => ok((value as i32).wrapping_shr(distance)),
                (_, true) => ok((value as u64).wrapping_shr(distance) as i64),
                (_, false) => ok((value as u32).wrapping_shr(distance) as i32),
            }
        })
    });
    Ok(call.fold())
}

/// `~value`
pub fn bit_not(value: Expr) -> Result<Expr> {
    match value.data_type().clone() {
        DataType::Null => Ok(Expr::null(&DataType::Int32)),
        integer if integer.is_integer() => {
            Ok(Call::new("~", vec![value], integer, |args| args.map(&mut |row| ok(!row.int(0)))).fold())
        }
        other => Err(wrong_type("`~`", "an integer", &other)),
    }
}
