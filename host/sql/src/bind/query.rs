//! Whole queries: WITH, VALUES, set operations and LIMIT.

use arrow::{array::RecordBatch, compute::concat};
use sqlparser::ast::{self, LimitClause, Query, SetExpr, SetOperator, SetQuantifier};
use wasmill_expr::{CastMode, Expr, Op as Operator, Value, cast, coerce, ops};
use wasmill_model::{Error, Result, refuse, types};

use super::{
    Binder,
    rel::Rel,
    scope::{Place, Scope},
};
use crate::{
    JoinKind, Op,
    graph::{balance, batch_of, evaluate_constant},
    syntax::{self, Term, error_at, lower},
};

pub fn column_names(alias: &ast::TableAlias) -> Vec<String> {
    alias.columns.iter().map(|column| column.name.value.clone()).collect()
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &Query) -> Result<Rel> {
        let outer_views = self.views.len();
        if let Some(with) = &query.with {
            self.define(with)?;
        }
        let mut rel = match (&*query.body, &query.order_by) {
            (SetExpr::Select(select), order_by) => self.select(select, order_by.as_ref())?,
            (body, None) => self.body(body)?,
            (body, Some(order_by)) => self.body(body).and_then(|rel| self.sort(rel, order_by))?,
        };
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &query.limit_clause {
            let fetch = limit.as_ref().map(|limit| self.count("LIMIT", limit)).transpose()?;
            let skip = offset.as_ref().map_or(Ok(0), |offset| self.count("OFFSET", &offset.value))?;
            rel.node = self.graph.add_over(Op::Limit { skip, fetch }, rel.node, &self.here())?;
        }
        self.views.truncate(outer_views);
        Ok(rel)
    }

    fn define(&mut self, with: &ast::With) -> Result<()> {
        if with.recursive {
            return Err(error_at(
                with.with_token.0.span.start,
                "WITH RECURSIVE is not supported; write out each level",
            ));
        }
        let first = self.views.len();
        for cte in &with.cte_tables {
            let name = &cte.alias.name;
            if self.views[first..].iter().any(|(known, _)| types::same_name(known, &name.value)) {
                return Err(error_at(
                    name.span.start,
                    format!("WITH defines `{}` twice; rename one", name.value),
                ));
            }
            let rel = self.query(&cte.query)?.renamed(column_names(&cte.alias));
            self.views
                .push((name.value.clone(), rel.map_err(|error| syntax::locate(error, name.span.start))?));
        }
        Ok(())
    }

    pub(super) fn constant(&mut self, clause: &'static str, term: &Term) -> Result<Expr> {
        let expr = Scope::new(self, Rel::default(), Place::Plain(clause)).bind(term)?;
        if !expr.is_deterministic() {
            return Err(error_at(
                term.at,
                format!("{clause} takes only constants; compute this in a SELECT"),
            ));
        }
        // Folding leaves lambdas, and constants that fail.
        let value = evaluate_constant(&expr);
        value
            .map(|value| Expr::literal(value).with_span(expr.span()))
            .map_err(|error| error_at(term.at, error))
    }

    fn count(&mut self, clause: &'static str, expr: &ast::Expr) -> Result<u64> {
        let term = lower(expr)?;
        self.origin.at = term.at;
        let value = self.constant(clause, &term)?;
        match value.constant() {
            Some(Value::Int(count @ 0..)) if value.data_type().is_integer() => Ok(count as u64),
            _ => Err(error_at(
                term.at,
                format!("{clause} is {value}; give a whole number that is not negative"),
            )),
        }
    }

    fn body(&mut self, body: &SetExpr) -> Result<Rel> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { .. } => self.set_operations(body),
            _ => refuse!("only queries can be run; write a SELECT"),
        }
    }

    /// The one row, without columns, that a SELECT without FROM reads.
    pub(super) fn unit(&mut self) -> Result<Rel> {
        self.table(batch_of(Vec::new(), 1)?)
    }

    fn table(&mut self, rows: RecordBatch) -> Result<Rel> {
        let fields = rows.schema().fields().to_vec();
        let node = self.graph.add(Op::Values(rows), Vec::new(), fields, &self.here())?;
        Ok(Rel::of(&self.graph, node))
    }

    fn values(&mut self, values: &ast::Values) -> Result<Rel> {
        let mut columns = vec![Vec::new(); values.rows[0].content.len()];
        for row in &values.rows {
            if row.content.len() != columns.len() {
                let message =
                    format!("this row has {} values and the first has {}", row.content.len(), columns.len());
                return Err(error_at(row.opening_token.0.span.start, message));
            }
            for (column, value) in columns.iter_mut().zip(&row.content) {
                column.push(self.constant("VALUES", &lower(value)?)?);
            }
        }
        let array =
            |column: Vec<Expr>| {
                let column = coerce::unify("VALUES", column, self.zone)?;
                let values: Option<Vec<_>> =
                    column.iter().map(|value| Some(value.as_literal()?.as_ref())).collect();
                Ok(concat(&values.ok_or_else(|| {
                    Error::invalid("a column of VALUES mixes text with other types; CAST it")
                })?)?)
            };
        let arrays = columns.into_iter().map(array).collect::<Result<_>>()?;
        self.table(batch_of(arrays, values.rows.len())?)
    }

    /// A chain leans to the left, and may be too long to recurse over.
    fn set_operations(&mut self, mut body: &SetExpr) -> Result<Rel> {
        let mut rest = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            rest.push((*op, *set_quantifier == SetQuantifier::All, right));
            body = left;
        }
        let mut parts = vec![self.body(body)?];
        for (operator, all, right) in rest.into_iter().rev() {
            let right = self.body(right)?;
            if operator == SetOperator::Union {
                parts.push(right);
                if all {
                    continue;
                }
                let union = self.union(parts)?;
                parts = vec![self.distinct(&union)?];
            } else if all {
                return self
                    .origin
                    .refuse(format!("{operator} ALL is not supported; use a semi or anti join"));
            } else {
                let left = self.union(parts)?;
                parts = vec![self.compare_sets(operator, left, right)?];
            }
        }
        self.union(parts)
    }

    /// Casts the parts to common types, under the names of the first.
    fn align(&mut self, operator: &str, parts: Vec<Rel>) -> Result<Vec<Rel>> {
        let parts: Vec<_> = parts.into_iter().map(|part| (part.named(), part)).collect();
        let first = &parts[0].0;
        if let Some((other, _)) = parts.iter().find(|(columns, _)| columns.len() != first.len()) {
            return self.origin.refuse(format!(
                "the sides of {operator} have {} and {} columns; make them alike",
                first.len(),
                other.len()
            ));
        }
        let common = |(index, (name, _)): (usize, &(String, Expr))| {
            let all = parts.iter().map(|(columns, _)| columns[index].1.data_type());
            coerce::common_type_of(&format!("column `{name}` of {operator}"), all)
        };
        let types = first
            .iter()
            .enumerate()
            .map(common)
            .collect::<Result<Vec<_>>>()
            .map_err(|error| self.origin.blame(error))?;
        let mut aligned = Vec::new();
        for (columns, part) in &parts {
            let column = |index: usize| {
                Ok((
                    first[index].0.clone(),
                    cast(columns[index].1.clone(), &types[index], CastMode::Ansi, self.zone)?,
                ))
            };
            let columns = (0..types.len()).map(column).collect::<Result<_>>()?;
            aligned.push(self.project(part, columns)?);
        }
        Ok(aligned)
    }

    pub(super) fn union(&mut self, mut parts: Vec<Rel>) -> Result<Rel> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let inputs: Vec<_> = self.align("UNION", parts)?.iter().map(|part| part.node).collect();
        if inputs.iter().any(|input| self.graph[*input].streaming != self.graph[inputs[0]].streaming) {
            return self.origin.refuse(
                "a UNION of a stream and a static table is not supported, as the table's rows belong to no batch; \
                 list the table under `sources`",
            );
        }
        let fields = self.graph.fields(inputs[0]).to_vec();
        let node = self.graph.add(Op::Union, inputs, fields, &self.here())?;
        Ok(Rel::of(&self.graph, node))
    }

    /// INTERSECT or EXCEPT.
    fn compare_sets(&mut self, operator: SetOperator, left: Rel, right: Rel) -> Result<Rel> {
        if self.graph[right.node].streaming {
            return self
                .origin
                .refuse(format!("{operator} with a stream on its right is not supported; use a join"));
        }
        let sides = self.align(&operator.to_string(), vec![left, right])?;
        let width = sides[0].columns.len();
        let equal = |(_, column): (String, Expr)| {
            ops::binary(
                Operator::NullSafeEq,
                column.clone(),
                column.remap_columns(&|index| index + width),
                self.zone,
            )
        };
        let condition = balance(sides[0].named().into_iter().map(equal).collect::<Result<_>>()?, &ops::and)?;
        let kind = if operator == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
        let node = self.join(kind, [sides[0].node, sides[1].node], condition)?;
        self.distinct(&Rel::of(&self.graph, node))
    }
}
