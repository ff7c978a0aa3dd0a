//! Keeping a table in trim, beside its writers and readers.

mod compact;
mod vacuum;

use std::{path::Path, time::Duration};

use wasmill_model::Result;
use wasmill_storage::Storage;

use crate::log::{FILE_RETENTION, Keep, Log};

#[derive(Clone, Debug)]
pub struct Maintenance {
    /// Compaction aims at files of this size, and joins those under a quarter of it.
    pub target_file_bytes: u64,
    /// A partition is compacted once it has this many small files.
    pub min_files: usize,
    /// How long a file stays after it has left the table, or was abandoned. The default is the table's
    /// `delta.deletedFileRetentionDuration`, or 7 days. A stream that lags further behind fails.
    pub retention: Option<Duration>,
}

impl Default for Maintenance {
    fn default() -> Self {
        Self { target_file_bytes: 128 << 20, min_files: 16, retention: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Maintained {
    pub files_compacted: u64,
    pub files_written: u64,
    pub files_vacuumed: u64,
    pub bytes_vacuumed: u64,
    /// False if the newest version had a checkpoint already.
    pub checkpointed: bool,
}

/// Compacts small files, writes a checkpoint, and deletes the files and commits that are past their retention.
pub fn maintain(storage: &Storage, path: &Path, settings: &Maintenance) -> Result<Maintained> {
    let mut done = Maintained::default();
    let Some(mut table) = Log::new(storage, path)?.load(None, &Keep::FILES)? else { return Ok(done) };
    table.protocol.require_writable().map_err(|error| error.context(&table.log))?;
    (done.files_compacted, done.files_written) = compact::compact(&mut table, settings)?;
    table.catch_up()?;
    done.checkpointed = table.checkpoint()?;
    let retention = settings.retention.map_or_else(|| table.metadata.retention(FILE_RETENTION, 7), Ok)?;
    (done.files_vacuumed, done.bytes_vacuumed) = vacuum::vacuum(&table, retention)?;
    table.clean_log().map(|()| done)
}
