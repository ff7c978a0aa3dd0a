//! Which crate serves each `format`.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use wasmill_connectors::{BuildContext, Sink, Source, Table};
use wasmill_model::{
    Result,
    query::{InputSpec, SinkSpec},
};

pub(crate) fn source(spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
    match &*spec.format.to_lowercase() {
        "delta" => wasmill_delta::source(spec, context),
        "iceberg" => wasmill_iceberg::source(spec, context),
        "kafka" => wasmill_kafka::source(spec, context),
        _ => wasmill_connectors::source(spec, context),
    }
}

pub(crate) fn table(spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
    match &*spec.format.to_lowercase() {
        "delta" => wasmill_delta::table(spec, context),
        "iceberg" => wasmill_iceberg::table(spec, context),
        "kafka" => wasmill_kafka::table(spec, context),
        "postgres" | "jdbc" => wasmill_postgres::table(spec, context),
        _ => wasmill_connectors::table(spec, context),
    }
}

pub(crate) fn sink(spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Box<dyn Sink>> {
    match &*spec.format.to_lowercase() {
        "delta" => wasmill_delta::sink(spec, schema, context),
        "iceberg" => wasmill_iceberg::sink(spec, schema, context),
        "kafka" => wasmill_kafka::sink(spec, schema, context),
        "postgres" | "jdbc" => wasmill_postgres::sink(spec, schema, context),
        _ => wasmill_connectors::sink(spec, schema, context),
    }
}
