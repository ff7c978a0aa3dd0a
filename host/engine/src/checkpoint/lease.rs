//! The right to write a checkpoint.
//!
//! Log entries are created only if absent, so two writers can never both commit a batch. That alone
//! would let a paused writer recreate an entry that has since been compacted. So each start also
//! takes the next epoch, and a writer looks for a successor before it publishes or deletes.

use serde::{Deserialize, Serialize};
use wasmill_model::{Error, Result, refuse};
use wasmill_state::Destination;
use wasmill_storage::envelope::Format;

use super::*;

pub(crate) struct Lease {
    pub checkpoint: Checkpoint,
    pub query_id: String,
    pub run_id: String,
    pub epoch: u64,
    pub attempt: String,
    state_folder: PathBuf,
}

#[must_use]
pub(crate) enum Logged {
    Ours,
    /// The writer that we replaced got this entry in before it noticed us. Recover again.
    Overtaken,
}

#[derive(Serialize, Deserialize)]
struct Written {
    writer: String,
}

fn fenced(checkpoint: &Checkpoint) -> Error {
    Error::fenced(format!(
        "another run has taken over the checkpoint {}, so this one is fenced off; run one copy of a query, \
         or give each its own `checkpointLocation`",
        checkpoint.root.display()
    ))
}

impl Lease {
    /// A run that starts over gives its last epoch, so that it cannot take the checkpoint back from a successor.
    pub fn take(checkpoint: Checkpoint, renews: Option<u64>) -> Result<Self> {
        let query_id = loop {
            if let Some(id) = checkpoint.query_id()? {
                break id;
            }
            // Compaction deletes what it does not know in these folders.
            for folder in [STATE, DATA].map(|name| checkpoint.root.join(name)) {
                if checkpoint.store.stat(&folder)?.is_some() && checkpoint.query_id()?.is_none() {
                    refuse!(
                        "{} is not part of a checkpoint; give `checkpointLocation` a folder of its own",
                        folder.display()
                    );
                }
            }
            let metadata = METADATA.seal_json(&Metadata { id: uuid::Uuid::new_v4().to_string() })?;
            checkpoint.store.create(&checkpoint.root.join(METADATA.kind), &metadata)?;
        };
        let run_id = uuid::Uuid::new_v4().to_string();
        let record = EPOCHS.seal_json(&Written { writer: run_id.clone() })?;
        let last = if renews.is_some() { renews } else { checkpoint.numbers(EPOCHS)?.pop() };
        let mut epoch = last.map_or(0, |last| last + 1);
        while !checkpoint.store.create(&checkpoint.entry(EPOCHS, epoch), &record)? {
            if renews.is_some() {
                return Err(fenced(&checkpoint));
            }
            epoch += 1;
        }
        let (attempt, state_folder) = (format!("{epoch}x{}", &run_id[..8]), checkpoint.root.join(STATE));
        Ok(Self { checkpoint, query_id, run_id, epoch, attempt, state_folder })
    }

    /// Where a batch's state files go.
    pub fn destination(&self, batch: u64) -> Destination<'_> {
        Destination {
            store: &*self.checkpoint.store,
            folder: &self.state_folder,
            batch,
            attempt: &self.attempt,
        }
    }

    pub fn check(&self) -> Result<()> {
        let has_successor = self.checkpoint.has_file(&self.checkpoint.entry(EPOCHS, self.epoch + 1))?;
        if has_successor { Err(fenced(&self.checkpoint)) } else { Ok(()) }
    }

    /// The head, once any real-time run that did not stop cleanly has been closed.
    ///
    /// Such a run may have sent rows under the ids of the batch that it was committing and of the
    /// next, and a rerun would put other rows in them. Sinks that drop repeats by batch id would
    /// lose those, so both ids are used up by commits that change nothing.
    pub fn settled_head(&self) -> Result<Head> {
        loop {
            let head = self.checkpoint.read_head()?;
            if !head.planned.iter().any(|planned| planned.open)
                && !head.commit.iter().any(|commit| commit.open)
            {
                return Ok(head);
            }
            let (batch_id, last) = (head.next_batch(), head.commit.unwrap_or_default());
            let filler =
                |batch_id, open| Commit { batch_id, writer: self.attempt.clone(), open, ..last.clone() };
            if matches!(self.commit(&filler(batch_id, true))?, Logged::Ours) {
                let (Logged::Ours | Logged::Overtaken) = self.commit(&filler(batch_id + 1, false))?;
            }
        }
    }

    pub fn plan(&self, planned: &Planned) -> Result<Logged> {
        self.append(OFFSETS, planned.batch_id, planned)
    }

    pub fn commit(&self, commit: &Commit) -> Result<Logged> {
        self.append(COMMITS, commit.batch_id, commit)
    }

    pub fn mark_published(&self, batch: u64) -> Result<()> {
        self.append(PUBLISHED, batch, &Written { writer: self.attempt.clone() }).map(drop)
    }

    fn append(&self, log: Format, batch: u64, entry: &impl Serialize) -> Result<Logged> {
        let (store, path) = (&*self.checkpoint.store, self.checkpoint.entry(log, batch));
        self.check()?;
        let created = store.create(&path, &log.seal_json(entry)?)?;
        self.check()?;
        // A store that retries may collide with its own write.
        let ours = created || log.read_json::<Written>(store, &path)?.writer == self.attempt;
        Ok(if ours { Logged::Ours } else { Logged::Overtaken })
    }
}
