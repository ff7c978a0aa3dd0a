//! Sources, sinks and file formats.

mod alarm;
pub mod changes;
mod console;
mod context;
mod file_input;
mod file_sink;
mod format;
mod noop;
mod partition;
mod rate;
mod sink;
mod socket;
mod source;
pub mod staging;
pub mod stored;
#[cfg(test)]
mod tests;
pub mod webhook;

use std::sync::Arc;

pub use alarm::Alarm;
use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::SchemaRef,
};
pub use context::{BuildContext, Durable, RunContext};
use format::Kind;
pub use sink::{Batch, Publisher, Sink, SinkWriter};
pub use source::{Lane, Malformed, Range, Scan, Source, Split, SplitOutput, Table};
use wasmill_model::{
    Error, Result,
    query::{InputSpec, SinkSpec},
    refuse, suggest,
};

/// For table formats, which read and write Parquet files of their own.
pub mod files {
    pub use crate::{
        format::{
            GROUP_BYTES, InputFile, OutputFile, conform, conform_struct, parquet_codec, parquet_metadata,
        },
        partition::{DEFAULT as NULL_FOLDER, escape as escape_folder},
    };
}

/// Large enough to spread the cost of a call, small enough to stay in the processor's cache.
pub const BATCH_ROWS: usize = 16_384;

pub fn source(spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
    let format = spec.format.to_lowercase();
    if let Some(kind) = Kind::named(&format) {
        return Ok(Box::new(file_input::FileSource::new(kind, spec, context)?));
    }
    let source: Box<dyn Source> = match &*format {
        "rate" | "rate-micro-batch" => Box::new(rate::Rate::new(format != "rate", &spec.options, context)?),
        "socket" => Box::new(socket::Socket::new(&spec.options, context)?),
        _ => {
            return Err(unknown_format(
                "source",
                &spec.format,
                &["rate", "rate-micro-batch", "socket", "http", "kafka", "delta", "iceberg"],
            ));
        }
    };
    if spec.schema.is_some() {
        let columns = wasmill_model::types::ddl(source.schema().fields());
        refuse!("a {format} source always has the columns `{columns}`; remove `schema`");
    }
    Ok(source)
}

pub fn table(spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
    match Kind::named(&spec.format.to_lowercase()) {
        Some(kind) => Ok(Arc::new(file_input::FileTable::new(kind, spec, context)?)),
        None => Err(unknown_format(
            "table",
            &spec.format,
            &["state", "kafka", "delta", "iceberg", "postgres", "jdbc"],
        )),
    }
}

pub fn sink(spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Box<dyn Sink>> {
    let format = spec.format.to_lowercase();
    if let Some(kind) = Kind::named(&format) {
        return Ok(Box::new(file_sink::FileSink::new(kind, spec, schema, context)?));
    }
    let sink: Box<dyn Sink> = match &*format {
        "console" => Box::new(console::Console::new(&spec.options, schema, context.zone)?),
        "http" => webhook::sink(spec, context)?,
        "noop" => spec.options.allow_only(&[]).map(|()| Box::new(noop::Noop))?,
        _ => {
            let others = [
                "console",
                "noop",
                "memory",
                "foreach",
                "foreachBatch",
                "http",
                "kafka",
                "delta",
                "iceberg",
                "postgres",
                "jdbc",
            ];
            return Err(unknown_format("sink", &spec.format, &others));
        }
    };
    if !spec.partition_by.is_empty() {
        refuse!("a {format} sink writes no folders; remove `partitionBy`");
    }
    Ok(sink)
}

/// `others` includes the formats that the engine and the server provide.
fn unknown_format(role: &str, format: &str, others: &[&'static str]) -> Error {
    let known = Kind::NAMES.iter().map(|(name, _)| *name).chain(others.iter().copied());
    Error::invalid(format!("unknown {role} format `{format}`; {}", suggest::hint(format, known)))
}

/// The same rows under a sink's own column names.
pub fn relabel(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), rows.columns().to_vec(), &options)?)
}
