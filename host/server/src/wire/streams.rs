//! Named streams, which feed the `http` source.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stream {
    pub name: String,
    /// The offset of the oldest row that is kept. Offsets count rows from 0.
    pub start_offset: u64,
    /// The offset that the next row will get.
    pub end_offset: u64,
    pub bytes: u64,
    pub retention_bytes: u64,
    pub retention_seconds: u64,
    /// The queries that read it.
    pub used_by: Vec<String>,
}

/// The oldest rows are dropped when either limit is passed.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StreamSettings {
    /// 1 GiB by default.
    #[schema(minimum = 1)]
    pub retention_bytes: Option<u64>,
    /// Seven days by default.
    #[schema(minimum = 1)]
    pub retention_seconds: Option<u64>,
}

/// The rows are durable.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Appended {
    pub rows: u64,
    pub start_offset: u64,
    pub end_offset: u64,
    /// The idempotency key had been seen, so nothing was added: this is the first call's answer.
    pub duplicate: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StreamRows {
    pub start_offset: u64,
    pub end_offset: u64,
    #[schema(value_type = Vec<HashMap<String, Value>>)]
    pub rows: Vec<super::Row>,
}
