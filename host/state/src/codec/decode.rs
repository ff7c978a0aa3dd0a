use arrow::{
    array::{ArrayData, ArrayRef, BooleanBufferBuilder, NullBufferBuilder, make_array},
    buffer::{Buffer, MutableBuffer},
    datatypes::{DataType, FieldRef},
};
use wasmill_model::{Error, Result};

use super::{is_long, read_varint, take, take_array, unsupported};

/// Builds columns from rows.
pub struct Decoder {
    columns: Vec<Column>,
    rows: usize,
}

struct Column {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    Null,
    Boolean(BooleanBufferBuilder),
    Long(Vec<i64>),
    Fixed(MutableBuffer, usize),
    Bytes(Vec<i32>, Vec<u8>),
    List(Vec<i32>, Box<Column>),
    Struct(Vec<Column>),
}

impl Decoder {
    pub fn new(fields: &[FieldRef]) -> Result<Self> {
        Ok(Self { columns: Column::all(fields)?, rows: 0 })
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Reads one row from the front of `bytes`, and returns what follows it.
    #[inline]
    pub fn push<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8]> {
        self.columns.iter_mut().try_for_each(|column| column.read(&mut bytes))?;
        self.rows += 1;
        Ok(bytes)
    }

    /// Adds a row in which every column is NULL.
    pub fn push_nulls(&mut self) {
        self.columns.iter_mut().for_each(Column::push_null);
        self.rows += 1;
    }

    /// Takes the rows so far, leaving the decoder empty.
    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.rows = 0;
        self.columns.iter_mut().map(|column| column.finish().map(make_array)).collect()
    }
}

fn offset(length: usize) -> Result<i32> {
    length.try_into().map_err(|_| {
        Error::data("the state of a few keys holds over 2 GiB in one column; keep less for each key")
    })
}

impl Column {
    fn all(fields: &[FieldRef]) -> Result<Vec<Self>> {
        fields.iter().map(|field| Self::new(field.data_type())).collect()
    }

    fn new(data_type: &DataType) -> Result<Self> {
        let values = match data_type {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(BooleanBufferBuilder::new(0)),
            DataType::Utf8 | DataType::Binary => Values::Bytes(vec![0], Vec::new()),
            DataType::List(item) | DataType::Map(item, _) => {
                Values::List(vec![0], Self::new(item.data_type())?.into())
            }
            DataType::Struct(fields) => Values::Struct(Self::all(fields)?),
            other if is_long(other) => Values::Long(Vec::new()),
            other => Values::Fixed(
                MutableBuffer::new(0),
                other.primitive_width().ok_or_else(|| unsupported(other))?,
            ),
        };
        Ok(Self { data_type: data_type.clone(), nulls: NullBufferBuilder::new(0), values })
    }

    fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(bits) => bits.append(false),
            Values::Long(values) => values.push(0),
            Values::Fixed(bytes, width) => bytes.extend_zeros(*width),
            Values::Bytes(offsets, _) | Values::List(offsets, _) => offsets.push(offsets[offsets.len() - 1]),
            Values::Struct(fields) => fields.iter_mut().for_each(Self::push_null),
        }
    }

    #[inline]
    fn read(&mut self, bytes: &mut &[u8]) -> Result<()> {
        let Some(head) = read_varint(bytes)?.checked_sub(1) else {
            self.push_null();
            return Ok(());
        };
        self.nulls.append_non_null();
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(bits) => bits.append(head == 1),
            Values::Long(values) => values.push(i64::from_be_bytes(take_array(bytes)?) ^ i64::MIN),
            Values::Fixed(values, width) => values.extend_from_slice(take(bytes, *width)?),
            Values::Bytes(offsets, values) => {
                values.extend_from_slice(take(bytes, head)?);
                offsets.push(offset(values.len())?);
            }
            Values::List(offsets, items) => {
                (0..head).try_for_each(|_| items.read(bytes))?;
                offsets.push(offset(items.nulls.len())?);
            }
            Values::Struct(fields) => fields.iter_mut().try_for_each(|field| field.read(bytes))?,
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayData> {
        use std::mem::{replace, take};
        let data = ArrayData::builder(self.data_type.clone()).len(self.nulls.len());
        let nulls = self.nulls.finish().filter(|_| self.data_type != DataType::Null);
        let offsets = |offsets: &mut Vec<i32>| Buffer::from_vec(replace(offsets, vec![0]));
        let data = match &mut self.values {
            Values::Null => data,
            Values::Boolean(bits) => data.add_buffer(bits.finish().into_inner()),
            Values::Long(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Fixed(values, _) => data.add_buffer(take(values).into()),
            Values::Bytes(ends, values) => {
                data.add_buffer(offsets(ends)).add_buffer(Buffer::from_vec(take(values)))
            }
            Values::List(ends, items) => data.add_buffer(offsets(ends)).add_child_data(items.finish()?),
            Values::Struct(fields) => {
                data.child_data(fields.iter_mut().map(Self::finish).collect::<Result<_>>()?)
            }
        };
        Ok(data.nulls(nulls).align_buffers(true).build()?)
    }
}
