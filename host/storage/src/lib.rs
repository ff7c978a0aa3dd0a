//! Durable files, and the folders that a query may reach.
//!
//! Everything that a query reads or writes goes through a [`Store`], so that a test can fail any
//! one write. [`Storage`] turns the paths in a query file into paths of that store.

mod address;
mod deferred;
pub mod envelope;
mod grants;
mod local;
mod parallel;

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use address::{Address, Service, is_remote};
use bytes::Bytes;
pub use deferred::DeferredStore;
pub use grants::{Grants, Storage};
pub use local::LocalStore;
pub use parallel::{PARALLEL_REQUESTS, in_parallel};
use wasmill_model::{Error, Result, time::Micros};

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// These three describe a link's target.
    pub is_folder: bool,
    pub size: u64,
    pub modified: Micros,
    pub is_link: bool,
    /// On a remote store, it changes whenever the file does.
    pub tag: Option<String>,
}

/// Which entries of a folder are wanted. The default is all that lie directly in it.
#[derive(Clone, Copy, Default)]
pub struct Listing<'a> {
    /// The files at every depth, and no folders. Links to folders are not followed.
    pub recursive: bool,
    /// These two are compared, byte by byte, with an entry's path below the folder.
    pub prefix: &'a str,
    pub after: &'a str,
}

impl Listing<'_> {
    pub fn admits(&self, name: &str) -> bool {
        name.starts_with(self.prefix) && name > self.after
    }
}

/// On a remote store each call is a request or a few, and a folder exists only while it holds a file.
pub trait Store: Send + Sync {
    /// If the file is not there, the error [`is_missing`](wasmill_model::Error::is_missing).
    fn open(&self, path: &Path) -> Result<Arc<dyn Reader>>;

    /// `None` if nothing is there.
    fn stat(&self, path: &Path) -> Result<Option<Entry>>;

    /// `None` for a folder too, which saves a remote store a request.
    fn stat_file(&self, path: &Path) -> Result<Option<Entry>> {
        Ok(self.stat(path)?.filter(|entry| !entry.is_folder))
    }

    /// Visits a folder's entries in no particular order, with a request for each thousand and not
    /// for each one. A missing folder is empty, and a remote folder has no size or time.
    fn entries(
        &self,
        folder: &Path,
        listing: Listing,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()>;

    /// Visits the names in a folder in no particular order. A missing folder is empty.
    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&std::ffi::OsStr) -> Result<()>) -> Result<()>;

    /// Starts a file under a name that no one else uses, creating its folders. It may be seen
    /// half-written, and is durable once [`Upload::finish`] returns.
    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>>;

    /// Starts a file that [`Self::rename`] will move from `draft` to `path`, and that is not read
    /// before. Knowing the final name spares a remote store from copying a large file.
    fn stage(&self, draft: &Path, _path: &Path) -> Result<Box<dyn Upload>> {
        self.upload(draft)
    }

    /// Makes a whole, durable file appear at once, unless one is there: then it returns false.
    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool>;

    /// Refuses a store on which two writers could both [`Self::create`] one file. It may write in
    /// `folder`. `create` checks this itself; a writer calls it at its start, to fail early.
    fn check_create(&self, _folder: &Path) -> Result<()> {
        Ok(())
    }

    /// Makes a whole, durable file appear at once, in place of any that is there.
    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()>;

    /// Moves files durably, creating folders. Each appears whole, but on a remote store it has both
    /// names for a while. Repeating it is safe: a move whose source is gone is taken as done.
    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()>;

    /// Deletes a file, or a folder with all that it holds. A missing one is no error.
    fn delete(&self, path: &Path) -> Result<()>;

    /// Deletes files and no folders, many to a request. A missing one is no error.
    fn delete_files(&self, paths: &[PathBuf]) -> Result<()> {
        paths.iter().try_for_each(|path| self.delete(path))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        let reader = self.open(path)?;
        reader.read_at(0, reader.size() as usize)
    }
}

pub trait Reader: Send + Sync {
    /// The size when the file was opened.
    fn size(&self) -> u64;

    /// The [`Entry::tag`] when the file was opened. Reading fails once the file has another.
    fn tag(&self) -> Option<&str> {
        None
    }

    /// Fills the buffer; a file that ends sooner is an error.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    fn read_at(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut buffer = vec![0; length];
        self.fill(offset, &mut buffer)?;
        Ok(buffer.into())
    }
}

/// For a file whose [`Entry::tag`] is no longer the one with which reading began.
pub fn changed(path: &Path) -> Error {
    Error::unavailable(format!(
        "{} changed while it was being read; write each file once, under a new name",
        path.display()
    ))
}

/// Buffered. Its I/O errors carry the file's name.
pub trait Upload: Write + Send {
    fn finish(self: Box<Self>) -> Result<()>;
}
