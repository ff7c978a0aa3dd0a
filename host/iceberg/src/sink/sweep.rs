//! Deleting what earlier runs wrote and the table will never have.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use wasmill_model::Result;

use super::commit::{Attempt, Committer};
use crate::files::explain;

/// A run can die between its first commit and its sweep, so each sweep repeats the last few.
const RUNS_KEPT: usize = 4;

/// From its first committed batch on, no earlier run's files are committed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    epoch: u64,
    first_batch: u64,
}

pub(super) fn note(runs: &mut Vec<Run>, epoch: u64, batch: u64) {
    if runs.last().is_none_or(|run| run.epoch != epoch) {
        runs.push(Run { epoch, first_batch: batch });
        runs.drain(..runs.len().saturating_sub(RUNS_KEPT));
    }
}

pub(super) fn sweep(committer: &Committer, runs: &[Run]) -> Result<()> {
    let Committer { catalog, owner, .. } = committer;
    let (files, table) = (&catalog.files, catalog.reload(committer.table_uuid)?);
    let epochs = runs.first().filter(|_| runs.len() == RUNS_KEPT).map_or(0, |run| run.epoch)..committer.epoch;
    let is_abandoned = |epoch: u64, name: &str| {
        let Some(batch) = name.split('-').next().and_then(|batch| batch.parse().ok()) else { return false };
        match Attempt::id_in(name) {
            // Any run may publish a batch, so only the snapshot tells whose attempt won.
            Some(id) => table.snapshot_by_id(owner.snapshot_id(batch)).is_some_and(|snapshot| {
                Attempt::id_in(snapshot.manifest_list()).is_some_and(|won| won != id)
            }),
            None => runs.iter().any(|run| run.epoch > epoch && run.first_batch <= batch),
        }
    };
    let mut abandoned = Vec::new();
    for folder in owner.folders(&table)? {
        for epoch in files.list(&folder, |_| true)?.iter().filter_map(|name| name.parse().ok()) {
            if epochs.contains(&epoch) {
                let names = files.list(&format!("{folder}/{epoch}"), |name| is_abandoned(epoch, name))?;
                abandoned.extend(names.into_iter().map(|name| format!("{folder}/{epoch}/{name}")));
            }
        }
    }
    // With the embedded catalog an attempt also writes a metadata file, which only its other files lead to.
    let lost: HashSet<_> = abandoned.iter().filter_map(|name| Attempt::id_in(name)).collect();
    if !lost.is_empty() {
        let folder = table.metadata_location().map_err(explain)?;
        let id = |name: &str| name.strip_suffix(".metadata.json")?.split_once('-')?.1.parse().ok();
        let names = files.list(&folder, |name| id(name).is_some_and(|id| lost.contains(&id)))?;
        files.remove(names.iter().map(|name| format!("{folder}/{name}")))?;
    }
    files.remove(abandoned)
}
