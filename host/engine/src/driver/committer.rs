//! The second half of a batch: seal the sinks, commit, publish, compact.
//!
//! It needs nothing of the dataflow, so in real-time mode it runs on a thread of its own while
//! the next batch's rows flow.

use std::{sync::Arc, time::Instant};

use wasmill_connectors::{Batch, Durable};
use wasmill_model::{Result, time::Micros};

use crate::{
    checkpoint::{Commit, Lease, Logged, Retention, SinkState},
    dataflow::{SharedSink, Staged},
};

pub(super) struct Committer {
    pub lease: Arc<Lease>,
    pub outlets: Vec<Outlet>,
    pub batches_to_retain: u64,
    /// Starts with this run's first commit.
    pub retention: Option<Retention>,
}

pub(super) struct Outlet {
    pub name: String,
    pub format: String,
    /// `None` for a function, which has nothing to commit.
    pub sink: Option<SharedSink>,
}

pub(super) struct Committed {
    pub commit: Commit,
    pub sealed_at: Instant,
    /// When a sink that holds rows back next wants a batch with `flush`.
    pub flush_at: Option<Micros>,
}

impl Committer {
    /// Completes `commit` with what was staged. `None` if another writer got there first.
    pub fn commit(&mut self, mut commit: Commit, staged: Staged, flush: bool) -> Result<Option<Committed>> {
        let batch = Batch { id: commit.batch_id, time: commit.time };
        commit.state.record(batch.id, staged.state);
        for (outlet, reports) in self.outlets.iter().zip(staged.sinks) {
            let mut state = SinkState {
                format: outlet.format.clone(),
                batch_id: batch.id,
                durable: Durable::default(),
                holds_rows: false,
            };
            if let Some(mut sink) = outlet.sink.as_ref().map(|sink| sink.lock()) {
                state.durable = sink.seal(batch, reports, flush)?;
                state.holds_rows = sink.flush_at().is_some();
            }
            commit.sinks.insert(outlet.name.clone(), state);
        }
        let sealed_at = Instant::now();
        if matches!(self.lease.commit(&commit)?, Logged::Overtaken) {
            return Ok(None);
        }
        for (outlet, state) in self.outlets.iter().zip(commit.sinks.values()) {
            let Some(sink) = &outlet.sink else { continue };
            let publisher = sink.lock().publisher(batch.id, &state.durable);
            publisher.map_or_else(|| sink.lock().publish(batch.id, &state.durable), |publish| publish())?;
        }
        match &mut self.retention {
            Some(retention) => retention.committed(&self.lease, &commit)?,
            None => {
                self.retention = Some(Retention::start(&self.lease, self.batches_to_retain)?);
                self.sinks().try_for_each(|sink| sink.lock().sweep())?;
            }
        }
        Ok(Some(Committed { commit, sealed_at, flush_at: self.flush_at() }))
    }

    pub fn flush_at(&self) -> Option<Micros> {
        self.sinks().filter_map(|sink| sink.lock().flush_at()).min()
    }

    fn sinks(&self) -> impl Iterator<Item = &SharedSink> {
        self.outlets.iter().filter_map(|outlet| outlet.sink.as_ref())
    }
}
