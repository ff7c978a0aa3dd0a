//! Arithmetic on numbers.
//!
//! Arrow's kernels go first. If one fails, the rows are done one by one, which finds the values to
//! show in the error or, for the `try_` functions, the rows to make NULL.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Decimal128Array},
    compute::kernels::numeric,
    datatypes::{DataType, Decimal128Type, Float64Type, i256},
};
use wasmill_model::{Error, Result, Zone, refuse, types::type_name};

use super::Op;
use crate::{
    Call, CastMode, Expr, Operation, Value, cast,
    coerce::{self, common_type, is_decimal},
    decimal, interval,
    kernel::{Args, Operand, Row, ok},
    value::integer_range,
};

pub(super) fn unsupported(op: Op, left: &DataType, right: &DataType) -> Error {
    Error::invalid(format!("there is no {} {op} {}; CAST one side", type_name(left), type_name(right)))
}

pub(super) fn divided_by_zero() -> Error {
    Error::data("division by zero; guard it with CASE, or use try_divide or try_mod to get NULL")
}

pub(super) fn overflow(data_type: &DataType) -> Error {
    Error::data(format!(
        "the result overflows {}; CAST to a wider type, or use try_add and its kin to get NULL",
        type_name(data_type)
    ))
}

pub(super) fn bind(op: Op, left: Expr, right: Expr) -> Result<Call> {
    let (a, b) = (left.data_type(), right.data_type());
    let common = match common_type(a, b) {
        Some(DataType::Null) if op == Op::IntegerDivide => DataType::Int64,
        Some(DataType::Null) => DataType::Float64,
        Some(common) if common.is_numeric() => common,
        _ => return Err(unsupported(op, a, b)),
    };
    if is_decimal(&common) {
        return bind_decimal(op, as_decimal(left, &common)?, as_decimal(right, &common)?);
    }
    let common = match op {
        Op::Divide => DataType::Float64,
        Op::IntegerDivide if common.is_floating() => return Err(unsupported(op, a, b)),
        Op::IntegerDivide => DataType::Int64,
        _ => common,
    };
    let operands = [left, right].into_iter().map(|side| cast(side, &common, CastMode::Ansi, Zone::UTC));
    Ok(Call::new(Operation::Binary(op), operands.collect::<Result<_>>()?, common, move |args| {
        match whole_columns(op, args) {
            Some(result) => Ok(result),
            None if args.data_type().is_floating() => args.map(&mut |row| floats(op, row)),
            None => args.map(&mut |row| integers(op, row)),
        }
    }))
}

pub(super) fn whole_columns(op: Op, args: &Args) -> Option<ArrayRef> {
    let (left, right) = (&args.columns[0], &args.columns[1]);
    let kernel = match op {
        Op::Add => numeric::add,
        Op::Subtract => numeric::sub,
        Op::Multiply => numeric::mul,
        Op::IntegerDivide => numeric::div,
        Op::Divide if !right.as_primitive::<Float64Type>().values().contains(&0.0) => numeric::div,
        Op::Remainder if args.data_type().is_integer() => numeric::rem,
        _ => return None,
    };
    kernel(&Operand(left), &Operand(right)).ok()
}

fn integers(op: Op, row: Row) -> Result<Value> {
    let (a, b) = (row.int(0), row.int(1));
    let result = match op {
        Op::Add => a.checked_add(b),
        Op::Subtract => a.checked_sub(b),
        Op::Multiply => a.checked_mul(b),
        _ if b == 0 => return Err(divided_by_zero()),
        Op::IntegerDivide => a.checked_div(b),
        Op::PositiveRemainder if a.wrapping_rem(b) < 0 => {
            Some(a.wrapping_rem(b).wrapping_add(b).wrapping_rem(b))
        }
        _ => Some(a.wrapping_rem(b)),
    };
    let (min, max) = integer_range(row.data_type(0));
    ok(result.filter(|result| (min..=max).contains(result)).ok_or_else(|| overflow(row.data_type(0)))?)
}

fn floats(op: Op, row: Row) -> Result<Value> {
    let (a, b) = (row.float(0), row.float(1));
    ok(match op {
        Op::Add => a + b,
        Op::Subtract => a - b,
        Op::Multiply => a * b,
        _ if b == 0.0 => return Err(divided_by_zero()),
        Op::Divide => a / b,
        Op::PositiveRemainder if a % b < 0.0 => (a % b + b) % b,
        _ => a % b,
    })
}

/// An integer constant takes only the digits that it has, so that it costs the result no precision.
fn as_decimal(value: Expr, common: &DataType) -> Result<Expr> {
    let to = match (value.data_type(), value.constant()) {
        (DataType::Int16 | DataType::Int32 | DataType::Int64, Some(Value::Int(number))) => {
            decimal::bounded(number.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1, 0)
        }
        (own, _) => decimal::shape(own).map_or(common.clone(), |(p, s)| decimal::bounded(p, s)),
    };
    cast(value, &to, CastMode::Ansi, Zone::UTC)
}

fn bind_decimal(op: Op, left: Expr, right: Expr) -> Result<Call> {
    let shapes = decimal::shape(left.data_type()).zip(decimal::shape(right.data_type()));
    let ((p, s), (q, t)) = shapes.ok_or_else(|| unsupported(op, left.data_type(), right.data_type()))?;
    let data_type = match op {
        Op::Add | Op::Subtract => decimal::adjusted((p - s).max(q - t) + s.max(t) + 1, s.max(t)),
        Op::Multiply => decimal::adjusted(p + q + 1, s + t),
        Op::Divide => decimal::adjusted(p - s + t + (s + q + 1).max(6), (s + q + 1).max(6)),
        Op::IntegerDivide => DataType::Int64,
        _ => decimal::adjusted((p - s).min(q - t) + s.max(t), s.max(t)),
    };
    let (precision, scale) = decimal::shape(&data_type).unwrap_or_default();
    Ok(Call::new(Operation::Binary(op), vec![left, right], data_type, move |args| {
        if let Some(result) = whole_decimals(op, args, (s, t)) {
            return Ok(result);
        }
        args.map(&mut |row| {
            let (a, b) = (row.decimal(0), row.decimal(1));
            if b == 0 && !matches!(op, Op::Add | Op::Subtract | Op::Multiply) {
                return Err(divided_by_zero());
            }
            let exact = narrow_decimals(op, (a, s), (b, t), scale)
                .or_else(|| wide_decimals(op, (a, s), (b, t), scale));
            let value = match op {
                Op::IntegerDivide => exact.and_then(|value| i64::try_from(value).ok()).map(Value::Int),
                _ => exact.filter(|value| decimal::fits(*value, precision as u8)).map(Value::Decimal),
            };
            value.ok_or_else(|| overflow(args.data_type()))
        })
    }))
}

/// Arrow's decimal kernels neither round nor check the precision as Spark does. `None` if a row needs more care.
fn whole_decimals(op: Op, args: &Args, (s, t): (i32, i32)) -> Option<ArrayRef> {
    let (Op::Add | Op::Subtract | Op::Multiply, &DataType::Decimal128(precision, scale)) =
        (op, args.data_type())
    else {
        return None;
    };
    let values =
        |side: usize| args.columns[side].as_primitive_opt::<Decimal128Type>().map(|side| &side.values()[..]);
    let (left, right, mut results) = (values(0)?, values(1)?, Vec::with_capacity(args.rows));
    for row in 0..args.rows {
        // A constant has one row.
        let (a, b) = (left[row.min(left.len() - 1)], right[row.min(right.len() - 1)]);
        let result = narrow_decimals(op, (a, s), (b, t), scale.into());
        results.push(result.filter(|result| decimal::fits(*result, precision))?);
    }
    Some(Arc::new(
        Decimal128Array::new(results.into(), args.nulls()).with_data_type(args.data_type().clone()),
    ))
}

/// The common operations, when every step fits 128 bits.
#[inline]
fn narrow_decimals(op: Op, (a, s): (i128, i32), (b, t): (i128, i32), scale: i32) -> Option<i128> {
    let aligned = || decimal::shift(a, s.max(t) - s).zip(decimal::shift(b, s.max(t) - t));
    match op {
        Op::Add => decimal::shift(aligned().and_then(|(a, b)| a.checked_add(b))?, scale - s.max(t)),
        Op::Subtract => decimal::shift(aligned().and_then(|(a, b)| a.checked_sub(b))?, scale - s.max(t)),
        Op::Multiply => decimal::shift(a.checked_mul(b)?, scale - s - t),
        Op::Divide if scale + t >= s => Some(decimal::divide_half_up(decimal::shift(a, scale + t - s)?, b)),
        _ => None,
    }
}

fn wide_decimals(op: Op, (a, s): (i128, i32), (b, t): (i128, i32), scale: i32) -> Option<i128> {
    let (a, b) = (i256::from_i128(a), i256::from_i128(b));
    match op {
        Op::Multiply => return decimal::scaled_quotient(a.checked_mul(b)?, scale - s - t, i256::ONE),
        Op::Divide => return decimal::scaled_quotient(a, scale + t - s, b),
        _ => {}
    }
    let (a, b) = (decimal::widen(a, s.max(t) - s)?, decimal::widen(b, s.max(t) - t)?);
    let exact = match op {
        Op::Add => a.checked_add(b)?,
        Op::Subtract => a.checked_sub(b)?,
        Op::IntegerDivide => return a.checked_div(b)?.to_i128(),
        Op::PositiveRemainder if (a % b).is_negative() => (a % b + b) % b,
        _ => a % b,
    };
    decimal::scaled_quotient(exact, scale - s.max(t), i256::ONE)
}

/// Unary `+`, which only checks the type.
pub fn plus(value: Expr) -> Result<Expr> {
    match value.data_type() {
        DataType::Duration(_) | DataType::Interval(_) => Ok(value),
        time if time.is_temporal() => refuse!("a {} has no sign; subtract it from another", type_name(time)),
        _ => coerce::numeric("a sign", value),
    }
}

pub fn negate(value: Expr) -> Result<Expr> {
    let value = plus(value)?;
    let (data_type, span) = (value.data_type().clone(), value.span());
    let call = Call::new(Operation::Negate, vec![value], data_type, |args| {
        args.map(&mut |row| {
            let negated = match row.readers[0].value(row.index) {
                Some(Value::Float(value)) => Some(Value::Float(-value)),
                Some(Value::Decimal(value)) => Some(Value::Decimal(-value)),
                Some(Value::Calendar(c)) => {
                    interval::calendar(-i64::from(c.months), -i64::from(c.days), -(c.nanoseconds / 1000))
                        .map(Into::into)
                }
                _ => row.int(0).checked_neg().map(Value::Int),
            };
            negated.ok_or_else(|| overflow(args.data_type()))
        })
    });
    Ok(call.fold().with_span(span))
}
