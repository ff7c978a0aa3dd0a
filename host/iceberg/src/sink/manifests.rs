//! Writing manifests: for new files, for the files that an overwrite removes, and to merge small ones.

use std::collections::BTreeMap;

use iceberg::{
    io::OutputFile,
    spec::{
        DataFile, FieldSummary, FormatVersion, Manifest, ManifestContentType, ManifestFile, ManifestWriter,
        ManifestWriterBuilder, PartitionSpec, SchemaRef, UNASSIGNED_SEQUENCE_NUMBER,
    },
};
use serde::{Deserialize, Serialize};
use wasmill_cloud::block_on;
use wasmill_model::Result;

use super::{
    commit::Attempt,
    layout::{Layout, Owner},
};
use crate::{avro, files::explain, metadata::Metadata};

const DEFAULT_MERGE_COUNT: usize = 100;
const DEFAULT_MANIFEST_BYTES: i64 = 8 << 20;

/// A manifest of new files that waits for its snapshot.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Staged {
    path: String,
    length: i64,
    pub spec_id: i32,
    partitions: Option<Vec<FieldSummary>>,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl Tally {
    fn of(file: &DataFile) -> Self {
        Self { files: 1, rows: file.record_count(), bytes: file.file_size_in_bytes() }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            files: self.files + other.files,
            rows: self.rows + other.rows,
            bytes: self.bytes + other.bytes,
        }
    }
}

impl Staged {
    pub fn in_snapshot(&self, snapshot_id: i64) -> ManifestFile {
        ManifestFile {
            manifest_path: self.path.clone(),
            manifest_length: self.length,
            partition_spec_id: self.spec_id,
            content: ManifestContentType::Data,
            sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            min_sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            added_snapshot_id: snapshot_id,
            added_files_count: Some(self.tally.files as u32),
            existing_files_count: Some(0),
            deleted_files_count: Some(0),
            added_rows_count: Some(self.tally.rows),
            existing_rows_count: Some(0),
            deleted_rows_count: Some(0),
            partitions: self.partitions.clone(),
            key_metadata: None,
            first_row_id: None,
        }
    }
}

fn writer(
    output: OutputFile,
    snapshot_id: i64,
    (schema, spec): (&SchemaRef, &PartitionSpec),
    (version, content): (FormatVersion, ManifestContentType),
) -> Result<ManifestWriter> {
    let builder =
        ManifestWriterBuilder::new(output, Some(snapshot_id), schema.clone(), avro::writable(spec)?);
    Ok(match (version, content) {
        (FormatVersion::V1, _) => builder.build_v1(),
        (FormatVersion::V2, ManifestContentType::Data) => builder.build_v2_data(),
        (FormatVersion::V2, ManifestContentType::Deletes) => builder.build_v2_deletes(),
        (FormatVersion::V3, ManifestContentType::Data) => builder.build_v3_data(),
        (FormatVersion::V3, ManifestContentType::Deletes) => builder.build_v3_deletes(),
    })
}

/// Its entries inherit their sequence number, so it serves whichever attempt to commit succeeds.
pub(super) fn stage(output: OutputFile, layout: &Layout, batch: u64, files: Vec<DataFile>) -> Result<Staged> {
    let kind = (layout.version, ManifestContentType::Data);
    let mut writer = writer(output, layout.owner.snapshot_id(batch), (&layout.schema, &layout.spec), kind)?;
    let tally = files.iter().map(Tally::of).fold(Tally::default(), Tally::plus);
    files
        .into_iter()
        .try_for_each(|file| writer.add_file(file, UNASSIGNED_SEQUENCE_NUMBER))
        .map_err(explain)?;
    let ManifestFile { manifest_path, manifest_length, partition_spec_id, partitions, .. } =
        block_on(writer.write_manifest_file()).map_err(explain)?;
    Ok(Staged { path: manifest_path, length: manifest_length, spec_id: partition_spec_id, partitions, tally })
}

/// One manifest with the live entries of others, which share their schema and partitioning.
fn rewrite(
    table: &Metadata,
    attempt: &mut Attempt,
    sources: &[(ManifestFile, Manifest)],
    removes: bool,
) -> Result<ManifestFile> {
    let (file, header) = (&sources[0].0, sources[0].1.metadata());
    let spec = header.partition_spec.clone().with_spec_id(file.partition_spec_id);
    let kind = (table.format_version(), file.content);
    let mut writer = writer(attempt.output(), attempt.snapshot_id, (&header.schema, &spec), kind)?;
    for entry in sources.iter().flat_map(|(_, manifest)| manifest.entries()).filter(|entry| entry.is_alive())
    {
        let (data_file, sequence) = (entry.data_file.clone(), entry.sequence_number.unwrap_or(0));
        let file_sequence = entry.file_sequence_number.or(Some(sequence));
        let added_by = entry.snapshot_id.unwrap_or(file.added_snapshot_id);
        let written = match removes {
            true => writer.add_delete_file(data_file, sequence, file_sequence),
            false => writer.add_existing_file(data_file, added_by, sequence, file_sequence),
        };
        written.map_err(explain)?;
    }
    block_on(writer.write_manifest_file()).map_err(explain)
}

/// Manifests that record the removal of every file, which is how expiry later finds them, and the data files' tally.
pub(super) fn remove_all(
    table: &Metadata,
    attempt: &mut Attempt,
    manifests: Vec<ManifestFile>,
) -> Result<(Vec<ManifestFile>, Tally)> {
    let (mut removals, mut tally) = (Vec::new(), Tally::default());
    for file in manifests {
        let manifest = table.manifest(&file)?;
        if file.content == ManifestContentType::Data {
            let live = manifest.entries().iter().filter(|entry| entry.is_alive());
            tally = live.map(|entry| Tally::of(&entry.data_file)).fold(tally, Tally::plus);
        }
        removals.push(rewrite(table, attempt, &[(file, manifest)], true)?);
    }
    Ok((removals, tally))
}

/// Merges the owner's manifests once there are enough of like size, so that an entry is rewritten only a few
/// times however long the stream runs. Other writers' manifests may hold what we would lose, and are left alone.
pub(super) fn merge(
    table: &Metadata,
    attempt: &mut Attempt,
    owner: Owner,
    manifests: Vec<ManifestFile>,
) -> Result<Vec<ManifestFile>> {
    if table.property("commit.manifest-merge.enabled")? == Some(false) {
        return Ok(manifests);
    }
    let count = table.property("commit.manifest.min-count-to-merge")?.unwrap_or(DEFAULT_MERGE_COUNT).max(2);
    let target = table.property("commit.manifest.target-size-bytes")?.unwrap_or(DEFAULT_MANIFEST_BYTES);
    let tier = |file: &ManifestFile| {
        let entries = file.added_files_count? as usize + file.existing_files_count? as usize;
        let is_small = file.content == ManifestContentType::Data && file.manifest_length <= target / 2;
        (is_small && owner.wrote(&file.manifest_path))
            .then(|| (file.partition_spec_id, entries.max(1).ilog(count)))
    };
    let mut sizes: BTreeMap<_, usize> = BTreeMap::new();
    manifests.iter().filter_map(tier).for_each(|tier| *sizes.entry(tier).or_default() += 1);
    let (due, mut kept): (Vec<_>, Vec<_>) =
        manifests.into_iter().partition(|file| tier(file).is_some_and(|tier| sizes[&tier] >= count));
    let mut bins: BTreeMap<_, Vec<(ManifestFile, Manifest)>> = BTreeMap::new();
    let mut close = |mut bin: Vec<(ManifestFile, Manifest)>| {
        kept.push(if bin.len() == 1 { bin.remove(0).0 } else { rewrite(table, attempt, &bin, false)? });
        Ok(())
    };
    for file in due {
        let manifest = table.manifest(&file)?;
        let bin = bins.entry((file.partition_spec_id, manifest.metadata().schema_id)).or_default();
        if bin.iter().map(|(file, _)| file.manifest_length).sum::<i64>() + file.manifest_length > target {
            close(std::mem::take(bin))?;
        }
        bin.push((file, manifest));
    }
    bins.into_values().try_for_each(close).map(|()| kept)
}
