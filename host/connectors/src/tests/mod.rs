//! The connectors, driven as the engine drives them, on a scratch folder.

mod formats;
mod generated;
mod incremental;
mod sinks;
mod streams;
mod untidy;

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant, UNIX_EPOCH},
};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use wasmill_model::{
    Result, Zone,
    query::{InputSpec, SinkSpec},
    time::Clock,
    types,
};
use wasmill_storage::Storage;
use wasmill_text::json;

use crate::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// 2026-03-01T12:00:00Z, in seconds.
const NOON: u64 = 1_772_366_400;

struct ManualClock(AtomicI64);

impl Clock for ManualClock {
    fn now(&self) -> i64 {
        self.0.load(SeqCst)
    }
}

struct Desk {
    folder: tempfile::TempDir,
    clock: Arc<ManualClock>,
    warnings: Arc<Mutex<Vec<String>>>,
    files: AtomicU64,
    has_dead_letters: bool,
}

/// Rows as JSON, and each malformed record's origin and error.
#[derive(Debug, Default)]
struct Output {
    rows: Vec<String>,
    malformed: Vec<String>,
}

impl SplitOutput for Output {
    fn rows(&mut self, batch: RecordBatch) -> Result<()> {
        let texts =
            json::format_column(&arrow::array::StructArray::from(batch), &json::WriteOptions::new(Zone::UTC));
        self.rows.extend(texts.iter().flatten().map(String::from));
        Ok(())
    }

    fn malformed(&mut self, record: Malformed) -> Result<()> {
        self.malformed.push(format!("{}: {}", record.origin, record.error));
        Ok(())
    }
}

fn read_all(splits: Vec<Box<dyn Split>>) -> Result<Output> {
    let mut output = Output::default();
    splits.into_iter().try_for_each(|split| split.read(&mut output)).map(|()| output)
}

fn first_columns(count: usize) -> Scan {
    Scan { columns: (0..count).collect(), ..Scan::default() }
}

/// The path is `in` unless the options give one. An empty schema is none.
fn input(format: &str, schema: &str, options: Pairs) -> InputSpec {
    let options = [("path", "in")].iter().chain(options).copied().collect();
    InputSpec {
        table: None,
        format: format.into(),
        schema: Some(schema.into()).filter(|ddl: &String| !ddl.is_empty()),
        options,
    }
}

fn output(format: &str, options: Pairs) -> SinkSpec {
    let options = [("path", "out")].iter().chain(options).copied().collect();
    SinkSpec { format: format.into(), options, ..SinkSpec::default() }
}

fn batch(schema: &str, lines: &[impl AsRef<str>]) -> RecordBatch {
    let options = json::ReadOptions::parse(&Default::default(), Zone::UTC).unwrap();
    let mut decoder = json::Decoder::new(types::parse_schema(schema).unwrap().fields(), &options).unwrap();
    lines.iter().for_each(|line| assert_eq!(decoder.push(line.as_ref()).unwrap(), None));
    decoder.finish().unwrap()
}

#[track_caller]
fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in: {text}");
}

impl Desk {
    fn new() -> Self {
        let clock = Arc::new(ManualClock(AtomicI64::new(NOON as i64 * 1_000_000)));
        Self {
            folder: tempfile::Builder::new().prefix("desk").tempdir().unwrap(),
            clock,
            warnings: Arc::default(),
            files: 0.into(),
            has_dead_letters: false,
        }
    }

    fn path(&self, name: impl AsRef<std::path::Path>) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    /// Makes a file appear whole, a second after the one before it.
    fn write(&self, name: impl AsRef<std::path::Path>, content: impl AsRef<[u8]>) {
        self.write_dated(name, content, NOON + self.files.fetch_add(1, SeqCst));
    }

    fn write_dated(&self, name: impl AsRef<std::path::Path>, content: impl AsRef<[u8]>, seconds: u64) {
        let (draft, path) = (self.path("draft"), self.path(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::File::open(&draft).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        fs::rename(draft, path).unwrap();
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn warned(&self) -> String {
        self.warnings.lock().join("\n")
    }

    fn build(&self, committed: Option<&Durable>) -> BuildContext {
        BuildContext {
            name: "test".into(),
            storage: Storage::local(self.folder.path()),
            zone: Zone::UTC,
            clock: self.clock.clone(),
            committed: committed.cloned(),
            outline: None,
            has_dead_letters: self.has_dead_letters,
        }
    }

    fn run(&self, query_id: &str, epoch: u64) -> RunContext {
        let warnings = self.warnings.clone();
        RunContext {
            query_id: query_id.into(),
            attempt: format!("{epoch}x"),
            epoch,
            folder: self.path("checkpoint"),
            parallelism: 2,
            real_time: false,
            signal: Arc::default(),
            warn: Arc::new(move |warning| warnings.lock().push(warning)),
        }
    }

    fn table(&self, spec: &InputSpec) -> Result<Output> {
        let table = table(spec, &self.build(None))?;
        read_all(table.splits(&first_columns(table.schema().fields().len() - table.hidden_columns()))?)
    }

    fn stream(&self, spec: &InputSpec, committed: Option<&Durable>) -> Result<Stream> {
        let (mut source, context) = (source(spec, &self.build(committed))?, self.run("query", 1));
        source.start(&context, committed)?;
        Ok(Stream { source, context, committed: committed.cloned() })
    }

    /// One `availableNow` run, with its restarts for a wider schema. Returns the rows of each batch.
    fn drain(&self, spec: &InputSpec, committed: &mut Option<Durable>) -> Result<Vec<String>> {
        let mut batches = Vec::new();
        loop {
            let mut stream = self.stream(spec, committed.as_ref())?;
            stream.source.freeze()?;
            while !stream.source.schema_changed() {
                let Some(output) = stream.step()? else { return Ok(batches) };
                batches.push(output.rows.concat());
                committed.clone_from(&stream.committed);
            }
        }
    }

    fn sink(
        &self,
        spec: &SinkSpec,
        rows: &RecordBatch,
        run: (&str, u64),
        committed: Option<&Durable>,
    ) -> Box<dyn Sink> {
        let mut sink = sink(spec, rows.schema(), &self.build(None)).unwrap();
        sink.start(&self.run(run.0, run.1), committed).unwrap();
        sink
    }

    fn save(&self, spec: &SinkSpec, rows: &RecordBatch) {
        let mut sink = self.sink(spec, rows, ("query", 1), None);
        let sealed = stage(&mut *sink, 0, rows, true);
        sink.publish(0, &sealed).unwrap();
    }
}

fn stage(sink: &mut dyn Sink, id: u64, rows: &RecordBatch, flush: bool) -> Durable {
    let batch = Batch { id, time: 0 };
    let mut writer = sink.writer(batch, 0).unwrap();
    writer.write(rows.clone()).unwrap();
    sink.seal(batch, vec![writer.finish().unwrap()], flush).unwrap()
}

struct Stream {
    source: Box<dyn Source>,
    context: RunContext,
    committed: Option<Durable>,
}

impl Stream {
    fn step(&mut self) -> Result<Option<Output>> {
        self.source.next_range()?.map(|range| self.run(&range)).transpose()
    }

    fn run(&mut self, range: &Range) -> Result<Output> {
        let scan = first_columns(self.source.schema().fields().len() - self.source.hidden_columns());
        let output = read_all(self.source.splits(range, &scan)?)?;
        self.committed = Some(self.source.seal(0, Some(range))?);
        self.source.committed(range).map(|()| output)
    }

    /// Sleeps as the driver does, so a source that forgets to wake it fails here.
    fn wait_for_rows(&mut self, count: usize) -> Vec<String> {
        let (deadline, mut rows) = (Instant::now() + Duration::from_secs(120), Vec::new());
        while rows.len() < count {
            match self.step().unwrap() {
                Some(output) => rows.extend(output.rows),
                None => self.context.signal.wait(deadline.saturating_duration_since(Instant::now())),
            }
            assert!(Instant::now() < deadline, "only {rows:?} came");
        }
        rows
    }
}
