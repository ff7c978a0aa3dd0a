//! Publishing a batch: one snapshot, and the property that says it is there, in one change to the table.
//!
//! The change demands that the main branch has not moved since the property was read. So of two drivers that
//! publish one batch, one succeeds and the other, on looking again, finds the batch done. Any failure is
//! settled in that way too, because a commit whose answer was lost may have been made.

use std::{
    collections::HashMap,
    sync::{Arc, Once},
    time::Duration,
};

use iceberg::{
    TableRequirement, TableUpdate,
    io::OutputFile,
    spec::{
        FormatVersion, MAIN_BRANCH, ManifestFile, ManifestListWriter, Operation, Snapshot, SnapshotRef,
        SnapshotReference, SnapshotRetention, Summary,
    },
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wasmill_cloud::block_on;
use wasmill_connectors::RunContext;
use wasmill_model::{
    Result,
    query::SinkSpec,
    refuse,
    time::{Clock, SystemClock},
};

use super::{
    expire,
    layout::Owner,
    manifests::{self, Staged, Tally},
};
use crate::{
    catalog::{Catalog, Change},
    files::{Files, explain},
    metadata::{Metadata, figure},
};

/// Attempts in all, and of those the ones that may fail although no other writer came first.
const MAX_ATTEMPTS: usize = 50;
const MAX_OUTAGES: u32 = 4;
/// Every commit rewrites the list of snapshots, which from about here on takes noticeable time.
const MANY_SNAPSHOTS: usize = 5000;

/// A committed batch that may not be in the table yet.
#[derive(Serialize, Deserialize)]
pub(super) struct Pending {
    pub batch: u64,
    pub replaces: bool,
    pub manifests: Vec<Staged>,
}

pub(super) struct Committer {
    pub catalog: Arc<Catalog>,
    pub table_uuid: Uuid,
    pub owner: Owner,
    pub epoch: u64,
    /// The table property that holds the last batch's id. Unlike a snapshot, it does not expire.
    marker: String,
    summary: HashMap<String, String>,
    retain: Option<usize>,
    warn: Arc<dyn Fn(String) + Send + Sync>,
    warned: Once,
}

/// One try at committing a batch, with the files that are of use only if it succeeds.
pub(super) struct Attempt {
    pub snapshot_id: i64,
    id: Uuid,
    /// What its files' names start with.
    stem: String,
    store: Files,
    written: Vec<String>,
    /// Oldest first.
    expires: Vec<SnapshotRef>,
}

impl Attempt {
    pub fn output(&mut self) -> OutputFile {
        let name = format!("{}-{}.avro", self.stem, self.written.len());
        self.written.push(name.clone());
        self.store.output(&name)
    }

    /// The id in the name of one of an attempt's files.
    pub fn id_in(name: &str) -> Option<Uuid> {
        name.rsplit('/').next()?.split_once("-commit-")?.1.split('-').next()?.parse().ok()
    }
}

impl Committer {
    pub fn new(
        catalog: Arc<Catalog>,
        table_uuid: Uuid,
        sink: &str,
        spec: &SinkSpec,
        run: &RunContext,
    ) -> Result<Self> {
        let given = spec.options.iter().filter_map(|(option, value)| {
            Some((
                crate::strip_prefix(option, "snapshot-property.").filter(|name| *name != "operation")?,
                value,
            ))
        });
        let own = [("engine-name", "wasmill"), ("wasmill.query-id", &run.query_id), ("wasmill.sink", sink)];
        Ok(Self {
            catalog,
            table_uuid,
            owner: Owner::new(&run.query_id, sink),
            epoch: run.epoch,
            marker: format!("wasmill.batch-id.{}.{sink}", run.query_id),
            summary: given.chain(own).map(|(name, value)| (name.into(), value.into())).collect(),
            retain: spec.options.positive("snapshotsToRetain")?.map(|count| count as usize),
            warn: run.warn.clone(),
            warned: Once::new(),
        })
    }

    /// The last batch that the table has from this sink.
    pub fn published(&self, table: &Metadata) -> Result<Option<u64>> {
        table.property(&self.marker)
    }

    pub fn publish(&self, pending: &Pending) -> Result<()> {
        let (snapshot_id, mut attempts, mut outages) = (self.owner.snapshot_id(pending.batch), Vec::new(), 0);
        let mut table = self.catalog.reload(self.table_uuid)?;
        // The snapshot tells too, should someone have removed the property.
        let is_done = |table: &Metadata| -> Result<bool> {
            Ok(self.published(table)? >= Some(pending.batch) || table.snapshot_by_id(snapshot_id).is_some())
        };
        while !is_done(&table)? {
            let mut attempt = self.attempt(&table, pending.batch)?;
            let outcome = match self.prepare(&table, pending, &mut attempt) {
                Ok(Some(change)) => self.catalog.commit(&table, change),
                Ok(None) => break,
                // Another writer may just have expired what this builds on.
                Err(error) if error.is_missing() => Err(error),
                Err(error) => return Err(error),
            };
            attempts.push(attempt);
            let error = match outcome {
                Ok(committed) => return self.tidy(&committed, snapshot_id, attempts),
                Err(error) => error,
            };
            let longest = Duration::from_millis(10 << attempts.len().min(7));
            std::thread::sleep(longest.mul_f64(rand::random()));
            let base = std::mem::replace(&mut table, self.catalog.reload(self.table_uuid)?);
            if table.file == base.file {
                outages += if error.is_outage() { 1 } else { MAX_OUTAGES };
            }
            if !is_done(&table)? && (outages >= MAX_OUTAGES || attempts.len() >= MAX_ATTEMPTS) {
                return Err(error.context(format!("batch {} could not be committed", pending.batch)));
            }
        }
        self.tidy(&table, snapshot_id, attempts)
    }

    /// Only the table can say which attempt won: even a refusal may answer a request that a proxy sent twice.
    fn tidy(&self, table: &Metadata, snapshot_id: i64, attempts: Vec<Attempt>) -> Result<()> {
        let Some(snapshot) = table.snapshot_by_id(snapshot_id) else { return Ok(()) };
        let winner = Attempt::id_in(snapshot.manifest_list());
        attempts.into_iter().try_for_each(|attempt| match winner == Some(attempt.id) {
            true => expire::remove_files(table, &self.catalog.files, self.owner, &attempt.expires),
            false => self.catalog.files.remove(attempt.written),
        })
    }

    fn attempt(&self, table: &Metadata, batch: u64) -> Result<Attempt> {
        let (id, [_, folder]) = (Uuid::new_v4(), self.owner.folders(table)?);
        Ok(Attempt {
            snapshot_id: self.owner.snapshot_id(batch),
            id,
            stem: format!("{folder}/{}/{batch:08}-commit-{}", self.epoch, id.simple()),
            store: self.catalog.files.clone(),
            written: Vec::new(),
            expires: self.expiring(table)?,
        })
    }

    /// `None` if the batch would change nothing.
    fn prepare(&self, table: &Metadata, pending: &Pending, attempt: &mut Attempt) -> Result<Option<Change>> {
        let parent = table.current_snapshot();
        let mut old = parent.map(|parent| table.manifests(parent)).transpose()?.unwrap_or_default();
        old.retain(|file| file.has_added_files() || file.has_existing_files());
        if old.is_empty() && pending.manifests.is_empty() {
            return Ok(None);
        }
        if let Some(Staged { spec_id, .. }) =
            pending.manifests.iter().find(|staged| table.partition_spec_by_id(staged.spec_id).is_none())
        {
            refuse!("partition spec {spec_id} was removed while batch {} was written for it", pending.batch);
        }
        let (old, removed) = match pending.replaces {
            true => manifests::remove_all(table, attempt, old)?,
            false => (manifests::merge(table, attempt, self.owner, old)?, Tally::default()),
        };
        let new = pending.manifests.iter().map(|staged| staged.in_snapshot(attempt.snapshot_id));
        let manifests = new.chain(old).collect();
        let snapshot = snapshot(table, attempt, manifests, self.summary(parent, pending, removed))?;
        let retention = table.refs.get(MAIN_BRANCH).map(|main| main.retention.clone());
        let retention = retention.unwrap_or(SnapshotRetention::branch(None, None, None));
        let mut updates = vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference: SnapshotReference::new(attempt.snapshot_id, retention),
            },
            TableUpdate::SetProperties { updates: [(self.marker.clone(), pending.batch.to_string())].into() },
        ];
        updates.extend(expire::updates(table, &attempt.expires));
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: self.table_uuid },
            TableRequirement::RefSnapshotIdMatch {
                r#ref: MAIN_BRANCH.into(),
                snapshot_id: table.current_snapshot_id(),
            },
        ];
        Ok(Some(Change { id: attempt.id, requirements, updates }))
    }

    fn expiring(&self, table: &Metadata) -> Result<Vec<SnapshotRef>> {
        let count = table.snapshots().len();
        let (expired, warning) = match self.retain {
            Some(retain) => expire::choose(table, retain)?,
            None => {
                (Vec::new(), (count >= MANY_SNAPSHOTS).then_some("expire some, or set `snapshotsToRetain`"))
            }
        };
        if let Some(warning) = warning {
            let warning = format!("Iceberg table `{}` has {count} snapshots; {warning}", self.catalog);
            self.warned.call_once(|| (self.warn)(warning));
        }
        Ok(expired)
    }

    fn summary(&self, parent: Option<&SnapshotRef>, pending: &Pending, removed: Tally) -> Summary {
        let added = pending.manifests.iter().map(|staged| staged.tally).fold(Tally::default(), Tally::plus);
        let mut figures = vec![
            ("wasmill.batch-id", pending.batch),
            ("added-data-files", added.files),
            ("added-records", added.rows),
            ("added-files-size", added.bytes),
        ];
        if pending.replaces {
            let names = ["deleted-data-files", "deleted-records", "removed-files-size"];
            figures.extend(names.into_iter().zip([removed.files, removed.rows, removed.bytes]));
        }
        let totals = [
            ("total-data-files", added.files),
            ("total-records", added.rows),
            ("total-files-size", added.bytes),
            ("total-delete-files", 0),
            ("total-position-deletes", 0),
            ("total-equality-deletes", 0),
        ];
        for (name, added) in totals {
            let before = parent.filter(|_| !pending.replaces).map_or(Some(0), |parent| figure(parent, name));
            figures.extend(before.map(|before| (name, before.saturating_add(added))));
        }
        let mut properties = self.summary.clone();
        properties.extend(figures.into_iter().map(|(name, figure)| (name.into(), figure.to_string())));
        let operation = if pending.replaces { Operation::Overwrite } else { Operation::Append };
        Summary { operation, additional_properties: properties }
    }
}

/// Writes the manifest list.
fn snapshot(
    table: &Metadata,
    attempt: &mut Attempt,
    manifests: Vec<ManifestFile>,
    summary: Summary,
) -> Result<Snapshot> {
    let (id, parent, sequence) =
        (attempt.snapshot_id, table.current_snapshot_id(), table.next_sequence_number());
    let (output, first_row) = (attempt.output(), table.next_row_id());
    let next_row = block_on(async {
        let file = output.writer().await?;
        let mut list = match table.format_version() {
            FormatVersion::V1 => ManifestListWriter::v1(file, id, parent),
            FormatVersion::V2 => ManifestListWriter::v2(file, id, parent, sequence),
            FormatVersion::V3 => ManifestListWriter::v3(file, id, parent, sequence, Some(first_row)),
        };
        list.add_manifests(manifests.into_iter())?;
        let next_row = list.next_row_id();
        list.close().await.map(|_| next_row)
    });
    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(parent)
        .with_sequence_number(sequence)
        // Catalogs compare it with their own clock, and time travel needs it to rise.
        .with_timestamp_ms((SystemClock.now() / 1000).max(table.last_updated_ms().saturating_add(1)))
        .with_manifest_list(output.location())
        .with_summary(summary)
        .with_schema_id(table.current_schema_id());
    Ok(match next_row.map_err(explain)? {
        Some(next_row) => snapshot.with_row_range(first_row, next_row - first_row).build(),
        None => snapshot.build(),
    })
}
