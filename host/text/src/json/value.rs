//! One JSON value into one column, by Spark's rules.
//!
//! A value of the wrong type makes its field NULL and spares the rest of the object. In an array or
//! a map it makes the whole array or map NULL.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

use super::{
    cursor::{Cursor, Number, SPECIALS, Step},
    keys::Target,
    write_string,
};
use crate::{
    Fault, Spelling,
    column::{Column, Record, Values, push_some},
    datetime::SECOND,
    number,
    recovery::Salvage,
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) struct Reader {
    pub spelling: Spelling,
    /// An object read into a STRING is respelt, as `from_json` does; in a file it stays as written.
    pub respell: bool,
    pub salvage: Salvage,
    /// The record's first fault, unless a later one counts for more.
    pub fault: Option<Fault>,
    /// Something inside the current top-level field went into no column.
    pub lost: bool,
    pub scratch: String,
}

impl Reader {
    pub fn note(&mut self, tolerated: bool, fault: impl FnOnce() -> Fault) {
        if self.fault.as_ref().is_none_or(|first| first.tolerated && !tolerated) {
            self.fault = Some(Fault { tolerated, ..fault() });
        }
    }

    /// Adds one row to the column. If the value does not fit, that is NULL and the answer is false.
    #[inline(always)]
    pub fn value(&mut self, column: &mut Column, cursor: &mut Cursor) -> Step<bool> {
        let first = cursor.peek();
        let start = *cursor;
        if self.typed(&mut column.values, first, cursor)? {
            return Ok(true);
        }
        *cursor = start;
        column.push_null();
        Ok(cursor.skip(&mut self.scratch)? == "null")
    }

    /// Adds the value, or else nothing, and may then leave the cursor anywhere.
    #[inline(always)]
    fn typed(&mut self, values: &mut Values, first: u8, cursor: &mut Cursor) -> Step<bool> {
        if cursor.is_quote(first) {
            let text = cursor.string(&mut self.scratch)?;
            return Ok(match values {
                Values::String(strings) => {
                    strings.push(text.as_bytes());
                    true
                }
                Values::Timestamp(values) => push_some(values, self.spelling.timestamp(text)),
                other => quoted(other, text, &self.spelling),
            });
        }
        Ok(match values {
            Values::Int64(values) => push_some(values, cursor.integer()),
            Values::Int32(values) => push_some(values, cursor.integer()),
            other => self.unquoted(other, first, cursor)?,
        })
    }

    fn unquoted(&mut self, values: &mut Values, first: u8, cursor: &mut Cursor) -> Step<bool> {
        let numeric = !matches!(first, b'{' | b'[' | b't' | b'f' | b'n');
        Ok(match (values, first) {
            (_, b'n') => false,
            (Values::Int16(values), _) => push_some(values, cursor.integer()),
            (Values::Int8(values), _) => push_some(values, cursor.integer()),
            (Values::Timestamp(values), _) => {
                push_some(values, cursor.integer().and_then(|seconds| seconds.checked_mul(SECOND)))
            }
            (Values::Boolean(values), b't') => push_some(values, cursor.word("true").then_some(true)),
            (Values::Boolean(values), b'f') => push_some(values, cursor.word("false").then_some(false)),
            (Values::Float64(values), _) if numeric => match cursor.number()? {
                Number::Integer(text) | Number::Fraction(text) => {
                    push_some(values, fast_float2::parse::<f64, _>(text).ok())
                }
                Number::Special(value) => push_some(values, Some(value)),
            },
            (Values::Float32(values), _) if numeric => match cursor.number()? {
                Number::Integer(text) | Number::Fraction(text) => push_some(values, number::parse_f32(text)),
                Number::Special(value) => push_some(values, Some(value as f32)),
            },
            (Values::Decimal(values, precision, scale), _) if numeric => {
                push_some(values, number::parse_decimal(cursor.skip(&mut self.scratch)?, *precision, *scale))
            }
            (Values::String(strings), _) if self.respell => {
                let mut text = String::new();
                cursor.copy(true, &mut self.scratch, &mut text)?;
                strings.push(text.as_bytes());
                true
            }
            (Values::String(strings), _) => {
                strings.push(cursor.skip(&mut self.scratch)?.as_bytes());
                true
            }
            (Values::Struct(record), b'{') => self.object::<false>(record, cursor).map(|()| true)?,
            (Values::List(ends, items), b'[') => {
                let mut more = cursor.open(b']')?;
                while more {
                    if !self.value(items, cursor)? {
                        items.truncate(ends.last());
                        return Ok(false);
                    }
                    more = cursor.next(b']')?;
                }
                ends.push(items.len());
                true
            }
            (Values::Map(ends, keys, items), b'{') => {
                let mut more = cursor.open(b'}')?;
                while more {
                    keys.push(cursor.key(&mut self.scratch)?.as_bytes());
                    if !self.value(items, cursor)? {
                        keys.truncate(ends.last());
                        items.truncate(ends.last());
                        return Ok(false);
                    }
                    more = cursor.next(b'}')?;
                }
                ends.push(items.len());
                true
            }
            _ => false,
        })
    }

    /// Adds one row to the record. A `ROOT` object is a row of the table, and rescues for all inside it.
    pub fn object<const ROOT: bool>(&mut self, record: &mut Record, cursor: &mut Cursor) -> Step {
        let (mut place, mut filled, mut miscased) = (0, 0, None);
        let mut more = cursor.open(b'}')?;
        while more {
            let at_key = cursor.at;
            let target = record.keys.take(&mut place, cursor, &record.fields, &mut self.scratch)?;
            let at_value = cursor.at;
            if let Target::Column(index) = target {
                let column = &mut record.columns[index];
                if column.len() == record.len {
                    filled += 1;
                } else {
                    // The last of a repeated key wins.
                    column.truncate(record.len);
                }
                if !self.value(column, cursor)? {
                    self.mismatch(
                        record.fields[index].name(),
                        column,
                        cursor.text[at_value..cursor.at].trim(),
                    );
                }
            } else {
                cursor.skip(&mut self.scratch)?;
                self.lost = true;
                if let Target::Miscased(index) = target {
                    miscased = Some((index, at_key..at_value));
                }
            }
            if ROOT && self.salvage.rescues() && std::mem::take(&mut self.lost) {
                let mut again = *cursor;
                again.at = at_key;
                let out = self.salvage.rescue(again.key(&mut self.scratch)?);
                again.copy(false, &mut self.scratch, out)?;
            }
            more = cursor.next(b'}')?;
        }
        if filled == record.columns.len() {
            record.len += 1;
        } else {
            if let Some((index, key)) =
                miscased.filter(|(index, _)| record.columns[*index].len() == record.len)
            {
                self.miscased(record.fields[index].name(), cursor.text[key].trim().trim_end_matches(':'));
            }
            record.pad_row();
        }
        if ROOT {
            self.salvage.end_row(record);
        }
        Ok(())
    }

    #[cold]
    pub fn mismatch(&mut self, name: &str, column: &Column, value: &str) {
        self.lost = true;
        if !self.salvage.rescues() {
            self.note(false, || Fault::wrong_type(name, &column.data_type, value, None));
        }
    }

    #[cold]
    fn miscased(&mut self, column: &str, key: &str) {
        if !self.salvage.rescues() {
            self.note(true, || {
                let mut expected = String::new();
                write_string(column, &mut expected);
                Fault::new(
                    format!("a key differs from column `{column}` in case"),
                    format!("the key {key} is not {expected}, so that column is NULL; spell it in the schema as the data does"),
                )
            });
        }
    }
}

fn quoted(values: &mut Values, text: &str, spelling: &Spelling) -> bool {
    let special = || SPECIALS.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
    match values {
        Values::Date(values) => push_some(values, spelling.date(text)),
        Values::TimestampNtz(values) => push_some(values, spelling.timestamp_ntz(text)),
        Values::Float64(values) => push_some(values, special()),
        Values::Float32(values) => push_some(values, special().map(|value| value as f32)),
        Values::Decimal(values, precision, scale) => {
            push_some(values, spelling.decimal(text, *precision, *scale))
        }
        Values::Binary(strings) => BASE64.decode(text).map(|bytes| strings.push(&bytes)).is_ok(),
        _ => false,
    }
}
