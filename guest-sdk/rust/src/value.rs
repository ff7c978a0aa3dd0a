//! Rust's types as column types.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    fmt::{self, Display},
    hash::Hash,
};

use crate::{
    Date, Result, Timestamp, TimestampNtz,
    column::Column,
    schema::{DataType, Field},
};

/// A type that a column can hold. `#[derive(Row)]` makes a struct one.
///
/// | Rust | Column |
/// |---|---|
/// | `bool`, `i8`, `i16`, `i32`, `i64`, `f32`, `f64` | BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE |
/// | `&str`, `String`, `Cow<str>` | STRING |
/// | `&[u8]`, `Vec<u8>` | BINARY |
/// | [`Decimal`], [`Date`], [`Timestamp`], [`TimestampNtz`] | DECIMAL, DATE, TIMESTAMP, TIMESTAMP_NTZ |
/// | `Vec<T>` | ARRAY |
/// | `Vec<(K, V)>`, `BTreeMap<K, V>`, `HashMap<K, V>` | MAP |
/// | `Option<T>` | `T`, or NULL |
///
/// Where a whole row is wanted, a struct is its fields, and any other type is a single column.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type that a column can hold",
    note = "put `#[derive(wasmill::Row)]` on a struct; integers must be signed"
)]
pub trait Value<'a>: Sized {
    #[doc(hidden)]
    const NULLABLE: bool = false;

    #[doc(hidden)]
    fn data_type() -> DataType;

    /// Reads a value that is not NULL, unless the type is `NULLABLE`.
    #[doc(hidden)]
    fn read_present(column: &'a Column, row: usize) -> Result<Self>;

    #[doc(hidden)]
    fn write(&self, column: &mut Column);

    #[doc(hidden)]
    #[inline]
    fn read(column: &'a Column, row: usize) -> Result<Self> {
        if !Self::NULLABLE && column.is_null(row) {
            return Err(column.unexpected_null());
        }
        Self::read_present(column, row)
    }

    #[doc(hidden)]
    fn read_all(column: &'a Column, rows: usize) -> Result<Vec<Self>> {
        (0..rows).map(|row| Self::read_present(column, row)).collect()
    }

    #[doc(hidden)]
    fn write_rows(values: &[Self], columns: &mut [Column]) {
        values.iter().for_each(|value| value.write_row(columns));
    }

    /// The columns of this type as a whole row. `name` is for a type that has no field names.
    #[doc(hidden)]
    fn fields(name: &str) -> Vec<Field> {
        vec![Field::new(name, Self::data_type())]
    }

    #[doc(hidden)]
    #[inline]
    fn read_row(columns: &'a [Column], row: usize) -> Result<Self> {
        Self::read(&columns[0], row)
    }

    #[doc(hidden)]
    #[inline]
    fn write_row(&self, columns: &mut [Column]) {
        self.write(&mut columns[0]);
    }
}

/// A DECIMAL: the number times 10 to the power of `SCALE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const PRECISION: u8, const SCALE: u8>(pub i128);

impl<const PRECISION: u8, const SCALE: u8> Display for Decimal<PRECISION, SCALE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&decimal_text(self.0, SCALE))
    }
}

pub fn decimal_text(unscaled: i128, scale: u8) -> String {
    let mut text = format!("{:01$}", unscaled, usize::from(scale) + 1 + usize::from(unscaled < 0));
    if scale > 0 {
        text.insert(text.len() - usize::from(scale), '.');
    }
    text
}

macro_rules! fixed {
    ($([$($generics:tt)*] $type:ty, $data_type:expr, $native:ty, $wrap:expr $(, $inner:tt)?;)*) => {$(
        impl<$($generics)*> Value<'_> for $type {
            fn data_type() -> DataType {
                $data_type
            }

            #[inline]
            fn read_present(column: &Column, row: usize) -> Result<Self> {
                Ok($wrap(<$native>::from_le_bytes(column.fixed()[row])))
            }

            #[inline]
            fn write(&self, column: &mut Column) {
                column.push_fixed(self$(.$inner)?.to_le_bytes());
            }

            fn read_all(column: &Column, rows: usize) -> Result<Vec<Self>> {
                Ok(column.fixed()[..rows].iter().map(|bytes| $wrap(<$native>::from_le_bytes(*bytes))).collect())
            }

            fn write_rows(values: &[Self], columns: &mut [Column]) {
                columns[0].extend_fixed(values.iter().map(|value| value$(.$inner)?.to_le_bytes()));
            }
        }
    )*};
}

fixed! {
    [] i8, DataType::TinyInt, i8, Self::from;
    [] i16, DataType::SmallInt, i16, Self::from;
    [] i32, DataType::Int, i32, Self::from;
    [] i64, DataType::BigInt, i64, Self::from;
    [] f32, DataType::Float, f32, Self::from;
    [] f64, DataType::Double, f64, Self::from;
    [] Date, DataType::Date, i32, Self, 0;
    [] Timestamp, DataType::Timestamp, i64, Self, 0;
    [] TimestampNtz, DataType::TimestampNtz, i64, Self, 0;
    [const P: u8, const S: u8] Decimal<P, S>, DataType::Decimal(P, S), i128, Self, 0;
}

impl Value<'_> for bool {
    fn data_type() -> DataType {
        DataType::Boolean
    }

    #[inline]
    fn read_present(column: &Column, row: usize) -> Result<Self> {
        Ok(column.bit(row))
    }

    #[inline]
    fn write(&self, column: &mut Column) {
        column.push_bit(*self);
    }
}

#[inline]
pub fn text(column: &Column, row: usize) -> &str {
    // SAFETY: only STRING columns are read as text, and the host's are UTF-8. Checking each value
    // again would cost more than a trivial function does.
    unsafe { std::str::from_utf8_unchecked(column.slice(row)) }
}

macro_rules! sliced {
    ($($type:ty, $data_type:ident, $read:path, $target:ty;)*) => {$(
        impl<'a> Value<'a> for $type {
            fn data_type() -> DataType {
                DataType::$data_type
            }

            #[inline]
            fn read_present(column: &'a Column, row: usize) -> Result<Self> {
                Ok($read(column, row).into())
            }

            #[inline(always)]
            fn write(&self, column: &mut Column) {
                let value: &$target = self;
                column.push_slice(value.as_ref());
            }
        }
    )*};
}

sliced! {
    &'a str, String, text, str;
    String, String, text, str;
    Cow<'a, str>, String, text, str;
    &'a [u8], Binary, Column::slice, [u8];
    Vec<u8>, Binary, Column::slice, [u8];
}

impl<'a, T: Value<'a>> Value<'a> for Option<T> {
    const NULLABLE: bool = true;

    fn data_type() -> DataType {
        T::data_type()
    }

    #[inline]
    fn read_present(column: &'a Column, row: usize) -> Result<Self> {
        if column.is_null(row) { Ok(None) } else { T::read_present(column, row).map(Some) }
    }

    #[inline]
    fn write(&self, column: &mut Column) {
        match self {
            Some(value) => value.write(column),
            None => column.push_null(),
        }
    }
}

impl<'a, T: Value<'a>> Value<'a> for Vec<T> {
    fn data_type() -> DataType {
        DataType::Array(T::data_type().into())
    }

    fn read_present(column: &'a Column, row: usize) -> Result<Self> {
        column.range(row).map(|index| T::read(&column.children[0], index)).collect()
    }

    fn write(&self, column: &mut Column) {
        self.iter().for_each(|element| element.write(&mut column.children[0]));
        column.end_collection();
    }
}

macro_rules! maps {
    ($($type:ty $(: $($bound:ident),*)?;)*) => {$(
        impl<'a, K: Value<'a> $($(+ $bound)*)?, V: Value<'a>> Value<'a> for $type {
            fn data_type() -> DataType {
                DataType::Map(K::data_type().into(), V::data_type().into())
            }

            fn read_present(column: &'a Column, row: usize) -> Result<Self> {
                let entry = |i| Ok((K::read(&column.children[0], i)?, V::read(&column.children[1], i)?));
                column.range(row).map(entry).collect()
            }

            fn write(&self, column: &mut Column) {
                for (key, value) in self {
                    key.write(&mut column.children[0]);
                    value.write(&mut column.children[1]);
                }
                column.end_collection();
            }
        }
    )*};
}

maps! {
    Vec<(K, V)>;
    BTreeMap<K, V>: Ord;
    HashMap<K, V>: Eq, Hash;
}

/// A row without columns, as the value of a map that serves as a set.
impl Value<'_> for () {
    fn data_type() -> DataType {
        DataType::Struct(Vec::new())
    }

    fn read_present(_: &Column, _: usize) -> Result<Self> {
        Ok(())
    }

    fn write(&self, column: &mut Column) {
        column.end_struct();
    }

    fn fields(_: &str) -> Vec<Field> {
        Vec::new()
    }

    fn read_row(_: &[Column], _: usize) -> Result<Self> {
        Ok(())
    }

    fn write_row(&self, _: &mut [Column]) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::column::Owned;

    #[test]
    fn buffers_are_those_of_the_abi() {
        let mut rows = Owned::new(vec![Field::new("tags", <Vec<Option<&str>>>::data_type())]);
        for value in [Some(vec![Some("a"), None]), None] {
            value.write_row(rows.add_rows_in_turn(1));
        }
        let table = rows.take().data;
        let offsets = |last| vec![0, 0, 0, 0, last, 0, 0, 0, last, 0, 0, 0];
        assert_eq!(table.buffers, [vec![0xfd], offsets(2), vec![0xfd], offsets(1), vec![b'a']]);

        rows.table.load(table);
        assert_eq!(rows.table.row::<Vec<Option<&str>>>(0).unwrap(), [Some("a"), None]);
        assert!(rows.table.row::<Vec<&str>>(0).unwrap_err().to_string().contains("`tags` holds a NULL"));
        assert_eq!(rows.table.row::<Option<Vec<String>>>(1).unwrap(), None);
    }

    #[test]
    fn strings_of_every_short_length_survive() {
        let all: String = ('0'..='z').collect();
        let mut rows = Owned::new(String::fields("text"));
        (0..40).for_each(|length| (&all[..length]).write_row(rows.add_rows_in_turn(1)));
        let table = rows.take().data;
        rows.table.load(table);
        (0..40).for_each(|length| assert_eq!(rows.table.row::<&str>(length).unwrap(), &all[..length]));
    }

    #[test]
    fn decimals_print_with_their_scale() {
        assert_eq!([decimal_text(-5, 2), decimal_text(1234, 2), decimal_text(7, 0)], ["-0.05", "12.34", "7"]);
    }
}
