//! Where a stream stands in a table's history, and which snapshots it has still to read.

use iceberg::spec::{Operation, Snapshot, SnapshotRef};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wasmill_model::{Error, Options, Result, Zone, refuse, time::iso};

use crate::{metadata::Metadata, read::time_option};

pub(crate) const FROM_TIMESTAMP: &str = "stream-from-timestamp";
pub(crate) const SKIP_DELETES: &str = "streaming-skip-delete-snapshots";
pub(crate) const SKIP_OVERWRITES: &str = "streaming-skip-overwrite-snapshots";

/// Spark's offset, with the table's UUID and the snapshot's number of files.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Offset {
    pub version: crate::Version,
    pub table_uuid: Uuid,
    pub snapshot_id: i64,
    /// How many of the snapshot's files have been read.
    pub position: usize,
    pub files: usize,
    /// The files are all that the snapshot holds, not only those that it added.
    pub scan_all_files: bool,
}

/// What a stream takes from one snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Take {
    All,
    Added,
    Nothing,
    /// The snapshot changed rows, and this option would skip it.
    Refuse(&'static str),
}

pub(crate) struct Step {
    pub snapshot: SnapshotRef,
    pub take: Take,
    /// How many of its files have been read.
    pub position: usize,
}

pub(crate) struct Rules {
    from: Option<i64>,
    skips_deletes: bool,
    skips_overwrites: bool,
}

impl Rules {
    pub fn new(options: &Options, zone: Zone) -> Result<Self> {
        Ok(Self {
            from: time_option(options, FROM_TIMESTAMP, zone)?,
            skips_deletes: options.flag(SKIP_DELETES, false)?,
            skips_overwrites: options.flag(SKIP_OVERWRITES, false)?,
        })
    }

    /// What lies beyond an offset, oldest first.
    pub fn steps(&self, table: &Metadata, offset: Option<Offset>) -> Result<Vec<Step>> {
        let is_ahead = |snapshot: &&SnapshotRef| match offset {
            Some(offset) => snapshot.snapshot_id() != offset.snapshot_id,
            None => self.from.is_none_or(|from| snapshot.timestamp_ms() >= from),
        };
        let step = |snapshot: &SnapshotRef| Step {
            snapshot: snapshot.clone(),
            take: self.take(snapshot),
            position: 0,
        };
        let mut steps: Vec<Step> = table.ancestry().take_while(is_ahead).map(step).collect();
        let behind = table.ancestry().nth(steps.len());
        let oldest = steps.last().map(|step| step.snapshot.clone());
        match (offset, behind, oldest) {
            (Some(Offset { position, files, scan_all_files, .. }), Some(snapshot), _) if position < files => {
                let take = if scan_all_files { Take::All } else { Take::Added };
                steps.push(Step { snapshot: snapshot.clone(), take, position });
            }
            (_, Some(_), _) | (None, None, None) => {}
            (Some(offset), None, oldest) => check_continues(table, offset, oldest.as_deref())?,
            (None, None, Some(oldest)) => match self.from {
                Some(from) => check_reaches(from, &oldest)?,
                // It also holds the rows of the snapshots that have expired.
                None => steps.iter_mut().last().into_iter().for_each(|step| step.take = Take::All),
            },
        }
        steps.reverse();
        Ok(steps)
    }

    fn take(&self, snapshot: &Snapshot) -> Take {
        match snapshot.summary().operation {
            Operation::Append => Take::Added,
            Operation::Delete if !self.skips_deletes => Take::Refuse(SKIP_DELETES),
            Operation::Overwrite if !self.skips_overwrites => Take::Refuse(SKIP_OVERWRITES),
            Operation::Replace | Operation::Delete | Operation::Overwrite => Take::Nothing,
        }
    }
}

/// The offset's snapshot is not an ancestor. That is harmless only if it was read whole, and has just expired.
fn check_continues(table: &Metadata, offset: Offset, oldest: Option<&Snapshot>) -> Result<()> {
    let id = offset.snapshot_id;
    if offset.position == offset.files && oldest.and_then(Snapshot::parent_snapshot_id) == Some(id) {
        return Ok(());
    }
    Err(Error::data(match table.snapshot_by_id(id) {
        Some(_) => format!(
            "it has been rolled back or replaced, so snapshot {id}, which the query read last, is no longer in \
             its history; use a new checkpoint location"
        ),
        None => format!(
            "snapshot {id}, which the query read last, has expired, so rows may have been missed; use a new \
             checkpoint location, and keep snapshots for longer than a reader may be stopped"
        ),
    }))
}

fn check_reaches(from: i64, oldest: &Snapshot) -> Result<()> {
    // Some writers forget a parent when it expires.
    let is_first = oldest.parent_snapshot_id().is_none() && oldest.sequence_number() <= 1;
    if !is_first && oldest.timestamp_ms() > from {
        refuse!(
            "its snapshots before {} have expired, and `{FROM_TIMESTAMP}` is earlier; give that time or a later \
             one, or remove the option to read the whole table",
            iso(oldest.timestamp_ms().saturating_mul(1000))
        );
    }
    Ok(())
}
