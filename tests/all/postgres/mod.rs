//! PostgreSQL, against one real server that all of these tests share.

mod connections;
mod crashes;
mod lakehouse;
mod relay;
mod server;
mod sink;
mod table;
mod types;
mod upserts;

use serde_json::{Value, json};
use server::Database;
use wasmill_model::{Error, ErrorKind};

use crate::support::Scenario;

/// A scenario in which every PostgreSQL table and sink is pointed at the database.
fn scenario(database: &Database, query: &str) -> Scenario {
    fn point(node: &mut Value, database: &Database) {
        if node["format"] == "postgres" {
            node["options"]["url"] = json!(database.url());
        }
        let fields = node.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        fields.for_each(|field| point(field, database));
    }
    let mut scenario = Scenario::new(query);
    point(&mut scenario.query, database);
    scenario
}

/// The source `a`, which takes one JSON file from `in` for each batch.
fn source(columns: &str) -> String {
    format!(
        "sources: {{a: {{format: json, schema: {columns:?}, options: {{path: in, maxFilesPerTrigger: 1}}}}}}"
    )
}

/// Writes that source to the table `t`. `fields` are the sink's further ones.
fn writing(database: &Database, columns: &str, fields: &str) -> Scenario {
    scenario(
        database,
        &format!("{}\nsink: {{format: postgres, options: {{dbtable: t}}, {fields}}}", source(columns)),
    )
}

fn sink_options(scenario: &mut Scenario) -> &mut Value {
    &mut scenario.query["sink"]["options"]
}

/// Selects from the static table `t`, once, into `out`.
fn reading(database: &Database, options: &str, select: &str) -> Scenario {
    let mut scenario = scenario(
        database,
        &format!(
            "{}\ntables: {{t: {{format: postgres, options: {{{options}}}}}}}\nsteps: [{{sql: {:?}}}]",
            source("tick INT"),
            format!("SELECT {select} FROM a CROSS JOIN t")
        ),
    );
    scenario.add("in", json!([{"tick": 1}]));
    scenario
}

#[track_caller]
fn fails(scenario: &Scenario, kind: ErrorKind, words: &[&str]) -> Error {
    let error = scenario.run().expect_err("the query should fail");
    assert!(error.kind == kind && words.iter().all(|words| error.message.contains(words)), "{error:?}");
    error
}
