//! Reading Parquet. A row group's rows are shared among the pieces that it spans, or where skipping
//! rows is slow belong to the piece in which it starts.

use std::{io::BufReader, ops::Range, sync::Arc};

use arrow::datatypes::{Fields, Schema};
use bytes::Bytes;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelector,
        },
    },
    basic::Type,
    errors::ParquetError,
    file::{
        metadata::RowGroupMetaData,
        reader::{ChunkReader, Length},
    },
};
use wasmill_model::{Result, types};

use super::{
    InputFile, Piece,
    conform::{Batches, map_leaves},
    file::Stream,
};
use crate::BATCH_ROWS;

const NAME: &str = "Parquet";

impl Length for InputFile {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for InputFile {
    type T = BufReader<Stream>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, self.stream(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes(start, length as u64)?)
    }
}

/// The footer, with the Arrow types that Spark would read.
pub fn metadata(file: &InputFile) -> Result<ArrowReaderMetadata, ParquetError> {
    // Like Spark, go by Parquet's own types and not by a writer's note of its Arrow types.
    let plain = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let mut is_int96 =
        plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == Type::INT96);
    if !is_int96.clone().any(|found| found) {
        return Ok(plain);
    }
    // Read as nanoseconds, Spark's INT96 timestamps would end in the year 2262.
    let mut change =
        |own: &_| if is_int96.next() == Some(true) { types::timestamp() } else { Clone::clone(own) };
    let fields: Fields = plain.schema().fields().iter().map(|field| map_leaves(field, &mut change)).collect();
    ArrowReaderMetadata::try_new(
        plain.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))),
    )
}

pub(super) fn fields(file: &InputFile) -> Result<Fields> {
    Ok(file.decode(NAME, || metadata(file))?.schema().fields().clone())
}

/// The rows of a group that are a piece's. Pieces that meet get ranges that meet, whatever the footer says.
fn share(piece: &Piece, group: &RowGroupMetaData, may_cut: bool) -> Range<usize> {
    let (size, rows) = (piece.file.size(), group.num_rows().max(0) as u128);
    let start = group.columns().first().map_or(0, |column| column.byte_range().0).min(size - 1);
    let length = if may_cut { (group.compressed_size() as u64).clamp(1, size - start) } else { 1 };
    let row =
        |byte: u64| (rows * u128::from(byte.saturating_sub(start).min(length)) / u128::from(length)) as usize;
    row(piece.bytes.start)..row(piece.bytes.end)
}

pub(super) fn batches(piece: &Piece, is_wanted: &dyn Fn(&str) -> bool) -> Result<Batches> {
    let file = piece.file.clone();
    let mut reader = file.decode(NAME, || {
        let metadata = metadata(&file)?;
        let fields = metadata.schema().fields();
        let columns = ProjectionMask::roots(
            metadata.parquet_schema(),
            (0..fields.len()).filter(|i| is_wanted(fields[*i].name())),
        );
        // Skipping costs a request for each page of a remote file, and decodes the pages of arrays and maps.
        let mut leaves = metadata.parquet_schema().columns().iter().enumerate();
        let may_cut = !wasmill_storage::is_remote(file.path())
            && leaves.all(|(index, leaf)| leaf.max_rep_level() == 0 || !columns.leaf_included(index));
        let (mut groups, mut selection) = (Vec::new(), Vec::new());
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let (own, rows) = (share(piece, group, may_cut), usize::try_from(group.num_rows())?);
            if !own.is_empty() {
                groups.push(index);
                let (before, after) = (RowSelector::skip(own.start), RowSelector::skip(rows - own.end));
                selection.extend([before, RowSelector::select(own.len()), after]);
            }
        }
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata)
            .with_row_groups(groups)
            .with_projection(columns)
            .with_batch_size(BATCH_ROWS);
        let is_cut = selection.iter().any(|rows| rows.skip && rows.row_count > 0);
        if is_cut { builder.with_row_selection(selection.into()) } else { builder }.build()
    })?;
    Ok(Box::new(std::iter::from_fn(move || file.decode(NAME, || reader.next().transpose()).transpose())))
}
