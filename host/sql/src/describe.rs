//! A node in words, for `wasmill check` and the web UI.

use std::time::Duration;

use arrow::compute::SortOptions;
use wasmill_expr::Expr;
use wasmill_model::{duration, function::FunctionKind, time::Micros, types};

use crate::{Call, Join, Node, NodeId, Op, Plan};

const LONGEST_DETAIL: usize = 2000;

/// The names of the columns that positions refer to.
struct Names(Vec<String>);

impl Names {
    fn expr(&self, expr: &Expr) -> String {
        expr.describe(&|column| self.0[column].clone())
    }

    fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        commas(columns.into_iter().map(|column| self.0[column].clone()))
    }

    fn order(&self, keys: &[(usize, SortOptions)]) -> String {
        commas(
            keys.iter().map(|(key, order)| {
                format!("{}{}", self.0[*key], if order.descending { " DESC" } else { "" })
            }),
        )
    }

    fn call(&self, Call { function, arguments }: &Call) -> String {
        format!(
            "{}.{}({})",
            function.module,
            function.signature.name,
            commas(arguments.iter().map(|a| self.expr(a)))
        )
    }

    fn join(&self, join: &Join, left_width: usize) -> String {
        let keys = join.keys.iter().map(|key| {
            format!(
                "{} {} {}",
                self.0[key.left],
                if key.nulls_match { "<=>" } else { "=" },
                self.0[left_width + key.right]
            )
        });
        let conditions: Vec<_> =
            keys.chain(join.condition.iter().map(|condition| self.expr(condition))).collect();
        if conditions.is_empty() {
            join.kind.sql().into()
        } else {
            format!("{} on {}", join.kind.sql(), conditions.join(" AND "))
        }
    }

    fn kept(&self, expiry: Option<(usize, Micros)>, offset: usize) -> String {
        let Some((column, wait)) = expiry else { return "for ever".into() };
        let length = duration::describe(Duration::from_micros(wait.unsigned_abs()));
        let wait =
            if wait == 0 { String::new() } else { format!(" {} {length}", if wait < 0 { '-' } else { '+' }) };
        format!("until the watermark reaches {}{wait}", self.0[offset + column])
    }
}

fn commas(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

fn names(node: &Node) -> Names {
    Names(node.schema.fields().iter().map(|field| types::quote(field.name())).collect())
}

impl Plan {
    /// The kind of a node, and what it does.
    pub fn describe_node(&self, id: NodeId) -> (&'static str, String) {
        let mut detail = self.detail(&self.nodes[id]);
        if detail.len() > LONGEST_DETAIL {
            detail.truncate(detail.floor_char_boundary(LONGEST_DETAIL));
            detail.push('…');
        }
        match &self.nodes[id].op {
            Op::Map { call, .. } if call.function.signature.kind == FunctionKind::FlatMap => {
                ("flatMap", detail)
            }
            op => (op.kind(), detail),
        }
    }

    /// The two sides of a join often share their names.
    fn join_names(&self, node: &Node, left_width: usize) -> Names {
        let [left, right] = [0, 1].map(|side| names(&self.nodes[node.inputs[side]]).0.into_iter());
        let left = left.take(left_width).map(|name| format!("left.{name}"));
        Names(left.chain(right.map(|name| format!("right.{name}"))).collect())
    }

    fn detail(&self, node: &Node) -> String {
        let input = node.inputs.first().map_or(Names(Vec::new()), |first| names(&self.nodes[*first]));
        let (output, width) = (names(node), input.0.len());
        match &node.op {
            Op::Source(source) | Op::Table(source) => format!("{} ({})", source.name, commas(output.0)),
            Op::Values(rows) => format!("{} × ({})", rows.num_rows(), commas(output.0)),
            Op::Project(exprs) => {
                commas(exprs.iter().zip(output.0).map(|(expr, name)| match input.expr(expr) {
                    same if same == name => name,
                    text => format!("{text} AS {name}"),
                }))
            }
            Op::Filter(condition) => input.expr(condition),
            Op::Unnest { outer, .. } => {
                format!(
                    "{}into {}",
                    if *outer { "outer, " } else { "" },
                    output.list(width - 1..output.0.len())
                )
            }
            Op::Union => commas(output.0),
            Op::Watermark { column, spec } => {
                format!("{} less {}", input.0[*column], duration::describe(spec.delay.0))
            }
            Op::Lookup(join) => self.join_names(node, width).join(join, width),
            Op::StreamJoin(stream) => {
                let width = width - stream.sides[0].unstored;
                let input = self.join_names(node, width);
                let [left, right] = [0, 1].map(|side| input.kept(stream.sides[side].expiry, side * width));
                format!("{}; keeps left rows {left}, and right rows {right}", input.join(&stream.join, width))
            }
            Op::Aggregate(aggregation) => {
                let calls = (aggregation.keys < output.0.len()).then(|| {
                    commas(node.schema.fields()[aggregation.keys..].iter().map(|field| field.name().clone()))
                });
                let keys = (aggregation.keys > 0).then(|| format!("by {}", output.list(0..aggregation.keys)));
                let text = calls.into_iter().chain(keys).collect::<Vec<_>>().join(" ");
                let kept = input.kept(aggregation.event_time.map(|column| (column, 0)), 0);
                if node.streaming { format!("{text}; keeps groups {kept}") } else { text }
            }
            Op::Dedup(dedup) => format!(
                "by {}; keeps keys {}",
                input.list(dedup.keys.iter().copied()),
                input.kept(dedup.expiry, 0)
            ),
            Op::Sort(keys) => input.order(keys),
            Op::Limit { skip, fetch } => {
                let fetch = fetch.map_or("all".into(), |fetch| fetch.to_string());
                if *skip == 0 { fetch } else { format!("{fetch} after {skip}") }
            }
            Op::Map { call, keep } if keep.is_empty() => input.call(call),
            Op::Map { call, keep } => {
                format!("{}, keeping {}", input.call(call), input.list(keep.iter().copied()))
            }
            Op::Stateful(stateful) => {
                let order = if stateful.order_by.is_empty() {
                    String::new()
                } else {
                    format!(" in order of {}", input.order(&stateful.order_by))
                };
                let keys = input.list(stateful.keys.iter().copied());
                format!("{} by {keys}{order}; timeMode {}", input.call(&stateful.call), stateful.time_mode)
            }
        }
    }
}
