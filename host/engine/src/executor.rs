//! What the driver asks of whatever runs its steps: this process, or a cluster.

use indexmap::IndexMap;
use wasmill_model::{Result, time::Micros};
use wasmill_state::{Destination, Manifest, Usage};

use crate::{
    checkpoint::{Commit, PlannedInput},
    dataflow::{Dataflow, Frozen, Splits, Step, Tally},
};

pub(crate) type Sources = IndexMap<String, Box<dyn wasmill_connectors::Source>>;
pub(crate) type Inputs = IndexMap<String, PlannedInput>;

/// A step with its input.
pub(crate) struct Work<'a> {
    pub step: Step,
    pub inputs: &'a Inputs,
    pub splits: Splits,
    pub sources: &'a mut Sources,
    /// The state as last committed.
    pub stored: &'a Manifest,
    /// Where state that outgrows memory in mid-step may be logged.
    pub overflow: Option<Destination<'a>>,
}

pub(crate) trait Executor {
    /// Called between batches, before anything is asked about the state.
    fn get_ready(&mut self, _last: &Commit) -> Result<()> {
        Ok(())
    }

    fn parallelism(&self) -> usize;

    fn step(&mut self, work: Work) -> Result<()>;

    /// What the steps have done since it was last taken.
    fn tally(&mut self) -> &mut Tally;

    /// In real-time mode, a step has ended and the batch has not.
    fn end_step(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends a batch.
    fn freeze(&mut self, to: Destination, stored: &Manifest) -> Result<Frozen>;

    /// For each stateful operator. Updates and removals are those since the last call.
    fn take_usage(&mut self) -> Vec<Usage>;

    /// The processing time at which an operator next has work without input.
    fn next_wake(&mut self) -> Option<Micros>;

    /// No watermark below this would remove anything from the state.
    fn earliest_expiry(&mut self) -> Micros;
}

impl Executor for Dataflow {
    fn parallelism(&self) -> usize {
        self.partitions.total
    }

    fn step(&mut self, work: Work) -> Result<()> {
        self.run_step(work.step, work.splits, work.overflow)
    }

    fn tally(&mut self) -> &mut Tally {
        self.tally()
    }

    fn end_step(&mut self) -> Result<()> {
        self.end_step()
    }

    fn freeze(&mut self, to: Destination, stored: &Manifest) -> Result<Frozen> {
        self.freeze(Some((to, stored)))
    }

    fn take_usage(&mut self) -> Vec<Usage> {
        self.take_usage()
    }

    fn next_wake(&mut self) -> Option<Micros> {
        self.next_wake()
    }

    fn earliest_expiry(&mut self) -> Micros {
        self.earliest_expiry()
    }
}
