//! A batch's rows, kept in the checkpoint until a sink has published them.
//!
//! A file is a row of frames: each a length, then an Arrow stream in an envelope.

use std::{io::Write, path::PathBuf, sync::Arc};

use arrow::{
    array::RecordBatch,
    compute::concat_batches,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{Error, Result};
use wasmill_storage::{
    Store, Upload,
    envelope::{Format, damaged},
};

use crate::{Batch, RunContext, SinkWriter, stored};

const FRAME: Format = Format { kind: "staged-rows", version: 1 };
const FRAME_BYTES: usize = 1 << 20;

/// Where one run of a query stages rows.
#[derive(Clone)]
pub struct Staging {
    store: Arc<dyn Store>,
    folder: PathBuf,
    /// The driver's, in every file's name: the engine spares such files before a commit lists them.
    attempt: String,
}

/// All that a batch's writers staged, for a sink's part of the commit entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Staged(Vec<StagedFile>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct StagedFile {
    name: String,
    size: u64,
    rows: u64,
}

impl Staged {
    /// From the reports of [`Staging::writer`]'s writers.
    pub fn of(reports: &[Value]) -> Result<Self> {
        let files = reports.iter().filter(|report| !report.is_null());
        files.map(stored::decode).collect::<Result<_>>().map(Self)
    }

    pub fn rows(&self) -> u64 {
        self.0.iter().map(|file| file.rows).sum()
    }

    /// For [`crate::Durable::files`].
    pub fn files(&self) -> Vec<String> {
        self.0.iter().map(|file| file.name.clone()).collect()
    }
}

impl Staging {
    pub fn new(store: Arc<dyn Store>, context: &RunContext) -> Self {
        Self { store, folder: context.folder.clone(), attempt: context.attempt.clone() }
    }

    pub fn handover(&self) -> Value {
        self.attempt.as_str().into()
    }

    pub fn take_over(store: Arc<dyn Store>, context: &RunContext, handover: &Value) -> Result<Self> {
        Ok(Self { attempt: stored::decode(handover)?, ..Self::new(store, context) })
    }

    /// `check` sees the rows first, and refuses those that could never be published.
    pub fn writer(
        &self,
        batch: Batch,
        check: impl FnMut(&RecordBatch) -> Result<()> + Send + 'static,
    ) -> Box<dyn SinkWriter> {
        let name = format!("rows-{}-{}-{}", batch.id, self.attempt, uuid::Uuid::new_v4().simple());
        Box::new(Writer {
            staging: self.clone(),
            check: Box::new(check),
            file: StagedFile { name, size: 0, rows: 0 },
            upload: None,
            waiting: Vec::new(),
            waiting_bytes: 0,
        })
    }

    /// Visits the rows in the order of their writers, and of their writing.
    pub fn read(&self, staged: &Staged, each: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        for StagedFile { name, size, .. } in &staged.0 {
            read_frames(&*self.store, &self.folder.join(name), FRAME, *size, each)?;
        }
        Ok(())
    }

    /// Frees a published batch's files sooner than the engine would. Recovery may read the last
    /// committed batch, so this is for those before it.
    pub fn discard(&self, staged: &Staged) -> Result<()> {
        self.store.delete_files(&staged.0.iter().map(|file| self.folder.join(&file.name)).collect::<Vec<_>>())
    }
}

type Check = Box<dyn FnMut(&RecordBatch) -> Result<()> + Send>;

struct Writer {
    staging: Staging,
    check: Check,
    file: StagedFile,
    upload: Option<Box<dyn Upload>>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

impl Writer {
    fn write_waiting(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let Staging { store, folder, .. } = &self.staging;
        let upload = self.upload.take().map_or_else(|| store.upload(&folder.join(&self.file.name)), Ok)?;
        self.waiting_bytes = 0;
        self.file.size +=
            write_frame(&mut **self.upload.insert(upload), FRAME, &std::mem::take(&mut self.waiting))?;
        Ok(())
    }
}

impl SinkWriter for Writer {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        (self.check)(&rows)?;
        self.file.rows += rows.num_rows() as u64;
        self.waiting_bytes += rows.get_array_memory_size();
        self.waiting.push(rows);
        if self.waiting_bytes >= FRAME_BYTES { self.write_waiting() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<Value> {
        self.write_waiting()?;
        let Some(upload) = self.upload.take() else { return Ok(Value::Null) };
        upload.finish()?;
        stored::encode(&self.file)
    }
}

/// Appends the rows as one frame, and returns its size.
pub fn write_frame(file: &mut dyn Write, format: Format, rows: &[RecordBatch]) -> Result<u64> {
    let Some(schema) = rows.first().map(RecordBatch::schema) else { return Ok(0) };
    let mut stream = StreamWriter::try_new(Vec::new(), &schema)?;
    stream.write(&concat_batches(&schema, rows)?)?;
    let frame = format.seal(&stream.into_inner()?);
    let length = (frame.len() as u64).to_le_bytes();
    file.write_all(&length).and_then(|()| file.write_all(&frame)).map_err(Error::unavailable)?;
    Ok((length.len() + frame.len()) as u64)
}

pub fn read_frames(
    store: &dyn Store,
    path: &std::path::Path,
    format: Format,
    size: u64,
    each: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    match store.stat(path)? {
        None => return Err(damaged(path, "it is missing")),
        Some(entry) if entry.size != size => {
            return Err(damaged(path, format!("{} of {size} bytes", entry.size)));
        }
        Some(_) => {}
    }
    let (file, mut at) = (store.open(path)?, 0);
    while at < size {
        let mut length = [0; 8];
        file.fill(at, &mut length)?;
        let (start, length) = (at + 8, u64::from_le_bytes(length));
        at = start
            .checked_add(length)
            .filter(|end| *end <= size)
            .ok_or_else(|| damaged(path, "a frame is too long"))?;
        let frame = format.unseal(path, file.read_at(start, length as usize)?)?;
        StreamReader::try_new(&frame[..], None)?.try_for_each(|rows| each(rows?))?;
    }
    Ok(())
}
