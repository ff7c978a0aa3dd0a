//! A data file's entry in a manifest, with the counts and bounds by which readers skip files.

use std::collections::HashMap;

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{DataType, Fields, Float32Type, Float64Type},
};
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Struct,
};
use parquet::{
    arrow::PARQUET_FIELD_ID_META_KEY,
    basic::Type,
    file::metadata::{ColumnChunkMetaData, ParquetMetaData},
};
use wasmill_model::{Error, Result};

use super::layout::Layout;

pub(super) type Counts = HashMap<i32, u64>;

/// Parquet's bounds leave NaN out, so a reader trusts them only with this count. Lists and maps have no bounds.
pub(super) fn count_nans(fields: &Fields, columns: &[ArrayRef], counts: &mut Counts) {
    for (field, column) in fields.iter().zip(columns) {
        let nans = match column.data_type() {
            DataType::Float32 => {
                column.as_primitive::<Float32Type>().iter().flatten().filter(|x| x.is_nan()).count()
            }
            DataType::Float64 => {
                column.as_primitive::<Float64Type>().iter().flatten().filter(|x| x.is_nan()).count()
            }
            DataType::Struct(inner) => {
                count_nans(inner, column.as_struct().columns(), counts);
                continue;
            }
            _ => continue,
        };
        if let Some(id) = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok()) {
            *counts.entry(id).or_default() += nans as u64;
        }
    }
}

pub(super) struct Written {
    pub path: String,
    pub size: u64,
    pub partition: Struct,
    pub footer: ParquetMetaData,
    pub nans: Counts,
}

pub(super) fn describe(
    Written { path, size, partition, footer, mut nans }: Written,
    layout: &Layout,
) -> Result<DataFile> {
    let [mut sizes, mut values, mut nulls] = [(); 3].map(|()| Counts::new());
    let (mut lows, mut highs) = (HashMap::new(), HashMap::new());
    for (index, leaf) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
        let id = leaf.self_type().get_basic_info().id();
        let chunks: Vec<_> = footer.row_groups().iter().map(|group| group.column(index)).collect();
        sizes.insert(id, chunks.iter().map(|chunk| chunk.compressed_size() as u64).sum());
        // Within a list or a map, Parquet's counts include the empty ones.
        if leaf.max_rep_level() > 0 || !layout.counted.contains(&id) {
            continue;
        }
        values.insert(id, chunks.iter().map(|chunk| chunk.num_values() as u64).sum());
        let null_count: Option<u64> = chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
        nulls.extend(null_count.map(|count| (id, count)));
        let own_type = layout.schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type());
        if let Some((low, high)) =
            own_type.filter(|_| layout.bounded.contains(&id)).and_then(|own| bounds(&chunks, own))
        {
            lows.insert(id, low);
            highs.insert(id, high);
        }
    }
    nans.retain(|id, _| layout.counted.contains(id));
    let starts = footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64);
    DataFileBuilder::default()
        .content(DataContentType::Data)
        .file_path(path)
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(layout.spec.spec_id())
        .partition(partition)
        .record_count(footer.file_metadata().num_rows() as u64)
        .file_size_in_bytes(size)
        .split_offsets(Some(starts.collect()))
        .column_sizes(sizes)
        .value_counts(values)
        .null_value_counts(nulls)
        .nan_value_counts(nans)
        .lower_bounds(lows)
        .upper_bounds(highs)
        .build()
        .map_err(Error::bug)
}

/// `None` unless every row group with a value has bounds. Parquet has already shortened long ones, outwards.
fn bounds(chunks: &[&ColumnChunkMetaData], own: &PrimitiveType) -> Option<(Datum, Datum)> {
    let mut bounds: Option<(Datum, Datum)> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        let datum = |bytes: Option<&[u8]>| {
            let mut bytes = bytes?.to_vec();
            // Iceberg's decimals are big-endian, and Parquet's integers are not.
            if matches!(
                (own, chunk.column_type()),
                (PrimitiveType::Decimal { .. }, Type::INT32 | Type::INT64)
            ) {
                bytes.reverse();
            }
            Datum::try_from_bytes(&bytes, own.clone()).ok().filter(|datum| !datum.is_nan())
        };
        let (low, high) = (datum(statistics.min_bytes_opt())?, datum(statistics.max_bytes_opt())?);
        bounds = Some(match bounds {
            Some((least, most)) => {
                (if low < least { low } else { least }, if high > most { high } else { most })
            }
            None => (low, high),
        });
    }
    bounds
}
