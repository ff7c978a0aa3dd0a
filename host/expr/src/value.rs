//! Reading and building columns a value at a time, with the type looked up once.
//!
//! Every type stored as an integer (dates, timestamps and two kinds of interval too) is read and
//! written as an `i64`, and both floats as an `f64`, so a kernel is written once for all of them.

use std::{borrow::Cow, ops::Range, sync::Arc};

use arrow::{
    array::*,
    buffer::{Buffer, NullBuffer, OffsetBuffer},
    datatypes::*,
};
use wasmill_model::{Error, Result, types::type_name};

use crate::decimal;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    Calendar(IntervalMonthDayNano),
    Str(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, i128 => Decimal,
    IntervalMonthDayNano => Calendar, &'a str => Str, String => Str, Cow<'a, str> => Str,
    &'a [u8] => Bytes, Vec<u8> => Bytes);

impl From<usize> for Value<'_> {
    #[inline]
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A column to read. One of a single row stands for that value in every row.
///
/// Asking for a type that the column does not have is a bug in a binder, and panics.
pub struct Reader<'a> {
    pub array: &'a dyn Array,
    /// Turns every index into 0 when there is one row.
    mask: usize,
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
    /// A list's elements, a map's keys and values, or a struct's fields.
    pub children: Vec<Reader<'a>>,
}

enum Values<'a> {
    Null,
    Bool(&'a BooleanArray),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Decimal(&'a [i128]),
    Calendar(&'a [IntervalMonthDayNano]),
    Str(&'a StringArray),
    Bytes(&'a BinaryArray),
    Offsets(&'a [i32]),
    Struct,
}

fn plain<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

impl<'a> Reader<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let array = array.as_ref();
        let mut children = Vec::new();
        let values = match array.data_type() {
            DataType::Boolean => Values::Bool(array.as_boolean()),
            DataType::Int8 => Values::Int8(plain::<Int8Type>(array)),
            DataType::Int16 => Values::Int16(plain::<Int16Type>(array)),
            DataType::Int32 => Values::Int32(plain::<Int32Type>(array)),
            DataType::Date32 => Values::Int32(plain::<Date32Type>(array)),
            DataType::Int64 => Values::Int64(plain::<Int64Type>(array)),
            DataType::Timestamp(..) => Values::Int64(plain::<TimestampMicrosecondType>(array)),
            DataType::Duration(_) => Values::Int64(plain::<DurationMicrosecondType>(array)),
            DataType::Interval(IntervalUnit::YearMonth) => {
                Values::Int32(plain::<IntervalYearMonthType>(array))
            }
            DataType::Interval(_) => Values::Calendar(plain::<IntervalMonthDayNanoType>(array)),
            DataType::Float32 => Values::Float32(plain::<Float32Type>(array)),
            DataType::Float64 => Values::Float64(plain::<Float64Type>(array)),
            DataType::Decimal128(..) => Values::Decimal(plain::<Decimal128Type>(array)),
            DataType::Utf8 => Values::Str(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::List(_) => {
                children.push(Self::new(array.as_list::<i32>().values()));
                Values::Offsets(array.as_list::<i32>().value_offsets())
            }
            DataType::Map(..) => {
                children.extend(array.as_map().entries().columns().iter().map(Self::new));
                Values::Offsets(array.as_map().value_offsets())
            }
            DataType::Struct(_) => {
                children.extend(array.as_struct().columns().iter().map(Self::new));
                Values::Struct
            }
            _ => Values::Null,
        };
        let mask = if array.len() == 1 { 0 } else { usize::MAX };
        Self { array, mask, nulls: array.nulls(), values, children }
    }

    /// Where in the array a row's value is.
    #[inline]
    pub fn position(&self, row: usize) -> usize {
        row & self.mask
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        matches!(self.values, Values::Null) || self.nulls.is_some_and(|nulls| nulls.is_null(row & self.mask))
    }

    #[cold]
    fn misread(&self, wanted: &str) -> ! {
        unreachable!("a column of {} was read as {wanted}", self.array.data_type())
    }

    #[inline]
    pub fn bool(&self, row: usize) -> bool {
        let Values::Bool(values) = self.values else { self.misread("a boolean") };
        values.value(row & self.mask)
    }

    /// False for NULL.
    #[inline]
    pub fn is_true(&self, row: usize) -> bool {
        !self.is_null(row) && self.bool(row)
    }

    #[inline]
    pub fn int(&self, row: usize) -> i64 {
        let row = row & self.mask;
        match self.values {
            Values::Int64(values) => values[row],
            Values::Int32(values) => values[row].into(),
            Values::Int16(values) => values[row].into(),
            Values::Int8(values) => values[row].into(),
            Values::Bool(values) => values.value(row).into(),
            _ => self.misread("an integer"),
        }
    }

    #[inline]
    pub fn float(&self, row: usize) -> f64 {
        match self.values {
            Values::Float64(values) => values[row & self.mask],
            Values::Float32(values) => values[row & self.mask].into(),
            Values::Decimal(values) => decimal::to_f64(values[row & self.mask], self.scale()),
            _ => self.int(row) as f64,
        }
    }

    /// The unscaled value of a decimal or an integer.
    #[inline]
    pub fn decimal(&self, row: usize) -> i128 {
        match self.values {
            Values::Decimal(values) => values[row & self.mask],
            _ => self.int(row).into(),
        }
    }

    pub fn scale(&self) -> i8 {
        if let DataType::Decimal128(_, scale) = self.array.data_type() { *scale } else { 0 }
    }

    pub fn calendar(&self, row: usize) -> IntervalMonthDayNano {
        let Values::Calendar(values) = self.values else { self.misread("a calendar interval") };
        values[row & self.mask]
    }

    #[inline]
    pub fn str(&self, row: usize) -> &'a str {
        let Values::Str(values) = self.values else { self.misread("a string") };
        values.value(row & self.mask)
    }

    /// Of a binary or a string.
    #[inline]
    pub fn bytes(&self, row: usize) -> &'a [u8] {
        match self.values {
            Values::Bytes(values) => values.value(row & self.mask),
            _ => self.str(row).as_bytes(),
        }
    }

    /// The positions, among the children, of a list's or a map's entries.
    #[inline]
    pub fn items(&self, row: usize) -> Range<usize> {
        let Values::Offsets(offsets) = self.values else { self.misread("a collection") };
        let row = row & self.mask;
        offsets[row] as usize..offsets[row + 1] as usize
    }

    /// `None` for a nested value that is not NULL.
    pub fn value(&self, row: usize) -> Option<Value<'a>> {
        Some(match self.values {
            _ if self.is_null(row) => Value::Null,
            Values::Offsets(_) | Values::Struct => return None,
            Values::Bool(_) => self.bool(row).into(),
            Values::Float32(_) | Values::Float64(_) => self.float(row).into(),
            Values::Decimal(_) => self.decimal(row).into(),
            Values::Calendar(_) => self.calendar(row).into(),
            Values::Str(_) => self.str(row).into(),
            Values::Bytes(_) => self.bytes(row).into(),
            _ => self.int(row).into(),
        })
    }

    /// The value as a message shows it.
    pub fn show(&self, row: usize) -> String {
        crate::display::show(self.array, row & self.mask)
    }
}

/// The values of a type that is stored as an integer.
pub(crate) fn integer_range(data_type: &DataType) -> (i64, i64) {
    let spare_bits = 64 - 8 * data_type.primitive_width().unwrap_or(8).min(8);
    (i64::MIN >> spare_bits, i64::MAX >> spare_bits)
}

/// Builds a column of any type that is not nested, and refuses a number that does not fit it.
pub struct Builder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    store: Store,
}

enum Store {
    Bool(BooleanBufferBuilder),
    Int { values: Vec<i64>, min: i64, max: i64 },
    Float(Vec<f64>),
    Decimal { values: Vec<i128>, precision: u8, scale: i8 },
    Calendar(Vec<IntervalMonthDayNano>),
    Bytes { data: Vec<u8>, offsets: Vec<i32> },
}

impl Builder {
    pub fn new(data_type: &DataType, rows: usize) -> Self {
        let store = match *data_type {
            DataType::Boolean => Store::Bool(BooleanBufferBuilder::new(rows)),
            DataType::Float32 | DataType::Float64 => Store::Float(Vec::with_capacity(rows)),
            DataType::Decimal128(precision, scale) => {
                Store::Decimal { values: Vec::with_capacity(rows), precision, scale }
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => Store::Calendar(Vec::with_capacity(rows)),
            DataType::Utf8 | DataType::Binary => {
                let mut offsets = Vec::with_capacity(rows + 1);
                offsets.push(0);
                Store::Bytes { data: Vec::with_capacity(rows * 8), offsets }
            }
            _ => {
                let (min, max) = integer_range(data_type);
                Store::Int { values: Vec::with_capacity(rows), min, max }
            }
        };
        Self { data_type: data_type.clone(), nulls: NullBufferBuilder::new(rows), store }
    }

    pub fn rows(&self) -> usize {
        self.nulls.len()
    }

    pub fn push_null(&mut self) {
        match &mut self.store {
            Store::Bool(values) => values.append(false),
            Store::Int { values, .. } => values.push(0),
            Store::Float(values) => values.push(0.0),
            Store::Decimal { values, .. } => values.push(0),
            Store::Calendar(values) => values.push(IntervalMonthDayNano::ZERO),
            Store::Bytes { data, offsets } => offsets.push(data.len() as i32),
        }
        self.nulls.append_null();
    }

    /// After an error, nothing has been added.
    #[inline]
    pub fn push(&mut self, value: Value) -> Result<()> {
        match (&mut self.store, &value) {
            (_, Value::Null) => {
                self.push_null();
                return Ok(());
            }
            (Store::Bool(values), Value::Bool(value)) => values.append(*value),
            (Store::Int { values, min, max }, Value::Int(value)) => match (*min..=*max).contains(value) {
                true => values.push(*value),
                false => return Err(overflow(value, &self.data_type)),
            },
            (Store::Float(values), Value::Float(value)) => values.push(*value),
            (Store::Decimal { values, precision, scale }, Value::Decimal(value)) => {
                match decimal::fits(*value, *precision) {
                    true => values.push(*value),
                    false => return Err(overflow(decimal::text(*value, *scale), &self.data_type)),
                }
            }
            (Store::Calendar(values), Value::Calendar(value)) => values.push(*value),
            (Store::Bytes { data, offsets }, Value::Str(text)) => append(data, offsets, text.as_bytes())?,
            (Store::Bytes { data, offsets }, Value::Bytes(bytes)) => append(data, offsets, bytes)?,
            _ => return Err(Error::bug(format!("{value:?} is not a {}", self.data_type))),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        fn narrowed<T, N: ArrowNativeType>(values: Vec<T>, narrow: impl Fn(T) -> N) -> Buffer {
            Buffer::from_vec(values.into_iter().map(narrow).collect())
        }
        let (rows, nulls) = (self.rows(), self.nulls.finish());
        let buffer = match (self.store, self.data_type.primitive_width()) {
            (Store::Bool(mut values), _) => return Ok(Arc::new(BooleanArray::new(values.finish(), nulls))),
            (Store::Bytes { data, offsets }, _) => {
                let (offsets, data) = (OffsetBuffer::new(offsets.into()), Buffer::from_vec(data));
                return Ok(match self.data_type {
                    DataType::Utf8 => Arc::new(StringArray::try_new(offsets, data, nulls)?),
                    _ => Arc::new(BinaryArray::try_new(offsets, data, nulls)?),
                });
            }
            (_, None) => return Ok(new_null_array(&self.data_type, rows)),
            (Store::Int { values, .. }, Some(1)) => narrowed(values, |value| value as i8),
            (Store::Int { values, .. }, Some(2)) => narrowed(values, |value| value as i16),
            (Store::Int { values, .. }, Some(4)) => narrowed(values, |value| value as i32),
            (Store::Int { values, .. }, _) => Buffer::from_vec(values),
            (Store::Float(values), Some(4)) => narrowed(values, |value| value as f32),
            (Store::Float(values), _) => Buffer::from_vec(values),
            (Store::Decimal { values, .. }, _) => Buffer::from_vec(values),
            (Store::Calendar(values), _) => Buffer::from_vec(values),
        };
        Ok(make_array(ArrayData::builder(self.data_type).len(rows).nulls(nulls).add_buffer(buffer).build()?))
    }
}

#[inline]
fn append(data: &mut Vec<u8>, offsets: &mut Vec<i32>, bytes: &[u8]) -> Result<()> {
    offsets.push(crate::nested::offset(data.len() + bytes.len())?);
    data.extend_from_slice(bytes);
    Ok(())
}

#[cold]
fn overflow(value: impl std::fmt::Display, data_type: &DataType) -> Error {
    Error::data(format!("overflow: {value} does not fit {}", type_name(data_type)))
}
