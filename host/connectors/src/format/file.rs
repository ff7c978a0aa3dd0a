//! Open files, as the formats' libraries want them.
//!
//! Those libraries flatten an I/O error into their own. So each file remembers its store's error,
//! which keeps a failing disk, worth retrying, apart from a damaged file, which is not.

use std::{
    fmt::{self, Display},
    io::{self, Read, Write},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_model::{Error, Result};
use wasmill_storage::{Reader, Upload};

#[derive(Clone)]
pub struct InputFile(Arc<Opened>);

struct Opened {
    path: PathBuf,
    reader: Arc<dyn Reader>,
    size: u64,
    failure: OnceLock<Error>,
    /// What to do if it is damaged.
    advice: &'static str,
}

/// The records of a file that start in a range of its bytes.
pub(crate) struct Piece {
    pub file: InputFile,
    pub bytes: Range<u64>,
    /// Shared by a file's pieces: offsets in it, ascending, and how many lines end before each.
    pub line_counts: Arc<Mutex<Vec<(u64, u64)>>>,
}

impl InputFile {
    /// Bytes past `size` are never read, so that all pieces of a growing file agree on its end.
    pub fn new(path: &Path, reader: Arc<dyn Reader>, size: u64) -> Self {
        let size = size.min(reader.size());
        let advice = "move it away, leave it out with `pathGlobFilter`, or set `ignoreCorruptFiles: true`";
        Self(Arc::new(Opened { path: path.into(), reader, size, failure: OnceLock::new(), advice }))
    }

    /// A file that a table's metadata names, and that therefore cannot be left out.
    pub fn of_table(path: &Path, reader: Arc<dyn Reader>) -> Self {
        let (size, advice) = (reader.size(), "restore it from a backup");
        Self(Arc::new(Opened { path: path.into(), reader, size, failure: OnceLock::new(), advice }))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn size(&self) -> u64 {
        self.0.size
    }

    pub fn stream(&self, offset: u64) -> Stream {
        Stream { file: self.clone(), offset }
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0
            .reader
            .fill(offset, buffer)
            .map_err(|error| io::Error::other(self.0.failure.get_or_init(|| error).clone()))
    }

    /// Checks the range first, because a damaged file can ask for any amount of memory.
    pub fn bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        if offset.saturating_add(length) > self.size() {
            return Err(io::Error::other("it points past its own end"));
        }
        let mut buffer = vec![0; length as usize];
        self.fill(offset, &mut buffer).map(|()| buffer.into())
    }

    pub fn unreadable(&self, format: &str, reason: impl Display) -> Error {
        self.0.failure.get().cloned().unwrap_or_else(|| {
            Error::data(format!("{self} cannot be read as {format}: {reason}; {}", self.0.advice))
        })
    }

    /// Runs a library's decoder, which may panic on a damaged file.
    pub fn decode<T, E: Display>(&self, format: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(outcome) => outcome.map_err(|error| self.unreadable(format, error)),
            Err(_) => Err(self.unreadable(format, "it is damaged")),
        }
    }
}

impl Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)
    }
}

pub struct Stream {
    file: InputFile,
    offset: u64,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.size().saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        self.file.fill(self.offset, &mut buffer[..length])?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// A handle that an encoder can own while its maker keeps another, to finish the file with.
#[derive(Clone)]
pub struct OutputFile(Arc<Mutex<Writing>>);

struct Writing {
    upload: Option<Box<dyn Upload>>,
    written: u64,
    failure: Option<Error>,
}

impl OutputFile {
    pub fn new(upload: Box<dyn Upload>) -> Self {
        Self(Arc::new(Mutex::new(Writing { upload: Some(upload), written: 0, failure: None })))
    }

    pub fn written(&self) -> u64 {
        self.0.lock().written
    }

    pub fn explain(&self, error: impl Display) -> Error {
        self.0
            .lock()
            .failure
            .clone()
            .unwrap_or_else(|| Error::data(format!("the rows cannot be written: {error}")))
    }

    /// Makes the file durable. Fails if any write did, even one whose error an encoder dropped.
    pub fn finish(&self) -> Result<()> {
        let mut writing = self.0.lock();
        match writing.failure.clone() {
            Some(failure) => Err(failure),
            None => writing.upload.take().map_or(Ok(()), Upload::finish),
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let writing = &mut *self.0.lock();
        let upload =
            writing.upload.as_mut().filter(|_| writing.failure.is_none()).ok_or(io::ErrorKind::BrokenPipe)?;
        upload.write_all(bytes).inspect_err(|error| writing.failure = Some(Error::unavailable(error)))?;
        writing.written += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
