use arrow::{
    array::{Array, ArrayRef, AsArray},
    buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer},
    datatypes::{DataType, Float32Type, Float64Type},
};
use wasmill_model::Result;

use super::{I64_BYTES, Rows, is_long, unsupported, write_i64, write_varint};

/// Writes the rows of some columns.
pub struct Encoder {
    columns: Vec<Column>,
}

struct Column {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Null,
    Boolean(BooleanBuffer),
    Long(ScalarBuffer<i64>),
    Fixed(Buffer, usize),
    Bytes(OffsetBuffer<i32>, Buffer),
    List(OffsetBuffer<i32>, Box<Column>),
    Struct(Vec<Column>),
}

impl Encoder {
    /// Keeps every bit.
    pub fn values(columns: &[ArrayRef]) -> Result<Self> {
        Ok(Self { columns: Column::all(columns, false)? })
    }

    /// Makes every NaN one key, and 0.0 and -0.0 one key.
    pub fn keys(columns: &[ArrayRef]) -> Result<Self> {
        Ok(Self { columns: Column::all(columns, true)? })
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        self.columns.iter().for_each(|column| column.write(row, out));
    }

    pub fn rows(&self, count: usize) -> Rows {
        if !self.columns.iter().all(Column::is_plain) {
            let mut rows = Rows::with_capacity(count, count * 16 * self.columns.len());
            (0..count).for_each(|row| rows.push_with(|out| self.write(row, out)));
            return rows;
        }
        // Each row's length, then its start, and once every column has been written its end.
        let mut ends = vec![0; count];
        self.columns.iter().for_each(|column| column.measure(&mut ends));
        let total = ends.iter_mut().fold(0, |start, length| start + std::mem::replace(length, start));
        let mut bytes = vec![0; total];
        self.columns.iter().for_each(|column| column.fill(&mut ends, &mut bytes));
        Rows { bytes, ends }
    }
}

impl Column {
    fn all(arrays: &[ArrayRef], is_key: bool) -> Result<Vec<Self>> {
        arrays.iter().map(|array| Self::new(array, is_key)).collect()
    }

    fn new(array: &dyn Array, is_key: bool) -> Result<Self> {
        let list = |offsets: &OffsetBuffer<i32>, items: &dyn Array| {
            Self::new(items, is_key).map(|items| Values::List(offsets.clone(), items.into()))
        };
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean().values().clone()),
            // Adding zero turns -0.0 into 0.0.
            DataType::Float32 if is_key => {
                let floats = array.as_primitive::<Float32Type>().values().iter();
                Values::Fixed(
                    floats.map(|v| if v.is_nan() { 0x7fc0_0000 } else { (v + 0.0).to_bits() }).collect(),
                    4,
                )
            }
            DataType::Float64 if is_key => {
                let floats = array.as_primitive::<Float64Type>().values().iter();
                Values::Fixed(
                    floats.map(|v| if v.is_nan() { 0x7ff8 << 48 } else { (v + 0.0).to_bits() }).collect(),
                    8,
                )
            }
            DataType::Utf8 => {
                let text = array.as_string::<i32>();
                Values::Bytes(text.offsets().clone(), text.values().clone())
            }
            DataType::Binary => {
                let bytes = array.as_binary::<i32>();
                Values::Bytes(bytes.offsets().clone(), bytes.values().clone())
            }
            DataType::List(_) => list(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())?,
            DataType::Map(..) => list(array.as_map().offsets(), array.as_map().entries())?,
            DataType::Struct(_) => Values::Struct(Self::all(array.as_struct().columns(), is_key)?),
            other => {
                let width = other.primitive_width().ok_or_else(|| unsupported(other))?;
                let data = array.to_data();
                let buffer = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
                if is_long(other) { Values::Long(buffer.into()) } else { Values::Fixed(buffer, width) }
            }
        };
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), values })
    }

    /// Whether it can be written a column at a time, which spares each value the choice of how.
    fn is_plain(&self) -> bool {
        match &self.values {
            _ if self.nulls.is_some() => false,
            Values::Null | Values::List(..) => false,
            Values::Struct(fields) => fields.iter().all(Self::is_plain),
            Values::Bytes(offsets, _) => offsets.lengths().fold(0, usize::max) < 0x7f,
            _ => true,
        }
    }

    fn measure(&self, lengths: &mut [usize]) {
        let width = match &self.values {
            Values::Long(_) => I64_BYTES,
            Values::Fixed(_, width) => 1 + width,
            Values::Bytes(offsets, _) => {
                return lengths
                    .iter_mut()
                    .zip(offsets.lengths())
                    .for_each(|(sum, length)| *sum += 1 + length);
            }
            Values::Struct(fields) => {
                fields.iter().for_each(|field| field.measure(lengths));
                1
            }
            _ => 1,
        };
        lengths.iter_mut().for_each(|sum| *sum += width);
    }

    /// Writes each row's value at its cursor, and moves that on.
    fn fill(&self, cursors: &mut [usize], out: &mut [u8]) {
        #[inline(always)]
        fn put(cursor: &mut usize, out: &mut [u8], head: u8, rest: &[u8]) {
            let place = &mut out[*cursor..][..1 + rest.len()];
            place[0] = head;
            place[1..].copy_from_slice(rest);
            *cursor += place.len();
        }
        let each = cursors.iter_mut();
        match &self.values {
            Values::Boolean(bits) => {
                each.zip(bits).for_each(|(at, bit)| put(at, out, 1 + u8::from(bit), &[]))
            }
            Values::Long(values) => {
                each.zip(values).for_each(|(at, value)| put(at, out, 1, &(value ^ i64::MIN).to_be_bytes()))
            }
            Values::Fixed(bytes, width) => {
                each.zip(bytes.chunks(*width)).for_each(|(at, value)| put(at, out, 1, value))
            }
            Values::Bytes(offsets, bytes) => each.zip(offsets.windows(2)).for_each(|(at, ends)| {
                let value = &bytes[ends[0] as usize..ends[1] as usize];
                put(at, out, value.len() as u8 + 1, value)
            }),
            Values::Struct(fields) => {
                each.for_each(|at| put(at, out, 1, &[]));
                fields.iter().for_each(|field| field.fill(cursors, out));
            }
            Values::Null | Values::List(..) => unreachable!("not a plain column"),
        }
    }

    #[inline]
    fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return out.push(0);
        }
        match &self.values {
            Values::Null => out.push(0),
            Values::Boolean(bits) => out.push(1 + u8::from(bits.value(row))),
            Values::Long(values) => write_i64(values[row], out),
            Values::Fixed(bytes, width) => {
                out.push(1);
                out.extend_from_slice(&bytes[row * width..][..*width]);
            }
            Values::Bytes(offsets, bytes) => {
                let value = &bytes[offsets[row] as usize..offsets[row + 1] as usize];
                write_varint(value.len() + 1, out);
                out.extend_from_slice(value);
            }
            Values::List(offsets, items) => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                write_varint(range.len() + 1, out);
                range.for_each(|item| items.write(item, out));
            }
            Values::Struct(fields) => {
                out.push(1);
                fields.iter().for_each(|field| field.write(row, out));
            }
        }
    }
}
