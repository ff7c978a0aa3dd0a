//! Read-only SQL over queries' state and over their memory sinks.

use std::sync::Arc;

use wasmill_engine::{NamedTables, batch_sql, state_tables};
use wasmill_model::{Result, Zone, refuse, signal::Signal, types};

use super::{Handle, Queries};
use crate::{
    app::Services,
    rows,
    wire::{Rows, SqlRequest, StateRequest},
};

const DEFAULT_ROWS: usize = 1000;

fn run(
    services: &Services,
    request: &SqlRequest,
    tables: &NamedTables,
    zone: Zone,
    signal: Arc<Signal>,
) -> Result<Rows> {
    let limit = rows::limit(request.limit, DEFAULT_ROWS)?;
    rows::show(
        &batch_sql(&services.runtime, &request.sql, tables, zone, limit, signal)?,
        zone,
        &services.secrets,
    )
}

impl Queries {
    /// A lone memory sink is named after its query, and one of several is `QUERY_SINK`.
    pub fn memory_tables(&self) -> NamedTables {
        let mut all = NamedTables::new();
        for handle in self.handles() {
            let qualify =
                |name: String| if name == handle.name { name } else { format!("{}_{name}", handle.name) };
            all.extend(handle.memory.tables().into_iter().map(|(name, table)| (qualify(name), table)));
        }
        all
    }

    pub fn sql(&self, request: &SqlRequest, signal: Arc<Signal>) -> Result<Rows> {
        run(&self.services, request, &self.memory_tables(), Zone::UTC, signal)
    }
}

impl Handle {
    /// There are none before the first commit.
    pub fn state_tables(&self, batch: Option<u64>) -> Result<NamedTables> {
        if batch.is_none() && self.checkpoint()?.source_states()?.is_empty() {
            return Ok(NamedTables::new());
        }
        let (store, path) = self.checkpoint_place()?;
        state_tables(&self.services.runtime, store, &path, batch).map(|(_, tables)| tables)
    }

    pub fn state_sql(&self, request: StateRequest, signal: Arc<Signal>) -> Result<Rows> {
        let tables = self.state_tables(request.batch)?;
        let Some((first, _)) = tables.first() else {
            refuse!(
                "`{}` has no state: it has no stateful step, or has not committed a batch yet",
                self.name
            );
        };
        let sql = request.sql.unwrap_or_else(|| format!("SELECT * FROM {}", types::quote(first)));
        let zone = self.definition().spec()?.zone()?;
        run(&self.services, &SqlRequest { sql, limit: request.limit }, &tables, zone, signal)
    }
}
