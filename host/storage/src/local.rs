//! The local file system, with every file and folder synced before a write is called done.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind::*, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use wasmill_model::{Error, Result, error::Cause, refuse};

use crate::{Entry, Listing, Reader, Store, Upload, is_remote};

pub struct LocalStore;

fn failed<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| {
        let advice = match error.kind() {
            StorageFull | QuotaExceeded => "; free some space and start the query again",
            PermissionDenied | ReadOnlyFilesystem => "; check its permissions",
            _ => "",
        };
        let cause = match error.kind() {
            NotFound | NotADirectory => Some(Cause::Missing),
            PermissionDenied | InvalidFilename | InvalidInput => Some(Cause::Refused),
            _ => None,
        };
        Error { cause, ..Error::unavailable(format!("cannot {action} {}: {error}{advice}", path.display())) }
    }
}

/// A URL would otherwise be taken for a relative path.
fn require_local(path: &Path) -> Result<()> {
    if is_remote(path) {
        refuse!("no object store is set up for {}; add its bucket to `storage`", path.display());
    }
    Ok(())
}

fn missing_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// A new folder survives a power cut only once its parent has been synced.
fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    make_folder(parent(folder))?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() != AlreadyExists => Err(error),
        _ => sync_folder(parent(folder)),
    }
}

fn new_file(path: &Path) -> io::Result<File> {
    make_folder(parent(path))?;
    File::create_new(path)
}

/// Writes a hidden file, and has `place` give it its name.
fn write_whole<T>(path: &Path, bytes: &[u8], place: impl Fn(&Path) -> io::Result<T>) -> Result<T> {
    require_local(path)?;
    let draft = parent(path).join(format!(".{}.tmp", uuid::Uuid::new_v4().simple()));
    let write = || {
        let mut file = new_file(&draft)?;
        file.write_all(bytes)?;
        file.sync_data()?;
        place(&draft)
    };
    let placed = write();
    // A draft that is left behind is hidden, and harmless.
    let _ = fs::remove_file(&draft);
    placed.and_then(|placed| sync_folder(parent(path)).map(|()| placed)).map_err(failed("write", path))
}

impl Store for LocalStore {
    fn open(&self, path: &Path) -> Result<Arc<dyn Reader>> {
        // Opening a pipe would wait for ever.
        if !fs::metadata(path).map_err(failed("read", path))?.is_file() {
            return Err(Error::data(format!("{} is not a regular file; move it away", path.display())));
        }
        let file = File::open(path).map_err(failed("read", path))?;
        let size = file.metadata().map_err(failed("read", path))?.len();
        Ok(Arc::new(LocalReader { file, size, path: path.into() }))
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        require_local(path)?;
        let look = || {
            let own = fs::symlink_metadata(path)?;
            let is_link = own.is_symlink();
            let target = if is_link { fs::metadata(path)? } else { own };
            let modified =
                target.mtime().saturating_mul(1_000_000).saturating_add(target.mtime_nsec() / 1000);
            let (is_folder, size) = (target.is_dir(), target.len());
            Ok(Entry { path: path.into(), is_folder, size, modified, is_link, tag: None })
        };
        missing_is_none(look()).map_err(failed("look at", path))
    }

    fn entries(
        &self,
        folder: &Path,
        listing: Listing,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut waiting = vec![PathBuf::new()];
        while let Some(inner) = waiting.pop() {
            self.list(&folder.join(&inner), &mut |name| {
                let name = inner.join(name);
                let is_wanted = listing.admits(&name.to_string_lossy());
                if !is_wanted && !listing.recursive {
                    return Ok(());
                }
                match self.stat(&folder.join(&name))? {
                    Some(entry) if entry.is_folder && listing.recursive => {
                        waiting.extend((!entry.is_link).then_some(name));
                        Ok(())
                    }
                    Some(entry) if is_wanted => visit(entry),
                    _ => Ok(()),
                }
            })?;
        }
        Ok(())
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&OsStr) -> Result<()>) -> Result<()> {
        let failed = failed("list", folder);
        let entries = missing_is_none(fs::read_dir(folder)).map_err(&failed)?;
        entries.into_iter().flatten().try_for_each(|entry| visit(&entry.map_err(&failed)?.file_name()))
    }

    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>> {
        require_local(path)?;
        let file = new_file(path).map_err(failed("write", path))?;
        Ok(Box::new(LocalUpload {
            file: BufWriter::with_capacity(1 << 16, file),
            path: path.into(),
            written: 0,
            sent: 0,
        }))
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        // Unlike a rename, a link never replaces what is there.
        write_whole(path, bytes, |draft| match fs::hard_link(draft, path) {
            Err(error) if error.kind() == AlreadyExists => Ok(false),
            linked => linked.map(|()| true),
        })
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        write_whole(path, bytes, |draft| fs::rename(draft, path))
    }

    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for (from, to) in moves {
            if self.stat(from)?.is_some() {
                let moved = make_folder(parent(to)).and_then(|()| missing_is_none(fs::rename(from, to)));
                moved.map_err(failed("move a file to", to))?;
            }
            folders.insert(parent(to));
        }
        folders.into_iter().try_for_each(|folder| {
            missing_is_none(sync_folder(folder)).map(drop).map_err(failed("sync", folder))
        })
    }

    fn delete(&self, path: &Path) -> Result<()> {
        let remove = || match fs::symlink_metadata(path)?.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        };
        missing_is_none(remove()).map(drop).map_err(failed("delete", path))
    }
}

struct LocalReader {
    file: File,
    size: u64,
    path: PathBuf,
}

impl Reader for LocalReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(failed("read", &self.path))
    }
}

struct LocalUpload {
    file: BufWriter<File>,
    path: PathBuf,
    written: u64,
    /// How much of that the disk has been asked to take.
    sent: u64,
}

impl LocalUpload {
    /// Has the disk start on what has been written, so that `finish` finds little left to wait for.
    fn write_behind(&mut self) {
        const STRIDE: u64 = 1 << 20;
        let whole = (self.written - self.file.buffer().len() as u64) / STRIDE * STRIDE;
        if whole > self.sent {
            // On Linux this advice starts the writing of dirty pages, and does not wait for it.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(
                self.file.get_ref(),
                self.sent,
                (whole - self.sent).try_into().ok(),
                rustix::fs::Advice::DontNeed,
            );
            self.sent = whole;
        }
    }
}

impl Write for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes);
        let count =
            count.map_err(|error| io::Error::new(error.kind(), failed("write", &self.path)(error)))?;
        self.written += count as u64;
        self.write_behind();
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        // Nothing reads the file before `finish`.
        Ok(())
    }
}

impl Upload for LocalUpload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_data());
        synced.and_then(|()| sync_folder(parent(&self.path))).map_err(failed("write", &self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_create_wins_and_a_move_can_be_repeated() {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) = (folder.path().join("a/first"), folder.path().join("b/second"));
        assert!(LocalStore.create(&first, b"one").unwrap());
        assert!(!LocalStore.create(&first, b"two").unwrap());
        for _ in 0..2 {
            LocalStore.rename(&[(first.clone(), second.clone())]).unwrap();
        }
        assert_eq!(LocalStore.read(&second).unwrap(), "one");
        assert_eq!(fs::read_dir(folder.path().join("a")).unwrap().count(), 0);
    }
}
