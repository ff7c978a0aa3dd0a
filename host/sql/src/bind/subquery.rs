//! Scalar, EXISTS and IN subqueries, as joins.
//!
//! One that is a whole condition of WHERE becomes a semi or anti join. Any other is aggregated by
//! what it is compared with, so that a left join brings each row at most one match.

use arrow::datatypes::DataType;
use sqlparser::ast::{GroupByExpr, Query, Select, SelectItem, SetExpr};
use wasmill_expr::{Expr, Op, ops};
use wasmill_model::{Result, refuse};

use super::{
    aggregate::{Groups, PendingCall, has_aggregate},
    rel::Rel,
    scope::{Deferred, OUTER, Place, Scope},
};
use crate::{
    JoinKind,
    graph::balance,
    syntax::{self, Kind, Subquery, Term, lower},
};

/// A subquery that is bound, and not yet joined.
pub struct Pending {
    kind: Subquery,
    rel: Rel,
    /// What it selects, over `rel`.
    values: Vec<Expr>,
    /// For IN, what is looked for, over the query around it.
    sought: Vec<Expr>,
    /// Conditions over `rel` and, from [`OUTER`] on, the query around it.
    correlation: Vec<Expr>,
    /// For an aggregate without GROUP BY, which has a row even where nothing matches: that row.
    unmatched: Option<Rel>,
}

fn is_outer(expr: &Expr) -> bool {
    expr.columns().first().is_some_and(|first| *first >= OUTER)
}

fn is_inner(expr: &Expr) -> bool {
    expr.columns().last().is_none_or(|last| *last < OUTER)
}

/// The inner and the outer side of a condition, which must be an equality between the two.
fn sides(condition: &Expr) -> Result<(Expr, Expr)> {
    match condition.as_binary() {
        Some((Op::Eq, inner, outer) | (Op::Eq, outer, inner)) if is_inner(inner) && is_outer(outer) => {
            Ok((inner.clone(), outer.clone()))
        }
        _ => refuse!("this subquery can be tied to the query around it only with `=`; use a join"),
    }
}

impl Scope<'_, '_> {
    pub(super) fn subquery(&mut self, kind: Subquery, query: &Query, sought: &[Term]) -> Result<Expr> {
        self.require_room("a subquery")?;
        let pending = self.pending(kind, query, sought)?;

        let data_type =
            if kind == Subquery::Scalar { pending.values[0].data_type() } else { &DataType::Boolean }.clone();
        Ok(self.defer(Deferred::Subquery(Box::new(pending)), data_type))
    }

    /// Applies one condition of WHERE that holds a subquery.
    pub(super) fn subquery_filter(&mut self, condition: &Term) -> Result<()> {
        let (join, term) = match condition.kind {
            Kind::Operator("not") => (JoinKind::Anti, &condition.operands[0]),
            _ => (JoinKind::Semi, condition),
        };
        let pending = match &term.kind {
            Kind::Subquery(kind @ Subquery::Exists, query) => self.pending(*kind, query, &[]),
            Kind::Subquery(kind @ Subquery::In, query) if join == JoinKind::Semi => {
                self.pending(*kind, query, &term.operands)
            }
            _ => {
                let condition = self.condition("WHERE", condition)?;
                let condition = self.settle(condition).map_err(|error| syntax::locate(error, term.at))?;
                return self.binder.filter(&mut self.rel, vec![condition]);
            }
        };
        let Pending { rel, values, sought, mut correlation, .. } =
            pending.map_err(|error| syntax::locate(error, term.at))?;
        for (sought, value) in sought.into_iter().zip(values) {
            let sought = self.settle(sought)?.remap_columns(&|index| OUTER + index);
            correlation.push(ops::binary(Op::Eq, sought, value, self.binder.zone)?);
        }
        let offset = self.binder.graph.width(self.rel.node);
        let place = |index: usize| if index < OUTER { index + offset } else { index - OUTER };
        let condition = balance(correlation, &ops::and)?.map(|condition| condition.remap_columns(&place));
        self.rel.node = self.binder.join(join, [self.rel.node, rel.node], condition)?;
        Ok(())
    }

    fn pending(&mut self, kind: Subquery, query: &Query, sought: &[Term]) -> Result<Pending> {
        if !self.variables.is_empty() {
            refuse!("a subquery cannot be used in a lambda; select it under a name first");
        }
        let sought = self.bind_all(sought)?;
        let mut pending = Pending {
            kind,
            rel: Rel::default(),
            values: Vec::new(),
            sought,
            correlation: Vec::new(),
            unmatched: None,
        };
        match &*query.body {
            SetExpr::Select(select) if query.with.is_none() && query.limit_clause.is_none() => {
                let rel = self.binder.from(select)?;
                let mut inner = Scope::new(self.binder, rel, Place::Select);
                inner.outer = Some(&self.rel);
                inner.correlated(query, select, &mut pending)?;
            }
            _ => {
                pending.rel = self.binder.query(query)?;
                pending.values = pending.rel.shown().map(|column| column.expr()).collect();
            }
        }
        if self.binder.graph[pending.rel.node].streaming {
            refuse!("a subquery must read static tables, as its answer would keep changing; use a join");
        }
        let wanted = if kind == Subquery::Scalar { 1 } else { pending.sought.len() };
        if kind != Subquery::Exists && pending.values.len() != wanted {
            refuse!("this subquery selects {} columns, and must select {wanted}", pending.values.len());
        }
        Ok(pending)
    }

    /// Binds a SELECT, and carries what its correlated conditions read through to its result.
    fn correlated(&mut self, query: &Query, select: &Select, pending: &mut Pending) -> Result<()> {
        let correlation = self.where_clause(select)?;
        let aggregates = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                lower(expr).is_ok_and(|term| has_aggregate(&term))
            }
            _ => false,
        };
        let has_groups = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let is_global = !has_groups && (select.having.is_some() || select.projection.iter().any(aggregates));
        if is_global && !correlation.is_empty() {
            if pending.kind != Subquery::Scalar || select.having.is_some() {
                refuse!(
                    "a correlated subquery can aggregate without GROUP BY only as a value, and without HAVING"
                );
            }
            let mut empty = self.rel.clone();
            self.binder.filter(&mut empty, vec![Expr::boolean(false)])?;
            pending.unmatched = Some(Scope::new(self.binder, empty, Place::Select).select_list(
                select,
                None,
                Groups::default(),
            )?);
        }
        let mut carried = Groups::default();
        for condition in &correlation {
            let parts = match is_global || has_groups {
                true => vec![sides(condition)?.0],
                false => {
                    let inner = condition.columns().into_iter().filter(|index| *index < OUTER);
                    inner.map(|index| self.binder.graph.column(self.rel.node, index).1).collect()
                }
            };
            for part in parts {
                self.add_key("key".into(), part, &mut carried)?;
            }
        }
        let keys = self.keys.clone();
        pending.rel = self.select_list(select, query.order_by.as_ref(), carried)?;
        pending.values = pending.rel.shown().map(|column| column.expr()).collect();
        let columns = pending.values.split_off(pending.values.len() - keys.len());
        let carry = |part: &Expr| keys.iter().position(|key| key == part).map(|key| columns[key].clone());
        pending.correlation =
            correlation.into_iter().map(|condition| condition.rewrite(&mut |part| carry(part))).collect();
        Ok(())
    }

    /// Joins a subquery on, and gives its value.
    pub(super) fn attach(&mut self, pending: Pending) -> Result<Expr> {
        let zone = self.binder.zone;
        let mut keys = Vec::new();
        for condition in &pending.correlation {
            let (inner, outer) = sides(condition)?;
            keys.push((inner, self.settle(outer.remap_columns(&|index| index - OUTER))?));
        }
        let count = self.binder.pending_call("count", Vec::new())?;
        let above = |count: &Expr, floor: i64| {
            ops::binary(
                Op::Gt,
                ops::coalesce(vec![count.clone(), Expr::long(0)], zone)?,
                Expr::long(floor),
                zone,
            )
        };
        match (pending.kind, &pending.values[..], &pending.sought[..]) {
            (Subquery::Exists, ..) => above(&self.summarise(&pending.rel, &keys, vec![count])?[0], 0),
            (Subquery::Scalar, [value], _) => {
                let first = self.binder.pending_call("first", vec![value.clone()])?;
                let found = self.summarise(&pending.rel, &keys, vec![count, first])?;
                let message = Expr::string("a subquery that is used as a value gave more than one row");
                let failure = self.binder.function("raise_error", vec![message])?;
                let mut branches = vec![(above(&found[0], 1)?, failure)];
                if let Some(unmatched) = &pending.unmatched {
                    branches
                        .push((ops::is_null(found[0].clone()), self.left_join(unmatched, None)?.remove(0)));
                }
                ops::case(branches, Some(found[1].clone()), zone)
            }
            (_, [value], [sought]) => {
                let sought = self.settle(sought.clone())?;
                let sought = self.binder.append(&mut self.rel, "sought", sought)?;
                let known = self.binder.pending_call("count", vec![value.clone()])?;
                let totals = self.summarise(&pending.rel, &keys, vec![count.clone(), known])?;
                // Both sides are cast as `=` would, so that the groups are those that it tells apart.
                let equal = ops::binary(
                    Op::Eq,
                    value.clone(),
                    sought.clone().remap_columns(&|index| OUTER + index),
                    zone,
                )?;
                let (inner, outer) = sides(&equal)?;
                keys.push((inner, outer.remap_columns(&|index| index - OUTER)));
                let matches = self.summarise(&pending.rel, &keys, vec![count])?;
                let has_null = ops::binary(Op::Gt, totals[0].clone(), totals[1].clone(), zone)?;
                let unknown = ops::and(above(&totals[0], 0)?, ops::or(ops::is_null(sought), has_null)?)?;
                let branches = vec![
                    (above(&matches[0], 0)?, Expr::boolean(true)),
                    (unknown, Expr::null(&DataType::Boolean)),
                ];
                ops::case(branches, Some(Expr::boolean(false)), zone)
            }
            _ => refuse!(
                "IN over several columns can only be a whole condition of WHERE; use EXISTS or NOT EXISTS"
            ),
        }
    }

    /// Aggregates `rel` by the inner side of each key, joins that on, and gives the calls' results.
    fn summarise(&mut self, rel: &Rel, keys: &[(Expr, Expr)], calls: Vec<PendingCall>) -> Result<Vec<Expr>> {
        let groups = keys.iter().map(|(inner, _)| ("key".into(), inner.clone())).collect();
        let summary = self.binder.aggregation(rel, groups, calls, false)?;
        let offset = self.binder.graph.width(self.rel.node);
        let equal = |(index, (inner, outer)): (usize, &(Expr, Expr))| {
            ops::binary(
                Op::Eq,
                outer.clone(),
                Expr::column(offset + index, inner.data_type().clone()),
                self.binder.zone,
            )
        };
        let condition = balance(keys.iter().enumerate().map(equal).collect::<Result<_>>()?, &ops::and)?;
        Ok(self.left_join(&summary, condition)?.split_off(keys.len()))
    }

    /// Gives the new columns.
    fn left_join(&mut self, right: &Rel, condition: Option<Expr>) -> Result<Vec<Expr>> {
        let offset = self.binder.graph.width(self.rel.node);
        self.rel.node = self.binder.join(JoinKind::Left, [self.rel.node, right.node], condition)?;
        Ok(right.shown().map(|column| column.expr().remap_columns(&|index| offset + index)).collect())
    }
}
