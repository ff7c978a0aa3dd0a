//! Named streams and the `http` source.

use serde_json::json;

use super::harness::{Server, column, reading};

fn with_options(options: &str) -> String {
    reading("s", "n INT", "sink: {format: memory}\ndeadLetters: {format: noop}")
        .replace("stream:", &format!("{options}, stream:"))
}

#[test]
fn acknowledged_rows_outlive_a_kill_and_a_retry_adds_none() {
    let mut server = Server::start(&[]);
    let first = server.api.with("idempotency-key", "k").post("streams/s", "{\"n\": 1}\n{\"n\": 2}\n");
    assert_eq!(first, json!({"rows": 2, "startOffset": 0, "endOffset": 2, "duplicate": false}));
    server.api.call("POST", "streams/s", "{\"n\": 3}\n{\"n\":").refused(400, "invalid_request", "line 2");
    server.restart();

    let (api, keyed) = (&server.api, server.api.with("idempotency-key", "k"));
    assert_eq!(
        keyed.post("streams/s", "{\"n\": 1}\n{\"n\": 2}\n"),
        json!({"rows": 2, "startOffset": 0, "endOffset": 2, "duplicate": true})
    );
    keyed.call("POST", "streams/s", "{\"n\": 9}").refused(409, "conflict", "other rows");
    api.post("streams/s", r#"[{"n": "three"}, {"n": 4}]"#);
    assert_eq!(
        api.get("streams/s/rows?from=1&limit=2"),
        json!({"startOffset": 1, "endOffset": 3, "rows": [{"n": 2}, {"n": "three"}]})
    );

    api.deploy(&with_options("maxOffsetsPerTrigger: 3, mode: DROPMALFORMED"));
    api.await_offset("s", 4);
    assert_eq!(column(&api.get("queries/s/progress"), "numInputRows").as_array().unwrap().len(), 2);
    assert_eq!(column(&api.sql("sql", "SELECT n FROM s"), "n"), json!([1, 2, 4]));
    assert_eq!(column(&api.get("queries/s/dead-letters")["rows"], "origin"), json!(["stream s, offset 2"]));
    assert_eq!(api.call("DELETE", "streams/s", "").refused(409, "in_use", "`s`")["queries"], json!(["s"]));
}

#[test]
fn rows_that_pass_retention_unread_are_not_skipped_in_silence() {
    let server = Server::start(&[]);
    let api = &server.api;
    assert_eq!(api.call("PUT", "streams/s", r#"{"retentionBytes": 20}"#).expect(200)["retentionBytes"], 20);
    api.deploy(&with_options("failOnDataLoss: true"));
    api.feed("s", json!({"n": 0}));
    api.post("queries/s/stop", "");
    for n in 1..=4 {
        api.post("streams/s", json!({"n": n}).to_string());
    }
    assert_eq!(api.get("streams/s")["startOffset"], 3);
    api.post("queries/s/start", "");
    assert!(api.await_state("s", "failed")["error"].as_str().unwrap().contains("rows 1 to 2 of stream `s`"));

    api.call("PUT", "queries/s", with_options("failOnDataLoss: false")).expect(200);
    api.await_offset("s", 5);
    assert_eq!(column(&api.sql("sql", "SELECT n FROM s"), "n"), json!([0, 3, 4]));
}

#[test]
fn a_checkpoint_does_not_mistake_a_new_stream_for_its_own() {
    let server = Server::start(&[]);
    let (api, query) = (&server.api, with_options("failOnDataLoss: true"));
    api.deploy(&query);
    api.feed("s", json!({"n": 0}));
    api.call("DELETE", "queries/s", "").expect(200);
    api.call("DELETE", "streams/s", "").expect(204);
    api.post("streams/s", "{} {} {}");
    api.deploy(&query);
    assert!(api.await_state("s", "failed")["error"].as_str().unwrap().contains("failOnDataLoss"));
}

#[test]
fn latest_is_settled_once_at_the_first_start() {
    let server = Server::start(&[]);
    let api = &server.api;
    api.post("streams/s", r#"{"n": 1}"#);
    api.deploy(&with_options("startingOffsets: latest"));
    api.await_offset("s", 1);
    api.post("queries/s/stop", "");
    api.post("streams/s", r#"{"n": 2}"#);
    api.post("queries/s/start", "");
    api.await_offset("s", 2);
    assert_eq!(api.sql("sql", "SELECT n FROM s"), json!([{"n": 2}]));
}
