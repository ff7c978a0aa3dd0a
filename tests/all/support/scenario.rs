//! A query in a scratch folder, run in this process on a clock that the test moves.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    thread::JoinHandle,
    time::{Duration, UNIX_EPOCH},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_engine::{
    Budget, Environment, Observer, Outcome, Query, Runtime, STACK_BYTES, batch_sql, state_tables,
};
use wasmill_model::{Result, Zone, document, progress::Progress, signal::Signal, time::Clock};
use wasmill_sandbox::{Limits, Sandbox};
use wasmill_storage::{LocalStore, Storage, Store, is_remote};

use super::eventually;

/// Where every scenario's clock starts: 2026-03-01T12:00:00Z.
const NOON: i64 = 1_772_366_400_000_000;

/// The time, and how often it has been read.
struct ManualClock(AtomicI64, AtomicI64);

impl Clock for ManualClock {
    fn now(&self) -> i64 {
        self.1.fetch_add(1, SeqCst);
        self.0.load(SeqCst)
    }
}

pub struct Scenario {
    /// May be edited between runs.
    pub query: Value,
    pub limits: Limits,
    pub store: Arc<dyn Store>,
    pub state_memory: u64,
    folder: tempfile::TempDir,
    clock: Arc<ManualClock>,
    files: u64,
    seen: Vec<Value>,
}

/// What a run has reported so far.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub progress: Vec<Progress>,
    pub logs: Vec<String>,
    pub idles: usize,
}

impl Run {
    pub fn last(&self) -> &Progress {
        self.progress.last().expect("no batch ran")
    }
}

#[derive(Default)]
struct Recorder(Mutex<Run>);

impl Observer for Recorder {
    fn progress(&self, progress: &Progress) {
        self.0.lock().progress.push(progress.clone());
    }

    fn idle(&self) {
        self.0.lock().idles += 1;
    }

    fn log(&self, _: tracing::Level, origin: &str, message: &str) {
        self.0.lock().logs.push(format!("{origin}: {message}"));
    }
}

pub fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_cached_key(Value::to_string);
    rows
}

impl Scenario {
    /// Unless the query says otherwise, it runs `availableNow` on `checkpoint` with two partitions,
    /// and writes JSON to `out`. A module that is not a path is one of the test guests.
    pub fn new(query: &str) -> Self {
        let mut query = document::to_value(query).unwrap();
        let has_sinks = query.get("sinks").is_some();
        let sink = json!({"format": "json", "options": {"path": "out"}});
        let defaults = [
            ("trigger", json!("availableNow")),
            ("checkpointLocation", json!("checkpoint")),
            ("parallelism", json!(2)),
        ];
        for (field, value) in defaults.into_iter().chain((!has_sinks).then_some(("sink", sink))) {
            query.as_object_mut().unwrap().entry(field).or_insert(value);
        }
        let folder = tempfile::tempdir().unwrap();
        for path in query["sources"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(|source| source["options"]["path"].as_str())
            .filter(|path| !is_remote(path.as_ref()))
        {
            fs::create_dir_all(folder.path().join(path)).unwrap();
        }
        let (clock, store) = (Arc::new(ManualClock(NOON.into(), 0.into())), Arc::new(LocalStore));
        Self {
            query,
            limits: Limits::default(),
            store,
            state_memory: u64::MAX,
            folder,
            clock,
            files: 0,
            seen: Vec::new(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file appear whole, later than every file before it.
    pub fn write(&mut self, name: &str, content: impl AsRef<[u8]>) {
        let (draft, path) = (self.path("draft"), self.path(name));
        self.files += 1;
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        let modified = UNIX_EPOCH + Duration::from_micros(NOON as u64) + Duration::from_secs(self.files);
        fs::File::open(&draft).unwrap().set_modified(modified).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Adds a file of JSON lines to a folder.
    pub fn add(&mut self, folder: &str, rows: Value) {
        let lines: String = rows.as_array().unwrap().iter().map(|row| format!("{row}\n")).collect();
        self.write(&format!("{folder}/{}.json", self.files), lines);
    }

    pub fn advance_clock(&self, seconds: i64) {
        self.clock.0.fetch_add(seconds * 1_000_000, SeqCst);
    }

    /// It rises with every turn of the driver's loop.
    pub fn clock_reads(&self) -> i64 {
        self.clock.1.load(SeqCst)
    }

    pub fn runtime(&self) -> Arc<Runtime> {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        let sandbox = Sandbox::new(self.limits.clone(), Some(cache)).unwrap();
        let state_budget = Budget::new(self.state_memory, self.path("spill"));
        Arc::new(Runtime { clock: self.clock.clone(), state_budget, ..Runtime::new(sandbox) })
    }

    pub fn prepare(&self) -> Result<Query> {
        let mut spec = document::from_value(self.query.clone(), &[])?;
        for module in spec.modules.values_mut().filter(|module| !module.ends_with(".wasm")) {
            *module = super::guest(module).to_string_lossy().into();
        }
        let storage = Storage::local(self.folder.path()).with_store(self.store.clone());
        Query::prepare(&spec, &Environment::local(self.runtime(), storage))
    }

    pub fn start(&self) -> Result<Running> {
        let (query, signal, recorder) =
            (self.prepare()?, Arc::new(Signal::default()), Arc::new(Recorder::default()));
        let handles = (signal.clone(), recorder.clone());
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || query.run(handles.0, handles.1));
        Ok(Running { signal, recorder, thread: Some(thread.unwrap()) })
    }

    /// Runs to the end, as a new process would.
    pub fn run(&self) -> Result<Run> {
        self.start()?.join()
    }

    /// The JSON rows in a folder, sorted, as a reader that lists it would see them.
    pub fn rows(&self, folder: &str) -> Vec<Value> {
        let mut rows = Vec::new();
        for entry in fs::read_dir(self.path(folder)).into_iter().flatten().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if name.starts_with(['.', '_']) {
                continue;
            }
            match entry.path().is_dir() {
                true => rows.extend(self.rows(&format!("{folder}/{name}"))),
                false => rows.extend(
                    fs::read_to_string(entry.path())
                        .unwrap()
                        .lines()
                        .map(|line| line.parse::<Value>().unwrap()),
                ),
            }
        }
        sorted(rows)
    }

    /// Runs the query, and checks what it adds to `out`.
    #[track_caller]
    pub fn expect_new_rows(&mut self, rows: Value) -> Run {
        let run = self.run().unwrap();
        self.seen.extend_from_slice(rows.as_array().unwrap());
        assert_eq!(self.rows("out"), sorted(self.seen.clone()), "after {:#?}", run.progress.last());
        run
    }

    /// SQL over the newest committed state.
    pub fn state(&self, sql: &str) -> Vec<Value> {
        let runtime = self.runtime();
        let (_, tables) =
            state_tables(&runtime, Arc::new(LocalStore), &self.path("checkpoint"), None).unwrap();
        let rows = batch_sql(&runtime, sql, &tables, Zone::UTC, usize::MAX, Arc::default()).unwrap().rows;
        sorted(
            (0..rows.num_rows())
                .map(|row| wasmill_text::json::row_text(&rows, row, Zone::UTC).parse().unwrap())
                .collect(),
        )
    }
}

pub struct Running {
    signal: Arc<Signal>,
    recorder: Arc<Recorder>,
    thread: Option<JoinHandle<Result<Outcome>>>,
}

impl Running {
    /// Keeps waking the driver, so that it notices a clock that has been moved.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Run) -> bool) -> Run {
        eventually(what, || {
            let ended = self.has_ended();
            let run = Some(self.recorder.0.lock().clone()).filter(&mut holds);
            assert!(run.is_some() || !ended, "waiting for {what}: {:?}", self.thread.take().unwrap().join());
            self.signal.wake();
            run
        })
    }

    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().unwrap().is_finished()
    }

    pub fn wake(&self) {
        self.signal.wake();
    }

    pub fn join(mut self) -> Result<Run> {
        self.thread.take().unwrap().join().unwrap().map(|_| self.recorder.0.lock().clone())
    }

    pub fn stop(self) -> Result<Run> {
        self.signal.stop();
        self.join()
    }
}

/// Dropping it is a crash: the work in hand is lost.
impl Drop for Running {
    fn drop(&mut self) {
        self.signal.abort();
        drop(self.thread.take().map(JoinHandle::join));
    }
}
