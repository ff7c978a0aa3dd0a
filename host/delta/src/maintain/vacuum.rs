//! Deleting the data files that no version within the retention needs.

use std::{collections::HashSet, path::PathBuf, time::Duration};

use wasmill_model::Result;

use crate::{
    log::{DataFile, FILE_RETENTION, LOG, Log, Snapshot, now_millis},
    write::{CHANGE_FOLDER, Origin},
};

/// A file may count as removed some time before its commit is made.
const SLACK: Duration = Duration::from_secs(3600);

/// Returns how many files it deleted, and their bytes.
pub fn vacuum(table: &Snapshot, retention: Duration) -> Result<(u64, u64)> {
    let log = &table.log;
    let cutoff = millis_ago(retention);
    let (removed, transactions) = table.past()?;
    let recent = removed.iter().filter(|file| file.deletion_timestamp.is_some_and(|time| time > cutoff));
    let mut needed = HashSet::new();
    for file in table.files.values().chain(recent) {
        note(log, file, &mut needed)?;
    }
    // A checkpoint forgets removed files after the table's own retention, which may be the shorter one.
    let remembered = table.metadata.retention(FILE_RETENTION, 7).unwrap_or_default();
    if remembered < retention
        && let (_, Some(first)) = log.versions_around(cutoff.saturating_mul(1000))?
    {
        for version in first..=table.version {
            let Some(commit) = log.read(version)? else { continue };
            for file in &commit.actions.removes {
                note(log, file, &mut needed)?;
            }
            if commit.time / 1000 > millis_ago(remembered.saturating_sub(SLACK)) {
                break;
            }
        }
    }
    // However old it is, a file of a batch that the table does not have yet may be about to be added.
    let is_awaited = |name: &str| {
        Origin::of(name)
            .is_some_and(|own| transactions.get(&own.app).is_none_or(|last| *last < own.batch as i64))
    };
    let (mut unneeded, mut inner_tables) = (Vec::new(), HashSet::new());
    log.walk(&mut |name, entry| {
        if let Some((folder, _)) = name.split_once(&format!("/{LOG}/")) {
            inner_tables.insert(log.root.join(folder));
        }
        let is_old = entry.modified / 1000 <= cutoff;
        if is_old && is_data(name) && !entry.is_link && !needed.contains(&entry.path) && !is_awaited(name) {
            unneeded.push((entry.path.clone(), entry.size));
        }
    })?;
    unneeded.retain(|(path, _)| !path.ancestors().any(|folder| inner_tables.contains(folder)));
    // With a short retention, the listing may have caught files that were committed since the snapshot.
    let mut version = table.version;
    while let Some(commit) = log.read(version + 1)? {
        version = commit.version;
        for file in commit.actions.adds.iter().chain(&commit.actions.cdc) {
            note(log, file, &mut needed)?;
        }
    }
    let (paths, sizes): (Vec<_>, Vec<_>) =
        unneeded.into_iter().filter(|(path, _)| !needed.contains(path)).unzip();
    log.store().delete_files(&paths)?;
    Ok((paths.len() as u64, sizes.iter().sum()))
}

fn millis_ago(age: Duration) -> i64 {
    now_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}

fn note(log: &Log, file: &DataFile, needed: &mut HashSet<PathBuf>) -> Result<()> {
    needed.insert(log.locate(&file.path)?);
    needed.extend(file.deletion_vector.as_ref().map_or(Ok(None), |vector| log.vector_path(vector))?);
    Ok(())
}

/// Hidden folders are not the table's, except those of change files and of partitions.
fn is_data(name: &str) -> bool {
    let parts = || name.strip_prefix(CHANGE_FOLDER).unwrap_or(name).split('/');
    let is_vector = |file: &str| file.starts_with("deletion_vector_") && file.ends_with(".bin");
    parts().all(|part| !part.starts_with(['_', '.']) || part.contains('='))
        && parts().next_back().is_some_and(|file| file.ends_with(".parquet") || is_vector(file))
}
