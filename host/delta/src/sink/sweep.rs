//! Deleting the files that earlier runs of a sink wrote and never committed.

use std::collections::HashMap;

use wasmill_model::Result;

use super::Run;
use crate::{
    log::{Snapshot, file_name},
    write::Origin,
};

/// How far back the commit of a batch is looked for. Files that stay in doubt are left to VACUUM.
const MAX_COMMITS: usize = 1000;

/// Looks at the batches from `first` on, the one at which this run took over. Whatever an earlier run
/// wrote for those is either in one of the sink's last commits, or will never be in any.
pub fn sweep(table: &Snapshot, run: &Run, first: u64) -> Result<()> {
    let mut suspects = HashMap::new();
    table.log.walk(&mut |name, entry| {
        if Origin::of(name)
            .is_some_and(|own| own.app == run.app && own.epoch < run.epoch && own.batch >= first)
        {
            suspects.insert(file_name(&entry.path).to_owned(), entry.path.clone());
        }
    })?;
    let mut is_settled = table.transaction.is_none_or(|last| last < first as i64);
    for version in (0..=table.version).rev().take(MAX_COMMITS) {
        if is_settled || suspects.is_empty() {
            break;
        }
        let Some(commit) = table.log.read(version)? else { break };
        for file in commit.actions.adds.iter().chain(&commit.actions.cdc) {
            suspects.remove(file_name(file.path.as_ref()));
        }
        is_settled =
            version == 0 || commit.actions.transaction(&run.app).is_some_and(|batch| batch <= first as i64);
    }
    let abandoned: Vec<_> = suspects.into_values().filter(|_| is_settled).collect();
    table.log.store().delete_files(&abandoned)
}
