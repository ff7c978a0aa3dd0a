//! Which operators go with which output mode.

use wasmill_model::{Error, OutputMode, Result};

use super::is_stateful;
use crate::{JoinKind, NodeId, Op, graph::Graph};

/// Gives each streaming node the mode of the sinks behind it.
pub fn assign(graph: &mut Graph) -> Result<()> {
    let mut first_sink: Vec<Option<usize>> = vec![None; graph.nodes.len()];
    for (number, (sink, field)) in graph.sinks.iter().enumerate() {
        let upstream = graph.upstream([sink.input]);
        for (id, node) in graph.nodes.iter().enumerate().filter(|(id, _)| upstream[*id]) {
            let (other, _) = &graph.sinks[*first_sink[id].get_or_insert(number)];
            if other.mode != sink.mode && is_stateful(node) {
                let message = format!(
                    "sink `{}` is in {} mode and sink `{}` in {} mode, but both read the state of `{}`; \
                     give them one `outputMode`, or a step each",
                    other.name, other.mode, sink.name, sink.mode, node.step
                );
                return Err(Error::invalid(message).in_field(format!("{field}.outputMode")));
            }
        }
    }
    for (node, sink) in graph.nodes.iter_mut().zip(first_sink).filter(|(node, _)| node.streaming) {
        node.mode = sink.map_or(node.mode, |sink| graph.sinks[sink].0.mode);
    }
    Ok(())
}

/// Refuses what cannot be output in its mode. `aggregated` marks the nodes at or after a streaming aggregation.
pub fn check(graph: &Graph, aggregated: &[bool]) -> Result<()> {
    for (id, node) in graph.nodes.iter().enumerate() {
        let follows_aggregate = node.inputs.iter().any(|input| aggregated[*input]);
        if let Some(reason) = objection(graph, id, follows_aggregate).filter(|_| node.streaming) {
            return graph.origins[id].refuse(reason);
        }
    }
    for (sink, field) in &graph.sinks {
        if sink.mode == OutputMode::Complete && graph[sink.input].streaming && !aggregated[sink.input] {
            let message = "complete mode needs an aggregation, as it would otherwise keep every row for ever; \
                           use append mode, or add a GROUP BY";
            return Err(Error::invalid(message).in_field(format!("{field}.outputMode")));
        }
    }
    Ok(())
}

fn objection(graph: &Graph, id: NodeId, follows_aggregate: bool) -> Option<String> {
    use OutputMode::*;
    let mode = graph[id].mode;
    Some(match (&graph[id].op, mode) {
        (Op::Sort(_), _) if mode != Complete || !follows_aggregate => {
            "ORDER BY on a stream needs an aggregation before it and complete mode, as a later row could \
             belong first; remove it, or sort when the output is read"
                .into()
        }
        (Op::Limit { skip: 1.., .. }, _) => "OFFSET is not supported on a stream; use LIMIT alone".into(),
        (Op::Limit { .. }, Update) => {
            "LIMIT is not supported in update mode, as a row once output cannot be taken back; use append or complete mode".into()
        }
        (Op::StreamJoin(stream), Update) if !follows_aggregate && matches!(stream.join.kind, JoinKind::Inner | JoinKind::Semi) => return None,
 (Op::Dedup(dedup), Update) if dedup.expiry.is_none() => return None,
 (Op::StreamJoin(_), Update | Complete) => {
            format!("this join of two streams is supported only in append mode, not {mode}; set `outputMode: append`")
        }
        (Op::Aggregate(aggregation), Update) if aggregation.session => {
            "session_window() is not supported in update mode, as sessions that merge cannot be taken back; \
             use append or complete mode"
                .into()
        }
        (Op::Aggregate(_) | Op::Dedup(_) | Op::Stateful(_), Update | Complete) if follows_aggregate => format!(
            "a stateful operator cannot follow an aggregation in {mode} mode, as it would count each group again \
             whenever the group changes; use append mode with a watermark, or two queries"
        ),
        _ => return None,
    })
}
