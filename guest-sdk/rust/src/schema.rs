//! Column types, and their DDL.

use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq)]
pub enum DataType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal(u8, u8),
    String,
    Binary,
    Date,
    Timestamp,
    TimestampNtz,
    DayTimeInterval,
    YearMonthInterval,
    Array(Box<DataType>),
    Map(Box<DataType>, Box<DataType>),
    Struct(Vec<Field>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
}

/// A name comes before any other that it starts.
const NAMES: [(&str, DataType); 14] = [
    ("BOOLEAN", DataType::Boolean),
    ("TINYINT", DataType::TinyInt),
    ("SMALLINT", DataType::SmallInt),
    ("INTERVAL DAY TO SECOND", DataType::DayTimeInterval),
    ("INTERVAL YEAR TO MONTH", DataType::YearMonthInterval),
    ("INT", DataType::Int),
    ("BIGINT", DataType::BigInt),
    ("FLOAT", DataType::Float),
    ("DOUBLE", DataType::Double),
    ("STRING", DataType::String),
    ("BINARY", DataType::Binary),
    ("DATE", DataType::Date),
    ("TIMESTAMP_NTZ", DataType::TimestampNtz),
    ("TIMESTAMP", DataType::Timestamp),
];

impl DataType {
    /// The bytes of one value, for a type that has a fixed number.
    pub(crate) fn width(&self) -> Option<usize> {
        match self {
            Self::TinyInt => Some(1),
            Self::SmallInt => Some(2),
            Self::Int | Self::Float | Self::Date | Self::YearMonthInterval => Some(4),
            Self::BigInt | Self::Double | Self::Timestamp | Self::TimestampNtz | Self::DayTimeInterval => {
                Some(8)
            }
            Self::Decimal(..) => Some(16),
            _ => None,
        }
    }
}

impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "DECIMAL({precision},{scale})"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key},{value}>"),
            Self::Struct(fields) => write!(f, "STRUCT<{}>", ddl(fields)),
            simple => {
                NAMES.iter().filter(|(_, found)| found == simple).try_for_each(|(name, _)| f.write_str(name))
            }
        }
    }
}

impl Field {
    pub fn new(name: &str, data_type: DataType) -> Self {
        Self { name: name.into(), data_type }
    }
}

pub fn ddl(fields: &[Field]) -> String {
    let show = |field: &Field| format!("`{}` {}", field.name.replace('`', "``"), field.data_type);
    fields.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Reads the host's canonical DDL.
pub fn parse(text: &str) -> Option<Vec<Field>> {
    let mut parser = Parser(text);
    let fields = if text.is_empty() { Vec::new() } else { parser.fields()? };
    parser.0.is_empty().then_some(fields)
}

struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.0.strip_prefix(text).map(|rest| self.0 = rest).is_some()
    }

    /// The text before the first of `marks`, which is consumed too.
    fn until(&mut self, marks: &[char]) -> Option<&str> {
        let (text, rest) = self.0.split_once(marks)?;
        self.0 = rest;
        Some(text)
    }

    fn fields(&mut self) -> Option<Vec<Field>> {
        let mut fields = Vec::new();
        while fields.is_empty() || self.eat(", ") {
            let mut parts = Vec::new();
            while self.eat("`") {
                parts.push(self.until(&['`'])?.to_owned());
            }
            let name = parts.join("`") + self.until(&[' '])?.trim_end_matches(':');
            fields.push(Field { name, data_type: self.data_type()? });
        }
        Some(fields)
    }

    fn data_type(&mut self) -> Option<DataType> {
        if self.eat("DECIMAL(") {
            return Some(DataType::Decimal(
                self.until(&[','])?.parse().ok()?,
                self.until(&[')'])?.parse().ok()?,
            ));
        }
        let nested = if self.eat("ARRAY<") {
            DataType::Array(self.data_type()?.into())
        } else if self.eat("MAP<") {
            let key = self.data_type()?;
            self.eat(",");
            DataType::Map(key.into(), self.data_type()?.into())
        } else if self.eat("STRUCT<") {
            DataType::Struct(self.fields()?)
        } else {
            return NAMES.into_iter().find(|(name, _)| self.eat(name)).map(|(_, data_type)| data_type);
        };
        self.eat(">").then_some(nested)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_ddl_is_read() {
        let text = "`a ``b` DECIMAL(9,2), m MAP<INT,ARRAY<STRUCT<t: TIMESTAMP_NTZ, `x:`: DATE>>>";
        let fields = parse(text).unwrap();
        assert_eq!(fields[0], Field::new("a `b", DataType::Decimal(9, 2)));
        assert_eq!(fields[1].data_type.to_string(), "MAP<INT,ARRAY<STRUCT<`t` TIMESTAMP_NTZ, `x:` DATE>>>");
        assert_eq!(parse(&ddl(&fields)), Some(fields));
        assert_eq!(parse("a INT,"), None);
    }
}
