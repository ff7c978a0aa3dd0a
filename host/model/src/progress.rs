//! Spark's `StreamingQueryProgress`, with a few fields of our own at the end of each object.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub id: String,
    pub run_id: String,
    pub name: String,
    /// When the batch began.
    pub timestamp: String,
    pub batch_id: u64,
    pub batch_duration: u64,
    pub num_input_rows: u64,
    pub input_rows_per_second: f64,
    pub processed_rows_per_second: f64,
    /// `latestOffset`, `walCommit`, `getBatch`, `queryPlanning`, `addBatch`, `commitOffsets`, `triggerExecution`.
    #[schema(value_type = std::collections::HashMap<String, u64>)]
    pub duration_ms: IndexMap<String, u64>,
    /// `min`, `avg`, `max` and `watermark`, for a query with a watermark.
    #[schema(value_type = std::collections::HashMap<String, String>)]
    pub event_time: IndexMap<String, String>,
    pub state_operators: Vec<StateOperatorProgress>,
    pub sources: Vec<SourceProgress>,
    /// The first sink.
    pub sink: SinkProgress,
    pub sinks: Vec<SinkProgress>,
    /// Rows and time for each node of the plan.
    pub nodes: Vec<NodeProgress>,
    pub num_dead_letters: u64,
    /// Rows that a watermark's `maxAhead` rejected.
    pub num_future_rows: u64,
    /// In real-time mode, from a row's arrival at the query to its results' hand-over to the sinks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<Latency>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateOperatorProgress {
    pub operator_name: String,
    pub num_rows_total: u64,
    pub num_rows_updated: u64,
    pub all_updates_time_ms: u64,
    pub num_rows_removed: u64,
    pub all_removals_time_ms: u64,
    pub commit_time_ms: u64,
    pub memory_used_bytes: u64,
    pub num_rows_dropped_by_watermark: u64,
    pub num_shuffle_partitions: u64,
    pub num_state_store_instances: u64,
    /// `numRowsOnDisk`: rows that have been spilled.
    #[schema(value_type = std::collections::HashMap<String, u64>)]
    pub custom_metrics: IndexMap<String, u64>,
    /// The operator's name in the checkpoint.
    pub id: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceProgress {
    pub description: String,
    pub start_offset: Value,
    pub end_offset: Value,
    pub latest_offset: Value,
    pub num_input_rows: u64,
    pub input_rows_per_second: f64,
    pub processed_rows_per_second: f64,
    pub name: String,
    /// Records in which a value was lost, or which were dropped.
    pub num_malformed_rows: u64,
    /// Input that is known and not yet read.
    pub backlog: Backlog,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Backlog {
    pub files: Option<u64>,
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SinkProgress {
    pub description: String,
    pub num_output_rows: u64,
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeProgress {
    /// The node's `id` in the query's plan.
    pub id: usize,
    pub num_output_rows: u64,
    /// Time in this node alone, summed over threads.
    pub time_ms: f64,
}
