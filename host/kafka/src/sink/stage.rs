//! A batch's records, kept in the checkpoint until Kafka has them.
//!
//! A file is a row of frames: each a length, then an Arrow stream in an envelope.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use arrow::{
    array::RecordBatch,
    compute::concat_batches,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use wasmill_model::{Error, Result};
use wasmill_storage::{
    Store, Upload,
    envelope::{Format, damaged},
};

const FRAME: Format = Format { kind: "kafka-records", version: 1 };
const FRAME_BYTES: usize = 1 << 20;

pub(super) struct Stage {
    pub name: String,
    /// Some topic that a record goes to.
    pub topic: Option<String>,
    path: PathBuf,
    upload: Option<Box<dyn Upload>>,
    waiting: Vec<RecordBatch>,
    bytes: usize,
}

impl Stage {
    pub fn new(folder: &Path, name: String) -> Self {
        Self { path: folder.join(&name), name, topic: None, upload: None, waiting: Vec::new(), bytes: 0 }
    }

    pub fn add(&mut self, store: &dyn Store, shaped: RecordBatch) -> Result<()> {
        self.bytes += shaped.get_array_memory_size();
        self.waiting.push(shaped);
        if self.bytes >= FRAME_BYTES { self.write_frame(store) } else { Ok(()) }
    }

    fn write_frame(&mut self, store: &dyn Store) -> Result<()> {
        let Some(schema) = self.waiting.first().map(RecordBatch::schema) else { return Ok(()) };
        let mut stream = StreamWriter::try_new(Vec::new(), &schema)?;
        stream.write(&concat_batches(&schema, &std::mem::take(&mut self.waiting))?)?;
        let frame = FRAME.seal(&stream.into_inner()?);
        let upload = self.upload.take().map_or_else(|| store.upload(&self.path), Ok)?;
        let upload = self.upload.insert(upload);
        self.bytes = 0;
        let length = (frame.len() as u64).to_le_bytes();
        upload.write_all(&length).and_then(|()| upload.write_all(&frame)).map_err(Error::unavailable)
    }

    /// Makes the file durable, and returns its size.
    pub fn finish(mut self, store: &dyn Store) -> Result<u64> {
        self.write_frame(store)?;
        self.upload.map_or(Ok(()), |upload| upload.finish())?;
        Ok(store.stat(&self.path)?.map_or(0, |entry| entry.size))
    }
}

pub(super) fn read(
    store: &dyn Store,
    path: &Path,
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
        let frame = FRAME.unseal(path, file.read_at(start, length as usize)?)?;
        StreamReader::try_new(&frame[..], None)?.try_for_each(|shaped| each(shaped?))?;
    }
    Ok(())
}
