//! What a sink asks of its table, and the definition that the table needs in order to give it.

use std::collections::BTreeMap;

use arrow::datatypes::{FieldRef, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmill_connectors::changes::Changes;
use wasmill_expr::nested;
use wasmill_model::{
    Options, OutputMode, Result, Zone,
    query::SinkSpec,
    refuse,
    types::{self, same_name},
};

use crate::{
    layout::Layout,
    log::{
        APPEND_ONLY, CHANGE_FEED, CHECKPOINT_INTERVAL, FILE_RETENTION, INDEXED_COLUMNS, LOG_CLEANUP,
        LOG_RETENTION, Metadata, Protocol, Snapshot, now_millis,
    },
    schema::{self, COLUMN_ID, Column, PHYSICAL_NAME, Type},
    write::Shape,
};

/// The table properties that a sink can give a new table.
const PROPERTIES: &[&str] = &[
    APPEND_ONLY,
    CHANGE_FEED,
    LOG_CLEANUP,
    CHECKPOINT_INTERVAL,
    INDEXED_COLUMNS,
    FILE_RETENTION,
    LOG_RETENTION,
];
const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Append,
    Complete,
    Upsert(Changes),
}

/// It is stored with each batch, because the query may have been edited by the time that is published.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub mode: Mode,
    pub columns: Vec<Column>,
    partition_by: Vec<String>,
    merge_schema: bool,
    overwrite_schema: bool,
    pub user_metadata: Option<String>,
    #[serde(skip)]
    properties: BTreeMap<String, String>,
}

pub struct Definition {
    pub protocol: Protocol,
    pub shape: Shape,
}

impl Intent {
    pub const OPTIONS: [&[&str]; 2] = [&["mergeSchema", "overwriteSchema", "userMetadata"], PROPERTIES];

    pub fn new(spec: &SinkSpec, input: &Schema) -> Result<Self> {
        let mut fields: Vec<FieldRef> = input.fields().to_vec();
        let mode = match Changes::of(spec, input)? {
            Some(changes) => {
                fields = changes.kept.iter().map(|column| fields[*column].clone()).collect();
                Mode::Upsert(changes)
            }
            None if spec.output_mode == OutputMode::Complete => Mode::Complete,
            None => Mode::Append,
        };
        let overwrite_schema = spec.options.flag("overwriteSchema", false)?;
        if overwrite_schema && !matches!(mode, Mode::Complete) {
            refuse!("`overwriteSchema` needs `outputMode: complete`; to add columns, use `mergeSchema`");
        }
        Ok(Self {
            mode,
            columns: schema::from_arrow(&fields)?,
            partition_by: spec.partition_by.clone(),
            merge_schema: spec.options.flag("mergeSchema", false)?,
            overwrite_schema,
            user_metadata: spec.options.get("userMetadata").map(String::from),
            properties: properties(&spec.options)?,
        })
    }

    /// The definition of a new table, or what an existing one must become. Given its own result, it changes nothing.
    pub fn define(&self, table: Option<&Snapshot>, zone: Zone) -> Result<Definition> {
        let (mut protocol, mut metadata) = match table {
            Some(table) => (table.protocol.clone(), table.metadata.clone()),
            None => self.blank(),
        };
        protocol.require_writable()?;
        if metadata.is_on(APPEND_ONLY) && !matches!(self.mode, Mode::Append) {
            refuse!(
                "the table has the property `{APPEND_ONLY}`, so no row may change; use append mode without `keys`"
            );
        }
        let before = schema::parse(&metadata.schema_string)?;
        let mut columns = before.clone();
        let (wanted, own) = (&self.partition_by, &metadata.partition_columns);
        let same_partitions =
            wanted.len() == own.len() && wanted.iter().zip(own).all(|(a, b)| same_name(a, b));
        let is_same = || same_partitions && bare(&before).is_ok_and(|own| own == self.columns);
        if table.is_none() || (self.overwrite_schema && !is_same()) {
            columns = self.columns.clone();
            metadata.partition_columns = self.partition_columns()?;
        } else if !wanted.is_empty() && !same_partitions {
            refuse!(
                "`partitionBy` is [{}] and the table is partitioned by [{}]; remove it, or make them agree",
                wanted.join(", "),
                own.join(", ")
            );
        } else {
            self.merge(&mut columns, &self.columns, "")?;
        }
        if columns != before {
            metadata.schema_string = schema::to_text(with_ids(columns, &mut metadata))?;
        }
        let shape = Shape::new(metadata, zone)?;
        shape.require_enough(&self.columns)?;
        if shape.layout.stored().is_empty() {
            refuse!("no column is left to write in the files; leave at least one out of `partitionBy`");
        }
        if shape.metadata.is_on(CHANGE_FEED) {
            Layout::with_change_columns(&shape.metadata, crate::layout::CHANGE_COLUMNS.len())?;
        }
        let is_local_time =
            |field: &FieldRef| nested::contains(field.data_type(), |own| *own == types::TIMESTAMP_NTZ);
        if shape.layout.schema.fields().iter().any(is_local_time) {
            protocol.add("timestampNtz");
        }
        Ok(Definition { protocol, shape })
    }

    fn blank(&self) -> (Protocol, Metadata) {
        let metadata = Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: json!({"provider": "parquet", "options": {}}),
            schema_string: json!({"type": "struct", "fields": []}).to_string(),
            partition_columns: Vec::new(),
            configuration: self.properties.clone(),
            created_time: Some(now_millis()),
        };
        (Protocol::oldest(metadata.is_on(CHANGE_FEED)), metadata)
    }

    /// `partitionBy`, spelt as the columns are.
    fn partition_columns(&self) -> Result<Vec<String>> {
        let (fields, mut names) = (schema::to_arrow(&self.columns, schema::Naming::Logical)?, Vec::new());
        for given in &self.partition_by {
            let index = types::find_column(&fields, given).map_err(|error| error.context("partitionBy"))?;
            if names.contains(fields[index].name()) {
                refuse!("`partitionBy` has `{given}` twice; remove one");
            }
            names.push(fields[index].name().clone());
        }
        Ok(names)
    }

    fn merge(&self, table: &mut Vec<Column>, given: &[Column], parent: &str) -> Result<()> {
        for column in given {
            let name = format!("{parent}{}", column.name);
            match schema::find(table, &column.name) {
                Some(index) => self.merge_type(&mut table[index].data_type, &column.data_type, &name)?,
                None if self.merge_schema => table.push(column.clone()),
                None => {
                    let names: Vec<_> = table.iter().map(|own| own.name.as_str()).collect();
                    refuse!(
                        "the table has no column `{name}`, only {}; leave it out, or add it with `mergeSchema: true`",
                        names.join(", ")
                    );
                }
            }
        }
        Ok(())
    }

    fn merge_type(&self, table: &mut Type, given: &Type, name: &str) -> Result<()> {
        match (table, given) {
            (Type::Struct { fields }, Type::Struct { fields: given }) => {
                self.merge(fields, given, &format!("{name}."))
            }
            (Type::Array { element_type, .. }, Type::Array { element_type: given, .. }) => {
                self.merge_type(element_type, given, name)
            }
            (Type::Map { key_type, value_type, .. }, Type::Map { key_type: key, value_type: value, .. }) => {
                self.merge_type(key_type, key, name).and_then(|()| self.merge_type(value_type, value, name))
            }
            (table @ Type::Simple(_), _) if given.widens_to(table) => Ok(()),
            (table, _) => refuse!(
                "column `{name}` is {} in the query and {1} in the table; cast it to {1}",
                given.name(),
                table.name()
            ),
        }
    }
}

/// The columns without their rules and notes.
fn bare(columns: &[Column]) -> Result<Vec<Column>> {
    schema::from_arrow(&schema::to_arrow(columns, schema::Naming::Logical)?)
}

/// In a table with column mapping, gives new columns their ids, and names that no column has ever had.
fn with_ids(columns: Vec<Column>, metadata: &mut Metadata) -> Vec<Column> {
    if metadata.column_mapping().is_none() {
        return columns;
    }
    let (mut last, mut all) = (metadata.property(MAX_COLUMN_ID).unwrap_or(0i64), columns);
    let mut name = |column: &mut Column| {
        if !column.metadata.contains_key(COLUMN_ID) {
            last += 1;
            // The same every time, so that staged files stay right, and unlike another writer's.
            let tag =
                wasmill_expr::hash::xxhash64(format!("{}/{}", metadata.id, column.name).as_bytes(), last);
            column.metadata.insert(COLUMN_ID.into(), last.into());
            column.metadata.insert(PHYSICAL_NAME.into(), format!("col-{last}-{tag:016x}").into());
        }
    };
    schema::visit_columns(&mut all, &mut name);
    metadata.configuration.insert(MAX_COLUMN_ID.into(), last.to_string());
    all
}

fn properties(options: &Options) -> Result<BTreeMap<String, String>> {
    let mut properties = BTreeMap::new();
    for name in PROPERTIES.iter().copied().filter(|name| options.get(name).is_some()) {
        let value = match name {
            CHECKPOINT_INTERVAL => {
                options.positive(name)?.map(|count| count.min(i32::MAX as u64).to_string())
            }
            INDEXED_COLUMNS => options.number(name)?.map(|count: i32| count.max(-1).to_string()),
            // This spelling is the one that every reader takes.
            FILE_RETENTION | LOG_RETENTION => {
                options.duration(name)?.map(|own| format!("interval {} seconds", own.as_secs()))
            }
            _ => Some(options.flag(name, false)?.to_string()),
        };
        properties.extend(value.map(|value| (name.into(), value)));
    }
    Ok(properties)
}
