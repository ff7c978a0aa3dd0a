//! A column being built. Unlike Arrow's builders it can take rows back, which a decoder needs when
//! a record turns out to be broken half-way through.

use std::{mem::take, sync::Arc};

use arrow::{
    array::*,
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::*,
};
use wasmill_model::{Error, Result, refuse, types};

pub(crate) struct Column {
    pub data_type: DataType,
    pub values: Values,
    /// Ascending. A list costs nothing for the common value, which is not NULL.
    null_rows: Vec<usize>,
}

pub(crate) enum Values {
    Null(usize),
    Boolean(Vec<bool>),
    Int8(Vec<i8>),
    Int16(Vec<i16>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Decimal(Vec<i128>, u8, i8),
    Date(Vec<i32>),
    Timestamp(Vec<i64>),
    TimestampNtz(Vec<i64>),
    String(Strings),
    Binary(Strings),
    List(Ends, Box<Column>),
    Map(Ends, Strings, Box<Column>),
    Struct(Record),
}

/// Where each row's bytes or entries end.
#[derive(Default)]
pub(crate) struct Ends(Vec<usize>);

impl Ends {
    #[inline]
    pub fn push(&mut self, end: usize) {
        self.0.push(end);
    }

    pub fn last(&self) -> usize {
        self.0.last().copied().unwrap_or(0)
    }

    fn truncate(&mut self, rows: usize) -> usize {
        self.0.truncate(rows);
        self.last()
    }

    fn finish(&mut self) -> Result<OffsetBuffer<i32>> {
        if i32::try_from(self.last()).is_err() {
            return Err(Error::data("one batch of a column holds over 2 GiB; use smaller values"));
        }
        let offsets: Vec<i32> = std::iter::once(0).chain(self.0.drain(..).map(|end| end as i32)).collect();
        Ok(OffsetBuffer::new(offsets.into()))
    }
}

#[derive(Default)]
pub(crate) struct Strings {
    ends: Ends,
    bytes: Vec<u8>,
}

impl Strings {
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    pub fn truncate(&mut self, rows: usize) {
        self.bytes.truncate(self.ends.truncate(rows));
    }

    fn finish<T: ByteArrayType<Offset = i32>>(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(GenericByteArray::<T>::try_new(
            self.ends.finish()?,
            renew(&mut self.bytes).into(),
            nulls,
        )?))
    }
}

/// The columns of a struct or of a whole table.
pub(crate) struct Record {
    pub fields: Fields,
    pub columns: Vec<Column>,
    pub len: usize,
    /// Filled in by the JSON decoder as it meets keys.
    pub keys: crate::json::Keys,
}

impl Record {
    pub fn new(fields: &Fields) -> Result<Self> {
        let column = |field: &FieldRef| {
            Column::new(field.data_type())
                .map_err(|error| error.context(format!("column `{}`", field.name())))
        };
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        Ok(Self { fields: fields.clone(), columns, len: 0, keys: Default::default() })
    }

    /// Ends a row, with NULL in each column that got no value.
    pub fn pad_row(&mut self) {
        self.columns.iter_mut().filter(|column| column.len() == self.len).for_each(Column::push_null);
        self.len += 1;
    }

    pub fn truncate(&mut self, rows: usize) {
        self.len = rows;
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub fn finish(&mut self, nulls: Option<NullBuffer>) -> Result<StructArray> {
        let columns = self.columns.iter_mut().map(Column::finish).collect::<Result<_>>()?;
        Ok(StructArray::try_new_with_length(self.fields.clone(), columns, nulls, take(&mut self.len))?)
    }
}

/// Takes the values, and leaves room for as many again.
fn renew<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 16))
}

/// Runs `$body` on the vector of any fixed-width column.
macro_rules! fixed_width {
    ($values:expr, $vector:ident => $body:expr, $($other:tt)*) => {
        match $values {
            Values::Boolean($vector) => $body,
            Values::Int8($vector) => $body,
            Values::Int16($vector) => $body,
            Values::Int32($vector) | Values::Date($vector) => $body,
            Values::Int64($vector) | Values::Timestamp($vector) | Values::TimestampNtz($vector) => $body,
            Values::Float32($vector) => $body,
            Values::Float64($vector) => $body,
            Values::Decimal($vector, ..) => $body,
            $($other)*
        }
    };
}

impl Column {
    pub fn new(data_type: &DataType) -> Result<Self> {
        let values = match (data_type, types::map_parts(data_type)) {
            (DataType::Null, _) => Values::Null(0),
            (DataType::Boolean, _) => Values::Boolean(vec![]),
            (DataType::Int8, _) => Values::Int8(vec![]),
            (DataType::Int16, _) => Values::Int16(vec![]),
            (DataType::Int32, _) => Values::Int32(vec![]),
            (DataType::Int64, _) => Values::Int64(vec![]),
            (DataType::Float32, _) => Values::Float32(vec![]),
            (DataType::Float64, _) => Values::Float64(vec![]),
            (DataType::Decimal128(precision, scale), _) => Values::Decimal(vec![], *precision, *scale),
            (DataType::Date32, _) => Values::Date(vec![]),
            (DataType::Timestamp(_, Some(_)), _) => Values::Timestamp(vec![]),
            (DataType::Timestamp(_, None), _) => Values::TimestampNtz(vec![]),
            (DataType::Utf8, _) => Values::String(Strings::default()),
            (DataType::Binary, _) => Values::Binary(Strings::default()),
            (DataType::List(item), _) => Values::List(Ends::default(), Self::new(item.data_type())?.into()),
            (DataType::Struct(fields), _) => Values::Struct(Record::new(fields)?),
            (_, Some((DataType::Utf8, value))) => {
                Values::Map(Ends::default(), Strings::default(), Self::new(value)?.into())
            }
            (_, Some(_)) => {
                refuse!("{} cannot be read from text; give it STRING keys", types::type_name(data_type))
            }
            _ => {
                refuse!("{} cannot be read from text; read a STRING and cast it", types::type_name(data_type))
            }
        };
        Ok(Self { data_type: data_type.clone(), values, null_rows: Vec::new() })
    }

    #[inline]
    pub fn len(&self) -> usize {
        fixed_width!(&self.values, values => values.len(),
            Values::Null(len) | Values::Struct(Record { len, .. }) => *len,
            Values::String(Strings { ends, .. }) | Values::Binary(Strings { ends, .. })
            | Values::List(ends, _) | Values::Map(ends, ..) => ends.0.len(),
        )
    }

    pub fn push_null(&mut self) {
        self.null_rows.push(self.len());
        fixed_width!(&mut self.values, values => values.push(Default::default()),
            Values::Null(len) => *len += 1,
            Values::String(strings) | Values::Binary(strings) => strings.push(&[]),
            Values::List(ends, _) | Values::Map(ends, ..) => ends.push(ends.last()),
            Values::Struct(record) => record.pad_row(),
        )
    }

    /// Also drops the entries of a row that was begun and never ended.
    pub fn truncate(&mut self, rows: usize) {
        while self.null_rows.pop_if(|row| *row >= rows).is_some() {}
        fixed_width!(&mut self.values, values => values.truncate(rows),
            Values::Null(len) => *len = rows,
            Values::String(strings) | Values::Binary(strings) => strings.truncate(rows),
            Values::List(ends, items) => items.truncate(ends.truncate(rows)),
            Values::Map(ends, keys, values) => {
                let entries = ends.truncate(rows);
                keys.truncate(entries);
                values.truncate(entries);
            }
            Values::Struct(record) => record.truncate(rows),
        )
    }

    /// Gives a STRING column `text` in place of all that it holds from `start` on.
    pub fn overwrite(&mut self, start: usize, text: &str) {
        let end = self.len();
        self.truncate(start);
        if let Values::String(strings) = &mut self.values {
            (start..end).for_each(|_| strings.push(text.as_bytes()));
        }
    }

    pub fn finish(&mut self) -> Result<ArrayRef> {
        fn plain<T: ArrowPrimitiveType>(
            values: &mut Vec<T::Native>,
            nulls: Option<NullBuffer>,
            to: &DataType,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(renew(values).into(), nulls).with_data_type(to.clone()))
        }
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.len());
            valid.append_n(self.len(), true);
            self.null_rows.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let to = &self.data_type;
        Ok(match &mut self.values {
            Values::Null(len) => Arc::new(NullArray::new(take(len))),
            Values::Boolean(values) => Arc::new(BooleanArray::new(values.drain(..).collect(), nulls)),
            Values::Int8(values) => plain::<Int8Type>(values, nulls, to),
            Values::Int16(values) => plain::<Int16Type>(values, nulls, to),
            Values::Int32(values) => plain::<Int32Type>(values, nulls, to),
            Values::Int64(values) => plain::<Int64Type>(values, nulls, to),
            Values::Float32(values) => plain::<Float32Type>(values, nulls, to),
            Values::Float64(values) => plain::<Float64Type>(values, nulls, to),
            Values::Decimal(values, ..) => plain::<Decimal128Type>(values, nulls, to),
            Values::Date(values) => plain::<Date32Type>(values, nulls, to),
            Values::Timestamp(values) | Values::TimestampNtz(values) => {
                plain::<TimestampMicrosecondType>(values, nulls, to)
            }
            Values::String(strings) => strings.finish::<Utf8Type>(nulls)?,
            Values::Binary(strings) => strings.finish::<BinaryType>(nulls)?,
            Values::List(ends, items) => {
                let item = types::list_item(items.data_type.clone());
                Arc::new(ListArray::try_new(item, ends.finish()?, items.finish()?, nulls)?)
            }
            Values::Map(ends, keys, values) => {
                let entries = types::map_entries(DataType::Utf8, values.data_type.clone());
                let DataType::Struct(pair) = entries.data_type().clone() else {
                    return Err(Error::bug("a map's entries are not a struct"));
                };
                let pairs =
                    StructArray::try_new(pair, vec![keys.finish::<Utf8Type>(None)?, values.finish()?], None)?;
                Arc::new(MapArray::try_new(entries, ends.finish()?, pairs, nulls, false)?)
            }
            Values::Struct(record) => Arc::new(record.finish(nulls)?),
        })
    }
}

/// Adds a value if there is one and it fits, and says whether it did.
#[inline]
pub(crate) fn push_some<T>(values: &mut Vec<T>, value: Option<impl TryInto<T>>) -> bool {
    value.and_then(|value| value.try_into().ok()).map(|value| values.push(value)).is_some()
}
