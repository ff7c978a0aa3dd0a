//! What a batch's steps leave for its commit.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_connectors::SinkWriter;
use wasmill_model::Result;
use wasmill_state::ShardReport;

use super::threads;

/// A worker's open writers, each with its target.
pub(crate) type Writers = Vec<(usize, Box<dyn SinkWriter>)>;

/// It owns all that it needs, so it can be finished while the next batch runs.
pub(crate) struct Frozen {
    pub writers: Vec<Writers>,
    /// What is durable already.
    pub staged: Staged,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    /// For each target, its writers' reports.
    pub sinks: Vec<Vec<Value>>,
    pub state: Vec<ShardReport>,
}

impl Staged {
    pub fn new(targets: usize) -> Self {
        Self { sinks: vec![Vec::new(); targets], state: Vec::new() }
    }

    /// Adds what the next partitions staged.
    pub fn extend(&mut self, other: Self) {
        self.sinks.iter_mut().zip(other.sinks).for_each(|(reports, more)| reports.extend(more));
        self.state.extend(other.state);
    }
}

impl Frozen {
    pub fn finish(self) -> Result<Staged> {
        let finish = |writers: Writers| {
            writers.into_iter().map(|(target, writer)| Ok((target, writer.finish()?))).collect()
        };
        let reports: Vec<Vec<(usize, Value)>> = threads::each(self.writers, true, finish)?;
        let mut staged = self.staged;
        reports.into_iter().flatten().for_each(|(target, report)| staged.sinks[target].push(report));
        Ok(staged)
    }
}
