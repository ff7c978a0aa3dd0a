//! Aggregate functions.
//!
//! Each is a [`Fold`], which keeps state columns for many groups, and an expression that turns those
//! columns into the answer. A few folds serve them all. Checkpoints hold the state columns, so their
//! order, types and meaning never change.

mod bag;
mod best;
mod cells;
mod delegated;
mod moments;
mod quantiles;
mod registry;
mod sum;
#[cfg(test)]
mod tests;
mod uniques;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch},
    datatypes::{DataType, FieldRef, SchemaRef},
};
use wasmill_model::{Result, types};

pub use self::registry::{bind, is_aggregate, names};
use crate::{Call, Context, Expr, kernel::Args};

/// Folds rows into many groups at once. `groups` gives each row's group, below `total_groups`.
pub trait Accumulator: Send {
    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()>;

    /// Takes in what [`Self::state`] gave. Earlier state must come first.
    fn merge(&mut self, state: &[ArrayRef], groups: &[usize], total_groups: usize) -> Result<()>;

    /// A row for each group.
    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>>;

    fn evaluate(self: Box<Self>) -> Result<ArrayRef>;
}

/// The part of an [`Accumulator`] that differs between functions.
trait Fold: Send {
    /// Makes room for this many groups. Called before each update and merge.
    fn grow(&mut self, groups: usize) -> Result<()>;

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()>;

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()>;

    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>>;
}

type NewFold = dyn Fn() -> Result<Box<dyn Fold>> + Send + Sync;

/// An aggregate function with its types settled.
#[derive(Clone)]
pub struct Aggregate {
    name: String,
    state: SchemaRef,
    new_fold: Arc<NewFold>,
    /// Over the state columns.
    answer: Arc<Expr>,
}

impl Aggregate {
    /// One whose answer is its first state column.
    fn new(
        state: impl IntoIterator<Item = (&'static str, DataType)>,
        new_fold: impl Fn() -> Result<Box<dyn Fold>> + Send + Sync + 'static,
    ) -> Self {
        let state = types::schema(state.into_iter().map(|(name, data_type)| types::field(name, data_type)));
        let answer = Arc::new(Expr::column(0, state.field(0).data_type().clone()));
        Self { name: String::new(), state, new_fold: Arc::new(new_fold), answer }
    }

    /// Computes the answer with a kernel whose arguments are the state columns.
    fn answered_by(
        self,
        name: &str,
        data_type: DataType,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        self.answered_leniently(name, data_type, false, kernel)
    }

    fn answered_leniently(
        self,
        name: &str,
        data_type: DataType,
        lenient: bool,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let columns =
            self.state.fields().iter().enumerate().map(|(i, f)| Expr::column(i, f.data_type().clone()));
        let call = Call::new(name, columns.collect(), data_type, kernel).lenient(lenient);
        Self { answer: Arc::new(Expr::Call(call)), ..self }
    }

    /// Says what the state means: aliases share a name, and DISTINCT changes it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its answer is the same however its rows are ordered and split up. A sum of floats is not.
    pub fn is_order_free(&self) -> bool {
        let names = [
            "count", "count_if", "sum", "avg", "min", "max", "bool_and", "bool_or", "bit_and", "bit_or",
            "bit_xor",
        ];
        let is_exact = |field: &FieldRef| !field.data_type().is_floating() && !field.data_type().is_nested();
        names.contains(&self.name()) && self.state.fields().iter().all(is_exact)
    }

    pub fn return_type(&self) -> &DataType {
        self.answer.data_type()
    }

    pub fn state_fields(&self) -> Vec<FieldRef> {
        self.state.fields().to_vec()
    }

    pub fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        let (state, answer) = (self.state.clone(), self.answer.clone());
        Ok(Box::new(Running { fold: (self.new_fold)()?, state, answer }))
    }
}

struct Running {
    fold: Box<dyn Fold>,
    state: SchemaRef,
    answer: Arc<Expr>,
}

impl Accumulator for Running {
    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> Result<()> {
        self.fold.grow(total_groups)?;
        if groups.is_empty() { Ok(()) } else { self.fold.update(arguments, groups, filter) }
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize], total_groups: usize) -> Result<()> {
        self.fold.grow(total_groups)?;
        if groups.is_empty() { Ok(()) } else { self.fold.merge(state, groups) }
    }

    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        self.fold.state()
    }

    fn evaluate(self: Box<Self>) -> Result<ArrayRef> {
        self.answer.evaluate(&RecordBatch::try_new(self.state, self.fold.state()?)?, &mut Context::new(0))
    }
}

/// The rows that a filter lets through, each with its group.
fn passing<'a>(
    groups: &'a [usize],
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = (usize, usize)> + 'a {
    let passes = move |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
    groups.iter().copied().enumerate().filter(move |(row, _)| passes(*row))
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.answer, &self.state) == (&other.name, &other.answer, &other.state)
    }
}

impl std::fmt::Debug for Aggregate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
