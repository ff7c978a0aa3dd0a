//! Drops the columns that nothing reads, so that sources do not decode them and state does not hold them.

use std::collections::BTreeSet;

use wasmill_expr::Expr;
use wasmill_model::{Result, types};

use crate::{Call, Join, Node, NodeId, Op, graph::Graph};

type Columns = BTreeSet<usize>;

/// For each node, the columns of its output that some reader needs.
pub fn needed_columns(graph: &Graph, dead_letters: bool) -> Vec<Columns> {
    let mut needed = vec![Columns::new(); graph.nodes.len()];
    graph.sinks.iter().for_each(|(sink, _)| needed[sink.input].extend(graph.all(sink.input)));
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        for (input, columns) in node.inputs.iter().zip(reads(graph, id, &needed[id], dead_letters)) {
            needed[*input].extend(columns);
        }
    }
    needed
}

/// The columns of each input that a node reads in order to give `output`.
fn reads(graph: &Graph, id: NodeId, output: &Columns, dead_letters: bool) -> Vec<Columns> {
    let node = &graph[id];
    let Some(&input) = node.inputs.first() else { return Vec::new() };
    let (width, passed) = (graph.width(input), output.iter().copied());
    let arguments = |call: &Call| call.arguments.iter().flat_map(Expr::columns).collect::<Vec<_>>();
    let (mut columns, rejects_rows): (Columns, bool) = match &node.op {
        Op::Source(_) | Op::Table(_) | Op::Values(_) => return Vec::new(),
        Op::Union => return vec![output.clone(); node.inputs.len()],
        Op::Lookup(join) => return join_reads(join, width, output, [None, None]),
        // Not widened for dead letters: these columns are stored, and adding a sink must keep the state.
        Op::StreamJoin(stream) => {
            let times = stream.sides.map(|side| side.late);
            return join_reads(&stream.join, width, output, times);
        }
        Op::Project(exprs) => (
            passed.flat_map(|column| exprs[column].columns()).collect(),
            output.iter().any(|column| exprs[*column].calls_guests()),
        ),
        Op::Filter(expr) => (passed.chain(expr.columns()).collect(), expr.calls_guests()),
        Op::Unnest { .. } => (passed.filter(|column| *column < width).chain([width - 1]).collect(), false),
        Op::Watermark { column, spec } => (passed.chain([*column]).collect(), spec.max_ahead.is_some()),
        Op::Aggregate(aggregation) => {
            let calls = aggregation.calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter));
            ((0..aggregation.keys).chain(calls.copied()).collect(), aggregation.event_time.is_some())
        }
        Op::Dedup(dedup) => {
            (passed.chain(dedup.keys.iter().copied()).chain(dedup.late).collect(), dedup.late.is_some())
        }
        Op::Sort(keys) => (passed.chain(keys.iter().map(|(key, _)| *key)).collect(), false),
        Op::Limit { .. } => (passed.collect(), false),
        Op::Map { call, keep } => {
            (passed.filter_map(|column| keep.get(column).copied()).chain(arguments(call)).collect(), true)
        }
        Op::Stateful(stateful) => {
            let order = stateful.order_by.iter().map(|(key, _)| *key);
            (
                order
                    .chain(stateful.keys.iter().copied())
                    .chain(stateful.late)
                    .chain(arguments(&stateful.call))
                    .collect(),
                true,
            )
        }
    };
    if dead_letters && rejects_rows {
        columns.extend((0..width).filter(|column| !graph.hidden.contains(&graph.fields(input)[*column])));
    }
    [columns]
        .into_iter()
        .chain(node.inputs[1..].iter().map(|initial| graph.all(*initial).collect()))
        .collect()
}

fn join_reads(join: &Join, width: usize, output: &Columns, times: [Option<usize>; 2]) -> Vec<Columns> {
    let mut left: Columns =
        output.iter().copied().chain(join.condition.iter().flat_map(Expr::columns)).collect();
    let right = left.split_off(&width).into_iter().map(|column| column - width);
    let right = right.chain(join.keys.iter().map(|key| key.right)).chain(times[1]).collect();
    left.extend(join.keys.iter().map(|key| key.left).chain(times[0]));
    vec![left, right]
}

fn rank(columns: &[usize], column: usize) -> usize {
    columns.partition_point(|kept| *kept < column)
}

/// Gives each node just the columns that it reads.
pub fn prune_columns(mut old: Graph, dead_letters: bool) -> Result<Graph> {
    let needed = needed_columns(&old, dead_letters);
    let reads: Vec<_> = (0..old.nodes.len()).map(|id| reads(&old, id, &needed[id], dead_letters)).collect();
    let mut new = old.successor();
    // For each old node, the new one and the old columns that it still has.
    let mut built: Vec<(NodeId, Vec<usize>)> = Vec::new();
    for (id, reads) in reads.into_iter().enumerate() {
        let (node, origin) = (&old[id], &old.origins[id]);
        let reads: Vec<Vec<usize>> = reads.into_iter().map(Vec::from_iter).collect();
        let mut inputs = Vec::new();
        for (input, wanted) in node.inputs.iter().zip(&reads) {
            let (source, has) = &built[*input];
            inputs.push(new.select(*source, wanted.iter().map(|column| rank(has, *column)), origin)?);
        }
        let (op, kept) = narrow(&old, id, &reads, needed[id].iter().copied().collect());
        let schema = types::schema(kept.iter().map(|column| old.fields(id)[*column].clone()));
        built.push((new.push(Node { op, inputs, schema, ..node.clone() }, origin)?, kept));
    }
    new.sinks.iter_mut().for_each(|(sink, _)| sink.input = built[sink.input].0);
    Ok(new)
}

/// A node's operation over inputs that have only the columns in `reads`, and the columns that it then gives.
fn narrow(graph: &Graph, id: NodeId, reads: &[Vec<usize>], needed: Vec<usize>) -> (Op, Vec<usize>) {
    let (mut op, all) = (graph[id].op.clone(), graph.all(id));
    let width = graph[id].inputs.first().map_or(0, |input| graph.width(*input));
    let remap = |side: usize, column: &mut usize| *column = rank(&reads[side], *column);
    let remap_expr = |expr: &mut Expr| *expr = expr.clone().remap_columns(&|column| rank(&reads[0], column));
    let remap_times = |side: usize, late: &mut Option<usize>, expiry: &mut Option<(usize, _)>| {
        late.iter_mut()
            .chain(expiry.iter_mut().map(|(column, _)| column))
            .for_each(|column| remap(side, column));
    };
    let narrow_join = |join: &mut Join| {
        let pair: Vec<usize> =
            reads[0].iter().copied().chain(reads[1].iter().map(|column| column + width)).collect();
        join.condition =
            join.condition.take().map(|condition| condition.remap_columns(&|column| rank(&pair, column)));
        for key in &mut join.keys {
            remap(0, &mut key.left);
            remap(1, &mut key.right);
        }
        if join.kind.keeps_right() { pair } else { reads[0].clone() }
    };
    let kept = match &mut op {
        Op::Source(input) | Op::Table(input) => {
            input.columns.clone_from(&needed);
            needed
        }
        Op::Values(_) => all.collect(),
        Op::Union | Op::Limit { .. } => needed,
        Op::Project(exprs) => {
            *exprs = needed.iter().map(|column| exprs[*column].clone()).collect();
            exprs.iter_mut().for_each(remap_expr);
            needed
        }
        Op::Filter(expr) => {
            remap_expr(expr);
            reads[0].clone()
        }
        Op::Unnest { .. } => {
            reads[0][..reads[0].len() - 1].iter().copied().chain(width - 1..all.end).collect()
        }
        Op::Watermark { column, .. } => {
            remap(0, column);
            reads[0].clone()
        }
        Op::Lookup(join) => narrow_join(join),
        Op::StreamJoin(stream) => {
            (0..)
                .zip(&mut stream.sides)
                .for_each(|(side, times)| remap_times(side, &mut times.late, &mut times.expiry));
            narrow_join(&mut stream.join)
        }
        Op::Aggregate(aggregation) => {
            let calls = aggregation.calls.iter_mut();
            calls
                .flat_map(|call| call.arguments.iter_mut().chain(&mut call.filter))
                .for_each(|column| remap(0, column));
            all.collect()
        }
        Op::Dedup(dedup) => {
            dedup.keys.iter_mut().for_each(|key| remap(0, key));
            remap_times(0, &mut dedup.late, &mut dedup.expiry);
            reads[0].clone()
        }
        Op::Sort(keys) => {
            keys.iter_mut().for_each(|(key, _)| remap(0, key));
            reads[0].clone()
        }
        Op::Map { call, keep } => {
            call.arguments.iter_mut().for_each(remap_expr);
            let carried: Vec<usize> = needed.into_iter().filter(|column| *column < keep.len()).collect();
            let own = keep.len()..all.end;
            *keep = carried.iter().map(|column| rank(&reads[0], keep[*column])).collect();
            carried.into_iter().chain(own).collect()
        }
        Op::Stateful(stateful) => {
            stateful.call.arguments.iter_mut().for_each(remap_expr);
            let order = stateful.order_by.iter_mut().map(|(key, _)| key);
            order.chain(&mut stateful.keys).chain(&mut stateful.late).for_each(|column| remap(0, column));
            all.collect()
        }
    };
    (op, kept)
}
