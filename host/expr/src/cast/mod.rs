//! `CAST` and `TRY_CAST`.

mod scalar;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, new_null_array},
    datatypes::{
        ArrowPrimitiveType,
        DataType::{self, *},
        Decimal128Type, Int32Type, Int64Type,
    },
};
use wasmill_model::{
    Result, Zone, refuse,
    types::{self, type_name},
};

use crate::{Call, Expr, Operation, coerce::is_datetime, decimal, interval::Span, nested};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CastMode {
    /// A value that cannot be cast is an error.
    Ansi,
    /// A value that cannot be cast is NULL.
    Try,
}

#[derive(Clone, Copy)]
struct Cast {
    mode: CastMode,
    zone: Zone,
    /// The units of the interval that is cast from or to.
    span: Option<Span>,
}

pub fn can_cast(from: &DataType, to: &DataType) -> bool {
    let is_countable = |other: &DataType| decimal::shape(other).is_some();
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (_, Utf8) => true,
        (Utf8, _) => !to.is_nested() && !to.is_null() && *to != types::CALENDAR_INTERVAL,
        (List(from), List(to)) | (Map(from, _), Map(to, _)) => can_cast(from.data_type(), to.data_type()),
        (Struct(from), Struct(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(a, b)| can_cast(a.data_type(), b.data_type()))
        }
        _ if is_datetime(from) && is_datetime(to) => true,
        (Boolean | Timestamp(_, Some(_)), other) | (other, Boolean | Timestamp(_, Some(_))) => {
            other.is_numeric()
        }
        _ if Span::of(from).is_some() => is_countable(to),
        _ if Span::of(to).is_some() => is_countable(from),
        _ => from.is_numeric() && to.is_numeric(),
    }
}

fn check(from: &DataType, to: &DataType) -> Result<()> {
    let way_out = match (from, to) {
        _ if can_cast(from, to) => return Ok(()),
        (Date32, _) if to.is_numeric() => "use unix_date",
        (_, Date32) if from.is_numeric() => "use date_from_unix_date",
        (Utf8, _) if to.is_nested() => "use from_json",
        _ => "convert it with a function, or by way of STRING",
    };
    refuse!("{} cannot be cast to {}; {way_out}", type_name(from), type_name(to))
}

pub fn cast(value: Expr, to: &DataType, mode: CastMode, zone: Zone) -> Result<Expr> {
    if value.data_type() == to {
        return Ok(value);
    }
    let span = value.span();
    if span.is_none() && Span::of(value.data_type()).is_some() && to.is_numeric() {
        refuse!(
            "the units of an interval in a column are not known, so it has no one value as {}; divide it by \
             a unit, as in `x div INTERVAL 1 SECOND`",
            type_name(to)
        );
    }
    Ok(Cast { mode, zone, span }.bind(value, to.clone())?.with_span(Span::of(to)))
}

/// Casts to an interval type that names its units, such as `INTERVAL HOUR`.
pub fn cast_to_interval(value: Expr, span: Span, mode: CastMode) -> Result<Expr> {
    let (to, unit) = (span.data_type(), span.1);
    let cast = if *value.data_type() == to {
        let size = if unit == crate::interval::Unit::Second { 1 } else { unit.size() };
        Call::new(Operation::Cast(mode), vec![value], to, move |args| {
            args.map(&mut |row| Ok((row.int(0) / size * size).into()))
        })
        .fold()
    } else {
        Cast { mode, zone: Zone::UTC, span: Some(span) }.bind(value, to)?
    };
    Ok(cast.with_span(span))
}

pub fn cast_array(array: &ArrayRef, to: &DataType, mode: CastMode, zone: Zone) -> Result<ArrayRef> {
    check(array.data_type(), to)?;
    Cast { mode, zone, span: None }.array(array, to)
}

fn widen<T: ArrowPrimitiveType<Native: Into<i128>>>(integers: &ArrayRef, to: &DataType) -> ArrayRef {
    Arc::new(integers.as_primitive::<T>().unary::<_, Decimal128Type>(Into::into).with_data_type(to.clone()))
}

impl Cast {
    fn bind(self, value: Expr, to: DataType) -> Result<Expr> {
        check(value.data_type(), &to)?;
        let call = Call::new(Operation::Cast(self.mode), vec![value], to, move |args| {
            self.array(&args.columns[0], args.data_type())
        });
        Ok(call.fold())
    }

    fn array(self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match (array.data_type(), to) {
            (from, _) if from == to => Ok(array.clone()),
            (Null, _) => Ok(new_null_array(to, array.len())),
            // Arithmetic with a decimal widens an integer like this, which cannot fail.
            (Int64, Decimal128(20.., 0)) => Ok(widen::<Int64Type>(array, to)),
            (Int32, Decimal128(10.., 0)) => Ok(widen::<Int32Type>(array, to)),
            (_, List(item)) => {
                let (shape, children) = nested::unpack(array)?;
                shape.list(self.array(&children[0], item.data_type())?)
            }
            (_, Struct(fields)) => {
                let cast_field = |i: usize| self.array(&nested::field(array, i)?, fields[i].data_type());
                let columns = (0..fields.len()).map(cast_field).collect::<Result<_>>()?;
                nested::record(to, columns, array.nulls().cloned(), array.len())
            }
            _ => match types::map_parts(to) {
                Some((key, value)) => {
                    let (shape, children) = nested::unpack(array)?;
                    shape.map(self.array(&children[0], key)?, self.array(&children[1], value)?)
                }
                None => self.scalars(array, to),
            },
        }
    }
}
