//! A store whose uploads wait in memory, so that another thread can do the writing.

use std::{
    ffi::OsStr,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use wasmill_model::{Error, Result};

use crate::{Entry, Listing, Reader, Store, Upload};

type Files = Arc<Mutex<Vec<(PathBuf, Vec<u8>)>>>;

pub struct DeferredStore {
    store: Arc<dyn Store>,
    files: Files,
}

impl DeferredStore {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, files: Files::default() }
    }

    /// Makes the finished uploads durable.
    pub fn write_out(self) -> Result<()> {
        std::mem::take(&mut *self.files.lock()).into_iter().try_for_each(|(path, bytes)| {
            let mut file = self.store.upload(&path)?;
            file.write_all(&bytes).map_err(Error::unavailable)?;
            file.finish()
        })
    }
}

impl Store for DeferredStore {
    fn open(&self, path: &Path) -> Result<Arc<dyn Reader>> {
        self.store.open(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        self.store.stat(path)
    }

    fn stat_file(&self, path: &Path) -> Result<Option<Entry>> {
        self.store.stat_file(path)
    }

    fn entries(
        &self,
        folder: &Path,
        listing: Listing,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        self.store.entries(folder, listing, visit)
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&OsStr) -> Result<()>) -> Result<()> {
        self.store.list(folder, visit)
    }

    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Draft { files: self.files.clone(), path: path.into(), bytes: Vec::new() }))
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        self.store.create(path, bytes)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.store.replace(path, bytes)
    }

    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        self.store.rename(moves)
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.store.delete(path)
    }
}

struct Draft {
    files: Files,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Draft {
    fn finish(self: Box<Self>) -> Result<()> {
        self.files.lock().push((self.path, self.bytes));
        Ok(())
    }
}
