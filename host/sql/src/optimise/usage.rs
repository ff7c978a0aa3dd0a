//! Which columns each node needs.

use std::collections::BTreeSet;

use wasmill_expr::Expr;

use crate::{Call, Join, Node, NodeId, Op, graph::Graph};

pub type Columns = BTreeSet<usize>;

/// For each node, the columns of its output that some reader needs.
pub fn needed_columns(graph: &Graph) -> Vec<Columns> {
    needed_with(graph, &vec![Columns::new(); graph.nodes.len()])
}

/// The same, if a node that can reject a row also reads the `shown` columns of its input.
pub(super) fn needed_with(graph: &Graph, shown: &[Columns]) -> Vec<Columns> {
    let mut needed = vec![Columns::new(); graph.nodes.len()];
    graph.sinks.iter().for_each(|(sink, _)| needed[sink.input].extend(graph.all(sink.input)));
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        for (side, (input, mut columns)) in node.inputs.iter().zip(reads(graph, id, &needed[id])).enumerate()
        {
            if rejects_rows(node, side, &needed[id]) {
                columns.extend(&shown[*input]);
            }
            needed[*input].extend(columns);
        }
    }
    needed
}

/// For each node, the columns that a dead letter of one of its rows shows: all but the hidden ones, and
/// those that a join would have to store for this alone. Adding `deadLetters` must keep the checkpoint.
pub(super) fn shown_columns(graph: &Graph) -> Vec<Columns> {
    let needed = needed_columns(graph);
    let mut shown: Vec<Columns> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let is_whole = node.inputs.iter().all(|input| shown[*input].len() == graph.width(*input));
        let is_at_hand = |column: usize| {
            let mut inputs = node.inputs.iter().zip(reads(graph, id, &[column].into()));
            inputs.all(|(input, columns)| columns.is_subset(&shown[*input]))
        };
        let is_shown = |column: &usize| match node.op {
            _ if needed[id].contains(column) => true,
            Op::StreamJoin(_) => false,
            Op::Source(_) | Op::Table(_) => !graph.hidden.contains(&graph.fields(id)[*column]),
            _ => is_whole || is_at_hand(*column),
        };
        let columns = graph.all(id).filter(is_shown).collect();
        shown.push(columns);
    }
    shown
}

/// Whether a row of this input can become a dead letter.
pub(super) fn rejects_rows(node: &Node, side: usize, output: &Columns) -> bool {
    match &node.op {
        Op::Project(exprs) => output.iter().any(|column| exprs[*column].calls_guests()),
        Op::Filter(expr) => expr.calls_guests(),
        Op::Watermark { spec, .. } => spec.max_ahead.is_some(),
        Op::StreamJoin(stream) => stream.sides[side].late.is_some(),
        Op::Aggregate(aggregation) => aggregation.event_time.is_some(),
        Op::Dedup(dedup) => dedup.late.is_some(),
        Op::Map { .. } | Op::Stateful(_) => side == 0,
        _ => false,
    }
}

/// The columns of each input that a node reads in order to give `output`.
pub(super) fn reads(graph: &Graph, id: NodeId, output: &Columns) -> Vec<Columns> {
    let node = &graph[id];
    let Some(&input) = node.inputs.first() else { return Vec::new() };
    let (width, passed) = (graph.width(input), output.iter().copied());
    let arguments = |call: &Call| call.arguments.iter().flat_map(Expr::columns).collect::<Vec<_>>();
    let columns = match &node.op {
        Op::Source(_) | Op::Table(_) | Op::Values(_) => return Vec::new(),
        Op::Union => return vec![output.clone(); node.inputs.len()],
        Op::Lookup(join) => return join_reads(join, width, output, [None, None]),
        Op::StreamJoin(stream) => {
            return join_reads(&stream.join, width, output, stream.sides.map(|side| side.late));
        }
        Op::Project(exprs) => passed.flat_map(|column| exprs[column].columns()).collect(),
        Op::Filter(expr) => passed.chain(expr.columns()).collect(),
        Op::Unnest { .. } => passed.filter(|column| *column < width).chain([width - 1]).collect(),
        Op::Watermark { column, .. } => passed.chain([*column]).collect(),
        Op::Aggregate(aggregation) => {
            let calls = aggregation.calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter));
            (0..aggregation.keys).chain(calls.copied()).collect()
        }
        Op::Dedup(dedup) => passed.chain(dedup.keys.iter().copied()).chain(dedup.late).collect(),
        Op::Sort(keys) => passed.chain(keys.iter().map(|(key, _)| *key)).collect(),
        Op::Limit { .. } => passed.collect(),
        Op::Map { call, keep } => {
            passed.filter_map(|column| keep.get(column).copied()).chain(arguments(call)).collect()
        }
        Op::Stateful(stateful) => {
            let keys = stateful.order_by.iter().map(|(key, _)| key).chain(&stateful.keys);
            keys.copied().chain(stateful.late).chain(arguments(&stateful.call)).collect()
        }
    };
    let initial = node.inputs[1..].iter().map(|initial| graph.all(*initial).collect());
    std::iter::once(columns).chain(initial).collect()
}

fn join_reads(join: &Join, width: usize, output: &Columns, times: [Option<usize>; 2]) -> Vec<Columns> {
    let mut left: Columns =
        output.iter().copied().chain(join.condition.iter().flat_map(Expr::columns)).collect();
    let right = left.split_off(&width).into_iter().map(|column| column - width);
    let right = right.chain(join.keys.iter().map(|key| key.right)).chain(times[1]).collect();
    left.extend(join.keys.iter().map(|key| key.left).chain(times[0]));
    vec![left, right]
}
