//! An input's columns: given, inferred from files, named by partition folders, and added over time.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields};
use wasmill_model::{Options, Result, Zone, types};
use wasmill_text::{datetime, infer, number};

use super::{location::Location, scanner};

pub(super) const METADATA: &str = "_metadata";

/// What a column that is new in a file does. The names are those of Databricks' Auto Loader.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evolution {
    AddNewColumns,
    Rescue,
    FailOnNewColumns,
    None,
}

impl Evolution {
    /// Whether each file is searched for new columns before it is read.
    pub fn looks_for_columns(self) -> bool {
        matches!(self, Self::AddNewColumns | Self::FailOnNewColumns)
    }

    pub fn parse(options: &Options, inferred: bool) -> Result<Self> {
        let modes = [
            ("addNewColumns", Self::AddNewColumns),
            ("rescue", Self::Rescue),
            ("failOnNewColumns", Self::FailOnNewColumns),
            ("none", Self::None),
        ];
        Ok(options.choice("schemaEvolutionMode", &modes)?.unwrap_or(if inferred {
            Self::AddNewColumns
        } else {
            Self::None
        }))
    }
}

pub(super) fn metadata_fields() -> Fields {
    let fields = [
        ("file_path", DataType::Utf8),
        ("file_name", DataType::Utf8),
        ("file_size", DataType::Int64),
        ("file_block_start", DataType::Int64),
        ("file_block_length", DataType::Int64),
        ("file_modification_time", types::timestamp()),
    ];
    fields.into_iter().map(|(name, data_type)| types::field(name, data_type)).collect()
}

pub(super) fn find<'a>(fields: &'a Fields, name: &str) -> Option<&'a FieldRef> {
    fields.iter().find(|field| types::same_name(field.name(), name))
}

pub(super) fn without(fields: &Fields, unwanted: impl Fn(&str) -> bool) -> Fields {
    fields.iter().filter(|field| !unwanted(field.name())).cloned().collect()
}

/// `fields`, with the name and type that `preferred` has for any of them.
pub(super) fn overrule(fields: &Fields, preferred: &Fields) -> Fields {
    fields.iter().map(|field| find(preferred, field.name()).unwrap_or(field).clone()).collect()
}

/// A column that has only ever been NULL is a STRING.
pub(super) fn settle(fields: &Fields) -> Fields {
    let settle = |field: &FieldRef| match field.data_type() {
        DataType::Null => types::field(field.name(), DataType::Utf8),
        _ => field.clone(),
    };
    fields.iter().map(settle).collect()
}

/// The columns that the partition folders name, each with a type that fits all its values.
pub(super) fn partition_columns(location: &Arc<Location>) -> Result<Fields> {
    let mut columns = Fields::empty();
    for folder in scanner::list_partition_folders(location)? {
        for (key, value) in location.partitions(&folder) {
            let column = types::field(key, value.map_or(DataType::Null, |value| partition_type(&value)));
            columns = infer::unite(&columns, &[column].into(), infer::common_type);
        }
    }
    Ok(settle(&columns))
}

fn partition_type(value: &str) -> DataType {
    let shaped = |length: usize| value.len() >= length && value.get(4..5) == Some("-");
    match number::parse_i64(value.as_bytes()) {
        Some(number) if i32::try_from(number).is_ok() => DataType::Int32,
        Some(_) => DataType::Int64,
        None if value.contains('.') && value.parse::<f64>().is_ok() => DataType::Float64,
        None if shaped(10) && value.len() == 10 && datetime::parse_date(value).is_some() => DataType::Date32,
        None if shaped(19) && datetime::parse_timestamp(value, Zone::UTC).is_some() => types::timestamp(),
        None => DataType::Utf8,
    }
}
