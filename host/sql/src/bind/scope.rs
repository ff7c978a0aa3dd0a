//! What the expressions of one SELECT can see, and the work that they put off.
//!
//! An aggregate, an alias, a generator or a subquery is not a value of the row in hand. It binds to a
//! placeholder, a column whose index lies far beyond any real one. [`Scope::settle`] later adds the
//! nodes that compute it and puts the real column in its place.

use arrow::datatypes::DataType;
use wasmill_expr::Expr;
use wasmill_model::{Error, Result, refuse, types::same_name};

use super::{
    Binder,
    aggregate::{Grouping, PendingCall},
    generator::Unnest,
    rel::{self, Rel},
    subquery::Pending,
    window::TimeWindow,
};

/// Where the columns of the enclosing query start, inside a subquery.
pub const OUTER: usize = 1 << 28;
/// Where placeholders start.
pub const DEFERRED: usize = 1 << 30;

pub enum Deferred {
    /// A select item, which later items, HAVING and ORDER BY may name.
    Item(String, Expr),
    Aggregate(PendingCall),
    /// `grouping_id()` of these keys.
    GroupingId(Vec<Expr>),
    Unnest(Unnest),
    /// The column that lies this far after the first one of an earlier `Unnest`.
    Beside(Expr, usize),
    Subquery(Box<Pending>),
    Settled(Expr),
}

/// The part of the query that is being bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Select,
    Having,
    OrderBy,
    /// Where no aggregate may stand, with its name for messages.
    Row(&'static str),
    /// Where, besides, no column can be computed beforehand.
    Plain(&'static str),
}

pub struct Scope<'b, 'a> {
    pub binder: &'b mut Binder<'a>,
    pub rel: Rel,
    pub outer: Option<&'b Rel>,
    pub place: Place,
    /// The parameters of the enclosing lambdas, by slot.
    pub variables: Vec<(String, DataType)>,
    /// The select items that can be named, each with its placeholder.
    pub aliases: Vec<(String, Expr)>,
    pub deferred: Vec<Deferred>,
    pub window: Option<TimeWindow>,
    /// The keys of GROUP BY, over the input.
    pub keys: Vec<Expr>,
    /// Set once `rel` is the result of the aggregation.
    pub grouping: Option<Grouping>,
}

impl<'b, 'a> Scope<'b, 'a> {
    pub fn new(binder: &'b mut Binder<'a>, rel: Rel, place: Place) -> Self {
        Self {
            binder,
            rel,
            outer: None,
            place,
            variables: Vec::new(),
            aliases: Vec::new(),
            deferred: Vec::new(),
            window: None,
            keys: Vec::new(),
            grouping: None,
        }
    }

    pub fn within<T>(&mut self, place: Place, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = std::mem::replace(&mut self.place, place);
        let result = work(self);
        self.place = before;
        result
    }

    pub fn defer(&mut self, work: Deferred, data_type: DataType) -> Expr {
        self.deferred.push(work);
        Expr::column(DEFERRED + self.deferred.len() - 1, data_type)
    }

    /// Refuses something that needs nodes of its own, where there is no room for them.
    pub fn require_room(&self, what: &str) -> Result<()> {
        match self.place {
            Place::Plain(place) => {
                refuse!("{what} cannot be used in {place}; compute it in an earlier SELECT")
            }
            _ => Ok(()),
        }
    }

    /// Resolves a name in Spark's order of precedence.
    pub fn lookup(&self, path: &[String]) -> Result<Option<Expr>> {
        let (name, fields) = (&path[0], &path[1..]);
        if let Some(slot) = self.variables.iter().rposition(|(known, _)| same_name(known, name)) {
            return rel::descend(Expr::variable(slot, self.variables[slot].1.clone()), fields).map(Some);
        }
        let per_group = matches!(self.place, Place::Select | Place::Having | Place::OrderBy);
        let window = self.window.as_ref().filter(|window| same_name(window.name, name));
        let window = window.map(|window| window.column.clone());
        let aliases_first = match self.place {
            Place::OrderBy => true,
            Place::Having => {
                !matches!(self.rel.resolve(path), Ok(Some(column)) if self.keys.contains(&column))
            }
            _ => false,
        };
        let mut found = if aliases_first { self.alias(name)? } else { None };
        // In a window over windows, the new `window` hides the input's.
        found = found.or(window.clone().filter(|window| per_group && self.keys.contains(window)));
        if found.is_none() {
            if let Some(column) = self.rel.resolve(path)? {
                return Ok(Some(column));
            }
            found = if per_group { self.alias(name)?.or(window) } else { window };
        }
        match (found, self.outer) {
            (Some(parent), _) => rel::descend(parent, fields).map(Some),
            (None, Some(outer)) => {
                Ok(outer.resolve(path)?.map(|expr| expr.remap_columns(&|index| OUTER + index)))
            }
            (None, None) => Ok(None),
        }
    }

    fn alias(&self, name: &str) -> Result<Option<Expr>> {
        let mut found = self.aliases.iter().filter(|(known, _)| same_name(known, name)).map(|(_, item)| item);
        let first = found.next();
        if found.any(|other| Some(self.definition(other)) != first.map(|first| self.definition(first))) {
            refuse!("`{name}` is ambiguous: more than one column of the SELECT has that name; rename one");
        }
        Ok(first.cloned())
    }

    /// What a select item's placeholder stands for. Any other expression stands for itself.
    pub fn definition<'e>(&'e self, expr: &'e Expr) -> &'e Expr {
        match self.work_of(expr) {
            Some(Deferred::Item(_, definition) | Deferred::Settled(definition)) => definition,
            _ => expr,
        }
    }

    pub fn is_settled(&self, placeholder: &Expr) -> bool {
        matches!(self.work_of(placeholder), Some(Deferred::Settled(_)))
    }

    fn work_of(&self, placeholder: &Expr) -> Option<&Deferred> {
        self.deferred.get(placeholder.as_column()?.checked_sub(DEFERRED)?)
    }

    /// Turns a bound expression into one over the columns of `rel`, which grows as need be.
    pub fn settle(&mut self, expr: Expr) -> Result<Expr> {
        let expr = match &self.grouping {
            Some(grouping) => grouping.regroup(expr, &self.keys)?,
            None => expr,
        };
        for index in expr.columns() {
            match index.checked_sub(DEFERRED) {
                Some(slot) => self.compute(slot)?,
                None if index >= OUTER => refuse!(
                    "a subquery can use the columns of the query around it only in its own WHERE; use a join"
                ),
                None => {}
            }
        }
        Ok(expr.rewrite(&mut |part| part.as_column().map(|_| self.definition(part).clone())))
    }

    fn compute(&mut self, slot: usize) -> Result<()> {
        let work = std::mem::replace(&mut self.deferred[slot], Deferred::Settled(Expr::boolean(false)));
        let value = match work {
            Deferred::Settled(value) => value,
            Deferred::Item(name, definition) => match self.settle(definition)? {
                constant @ Expr::Literal(_) => constant,
                value => self.binder.append(&mut self.rel, &name, value)?,
            },
            Deferred::Unnest(unnest) => self.unnest(unnest)?,
            Deferred::Beside(first, offset) => {
                let first = self.settle(first)?.as_column().unwrap_or_default();
                self.binder.graph.column(self.rel.node, first + offset).1
            }
            Deferred::Subquery(pending) => self.attach(*pending)?,
            Deferred::Aggregate(_) | Deferred::GroupingId(_) => {
                return Err(Error::invalid(
                    "an aggregate cannot be used here; compute it in an earlier SELECT",
                ));
            }
        };
        self.deferred[slot] = Deferred::Settled(value);
        Ok(())
    }
}
