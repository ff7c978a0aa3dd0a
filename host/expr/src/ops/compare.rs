//! Comparisons, BETWEEN and IN.

use std::{cmp::Ordering, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, StringArray},
    buffer::{BooleanBuffer, NullBuffer},
    compute::{kernels::cmp, or_kleene},
    datatypes::DataType,
};
use hashbrown::HashSet;
use wasmill_model::{Result, Zone};

use super::{Op, and};
use crate::{
    Call, CastMode, Expr, Operation, Reader, Value, cast,
    coerce::{comparison_type, mismatch},
    kernel::{Args, Operand, expand},
    order::{self, KeyEncoder},
    value::integer_range,
};

/// Up to this many choices, comparing with each is quicker than hashing.
const SHORT_LIST: usize = 8;

/// Casts values to the type that they are compared in.
fn comparable(what: &str, mut values: Vec<Expr>, zone: Zone) -> Result<Vec<Expr>> {
    narrow_constants(&mut values);
    let common = values.iter().map(Expr::data_type).try_fold(DataType::Null, |so_far, next| {
        comparison_type(&so_far, next).ok_or_else(|| mismatch(what, &so_far, next))
    })?;
    order::require_order(what, &common)?;
    let common = if common.is_null() { DataType::Boolean } else { common };
    values.into_iter().map(|value| cast(value, &common, CastMode::Ansi, zone)).collect()
}

/// Gives integer constants the first value's integer type where they fit it, which spares casting it.
fn narrow_constants(values: &mut [Expr]) {
    let Some((first, others)) = values.split_first_mut() else { return };
    let (min, max) = integer_range(first.data_type());
    for other in others.iter_mut().filter(|o| o.data_type().is_integer() && first.data_type().is_integer()) {
        if let Some(Value::Int(number)) = other.constant()
            && (min..=max).contains(&number)
            && let Ok(narrow) = Expr::typed(number, first.data_type())
        {
            *other = narrow;
        }
    }
}

pub(super) fn compare(op: Op, left: Expr, right: Expr, zone: Zone) -> Result<Expr> {
    let operands = comparable(&format!("`{op}`"), vec![left, right], zone)?;
    let kernel =
        move |args: &Args| Ok(Arc::new(columns(op, &args.columns[0], &args.columns[1])?) as ArrayRef);
    Ok(Call::new(Operation::Binary(op), operands, DataType::Boolean, kernel).fold())
}

pub fn between(value: Expr, low: Expr, high: Expr, zone: Zone) -> Result<Expr> {
    and(compare(Op::GtEq, value.clone(), low, zone)?, compare(Op::LtEq, value, high, zone)?)
}

fn columns(op: Op, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
    if left.data_type().is_nested() {
        return nested(op, left, right);
    }
    if let (Op::Eq | Op::NotEq, Some(texts), 1) = (op, left.as_string_opt(), right.len())
        && right.is_valid(0)
    {
        let equal = equal_to_text(texts, right.as_string::<i32>().value(0).as_bytes());
        return Ok(BooleanArray::new(if op == Op::Eq { equal } else { !&equal }, left.nulls().cloned()));
    }
    let kernel = match op {
        Op::Eq => cmp::eq,
        Op::NotEq => cmp::neq,
        Op::Lt => cmp::lt,
        Op::LtEq => cmp::lt_eq,
        Op::Gt => cmp::gt,
        Op::GtEq => cmp::gt_eq,
        _ => cmp::not_distinct,
    };
    Ok(kernel(&Operand(&order::normalize(left)?), &Operand(&order::normalize(right)?))?)
}

/// Compares the length and the first eight bytes without a branch, which settles most rows.
fn equal_to_text(texts: &StringArray, wanted: &[u8]) -> BooleanBuffer {
    let (offsets, data) = (texts.value_offsets(), texts.value_data());
    let word = |bytes: &[u8]| match bytes.first_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    let (head, mask) = (word(wanted), word(&[0xff; 8][..wanted.len().min(8)]));
    BooleanBuffer::collect_bool(texts.len(), |row| {
        let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
        let alike = (end - start == wanted.len()) & (word(&data[start..]) & mask == head);
        if wanted.len() <= 8 { alike } else { alike && data[start..end] == *wanted }
    })
}

fn nested(op: Op, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
    let test = match op {
        Op::NotEq => Ordering::is_ne,
        Op::Lt => Ordering::is_lt,
        Op::LtEq => Ordering::is_le,
        Op::Gt => Ordering::is_gt,
        Op::GtEq => Ordering::is_ge,
        _ => Ordering::is_eq,
    };
    let (compare, a, b) = (order::comparator(left, right)?, Reader::new(left), Reader::new(right));
    let answer = |row| {
        let is_known = op == Op::NullSafeEq || !(a.is_null(row) || b.is_null(row));
        is_known.then(|| test(compare(a.position(row), b.position(row))))
    };
    Ok((0..left.len().max(right.len())).map(answer).collect())
}

/// `value IN (choices)`, which is NULL if nothing matches and a choice is NULL.
pub fn in_list(value: Expr, choices: Vec<Expr>, zone: Zone) -> Result<Expr> {
    let operands = comparable("IN", [value].into_iter().chain(choices).collect(), zone)?;
    let constants: Option<Vec<_>> = operands[1..].iter().map(Expr::as_literal).collect();
    let Some(constants) = constants.filter(|constants| constants.len() > SHORT_LIST) else {
        return Ok(Call::new(Operation::In, operands, DataType::Boolean, equals_any).fold());
    };
    let encoder = KeyEncoder::new(operands[0].data_type())?;
    let has_null = constants.iter().any(|constant| constant.is_null(0));
    let keys = constants.iter().map(|constant| Ok(encoder.encode(constant)?.row(0).data().to_vec()));
    let keys: HashSet<Vec<u8>> = keys.collect::<Result<_>>()?;
    let call = Call::new(Operation::In, operands, DataType::Boolean, move |args| {
        let values = &args.columns[0];
        let rows = encoder.encode(values)?;
        let found = BooleanBuffer::collect_bool(values.len(), |row| keys.contains(rows.row(row).data()));
        let unknown = has_null.then(|| NullBuffer::new(found.clone()));
        Ok(Arc::new(BooleanArray::new(found, NullBuffer::union(values.nulls(), unknown.as_ref()))))
    });
    Ok(call.fold())
}

fn equals_any(args: &Args) -> Result<ArrayRef> {
    let value = expand(&args.columns[0], args.rows)?;
    let mut found = BooleanArray::new(BooleanBuffer::new_unset(args.rows), None);
    for choice in &args.columns[1..] {
        found = or_kleene(&found, &columns(Op::Eq, &value, choice)?)?;
    }
    Ok(Arc::new(found))
}
