//! A table's schema as the log spells it.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wasmill_model::{
    Error, Result, refuse,
    types::{self, same_name, type_name},
};

pub const COLUMN_ID: &str = "delta.columnMapping.id";
pub const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: Type,
    pub nullable: bool,
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Type {
    Struct {
        fields: Vec<Column>,
    },
    Array {
        element_type: Box<Type>,
        contains_null: bool,
    },
    Map {
        key_type: Box<Type>,
        value_type: Box<Type>,
        value_contains_null: bool,
    },
    #[serde(untagged)]
    Simple(String),
}

/// Which names a column goes by.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Logical,
    /// Those in the files of a table with column mapping, which also have ids.
    Mapped,
}

pub fn parse(schema: &str) -> Result<Vec<Column>> {
    match serde_json::from_str(schema) {
        Ok(Type::Struct { fields }) => Ok(fields),
        _ => Err(Error::data(format!("the schema `{}` cannot be read", wasmill_text::excerpt(schema)))),
    }
}

pub fn to_text(columns: Vec<Column>) -> Result<String> {
    serde_json::to_string(&Type::Struct { fields: columns }).map_err(Error::bug)
}

pub fn to_arrow(columns: &[Column], naming: Naming) -> Result<Fields> {
    columns.iter().map(|column| column.to_arrow(naming)).collect()
}

pub fn from_arrow(fields: &[FieldRef]) -> Result<Vec<Column>> {
    let mut columns = Vec::<Column>::new();
    for field in fields {
        let name = field.name();
        if find(&columns, name).is_some() {
            refuse!("more than one column is named `{name}`; rename one with AS");
        }
        let data_type =
            Type::of(field.data_type()).map_err(|error| error.context(format!("column `{name}`")))?;
        columns.push(Column::new(name, data_type));
    }
    Ok(columns)
}

pub fn find(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| same_name(&column.name, name))
}

/// Visits the columns, and the fields of their structs at every depth.
pub fn visit_columns(columns: &mut [Column], visit: &mut dyn FnMut(&mut Column)) {
    for column in columns {
        visit(column);
        column.data_type.visit_columns(visit);
    }
}

/// What keeps files that were written with `old` from being read with `new`, if anything does.
pub fn obstacle(old: &[Column], new: &[Column], may_widen: bool) -> Option<String> {
    old.iter().find_map(|old| {
        let same = find(new, &old.name).map(|index| &new[index]);
        let change = match same.filter(|new| same_name(new.physical_name(), old.physical_name())) {
            Some(new) => old.data_type.obstacle(&new.data_type, may_widen)?,
            None => "was dropped or renamed".into(),
        };
        Some(format!("column `{}` {change}", old.name))
    })
}

impl Column {
    pub fn new(name: &str, data_type: Type) -> Self {
        Self { name: name.into(), data_type, nullable: true, metadata: Map::new() }
    }

    pub fn note(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    fn physical_name(&self) -> &str {
        self.note(PHYSICAL_NAME).unwrap_or(&self.name)
    }

    fn to_arrow(&self, naming: Naming) -> Result<FieldRef> {
        let data_type = self
            .data_type
            .to_arrow(naming)
            .map_err(|error| error.context(format!("column `{}`", self.name)))?;
        if naming == Naming::Logical {
            return Ok(types::field(&self.name, data_type));
        }
        let id =
            self.metadata.get(COLUMN_ID).map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        Ok(Arc::new(Field::new(self.physical_name(), data_type, true).with_metadata(HashMap::from_iter(id))))
    }
}

impl Type {
    fn of(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        let inner = |inner| Self::of(inner).map(Box::new);
        let simple = match (data_type, types::map_parts(data_type)) {
            (Struct(fields), _) if !fields.is_empty() => {
                return Ok(Self::Struct { fields: from_arrow(fields)? });
            }
            (List(item), _) => {
                return Ok(Self::Array { element_type: inner(item.data_type())?, contains_null: true });
            }
            (_, Some((key, value))) => {
                let (key_type, value_type) = (inner(key)?, inner(value)?);
                return Ok(Self::Map { key_type, value_type, value_contains_null: true });
            }
            (Int8, _) => "byte".into(),
            (Int16, _) => "short".into(),
            (Int32, _) => "integer".into(),
            (Int64, _) => "long".into(),
            (Boolean | Float32 | Float64 | Utf8 | Binary | Date32 | Timestamp(..) | Decimal128(..), _) => {
                type_name(data_type).to_lowercase()
            }
            _ => refuse!("a Delta table cannot hold {}; cast it to another type", type_name(data_type)),
        };
        Ok(Self::Simple(simple))
    }

    pub fn to_arrow(&self, naming: Naming) -> Result<DataType> {
        Ok(match self {
            Self::Struct { fields } => DataType::Struct(to_arrow(fields, naming)?),
            Self::Array { element_type, .. } => types::list(element_type.to_arrow(naming)?),
            Self::Map { key_type, value_type, .. } => {
                types::map(key_type.to_arrow(naming)?, value_type.to_arrow(naming)?)
            }
            Self::Simple(name) => match types::parse_type(name) {
                Ok(data_type) if !data_type.is_nested() => data_type,
                _ => refuse!(
                    "wasmill does not support the type `{name}`; copy the other columns to a new table"
                ),
            },
        })
    }

    /// As SQL spells it.
    pub fn name(&self) -> String {
        self.to_arrow(Naming::Logical).map_or_else(|_| format!("{self:?}"), |own| type_name(&own))
    }

    /// For two simple types, whether every value of this is also one of the other.
    pub fn widens_to(&self, other: &Self) -> bool {
        let both = self.to_arrow(Naming::Logical).ok().zip(other.to_arrow(Naming::Logical).ok());
        both.is_some_and(|(from, to)| {
            types::widens(&from, &to) || (from == DataType::Date32 && to == types::TIMESTAMP_NTZ)
        })
    }

    fn obstacle(&self, new: &Self, may_widen: bool) -> Option<String> {
        match (self, new) {
            (Self::Struct { fields: old }, Self::Struct { fields: new }) => {
                obstacle(old, new, may_widen).map(|inner| format!("has changed: its {inner}"))
            }
            (Self::Array { element_type: old, .. }, Self::Array { element_type: new, .. }) => {
                old.obstacle(new, may_widen)
            }
            (Self::Map { key_type: a, value_type: b, .. }, Self::Map { key_type, value_type, .. }) => {
                a.obstacle(key_type, may_widen).or_else(|| b.obstacle(value_type, may_widen))
            }
            _ if self == new || (may_widen && self.widens_to(new)) => None,
            _ => Some(format!("went from {} to {}", self.name(), new.name())),
        }
    }

    fn visit_columns(&mut self, visit: &mut dyn FnMut(&mut Column)) {
        match self {
            Self::Struct { fields } => visit_columns(fields, visit),
            Self::Array { element_type, .. } => element_type.visit_columns(visit),
            Self::Map { key_type, value_type, .. } => {
                key_type.visit_columns(visit);
                value_type.visit_columns(visit);
            }
            Self::Simple(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns(ddl: &str) -> Vec<Column> {
        from_arrow(types::parse_schema(ddl).unwrap().fields()).unwrap()
    }

    #[test]
    fn every_type_comes_back_from_the_log() {
        let ddl = "a TINYINT, b SMALLINT, c INT, d BIGINT, e FLOAT, f DOUBLE, g DECIMAL(38,2), h BINARY, i DATE, \
                   j TIMESTAMP, k TIMESTAMP_NTZ, l MAP<STRING,ARRAY<STRUCT<x: BOOLEAN>>>";
        let read = parse(&to_text(columns(ddl)).unwrap()).unwrap();
        assert_eq!(types::ddl(&to_arrow(&read, Naming::Logical).unwrap()), ddl);
    }

    #[test]
    fn only_added_and_widened_columns_leave_old_files_readable() {
        let old = columns("a INT, s ARRAY<STRUCT<x: INT>>");
        let obstacle = |ddl, may_widen| obstacle(&old, &columns(ddl), may_widen).unwrap_or_default();
        assert_eq!(obstacle("b DATE, A BIGINT, s ARRAY<STRUCT<y: INT, x: INT>>", true), "");
        assert_eq!(obstacle("a BIGINT", false), "column `a` went from INT to BIGINT");
        assert_eq!(obstacle("a STRING", true), "column `a` went from INT to STRING");
        assert_eq!(
            obstacle("a INT, s ARRAY<STRUCT<y: INT>>", true),
            "column `s` has changed: its column `x` was dropped or renamed"
        );
    }
}
