//! `valueFormat`: a record's value as columns.

use arrow::{
    array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array},
    compute::take,
    datatypes::{DataType, Fields},
};
use wasmill_connectors::BuildContext;
use wasmill_expr::nested;
use wasmill_model::{Error, Options, Result, refuse, types};
use wasmill_text::{Fault, Mode, Recovery, csv, json};

pub(super) struct ValueFormat {
    pub fields: Fields,
    mode: Mode,
    syntax: Syntax,
}

enum Syntax {
    Json(Box<json::ReadOptions>),
    Csv(Box<csv::ReadOptions>, csv::Layout),
    Avro(Box<wasmill_avro::Reader>),
}

#[derive(Clone, Copy)]
enum Kind {
    Json,
    Csv,
    Avro,
}

pub(super) struct Decoded {
    pub columns: Vec<ArrayRef>,
    /// Each row's record. A bad record may have no row, and a JSON array has several.
    pub records: UInt32Array,
    pub faults: Vec<(usize, Fault)>,
}

fn kind(options: &Options) -> Result<Option<Kind>> {
    options.choice("valueFormat", &[("json", Kind::Json), ("avro", Kind::Avro), ("csv", Kind::Csv)])
}

impl ValueFormat {
    /// The options that the chosen format adds.
    pub fn names(options: &Options) -> Result<Vec<&'static [&'static str]>> {
        Ok(match kind(options)? {
            None => Vec::new(),
            Some(Kind::Json) => json::ReadOptions::NAMES.into(),
            Some(Kind::Csv) => csv::ReadOptions::NAMES.into(),
            Some(Kind::Avro) => [wasmill_avro::Reader::OPTIONS, &[&["mode"]]].concat(),
        })
    }

    /// `topic` is the only one that is read, if it is.
    pub fn parse(
        options: &Options,
        schema: Option<&str>,
        topic: Option<&str>,
        context: &BuildContext,
    ) -> Result<Option<Self>> {
        let declared = schema.map(types::parse_schema).transpose()?.map(|schema| schema.fields().clone());
        let mut options = options.clone();
        // A bad record is kept in one place: among the dead letters, or else as a row of NULLs.
        if context.has_dead_letters && options.get("mode").is_none() {
            options.set("mode", "DROPMALFORMED");
        }
        let (fields, syntax) = match (kind(&options)?, declared) {
            (None, None) => return Ok(None),
            (None, Some(_)) => {
                refuse!("a `schema` describes the records' values; add `valueFormat` (json, avro or csv)")
            }
            (Some(Kind::Avro), declared) => {
                let subject = topic.map(|topic| format!("{topic}-value"));
                let reader =
                    wasmill_avro::Reader::new(None, declared.map(DataType::Struct), &options, subject)?;
                let DataType::Struct(fields) = reader.data_type().clone() else {
                    refuse!(
                        "the Avro schema is not a record, so it has no columns; use from_avro on `value`"
                    );
                };
                (fields, Syntax::Avro(reader.into()))
            }
            (Some(_), None) => refuse!("`valueFormat` needs the values' columns; add `schema`"),
            (Some(Kind::Json), Some(fields)) => {
                (fields, Syntax::Json(json::ReadOptions::parse(&options, context.zone)?.into()))
            }
            (Some(Kind::Csv), Some(fields)) => {
                let read = csv::ReadOptions::parse(&options, context.zone)?;
                if read.header {
                    refuse!("each record is one row of CSV, in the order of `schema`; remove `header`");
                }
                let layout = csv::Layout::by_position(&fields, &read);
                (fields, Syntax::Csv(read.into(), layout))
            }
        };
        let format = Self { fields, mode: Recovery::parse(&options)?.mode, syntax };
        format.decode(&BinaryArray::new_null(0), &|_| String::new())?;
        Ok(Some(format))
    }

    /// A tombstone is a row of NULLs. `origin` names a record in an error.
    pub fn decode(&self, values: &BinaryArray, origin: &dyn Fn(usize) -> String) -> Result<Decoded> {
        match &self.syntax {
            Syntax::Json(options) => {
                self.decode_text(json::Decoder::new(&self.fields, options)?, values, origin)
            }
            Syntax::Csv(options, layout) => self.decode_text(
                csv::Decoder::new(&self.fields, &self.fields, layout, options)?,
                values,
                origin,
            ),
            Syntax::Avro(reader) => {
                let wasmill_avro::Decoded { values, failures } = reader.decode(values)?;
                if let (Mode::FailFast, Some((record, error))) = (self.mode, failures.first()) {
                    return Err(fail_fast(error).context(origin(*record)));
                }
                let is_dropped = |record: &u32| {
                    self.mode == Mode::DropMalformed
                        && failures.binary_search_by_key(&(*record as usize), |(record, _)| *record).is_ok()
                };
                let records =
                    UInt32Array::from_iter_values((0..values.len() as u32).filter(|it| !is_dropped(it)));
                let values =
                    if records.len() < values.len() { take(&values, &records, None)? } else { values };
                let columns = (0..self.fields.len()).map(|field| nested::field(&values, field));
                let faults = failures
                    .into_iter()
                    .map(|(record, error)| (record, Fault::new("a value is not valid Avro", error)));
                Ok(Decoded { columns: columns.collect::<Result<_>>()?, records, faults: faults.collect() })
            }
        }
    }

    fn decode_text(
        &self,
        mut decoder: impl TextDecoder,
        values: &BinaryArray,
        origin: &dyn Fn(usize) -> String,
    ) -> Result<Decoded> {
        // For each row, its record, and its place among the decoder's rows unless it is all NULL.
        let (mut records, mut places, mut faults) =
            (Vec::with_capacity(values.len()), Vec::with_capacity(values.len()), Vec::new());
        for (record, value) in values.iter().enumerate() {
            let before = decoder.rows_held();
            let unread = |cause: &str, error: String| match self.mode {
                Mode::FailFast => Err(fail_fast(&error)),
                mode => Ok((Some(Fault::new(cause, error)), mode == Mode::Permissive)),
            };
            let outcome = match value.map(str::from_utf8) {
                Some(Ok(text)) if !text.trim_ascii_start().is_empty() => {
                    match decoder.push(text.trim_end_matches(['\r', '\n'])) {
                        Err(error) if self.mode != Mode::FailFast => {
                            unread("a value is past a limit", error.message)
                        }
                        pushed => pushed.map(|fault| (fault, false)),
                    }
                }
                Some(Err(error)) => {
                    let error = format!(
                        "byte {} of the value is not UTF-8; check `valueFormat` and the producer",
                        error.valid_up_to()
                    );
                    unread("a value is not text", error)
                }
                _ => Ok((None, true)),
            };
            let (fault, is_null_row) = outcome.map_err(|error| error.context(origin(record)))?;
            faults.extend(fault.map(|fault| (record, fault)));
            places.extend(
                (before..decoder.rows_held())
                    .map(|place| Some(place as u32))
                    .chain(is_null_row.then_some(None)),
            );
            records.resize(places.len(), record as u32);
        }
        let rows = decoder.finish()?;
        let columns = match rows.num_rows() == places.len() {
            true => rows.columns().to_vec(),
            false => arrow::compute::take_arrays(rows.columns(), &UInt32Array::from(places), None)?,
        };
        Ok(Decoded { columns, records: records.into(), faults })
    }
}

fn fail_fast(error: &str) -> Error {
    Error::data(format!("{error} (`mode` is FAILFAST)"))
}

trait TextDecoder {
    fn push(&mut self, text: &str) -> Result<Option<Fault>>;
    fn rows_held(&self) -> usize;
    fn finish(&mut self) -> Result<RecordBatch>;
}

macro_rules! text_decoders {
    ($($decoder:ty),*) => {$(
        impl TextDecoder for $decoder {
            fn push(&mut self, text: &str) -> Result<Option<Fault>> {
                self.push(text)
            }

            fn rows_held(&self) -> usize {
                self.rows_held()
            }

            fn finish(&mut self) -> Result<RecordBatch> {
                self.finish()
            }
        }
    )*};
}

text_decoders!(json::Decoder, csv::Decoder);
