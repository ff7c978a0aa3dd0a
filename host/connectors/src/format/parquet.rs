//! Reading Parquet. A row group belongs to the piece in which it starts.

use std::{io::BufReader, sync::Arc};

use arrow::datatypes::{Fields, Schema};
use bytes::Bytes;
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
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

pub(super) fn batches(piece: &Piece, is_wanted: &dyn Fn(&str) -> bool) -> Result<Batches> {
    let file = piece.file.clone();
    let mut reader = file.decode(NAME, || {
        let metadata = metadata(&file)?;
        let start =
            |group: &RowGroupMetaData| group.columns().first().map_or(0, |column| column.byte_range().0);
        let groups = metadata.metadata().row_groups().iter().enumerate();
        let groups = groups.filter(|(_, group)| piece.bytes.contains(&start(group).min(file.size() - 1)));
        let groups = groups.map(|(index, _)| index).collect();
        let fields = metadata.schema().fields();
        let columns = ProjectionMask::roots(
            metadata.parquet_schema(),
            (0..fields.len()).filter(|i| is_wanted(fields[*i].name())),
        );
        ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata)
            .with_row_groups(groups)
            .with_projection(columns)
            .with_batch_size(BATCH_ROWS)
            .build()
    })?;
    Ok(Box::new(std::iter::from_fn(move || file.decode(NAME, || reader.next().transpose()).transpose())))
}
