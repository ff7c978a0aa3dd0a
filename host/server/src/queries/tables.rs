//! Which queries use which named tables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_model::QuerySpec;

use super::Queries;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TableUses {
    /// By the source's name.
    streamed: BTreeMap<String, String>,
    looked_up: Vec<String>,
    written: Vec<String>,
}

impl TableUses {
    pub fn of(spec: &QuerySpec) -> Self {
        let sources =
            spec.sources.iter().filter_map(|(name, source)| Some((name.clone(), source.table.clone()?)));
        let sinks = spec.sinks.values().chain(&spec.dead_letters);
        Self {
            streamed: sources.collect(),
            looked_up: spec.tables.values().filter_map(|input| input.table.clone()).collect(),
            written: sinks.filter_map(|sink| sink.table.clone()).collect(),
        }
    }

    fn reads(&self, table: &str) -> bool {
        self.streamed.values().chain(&self.looked_up).any(|name| name == table)
    }

    fn writes(&self, table: &str) -> bool {
        self.written.iter().any(|name| name == table)
    }
}

impl Queries {
    pub fn reading_table(&self, table: &str) -> Vec<String> {
        self.names_where(|definition| definition.tables.reads(table))
    }

    pub fn writing_table(&self, table: &str) -> Vec<String> {
        self.names_where(|definition| definition.tables.writes(table))
    }

    pub fn using_table(&self, table: &str) -> Vec<String> {
        self.names_where(|definition| definition.tables.reads(table) || definition.tables.writes(table))
    }

    /// For each source that streams the table: its query, and the first version that it is not through with.
    pub fn positions_in_table(&self, table: &str) -> Vec<(String, i64)> {
        let mut positions = Vec::new();
        for handle in self.handles() {
            let (definition, last) = (handle.definition(), self.show(&handle).last_progress);
            let sources = last.iter().flat_map(|progress| &progress.sources);
            let readers = sources.filter(|source| {
                definition.tables.streamed.get(&source.name).is_some_and(|name| name == table)
            });
            let versions = readers.filter_map(|source| source.end_offset["reservoirVersion"].as_i64());
            positions.extend(versions.map(|version| (handle.name.clone(), version)));
        }
        positions
    }
}
