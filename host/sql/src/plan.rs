//! A whole query as a graph, with every name resolved and every streaming rule settled.
//!
//! The engine runs it as it stands. Stateful nodes take plain columns: whatever they need computed
//! is computed by a `Project` in front of them.

use arrow::{array::RecordBatch, compute::SortOptions, datatypes::SchemaRef};
use wasmill_expr::{Expr, aggregate::Aggregate};
use wasmill_model::{
    OutputMode,
    function::Signature,
    query::{Params, TimeMode, WatermarkSpec},
    time::Micros,
};

pub type NodeId = usize;

pub struct Plan {
    /// Inputs come before their readers, and every node leads to a sink. A node may have several readers.
    pub nodes: Vec<Node>,
    pub sinks: Vec<SinkPlan>,
    /// The scalar functions of modules, by the index that a guest call in an [`Expr`] holds.
    pub scalars: Vec<Function>,
    /// Such as state that can grow without bound.
    pub warnings: Vec<String>,
}

pub struct SinkPlan {
    pub name: String,
    pub input: NodeId,
    pub mode: OutputMode,
}

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    pub schema: SchemaRef,
    /// The source, table or step that it came from: its name, or else `steps[2]`.
    pub step: String,
    /// False if it depends on static tables alone.
    pub streaming: bool,
    /// The output mode of the sinks behind it. `Complete` for a node that is not streaming.
    pub mode: OutputMode,
    /// Its name in the checkpoint, for a streaming watermark or stateful node: the step's name (or
    /// else the step's kind), the node's kind, and from the second on its ordinal among the like,
    /// as in `totals_aggregate` or `sql_join_2`. For a named step that is not SQL, just the name.
    /// Editing stateless steps does not change it.
    pub id: Option<String>,
}

#[derive(Clone)]
pub enum Op {
    /// One node for each source, however often it is used.
    Source(Input),
    Table(Input),
    Values(RecordBatch),
    Project(Vec<Expr>),
    Filter(Expr),
    /// Replaces the last column, an array or a map, with a row for each of its elements. The new
    /// columns are the position (INT, if asked for), then the element, or the key and the value.
    Unnest {
        outer: bool,
        position: bool,
    },
    /// The inputs have the same types.
    Union,
    /// Passes its rows on, and notes the times in `column`.
    Watermark {
        column: usize,
        spec: WatermarkSpec,
    },
    /// The second input is static. The kind is `Inner`, `Left`, `Semi` or `Anti`.
    Lookup(Join),
    /// Both inputs are streams. The kind is not `Anti`.
    StreamJoin(StreamJoin),
    Aggregate(Aggregation),
    Dedup(Dedup),
    /// Sorts each batch's whole output. In complete mode and on static rows alone.
    Sort(Vec<(usize, SortOptions)>),
    /// Counts over the query's life if it has an `id` (append mode), and otherwise within each batch.
    Limit {
        skip: u64,
        fetch: Option<u64>,
    },
    /// `map` or `flatMap`. The output is the `keep` columns, then the function's.
    Map {
        call: Call,
        keep: Vec<usize>,
    },
    /// The second input, if there is one, is the initial state: the key columns, then the function's `initial`.
    Stateful(Stateful),
}

#[derive(Clone)]
pub struct Input {
    pub name: String,
    /// Ascending positions in the input's schema.
    pub columns: Vec<usize>,
    /// Deterministic conditions on this node's output that every reader applies anyway.
    pub filters: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

/// The output is the left columns and then, except for `Semi` and `Anti`, the right ones.
#[derive(Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    /// The rest of the condition, over the left columns and then the right ones.
    pub condition: Option<Expr>,
}

/// Two columns of one type.
#[derive(Clone, Copy)]
pub struct JoinKey {
    pub left: usize,
    pub right: usize,
    /// As with `<=>`.
    pub nulls_match: bool,
}

#[derive(Clone)]
pub struct StreamJoin {
    pub join: Join,
    pub sides: [JoinSide; 2],
    /// How far the watermark that later operators see lies behind this node's own.
    pub output_lag: Micros,
}

/// Wherever a field names an event-time column, that is a TIMESTAMP, or a window whose end counts.
#[derive(Clone, Copy, Default)]
pub struct JoinSide {
    /// The event-time column by which rows are late.
    pub late: Option<usize>,
    /// A row leaves the state once this event-time column plus the offset is `<=` the watermark.
    pub expiry: Option<(usize, Micros)>,
    /// How many of the input's last columns are there only for the dead letter of a late row. The
    /// join's condition and output do not count them.
    pub unstored: usize,
}

/// The input starts with the key columns. The output is those, then a column for each call.
#[derive(Clone)]
pub struct Aggregation {
    pub keys: usize,
    pub calls: Vec<AggregateCall>,
    /// The key column by which rows are late and groups are closed. `None` in complete mode.
    pub event_time: Option<usize>,
    /// The last key is a window from the row's time to its time plus the gap, and a key's windows
    /// that overlap or touch are merged. No row has a NULL or empty window.
    pub session: bool,
}

impl Aggregation {
    /// The names of the input columns that are computed for a call: its arguments, and its filter.
    pub(crate) fn helper_names(call: &str) -> [String; 2] {
        [format!("argument of {call}"), format!("filter of {call}")]
    }

    /// The positions of the input's other columns, which are the user's.
    pub fn own_columns(&self, input: &SchemaRef, output: &SchemaRef) -> Vec<usize> {
        let calls = output.fields()[self.keys..].iter();
        let helpers: Vec<_> = calls.flat_map(|call| Self::helper_names(call.name())).collect();
        (0..input.fields().len()).filter(|column| !helpers.contains(input.field(*column).name())).collect()
    }
}

#[derive(Clone)]
pub struct AggregateCall {
    pub function: Aggregate,
    pub arguments: Vec<usize>,
    /// A BOOLEAN column, from `FILTER (WHERE …)`.
    pub filter: Option<usize>,
}

#[derive(Clone)]
pub struct Dedup {
    pub keys: Vec<usize>,
    /// The event-time column by which rows are late.
    pub late: Option<usize>,
    /// A key is forgotten once this event-time column of its first row plus the offset is `<=` the watermark.
    pub expiry: Option<(usize, Micros)>,
}

/// A module's function with its params.
#[derive(Clone)]
pub struct Function {
    /// The module's alias in the query.
    pub module: String,
    pub signature: Signature,
    pub params: Params,
}

#[derive(Clone)]
pub struct Call {
    pub function: Function,
    /// For each of the function's input columns, a column or a widening cast of one.
    pub arguments: Vec<Expr>,
}

/// `transformWithState`. The output is the function's.
#[derive(Clone)]
pub struct Stateful {
    pub call: Call,
    pub keys: Vec<usize>,
    pub order_by: Vec<(usize, SortOptions)>,
    pub time_mode: TimeMode,
    /// The event-time column by which rows are late; with `timeMode: eventTime` alone.
    pub late: Option<usize>,
    /// The output column that `eventTimeColumn` names.
    pub output_time: Option<usize>,
}
