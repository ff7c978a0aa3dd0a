//! What the driver asks of a stream or a static table.
//!
//! For each batch the driver calls `next_range`, logs the range, reads its `splits` in parallel,
//! stores what `seal` returns in the commit entry, and calls `committed`. After a crash it calls
//! `start` with the last committed state, then `splits` with the logged range, which must give the
//! same rows. After any error the source is dropped.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_expr::Expr;
use wasmill_model::{Result, progress::Backlog};

use crate::{Durable, RunContext};

/// The input of one batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// The offset after this range, as the progress shows it.
    pub end: Value,
    /// Whatever else is needed to read the range again, such as the files' names.
    pub detail: Value,
}

/// The part of an input that a query uses.
#[derive(Clone, Default)]
pub struct Scan {
    /// Ascending positions in the input's schema. Batches have exactly these columns, maybe none.
    pub columns: Vec<usize>,
    /// Conditions on those columns, which the engine applies itself. An input may use them to skip files.
    pub filters: Vec<Expr>,
    /// For a table, an answer of [`Table::newest_version`]. `None` means the rows as they are now.
    pub version: Option<i64>,
    /// For a table on a worker, the driver's [`Table::outline`] of that version.
    pub outline: Option<Value>,
}

/// A part of a stream that has an order of its own, such as a Kafka partition.
pub struct Lane {
    /// The same in every run.
    pub name: Arc<str>,
    pub has_backlog: bool,
}

pub trait Source: Send {
    fn schema(&self) -> SchemaRef;

    /// How many of the last columns are left out of `SELECT *`, as `_metadata` is.
    fn hidden_columns(&self) -> usize {
        0
    }

    fn description(&self) -> String;

    /// For a preview: a source that would start at its end, and so show nothing, starts about this many rows before it.
    fn include_recent(&mut self, _rows: u64) {}

    /// Called once, before anything below. Building a source must have no side effects; this may.
    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()>;

    /// For `availableNow`: from here on, offer only what is there now.
    fn freeze(&mut self) -> Result<()>;

    /// The input after the last sealed range, or `None`. It must not wait: a source calls
    /// [`RunContext::wake`] when it may have more.
    fn next_range(&mut self) -> Result<Option<Range>>;

    /// Pieces that can be read in parallel. Their order is the order of the rows.
    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>>;

    /// Whether a copy that a worker built, and never started, gives the same `splits` for any range.
    /// If not, the driver reads the rows and sends them to the workers.
    fn is_portable(&self) -> bool {
        false
    }

    /// Takes the place of `start` on a worker, where only `splits` and `findings` are called.
    fn take_over(&mut self, _context: &RunContext) {}

    /// On a worker, after each batch: what its reading found that the driver must know before it seals.
    fn findings(&mut self) -> Value {
        Value::Null
    }

    /// Takes in each worker's `findings` for a range. An error blames that worker.
    fn review(&mut self, _range: &Range, _findings: Value) -> Result<()> {
        Ok(())
    }

    /// What a worker's copy is built from, if it cannot find that out for itself: see [`crate::BuildContext::outline`].
    fn outline(&self) -> Option<Value> {
        None
    }

    /// Moves past the range, if this source had one in the batch, and returns the state to commit.
    fn seal(&mut self, batch_id: u64, range: Option<&Range>) -> Result<Durable>;

    /// The batch is durable, so its input may be cleaned up.
    fn committed(&mut self, _range: &Range) -> Result<()> {
        Ok(())
    }

    /// Input that is known and lies beyond the last sealed range.
    fn backlog(&self) -> Backlog;

    /// The offset after that input, if the source can tell.
    fn latest_offset(&self) -> Value {
        Value::Null
    }

    /// With any, a watermark on this source follows the slowest, and splits use [`SplitOutput::lane_rows`].
    fn lanes(&self) -> Vec<Lane> {
        Vec::new()
    }

    /// True once the source has committed a wider schema. The driver then plans the query again.
    fn schema_changed(&self) -> bool {
        false
    }
}

pub trait Table: Send + Sync {
    fn schema(&self) -> SchemaRef;

    fn hidden_columns(&self) -> usize {
        0
    }

    /// For a table that keeps versions. It is asked before each batch, or with `refreshInterval` that
    /// often, and the table is read again when the answer changes. Its schema stays as it was built.
    fn newest_version(&self) -> Result<Option<i64>> {
        Ok(None)
    }

    /// What a worker's copy needs in order to be built, and to read the version that was last given,
    /// if it cannot find that out for itself.
    fn outline(&self) -> Option<Value> {
        None
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>>;
}

pub trait Split: Send {
    /// Roughly the bytes that its rows take in memory, so that the engine can bound what it holds.
    fn weight(&self) -> u64;

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()>;
}

pub trait SplitOutput {
    /// Batches of about [`crate::BATCH_ROWS`] rows suit the engine best.
    fn rows(&mut self, batch: RecordBatch) -> Result<()>;

    /// Rows that are all from one of [`Source::lanes`].
    fn lane_rows(&mut self, _lane: &Arc<str>, batch: RecordBatch) -> Result<()> {
        self.rows(batch)
    }

    /// A record that was dropped or lost a value. The engine counts it, warns once for each cause,
    /// and makes it a dead letter.
    fn malformed(&mut self, record: Malformed) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
pub struct Malformed {
    /// The same for every record with this kind of fault, so it holds no value or line number.
    pub cause: String,
    /// The value, the cause and the option that settles it.
    pub error: String,
    pub raw: Vec<u8>,
    /// File and line.
    pub origin: String,
}
