//! The statements that merge a batch's changes, one for each key, into the table.
//!
//! With `sequenceBy`, a side table has the sequence of each key whose row cannot tell it: of the
//! deleted keys, and of all keys if the table leaves the sequence out.

use arrow::{array::RecordBatch, compute::nullif};
use tokio_postgres::{error::SqlState, types::Type};
use wasmill_connectors::changes::Changes;
use wasmill_model::{Error, Result, refuse};

use super::{
    columns::{Column, list},
    load::Mode,
    target::{self, Target},
};
use crate::{
    connection::{Connection, get, has_code},
    names::{TableName, quote},
};

pub(super) struct Upsert<'a> {
    table: &'a TableName,
    inbox: &'a TableName,
    changes: &'a Changes,
    keys: Vec<&'a Column>,
    sequence: Vec<&'a Column>,
    kept: Vec<&'a Column>,
    /// A condition on `incoming`.
    is_delete: String,
}

fn pick<'a>(target: &'a Target, positions: &[usize]) -> Vec<&'a Column> {
    let find = |position: &usize| target.columns.iter().find(|column| column.position == *position);
    positions.iter().filter_map(find).collect()
}

fn names(columns: &[&Column]) -> String {
    list(columns, |column| column.name.clone())
}

impl<'a> Upsert<'a> {
    pub fn new(target: &'a Target, inbox: &'a TableName, changes: &'a Changes) -> Self {
        let flag = pick(target, changes.delete.as_slice()).pop();
        Self {
            table: &target.name,
            inbox,
            changes,
            keys: pick(target, &changes.keys),
            sequence: pick(target, &changes.sequence),
            kept: pick(target, &changes.kept),
            is_delete: flag.map_or("false".into(), Column::incoming),
        }
    }

    pub fn statements(&self, connection: &Connection) -> Result<Vec<String>> {
        if let Some(column) =
            self.sequence.iter().find(|column| column.is_text_in_query != column.is_text_in_table)
        {
            refuse!(
                "`sequenceBy` column {} is text in only one of the query and the table, so they would order it \
                 differently; cast it in the query to the table's type",
                column.name
            );
        }
        if let Some(column) =
            self.sequence.iter().find(|column| column.needs_cast && column.wire.element == Type::TIMESTAMPTZ)
            && get::<String>(&connection.query_one("SELECT current_setting('TimeZone')", &[])?, 0)? != "UTC"
        {
            refuse!(
                "`sequenceBy` column {} is a TIMESTAMP, and the table would keep its local time, which can go \
                 backwards; make the table's column a timestamptz, or remove `timeZone`",
                column.name
            );
        }
        let Self { table, inbox, is_delete, .. } = self;
        let (side, keeps_sequence) = (self.side_table(connection)?, self.changes.keeps_sequence());
        let same_key = self.keys.iter().map(|key| format!("stored.{} = {}", key.name, key.incoming()));
        let same_key = same_key.collect::<Vec<_>>().join(" AND ");
        let outranks_incoming = self.stored_outranks(Column::incoming);
        // NULL, where the stored row has no sequence, lets the change through.
        let unless = |outranks: &str| match keeps_sequence && !self.sequence.is_empty() {
            true => format!("({outranks}) IS NOT TRUE"),
            false => "true".into(),
        };

        let mut statements = Vec::new();
        if let Some(side) = &side {
            statements.push(format!(
                "DELETE FROM {inbox} AS incoming USING {side} AS stored WHERE {same_key} AND {outranks_incoming}"
            ));
        }
        // Deletes go first, as they may free a value of some other unique column.
        if self.changes.delete.is_some() {
            statements.push(format!(
                "DELETE FROM {table} AS stored USING {inbox} AS incoming WHERE {is_delete} AND {same_key} AND {}",
                unless(&outranks_incoming)
            ));
        }
        let may_update = unless(&self.stored_outranks(|column| format!("excluded.{}", column.name)));
        statements.push(self.insert(table, &self.kept, &format!("NOT {is_delete}"), &may_update));
        if let Some(side) = &side {
            let is_gone =
                format!("{is_delete} AND NOT EXISTS (SELECT FROM {table} AS stored WHERE {same_key})");
            let remembered = if keeps_sequence { &is_gone } else { "true" };
            statements.push(self.insert(
                side,
                &[&self.keys[..], &self.sequence].concat(),
                remembered,
                "true",
            ));
            if keeps_sequence {
                statements.push(format!(
                    "DELETE FROM {side} AS stored USING {inbox} AS incoming WHERE NOT {is_delete} AND {same_key}"
                ));
            }
        }
        Ok(statements)
    }

    /// Text compares by its bytes, as in Spark.
    fn stored_outranks(&self, other: impl Fn(&Column) -> String) -> String {
        let stored = list(&self.sequence, |column| {
            format!("stored.{}{}", column.name, if column.is_text_in_table { " COLLATE \"C\"" } else { "" })
        });
        format!("({stored}) > ({})", list(&self.sequence, |column| other(column)))
    }

    fn insert(&self, table: &TableName, columns: &[&Column], chosen: &str, may_update: &str) -> String {
        let values = columns.iter().filter(|column| !self.changes.keys.contains(&column.position));
        let action = match list(values, |column| format!("{0} = excluded.{0}", column.name)) {
            none if none.is_empty() => "NOTHING".into(),
            assignments => format!("UPDATE SET {assignments} WHERE {may_update}"),
        };
        format!(
            "INSERT INTO {table} AS stored ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {} AS incoming \
             WHERE {chosen} ON CONFLICT ({}) DO {action}",
            names(columns),
            list(columns, |column| column.incoming()),
            self.inbox,
            names(&self.keys)
        )
    }

    /// A sink that needs none still heeds one that another has made.
    fn side_table(&self, connection: &Connection) -> Result<Option<TableName>> {
        let (side, columns) = (target::sequences_of(self.table), [&self.keys[..], &self.sequence].concat());
        if self.changes.needs_tombstones() || !self.changes.keeps_sequence() {
            let definition =
                list(&columns, |column| format!("{} {} NOT NULL", column.name, column.stored_as));
            let definition = format!("{definition}, PRIMARY KEY ({})", names(&self.keys));
            target::create_if_absent(connection, &side, &definition)?;
        } else if self.sequence.is_empty() || !target::exists(connection, &side)? {
            return Ok(None);
        }
        let described = target::describe(connection, &side)?;
        let found: Vec<String> = described.columns().iter().map(|column| quote(column.name())).collect();
        if found.len() != columns.len() || !columns.iter().all(|column| found.contains(&column.name)) {
            refuse!(
                "{side} remembers changes by ({}), and `keys` and `sequenceBy` now are ({}); undo the change, or \
                 alter or drop that table",
                found.join(", "),
                names(&columns)
            );
        }
        Ok(Some(side))
    }
}

/// Adds the way out to the server's complaint that no unique index fits.
pub(super) fn explain(error: Error, target: &Target, mode: &Mode) -> Error {
    match mode {
        Mode::Upsert(changes) if has_code(&error, &SqlState::INVALID_COLUMN_REFERENCE) => {
            Error::invalid(format!(
                "no unique index has exactly the columns of `keys`; run: CREATE UNIQUE INDEX ON {} ({})",
                target.name,
                names(&pick(target, &changes.keys))
            ))
        }
        _ => error,
    }
}

/// A delete needs only its key and its sequence. Its other values are often filler, which must not fail it.
pub(super) fn blank_deletes(changes: &Changes, rows: RecordBatch) -> Result<RecordBatch> {
    let (deletes, mut columns) = (changes.deletes(&rows), rows.columns().to_vec());
    if deletes.true_count() == 0 {
        return Ok(rows);
    }
    for at in changes.kept.iter().filter(|at| !changes.keys.contains(at) && !changes.sequence.contains(at)) {
        columns[*at] = nullif(&columns[*at], &deletes)?;
    }
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}
