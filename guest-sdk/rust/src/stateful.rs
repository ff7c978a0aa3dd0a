//! What the author of a `transformWithState` function implements.

use std::{marker::PhantomData, ops::Range};

use crate::{
    AnyRow, Error, Result, Timers, Timestamp, Value,
    abi::host,
    column::{Owned, Table},
    runtime::flush,
};

/// Implemented for a struct that has the attribute [`stateful`](macro@crate::stateful). In each
/// method, the struct's state fields are those of the key in hand.
///
/// If a method fails, none of that key's output, state changes or timers from the call survive.
pub trait Stateful {
    type Input: for<'a> Value<'a>;
    type Output: for<'a> Value<'a>;

    /// Called once in a batch for each key that has rows, with all of them.
    fn on_rows(&mut self, context: &mut Context<Self::Output>, rows: Rows<Self::Input>) -> Result<()>;

    /// Called for each timer that is due, after the batch's rows.
    fn on_timer(&mut self, context: &mut Context<Self::Output>, time: Timestamp) -> Result<()> {
        let _ = (context, time);
        Ok(())
    }
}

/// Lets a function start from an `initialState` table. Needs `#[stateful(initial)]`.
pub trait InitialState: Stateful {
    /// The table's columns, besides the key.
    type Row: for<'a> Value<'a>;

    /// Called for each of the table's rows, before any input, once in the query's life.
    fn on_initial(&mut self, context: &mut Context<NoOutput>, row: Self::Row) -> Result<()>;
}

/// Initial state cannot emit rows.
pub enum NoOutput {}

/// The key in hand, its timers, and the way out for rows.
pub struct Context<'c, Output> {
    pub key: AnyRow<'c>,
    pub timers: &'c mut Timers,
    pub(crate) output: &'c mut Owned,
    pub(crate) emits: PhantomData<fn(Output)>,
}

impl<Output: for<'a> Value<'a>> Context<'_, Output> {
    #[inline]
    pub fn emit(&mut self, row: Output) {
        row.write_row(self.output.add_row(self.key.row));
        if self.output.is_full() {
            flush(self.output, Vec::new());
        }
    }
}

/// A key's rows, which are fetched a page at a time. They come in the order of the step's `orderBy`.
///
/// A NULL in a field that is not an `Option` ends the rows and fails the key.
pub struct Rows<'r, T> {
    pub(crate) table: &'r mut Table,
    pub(crate) range: Range<usize>,
    pub(crate) more: bool,
    pub(crate) error: &'r mut Option<Error>,
    pub(crate) row: PhantomData<T>,
}

impl<T: for<'a> Value<'a>> Iterator for Rows<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.range.is_empty() && self.more {
            self.table.load(host::next_rows()?);
            self.range = 0..self.table.rows;
        }
        match self.table.row(self.range.next()?) {
            Ok(row) => Some(row),
            Err(error) => {
                (*self.error, self.range, self.more) = (Some(error), 0..0, false);
                None
            }
        }
    }
}
