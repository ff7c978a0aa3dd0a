//! The `http` sink, listeners, and supervision after a passing fault.

use serde_json::{Value, json};

use super::{
    harness::{Server, reading},
    receiver::Receiver,
};

fn posting_to(receiver: &Receiver, options: &str) -> String {
    reading(
        "q",
        "n INT",
        &format!("sink: {{format: http, options: {{url: '{}/hook', {options}}}}}", receiver.origin),
    )
}

#[test]
fn the_sink_retries_with_the_same_key_and_sends_rows_in_order() {
    let receiver = Receiver::start(503);
    let server = Server::start(&["--allow-http", &receiver.origin]);
    server.api.deploy(&posting_to(&receiver, "maxRowsPerRequest: 2, maxRetries: 100, header.X-Team: data"));
    server.api.post("streams/q", r#"[{"n": 1}, {"n": 2}, {"n": 3}]"#);
    receiver.await_deliveries(1);
    receiver.answer(200, "");
    assert_eq!(server.api.await_offset("q", 3)["restarts"], 0);

    let deliveries = receiver.deliveries();
    let [refused, .., retried, last] = &deliveries[..] else { panic!("{deliveries:?}") };
    assert_eq!((&*retried.body, retried.status, &*last.body), (r#"[{"n":1},{"n":2}]"#, 200, r#"[{"n":3}]"#));
    assert_eq!(refused.headers["idempotency-key"], retried.headers["idempotency-key"]);
    assert_ne!(last.headers["idempotency-key"], retried.headers["idempotency-key"]);
    assert_eq!((&*last.headers["x-team"], &*last.headers["content-type"]), ("data", "application/json"));
}

#[test]
fn an_outage_restarts_the_query_and_a_refusal_fails_it() {
    let receiver = Receiver::start(503);
    let server = Server::start(&["--allow-http", &receiver.origin]);
    let api = &server.api;
    api.deploy(&posting_to(&receiver, "maxRetries: 0, body: lines"));
    api.post("streams/q", r#"[{"n": 1}, {"n": 2}]"#);
    let waiting = api.await_query("q", |query| query["retryAt"].is_string());
    assert_eq!((&waiting["state"], &waiting["errorCode"]), (&json!("restarting"), &json!("unavailable")));
    receiver.answer(200, "");
    api.await_offset("q", 2);
    assert_eq!(api.await_state("q", "running")["error"], json!(null));
    let deliveries = receiver.deliveries();
    let (first, last) = (&deliveries[0], deliveries.last().unwrap());
    assert_eq!(
        (&*last.body, &last.headers["idempotency-key"]),
        ("{\"n\":1}\n{\"n\":2}\n", &first.headers["idempotency-key"])
    );

    receiver.answer(400, "");
    api.post("streams/q", r#"{"n": 3}"#);
    assert!(api.await_state("q", "failed")["error"].as_str().unwrap().contains("answered 400"));
}

#[test]
fn nothing_is_sent_to_an_origin_that_was_not_granted() {
    let (granted, other) = (Receiver::start(200), Receiver::start(200));
    let server = Server::start(&["--allow-http", &granted.origin]);
    let api = &server.api;
    api.call("POST", "queries", posting_to(&other, "")).refused(400, "invalid_request", "--allow-http");
    api.call("PUT", "listeners/l", json!({"url": other.origin}).to_string()).refused(
        400,
        "invalid_request",
        "--allow-http",
    );

    granted.answer(307, &format!("location: {}/hook\r\n", other.origin));
    api.deploy(&posting_to(&granted, "body: object"));
    api.post("streams/q", r#"{"n": 1}"#);
    assert!(api.await_state("q", "failed")["error"].as_str().unwrap().contains("answered 307"));
    assert_eq!((&*granted.deliveries()[0].body, other.deliveries().len()), (r#"{"n":1}"#, 0));
}

#[test]
fn a_listener_gets_the_events_that_it_asked_for_also_after_a_restart() {
    let receiver = Receiver::start(200);
    let mut server = Server::start(&["--allow-http", &receiver.origin]);
    let settings =
        json!({"url": receiver.origin, "events": ["started", "progress", "terminated"], "query": "q"});
    server.api.call("PUT", "listeners/l", settings.to_string()).expect(200);
    server.restart();
    for name in ["other", "q"] {
        server.api.deploy(&reading(name, "n INT", "sink: {format: noop}"));
        server.api.feed(name, json!({"n": 1}));
        server.api.post(&format!("queries/{name}/stop"), "");
    }
    let describe = |body: &str| {
        let event: Value = serde_json::from_str(body).unwrap();
        json!([event["name"], event["event"]])
    };
    let events: Value =
        receiver.await_deliveries(3).iter().map(|delivery| describe(&delivery.body)).collect();
    assert_eq!(events, json!([["q", "started"], ["q", "progress"], ["q", "terminated"]]));
    server.api.call("DELETE", "listeners/l", "").expect(204);
    assert_eq!(server.api.get("listeners"), json!([]));
}
