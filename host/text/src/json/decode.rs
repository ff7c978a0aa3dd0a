//! Whole records: what may stand at the top, and what becomes of broken text.

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray},
    datatypes::{DataType, Fields},
};
use wasmill_model::{Error, Result, refuse, types};

use super::{
    MAX_DEPTH, ReadOptions,
    cursor::{Broken, Cursor, Step},
    options::Syntax,
    value::Reader,
};
use crate::{
    Fault,
    column::{Column, Record, Values},
    excerpt,
    recovery::Salvage,
};

/// Turns records into rows. Keys that are not among its fields are checked and skipped.
pub struct Decoder {
    record: Record,
    reader: Reader,
    syntax: Syntax,
}

fn reader(options: &ReadOptions, record: Option<&mut Record>, respell: bool) -> Result<Reader> {
    let fields = record.as_ref().map(|record| record.fields.clone()).unwrap_or_default();
    let salvage = Salvage::new(&options.recovery, &fields)?;
    if let Some(record) = record {
        record.keys.reserved = (0..fields.len()).filter(|column| salvage.owns(*column)).collect();
    }
    let spelling = options.spelling.clone();
    Ok(Reader { spelling, respell, salvage, fault: None, lost: false, scratch: String::new() })
}

impl Decoder {
    pub fn new(fields: &Fields, options: &ReadOptions) -> Result<Self> {
        let mut record = Record::new(fields)?;
        Ok(Self { reader: reader(options, Some(&mut record), false)?, record, syntax: options.syntax })
    }

    /// Adds an object as a row, an array of objects as a row each, and blank text as nothing.
    /// Fails at a fault in FAILFAST mode and at nesting past [`MAX_DEPTH`]; only the latter adds nothing.
    pub fn push(&mut self, text: &str) -> Result<Option<Fault>> {
        let start = self.record.len;
        let mut cursor = Cursor::new(text, self.syntax);
        match self.rows(&mut cursor) {
            Ok(true) if cursor.at == text.len() || cursor.is_done() => {}
            Ok(true) => self.reader.note(true, || trailing(&cursor)),
            outcome => {
                self.record.truncate(start);
                self.reader.lost = false;
                self.reader.salvage.forget();
                self.reader.fault = None;
                self.reader.fault = Some(unreadable(outcome.err(), &cursor)?);
                self.record.pad_row();
            }
        }
        let Reader { fault, salvage, .. } = &mut self.reader;
        fault.take().map(|fault| salvage.settle(Some(&mut self.record), start, text, fault)).transpose()
    }

    /// False for valid JSON that holds something other than objects.
    #[inline(always)]
    fn rows(&mut self, cursor: &mut Cursor) -> Step<bool> {
        match cursor.peek() {
            b'{' => self.reader.object::<true>(&mut self.record, cursor)?,
            b'[' => {
                let mut more = cursor.open(b']')?;
                while more {
                    if cursor.peek() != b'{' {
                        return cursor.skip(&mut self.reader.scratch).map(|_| false);
                    }
                    self.reader.object::<true>(&mut self.record, cursor)?;
                    more = cursor.next(b']')?;
                }
            }
            _ if cursor.is_done() => {}
            _ => return cursor.skip(&mut self.reader.scratch).map(|_| false),
        }
        Ok(true)
    }

    /// The rows added since the last [`Self::finish`].
    pub fn rows_held(&self) -> usize {
        self.record.len
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        Ok(self.record.finish(None)?.into())
    }
}

pub(super) fn too_deep() -> Error {
    Error::data(format!("the JSON is nested more than {MAX_DEPTH} deep, which is the limit; flatten it"))
}

#[cold]
fn trailing(cursor: &Cursor) -> Fault {
    Fault::new(
        "text follows a JSON record",
        format!(
            "`{}` follows the end of the record and is not read; put each record on a line of its own, without `multiLine`",
            excerpt(&cursor.text[cursor.at..])
        ),
    )
}

#[cold]
fn unreadable(broken: Option<Broken>, cursor: &Cursor) -> Result<Fault> {
    const SPANS_LINES: &str = "if records span several lines, set `multiLine: true`";
    const FIX: &str = "correct the record";
    let (before, rest) = cursor.text.split_at(cursor.text.floor_char_boundary(cursor.at));
    let (problem, advice) = match broken {
        Some(Broken::TooDeep) => return Err(too_deep()),
        None => {
            let error =
                format!("`{}` is not a JSON object or an array of them; {SPANS_LINES}", excerpt(cursor.text));
            return Ok(Fault::new("a record is not a JSON object", error));
        }
        Some(Broken::ControlCharacter) => {
            ("a string holds a control character", "set `allowUnquotedControlChars: true`")
        }
        Some(Broken::LeadingZero) => ("a number starts with 0", "set `allowNumericLeadingZeros: true`"),
        _ if rest.is_empty() => ("it ends too soon", SPANS_LINES),
        Some(Broken::Escape) => ("an escape is unknown", "set `allowBackslashEscapingAnyCharacter: true`"),
        _ if rest.starts_with('/') => ("it has a comment", "set `allowComments: true`"),
        Some(Broken::Key) if rest.starts_with(char::is_alphabetic) => {
            ("a key has no quotes", "set `allowUnquotedFieldNames: true`")
        }
        Some(Broken::Key) => ("a key is missing", FIX),
        Some(Broken::Colon) => ("a colon is missing", FIX),
        Some(Broken::Comma) => ("a comma or a closing bracket is missing", FIX),
        Some(Broken::Value) if rest.starts_with(['}', ']']) && before.trim().is_empty() => {
            ("it has no start", SPANS_LINES)
        }
        Some(Broken::Value) => ("a value is missing or misspelt", FIX),
    };
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let place = match before.matches('\n').count() {
        0 => format!("character {column}"),
        lines => format!("character {column} of its line {}", lines + 1),
    };
    let error = format!("`{}` is not valid JSON: {problem} at {place}; {advice}", excerpt(cursor.text));
    Ok(Fault::new("a record is not valid JSON", error))
}

/// Spark's `from_json`: one struct, array or map for each text.
pub fn parse_column(texts: &StringArray, data_type: &DataType, options: &ReadOptions) -> Result<ArrayRef> {
    if !data_type.is_nested() {
        refuse!("JSON cannot be read as {}; give a STRUCT, an ARRAY or a MAP", types::type_name(data_type));
    }
    options.recovery.require_a_row_for_each_value()?;
    let mut column = Column::new(data_type)?;
    let mut reader = reader(options, as_record(&mut column), true)?;
    for text in texts {
        let (row, text) = (column.len(), text.unwrap_or_default());
        let mut cursor = Cursor::new(text, options.syntax);
        if cursor.is_done() {
            column.push_null();
            continue;
        }
        let outcome = match (&mut column.values, cursor.peek()) {
            (Values::List(ends, items), b'{') if matches!(items.values, Values::Struct(_)) => {
                reader.value(items, &mut cursor).inspect(|_| ends.push(items.len()))
            }
            (_, first) => reader.value(&mut column, &mut cursor).map(|fits| fits && first != b'n'),
        };
        if outcome != Ok(true) {
            reader.fault = Some(match outcome {
                Err(broken) => unreadable(Some(broken), &cursor)?,
                Ok(_) => Fault::wrong_type("from_json", data_type, text, Some("correct the schema")),
            });
            column.truncate(row);
            match as_record(&mut column) {
                Some(record) => record.pad_row(),
                None => column.push_null(),
            }
        }
        if let Some(fault) = reader.fault.take() {
            reader.salvage.settle(as_record(&mut column), row, text, fault)?;
        }
    }
    column.finish()
}

fn as_record(column: &mut Column) -> Option<&mut Record> {
    if let Values::Struct(record) = &mut column.values { Some(record) } else { None }
}
