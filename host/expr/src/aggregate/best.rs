//! Folds that keep one row of each group: min, max, min_by, max_by, first and last.
//!
//! The last column is the row's rank, and a row whose rank is NULL is passed over.

use std::cmp::Ordering;

use arrow::{
    array::{ArrayRef, BooleanArray, new_null_array},
    compute::interleave,
    datatypes::DataType,
    row::Rows,
};
use wasmill_model::Result;

use super::{Aggregate, Fold, passing};
use crate::{Reader, order::KeyEncoder};

/// How many rows beyond one for each group may be held before the losers are dropped.
const SPARE_ROWS: usize = 65_536;

#[derive(Clone, Copy)]
pub(super) enum Keep {
    First,
    Last,
    Least,
    Greatest,
}

pub(super) fn aggregate(keep: Keep, columns: Vec<DataType>) -> Aggregate {
    Aggregate::new(["value", "rank"].into_iter().zip(columns.clone()), move || {
        let is_ranked = matches!(keep, Keep::Least | Keep::Greatest);
        let encoder = columns.last().filter(|_| is_ranked).map(KeyEncoder::new).transpose()?;
        let nothing = Chunk { columns: columns.iter().map(|t| new_null_array(t, 1)).collect(), ranks: None };
        Ok(Box::new(Best { keep, encoder, chunks: vec![nothing], held_rows: 0, winners: Vec::new() }))
    })
}

struct Chunk {
    columns: Vec<ArrayRef>,
    ranks: Option<Rows>,
}

struct Best {
    keep: Keep,
    encoder: Option<KeyEncoder>,
    /// The first is a row of NULLs, for groups without a winner.
    chunks: Vec<Chunk>,
    held_rows: usize,
    /// Each group's chunk and row.
    winners: Vec<(usize, usize)>,
}

impl Best {
    fn hold(&mut self, columns: Vec<ArrayRef>) -> Result<usize> {
        let rank = &columns[columns.len() - 1];
        self.held_rows += rank.len();
        let ranks = self.encoder.as_ref().map(|encoder| encoder.encode(rank)).transpose()?;
        self.chunks.push(Chunk { columns, ranks });
        Ok(self.chunks.len() - 1)
    }

    /// As in Spark, the later of two equal rows wins.
    fn beats(&self, challenger: (usize, usize), holder: (usize, usize)) -> bool {
        let rank =
            |(chunk, row): (usize, usize)| self.chunks[chunk].ranks.as_ref().map(|ranks| ranks.row(row));
        holder.0 == 0
            || match self.keep {
                Keep::First => false,
                Keep::Last => true,
                Keep::Least => rank(challenger).cmp(&rank(holder)) != Ordering::Greater,
                Keep::Greatest => rank(challenger).cmp(&rank(holder)) != Ordering::Less,
            }
    }

    fn gather(&self) -> Result<Vec<ArrayRef>> {
        let gather = |column: usize| {
            let sources: Vec<_> = self.chunks.iter().map(|chunk| chunk.columns[column].as_ref()).collect();
            Ok(interleave(&sources, &self.winners)?)
        };
        (0..self.chunks[0].columns.len()).map(gather).collect()
    }

    fn drop_losers(&mut self) -> Result<()> {
        let columns = self.gather()?;
        self.chunks.truncate(1);
        self.held_rows = 0;
        let chunk = self.hold(columns)?;
        for (group, winner) in self.winners.iter_mut().enumerate().filter(|(_, winner)| winner.0 != 0) {
            *winner = (chunk, group);
        }
        Ok(())
    }
}

impl Fold for Best {
    fn grow(&mut self, groups: usize) -> Result<()> {
        self.winners.resize(groups, (0, 0));
        if self.held_rows > 2 * groups + SPARE_ROWS { self.drop_losers() } else { Ok(()) }
    }

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        let (chunk, rank) = (self.hold(arguments.to_vec())?, Reader::new(&arguments[arguments.len() - 1]));
        for (row, group) in passing(groups, filter) {
            if !rank.is_null(row) && self.beats((chunk, row), self.winners[group]) {
                self.winners[group] = (chunk, row);
            }
        }
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()> {
        self.update(state, groups, None)
    }

    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        self.gather()
    }
}
