//! What a driver knows of its workers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    /// As `host:port`.
    pub address: String,
    pub state: WorkerState,
    /// Why it is `down` or `refused`.
    pub error: Option<String>,
    pub cores: usize,
    /// The share of its cores that it used in the last second, from 0 to 1.
    pub load: f64,
    /// Processor time since it started.
    pub cpu_seconds: f64,
    pub memory_bytes: u64,
    pub queries: Vec<WorkerQuery>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum WorkerState {
    Ready,
    /// It is finishing its batches, and takes no more.
    Leaving,
    /// It does not answer.
    #[default]
    Down,
    /// It has another token or version.
    Refused,
}

/// A worker's part in one query.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerQuery {
    pub name: String,
    pub first_key_group: usize,
    /// How many of the query's 128 it owns, from the first on.
    pub key_groups: usize,
    pub partitions: usize,
    pub state_rows: u64,
    pub state_bytes: u64,
    /// The rest count from when it was given these key groups.
    pub batches: u64,
    pub input_rows: u64,
    pub busy_seconds: f64,
}

/// This process's memory, where the system tells.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
}
