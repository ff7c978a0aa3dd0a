//! A row that could not be processed.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray},
    datatypes::{DataType, SchemaRef},
};

use crate::{
    Result,
    time::Micros,
    types::{self, field},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Function,
    Malformed,
    Late,
    Future,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Malformed => "malformed",
            Self::Late => "late",
            Self::Future => "future",
        }
    }
}

#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub step: String,
    pub reason: Reason,
    pub error: String,
    /// The row as JSON text.
    pub row: Option<String>,
    /// The record's bytes, if they could not be parsed.
    pub raw: Option<Vec<u8>>,
    /// File and line, or partition and offset.
    pub origin: Option<String>,
}

impl DeadLetter {
    pub fn schema() -> SchemaRef {
        let text = |name| field(name, DataType::Utf8);
        types::schema([
            field("time", types::timestamp()),
            field("batchId", DataType::Int64),
            text("step"),
            text("reason"),
            text("error"),
            text("row"),
            field("raw", DataType::Binary),
            text("origin"),
        ])
    }

    pub fn to_batch(letters: &[Self], time: Micros, batch_id: u64) -> Result<RecordBatch> {
        let text =
            |get: fn(&Self) -> Option<&str>| Arc::new(letters.iter().map(get).collect::<StringArray>());
        let columns: Vec<ArrayRef> = vec![
            Arc::new(TimestampMicrosecondArray::from_value(time, letters.len()).with_timezone("UTC")),
            Arc::new(Int64Array::from_value(batch_id as i64, letters.len())),
            text(|letter| Some(&letter.step)),
            text(|letter| Some(letter.reason.name())),
            text(|letter| Some(&letter.error)),
            text(|letter| letter.row.as_deref()),
            Arc::new(letters.iter().map(|letter| letter.raw.as_deref()).collect::<BinaryArray>()),
            text(|letter| letter.origin.as_deref()),
        ];
        Ok(RecordBatch::try_new(Self::schema(), columns)?)
    }
}
