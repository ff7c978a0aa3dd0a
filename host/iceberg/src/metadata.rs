//! One version of a table's metadata, and the manifests that it leads to.

use std::{
    collections::HashMap,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    str::FromStr,
    sync::Arc,
};

use iceberg::{
    Runtime, TableIdent,
    spec::{
        Manifest, ManifestFile, ManifestList, PartitionField, PrimitiveType, Schema, Snapshot, SnapshotRef,
        SnapshotReference, TableMetadata, Transform, Type,
    },
};
use serde::Deserialize;
use serde_json::Value;
use wasmill_cloud::block_on;
use wasmill_model::{Error, Result, refuse};

use crate::files::{Files, explain};

#[derive(Clone)]
pub(crate) struct Metadata {
    table: iceberg::table::Table,
    files: Files,
    /// Branches and tags, which the library does not list.
    pub refs: Arc<HashMap<String, SnapshotReference>>,
    /// The metadata file. Every commit makes a new one.
    pub file: String,
}

/// The parts that are read whatever the rest holds.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    format_version: u64,
    refs: Option<HashMap<String, SnapshotReference>>,
    properties: Option<HashMap<String, String>>,
}

impl Metadata {
    pub fn parse(json: &[u8], file: String, name: &TableIdent, files: &Files) -> Result<Self> {
        let damaged = |error| Error::data(format!("{file} is not valid table metadata: {error}"));
        let header: Header = serde_json::from_slice(json).map_err(damaged)?;
        if !(1..=3).contains(&header.format_version) {
            refuse!("it has format version {}, and only 1, 2 and 3 are supported", header.format_version);
        }
        if header.properties.is_some_and(|properties| properties.contains_key("encryption.key-id")) {
            refuse!("it is encrypted (`encryption.key-id`), and table encryption is not supported");
        }
        let metadata: TableMetadata = serde_json::from_slice(json).map_err(|error| {
            let whole: Value = serde_json::from_slice(json).unwrap_or_default();
            match unknown_type(&whole["schemas"]) {
                Some(name) => Error::invalid(format!("it uses the type `{name}`, which is not supported")),
                None => damaged(error),
            }
        })?;
        let table = iceberg::table::Table::builder()
            .metadata(metadata)
            .identifier(name.clone())
            .file_io(files.io())
            .runtime(Runtime::new(wasmill_cloud::runtime()))
            .disable_cache()
            .build()
            .map_err(explain)?;
        Ok(Self { table, files: files.clone(), refs: header.refs.unwrap_or_default().into(), file })
    }

    /// The metadata without its history, except for one snapshot. It is small enough to send with every batch.
    pub fn excerpt(&self, snapshot_id: i64) -> Result<Value> {
        let mut json = serde_json::to_value(&**self).map_err(Error::bug)?;
        if let Some(parts) = json.as_object_mut() {
            parts.retain(|name, _| {
                !["current-snapshot-id", "refs", "-log", "statistics"].iter().any(|end| name.ends_with(end))
            });
        }
        if let Some(snapshots) = json.get_mut("snapshots").and_then(Value::as_array_mut) {
            snapshots.retain(|snapshot| snapshot["snapshot-id"] == snapshot_id);
        }
        Ok(json)
    }

    pub fn property<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: &String| {
            value.trim().to_lowercase().parse().map_err(|_| {
                Error::invalid(format!(
                    "the table property `{name}` cannot be `{value}`; correct or unset it"
                ))
            })
        };
        self.properties().get(name).map(parse).transpose()
    }

    /// The current snapshot and those of its ancestors that have not expired, newest first.
    pub fn ancestry(&self) -> impl Iterator<Item = &SnapshotRef> {
        let parent = |child: &&SnapshotRef| self.snapshot_by_id(child.parent_snapshot_id()?);
        // Damaged metadata could make a circle.
        std::iter::successors(self.current_snapshot(), parent).take(self.snapshots().len())
    }

    pub fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let name = snapshot.manifest_list();
        let parse = |bytes: &[u8]| decode(|| ManifestList::parse_with_version(bytes, self.format_version()));
        let list = parse(&self.files.get(name)?)
            .map_err(|error| error.context(format!("the manifest list {name} cannot be read")))?;
        let manifests: Vec<ManifestFile> = list.consume_entries().into_iter().collect();
        // As with a manifest, a list that is cut between blocks looks whole. Some writers' totals
        // drift, so they only tell that there should be something.
        let claimed = |name| snapshot.summary().additional_properties.get(name)?.parse::<u64>().ok();
        let added = manifests.iter().map(|file| file.added_files_count.map(u64::from)).sum::<Option<u64>>();
        if (manifests.is_empty() && claimed("total-data-files") > Some(0))
            || added.is_some_and(|added| Some(added) < claimed("added-data-files"))
        {
            return Err(Error::data(format!(
                "the manifest list {name} cannot be read: it has fewer files than its snapshot counts; restore it from a backup"
            )));
        }
        Ok(manifests)
    }

    /// Its entries have inherited their snapshot ids and sequence numbers.
    pub fn manifest(&self, file: &ManifestFile) -> Result<Manifest> {
        let fields = self.partition_spec_by_id(file.partition_spec_id).map_or(&[][..], |spec| spec.fields());
        fields.iter().try_for_each(|field| check_partition_field(field, self.current_schema()))?;
        let place = || format!("the manifest {} cannot be read", file.manifest_path);
        let manifest = decode(|| block_on(self.table.manifest_reader().read(file)))
            .map_err(|error| error.context(place()))?;
        // Avro has no footer, so a file that is cut between blocks looks whole.
        let counts = [file.added_files_count, file.existing_files_count, file.deleted_files_count];
        match counts.into_iter().map(|count| count.map(u64::from)).sum::<Option<u64>>() {
            Some(listed) if listed > manifest.entries().len() as u64 => {
                Err(Error::data(format!("{}: it has fewer than its {listed} entries", place())))
            }
            _ => Ok(manifest),
        }
    }
}

impl Deref for Metadata {
    type Target = TableMetadata;

    fn deref(&self) -> &TableMetadata {
        self.table.metadata()
    }
}

/// The library takes a UUID among a manifest's partition values for text.
pub(crate) fn check_partition_field(field: &PartitionField, schema: &Schema) -> Result<()> {
    let source = schema.field_by_id(field.source_id).and_then(|source| source.field_type.as_primitive_type());
    if field.transform == Transform::Identity && source == Some(&PrimitiveType::Uuid) {
        refuse!(
            "partitioning by the identity of a UUID, as `{}` does, is not supported; use `bucket`",
            field.name
        );
    }
    Ok(())
}

/// Avro's decoder panics on some damaged files.
fn decode<T>(work: impl FnOnce() -> iceberg::Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| Error::data("it is damaged"))?.map_err(explain)
}

/// A figure of a snapshot's summary, such as `added-records`.
pub(crate) fn figure(snapshot: &Snapshot, name: &str) -> Option<u64> {
    snapshot.summary().additional_properties.get(name)?.parse().ok()
}

/// The library refuses a type that it does not know without saying which.
fn unknown_type(json: &Value) -> Option<&str> {
    match json {
        Value::Array(items) => items.iter().find_map(unknown_type),
        Value::Object(parts) => ["fields", "type", "element", "key", "value"]
            .iter()
            .find_map(|part| unknown_type(parts.get(*part)?)),
        Value::String(name) if !matches!(&**name, "struct" | "list" | "map") => {
            Type::deserialize(json).is_err().then_some(name)
        }
        _ => None,
    }
}
