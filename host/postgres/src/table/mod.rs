//! A table, a view or a query's result as a static table.

mod columns;
mod decode;
mod partitions;

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::SchemaRef,
};
use columns::Column;
use futures::TryStreamExt;
use serde_json::Value;
use tokio_postgres::{Row, error::SqlState};
use wasmill_connectors::{BATCH_ROWS, BuildContext, Scan, Split, SplitOutput, Table, stored};
use wasmill_model::{Error, ErrorKind, Options, Result, query::InputSpec, refuse, types};

use crate::{
    connection::{Connection, has_code},
    names::TableName,
    settings::Settings,
};

/// The last two tune Spark's reader, and have no effect here.
const NAMES: &[&str] = &[
    "dbtable",
    "query",
    "customSchema",
    "preferTimestampNTZ",
    "partitionColumn",
    "lowerBound",
    "upperBound",
    "numPartitions",
    "fetchsize",
    "pushDownPredicate",
];
/// A batch ends early once its rows take this much.
const BATCH_BYTES: usize = 8 << 20;
/// A guess, as a result's size is unknown until it has been read.
const SPLIT_BYTES: u64 = 16 << 20;

pub fn table(spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
    let settings = Arc::new(Settings::parse(&spec.options, NAMES, context)?);
    let relation = relation(&spec.options)?;
    let columns: Vec<Column> = match &context.outline {
        Some(outline) => stored::decode(outline)?,
        None => {
            let connection = Connection::open(&settings, Arc::default())?;
            connection.begin("READ ONLY", &[])?;
            let columns = columns::describe(&connection, &relation, spec)?;
            connection.execute("COMMIT").map(|()| columns)?
        }
    };
    let conditions = partitions::conditions(&spec.options, &columns, context.zone)?;
    Ok(Arc::new(PostgresTable { name: context.name.clone(), settings, relation, columns, conditions }))
}

/// What goes after FROM. A query is the user's own SQL, and runs as one statement that cannot write.
fn relation(options: &Options) -> Result<String> {
    match (options.get("dbtable").map(str::trim), options.get("query")) {
        (Some(subquery), None) if subquery.starts_with('(') => Ok(format!("{subquery}\n")),
        (Some(name), None) => Ok(TableName::parse("dbtable", name)?.to_string()),
        (None, Some(query)) => Ok(format!("({}\n) AS query", query.trim().trim_end_matches(';'))),
        (Some(_), Some(_)) => refuse!("options `dbtable` and `query` are both given; keep one"),
        (None, None) => refuse!("option `dbtable` is missing; give a table's name, or a SELECT as `query`"),
    }
}

struct PostgresTable {
    name: String,
    settings: Arc<Settings>,
    relation: String,
    columns: Vec<Column>,
    /// One for each split.
    conditions: Vec<String>,
}

fn schema_of(columns: &[Column]) -> SchemaRef {
    types::schema(columns.iter().map(|column| types::field(&column.name, column.data_type.clone())))
}

impl Table for PostgresTable {
    fn schema(&self) -> SchemaRef {
        schema_of(&self.columns)
    }

    /// So that a worker has the driver's columns, even if the table has been altered since.
    fn outline(&self) -> Option<Value> {
        stored::encode(&self.columns).ok()
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let columns: Vec<Column> = scan.columns.iter().map(|at| self.columns[*at].clone()).collect();
        let selected = columns.iter().map(|column| &*column.sql).collect::<Vec<_>>().join(", ");
        let split = |condition: &String| -> Box<dyn Split> {
            Box::new(Select {
                table: self.name.clone(),
                settings: self.settings.clone(),
                sql: format!("SELECT {selected} FROM {} WHERE {condition}", self.relation),
                columns: columns.clone(),
            })
        };
        Ok(self.conditions.iter().map(split).collect())
    }
}

struct Select {
    table: String,
    settings: Arc<Settings>,
    sql: String,
    columns: Vec<Column>,
}

impl Select {
    fn batch(&self, rows: &[Row]) -> Result<RecordBatch> {
        let columns = self.columns.iter().enumerate();
        let arrays = columns.map(|(at, column)| decode::column(column, rows, at, self.settings.zone));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(
            schema_of(&self.columns),
            arrays.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

impl Split for Select {
    fn weight(&self) -> u64 {
        SPLIT_BYTES
    }

    /// The socket is read only as fast as the rows are taken.
    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let blame = |error: Error| {
            let tried_to_write = has_code(&error, &SqlState::READ_ONLY_SQL_TRANSACTION);
            let kind = if tried_to_write { ErrorKind::Invalid } else { error.kind };
            error.with_kind(kind).context(format!("table `{}`", self.table))
        };
        let connection = Connection::open(&self.settings, Arc::default()).map_err(blame)?;
        connection.begin("READ ONLY", &[]).map_err(blame)?;
        let started = connection.client.query_raw(&*self.sql, std::iter::empty::<&str>());
        let mut stream = Box::pin(connection.wait(started).map_err(blame)?);
        loop {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            let has_ended = connection.wait(async {
                while rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                    let Some(row) = stream.try_next().await? else { return Ok(true) };
                    bytes += row.raw_size_bytes();
                    rows.push(row);
                }
                Ok(false)
            });
            let has_ended = has_ended.map_err(blame)?;
            output.rows(self.batch(&rows).map_err(blame)?)?;
            if has_ended {
                return connection.execute("COMMIT").map_err(blame);
            }
        }
    }
}
