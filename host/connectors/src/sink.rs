//! What the driver asks of a sink.
//!
//! Writers stage a batch's rows, `seal` turns their reports into state for the commit entry, and
//! `publish` makes the rows visible once that entry is durable. After a crash the driver calls
//! `start`, then `publish` again for the last committed batch. An at-least-once sink sends in
//! `write` or `seal`. After any error the sink is dropped.
//!
//! Batch ids only ever rise for one query id, also when the query is rewound or reset.

use arrow::array::RecordBatch;
use serde_json::Value;
use wasmill_model::{Result, time::Micros};

use crate::{Durable, RunContext};

#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub id: u64,
    pub time: Micros,
}

pub type Publisher = Box<dyn FnOnce() -> Result<()> + Send>;

pub trait Sink: Send + Sync {
    fn description(&self) -> String;

    /// Called once, before anything below. Building a sink must have no side effects; this may.
    fn start(&mut self, _context: &RunContext, _committed: Option<&Durable>) -> Result<()> {
        Ok(())
    }

    /// Whether every row must go through one writer, in the order of the input.
    fn ordered(&self) -> bool {
        false
    }

    /// What a worker's copy of this started sink needs in order to open writers for the next batch.
    /// With `None` the workers send their rows to the driver, which writes them.
    fn handover(&self) -> Option<Value> {
        None
    }

    /// Takes the place of `start` on a worker, where only `writer` is called. It is called again
    /// whenever the handover changes, and must change nothing outside the process.
    fn take_over(&mut self, _context: &RunContext, _handover: &Value) -> Result<()> {
        Ok(())
    }

    /// Opened when a partition first has rows in the batch.
    fn writer(&self, batch: Batch, partition: usize) -> Result<Box<dyn SinkWriter>>;

    /// Called for every batch, with its writers' reports in order of partition. With `flush`, rows
    /// held back from earlier batches are to be published too.
    fn seal(&mut self, _batch: Batch, _reports: Vec<Value>, _flush: bool) -> Result<Durable> {
        Ok(Durable::default())
    }

    /// Must be safe to repeat.
    fn publish(&mut self, _batch_id: u64, _sealed: &Durable) -> Result<()> {
        Ok(())
    }

    /// The same work as `publish`, for a sink where it is slow enough to be worth another thread.
    /// The next batch's writers may run meanwhile, but nothing else is called until it has ended.
    fn publisher(&mut self, _batch_id: u64, _sealed: &Durable) -> Option<Publisher> {
        None
    }

    /// Removes what earlier attempts staged and never committed. Called once, after this run's
    /// first `publish`. It must spare the files of a later [`RunContext::epoch`], and those that its state still lists.
    fn sweep(&mut self) -> Result<()> {
        Ok(())
    }

    /// If committed rows are held back, the time at which an idle query should run a batch with `flush`.
    fn flush_at(&self) -> Option<Micros> {
        None
    }
}

pub trait SinkWriter: Send {
    fn write(&mut self, rows: RecordBatch) -> Result<()>;

    /// In real-time mode a writer lives through many steps, and this ends each. A sink that gives
    /// no exactly-once promise sends what it has.
    fn end_step(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes the staged rows durable and reports them.
    fn finish(self: Box<Self>) -> Result<Value>;
}
