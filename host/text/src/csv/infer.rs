//! A schema from a file's header and sample records.

use arrow::datatypes::{DataType, Fields};
use wasmill_model::types;

use super::{Layout, ReadOptions, decode::parse_boolean};
use crate::{
    infer::{Shape, integer_type},
    number,
};

pub struct Inference {
    columns: Vec<(String, Shape)>,
    options: ReadOptions,
    scratch: String,
}

impl Inference {
    pub fn new(layout: &Layout, options: &ReadOptions) -> Self {
        Self {
            columns: layout.names.iter().map(|name| (name.clone(), Shape::Unknown)).collect(),
            options: ReadOptions { dialect: layout.dialect.clone(), ..options.clone() },
            scratch: String::new(),
        }
    }

    pub fn push(&mut self, record: &str) {
        let options = &self.options;
        for (field, (_, shape)) in options.dialect.fields(record).zip(&mut self.columns) {
            let value = options.value(options.dialect.text(record, &field, &mut self.scratch), field.form);
            if let Some(text) =
                value.filter(|_| options.infer_types && !matches!(shape, Shape::Scalar(DataType::Utf8)))
            {
                shape.admit(type_of(text, options));
            }
        }
    }

    /// A column that was always NULL is a VOID, so that another file may yet give it a type.
    pub fn fields(&self) -> Fields {
        let unknown = if self.options.infer_types { DataType::Null } else { DataType::Utf8 };
        self.columns
            .iter()
            .map(|(name, shape)| types::field(name, shape.data_type(true).unwrap_or(unknown.clone())))
            .collect()
    }
}

fn type_of(text: &str, options: &ReadOptions) -> DataType {
    let plain = options.spelling.number(text).unwrap_or_default();
    let digits = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        integer_type(&plain, DataType::Int32)
    } else if !text.ends_with(['d', 'D', 'F'])
        && options.float(text, number::parse_f64, |value| value).is_some()
    {
        DataType::Float64
    } else if parse_boolean(text).is_some() {
        DataType::Boolean
    } else {
        options.spelling.time_type(text).unwrap_or(DataType::Utf8)
    }
}
