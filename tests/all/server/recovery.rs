//! Exact output across kills and upgrades.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::harness::{Server, column, reading, rebuilt, wasmill};

const KEYS: u64 = 7;

/// Copies its rows to one sink, and keeps a total for each key in a function's state.
fn ledger() -> String {
    let rest = "modules: {r: reference}\n\
        steps: [{name: totals, transformWithState: {function: r.running_total, key: [key], outputMode: append}}]\n\
        sinks:\n  rows: {from: input, format: json, options: {path: rows}}\n  sums: {from: totals, format: json, options: {path: sums}}";
    reading("ledger", "key STRING, amount BIGINT", rest)
        .replace("stream:", "maxOffsetsPerTrigger: 25, stream:")
}

fn entries(amounts: std::ops::Range<u64>) -> String {
    amounts
        .map(|amount| format!("{}\n", json!({"key": format!("k{}", amount % KEYS), "amount": amount})))
        .collect()
}

/// The amounts below `count` have each been written once, and added once.
fn assert_exact(server: &Server, count: u64) {
    let mut amounts: Vec<u64> =
        server.output("rows").iter().map(|row| row["amount"].as_u64().unwrap()).collect();
    amounts.sort_unstable();
    assert_eq!(amounts, Vec::from_iter(0..count));
    let expected: Value = (0..KEYS).map(|key| (key..count).step_by(KEYS as usize).sum::<u64>()).collect();
    let state = server.api.sql("queries/ledger/state", "SELECT total FROM totals_total ORDER BY key");
    assert_eq!(column(&state, "total"), expected);
    let sums = server.output("sums");
    let highest = |key| {
        sums.iter()
            .filter(|row| row["key"] == format!("k{key}"))
            .filter_map(|row| row["total"].as_u64())
            .max()
    };
    assert_eq!((0..KEYS).map(highest).collect::<Value>(), expected);
}

#[test]
fn a_server_that_is_killed_again_and_again_resumes_exactly() {
    let mut server = Server::start(&[]);
    server.api.upload("reference", "reference-rust");
    server.api.deploy(&ledger());
    let mut random = StdRng::seed_from_u64(7);
    for round in 0..8 {
        let append = |server: &Server| {
            let keyed = server.api.with("idempotency-key", &round.to_string());
            keyed.post("streams/ledger", entries(round * 100..round * 100 + 100))["duplicate"].clone()
        };
        assert_eq!(append(&server), false);
        server.api.await_state("ledger", "running");
        std::thread::sleep(Duration::from_millis(random.random_range(0..80)));
        server.restart();
        assert_eq!(append(&server), true);
    }
    server.api.feed("ledger", json!({"key": format!("k{}", 800 % KEYS), "amount": 800}));
    assert_exact(&server, 801);
}

#[test]
fn upgrades_under_load_lose_and_repeat_no_row() {
    let server = Server::start(&[]);
    let api = &server.api;
    api.upload("reference", "reference-rust");
    api.deploy(&ledger());
    api.call("PUT", "modules/reference", rebuilt("reference-rust", 2)).expect(201);
    let done = AtomicBool::new(false);
    let count = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut count = 0;
            while !done.load(SeqCst) && count < 100_000 {
                api.post("streams/ledger", entries(count..count + 10));
                count += 10;
                std::thread::sleep(Duration::from_millis(10));
            }
            count
        });
        for (revision, version) in (2..).zip([2, 1, 2, 1]) {
            let text = ledger()
                .replace("r: reference", &format!("r: reference@{version}"))
                .replace(": 25", ": 100000");
            assert_eq!(api.call("PUT", "queries/ledger", text).expect(200)["revision"], revision);
            api.await_query("ledger", |query| {
                query["state"] == "running" && query["lastProgress"]["runId"] == query["runId"]
            });
        }
        done.store(true, SeqCst);
        load.join().unwrap()
    });
    api.await_offset("ledger", count);
    assert_exact(&server, count);
}

#[test]
fn a_restart_keeps_each_querys_state_and_history() {
    let mut server = Server::start(&[]);
    for (name, trigger) in [("done", "availableNow"), ("live", "null"), ("paused", "null")] {
        server.api.deploy(&reading(name, "n INT", &format!("sink: {{format: noop}}\ntrigger: {trigger}")));
    }
    server.api.await_state("done", "finished");
    server.api.feed("live", json!({"n": 1}));
    server.api.feed("live", json!({"n": 2}));
    server.api.post("queries/paused/stop", "");

    let rival =
        wasmill().args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(server.path("")).output().unwrap();
    assert!(
        rival.status.code() == Some(2) && String::from_utf8_lossy(&rival.stderr).contains("another server")
    );

    assert!(server.terminate().success());
    server.restart();
    assert_eq!(server.api.await_state("live", "running")["lastProgress"]["batchId"], 1);
    assert_eq!(column(&server.api.get("queries"), "state"), json!(["finished", "running", "stopped"]));
    server.api.feed("live", json!({"n": 3}));
    assert_eq!(column(&server.api.get("queries/live/progress"), "batchId"), json!([0, 1, 2]));
    assert_eq!(column(&server.api.get("queries/live/progress?limit=1"), "batchId"), json!([2]));
}
