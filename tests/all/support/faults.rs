//! A store that fails one chosen write.

use std::{
    ffi::OsStr,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use wasmill_model::{Error, Result};
use wasmill_storage::{Entry, Listing, LocalStore, Reader, Store, Upload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Neither this write nor any later one happens.
    CrashBefore,
    /// This write happens, and no later one.
    CrashAfter,
    /// This write happens and is reported as failed. Later ones work.
    IoError,
    /// From this write on, files are cut short. Renames and deletions still work.
    DiskFull,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::CrashBefore, Self::CrashAfter, Self::IoError, Self::DiskFull];
}

type Hook = Box<dyn Fn(&Path) + Send + Sync>;

#[derive(Clone)]
pub struct FaultyStore(Arc<Plan>, Arc<dyn Store>);

struct Plan {
    fault: Fault,
    at: usize,
    writes: AtomicUsize,
    struck: AtomicBool,
    before_write: Hook,
}

impl FaultyStore {
    /// Fails the write with this number, from 0.
    pub fn new(fault: Fault, at: usize) -> Self {
        let plan = Plan { fault, at, writes: 0.into(), struck: false.into(), before_write: Box::new(|_| {}) };
        Self(plan.into(), Arc::new(LocalStore))
    }

    /// Fails nothing, but calls `hook` before each write, so that a test can pause the writer there.
    pub fn watching(hook: impl Fn(&Path) + Send + Sync + 'static) -> Self {
        let plan = Arc::into_inner(Self::new(Fault::IoError, usize::MAX).0).unwrap();
        Self(Plan { before_write: Box::new(hook), ..plan }.into(), Arc::new(LocalStore))
    }

    /// In front of another store than the local one.
    pub fn over(self, store: Arc<dyn Store>) -> Self {
        Self(self.0, store)
    }

    fn faulty(&self, path: &Path, file: Box<dyn Upload>) -> Box<dyn Upload> {
        Box::new(FaultyUpload { store: self.clone(), path: path.into(), file, bytes: Vec::new() })
    }

    pub fn has_struck(&self) -> bool {
        self.0.struck.load(SeqCst)
    }

    fn write<T>(&self, path: &Path, needs_space: bool, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let Plan { fault, at, writes, struck, before_write } = &*self.0;
        before_write(path);
        let number = writes.fetch_add(1, SeqCst);
        struck.fetch_or(number >= *at, SeqCst);
        match (fault, number.cmp(at)) {
            (_, std::cmp::Ordering::Less) | (Fault::IoError, std::cmp::Ordering::Greater) => return write(),
            (Fault::DiskFull, _) if !needs_space => return write(),
            (Fault::CrashAfter | Fault::IoError, std::cmp::Ordering::Equal) => drop(write()?),
            _ => {}
        }
        Err(Error::unavailable(format!("injected {fault:?} at {}", path.display())))
    }
}

impl Store for FaultyStore {
    fn open(&self, path: &Path) -> Result<Arc<dyn Reader>> {
        self.1.open(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        self.1.stat(path)
    }

    fn stat_file(&self, path: &Path) -> Result<Option<Entry>> {
        self.1.stat_file(path)
    }

    fn entries(
        &self,
        folder: &Path,
        listing: Listing,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        self.1.entries(folder, listing, visit)
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&OsStr) -> Result<()>) -> Result<()> {
        self.1.list(folder, visit)
    }

    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>> {
        Ok(self.faulty(path, self.1.upload(path)?))
    }

    fn stage(&self, draft: &Path, path: &Path) -> Result<Box<dyn Upload>> {
        Ok(self.faulty(draft, self.1.stage(draft, path)?))
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        self.write(path, true, || self.1.create(path, bytes))
    }

    fn check_create(&self, folder: &Path) -> Result<()> {
        self.1.check_create(folder)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.write(path, true, || self.1.replace(path, bytes))
    }

    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        moves.chunks(1).try_for_each(|one| self.write(&one[0].1, false, || self.1.rename(one)))
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.write(path, false, || self.1.delete(path))
    }

    fn delete_files(&self, paths: &[PathBuf]) -> Result<()> {
        paths.chunks(1).try_for_each(|one| self.write(&one[0], false, || self.1.delete_files(one)))
    }
}

/// Leaves half of the file behind if it fails.
struct FaultyUpload {
    store: FaultyStore,
    path: PathBuf,
    file: Box<dyn Upload>,
    bytes: Vec<u8>,
}

impl Write for FaultyUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for FaultyUpload {
    fn finish(self: Box<Self>) -> Result<()> {
        let Self { store, path, mut file, bytes } = *self;
        let (head, tail) = bytes.split_at(bytes.len() / 2);
        file.write_all(head).unwrap();
        store.write(&path, true, || {
            file.write_all(tail).map_err(Error::unavailable).and_then(|()| file.finish())
        })
    }
}
