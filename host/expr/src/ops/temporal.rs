//! Arithmetic on dates, timestamps and intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    DataType::{self, *},
    IntervalUnit::MonthDayNano,
    i256,
};
use wasmill_model::{Result, Zone, types};
use wasmill_text::datetime::DAY;

use super::{
    Op,
    arithmetic::{divided_by_zero, overflow, unsupported, whole_columns},
};
use crate::{
    Call, CastMode, Expr, Operation, Value, cast,
    coerce::{self, common_type, is_datetime},
    decimal,
    interval::{self, Span, parts},
    kernel::{Args, Row},
};

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, Duration(_) | Interval(_))
}

/// A call whose rows overflow where `each` gives `None`.
fn checked(
    op: Op,
    operands: [Expr; 2],
    data_type: DataType,
    each: impl Fn(Row) -> Option<Value<'static>> + Send + Sync + 'static,
) -> Call {
    Call::new(Operation::Binary(op), operands.into(), data_type, move |args| by_rows(op, args, &each))
}

fn by_rows(op: Op, args: &Args, each: &dyn Fn(Row) -> Option<Value<'static>>) -> Result<ArrayRef> {
    args.map(&mut |row| match op {
        Op::Divide | Op::IntegerDivide if row.float(1) == 0.0 => Err(divided_by_zero()),
        _ => each(row).ok_or_else(|| overflow(args.data_type())),
    })
}

/// The call, and its units if it gives an interval.
pub(super) fn bind(op: Op, left: Expr, right: Expr, zone: Zone) -> Result<(Call, Option<Span>)> {
    let (a, b) = (left.data_type().clone(), right.data_type().clone());
    let to = |value: Expr, data_type: &DataType| cast(value, data_type, CastMode::Ansi, zone);
    let is_sum = matches!(op, Op::Add | Op::Subtract);
    let sign = if op == Op::Subtract { -1 } else { 1 };
    let call = match (&a, &b) {
        (Null, _) if op != Op::Multiply && (op != Op::Add || is_interval(&b)) => {
            return bind(op, to(left, &b)?, right, zone);
        }
        (_, Null) if is_sum => {
            let stand_in = match (&a, op) {
                (Date32 | Timestamp(..), Op::Add) => types::DAY_TIME_INTERVAL,
                _ => a,
            };
            return bind(op, left, Expr::null(&stand_in), zone);
        }
        (_, Date32 | Timestamp(..) | Utf8) if op == Op::Add && !is_datetime(&a) && a != Utf8 => {
            return bind(op, right, left, zone);
        }
        _ if op == Op::Multiply && !a.is_temporal() => return bind(op, right, left, zone),
        (Date32, Int8 | Int16 | Int32) if is_sum => {
            checked(op, [left, right], Date32, move |row| Some((row.int(0) + sign * row.int(1)).into()))
        }
        (Date32, Utf8) if op == Op::Add => return bind(op, left, to(right, &Int32)?, zone),
        (Date32 | Timestamp(..) | Utf8, Date32 | Timestamp(..) | Utf8) if op == Op::Subtract => {
            let common = common_type(&a, &b).ok_or_else(|| unsupported(op, &a, &b))?;
            return Ok(difference([to(left, &common)?, to(right, &common)?], zone));
        }
        (Utf8, Duration(_) | Interval(MonthDayNano)) if is_sum => {
            // Spark moves the text as a timestamp and gives text back.
            let moved = super::binary(op, to(left, &types::timestamp())?, right, zone)?;
            Call::new(Operation::Cast(CastMode::Ansi), vec![moved], Utf8, move |args| {
                crate::cast_array(&args.columns[0], &Utf8, CastMode::Ansi, zone)
            })
        }
        (Date32, Duration(_)) if is_sum && !is_whole_days(&right) => {
            return bind(op, to(left, &types::timestamp())?, right, zone);
        }
        (Date32 | Timestamp(..), Duration(_) | Interval(_)) if is_sum => {
            advance(op, [left, right], sign, zone)
        }
        (Interval(MonthDayNano), Interval(MonthDayNano)) if is_sum => {
            checked(op, [left, right], a, move |row| {
                let [(m, d, t), (n, e, u)] = [0, 1].map(|side| parts(row, side));
                interval::calendar(m + sign * n, d + sign * e, t + sign * u).map(Into::into)
            })
        }
        _ if a == b && Span::of(&a).is_some() => {
            let span = left.span().zip(right.span()).map(|(left, right)| left.union(right));
            let operands = [left, right];
            match op {
                Op::Add | Op::Subtract => {
                    let sum =
                        move |row: Row| Some(row.int(0).checked_add(row.int(1).checked_mul(sign)?)?.into());
                    return Ok((checked(op, operands, a, sum), span));
                }
                Op::Divide => {
                    checked(op, operands, Float64, |row| Some((row.float(0) / row.float(1)).into()))
                }
                Op::IntegerDivide => {
                    checked(op, operands, Int64, |row| row.int(0).checked_div(row.int(1)).map(Into::into))
                }
                _ => return Err(unsupported(op, &a, &b)),
            }
        }
        _ if matches!(op, Op::Multiply | Op::Divide) && is_interval(&a) && !b.is_temporal() => {
            let (span, factor) = (Span::of(&a), coerce::numeric(&format!("`{op}`"), right)?);
            let scale = if span.is_some() { scale } else { scale_calendar };
            return Ok((checked(op, [left, factor], a, move |row| scale(op, row)), span));
        }
        _ => return Err(unsupported(op, &a, &b)),
    };
    Ok((call, None))
}

fn is_whole_days(length: &Expr) -> bool {
    match length.span() {
        Some(span) => span == Span::DAYS,
        None => matches!(length.constant(), Some(Value::Int(micros)) if micros % DAY == 0),
    }
}

/// The clocks that a type's values are read on.
fn clocks(data_type: &DataType, zone: Zone) -> Zone {
    if matches!(data_type, Timestamp(_, Some(_))) { zone } else { Zone::UTC }
}

fn advance(op: Op, operands: [Expr; 2], sign: i64, zone: Zone) -> Call {
    let data_type = operands[0].data_type().clone();
    let (zone, unit) = (clocks(&data_type, zone), if data_type == Date32 { DAY } else { 1 });
    // Unless it spans days of a zone whose clocks change, a timestamp moves by an exact time.
    let is_short =
        matches!(operands[1].constant(), Some(Value::Int(micros)) if micros.unsigned_abs() < DAY as u64);
    let is_exact = data_type != Date32
        && matches!(operands[1].data_type(), Duration(_))
        && (is_short || matches!(zone, Zone::Fixed(_)));
    let each = move |row: Row| {
        let (months, days, micros) = parts(row, 1);
        let start = row.int(0).checked_mul(unit)?;
        let moved = interval::advance(start, sign * months, sign * days, sign * micros, zone)?;
        // A date cannot be moved by part of a day.
        (moved % unit == 0).then_some((moved / unit).into())
    };
    Call::new(Operation::Binary(op), operands.into(), data_type, move |args| {
        is_exact.then(|| whole_columns(op, args)).flatten().map_or_else(|| by_rows(op, args, &each), Ok)
    })
}

/// As in Spark, this is the difference between what the clocks show.
fn difference(operands: [Expr; 2], zone: Zone) -> (Call, Option<Span>) {
    let zone = clocks(operands[0].data_type(), zone);
    let (unit, span) =
        if *operands[0].data_type() == Date32 { (DAY, Span::DAYS) } else { (1, Span::DAY_TO_SECOND) };
    let call = checked(Op::Subtract, operands, types::DAY_TIME_INTERVAL, move |row| {
        Some(zone.to_local(row.int(0)).checked_sub(zone.to_local(row.int(1)))?.checked_mul(unit)?.into())
    });
    (call, Some(span))
}

/// An interval times or over a number, rounded half up.
fn scale(op: Op, row: Row) -> Option<Value<'static>> {
    if row.data_type(1).is_floating() {
        let exact =
            if op == Op::Multiply { row.float(0) * row.float(1) } else { row.float(0) / row.float(1) };
        return (exact.abs() < i64::MAX as f64).then_some((exact.round() as i64).into());
    }
    let (length, factor, places) = (i256::from(row.int(0)), i256::from_i128(row.decimal(1)), row.scale(1));
    let exact = match op {
        Op::Multiply => decimal::scaled_quotient(length.checked_mul(factor)?, (-places).into(), i256::ONE),
        _ => decimal::scaled_quotient(length, places.into(), factor),
    };
    exact?.try_into().ok().map(Value::Int)
}

/// Part of a month is dropped, and part of a day becomes time.
fn scale_calendar(op: Op, row: Row) -> Option<Value<'static>> {
    let scaled =
        |part: i64| if op == Op::Multiply { part as f64 * row.float(1) } else { part as f64 / row.float(1) };
    let [months, days, micros] = <[i64; 3]>::from(parts(row, 0)).map(scaled);
    interval::calendar(months as i64, days as i64, (micros + days.fract() * DAY as f64).round() as i64)
        .map(Into::into)
}
