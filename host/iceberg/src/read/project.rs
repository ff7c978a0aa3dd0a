//! From a file's columns to the table's. They are matched by field id at every depth, so a renamed
//! column keeps its values, and one that was dropped and added again does not get the old ones.

use std::{borrow::Borrow, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray, StructArray, new_null_array},
    datatypes::{DataType, Field, FieldRef},
};
use iceberg::spec::{MappedField, NameMapping, NestedField, NestedFieldRef, PrimitiveType, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use uuid::Uuid;
use wasmill_model::{Error, Result, types::type_name};

use crate::types::{Constant, in_column, spark_fields, with_items, with_pairs};

/// What stands in for the things that a file may lack.
#[derive(Clone, Copy, Default)]
pub(super) struct Gaps<'a> {
    pub mapping: Option<&'a NameMapping>,
    pub constants: &'a [(i32, Constant)],
}

fn mapped<'a>(mapping: &'a [impl Borrow<MappedField>], name: &str) -> Option<&'a MappedField> {
    mapping.iter().map(Borrow::borrow).find(|field| field.names().iter().any(|own| own == name))
}

fn inside<'a>(mapping: &'a [impl Borrow<MappedField>], name: &str) -> &'a [Arc<MappedField>] {
    mapped(mapping, name).map_or(&[], MappedField::fields)
}

pub(super) fn field_id(field: &Field, mapping: &[impl Borrow<MappedField>]) -> Option<i32> {
    match field.metadata().get(PARQUET_FIELD_ID_META_KEY) {
        Some(id) => id.parse().ok(),
        None => mapped(mapping, field.name())?.field_id(),
    }
}

impl Gaps<'_> {
    pub fn project(self, rows: &StructArray, columns: &[NestedFieldRef]) -> Result<StructArray> {
        self.record(rows, columns, self.mapping.map_or(&[], NameMapping::fields))
    }

    fn record(
        self,
        stored: &StructArray,
        wanted: &[NestedFieldRef],
        mapping: &[impl Borrow<MappedField>],
    ) -> Result<StructArray> {
        let fields = spark_fields(wanted)?;
        let ids: Vec<_> = stored.fields().iter().map(|field| field_id(field, mapping)).collect();
        let column = |(wanted, field): (&NestedFieldRef, &FieldRef)| {
            let column = match ids.iter().position(|id| *id == Some(wanted.id)) {
                Some(index) => {
                    let mapping = inside(mapping, stored.fields()[index].name());
                    self.column(stored.column(index), &wanted.field_type, field.data_type(), mapping)
                }
                None => self.absent(wanted, field.data_type(), stored.len()),
            };
            column.map_err(in_column(&wanted.name))
        };
        let columns = wanted.iter().zip(&fields).map(column).collect::<Result<_>>()?;
        Ok(StructArray::try_new_with_length(fields, columns, stored.nulls().cloned(), stored.len())?)
    }

    fn absent(self, wanted: &NestedField, to: &DataType, rows: usize) -> Result<ArrayRef> {
        match (self.constants.iter().find(|(id, _)| *id == wanted.id), &wanted.initial_default) {
            (Some((_, value)), _) => value.repeat(to, rows),
            (None, Some(default)) => Constant::new(default)?.repeat(to, rows),
            (None, None) if wanted.required => {
                Err(Error::data("it is required, and the file does not have it"))
            }
            (None, None) => Ok(new_null_array(to, rows)),
        }
    }

    fn column(
        self,
        stored: &ArrayRef,
        own: &Type,
        to: &DataType,
        mapping: &[Arc<MappedField>],
    ) -> Result<ArrayRef> {
        match (own, to, stored.data_type()) {
            (Type::Struct(own), _, DataType::Struct(_)) => {
                Ok(Arc::new(self.record(stored.as_struct(), own.fields(), mapping)?))
            }
            (Type::List(own), DataType::List(item), DataType::List(_)) => {
                let (list, own) = (stored.as_list(), &own.element_field.field_type);
                let items = self.column(list.values(), own, item.data_type(), inside(mapping, "element"))?;
                with_items(list, item.clone(), items)
            }
            (Type::Map(own), DataType::Map(entries, _), DataType::Map(..))
                if let Some((key, value)) = wasmill_model::types::map_parts(to) =>
            {
                let map = stored.as_map();
                let keys = self.column(map.keys(), &own.key_field.field_type, key, inside(mapping, "key"))?;
                let values =
                    self.column(map.values(), &own.value_field.field_type, value, inside(mapping, "value"))?;
                with_pairs(map, entries.clone(), [keys, values])
            }
            (Type::Primitive(PrimitiveType::Uuid), _, DataType::FixedSizeBinary(16)) => {
                let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
                Ok(Arc::new(stored.as_fixed_size_binary().iter().map(text).collect::<StringArray>()))
            }
            _ => wasmill_connectors::files::conform(stored, to).map_err(|_| {
                Error::data(format!(
                    "it is {} in the file and {} in the query; if the table's column has been widened, \
                     start the query again",
                    type_name(stored.data_type()),
                    type_name(to)
                ))
            }),
        }
    }
}
