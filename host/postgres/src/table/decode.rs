//! From PostgreSQL's binary values to Arrow columns.

use arrow::{
    array::{ArrayRef, NullBufferBuilder},
    buffer::OffsetBuffer,
    datatypes::{DataType, IntervalMonthDayNano, IntervalUnit},
};
use tokio_postgres::{
    Row,
    types::{FromSql, Type},
};
use wasmill_expr::{Builder, Value, nested};
use wasmill_model::{Error, Result, Zone, types::type_name};

use super::columns::Column;
use crate::{
    connection::get,
    numeric,
    types::{DAY_MICROS, EPOCH_DAYS, EPOCH_MICROS, Wire, innermost},
};

/// 0001-01-01 and 9999-12-31, which Spark gives for `-infinity` and `infinity`.
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;

/// A value's bytes, whatever its type.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub(super) fn column(column: &Column, rows: &[Row], at: usize, zone: Zone) -> Result<ArrayRef> {
    let element = innermost(&column.data_type);
    let dimensions = Wire::of(&column.data_type).map_or(0, |wire| wire.dimensions);
    let mut decoder = Decoder {
        element,
        local_zone: column.is_local.then_some(zone),
        values: Builder::new(element, rows.len()),
        lengths: vec![Vec::new(); dimensions],
        nulls: NullBufferBuilder::new(rows.len()),
    };
    let read = rows.iter().try_for_each(|row| decoder.push(get::<Option<Raw>>(row, at)?.map(|raw| raw.0)));
    read.and_then(|()| decoder.finish()).map_err(|error| {
        Error::data(format!(
            "column `{}` is read as {}: {error}; give it another type, such as STRING, in option `customSchema`",
            column.name,
            type_name(&column.data_type)
        ))
    })
}

struct Decoder<'a> {
    element: &'a DataType,
    local_zone: Option<Zone>,
    values: Builder,
    /// For each dimension, the outermost first, the length of each of its lists.
    lengths: Vec<Vec<usize>>,
    /// Of the outermost lists. The others are never NULL.
    nulls: NullBufferBuilder,
}

impl Decoder<'_> {
    fn push(&mut self, value: Option<&[u8]>) -> Result<()> {
        if self.lengths.is_empty() {
            return self.push_element(value);
        }
        self.nulls.append(value.is_some());
        let mut rest = value.unwrap_or(&[0; 4]);
        let dimensions = length(&mut rest)?.ok_or_else(malformed)?;
        if dimensions == 0 {
            self.lengths[0].push(0);
            return Ok(());
        }
        if dimensions != self.lengths.len() {
            return Err(Error::data(format!("an array has {dimensions} dimensions")));
        }
        // Whether there are NULLs, and the elements' type.
        take::<8>(&mut rest)?;
        let mut count = 1usize;
        for lengths in &mut self.lengths {
            let length = length(&mut rest)?.ok_or_else(malformed)?;
            let _first_index = take::<4>(&mut rest)?;
            lengths.extend(std::iter::repeat_n(length, count));
            count = count.checked_mul(length).filter(|count| *count <= rest.len()).ok_or_else(malformed)?;
        }
        for _ in 0..count {
            let element = length(&mut rest)?.map(|length| rest.split_off(..length).ok_or_else(malformed));
            self.push_element(element.transpose()?)?;
        }
        Ok(())
    }

    fn push_element(&mut self, bytes: Option<&[u8]>) -> Result<()> {
        let Some(mut bytes) = bytes else { return self.values.push(Value::Null) };
        let rest = &mut bytes;
        let value: Value = match self.element {
            DataType::Boolean => (take(rest)? != [0]).into(),
            DataType::Int8 | DataType::Int16 => i64::from(i16::from_be_bytes(take(rest)?)).into(),
            DataType::Int32 => i32::from_be_bytes(take(rest)?).into(),
            DataType::Int64 => i64::from_be_bytes(take(rest)?).into(),
            DataType::Float32 => f64::from(f32::from_be_bytes(take(rest)?)).into(),
            DataType::Float64 => f64::from_be_bytes(take(rest)?).into(),
            DataType::Decimal128(_, scale) => numeric::read(bytes, *scale)?.into(),
            DataType::Date32 => match i32::from_be_bytes(take(rest)?) {
                i32::MIN => FIRST_DAY.into(),
                i32::MAX => LAST_DAY.into(),
                days => (i64::from(days) + EPOCH_DAYS).into(),
            },
            DataType::Timestamp(..) => self.timestamp(i64::from_be_bytes(take(rest)?))?.into(),
            DataType::Duration(_) | DataType::Interval(_) => interval(self.element, rest)?,
            _ => bytes.into(),
        };
        self.values.push(value)
    }

    fn timestamp(&self, micros: i64) -> Result<i64> {
        match micros {
            i64::MIN => Ok(FIRST_DAY * DAY_MICROS),
            i64::MAX => Ok((LAST_DAY + 1) * DAY_MICROS - 1000),
            _ => {
                let micros = micros.checked_add(EPOCH_MICROS);
                let micros = micros.ok_or_else(|| Error::data("a time is after the year 294246"))?;
                Ok(self.local_zone.map_or(micros, |zone| zone.to_instant(micros)))
            }
        }
    }

    fn finish(mut self) -> Result<ArrayRef> {
        let mut array = self.values.finish()?;
        for (depth, lengths) in self.lengths.into_iter().enumerate().rev() {
            let nulls = if depth == 0 { self.nulls.finish() } else { None };
            array = nested::Shape { offsets: OffsetBuffer::from_lengths(lengths), nulls }.list(array)?;
        }
        Ok(array)
    }
}

fn interval(wanted: &DataType, rest: &mut &[u8]) -> Result<Value<'static>> {
    let micros = i64::from_be_bytes(take(rest)?);
    let (days, months) = (i32::from_be_bytes(take(rest)?), i32::from_be_bytes(take(rest)?));
    let value = match wanted {
        DataType::Duration(_) => {
            let total = i64::from(days).checked_mul(DAY_MICROS).and_then(|days| days.checked_add(micros));
            total.filter(|_| months == 0).map(Value::Int)
        }
        DataType::Interval(IntervalUnit::YearMonth) => (days == 0 && micros == 0).then(|| months.into()),
        _ => micros.checked_mul(1000).map(|nanos| IntervalMonthDayNano::new(months, days, nanos).into()),
    };
    value
        .ok_or_else(|| Error::data(format!("{months} months {days} days {micros} microseconds does not fit")))
}

fn malformed() -> Error {
    Error::data("the server sent a malformed value")
}

fn take<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N]> {
    let (head, tail) = rest.split_first_chunk().ok_or_else(malformed)?;
    *rest = tail;
    Ok(*head)
}

/// `None` for the -1 that stands for NULL.
fn length(rest: &mut &[u8]) -> Result<Option<usize>> {
    Ok(usize::try_from(i32::from_be_bytes(take(rest)?)).ok())
}
