//! Resolves names and types, and builds the graph of a query file.
//!
//! Columns are positions. While a SELECT is bound, its input only ever grows at the right, so an
//! expression that is already bound stays valid.

mod aggregate;
mod call;
mod expression;
mod from;
mod generator;
mod query;
mod rel;
mod scope;
mod select;
mod steps;
mod subquery;
mod window;

use std::collections::HashMap;

use arrow::datatypes::{DataType, SchemaRef};
use sqlparser::tokenizer::Location;
use wasmill_expr::{Expr, ops};
use wasmill_model::{Error, OutputMode, QuerySpec, Result, Zone, query::DEFAULT_SINK, suggest, types};

use self::{
    rel::Rel,
    scope::{Place, Scope},
};
use crate::{
    Catalog, Input, Op, Relation, SinkPlan,
    graph::{self, Graph, Origin, Part},
    syntax::{self, WatermarkClause},
};

/// The nodes of all expressions, each counted once for every expression that it is part of.
const MAX_WORK: usize = 3_000_000;
/// The nodes of one expression, or of its type.
const MAX_SIZE: usize = 100_000;

struct Binder<'a> {
    graph: Graph,
    zone: Zone,
    /// The aliases of the modules, and where their functions are looked up.
    modules: Vec<(&'a str, &'a dyn Catalog)>,
    /// Sources, tables, steps, and then the CTEs in scope. A later one hides an earlier one.
    views: Vec<(String, Rel)>,
    /// Where the nodes now being added come from.
    origin: Origin,
    /// The WATERMARK clauses of the SQL being bound that have not been applied yet.
    watermarks: HashMap<Location, WatermarkClause>,
    work: usize,
}

pub fn query_file(query: &QuerySpec, catalog: &dyn Catalog) -> Result<Graph> {
    let mut binder = Binder::new(query.zone()?);
    binder.modules = query.modules.keys().map(|alias| (alias.as_str(), catalog)).collect();
    let mut last = Rel::default();
    for (section, inputs) in [("tables", &query.tables), ("sources", &query.sources)] {
        for name in inputs.keys() {
            binder.origin = Origin::new(Part::named(name, format!("{section}.{name}")));
            let relation = catalog.relation(name).map_err(|error| binder.origin.blame(error))?;
            last =
                binder.input(name, &relation, if section == "sources" { Op::Source } else { Op::Table })?;
        }
    }
    let mut results = Vec::new();
    for (index, step) in query.steps.iter().enumerate() {
        last = binder.step(index, step, last)?;
        results.push((last.node, binder.origin.part.label.clone()));
    }
    for (name, sink) in &query.sinks {
        let field = query.sink_field(name);
        binder.origin = Origin::new(Part::named(name, field.clone()));
        let rel =
            binder.view_or(&sink.from, &last).map_err(|error| error.in_field(format!("{field}.from")))?;
        if !binder.graph[rel.node].streaming {
            return binder
                .origin
                .refuse(format!("sink `{name}` reads static tables alone; make it read a source"));
        }
        let rel = match &sink.delete_when {
            Some(condition) => {
                let field = format!("{field}.deleteWhen");
                binder.flag_deletes(&rel, condition).map_err(|error| error.in_field(field))?
            }
            None => rel,
        };
        binder.sink(name, &rel, sink.output_mode)?;
    }
    let mut graph = binder.graph;
    let used = graph.upstream(graph.sinks.iter().map(|(sink, _)| sink.input));
    for (_, step) in results.into_iter().filter(|(node, _)| !used[*node]) {
        graph
            .warnings
            .push(format!("no sink reads step `{step}`, so it does not run; name it in a FROM or a `from`"));
    }
    Ok(graph)
}

pub fn batch(sql: &str, tables: &[(String, Relation)], zone: Zone) -> Result<Graph> {
    let mut binder = Binder::new(zone);
    for (name, relation) in tables {
        binder.input(name, relation, Op::Table)?;
    }
    let rel = binder.sql(sql).map_err(|error| error.in_field("sql"))?;
    binder.sink(DEFAULT_SINK, &rel, OutputMode::Complete)?;
    Ok(binder.graph)
}

pub fn row_expression(sql: &str, schema: &SchemaRef, zone: Zone) -> Result<Expr> {
    let (mut binder, term) = (Binder::new(zone), syntax::parse_expression(sql)?);
    let rel = binder.input("row", &Relation { schema: schema.clone(), hidden: 0 }, Op::Table)?;
    let mut scope = Scope::new(&mut binder, rel, Place::Plain("an expression over one row"));
    let value = scope.bind(&term)?;
    scope.settle(value)
}

impl Binder<'_> {
    fn new(zone: Zone) -> Self {
        Self {
            graph: Graph::default(),
            zone,
            modules: Vec::new(),
            views: Vec::new(),
            origin: Origin::new(Part::named("sql", "sql".into())),
            watermarks: HashMap::new(),
            work: 0,
        }
    }

    /// The origin of the next node.
    fn here(&self) -> Origin {
        Origin { serial: self.graph.nodes.len(), ..self.origin.clone() }
    }

    fn input(&mut self, name: &str, relation: &Relation, op: fn(Input) -> Op) -> Result<Rel> {
        let fields = relation.schema.fields();
        let input = Input { name: name.into(), columns: (0..fields.len()).collect(), filters: Vec::new() };
        let node = self.graph.add(op(input), Vec::new(), fields.to_vec(), &self.here())?;
        let mut rel = Rel::of(&self.graph, node);
        for column in rel.columns.iter_mut().rev().take(relation.hidden) {
            column.hidden = true;
            self.graph.hidden.push(fields[column.index].clone());
        }
        self.views.push((name.into(), rel.clone()));
        Ok(rel)
    }

    fn sink(&mut self, name: &str, rel: &Rel, mode: OutputMode) -> Result<()> {
        let input = self.project(rel, rel.named())?.node;
        self.graph.sinks.push((SinkPlan { name: name.into(), input, mode }, self.origin.part.field.clone()));
        Ok(())
    }

    /// Adds the result of a sink's `deleteWhen` as the last column.
    fn flag_deletes(&mut self, rel: &Rel, condition: &str) -> Result<Rel> {
        let term = syntax::parse_expression(condition)?;
        let condition =
            Scope::new(self, rel.clone(), Place::Plain("deleteWhen")).condition("deleteWhen", &term)?;
        let mut columns = rel.named();
        columns
            .push(("(deleteWhen)".into(), ops::coalesce(vec![condition, Expr::boolean(false)], self.zone)?));
        self.project(rel, columns)
    }

    fn view(&self, name: &str) -> Result<Rel> {
        let found = self.views.iter().rfind(|(known, _)| types::same_name(known, name));
        found.map(|(_, rel)| rel.clone()).ok_or_else(|| {
            let hint = suggest::hint(name, self.views.iter().map(|(known, _)| known.as_str()));
            Error::invalid(format!("there is no source, table or earlier step `{name}`; {hint}"))
        })
    }

    fn view_or(&self, name: &Option<String>, otherwise: &Rel) -> Result<Rel> {
        name.as_ref().map_or_else(|| Ok(otherwise.clone()), |name| self.view(name))
    }

    fn sql(&mut self, sql: &str) -> Result<Rel> {
        let statement = syntax::parse(sql, self.view("stream").is_ok())?;
        self.watermarks = statement.watermarks;
        let rel = self.query(&statement.query)?;
        match self.watermarks.keys().min() {
            Some(at) => {
                Err(syntax::error_at(*at, "WATERMARK goes in FROM, between a relation and its alias"))
            }
            None => Ok(rel),
        }
    }

    fn project(&mut self, rel: &Rel, columns: Vec<graph::Named>) -> Result<Rel> {
        let node = self.graph.project(rel.node, columns, &self.here())?;
        Ok(Rel::of(&self.graph, node))
    }

    fn filter(&mut self, rel: &mut Rel, conditions: Vec<Expr>) -> Result<()> {
        rel.node = self.graph.filter(rel.node, conditions, &self.here())?;
        Ok(())
    }

    /// Computes a column that has no name in scope, unless it is there already.
    fn append(&mut self, rel: &mut Rel, name: &str, expr: Expr) -> Result<Expr> {
        if expr.as_column().is_some() {
            return Ok(expr);
        }
        self.append_copy(rel, name, expr)
    }

    /// Computes a new last column.
    fn append_copy(&mut self, rel: &mut Rel, name: &str, expr: Expr) -> Result<Expr> {
        let column = Expr::column(self.graph.width(rel.node), expr.data_type().clone());
        rel.node = self.graph.append(rel.node, vec![(name.into(), expr)], &self.here())?;
        Ok(column)
    }

    /// Refuses an expression that is too deep to evaluate, or has multiplied: `CASE x` holds `x` once
    /// for each WHEN, so nesting it multiplies.
    fn admit(&mut self, expr: Expr) -> Result<Expr> {
        let (size, depth) = graph::measure(&expr);
        self.work += size;
        if depth > syntax::MAX_DEPTH {
            return Err(syntax::too_deep());
        }
        let mut room = MAX_SIZE;
        if self.work > MAX_WORK || size > MAX_SIZE || !fits(expr.data_type(), syntax::MAX_DEPTH, &mut room) {
            return Err(Error::invalid(
                "the expressions are too large; compute their parts in earlier steps",
            ));
        }
        Ok(expr)
    }
}

/// Whether a type stays within a depth and a number of parts. `struct(x, x)` doubles it.
fn fits(data_type: &DataType, depth: usize, room: &mut usize) -> bool {
    let parts = match data_type {
        DataType::Struct(fields) => &fields[..],
        DataType::List(item) | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    };
    *room = room.saturating_sub(1);
    *room > 0 && depth > 0 && parts.iter().all(|part| fits(part.data_type(), depth - 1, room))
}
