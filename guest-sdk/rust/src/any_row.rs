//! A row whose columns the query chooses.

use std::fmt::{self, Display};

use crate::{
    Date, Error, Result, Timestamp, TimestampNtz, Value,
    column::Column,
    json,
    schema::{DataType, Field},
    value::{decimal_text, text},
};

/// A stateful function's key, or the row of a sink that takes every column.
///
/// It prints as its values joined with `/`.
#[derive(Clone, Copy)]
pub struct AnyRow<'a> {
    pub(crate) columns: &'a [Column],
    pub(crate) row: usize,
}

impl<'a> AnyRow<'a> {
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.columns.iter().map(|column| &*column.field.name)
    }

    /// A column by name, ignoring case. `T` must be its exact type.
    pub fn get<T: Value<'a>>(&self, name: &str) -> Result<T> {
        let Some(column) = self.columns.iter().find(|column| column.field.name.eq_ignore_ascii_case(name))
        else {
            let names = self.names().collect::<Vec<_>>().join(", ");
            return Err(Error::new(format!("there is no column `{name}` among ({names})")));
        };
        let (found, wanted) = (&column.field.data_type, T::data_type());
        if *found != wanted {
            return Err(Error::new(format!(
                "column `{name}` is {found}, not {wanted}; cast it in the query"
            )));
        }
        T::read(column, self.row)
    }

    /// An object. Times are ISO 8601 text, decimals are text too, and binary is an array of bytes.
    pub fn to_json(&self) -> json::Value {
        self.columns.iter().map(|column| (column.field.name.clone(), to_json(column, self.row))).collect()
    }
}

impl Display for AnyRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, column) in self.columns.iter().enumerate() {
            if index > 0 {
                f.write_str("/")?;
            }
            match column.field.data_type {
                DataType::String if !column.is_null(self.row) => f.write_str(text(column, self.row))?,
                _ => match to_json(column, self.row) {
                    json::Value::String(text) => f.write_str(&text)?,
                    json::Value::Number(number) => number.fmt(f)?,
                    other => write!(f, "{other}")?,
                },
            }
        }
        Ok(())
    }
}

fn to_json(column: &Column, row: usize) -> json::Value {
    if column.is_null(row) {
        return json::Value::Null;
    }
    let int = || i32::from_le_bytes(column.fixed()[row]);
    let long = || i64::from_le_bytes(column.fixed()[row]);
    let child = |index: usize, row| to_json(&column.children[index], row);
    match column.field.data_type {
        DataType::Boolean => column.bit(row).into(),
        DataType::TinyInt => i8::from_le_bytes(column.fixed()[row]).into(),
        DataType::SmallInt => i16::from_le_bytes(column.fixed()[row]).into(),
        DataType::Int | DataType::YearMonthInterval => int().into(),
        DataType::BigInt | DataType::DayTimeInterval => long().into(),
        DataType::Float => float(f32::from_le_bytes(column.fixed()[row])),
        DataType::Double => float(f64::from_le_bytes(column.fixed()[row])),
        DataType::Decimal(_, scale) => decimal_text(i128::from_le_bytes(column.fixed()[row]), scale).into(),
        DataType::String => text(column, row).into(),
        DataType::Binary => column.slice(row).into(),
        DataType::Date => Date(int()).to_string().into(),
        DataType::Timestamp => Timestamp(long()).to_string().into(),
        DataType::TimestampNtz => TimestampNtz(long()).to_string().into(),
        DataType::Array(_) => column.range(row).map(|index| child(0, index)).collect(),
        DataType::Map(..) => {
            let key = |row| AnyRow { columns: &column.children[..1], row }.to_string();
            column.range(row).map(|index| (key(index), child(1, index))).collect()
        }
        DataType::Struct(_) => AnyRow { columns: &column.children, row }.to_json(),
    }
}

/// By way of its shortest text, so that a FLOAT gains no digits. NaN and the infinities stay text.
fn float(number: impl Display) -> json::Value {
    let text = number.to_string();
    text.parse().ok().and_then(json::Number::from_f64).map_or(text.into(), json::Value::Number)
}

/// It declares no columns, which is how a sink asks for all of them. It cannot be written.
impl<'a> Value<'a> for AnyRow<'a> {
    fn data_type() -> DataType {
        DataType::Struct(Vec::new())
    }

    fn read_present(column: &'a Column, row: usize) -> Result<Self> {
        Self::read_row(&column.children, row)
    }

    fn write(&self, _: &mut Column) {
        unreachable!("the host refuses a schema with an empty struct in it");
    }

    fn fields(_: &str) -> Vec<Field> {
        Vec::new()
    }

    fn read_row(columns: &'a [Column], row: usize) -> Result<Self> {
        Ok(Self { columns, row })
    }
}
