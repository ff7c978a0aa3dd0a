//! Follows event time through the graph, and tells each stateful node when rows are late and state can go.
//!
//! A column carries event time from its watermark on, for as long as it is passed along unchanged or
//! made into a window. Any other computation could move it behind the watermark.

use wasmill_expr::{Expr, window};
use wasmill_model::{Error, OutputMode, Result, query::TimeMode, refuse, time::Micros};

use super::join;
use crate::{Aggregation, Dedup, Node, Op, Stateful, graph::Graph, optimise::needed_columns};

/// For each column that carries event time, the delay of its watermark.
pub type Times = Vec<Option<Micros>>;

/// The columns of one input of a node.
pub struct Input<'a> {
    pub node: &'a Node,
    pub times: &'a Times,
    /// Those that carry event time and that the query goes on to use. As in Spark, no other makes a row late.
    pub live: Vec<usize>,
}

impl Input<'_> {
    /// The event-time column among these. Where there are both, a window counts before a time.
    pub fn among(&self, columns: impl IntoIterator<Item = usize>) -> Option<usize> {
        let timed = columns.into_iter().filter(|column| self.times[*column].is_some());
        timed.min_by_key(|column| !self.is_window(*column))
    }

    fn is_window(&self, column: usize) -> bool {
        self.node.schema.field(column).data_type().is_nested()
    }

    /// The one TIMESTAMP that carries event time, for `what`, which cannot do without.
    fn require(&self, what: &str) -> Result<usize> {
        let all: Vec<usize> = (0..self.times.len()).filter(|column| self.times[*column].is_some()).collect();
        let plain: Vec<usize> = all.iter().copied().filter(|column| !self.is_window(*column)).collect();
        match (&plain[..], &all[..]) {
            ([column], _) | ([], [column]) => Ok(*column),
            (_, []) => refuse!(
                "{what} needs a watermark; add a withWatermark step before it, and pass its column on unchanged"
            ),
            _ => {
                let names: Vec<_> = all
                    .iter()
                    .map(|column| format!("`{}`", self.node.schema.field(*column).name()))
                    .collect();
                refuse!(
                    "{what} needs one event-time column and has {}; select only one of them",
                    names.join(" and ")
                )
            }
        }
    }
}

pub fn settle(graph: &mut Graph) -> Result<()> {
    let needed = needed_columns(graph);
    let mut times: Vec<Times> = Vec::new();
    // Whether a watermark lies upstream.
    let mut watermarked: Vec<bool> = Vec::new();
    for id in 0..graph.nodes.len() {
        let (before, rest) = graph.nodes.split_at_mut(id);
        let (node, origin) = (&mut rest[0], &graph.origins[id]);
        let input = |&input: &usize| {
            let live = needed[input].iter().copied().filter(|column| times[input][*column].is_some());
            Input { node: &before[input], times: &times[input], live: live.collect() }
        };
        let inputs: Vec<Input> = node.inputs.iter().map(input).collect();
        let (is_watermark, follows_one) =
            (matches!(node.op, Op::Watermark { .. }), node.inputs.iter().any(|input| watermarked[*input]));
        if is_watermark && follows_one {
            return origin.refuse(
                "this stream has a watermark already, and cannot be given another; remove one, or use \
                 window_time() or `eventTimeColumn` to carry event time on",
            );
        }
        if let Some(unbounded) = bound(node, &inputs).map_err(|error| origin.blame(error))? {
            let id = node.id.as_deref().unwrap_or(&node.step);
            graph.warnings.push(format!("the state of `{id}` can grow without bound: {unbounded}"));
        }
        let carried = carry(node, &inputs);
        times.push(carried);
        watermarked.push(is_watermark || follows_one);
    }
    Ok(())
}

fn time_of(expr: &Expr, input: &Times) -> Option<Micros> {
    match expr.as_column() {
        Some(column) => input[column],
        None => time_of(window::source(expr)?, input),
    }
}

/// The event times of a node's output.
fn carry(node: &Node, inputs: &[Input]) -> Times {
    let mut times = match (&node.op, inputs) {
        (_, []) => Vec::new(),
        (Op::Project(exprs), [input]) => exprs.iter().map(|expr| time_of(expr, input.times)).collect(),
        (Op::Watermark { column, spec }, [input]) => {
            (0..input.times.len()).map(|index| (index == *column).then(|| spec.delay.micros())).collect()
        }
        (Op::Unnest { position: true, .. }, [input]) => input.times[..input.times.len() - 1].to_vec(),
        (Op::Lookup(_) | Op::StreamJoin(_), [left, right]) => [&left.times[..], right.times].concat(),
        (Op::Aggregate(aggregation), [input]) => input.times[..aggregation.keys].to_vec(),
        (Op::Map { keep, .. }, [input]) => keep.iter().map(|column| input.times[*column]).collect(),
        (Op::Stateful(stateful), [input, ..]) => {
            let delay = stateful.late.and_then(|column| input.times[column]);
            (0..node.schema.fields().len())
                .map(|column| delay.filter(|_| stateful.output_time == Some(column)))
                .collect()
        }
        // As in Spark, the first input of a union decides.
        (_, [input, ..]) => input.times.clone(),
    };
    times.resize(node.schema.fields().len(), None);
    times
}

/// Settles a stateful node. Gives the reason and the way out if its state has no bound.
fn bound(node: &mut Node, inputs: &[Input]) -> Result<Option<String>> {
    match (&mut node.op, inputs) {
        (Op::Dedup(dedup), _) if !node.streaming && dedup.expiry.is_some() => {
            refuse!("dropDuplicatesWithinWatermark reads static tables alone; use dropDuplicates")
        }
        _ if !node.streaming => Ok(None),
        (Op::Aggregate(aggregation), [input]) => aggregate(aggregation, input, node.mode),
        (Op::Dedup(dedup), [input]) => deduplicate(dedup, input),
        (Op::StreamJoin(stream), [left, right]) => join::bound(stream, [left, right]),
        (Op::Stateful(Stateful { time_mode: TimeMode::EventTime, late, .. }), [input, ..]) => {
            *late = Some(input.require("`timeMode: eventTime`")?);
            Ok(None)
        }
        _ => Ok(None),
    }
}

fn aggregate(aggregation: &mut Aggregation, input: &Input, mode: OutputMode) -> Result<Option<String>> {
    let first = if aggregation.session { aggregation.keys - 1 } else { 0 };
    aggregation.event_time = input.among(first..aggregation.keys).filter(|_| mode != OutputMode::Complete);
    match (aggregation.event_time, mode) {
        (None, OutputMode::Append) => Err(Error::invalid(match aggregation.calls.is_empty() {
            true => {
                "DISTINCT, UNION and GROUP BY are aggregations, and in append mode an aggregation needs a key with a \
                 watermark; use a dropDuplicates step, UNION ALL, or update mode"
            }
            false => {
                "in append mode an aggregation outputs each group once, when the watermark has passed it; add a \
                 withWatermark step and group by a window() of its column, or use update or complete mode"
            }
        })),
        (None, _) if aggregation.keys > 0 => Ok(Some(match mode {
            OutputMode::Complete => "complete mode keeps every group; make sure that the keys are few".into(),
            _ => "no group is ever closed; group by a window() of a column with a watermark".into(),
        })),
        _ => Ok(None),
    }
}

fn deduplicate(dedup: &mut Dedup, input: &Input) -> Result<Option<String>> {
    if dedup.expiry.is_some() {
        let column = input.require("dropDuplicatesWithinWatermark")?;
        (dedup.late, dedup.expiry) = (Some(column), input.times[column].map(|delay| (column, delay)));
        return Ok(None);
    }
    let key = input.among(dedup.keys.iter().copied());
    (dedup.late, dedup.expiry) = (key.or(input.live.first().copied()), key.map(|key| (key, 0)));
    let reason =
        "every key is kept; add a column with a watermark to the keys, or use dropDuplicatesWithinWatermark";
    Ok(key.is_none().then(|| reason.into()))
}
