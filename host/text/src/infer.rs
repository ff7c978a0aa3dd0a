//! The type that fits every value seen so far.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Fields};
use wasmill_model::{Error, Result, types};

/// More names than this are data rather than columns.
const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub(crate) enum Shape {
    /// Only NULLs so far.
    #[default]
    Unknown,
    Scalar(DataType),
    List(Box<Shape>),
    Struct(BTreeMap<String, Shape>),
}

impl Shape {
    pub fn admit(&mut self, found: DataType) {
        *self = Self::Scalar(match &*self {
            Self::Unknown => found,
            Self::Scalar(known) if *known == found => return,
            Self::Scalar(known) => common_type(known, &found),
            _ => DataType::Utf8,
        });
    }

    /// Names that differ only in case are one field, as they are one column in SQL.
    pub fn field<'a>(fields: &'a mut BTreeMap<String, Shape>, name: &str) -> Result<Option<&'a mut Shape>> {
        if !fields.contains_key(name) && !fields.keys().any(|known| types::same_name(known, name)) {
            if fields.len() == MAX_FIELDS {
                return Err(Error::data(format!(
                    "an object has over {MAX_FIELDS} different keys; give a `schema` that reads it as a MAP"
                )));
            }
            fields.insert(name.into(), Self::Unknown);
        }
        Ok(fields.get_mut(name))
    }

    /// `None` for what is left out of a schema: empty structs, and with `drop_nulls` what was always NULL.
    pub fn data_type(&self, drop_nulls: bool) -> Option<DataType> {
        match self {
            Self::Unknown => (!drop_nulls).then_some(DataType::Utf8),
            Self::Scalar(data_type) => Some(data_type.clone()),
            Self::List(item) => item.data_type(drop_nulls).map(types::list),
            Self::Struct(fields) => {
                let field =
                    |(name, shape): (&String, &Shape)| Some(types::field(name, shape.data_type(drop_nulls)?));
                let fields: Fields = fields.iter().filter_map(field).collect();
                (!fields.is_empty()).then_some(DataType::Struct(fields))
            }
        }
    }
}

/// A type for the values of both. Structs get the fields of both; STRING is the last resort.
pub fn common_type(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    let decimal = |data_type: &DataType| match data_type {
        Int8 | Int16 | Int32 => Some((10, 0)),
        Int64 => Some((20, 0)),
        Decimal128(precision, scale) => Some((*precision as i8 - scale, *scale)),
        _ => None,
    };
    match (a, b, decimal(a).zip(decimal(b))) {
        _ if types::widens(b, a) => a.clone(),
        _ if types::widens(a, b) => b.clone(),
        (Struct(a), Struct(b), _) => Struct(unite(a, b, common_type)),
        (List(a), List(b), _) => types::list(common_type(a.data_type(), b.data_type())),
        (Date32, time @ Timestamp(..), _) | (time @ Timestamp(..), Date32, _) => time.clone(),
        (_, _, Some((a, b))) if a.0.max(b.0) + a.1.max(b.1) <= 38 => {
            Decimal128((a.0.max(b.0) + a.1.max(b.1)) as u8, a.1.max(b.1))
        }
        _ if a.is_numeric() && b.is_numeric() => Float64,
        _ => Utf8,
    }
}

/// The fields of `a`, then those that only `b` has. `both` gives the type of one that they share.
pub fn unite(a: &Fields, b: &Fields, both: fn(&DataType, &DataType) -> DataType) -> Fields {
    let find = |fields: &Fields, name: &str| {
        fields.iter().find(|field| types::same_name(field.name(), name)).cloned()
    };
    let shared = a.iter().map(|field| match find(b, field.name()) {
        Some(other) => types::field(field.name(), both(field.data_type(), other.data_type())),
        None => field.clone(),
    });
    shared.chain(b.iter().filter(|field| find(a, field.name()).is_none()).cloned()).collect()
}

/// `known` with the struct fields that only `found` has. No type changes.
pub fn with_new_fields(known: &DataType, found: &DataType) -> DataType {
    match (known, found) {
        (DataType::Struct(a), DataType::Struct(b)) => DataType::Struct(unite(a, b, with_new_fields)),
        (DataType::List(a), DataType::List(b)) => types::list(with_new_fields(a.data_type(), b.data_type())),
        _ => known.clone(),
    }
}

/// The smallest type from `least` up for a whole number of this text.
pub(crate) fn integer_type(text: &str, least: DataType) -> DataType {
    let digits = text.trim_start_matches(['+', '-']).len();
    match crate::number::parse_i64(text.as_bytes()) {
        Some(value) if i32::try_from(value).is_ok() => least,
        Some(_) => DataType::Int64,
        None if digits <= 38 => DataType::Decimal128(digits.max(20) as u8, 0),
        None => DataType::Float64,
    }
}
