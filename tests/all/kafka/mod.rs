//! Kafka, against one real broker that all of these tests share.

mod avro;
pub mod broker;
mod cluster;
mod crashes;
mod server;
mod sink;
mod source;

use broker::Kafka;
use serde_json::{Value, json};

use crate::support::{Run, Scenario};

/// A scenario in which every Kafka source, table and sink is pointed at the broker.
fn scenario(kafka: &Kafka, query: &str) -> Scenario {
    fn point(node: &mut Value, servers: &str) {
        if node["format"] == "kafka" {
            node["options"]["kafka.bootstrap.servers"] = json!(servers);
        }
        node.as_object_mut()
            .into_iter()
            .flat_map(|fields| fields.values_mut())
            .for_each(|it| point(it, servers));
    }
    let mut scenario = Scenario::new(query);
    point(&mut scenario.query, &kafka.servers());
    scenario
}

/// Reads a topic's values, from its start, as the text column `v`.
fn reading(kafka: &Kafka, options: &str) -> Scenario {
    let source = format!("{{format: kafka, options: {{startingOffsets: earliest, {options}}}}}");
    scenario(
        kafka,
        &format!("sources: {{a: {source}}}\nsteps: [{{sql: SELECT CAST(value AS STRING) AS v FROM a}}]"),
    )
}

fn source_options(scenario: &mut Scenario) -> &mut Value {
    &mut scenario.query["sources"]["a"]["options"]
}

fn texts(values: &[&str]) -> Value {
    values.iter().map(|value| json!({"v": value})).collect()
}

fn rows_read(run: &Run) -> u64 {
    run.progress.iter().map(|progress| progress.num_input_rows).sum()
}
