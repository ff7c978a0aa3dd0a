//! Spark's types as Arrow types, and their DDL text.
//!
//! Each Spark type has exactly one Arrow form, built by the functions here, and every field is
//! nullable except a map's key. So types compare with `==`, and kernels handle one layout.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};

use crate::{Error, Result, refuse, suggest};

pub const MAX_NESTING: usize = 64;
pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const DAY_TIME_INTERVAL: DataType = DataType::Duration(TimeUnit::Microsecond);
pub const YEAR_MONTH_INTERVAL: DataType = DataType::Interval(IntervalUnit::YearMonth);
/// Spark's calendar interval, which mixes months with days.
pub const CALENDAR_INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// An instant. The Arrow zone is always UTC; the query's time zone is applied by whoever formats it.
pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn field(name: impl Into<String>, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

pub fn schema(fields: impl IntoIterator<Item = FieldRef>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().collect::<Fields>()))
}

pub fn list_item(element: DataType) -> FieldRef {
    field("item", element)
}

pub fn list(element: DataType) -> DataType {
    DataType::List(list_item(element))
}

pub fn map_entries(key: DataType, value: DataType) -> FieldRef {
    let pair = Fields::from(vec![Field::new("key", key, false), Field::new("value", value, true)]);
    Arc::new(Field::new("entries", DataType::Struct(pair), false))
}

pub fn map(key: DataType, value: DataType) -> DataType {
    DataType::Map(map_entries(key, value), false)
}

/// The key and value types of a map.
pub fn map_parts(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(pair) = entries.data_type() else { return None };
    Some((pair.first()?.data_type(), pair.get(1)?.data_type()))
}

/// The type of `window()` and `session_window()` over a time of the given type.
pub fn window(time: DataType) -> DataType {
    DataType::Struct([field("start", time.clone()), field("end", time)].into())
}

/// Whether two names are the same when case is ignored.
pub fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

/// The position of a column, ignoring case.
pub fn find_column(fields: &Fields, name: &str) -> Result<usize> {
    let mut found = (0..fields.len()).filter(|i| same_name(fields[*i].name(), name));
    match (found.next(), found.next()) {
        (Some(index), None) => Ok(index),
        (Some(_), Some(_)) => refuse!("more than one column is named `{name}`; rename one with AS"),
        _ => refuse!(
            "there is no column `{name}`; {}",
            suggest::hint(name, fields.iter().map(|f| &**f.name()))
        ),
    }
}

/// Whether every value of `from` is also a value of `to`, as when a function's input is widened.
pub fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let digits = |integer: &DataType| match integer {
        Int8 => Some(3),
        Int16 => Some(5),
        Int32 => Some(10),
        Int64 => Some(19),
        _ => None,
    };
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (Float32, Float64) | (Int8 | Int16, Float32) | (Int8 | Int16 | Int32, Float64) => true,
        (Decimal128(p, s), Decimal128(q, t)) => t >= s && *q as i8 - t >= *p as i8 - s,
        (_, Decimal128(q, t)) => digits(from).is_some_and(|digits| *q as i8 - t >= digits),
        (List(a), List(b)) | (Map(a, _), Map(b, _)) => widens(a.data_type(), b.data_type()),
        (Struct(a), Struct(b)) => {
            a.len() == b.len()
                && a.iter()
                    .zip(b)
                    .all(|(a, b)| same_name(a.name(), b.name()) && widens(a.data_type(), b.data_type()))
        }
        _ => digits(from).zip(digits(to)).is_some_and(|(from, to)| from <= to),
    }
}

/// A type as Spark's DDL writes it: `BIGINT`, `ARRAY<STRUCT<x: INT>>`.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let simple = match data_type {
        Null => "VOID",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INT",
        Int64 => "BIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 => "STRING",
        Binary => "BINARY",
        Date32 => "DATE",
        Timestamp(_, Some(_)) => "TIMESTAMP",
        Timestamp(_, None) => "TIMESTAMP_NTZ",
        Duration(_) => "INTERVAL DAY TO SECOND",
        Interval(IntervalUnit::YearMonth) => "INTERVAL YEAR TO MONTH",
        Interval(_) => "INTERVAL",
        Decimal128(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        List(item) => return format!("ARRAY<{}>", type_name(item.data_type())),
        Struct(fields) => return format!("STRUCT<{}>", join_fields(fields, ": ")),
        other => {
            return map_parts(other).map_or_else(
                || other.to_string(),
                |(key, value)| format!("MAP<{},{}>", type_name(key), type_name(value)),
            );
        }
    };
    simple.into()
}

/// Columns as DDL, which [`parse_schema`] reads back.
pub fn ddl(fields: &Fields) -> String {
    join_fields(fields, " ")
}

fn join_fields(fields: &Fields, between: &str) -> String {
    let show = |field: &FieldRef| format!("{}{between}{}", quote(field.name()), type_name(field.data_type()));
    fields.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// A name as SQL needs it: in backticks unless it is a plain word.
pub fn quote(name: &str) -> String {
    match !name.is_empty() && name.chars().all(is_word) {
        true => name.into(),
        false => format!("`{}`", name.replace('`', "``")),
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Reads `a INT, b ARRAY<STRING>` or `STRUCT<a: INT>`. `NOT NULL` and comments are read and dropped.
pub fn parse_schema(text: &str) -> Result<SchemaRef> {
    if let Ok(DataType::Struct(fields)) = parse_type(text) {
        return Ok(Arc::new(Schema::new(fields)));
    }
    let mut parser = Parser { rest: text };
    let fields = if text.trim().is_empty() { Fields::empty() } else { parser.fields(0)? };
    parser.end().map(|()| Arc::new(Schema::new(fields)))
}

pub fn parse_type(text: &str) -> Result<DataType> {
    let mut parser = Parser { rest: text };
    let data_type = parser.data_type(0)?;
    parser.end().map(|()| data_type)
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn unexpected(&self, wanted: &str) -> Error {
        let found: String = self.rest.trim_start().chars().take(30).collect();
        let found = if found.is_empty() { "the end".into() } else { format!("`{found}`") };
        Error::invalid(format!(
            "expected {wanted} but found {found}; a schema reads like `id BIGINT, tags ARRAY<STRING>`"
        ))
    }

    fn end(&self) -> Result<()> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.unexpected("a comma or the end")) }
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn keyword(&mut self, choices: &[&str]) -> bool {
        let before = self.rest;
        let word = self.word();
        let found = choices.iter().any(|choice| choice.eq_ignore_ascii_case(word));
        if !found {
            self.rest = before;
        }
        found
    }

    /// The text up to the closing `mark`; a doubled mark stands for itself.
    fn quoted(&mut self, mark: char) -> Result<String> {
        let mut text = String::new();
        loop {
            let (part, rest) =
                self.rest.split_once(mark).ok_or_else(|| self.unexpected("a closing quote"))?;
            text += part;
            self.rest = rest;
            let Some(rest) = rest.strip_prefix(mark) else { return Ok(text) };
            text.push(mark);
            self.rest = rest;
        }
    }

    fn fields(&mut self, depth: usize) -> Result<Fields> {
        let mut fields = Vec::new();
        let mut seen = std::collections::HashSet::new();
        loop {
            let name = match self.eat('`') {
                true => self.quoted('`')?,
                false => Some(self.word())
                    .filter(|w| !w.is_empty())
                    .ok_or_else(|| self.unexpected("a column name"))?
                    .into(),
            };
            if !seen.insert(name.to_lowercase()) {
                refuse!("column `{name}` appears twice (names ignore case); rename one");
            }
            self.eat(':');
            let data_type = self.data_type(depth)?;
            if self.keyword(&["not"]) && !self.keyword(&["null"]) {
                return Err(self.unexpected("NULL"));
            }
            if self.keyword(&["comment"]) {
                let mark = if self.eat('"') { '"' } else { self.expect('\'').map(|()| '\'')? };
                self.quoted(mark)?;
            }
            fields.push(field(name, data_type));
            if !self.eat(',') {
                return Ok(fields.into());
            }
        }
    }

    fn arguments(&mut self) -> Result<Vec<u32>> {
        let mut numbers = Vec::new();
        if self.eat('(') {
            while numbers.is_empty() || self.eat(',') {
                numbers.push(self.word().parse().map_err(|_| self.unexpected("a number"))?);
            }
            self.expect(')')?;
        }
        Ok(numbers)
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType> {
        if depth > MAX_NESTING {
            refuse!("a type is nested more than {MAX_NESTING} deep; flatten it");
        }
        let word = self.word();
        Ok(match word.to_lowercase().as_str() {
            "void" => DataType::Null,
            "boolean" => DataType::Boolean,
            "tinyint" | "byte" => DataType::Int8,
            "smallint" | "short" => DataType::Int16,
            "int" | "integer" => DataType::Int32,
            "bigint" | "long" => DataType::Int64,
            "float" | "real" => DataType::Float32,
            "double" => DataType::Float64,
            "string" => DataType::Utf8,
            "varchar" | "char" => self.arguments().map(|_| DataType::Utf8)?,
            "binary" => DataType::Binary,
            "date" => DataType::Date32,
            "timestamp" | "timestamp_ltz" => timestamp(),
            "timestamp_ntz" => TIMESTAMP_NTZ,
            "decimal" | "dec" | "numeric" => match *self.arguments()? {
                [] => DataType::Decimal128(10, 0),
                [precision @ 1..=38] => DataType::Decimal128(precision as u8, 0),
                [precision @ 1..=38, scale] if scale <= precision => {
                    DataType::Decimal128(precision as u8, scale as i8)
                }
                ref other => refuse!(
                    "DECIMAL{other:?} is out of range; give a precision of 1 to 38 and a scale no larger"
                ),
            },
            "interval" => self.interval(),
            "array" | "map" | "struct" => {
                self.expect('<')?;
                let nested = self.nested(word, depth + 1)?;
                self.expect('>')?;
                nested
            }
            "" => return Err(self.unexpected("a type")),
            _ => refuse!("unknown type `{word}`; {}", suggest::hint(word, TYPE_NAMES.split(' '))),
        })
    }

    fn nested(&mut self, kind: &str, depth: usize) -> Result<DataType> {
        if kind.eq_ignore_ascii_case("struct") {
            let empty = self.rest.trim_start().starts_with('>');
            return Ok(DataType::Struct(if empty { Fields::empty() } else { self.fields(depth)? }));
        }
        let first = self.data_type(depth)?;
        if kind.eq_ignore_ascii_case("array") {
            return Ok(list(first));
        }
        self.expect(',')?;
        Ok(map(first, self.data_type(depth)?))
    }

    fn interval(&mut self) -> DataType {
        let families = [
            (&["year", "month"][..], YEAR_MONTH_INTERVAL),
            (&["day", "hour", "minute", "second"], DAY_TIME_INTERVAL),
        ];
        for (units, data_type) in families {
            if self.keyword(units) {
                if self.keyword(&["to"]) {
                    self.keyword(units);
                }
                return data_type;
            }
        }
        CALENDAR_INTERVAL
    }
}

const TYPE_NAMES: &str = "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL STRING BINARY DATE \
                          TIMESTAMP TIMESTAMP_NTZ ARRAY MAP STRUCT";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ddl_round_trips() {
        let text = "`a b` DECIMAL(18,4), m MAP<STRING,ARRAY<STRUCT<x: INT, `y``` TIMESTAMP>>>"
            .replace("``` ", "```: ");
        assert_eq!(ddl(parse_schema(&text).unwrap().fields()), text);
        assert_eq!(ddl(parse_schema("a long not null comment 'x'").unwrap().fields()), "a BIGINT");
    }

    #[test]
    fn mistakes_are_named() {
        let message = |text: &str| parse_schema(text).unwrap_err().message;
        assert_eq!(message("a STRNG"), "unknown type `STRNG`; did you mean `STRING`?");
        assert!(message("a INT, A INT").contains("twice"));
        assert!(message(&format!("a {}", "ARRAY<".repeat(500))).contains("nested"));
    }

    #[test]
    fn only_lossless_changes_widen() {
        let widens = |from, to| widens(&parse_type(from).unwrap(), &parse_type(to).unwrap());
        assert!(widens("ARRAY<INT>", "ARRAY<BIGINT>") && widens("INT", "DECIMAL(12,2)"));
        assert!(!widens("BIGINT", "INT") && !widens("BIGINT", "DOUBLE") && !widens("INT", "STRING"));
    }
}
