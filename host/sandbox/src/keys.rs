//! What a stateful function's runner needs from the operator that owns the keys and their state.
//!
//! Variables are numbered as in the signature, and the timers are one more after them: a map from
//! `expiry` to nothing.

use std::ops::Range;

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, SchemaRef},
};
use wasmill_model::{
    Result,
    function::{StateKind, StateVariable},
    types,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Initial,
    Input,
    /// The rows are due timers, in [`expiry_schema`].
    Timers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Sets a value, appends to a list, or sets a map's entry.
    Put,
    /// Deletes a map's entry.
    Remove,
    Clear,
}

/// Changes to one variable, in order. All three have an entry for each change.
pub struct Writes {
    pub variable: usize,
    pub keys: Vec<u32>,
    pub operations: Vec<Operation>,
    /// In [`row_schema`].
    pub rows: RecordBatch,
}

/// Distinct keys, numbered from 0, with their rows and state. Every index that the runner passes has
/// been checked. An error of the kind `Guest` fails the key; any other fails the query.
pub trait Keys {
    /// Key `i` has the rows from `offsets[i]` to `offsets[i + 1]`.
    fn offsets(&self) -> &[usize];

    fn keys(&mut self, keys: Range<usize>) -> Result<RecordBatch>;

    fn rows(&mut self, rows: Range<usize>) -> Result<RecordBatch>;

    /// A value variable's rows, and the key of each, counted from the start of the range.
    fn values(&mut self, variable: usize, keys: Range<usize>) -> Result<(RecordBatch, Vec<u32>)>;

    /// A page of a list or a map in [`row_schema`], and the next page's cursor, or an empty one.
    /// The cursor comes from the guest, and may be any bytes.
    fn read(&mut self, key: usize, variable: usize, cursor: &[u8]) -> Result<(RecordBatch, Vec<u8>)>;

    /// The value columns of a map's entry. `entry` is one row of the map's key columns.
    fn lookup(&mut self, key: usize, variable: usize, entry: &RecordBatch) -> Result<Option<RecordBatch>>;

    /// Changes state in a way that `read` and `lookup` see, and that `settle` can still undo.
    fn write(&mut self, writes: Writes) -> Result<()>;

    /// Ends a call: the writes of the keys that are `kept` stand, and all others are undone.
    fn settle(&mut self, kept: &dyn Fn(usize) -> bool) -> Result<()>;
}

/// A timer's time, in milliseconds.
pub fn expiry_schema() -> SchemaRef {
    types::schema([types::field("expiry", DataType::Int64)])
}

/// The columns of a variable's writes and pages: a map's key, then the value.
pub fn row_schema(variable: &StateVariable) -> SchemaRef {
    match &variable.kind {
        StateKind::Map { key } => types::schema(key.fields().iter().chain(variable.value.fields()).cloned()),
        _ => variable.value.clone(),
    }
}
