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
use wasmill_storage::{Entry, LocalStore, Reader, Store, Upload};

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
pub struct FaultyStore(Arc<Plan>);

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
        Self(
            Plan { fault, at, writes: 0.into(), struck: false.into(), before_write: Box::new(|_| {}) }.into(),
        )
    }

    /// Fails nothing, but calls `hook` before each write, so that a test can pause the writer there.
    pub fn watching(hook: impl Fn(&Path) + Send + Sync + 'static) -> Self {
        let plan = Arc::into_inner(Self::new(Fault::IoError, usize::MAX).0).unwrap();
        Self(Plan { before_write: Box::new(hook), ..plan }.into())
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
        LocalStore.open(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        LocalStore.stat(path)
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&OsStr) -> Result<()>) -> Result<()> {
        LocalStore.list(folder, visit)
    }

    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>> {
        Ok(Box::new(FaultyUpload {
            store: self.clone(),
            path: path.into(),
            file: LocalStore.upload(path)?,
            bytes: Vec::new(),
        }))
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        self.write(path, true, || LocalStore.create(path, bytes))
    }

    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        moves.chunks(1).try_for_each(|one| self.write(&one[0].1, false, || LocalStore.rename(one)))
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.write(path, false, || LocalStore.delete(path))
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
