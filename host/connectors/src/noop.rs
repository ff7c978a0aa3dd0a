//! The sink that discards its rows.

use arrow::array::RecordBatch;
use serde_json::Value;
use wasmill_model::Result;

use crate::{Batch, Sink, SinkWriter};

pub(crate) struct Noop;

impl Sink for Noop {
    fn description(&self) -> String {
        "NoopSink".into()
    }

    fn handover(&self) -> Option<Value> {
        Some(Value::Bool(true))
    }

    fn writer(&self, _batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(Self))
    }
}

impl SinkWriter for Noop {
    fn write(&mut self, _rows: RecordBatch) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        Ok(Value::Null)
    }
}
