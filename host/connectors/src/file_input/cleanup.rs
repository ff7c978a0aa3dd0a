//! `cleanSource`: deleting or archiving files once the batch that read them is committed.

use std::path::{Path, PathBuf};

use wasmill_model::{Options, Result, refuse};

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
        let (storage, mut moves) = (&location.storage, Vec::new());
        for file in files {
            let path = location.path(&file.name);
            storage.resolve(path.parent().unwrap_or(&path))?;
            let unchanged = storage
                .store
                .stat(&path)?
                .is_some_and(|now| (now.modified, now.size) == (file.modified, file.size));
            match self {
                Self::Delete if unchanged => storage.store.delete(&path)?,
                Self::Archive(archive) if unchanged => {
                    moves.push((path.clone(), storage.resolve(&archived(archive, &path))?))
                }
                _ => {}
            }
        }
        if moves.is_empty() { Ok(()) } else { storage.store.rename(&moves) }
    }
}

/// As in Spark, a file keeps its whole path below the archive.
fn archived(archive: &Path, file: &Path) -> PathBuf {
    archive.join(file.strip_prefix("/").unwrap_or(file))
}
