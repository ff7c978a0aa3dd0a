//! Kafka queries on a server.

use serde_json::{Value, json};

use super::Kafka;
use crate::server::harness::{Server, column};

fn numbers(range: std::ops::Range<u32>) -> Vec<String> {
    range.map(|n| n.to_string()).collect()
}

fn reading(kafka: &Kafka, options: &str, rest: &str) -> String {
    let options = format!("kafka.bootstrap.servers: '{}', valueFormat: csv, {options}", kafka.servers());
    format!("name: q\nsources: {{a: {{format: kafka, schema: n INT, options: {{{options}}}}}}}\n{rest}")
}

#[test]
fn lag_shows_in_the_progress_and_counts_for_scaling_while_the_query_runs() {
    let (kafka, server) = (Kafka::shared(), Server::start(&[]));
    let api = &server.api;
    kafka.create("served", 1);
    kafka.send("served", 0, &numbers(0..10));
    assert_eq!(api.metric("wasmill_backlog_rows"), Some(0.0));
    let options = "subscribe: served, startingOffsets: earliest, maxOffsetsPerTrigger: 3";
    api.deploy(&reading(&kafka, options, "sink: {format: memory}\ntrigger: {processingTime: 3650 days}"));
    let query = api.await_query("q", |query| query["lastProgress"].is_object());
    let source = &query["lastProgress"]["sources"][0];
    assert_eq!(
        (&source["backlog"]["rows"], &source["latestOffset"]),
        (&json!(7), &json!({"served": {"0": 10}}))
    );
    assert_eq!(api.metric("wasmill_backlog_rows"), Some(7.0));
    api.post("queries/q/stop", "");
    assert_eq!(api.metric("wasmill_query_backlog_rows{query=\"q\"}"), Some(7.0));
    assert_eq!(api.metric("wasmill_backlog_rows"), Some(0.0));

    let real_time = reading(&kafka, options, "sink: {format: memory}\ntrigger: {realTime: 50 ms}");
    api.call("PUT", "queries/q", real_time).expect(200);
    api.post("queries/q/start", "");
    let query =
        api.await_query("q", |query| query["lastProgress"]["sources"][0]["endOffset"]["served"]["0"] == 10);
    assert_eq!(query["lastProgress"]["sources"][0]["backlog"]["rows"], 0);
    assert!(query["lastProgress"]["latencyMs"]["p99"].as_f64().unwrap() > 0.0);
    assert_eq!(column(&api.sql("sql", "SELECT n FROM q"), "n"), Value::from_iter(0..10));
}

#[test]
fn a_preview_from_latest_shows_each_partitions_recent_rows() {
    let (kafka, server) = (Kafka::shared(), Server::start(&[]));
    kafka.create("previewed", 3);
    kafka.send("previewed", 0, &numbers(0..200));
    kafka.send("previewed", 1, &numbers(200..203));
    let query = reading(&kafka, "subscribe: previewed", "sink: {format: noop}");
    let preview = server.api.post("preview", json!({"query": query}).to_string());
    assert_eq!(column(&preview["sinks"][0]["rows"], "n"), Value::from_iter(150..203));
}
