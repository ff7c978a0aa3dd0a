//! How a table's columns lie in its files and in the log's partition values.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayData, ArrayRef, AsArray, StringArray, make_array},
    datatypes::{DataType, Fields, Schema, SchemaRef},
};
use wasmill_expr::{CastMode, cast_array};
use wasmill_model::{Error, Result, Zone, refuse, types};
use wasmill_text::display::Formatter;

use crate::{
    log::Metadata,
    schema::{self, Column, Naming, Type},
};

/// The columns that the change feed adds. Change files hold the first.
pub const CHANGE_COLUMNS: [(&str, &str); 3] =
    [("_change_type", "string"), ("_commit_version", "long"), ("_commit_timestamp", "timestamp")];

pub struct Layout {
    pub columns: Vec<Column>,
    pub schema: SchemaRef,
    /// The same columns as files, statistics and partition values name them.
    pub physical: Fields,
    /// Positions of the partition columns, in the order of their folders.
    pub partitions: Vec<usize>,
    /// Columns are found in files by their ids and not by their names.
    pub by_id: bool,
}

impl Layout {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        Self::with_change_columns(metadata, 0)
    }

    /// With the first `count` of [`CHANGE_COLUMNS`] at the end.
    pub fn with_change_columns(metadata: &Metadata, count: usize) -> Result<Self> {
        if metadata.format["provider"] != "parquet" {
            refuse!("the table's files are {}, and only Parquet is supported", metadata.format["provider"]);
        }
        let mut columns = schema::parse(&metadata.schema_string)?;
        for (name, data_type) in &CHANGE_COLUMNS[..count] {
            if schema::find(&columns, name).is_some() {
                refuse!("a table with a change feed cannot have its own column `{name}`; rename or drop it");
            }
            columns.push(Column::new(name, Type::Simple((*data_type).into())));
        }
        let mapping = metadata.column_mapping();
        let logical = schema::to_arrow(&columns, Naming::Logical)?;
        let partition = |name: &String| {
            let index = types::find_column(&logical, name).map_err(|error| error.context("partitionBy"))?;
            let data_type = logical[index].data_type();
            // Writers disagree about how bytes are spelt in the log.
            if data_type.is_nested() || *data_type == DataType::Binary {
                let type_name = types::type_name(data_type);
                refuse!(
                    "partitioning by `{name}`, which is {type_name}, is not supported; use a simpler column"
                );
            }
            Ok(index)
        };
        Ok(Self {
            partitions: metadata.partition_columns.iter().map(partition).collect::<Result<_>>()?,
            physical: schema::to_arrow(
                &columns,
                if mapping.is_some() { Naming::Mapped } else { Naming::Logical },
            )?,
            schema: Arc::new(Schema::new(logical)),
            by_id: mapping.is_some_and(|mode| mode == "id"),
            columns,
        })
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// The positions of the columns that go into files.
    pub fn stored(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|column| !self.partitions.contains(column)).collect()
    }

    /// Reads partition values. As in Spark, a time without a zone is in the query's.
    pub fn parse_values(&self, column: usize, texts: StringArray, zone: Zone) -> Result<ArrayRef> {
        let field = self.schema.field(column);
        cast_array(&(Arc::new(texts) as ArrayRef), field.data_type(), CastMode::Ansi, zone).map_err(|error| {
            Error::data(format!(
                "the log has a bad value for the partition column `{}`: {error}",
                field.name()
            ))
        })
    }
}

/// A partition value as the log spells it.
pub fn value_text(values: &ArrayRef, row: usize) -> Option<String> {
    let text = values.is_valid(row).then(|| Formatter::new(values, Zone::UTC).text(row))?;
    match values.data_type() {
        DataType::Timestamp(_, Some(_)) => Some(text.replace(' ', "T") + "Z"),
        _ => Some(text),
    }
}

/// Delta has no empty partition value.
pub fn empty_to_null(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(texts) = values.as_string_opt::<i32>() else { return Ok(values.clone()) };
    Ok(arrow::compute::nullif(values, &arrow::array::BooleanArray::from_unary(texts, str::is_empty))?)
}

/// The same values in a type that differs only in the names of its fields.
pub fn rename_fields(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    fn rename(data: &ArrayData, to: &DataType) -> Result<ArrayData> {
        let inner = match to {
            _ if data.data_type() == to => return Ok(data.clone()),
            DataType::Struct(fields) => &fields[..],
            DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
            _ => return Err(Error::bug(format!("{} was taken for {to}", data.data_type()))),
        };
        let children =
            data.child_data().iter().zip(inner).map(|(child, field)| rename(child, field.data_type()));
        let children = children.collect::<Result<_>>()?;
        Ok(data.clone().into_builder().data_type(to.clone()).child_data(children).build()?)
    }
    if array.data_type() == to { Ok(array.clone()) } else { rename(&array.to_data(), to).map(make_array) }
}
