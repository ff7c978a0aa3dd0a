//! What a kernel is given, and the loops that most kernels are written with.

use std::ops::Range;

use arrow::{
    array::{Array, ArrayRef, Datum, UInt32Array, new_null_array},
    buffer::NullBuffer,
    compute::take,
    datatypes::DataType,
};
use wasmill_model::{Error, ErrorKind, Result};

use crate::{Builder, Call, Operation, Reader, Value};

pub(crate) type Kernel = dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync;

/// Evaluates the lambda that is the given argument. See [`Args::apply`].
pub(crate) type Apply<'a> = dyn Fn(usize, &UInt32Array, &[ArrayRef]) -> Result<ArrayRef> + 'a;

/// A call's evaluated arguments. Each has `rows` rows, or one that stands for all; so may the result.
pub struct Args<'a> {
    pub columns: &'a [ArrayRef],
    /// Never zero.
    pub rows: usize,
    call: &'a Call,
    pub(crate) apply: Option<&'a Apply<'a>>,
}

/// Wraps a row's result.
#[inline]
pub fn ok<'a>(value: impl Into<Value<'a>>) -> Result<Value<'a>> {
    Ok(value.into())
}

/// An array of `rows` rows from one that has as many, or one.
pub fn expand(array: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    match array.len() == rows {
        true => Ok(array.clone()),
        false if array.is_null(0) => Ok(new_null_array(array.data_type(), rows)),
        false => {
            if array.data_type().primitive_width().is_none() {
                crate::nested::offset(array.to_data().get_slice_memory_size()?.saturating_mul(rows))?;
            }
            Ok(take(array, &UInt32Array::from(vec![0; rows]), None)?)
        }
    }
}

/// A column as Arrow's kernels take it.
pub(crate) struct Operand<'a>(pub &'a ArrayRef);

impl Datum for Operand<'_> {
    fn get(&self) -> (&dyn Array, bool) {
        (self.0.as_ref(), self.0.len() == 1)
    }
}

impl<'a> Args<'a> {
    pub(crate) fn new(call: &'a Call, columns: &'a [ArrayRef], rows: usize) -> Self {
        Self { columns, rows, call, apply: None }
    }

    pub(crate) fn run(&self) -> Result<ArrayRef> {
        let result = (self.call.kernel)(self)?;
        debug_assert_eq!(result.data_type(), self.data_type(), "from {}", self.call.operation);
        debug_assert!([1, self.rows].contains(&result.len()), "rows from {}", self.call.operation);
        Ok(result)
    }

    /// The type of the result.
    pub fn data_type(&self) -> &DataType {
        &self.call.data_type
    }

    /// An argument with a value for every row.
    pub fn full(&self, argument: usize) -> Result<ArrayRef> {
        expand(&self.columns[argument], self.rows)
    }

    pub fn all_full(&self) -> Result<Vec<ArrayRef>> {
        (0..self.columns.len()).map(|argument| self.full(argument)).collect()
    }

    pub fn readers(&self) -> Vec<Reader<'a>> {
        self.columns.iter().map(Reader::new).collect()
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let mut all = None;
        for column in self.columns {
            match column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
                Some(nulls) if nulls.len() == 1 => return Some(NullBuffer::new_null(self.rows)),
                nulls => all = NullBuffer::union(all.as_ref(), nulls.as_ref()),
            }
        }
        all
    }

    /// Evaluates a lambda once for each of `rows`, which says whose columns it sees. `parameters` are
    /// as long as `rows`, and so is the result. A lambda ignores those that it does not declare.
    pub fn apply(&self, argument: usize, rows: &UInt32Array, parameters: &[ArrayRef]) -> Result<ArrayRef> {
        self.apply.ok_or_else(|| Error::bug("the call has no lambda"))?(argument, rows, parameters)
    }

    /// Computes each row. One with a NULL argument is NULL.
    pub fn map(&self, each: &mut dyn FnMut(Row<'_>) -> Result<Value<'_>>) -> Result<ArrayRef> {
        self.build(self.nulls(), |row, out| out.push(each(row)?))
    }

    /// Computes each row, NULL arguments or not.
    pub fn map_all(&self, each: &mut dyn FnMut(Row<'_>) -> Result<Value<'_>>) -> Result<ArrayRef> {
        self.build(None, |row, out| out.push(each(row)?))
    }

    /// Writes each row's text into an empty string. A row with a NULL argument is NULL.
    pub fn write(&self, each: &mut dyn FnMut(Row<'_>, &mut String) -> Result<()>) -> Result<ArrayRef> {
        let mut text = String::new();
        self.build(self.nulls(), |row, out| {
            text.clear();
            each(row, &mut text)?;
            out.push(text.as_str().into())
        })
    }

    /// Has `each` push one value for every row outside `skipped`.
    pub fn build(
        &self,
        skipped: Option<NullBuffer>,
        mut each: impl FnMut(Row<'_>, &mut Builder) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (readers, mut out) = (self.readers(), Builder::new(self.data_type(), self.rows));
        for index in 0..self.rows {
            let row = Row { readers: &readers, index };
            if skipped.as_ref().is_some_and(|skipped| skipped.is_null(index)) {
                out.push_null();
            } else if let Err(error) = each(row, &mut out) {
                self.tolerate(error, row)?;
                out.push_null();
            }
        }
        out.finish()
    }

    /// Passes if the row is to be NULL. Otherwise gives the error, saying which values caused it.
    #[cold]
    pub fn tolerate(&self, error: Error, row: Row) -> Result<()> {
        if self.call.lenient && error.kind == ErrorKind::Data {
            return Ok(());
        }
        let values: Vec<_> = row.readers.iter().map(|reader| reader.show(row.index)).collect();
        let place = match (&self.call.operation, &values[..]) {
            (Operation::Binary(op), [left, right]) => format!("{left} {op} {right}"),
            (Operation::Cast(_), _) => return Err(error),
            (operation, _) => format!("{operation}({})", values.join(", ")),
        };
        let kind = if error.kind == ErrorKind::Invalid { ErrorKind::Data } else { error.kind };
        Err(error.with_kind(kind).context(place))
    }
}

/// One row of a call's arguments.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub readers: &'a [Reader<'a>],
    pub index: usize,
}

impl<'a> Row<'a> {
    /// The number of arguments.
    pub fn count(self) -> usize {
        self.readers.len()
    }

    #[inline]
    pub fn is_null(self, argument: usize) -> bool {
        self.readers[argument].is_null(self.index)
    }

    #[inline]
    pub fn bool(self, argument: usize) -> bool {
        self.readers[argument].bool(self.index)
    }

    #[inline]
    pub fn int(self, argument: usize) -> i64 {
        self.readers[argument].int(self.index)
    }

    /// An optional argument.
    #[inline]
    pub fn int_or(self, argument: usize, default: i64) -> i64 {
        self.readers.get(argument).map_or(default, |reader| reader.int(self.index))
    }

    #[inline]
    pub fn float(self, argument: usize) -> f64 {
        self.readers[argument].float(self.index)
    }

    #[inline]
    pub fn decimal(self, argument: usize) -> i128 {
        self.readers[argument].decimal(self.index)
    }

    pub fn scale(self, argument: usize) -> i8 {
        self.readers[argument].scale()
    }

    #[inline]
    pub fn str(self, argument: usize) -> &'a str {
        self.readers[argument].str(self.index)
    }

    /// An optional argument.
    #[inline]
    pub fn str_or(self, argument: usize, default: &'a str) -> &'a str {
        self.readers.get(argument).map_or(default, |reader| reader.str(self.index))
    }

    #[inline]
    pub fn bytes(self, argument: usize) -> &'a [u8] {
        self.readers[argument].bytes(self.index)
    }

    /// Where the argument's value is in its array.
    #[inline]
    pub fn position(self, argument: usize) -> usize {
        self.readers[argument].position(self.index)
    }

    /// Where a list's or a map's entries are among [`Self::elements`].
    #[inline]
    pub fn items(self, argument: usize) -> Range<usize> {
        self.readers[argument].items(self.index)
    }

    /// The elements of all the argument's lists, or the keys of all its maps.
    #[inline]
    pub fn elements(self, argument: usize) -> &'a Reader<'a> {
        &self.readers[argument].children[0]
    }

    pub fn has_null_element(self, argument: usize) -> bool {
        self.items(argument).any(|item| self.elements(argument).is_null(item))
    }

    pub fn data_type(self, argument: usize) -> &'a DataType {
        self.readers[argument].array.data_type()
    }
}
