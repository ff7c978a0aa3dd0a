//! Read-only SQL over named tables and memory tables.

use std::{collections::HashSet, sync::Arc};

use arrow::datatypes::{Schema, SchemaRef};
use wasmill_connectors::{BuildContext, Scan, Split, Table};
use wasmill_engine::NamedTables;
use wasmill_model::{Error, Options, Result, Zone, query::InputSpec, signal::Signal, table::FORMAT, types};

use super::Tables;
use crate::{
    problem::Outcome,
    queries::Queries,
    rows,
    wire::{Rows, SqlRequest, TableSqlRequest},
};

/// A table whose name is not in the SQL. It is there to be suggested in place of a misspelt one.
struct Unmentioned;

impl Table for Unmentioned {
    fn schema(&self) -> SchemaRef {
        Schema::empty().into()
    }

    fn splits(&self, _: &Scan) -> Result<Vec<Box<dyn Split>>> {
        Err(Error::bug("a table that the SQL does not mention was read"))
    }
}

/// In lower case, every word that could be a table's name. A name with a dash must be in backticks.
fn words(sql: &str) -> HashSet<String> {
    let plain = sql.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    plain.chain(sql.split('`')).map(str::to_ascii_lowercase).collect()
}

impl Tables {
    fn open_table(&self, name: &str, version: Option<u64>) -> Result<Arc<dyn Table>> {
        let path = ("path", self.warehouse().folder(name).to_string_lossy().into_owned());
        let options =
            Options::from_iter(version.map(|n| ("versionAsOf", n.to_string())).into_iter().chain([path]));
        let context = BuildContext {
            name: name.into(),
            storage: self.warehouse().storage(name),
            zone: Zone::UTC,
            clock: self.services.runtime.clock.clone(),
            committed: None,
            outline: None,
            has_dead_letters: false,
        };
        wasmill_delta::table(&InputSpec { format: FORMAT.into(), options, ..InputSpec::default() }, &context)
    }

    /// A memory table hides a named table of the same name.
    pub fn sql(&self, queries: &Queries, request: &SqlRequest, signal: Arc<Signal>) -> Result<Rows> {
        let mut tables: NamedTables =
            queries.memory_tables().into_iter().map(|(_, name, table)| (name, table)).collect();
        let (words, mut names) = (words(&request.sql), self.warehouse().names()?);
        names.retain(|name| !tables.iter().any(|(taken, _)| types::same_name(taken, name)));
        for name in names {
            let table =
                if words.contains(&name) { self.open_table(&name, None)? } else { Arc::new(Unmentioned) };
            tables.push((name, table));
        }
        rows::of_sql(&self.services, request, &tables, Zone::UTC, signal)
    }

    pub fn sql_over_one(&self, name: &str, request: TableSqlRequest, signal: Arc<Signal>) -> Outcome<Rows> {
        let name = self.find(name)?;
        let sql = request.sql.unwrap_or_else(|| format!("SELECT * FROM `{name}`"));
        let tables = vec![(name.clone(), self.open_table(&name, request.version)?)];
        Ok(rows::of_sql(
            &self.services,
            &SqlRequest { sql, limit: request.limit },
            &tables,
            Zone::UTC,
            signal,
        )?)
    }
}
