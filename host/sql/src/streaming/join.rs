//! How long a join of two streams must keep each side's rows.

use arrow::datatypes::DataType;
use wasmill_expr::{Expr, Op, Value};
use wasmill_model::{Result, refuse, time::Micros, types};

use super::event_time::Input;
use crate::{JoinKind, StreamJoin};

const SECOND: f64 = 1e6;
/// Spark's watermark counts in milliseconds, and so does its step from `<=` to `<`.
const MILLISECOND: Micros = 1000;

pub fn bound(stream: &mut StreamJoin, inputs: [&Input; 2]) -> Result<Option<String>> {
    let StreamJoin { join, sides, output_lag } = stream;
    if join.keys.is_empty() {
        refuse!("a join of two streams needs an equality between its sides, as in `ON a.id = b.id`; add one");
    }
    let mut keys = join.keys.iter().filter(|key| !key.nulls_match).map(|key| [key.left, key.right]);
    let equal_times = keys.find(|key| (0..2).any(|side| inputs[side].times[key[side]].is_some()));
    let conditions = join.condition.clone().map_or(Vec::new(), Expr::into_conjuncts);
    for (side, input) in inputs.into_iter().enumerate() {
        let expiry = match equal_times {
            Some(key) => Some((key[side], 0)),
            None => conditions
                .iter()
                .filter_map(|condition| range(condition, side, inputs))
                .max_by_key(|(_, wait)| *wait),
        };
        sides[side].expiry = expiry;
        sides[side].late = input.among(expiry.map(|(column, _)| column)).or(input.live.first().copied());
        *output_lag = expiry.map_or(0, |(_, wait)| wait).max(*output_lag);
    }
    let unbounded = sides.map(|side| side.expiry.is_none());
    let way_out = "give both streams a watermark, and join on equal event times, equal windows, or a time range \
                   such as `b.ts BETWEEN a.ts AND a.ts + INTERVAL 1 HOUR`";
    match (join.kind, unbounded) {
        (_, [false, false]) => Ok(None),
        (JoinKind::Left | JoinKind::Semi | JoinKind::Full, [true, _])
        | (JoinKind::Right | JoinKind::Full, [_, true]) => {
            refuse!(
                "a {} join of two streams must know when a row can no longer match; {way_out}",
                join.kind.sql()
            )
        }
        (_, [true, true]) => Ok(Some(format!("the rows of both sides are kept; {way_out}"))),
        (_, [left, _]) => {
            Ok(Some(format!("the {} side's rows are kept; {way_out}", if left { "left" } else { "right" })))
        }
    }
}

/// If the condition reads `other side's time < this side's time + wait`: this side's column, and the wait.
fn range(condition: &Expr, side: usize, inputs: [&Input; 2]) -> Option<(usize, Micros)> {
    let (smaller, larger, inclusive) = match condition.as_binary()? {
        (op @ (Op::Lt | Op::LtEq), a, b) | (op @ (Op::Gt | Op::GtEq), b, a) => {
            (a, b, matches!(op, Op::LtEq | Op::GtEq))
        }
        _ => return None,
    };
    let mut difference = Sum::default();
    difference.add(larger, 1)?;
    difference.add(smaller, -1)?;
    let ([(own, 1), (other, -1)] | [(other, -1), (own, 1)]) = difference.columns[..] else { return None };
    let width = inputs[0].times.len();
    let locate = |column: usize, side: usize| {
        let index = column.checked_sub(side * width)?;
        inputs[side].times.get(index).copied().flatten().map(|_| index)
    };
    locate(other, 1 - side)?;
    let slack =
        if inclusive { if difference.whole_seconds { SECOND as Micros } else { MILLISECOND } } else { 0 };
    Some((locate(own, side)?, (difference.micros.ceil() as Micros).saturating_add(slack)))
}

/// Times, each with its sign, plus a constant.
#[derive(Default)]
struct Sum {
    columns: Vec<(usize, i8)>,
    micros: f64,
    /// Whether a time is cut to seconds, which can hide nearly a second of the distance.
    whole_seconds: bool,
}

impl Sum {
    /// `None` if the expression is not such a sum. Numbers count seconds, as a TIMESTAMP cast to one does.
    fn add(&mut self, expr: &Expr, sign: i8) -> Option<()> {
        let data_type = expr.data_type();
        if let Some(column) = expr.as_column().filter(|_| *data_type == types::timestamp()) {
            self.columns.push((column, sign));
        } else if let Some(value) = expr.constant() {
            self.micros += f64::from(sign)
                * match (value, data_type) {
                    (Value::Int(micros), DataType::Duration(_)) => micros as f64,
                    (Value::Int(seconds), _) if data_type.is_integer() => seconds as f64 * SECOND,
                    (Value::Float(seconds), _) if seconds.is_finite() => seconds * SECOND,
                    _ => return None,
                };
        } else if let Some(inner) =
            expr.as_cast().filter(|_| matches!(data_type, DataType::Int64 | DataType::Float64))
        {
            self.whole_seconds |= data_type.is_integer();
            self.add(inner, sign).filter(|()| !matches!(inner.data_type(), DataType::Duration(_)))?;
        } else {
            let (op @ (Op::Add | Op::Subtract), left, right) = expr.as_binary()? else { return None };
            self.add(left, sign)?;
            self.add(right, if op == Op::Add { sign } else { -sign })?;
        }
        Some(())
    }
}
