//! GROUP BY and aggregate functions.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};
use wasmill_expr::{
    CastMode, Expr,
    aggregate::{self, Aggregate, is_aggregate},
    cast, ops, order,
};
use wasmill_model::{Error, Result, refuse, types};

use super::{
    Binder,
    rel::Rel,
    scope::{DEFERRED, Deferred, OUTER, Place, Scope},
    select::{Item, ordinal},
};
use crate::{
    AggregateCall, Aggregation, Op,
    graph::Named,
    syntax::{self, Call, Kind, Term, lower},
};

const MAX_GROUPING_SETS: usize = 4096;

#[derive(Clone)]
pub struct PendingCall {
    pub name: String,
    function: Aggregate,
    arguments: Vec<Expr>,
    filter: Option<Expr>,
}

/// How the result of an aggregation relates to its input.
pub struct Grouping {
    /// For each key, its column in the result.
    columns: Vec<Expr>,
    /// The names of the input's columns.
    input: Vec<String>,
}

impl Grouping {
    /// Rewrites an expression over the input as one over the keys.
    pub fn regroup(&self, expr: Expr, keys: &[Expr]) -> Result<Expr> {
        let mut stray = None;
        let expr = expr.rewrite(&mut |part| {
            let key = keys.iter().position(|key| key == part).map(|key| self.columns[key].clone());
            stray = stray.or(part.as_column().filter(|index| key.is_none() && *index < OUTER));
            key
        });
        match stray.map(|index| &self.input[index]) {
            Some(name) => refuse!(
                "column `{name}` is neither grouped nor aggregated; add it to GROUP BY, or use any_value({name})"
            ),
            None => Ok(expr),
        }
    }
}

/// What GROUP BY asks for, besides the keys that are in the scope.
#[derive(Default)]
pub struct Groups {
    pub names: Vec<String>,
    /// With ROLLUP, CUBE or GROUPING SETS, the keys of each set.
    sets: Option<Vec<Vec<usize>>>,
}

pub fn has_aggregate(term: &Term) -> bool {
    term.any(&|part| part.function().is_some_and(is_aggregate))
}

/// Every choice of one set from each list, joined.
fn product(left: &[Vec<usize>], right: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
    if left.len() * right.len() > MAX_GROUPING_SETS {
        refuse!("GROUP BY makes more than {MAX_GROUPING_SETS} grouping sets; name fewer columns");
    }
    Ok(left.iter().flat_map(|a| right.iter().map(move |b| [&a[..], b].concat())).collect())
}

fn rollup(parts: &[Vec<usize>]) -> Vec<Vec<usize>> {
    (0..=parts.len().min(MAX_GROUPING_SETS)).rev().map(|count| parts[..count].concat()).collect()
}

fn cube(parts: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
    parts.iter().try_fold(vec![Vec::new()], |sets, part| product(&sets, &[part.clone(), Vec::new()]))
}

impl Scope<'_, '_> {
    pub(super) fn aggregate_call(&mut self, call: &Call, term: &Term) -> Result<Expr> {
        let name = call.name.as_str();
        if let Place::Row(place) | Place::Plain(place) = self.place {
            refuse!("{name}() is an aggregate and cannot be used in {place}; use HAVING, or a later SELECT");
        }
        if call.distinct && self.binder.graph[self.rel.node].streaming {
            refuse!(
                "DISTINCT in an aggregate is not supported on a stream; use approx_count_distinct(), \
                 size(collect_set(…)), or a dropDuplicates step before it"
            );
        }
        let counts_rows = matches!((name, &term.operands[..]), ("count", [Term { kind: Kind::Star(_), .. }]));
        // The arguments are computed before any lambda around the call runs.
        let variables = std::mem::take(&mut self.variables);
        let (arguments, filter) = self.within(Place::Row("another aggregate"), |scope| {
            let arguments = if counts_rows && !call.distinct {
                Vec::new()
            } else {
                scope.arguments(name, &term.operands)?
            };
            Ok((arguments, call.filter.as_ref().map(|filter| scope.condition("FILTER", filter)).transpose()?))
        })?;
        self.variables = variables;
        let (function, mut arguments) =
            aggregate::bind(name, arguments, call.distinct, call.ignore_nulls, self.binder.zone)?;
        if let Some(filter) = &filter {
            // A row that the filter turns away must not be able to fail.
            for argument in arguments.iter_mut().filter(|argument| !argument.is_harmless()) {
                *argument = ops::case(vec![(filter.clone(), argument.clone())], None, self.binder.zone)?;
            }
        }
        let data_type = function.return_type().clone();
        let pending = PendingCall { name: self.rel.name_of(term), function, arguments, filter };
        // The name tells apart calls that differ only in a constant, but it does not show how NULLs count.
        let is_same = |work: &Deferred| {
            matches!(work, Deferred::Aggregate(known) if types::same_name(&known.name, &pending.name)
                && (&known.function, &known.arguments, &known.filter) == (&pending.function, &pending.arguments, &pending.filter))
                && !call.ignore_nulls
                && !matches!(name, "first" | "last" | "first_value" | "last_value" | "any_value")
        };
        Ok(match self.deferred.iter().position(is_same) {
            Some(slot) => Expr::column(DEFERRED + slot, data_type),
            None => self.defer(Deferred::Aggregate(pending), data_type),
        })
    }

    pub(super) fn grouping_call(&mut self, name: &str, operands: &[Term]) -> Result<Expr> {
        let keys = if operands.is_empty() {
            self.keys.clone()
        } else {
            self.within(Place::Row("grouping()"), |scope| scope.bind_all(operands))?
        };
        if keys.len() > 62 || (name == "grouping" && operands.len() != 1) {
            refuse!("grouping() takes one column of GROUP BY, and grouping_id() up to 62");
        }
        let id = self.defer(Deferred::GroupingId(keys), DataType::Int64);
        if name == "grouping" { cast(id, &DataType::Int8, CastMode::Ansi, self.binder.zone) } else { Ok(id) }
    }

    /// Binds the keys. `None` if there is no GROUP BY.
    pub(super) fn group_by(&mut self, clause: &GroupByExpr, items: &[Item]) -> Result<Option<Groups>> {
        let mut groups = Groups::default();
        let (exprs, modifiers) = match clause {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                for item in items.iter().filter(|item| !item.term().is_some_and(has_aggregate)) {
                    self.item_key(item, &mut groups)?;
                }
                return Ok(Some(groups));
            }
            GroupByExpr::All(_) => {
                refuse!("GROUP BY ALL takes no ROLLUP, CUBE or GROUPING SETS; list the columns")
            }
            GroupByExpr::Expressions(exprs, _) if exprs.is_empty() => return Ok(None),
            GroupByExpr::Expressions(exprs, modifiers) => (exprs, modifiers),
        };
        let mut parts = |lists: &[Vec<ast::Expr>]| -> Result<Vec<Vec<usize>>> {
            lists
                .iter()
                .map(|list| list.iter().map(|expr| self.key(&lower(expr)?, items, &mut groups)).collect())
                .collect()
        };
        let mut is_plain = modifiers.is_empty();
        let mut sets = vec![Vec::new()];
        for expr in exprs {
            is_plain &=
                !matches!(expr, ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_));
            let choices = match expr {
                ast::Expr::Rollup(lists) => rollup(&parts(lists)?),
                ast::Expr::Cube(lists) => cube(&parts(lists)?)?,
                ast::Expr::GroupingSets(lists) => parts(lists)?,
                ast::Expr::Tuple(list) => parts(std::slice::from_ref(list))?,
                plain => parts(&[vec![plain.clone()]])?,
            };
            sets = product(&sets, &choices)?;
        }
        let each: Vec<Vec<usize>> = sets.concat().into_iter().map(|key| vec![key]).collect();
        let sets = match (&modifiers[..], sets.len()) {
            ([], _) => sets,
            ([GroupByWithModifier::Rollup], 1) => rollup(&each),
            ([GroupByWithModifier::Cube], 1) => cube(&each)?,
            ([GroupByWithModifier::GroupingSets(ast::Expr::GroupingSets(lists))], 1) => parts(lists)?,
            _ => refuse!("GROUP BY can end in only one of WITH ROLLUP, WITH CUBE and GROUPING SETS"),
        };
        groups.sets = (!is_plain).then_some(sets);
        Ok(Some(groups))
    }

    /// A key may be an item's position, an item's alias, or an expression.
    fn key(&mut self, term: &Term, items: &[Item], groups: &mut Groups) -> Result<usize> {
        if let Some(position) = ordinal("GROUP BY", term, items.len())? {
            return self.item_key(&items[position], groups);
        }
        if let (Some(name), Kind::Name(path)) = (term.simple_name(), &term.kind)
            && self.rel.find(path)?.is_none()
            && let Some(item) = items.iter().find(|item| types::same_name(&item.name, name))
        {
            return self.item_key(item, groups);
        }
        let key = self.within(Place::Row("GROUP BY"), |scope| scope.bind(term))?;
        self.add_key(self.rel.name_of(term), key, groups).map_err(|error| syntax::locate(error, term.at))
    }

    fn item_key(&mut self, item: &Item, groups: &mut Groups) -> Result<usize> {
        let key = self.within(Place::Row("GROUP BY"), |scope| scope.item(item))?;
        // Not the alias, so that renaming a result leaves the stored keys as they are.
        let name = item.term().map_or_else(|| item.name.clone(), |term| self.rel.name_of(term));
        self.add_key(name, key, groups)
    }

    pub(super) fn add_key(&mut self, name: String, key: Expr, groups: &mut Groups) -> Result<usize> {
        order::require_order("GROUP BY", key.data_type())?;
        Ok(self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            groups.names.push(name);
            self.keys.push(key);
            self.keys.len() - 1
        }))
    }

    /// Applies the conditions of HAVING that read only keys, so that the groups they remove are never
    /// stored. Gives the rest.
    pub(super) fn filter_keys(&mut self, conditions: Vec<Expr>, groups: &Groups) -> Result<Vec<Expr>> {
        if groups.sets.is_some() || self.window.as_ref().is_some_and(|window| window.is_session()) {
            return Ok(conditions);
        }
        let (mut early, mut rest) = (Vec::new(), Vec::new());
        for condition in conditions {
            let expanded = condition
                .clone()
                .rewrite(&mut |part| part.as_column().map(|_| self.definition(part).clone()));
            let without_keys = expanded
                .clone()
                .rewrite(&mut |part| self.keys.contains(part).then(|| Expr::null(part.data_type())));
            let reads_input = expanded.columns().last().is_some_and(|last| *last < OUTER);
            match reads_input && expanded.is_deterministic() && without_keys.columns().is_empty() {
                true => early.push(expanded),
                false => rest.push(condition),
            }
        }
        self.binder.filter(&mut self.rel, early).map(|()| rest)
    }

    /// Adds the aggregation, after which `rel` is its result and every aggregate is settled.
    pub(super) fn aggregate(&mut self, groups: Groups) -> Result<()> {
        let mut keys = Vec::new();
        for (name, key) in groups.names.into_iter().zip(self.keys.clone()) {
            keys.push((name, self.settle(key)?));
        }
        let (mut slots, mut calls) = (Vec::new(), Vec::new());
        for slot in 0..self.deferred.len() {
            let Deferred::Aggregate(call) = &self.deferred[slot] else { continue };
            let mut call = call.clone();
            for expr in call.arguments.iter_mut().chain(&mut call.filter) {
                *expr = self.settle(expr.clone())?;
            }
            slots.push(slot);
            calls.push(call);
        }
        if let Some(sets) = &groups.sets {
            self.repeat_for_sets(sets, &mut keys)?;
        }
        let session = self.window.as_ref().filter(|window| window.is_session());
        let session = session.and_then(|window| self.keys.iter().position(|key| *key == window.column));
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by_key(|key| Some(*key) == session);
        if session.is_some_and(|key| keys[key].1 != self.keys[key]) {
            refuse!("session_window() must be in every grouping set; put it outside ROLLUP or CUBE");
        }
        let input =
            self.binder.graph.fields(self.rel.node).iter().map(|field| field.name().clone()).collect();
        let ordered = order.iter().map(|key| keys[*key].clone()).collect();
        self.rel = self.binder.aggregation(&self.rel, ordered, calls, session.is_some())?;

        let mut columns: Vec<(usize, Expr)> =
            order.into_iter().zip(self.rel.columns.iter().map(|c| c.expr())).collect();
        columns.sort_by_key(|(key, _)| *key);
        let columns: Vec<Expr> = columns.into_iter().map(|(_, column)| column).collect();
        for (slot, column) in slots.into_iter().zip(&self.rel.columns[keys.len()..]) {
            self.deferred[slot] = Deferred::Settled(column.expr());
        }
        for slot in 0..self.deferred.len() {
            if let Deferred::GroupingId(asked) = &self.deferred[slot] {
                let Some(sets) = &groups.sets else {
                    refuse!("grouping() needs ROLLUP, CUBE or GROUPING SETS")
                };
                self.deferred[slot] =
                    Deferred::Settled(self.grouping_id(asked, sets, &columns[keys.len() - 1])?);
            }
        }
        self.grouping = Some(Grouping { columns, input });
        Ok(())
    }

    /// Repeats each row once for each set, with NULL for the keys outside it. The set's number is one more key.
    fn repeat_for_sets(&mut self, sets: &[Vec<usize>], keys: &mut Vec<Named>) -> Result<()> {
        for (name, key) in keys.iter_mut() {
            *key = self.binder.append(&mut self.rel, name, key.clone())?;
        }
        let numbers = self.binder.function("array", (0..sets.len() as i32).map(Expr::int).collect())?;
        let (_, number) = self.explode("GROUP BY", numbers, false, false)?.remove(0);
        let number = self.settle(number)?;
        for (index, (_, key)) in keys.iter_mut().enumerate() {
            let holding: Vec<Expr> =
                (0..).zip(sets).filter(|(_, set)| set.contains(&index)).map(|(n, _)| Expr::int(n)).collect();
            if holding.is_empty() {
                *key = Expr::null(key.data_type());
            } else if holding.len() < sets.len() {
                let is_held = ops::in_list(number.clone(), holding, self.binder.zone)?;
                *key = ops::case(vec![(is_held, key.clone())], None, self.binder.zone)?;
            }
        }
        keys.push(("grouping_set".into(), number));
        Ok(())
    }

    /// A bit for each key asked about, which is set where the key is not in the row's set.
    fn grouping_id(&self, asked: &[Expr], sets: &[Vec<usize>], number: &Expr) -> Result<Expr> {
        let positions: Option<Vec<usize>> =
            asked.iter().map(|key| self.keys.iter().position(|known| known == key)).collect();
        let positions =
            positions.ok_or_else(|| Error::invalid("grouping() takes only columns of GROUP BY"))?;
        let id = |set: &Vec<usize>| {
            Expr::long(positions.iter().fold(0, |id, key| id * 2 + i64::from(!set.contains(key))))
        };
        ops::index(
            self.binder.function("array", sets.iter().map(id).collect())?,
            number.clone(),
            self.binder.zone,
        )
    }
}

impl Binder<'_> {
    pub(super) fn pending_call(&self, name: &str, arguments: Vec<Expr>) -> Result<PendingCall> {
        let (function, arguments) = aggregate::bind(name, arguments, false, false, self.zone)?;
        Ok(PendingCall { name: name.into(), function, arguments, filter: None })
    }

    pub(super) fn distinct(&mut self, rel: &Rel) -> Result<Rel> {
        rel.shown().try_for_each(|column| order::require_order("DISTINCT", &column.data_type))?;
        self.aggregation(rel, rel.named(), Vec::new(), false)
    }

    pub(super) fn aggregation(
        &mut self,
        rel: &Rel,
        keys: Vec<Named>,
        calls: Vec<PendingCall>,
        session: bool,
    ) -> Result<Rel> {
        let mut fields: Vec<_> =
            keys.iter().map(|(name, key)| types::field(name, key.data_type().clone())).collect();
        let mut aggregation = Aggregation { keys: keys.len(), calls: Vec::new(), event_time: None, session };
        let mut columns = keys;
        let mut column = |name: String, expr: Expr| {
            columns.iter().position(|(_, known)| *known == expr && !expr.is_random()).unwrap_or_else(|| {
                let name = expr.as_column().map_or(name, |index| self.graph.column(rel.node, index).0);
                columns.push((name, expr));
                columns.len() - 1
            })
        };
        for PendingCall { name, function, arguments, filter } in calls {
            fields.push(types::field(&name, function.return_type().clone()));
            let [of_argument, of_filter] = Aggregation::helper_names(&name);
            let arguments =
                arguments.into_iter().map(|argument| column(of_argument.clone(), argument)).collect();
            let filter = filter.map(|filter| column(of_filter, filter));
            aggregation.calls.push(AggregateCall { function, arguments, filter });
        }
        // These are pruned again, unless the dead letter of a late row is to show them.
        rel.named().into_iter().for_each(|(name, expr)| _ = column(name, expr));
        let input = self.project(rel, columns)?.node;
        let node = self.graph.add(Op::Aggregate(aggregation), vec![input], fields, &self.here())?;
        Ok(Rel::of(&self.graph, node))
    }
}
