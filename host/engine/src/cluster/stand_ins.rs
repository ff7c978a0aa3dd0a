//! What takes the place, on a worker, of the sources and sinks that only the driver can serve.

use std::collections::{BTreeMap, HashMap};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use serde_json::Value;
use wasmill_connectors::{
    Batch, BuildContext, Durable, Malformed, Range, RunContext, Scan, Sink, SinkWriter, Source, Split,
    SplitOutput,
};
use wasmill_model::{Error, Result, progress::Backlog, query::InputSpec};

use super::{protocol::Event, wire::Parts};
use crate::Connectors;

pub(super) struct StandIns {
    pub sources: HashMap<String, Shipped>,
    pub handovers: BTreeMap<String, Value>,
    pub outlines: BTreeMap<String, Value>,
}

impl Connectors for StandIns {
    fn source(&self, _: &InputSpec, context: &BuildContext) -> Result<Option<Box<dyn Source>>> {
        Ok(self.sources.get(&context.name).map(|source| Box::new(source.clone()) as _))
    }

    fn outline(&self, name: &str) -> Option<Value> {
        self.outlines.get(name).cloned()
    }

    fn sink(&self, name: &str) -> Option<Box<dyn Sink>> {
        (!self.handovers.contains_key(name)).then(|| Box::new(Forwarded) as _)
    }

    fn sink_outline(&self, name: &str) -> Option<Value> {
        self.handovers.get(name).cloned()
    }
}

fn only_on_driver<T>() -> Result<T> {
    Err(Error::bug("a worker was asked to do the driver's work"))
}

/// A source whose rows come from the driver.
#[derive(Clone)]
pub(super) struct Shipped {
    pub schema: SchemaRef,
    pub hidden: usize,
}

impl Source for Shipped {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn hidden_columns(&self) -> usize {
        self.hidden
    }

    fn description(&self) -> String {
        "the driver".into()
    }

    fn start(&mut self, _: &RunContext, _: Option<&Durable>) -> Result<()> {
        only_on_driver()
    }

    fn freeze(&mut self) -> Result<()> {
        only_on_driver()
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        only_on_driver()
    }

    fn splits(&mut self, _: &Range, _: &Scan) -> Result<Vec<Box<dyn Split>>> {
        only_on_driver()
    }

    fn seal(&mut self, _: u64, _: Option<&Range>) -> Result<Durable> {
        only_on_driver()
    }

    fn backlog(&self) -> Backlog {
        Backlog::default()
    }
}

/// A sink whose rows go to the driver. Being ordered, they wait as parcels, which the session sends.
struct Forwarded;

impl Sink for Forwarded {
    fn description(&self) -> String {
        "the driver".into()
    }

    fn ordered(&self) -> bool {
        true
    }

    fn writer(&self, _: Batch, _: usize) -> Result<Box<dyn SinkWriter>> {
        only_on_driver()
    }
}

/// A split that the driver has read for a worker.
#[derive(Default)]
pub(super) struct Recording {
    pub events: Vec<Event>,
    /// One for each event of rows.
    pub batches: Vec<RecordBatch>,
}

impl Recording {
    pub fn of(split: Box<dyn Split>) -> Result<Self> {
        let mut recording = Self::default();
        split.read(&mut recording).map(|()| recording)
    }

    pub fn received(events: Vec<Event>, parts: &mut Parts) -> Result<Self> {
        let of_rows = events.iter().filter(|event| matches!(event, Event::Rows { .. }));
        Ok(Self { batches: of_rows.map(|_| parts.rows()).collect::<Result<_>>()?, events })
    }

    fn add(&mut self, lane: Option<std::sync::Arc<str>>, batch: RecordBatch) -> Result<()> {
        self.events.push(Event::Rows { lane });
        self.batches.push(batch);
        Ok(())
    }
}

impl SplitOutput for Recording {
    fn rows(&mut self, batch: RecordBatch) -> Result<()> {
        self.add(None, batch)
    }

    fn lane_rows(&mut self, lane: &std::sync::Arc<str>, batch: RecordBatch) -> Result<()> {
        self.add(Some(lane.clone()), batch)
    }

    fn malformed(&mut self, record: Malformed) -> Result<()> {
        self.events.push(Event::Malformed(record));
        Ok(())
    }
}

impl Split for Recording {
    fn weight(&self) -> u64 {
        self.batches.iter().map(wasmill_operators::bytes_of).sum()
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let mut batches = self.batches.into_iter();
        let mut next = || batches.next().expect("a batch for each event of rows");
        self.events.into_iter().try_for_each(|event| match event {
            Event::Rows { lane: Some(lane) } => output.lane_rows(&lane, next()),
            Event::Rows { lane: None } => output.rows(next()),
            Event::Malformed(record) => output.malformed(record),
        })
    }
}
