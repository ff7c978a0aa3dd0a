//! What the offset log and the commit log hold. These are stored formats.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_connectors::{Durable, Range};
use wasmill_model::time::Micros;
use wasmill_state::Manifest;

/// Written before a batch runs, so that a rerun sees the same input, time and watermarks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Planned {
    pub batch_id: u64,
    pub writer: String,
    pub time: Micros,
    /// By the name of each watermark or stateful node.
    pub watermarks: IndexMap<String, BatchWatermarks>,
    /// For each source that has input.
    pub inputs: IndexMap<String, PlannedInput>,
    /// Real-time mode began here. It logs no input, so this batch cannot be repeated.
    pub open: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlannedInput {
    pub format: String,
    pub range: Range,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct BatchWatermarks {
    /// The previous batch's, which drops late rows.
    pub late: Micros,
    /// The one that evicts and emits.
    pub current: Micros,
}

/// The one decision that a batch has happened, with all that the next batch starts from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Commit {
    pub batch_id: u64,
    pub writer: String,
    pub time: Micros,
    /// The watermark that this batch used, as the progress shows it: the slowest that matters.
    pub watermark: Micros,
    /// The one that each watermark or stateful node used.
    pub used_watermarks: IndexMap<String, Micros>,
    /// Each watermark node's own watermark after this batch.
    pub stream_watermarks: IndexMap<String, Micros>,
    /// A removed source keeps its place, so that bringing it back repeats nothing.
    pub sources: IndexMap<String, SourceState>,
    pub sinks: IndexMap<String, SinkState>,
    pub operators: IndexMap<String, OperatorIdentity>,
    pub state: Manifest,
    /// Real-time mode went on after this commit.
    pub open: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SourceState {
    pub format: String,
    pub offset: Value,
    pub durable: Durable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SinkState {
    pub format: String,
    /// Differs from the commit's own id after a rewind.
    pub batch_id: u64,
    pub durable: Durable,
    /// It holds committed rows back for a later batch to publish.
    pub holds_rows: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OperatorIdentity {
    pub kind: String,
    pub fingerprint: String,
}

impl Commit {
    /// The files that it needs, relative to the checkpoint.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let connectors = self
            .sources
            .values()
            .map(|source| &source.durable)
            .chain(self.sinks.values().map(|sink| &sink.durable));
        let data = connectors.flat_map(|durable| &durable.files).map(|name| (super::DATA, name.as_str()));
        self.state.file_names().map(|name| (super::STATE, name)).chain(data)
    }
}
