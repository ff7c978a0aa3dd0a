//! Named tables, and the tables of `memory` sinks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_engine::Column;

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum TableKind {
    /// A Delta table in the warehouse.
    Named,
    Memory,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedTable {
    pub name: String,
    pub kind: TableKind,
    pub columns: Vec<Column>,
    /// Deployed queries, whether or not they are running.
    pub written_by: Vec<String>,
    pub read_by: Vec<String>,
    /// For a named table that can be read.
    #[schema(required)]
    pub current: Option<TableState>,
    /// Why it cannot be read.
    #[schema(required)]
    pub error: Option<String>,
}

/// A table's newest version. Files that only older versions need are not counted.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableState {
    pub version: i64,
    pub committed_at: String,
    pub files: u64,
    pub bytes: u64,
    /// Null if the writer of some file did not count its rows.
    #[schema(required)]
    pub rows: Option<u64>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedTable {
    #[serde(flatten)]
    pub listed: ListedTable,
    /// Its folder or URL, for other Delta readers.
    pub location: String,
    pub partition_by: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// How long replaced files are kept.
    pub retention_seconds: u64,
    /// Since the server started.
    #[schema(required)]
    pub last_maintenance: Option<Upkeep>,
    /// Newest first.
    pub history: Vec<TableCommit>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableCommit {
    pub version: i64,
    pub time: String,
    #[schema(required)]
    pub operation: Option<String>,
    pub files_added: u64,
    pub files_removed: u64,
    /// All rows of the files added, also those that were only copied.
    #[schema(required)]
    pub rows_added: Option<u64>,
}

/// What one round of maintenance did.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upkeep {
    pub time: String,
    /// Small files that were replaced by `filesWritten` larger ones.
    pub files_compacted: u64,
    pub files_written: u64,
    pub files_vacuumed: u64,
    pub bytes_vacuumed: u64,
    pub checkpointed: bool,
    /// Queries that are further behind than the retention, and for which files were kept.
    pub kept_for: Vec<String>,
    #[schema(required)]
    pub error: Option<String>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TableSettings {
    /// How long replaced files are kept, and so how far back the table can be read. By default, the
    /// table's `delta.deletedFileRetentionDuration`, or else `--table-retention`.
    #[schema(maximum = 3153600000u64)]
    pub retention_seconds: Option<u64>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TableSqlRequest {
    /// By default, all of the table.
    pub sql: Option<String>,
    /// By default, the newest.
    pub version: Option<u64>,
    /// The most rows to return: 1,000 by default, and at most 100,000.
    pub limit: Option<usize>,
}
