//! Spark's rules for streams: output modes, event time, and the bounds of state.

mod event_time;
mod join;
mod modes;

use std::collections::HashSet;

use wasmill_model::{OutputMode, Result};

use crate::{Node, Op, graph::Graph};

/// Fills in what the stateful nodes need to know, or refuses the query.
pub fn analyse(graph: &mut Graph) -> Result<()> {
    modes::assign(graph)?;
    let mut aggregated: Vec<bool> = Vec::new();
    for node in &graph.nodes {
        let is_aggregate = node.streaming && matches!(node.op, Op::Aggregate(_));
        aggregated.push(is_aggregate || node.inputs.iter().any(|input| aggregated[*input]));
    }
    assign_ids(graph, &aggregated);
    event_time::settle(graph)?;
    modes::check(graph, &aggregated)
}

impl Op {
    /// The word for it in a plan, and in the ids of state.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Source(_) => "source",
            Self::Table(_) => "table",
            Self::Values(_) => "values",
            Self::Project(_) => "project",
            Self::Filter(_) => "filter",
            Self::Unnest { .. } => "explode",
            Self::Union => "union",
            Self::Watermark { .. } => "watermark",
            Self::Lookup(_) => "lookup",
            Self::StreamJoin(_) => "join",
            Self::Aggregate(_) => "aggregate",
            Self::Dedup(_) => "dedup",
            Self::Sort(_) => "sort",
            Self::Limit { .. } => "limit",
            Self::Map { .. } => "map",
            Self::Stateful(_) => "transformWithState",
        }
    }
}

/// Whether what a node does depends on the output mode or on earlier batches.
fn is_stateful(node: &Node) -> bool {
    node.streaming
        && matches!(
            node.op,
            Op::StreamJoin(_)
                | Op::Aggregate(_)
                | Op::Dedup(_)
                | Op::Stateful(_)
                | Op::Limit { .. }
                | Op::Sort(_)
        )
}

fn assign_ids(graph: &mut Graph, aggregated: &[bool]) {
    let mut order: Vec<usize> = (0..graph.nodes.len()).collect();
    order.sort_by_key(|id| graph.origins[*id].serial);
    let mut taken = HashSet::new();
    for id in order {
        let (node, part) = (&mut graph.nodes[id], &graph.origins[id].part);
        let has_id = match node.op {
            Op::Watermark { .. } => true,
            Op::Sort(_) => false,
            Op::Limit { .. } => node.streaming && !(node.mode == OutputMode::Complete && aggregated[id]),
            _ => is_stateful(node),
        };
        if has_id {
            let base =
                if part.stem_is_id { part.stem.clone() } else { format!("{}_{}", part.stem, node.op.kind()) };
            let mut candidates = (1..).map(|n| if n == 1 { base.clone() } else { format!("{base}_{n}") });
            node.id = candidates.find(|name| taken.insert(name.to_lowercase()));
        }
    }
}
