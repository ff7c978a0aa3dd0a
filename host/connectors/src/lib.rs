//! Sources, sinks and file formats.

mod context;
mod sink;
mod source;

pub use context::{BuildContext, Durable, RunContext};
pub use sink::{Batch, Sink, SinkWriter};
pub use source::{Malformed, Range, Scan, Source, Split, SplitOutput, Table};

/// Large enough to spread the cost of a call, small enough to stay in the processor's cache.
pub const BATCH_ROWS: usize = 16_384;
