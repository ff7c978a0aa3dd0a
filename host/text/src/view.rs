//! A column with its type looked up once, for writers that go row by row.

use arrow::{
    array::{Array, AsArray, BinaryArray, BooleanArray, StringArray},
    buffer::NullBuffer,
    datatypes::*,
};

pub(crate) struct View<'a> {
    nulls: Option<&'a NullBuffer>,
    pub values: Values<'a>,
}

pub(crate) enum Values<'a> {
    Null,
    Boolean(&'a BooleanArray),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Decimal(&'a [i128], i8),
    String(&'a StringArray),
    Binary(&'a BinaryArray),
    Date(&'a [i32]),
    Timestamp(&'a [i64]),
    TimestampNtz(&'a [i64]),
    DayTime(&'a [i64]),
    YearMonth(&'a [i32]),
    Calendar(&'a [IntervalMonthDayNano]),
    List(&'a [i32], Box<View<'a>>),
    /// Offsets, and the keys and values.
    Map(&'a [i32], Box<[View<'a>; 2]>),
    Struct(&'a Fields, Vec<View<'a>>),
    /// Not the Arrow form of any Spark type.
    Foreign(&'a dyn Array),
}

impl<'a> View<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        fn plain<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
            array.as_primitive::<T>().values()
        }
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int8 => Values::Int8(plain::<Int8Type>(array)),
            DataType::Int16 => Values::Int16(plain::<Int16Type>(array)),
            DataType::Int32 => Values::Int32(plain::<Int32Type>(array)),
            DataType::Int64 => Values::Int64(plain::<Int64Type>(array)),
            DataType::Float32 => Values::Float32(plain::<Float32Type>(array)),
            DataType::Float64 => Values::Float64(plain::<Float64Type>(array)),
            DataType::Decimal128(_, scale) => Values::Decimal(plain::<Decimal128Type>(array), *scale),
            DataType::Utf8 => Values::String(array.as_string()),
            DataType::Binary => Values::Binary(array.as_binary()),
            DataType::Date32 => Values::Date(plain::<Date32Type>(array)),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                let values = plain::<TimestampMicrosecondType>(array);
                if zone.is_some() { Values::Timestamp(values) } else { Values::TimestampNtz(values) }
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                Values::DayTime(plain::<DurationMicrosecondType>(array))
            }
            DataType::Interval(IntervalUnit::YearMonth) => {
                Values::YearMonth(plain::<IntervalYearMonthType>(array))
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                Values::Calendar(plain::<IntervalMonthDayNanoType>(array))
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::List(list.value_offsets(), Box::new(Self::new(list.values().as_ref())))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Values::Map(
                    map.value_offsets(),
                    Box::new([map.keys(), map.values()].map(|c| Self::new(c.as_ref()))),
                )
            }
            DataType::Struct(fields) => Values::Struct(
                fields,
                array.as_struct().columns().iter().map(|c| Self::new(c.as_ref())).collect(),
            ),
            _ => Values::Foreign(array),
        };
        Self { nulls: array.nulls(), values }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        matches!(self.values, Values::Null) || self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }
}

/// The positions of a list's or a map's entries.
pub(crate) fn entries(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}
