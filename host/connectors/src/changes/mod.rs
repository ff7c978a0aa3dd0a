//! Upserts and change data: what a sink's `keys`, `sequenceBy`, `deleteWhen` and `exceptColumns` mean.
//!
//! Each row is a change to the target's row with the same key. The change with the highest sequence
//! wins, and among equals, or with no sequence, the last to arrive. So a sink that takes changes is
//! [`crate::Sink::ordered`], and a change replaces a stored row or tombstone unless that has a
//! strictly higher sequence. A stored row whose sequence is NULL is older than any change.

mod newest;
#[cfg(test)]
mod tests;

use arrow::{
    array::{Array, AsArray, BooleanArray, RecordBatch},
    datatypes::{DataType, Fields, Schema},
};
pub use newest::comparable;
use serde::{Deserialize, Serialize};
use wasmill_expr::order;
use wasmill_model::{
    Error, OutputMode, Result, Zone,
    query::SinkSpec,
    refuse,
    types::{self, find_column, type_name},
};

const FIELDS: [&str; 4] = ["keys", "sequenceBy", "deleteWhen", "exceptColumns"];
const FORMATS: [&str; 3] = ["delta", "postgres", "jdbc"];

/// Refuses the fields of an upsert on a sink that cannot honour them, or given as options.
pub fn check_placement(spec: &SinkSpec) -> Result<()> {
    if let Some(field) = FIELDS.iter().find(|field| spec.options.get(field).is_some()) {
        refuse!("`{field}` is a field of the sink, not an option; move it out of `options`, beside `format`");
    }
    match given_field(spec) {
        Some(field) if !FORMATS.iter().any(|format| format.eq_ignore_ascii_case(&spec.format)) => refuse!(
            "a `{}` sink cannot change the rows that it has written; remove `{field}`, or use the format \
             `delta` or `postgres`",
            spec.format
        ),
        _ => Ok(()),
    }
}

fn given_field(spec: &SinkSpec) -> Option<&'static str> {
    let given = [
        !spec.keys.is_empty(),
        !spec.sequence_by.is_empty(),
        spec.delete_when.is_some(),
        !spec.except_columns.is_empty(),
    ];
    FIELDS.into_iter().zip(given).find(|(_, given)| *given).map(|(field, _)| field)
}

/// The roles of a sink's input columns, as positions. A sink stores this with the rows that it
/// stages, because the query may have been edited by the time they are published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub keys: Vec<usize>,
    /// The most significant first.
    pub sequence: Vec<usize>,
    /// The result of `deleteWhen`, which the planner adds as the last column.
    pub delete: Option<usize>,
    /// The target's columns, ascending. They include the keys, but maybe not the sequence.
    pub kept: Vec<usize>,
}

impl Changes {
    /// `None` for a sink without `keys`, which then is in append or complete mode.
    pub fn of(spec: &SinkSpec, input: &Schema) -> Result<Option<Self>> {
        if spec.keys.is_empty() {
            if let Some(field) = given_field(spec) {
                refuse!("`{field}` needs `keys`; list the columns that identify a row, as in `keys: [id]`");
            }
            if spec.output_mode == OutputMode::Update {
                refuse!(
                    "update mode needs `keys` to find the row to update; list the columns of the GROUP BY, \
                     as in `keys: [id]`"
                );
            }
            return Ok(None);
        }
        if spec.output_mode == OutputMode::Complete {
            refuse!("complete mode replaces every row; remove `keys`, or use `outputMode: update`");
        }
        let width = input.fields().len() - usize::from(spec.delete_when.is_some());
        let fields = Fields::from(&input.fields()[..width]);
        let keys = comparable_columns("keys", &spec.keys, &fields)?;
        let sequence = comparable_columns("sequenceBy", &spec.sequence_by, &fields)?;
        let left_out = columns("exceptColumns", &spec.except_columns, &fields)?;
        for (field, listed) in [("sequenceBy", &sequence), ("exceptColumns", &left_out)] {
            if let Some(key) = keys.iter().find(|key| listed.contains(key)) {
                refuse!("`{}` is in both `keys` and `{field}`; remove it from one", fields[*key].name());
            }
        }
        let kept = (0..width).filter(|column| !left_out.contains(column)).collect();
        Ok(Some(Self { keys, sequence, delete: spec.delete_when.as_ref().map(|_| width), kept }))
    }

    /// Whether the target's own rows tell how new they are.
    pub fn keeps_sequence(&self) -> bool {
        self.sequence.iter().all(|column| self.kept.contains(column))
    }

    /// Whether a deleted key's sequence must be remembered, so that an older change cannot revive it.
    pub fn needs_tombstones(&self) -> bool {
        self.delete.is_some() && !self.sequence.is_empty()
    }

    /// Refuses a row with a NULL key or sequence. Call it in `write`, before the batch is committed.
    pub fn check(&self, rows: &RecordBatch, zone: Zone) -> Result<()> {
        for (field, columns) in [("keys", &self.keys), ("sequenceBy", &self.sequence)] {
            for column in columns {
                let nulls = rows.column(*column).logical_nulls().filter(|nulls| nulls.null_count() > 0);
                let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) else {
                    continue;
                };
                let shown: Vec<usize> = (0..self.delete.unwrap_or(rows.num_columns())).collect();
                return Err(Error::data(format!(
                    "column `{}` is in `{field}` and is NULL in the row {:.1000}; drop such rows with WHERE, \
                     or give them a value with coalesce()",
                    rows.schema_ref().field(*column).name(),
                    wasmill_text::json::row_text(&rows.project(&shown)?, row, zone)
                )));
            }
        }
        Ok(())
    }

    /// Which rows are deletes. It holds no NULL: as in WHERE, a NULL condition is false.
    pub fn deletes(&self, rows: &RecordBatch) -> BooleanArray {
        match self.delete {
            Some(column) => rows.column(column).as_boolean().clone(),
            None => vec![false; rows.num_rows()].into(),
        }
    }
}

fn columns(field: &str, names: &[String], fields: &Fields) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for name in names {
        let column = find_column(fields, name).map_err(|error| error.context(format!("`{field}`")))?;
        if found.contains(&column) {
            refuse!("`{field}` lists `{name}` twice; remove one");
        }
        found.push(column);
    }
    Ok(found)
}

/// Nested values are refused because targets do not compare them as Spark does.
fn comparable_columns(field: &str, names: &[String], fields: &Fields) -> Result<Vec<usize>> {
    let found = columns(field, names, fields)?;
    for column in found.iter().map(|column| &fields[*column]) {
        let (name, data_type) = (types::quote(column.name()), column.data_type());
        if let DataType::Struct(parts) = data_type
            && let Some(part) = parts.first().map(|part| types::quote(part.name()))
        {
            refuse!(
                "`{field}` lists the struct {name}; select its fields as columns, as in `{name}.{part} AS \
                 {part}`, and list those"
            );
        }
        if data_type.is_nested() || data_type.is_null() {
            refuse!(
                "`{field}` lists {name}, which is {}; list columns of simple types",
                type_name(data_type)
            );
        }
        order::require_order(&format!("`{field}`"), data_type)?;
    }
    Ok(found)
}
