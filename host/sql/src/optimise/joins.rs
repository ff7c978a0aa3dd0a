//! Sorts a join's conditions into filters of its sides, keys, and the rest.

use wasmill_expr::{Call, Expr, Op, Operation, ops};
use wasmill_model::Result;

use super::filters::{Condition, Pusher, split};
use crate::{
    Join, JoinKey, JoinKind, NodeId,
    graph::{Named, balance, evaluate_constant},
};

/// The one side whose columns an expression reads.
fn side_of(expr: &Expr, left_width: usize) -> Option<usize> {
    match expr.columns()[..] {
        [.., last] if last < left_width => Some(0),
        [first, ..] if first >= left_width => Some(1),
        _ => None,
    }
}

/// Whether a condition is sure to fail where all of one side's columns are NULL.
fn rejects_nulls(condition: &Expr, side: usize, left_width: usize) -> bool {
    fn is_null(expr: &Expr, of_side: &dyn Fn(&Expr) -> bool) -> bool {
        let Expr::Call(Call { operation, arguments, .. }) = expr else {
            return expr.as_column().is_some() && of_side(expr);
        };
        match operation {
            Operation::Binary(Op::NullSafeEq) | Operation::IsNull | Operation::Function(_) => false,
            Operation::In => is_null(&arguments[0], of_side),
            _ => arguments.iter().any(|argument| is_null(argument, of_side)),
        }
    }
    let tested = match condition {
        Expr::Call(Call { operation: Operation::Not, arguments, .. })
            if let [Expr::Call(Call { operation: Operation::IsNull, arguments, .. })] = &arguments[..] =>
        {
            &arguments[0]
        }
        other => other,
    };
    is_null(tested, &|column| side_of(column, left_width) == Some(side))
}

impl Pusher<'_> {
    pub(super) fn join(&mut self, id: NodeId, join: &Join, above: Vec<Condition>) -> Result<NodeId> {
        use JoinKind::*;
        let (inputs, origin) = (&self.old[id].inputs, &self.old.origins[id]);
        let width = self.old.width(inputs[0]);
        let rejects =
            [0, 1].map(|side| above.iter().any(|condition| rejects_nulls(&condition.expr, side, width)));
        // Where WHERE rejects the rows that an outer join pads, filters move as for an inner one. The join
        // keeps its kind, which its checkpoint knows it by.
        let acts_as = match (join.kind, rejects) {
            (Left, [_, true]) | (Right, [true, _]) | (Full, [true, true]) => Inner,
            (Full, [true, _]) => Left,
            (Full, [_, true]) => Right,
            (kind, _) => kind,
        };
        // Whether a row of each side that fails a condition of ON, or of a later WHERE, is of no use.
        let (on_filters, where_filters) = match acts_as {
            Inner | Semi => ([true, true], [true, true]),
            Left | Anti => ([false, true], [true, false]),
            Right => ([true, false], [false, true]),
            Full => ([false, false], [false, false]),
        };
        let fits = |allowed: [bool; 2]| {
            move |expr: &Expr| {
                expr.is_deterministic() && side_of(expr, width).is_some_and(|side| allowed[side])
            }
        };
        let on = join.condition.clone().into_iter().flat_map(Expr::into_conjuncts);
        let (mut moved, mut on) =
            split(on.map(|expr| Condition { expr, origin: origin.clone() }).collect(), fits(on_filters));
        let (from_where, held) = split(above.clone(), fits(where_filters));
        let mut held = if acts_as == join.kind { held } else { above };
        moved.extend(from_where);
        if join.kind == Inner {
            let joining;
            (joining, held) = split(held, Expr::is_deterministic);
            on.extend(joining);
        }
        let (mut keys, mut rest) = (Vec::new(), Vec::new());
        for Condition { expr, .. } in on {
            match equated(&expr, width, &rest) {
                Some(key) => keys.push(key),
                None => rest.push(expr),
            }
        }

        let (left, right): (Vec<_>, Vec<_>) =
            moved.into_iter().partition(|condition| side_of(&condition.expr, width) == Some(0));
        let mut filters =
            [left, right.into_iter().map(|condition| condition.remap(&|column| column - width)).collect()];
        for side in [0, 1].into_iter().filter(|side| on_filters[*side] && self.timed[inputs[*side]]) {
            let mut implied = implied(&keys, side, &filters[1 - side]);
            implied.retain(|expr| filters[side].iter().all(|known| known.expr != *expr));
            filters[side].extend(implied.into_iter().map(|expr| Condition { expr, origin: origin.clone() }));
        }

        let mut nodes = [0, 0];
        let mut columns = [Vec::new(), Vec::new()];
        for (side, filters) in filters.into_iter().enumerate() {
            let node = self.build(inputs[side], filters)?;
            let mut computed: Vec<Named> = Vec::new();
            for (values, _) in &keys {
                columns[side].push(values[side].as_column().unwrap_or_else(|| {
                    computed.push((format!("key_{}", computed.len() + 1), values[side].clone()));
                    self.new.width(node) + computed.len() - 1
                }));
            }
            nodes[side] = self.new.append(node, computed, origin)?;
        }
        let added = self.new.width(nodes[0]) - width;
        let place = |column: usize| if column < width { column } else { column + added };
        let key = |(n, (_, nulls_match)): (usize, &(_, bool))| JoinKey {
            left: columns[0][n],
            right: columns[1][n],
            nulls_match: *nulls_match,
        };
        let condition = balance(rest, &ops::and)?.map(|condition| condition.remap_columns(&place));
        let join = Join { kind: join.kind, keys: keys.iter().enumerate().map(key).collect(), condition };
        let node = self.new.join(join, nodes, origin)?;
        let node = self.new.select(node, self.old.all(id).map(place), origin)?;
        self.filter(node, held)
    }
}

/// The left and right value that a condition equates, and whether NULLs match. A key is computed for
/// every row, so a guest call that an earlier condition guards cannot be one.
fn equated(expr: &Expr, left_width: usize, earlier: &[Expr]) -> Option<([Expr; 2], bool)> {
    let (op @ (Op::Eq | Op::NullSafeEq), a, b) = expr.as_binary()? else { return None };
    let (left, right) = if side_of(a, left_width)? == 0 { (a, b) } else { (b, a) };
    let is_key = (side_of(left, left_width)?, side_of(right, left_width)?) == (0, 1);
    let is_free = !expr.is_random() && (earlier.is_empty() || !expr.calls_guests());
    (is_key && is_free).then(|| {
        ([left.clone(), right.clone().remap_columns(&|column| column - left_width)], op == Op::NullSafeEq)
    })
}

/// The one column that a key is computed from, if the key is NULL wherever that is.
fn null_with(key: &Expr) -> Option<Expr> {
    let mut column = None;
    let of_null = key.clone().rewrite(&mut |part| {
        part.as_column()?;
        column = Some(part.clone());
        Some(Expr::null(part.data_type()))
    });
    let is_null = || evaluate_constant(&of_null).is_ok_and(|value| value.logical_null_count() > 0);
    column.filter(|_| key.columns().len() == 1 && key.is_deterministic() && is_null())
}

/// What Spark infers from the keys, and so applies in front of a side's watermark: a key is not
/// NULL, and it meets the other side's conditions on that key.
fn implied(keys: &[([Expr; 2], bool)], side: usize, opposite: &[Condition]) -> Vec<Expr> {
    let mut implied = Vec::new();
    for (values, _) in keys.iter().filter(|(_, nulls_match)| !nulls_match) {
        let own = &values[side];
        implied.extend(null_with(own).map(ops::is_not_null));
        if let (Some(own), Some(other)) = (own.as_column(), values[1 - side].as_column()) {
            let on_key = opposite
                .iter()
                .map(|condition| &condition.expr)
                .filter(|expr| expr.is_harmless() && expr.columns() == [other]);
            implied.extend(on_key.map(|expr| expr.clone().remap_columns(&|_| own)));
        }
    }
    implied
}
