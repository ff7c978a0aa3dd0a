//! From a query's rows to records: a batch with the five columns that a record has.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, Int32Array, ListArray, RecordBatch, StringArray, StructArray,
        new_null_array,
    },
    compute::cast,
    datatypes::{DataType, SchemaRef},
};
use wasmill_model::{Error, Options, Result, Zone, refuse, types};
use wasmill_text::json;

use crate::{check_topic, headers_type};

/// The order is that of staged files.
const COLUMNS: [&str; 5] = ["topic", "partition", "key", "value", "headers"];
const TOPIC: usize = 0;
const VALUE: usize = 3;

enum Encoding {
    Json(json::WriteOptions),
    Avro(Box<wasmill_avro::Writer>),
}

pub(super) struct Shaper {
    /// It wins over a column of that name.
    pub topic: Option<String>,
    pub schema: SchemaRef,
    /// Where each of [`COLUMNS`] is in the rows.
    positions: [Option<usize>; 5],
    /// With `valueFormat`: the columns that make up the value.
    encoding: Option<(Vec<usize>, Encoding)>,
}

fn is_avro(options: &Options) -> Result<Option<bool>> {
    options.choice("valueFormat", &[("json", false), ("avro", true)])
}

impl Shaper {
    /// The options that the chosen `valueFormat` adds.
    pub fn names(options: &Options) -> Result<&'static [&'static [&'static str]]> {
        Ok(match is_avro(options)? {
            None => &[],
            Some(false) => json::WriteOptions::NAMES,
            Some(true) => wasmill_avro::Writer::OPTIONS,
        })
    }

    pub fn new(input: &SchemaRef, options: &Options, zone: Zone) -> Result<Self> {
        use DataType::*;
        let topic =
            options.get("topic").map(|topic| check_topic(topic.trim()).map(str::to_owned)).transpose()?;
        let is_avro = is_avro(options)?;
        let wanted = [Utf8, Int32, Binary, Binary, headers_type()];
        let mut positions = [None; 5];
        for (index, (name, to)) in COLUMNS.iter().zip(&wanted).enumerate() {
            let is_absent = !input.fields().iter().any(|field| types::same_name(field.name(), name));
            if is_absent || (index == VALUE && is_avro.is_some()) || (index == TOPIC && topic.is_some()) {
                continue;
            }
            let position = types::find_column(input.fields(), name)?;
            let from = input.field(position).data_type();
            if !types::widens(from, to) && (from, to) != (&Utf8, &Binary) {
                let expected = if *to == Binary { "STRING or BINARY".into() } else { types::type_name(to) };
                refuse!("column `{name}` is {}, and Kafka takes {expected}; cast it", types::type_name(from));
            }
            positions[index] = Some(position);
        }
        if topic.is_none() && positions[TOPIC].is_none() {
            refuse!("a Kafka sink needs a topic; add the option `topic`, or a column of that name");
        }
        if is_avro.is_none() && positions[VALUE].is_none() {
            refuse!(
                "a Kafka sink needs a column `value`; select one, or set `valueFormat` to send the row as json or avro"
            );
        }
        let rest: Vec<usize> =
            (0..input.fields().len()).filter(|it| !positions.contains(&Some(*it))).collect();
        let encoding = match is_avro {
            None => None,
            Some(false) => Some(Encoding::Json(json::WriteOptions::parse(options, zone)?)),
            Some(true) => {
                let (record, subject) =
                    (Struct(input.project(&rest)?.fields), topic.as_ref().map(|it| format!("{it}-value")));
                Some(Encoding::Avro(wasmill_avro::Writer::new(&record, None, options, subject)?.into()))
            }
        };
        let schema = types::schema(COLUMNS.iter().zip(wanted).map(|(name, to)| types::field(*name, to)));
        Ok(Self { topic, schema, positions, encoding: encoding.map(|encoding| (rest, encoding)) })
    }

    pub fn shape(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let column = |index: usize| -> Result<ArrayRef> {
            let to = self.schema.field(index).data_type();
            Ok(match (index, self.positions[index], &self.topic, &self.encoding) {
                (_, Some(position), ..) => cast(rows.column(position), to)?,
                (TOPIC, _, Some(topic), _) => Arc::new(StringArray::new_repeated(topic, rows.num_rows())),
                (VALUE, _, _, Some((positions, encoding))) => {
                    let values: ArrayRef = Arc::new(StructArray::from(rows.project(positions)?));
                    match encoding {
                        Encoding::Json(options) => {
                            Arc::new(BinaryArray::from(json::format_column(&values, options)))
                        }
                        Encoding::Avro(writer) => Arc::new(writer.encode(&values)?),
                    }
                }
                _ => new_null_array(to, rows.num_rows()),
            })
        };
        Ok(RecordBatch::try_new(self.schema.clone(), (0..COLUMNS.len()).map(column).collect::<Result<_>>()?)?)
    }
}

/// A shaped batch's columns.
pub(super) struct Records<'a> {
    pub topics: &'a StringArray,
    pub partitions: &'a Int32Array,
    pub keys: &'a BinaryArray,
    pub values: &'a BinaryArray,
    headers: &'a ListArray,
}

impl<'a> Records<'a> {
    pub fn of(shaped: &'a RecordBatch) -> Result<Self> {
        let [topics, partitions, keys, values, headers] = shaped.columns() else {
            return Err(Error::bug("the rows have not been shaped"));
        };
        Ok(Self {
            topics: topics.as_string(),
            partitions: partitions.as_primitive(),
            keys: keys.as_binary(),
            values: values.as_binary(),
            headers: headers.as_list(),
        })
    }

    /// A header that is NULL has no name.
    pub fn headers(&self, row: usize) -> impl ExactSizeIterator<Item = (Option<&'a str>, Option<&'a [u8]>)> {
        let (offsets, pairs) = (self.headers.offsets(), self.headers.values().as_struct());
        let (names, values) = (pairs.column(0).as_string::<i32>(), pairs.column(1).as_binary::<i32>());
        let entries =
            if self.headers.is_null(row) { 0..0 } else { offsets[row] as usize..offsets[row + 1] as usize };
        entries.map(move |at| {
            ((pairs.is_valid(at) && names.is_valid(at)).then(|| names.value(at)), bytes(values, at))
        })
    }
}

pub(super) fn bytes(column: &BinaryArray, row: usize) -> Option<&[u8]> {
    column.is_valid(row).then(|| column.value(row))
}
