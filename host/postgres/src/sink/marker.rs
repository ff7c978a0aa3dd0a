//! The table in which each sink of each query notes the last batch that it has written.

use postgres_protocol::escape::escape_literal;
use wasmill_model::{Error, Result};

use super::{load::Run, target::create_if_absent};
use crate::{
    connection::{Connection, get},
    names::TableName,
};

pub(super) const DEFAULT_TABLE: &str = "wasmill_batches";
const VERSION: i32 = 1;
const COLUMNS: &str = "query_id text, sink text, version int NOT NULL, batch_id bigint, row_count bigint, \
                       written_at timestamptz, PRIMARY KEY (query_id, sink)";

pub(super) struct Marker<'a> {
    table: TableName,
    key: [&'a str; 2],
    /// The last batch's id and its number of rows.
    pub last: Option<(u64, u64)>,
}

impl<'a> Marker<'a> {
    /// Locks the sink's row. So it waits for any other transaction of the sink to end, and sees its outcome.
    pub fn lock(connection: &Connection, table: TableName, run: &'a Run) -> Result<Self> {
        create_if_absent(connection, &table, COLUMNS)?;
        let key = [&*run.context.query_id, &*run.sink];
        let sql = format!(
            "INSERT INTO {table} AS marker (query_id, sink, version) VALUES ($1, $2, {VERSION}) \
             ON CONFLICT (query_id, sink) DO UPDATE SET version = marker.version \
             RETURNING version, batch_id, coalesce(row_count, 0)"
        );
        let row = connection.query_one(&sql, &key)?;
        let (version, batch_id, rows): (i32, Option<i64>, i64) =
            (get(&row, 0)?, get(&row, 1)?, get(&row, 2)?);
        if version != VERSION {
            return Err(Error::corrupt(format!(
                "the query's row in {table} has version {version} and this wasmill reads {VERSION}; use the \
                 wasmill that wrote it, or a newer one"
            )));
        }
        Ok(Self { table, key, last: batch_id.and_then(|id| id.try_into().ok()).map(|id| (id, rows as u64)) })
    }

    pub fn record(&self, connection: &Connection, batch_id: u64, rows: u64) -> Result<()> {
        let sql = format!(
            "UPDATE {} SET batch_id = $3::bigint, row_count = $4::bigint, written_at = now() \
             WHERE query_id = $1 AND sink = $2",
            self.table
        );
        connection
            .query(&sql, &[self.key[0], self.key[1], &batch_id.to_string(), &rows.to_string()])
            .map(drop)
    }

    /// SQL with which an operator sets the last batch.
    pub fn statement_to_set(&self, batch_id: Option<u64>) -> String {
        let [query_id, sink] = self.key.map(escape_literal);
        let batch_id = batch_id.map_or("NULL".into(), |id| id.to_string());
        format!(
            "UPDATE {} SET batch_id = {batch_id} WHERE query_id = {query_id} AND sink = {sink}",
            self.table
        )
    }
}
