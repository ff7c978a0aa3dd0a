//! The table that a sink writes, as the server has it. It is looked up for each batch, as it may be altered.

use tokio_postgres::Statement;
use wasmill_model::{Result, refuse, types::parse_schema};

use super::{
    columns::{Column, list},
    load::{Load, Mode},
};
use crate::{
    connection::{Connection, get},
    names::{TableName, find_column, quote},
};

/// The first half of our advisory locks' keys: `wmil` in ASCII.
const LOCKS: i32 = 0x776d_696c;

pub(super) struct Target {
    /// With its schema.
    pub name: TableName,
    /// Those that are sent.
    pub columns: Vec<Column>,
    /// Whether rows can be copied straight into it.
    pub takes_copy: bool,
}

impl Target {
    /// Creates it if need be. Nobody can then alter it until the transaction ends.
    pub fn open(connection: &Connection, name: TableName, load: &Load) -> Result<Self> {
        let schema = parse_schema(&load.columns)?;
        let sent = load.mode.columns_sent(schema.fields().len());
        let mut columns: Vec<Column> =
            sent.map(|position| Column::new(position, schema.field(position))).collect();

        let kept = columns.iter().filter(|column| load.mode.keeps(column.position));
        let mut definition = list(kept, |column| format!("{} {}", column.name, column.stored_as));
        if let Mode::Upsert(changes) = &load.mode {
            let keys = list(&changes.keys, |key| quote(schema.field(*key).name()));
            definition += &format!(", PRIMARY KEY ({keys})");
        }
        let sequences = sequences_of(&name);
        // What an earlier table of this name left behind would hold back the new one's rows.
        if create_if_absent(connection, &name, &definition)? && exists(connection, &sequences)? {
            connection.execute(&format!("DROP TABLE {sequences}"))?;
        }

        // Before any lock on the table, which would deadlock with a TRUNCATE by the query whose turn it is.
        if !matches!(load.mode, Mode::Append) {
            take_turn(connection, &name)?;
        }
        let described = describe(connection, &name)?;
        let names: Vec<&str> = described.columns().iter().map(|column| column.name()).collect();
        for column in columns.iter_mut().filter(|column| load.mode.keeps(column.position)) {
            let field = schema.field(column.position);
            let found = find_column(&names, field.name()).map_err(|mut error| {
                error.message += " (or add the column to the table, or leave it out of the query)";
                error
            });
            *column = Column::bound(column.position, field, &described.columns()[found?]);
        }
        // COPY does not go through views, rules or row security.
        let sql = "SELECT relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules \
                   FROM pg_class WHERE oid = $1::regclass";
        let is_plain: bool = get(&connection.query_one(sql, &[&name.to_string()])?, 0)?;
        let takes_copy = is_plain && columns.iter().all(|column| !column.needs_cast);
        Ok(Self { name, columns, takes_copy })
    }
}

/// Waits until no other query is changing the table's rows. Readers and appends do not wait.
fn take_turn(connection: &Connection, table: &TableName) -> Result<()> {
    let sql = format!("SELECT pg_advisory_xact_lock({LOCKS}, $1::regclass::oid::int4)");
    connection.query(&sql, &[&table.to_string()]).map(drop)
}

/// Where a table's tombstones are kept.
pub(super) fn sequences_of(table: &TableName) -> TableName {
    table.with_suffix("_wasmill_sequences")
}

/// For its columns. It needs no privilege, as it is never run.
pub(super) fn describe(connection: &Connection, table: &TableName) -> Result<Statement> {
    connection.wait(connection.client.prepare(&format!("SELECT * FROM {table}")))
}

/// Adds the schema in which the search path finds the table, or else would create it.
pub(super) fn resolve(connection: &Connection, table: &TableName) -> Result<TableName> {
    if table.schema.is_some() {
        return Ok(table.clone());
    }
    let sql = "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace space ON space.oid = relnamespace \
               WHERE pg_class.oid = to_regclass($1)), current_schema())::text";
    match get(&connection.query_one(sql, &[&table.to_string()])?, 0)? {
        None => refuse!("no schema on the search path exists; write the table's name as `schema.table`"),
        schema => Ok(TableName { schema, name: table.name.clone() }),
    }
}

/// Unlike `to_regclass`, whose cache may lag, this sees a table that has just been committed.
pub(super) fn exists(connection: &Connection, table: &TableName) -> Result<bool> {
    let sql = "SELECT 1 FROM pg_class JOIN pg_namespace space ON space.oid = relnamespace \
               WHERE nspname = $1::name AND relname = $2::name";
    Ok(!connection.query(sql, &[table.schema.as_deref().unwrap_or_default(), &table.name])?.is_empty())
}

/// Returns whether it did. `IF NOT EXISTS` would need the right to create even when there is nothing to
/// do, and fails when two queries start at once.
pub(super) fn create_if_absent(connection: &Connection, table: &TableName, definition: &str) -> Result<bool> {
    if exists(connection, table)? {
        return Ok(false);
    }
    connection.execute(&format!("SELECT pg_advisory_xact_lock({LOCKS}, 0)"))?;
    if exists(connection, table)? {
        return Ok(false);
    }
    let created = connection.execute(&format!("CREATE TABLE {table} ({definition})"));
    created.map(|()| true).map_err(|error| error.context(format!("cannot create {table}")))
}
