//! A table's facts and history, for those who list tables.

use std::{collections::BTreeMap, path::Path, time::Duration};

use arrow::datatypes::SchemaRef;
use wasmill_model::{Result, time::Micros};
use wasmill_storage::Storage;

use crate::{
    layout::Layout,
    log::{Commit, DataFile, FILE_RETENTION, Keep, Log, Snapshot},
};

#[derive(Clone, Debug)]
pub struct Description {
    pub id: String,
    pub schema: SchemaRef,
    pub partition_columns: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// How long the table's own properties say to keep removed files, if they do.
    pub file_retention: Option<Result<Duration>>,
    pub version: i64,
    pub files: u64,
    pub bytes: u64,
    /// `None` if the writer of some file did not count its rows.
    pub rows: Option<u64>,
    pub last_commit: Micros,
}

#[derive(Clone, Debug)]
pub struct Revision {
    pub version: i64,
    pub time: Micros,
    pub operation: Option<String>,
    pub files_added: u64,
    pub files_removed: u64,
    /// All rows of the files added, also those that were only copied.
    pub rows_added: Option<u64>,
}

/// The newest version, or `None` if there is no table.
pub fn describe(storage: &Storage, path: &Path) -> Result<Option<Description>> {
    let log = Log::new(storage, path)?;
    let Some(Snapshot { version, metadata, files, .. }) = log.load(None, &Keep::FILES)? else {
        return Ok(None);
    };
    Ok(Some(Description {
        schema: Layout::new(&metadata)?.schema,
        file_retention: metadata
            .configuration
            .contains_key(FILE_RETENTION)
            .then(|| metadata.retention(FILE_RETENTION, 0)),
        id: metadata.id,
        partition_columns: metadata.partition_columns,
        properties: metadata.configuration,
        version,
        files: files.len() as u64,
        bytes: files.values().map(DataFile::bytes).fold(0, u64::saturating_add),
        rows: count_rows(files.values()),
        last_commit: log.read(version)?.map_or(0, |commit| commit.time),
    }))
}

/// The last `limit` commits, newest first.
pub fn history(storage: &Storage, path: &Path, limit: usize) -> Result<Vec<Revision>> {
    let log = Log::new(storage, path)?;
    let Some(head) = log.load(None, &Keep::default())? else { return Ok(Vec::new()) };
    let commits = (0..=head.version).rev().take(limit).map_while(|version| log.read(version).transpose());
    commits.map(|commit| commit.map(Revision::of)).collect()
}

/// `None` if that commit has not been made, or has been cleaned away.
pub fn revision(storage: &Storage, path: &Path, version: i64) -> Result<Option<Revision>> {
    Ok(Log::new(storage, path)?.read(version)?.map(Revision::of))
}

impl Revision {
    fn of(commit: Commit) -> Self {
        Self {
            version: commit.version,
            time: commit.time,
            operation: commit.actions.operation().map(String::from),
            files_added: commit.actions.adds.len() as u64,
            files_removed: commit.actions.removes.len() as u64,
            rows_added: count_rows(commit.actions.adds.iter()),
        }
    }
}

fn count_rows<'a>(mut files: impl Iterator<Item = &'a DataFile>) -> Option<u64> {
    files.try_fold(0u64, |sum, file| sum.checked_add(file.rows()?))
}
