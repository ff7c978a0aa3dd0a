//! Deletes the log entries and files that no retained batch needs.

use std::collections::HashMap;

use wasmill_model::Result;

use super::*;

pub(crate) struct Retention {
    keep: u64,
    /// The oldest batch still on disk.
    oldest: u64,
    /// For `state` and `data`, the last batch that needs each file.
    last_use: HashMap<&'static str, HashMap<String, u64>>,
}

impl Retention {
    /// Also deletes what failed attempts left. Call it only after a commit of our own: until then,
    /// the writer that we replaced could still commit the files that look abandoned.
    pub fn start(lease: &Lease, keep: u64) -> Result<Self> {
        let checkpoint = &lease.checkpoint;
        let retained = checkpoint.retained()?;
        let retained = &retained[retained.len().saturating_sub(keep as usize)..];
        let mut retention =
            Self { keep, oldest: retained.first().copied().unwrap_or(0), last_use: HashMap::new() };
        for batches in retained.chunks(PARALLEL_REQUESTS) {
            for commit in checkpoint.commits(batches)? {
                retention.note(&commit?);
            }
        }
        let mut garbage = Vec::new();
        for log in [COMMITS, OFFSETS, PUBLISHED] {
            let folder = checkpoint.root.join(log.kind);
            let stale = |name: &String| {
                name.parse().map_or(name.contains(".tmp"), |batch: u64| batch < retention.oldest)
            };
            garbage
                .extend(checkpoint.names(&folder)?.into_iter().filter(stale).map(|name| folder.join(name)));
        }
        for kind in [STATE, DATA] {
            let (folder, used) = (checkpoint.root.join(kind), retention.last_use.entry(kind).or_default());
            garbage.extend(
                checkpoint
                    .names(&folder)?
                    .into_iter()
                    .filter(|name| !used.contains_key(name) && !name.contains(&lease.attempt))
                    .map(|name| folder.join(name)),
            );
        }
        // A successor takes its epoch before it writes, so nothing listed before this check is its.
        lease.check()?;
        checkpoint.store.delete_files(&garbage)?;
        Ok(retention)
    }

    fn note(&mut self, commit: &Commit) {
        for (kind, name) in commit.files() {
            let files = self.last_use.entry(kind).or_default();
            match files.get_mut(name) {
                Some(batch) => *batch = commit.batch_id,
                None => drop(files.insert(name.into(), commit.batch_id)),
            }
        }
    }

    pub fn committed(&mut self, lease: &Lease, commit: &Commit) -> Result<()> {
        self.note(commit);
        let (checkpoint, floor) = (&lease.checkpoint, (commit.batch_id + 1).saturating_sub(self.keep));
        if floor <= self.oldest {
            return Ok(());
        }
        lease.check()?;
        let mut garbage = Vec::new();
        for batch in std::mem::replace(&mut self.oldest, floor)..floor {
            garbage.extend([COMMITS, OFFSETS, PUBLISHED].map(|log| checkpoint.entry(log, batch)));
        }
        for (kind, files) in &mut self.last_use {
            let unused = files.extract_if(|_, last| *last < floor);
            garbage.extend(unused.map(|(name, _)| checkpoint.root.join(kind).join(name)));
        }
        checkpoint.store.delete_files(&garbage)
    }
}
