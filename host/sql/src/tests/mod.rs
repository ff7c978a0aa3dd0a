//! The planner's tests read its plans and its refusals. Answers are checked by the conformance cases.

mod dialect;
mod optimiser;
mod streaming;

use wasmill_model::{
    Error, Result, document,
    function::{FunctionKind, Signature},
    query::Params,
    refuse,
    types::parse_schema,
};

use crate::{Catalog, Plan, Relation};

struct Fixture;

impl Catalog for Fixture {
    fn relation(&self, name: &str) -> Result<Relation> {
        let (columns, hidden) = match name {
            "teams" => ("k STRING, team STRING", 0),
            _ => ("ts TIMESTAMP, k STRING, v INT, note STRING, _metadata STRUCT<file_name: STRING>", 1),
        };
        Ok(Relation { schema: parse_schema(columns)?, hidden })
    }

    fn function(&self, _: &str, name: &str, _: &Params) -> Result<Signature> {
        let (kind, input, output) = match name {
            "score" => (FunctionKind::Scalar, "v BIGINT", "score BIGINT"),
            "words" => (FunctionKind::FlatMap, "note STRING", "word STRING"),
            "total" => (FunctionKind::TransformWithState, "v BIGINT", "k STRING, at TIMESTAMP"),
            _ => refuse!("no function `{name}`"),
        };
        let (input, output) = (parse_schema(input)?, parse_schema(output)?);
        Ok(Signature { name: name.into(), kind, input, output, state: Vec::new(), initial: None })
    }
}

/// Plans YAML that follows the source `events`, the table `teams` and the module `m`.
fn plan_file(rest: &str) -> Result<Plan> {
    let inputs = "modules: {m: m.wasm}\nsources: {events: {format: json}}\ntables: {teams: {format: json}}";
    crate::plan(&document::parse(&format!("{inputs}\n{rest}"), &[])?, &Fixture)
}

const TIMED: &str = "{name: timed, withWatermark: {column: ts, delay: 1 minute}}";

/// A query file's steps: `timed`, and then the SQL.
fn steps(sql: &str) -> String {
    format!("steps: [{TIMED}, {{sql: {sql:?}}}]")
}

fn plan_in(mode: &str, sql: &str) -> Result<Plan> {
    plan_file(&format!("{}\nsink: {{format: noop, outputMode: {mode}}}", steps(sql)))
}

fn refusal(result: Result<Plan>) -> Error {
    result.err().expect("the query should be refused")
}

fn outline(plan: &Plan) -> Vec<String> {
    (0..plan.nodes.len())
        .map(|id| plan.describe_node(id))
        .map(|(kind, detail)| format!("{kind} {detail}"))
        .collect()
}

fn ids(plan: &Plan) -> Vec<&str> {
    plan.nodes.iter().filter_map(|node| node.id.as_deref()).collect()
}
