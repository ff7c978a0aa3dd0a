//! From a query file to the [`Plan`] that the engine runs, with Spark's SQL and streaming rules.
//!
//! `syntax` parses. `bind` resolves names and builds a graph. `optimise` moves its filters down,
//! `streaming` settles output modes and event time or refuses the query, and `optimise` then drops
//! the columns that nothing reads.

mod bind;
mod catalog;
mod describe;
mod graph;
mod optimise;
mod plan;
mod streaming;
mod syntax;
#[cfg(test)]
mod tests;

use arrow::datatypes::SchemaRef;
use wasmill_expr::Expr;
use wasmill_model::{QuerySpec, Result, Zone};

pub use self::{catalog::*, plan::*};

/// Planning recurses over a user's SQL. Within the stated limits this is ample, and only the part
/// that is touched costs memory.
const STACK_BYTES: usize = 256 << 20;

pub fn plan(query: &QuerySpec, catalog: &dyn Catalog) -> Result<Plan> {
    stacker::grow(STACK_BYTES, || finish(bind::query_file(query, catalog)?, query.dead_letters.is_some()))
}

/// Plans one query over static tables. The plan has one sink.
pub fn plan_batch(sql: &str, tables: &[(String, Relation)], zone: Zone) -> Result<Plan> {
    stacker::grow(STACK_BYTES, || finish(bind::batch(sql, tables, zone)?, false))
}

/// Binds one expression over the columns of a row, such as a table's CHECK constraint.
pub fn row_expression(sql: &str, schema: &SchemaRef, zone: Zone) -> Result<Expr> {
    stacker::grow(STACK_BYTES, || bind::row_expression(sql, schema, zone))
}

fn finish(graph: graph::Graph, dead_letters: bool) -> Result<Plan> {
    let mut graph = optimise::push_filters(graph)?;
    streaming::analyse(&mut graph)?;
    optimise::tidy(optimise::prune_columns(graph, dead_letters)?)?.into_plan()
}
