//! The schemas of a table's keys and values, and how stored rows follow a change to them.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array},
    datatypes::{DataType, Fields, SchemaRef},
};
use serde::{Deserialize, Serialize};
use wasmill_model::{
    Result,
    types::{self, same_name, type_name},
};

use crate::{
    Table,
    codec::{Decoder, Encoder},
};

/// Keys and values must be exactly rows of these schemas: inspection and upgrades decode them so.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Unique within its operator. Empty for an operator's only table.
    pub name: String,
    /// What the table is for, such as `list state`. A table keeps its kind for ever.
    pub kind: &'static str,
    pub key: SchemaRef,
    pub value: SchemaRef,
    pub scans: Scans,
    /// Columns are matched by name, so they may be added, removed and widened. Otherwise they are
    /// matched by position, so they may be renamed. The operator checks its own grouping key.
    pub evolves: bool,
}

/// How a table is read besides by whole keys. It pays for that on every insertion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scans {
    #[default]
    Never,
    /// By [`Table::scan_family`]. Keys that differ only in their last `suffix` bytes are a family.
    Families { suffix: usize },
    /// By [`Table::scan`], which can start anywhere and costs several times as much.
    Ranges,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredTable {
    pub number: u32,
    pub operator: String,
    pub name: String,
    pub kind: String,
    /// Each column's name and type.
    pub key: Vec<(String, String)>,
    pub value: Vec<(String, String)>,
}

fn columns(schema: &SchemaRef) -> Vec<(String, String)> {
    schema.fields().iter().map(|field| (field.name().clone(), type_name(field.data_type()))).collect()
}

fn schema(columns: &[(String, String)]) -> Result<SchemaRef> {
    let fields = columns.iter().map(|(name, ddl)| Ok(types::field(name, types::parse_type(ddl)?)));
    fields.collect::<Result<Vec<_>>>().map(types::schema)
}

impl StoredTable {
    pub(crate) fn new(number: u32, operator: &str, layout: &Layout) -> Self {
        Self {
            number,
            operator: operator.into(),
            name: layout.name.clone(),
            kind: layout.kind.into(),
            key: columns(&layout.key),
            value: columns(&layout.value),
        }
    }

    pub fn key_schema(&self) -> Result<SchemaRef> {
        schema(&self.key)
    }

    pub fn value_schema(&self) -> Result<SchemaRef> {
        schema(&self.value)
    }

    /// Why the stored rows cannot serve `wanted`, if they cannot.
    pub fn conflict(&self, wanted: &Layout) -> Result<Option<String>> {
        if self.kind != wanted.kind {
            return Ok(Some(format!("was {} and is now {}", self.kind, wanted.kind)));
        }
        let (key, value) = (self.key_schema()?, self.value_schema()?);
        let key_fits = in_place(key.fields(), wanted.key.fields(), |a, b| {
            a == b || (wanted.evolves && types::widens(a, b))
        });
        let value_fits = match wanted.evolves {
            true => by_name(value.fields(), wanted.value.fields()),
            false => in_place(value.fields(), wanted.value.fields(), |a, b| a == b),
        };
        let change = |part: &str, old: &SchemaRef, new: &SchemaRef| {
            format!(
                "had the {part} ({}) and now has ({})",
                types::ddl(old.fields()),
                types::ddl(new.fields())
            )
        };
        Ok(match (key_fits, value_fits) {
            (false, _) => Some(change("key", &key, &wanted.key)),
            (_, false) => Some(change("value", &value, &wanted.value)),
            _ => None,
        })
    }

    pub fn needs_migration(&self, wanted: &Layout) -> bool {
        wanted.evolves && (self.key != columns(&wanted.key) || self.value != columns(&wanted.value))
    }

    /// The same rows in the wanted layout.
    pub(crate) fn migrate(&self, old: &Table, wanted: &Layout) -> Result<Table> {
        let (key, value) = (self.key_schema()?, self.value_schema()?);
        let (mut keys, mut values) = (Decoder::new(key.fields())?, Decoder::new(value.fields())?);
        let mut expiries = Vec::new();
        old.for_each(&mut |entry| {
            expiries.push(entry.expiry);
            keys.push(entry.key).and(values.push(entry.value)).map(drop)
        })?;
        let keys = keys
            .finish()?
            .into_iter()
            .zip(wanted.key.fields())
            .map(|(old, new)| convert(&old, new.data_type()));
        let keys = Encoder::keys(&keys.collect::<Result<Vec<_>>>()?)?.rows(expiries.len());
        let values =
            convert_fields(value.fields(), &values.finish()?, wanted.value.fields(), expiries.len())?;
        let values = Encoder::values(&values)?.rows(expiries.len());
        let mut new = Table::new(wanted.scans);
        for (row, expiry) in expiries.into_iter().enumerate() {
            new.put(keys.get(row), values.get(row), expiry)?;
        }
        new.mark_clean().map(|()| new)
    }
}

/// Columns may be renamed, but a name that has moved means that they were reordered.
fn in_place(old: &Fields, new: &Fields, fits: impl Fn(&DataType, &DataType) -> bool) -> bool {
    let moved = |name: &String| old.iter().any(|other| other.name() == name);
    old.len() == new.len()
        && old
            .iter()
            .zip(new)
            .all(|(a, b)| fits(a.data_type(), b.data_type()) && (a.name() == b.name() || !moved(b.name())))
}

fn by_name(old: &Fields, new: &Fields) -> bool {
    let pairs =
        old.iter().flat_map(|a| new.iter().filter(|b| same_name(a.name(), b.name())).map(move |b| (a, b)));
    pairs.into_iter().all(|(a, b)| evolves(a.data_type(), b.data_type()))
}

fn evolves(old: &DataType, new: &DataType) -> bool {
    match (old, new, types::map_parts(old).zip(types::map_parts(new))) {
        (_, _, Some((old, new))) => types::widens(old.0, new.0) && evolves(old.1, new.1),
        (DataType::Struct(old), DataType::Struct(new), _) => by_name(old, new),
        (DataType::List(old), DataType::List(new), _) => evolves(old.data_type(), new.data_type()),
        _ => types::widens(old, new),
    }
}

fn convert_fields(old: &Fields, columns: &[ArrayRef], new: &Fields, rows: usize) -> Result<Vec<ArrayRef>> {
    let column = |field: &Arc<arrow::datatypes::Field>| match old
        .iter()
        .position(|old| same_name(old.name(), field.name()))
    {
        Some(index) => convert(&columns[index], field.data_type()),
        None => Ok(new_null_array(field.data_type(), rows)),
    };
    new.iter().map(column).collect()
}

fn convert(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (DataType::Struct(old), DataType::Struct(new)) => {
            let columns = convert_fields(old, array.as_struct().columns(), new, array.len())?;
            Arc::new(StructArray::try_new_with_length(new.clone(), columns, nulls, array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let items = convert(list.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let entries = convert(array.as_map().entries(), entry.data_type())?.as_struct().clone();
            Arc::new(MapArray::try_new(
                entry.clone(),
                array.as_map().offsets().clone(),
                entries,
                nulls,
                false,
            )?)
        }
        _ => arrow::compute::cast(array, to)?,
    })
}
