//! Reading a table's rows. The driver makes a [`Plan`] from the manifests, and any process can read it.

mod deletes;
mod file;
mod plan;
mod project;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use iceberg::spec::{self, NameMapping, NestedFieldRef};
pub(crate) use plan::{Plan, Task, added_files, live_files};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wasmill_connectors::{Scan, Split, SplitOutput};
use wasmill_model::{Error, Options, Result, Zone, query::InputSpec, refuse};

use crate::{
    catalog::same_table,
    files::{Files, explain},
    types,
};

/// A large file is read in pieces of this size.
const PIECE_BYTES: u64 = 32 << 20;
/// Roughly how much larger rows are in memory than in Parquet.
const EXPANSION: u64 = 4;

/// The table and the columns that a query was planned on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outline {
    pub table_uuid: Uuid,
    pub schema: spec::SchemaRef,
}

impl Outline {
    pub fn new(table: &spec::TableMetadata, schema: &spec::SchemaRef) -> Self {
        Self { table_uuid: table.uuid(), schema: schema.clone() }
    }
}

pub(crate) struct Reader {
    pub outline: Outline,
    pub schema: SchemaRef,
    files: Files,
}

/// What the splits of one plan share.
struct Reading {
    files: Files,
    columns: Vec<NestedFieldRef>,
    mapping: Option<NameMapping>,
    deletes: deletes::Cache,
}

struct Piece {
    reading: Arc<Reading>,
    task: Arc<Task>,
    /// It has the row groups that start in these bytes.
    bytes: std::ops::Range<u64>,
}

impl Reader {
    pub fn new(spec: &InputSpec, outline: Outline, files: Files) -> Result<Self> {
        if spec.schema.is_some() {
            refuse!("an Iceberg table has its own schema; remove `schema`");
        }
        let schema = Schema::new(types::spark_fields(outline.schema.as_struct().fields())?).into();
        Ok(Self { outline, schema, files })
    }

    pub fn splits(&self, plan: Plan, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        same_table(plan.table_uuid, self.outline.table_uuid)?;
        let fields = self.outline.schema.as_struct().fields();
        let mapping = plan.name_mapping.map(|text| text.parse()).transpose();
        let reading = Arc::new(Reading {
            files: self.files.clone(),
            columns: scan.columns.iter().map(|column| fields[*column].clone()).collect(),
            mapping: mapping.map_err(|error| explain(error).context(plan::NAME_MAPPING))?,
            deletes: deletes::Cache::default(),
        });
        let mut splits: Vec<Box<dyn Split>> = Vec::new();
        for task in plan.files.into_iter().map(Arc::new) {
            // A damaged manifest can claim any size.
            let step = PIECE_BYTES.max(task.size / 1024);
            for start in (0..task.size.max(1)).step_by(step as usize) {
                let bytes = start..task.size.min(start.saturating_add(step));
                splits.push(Box::new(Piece { reading: reading.clone(), task: task.clone(), bytes }));
            }
        }
        Ok(splits)
    }
}

impl Split for Piece {
    fn weight(&self) -> u64 {
        (self.bytes.end - self.bytes.start).saturating_mul(EXPANSION)
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let Self { reading, task, bytes } = *self;
        let filter = reading.deletes.filter(&reading.files, &task)?;
        let columns: Vec<_> = reading.columns.iter().chain(filter.columns()).cloned().collect();
        let wanted: Vec<usize> = (0..reading.columns.len()).collect();
        let file = file::DataFile::open(&reading.files, &task.path, task.size)?;
        let gaps = project::Gaps { mapping: reading.mapping.as_ref(), constants: &task.constants };
        file.read(bytes, &columns, gaps, &mut |first_row, rows| {
            let rows = filter.apply(first_row, rows, wanted.len())?.project(&wanted)?;
            if rows.num_rows() > 0 { output.rows(rows) } else { Ok(()) }
        })
    }
}

/// An option that holds milliseconds since 1970, as in Spark, or a timestamp.
pub(crate) fn time_option(options: &Options, name: &str, zone: Zone) -> Result<Option<i64>> {
    options.parsed(name, "milliseconds since 1970, or a time such as `2026-03-01 12:00:00`", |text| {
        let written = || Some(wasmill_text::datetime::parse_timestamp(text, zone)?.div_euclid(1000));
        text.parse().ok().or_else(written)
    })
}

/// Says why a file that a snapshot needs may be gone.
pub(crate) fn explain_missing(error: Error) -> Error {
    match error.is_missing() {
        true => error.context("a file is gone, as happens when its snapshot expires before it has been read"),
        false => error,
    }
}
