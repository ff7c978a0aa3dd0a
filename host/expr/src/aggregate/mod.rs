//! Aggregate functions.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BooleanArray},
    datatypes::{DataType, FieldRef},
};
use wasmill_model::{Result, Zone, refuse};

use crate::Expr;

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

type Factory = dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync;

/// An aggregate function with its types settled.
#[derive(Clone)]
pub struct Aggregate {
    name: String,
    return_type: DataType,
    state: Vec<FieldRef>,
    factory: Arc<Factory>,
}

impl Aggregate {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn return_type(&self) -> &DataType {
        &self.return_type
    }

    /// Checkpoints hold these columns, so their layout and meaning never change.
    pub fn state_fields(&self) -> Vec<FieldRef> {
        self.state.clone()
    }

    pub fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        (self.factory)()
    }
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.return_type, &self.state) == (&other.name, &other.return_type, &other.state)
    }
}

impl std::fmt::Debug for Aggregate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn is_aggregate(_name: &str) -> bool {
    false
}

/// The function, and the arguments to give its accumulator. `count(*)` has no arguments.
pub fn bind(
    name: &str,
    _: Vec<Expr>,
    _distinct: bool,
    _ignore_nulls: bool,
    _: Zone,
) -> Result<(Aggregate, Vec<Expr>)> {
    refuse!("there is no aggregate function `{name}`")
}
