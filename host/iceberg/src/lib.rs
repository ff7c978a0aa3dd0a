//! Apache Iceberg tables as a source, a static table and a sink.
//!
//! The `iceberg` crate supplies the format: metadata, manifests and partition transforms. Data files are
//! read and written here, on the engine's own Arrow, so that rows are not copied from one release of
//! Arrow to another and columns are matched by field id at every depth.
//!
//! Only the driver talks to the `catalog`. What `read` and the sink's writers need travels as JSON.

#![allow(unexpected_cfgs, reason = "typetag's macro names a platform that this compiler does not know")]

mod avro;
mod catalog;
mod files;
mod history;
mod metadata;
mod read;
mod sink;
mod source;
mod table;
mod types;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use wasmill_connectors::{BuildContext, Sink, Source, Table};
use wasmill_model::{
    Result,
    query::{InputSpec, SinkSpec},
};

/// The version of what the source and the sink keep in a checkpoint. Any other is refused.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Version {
    #[serde(rename = "1")]
    First,
}

pub fn source(spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
    Ok(Box::new(source::IcebergSource::new(spec, context)?))
}

pub fn table(spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
    Ok(Arc::new(table::IcebergTable::new(spec, context)?))
}

pub fn sink(spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Box<dyn Sink>> {
    Ok(Box::new(sink::IcebergSink::new(spec, schema, context)?))
}

/// The rest of an option's name, such as `x` of `header.x`.
fn strip_prefix<'a>(option: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = option.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(rest)
}
