//! Records into columns, by Spark's rules.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, RecordBatch, StringArray},
    datatypes::{DataType, Fields},
};
use wasmill_model::{Result, refuse, types};

use super::{
    Layout, ReadOptions,
    dialect::{Form, StrayQuote},
    header::SEPARATORS,
};
use crate::{
    Fault,
    column::{Record, Values, push_some},
    excerpt,
    json::write_string,
    number,
    recovery::Salvage,
};

pub struct Decoder {
    record: Record,
    options: ReadOptions,
    salvage: Salvage,
    /// For each field of a record, its name and the column that it fills.
    names: Vec<String>,
    targets: Vec<Option<usize>>,
    /// Spark minds the number of fields only when a query uses them all.
    uses_every_column: bool,
    scratch: String,
}

impl Decoder {
    /// `fields` are the columns that are wanted, which may be fewer than `schema`'s.
    pub fn new(schema: &Fields, fields: &Fields, layout: &Layout, options: &ReadOptions) -> Result<Self> {
        if let Some(field) = schema.iter().find(|field| field.data_type().is_nested()) {
            let (name, type_name) = (field.name(), types::type_name(field.data_type()));
            refuse!(
                "CSV cannot hold column `{name}` of type {type_name}; read it as STRING and use from_json"
            );
        }
        let salvage = Salvage::new(&options.recovery, fields)?;
        let target =
            |name: &String| fields.find(name).map(|(index, _)| index).filter(|index| !salvage.owns(*index));
        let data_columns =
            |fields: &Fields| fields.iter().filter(|field| !options.recovery.owns(field.name())).count();
        let mut options_here = ReadOptions { dialect: layout.dialect.clone(), ..options.clone() };
        options_here.spelling.comma_is_ambiguous = layout.dialect.separator != ",";
        Ok(Self {
            record: Record::new(fields)?,
            options: options_here,
            targets: layout.names.iter().map(target).collect(),
            names: layout.names.clone(),
            uses_every_column: data_columns(fields) == data_columns(schema),
            salvage,
            scratch: String::new(),
        })
    }

    /// Whether a line of a file is blank or a comment.
    #[inline]
    pub fn ignores(&self, line: &str) -> bool {
        self.options.dialect.ignores(line)
    }

    /// Adds one record as a row. Fails at a fault in FAILFAST mode.
    pub fn push(&mut self, text: &str) -> Result<Option<Fault>> {
        let (start, options) = (self.record.len, &self.options);
        let (mut count, mut filled, mut blank, mut fault, mut odd_quote) = (0, 0, true, None, None);
        for field in options.dialect.fields(text) {
            let target = self.targets.get(count).copied().flatten();
            count += 1;
            blank &= field.text.is_empty();
            if matches!(field.form, Form::Open | Form::Stray) {
                odd_quote = Some(field.form);
            }
            if target.is_none() && !self.salvage.rescues() {
                continue;
            }
            let value = options.value(options.dialect.text(text, &field, &mut self.scratch), field.form);
            let Some(value) = value else { continue };
            if target.is_some_and(|index| push(&mut self.record.columns[index].values, value, options)) {
                filled += 1;
            } else if self.salvage.rescues() {
                let name = self.names.get(count - 1).cloned().unwrap_or_else(|| format!("_c{}", count - 1));
                write_string(value, self.salvage.rescue(&name));
            } else if let (None, Some(index)) = (&fault, target) {
                let column = &self.record.fields[index];
                let advice = advice(value, column.data_type());
                fault = Some(Fault::wrong_type(column.name(), column.data_type(), value, advice));
            }
        }
        if filled == self.record.columns.len() {
            self.record.len += 1;
        } else {
            self.record.pad_row();
        }
        self.salvage.end_row(&mut self.record);
        if blank && options.skip_empty_rows == Some(true) {
            self.record.truncate(start);
            return Ok(None);
        }
        if count != self.targets.len() || blank || odd_quote.is_some() {
            // A wrong shape explains any wrong type, so it is the one to report.
            if let Some(shape) = self.shape_fault(text, count, blank, odd_quote) {
                fault = Some(Fault { tolerated: shape.tolerated && fault.is_none(), ..shape });
            }
        }
        fault.map(|fault| self.salvage.settle(Some(&mut self.record), start, text, fault)).transpose()
    }

    #[cold]
    fn shape_fault(&self, text: &str, count: usize, blank: bool, odd_quote: Option<Form>) -> Option<Fault> {
        let (expected, dialect, shown) = (self.targets.len(), &self.options.dialect, excerpt(text));
        let miscounted = count < expected || (count > expected && !self.salvage.rescues());
        let fault = if odd_quote == Some(Form::Open) {
            let error = format!(
                "a quote in `{shown}` is never closed; if fields hold line breaks, set `multiLine: true`"
            );
            Fault::new("a quote is never closed", error)
        } else if odd_quote.is_some() && dialect.stray_quote == StrayQuote::RaiseError {
            let error = format!(
                "`{shown}` has a quote that is not escaped; check `escape` and `unescapedQuoteHandling`"
            );
            return Some(Fault::new("a quote is not escaped", error));
        } else if miscounted {
            let splits = |separator: &&&str| {
                **separator != dialect.separator && text.split(**separator).count() >= expected
            };
            let advice = match SEPARATORS.iter().find(splits).filter(|_| count < expected) {
                Some(separator) => format!("set `sep: {separator:?}`"),
                None if count < expected => {
                    "check `sep`, `multiLine` and `skipRows`, or correct the schema".into()
                }
                None => "quote the values that hold the separator, or correct the schema".into(),
            };
            let cause = format!("a record has too {} fields", if count < expected { "few" } else { "many" });
            Fault::new(cause, format!("`{shown}` has {count} fields, not {expected}; {advice}"))
        } else if blank && self.options.skip_empty_rows.is_none() {
            let error = "every field is empty, so the row is all NULL; set `skipEmptyRows` to true to drop such rows, or to false to keep them";
            Fault::new("a row is empty", error)
        } else {
            return None;
        };
        Some(Fault { tolerated: !(miscounted && self.uses_every_column), ..fault })
    }

    /// The rows added since the last [`Self::finish`].
    pub fn rows_held(&self) -> usize {
        self.record.len
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        Ok(self.record.finish(None)?.into())
    }
}

impl ReadOptions {
    /// `None` for NULL.
    #[inline(always)]
    pub(super) fn value<'a>(&'a self, text: &'a str, form: Form) -> Option<&'a str> {
        match text {
            "" if matches!(form, Form::Bare | Form::Stray) => None,
            "" => Some(&*self.empty),
            text => Some(text),
        }
        .filter(|text| *text != self.null)
    }

    #[inline]
    pub(super) fn integer(&self, text: &str) -> Option<i64> {
        number::parse_i64(text.as_bytes())
            .or_else(|| number::parse_i64(self.spelling.number(text)?.as_bytes()))
    }

    pub(super) fn float<T: Copy + Into<f64>>(
        &self,
        text: &str,
        parse: fn(&str) -> Option<T>,
        narrow: fn(f64) -> T,
    ) -> Option<T> {
        if let Some((_, value)) = self.specials.iter().find(|(name, _)| name == text) {
            return Some(narrow(*value));
        }
        // A cast would also take `nan` and `inf`, in any case.
        let exact = || {
            text.ends_with("NaN") || text.ends_with("Infinity") || text.contains(|c: char| c.is_ascii_digit())
        };
        parse(&self.spelling.number(text)?).filter(|value| (*value).into().is_finite() || exact())
    }
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    text.eq_ignore_ascii_case("true").then_some(true).or(text.eq_ignore_ascii_case("false").then_some(false))
}

#[inline(always)]
fn push(values: &mut Values, text: &str, options: &ReadOptions) -> bool {
    match values {
        Values::String(strings) | Values::Binary(strings) => {
            strings.push(text.as_bytes());
            true
        }
        Values::Boolean(values) => push_some(values, parse_boolean(text)),
        Values::Int8(values) => push_some(values, options.integer(text)),
        Values::Int16(values) => push_some(values, options.integer(text)),
        Values::Int32(values) => push_some(values, options.integer(text)),
        Values::Int64(values) => push_some(values, options.integer(text)),
        Values::Float32(values) => {
            push_some(values, options.float(text, number::parse_f32, |value| value as f32))
        }
        Values::Float64(values) => push_some(values, options.float(text, number::parse_f64, |value| value)),
        Values::Decimal(values, precision, scale) => {
            push_some(values, options.spelling.decimal(text, *precision, *scale))
        }
        Values::Date(values) => push_some(values, options.spelling.date(text)),
        Values::Timestamp(values) => push_some(values, options.spelling.timestamp(text)),
        Values::TimestampNtz(values) => push_some(values, options.spelling.timestamp_ntz(text)),
        _ => false,
    }
}

/// The option that would make a value fit, where one can tell.
fn advice(value: &str, data_type: &DataType) -> Option<&'static str> {
    let core = value.trim();
    let placeholder =
        ["na", "n/a", "#n/a", "null", "none", "nan", "-", "\\n"].contains(&&*core.to_lowercase());
    let grouped =
        core.contains([',', ' ', '\u{a0}', '\u{202f}', '\'']) && !core.contains(char::is_alphabetic);
    if placeholder {
        Some("if it stands for no value, set `nullValue` to it")
    } else if grouped && data_type.is_numeric() {
        Some("set `decimalSeparator` to \",\" if a comma marks decimals, or to \".\" if it marks thousands")
    } else if core != value && !data_type.is_temporal() {
        Some("set `ignoreLeadingWhiteSpace` and `ignoreTrailingWhiteSpace` to true")
    } else {
        None
    }
}

/// Spark's `from_csv`: one struct for each text.
pub fn parse_column(texts: &StringArray, fields: &Fields, options: &ReadOptions) -> Result<ArrayRef> {
    options.recovery.require_a_row_for_each_value()?;
    let options = ReadOptions { skip_empty_rows: Some(false), ..options.clone() };
    let mut decoder = Decoder::new(fields, fields, &Layout::by_position(fields, &options), &options)?;
    for text in texts {
        match text {
            Some(text) => drop(decoder.push(text)?),
            None => decoder.record.pad_row(),
        }
    }
    Ok(Arc::new(decoder.record.finish(texts.nulls().cloned())?))
}
