//! The loops of the functions that have no state. The types are inferred from the author's function.

use std::mem;

use super::{Column, Field, FunctionKind, Signature, flush};
use crate::{
    Error, Result, Value, abi,
    column::{Owned, Table},
};

/// A flat map ends its call after this many pages, so that the host need not hold more.
const PAGES_A_CALL: usize = 16;

/// Gathers a signature from the types of a function's arguments.
pub struct Probe(Signature);

impl Probe {
    pub fn new(kind: FunctionKind) -> Self {
        let (input, output) = (Vec::new(), Vec::new());
        Self(Signature { kind, input, nullable: Vec::new(), output, state: Vec::new(), initial: None })
    }

    /// Declares an argument that is one column. The result only carries its type.
    pub fn column<'a, T: Value<'a>>(&mut self, name: &str) -> Vec<T> {
        self.0.input.push(Field::new(name, T::data_type()));
        self.0.nullable.push(T::NULLABLE);
        Vec::new()
    }

    /// Declares an argument that is the whole row.
    pub fn row<'a, T: Value<'a>>(&mut self, name: &str) -> Vec<T> {
        self.0.input = T::fields(name);
        Vec::new()
    }

    pub fn returns<'a, T: Value<'a>>(mut self, _function: impl FnOnce() -> Result<T>) -> Signature {
        self.0.output = match self.0.kind {
            FunctionKind::Scalar => vec![Field::new("value", T::data_type())],
            _ => T::fields("value"),
        };
        self.0
    }

    pub fn returns_many<'a, I: IntoIterator<Item: Value<'a>>>(
        self,
        _: impl FnOnce() -> Result<I>,
    ) -> Signature {
        self.returns::<I::Item>(super::never)
    }
}

/// The buffers of the call in hand, kept from one call to the next.
pub struct Call {
    pub(super) signature: Signature,
    pub(super) input: Table,
    pub(super) keys: Table,
    pub(super) output: Owned,
    pub(super) failures: Failures,
}

pub(super) struct Failures {
    /// How many items the call deals with.
    pub handled: usize,
    list: Vec<abi::ItemFailure>,
}

impl Failures {
    /// A retryable error makes this item the call's last.
    #[cold]
    pub fn add(&mut self, item: usize, error: Error) {
        if error.is_retryable() {
            self.handled = item + 1;
        }
        self.list.push(abi::ItemFailure { item: item as u32, error: error.into_failure() });
    }
}

impl Call {
    pub(super) fn new(signature: Signature) -> Self {
        Self {
            output: Owned::new(signature.output.clone()),
            signature,
            input: Table::default(),
            keys: Table::default(),
            failures: Failures { handled: 0, list: Vec::new() },
        }
    }

    pub(super) fn begin(&mut self, items: u32) {
        self.failures = Failures { handled: items as usize, list: Vec::new() };
    }

    pub(super) fn end(&mut self, writes: Vec<abi::Writes>) -> abi::Outcome {
        let effects = abi::Effects { output: self.output.take(), writes };
        abi::Outcome {
            handled: self.failures.handled as u32,
            effects,
            failures: mem::take(&mut self.failures.list),
        }
    }

    /// A scalar function's argument: `None` for a NULL that `T` cannot hold.
    #[inline]
    pub fn argument<'a, T: Value<'a>>(column: &'a Column, row: usize) -> Result<Option<T>> {
        if !T::NULLABLE && column.is_null(row) { Ok(None) } else { T::read_present(column, row).map(Some) }
    }

    /// For a scalar function, a map or a foreach.
    #[inline]
    pub fn one_each<'a, 'o, T: Value<'o>>(
        &'a mut self,
        mut function: impl FnMut(&'a [Column], usize) -> Result<T>,
    ) -> Result<()> {
        let (input, output) = (&*self.input.columns, &mut *self.output.table.columns);
        for row in 0..self.input.rows {
            match function(input, row) {
                Ok(value) => value.write_row(output),
                Err(error) => {
                    output.iter_mut().for_each(Column::push_null);
                    self.failures.add(row, error);
                    if self.failures.handled == row + 1 {
                        break;
                    }
                }
            }
        }
        self.output.table.rows = if output.is_empty() { 0 } else { self.failures.handled };
        Ok(())
    }

    /// For a flat map.
    #[inline]
    pub fn many_each<'a, 'o, I: IntoIterator<Item: Value<'o>>>(
        &'a mut self,
        mut function: impl FnMut(&'a [Column], usize) -> Result<I>,
    ) -> Result<()> {
        let (mut row, mut pages) = (0, 0);
        while row < self.failures.handled && pages < PAGES_A_CALL {
            match function(&self.input.columns, row) {
                Ok(values) => {
                    for value in values {
                        value.write_row(self.output.add_row(row));
                        if self.output.is_full() {
                            flush(&mut self.output, Vec::new());
                            pages += 1;
                        }
                    }
                }
                Err(error) => self.failures.add(row, error),
            }
            row += 1;
        }
        self.failures.handled = row;
        Ok(())
    }

    /// For a foreachBatch.
    pub fn all_rows<'a, T: Value<'a>>(
        &'a mut self,
        function: impl FnOnce(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let mut rows = Vec::with_capacity(self.input.rows);
        for row in 0..self.input.rows {
            match self.input.row(row) {
                Ok(value) => rows.push(value),
                Err(error) => self.failures.add(row, error),
            }
        }
        if rows.is_empty() { Ok(()) } else { function(rows) }
    }

    /// For a scalar function or a map that takes columns. Rows with a NULL that an argument cannot
    /// hold are kept from it: they give NULL from a scalar function, and fail in a map.
    pub fn by_columns<'a, 'o, T: Value<'o>>(
        &'a mut self,
        function: impl FnOnce(Selection<'a, '_>) -> Result<Vec<T>>,
    ) -> Result<()> {
        let Table { columns, rows } = &self.input;
        let strict =
            columns.iter().zip(&self.signature.nullable).filter(|(c, nullable)| !**nullable && c.has_nulls());
        let strict: Vec<&Column> = strict.map(|(column, _)| column).collect();
        let barred_by = |row: usize| strict.iter().find(|column| column.is_null(row));
        let kept: Option<Vec<usize>> =
            (!strict.is_empty()).then(|| (0..*rows).filter(|row| barred_by(*row).is_none()).collect());
        let expected = kept.as_ref().map_or(*rows, Vec::len);
        let values = function(Selection { columns, rows: *rows, kept: kept.as_deref() })?;
        if values.len() != expected {
            return Err(Error::new(format!("it returned {} values for {expected} rows", values.len())));
        }
        let (output, scalar) =
            (self.output.add_rows_in_turn(*rows), self.signature.kind == FunctionKind::Scalar);
        // A scalar function's struct is one column, not a row of columns.
        if kept.is_none() && (!scalar || output[0].children.is_empty()) {
            T::write_rows(&values, output);
            return Ok(());
        }
        let mut values = values.iter();
        for row in 0..*rows {
            match barred_by(row) {
                None if scalar => values.next().into_iter().for_each(|value| value.write(&mut output[0])),
                None => values.next().into_iter().for_each(|value| value.write_row(output)),
                Some(column) => {
                    output.iter_mut().for_each(Column::push_null);
                    if !scalar {
                        self.failures.add(row, column.unexpected_null());
                    }
                }
            }
        }
        Ok(())
    }
}

/// The rows that a function that takes columns is shown.
pub struct Selection<'a, 's> {
    columns: &'a [Column],
    rows: usize,
    kept: Option<&'s [usize]>,
}

impl<'a> Selection<'a, '_> {
    pub fn column<T: Value<'a>>(&self, index: usize) -> Result<Vec<T>> {
        let column = &self.columns[index];
        match self.kept {
            None => T::read_all(column, self.rows),
            Some(rows) => rows.iter().map(|row| T::read_present(column, *row)).collect(),
        }
    }
}
