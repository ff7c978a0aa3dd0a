//! Queries' state and their memory sinks, as tables for SQL.

use std::sync::Arc;

use wasmill_connectors::Table;
use wasmill_engine::{NamedTables, state_tables};
use wasmill_model::{Result, refuse, signal::Signal, types};

use super::{Handle, Queries};
use crate::{
    rows,
    wire::{Rows, SqlRequest, StateRequest},
};

impl Queries {
    /// Each with its query and its name. A lone memory sink is named after its query, and one of several is `QUERY_SINK`.
    pub fn memory_tables(&self) -> Vec<(String, String, Arc<dyn Table>)> {
        let mut all = Vec::new();
        for handle in self.handles() {
            let qualify =
                |name: String| if name == handle.name { name } else { format!("{}_{name}", handle.name) };
            let tables = handle.memory.tables().into_iter();
            all.extend(tables.map(|(name, table)| (handle.name.clone(), qualify(name), table)));
        }
        all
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
        rows::of_sql(&self.services, &SqlRequest { sql, limit: request.limit }, &tables, zone, signal)
    }
}
