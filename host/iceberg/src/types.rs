//! Iceberg's types as Spark's, and back, by the rules of Iceberg's Spark integration.

use std::sync::Arc;

use arrow::{
    array::*,
    compute::{CastOptions, cast_with_options},
    datatypes::*,
};
use iceberg::spec::{
    ListType, Literal, MapType, NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, StructType,
    Type,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wasmill_model::{Error, Result, refuse, types};

pub(crate) fn in_column(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.context(format!("column `{name}`"))
}

pub(crate) fn spark_fields(fields: &[NestedFieldRef]) -> Result<Fields> {
    let field = |field: &NestedFieldRef| {
        Ok(types::field(&field.name, spark_type(&field.field_type).map_err(in_column(&field.name))?))
    };
    fields.iter().map(field).collect()
}

pub(crate) fn spark_type(own: &Type) -> Result<DataType> {
    use PrimitiveType::*;
    Ok(match own {
        Type::Primitive(Boolean) => DataType::Boolean,
        Type::Primitive(Int) => DataType::Int32,
        Type::Primitive(Long) => DataType::Int64,
        Type::Primitive(Float) => DataType::Float32,
        Type::Primitive(Double) => DataType::Float64,
        &Type::Primitive(Decimal { precision: precision @ 1..=38, scale }) if scale <= precision => {
            DataType::Decimal128(precision as u8, scale as i8)
        }
        Type::Primitive(Date) => DataType::Date32,
        Type::Primitive(Timestamp) => types::TIMESTAMP_NTZ,
        Type::Primitive(Timestamptz) => types::timestamp(),
        Type::Primitive(String | Uuid) => DataType::Utf8,
        Type::Primitive(Binary | Fixed(_)) => DataType::Binary,
        Type::Struct(inner) => DataType::Struct(spark_fields(inner.fields())?),
        Type::List(list) => types::list(spark_type(&list.element_field.field_type)?),
        Type::Map(map) => {
            types::map(spark_type(&map.key_field.field_type)?, spark_type(&map.value_field.field_type)?)
        }
        _ => refuse!("Iceberg's type `{own}` is not supported; use a table without such a column"),
    })
}

/// Columns for a new table. They are optional, and take the ids after `last_id`.
pub(crate) fn iceberg_fields(fields: &Fields, last_id: &mut i32) -> Result<Vec<NestedFieldRef>> {
    let field = |field: &FieldRef| {
        let own = iceberg_type(field.data_type(), last_id).map_err(in_column(field.name()))?;
        Ok(NestedField::optional(next(last_id), field.name(), own).into())
    };
    fields.iter().map(field).collect()
}

fn next(last_id: &mut i32) -> i32 {
    *last_id += 1;
    *last_id
}

fn iceberg_type(spark: &DataType, last_id: &mut i32) -> Result<Type> {
    use PrimitiveType::*;
    Ok(match (spark, types::map_parts(spark)) {
        (DataType::Boolean, _) => Boolean.into(),
        (DataType::Int8 | DataType::Int16 | DataType::Int32, _) => Int.into(),
        (DataType::Int64, _) => Long.into(),
        (DataType::Float32, _) => Float.into(),
        (DataType::Float64, _) => Double.into(),
        (&DataType::Decimal128(precision, scale @ 0..), _) => {
            Decimal { precision: precision.into(), scale: scale as u32 }.into()
        }
        (DataType::Date32, _) => Date.into(),
        (DataType::Timestamp(_, None), _) => Timestamp.into(),
        (DataType::Timestamp(_, Some(_)), _) => Timestamptz.into(),
        (DataType::Utf8, _) => String.into(),
        (DataType::Binary, _) => Binary.into(),
        (DataType::Struct(fields), _) if !fields.is_empty() => {
            Type::Struct(StructType::new(iceberg_fields(fields, last_id)?))
        }
        (DataType::List(item), _) => {
            let item = iceberg_type(item.data_type(), last_id)?;
            Type::List(ListType::new(NestedField::list_element(next(last_id), item, false).into()))
        }
        (_, Some((key, value))) => {
            let (key, value) = (iceberg_type(key, last_id)?, iceberg_type(value, last_id)?);
            Type::Map(MapType::optional(next(last_id), key, next(last_id), value))
        }
        _ => refuse!("Iceberg has no type for {}; cast it to another", types::type_name(spark)),
    })
}

/// A partition value or a default. It is the same before and after its column's type is widened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Constant {
    Boolean(bool),
    Integer(i64),
    /// A double's bits, because JSON has no NaN.
    Real(u64),
    /// The digits without the point, which JSON's numbers could not hold.
    Decimal(String),
    Text(String),
    Bytes(Vec<u8>),
}

impl Constant {
    pub fn new(literal: &Literal) -> Result<Self> {
        use PrimitiveLiteral::*;
        Ok(match literal.as_primitive_literal() {
            Some(Boolean(value)) => Self::Boolean(value),
            Some(Int(value)) => Self::Integer(value.into()),
            Some(Long(value)) => Self::Integer(value),
            Some(Float(value)) => Self::Real(f64::from(value.0).to_bits()),
            Some(Double(value)) => Self::Real(value.0.to_bits()),
            Some(Int128(value)) => Self::Decimal(value.to_string()),
            Some(String(value)) => Self::Text(value),
            Some(UInt128(value)) => Self::Text(Uuid::from_u128(value).to_string()),
            Some(Binary(value)) => Self::Bytes(value),
            _ => refuse!("a default value for a struct, a list or a map is not supported"),
        })
    }

    /// A column of one of Spark's types.
    pub fn repeat(&self, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
        let column: ArrayRef = match self {
            Self::Boolean(value) => Arc::new(BooleanArray::from(vec![*value; rows])),
            Self::Integer(value) => Arc::new(Int64Array::from_value(*value, rows)),
            Self::Real(bits) => Arc::new(Float64Array::from_value(f64::from_bits(*bits), rows)),
            Self::Decimal(digits) => {
                let DataType::Decimal128(..) = data_type else {
                    return Err(Error::data("its value is a decimal, and its type is not"));
                };
                let column = Decimal128Array::from_value(digits.parse().map_err(Error::data)?, rows);
                Arc::new(column.with_data_type(data_type.clone()))
            }
            Self::Text(value) => Arc::new(StringArray::new_repeated(value, rows)),
            Self::Bytes(value) => Arc::new(BinaryArray::new_repeated(value, rows)),
        };
        Ok(cast_with_options(&column, data_type, &CastOptions { safe: false, ..Default::default() })?)
    }
}

/// A list with other items.
pub(crate) fn with_items(list: &ListArray, field: FieldRef, items: ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(ListArray::try_new(field, list.offsets().clone(), items, list.nulls().cloned())?))
}

/// A map with other keys and values.
pub(crate) fn with_pairs(map: &MapArray, entries: FieldRef, pairs: [ArrayRef; 2]) -> Result<ArrayRef> {
    let DataType::Struct(fields) = entries.data_type() else {
        return Err(Error::bug("a map's entries are not pairs"));
    };
    let pairs = StructArray::try_new(fields.clone(), pairs.into(), None)?;
    Ok(Arc::new(MapArray::try_new(entries, map.offsets().clone(), pairs, map.nulls().cloned(), false)?))
}
