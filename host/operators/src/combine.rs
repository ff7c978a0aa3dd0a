//! Aggregating rows where they are produced, so that only one row for each group is exchanged.

use arrow::{
    array::{RecordBatch, UInt32Array},
    datatypes::SchemaRef,
};
use wasmill_model::{Result, types};
use wasmill_sql::{Aggregation, Node};
use wasmill_state::codec::Encoder;

use crate::{Chunk, aggregate::Calls, batch, pick, take};

/// How many of a batch's first rows are looked at to see whether their keys repeat.
const SAMPLE_ROWS: usize = 512;

pub struct Combiner {
    calls: Calls,
    keys: Vec<usize>,
    /// The keys, then the states.
    output: SchemaRef,
}

impl Combiner {
    /// `None` unless the answers are the same in whatever order and grouping the rows are added.
    pub(crate) fn new(aggregation: &Aggregation, calls: &Calls, node: &Node) -> Option<Self> {
        aggregation.calls.iter().all(|call| call.function.is_order_free()).then(|| Self {
            calls: calls.clone(),
            keys: (0..aggregation.keys).collect(),
            output: types::schema([&node.schema.fields()[..aggregation.keys], &calls.state].concat()),
        })
    }

    /// A row for each group, for the aggregation's second input, with each one's first row.
    /// `None` if that would save little.
    pub fn combine(&self, rows: &RecordBatch) -> Result<Option<(RecordBatch, UInt32Array)>> {
        let distinct = |rows: RecordBatch| -> Result<_> {
            let keys = Encoder::keys(&pick(&rows, &self.keys))?.rows(rows.num_rows());
            Ok(Chunk { groups: vec![(0, 0..keys.len())], keys, rows }.distinct())
        };
        if rows.num_rows() < 2 * SAMPLE_ROWS
            || distinct(rows.slice(0, SAMPLE_ROWS))?.firsts.len() > SAMPLE_ROWS * 3 / 4
        {
            return Ok(None);
        }
        let groups = distinct(rows.clone())?;
        let firsts = groups.firsts.iter().map(|(_, row)| *row as u32).collect();
        let keys = take(&rows.project(&self.keys)?, &firsts)?;
        // A sum may overflow here and yet not when the rows are added to the stored one.
        let Ok(states) = self.calls.fold(&[], Some((rows, &groups.of_row)), firsts.len()) else {
            return Ok(None);
        };
        batch(&self.output, [keys.columns(), &states].concat(), firsts.len())
            .map(|combined| Some((combined, firsts)))
    }
}
