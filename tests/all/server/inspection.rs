//! Looking into queries: SQL, previews, logs, output, events and metrics.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::harness::{Server, column, reading};

#[test]
fn sql_reads_state_and_memory_tables_and_changes_nothing() {
    let server = Server::start(&["--sql-timeout", "1 hour"]);
    let api = &server.api;
    let rest = "steps: [{name: counts, sql: 'SELECT k, count(*) AS n FROM input GROUP BY k'}]\nsink: {format: memory, outputMode: complete}";
    api.deploy(&reading("q", "k STRING", rest));
    assert_eq!(api.get("queries/q/state"), json!([]));
    api.feed("q", json!([{"k": "a"}, {"k": "a"}]));
    api.feed("q", json!([{"k": "b"}, {"k": null}]));

    assert_eq!(column(&api.get("tables"), "name"), json!(["q"]));
    assert_eq!(
        api.sql("sql", "SELECT * FROM q ORDER BY k"),
        json!([{"k": null, "n": 1}, {"k": "a", "n": 2}, {"k": "b", "n": 1}])
    );
    let cut = api.post("sql", r#"{"sql": "SELECT n FROM q", "limit": 2}"#);
    assert_eq!((cut["rows"].as_array().unwrap().len(), &cut["truncated"]), (2, &json!(true)));
    assert_eq!(cut["columns"], json!([{"name": "n", "type": "BIGINT"}]));

    assert_eq!(column(&api.get("queries/q/state"), "name"), json!(["counts_aggregate"]));
    assert_eq!(column(&api.post("queries/q/state", r#"{"batch": 0}"#)["rows"], "k"), json!(["a"]));
    assert_eq!(
        api.sql("queries/q/state", "SELECT count(*) AS keys FROM counts_aggregate"),
        json!([{"keys": 3}])
    );

    let target = server.path("files/copy.csv");
    let copy = format!("COPY q TO '{}'", target.display());
    for sql in [
        &*copy,
        "CREATE TABLE t AS SELECT 1",
        "DROP TABLE q",
        "SET a = 1",
        "INSERT INTO q VALUES ('z', 1)",
        "SELECT 1; SELECT 2",
    ] {
        for path in ["sql", "queries/q/state"] {
            api.call("POST", path, json!({"sql": sql}).to_string()).refused(400, "invalid_request", "");
        }
    }
    assert!(!target.exists());
    api.call("POST", "sql", r#"{"sql": "SELECT 1 / (n - n) FROM q"}"#).refused(422, "bad_data", "");
    api.call("POST", "sql", r#"{"sql": "SELECT 1", "limt": 1}"#).refused(
        400,
        "invalid_request",
        "did you mean `limit`",
    );
}

#[test]
fn a_preview_touches_no_sink_or_checkpoint() {
    let server = Server::start(&[]);
    let api = &server.api;
    api.upload("probe", "probe");
    let rest = "modules: {p: probe}\nsteps: [{map: {function: p.hundredth}}]\ncheckpointLocation: kept\n\
                sink: {format: json, options: {path: out}}\ndeadLetters: {format: json, options: {path: bad}}";
    let query = reading("q", "x BIGINT", rest);
    let preview =
        api.post("preview", json!({"query": query, "samples": {"input": [{"x": 4}, {"x": 0}]}}).to_string());
    assert_eq!(preview["sinks"][0]["rows"], json!([{"value": 25}]));
    assert_eq!(column(&preview["deadLetters"]["rows"], "row"), json!([r#"{"x":0}"#]));

    let sampled = || api.post("preview", json!({"query": query}).to_string())["sinks"][0]["rows"].take();
    assert_eq!((sampled(), api.get("streams")), (json!([]), json!([])));
    api.post("streams/q", r#"{"x": 50}"#);
    assert_eq!(sampled(), json!([{"value": 2}]));
    assert_eq!(std::fs::read_dir(server.path("files")).unwrap().count(), 0);
    assert!(!server.path("checkpoints").exists());
}

#[test]
fn a_preview_that_does_not_end_is_cut_off() {
    let server = Server::start(&["--sql-timeout", "1 second", "--function-timeout", "1 hour"]);
    server.api.upload("probe", "probe");
    let query = reading(
        "q",
        "value STRING",
        "modules: {p: probe}\nsteps: [{map: {function: p.misbehave}}]\nsink: {format: noop}",
    );
    let request = json!({"query": query, "samples": {"input": [{"value": "loop"}]}});
    server.api.call("POST", "preview", request.to_string()).refused(422, "timed_out", "--sql-timeout");
}

#[test]
fn logs_output_events_and_metrics_follow_a_query() {
    let server = Server::start(&[]);
    let api = &server.api;
    api.upload("probe", "probe");
    let events = BufReader::new(api.open("GET", "events?query=q", b"").unwrap().into_body().into_reader());
    let mut events = events
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.unwrap().strip_prefix("data: ")?).ok());
    let mut next = |kind: &str| {
        let event = events.find(|event| event["event"] != "idle" || kind == "idle").unwrap();
        assert_eq!((&event["event"], &event["name"]), (&json!(kind), &json!("q")));
        event
    };
    api.deploy(&reading("other", "n INT", "sink: {format: noop}"));
    api.deploy(&reading(
        "q",
        "value STRING",
        "modules: {p: probe}\nsteps: [{map: {function: p.misbehave}}]\nsink: {format: noop}",
    ));
    let started = next("started");
    next("idle");
    let query = api.feed("q", json!([{"value": "<b>"}, {"value": "log"}]));
    assert_eq!((&started["id"], &started["runId"]), (&query["id"], &query["runId"]));
    assert_eq!(next("progress")["progress"], query["lastProgress"]);

    assert_eq!(api.get("queries/q/output")[0]["rows"], json!([{"value": "<b>"}, {"value": "log"}]));
    let logs = api.get("queries/q/logs");
    let warning = logs.as_array().unwrap().iter().find(|entry| entry["message"] == "a warning").unwrap();
    assert_eq!((&warning["level"], &warning["source"]), (&json!("warn"), &json!("p.misbehave")));
    let metrics = api.call("GET", "/metrics", "").text;
    for line in [
        "wasmill_query_input_rows_total{query=\"q\"} 2",
        "wasmill_query_state{query=\"q\",state=\"running\"} 1",
        "wasmill_query_backlog_rows{query=\"q\"} 0",
        "wasmill_stream_rows_total{stream=\"q\"} 2",
    ] {
        assert!(metrics.lines().any(|known| known == line), "{line} is not in {metrics}");
    }

    api.post("streams/q", r#"{"value": "panic"}"#);
    assert!(next("terminated")["exception"].as_str().unwrap().contains("the guest's own words"));
    assert_eq!(api.get("queries/q")["state"], "failed");
    let later = api.get(&format!("queries/q/logs?after={}", warning["id"]));
    assert_eq!(later.as_array().unwrap().last().unwrap()["level"], "error");
}
