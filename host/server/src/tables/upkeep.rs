//! Compacts, checkpoints and vacuums the named tables.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use wasmill_delta::Maintenance;
use wasmill_model::{
    Result,
    time::{Clock, SystemClock},
};

use super::Tables;
use crate::{app::App, problem::Outcome, queries::Queries, threads, wire::Upkeep};

/// A table that does not change still has files that come of age.
const LONGEST_REST: Duration = Duration::from_secs(86_400);
/// For the clocks of a store and of this machine, which may differ, and for the time that maintenance takes.
const READER_MARGIN: Duration = Duration::from_secs(3600);

impl Tables {
    /// Joins even two small files, since someone has asked for it.
    pub fn maintain_now(&self, queries: &Queries, name: &str) -> Outcome<Upkeep> {
        self.maintain(queries, name, Maintenance { min_files: 2, ..Maintenance::default() })
    }

    fn maintain(&self, queries: &Queries, name: &str, settings: Maintenance) -> Outcome<Upkeep> {
        self.in_turn(name, |name| {
            let outcome = self.run_upkeep(queries, name, settings);
            let failed = |error: &wasmill_model::Error| Upkeep {
                time: crate::now(),
                error: Some(error.message.clone()),
                ..Upkeep::default()
            };
            self.with_known(name, |known| {
                known.upkeep = Some(outcome.as_ref().map_or_else(failed, Upkeep::clone))
            });
            Ok(outcome?)
        })
    }

    fn run_upkeep(&self, queries: &Queries, name: &str, settings: Maintenance) -> Result<Upkeep> {
        let (storage, folder) = (self.warehouse().storage(name), self.warehouse().folder(name));
        let table = self.description(name)?;
        let (newest, wanted) = (table.version, self.retention(name, Some(&table))?);
        let (mut retention, mut kept_for) = (wanted, Vec::new());
        // A reader needs files that were replaced since the last commit that it is through with.
        for (query, next) in queries.positions_in_table(name).into_iter().filter(|(_, next)| *next <= newest)
        {
            let Some(last) = wasmill_delta::revision(&storage, &folder, (next - 1).max(0))? else { continue };
            let behind = Duration::from_micros((SystemClock.now() - last.time).max(0) as u64);
            retention = retention.max(behind + READER_MARGIN);
            kept_for.extend((behind > wanted).then_some(query));
        }
        let maintenance = Maintenance { retention: Some(retention), ..settings };
        let done = wasmill_delta::maintain(&storage, &folder, &maintenance)?;
        kept_for.dedup();
        Ok(Upkeep {
            time: crate::now(),
            files_compacted: done.files_compacted,
            files_written: done.files_written,
            files_vacuumed: done.files_vacuumed,
            bytes_vacuumed: done.bytes_vacuumed,
            checkpointed: done.checkpointed,
            kept_for,
            error: None,
        })
    }
}

/// Starts the thread that maintains one table after another, for as long as the process lives.
pub fn keep_up(app: Arc<App>) -> Result<()> {
    let Some(interval) = app.config.maintain_every else { return Ok(()) };
    threads::spawn("upkeep", move || {
        let mut rounds = Rounds::default();
        loop {
            std::thread::sleep(interval);
            if let Err(error) = rounds.make_one(&app.tables, &app.queries) {
                tracing::warn!("the tables were not maintained: {error}");
            }
        }
    })
}

/// For each table, when it was last maintained, and its id and version before that.
#[derive(Default)]
struct Rounds(HashMap<String, (Instant, (String, i64))>);

impl Rounds {
    fn make_one(&mut self, tables: &Tables, queries: &Queries) -> Result<()> {
        let names = tables.warehouse().names()?;
        self.0.retain(|name, _| names.binary_search(name).is_ok());
        for name in names {
            let table = tables.description(&name).ok();
            let rest = tables.retention(&name, table.as_deref()).unwrap_or_default().min(LONGEST_REST);
            let state = table.map(|table| (table.id.clone(), table.version));
            if self
                .0
                .get(&name)
                .is_some_and(|(at, before)| Some(before) == state.as_ref() && at.elapsed() < rest)
            {
                continue;
            }
            // One table's trouble, even a bug, must not end the upkeep of the others.
            match catch_unwind(AssertUnwindSafe(|| tables.maintain(queries, &name, Maintenance::default()))) {
                Ok(Ok(_)) => self.0.extend(state.map(|state| (name, (Instant::now(), state)))),
                Ok(Err(problem)) => tracing::warn!("table `{name}` was not maintained: {}", problem.detail),
                Err(_) => tracing::error!("table `{name}` was not maintained, for a bug in wasmill"),
            }
        }
        Ok(())
    }
}
