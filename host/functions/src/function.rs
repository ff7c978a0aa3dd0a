//! An entry in a family's table: its names, the types that it takes, and how it is computed.

use arrow::datatypes::DataType;
use wasmill_expr::{
    CastMode, Expr, Value, cast,
    coerce::{self, implicit, wrong_type},
    kernel::Row,
};
use wasmill_model::{Result, Zone, refuse, types};

use crate::site::Site;

/// A parameter or a result. Arguments are cast to it where Spark would do so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Any,
    Bool,
    Int,
    Long,
    Double,
    /// DECIMAL(16,6)
    Seconds,
    /// Any integer type, unchanged.
    Integer,
    /// Any numeric type, unchanged.
    Number,
    Str,
    Bin,
    /// A string or a binary.
    Text,
    Date,
    Timestamp,
    Ntz,
    /// A timestamp with or without a zone.
    Moment,
    /// A timestamp as the session's clocks show it.
    Clock,
    Array,
    Map,
    Lambda,
    /// Marks the parameters after it as optional.
    Optional,
    /// Marks the parameter before it as repeatable.
    More,
}

impl Type {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long | Self::Integer => DataType::Int64,
            Self::Double | Self::Number => DataType::Float64,
            Self::Seconds => DataType::Decimal128(16, 6),
            Self::Str | Self::Text => DataType::Utf8,
            Self::Bin => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp | Self::Moment => types::timestamp(),
            Self::Ntz | Self::Clock => types::TIMESTAMP_NTZ,
            Self::Array => types::list(DataType::Null),
            Self::Map => types::map(DataType::Utf8, DataType::Null),
            Self::Any | Self::Lambda | Self::Optional | Self::More => DataType::Null,
        }
    }

    pub fn coerce(self, what: &str, value: Expr, zone: Zone) -> Result<Expr> {
        match (self, matches!(value, Expr::Lambda(_))) {
            (Self::Lambda, true) => return Ok(value),
            (Self::Lambda, false) => refuse!("{what} must be a lambda, such as `x -> x + 1`"),
            (_, true) => refuse!("{what} cannot be a lambda"),
            _ => {}
        }
        match (self, value.data_type()) {
            (Self::Any, _)
            | (Self::Text, DataType::Binary)
            | (Self::Moment | Self::Clock, DataType::Timestamp(_, None))
            | (Self::Array, DataType::List(_))
            | (Self::Map, DataType::Map(..)) => Ok(value),
            (Self::Integer, integer) if integer.is_integer() => Ok(value),
            (Self::Number, _) => coerce::numeric(what, value),
            (Self::Array, other) if !other.is_null() => Err(wrong_type(what, "an array", other)),
            (Self::Map, other) if !other.is_null() => Err(wrong_type(what, "a map", other)),
            (Self::Clock, _) => {
                cast(Self::Timestamp.coerce(what, value, zone)?, &types::TIMESTAMP_NTZ, CastMode::Ansi, zone)
            }
            _ => implicit(what, value, &self.data_type(), zone),
        }
    }
}

pub(crate) struct Function {
    /// Separated by spaces. A name that starts with `try_` gives NULL where the others fail.
    names: &'static str,
    pub parameters: &'static [Type],
    body: Body,
}

enum Body {
    Rows(Type, fn(Row) -> Result<Value>),
    Text(fn(Row, &mut String) -> Result<()>),
    Custom(fn(Site) -> Result<Expr>),
}

/// Computes a value for each row. A NULL argument makes it NULL.
pub(crate) const fn rows(
    names: &'static str,
    parameters: &'static [Type],
    result: Type,
    each: fn(Row) -> Result<Value>,
) -> Function {
    Function { names, parameters, body: Body::Rows(result, each) }
}

/// Writes a string for each row. A NULL argument makes it NULL.
pub(crate) const fn text(
    names: &'static str,
    parameters: &'static [Type],
    each: fn(Row, &mut String) -> Result<()>,
) -> Function {
    Function { names, parameters, body: Body::Text(each) }
}

/// Builds its own expression.
pub(crate) const fn custom(
    names: &'static str,
    parameters: &'static [Type],
    bind: fn(Site) -> Result<Expr>,
) -> Function {
    Function { names, parameters, body: Body::Custom(bind) }
}

impl Function {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    pub fn bind(&self, name: &str, arguments: Vec<Expr>, zone: Zone) -> Result<Expr> {
        let is_marker = |parameter: &Type| matches!(parameter, Type::Optional | Type::More);
        let wanted: Vec<Type> = self.parameters.iter().copied().filter(|p| !is_marker(p)).collect();
        let least = self.parameters.iter().position(is_marker).unwrap_or(wanted.len());
        let most = if self.parameters.contains(&Type::More) { usize::MAX } else { wanted.len() };
        coerce::check_arity(name, &(least..=most), arguments.len())?;
        let coerced = arguments.into_iter().enumerate().map(|(i, argument)| {
            wanted[i.min(wanted.len() - 1)].coerce(&format!("argument {} of {name}", i + 1), argument, zone)
        });
        let site = Site {
            name: self.names().next().unwrap_or_default(),
            arguments: coerced.collect::<Result<_>>()?,
            zone,
            lenient: name.starts_with("try_"),
        };
        match self.body {
            Body::Rows(result, each) => site.rows(result.data_type(), each),
            Body::Text(each) => site.text(each),
            Body::Custom(bind) => bind(site),
        }
    }
}
