//! Iceberg tables: our own in the embedded catalog, and others through Iceberg's Java library and REST servlet.

mod crashes;
mod java;
mod reading;
mod rest;
mod sink;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::array::RecordBatch;
use serde_json::{Value, json};
use wasmill_connectors::{BuildContext, Malformed, Scan, Split, SplitOutput};
use wasmill_model::{Result, Zone, query::InputSpec, time::SystemClock};
use wasmill_storage::Storage;

use crate::support::{Scenario, sorted};

/// Copies a file of `id` and `k` in each batch. Unless `options` say otherwise, the table is `lake/db/t`.
fn writer(options: Value) -> Scenario {
    let mut scenario = Scenario::new(
        "sources: {rows: {format: json, schema: 'id BIGINT, k STRING', options: {path: in, maxFilesPerTrigger: 1}}}\n\
         sink: {format: iceberg}",
    );
    let embedded = json!({"warehouse": scenario.path("lake"), "table": "db.t"});
    scenario.query["sink"]["options"] =
        if options["table"].is_null() { with(embedded, options) } else { options };
    scenario
}

/// Streams a table into JSON files.
fn reader(options: Value) -> Scenario {
    Scenario::new(&json!({"sources": {"rows": {"format": "iceberg", "options": options}}}).to_string())
}

fn with(mut options: Value, more: Value) -> Value {
    options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    options
}

/// The options that name a writer's table.
fn target(scenario: &Scenario) -> Value {
    let mut options = scenario.query["sink"]["options"].clone();
    options.as_object_mut().unwrap().retain(|name, _| ["uri", "warehouse", "table"].contains(&name.as_str()));
    options
}

fn rows(k: &str, ids: impl IntoIterator<Item = i64>) -> Value {
    ids.into_iter().map(|id| json!({"id": id, "k": k})).collect()
}

fn context(storage: Storage) -> BuildContext {
    let (name, clock) = ("rows".into(), Arc::new(SystemClock));
    BuildContext {
        name,
        storage,
        zone: Zone::UTC,
        clock,
        committed: None,
        has_dead_letters: false,
        outline: None,
    }
}

fn input(options: &Value) -> InputSpec {
    serde_json::from_value(json!({"format": "iceberg", "options": options})).unwrap()
}

fn collect(splits: Vec<Box<dyn Split>>) -> Result<Vec<Value>> {
    struct Rows(Vec<Value>);
    impl SplitOutput for Rows {
        fn rows(&mut self, batch: RecordBatch) -> Result<()> {
            let row = |row| wasmill_text::json::row_text(&batch, row, Zone::UTC).parse::<Value>().unwrap();
            self.0.extend((0..batch.num_rows()).map(row));
            Ok(())
        }

        fn malformed(&mut self, record: Malformed) -> Result<()> {
            panic!("{}", record.error)
        }
    }
    let mut rows = Rows(Vec::new());
    splits.into_iter().try_for_each(|split| split.read(&mut rows)).map(|()| sorted(rows.0))
}

fn read_on(storage: Storage, options: &Value) -> Result<Vec<Value>> {
    let table = wasmill_iceberg::table(&input(options), &context(storage))?;
    let columns = (0..table.schema().fields().len()).collect();
    collect(table.splits(&Scan { columns, version: table.newest_version()?, ..Scan::default() })?)
}

/// All rows of a static table, sorted.
fn read(options: &Value) -> Result<Vec<Value>> {
    read_on(Storage::local("/".as_ref()), options)
}

fn ids(rows: &[Value]) -> Vec<i64> {
    let mut ids: Vec<_> = rows.iter().map(|row| row["id"].as_i64().unwrap()).collect();
    ids.sort();
    ids
}

/// The current metadata of a writer's table in the embedded catalog.
fn metadata(scenario: &Scenario) -> Value {
    let catalog = rusqlite::Connection::open(scenario.path("lake/catalog.db")).unwrap();
    let file: String =
        catalog.query_row("SELECT metadata_location FROM iceberg_tables", [], |row| row.get(0)).unwrap();
    serde_json::from_slice(&fs::read(file.strip_prefix("file://").unwrap()).unwrap()).unwrap()
}

/// The files at any depth whose names end so.
fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let inside = |path: PathBuf| if path.is_dir() { files(&path, ending) } else { vec![path] };
    paths.flat_map(inside).filter(|path| path.to_str().unwrap().ends_with(ending)).collect()
}

#[track_caller]
fn expect_error<T>(outcome: Result<T>, part: &str) -> wasmill_model::Error {
    let error = outcome.err().unwrap_or_else(|| panic!("expected an error with `{part}`"));
    assert!(error.message.contains(part), "expected `{part}` in: {error}");
    error
}
