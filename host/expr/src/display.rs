//! Expressions as SQL-like text, for plans and messages.

use std::fmt::{self, Debug, Display, Formatter};

use arrow::{array::Array, datatypes::DataType};
use wasmill_model::{Zone, types};

use crate::{Call, CastMode, Expr, Operation};

const LONGEST_VALUE: usize = 200;

/// A value as a message shows it: text in quotes, and cut short if it is long.
pub(crate) fn show(array: &dyn Array, row: usize) -> String {
    if array.is_null(row) || array.data_type().is_null() {
        return "NULL".into();
    }
    let mut text = wasmill_text::display::Formatter::new(array, Zone::UTC).text(row);
    if text.len() > LONGEST_VALUE {
        text.truncate(text.floor_char_boundary(LONGEST_VALUE));
        text.push('…');
    }
    match array.data_type() {
        DataType::Utf8 | DataType::Binary => format!("'{text}'"),
        time @ (DataType::Date32 | DataType::Timestamp(..)) => format!("{} '{text}'", types::type_name(time)),
        _ => text,
    }
}

impl Expr {
    /// Like `to_string`, with columns named by `name` rather than as `#0`.
    pub fn describe(&self, name: &dyn Fn(usize) -> String) -> String {
        let text = |expr: &Self| expr.describe(name);
        let list = |items: &[Self]| items.iter().map(text).collect::<Vec<_>>().join(", ");
        match self {
            Self::Column { index, .. } => name(*index),
            Self::Literal(literal) => show(&literal.array, 0),
            Self::Call(Call { operation, arguments, data_type, .. }) => match (operation, &arguments[..]) {
                (Operation::Binary(op), [left, right]) => format!("({} {op} {})", text(left), text(right)),
                (Operation::Cast(_), _) => {
                    format!("{operation}({} AS {})", list(arguments), types::type_name(data_type))
                }
                (Operation::Field(position), [parent]) => match parent.data_type() {
                    DataType::Struct(fields) => format!("{}.{}", text(parent), fields[*position].name()),
                    _ => format!("{}.{position}", text(parent)),
                },
                (Operation::Not | Operation::Negate, _) => format!("({operation} {})", list(arguments)),
                (Operation::IsNull, _) => format!("({} {operation})", list(arguments)),
                (Operation::In, [value, choices @ ..]) => format!("({} IN ({}))", text(value), list(choices)),
                _ => format!("{operation}({})", list(arguments)),
            },
            Self::Case { branches, otherwise } => {
                let branch =
                    |(when, then): &(Self, Self)| format!(" WHEN {} THEN {}", text(when), text(then));
                format!(
                    "CASE{} ELSE {} END",
                    branches.iter().map(branch).collect::<String>(),
                    text(otherwise)
                )
            }
            Self::And(left, right) => format!("({} AND {})", text(left), text(right)),
            Self::Or(left, right) => format!("({} OR {})", text(left), text(right)),
            Self::Coalesce(values) => format!("coalesce({})", list(values)),
            Self::Lambda(lambda) => {
                let names: Vec<_> =
                    (0..lambda.parameters.len()).map(|i| format!("x{}", lambda.first_slot + i)).collect();
                format!("({}) -> {}", names.join(", "), text(&lambda.body))
            }
            Self::Variable { slot, .. } => format!("x{slot}"),
            Self::BatchTime => "current_timestamp()".into(),
            Self::Guest(call) => format!("{}({})", call.name, list(&call.arguments)),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&|index| format!("#{index}")))
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Binary(op) => return Display::fmt(op, f),
            Self::Cast(CastMode::Ansi) => "CAST",
            Self::Cast(CastMode::Try) => "TRY_CAST",
            Self::Field(_) => ".",
            Self::Not => "NOT",
            Self::Negate => "-",
            Self::IsNull => "IS NULL",
            Self::In => "IN",
            Self::Function(name) => name,
        })
    }
}

impl Debug for Call {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.operation).field(&self.arguments).finish()
    }
}
