//! A schema from sample records, by Spark's rules: fields sorted by name, whole numbers BIGINT.

use arrow::datatypes::{DataType, Fields};
use wasmill_model::{Error, Result, types};

use super::{
    ReadOptions,
    cursor::{Broken, Cursor, Number},
};
use crate::infer::{Shape, integer_type};

pub struct Inference {
    root: Shape,
    options: ReadOptions,
    scratch: String,
}

enum Stop {
    Broken,
    Failed(Error),
}

impl From<Broken> for Stop {
    fn from(_: Broken) -> Self {
        Self::Broken
    }
}

impl Inference {
    pub fn new(options: &ReadOptions) -> Self {
        Self { root: Shape::Unknown, options: options.clone(), scratch: String::new() }
    }

    /// Broken records count for nothing here. They are reported when they are read.
    pub fn push(&mut self, text: &str) -> Result<()> {
        let mut cursor = Cursor::new(text, self.options.syntax);
        if { cursor }.skip(&mut self.scratch).is_err() {
            return Ok(());
        }
        let mut root = std::mem::take(&mut self.root);
        let outcome = self.records(&mut root, &mut cursor);
        self.root = root;
        if let Err(Stop::Failed(error)) = outcome { Err(error) } else { Ok(()) }
    }

    fn records(&mut self, root: &mut Shape, cursor: &mut Cursor) -> Result<(), Stop> {
        let mut more = cursor.peek() != b'[' || cursor.open(b']')?;
        while more && cursor.peek() == b'{' {
            self.value(root, cursor, 0)?;
            more = cursor.next(b']')?;
        }
        Ok(())
    }

    fn value(&mut self, shape: &mut Shape, cursor: &mut Cursor, depth: usize) -> Result<(), Stop> {
        let first = cursor.peek();
        match (&*shape, first) {
            (Shape::Unknown, b'{') if depth < types::MAX_NESTING => {
                *shape = Shape::Struct(Default::default())
            }
            (Shape::Unknown, b'[') if depth < types::MAX_NESTING => *shape = Shape::List(Box::default()),
            _ => {}
        }
        match (&mut *shape, first) {
            (Shape::Struct(fields), b'{') => {
                let mut more = cursor.open(b'}')?;
                while more {
                    match Shape::field(fields, cursor.key(&mut self.scratch)?).map_err(Stop::Failed)? {
                        Some(field) => self.value(field, cursor, depth + 1)?,
                        None => drop(cursor.skip(&mut self.scratch)?),
                    }
                    more = cursor.next(b'}')?;
                }
            }
            (Shape::List(item), b'[') => {
                let mut more = cursor.open(b']')?;
                while more {
                    self.value(item, cursor, depth + 1)?;
                    more = cursor.next(b']')?;
                }
            }
            _ => {
                if let Some(found) = self.scalar(first, cursor)? {
                    shape.admit(found);
                }
            }
        }
        Ok(())
    }

    /// `None` for what says nothing about a type: NULL and the empty string.
    fn scalar(&mut self, first: u8, cursor: &mut Cursor) -> Result<Option<DataType>, Broken> {
        if cursor.is_quote(first) {
            let text = cursor.string(&mut self.scratch)?;
            let time = self.options.infer_timestamp.then(|| self.options.spelling.time_type(text)).flatten();
            return Ok((!text.is_empty()).then(|| time.map_or(DataType::Utf8, |_| types::timestamp())));
        }
        let found = match first {
            b'n' => return cursor.skip(&mut self.scratch).map(|_| None),
            b'{' | b'[' => cursor.skip(&mut self.scratch).map(|_| DataType::Utf8)?,
            b't' | b'f' => cursor.skip(&mut self.scratch).map(|_| DataType::Boolean)?,
            _ => match cursor.number()? {
                Number::Integer(text) => integer_type(text, DataType::Int64),
                Number::Fraction(text) if self.options.prefers_decimal => decimal_type(text),
                _ => DataType::Float64,
            },
        };
        Ok(Some(if self.options.primitives_as_string { DataType::Utf8 } else { found }))
    }

    pub fn fields(&self) -> Fields {
        match self.root.data_type(self.options.drop_null_fields) {
            Some(DataType::Struct(fields)) => fields,
            _ => Fields::empty(),
        }
    }
}

fn decimal_type(text: &str) -> DataType {
    let parts = text.trim_start_matches(['-', '0']).split_once('.').filter(|_| !text.contains(['e', 'E']));
    match parts.map(|(whole, fraction)| (whole.len() + fraction.len(), fraction.len())) {
        Some((precision @ ..=38, scale)) => DataType::Decimal128(precision as u8, scale as i8),
        _ => DataType::Float64,
    }
}
