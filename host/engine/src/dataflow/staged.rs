//! What a batch's steps leave for its commit.

use serde_json::Value;
use wasmill_connectors::SinkWriter;
use wasmill_model::Result;
use wasmill_state::ShardReport;

use super::threads;

/// A worker's open writers, each with its target.
pub(super) type Writers = Vec<(usize, Box<dyn SinkWriter>)>;

/// It owns all that it needs, so it can be finished while the next batch runs.
pub(crate) struct Frozen {
    pub(super) writers: Vec<Writers>,
    pub(super) targets: usize,
    pub(super) state: Vec<ShardReport>,
}

pub(crate) struct Staged {
    /// For each target, its writers' reports.
    pub sinks: Vec<Vec<Value>>,
    pub state: Vec<ShardReport>,
}

impl Frozen {
    pub fn finish(self) -> Result<Staged> {
        let finish = |writers: Writers| {
            writers.into_iter().map(|(target, writer)| Ok((target, writer.finish()?))).collect()
        };
        let reports: Vec<Vec<(usize, Value)>> = threads::each(self.writers, true, finish)?;
        let mut sinks = vec![Vec::new(); self.targets];
        reports.into_iter().flatten().for_each(|(target, report)| sinks[target].push(report));
        Ok(Staged { sinks, state: self.state })
    }
}
