//! SQL's operators. Each function checks and coerces its operands, and folds constants.

mod access;
mod arithmetic;
mod bitwise;
mod compare;
mod like;
mod logic;
mod temporal;

use std::fmt;

use wasmill_model::{Result, Zone};

pub use self::{
    access::{field, field_at, index, lookup, named_struct, pick},
    arithmetic::{negate, plus},
    bitwise::bit_not,
    compare::{between, in_list},
    like::like,
    logic::{and, and_all, case, coalesce, is_not_null, is_null, not, or},
};
use crate::Expr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`
    IntegerDivide,
    Remainder,
    /// `pmod`
    PositiveRemainder,
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    /// `<=>`
    NullSafeEq,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

impl Op {
    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Eq | Self::NotEq | Self::Lt | Self::LtEq | Self::Gt | Self::GtEq | Self::NullSafeEq
        )
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::IntegerDivide => "div",
            Self::Remainder => "%",
            Self::PositiveRemainder => "pmod",
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
            Self::NullSafeEq => "<=>",
            Self::And => "AND",
            Self::Or => "OR",
            Self::BitAnd => "&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::ShiftRightUnsigned => ">>>",
        })
    }
}

/// `||` is not here: it is the function `concat`.
pub fn binary(op: Op, left: Expr, right: Expr, zone: Zone) -> Result<Expr> {
    match op {
        Op::And => and(left, right),
        Op::Or => or(left, right),
        Op::BitAnd | Op::BitOr | Op::BitXor => bitwise::combine(op, left, right),
        Op::ShiftLeft | Op::ShiftRight | Op::ShiftRightUnsigned => bitwise::shift(op, left, right),
        _ if op.is_comparison() => compare::compare(op, left, right, zone),
        _ => calculate(op, left, right, zone, false),
    }
}

/// Arithmetic that gives NULL for an overflow or a division by zero.
pub fn try_binary(op: Op, left: Expr, right: Expr, zone: Zone) -> Result<Expr> {
    calculate(op, left, right, zone, true)
}

fn calculate(op: Op, left: Expr, right: Expr, zone: Zone, lenient: bool) -> Result<Expr> {
    if left.data_type().is_temporal() || right.data_type().is_temporal() {
        let (call, span) = temporal::bind(op, left, right, zone)?;
        return Ok(call.lenient(lenient).fold().with_span(span));
    }
    Ok(arithmetic::bind(op, left, right)?.lenient(lenient).fold())
}
