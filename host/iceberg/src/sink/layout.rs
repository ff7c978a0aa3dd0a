//! Where a sink's files go, and how they are written.
//!
//! Each run has a folder of its own under the table's `data` and `metadata`, and each name starts with its
//! batch's id. So abandoned files are found without listing the table. No folder is named after a partition:
//! readers learn partitions from the manifests.

use std::{collections::BTreeSet, fmt, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use iceberg::spec::{self, FormatVersion, PartitionSpec, TableMetadata, Type};
use parquet::{basic::Compression, file::properties::WriterProperties};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use wasmill_model::{ErrorKind, Options, Result, refuse};

use super::{fit::fit, partition::Partitioner};
use crate::files::explain;

const DEFAULT_FILE_BYTES: u64 = 512 << 20;
const DEFAULT_ROW_GROUP_BYTES: u64 = 128 << 20;

/// One sink of one query.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Owner(u64);

impl Owner {
    pub fn new(query_id: &str, sink: &str) -> Self {
        Self(XxHash3_64::oneshot(format!("{query_id}/{sink}").as_bytes()))
    }

    /// Known before the commit, so that writers can put it in their manifests.
    pub fn snapshot_id(self, batch: u64) -> i64 {
        (XxHash3_64::oneshot_with_seed(self.0, &batch.to_le_bytes()) >> 1) as i64
    }

    pub fn wrote(self, file: &str) -> bool {
        file.contains(&format!("/{self}/"))
    }

    /// The folders that hold its runs' folders: for data files, and for manifests.
    pub fn folders(self, table: &TableMetadata) -> Result<[String; 2]> {
        let data = table.properties().get("write.data.path").cloned();
        let data = data.unwrap_or_else(|| format!("{}/data", table.location().trim_end_matches('/')));
        let folders = [data, table.metadata_location().map_err(explain)?];
        Ok(folders.map(|folder| format!("{}/{self}", folder.trim_end_matches('/'))))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wasmill-{:016x}", self.0)
    }
}

/// All that a writer needs to know of the table. It is the handover to workers.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub owner: Owner,
    pub version: FormatVersion,
    pub schema: spec::SchemaRef,
    pub spec: Arc<PartitionSpec>,
    pub data_folder: String,
    pub manifest_folder: String,
    pub file_bytes: u64,
    row_group_bytes: u64,
    codec: Codec,
    /// The fields whose counts, and whose bounds, go into the manifests.
    pub counted: BTreeSet<i32>,
    pub bounded: BTreeSet<i32>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Codec {
    Zstd,
    Snappy,
    Gzip,
    Lz4,
    Brotli,
    Uncompressed,
}

impl Layout {
    pub fn new(table: &TableMetadata, options: &Options, owner: Owner, epoch: u64) -> Result<Self> {
        let properties: Options =
            table.properties().iter().filter(|(name, _)| name.starts_with("write.")).collect();
        let of_table = |error: wasmill_model::Error| error.context("the table's properties");
        if let Some(format) =
            properties.get("write.format.default").filter(|it| !it.eq_ignore_ascii_case("parquet"))
        {
            refuse!(
                "its `write.format.default` is `{format}`, and only Parquet can be written; change the property"
            );
        }
        let codecs = [
            ("zstd", Codec::Zstd),
            ("snappy", Codec::Snappy),
            ("gzip", Codec::Gzip),
            ("lz4", Codec::Lz4),
            ("brotli", Codec::Brotli),
            ("uncompressed", Codec::Uncompressed),
        ];
        let own_codec = properties.choice("write.parquet.compression-codec", &codecs).map_err(of_table)?;
        let own_size = properties.bytes("write.target-file-size-bytes").map_err(of_table)?;
        let row_group_bytes = properties.bytes("write.parquet.row-group-size-bytes").map_err(of_table)?;
        let schema = table.current_schema().clone();
        let fields_unless = |modes: &[&str]| {
            let is_wanted = |id: &i32| {
                let own = properties
                    .get(&format!("write.metadata.metrics.column.{}", schema.name_by_field_id(*id)?));
                let mode = own.or(properties.get("write.metadata.metrics.default")).unwrap_or_default();
                (!modes.iter().any(|known| known.eq_ignore_ascii_case(mode))).then_some(*id)
            };
            let leaves = schema
                .field_id_to_fields()
                .values()
                .filter(|field| matches!(*field.field_type, Type::Primitive(_)));
            leaves.filter_map(|field| is_wanted(&field.id)).collect()
        };
        let [data_folder, manifest_folder] = owner.folders(table)?.map(|folder| format!("{folder}/{epoch}"));
        Ok(Self {
            owner,
            version: table.format_version(),
            spec: table.default_partition_spec().clone(),
            data_folder,
            manifest_folder,
            file_bytes: options.bytes("target-file-size-bytes")?.or(own_size).unwrap_or(DEFAULT_FILE_BYTES),
            row_group_bytes: row_group_bytes.unwrap_or(DEFAULT_ROW_GROUP_BYTES),
            codec: options.choice("compression-codec", &codecs)?.or(own_codec).unwrap_or(Codec::Zstd),
            counted: fields_unless(&["none"]),
            bounded: fields_unless(&["none", "counts"]),
            schema,
        })
    }
}

/// A layout that the query's columns are known to fit.
pub(super) struct Plan {
    pub layout: Layout,
    pub input: SchemaRef,
    pub partitioner: Partitioner,
    pub parquet: WriterProperties,
}

impl Plan {
    pub fn new(layout: Layout, input: SchemaRef) -> Result<Self> {
        fit(&RecordBatch::new_empty(input.clone()), &input, &layout.schema)
            .map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        let compression = match layout.codec {
            Codec::Zstd => Compression::ZSTD(Default::default()),
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            // Readers disagree about the framing of Parquet's older LZ4.
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Brotli => Compression::BROTLI(Default::default()),
            Codec::Uncompressed => Compression::UNCOMPRESSED,
        };
        let parquet = WriterProperties::builder()
            .set_compression(compression)
            .set_max_row_group_bytes(Some(layout.row_group_bytes as usize))
            .build();
        Ok(Self { partitioner: Partitioner::new(&layout.spec, &layout.schema)?, layout, input, parquet })
    }
}
