//! Decodes values that were all written with one schema.

use arrow::{
    array::{ArrayRef, new_empty_array},
    datatypes::{DataType, FieldRef},
};
use arrow_avro::{
    reader::{Decoder, ReaderBuilder},
    schema::{Fingerprint, FingerprintAlgorithm, SchemaStore},
};
use parking_lot::Mutex;
use wasmill_expr::nested;
use wasmill_model::{Error, Result};

use crate::{MAGIC, schema::Schema, to_spark::to_spark};

/// arrow-avro reads a stream of framed records, so each value is framed under this id and followed by
/// [`END`]. The id does not end in that byte, so a value with bytes to spare cannot pass for a whole one.
const ID: u32 = 0x7761_7300;
const END: u8 = 1;
const CAPACITY: usize = usize::MAX / 2;

pub(crate) struct Datums {
    writer: Schema,
    reader: Option<Schema>,
    /// As arrow-avro has it.
    pub field: FieldRef,
    /// As Spark has it.
    pub data_type: DataType,
    /// Making a decoder parses the schemas, which costs more than decoding a few values.
    idle: Mutex<Vec<Decoder>>,
}

/// The values that were decoded, in pieces, and the positions and faults of the others.
#[derive(Default)]
pub(crate) struct Pieces {
    pub arrays: Vec<ArrayRef>,
    pub failures: Vec<(usize, String)>,
}

struct Failure {
    /// Unknown for what is found only when the column is built, such as text that is not UTF-8.
    position: Option<usize>,
    error: String,
}

fn decoder(writer: &Schema, reader: Option<&Schema>) -> Result<Decoder> {
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(ID), writer.wrapped(true))?;
    let mut builder = ReaderBuilder::new().with_writer_schema_store(store).with_batch_size(CAPACITY);
    if let Some(reader) = reader {
        builder = builder.with_reader_schema(reader.wrapped(true));
    }
    builder.build_decoder().map_err(|error| {
        Error::invalid(match reader {
            Some(_) => format!("the Avro schemas do not resolve ({error}); read with a compatible schema"),
            None => format!("the Avro schema cannot be used ({error}); give a valid one without recursion"),
        })
    })
}

impl Datums {
    pub fn new(writer: Schema, reader: Option<Schema>) -> Result<Self> {
        let decoder = decoder(&writer, reader.as_ref())?;
        let field = decoder.schema().fields()[0].clone();
        let data_type = to_spark(&new_empty_array(field.data_type()))?.data_type().clone();
        Ok(Self { writer, reader, field, data_type, idle: Mutex::new(vec![decoder]) })
    }

    pub fn decode(&self, values: &[&[u8]]) -> Result<Pieces> {
        let (mut pieces, mut start, mut length) = (Pieces::default(), 0, values.len());
        while start < values.len() {
            let run = &values[start..values.len().min(start + length)];
            let idle = self.idle.lock().pop();
            let mut decoder = idle.map_or_else(|| decoder(&self.writer, self.reader.as_ref()), Ok)?;
            // A failure leaves half a value in the decoder, so that is dropped and the run cut short.
            match attempt(&mut decoder, run) {
                Ok(array) => {
                    // arrow-avro does not reset a union's offsets when it hands over a column.
                    if !nested::contains(self.field.data_type(), |inner| matches!(inner, DataType::Union(..)))
                    {
                        self.idle.lock().push(decoder);
                    }
                    pieces.arrays.push(array);
                    (start, length) = (start + run.len(), 2 * run.len());
                }
                Err(Failure { position, error }) if position == Some(0) || run.len() == 1 => {
                    pieces.failures.push((start, error));
                    start += 1;
                }
                Err(failure) => length = failure.position.unwrap_or(run.len() / 2),
            }
        }
        Ok(pieces)
    }
}

fn attempt(decoder: &mut Decoder, values: &[&[u8]]) -> Result<ArrayRef, Failure> {
    let mut frame = Vec::new();
    for (position, value) in values.iter().enumerate() {
        frame.clear();
        [&[MAGIC][..], &ID.to_be_bytes(), value, &[END]].iter().for_each(|part| frame.extend(*part));
        let outcome = decoder.decode(&frame);
        let error = match (outcome, CAPACITY - decoder.capacity() - position) {
            (Ok(used), 1) if used == frame.len() => continue,
            (Ok(_), 0) => "it ends too soon".into(),
            (Err(error), 0) => error.to_string(),
            _ => "bytes are left over at its end".into(),
        };
        return Err(Failure { position: Some(position), error });
    }
    let failure = |error: String| Failure { position: None, error };
    match decoder.flush().map_err(|error| failure(error.to_string()))? {
        Some(rows) => to_spark(rows.column(0)).map_err(|error| failure(error.message)),
        None => Err(failure("it holds nothing".into())),
    }
}
