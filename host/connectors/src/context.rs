//! What connectors are given, and what they keep in the checkpoint.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{Zone, signal::Signal, time::Clock};
use wasmill_storage::Storage;

/// A connector's part of a commit entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Durable {
    pub value: Value,
    /// Names of immutable files in [`RunContext::folder`]. The engine deletes those that no retained commit lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

/// Given when a connector is built, which also happens for `check` and previews.
#[derive(Clone)]
pub struct BuildContext {
    /// The source's, table's or sink's name in the query.
    pub name: String,
    pub storage: Storage,
    pub zone: Zone,
    pub clock: Arc<dyn Clock>,
    /// A source's last committed state, which may hold an inferred schema.
    pub committed: Option<Durable>,
    /// On a worker, the outline that the driver's copy of this source or table gave, or a sink's first handover.
    pub outline: Option<Value>,
    /// The `deadLetters` sink exists, so a source should look at whole records.
    pub has_dead_letters: bool,
}

/// Given when a query really runs.
#[derive(Clone)]
pub struct RunContext {
    /// The same in every run on one checkpoint.
    pub query_id: String,
    /// Short, and unique to this run: part of the name of every file that it writes.
    pub attempt: String,
    /// Rises with every run on one checkpoint.
    pub epoch: u64,
    /// The checkpoint's folder for connectors' own files, shared by all of them.
    pub folder: PathBuf,
    pub parallelism: usize,
    /// Rows are wanted as they come, not in batches.
    pub real_time: bool,
    /// Wakes the driver, and tells a waiting connector that the query is stopping.
    pub signal: Arc<Signal>,
    /// Adds a warning to the query's log.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

impl RunContext {
    pub fn wake(&self) {
        self.signal.wake();
    }
}
