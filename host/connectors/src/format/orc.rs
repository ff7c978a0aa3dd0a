//! ORC. In reading, a stripe belongs to the piece in which it starts.

use std::{
    io,
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender},
    },
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::{DataType, Fields, Int64Type, SchemaRef, TimestampMicrosecondType},
};
use bytes::Bytes;
use orc_rust::{
    ArrowReaderBuilder, ArrowWriterBuilder, TimestampPrecision, compression::CompressionType,
    projection::ProjectionMask, reader::ChunkReader,
};
use wasmill_model::{Error, Result, types};

use super::{
    InputFile, OutputFile, Piece,
    conform::{Batches, map_leaves},
    file::Stream,
};
use crate::{BATCH_ROWS, alarm};

const NAME: &str = "ORC";

impl ChunkReader for InputFile {
    type T = Stream;

    fn len(&self) -> u64 {
        self.size()
    }

    fn get_read(&self, offset: u64) -> io::Result<Stream> {
        Ok(self.stream(offset))
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        self.bytes(offset, length)
    }
}

fn builder(file: &InputFile) -> Result<ArrowReaderBuilder<InputFile>> {
    if file.decode(NAME, || file.bytes(0, 3))? != "ORC" {
        return Err(file.unreadable(NAME, "it does not start with `ORC`"));
    }
    let builder = file.decode(NAME, || ArrowReaderBuilder::try_new(file.clone()))?;
    Ok(builder.with_timestamp_precision(TimestampPrecision::Microsecond))
}

pub(super) fn fields(file: &InputFile) -> Result<Fields> {
    // ORC's timestamp has no zone, and Spark keeps its TIMESTAMP in it.
    let mut change = |own: &DataType| {
        if matches!(own, DataType::Timestamp(..)) { types::timestamp() } else { own.clone() }
    };
    Ok(builder(file)?.schema().fields().iter().map(|field| map_leaves(field, &mut change)).collect())
}

pub(super) fn batches(piece: &Piece, is_wanted: &dyn Fn(&str) -> bool) -> Result<Batches> {
    let file = piece.file.clone();
    let builder = builder(&file)?;
    let root = builder.file_metadata().root_data_type();
    let names: Vec<&str> =
        root.children().iter().map(|column| column.name()).filter(|name| is_wanted(name)).collect();
    let columns = ProjectionMask::named_roots(root, &names);
    let mut reader = builder
        .with_projection(columns)
        .with_file_byte_range(piece.bytes.start as usize..piece.bytes.end as usize)
        .with_batch_size(BATCH_ROWS)
        .build();
    Ok(Box::new(std::iter::from_fn(move || file.decode(NAME, || reader.next().transpose()).transpose())))
}

/// The library's writer cannot move between threads, so it lives on one of its own.
pub(super) struct Writer {
    /// `None` ends the file.
    rows: SyncSender<Option<RecordBatch>>,
    outcome: Receiver<Result<()>>,
}

impl Writer {
    pub fn new(
        schema: &SchemaRef,
        codec: Option<CompressionType>,
        stripe_bytes: usize,
        file: OutputFile,
    ) -> Result<Self> {
        let schema = without_zones(&RecordBatch::new_empty(schema.clone()))?.schema();
        let ((rows, batches), (report, outcome)) = (mpsc::sync_channel(1), mpsc::channel());
        let builder = ArrowWriterBuilder::new(file.clone(), schema).with_stripe_byte_size(stripe_bytes);
        let write = move || {
            let mut writer =
                codec.into_iter().fold(builder, ArrowWriterBuilder::with_compression).try_build()?;
            for batch in batches {
                match batch {
                    Some(batch) => writer.write(&batch)?,
                    None => return writer.close(),
                }
            }
            Ok(())
        };
        alarm::spawn("orc-writer", move || drop(report.send(write().map_err(|error| file.explain(error)))))?;
        Ok(Self { rows, outcome })
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        // The library's run-length encoder negates a run's least value, which overflows for this one.
        let unwritable = |column: &ArrayRef| {
            column
                .as_primitive_opt::<Int64Type>()
                .is_some_and(|values| arrow::compute::min(values) == Some(i64::MIN))
        };
        if let Some(index) = rows.columns().iter().position(unwritable) {
            return Err(Error::data(format!(
                "the orc sink cannot write {} in column `{}`; use parquet, or replace it with nullif",
                i64::MIN,
                rows.schema_ref().field(index).name()
            )));
        }
        self.rows.send(Some(without_zones(rows)?)).or_else(|_| self.close())
    }

    pub fn close(&mut self) -> Result<()> {
        // If the thread has ended already, its outcome says why.
        let _ = self.rows.send(None);
        self.outcome
            .recv()
            .unwrap_or_else(|_| Err(Error::data("ORC cannot hold one of the values; use parquet")))
    }
}

/// Spark keeps a TIMESTAMP in ORC's plain timestamp, and cannot read the kind with a zone.
fn without_zones(rows: &RecordBatch) -> Result<RecordBatch> {
    let plain = |column: &ArrayRef| match column.as_primitive_opt::<TimestampMicrosecondType>() {
        Some(times) => Arc::new(times.clone().with_data_type(types::TIMESTAMP_NTZ)),
        None => column.clone(),
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns());
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.map(|(field, column)| (field.name(), plain(column), true)),
    )?)
}
