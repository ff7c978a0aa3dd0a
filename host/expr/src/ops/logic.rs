//! Three-valued logic and the conditionals.

use std::sync::Arc;

use arrow::{array::AsArray, compute, datatypes::DataType};
use wasmill_model::{Result, Zone, refuse};

use crate::{
    Call, Expr, Operation, Value,
    coerce::{condition, implicit, unify},
};

/// Unlike a condition, this may be text such as `'true'`.
fn operand(what: &str, value: Expr) -> Result<Expr> {
    implicit(what, value, &DataType::Boolean, Zone::UTC)
}

pub fn and(left: Expr, right: Expr) -> Result<Expr> {
    Ok(connect(false, operand("AND", left)?, operand("AND", right)?))
}

pub fn or(left: Expr, right: Expr) -> Result<Expr> {
    Ok(connect(true, operand("OR", left)?, operand("OR", right)?))
}

/// Joins conditions with AND. `None` if there are none.
pub fn and_all(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    conditions.into_iter().reduce(|left, right| connect(false, left, right))
}

fn connect(deciding: bool, left: Expr, right: Expr) -> Expr {
    let is = |side: &Expr, value: bool| side.constant() == Some(Value::Bool(value));
    if is(&left, deciding) || is(&right, !deciding) {
        left
    } else if is(&right, deciding) || is(&left, !deciding) {
        right
    } else if deciding {
        Expr::Or(left.into(), right.into())
    } else {
        Expr::And(left.into(), right.into())
    }
}

pub fn not(value: Expr) -> Result<Expr> {
    Ok(invert(operand("NOT", value)?))
}

fn invert(condition: Expr) -> Expr {
    Call::new(Operation::Not, vec![condition], DataType::Boolean, |args| {
        Ok(Arc::new(compute::not(args.columns[0].as_boolean())?))
    })
    .fold()
}

pub fn is_null(value: Expr) -> Expr {
    Call::new(Operation::IsNull, vec![value], DataType::Boolean, |args| {
        Ok(Arc::new(compute::is_null(&args.columns[0])?))
    })
    .fold()
}

pub fn is_not_null(value: Expr) -> Expr {
    invert(is_null(value))
}

/// `CASE WHEN … THEN … ELSE … END`
pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>, zone: Zone) -> Result<Expr> {
    let (conditions, mut values): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    values.push(otherwise.unwrap_or_else(|| Expr::null(&DataType::Null)));
    let mut values = unify("CASE", values, zone)?;
    let mut otherwise = values.remove(conditions.len());
    let conditions =
        conditions.into_iter().map(|when| condition("WHEN", when)).collect::<Result<Vec<_>>>()?;
    let mut branches = Vec::new();
    for (when, then) in conditions.into_iter().zip(values) {
        match when.constant() {
            Some(Value::Bool(true)) => {
                otherwise = then;
                break;
            }
            Some(_) => {}
            None => branches.push((when, then)),
        }
    }
    Ok(if branches.is_empty() { otherwise } else { Expr::Case { branches, otherwise: otherwise.into() } })
}

pub fn coalesce(values: Vec<Expr>, zone: Zone) -> Result<Expr> {
    let mut values = unify("coalesce", values, zone)?;
    let Some(last) = values.pop() else { refuse!("coalesce needs at least one argument") };
    values.retain(|value| value.constant() != Some(Value::Null));
    values.push(last);
    let is_decided = values.len() == 1 || values[0].as_literal().is_some();
    Ok(if is_decided { values.swap_remove(0) } else { Expr::Coalesce(values) })
}
