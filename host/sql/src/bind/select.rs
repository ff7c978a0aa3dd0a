//! One SELECT, from its WHERE to its ORDER BY.

use arrow::compute::SortOptions;
use sqlparser::{
    ast::{self, Distinct, OrderBy, OrderByKind, SelectItem, SelectItemQualifiedWildcardKind, Spanned},
    tokenizer::Location,
};
use wasmill_expr::{Expr, ops, order};
use wasmill_model::{Result, refuse, suggest, types::same_name};

use super::{
    Binder,
    aggregate::{Groups, has_aggregate},
    generator::is_generator,
    rel::{self, Rel},
    scope::{DEFERRED, Deferred, OUTER, Place, Scope},
};
use crate::{
    Op,
    graph::{Named, check_width},
    syntax::{self, Kind, Term, error_at, literal::Literal, lower},
};

/// An item of the select list, with stars expanded.
pub struct Item {
    pub name: String,
    value: Value,
    /// More than one only for a generator.
    aliases: Vec<String>,
}

enum Value {
    Written(Term),
    Expanded(Expr),
}

impl Item {
    pub fn term(&self) -> Option<&Term> {
        match &self.value {
            Value::Written(term) => Some(term),
            Value::Expanded(_) => None,
        }
    }
}

/// A column of the result as a placeholder, with its name and where it was written.
type Output = (String, Expr, Location);

/// The item that a number in GROUP BY or ORDER BY stands for.
pub fn ordinal(clause: &str, term: &Term, items: usize) -> Result<Option<usize>> {
    match term.kind {
        Kind::Literal(Literal::Integer(n, _)) if (1..=items as i64).contains(&n) => Ok(Some(n as usize - 1)),
        Kind::Literal(Literal::Integer(n, _)) => {
            Err(error_at(term.at, format!("{clause} {n} is not a position in the SELECT; give 1 to {items}")))
        }
        _ => Ok(None),
    }
}

pub fn check_clauses(select: &ast::Select) -> Result<()> {
    let clauses = [
        (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON", "use a dropDuplicates step"),
        (!select.cluster_by.is_empty(), "CLUSTER BY", "remove it, as rows are distributed by themselves"),
        (
            !select.distribute_by.is_empty(),
            "DISTRIBUTE BY",
            "remove it, as rows are distributed by themselves",
        ),
        (!select.sort_by.is_empty(), "SORT BY", "use ORDER BY in complete mode"),
        (!select.named_window.is_empty(), "WINDOW", "group by a time window(), or use transformWithState"),
        (select.qualify.is_some(), "QUALIFY", "use max_by(), or a dropDuplicates step"),
        (select.projection.is_empty(), "FROM without SELECT", "add SELECT *"),
    ];
    match clauses.iter().find(|(given, ..)| *given) {
        Some((_, clause, way_out)) => refuse!("{clause} is not supported; {way_out}"),
        None => Ok(()),
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, order_by: Option<&OrderBy>) -> Result<Rel> {
        let at = select.select_token.0.span.start;
        let mut bind = || {
            let rel = self.from(select)?;
            self.origin.at = at;
            let mut scope = Scope::new(self, rel, Place::Select);
            scope.where_clause(select)?;
            scope.select_list(select, order_by, Groups::default())
        };
        bind().map_err(|error| syntax::locate(error, at))
    }

    /// ORDER BY on a result that is already complete, such as a UNION.
    pub(super) fn sort(&mut self, rel: Rel, order_by: &OrderBy) -> Result<Rel> {
        let mut scope = Scope::new(self, rel, Place::Row("the ORDER BY of a UNION or subquery"));
        let mut outputs: Vec<Output> =
            scope.rel.named().into_iter().map(|(name, expr)| (name, expr, Location::empty())).collect();
        let shown = outputs.len();
        let keys = scope.sort_keys(order_by, &mut outputs)?;
        scope.finish(outputs, shown, false, keys)
    }
}

impl Scope<'_, '_> {
    /// Applies WHERE. In a subquery, the conditions that use the query around it are returned instead.
    pub(super) fn where_clause(&mut self, select: &ast::Select) -> Result<Vec<Expr>> {
        let Some(condition) = select.selection.as_ref().map(lower).transpose()? else {
            return Ok(Vec::new());
        };
        let (mut conditions, mut correlated) = (Vec::new(), Vec::new());
        self.within(Place::Row("WHERE"), |scope| {
            // Subqueries come last, with the guest calls that they guard.
            let mut guarded = false;
            let (with_subquery, plain): (Vec<_>, Vec<_>) =
                condition.conjuncts().into_iter().partition(|term| {
                    let has_subquery = term.any(&|part| matches!(part.kind, Kind::Subquery(..)));
                    guarded |= has_subquery;
                    has_subquery
                        || (guarded
                            && term
                                .any(&|part| matches!(&part.kind, Kind::Call(call) if call.module.is_some())))
                });
            for term in plain {
                let condition = scope.condition("WHERE", term)?;
                match condition.columns().last().is_some_and(|last| (OUTER..DEFERRED).contains(last)) {
                    true => correlated.extend(condition.into_conjuncts()),
                    false => conditions.push(scope.settle(condition)?),
                }
            }
            scope.binder.filter(&mut scope.rel, conditions)?;
            with_subquery.into_iter().try_for_each(|term| scope.subquery_filter(term))
        })?;
        Ok(correlated)
    }

    /// Everything after WHERE. Keys that are in `correlated` already come last in the result.
    pub(super) fn select_list(
        &mut self,
        select: &ast::Select,
        order_by: Option<&OrderBy>,
        correlated: Groups,
    ) -> Result<Rel> {
        let items = self.items(&select.projection)?;
        let having = select.having.as_ref().map(lower).transpose()?;
        let carried = std::mem::take(&mut self.keys);
        let mut groups = self.group_by(&select.group_by, &items)?;
        if having.is_some() || items.iter().filter_map(Item::term).any(has_aggregate) {
            groups.get_or_insert_default();
        }
        let mut outputs = self.outputs(&items)?;
        for (name, key) in correlated.names.into_iter().zip(carried) {
            if let Some(groups) = &mut groups {
                self.add_key(name.clone(), key.clone(), groups)?;
            }
            outputs.push((name, key, Location::empty()));
        }
        let shown = outputs.len();
        self.aliases = outputs.iter().map(|(name, item, _)| (name.clone(), item.clone())).collect();
        self.place = Place::Having;
        let having = having
            .map(|term| self.condition("HAVING", &term).map(|condition| (condition, term.at)))
            .transpose()?;
        self.place = Place::OrderBy;
        let sort_keys = order_by.map_or(Ok(Vec::new()), |order_by| self.sort_keys(order_by, &mut outputs))?;
        let distinct = select.distinct == Some(Distinct::Distinct);
        let uses_input = |expr: &Expr| expr.columns().first().is_some_and(|first| *first < DEFERRED);
        if let Some((.., at)) = outputs[shown..].iter().find(|(_, expr, _)| distinct && uses_input(expr)) {
            return Err(error_at(*at, "with DISTINCT, ORDER BY can use only the columns that are selected"));
        }
        if let Some(groups) = groups {
            let (conditions, at) =
                having.map_or((Vec::new(), Location::empty()), |(all, at)| (all.into_conjuncts(), at));
            let conditions = self.filter_keys(conditions, &groups)?;
            self.aggregate(groups)?;
            let conditions =
                conditions.into_iter().map(|condition| self.settle(condition)).collect::<Result<_>>();
            self.binder.filter(&mut self.rel, conditions.map_err(|error| syntax::locate(error, at))?)?;
        }
        self.finish(outputs, shown, distinct, sort_keys)
    }

    fn items(&mut self, projection: &[SelectItem]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in projection {
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, &aliases[..]),
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    let at = options.wildcard_token.0.span.start;
                    let columns = self.expand(item, options).map_err(|error| syntax::locate(error, at))?;
                    let item =
                        |(name, expr)| Item { name, value: Value::Expanded(expr), aliases: Vec::new() };
                    items.extend(columns.into_iter().map(item));
                    check_width(items.len())?;
                    continue;
                }
            };
            let term = lower(expr)?;
            if let Some(alias) = aliases.iter().find(|alias| alias.quote_style == Some('\'')) {
                return Err(error_at(
                    term.at,
                    format!("{alias} is a string, not a name; write `{}`", alias.value),
                ));
            }
            let aliases: Vec<String> = aliases.iter().map(|alias| alias.value.clone()).collect();
            let name = aliases.first().cloned().unwrap_or_else(|| self.rel.name_of(&term));
            items.push(Item { name, value: Value::Written(term), aliases });
        }
        check_width(items.len()).map(|()| items)
    }

    fn expand(&self, item: &SelectItem, options: &ast::WildcardAdditionalOptions) -> Result<Vec<Named>> {
        let mut columns = match item {
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                self.star(&syntax::path(name))?
            }
            _ => self.star(&[])?,
        };
        for name in options
            .opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements))
        {
            let path: Vec<String> = name.value.split(syntax::PATH_SEPARATOR).map(String::from).collect();
            // A qualified name picks out one of two columns that are called the same.
            let removed = match self.rel.find(&path) {
                Ok(Some((column, fields)))
                    if columns.iter().any(|(_, expr)| *expr == column.expr()) && fields.is_empty() =>
                {
                    columns.retain(|(_, expr)| *expr != column.expr());
                    Ok(())
                }
                Ok(Some((_, fields))) => remove(&mut columns, &path[path.len() - fields.len() - 1..]),
                Ok(None) => remove(&mut columns, &path),
                Err(ambiguous) if matches!(item, SelectItem::Wildcard(_)) => Err(ambiguous),
                Err(_) => remove(&mut columns, &path),
            };
            removed.map_err(|error| syntax::locate(error, name.span.start))?;
        }
        Ok(columns)
    }

    pub(super) fn item(&mut self, item: &Item) -> Result<Expr> {
        match &item.value {
            Value::Written(term) if item.aliases.len() > 1 => {
                Err(error_at(term.at, "only a generator such as explode() takes several names; give one"))
            }
            Value::Written(term) => self.bind(term),
            Value::Expanded(expr) => Ok(expr.clone()),
        }
    }

    fn outputs(&mut self, items: &[Item]) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for item in items {
            let columns = match item.term() {
                Some(term) if is_generator(term) => self.generate(term, false, item.aliases.clone())?,
                _ => vec![(item.name.clone(), self.item(item)?)],
            };
            for (name, expr) in columns {
                let data_type = expr.data_type().clone();
                let placeholder = self.defer(Deferred::Item(name.clone(), expr), data_type);
                if !item.aliases.is_empty() {
                    self.aliases.push((name.clone(), placeholder.clone()));
                }
                outputs.push((name, placeholder, item.term().map_or(Location::empty(), |term| term.at)));
            }
        }
        Ok(outputs)
    }

    /// A key that is not among the outputs is added to them.
    fn sort_keys(
        &mut self,
        order_by: &OrderBy,
        outputs: &mut Vec<Output>,
    ) -> Result<Vec<(usize, SortOptions)>> {
        let options = |given: &ast::OrderByOptions| {
            let descending = given.asc == Some(false);
            SortOptions { descending, nulls_first: given.nulls_first.unwrap_or(!descending) }
        };
        let shown = outputs.len();
        let keys = match &order_by.kind {
            OrderByKind::All(given) => {
                return Ok((0..shown).map(|column| (column, options(given))).collect());
            }
            OrderByKind::Expressions(keys) => keys,
        };
        let mut bound = Vec::new();
        for key in keys {
            let term = lower(&key.expr)?;
            let column = match ordinal("ORDER BY", &term, shown)? {
                Some(position) => position,
                None => {
                    let expr = self.bind(&term)?;
                    let is_same = |(_, item, _): &Output| *item == expr || *self.definition(item) == expr;
                    outputs.iter().position(is_same).unwrap_or_else(|| {
                        outputs.push((self.rel.name_of(&term), expr, term.at));
                        outputs.len() - 1
                    })
                }
            };
            bound.push((column, options(&key.options)));
        }
        self.binder.origin.at = keys.first().map_or(self.binder.origin.at, |key| key.expr.span().start);
        Ok(bound)
    }

    fn finish(
        &mut self,
        outputs: Vec<Output>,
        shown: usize,
        distinct: bool,
        sort: Vec<(usize, SortOptions)>,
    ) -> Result<Rel> {
        // An item that a later one names becomes a column of the input. So that it is still computed
        // only once, all items are settled before any is used.
        let mut values = Vec::new();
        for (_, output, at) in &outputs {
            let value = match self.is_settled(output) {
                true => Ok(output.clone()),
                false => self.settle(self.definition(output).clone()),
            };
            values.push(value.map_err(|error| syntax::locate(error, *at))?);
        }
        let column = |((name, output, _), value): (Output, Expr)| {
            (name, if self.is_settled(&output) { self.definition(&output).clone() } else { value })
        };
        let columns = outputs.into_iter().zip(values).map(column).collect();
        let mut rel = self.binder.project(&self.rel, columns)?;
        if distinct {
            rel = self.binder.distinct(&rel)?;
        }
        if !sort.is_empty() {
            sort.iter()
                .try_for_each(|(key, _)| order::require_order("ORDER BY", &rel.columns[*key].data_type))?;
            rel.node = self.binder.graph.add_over(Op::Sort(sort), rel.node, &self.binder.here())?;
        }
        rel.columns.truncate(shown);
        self.binder.project(&rel, rel.named())
    }
}

/// Takes a column, or a field inside one, out of what a star stands for.
fn remove(columns: &mut Vec<Named>, path: &[String]) -> Result<()> {
    let Some(position) = columns.iter().position(|(name, _)| same_name(name, &path[0])) else {
        let hint = suggest::hint(&path[0], columns.iter().map(|(name, _)| name.as_str()));
        refuse!("EXCEPT names `{}`, which is not among the columns; {hint}", path[0]);
    };
    if path.len() == 1 {
        columns.remove(position);
        return Ok(());
    }
    let parent = &mut columns[position].1;
    let mut fields = rel::spread(parent)?;
    remove(&mut fields, &path[1..])?;
    *parent = ops::named_struct(fields);
    Ok(())
}
