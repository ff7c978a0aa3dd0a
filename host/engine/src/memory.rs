//! The `memory` sink: committed rows, kept for SQL until the process ends.

use std::{collections::VecDeque, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;
use wasmill_connectors::{Batch, Durable, RunContext, Scan, Sink, SinkWriter, Split, SplitOutput, Table};
use wasmill_model::{Options, Result};

use crate::NamedTables;

const DEFAULT_ROWS: u64 = 1_000_000;
const MOST_BYTES: usize = 256 << 20;

/// One query's memory sinks.
#[derive(Default)]
pub struct MemoryTables(Mutex<IndexMap<String, Held>>);

impl MemoryTables {
    /// The rows as they are now.
    pub fn tables(&self) -> NamedTables {
        self.0
            .lock()
            .iter()
            .map(|(name, held)| (name.clone(), Arc::new(held.clone()) as Arc<dyn Table>))
            .collect()
    }

    pub(crate) fn sink(
        self: &Arc<Self>,
        name: &str,
        schema: SchemaRef,
        replaces: bool,
        options: &Options,
    ) -> Result<Box<dyn Sink>> {
        options.allow_only(&[&["maxRows"]])?;
        let empty = Held::new(schema, options.positive("maxRows")?.unwrap_or(DEFAULT_ROWS) as usize);
        Ok(Box::new(MemorySink {
            tables: self.clone(),
            name: name.into(),
            finished: Arc::default(),
            empty,
            replaces,
            sealed: None,
        }))
    }
}

/// The newest rows, within a limit.
#[derive(Clone)]
pub(crate) struct Held {
    schema: SchemaRef,
    batches: VecDeque<RecordBatch>,
    rows: usize,
    bytes: usize,
    most_rows: usize,
}

impl Held {
    fn new(schema: SchemaRef, most_rows: usize) -> Self {
        Self { schema, batches: VecDeque::new(), rows: 0, bytes: 0, most_rows }
    }

    fn push(&mut self, batch: RecordBatch) {
        self.rows += batch.num_rows();
        self.bytes += batch.get_array_memory_size();
        self.batches.push_back(batch);
        while self.rows > self.most_rows || (self.bytes > MOST_BYTES && self.batches.len() > 1) {
            let Some(oldest) = self.batches.pop_front() else { break };
            let kept = if self.rows > self.most_rows {
                oldest.num_rows().saturating_sub(self.rows - self.most_rows)
            } else {
                0
            };
            self.rows -= oldest.num_rows() - kept;
            match kept {
                0 => self.bytes -= oldest.get_array_memory_size(),
                _ => self.batches.push_front(oldest.slice(oldest.num_rows() - kept, kept)),
            }
        }
    }
}

impl Table for Held {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        self.batches.iter().map(|batch| Ok(Ready::split(batch.project(&scan.columns)?))).collect()
    }
}

/// Rows that need no reading.
pub(crate) struct Ready(RecordBatch);

impl Ready {
    pub fn split(rows: RecordBatch) -> Box<dyn Split> {
        Box::new(Self(rows))
    }
}

impl Split for Ready {
    fn weight(&self) -> u64 {
        self.0.get_array_memory_size() as u64
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        output.rows(self.0)
    }
}

struct MemorySink {
    tables: Arc<MemoryTables>,
    name: String,
    empty: Held,
    replaces: bool,
    /// The sealed batch's rows. `None` during recovery, whose `publish` has none to give.
    sealed: Option<Held>,
    /// Left by the batch's one writer when it finishes.
    finished: Arc<Mutex<Option<Held>>>,
}

impl Sink for MemorySink {
    fn description(&self) -> String {
        "MemorySink".into()
    }

    fn start(&mut self, _: &RunContext, _: Option<&Durable>) -> Result<()> {
        let mut tables = self.tables.0.lock();
        match tables.get_mut(&self.name).filter(|held| held.schema == self.empty.schema) {
            Some(held) => held.most_rows = self.empty.most_rows,
            None => drop(tables.insert(self.name.clone(), self.empty.clone())),
        }
        Ok(())
    }

    fn ordered(&self) -> bool {
        true
    }

    fn writer(&self, _: Batch, _: usize) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(Stager { rows: self.empty.clone(), finished: self.finished.clone() }))
    }

    fn seal(&mut self, _: Batch, _: Vec<Value>, _: bool) -> Result<Durable> {
        self.sealed = self.finished.lock().take().or(Some(self.empty.clone()));
        Ok(Durable::default())
    }

    fn publish(&mut self, _: u64, _: &Durable) -> Result<()> {
        let Some(staged) = self.sealed.take() else { return Ok(()) };
        match self.tables.0.lock().get_mut(&self.name) {
            Some(held) if self.replaces => *held = staged,
            Some(held) => staged.batches.into_iter().for_each(|batch| held.push(batch)),
            None => {}
        }
        Ok(())
    }
}

struct Stager {
    rows: Held,
    finished: Arc<Mutex<Option<Held>>>,
}

impl SinkWriter for Stager {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        self.rows.push(rows);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        *self.finished.lock() = Some(self.rows);
        Ok(Value::Null)
    }
}
