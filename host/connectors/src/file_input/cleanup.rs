//! `cleanSource`: deleting or archiving files once the batch that read them is committed.

use std::path::{Path, PathBuf};

use wasmill_model::{Options, Result, refuse};
use wasmill_storage::{Address, Entry, in_parallel, is_remote};
use wasmill_text::datetime::SECOND;

use super::{location::Location, scanner::File, spark_log::SPARK_LOG};

pub(super) enum Cleanup {
    Delete,
    Archive(PathBuf),
}

impl Cleanup {
    pub fn parse(options: &Options, location: &Location) -> Result<Option<Self>> {
        let modes = [("off", None), ("delete", Some(false)), ("archive", Some(true))];
        let Some(archives) = options.choice("cleanSource", &modes)?.flatten() else { return Ok(None) };
        if location.storage.store.stat(&location.path(SPARK_LOG))?.is_some() {
            refuse!(
                "`cleanSource` would break the log in {}, which Spark's file sink keeps; remove it",
                location.path(SPARK_LOG).display()
            );
        }
        if !archives {
            return Ok(Some(Self::Delete));
        }
        let archive = location.storage.locate(options.require("sourceArchiveDir")?)?;
        if location.covers(&archived(&archive, &location.path("file"))) {
            refuse!(
                "files moved to `sourceArchiveDir` would be read again from `{}`; give a folder outside it",
                location.given
            );
        }
        Ok(Some(Self::Archive(archive)))
    }

    /// Safe to repeat. A file that has changed since it was listed is left alone, since it holds unread data.
    pub fn apply(&self, location: &Location, files: &[File]) -> Result<()> {
        let storage = &location.storage;
        // An object's time comes to the second when it is asked for, and may be finer in a listing.
        let grain = if location.is_remote() { SECOND } else { 1 };
        let if_unchanged = |file: &File| {
            let path = location.path(&file.name);
            storage.resolve(path.parent().unwrap_or(&path))?;
            let is_same =
                |now: &Entry| (now.modified / grain, now.size) == (file.modified / grain, file.size);
            Ok(storage.store.stat_file(&path)?.filter(is_same).map(|_| path))
        };
        let paths = in_parallel(files, location.threads(1), &if_unchanged)?.into_iter().flatten();
        match self {
            Self::Delete => storage.store.delete_files(&Vec::from_iter(paths)),
            Self::Archive(archive) => {
                let moves = paths.map(|path| storage.resolve(&archived(archive, &path)).map(|to| (path, to)));
                storage.store.rename(&moves.collect::<Result<Vec<_>>>()?)
            }
        }
    }
}

/// As in Spark, a file keeps its whole path below the archive.
fn archived(archive: &Path, file: &Path) -> PathBuf {
    if let Some(address) = is_remote(file).then(|| Address::of(file).ok()).flatten() {
        return archive.join(address.key);
    }
    archive.join(file.strip_prefix("/").unwrap_or(file))
}
