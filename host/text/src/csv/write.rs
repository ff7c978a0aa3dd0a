//! Rows as Spark's CSV sink writes them.

use arrow::{
    array::{Array, ArrayRef, RecordBatch, StringArray, StringBuilder, StructArray},
    datatypes::Fields,
};

use super::WriteOptions;
use crate::{
    Out, display,
    view::{Values, View},
};

pub struct Writer<'a> {
    columns: Vec<View<'a>>,
    options: &'a WriteOptions,
    scratch: String,
}

impl<'a> Writer<'a> {
    pub fn new(batch: &'a RecordBatch, options: &'a WriteOptions) -> Self {
        Self::over(batch.columns(), options)
    }

    fn over(columns: &'a [ArrayRef], options: &'a WriteOptions) -> Self {
        Self {
            columns: columns.iter().map(|column| View::new(column.as_ref())).collect(),
            options,
            scratch: String::new(),
        }
    }

    /// One record, without a line end.
    pub fn write_row(&mut self, row: usize, out: &mut impl Out) {
        let options = self.options;
        for (index, column) in self.columns.iter().enumerate() {
            let text = match &column.values {
                _ if column.is_null(row) => None,
                Values::String(values) => Some(options.dialect.trimmed(values.value(row))),
                _ => {
                    self.scratch.clear();
                    display::write_field(column, row, &options.spelling, &mut self.scratch);
                    Some(&*self.scratch)
                }
            };
            options.write_field(index, text, out);
        }
    }
}

impl WriteOptions {
    pub fn write_header(&self, fields: &Fields, out: &mut impl Out) {
        fields.iter().enumerate().for_each(|(index, field)| self.write_field(index, Some(field.name()), out));
    }

    /// What to write for a record that would be an empty line, which readers skip.
    pub fn empty_record(&self) -> &str {
        &self.empty
    }

    fn write_field(&self, index: usize, text: Option<&str>, out: &mut impl Out) {
        let dialect = &self.dialect;
        if index > 0 {
            out.put(&dialect.separator);
        }
        let (text, quote) = match (text, dialect.quote) {
            (Some(""), _) => return out.put(&self.empty),
            (text, None) => return out.put(text.unwrap_or(&self.null)),
            (text, Some(quote)) => (text.unwrap_or(&self.null), quote),
        };
        let mark = dialect.separator.as_bytes()[0];
        let special = |byte: u8| {
            byte == mark || byte == b'\n' || byte == b'\r' || (byte == quote && self.escape_quotes)
        };
        let first = text.bytes().next();
        let misleading_start =
            first == Some(quote) || (index == 0 && first == Some(dialect.comment.unwrap_or(b'#')));
        if !self.quote_all && !misleading_start && !text.bytes().any(special) {
            return out.put(text);
        }
        out.put_ascii(quote);
        let mut copied = 0;
        for (at, byte) in text.bytes().enumerate() {
            let before = match dialect.escape {
                escape if byte == quote => escape.or(Some(quote)),
                escape => dialect.escape_escape.filter(|_| escape == Some(byte)),
            };
            if let Some(before) = before {
                out.put(&text[copied..at]);
                out.put_ascii(before);
                copied = at;
            }
        }
        out.put(&text[copied..]);
        out.put_ascii(quote);
    }
}

/// Spark's `to_csv`: the text of each struct, and NULL for NULL.
pub fn format_column(array: &StructArray, options: &WriteOptions) -> StringArray {
    let mut writer = Writer::over(array.columns(), options);
    let (mut texts, mut text) = (StringBuilder::with_capacity(array.len(), 0), String::new());
    for row in 0..array.len() {
        text.clear();
        writer.write_row(row, &mut text);
        texts.append_option(array.is_valid(row).then_some(&text));
    }
    texts.finish()
}
