//! From a snapshot's manifests to the files to read, each with the deletes that apply to it.

use std::collections::HashMap;

use iceberg::spec::{
    DataContentType, DataFile, DataFileFormat, ManifestContentType, ManifestEntry, ManifestFile,
    ManifestStatus, NestedFieldRef, PartitionSpec, PrimitiveLiteral, Snapshot, Transform,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wasmill_model::{Error, Result, refuse};

use super::{
    deletes::{Delete, Kind, PATH_ID},
    explain_missing,
};
use crate::{metadata::Metadata, types::Constant};

pub(super) const NAME_MAPPING: &str = "schema.name-mapping.default";

/// It is stored in the offset log, so that a batch is read again the same whatever the table has become.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    pub(super) table_uuid: Uuid,
    /// The field ids of files that were imported, and so have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) name_mapping: Option<String>,
    pub(super) files: Vec<Task>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// By field id, partition values that the file may not hold itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) constants: Vec<(i32, Constant)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) deletes: Vec<Delete>,
}

impl Plan {
    pub fn new(table: &Metadata, files: Vec<Task>) -> Self {
        Self { table_uuid: table.uuid(), name_mapping: table.properties().get(NAME_MAPPING).cloned(), files }
    }
}

/// The files that a snapshot added, always in the same order.
pub(crate) fn added_files(table: &Metadata, snapshot: &Snapshot) -> Result<Vec<Task>> {
    let id = snapshot.snapshot_id();
    let mut manifests = table.manifests(snapshot).map_err(explain_missing)?;
    manifests.retain(|file| {
        file.content == ManifestContentType::Data && file.added_snapshot_id == id && file.has_added_files()
    });
    let mut tasks = Vec::new();
    each_entry(table, &manifests, |entry, spec| {
        if entry.status == ManifestStatus::Added && entry.snapshot_id == Some(id) {
            tasks.push(task(&entry.data_file, spec)?);
        }
        Ok(())
    })?;
    Ok(tasks)
}

/// All of a snapshot's rows, always in the same order.
pub(crate) fn live_files(table: &Metadata, snapshot: &Snapshot) -> Result<Vec<Task>> {
    let manifests = table.manifests(snapshot).map_err(explain_missing)?.into_iter();
    let (data, deletes): (Vec<_>, Vec<_>) =
        manifests.partition(|file| file.content == ManifestContentType::Data);
    let mut index: HashMap<Scope, Vec<(i64, Delete)>> = HashMap::new();
    each_entry(table, &deletes, |entry, spec| {
        let (scope, delete) = delete(table, &entry.data_file, spec)?;
        index.entry(scope).or_default().push((entry.sequence_number.unwrap_or(0), delete));
        Ok(())
    })?;
    let mut tasks = Vec::new();
    each_entry(table, &data, |entry, spec| {
        let (mut task, written) = (task(&entry.data_file, spec)?, entry.sequence_number.unwrap_or(0));
        let scopes = [Scope::Table, partition(&entry.data_file, spec)?, Scope::File(task.path.clone())];
        for (deleted, delete) in scopes.iter().filter_map(|scope| index.get(scope)).flatten() {
            // An upsert commits a key's delete together with its new row.
            if *deleted > written || (*deleted == written && !matches!(delete.kind, Kind::Keys(_))) {
                task.deletes.push(delete.clone());
            }
        }
        tasks.push(task);
        Ok(())
    })?;
    Ok(tasks)
}

/// Visits the entries that are not marked as deleted.
fn each_entry(
    table: &Metadata,
    manifests: &[ManifestFile],
    mut visit: impl FnMut(&ManifestEntry, &PartitionSpec) -> Result<()>,
) -> Result<()> {
    for file in manifests {
        let manifest = table.manifest(file).map_err(explain_missing)?;
        let spec = manifest.metadata().partition_spec.clone().with_spec_id(file.partition_spec_id);
        manifest
            .entries()
            .iter()
            .filter(|entry| entry.is_alive())
            .try_for_each(|entry| visit(entry, &spec))?;
    }
    Ok(())
}

fn task(file: &DataFile, spec: &PartitionSpec) -> Result<Task> {
    check_format(file)?;
    let mut constants = Vec::new();
    for (field, value) in spec.fields().iter().zip(file.partition().iter()) {
        let id = field.source_id;
        let is_in_file = file.column_sizes().contains_key(&id) || file.value_counts().contains_key(&id);
        if field.transform == Transform::Identity && !is_in_file {
            constants.extend(value.map(Constant::new).transpose()?.map(|value| (id, value)));
        }
    }
    let (path, size, rows) = (file.file_path().into(), file.file_size_in_bytes(), file.record_count());
    Ok(Task { path, size, rows, constants, deletes: Vec::new() })
}

/// The data files to which a delete file can apply.
#[derive(PartialEq, Eq, Hash)]
enum Scope {
    Table,
    Partition(i32, Vec<Option<Constant>>),
    File(String),
}

fn partition(file: &DataFile, spec: &PartitionSpec) -> Result<Scope> {
    let values = file.partition().iter().map(|value| value.map(Constant::new).transpose());
    Ok(Scope::Partition(spec.spec_id(), values.collect::<Result<_>>()?))
}

fn delete(table: &Metadata, file: &DataFile, spec: &PartitionSpec) -> Result<(Scope, Delete)> {
    let path = file.file_path();
    let incomplete = || Error::data(format!("the manifest's entry for the delete file {path} is incomplete"));
    let (scope, kind) = if file.content_type() == DataContentType::EqualityDeletes {
        check_format(file)?;
        let ids = file.equality_ids().filter(|ids| !ids.is_empty()).ok_or_else(incomplete)?;
        let keys = ids.into_iter().map(|id| key_column(table, id)).collect::<Result<_>>();
        let scope = if spec.is_unpartitioned() { Scope::Table } else { partition(file, spec)? };
        (scope, Kind::Keys(keys.map_err(|error| error.context(path))?))
    } else if file.file_format() == DataFileFormat::Puffin {
        let place = file.content_offset().zip(file.content_size_in_bytes()).ok_or_else(incomplete)?;
        let scope = Scope::File(file.referenced_data_file().ok_or_else(incomplete)?);
        (scope, Kind::Vector { offset: place.0 as u64, length: place.1 as u64 })
    } else {
        check_format(file)?;
        (
            only_target(file).map_or_else(|| partition(file, spec), |path| Ok(Scope::File(path)))?,
            Kind::Positions,
        )
    };
    Ok((scope, Delete { path: path.into(), size: file.file_size_in_bytes(), kind }))
}

/// The one data file that a file of positions is about, if its entry tells.
fn only_target(file: &DataFile) -> Option<String> {
    file.referenced_data_file().or_else(|| {
        let (low, high) = (file.lower_bounds().get(&PATH_ID)?, file.upper_bounds().get(&PATH_ID)?);
        match low.literal() {
            PrimitiveLiteral::String(path) if low == high => Some(path.clone()),
            _ => None,
        }
    })
}

/// A delete still applies after its column has been dropped, so old schemas are searched too.
fn key_column(table: &Metadata, id: i32) -> Result<NestedFieldRef> {
    let definitions =
        table.schemas_iter().filter_map(|schema| Some((schema, schema.as_struct().field_by_id(id)?)));
    match definitions.max_by_key(|(schema, _)| schema.schema_id()) {
        Some((_, field)) => Ok(field.clone()),
        None => refuse!(
            "equality deletes on a nested field (id {id}) are not supported; compact the table's data files"
        ),
    }
}

fn check_format(file: &DataFile) -> Result<()> {
    let (path, format) = (file.file_path(), file.file_format());
    if file.key_metadata().is_some() {
        refuse!("{path} is encrypted, and table encryption is not supported");
    }
    if format != DataFileFormat::Parquet {
        refuse!("{path} is in the format {format}, and only Parquet is supported; rewrite the data files");
    }
    Ok(())
}
