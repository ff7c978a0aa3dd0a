//! A batch's records, kept in the checkpoint until Kafka has them.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use wasmill_connectors::staging::write_frame;
use wasmill_model::Result;
use wasmill_storage::{Store, Upload, envelope::Format};

pub(super) const FRAME: Format = Format { kind: "kafka-records", version: 1 };
const FRAME_BYTES: usize = 1 << 20;

pub(super) struct Stage {
    pub name: String,
    /// Some topic that a record goes to.
    pub topic: Option<String>,
    path: PathBuf,
    upload: Option<Box<dyn Upload>>,
    waiting: Vec<RecordBatch>,
    bytes: usize,
    /// Of the file so far.
    size: u64,
}

impl Stage {
    pub fn new(folder: &Path, name: String) -> Self {
        Self {
            path: folder.join(&name),
            name,
            topic: None,
            upload: None,
            waiting: Vec::new(),
            bytes: 0,
            size: 0,
        }
    }

    pub fn add(&mut self, store: &dyn Store, shaped: RecordBatch) -> Result<()> {
        self.bytes += shaped.get_array_memory_size();
        self.waiting.push(shaped);
        if self.bytes >= FRAME_BYTES { self.write_frame(store) } else { Ok(()) }
    }

    fn write_frame(&mut self, store: &dyn Store) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let upload = self.upload.take().map_or_else(|| store.upload(&self.path), Ok)?;
        self.size += write_frame(self.upload.insert(upload), FRAME, &std::mem::take(&mut self.waiting))?;
        self.bytes = 0;
        Ok(())
    }

    /// Makes the file durable, and returns its size.
    pub fn finish(mut self, store: &dyn Store) -> Result<u64> {
        self.write_frame(store)?;
        self.upload.map_or(Ok(()), |upload| upload.finish())?;
        Ok(self.size)
    }
}
