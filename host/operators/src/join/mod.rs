//! Joins. Both kinds find candidate pairs by key and hand them to a [`Matcher`].

mod lookup;
mod stream;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch, new_null_array},
    buffer::NullBuffer,
    compute::filter_record_batch,
    datatypes::SchemaRef,
};
pub use lookup::Lookup;
pub(crate) use stream::blueprint;
use wasmill_model::{Result, types};
use wasmill_sql::{Join, JoinKind};

use crate::{OUTPUT_ROWS, Output, batch, take};

#[derive(Clone)]
struct Matcher {
    join: Join,
    /// The left columns and then the right ones.
    pair: SchemaRef,
    output: SchemaRef,
}

impl Matcher {
    fn new(join: &Join, inputs: [&SchemaRef; 2], output: &SchemaRef) -> Self {
        let pair = types::schema(inputs.iter().flat_map(|input| input.fields().iter().cloned()));
        Self { join: join.clone(), pair, output: output.clone() }
    }

    fn key_columns(&self, side: usize) -> Vec<usize> {
        self.join.keys.iter().map(|key| [key.left, key.right][side]).collect()
    }

    /// Marks as NULL the rows that can match nothing, because a key is NULL.
    fn null_keys(&self, side: usize, rows: &RecordBatch) -> Option<NullBuffer> {
        let strict = self.join.keys.iter().filter(|key| !key.nulls_match);
        let nulls = strict.map(|key| rows.column([key.left, key.right][side]).logical_nulls());
        nulls.fold(None, |all, nulls| NullBuffer::union(all.as_ref(), nulls.as_ref()))
    }

    /// Whether this side's rows are output even without a match.
    fn keeps_unmatched(&self, side: usize) -> bool {
        matches!(
            (self.join.kind, side),
            (JoinKind::Left | JoinKind::Anti, 0) | (JoinKind::Right, 1) | (JoinKind::Full, _)
        )
    }

    /// Tests the candidates, outputs the pairs that match, and says which rows of each side did.
    fn run(
        &self,
        sides: [&RecordBatch; 2],
        mut candidates: impl Iterator<Item = [u32; 2]>,
        output: &mut dyn Output,
        mut matched: impl FnMut([u32; 2]),
    ) -> Result<()> {
        let outputs_pairs = !matches!(self.join.kind, JoinKind::Semi | JoinKind::Anti);
        loop {
            let (left, right): (Vec<u32>, Vec<u32>) =
                candidates.by_ref().take(OUTPUT_ROWS).map(|[l, r]| (l, r)).unzip();
            if left.is_empty() {
                return Ok(());
            }
            // When each row has one partner, as is usual with a dimension, the rows need no copying.
            let is_as_given = left.iter().copied().eq(0..sides[0].num_rows() as u32);
            let (left, right) = (left.into(), right.into());
            let own = if is_as_given { sides[0].clone() } else { take(sides[0], &left)? };
            let columns = [own.columns(), take(sides[1], &right)?.columns()].concat();
            let mut pairs = batch(&self.pair, columns, left.len())?;
            let mut note = |pair: usize| matched([left.value(pair), right.value(pair)]);
            match &self.join.condition {
                None => (0..left.len()).for_each(note),
                Some(condition) => {
                    let passed = output.test(condition, &pairs)?;
                    passed.values().set_indices().for_each(&mut note);
                    pairs = filter_record_batch(&pairs, &passed)?;
                }
            }
            if outputs_pairs {
                output.rows(batch(&self.output, pairs.columns().to_vec(), pairs.num_rows())?)?;
            }
        }
    }

    /// One side's rows as output, with NULLs for the other side.
    fn alone(&self, side: usize, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        let own = if side == 0 { 0 } else { self.output.fields().len() - columns.len() };
        let padded = self.output.fields().iter().enumerate().map(|(position, field)| {
            let column = position.checked_sub(own).and_then(|position| columns.get(position));
            column.cloned().unwrap_or_else(|| new_null_array(field.data_type(), rows))
        });
        batch(&self.output, padded.collect(), rows)
    }

    fn output_alone(
        &self,
        side: usize,
        rows: &RecordBatch,
        chosen: impl Iterator<Item = bool>,
        output: &mut dyn Output,
    ) -> Result<()> {
        let rows = filter_record_batch(rows, &BooleanArray::new(chosen.collect(), None))?;
        output.rows(self.alone(side, rows.columns(), rows.num_rows())?)
    }
}
