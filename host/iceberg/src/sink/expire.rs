//! `snapshotsToRetain`: dropping the oldest snapshots, and the files that only they needed.
//!
//! In a history that is one line, what this sink or a compaction drops no later snapshot has.
//! So comparing manifest lists finds
//! the files to delete, without reading the whole table. In any other history nothing is expired.

use std::collections::HashSet;

use iceberg::{
    TableUpdate,
    spec::{MAIN_BRANCH, Operation, SnapshotRef},
};
use wasmill_model::Result;

use super::layout::Owner;
use crate::{files::Files, metadata::Metadata};

/// A long history is worked off over several commits.
const MAX_PER_COMMIT: usize = 100;

/// The snapshots to drop, oldest first, so that `retain` are left with the new one; and what keeps more.
pub(super) fn choose(table: &Metadata, retain: usize) -> Result<(Vec<SnapshotRef>, Option<&'static str>)> {
    let line: Vec<_> = table.ancestry().collect();
    if table.property("gc.enabled")? == Some(false) {
        return Ok((Vec::new(), Some("none is expired, because its `gc.enabled` is false")));
    }
    if line.len() < table.snapshots().len() {
        return Ok((
            Vec::new(),
            Some("none is expired, because some are not in the history of its main branch"),
        ));
    }
    let named: HashSet<i64> = table
        .refs
        .iter()
        .filter(|(name, _)| *name != MAIN_BRANCH)
        .map(|(_, named)| named.snapshot_id)
        .collect();
    let due = (line.len() + 1).saturating_sub(retain).min(MAX_PER_COMMIT);
    let unnamed =
        line.into_iter().rev().take(due).take_while(|snapshot| !named.contains(&snapshot.snapshot_id()));
    let chosen: Vec<_> = unnamed.cloned().collect();
    let warning = (chosen.len() < due).then_some("those from its oldest tag or branch on are not expired");
    Ok((chosen, warning))
}

pub(super) fn updates(table: &Metadata, expired: &[SnapshotRef]) -> Vec<TableUpdate> {
    let mut updates = Vec::new();
    for snapshot_id in expired.iter().map(|snapshot| snapshot.snapshot_id()) {
        // One each, because some catalogs take no more.
        updates.push(TableUpdate::RemoveSnapshots { snapshot_ids: vec![snapshot_id] });
        if table.statistics_for_snapshot(snapshot_id).is_some() {
            updates.push(TableUpdate::RemoveStatistics { snapshot_id });
        }
        if table.partition_statistics_for_snapshot(snapshot_id).is_some() {
            updates.push(TableUpdate::RemovePartitionStatistics { snapshot_id });
        }
    }
    updates
}

/// `table` no longer has the snapshots. Only the owner's own files are deleted.
pub(super) fn remove_files(
    table: &Metadata,
    files: &Files,
    owner: Owner,
    expired: &[SnapshotRef],
) -> Result<()> {
    let Some(newest) = expired.last().map(|snapshot| snapshot.snapshot_id()) else { return Ok(()) };
    let heir = table.ancestry().last().filter(|heir| heir.parent_snapshot_id() == Some(newest));
    // Another writer may have expired more, or started a branch, in the meantime.
    let Some(heir) = heir.filter(|_| table.ancestry().count() == table.snapshots().len()) else {
        return Ok(());
    };
    let unused = || {
        let mut unused: HashSet<String> =
            expired.iter().map(|snapshot| snapshot.manifest_list().into()).collect();
        for (position, snapshot) in expired.iter().chain([heir]).enumerate() {
            for file in table.manifests(snapshot)? {
                // What a user has deleted, the user may bring back.
                let is_final =
                    owner.wrote(&file.manifest_path) || snapshot.summary().operation == Operation::Replace;
                if position > 0
                    && is_final
                    && file.added_snapshot_id == snapshot.snapshot_id()
                    && file.has_deleted_files()
                {
                    let manifest = table.manifest(&file)?;
                    let removed = manifest.entries().iter().filter(|entry| !entry.is_alive());
                    unused.extend(removed.map(|entry| entry.file_path().to_owned()));
                }
                match position == expired.len() {
                    true => unused.remove(&file.manifest_path),
                    false => unused.insert(file.manifest_path),
                };
            }
        }
        Result::<_>::Ok(unused)
    };
    match unused() {
        Err(error) if error.is_missing() => Ok(()),
        unused => files.remove(unused?.into_iter().filter(|file| owner.wrote(file))),
    }
}
