//! Sliding windows, aggregated a pane at a time.
//!
//! Rows between the same two window starts fall in the same windows. So they are combined first,
//! and only each result is copied into those windows, where otherwise every row would be.

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::{min, take},
    datatypes::SchemaRef,
};
use wasmill_expr::{Context, Expr, window::is_sliding};
use wasmill_model::{Result, time::Micros};
use wasmill_sql::{NodeId, Op, Plan};

use crate::{Combiner, batch, event_times};

/// A way from the input of the node that unnests the windows straight to their aggregation.
pub struct Panes {
    pub aggregate: NodeId,
    /// The nodes that it passes by.
    pub skipped: Vec<NodeId>,
    unnested: SchemaRef,
    /// The aggregation's input, over the unnested rows.
    columns: Vec<Expr>,
    input: SchemaRef,
    /// Which of those is the window.
    window: usize,
}

impl Panes {
    /// `None` unless the node's rows do nothing but get aggregated by their window.
    pub fn new(plan: &Plan, unnest: NodeId, sole_reader: impl Fn(NodeId) -> Option<NodeId>) -> Option<Self> {
        let node = &plan.nodes[unnest];
        let Op::Unnest { outer: false, position: false } = node.op else { return None };
        let Op::Project(made) = &plan.nodes[node.inputs[0]].op else { return None };
        made.last().filter(|list| is_sliding(list))?;
        let (next, fields) = (sole_reader(unnest)?, node.schema.fields());
        let (columns, skipped) = match &plan.nodes[next].op {
            Op::Project(columns) => (columns.clone(), vec![unnest, next]),
            _ => {
                let as_it_is = |index: usize| Expr::column(index, fields[index].data_type().clone());
                ((0..fields.len()).map(as_it_is).collect(), vec![unnest])
            }
        };
        let last = skipped[skipped.len() - 1];
        let aggregate = sole_reader(last)?;
        let Op::Aggregate(aggregation) = &plan.nodes[aggregate].op else { return None };
        let window =
            columns[..aggregation.keys].iter().position(|key| key.as_column() == Some(fields.len() - 1))?;
        let is_same_in_each_window = |(position, column): (usize, &Expr)| {
            position == window
                || (column.is_deterministic()
                    && !column.calls_guests()
                    && !column.columns().contains(&(fields.len() - 1)))
        };
        let fits = columns.iter().enumerate().all(is_same_in_each_window)
            && aggregation.event_time.is_none_or(|column| column == window)
            && aggregation.calls.iter().all(|call| !call.arguments.contains(&window));
        let (unnested, input) = (node.schema.clone(), plan.nodes[last].schema.clone());
        fits.then_some(Self { aggregate, skipped, unnested, columns, input, window })
    }

    /// What the combiner would make of the unnested rows, and how many those would be. `None` if
    /// the rows must go the long way: few share a group, one is late, or something fails.
    pub fn combine(
        &self,
        rows: &RecordBatch,
        combiner: &Combiner,
        (batch_time, late): (Micros, Option<Micros>),
    ) -> Result<Option<(RecordBatch, usize)>> {
        let (lists, carried) = rows.columns().split_last().expect("a column of windows");
        let lists = lists.as_list::<i32>();
        // With as many windows for each row, the first stands for them all.
        let (starts, each) = (&lists.offsets()[..rows.num_rows()], lists.value_length(0) as usize);
        if each == 0 || lists.offsets().lengths().any(|length| length != each) {
            return Ok(None);
        }
        if late.is_some() && min(&event_times(lists.values())?) <= late {
            return Ok(None);
        }
        let windows = |places: UInt32Array| take(lists.values(), &places, None);
        let firsts = windows(starts.iter().map(|start| *start as u32).collect())?;
        let unnested = batch(&self.unnested, [carried, &[firsts]].concat(), rows.num_rows())?;
        let columns =
            self.columns.iter().map(|column| column.evaluate(&unnested, &mut Context::new(batch_time)));
        let Ok(columns) = columns.collect::<Result<Vec<ArrayRef>>>() else { return Ok(None) };
        let Some((panes, origins)) = combiner.combine(&batch(&self.input, columns, rows.num_rows())?)? else {
            return Ok(None);
        };

        let copies = (0..origins.len() as u32).flat_map(|pane| std::iter::repeat_n(pane, each)).collect();
        let mut columns = crate::take(&panes, &copies)?.columns().to_vec();
        let places = origins.values().iter().flat_map(|row| (starts[*row as usize] as u32..).take(each));
        columns[self.window] = windows(places.collect())?;
        Ok(Some((batch(panes.schema_ref(), columns, copies.len())?, rows.num_rows() * each)))
    }
}
