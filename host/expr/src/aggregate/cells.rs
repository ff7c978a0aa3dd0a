//! Folds whose state is a plain value for each group, fed a row at a time.

use arrow::{
    array::{ArrayRef, BooleanArray},
    datatypes::DataType,
};
use wasmill_model::Result;

use super::{Aggregate, Fold, passing};
use crate::{Builder, Reader, kernel::Row};

pub(super) trait Cell: Clone + Send + Sync + 'static {
    /// Never given a NULL.
    fn add(&mut self, arguments: Row);

    fn merge(&mut self, state: Row) -> Result<()>;

    /// Pushes a value to each state column.
    fn write(self, state: &mut [Builder]) -> Result<()>;
}

pub(super) fn aggregate(empty: impl Cell, names: &'static [&'static str], data_type: DataType) -> Aggregate {
    let types = vec![data_type; names.len()];
    Aggregate::new(names.iter().copied().zip(types.clone()), move || {
        Ok(Box::new(Cells { cells: Vec::new(), empty: empty.clone(), types: types.clone() }))
    })
}

struct Cells<C> {
    cells: Vec<C>,
    empty: C,
    types: Vec<DataType>,
}

impl<C: Cell> Fold for Cells<C> {
    fn grow(&mut self, groups: usize) -> Result<()> {
        self.cells.resize(groups, self.empty.clone());
        Ok(())
    }

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        let readers: Vec<_> = arguments.iter().map(Reader::new).collect();
        for (index, group) in passing(groups, filter) {
            if !readers.iter().any(|reader| reader.is_null(index)) {
                self.cells[group].add(Row { readers: &readers, index });
            }
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let readers: Vec<_> = state.iter().map(Reader::new).collect();
        passing(groups, None)
            .try_for_each(|(index, group)| self.cells[group].merge(Row { readers: &readers, index }))
    }

    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let mut columns: Vec<_> = self.types.iter().map(|t| Builder::new(t, self.cells.len())).collect();
        self.cells.into_iter().try_for_each(|cell| cell.write(&mut columns))?;
        columns.into_iter().map(Builder::finish).collect()
    }
}
