//! A new table from a query's columns, `partitionBy` and options.

use std::collections::HashMap;

use arrow::datatypes::SchemaRef;
use iceberg::spec::{
    FormatVersion, Schema, SortOrder, TableMetadata, TableMetadataBuilder, Transform, UnboundPartitionField,
    UnboundPartitionSpec,
};
use wasmill_model::{Error, ErrorKind, Result, query::SinkSpec, refuse, suggest, types::type_name};

use crate::{
    catalog::Creation,
    files::{Files, explain, url},
    types::{iceberg_fields, spark_type},
};

const TRANSFORMS: [&str; 6] = ["years", "months", "days", "hours", "bucket", "truncate"];

fn invalid(error: iceberg::Error) -> Error {
    explain(error).with_kind(ErrorKind::Invalid)
}

pub(super) fn creation(sink: &SinkSpec, columns: &SchemaRef, files: &Files) -> Result<Creation> {
    if columns.fields().is_empty() {
        refuse!("a table needs a column; select one");
    }
    super::fit::check_names(columns.fields())?;
    let schema =
        Schema::builder().with_fields(iceberg_fields(columns.fields(), &mut 0)?).build().map_err(invalid)?;
    let fields = partition_fields(&sink.partition_by, &schema)?;
    let spec = UnboundPartitionSpec::builder().with_spec_id(0).add_partition_fields(fields);
    // A stream would otherwise leave a metadata file behind for each batch.
    let mut properties =
        HashMap::from([("write.metadata.delete-after-commit.enabled".into(), "true".into())]);
    for (option, value) in sink.options.iter() {
        properties
            .extend(crate::strip_prefix(option, "table-property.").map(|name| (name.into(), value.into())));
    }
    properties.remove("format-version");
    let versions = [("1", FormatVersion::V1), ("2", FormatVersion::V2), ("3", FormatVersion::V3)];
    Ok(Creation {
        schema,
        spec: spec.map_err(|error| invalid(error).context("partitionBy"))?.build(),
        location: sink
            .options
            .get("location")
            .map(|given| files.0.locate(given))
            .transpose()?
            .map(|path| url(&path)),
        version: sink
            .options
            .choice("table-property.format-version", &versions)?
            .unwrap_or(FormatVersion::V2),
        properties,
    })
}

/// The table as a catalog would create it.
pub(super) fn preview(
    Creation { schema, spec, location, version, properties }: Creation,
) -> Result<TableMetadata> {
    let (order, location) = (SortOrder::unsorted_order(), location.unwrap_or_default());
    let builder = TableMetadataBuilder::new(schema, spec, order, location, version, properties);
    Ok(builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata)
}

/// Also true if `partitionBy` is not given.
pub(super) fn is_partitioned_by(table: &TableMetadata, given: &[String]) -> bool {
    let own =
        table.default_partition_spec().fields().iter().filter(|field| field.transform != Transform::Void);
    let own = own.map(|field| (field.source_id, field.transform));
    given.is_empty()
        || partition_fields(given, table.current_schema())
            .is_ok_and(|given| given.iter().map(|field| (field.source_id, field.transform)).eq(own))
}

fn partition_fields(given: &[String], schema: &Schema) -> Result<Vec<UnboundPartitionField>> {
    let field = |(id, text): (i32, &String)| {
        partition_field(text.trim(), id, schema)
            .map_err(|error| error.context(format!("`{text}` in partitionBy")))
    };
    (1000..).zip(given).map(field).collect()
}

fn partition_field(text: &str, id: i32, schema: &Schema) -> Result<UnboundPartitionField> {
    let (transform, column) = match text.split_once('(') {
        Some((name, rest)) if schema.field_by_name_case_insensitive(text).is_none() => transform(name, rest)?,
        _ => (Transform::Identity, text),
    };
    let column = column.replace('`', "");
    let Some(source) = schema.field_by_name_case_insensitive(&column) else {
        let names = schema.field_id_to_name_map().values().map(String::as_str);
        refuse!("there is no column `{column}`; {}", suggest::hint(&column, names));
    };
    if transform.result_type(&source.field_type).is_err() {
        let found = type_name(&spark_type(&source.field_type)?);
        refuse!("it cannot be applied to {found}; choose another column or transform");
    }
    let ending = match transform {
        Transform::Identity => String::new(),
        Transform::Bucket(_) => "_bucket".into(),
        Transform::Truncate(_) => "_trunc".into(),
        unit => format!("_{unit}"),
    };
    let name = format!("{}{ending}", schema.name_by_field_id(source.id).unwrap_or(&source.name));
    Ok(UnboundPartitionField { source_id: source.id, field_id: Some(id), name, transform })
}

/// The transform and its column, from the text on each side of the opening bracket.
fn transform<'a>(name: &str, rest: &'a str) -> Result<(Transform, &'a str)> {
    let Some(arguments) = rest.strip_suffix(')') else {
        refuse!("the bracket is not closed; in a YAML list, put a transform that has a comma in quotes");
    };
    let name = name.trim().to_lowercase();
    let sized = |make: fn(u32) -> Transform| {
        let size = |text: &str| {
            text.trim().parse::<i32>().ok().filter(|size| *size > 0).map(|size| make(size as u32))
        };
        let (first, second) = arguments.split_once(',').unwrap_or_default();
        let found = size(first).zip(Some(second.trim())).or_else(|| size(second).zip(Some(first.trim())));
        found.ok_or_else(|| {
            Error::invalid(format!("give a number above 0 and a column, as in `{name}(16, id)`"))
        })
    };
    let unit = match &*name {
        "bucket" => return sized(Transform::Bucket),
        "truncate" => return sized(Transform::Truncate),
        "years" | "year" => Transform::Year,
        "months" | "month" => Transform::Month,
        "days" | "day" | "date" => Transform::Day,
        "hours" | "hour" | "date_hour" => Transform::Hour,
        _ => refuse!("there is no transform `{name}`; {}", suggest::hint(&name, TRANSFORMS)),
    };
    Ok((unit, arguments.trim()))
}
