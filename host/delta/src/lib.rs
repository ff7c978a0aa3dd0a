//! Delta Lake tables as a source, a static table and a sink.
//!
//! The Delta kernel does what needs the whole protocol: it finds a version in the log's commits and
//! checkpoints, writes checkpoints, and decodes deletion vectors. From there [`log`] follows and adds
//! commits one at a time, so that a batch costs in proportion to its own files. The data files go
//! through our own Parquet reader and writer, and every byte through the query's store.

mod describe;
mod features;
mod layout;
mod log;
mod maintain;
mod read;
mod schema;
mod sink;
mod source;
mod table;
mod write;

pub use describe::{Description, Revision, describe, history, revision};
pub use maintain::{Maintained, Maintenance, maintain};
pub use sink::sink;
pub use source::source;
pub use table::table;
