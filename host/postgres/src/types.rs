//! The PostgreSQL type that holds each Spark type. Rows cross the wire in these, in both directions.

use arrow::datatypes::DataType;
use tokio_postgres::types::{Kind, Type};

use crate::names::quote;

/// PostgreSQL counts from 2000, and Spark from 1970.
pub(crate) const EPOCH_DAYS: i64 = 10_957;
pub(crate) const DAY_MICROS: i64 = 86_400_000_000;
pub(crate) const EPOCH_MICROS: i64 = EPOCH_DAYS * DAY_MICROS;
pub(crate) const MOST_DIMENSIONS: usize = 6;

/// A type as an element and a number of dimensions, which is 0 unless it is an array.
#[derive(Clone)]
pub(crate) struct Wire {
    pub element: Type,
    pub dimensions: usize,
}

impl Wire {
    /// `None` for what holds a struct or a map, or has too many dimensions.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let element = match data_type {
            DataType::List(item) => {
                let inner = Self::of(item.data_type()).filter(|inner| inner.dimensions < MOST_DIMENSIONS)?;
                return Some(Self { dimensions: inner.dimensions + 1, ..inner });
            }
            DataType::Boolean => Type::BOOL,
            DataType::Int8 | DataType::Int16 => Type::INT2,
            DataType::Int32 => Type::INT4,
            DataType::Int64 => Type::INT8,
            DataType::Float32 => Type::FLOAT4,
            DataType::Float64 => Type::FLOAT8,
            DataType::Decimal128(..) => Type::NUMERIC,
            DataType::Utf8 | DataType::Null => Type::TEXT,
            DataType::Binary => Type::BYTEA,
            DataType::Date32 => Type::DATE,
            DataType::Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
            DataType::Timestamp(_, None) => Type::TIMESTAMP,
            DataType::Duration(_) | DataType::Interval(_) => Type::INTERVAL,
            _ => return None,
        };
        Some(Self::scalar(element))
    }

    pub fn scalar(element: Type) -> Self {
        Self { element, dimensions: 0 }
    }

    /// A server's type without its domains. An array's type does not tell its dimensions, so that has 1.
    pub fn underlying(declared: &Type) -> Self {
        match declared.kind() {
            Kind::Domain(base) => Self::underlying(base),
            Kind::Array(element) if declared.name().starts_with('_') => {
                Self { dimensions: 1, ..Self::underlying(element) }
            }
            _ => Self::scalar(declared.clone()),
        }
    }

    /// As SQL. `modifier` is empty, or like `(10,2)`.
    pub fn sql(&self, modifier: &str) -> String {
        let (schema, name) = (quote(self.element.schema()), quote(self.element.name()));
        format!("{schema}.{name}{modifier}{}", "[]".repeat(self.dimensions))
    }
}

/// The type of an array's innermost elements, or else the type itself.
pub(crate) fn innermost(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::List(item) => innermost(item.data_type()),
        other => other,
    }
}
