//! Which types meet in which, and which casts are made unasked, under Spark's ANSI rules.

use arrow::datatypes::DataType::{self, *};
use wasmill_model::{
    Error, Result, Zone,
    types::{self, type_name},
};

use crate::{CastMode, Expr, cast, decimal, interval::Span};

pub fn is_datetime(data_type: &DataType) -> bool {
    matches!(data_type, Date32 | Timestamp(..))
}

pub fn is_decimal(data_type: &DataType) -> bool {
    matches!(data_type, Decimal128(..))
}

/// The type that values of both types are compared or mixed in.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    widen(a, b, true)
}

/// Like [`common_type`], but struct fields pair up by position whatever their names.
pub(crate) fn comparison_type(a: &DataType, b: &DataType) -> Option<DataType> {
    widen(a, b, false)
}

fn widen(a: &DataType, b: &DataType, by_name: bool) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) => match other {
            _ if other.is_integer() => Int64,
            _ if other.is_numeric() => Float64,
            Boolean | Binary | Date32 | Timestamp(..) => other.clone(),
            _ => return None,
        },
        _ if a.is_integer() && b.is_integer() => if types::widens(a, b) { b } else { a }.clone(),
        _ if a.is_numeric() && b.is_numeric() => match decimal::shape(a).zip(decimal::shape(b)) {
            Some(((p, s), (q, t))) => {
                let digits = (p - s).max(q - t);
                decimal::bounded(digits + s.max(t), s.max(t).min(decimal::MAX_PRECISION - digits))
            }
            None => Float64,
        },
        (Timestamp(..), Timestamp(..)) => types::timestamp(),
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time.clone(),
        (List(a), List(b)) => types::list(widen(a.data_type(), b.data_type(), by_name)?),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| {
                let paired = !by_name || types::same_name(a.name(), b.name());
                let common = widen(a.data_type(), b.data_type(), by_name).filter(|_| paired)?;
                Some(types::field(a.name(), common))
            });
            Struct(fields.collect::<Option<_>>()?)
        }
        _ => {
            let ((k, v), (l, w)) = types::map_parts(a).zip(types::map_parts(b))?;
            types::map(widen(k, l, by_name)?, widen(v, w, by_name)?)
        }
    })
}

/// The common type of any number of types. `what` names the place in the error.
pub fn common_type_of<'a>(what: &str, all: impl IntoIterator<Item = &'a DataType>) -> Result<DataType> {
    all.into_iter().try_fold(Null, |so_far, next| {
        common_type(&so_far, next).ok_or_else(|| mismatch(what, &so_far, next))
    })
}

pub(crate) fn mismatch(what: &str, a: &DataType, b: &DataType) -> Error {
    Error::invalid(format!("{what} cannot mix {} with {}; CAST one of them", type_name(a), type_name(b)))
}

/// Casts all the values to their common type.
pub fn unify(what: &str, values: Vec<Expr>, zone: Zone) -> Result<Vec<Expr>> {
    let common = common_type_of(what, values.iter().map(Expr::data_type))?;
    values.into_iter().map(|value| cast(value, &common, CastMode::Ansi, zone)).collect()
}

/// Whether a function that takes `to` also takes `from`.
pub fn casts_implicitly(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Null, _) => true,
        (Utf8, other) => !other.is_nested() && Span::of(other).is_none(),
        (other, Utf8) => !other.is_nested(),
        (List(from), List(to)) => casts_implicitly(from.data_type(), to.data_type()),
        _ => (from.is_numeric() && to.is_numeric()) || (is_datetime(from) && is_datetime(to)),
    }
}

/// Passes a value to something that takes `to`.
pub fn implicit(what: &str, value: Expr, to: &DataType, zone: Zone) -> Result<Expr> {
    match casts_implicitly(value.data_type(), to) {
        true => cast(value, to, CastMode::Ansi, zone),
        false => Err(wrong_type(what, &type_name(to), value.data_type())),
    }
}

/// Passes a value to something that takes any number. Text is read as a DOUBLE.
pub fn numeric(what: &str, value: Expr) -> Result<Expr> {
    match value.data_type() {
        Null | Utf8 => cast(value, &Float64, CastMode::Ansi, Zone::UTC),
        number if number.is_numeric() => Ok(value),
        other => Err(wrong_type(what, "a number", other)),
    }
}

/// Passes a value to something that takes a condition.
pub fn condition(what: &str, value: Expr) -> Result<Expr> {
    match value.data_type() {
        Boolean => Ok(value),
        Null => Ok(Expr::null(&Boolean)),
        other => Err(wrong_type(what, "BOOLEAN", other)),
    }
}

pub fn wrong_type(what: &str, wanted: &str, found: &DataType) -> Error {
    Error::invalid(format!("{what} needs {wanted}, not {}; CAST it or give another value", type_name(found)))
}

pub fn check_arity(name: &str, allowed: &std::ops::RangeInclusive<usize>, given: usize) -> Result<()> {
    let wanted = match (*allowed.start(), *allowed.end()) {
        _ if allowed.contains(&given) => return Ok(()),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (1, 1) => "1 argument".into(),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(Error::invalid(format!("{name} takes {wanted}, not {given}")))
}
