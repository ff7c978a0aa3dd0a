//! Rows: SQL results, previews and the tail of a query's output.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use utoipa::ToSchema;
use wasmill_engine::Column;

/// A JSON object, kept as text so that decimals and long integers lose no digits.
pub type Row = Box<RawValue>;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Rows {
    pub columns: Vec<Column>,
    /// As Spark's JSON sink writes them, with nulls.
    #[schema(value_type = Vec<HashMap<String, Value>>)]
    pub rows: Vec<Row>,
    /// There were more rows than the limit.
    pub truncated: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlRequest {
    pub sql: String,
    /// The most rows to return: 1,000 by default, and at most 100,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StateRequest {
    /// By default, all of the first table.
    pub sql: Option<String>,
    /// A retained batch; by default the last committed one.
    pub batch: Option<u64>,
    /// The most rows to return: 1,000 by default, and at most 100,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewRequest {
    /// The text of a query file.
    pub query: String,
    #[serde(default)]
    pub vars: BTreeMap<String, String>,
    /// Rows to use in place of a source's own, by the source's name. Other sources are sampled.
    #[serde(default)]
    #[schema(value_type = HashMap<String, Vec<HashMap<String, Value>>>)]
    pub samples: IndexMap<String, Vec<Value>>,
    /// The most rows to return for each sink: 100 by default.
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub sinks: Vec<SinkRows>,
    pub dead_letters: Rows,
    /// What the functions logged.
    pub logs: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SinkRows {
    pub name: String,
    #[serde(flatten)]
    pub rows: Rows,
}
