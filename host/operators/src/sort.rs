//! ORDER BY over a batch's whole output.

use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::{SortOptions, concat_batches},
    datatypes::SchemaRef,
};
use wasmill_model::Result;
use wasmill_sql::Node;
use wasmill_state::OperatorState;

use crate::{Blueprint, Chunk, OUTPUT_ROWS, Operator, Routing, Step, take};

pub(crate) fn blueprint(order: &[(usize, SortOptions)], node: &Node) -> Blueprint {
    let sort = Sort { order: order.to_vec(), schema: node.schema.clone(), held: Vec::new() };
    Blueprint { holds_input: true, ..Blueprint::of("sort", vec![Routing::default()], sort) }
}

#[derive(Clone)]
struct Sort {
    order: Vec<(usize, SortOptions)>,
    schema: SchemaRef,
    held: Vec<RecordBatch>,
}

impl Operator for Sort {
    fn push(&mut self, _: usize, chunk: Chunk, _: &mut OperatorState, _: &mut Step) -> Result<()> {
        self.held.push(chunk.rows);
        Ok(())
    }

    fn finish(&mut self, _: &mut OperatorState, step: &mut Step) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let rows = concat_batches(&self.schema, &std::mem::take(&mut self.held))?;
        let compare = row_order(&rows, &self.order)?;
        let mut positions: Vec<u32> = (0..rows.num_rows() as u32).collect();
        positions.sort_by(|a, b| compare(*a as usize, *b as usize));
        positions
            .chunks(OUTPUT_ROWS)
            .try_for_each(|part| step.output.rows(take(&rows, &UInt32Array::from(part.to_vec()))?))
    }
}

/// Compares rows as Spark's ORDER BY does.
pub(crate) fn row_order(
    rows: &RecordBatch,
    order: &[(usize, SortOptions)],
) -> Result<impl Fn(usize, usize) -> std::cmp::Ordering + use<>> {
    let comparator = |(column, options): &(usize, SortOptions)| {
        // Going through the key codec gives NaN and zero one form each, at any depth.
        let (field, array) =
            (&rows.schema_ref().fields()[*column..=*column], &rows.columns()[*column..=*column]);
        let mut decoder = wasmill_state::codec::Decoder::new(field)?;
        wasmill_state::codec::Encoder::keys(array)?
            .rows(rows.num_rows())
            .iter()
            .try_for_each(|key| decoder.push(key).map(drop))?;
        let array = decoder.finish()?.remove(0);
        Ok(arrow::array::make_comparator(&array, &array, *options)?)
    };
    let comparators = order.iter().map(comparator).collect::<Result<Vec<_>>>()?;
    Ok(move |a, b| {
        comparators
            .iter()
            .map(|compare| compare(a, b))
            .find(|order| order.is_ne())
            .unwrap_or(std::cmp::Ordering::Equal)
    })
}
