//! Folds away the projections that only pick and rename, and tells inputs the filters that follow them.

use wasmill_expr::Expr;
use wasmill_model::Result;

use crate::{
    Node, NodeId, Op,
    graph::{Graph, substitute},
};

/// The columns that a node picks, if that is all it does.
fn picks(node: &Node) -> Option<&[Expr]> {
    match &node.op {
        Op::Project(exprs) if exprs.iter().all(|expr| expr.as_column().is_some()) => Some(exprs),
        _ => None,
    }
}

pub fn tidy(mut graph: Graph) -> Result<Graph> {
    for id in 0..graph.nodes.len() {
        let (Op::Project(exprs), [input]) = (&graph[id].op, &graph[id].inputs[..]) else { continue };
        // A guest's dead letter shows its input, which must keep its names.
        if let Some(picked) = picks(&graph[*input]).filter(|_| !exprs.iter().any(Expr::calls_guests)) {
            let exprs = exprs.iter().map(|expr| substitute(expr.clone(), picked)).collect();
            let inputs = graph[*input].inputs.clone();
            (graph.nodes[id].op, graph.nodes[id].inputs) = (Op::Project(exprs), inputs);
        }
    }
    let live = graph.upstream(graph.sinks.iter().map(|(sink, _)| sink.input));
    let mut new = graph.successor();
    let mut moved: Vec<NodeId> = vec![0; live.len()];
    for id in (0..live.len()).filter(|id| live[*id]) {
        let node = &graph[id];
        let inputs: Vec<_> = node.inputs.iter().map(|input| moved[*input]).collect();
        let is_identity = picks(node).is_some_and(|picked| {
            node.schema == new[inputs[0]].schema
                && (0..).zip(picked).all(|(n, expr)| expr.as_column() == Some(n))
        });
        moved[id] = if is_identity {
            inputs[0]
        } else {
            new.push(Node { inputs, ..node.clone() }, &graph.origins[id])?
        };
    }
    new.sinks.iter_mut().for_each(|(sink, _)| sink.input = moved[sink.input]);
    share_filters(&mut new);
    Ok(new)
}

fn share_filters(graph: &mut Graph) {
    let readers = graph.readers();
    for id in 0..graph.nodes.len() {
        let (Op::Filter(condition), &[input]) = (&graph[id].op, &graph[id].inputs[..]) else { continue };
        let conditions = condition.clone().into_conjuncts();
        if let (Op::Source(source) | Op::Table(source), 1) = (&mut graph.nodes[input].op, readers[input]) {
            source.filters = conditions.into_iter().filter(Expr::is_deterministic).collect();
        }
    }
}
