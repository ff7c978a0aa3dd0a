//! A query's checkpoint.
//!
//! | Path | Holds |
//! |---|---|
//! | `metadata` | The query's id |
//! | `epochs/N` | One for each start. The highest may write |
//! | `offsets/N`, `commits/N` | Batch N's plan, and its outcome |
//! | `published/N` | Batch N's sinks have published, and no later batch shows it |
//! | `state/`, `data/` | The operators' and the connectors' files, which commits list |
//!
//! Every file is created once and never changed.

mod entries;
mod lease;
mod retention;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use entries::*;
pub(crate) use lease::{Lease, Logged};
pub(crate) use retention::Retention;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_connectors::Durable;
use wasmill_model::{ErrorKind, Result, refuse, time};
use wasmill_storage::{
    PARALLEL_REQUESTS, Store,
    envelope::{Format, damaged},
    in_parallel, is_remote,
};

const METADATA: Format = Format { kind: "metadata", version: 1 };
const EPOCHS: Format = Format { kind: "epochs", version: 1 };
const OFFSETS: Format = Format { kind: "offsets", version: 1 };
const COMMITS: Format = Format { kind: "commits", version: 1 };
const PUBLISHED: Format = Format { kind: "published", version: 1 };
pub(crate) const STATE: &str = "state";
pub(crate) const DATA: &str = "data";

#[derive(Clone)]
pub struct Checkpoint {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) root: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchSummary {
    pub batch_id: u64,
    pub timestamp: String,
    pub watermark: Option<String>,
}

/// Where the logs end.
#[derive(Default)]
pub(crate) struct Head {
    pub commit: Option<Commit>,
    /// The batch after that, if it was logged.
    pub planned: Option<Planned>,
    /// The commit's sinks are known to have published.
    pub published: bool,
}

impl Head {
    pub fn next_batch(&self) -> u64 {
        self.commit.as_ref().map_or(0, |commit| commit.batch_id + 1)
    }
}

impl Checkpoint {
    pub fn new(store: Arc<dyn Store>, root: &Path) -> Self {
        Self { store, root: root.into() }
    }

    fn entry(&self, log: Format, number: u64) -> PathBuf {
        self.root.join(log.kind).join(number.to_string())
    }

    /// Ascending.
    fn numbers(&self, log: Format) -> Result<Vec<u64>> {
        let mut numbers = Vec::new();
        self.store.list(&self.root.join(log.kind), &mut |name| {
            numbers.extend(name.to_str().and_then(|name| name.parse::<u64>().ok()));
            Ok(())
        })?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn has_file(&self, path: &Path) -> Result<bool> {
        Ok(self.store.stat_file(path)?.is_some())
    }

    /// `None` if no query has started here.
    pub fn query_id(&self) -> Result<Option<String>> {
        let path = self.root.join(METADATA.kind);
        let read = || METADATA.read_json(&*self.store, &path).map(|metadata: Metadata| Some(metadata.id));
        match read() {
            // A first start may have written both since the look.
            Err(error) if error.is_missing() => {
                if self.numbers(OFFSETS)?.is_empty() {
                    Ok(None)
                } else {
                    read()
                }
            }
            Err(error)
                if error.kind == ErrorKind::Corrupt && self.store.read(&path)?.starts_with(b"{\"id\"") =>
            {
                refuse!(
                    "{} is one of Spark's checkpoints; give wasmill a `checkpointLocation` of its own",
                    self.root.display()
                )
            }
            other => other,
        }
    }

    pub(crate) fn commit(&self, batch: u64) -> Result<Commit> {
        let path = self.entry(COMMITS, batch);
        let commit: Commit = COMMITS.read_json(&*self.store, &path)?;
        if commit.batch_id == batch {
            Ok(commit)
        } else {
            Err(damaged(&path, format!("it holds batch {}", commit.batch_id)))
        }
    }

    /// The batches that can be returned to. Anything before a gap was left by a fenced writer.
    pub(crate) fn retained(&self) -> Result<Vec<u64>> {
        let mut numbers = self.numbers(COMMITS)?;
        let start = numbers.windows(2).rposition(|pair| pair[0] + 1 != pair[1]).map_or(0, |gap| gap + 1);
        Ok(numbers.split_off(start))
    }

    /// Each batch's commit, or why it cannot be read.
    fn commits(&self, batches: &[u64]) -> Result<Vec<Result<Commit>>> {
        let threads = if is_remote(&self.root) { PARALLEL_REQUESTS } else { 1 };
        in_parallel(batches, threads, &|batch| Ok(self.commit(*batch)))
    }

    pub(crate) fn retained_commit(&self, batch: u64) -> Result<Commit> {
        match self.retained()?[..] {
            [first, .., last] if !(first..=last).contains(&batch) => {
                refuse!("batch {batch} is not retained; choose from {first} to {last}")
            }
            [only] if only != batch => refuse!("batch {batch} is not retained; only batch {only} is"),
            [] => refuse!("{} holds no committed batch; run the query first", self.root.display()),
            _ => self.commit(batch),
        }
    }

    /// Safe to call while the query runs, when it gives a recent head.
    pub(crate) fn head(&self) -> Result<Head> {
        if self.query_id()?.is_none() { Ok(Head::default()) } else { self.read_head() }
    }

    fn read_head(&self) -> Result<Head> {
        // Listed first, so that a running query can only make the commit newer.
        let logged = self.numbers(OFFSETS)?.pop();
        let mut head = Head { commit: self.newest_commit()?, ..Head::default() };
        let next = head.next_batch();
        match logged {
            Some(logged) if logged > next => {
                return Err(damaged(&self.entry(COMMITS, logged - 1), "it is missing"));
            }
            Some(logged) if logged == next => {
                head.planned = Some(OFFSETS.read_json(&*self.store, &self.entry(OFFSETS, next))?)
            }
            _ => {}
        }
        head.published =
            next == 0 || head.planned.is_some() || self.has_file(&self.entry(PUBLISHED, next - 1))?;
        Ok(head)
    }

    fn newest_commit(&self) -> Result<Option<Commit>> {
        loop {
            let Some(newest) = self.numbers(COMMITS)?.pop() else { return Ok(None) };
            match self.commit(newest) {
                // A running query has compacted it since the listing.
                Err(_) if self.numbers(COMMITS)?.pop() > Some(newest) => {}
                read => return read.map(Some),
            }
        }
    }

    pub fn batches(&self) -> Result<Vec<BatchSummary>> {
        let mut batches = Vec::new();
        for commit in self.commits(&self.retained()?)? {
            match commit {
                Ok(commit) => {
                    let batch_id = commit.batch_id;
                    let watermark =
                        (!commit.stream_watermarks.is_empty()).then(|| time::iso(commit.watermark));
                    batches.push(BatchSummary { batch_id, timestamp: time::iso(commit.time), watermark });
                }
                Err(error) if error.is_missing() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(batches)
    }

    pub fn source_states(&self) -> Result<Vec<(String, Durable)>> {
        let sources = self.newest_commit()?.unwrap_or_default().sources;
        Ok(sources.into_iter().map(|(name, source)| (name, source.durable)).collect())
    }

    /// Goes back to just after a retained batch, or with `None` to the very start.
    ///
    /// It appends a copy of that batch's commit. So batch ids keep rising, and no sink can mistake
    /// the replay for batches that it already has.
    pub fn rewind(&self, batch: Option<u64>) -> Result<()> {
        let target = batch.map(|batch| self.retained_commit(batch)).transpose()?.unwrap_or_default();
        if self.query_id()?.is_none() {
            return Ok(());
        }
        let lease = Lease::take(self.clone(), None)?;
        let head = lease.settled_head()?;
        let (batch_id, sinks) = (head.next_batch(), head.commit.unwrap_or_default().sinks);
        let time = chrono::Utc::now().timestamp_micros();
        match lease.commit(&Commit {
            batch_id,
            writer: lease.attempt.clone(),
            time,
            sinks,
            open: false,
            ..target
        })? {
            Logged::Ours if head.published => lease.mark_published(batch_id),
            Logged::Ours => Ok(()),
            Logged::Overtaken => refuse!("the query committed a batch meanwhile; stop it and rewind again"),
        }
    }

    /// Deletes the checkpoint's own files, and nothing else that is in its folder.
    pub fn purge(&self) -> Result<()> {
        if self.query_id()?.is_none() {
            return Ok(());
        }
        let parts = [OFFSETS.kind, COMMITS.kind, PUBLISHED.kind, STATE, DATA, EPOCHS.kind, METADATA.kind];
        parts.iter().try_for_each(|part| self.store.delete(&self.root.join(part)))?;
        if self.names(&self.root)?.is_empty() { self.store.delete(&self.root) } else { Ok(()) }
    }

    fn names(&self, folder: &Path) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.store.list(folder, &mut |name| {
            names.push(name.to_string_lossy().into_owned());
            Ok(())
        })?;
        Ok(names)
    }
}
