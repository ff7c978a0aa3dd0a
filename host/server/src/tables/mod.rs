//! The named tables. The warehouse's folders say which there are; the catalog holds only their settings.

mod sql;
mod upkeep;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub use upkeep::keep_up;
use wasmill_delta::Description;
use wasmill_engine::{Column, Warehouse};
use wasmill_model::{Error, Result, table::canonical_name, time};

use crate::{
    app::Services,
    problem::{Code, Outcome, Problem},
    queries::Queries,
    store::catalog::Record,
    wire::{ListedTable, NamedTable, TableCommit, TableKind, TableSettings, TableState, Upkeep},
};

const LONGEST_RETENTION_SECONDS: u64 = 100 * 365 * 86_400;
const TURN_WAIT: Duration = Duration::from_secs(30);

pub struct Tables {
    services: Arc<Services>,
    default_retention: Duration,
    known: Mutex<HashMap<String, Known>>,
}

/// What the server remembers of a table.
#[derive(Clone, Default)]
struct Known {
    retention: Option<Duration>,
    /// Describing a table reads its whole log, and lists are polled.
    description: Option<Arc<Description>>,
    upkeep: Option<Upkeep>,
    /// Held while it is maintained, configured or dropped.
    turn: Arc<Mutex<()>>,
}

#[derive(Serialize, Deserialize)]
struct Settings {
    name: String,
    retention_seconds: Option<u64>,
}

impl Record for Settings {
    const KIND: &'static str = "table";

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Tables {
    pub fn open(services: Arc<Services>, default_retention: Duration) -> Result<Self> {
        let known = |Settings { name, retention_seconds }| {
            (name, Known { retention: retention_seconds.map(Duration::from_secs), ..Known::default() })
        };
        let known = services.catalog.load()?.into_iter().map(known).collect();
        Ok(Self { services, default_retention, known: Mutex::new(known) })
    }

    fn warehouse(&self) -> &Warehouse {
        &self.services.warehouse
    }

    fn with_known<T>(&self, name: &str, act: impl FnOnce(&mut Known) -> T) -> T {
        act(self.known.lock().entry(name.into()).or_default())
    }

    /// What was set through the API, or else the table's own property, or else the server's default.
    fn retention(&self, name: &str, table: Option<&Description>) -> Result<Duration> {
        let set = self.with_known(name, |known| known.retention).map(Ok);
        set.or_else(|| table?.file_retention.clone()).unwrap_or(Ok(self.default_retention))
    }

    /// The canonical name of a table that exists.
    fn find(&self, name: &str) -> Outcome<String> {
        match canonical_name(name) {
            Ok(name) if self.warehouse().has(&name)? => Ok(name),
            _ => Err(Problem::not_found("table", name, self.warehouse().names()?.iter().map(String::as_str))),
        }
    }

    /// Does the work on a table that exists, and on which no other such work is being done.
    fn in_turn<T>(&self, name: &str, work: impl FnOnce(&str) -> Outcome<T>) -> Outcome<T> {
        let turn = self.with_known(&self.find(name)?, |known| known.turn.clone());
        let Some(_turn) = turn.try_lock_for(TURN_WAIT) else {
            return Err(Code::Busy.because(format!("table `{name}` is being maintained; try again")));
        };
        // It may have been dropped during the wait.
        work(&self.find(name)?)
    }

    fn description(&self, name: &str) -> Result<Arc<Description>> {
        let (storage, folder) = (self.warehouse().storage(name), self.warehouse().folder(name));
        let time_of = |version| {
            wasmill_delta::revision(&storage, &folder, version).map(|found| found.map(|it| it.time))
        };
        if let Some(cached) = self.with_known(name, |known| known.description.clone())
            && time_of(cached.version + 1)?.is_none()
            && time_of(cached.version)? == Some(cached.last_commit)
        {
            return Ok(cached);
        }
        let empty = || Error::data(format!("the log of table `{name}` has no commit; drop the table"));
        let description = Arc::new(wasmill_delta::describe(&storage, &folder)?.ok_or_else(empty)?);
        self.with_known(name, |known| known.description = Some(description.clone()));
        Ok(description)
    }

    /// Memory tables by query, then named tables by name.
    pub fn list(&self, queries: &Queries) -> Result<Vec<ListedTable>> {
        let in_memory = queries.memory_tables().into_iter().map(|(query, name, table)| ListedTable {
            name,
            kind: TableKind::Memory,
            columns: Column::all(&table.schema()),
            written_by: vec![query],
            read_by: Vec::new(),
            current: None,
            error: None,
        });
        let names = self.warehouse().names()?;
        Ok(in_memory.chain(names.iter().map(|name| listed(queries, name, &self.description(name)))).collect())
    }

    /// A table that cannot be read is shown with its error, so that it can still be found and dropped.
    pub fn show(&self, queries: &Queries, name: &str, commits: usize) -> Outcome<NamedTable> {
        let name = self.find(name)?;
        let (folder, description) = (self.warehouse().folder(&name), self.description(&name));
        let mut table = NamedTable {
            listed: listed(queries, &name, &description),
            location: folder.display().to_string(),
            partition_by: Vec::new(),
            properties: Default::default(),
            retention_seconds: self
                .retention(&name, description.as_deref().ok())
                .unwrap_or(self.default_retention)
                .as_secs(),
            last_maintenance: self.with_known(&name, |known| known.upkeep.clone()),
            history: Vec::new(),
        };
        let Ok(description) = description else { return Ok(table) };
        table.partition_by = description.partition_columns.clone();
        table.properties = description.properties.clone();
        let history = wasmill_delta::history(&self.warehouse().storage(&name), &folder, commits)?;
        table.history.extend(history.into_iter().map(|revision| TableCommit {
            version: revision.version,
            time: time::iso(revision.time),
            operation: revision.operation,
            files_added: revision.files_added,
            files_removed: revision.files_removed,
            rows_added: revision.rows_added,
        }));
        Ok(table)
    }

    pub fn configure(&self, name: &str, TableSettings { retention_seconds }: TableSettings) -> Outcome<()> {
        if let Some(seconds) = retention_seconds.filter(|seconds| *seconds > LONGEST_RETENTION_SECONDS) {
            let detail = format!("`retentionSeconds` is {seconds}; give at most {LONGEST_RETENTION_SECONDS}");
            return Err(Code::InvalidRequest.because(detail));
        }
        self.in_turn(name, |name| {
            self.services.catalog.put(&Settings { name: name.into(), retention_seconds })?;
            self.with_known(name, |known| known.retention = retention_seconds.map(Duration::from_secs));
            Ok(())
        })
    }

    pub fn drop_table(&self, queries: &Queries, name: &str) -> Outcome<()> {
        self.in_turn(name, |name| {
            let _admission = queries.admission();
            Problem::unless_unused(format!("table `{name}`"), queries.using_table(name))?;
            self.services.catalog.remove(&Settings { name: name.into(), retention_seconds: None })?;
            self.with_known(name, |known| *known = Known { turn: known.turn.clone(), ..Known::default() });
            Ok(self.warehouse().drop_table(name)?)
        })
    }
}

fn listed(queries: &Queries, name: &str, description: &Result<Arc<Description>>) -> ListedTable {
    let known = description.as_ref().ok();
    ListedTable {
        name: name.into(),
        kind: TableKind::Named,
        columns: known.map(|table| Column::all(&table.schema)).unwrap_or_default(),
        written_by: queries.writing_table(name),
        read_by: queries.reading_table(name),
        current: known.map(|table| TableState {
            version: table.version,
            committed_at: time::iso(table.last_commit),
            files: table.files,
            bytes: table.bytes,
            rows: table.rows,
        }),
        error: description.as_ref().err().map(|error| error.message.clone()),
    }
}
