//! Moves filters towards the sources, as Spark does.
//!
//! This is more than a saving. A row that is removed in front of a watermark does not move it, and
//! one that is removed in front of a projection cannot make it fail.

use wasmill_expr::{Call, Expr, Operation, ops, window};
use wasmill_model::Result;

use crate::{
    Node, NodeId, Op,
    graph::{Graph, Named, Origin, measure, substitute},
    syntax::MAX_DEPTH,
};

/// Substituting a projection into a condition can double it, and so can the next.
const MAX_GROWTH: usize = 2000;

/// One of the terms that AND joins in a filter.
#[derive(Clone)]
pub(super) struct Condition {
    pub expr: Expr,
    pub origin: Origin,
}

impl Condition {
    pub fn remap(self, new_index: &dyn Fn(usize) -> usize) -> Self {
        Self { expr: self.expr.remap_columns(new_index), ..self }
    }
}

pub(super) struct Pusher<'a> {
    pub old: &'a Graph,
    pub new: Graph,
    /// The nodes that are built once for all their readers, and so take no reader's conditions.
    shared: Vec<bool>,
    /// The nodes that are built again for each use, because a watermark is at or beneath them.
    pub timed: Vec<bool>,
    /// For each node, the conditions with which it has been built, and the result.
    built: Vec<Vec<(Vec<Expr>, NodeId)>>,
}

pub fn push_filters(mut old: Graph) -> Result<Graph> {
    let new = old.successor();
    let mut uses = vec![0_usize; old.nodes.len()];
    new.sinks.iter().for_each(|(sink, _)| uses[sink.input] += 1);
    let mut shared = vec![false; old.nodes.len()];
    for (id, node) in old.nodes.iter().enumerate().rev() {
        let once = |expr: &Expr| expr.calls_guests() || expr.is_random();
        shared[id] = match &node.op {
            Op::Project(exprs) => uses[id] > 1 && exprs.iter().any(once),
            Op::Filter(expr) => uses[id] > 1 && once(expr),
            Op::Lookup(join) => uses[id] > 1 && join.condition.as_ref().is_some_and(once),
            Op::Unnest { .. } | Op::Union | Op::Watermark { .. } => false,
            _ => true,
        };
        let passed_on = if shared[id] { uses[id].min(1) } else { uses[id] };
        node.inputs.iter().for_each(|input| uses[*input] = uses[*input].saturating_add(passed_on));
    }
    let mut timed = Vec::new();
    for (node, shared) in old.nodes.iter().zip(&shared) {
        let is_timed =
            matches!(node.op, Op::Watermark { .. }) || node.inputs.iter().any(|input| timed[*input]);
        timed.push(is_timed && !shared);
    }
    // A join of two streams is stateful, yet the conditions of its only reader may go into it.
    for (id, node) in old.nodes.iter().enumerate() {
        shared[id] &= !(matches!(node.op, Op::StreamJoin(_)) && uses[id] == 1);
    }
    let mut pusher = Pusher { old: &old, new, shared, timed, built: vec![Vec::new(); old.nodes.len()] };
    for sink in 0..pusher.new.sinks.len() {
        pusher.new.sinks[sink].0.input = pusher.build(pusher.new.sinks[sink].0.input, Vec::new())?;
    }
    Ok(pusher.new)
}

/// Those that may move, and those that stay. A guest call moves only if all its guards do.
pub(super) fn split(
    conditions: Vec<Condition>,
    mut may_move: impl FnMut(&Expr) -> bool,
) -> (Vec<Condition>, Vec<Condition>) {
    let (mut moved, mut held) = (Vec::new(), Vec::new());
    for condition in conditions {
        let expr = &condition.expr;
        let is_free = !expr.is_random() && (held.is_empty() || !expr.calls_guests());
        if is_free && may_move(expr) { moved.push(condition) } else { held.push(condition) }
    }
    (moved, held)
}

impl Pusher<'_> {
    /// Builds a node whose rows meet the conditions.
    pub fn build(&mut self, id: NodeId, conditions: Vec<Condition>) -> Result<NodeId> {
        if self.shared[id] && !conditions.is_empty() {
            let node = self.build(id, Vec::new())?;
            return self.filter(node, conditions);
        }
        let exprs: Vec<Expr> = conditions.iter().map(|condition| condition.expr.clone()).collect();
        if let Some((_, node)) = self.built[id].iter().find(|(known, _)| *known == exprs) {
            return Ok(*node);
        }
        let node = self.push_into(id, conditions)?;
        if !self.timed[id] && !exprs.iter().any(|expr| expr.is_random() || expr.calls_guests()) {
            self.built[id].push((exprs, node));
        }
        Ok(node)
    }

    pub fn filter(&mut self, mut node: NodeId, conditions: Vec<Condition>) -> Result<NodeId> {
        for run in conditions.chunk_by(|a, b| a.origin.part.label == b.origin.part.label) {
            node = self.new.filter(
                node,
                run.iter().map(|condition| condition.expr.clone()).collect(),
                &run[0].origin,
            )?;
        }
        Ok(node)
    }

    fn push_into(&mut self, id: NodeId, conditions: Vec<Condition>) -> Result<NodeId> {
        let (node, origin) = (&self.old[id], &self.old.origins[id]);
        let (mut moved, held) = match &node.op {
            Op::Filter(expr) => {
                let own = expr
                    .clone()
                    .into_conjuncts()
                    .into_iter()
                    .map(|expr| Condition { expr, origin: origin.clone() });
                return self.build(node.inputs[0], own.chain(conditions).collect());
            }
            Op::Project(exprs) => return self.project(id, exprs, conditions),
            Op::Lookup(join) => return self.join(id, join, conditions),
            Op::StreamJoin(stream) => return self.join(id, &stream.join, conditions),
            Op::Watermark { column, .. } => split(conditions, |expr| {
                !expr.columns().contains(column) && !expr.any(&|part| *part == Expr::BatchTime)
            }),
            Op::Union => split(conditions, Expr::is_deterministic),
            Op::Unnest { .. } => {
                let kept = self.old.width(node.inputs[0]) - 1;
                split(conditions, |expr| {
                    expr.is_deterministic() && expr.columns().iter().all(|column| *column < kept)
                })
            }
            _ => (Vec::new(), conditions),
        };
        moved.extend(self.has_elements(id)?.map(|expr| Condition { expr, origin: origin.clone() }));
        let inputs =
            node.inputs.iter().map(|input| self.build(*input, moved.clone())).collect::<Result<_>>()?;
        let built = self.new.push(Node { inputs, ..node.clone() }, origin)?;
        self.filter(built, held)
    }

    /// Spark drops the rows that `explode(column)` would before they reach a watermark.
    fn has_elements(&self, id: NodeId) -> Result<Option<Expr>> {
        let (Op::Unnest { outer: false, .. }, [input]) = (&self.old[id].op, &self.old[id].inputs[..]) else {
            return Ok(None);
        };
        match &self.old[*input].op {
            Op::Project(exprs) if self.timed[id] && exprs.last().and_then(Expr::as_column).is_some() => {
                let (session, items) = (Default::default(), self.old.column(*input, exprs.len() - 1).1);
                let size = wasmill_functions::bind("size", vec![items], &session)?;
                ops::binary(wasmill_expr::Op::Gt, size, Expr::int(0), session.zone).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn project(&mut self, id: NodeId, exprs: &[Expr], conditions: Vec<Condition>) -> Result<NodeId> {
        let (input, origin) = (self.old[id].inputs[0], &self.old.origins[id]);
        let columns = || {
            self.old.fields(id).iter().map(|field| field.name().clone()).zip(exprs.iter().cloned()).collect()
        };
        let (is_random, calls_guests) =
            (exprs.iter().any(Expr::is_random), exprs.iter().any(Expr::calls_guests));
        // Calling a function twice is worth it only if the condition can then pass a watermark.
        let may_copy = |expr: &Expr| {
            let is_cheap =
                !expr.any(&|part| matches!(part, Expr::Call(Call { operation: Operation::Function(_), .. })));
            expr.is_deterministic() && (is_cheap || (self.timed[input] && window::source(expr).is_none()))
        };
        let mut guarded = false;
        let sizes: Vec<_> = exprs.iter().map(measure).collect();
        let (moved, held) = split(conditions, |expr| {
            let (mut growth, mut depth) = (0, 0);
            expr.visit(&mut |part| {
                if let Some((size, below)) = part.as_column().map(|column| sizes[column]) {
                    (growth, depth) = (growth + size - 1, depth.max(below - 1));
                }
            });
            let (size, own_depth) = measure(expr);
            let fits = (growth == 0 || size + growth <= MAX_GROWTH) && own_depth + depth <= MAX_DEPTH;
            let moves = fits
                && !is_random
                && expr.is_deterministic()
                && expr.columns().iter().all(|column| may_copy(&exprs[*column]));
            // A condition that stays may be what keeps a later one from failing.
            guarded |= !moves && !self.timed[input];
            moves
                && (!guarded
                    || expr.is_harmless() && expr.columns().iter().all(|column| exprs[*column].is_harmless()))
        });
        let moved = moved
            .into_iter()
            .map(|Condition { expr, origin }| Condition { expr: substitute(expr, exprs), origin });
        let node = self.build(input, moved.collect())?;
        if is_random || calls_guests || held.iter().any(|condition| condition.expr.calls_guests()) {
            let node = self.new.project(node, columns(), origin)?;
            return self.filter(node, held);
        }
        self.project_in_stages(node, columns(), held, origin)
    }

    /// Computes what each condition reads just before it, and the rest for the rows that remain.
    fn project_in_stages(
        &mut self,
        mut node: NodeId,
        mut columns: Vec<Named>,
        held: Vec<Condition>,
        origin: &Origin,
    ) -> Result<NodeId> {
        let mut ready = Vec::new();
        for Condition { expr, origin: written } in held {
            let (width, mut early) = (self.new.width(node), Vec::new());
            for (name, value) in columns
                .iter_mut()
                .enumerate()
                .filter(|(index, _)| expr.columns().contains(index))
                .map(|(_, column)| column)
            {
                if value.as_column().is_none() {
                    let column = Expr::column(width + early.len(), value.data_type().clone());
                    early.push((name.clone(), std::mem::replace(value, column)));
                }
            }
            if !early.is_empty() {
                node = self.filter(node, std::mem::take(&mut ready))?;
                node = self.new.append(node, early, origin)?;
            }
            let expr = expr.rewrite(&mut |part| Some(columns[part.as_column()?].1.clone()));
            ready.push(Condition { expr, origin: written });
        }
        node = self.filter(node, ready)?;
        self.new.project(node, columns, origin)
    }
}
