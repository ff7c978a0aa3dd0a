//! Stateful streaming operators, and the kernels that they share with stateless nodes.
//!
//! A node that needs all of a key's rows in one place has a [`Blueprint`]. The engine routes its
//! input by key group, and gives each shard an [`Operator`]. In a step that operator is pushed
//! [`Chunk`]s and then finished. Whatever must outlive the step is in its tables.

mod aggregate;
mod chunk;
mod combine;
mod dedup;
mod event_time;
mod join;
mod limit;
mod panes;
mod session;
mod sort;
mod stateful;
mod unnest;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions},
    datatypes::SchemaRef,
};
pub use chunk::{Chunk, Distinct, Routed};
pub use combine::Combiner;
pub use event_time::event_times;
pub use join::Lookup;
pub use panes::Panes;
pub use unnest::unnest;
use wasmill_expr::Expr;
use wasmill_model::{Result, time::Micros};
use wasmill_sandbox::Runner;
use wasmill_sql::{Function, Node, Op, Plan};
use wasmill_state::{Layout, OperatorState, Scans};

/// The most rows that an operator gathers before passing them on.
pub const OUTPUT_ROWS: usize = 16_384;

type Build = Box<dyn Fn(&mut dyn Runners) -> Result<Box<dyn Operator>> + Send + Sync>;

pub struct Blueprint {
    /// Spark's `operatorName`.
    pub name: &'static str,
    /// In words, whatever gives the stored rows their meaning beyond the tables' schemas. A query
    /// cannot use state that was stored under another.
    pub fingerprint: String,
    pub inputs: Vec<Routing>,
    /// It turns rows for the first input into fewer for the second.
    pub combiner: Option<Combiner>,
    pub tables: Vec<Layout>,
    /// It calls [`wasmill_state::Table::take_noted`].
    pub reads_changes: bool,
    /// It keeps all that it is pushed until it is finished, which counts against the query's memory.
    pub holds_input: bool,
    /// A move of the watermark can give it work although it has no input.
    pub follows_watermark: bool,
    pub build: Build,
}

#[derive(Clone, Default)]
pub struct Routing {
    /// With none, all rows go to one shard, in order.
    pub keys: Vec<usize>,
    /// The engine drops rows that are late by this column before they are pushed.
    pub late: Option<usize>,
}

/// Opens a shard's own instance of a function.
pub trait Runners {
    fn runner(&mut self, function: &Function) -> Result<Runner>;
}

pub trait Operator: Send {
    /// A key's rows come in the order of the input, possibly over several chunks. A static input
    /// (initial state) is pushed first, and only in the operator's first batch ever.
    fn push(&mut self, input: usize, chunk: Chunk, state: &mut OperatorState, step: &mut Step) -> Result<()>;

    /// Called in every step, with or without input.
    fn finish(&mut self, state: &mut OperatorState, step: &mut Step) -> Result<()>;

    /// The processing time at which it next has work without input, such as a timer.
    fn next_wake(&self, _state: &mut OperatorState) -> Option<Micros> {
        None
    }
}

pub struct Step<'a> {
    pub batch_id: u64,
    pub batch_time: Micros,
    /// The watermark that evicts and emits. `None` if none reaches this node.
    pub watermark: Option<Micros>,
    /// The one by which rows are late, which is the previous batch's.
    pub late_watermark: Option<Micros>,
    pub output: &'a mut dyn Output,
}

pub trait Output {
    fn rows(&mut self, rows: RecordBatch) -> Result<()>;

    /// Evaluates a condition, which may call a module's functions.
    fn test(&mut self, condition: &Expr, rows: &RecordBatch) -> Result<BooleanArray>;

    /// A function failed for these input rows. They become dead letters; without a sink for those,
    /// this fails the query. With no rows (a timer failed) there is one letter without a row.
    fn failed(&mut self, rows: &RecordBatch, error: &str) -> Result<()>;
}

/// `None` for a node that takes its rows as they come.
pub fn blueprint(plan: &Plan, node: &Node) -> Result<Option<Blueprint>> {
    let input = |index: usize| plan.nodes[node.inputs[index]].schema.clone();
    Ok(Some(match &node.op {
        Op::Aggregate(aggregation) if aggregation.session => {
            session::blueprint(aggregation, &with_aliases(plan, node))
        }
        Op::Aggregate(aggregation) => aggregate::blueprint(aggregation, &with_aliases(plan, node)),
        Op::Dedup(dedup) => dedup::blueprint(dedup, &input(0)),
        Op::StreamJoin(join) => join::blueprint(join, [input(0), input(1)], node),
        Op::Stateful(spec) => stateful::blueprint(spec, &input(0), node)?,
        Op::Sort(order) => sort::blueprint(order, node),
        Op::Limit { skip, fetch } => limit::blueprint(*skip, *fetch, node),
        _ => return Ok(None),
    }))
}

/// An aggregation with its columns named as its SELECT list names them, for whoever reads its state.
fn with_aliases(plan: &Plan, node: &Node) -> Node {
    let reader_of = |node: &Node| {
        plan.nodes
            .iter()
            .find(|reader| reader.inputs.iter().any(|input| std::ptr::eq(&plan.nodes[*input], node)))
    };
    let mut readers = std::iter::successors(reader_of(node), |reader| reader_of(reader));
    let select = readers.find(|reader| !matches!(reader.op, Op::Filter(_)));
    let Some(Node { op: Op::Project(columns), schema: aliases, .. }) = select else { return node.clone() };
    let fields = node.schema.fields().iter().enumerate().map(|(index, field)| {
        let selected = columns.iter().position(|column| column.as_column() == Some(index));
        selected.map_or(field, |position| &aliases.fields()[position]).clone()
    });
    Node { schema: wasmill_model::types::schema(fields), ..node.clone() }
}

impl Blueprint {
    /// For an operator that starts as a copy of `prototype`.
    fn of<O: Operator + Clone + Sync + 'static>(
        name: &'static str,
        inputs: Vec<Routing>,
        prototype: O,
    ) -> Self {
        Self {
            name,
            fingerprint: String::new(),
            inputs,
            combiner: None,
            tables: Vec::new(),
            reads_changes: false,
            holds_input: false,
            follows_watermark: false,
            build: Box::new(move |_| Ok(Box::new(prototype.clone()))),
        }
    }
}

/// A batch, which keeps its number of rows even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// The rows at these positions.
pub fn take(rows: &RecordBatch, positions: &arrow::array::UInt32Array) -> Result<RecordBatch> {
    batch(rows.schema_ref(), arrow::compute::take_arrays(rows.columns(), positions, None)?, positions.len())
}

/// The memory of these rows alone, although they may be a slice of more.
pub fn bytes_of(rows: &RecordBatch) -> u64 {
    let size = |column: &ArrayRef| {
        column.to_data().get_slice_memory_size().unwrap_or(column.get_array_memory_size())
    };
    rows.columns().iter().map(size).sum::<usize>() as u64
}

fn pick(rows: &RecordBatch, columns: &[usize]) -> Vec<ArrayRef> {
    columns.iter().map(|column| rows.column(*column).clone()).collect()
}

/// The layout of a built-in operator's table.
fn layout(
    kind: &'static str,
    key: Vec<arrow::datatypes::FieldRef>,
    value: Vec<arrow::datatypes::FieldRef>,
) -> Layout {
    use wasmill_model::types::schema;
    Layout {
        name: String::new(),
        kind,
        key: schema(key),
        value: schema(value),
        scans: Scans::Never,
        evolves: false,
    }
}
