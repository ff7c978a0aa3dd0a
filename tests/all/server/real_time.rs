//! Real-time queries on a server.

use std::{
    io::Write,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};

use super::{
    harness::{Server, column, reading},
    receiver::Receiver,
};
use crate::support::eventually;

fn posting_to(receiver: &Receiver) -> String {
    format!("sink: {{format: http, options: {{url: '{}', maxRetries: 1000}}}}", receiver.origin)
}

#[test]
fn an_http_sink_sends_rows_before_the_commit() {
    let receiver = Receiver::start(200);
    let server = Server::start(&["--allow-http", &receiver.origin]);
    let api = &server.api;
    api.deploy(&reading("q", "n INT", &format!("{}\ntrigger: {{realTime: 1 hour}}", posting_to(&receiver))));
    for n in 1..=2 {
        api.post("streams/q", json!({"n": n}).to_string());
        assert_eq!(receiver.await_deliveries(n)[n - 1].body, json!([{"n": n}]).to_string());
    }
}

#[test]
fn the_progress_and_the_metrics_have_latency_percentiles() {
    let server = Server::start(&[]);
    let api = &server.api;
    api.deploy(&reading("q", "n INT", "sink: {format: noop}\ntrigger: {realTime: 20 ms}"));
    let last = &api.feed("q", json!([{"n": 1}, {"n": 2}]))["lastProgress"];
    assert_eq!((&last["numInputRows"], &last["sources"][0]["backlog"]["rows"]), (&json!(2), &json!(0)));
    let latency = ["p50", "p90", "p99", "max"].map(|name| last["latencyMs"][name].as_f64().unwrap());
    assert!(latency[0] > 0.0 && latency.is_sorted(), "{latency:?}");
    assert!(api.metric("wasmill_query_latency_p99_seconds{query=\"q\"}").unwrap() > 0.0);
}

#[test]
fn a_sink_that_takes_nothing_holds_up_the_sender_and_shows_as_a_stall() {
    const LINES: usize = 1024;
    const LINE_BYTES: usize = 128 << 10;
    let (receiver, socket) = (Receiver::start(503), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Server::start(&["--allow-http", &receiver.origin, "--stall-after", "1 second"]);
    server.api.deploy(&format!(
        "name: q
sources: {{lines: {{format: socket, options: {{host: 127.0.0.1, port: {}}}}}}}
steps: [{{sql: 'SELECT CAST(left(value, 4) AS INT) AS n FROM lines'}}]
trigger: {{realTime: 1 hour}}
{}",
        socket.local_addr().unwrap().port(),
        posting_to(&receiver)
    ));
    let (mut connection, sent) = (socket.accept().unwrap().0, Arc::new(AtomicUsize::new(0)));
    let counter = sent.clone();
    let sender = std::thread::spawn(move || {
        for n in 0..LINES {
            connection.write_all(format!("{n:04}{}\n", "x".repeat(LINE_BYTES)).as_bytes()).unwrap();
            counter.fetch_add(1, SeqCst);
        }
        connection
    });

    receiver.await_deliveries(4);
    server.api.await_query("q", |query| query["stalled"] == true);
    // The step in hand and the source's queue hold 8 MiB each, and the kernel's buffers the rest.
    assert!(sent.load(SeqCst) * LINE_BYTES < 64 << 20, "{sent:?} lines were taken");

    receiver.answer(200, "");
    let delivered = eventually("every row", || {
        let taken = receiver.deliveries().into_iter().filter(|delivery| delivery.status == 200);
        let rows = taken.flat_map(|delivery| serde_json::from_str::<Vec<Value>>(&delivery.body).unwrap());
        Some(rows.collect::<Vec<_>>()).filter(|rows| rows.len() >= LINES)
    });
    assert_eq!(column(&delivered.into(), "n"), Value::from_iter(0..LINES));
    server.api.await_query("q", |query| query["stalled"] == false);
    sender.join().unwrap();
}

#[test]
fn a_preview_of_a_stream_from_latest_shows_its_recent_rows() {
    let server = Server::start(&[]);
    server.api.post("streams/s", Value::from_iter((0..150).map(|n| json!({"n": n}))).to_string());
    let query = "sources: {s: {format: http, schema: n INT, options: {startingOffsets: latest}}}\nsink: {format: noop}";
    let preview = server.api.post("preview", json!({"query": query}).to_string());
    assert_eq!(column(&preview["sinks"][0]["rows"], "n"), Value::from_iter(50..150));
}
