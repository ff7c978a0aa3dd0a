//! The way out. Nothing about the buffers is taken on trust.

use std::{collections::HashSet, sync::Arc, vec};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray,
        RecordBatch, RecordBatchOptions, StringArray, StructArray, downcast_primitive,
    },
    buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer},
    datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, Decimal128Type, FieldRef, Fields, SchemaRef},
    row::{RowConverter, SortField},
};
use wasmill_model::{Error, ErrorKind, Result};

use crate::abi::Table;

pub fn decode(table: Table, schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = table.rows as usize;
    if rows == 0 {
        return Ok(RecordBatch::new_empty(schema.clone()));
    }
    let mut reader = Reader(table.buffers.into_iter());
    let column = |field: &FieldRef| {
        reader.column(field.data_type(), rows).map_err(|error| {
            error
                .with_kind(ErrorKind::Guest)
                .context(format!("it returned a broken column `{}`", field.name()))
        })
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    if reader.0.len() > 0 {
        return Err(Error::guest(format!("it returned {} buffers too many", reader.0.len())));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// `bytes` must reach the last offset, and `nulls` must have one bit for each string.
#[expect(unsafe_code, reason = "checking each string's boundary is a tenth of a trivial call")]
fn strings(offsets: OffsetBuffer<i32>, bytes: Buffer, nulls: Option<NullBuffer>) -> Result<StringArray> {
    if bytes.is_ascii() {
        // SAFETY: the lengths agree, and ASCII is valid UTF-8 wherever it is cut.
        return Ok(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) });
    }
    StringArray::try_new(offsets, bytes, nulls).map_err(|_| Error::guest("a string is not valid UTF-8"))
}

struct Reader(vec::IntoIter<Vec<u8>>);

impl Reader {
    fn column(&mut self, data_type: &DataType, length: usize) -> Result<ArrayRef> {
        let nulls = self.validity(length)?;
        macro_rules! primitive {
            ($native:ty) => {
                self.primitive::<$native>(data_type, length, nulls)?
            };
        }
        let array: ArrayRef = downcast_primitive!(
            data_type => (primitive),
            DataType::Boolean => {
                let values = BooleanBuffer::new(self.bytes(length.div_ceil(8))?, 0, length);
                Arc::new(BooleanArray::new(values, nulls))
            }
            DataType::Utf8 => {
                let (offsets, end) = self.offsets(length)?;
                Arc::new(strings(offsets, self.bytes(end)?, nulls)?)
            }
            DataType::Binary => {
                let (offsets, end) = self.offsets(length)?;
                Arc::new(BinaryArray::try_new(offsets, self.bytes(end)?, nulls)?)
            }
            DataType::List(item) => {
                let (offsets, end) = self.offsets(length)?;
                Arc::new(ListArray::try_new(item.clone(), offsets, self.column(item.data_type(), end)?, nulls)?)
            }
            DataType::Map(entries, _) => self.map(entries, length, nulls)?,
            DataType::Struct(fields) => Arc::new(self.fields(fields, length, nulls)?),
            other => return Err(Error::bug(format!("{other} cannot come from a function"))),
        );
        if let DataType::Decimal128(precision, _) = data_type {
            array.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?;
        }
        Ok(array)
    }

    fn primitive<T: ArrowPrimitiveType>(
        &mut self,
        data_type: &DataType,
        length: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(
            PrimitiveArray::<T>::try_new(self.numbers(length)?, nulls)?.with_data_type(data_type.clone()),
        ))
    }

    fn fields(&mut self, fields: &Fields, length: usize, nulls: Option<NullBuffer>) -> Result<StructArray> {
        let columns = fields.iter().map(|field| self.column(field.data_type(), length));
        Ok(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, nulls)?)
    }

    fn map(&mut self, entries: &FieldRef, length: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let DataType::Struct(pair) = entries.data_type() else {
            return Err(Error::bug("a map's entries are not a struct"));
        };
        let (offsets, end) = self.offsets(length)?;
        let maps = MapArray::try_new(entries.clone(), offsets, self.fields(pair, end, None)?, nulls, false)?;
        let keys = RowConverter::new(vec![SortField::new(maps.key_type().clone())])?
            .convert_columns(std::slice::from_ref(maps.keys()))?;
        let mut seen = HashSet::new();
        for (row, range) in maps.value_offsets().windows(2).enumerate() {
            if maps.is_valid(row) && !(range[0]..range[1]).all(|i| seen.insert((row, keys.row(i as usize)))) {
                return Err(Error::guest("a map has the same key twice"));
            }
        }
        Ok(Arc::new(maps))
    }

    fn validity(&mut self, length: usize) -> Result<Option<NullBuffer>> {
        if self.0.as_slice().first().is_some_and(Vec::is_empty) {
            self.0.next();
            return Ok(None);
        }
        let nulls = NullBuffer::new(BooleanBuffer::new(self.bytes(length.div_ceil(8))?, 0, length));
        Ok((nulls.null_count() > 0).then_some(nulls))
    }

    /// The offsets of `length` values, and the last of them.
    fn offsets(&mut self, length: usize) -> Result<(OffsetBuffer<i32>, usize)> {
        if length == 0 {
            return self.bytes(0).map(|_| (OffsetBuffer::new_empty(), 0));
        }
        let offsets = self.numbers::<i32>(length + 1)?;
        // Without an early exit, the comparisons are vectorised.
        let rising = offsets.iter().zip(&offsets[1..]).fold(true, |rising, (a, b)| rising & (a <= b));
        if offsets[0] != 0 || !rising {
            return Err(Error::guest("its offsets do not rise from 0"));
        }
        let end = offsets[length] as usize;
        Ok((OffsetBuffer::new(offsets), end))
    }

    fn numbers<T: ArrowNativeType>(&mut self, length: usize) -> Result<ScalarBuffer<T>> {
        let bytes = self.bytes(length * size_of::<T>())?;
        // Allocators align byte vectors in practice, but do not promise to.
        let aligned = bytes.as_ptr().cast::<T>().is_aligned();
        Ok(ScalarBuffer::new(if aligned { bytes } else { Buffer::from_slice_ref(&*bytes) }, 0, length))
    }

    fn bytes(&mut self, length: usize) -> Result<Buffer> {
        let mut bytes = self.0.next().ok_or_else(|| Error::guest("a buffer is missing"))?;
        if bytes.len() < length {
            return Err(Error::guest(format!(
                "a buffer has {} bytes where {length} are needed",
                bytes.len()
            )));
        }
        bytes.truncate(length);
        Ok(Buffer::from_vec(bytes))
    }
}
