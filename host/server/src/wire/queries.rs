//! Queries: their state, plan, history and events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_engine::Description;
use wasmill_model::progress::Progress;

use crate::problem::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum QueryState {
    Starting,
    Running,
    /// A passing fault stopped it, and it starts again at `retryAt`.
    Restarting,
    Stopped,
    /// An `availableNow` query has read all its input.
    Finished,
    Failed,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    pub name: String,
    /// The id in its checkpoint, which outlives restarts and upgrades. Null until it has first started.
    #[schema(required)]
    pub id: Option<String>,
    #[schema(required)]
    pub run_id: Option<String>,
    pub state: QueryState,
    /// Why it is `failed` or `restarting`. For a function's fault it holds the guest's message and stack.
    #[schema(required)]
    pub error: Option<String>,
    /// The `code` that a problem document would give the error.
    #[schema(required)]
    pub error_code: Option<Code>,
    /// It is alive, but one batch (or its start) has taken longer than the server's `--stall-after`.
    pub stalled: bool,
    /// When the batch in hand began, if there is one.
    #[schema(required)]
    pub busy_since: Option<String>,
    #[schema(required)]
    pub retry_at: Option<String>,
    /// Restarts after a fault, since the server started.
    pub restarts: u64,
    /// Starts at 1 and rises with each upgrade.
    pub revision: u64,
    /// Alias to the pinned `name@version`.
    pub modules: BTreeMap<String, String>,
    pub created_at: String,
    pub updated_at: String,
    #[schema(required)]
    pub last_progress: Option<Progress>,
    /// The last batches, oldest first, for sparklines.
    pub trend: Vec<Trend>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Trend {
    pub timestamp: String,
    pub input_rows_per_second: f64,
    pub processed_rows_per_second: f64,
    pub batch_duration: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueryDetail {
    #[serde(flatten)]
    pub query: Query,
    /// The query file as it was sent.
    pub definition: String,
    /// The `var` parameters that it was sent with.
    pub vars: BTreeMap<String, String>,
    pub checkpoint_location: String,
    pub plan: Description,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    /// It can be deployed, or with `upgrade` it can replace that query.
    pub valid: bool,
    /// The `name` in the document.
    #[schema(required)]
    pub name: Option<String>,
    /// A query of that name is deployed.
    pub exists: bool,
    pub errors: Vec<Diagnostic>,
    #[schema(required)]
    pub plan: Option<Description>,
    /// If a query of that name is deployed and the document itself has no errors.
    #[schema(required)]
    pub compatibility: Option<Compatibility>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Diagnostic {
    pub message: String,
    /// Such as `steps[1].sql`.
    #[schema(required)]
    pub field: Option<String>,
    /// From 1, in the text that was sent.
    #[schema(required)]
    pub line: Option<u64>,
    #[schema(required)]
    pub column: Option<u64>,
}

/// How a new version differs from what the checkpoint holds.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Compatibility {
    pub compatible: bool,
    /// Differences that the upgrade takes in its stride, a sentence each.
    pub changes: Vec<String>,
    /// Differences for which it is refused.
    pub conflicts: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deleted {
    pub name: String,
    pub purged: bool,
    pub checkpoint_location: String,
    /// What became of the checkpoint.
    pub message: String,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rewind {
    /// The last batch to keep. The input after it is processed again, under new batch ids.
    pub batch_id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LogEntry {
    /// Rises within a query. Pass the last one as `after` to get what is new.
    pub id: u64,
    pub time: String,
    pub level: LogLevel,
    /// `server`, or the name of a function or a connector.
    pub source: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum EventKind {
    Started,
    Progress,
    Idle,
    Terminated,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Progress => "progress",
            Self::Idle => "idle",
            Self::Terminated => "terminated",
        }
    }
}

/// One of Spark's four listener events.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub event: EventKind,
    pub id: String,
    pub run_id: String,
    pub name: String,
    pub timestamp: String,
    /// For `progress`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// For `terminated`, if the run failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
}
