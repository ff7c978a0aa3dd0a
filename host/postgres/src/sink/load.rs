//! What one batch does to one table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use wasmill_connectors::{
    RunContext,
    changes::Changes,
    staging::{Staged, Staging},
};
use wasmill_model::{Error, ErrorKind, Result, Zone};

use super::{
    columns::{Column, list},
    encode::Copier,
    marker::{self, Marker},
    target::{self, Target},
    upsert::{self, Upsert},
};
use crate::{connection::Connection, names::TableName};

/// It is stored in the commit entry, and needs nothing of the query, which may since have been edited.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Load {
    pub table: TableName,
    pub marker_table: Option<TableName>,
    /// Of the staged rows, as DDL.
    pub columns: String,
    pub mode: Mode,
    pub staged: Staged,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Mode {
    Append,
    Replace { truncate: bool },
    Upsert(Changes),
}

impl Mode {
    /// Which of the input's columns the target has.
    pub fn keeps(&self, column: usize) -> bool {
        !matches!(self, Self::Upsert(changes) if !changes.kept.contains(&column))
    }

    /// Those that the target has, and those that only steer an upsert.
    pub fn columns_sent(&self, width: usize) -> impl Iterator<Item = usize> {
        (0..width).filter(|column| match self {
            Self::Upsert(changes) if changes.sequence.contains(column) || changes.delete == Some(*column) => {
                true
            }
            _ => self.keeps(*column),
        })
    }
}

/// One run of one sink.
pub(super) struct Run {
    pub sink: String,
    pub context: RunContext,
    pub staging: Staging,
    pub zone: Zone,
}

pub(super) struct Job {
    pub run: Arc<Run>,
    pub batch_id: u64,
    /// The batch that the marker should have before this one.
    pub previous: Option<u64>,
    pub load: Load,
}

/// Before or after the checkpoint has committed the batch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Sealing,
    Publishing,
}

/// Where the rows are copied, and the statements that take them on from there.
struct Route {
    inbox: TableName,
    statements: Vec<String>,
}

impl Load {
    pub fn prepare(&self, connection: &Connection, run: &Run) -> Result<()> {
        let (table, _) = self.lock_marker(connection, run)?;
        let target = Target::open(connection, table, self)?;
        for statement in self.route(connection, run, &target)?.statements {
            // Planning checks the casts, the privileges and the unique index, and runs no trigger.
            let planned = connection.execute(&format!("EXPLAIN {statement}"));
            planned.map_err(|error| upsert::explain(error, &target, &self.mode))?;
        }
        Ok(())
    }

    /// Also gives the table's name with its schema.
    fn lock_marker<'a>(&self, connection: &Connection, run: &'a Run) -> Result<(TableName, Marker<'a>)> {
        let table = target::resolve(connection, &self.table)?;
        let markers = match &self.marker_table {
            Some(name) => target::resolve(connection, name)?,
            None => table.beside(marker::DEFAULT_TABLE.into()),
        };
        Ok((table, Marker::lock(connection, markers, run)?))
    }

    fn route(&self, connection: &Connection, run: &Run, target: &Target) -> Result<Route> {
        let Target { name, columns, .. } = target;
        if target.takes_copy && !matches!(self.mode, Mode::Upsert(_)) {
            return Ok(Route { inbox: name.clone(), statements: Vec::new() });
        }
        // One for as long as the connection lasts, since one for each batch would bloat the catalogue.
        let definition = list(columns, |column| format!("{} {}", column.name, column.sent_as));
        let hash = XxHash3_64::oneshot(format!("{}\0{definition}", run.sink).as_bytes());
        let inbox = TableName { schema: Some("pg_temp".into()), name: format!("wasmill_{hash:016x}") };
        connection.execute(&format!(
            "CREATE TEMP TABLE IF NOT EXISTS {inbox} ({definition}) ON COMMIT DELETE ROWS"
        ))?;
        let statements = match &self.mode {
            Mode::Upsert(changes) => Upsert::new(target, &inbox, changes).statements(connection)?,
            _ => vec![format!(
                "INSERT INTO {name} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {inbox} AS incoming",
                list(columns, |column| column.name.clone()),
                list(columns, Column::incoming)
            )],
        };
        Ok(Route { inbox, statements })
    }

    fn write(&self, connection: &Connection, run: &Run, table: TableName) -> Result<()> {
        let target = Target::open(connection, table, self)?;
        if let Mode::Replace { truncate } = self.mode {
            connection.execute(&format!(
                "{} {}",
                if truncate { "TRUNCATE" } else { "DELETE FROM" },
                target.name
            ))?;
        }
        let Route { inbox, statements } = self.route(connection, run, &target)?;
        let mut copy = Copier::start(connection, &inbox, &target.columns, run.zone)?;
        let mut send = |rows: RecordBatch| run.context.signal.check().and_then(|()| copy.send(&rows));
        match &self.mode {
            Mode::Upsert(changes) => {
                let mut send = |rows| send(upsert::blank_deletes(changes, rows)?);
                changes.newest(&run.staging, &self.staged, &mut send)?;
                copy.finish()?;
                // Or the planner would guess the batch's size, and might scan the whole target for a few rows.
                let keys = target.columns.iter().filter(|column| changes.keys.contains(&column.position));
                connection.execute(&format!("ANALYZE {inbox} ({})", list(keys, |key| key.name.clone())))?;
            }
            _ => run.staging.read(&self.staged, &mut send).and_then(|()| copy.finish())?,
        }
        statements.iter().try_for_each(|statement| connection.execute(statement))?;
        // Deferred constraints must speak now. A savepoint keeps them deferred for the next sink.
        connection.wait(connection.client.batch_execute(
            "SAVEPOINT checking; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO checking; RELEASE checking",
        ))
    }
}

impl Job {
    /// Does the job in the open transaction, unless the table has the batch already.
    pub fn apply(&self, connection: &Connection, phase: Phase) -> Result<()> {
        let Self { run, batch_id, previous, load } = self;
        let blame = |error: Error| error.context(format!("sink `{}`, table {}", run.sink, load.table));
        let (table, marker) = load.lock_marker(connection, run).map_err(blame)?;
        let rows = load.staged.rows();
        match marker.last.filter(|(last, _)| last >= batch_id) {
            None => {}
            Some(_) if phase == Phase::Publishing => return Ok(()),
            Some(last) if last == (*batch_id, rows) => {
                (run.context.warn)(format!("{table} has the {rows} rows of batch {batch_id} already"));
                return Ok(());
            }
            Some((last, _)) => {
                return Err(blame(Error::fenced(format!(
                    "it has this query's batch {last}, and this run is at batch {batch_id}. Either another run \
                     has taken over, or the checkpoint is an old copy. To go on from such a copy, and write \
                     those rows again, run: {}",
                    marker.statement_to_set(batch_id.checked_sub(1))
                ))));
            }
        }
        let found = marker.last.map(|(last, _)| last);
        if let Some(previous) = previous.filter(|_| found < *previous) {
            (run.context.warn)(format!(
                "the database has lost the batches from {} to {previous} that were written to {table}, as in a \
                 fail-over or a restore; rewind the query to write them again",
                found.map_or(0, |last| last + 1)
            ));
        }
        load.write(connection, run, table).map_err(|error| {
            let way_out = match phase {
                _ if !matches!(error.kind, ErrorKind::Data | ErrorKind::Invalid) => return blame(error),
                Phase::Sealing => "was not committed; change the query or the table, and start again".into(),
                Phase::Publishing => format!(
                    "is committed in the checkpoint; change the table so that it takes the rows, or drop them \
                     with: {}",
                    marker.statement_to_set(Some(*batch_id))
                ),
            };
            blame(Error::data(format!("{error}. Batch {batch_id} {way_out}")))
        })?;
        marker.record(connection, *batch_id, rows).map_err(blame)
    }
}
