//! Drops the columns that nothing reads, so that sources do not decode them and state does not hold them.

use wasmill_expr::Expr;
use wasmill_model::{Result, types};

use super::usage::{self, Columns};
use crate::{Join, Node, NodeId, Op, graph::Graph};

fn rank(columns: &[usize], column: usize) -> usize {
    columns.partition_point(|kept| *kept < column)
}

/// Gives each node just the columns that it reads.
pub fn prune_columns(mut old: Graph, dead_letters: bool) -> Result<Graph> {
    let shown = if dead_letters { usage::shown_columns(&old) } else { vec![Columns::new(); old.nodes.len()] };
    let needed = usage::needed_with(&old, &shown);
    let mut new = old.successor();
    // For each old node, the new one and the old columns that it still has.
    let mut built: Vec<(NodeId, Vec<usize>)> = Vec::new();
    for (id, node) in old.nodes.iter().enumerate() {
        let origin = &old.origins[id];
        let (mut inputs, mut reads, mut unstored) = (Vec::new(), Vec::new(), Vec::new());
        for (side, mut columns) in usage::reads(&old, id, &needed[id]).into_iter().enumerate() {
            let input = node.inputs[side];
            let rejects = usage::rejects_rows(node, side, &needed[id]);
            let mut extra: Columns = shown[input].difference(&columns).copied().filter(|_| rejects).collect();
            // Only a join stores what it reads, and so takes the rest separately.
            if !matches!(node.op, Op::StreamJoin(_)) {
                columns.append(&mut extra);
            }
            let (source, has) = &built[input];
            inputs.push(new.select(
                *source,
                columns.iter().chain(&extra).map(|column| rank(has, *column)),
                origin,
            )?);
            reads.push(Vec::from_iter(columns));
            unstored.push(extra.len());
        }
        let (mut op, kept) = narrow(&old, id, &reads, needed[id].iter().copied().collect());
        if let Op::StreamJoin(stream) = &mut op {
            stream.sides.iter_mut().zip(unstored).for_each(|(side, count)| side.unstored = count);
        }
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
