//! From a query's columns to the table's: matched by name, widened, checked for nulls and given field ids.
//!
//! Run on no rows, it checks that the query fits the table.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, StructArray, new_null_array},
    buffer::NullBuffer,
    compute::cast,
    datatypes::{DataType, Field, FieldRef, Fields, SchemaRef},
};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Schema, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use uuid::Uuid;
use wasmill_model::{
    Error, Result, refuse, suggest,
    types::{same_name, type_name, widens},
};
use wasmill_text::excerpt;

use crate::types::{Constant, in_column, spark_type, with_items, with_pairs};

/// `names` are the sink's own names for the columns of `rows`.
pub(super) fn fit(rows: &RecordBatch, names: &SchemaRef, table: &Schema) -> Result<RecordBatch> {
    let columns = rows.columns().to_vec();
    let rows = StructArray::try_new_with_length(names.fields().clone(), columns, None, rows.num_rows())?;
    Ok(record(&rows, table.as_struct().fields(), None)?.into())
}

pub(super) fn check_names(fields: &Fields) -> Result<()> {
    fields.iter().try_for_each(|field| wasmill_model::types::find_column(fields, field.name()).map(drop))
}

/// `outer` marks the rows in which a struct around this one is null.
fn record(given: &StructArray, wanted: &[NestedFieldRef], outer: Option<&NullBuffer>) -> Result<StructArray> {
    let mut sources = vec![None; wanted.len()];
    for (field, column) in given.fields().iter().zip(given.columns()) {
        let name = field.name();
        let exact = wanted.iter().position(|own| own.name == *name);
        let Some(index) = exact.or_else(|| wanted.iter().position(|own| same_name(&own.name, name))) else {
            let hint = suggest::hint(name, wanted.iter().map(|own| &*own.name));
            refuse!("the table has no column `{name}`, so add it there or leave it out here; {hint}");
        };
        if sources[index].replace(column).is_some() {
            refuse!("more than one column is named `{name}`; rename one with AS");
        }
    }
    let nulls = NullBuffer::union(outer, given.nulls());
    let fitted = |(wanted, source): (&NestedFieldRef, Option<&ArrayRef>)| {
        let source = source.map_or_else(|| absent(wanted, given.len()), |source| Ok(source.clone()));
        source.and_then(|source| column(&source, wanted, nulls.as_ref())).map_err(in_column(&wanted.name))
    };
    let (fields, columns): (Vec<_>, _) = wanted.iter().zip(sources).map(fitted).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.into(), columns, nulls, given.len())?)
}

fn absent(wanted: &NestedField, rows: usize) -> Result<ArrayRef> {
    let data_type = spark_type(&wanted.field_type)?;
    match &wanted.write_default {
        Some(default) => Constant::new(default)?.repeat(&data_type, rows),
        None if wanted.required => {
            refuse!("the table requires it, and the query does not give it; select it")
        }
        None => Ok(new_null_array(&data_type, rows)),
    }
}

fn column(
    given: &ArrayRef,
    wanted: &NestedField,
    outer: Option<&NullBuffer>,
) -> Result<(FieldRef, ArrayRef)> {
    let to = spark_type(&wanted.field_type)?;
    let given = if given.data_type().is_null() { &new_null_array(&to, given.len()) } else { given };
    let has_null =
        given.nulls().is_some_and(|own| outer.map_or(own.null_count() > 0, |outer| !outer.contains(own)));
    if wanted.required && has_null {
        return Err(Error::data(
            "it is null in a row, and the table requires a value; filter or coalesce it",
        ));
    }
    let mut metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), wanted.id.to_string())]);
    let fitted: ArrayRef = match (&*wanted.field_type, given.data_type()) {
        (Type::Struct(own), DataType::Struct(_)) => Arc::new(record(given.as_struct(), own.fields(), outer)?),
        (Type::List(own), DataType::List(_)) => {
            let (item, items) = column(given.as_list::<i32>().values(), &own.element_field, None)?;
            with_items(given.as_list(), item, items)?
        }
        (Type::Map(own), DataType::Map(..)) => {
            let (key, keys) = column(given.as_map().keys(), &own.key_field, None)?;
            let (value, values) = column(given.as_map().values(), &own.value_field, None)?;
            let entries = Field::new_struct("key_value", [key, value].to_vec(), false);
            with_pairs(given.as_map(), entries.into(), [keys, values])?
        }
        (Type::Primitive(PrimitiveType::Uuid), DataType::Utf8) => {
            metadata.insert("ARROW:extension:name".into(), "arrow.uuid".into());
            uuids(given)?
        }
        (&Type::Primitive(PrimitiveType::Fixed(length)), DataType::Binary) => {
            let values = given.as_binary::<i32>().iter();
            let fixed = FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, length as i32);
            Arc::new(
                fixed.map_err(|_| {
                    Error::data(format!("the table takes exactly {length} bytes; pad the value"))
                })?,
            )
        }
        (Type::Primitive(_), from) if widens(from, &to) => cast(given, &to)?,
        (_, from) => {
            refuse!("it is {} in the query and {} in the table; cast it", type_name(from), type_name(&to))
        }
    };
    let field =
        Field::new(&wanted.name, fitted.data_type().clone(), !wanted.required).with_metadata(metadata);
    Ok((field.into(), fitted))
}

fn uuids(texts: &ArrayRef) -> Result<ArrayRef> {
    let parse = |text: &str| {
        Uuid::try_parse(text)
            .map_err(|_| Error::data(format!("`{}` is not a UUID; filter it out", excerpt(text))))
    };
    let values = texts.as_string::<i32>().iter().map(|text| text.map(parse).transpose());
    let values = values.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.into_iter(), 16)?))
}
