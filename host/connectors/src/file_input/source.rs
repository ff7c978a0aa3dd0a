//! Files as a stream: each file is read once, whole, in order of modification time.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmill_model::{
    Error, Result,
    progress::Backlog,
    query::InputSpec,
    refuse,
    time::{Clock, Micros, SystemClock},
    types,
};
use wasmill_text::datetime::DAY;

use super::{
    Warnings,
    cleanup::Cleanup,
    dataset::{Dataset, Learnt, Use},
    discovery::Discovery,
    scanner::File,
    schema::{self, Evolution},
    seen::{self, Seen},
    split,
};
use crate::{BuildContext, Durable, Range, RunContext, Scan, Source, Split, format::Kind, stored};

const OPTIONS: &[&str] = &[
    "maxFilesPerTrigger",
    "maxBytesPerTrigger",
    "latestFirst",
    "maxFileAge",
    "fileNameOnly",
    "cleanSource",
    "sourceArchiveDir",
    "schemaEvolutionMode",
];
/// Keeps a batch's entry in the offset log, which names its files, to a few megabytes.
const DEFAULT_MAX_FILES: u64 = 20_000;
const DEFAULT_MAX_AGE: Micros = 7 * DAY;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    /// The folder, as the query spelt it and in full.
    given_root: String,
    root: PathBuf,
    /// How many ranges there have been.
    ranges: u64,
    learnt: Learnt,
    seen: seen::Stored,
    /// The last batch's files, in case a crash kept them from being cleaned up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    to_clean: Vec<File>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Detail {
    Files(Vec<File>),
    /// A batch without rows that commits wider columns, as DDL.
    Columns(String),
}

pub(crate) struct FileSource {
    dataset: Dataset,
    max_files: u64,
    max_bytes: u64,
    latest_first: bool,
    max_age: Option<Micros>,
    by_entry_only: bool,
    cleanup: Option<Cleanup>,
    learnt: Learnt,
    ranges: u64,
    threads: usize,
    warnings: Warnings,
    discovery: Option<Discovery>,
    /// The positions of the files of the range in hand that were gone when it was read.
    missing: Arc<Mutex<HashSet<usize>>>,
    /// Those that the driver did not look at, and a worker found gone.
    missed_by_workers: HashSet<usize>,
    /// The files of the last sealed range that were read, if they are to be cleaned up.
    to_clean: Vec<File>,
    /// Whether the folder has been looked for, which is worth one warning.
    has_looked: bool,
}

impl FileSource {
    pub fn new(kind: Kind, spec: &InputSpec, context: &BuildContext) -> Result<Self> {
        let state: Option<State> =
            context.committed.as_ref().map(|committed| stored::decode(&committed.value)).transpose()?;
        let dataset = Dataset::new(
            kind,
            spec,
            OPTIONS,
            Use::Stream(state.as_ref().map(|state| state.learnt.clone())),
            context,
        )?;
        let (options, location) = (&spec.options, &dataset.location);
        // Files are known by their names below the folder, so the folder may move but not be swapped.
        if let Some(state) =
            state.filter(|state| state.given_root != location.given_root && state.root != location.root)
            && location.storage.store.stat(&state.root)?.is_some()
        {
            refuse!(
                "the checkpoint lists the files read from {}, and `path` is now `{}`; give the source a new name to \
                 read another folder, or use a new checkpoint location",
                state.root.display(),
                location.given
            );
        }
        let (max_files, max_bytes) =
            (options.positive("maxFilesPerTrigger")?, options.bytes("maxBytesPerTrigger")?);
        let latest_first = options.flag("latestFirst", false)?;
        let max_age =
            options.duration("maxFileAge")?.map_or(DEFAULT_MAX_AGE, |age| age.as_micros() as Micros);
        Ok(Self {
            max_files: max_files.unwrap_or(DEFAULT_MAX_FILES),
            max_bytes: max_bytes.unwrap_or(u64::MAX),
            latest_first,
            // Taking the newest few first would make all the others too old.
            max_age: (!latest_first || (max_files.is_none() && max_bytes.is_none())).then_some(max_age),
            by_entry_only: options.flag("fileNameOnly", false)?,
            cleanup: Cleanup::parse(options, location)?,
            learnt: dataset.learnt(),
            ranges: 0,
            threads: 1,
            warnings: Warnings::to_process_log(),
            discovery: None,
            missing: Arc::default(),
            missed_by_workers: HashSet::new(),
            to_clean: Vec::new(),
            has_looked: false,
            dataset,
        })
    }

    fn discovery(&mut self) -> Result<&mut Discovery> {
        self.discovery.as_mut().ok_or_else(|| Error::bug("a file source was used before its start"))
    }

    fn choose_files(&mut self) -> Result<Vec<File>> {
        let (max_files, max_bytes) = (self.max_files, self.max_bytes);
        // With an age limit there is no limit on the batch, unless the default one, which must not make files too old.
        let from_newest = self.latest_first && self.max_age.is_none();
        let queued = &self.discovery()?.queue.files;
        let ordered: Box<dyn Iterator<Item = &File>> =
            if from_newest { Box::new(queued.iter().rev()) } else { Box::new(queued.iter()) };
        let (mut files, mut bytes) = (Vec::new(), 0);
        for file in ordered.take(max_files as usize) {
            bytes += file.size;
            if bytes > max_bytes && !files.is_empty() {
                break;
            }
            files.push(file.clone());
        }
        if self.latest_first && !from_newest {
            files.reverse();
        }
        Ok(files)
    }

    /// Wider columns, if the files have new ones and the mode is to add them.
    fn evolve(&self, files: &[File]) -> Result<Option<String>> {
        let dataset = &self.dataset;
        if !dataset.evolution.looks_for_columns() {
            return Ok(None);
        }
        let Some((wider, file)) = dataset.widen(files, self.threads)? else { return Ok(None) };
        let new = schema::without(&wider, |name| {
            dataset.columns.find(name).map(|(_, own)| own) == schema::find(&wider, name)
        });
        let news = format!("{} brings `{}`", dataset.location.path(&file.name).display(), types::ddl(&new));
        if dataset.evolution == Evolution::FailOnNewColumns {
            return Err(Error::data(format!(
                "{news}, which the schema lacks; add it to `schema` or `schemaHints`, or change `schemaEvolutionMode`"
            )));
        }
        self.warnings.once(&news, || format!("{news}, which is added to the schema"));
        Ok(Some(types::ddl(&wider)))
    }

    /// The batch is committed whatever happens here, so a failure is only a warning.
    fn clean(&self, files: &[File]) {
        if let Some(Err(error)) =
            self.cleanup.as_ref().map(|cleanup| cleanup.apply(&self.dataset.location, files))
        {
            self.warnings
                .once("cleanup", || format!("`cleanSource` left files that have been read: {error}"));
        }
    }
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.dataset.schema.clone()
    }

    fn hidden_columns(&self) -> usize {
        self.dataset.hidden_columns
    }

    fn description(&self) -> String {
        format!("FileStreamSource[{}]", self.dataset.location.given)
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        let location = self.dataset.location.clone();
        (self.warnings, self.threads) = (Warnings::new(context.warn.clone()), context.parallelism);
        let mut known = seen::Stored::default();
        if let Some(committed) = committed {
            let state: State = stored::decode(&committed.value)?;
            self.clean(&state.to_clean);
            (self.ranges, known) = (state.ranges, state.seen);
        }
        let seen = Seen::load(known, self.max_age, location.storage.store.clone(), context)?;
        self.discovery =
            Some(Discovery::new(location, seen, self.by_entry_only, self.warnings.clone(), context)?);
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        if self.ranges == 0 && self.dataset.location.is_missing()? {
            return Err(self.dataset.location.missing());
        }
        self.has_looked = true;
        self.discovery()?.freeze()
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        self.discovery()?.refresh()?;
        let files = self.choose_files()?;
        if files.is_empty() {
            let location = &self.dataset.location;
            if !std::mem::replace(&mut self.has_looked, true) && location.is_missing()? {
                self.warnings
                    .once("no folder", || format!("waiting for {} to be created", location.root.display()));
            }
            return Ok(None);
        }
        let detail = self.evolve(&files)?.map_or(Detail::Files(files), Detail::Columns);
        Ok(Some(Range { end: json!({"logOffset": self.ranges}), detail: stored::encode(&detail)? }))
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let Detail::Files(files) = stored::decode(&range.detail)? else { return Ok(Vec::new()) };
        let (missing, warnings, ignores) =
            (self.missing.clone(), self.warnings.clone(), self.dataset.ignore_missing);
        // Moving a file away is how a user gets past one that fails the query.
        let on_missing = move |index, path: &Path| {
            let mut missing = missing.lock();
            if missing.is_empty() && !ignores {
                let warning = format!("{} has gone, and is read only if it comes back", path.display());
                warnings.once(&warning, || warning.clone());
            }
            missing.insert(index);
            Ok(())
        };
        split::plan(&self.dataset, &files, scan, &self.warnings, Box::new(on_missing))
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn take_over(&mut self, context: &RunContext) {
        self.warnings = Warnings::new(context.warn.clone());
    }

    fn findings(&mut self) -> Value {
        json!(std::mem::take(&mut *self.missing.lock()))
    }

    /// A worker with a broken mount finds every file gone, and must not be believed.
    fn review(&mut self, range: &Range, findings: Value) -> Result<()> {
        let Detail::Files(files) = stored::decode(&range.detail)? else { return Ok(()) };
        let (theirs, ours) =
            (HashSet::<usize>::deserialize(findings).map_err(Error::bug)?, self.missing.lock());
        let location = &self.dataset.location;
        for &index in theirs.symmetric_difference(&ours) {
            let path = location.path(&files[index].name);
            if ours.contains(&index) || !location.is_remote() || location.storage.store.stat(&path)?.is_some()
            {
                return Err(Error::unavailable(format!(
                    "it and the driver disagree on whether {} is there; let every machine see the same files",
                    path.display()
                )));
            }
            self.missed_by_workers.insert(index);
        }
        Ok(())
    }

    fn outline(&self) -> Option<Value> {
        self.dataset.outline()
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        let mut files = Vec::new();
        match range.map(|range| stored::decode(&range.detail)).transpose()? {
            Some(Detail::Files(read)) => files = read,
            Some(Detail::Columns(columns)) => self.learnt.columns = Some(columns),
            None => {}
        }
        self.ranges += u64::from(range.is_some());
        let (mut missing, now) = (std::mem::take(&mut *self.missing.lock()), SystemClock.now());
        missing.extend(self.missed_by_workers.drain());
        // One that has come back meanwhile has not been read.
        let read =
            files.iter().enumerate().filter(|(index, _)| self.cleanup.is_some() && !missing.contains(index));
        self.to_clean = read.map(|(_, file)| file.clone()).collect();
        let queue = &mut self.discovery()?.queue;
        for (index, file) in files.iter().enumerate() {
            queue.remove(file);
            if !missing.contains(&index) {
                queue.seen.add(queue.key(&file.name), file.modified, now);
            }
        }
        let (seen, needed) = queue.seen.seal()?;
        let location = &self.dataset.location;
        let state = State {
            given_root: location.given_root.clone(),
            root: location.root.clone(),
            ranges: self.ranges,
            learnt: self.learnt.clone(),
            seen,
            to_clean: self.to_clean.clone(),
        };
        Ok(Durable { value: stored::encode(&state)?, files: needed })
    }

    fn committed(&mut self, _: &Range) -> Result<()> {
        if !self.to_clean.is_empty() {
            self.clean(&self.to_clean);
        }
        Ok(())
    }

    fn backlog(&self) -> Backlog {
        let queue = self.discovery.as_ref().map(|discovery| &discovery.queue);
        Backlog {
            files: queue.map(|queue| queue.files.len() as u64),
            bytes: queue.map(|queue| queue.bytes),
            rows: None,
        }
    }

    fn schema_changed(&self) -> bool {
        self.learnt != self.dataset.learnt()
    }
}
