//! Delta Lake. `tests/suites/delta.sh` checks the same tables against another implementation.

mod cluster;
mod crashes;
mod features;
mod maintenance;
mod sink;
mod source;
mod upserts;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use serde_json::{Value, json};
use wasmill_connectors::{Batch, BuildContext, Durable, Malformed, RunContext, Scan, Sink, SplitOutput};
use wasmill_model::{Result, Zone, document, query::InputSpec, time::SystemClock, types::parse_schema};
use wasmill_storage::{Listing, LocalStore, Storage, Store};

use crate::support::{Scenario, sorted};

/// A table that a test reads and writes from outside the query under test.
#[derive(Clone)]
struct Table {
    storage: Storage,
    path: PathBuf,
}

impl Table {
    /// The scenario's folder `table`.
    fn of(scenario: &Scenario) -> Self {
        Self::at(Arc::new(LocalStore), scenario.path("table"))
    }

    fn at(store: Arc<dyn Store>, path: PathBuf) -> Self {
        Self { storage: Storage::local("/".as_ref()).with_store(store), path }
    }

    fn context(&self) -> BuildContext {
        BuildContext {
            name: "outside".into(),
            storage: self.storage.clone(),
            zone: Zone::UTC,
            clock: Arc::new(SystemClock),
            committed: None,
            outline: None,
            has_dead_letters: false,
        }
    }

    fn spec(&self, mut options: Value) -> InputSpec {
        options["path"] = json!(self.path);
        document::deserialize(json!({"format": "delta", "options": options})).unwrap()
    }

    fn read(&self, options: Value) -> Result<Vec<Value>> {
        let table = wasmill_delta::table(&self.spec(options), &self.context())?;
        let scan = Scan { columns: (0..table.schema().fields().len()).collect(), ..Scan::default() };
        let mut rows = Rows(Vec::new());
        table.splits(&scan)?.into_iter().try_for_each(|split| split.read(&mut rows))?;
        Ok(sorted(rows.0))
    }

    #[track_caller]
    fn rows(&self) -> Vec<Value> {
        self.read(json!({})).unwrap()
    }

    #[track_caller]
    fn expect(&self, rows: Value) {
        assert_eq!(self.rows(), sorted(rows.as_array().unwrap().clone()));
    }

    fn describe(&self) -> Option<wasmill_delta::Description> {
        wasmill_delta::describe(&self.storage, &self.path).unwrap()
    }

    fn version(&self) -> i64 {
        self.describe().unwrap().version
    }

    /// A started sink of a query of its own. `fields` are the sink's, in YAML. With `deleteWhen`, the
    /// last column is its result.
    fn try_writer(&self, columns: &str, fields: &str) -> Result<Writer> {
        let mut spec = document::to_value(&format!("{{format: delta, {fields}}}")).unwrap();
        spec["options"]["path"] = json!(self.path);
        let (schema, folder) = (parse_schema(columns).unwrap(), tempfile::tempdir().unwrap());
        let mut sink = wasmill_delta::sink(&document::deserialize(spec)?, schema.clone(), &self.context())?;
        let run = RunContext {
            query_id: folder.path().file_name().unwrap().to_string_lossy().replace('.', ""),
            attempt: "1".into(),
            epoch: 1,
            folder: folder.path().into(),
            parallelism: 1,
            real_time: false,
            signal: Arc::default(),
            warn: Arc::new(|warning| panic!("{warning}")),
        };
        sink.start(&run, None)?;
        Ok(Writer { sink, schema, run, next_batch: 0, _folder: folder })
    }

    #[track_caller]
    fn writer(&self, columns: &str, fields: &str) -> Writer {
        self.try_writer(columns, fields).unwrap()
    }

    fn commit_path(&self, version: i64) -> PathBuf {
        self.path.join(format!("_delta_log/{version:020}.json"))
    }

    /// The actions of one kind in a commit.
    fn actions(&self, version: i64, kind: &str) -> Vec<Value> {
        let lines = fs::read_to_string(self.commit_path(version)).unwrap();
        lines.lines().filter_map(|line| line.parse::<Value>().unwrap().get(kind).cloned()).collect()
    }

    /// Makes the next commit as another engine would.
    fn commit(&self, actions: &[Value]) {
        let version = (0..).find(|version| !self.commit_path(*version).exists()).unwrap();
        let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
        assert!(LocalStore.create(&self.commit_path(version), lines.as_bytes()).unwrap());
    }

    /// Commits an edit of the first definition, whose schema `edit` sees as JSON under `schema`.
    fn alter(&self, protocol: Option<Value>, edit: impl FnOnce(&mut Value)) {
        let mut metadata = self.actions(0, "metaData").remove(0);
        metadata["schema"] = metadata["schemaString"].as_str().unwrap().parse().unwrap();
        edit(&mut metadata);
        metadata["schemaString"] =
            metadata.as_object_mut().unwrap().remove("schema").unwrap().to_string().into();
        let protocol = protocol.map(|protocol| json!({"protocol": protocol}));
        self.commit(&[json!({"metaData": metadata})].into_iter().chain(protocol).collect::<Vec<_>>());
    }

    /// The Parquet files outside the log, by their paths in the table's folder.
    fn data_files(&self) -> Vec<String> {
        let (mut names, all) = (Vec::new(), Listing { recursive: true, ..Listing::default() });
        let mut note = |entry: wasmill_storage::Entry| {
            let name = entry.path.strip_prefix(&self.path).unwrap().to_string_lossy();
            if name.ends_with(".parquet") && !name.starts_with('_') {
                names.push(name.into_owned());
            }
            Ok(())
        };
        self.storage.store.entries(&self.path, all, &mut note).unwrap();
        names
    }
}

fn features(readers: &[&str], writers: &[&str]) -> Value {
    let writers = [readers, writers].concat();
    json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": writers})
}

fn is_commit(path: &Path) -> bool {
    path.parent().unwrap().ends_with("_delta_log") && path.extension().is_some_and(|end| end == "json")
}

/// Rows with the one column `n`.
fn numbers(all: impl IntoIterator<Item = i64>) -> Value {
    all.into_iter().map(|n| json!({"n": n})).collect()
}

/// A query that streams the folder `table` to JSON files.
fn stream(options: &str) -> (Scenario, Table) {
    let scenario =
        Scenario::new(&format!("sources: {{t: {{format: delta, options: {{path: table, {options}}}}}}}"));
    let table = Table::of(&scenario);
    (scenario, table)
}

#[track_caller]
fn expect_error<T>(outcome: Result<T>, part: &str) -> wasmill_model::Error {
    let error = outcome.err().unwrap_or_else(|| panic!("no error with `{part}`"));
    assert!(error.message.contains(part), "`{part}` is not in: {error}");
    error
}

struct Writer {
    sink: Box<dyn Sink>,
    schema: SchemaRef,
    run: RunContext,
    next_batch: u64,
    _folder: tempfile::TempDir,
}

impl Writer {
    /// Stages and seals a batch.
    fn seal(&mut self, rows: Value) -> Result<Durable> {
        let mut decoder = arrow::json::ReaderBuilder::new(self.schema.clone()).build_decoder()?;
        decoder.serialize(rows.as_array().unwrap())?;
        self.seal_parts(decoder.flush()?.into_iter().collect())
    }

    fn seal_parts(&mut self, parts: Vec<RecordBatch>) -> Result<Durable> {
        let batch = Batch { id: self.next_batch, time: 0 };
        self.next_batch += 1;
        let mut writer = self.sink.writer(batch, 0)?;
        parts.into_iter().try_for_each(|rows| writer.write(rows))?;
        self.sink.seal(batch, vec![writer.finish()?], false)
    }

    fn publish(&mut self, sealed: &Durable) -> Result<()> {
        self.sink.publish(self.next_batch - 1, sealed)
    }

    #[track_caller]
    fn write(&mut self, rows: Value) {
        self.seal(rows).and_then(|sealed| self.publish(&sealed)).unwrap();
    }
}

struct Rows(Vec<Value>);

impl SplitOutput for Rows {
    fn rows(&mut self, batch: RecordBatch) -> Result<()> {
        let text = |row| wasmill_text::json::row_text(&batch, row, Zone::UTC);
        self.0.extend((0..batch.num_rows()).map(|row| text(row).parse::<Value>().unwrap()));
        Ok(())
    }

    fn malformed(&mut self, record: Malformed) -> Result<()> {
        panic!("{}", record.error)
    }
}
