//! Avro values, bare or in Confluent's wire format, for `from_avro`, `to_avro` and Kafka's `valueFormat`.
//!
//! arrow-avro does the binary encoding. This crate maps its types to Spark's, keeps one bad value from
//! spoiling a column, and talks to the schema registry.

mod datum;
mod from_spark;
mod reader;
mod registry;
mod schema;
#[cfg(test)]
mod tests;
mod to_spark;
mod writer;

pub use reader::{Decoded, Reader};
pub use registry::restrict_registries;
pub use writer::Writer;

/// Confluent's wire format puts this byte and a schema's id in front of each value.
const MAGIC: u8 = 0;
