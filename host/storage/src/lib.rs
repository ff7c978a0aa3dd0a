//! Durable files, and the folders that a query may reach.
//!
//! Everything that a query reads or writes goes through a [`Store`], so that a test can fail any
//! one write. [`Storage`] turns the paths in a query file into paths of that store.

mod deferred;
pub mod envelope;
mod grants;
mod local;

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
pub use deferred::DeferredStore;
pub use grants::{Grants, Storage};
pub use local::LocalStore;
use wasmill_model::{Result, time::Micros};

/// Whether a path is a URL such as `s3://bucket/folder`. Local paths are absolute once located.
pub fn is_remote(path: &Path) -> bool {
    !path.is_absolute() && path.to_str().is_some_and(|text| text.contains("://"))
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// These three describe a link's target.
    pub is_folder: bool,
    pub size: u64,
    pub modified: Micros,
    pub is_link: bool,
}

pub trait Store: Send + Sync {
    fn open(&self, path: &Path) -> Result<Arc<dyn Reader>>;

    /// `None` if nothing is there.
    fn stat(&self, path: &Path) -> Result<Option<Entry>>;

    /// Visits the names in a folder in no particular order. A missing folder is empty.
    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&std::ffi::OsStr) -> Result<()>) -> Result<()>;

    /// Starts a file under a name that no one else uses, creating its folders. It may be seen
    /// half-written, and is durable once [`Upload::finish`] returns.
    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>>;

    /// Makes a whole, durable file appear at once, unless one is there: then it returns false.
    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool>;

    /// Moves files durably, each atomically, creating folders. Repeating it is safe: a move whose
    /// source is gone is taken as done.
    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()>;

    /// Deletes a file, or a folder with all that it holds. A missing one is no error.
    fn delete(&self, path: &Path) -> Result<()>;

    fn read(&self, path: &Path) -> Result<Bytes> {
        let reader = self.open(path)?;
        reader.read_at(0, reader.size() as usize)
    }
}

pub trait Reader: Send + Sync {
    /// The size when the file was opened.
    fn size(&self) -> u64;

    /// Fills the buffer; a file that ends sooner is an error.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut buffer = vec![0; length];
        self.fill(offset, &mut buffer)?;
        Ok(buffer.into())
    }
}

/// Buffered. Its I/O errors carry the file's name.
pub trait Upload: Write + Send {
    fn finish(self: Box<Self>) -> Result<()>;
}
