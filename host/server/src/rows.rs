//! From Arrow batches to the rows of a reply.

use std::sync::Arc;

use arrow::array::RecordBatch;
use wasmill_engine::{Answer, Column, NamedTables, batch_sql};
use wasmill_model::{Error, Result, Zone, refuse, signal::Signal};
use wasmill_text::json;

use crate::{
    app::Services,
    secrets::Secrets,
    wire::{Row, Rows, SqlRequest, Table},
};

const DEFAULT_SQL_ROWS: usize = 1000;
const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;

pub fn limit(given: Option<usize>, default: usize) -> Result<usize> {
    match given.unwrap_or(default) {
        limit @ 0..=MOST_ROWS => Ok(limit),
        limit => refuse!("`limit` is {limit}; give at most {MOST_ROWS}"),
    }
}

/// The batch's first rows, as many as a reply may hold.
pub fn to_json(batch: &RecordBatch, zone: Zone, secrets: &Secrets) -> Result<Vec<Row>> {
    let options = json::WriteOptions { ignore_null_fields: false, ..json::WriteOptions::new(zone) };
    let writer = json::Writer::new(batch, &options);
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for row in 0..batch.num_rows() {
        let mut text = Vec::new();
        writer.write_row(row, &mut text);
        bytes += text.len();
        if bytes > MOST_BYTES {
            break;
        }
        rows.push(secrets.redact_row(String::from_utf8(text).map_err(Error::bug)?)?);
    }
    Ok(rows)
}

pub fn show(answer: &Answer, zone: Zone, secrets: &Secrets) -> Result<Rows> {
    let rows = to_json(&answer.rows, zone, secrets)?;
    let truncated = answer.truncated || rows.len() < answer.rows.num_rows();
    Ok(Rows { columns: Column::all(&answer.rows.schema()), rows, truncated })
}

pub fn of_sql(
    services: &Services,
    request: &SqlRequest,
    tables: &NamedTables,
    zone: Zone,
    signal: Arc<Signal>,
) -> Result<Rows> {
    let limit = limit(request.limit, DEFAULT_SQL_ROWS)?;
    show(&batch_sql(&services.runtime, &request.sql, tables, zone, limit, signal)?, zone, &services.secrets)
}

pub fn describe(tables: NamedTables) -> Vec<Table> {
    tables.into_iter().map(|(name, table)| Table { name, columns: Column::all(&table.schema()) }).collect()
}
