//! Rolling: holding rows back across batches, so that a fast trigger makes few, large files.
//!
//! A batch's rows are committed as a *fragment* in the checkpoint. When enough have gathered, or
//! the oldest has waited long enough, one batch writes them all out, and its commit both lists the
//! new files and drops the fragments. So the rows are always in exactly one of the two places.

use std::{io::Write, path::PathBuf, sync::Arc};

use arrow::{
    array::RecordBatch,
    compute::concat_batches,
    datatypes::SchemaRef,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{
    Error, Options, Result,
    time::{Clock, Micros},
};
use wasmill_storage::{
    Store,
    envelope::{Format, damaged},
};
use wasmill_text::datetime::MINUTE;

use super::stage::{Move, Stage};
use crate::{BuildContext, RunContext, SinkWriter, stored};

const FRAGMENT: Format = Format { kind: "held-rows", version: 1 };
/// A fragment is read whole, so none grows much past this.
const FRAGMENT_BYTES: u64 = 16 << 20;
/// Small fragments are merged once there are this many of about one size.
const MERGE_WIDTH: usize = 8;
const DEFAULT_SIZE: u64 = 128 << 20;
const DEFAULT_INTERVAL: Micros = 15 * MINUTE;
const DEFAULT_IDLE: Micros = MINUTE;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fragment {
    file: String,
    bytes: u64,
    /// How often its rows have been merged.
    level: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Held {
    fragments: Vec<Fragment>,
    /// When the first and the last rows came.
    times: Option<(Micros, Micros)>,
}

/// Where fragments are kept.
#[derive(Clone)]
struct Shelf {
    store: Arc<dyn Store>,
    folder: PathBuf,
    attempt: String,
}

pub(super) struct Roller {
    is_on: bool,
    size: u64,
    interval: Micros,
    idle: Micros,
    clock: Arc<dyn Clock>,
    shelf: Shelf,
    held: Held,
    /// The bytes that a folder got in the last roll, for each byte held.
    yield_per_byte: f64,
}

impl Roller {
    pub const OPTIONS: &[&str] = &["rollSize", "rollInterval", "rollIdle"];

    pub fn new(options: &Options, context: &BuildContext) -> Result<Self> {
        let length = |name, default| {
            Result::<_>::Ok(options.duration(name)?.map_or(default, |length| length.as_micros() as Micros))
        };
        Ok(Self {
            is_on: Self::OPTIONS.iter().any(|name| options.get(name).is_some()),
            size: options.bytes("rollSize")?.unwrap_or(DEFAULT_SIZE),
            interval: length("rollInterval", DEFAULT_INTERVAL)?,
            idle: length("rollIdle", DEFAULT_IDLE)?,
            clock: context.clock.clone(),
            shelf: Shelf {
                store: context.storage.store.clone(),
                folder: PathBuf::new(),
                attempt: String::new(),
            },
            held: Held::default(),
            yield_per_byte: 1.0,
        })
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn start(&mut self, context: &RunContext, held: Held) {
        (self.shelf.folder, self.shelf.attempt, self.held) =
            (context.folder.clone(), context.attempt.clone(), held);
    }

    pub fn writer(&self, schema: &SchemaRef) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(FragmentWriter {
            shelf: self.shelf.clone(),
            schema: schema.clone(),
            rows: Vec::new(),
            bytes: 0,
            written: Vec::new(),
        }))
    }

    pub fn hold(&mut self, fragments: Vec<Fragment>) {
        if !fragments.is_empty() {
            let now = self.clock.now();
            self.held.times = Some((self.held.times.map_or(now, |(first, _)| first), now));
            self.held.fragments.extend(fragments);
        }
    }

    /// The state to commit, and the files that it needs.
    pub fn held(&self) -> (Held, Vec<String>) {
        (self.held.clone(), self.held.fragments.iter().map(|fragment| fragment.file.clone()).collect())
    }

    /// Rows held by an earlier run are due at once if this one does not roll.
    pub fn due_at(&self) -> Option<Micros> {
        let due = |(first, last): (Micros, Micros)| (first + self.interval).min(last + self.idle);
        self.held.times.map(|times| if self.is_on { due(times) } else { times.0 })
    }

    /// Writes out what is held if that is due. `stage` is given a schema and the size of a file.
    pub fn seal(
        &mut self,
        flush: bool,
        stage: &dyn Fn(&SchemaRef, u64) -> Result<Stage>,
    ) -> Result<Vec<Move>> {
        let Some(due_at) = self.due_at() else { return Ok(Vec::new()) };
        let bytes = self.held.fragments.iter().map(|fragment| fragment.bytes).sum::<u64>() as f64;
        if !flush && self.clock.now() < due_at && bytes * self.yield_per_byte < self.size as f64 {
            return self.merge().map(|()| Vec::new());
        }
        // The query may have been changed since older rows were held, and they keep their own columns.
        let mut stages: Vec<(SchemaRef, Stage)> = Vec::new();
        for fragment in std::mem::take(&mut self.held).fragments {
            let rows = self.shelf.read(&fragment)?;
            if stages.last().is_none_or(|(schema, _)| schema != rows.schema_ref()) {
                // The estimate is rough, and without some slack each roll would end in a tiny file.
                stages.push((
                    rows.schema(),
                    stage(rows.schema_ref(), self.size.saturating_add(self.size / 2))?,
                ));
            }
            stages.last_mut().map_or(Ok(()), |(_, stage)| stage.add(&rows))?;
        }
        let (mut moves, mut written) = (Vec::new(), 0);
        for (_, stage) in stages {
            let (files, per_folder) = stage.close()?;
            moves.extend(files);
            written += per_folder;
        }
        self.yield_per_byte = (written as f64 / bytes).clamp(1.0 / 64.0, 8.0);
        Ok(moves)
    }

    /// Keeps the number of small fragments logarithmic in the number of batches.
    fn merge(&mut self) -> Result<()> {
        let fragments = &mut self.held.fragments;
        while let Some(level) = fragments.last().map(|last| last.level) {
            let run = fragments
                .iter()
                .rev()
                .take_while(|other| other.level <= level && other.bytes < FRAGMENT_BYTES / 4)
                .count();
            if run < MERGE_WIDTH {
                break;
            }
            let first = fragments.len() - run;
            let parts = fragments[first..]
                .iter()
                .map(|fragment| self.shelf.read(fragment))
                .collect::<Result<Vec<_>>>()?;
            let mut merged = Vec::new();
            for alike in parts.chunk_by(|a, b| a.schema_ref() == b.schema_ref()) {
                merged.push(self.shelf.write(alike, level + 1)?);
            }
            fragments.splice(first.., merged);
            if fragments.len() == first + run {
                break;
            }
        }
        Ok(())
    }
}

impl Shelf {
    /// `parts` is not empty, and has one schema.
    fn write(&self, parts: &[RecordBatch], level: u32) -> Result<Fragment> {
        let rows = concat_batches(parts[0].schema_ref(), parts)?;
        let mut encoder = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        encoder.write(&rows)?;
        let body = encoder.into_inner()?;
        let file = format!("held-{}-{}", self.attempt, uuid::Uuid::new_v4().simple());
        let mut upload = self.store.upload(&self.folder.join(&file))?;
        upload.write_all(&FRAGMENT.seal(&body)).map_err(Error::unavailable)?;
        upload.finish().map(|()| Fragment { file, bytes: body.len() as u64, level })
    }

    fn read(&self, fragment: &Fragment) -> Result<RecordBatch> {
        let path = self.folder.join(&fragment.file);
        let body = FRAGMENT.read(&*self.store, &path)?;
        let rows = StreamReader::try_new(&body[..], None).and_then(|mut reader| reader.next().transpose());
        rows.map_err(|error| damaged(&path, error))?.ok_or_else(|| damaged(&path, "it has no rows"))
    }
}

struct FragmentWriter {
    shelf: Shelf,
    schema: SchemaRef,
    rows: Vec<RecordBatch>,
    bytes: u64,
    written: Vec<Fragment>,
}

impl FragmentWriter {
    fn shelve(&mut self) -> Result<()> {
        if !self.rows.is_empty() {
            self.written.push(self.shelf.write(&self.rows, 0)?);
            (self.rows, self.bytes) = (Vec::new(), 0);
        }
        Ok(())
    }
}

impl SinkWriter for FragmentWriter {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() > 0 {
            self.bytes += rows.get_array_memory_size() as u64;
            self.rows.push(crate::relabel(&rows, &self.schema)?);
        }
        if self.bytes >= FRAGMENT_BYTES { self.shelve() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Value> {
        self.shelve()?;
        stored::encode(&self.written)
    }
}
