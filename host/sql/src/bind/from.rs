//! The FROM clause: relations, joins and lateral views.

use std::time::Duration;

use sqlparser::ast::{
    self, JoinConstraint, JoinOperator, SelectItem, Spanned, TableAlias, TableFactor, TableWithJoins,
};
use wasmill_expr::{Expr, Op, ops};
use wasmill_model::{
    Result,
    query::{Span, WatermarkSpec},
    refuse,
    types::same_name,
};

use super::{
    Binder,
    query::column_names,
    rel::{Column, Rel},
    scope::{Place, Scope},
    select::check_clauses,
};
use crate::{
    Join, JoinKind, NodeId,
    graph::balance,
    syntax::{self, Kind, Term, WatermarkClause, error_at, literal::Literal, lower},
};

impl Binder<'_> {
    pub(super) fn from(&mut self, select: &ast::Select) -> Result<Rel> {
        check_clauses(select)?;
        // A comma is a join like any other, so an ON further right sees the relations before it.
        let mut rel = None;
        for tables in &select.from {
            rel = Some(self.tables(rel, tables)?);
        }
        let mut rel = rel.map_or_else(|| self.unit(), Ok)?;
        for view in &select.lateral_views {
            let names =
                view.lateral_col_alias.iter().map(|name| name.value.clone()).filter(|name| !name.is_empty());
            let qualifier = syntax::path(&view.lateral_view_name).join(".");
            rel =
                self.lateral(rel, &lower(&view.lateral_view)?, view.outer, Some(qualifier), names.collect())?;
        }
        Ok(rel)
    }

    fn tables(&mut self, left: Option<Rel>, tables: &TableWithJoins) -> Result<Rel> {
        let mut rel = match left {
            Some(left) => self.join_to(left, &tables.relation, JoinKind::Inner, &JoinConstraint::None)?,
            None => self.relation(&tables.relation)?,
        };
        for join in &tables.joins {
            use JoinOperator::*;
            let (kind, constraint) = match &join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, on),
                Left(on) | LeftOuter(on) => (JoinKind::Left, on),
                Right(on) | RightOuter(on) => (JoinKind::Right, on),
                FullOuter(on) => (JoinKind::Full, on),
                Semi(on) | LeftSemi(on) => (JoinKind::Semi, on),
                Anti(on) | LeftAnti(on) => (JoinKind::Anti, on),
                _ => {
                    return Err(error_at(
                        join.span().start,
                        "this kind of join is not supported; swap its sides",
                    ));
                }
            };
            rel = self.join_to(rel, &join.relation, kind, constraint)?;
        }
        Ok(rel)
    }

    fn relation(&mut self, factor: &TableFactor) -> Result<Rel> {
        let refuse = |message: &str| Err(error_at(factor.span().start, message));
        let (rel, alias) = match factor {
            TableFactor::Table { with_hints, .. } if !with_hints.is_empty() => {
                return refuse("options in FROM are not supported; give them in the query file");
            }
            TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), alias, .. }
            | TableFactor::Function { name, args, alias, .. } => {
                let unit = self.unit()?;
                (self.lateral(unit, &syntax::table_function(name, args)?, false, None, Vec::new())?, alias)
            }
            TableFactor::Table { name, alias, .. } => {
                let (at, name) = (name.span().start, syntax::path(name).join("."));
                self.origin.at = at;
                (self.view(&name).map_err(|error| syntax::locate(error, at))?.qualified(&name), alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, .. } => (self.query(subquery)?, alias),
            TableFactor::Derived { .. } => return refuse("a LATERAL subquery is not supported; use a join"),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.tables(None, table_with_joins)?, alias)
            }
            _ => return refuse("this kind of relation is not supported; name a source, table or step"),
        };
        match alias {
            Some(alias) => {
                self.aliased(rel, alias).map_err(|error| syntax::locate(error, alias.name.span.start))
            }
            None => Ok(rel),
        }
    }

    fn aliased(&mut self, mut rel: Rel, alias: &TableAlias) -> Result<Rel> {
        if let Some(clause) = self.watermarks.remove(&alias.name.span.start) {
            rel = self.watermark_clause(rel, &clause)?;
        }
        match alias.name.value.as_str() {
            "" => Ok(rel),
            name => rel.qualified(name).renamed(column_names(alias)),
        }
    }

    fn watermark_clause(&mut self, mut rel: Rel, clause: &WatermarkClause) -> Result<Rel> {
        let (term, alias) = match &clause.column {
            SelectItem::UnnamedExpr(expr) => (lower(expr)?, None),
            SelectItem::ExprWithAlias { expr, alias } => (lower(expr)?, Some(alias.value.clone())),
            _ => refuse!("WATERMARK takes one column, as in `WATERMARK ts DELAY OF INTERVAL 10 SECONDS`"),
        };
        self.origin.at = term.at;
        let time = Scope::new(self, rel.clone(), Place::Plain("WATERMARK")).bind(&term)?;
        let (index, name) = match (time.as_column(), alias) {
            (Some(index), None) => (index, rel.name_of(&term)),
            (_, Some(name)) => {
                let (index, data_type) = (self.graph.width(rel.node), time.data_type().clone());
                self.append_copy(&mut rel, &name, time)?;
                let qualifier = rel.columns.first().and_then(|column| column.qualifier.clone());
                rel.columns.push(Column { qualifier, ..Column::new(name.clone(), index, data_type) });
                (index, name)
            }
            (None, None) => return Err(error_at(term.at, "an expression in WATERMARK needs a name; add AS")),
        };
        let delay = match lower(&clause.delay)?.kind {
            Kind::Literal(Literal::Interval(interval)) => {
                interval.micros().and_then(|micros| micros.try_into().ok())
            }
            _ => None,
        };
        let Some(delay) = delay else {
            refuse!("DELAY OF takes days or less and not below zero, as in INTERVAL 10 SECONDS")
        };
        let delay = Span(Duration::from_micros(delay));
        let spec = WatermarkSpec {
            column: name,
            delay,
            idle_after: None,
            advance_when_idle: false,
            max_ahead: None,
        };
        self.watermark(rel, index, spec).map_err(|error| syntax::locate(error, term.at))
    }

    fn lateral(
        &mut self,
        rel: Rel,
        generator: &Term,
        outer: bool,
        qualifier: Option<String>,
        names: Vec<String>,
    ) -> Result<Rel> {
        let mut scope = Scope::new(self, rel, Place::Row("LATERAL VIEW"));
        let mut values = Vec::new();
        for (name, value) in scope.generate(generator, outer, names)? {
            values.push((name, scope.settle(value)?));
        }
        let mut rel = scope.rel;
        let width = self.graph.width(rel.node);
        for (index, (name, value)) in (width..).zip(&values) {
            let column = Column::new(name.clone(), index, value.data_type().clone());
            rel.columns.push(Column { qualifier: qualifier.clone(), ..column });
        }
        rel.node = self.graph.append(rel.node, values, &self.here())?;
        Ok(rel)
    }

    fn join_to(
        &mut self,
        left: Rel,
        right: &TableFactor,
        kind: JoinKind,
        constraint: &JoinConstraint,
    ) -> Result<Rel> {
        if let TableFactor::Function { lateral: true, name, args, alias, .. } = right {
            let generator = syntax::table_function(name, args)?;
            if !matches!(constraint, JoinConstraint::None)
                || !matches!(kind, JoinKind::Inner | JoinKind::Left)
            {
                return Err(error_at(
                    generator.at,
                    "join a LATERAL function without a condition, and filter in WHERE",
                ));
            }
            let (qualifier, names) =
                alias.as_ref().map(|alias| (alias.name.value.clone(), column_names(alias))).unzip();
            return self.lateral(
                left,
                &generator,
                kind == JoinKind::Left,
                qualifier,
                names.unwrap_or_default(),
            );
        }
        let mut right = self.relation(right)?;
        let (at, offset) = (self.origin.at, self.graph.width(left.node));
        right.columns.iter_mut().for_each(|column| column.index += offset);
        let mut both = Rel { node: left.node, columns: [&left.columns[..], &right.columns].concat() };
        let shared: Vec<String> = match constraint {
            JoinConstraint::Using(names) => names.iter().map(|name| syntax::path(name).join(".")).collect(),
            JoinConstraint::Natural => {
                let is_shared =
                    |column: &&Column| right.shown().any(|other| same_name(&column.name, &other.name));
                left.shown().filter(is_shared).map(|column| column.name.clone()).collect()
            }
            _ => Vec::new(),
        };
        let pair = |name: &String| Ok([left.require(name)?, right.require(name)?]);
        let pairs = shared
            .iter()
            .map(pair)
            .collect::<Result<Vec<_>>>()
            .map_err(|error| syntax::locate(error.context("USING"), at))?;
        let condition = match constraint {
            JoinConstraint::On(on) => {
                Some(Scope::new(self, both.clone(), Place::Plain("ON")).condition("ON", &lower(on)?)?)
            }
            _ => {
                let equal =
                    |[left, right]: &[&Column; 2]| ops::binary(Op::Eq, left.expr(), right.expr(), self.zone);
                balance(pairs.iter().map(equal).collect::<Result<_>>()?, &ops::and)?
            }
        };
        both.node = self.join(kind, [left.node, right.node], condition)?;
        if !kind.keeps_right() {
            both.columns.truncate(left.columns.len());
        }
        self.merge_keys(both, kind, &pairs)
    }

    /// With USING, each pair of keys is shown once, and first.
    fn merge_keys(&mut self, mut rel: Rel, kind: JoinKind, pairs: &[[&Column; 2]]) -> Result<Rel> {
        let mut keys = Vec::new();
        for &[left, right] in pairs {
            let key = match kind {
                JoinKind::Full => {
                    let either = ops::coalesce(vec![left.expr(), right.expr()], self.zone)?;
                    let key = Column::new(
                        left.name.clone(),
                        self.graph.width(rel.node),
                        either.data_type().clone(),
                    );
                    self.append_copy(&mut rel, &left.name, either)?;
                    key
                }
                JoinKind::Right => right.clone(),
                _ => left.clone(),
            };
            rel.columns.retain(|column| ![left.index, right.index].contains(&column.index));
            let others =
                [left, right].into_iter().filter(|side| side.index != key.index && kind.keeps_right());
            let others: Vec<_> =
                others.map(|side| Column { hidden: true, join_key: true, ..side.clone() }).collect();
            keys.extend(std::iter::once(key).chain(others));
        }
        rel.columns.splice(..0, keys);
        Ok(rel)
    }

    /// Adds a join in a form that the engine can run, or refuses it. The condition is over the left
    /// columns and then the right ones, and so is the result.
    pub(super) fn join(
        &mut self,
        kind: JoinKind,
        [left, right]: [NodeId; 2],
        condition: Option<Expr>,
    ) -> Result<NodeId> {
        use JoinKind::*;
        match (self.graph[left].streaming, self.graph[right].streaming, kind) {
            (true, true, Anti) => self.origin.refuse(
                "a left anti join of two streams is not supported, as a match may come at any time; \
                 use a left outer join with watermarks and a time range, and keep the rows whose right side is NULL",
            ),
            (true, true, _) | (_, false, Inner | Left | Semi | Anti) => {
                self.graph.join(Join { kind, keys: Vec::new(), condition }, [left, right], &self.here())
            }
            (false, true, Inner) => self.swapped_join(Inner, [left, right], condition),
            (false, _, Right) => self.swapped_join(Left, [left, right], condition),
            (false, false, Full) => self.static_full_join([left, right], condition),
            _ => self.origin.refuse(format!(
                "this {} join of a static table and a stream is not supported, as the table's rows would have to \
                 wait for the stream to end; put the stream on the left of an inner, left, semi or anti join",
                kind.sql()
            )),
        }
    }

    fn swapped_join(
        &mut self,
        kind: JoinKind,
        [left, right]: [NodeId; 2],
        condition: Option<Expr>,
    ) -> Result<NodeId> {
        let (lefts, rights) = (self.graph.width(left), self.graph.width(right));
        let swap = |index: usize| if index < lefts { index + rights } else { index - lefts };
        let node =
            self.join(kind, [right, left], condition.map(|condition| condition.remap_columns(&swap)))?;
        match kind.keeps_right() {
            true => self.graph.select(node, (0..lefts + rights).map(swap), &self.here()),
            false => Ok(node),
        }
    }

    /// A left join, and then the right rows that it left out.
    fn static_full_join(&mut self, sides: [NodeId; 2], condition: Option<Expr>) -> Result<NodeId> {
        let matched = self.join(JoinKind::Left, sides, condition.clone())?;
        let unmatched = self.swapped_join(JoinKind::Anti, sides, condition)?;
        let nulls = self
            .graph
            .columns(sides[0])
            .into_iter()
            .map(|(name, column)| (name, Expr::null(column.data_type())));
        let padded = self.graph.project(
            unmatched,
            nulls.chain(self.graph.columns(unmatched)).collect(),
            &self.here(),
        )?;
        Ok(self.union(vec![Rel::of(&self.graph, matched), Rel::of(&self.graph, padded)])?.node)
    }
}
