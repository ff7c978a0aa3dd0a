//! Modules and queries, from upload to deletion.

use std::fs;

use serde_json::json;

use super::harness::{Server, column, reading, rebuilt};
use crate::support::{eventually, guest};

const TOTALS: &str = "steps: [{name: totals, sql: 'SELECT k, sum(n) AS total FROM input GROUP BY k'}]\n\
                      sink: {format: memory, outputMode: complete}";

#[test]
fn module_versions_never_change_and_cannot_be_deleted_while_used() {
    let server = Server::start(&[]);
    let api = &server.api;
    let first = api.upload("m", "probe");
    assert_eq!((&first["version"], first["sha256"].as_str().unwrap().len()), (&json!(1), 64));
    assert!(column(&first["functions"], "name").as_array().unwrap().contains(&json!("divide")));
    assert_eq!(api.call("PUT", "modules/m", fs::read(guest("probe")).unwrap()).expect(200), first);
    api.call("PUT", "modules/m", "not a component").refused(400, "invalid_request", "");
    api.call("PUT", "modules/a%2Fb", "").refused(400, "invalid_request", "cannot name a module");

    let uses = |module| {
        format!(
            "modules: {{m: {module}}}\nsteps: [{{sql: SELECT m.divide(x) AS y FROM input}}]\nsink: {{format: noop}}"
        )
    };
    api.deploy(&reading("q", "x BIGINT", &uses("m")));
    assert_eq!(api.call("PUT", "modules/m", rebuilt("probe", 2)).expect(201)["version"], 2);
    assert_eq!(api.get("queries/q")["modules"], json!({"m": "m@1"}));
    assert_eq!(column(&api.get("modules/m")["versions"], "usedBy"), json!([["q"], []]));
    for path in ["modules/m", "modules/m/versions/1"] {
        assert_eq!(api.call("DELETE", path, "").refused(409, "in_use", "`q`")["queries"], json!(["q"]));
    }
    api.call("POST", "queries", reading("r", "x BIGINT", &uses("m@7"))).refused(
        400,
        "invalid_request",
        "are 1, 2",
    );

    // The same text again takes up the newest version, and so frees the old one.
    let upgraded = api.call("PUT", "queries/q", reading("q", "x BIGINT", &uses("m"))).expect(200);
    assert_eq!((&upgraded["modules"]["m"], &upgraded["revision"]), (&json!("m@2"), &json!(2)));
    api.call("DELETE", "modules/m/versions/1", "").expect(204);
    api.call("DELETE", "queries/q", "").expect(200);
    api.call("DELETE", "modules/m", "").expect(204);
    api.call("GET", "modules/m", "").refused(404, "not_found", "`m`");
    assert_eq!((api.get("modules"), fs::read_dir(server.path("modules")).unwrap().count()), (json!([]), 0));
    assert_eq!(api.upload("m", "probe")["version"], 3);
}

#[test]
fn an_invalid_query_is_refused_at_its_line_and_leaves_nothing() {
    let server = Server::start(&[]);
    let api = &server.api;
    let broken = reading(
        "q",
        "n INT",
        "steps:\n  - sql: |\n      SELECT n,\n        nope FROM input\nsink: {format: json, options: {path: out}}",
    );
    let problem = api.call("POST", "queries", &broken).refused(400, "invalid_request", "nope");
    assert_eq!((&problem["field"], &problem["line"]), (&json!("steps[0].sql"), &json!(7)));
    let verdict = api.post("validate", &broken);
    assert_eq!((&verdict["valid"], &verdict["errors"][0]["line"]), (&json!(false), &json!(7)));
    api.call("POST", "queries", broken.replace("name: q\n", "")).refused(
        400,
        "invalid_request",
        "needs a name",
    );
    api.call("POST", "queries", broken.replace("name: q", "name: ../q")).refused(
        400,
        "invalid_request",
        "cannot name",
    );

    let valid = broken.replace("nope", "n + ${var:step} AS m");
    let verdict = api.post("validate?var=step=1", &valid);
    assert_eq!(
        verdict["plan"]["sinks"][0]["columns"],
        json!([{"name": "n", "type": "INT"}, {"name": "m", "type": "INT"}])
    );
    assert_eq!((api.get("queries"), api.get("streams")), (json!([]), json!([])));
    assert!(!server.path("checkpoints").exists() && !server.path("files/out").exists());

    assert_eq!(api.call("POST", "queries?var=step=1", &valid).expect(201)["vars"], json!({"step": "1"}));
    api.call("POST", "queries?var=step=1", &valid).refused(409, "already_exists", "PUT");
    api.call("GET", "queries/qq", "").refused(404, "not_found", "`qq`");
}

#[test]
fn stop_start_and_delete_keep_the_checkpoint_until_it_is_purged() {
    let server = Server::start(&[]);
    let (api, query) = (&server.api, reading("q", "k STRING, n INT", TOTALS));
    let total = || api.sql("sql", "SELECT total FROM q")[0]["total"].clone();
    api.deploy(&query);
    let id = api.feed("q", json!({"k": "a", "n": 1}))["id"].clone();
    assert_eq!(api.post("queries/q/stop", "")["state"], "stopped");
    api.post("streams/q", r#"{"k": "a", "n": 2}"#);
    api.post("queries/q/start", "");
    assert_eq!((&api.await_offset("q", 2)["id"], total()), (&id, json!(3)));

    assert!(api.call("DELETE", "queries/q", "").expect(200)["message"].as_str().unwrap().contains("is kept"));
    api.call("POST", "queries", query.replace("sum(n)", "max(k)")).refused(409, "incompatible", "totals");
    api.deploy(&query);
    assert_eq!((&api.feed("q", json!({"k": "a", "n": 4}))["id"], total()), (&id, json!(7)));

    api.call("DELETE", "queries/q", "").expect(200);
    assert_eq!(api.call("DELETE", "queries/q?purge=true", "").expect(200)["purged"], true);
    assert!(!server.path("checkpoints/q").exists());
    api.call("DELETE", "queries/q?purge=true", "").refused(404, "not_found", "`q`");
}

#[test]
fn a_checkpoint_of_ones_own_is_not_shared_and_only_its_files_are_purged() {
    let server = Server::start(&[]);
    let query = |name| reading(name, "n INT", "sink: {format: noop}\ncheckpointLocation: mine");
    server.api.deploy(&query("a"));
    server.api.feed("a", json!({"n": 1}));
    server.api.call("POST", "queries", query("b")).refused(409, "in_use", "`a`");
    server.api.call("PUT", "queries/a", query("a").replace("mine", "other")).refused(
        409,
        "incompatible",
        "moves",
    );
    fs::write(server.path("files/mine/notes.txt"), "not the checkpoint's").unwrap();
    server.api.call("DELETE", "queries/a?purge=true", "").expect(200);
    assert_eq!(fs::read_dir(server.path("files/mine")).unwrap().count(), 1);
}

#[test]
fn an_incompatible_upgrade_is_refused_while_the_old_version_runs_on() {
    let server = Server::start(&[]);
    let (api, query) = (&server.api, reading("q", "k STRING, n INT", TOTALS));
    api.deploy(&query);
    let run = api.feed("q", json!({"k": "a", "n": 1}))["runId"].clone();
    let regrouped = query.replace("SELECT k,", "SELECT n,").replace("BY k", "BY n");
    let verdict = api.post("validate?upgrade=q", &regrouped);
    let problem = api.call("PUT", "queries/q", &regrouped).refused(409, "incompatible", "totals");
    assert_eq!(
        (&verdict["valid"], &verdict["compatibility"]["conflicts"]),
        (&json!(false), &problem["conflicts"])
    );
    api.call("PUT", "queries/q", query.replace("sum(n)", "sum(x)")).refused(400, "invalid_request", "`x`");
    api.call("PUT", "queries/q", query.replace("name: q", "name: r")).refused(400, "invalid_request", "`r`");
    api.call("PUT", "queries/q", &query).expect(200);
    let after = api.feed("q", json!({"k": "a", "n": 2}));
    assert_eq!((&after["runId"], &after["revision"]), (&run, &json!(1)));
}

#[test]
fn a_rewind_or_a_reset_replays_into_the_sink_under_new_batch_ids() {
    let server = Server::start(&[]);
    let query = |factor| {
        reading(
            "q",
            "n INT",
            &format!(
                "steps: [{{sql: SELECT n * {factor} AS n FROM input}}]\nsink: {{format: json, options: {{path: out}}}}"
            ),
        )
    };
    let written = |count| {
        let rows = eventually("the replay", || Some(server.output("out")).filter(|rows| rows.len() >= count));
        let mut numbers: Vec<i64> = rows.iter().map(|row| row["n"].as_i64().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    };
    let api = &server.api;
    api.deploy(&query(1));
    for n in 1..=3 {
        api.feed("q", json!({"n": n}));
    }
    assert_eq!(column(&api.get("queries/q/batches"), "batchId"), json!([0, 1, 2]));
    api.call("POST", "queries/q/rewind", r#"{"batchId": 9}"#).refused(400, "invalid_request", "from 0 to 2");
    api.await_state("q", "running");

    api.call("PUT", "queries/q", query(10)).expect(200);
    api.post("queries/q/rewind", r#"{"batchId": 0}"#);
    assert_eq!(written(5), [1, 2, 3, 20, 30]);

    api.post("queries/q/stop", "");
    assert_eq!(api.post("queries/q/reset", "")["state"], "stopped");
    api.post("queries/q/start", "");
    assert_eq!(written(8), [1, 2, 3, 10, 20, 20, 30, 30]);
}

#[test]
fn a_panic_fails_its_query_until_an_upgrade_reruns_the_batch() {
    let mut server = Server::start(&[]);
    server.api.upload("probe", "probe");
    let query = reading(
        "q",
        "x BIGINT",
        "modules: {p: probe}\nsteps: [{map: {function: p.hundredth}}]\nsink: {format: memory}",
    );
    server.api.deploy(&query);
    server.api.post("streams/q", r#"[{"x": 1}, {"x": 2}, {"x": 0}, {"x": 4}]"#);
    let failed = server.api.await_state("q", "failed");
    let error = failed["error"].as_str().unwrap();
    assert!(
        failed["errorCode"] == "guest_failed"
            && error.contains("p.hundredth")
            && error.contains("divide by zero"),
        "{error}"
    );

    server.restart();
    let api = &server.api;
    assert_eq!(
        (&api.get("queries/q")["state"], &api.get("queries/q")["error"]),
        (&json!("failed"), &failed["error"])
    );
    api.call("PUT", "queries/q", query + "deadLetters: {format: noop}").expect(200);
    assert_eq!(api.await_offset("q", 4)["error"], json!(null));
    assert_eq!(column(&api.sql("sql", "SELECT * FROM q"), "value"), json!([100, 50, 25]));
    let letters = api.get("queries/q/dead-letters");
    assert_eq!(
        (column(&letters["rows"], "row"), column(&letters["rows"], "reason")),
        (json!([r#"{"x":0}"#]), json!(["function"]))
    );
}

#[test]
fn a_looping_function_stalls_only_its_own_query() {
    let server = Server::start(&["--function-timeout", "1 hour", "--stall-after", "1 second"]);
    let api = &server.api;
    api.upload("probe", "probe");
    for name in ["stuck", "fine"] {
        api.deploy(&reading(
            name,
            "value STRING",
            "modules: {p: probe}\nsteps: [{map: {function: p.misbehave}}]\nsink: {format: noop}",
        ));
    }
    api.feed("stuck", json!({"value": "hello"}));
    api.post("streams/stuck", r#"{"value": "loop"}"#);
    api.await_query("stuck", |query| query["stalled"] == true);
    assert_eq!(api.feed("fine", json!({"value": "hello"}))["state"], "running");
    assert!(api.call("GET", "/metrics", "").text.contains("wasmill_query_stalled{query=\"stuck\"} 1"));
    let stopped = api.post("queries/stuck/stop", "");
    assert_eq!((&stopped["state"], &stopped["stalled"]), (&json!("stopped"), &json!(false)));
}
