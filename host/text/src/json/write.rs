//! Rows as Spark's JSON sink writes them.

use arrow::{
    array::{Array, RecordBatch, StringArray, StringBuilder},
    datatypes::Fields,
};
use base64::{display::Base64Display, engine::general_purpose::STANDARD};
use wasmill_model::Zone;

use super::WriteOptions;
use crate::{
    Out, display, number,
    view::{Values, View, entries},
};

pub struct Writer<'a> {
    fields: &'a Fields,
    columns: Vec<View<'a>>,
    options: WriteOptions,
}

impl<'a> Writer<'a> {
    pub fn new(batch: &'a RecordBatch, options: &WriteOptions) -> Self {
        let columns = batch.columns().iter().map(|column| View::new(column.as_ref())).collect();
        Self { fields: batch.schema_ref().fields(), columns, options: options.clone() }
    }

    /// One object, without a line end.
    pub fn write_row(&self, row: usize, out: &mut impl Out) {
        write_object(self.fields, &self.columns, row, &self.options, out);
    }
}

pub fn row_text(batch: &RecordBatch, row: usize, zone: Zone) -> String {
    let mut text = String::new();
    Writer::new(batch, &WriteOptions::new(zone)).write_row(row, &mut text);
    text
}

/// Spark's `to_json`: the text of each value, and NULL for NULL.
pub fn format_column(array: &dyn Array, options: &WriteOptions) -> StringArray {
    let view = View::new(array);
    let (mut texts, mut text) = (StringBuilder::with_capacity(array.len(), 0), String::new());
    for row in 0..array.len() {
        text.clear();
        write_value(&view, row, options, &mut text);
        texts.append_option((!view.is_null(row)).then_some(&text));
    }
    texts.finish()
}

fn write_object(fields: &Fields, columns: &[View], row: usize, options: &WriteOptions, out: &mut impl Out) {
    out.put_ascii(b'{');
    let shown =
        fields.iter().zip(columns).filter(|(_, column)| !options.ignore_null_fields || !column.is_null(row));
    for (count, (field, column)) in shown.enumerate() {
        if count > 0 {
            out.put_ascii(b',');
        }
        write_string(field.name(), out);
        out.put_ascii(b':');
        write_value(column, row, options, out);
    }
    out.put_ascii(b'}');
}

fn write_value<O: Out>(view: &View, row: usize, options: &WriteOptions, out: &mut O) {
    let zone = options.spelling.zone;
    if view.is_null(row) {
        return out.put("null");
    }
    match &view.values {
        Values::Int64(values) => out.put_integer(values[row]),
        Values::String(values) => write_string(values.value(row), out),
        Values::Boolean(_) | Values::Int8(_) | Values::Int16(_) | Values::Int32(_) => {
            display::write(view, row, zone, out)
        }
        Values::Float32(values) if values[row].is_finite() => number::write_f32(values[row], out),
        Values::Float32(values) => write_double(values[row].into(), out),
        Values::Float64(values) => write_double(values[row], out),
        Values::Decimal(values, scale) => number::write_big_decimal(values[row], *scale, out),
        Values::Binary(values) => {
            out.put_fmt(format_args!("\"{}\"", Base64Display::new(values.value(row), &STANDARD)))
        }
        Values::Date(_) | Values::Timestamp(_) | Values::TimestampNtz(_)
            if !options.spelling.has_patterns() =>
        {
            out.put_ascii(b'"');
            display::write_field(view, row, &options.spelling, out);
            out.put_ascii(b'"');
        }
        Values::Struct(fields, columns) => write_object(fields, columns, row, options, out),
        Values::List(offsets, items) => {
            let each = |item, out: &mut O| write_value(items, item, options, out);
            display::write_list(["[", ",", "]"], entries(offsets, row), out, each);
        }
        Values::Map(offsets, pair) => {
            display::write_list(["{", ",", "}"], entries(offsets, row), out, |entry, out| {
                write_key(&pair[0], entry, zone, out);
                out.put_ascii(b':');
                write_value(&pair[1], entry, options, out);
            })
        }
        _ => {
            let mut text = String::new();
            display::write_field(view, row, &options.spelling, &mut text);
            write_string(&text, out);
        }
    }
}

fn write_key(keys: &View, entry: usize, zone: Zone, out: &mut impl Out) {
    let mut text = String::new();
    match &keys.values {
        Values::String(values) => return write_string(values.value(entry), out),
        // Spark writes the number that it stores.
        Values::Date(values) => text.put_integer(values[entry].into()),
        Values::Timestamp(values) | Values::TimestampNtz(values) => text.put_integer(values[entry]),
        _ => display::write(keys, entry, zone, &mut text),
    }
    write_string(&text, out);
}

/// What JSON has no number for goes in quotes.
pub(super) fn write_double(value: f64, out: &mut impl Out) {
    let quote = if value.is_finite() { "" } else { "\"" };
    out.put(quote);
    number::write_f64(value, out);
    out.put(quote);
}

/// A JSON string, with its quotes.
#[inline]
pub fn write_string(mut text: &str, out: &mut impl Out) {
    out.put_ascii(b'"');
    while let Some(at) = text.bytes().position(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.put(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.put("\\\""),
            b'\\' => out.put("\\\\"),
            b'\n' => out.put("\\n"),
            b'\r' => out.put("\\r"),
            b'\t' => out.put("\\t"),
            8 => out.put("\\b"),
            12 => out.put("\\f"),
            byte => out.put_fmt(format_args!("\\u{byte:04X}")),
        }
        text = &text[at + 1..];
    }
    out.put(text);
    out.put_ascii(b'"');
}
