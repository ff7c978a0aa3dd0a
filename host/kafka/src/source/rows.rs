//! From records to the source's columns.

use std::{iter::repeat_n, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryBuilder, Int32Array, Int64Array, ListArray, RecordBatch,
        RecordBatchOptions, StringArray, StringBuilder, StructArray, TimestampMicrosecondArray,
    },
    buffer::OffsetBuffer,
    compute::take,
    datatypes::{DataType, FieldRef, SchemaRef},
};
use rdkafka::Timestamp;
use wasmill_connectors::Malformed;
use wasmill_expr::nested;
use wasmill_model::{Result, types};
use wasmill_text::Fault;

use super::{held::Record, offsets::Partition, values::ValueFormat};
use crate::{header_fields, headers_type};

/// Spark's columns.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Key,
    Value,
    Topic,
    Partition,
    Offset,
    Timestamp,
    TimestampType,
    Headers,
}

impl Part {
    fn field(self) -> FieldRef {
        match self {
            Self::Key => types::field("key", DataType::Binary),
            Self::Value => types::field("value", DataType::Binary),
            Self::Topic => types::field("topic", DataType::Utf8),
            Self::Partition => types::field("partition", DataType::Int32),
            Self::Offset => types::field("offset", DataType::Int64),
            Self::Timestamp => types::field("timestamp", types::timestamp()),
            Self::TimestampType => types::field("timestampType", DataType::Int32),
            Self::Headers => types::field("headers", headers_type()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Part(Part),
    /// Of the decoded value.
    Field(usize),
    /// Every part, for a value whose own fields take their names.
    Metadata,
}

pub(super) struct Layout {
    pub schema: SchemaRef,
    pub hidden: usize,
    pub with_headers: bool,
    columns: Vec<Column>,
    parts: Vec<Part>,
    format: Option<ValueFormat>,
}

impl Layout {
    /// With a format, the value's fields are the columns, and Spark's are hidden behind them.
    pub fn new(format: Option<ValueFormat>, with_headers: bool) -> Self {
        use Part::*;
        let mut parts = vec![Key, Value, Topic, Partition, Offset, Timestamp, TimestampType];
        parts.extend(with_headers.then_some(Headers));
        let own = format.as_ref().map(|format| format.fields.clone()).unwrap_or_default();
        let metadata =
            types::field("_metadata", DataType::Struct(parts.iter().map(|part| part.field()).collect()));
        let kafkas = parts.iter().map(|part| (Column::Part(*part), part.field()));
        let kafkas = kafkas.chain(format.is_some().then_some((Column::Metadata, metadata)));
        let is_free = |field: &FieldRef| !own.iter().any(|own| types::same_name(own.name(), field.name()));
        let (columns, fields): (Vec<_>, Vec<_>) = (0..)
            .map(Column::Field)
            .zip(own.iter().cloned())
            .chain(kafkas.filter(|(_, field)| is_free(field)))
            .unzip();
        let hidden = if format.is_some() { fields.len() - own.len() } else { 0 };
        Self { schema: types::schema(fields), hidden, with_headers, columns, parts, format }
    }
}

/// The columns of a [`Layout`] that a query uses.
pub(super) struct Selection {
    pub positions: Vec<usize>,
    layout: Arc<Layout>,
    schema: SchemaRef,
    columns: Vec<Column>,
}

impl Selection {
    pub fn new(layout: &Arc<Layout>, positions: &[usize]) -> Result<Self> {
        Ok(Self {
            positions: positions.to_vec(),
            layout: layout.clone(),
            schema: layout.schema.project(positions)?.into(),
            columns: positions.iter().map(|position| layout.columns[*position]).collect(),
        })
    }

    fn needs(&self, part: Part) -> bool {
        self.columns.iter().any(|column| [Column::Part(part), Column::Metadata].contains(column))
            || (part == Part::Value && self.layout.format.is_some())
    }
}

/// Records on their way to one batch.
pub(super) struct Rows<'a> {
    selection: &'a Selection,
    /// Each stretch of records from one partition, with its length.
    runs: Vec<(&'a Partition, usize)>,
    offsets: Vec<i64>,
    timestamps: Vec<Timestamp>,
    keys: Option<BinaryBuilder>,
    values: Option<BinaryBuilder>,
    headers: Option<(Vec<usize>, StringBuilder, BinaryBuilder)>,
    bytes: usize,
}

impl<'a> Rows<'a> {
    pub fn new(selection: &'a Selection, capacity: usize) -> Self {
        let binary = || BinaryBuilder::with_capacity(capacity, 64 * capacity);
        Self {
            selection,
            runs: Vec::new(),
            offsets: Vec::with_capacity(capacity),
            timestamps: Vec::with_capacity(capacity),
            keys: selection.needs(Part::Key).then(binary),
            values: selection.needs(Part::Value).then(binary),
            headers: selection
                .needs(Part::Headers)
                .then(|| (Vec::new(), StringBuilder::with_capacity(0, 0), binary())),
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.offsets.len() >= wasmill_connectors::BATCH_ROWS || self.bytes >= 16 << 20
    }

    pub fn push(&mut self, partition: &'a Partition, record: &Record) {
        match self.runs.last_mut() {
            Some((last, length)) if std::ptr::eq(*last, partition) => *length += 1,
            _ => self.runs.push((partition, 1)),
        }
        self.offsets.push(record.offset());
        self.timestamps.push(record.timestamp());
        for (column, bytes) in [(&mut self.keys, record.key()), (&mut self.values, record.value())] {
            column.iter_mut().for_each(|column| column.append_option(bytes));
            self.bytes += bytes.map_or(0, <[u8]>::len);
        }
        if let Some((counts, names, values)) = &mut self.headers {
            counts.push(record.headers().len());
            for (name, value) in record.headers() {
                names.append_option(name);
                values.append_option(value);
                self.bytes += name.map_or(0, str::len) + value.map_or(0, <[u8]>::len);
            }
        }
    }

    fn partitions(&self) -> impl Iterator<Item = &'a Partition> {
        self.runs.iter().flat_map(|(partition, length)| repeat_n(*partition, *length))
    }

    fn origin(&self, record: usize) -> String {
        let partition = self.partitions().nth(record).map(Partition::to_string).unwrap_or_default();
        format!("{partition} offset {}", self.offsets[record])
    }

    /// Each part is taken at most once.
    fn take_part(&mut self, part: Part) -> Result<ArrayRef> {
        let finish =
            |column: &mut Option<BinaryBuilder>| Arc::new(column.take().unwrap_or_default().finish());
        let timestamps = self.timestamps.iter();
        Ok(match part {
            Part::Key => finish(&mut self.keys),
            Part::Value => finish(&mut self.values),
            Part::Topic => Arc::new(self.partitions().map(|it| Some(&*it.topic)).collect::<StringArray>()),
            Part::Partition => Arc::new(Int32Array::from_iter_values(self.partitions().map(|it| it.number))),
            Part::Offset => Arc::new(Int64Array::from(self.offsets.clone())),
            Part::Timestamp => {
                let micros = timestamps.map(|time| time.to_millis().unwrap_or(-1).saturating_mul(1000));
                Arc::new(
                    TimestampMicrosecondArray::from_iter_values(micros).with_data_type(types::timestamp()),
                )
            }
            Part::TimestampType => {
                Arc::new(Int32Array::from_iter_values(timestamps.map(|time| match time {
                    Timestamp::NotAvailable => -1,
                    Timestamp::CreateTime(_) => 0,
                    Timestamp::LogAppendTime(_) => 1,
                })))
            }
            Part::Headers => {
                let (counts, mut names, mut values) = self.headers.take().unwrap_or_default();
                let pairs = StructArray::try_new(
                    header_fields(),
                    vec![Arc::new(names.finish()), Arc::new(values.finish())],
                    None,
                )?;
                // Spark gives NULL, not an empty array, for a record without headers.
                let nulls = counts.iter().map(|count| *count > 0).collect();
                let item = types::list_item(pairs.data_type().clone());
                Arc::new(ListArray::try_new(
                    item,
                    OffsetBuffer::from_lengths(counts),
                    Arc::new(pairs),
                    Some(nulls),
                )?)
            }
        })
    }

    pub fn finish(mut self) -> Result<(RecordBatch, Vec<Malformed>)> {
        let (selection, layout) = (self.selection, &*self.selection.layout);
        let (mut count, mut fields, mut malformed) = (self.offsets.len(), Vec::new(), Vec::new());
        let mut parts: [Option<ArrayRef>; 8] = Default::default();
        for part in layout.parts.iter().filter(|part| selection.needs(**part)) {
            parts[*part as usize] = Some(self.take_part(*part)?);
        }
        if let (Some(format), Some(values)) = (&layout.format, &parts[Part::Value as usize]) {
            let values = values.as_binary::<i32>();
            let decoded = format.decode(values, &|record| self.origin(record))?;
            malformed.extend(decoded.faults.into_iter().map(|(record, Fault { cause, error, .. })| {
                Malformed { cause, error, raw: values.value(record).to_vec(), origin: self.origin(record) }
            }));
            if !decoded.records.values().iter().copied().eq(0..count as u32) {
                for part in parts.iter_mut().flatten() {
                    *part = take(part, &decoded.records, None)?;
                }
            }
            (count, fields) = (decoded.records.len(), decoded.columns);
        }
        let column = |(column, field): (&Column, &FieldRef)| match *column {
            Column::Field(index) => Ok(fields[index].clone()),
            Column::Part(part) => {
                parts[part as usize].clone().ok_or_else(|| wasmill_model::Error::bug("a part is missing"))
            }
            Column::Metadata => {
                nested::record(field.data_type(), parts.iter().flatten().cloned().collect(), None, count)
            }
        };
        let columns =
            selection.columns.iter().zip(selection.schema.fields()).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok((RecordBatch::try_new_with_options(selection.schema.clone(), columns, &options)?, malformed))
    }
}
