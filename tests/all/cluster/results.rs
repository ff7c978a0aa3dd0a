//! What runs where, and that the answers do not depend on it.

use serde_json::{Value, json};

use super::processes::{TOKEN, Worker, addresses, progress, run};
use crate::{
    server::harness::{Server, column, reading},
    support::{Scenario, eventually},
};

fn events(rest: &str) -> Scenario {
    let mut scenario = Scenario::new(&format!(
        "sources: {{events: {{format: json, schema: 'k STRING, n BIGINT', options: {{path: in, maxFilesPerTrigger: 4}}}}}}\n\
         parallelism: 5\n{rest}"
    ));
    for file in 0..8 {
        scenario.add(
            "in",
            (0..50).map(|row| json!({"k": format!("k{}", row % 23), "n": file * 50 + row})).collect(),
        );
    }
    scenario
}

#[test]
fn rows_keep_the_order_that_they_have_on_one_machine() {
    let workers = [(); 3].map(|()| Worker::start(&std::env::temp_dir(), &[]));
    let console =
        |mode: &str| format!("sink: {{format: console, outputMode: {mode}, options: {{jsonLines: true}}}}");
    for (sql, mode) in [
        ("SELECT * FROM events", "append"),
        ("SELECT * FROM events LIMIT 260", "append"),
        ("SELECT k, first(n) AS f, collect_list(n) AS l FROM events GROUP BY k", "update"),
        ("SELECT k, last(n) AS l FROM events GROUP BY k ORDER BY l DESC LIMIT 7", "complete"),
        ("SELECT a.n AS a, b.n AS b FROM events a JOIN events b ON a.k = b.k AND b.n % 40 = 0", "append"),
    ] {
        let outputs = ["", &addresses(&workers), &workers[0].address].map(|workers| {
            let scenario = events(&format!("steps: [{{sql: '{sql}'}}]\n{}", console(mode)));
            let printed = run(&scenario, workers, &[]).expect(0, "").printed();
            let figures = |batch: Value| {
                json!([
                    batch["numInputRows"],
                    batch["sink"]["numOutputRows"],
                    column(&batch["stateOperators"], "numRowsTotal")
                ])
            };
            (printed, progress(&scenario).into_iter().map(figures).collect::<Vec<_>>())
        });
        assert!(!outputs[0].0.is_empty() && outputs.iter().all(|output| *output == outputs[0]), "{sql}");
    }
}

#[test]
fn a_static_table_makes_its_dead_letters_once_and_a_bad_row_fails_the_query_at_once() {
    let mut scenario = events(
        "modules: {ref: reference-rust}\n\
         tables: {names: {format: json, schema: 'value STRING', options: {path: names}}}\n\
         steps:\n\
         - {name: good, from: names, map: {function: ref.fail_on, params: {value: k1}}}\n\
         - sql: SELECT n, copies FROM events JOIN (SELECT value AS k, count(*) AS copies FROM good GROUP BY 1) USING (k) WHERE n < 9\n\
         deadLetters: {format: console, options: {jsonLines: true}}",
    );
    scenario.add("names", json!([{"value": "k1"}, {"value": "k2"}, {"value": "k2"}, {"value": "k7"}]));
    let workers = [(); 3].map(|()| Worker::start(&scenario.path(""), &[]));
    let letters = run(&scenario, &addresses(&workers), &[]).expect(0, "").printed();
    assert!(letters.lines().count() == 1 && letters.contains("refused value: k1"), "{letters}");
    assert_eq!(scenario.rows("out"), [json!({"n": 2, "copies": 2}), json!({"n": 7, "copies": 1})]);

    scenario.query["steps"] =
        json!([{"name": "u", "dropDuplicates": ["n"]}, {"sql": "SELECT 1 DIV n AS q FROM u"}]);
    scenario.query["checkpointLocation"] = "other".into();
    scenario.query["sink"] = json!({"format": "noop"});
    let said = run(&scenario, &addresses(&workers), &[]).expect(1, "zero").said();
    assert!(!said.contains("trying again"), "{said}");
}

#[test]
fn a_server_ships_its_streams_and_shows_its_workers() {
    let workers = [(); 2].map(|()| Worker::start(&std::env::temp_dir(), &[]));
    let server =
        Server::start_with(&["--workers", &addresses(&workers)], &[("WASMILL_CLUSTER_TOKEN", TOKEN)]);
    let api = &server.api;
    api.upload("probe", "probe");
    api.deploy(&reading(
        "s",
        "value STRING",
        "modules: {probe: probe}\nparallelism: 4\ndeadLetters: {format: noop}\nsink: {format: memory, outputMode: complete}\n\
         steps: [{name: m, map: {function: probe.misbehave}}, {sql: 'SELECT value, count(*) AS n FROM m GROUP BY 1'}]",
    ));
    api.feed("s", json!([{"value": "a"}, {"value": "log"}, {"value": "panic"}, {"value": "a"}]));
    assert_eq!(column(&api.sql("sql", "SELECT n FROM s ORDER BY value"), "n"), json!([2, 1]));
    assert_eq!(column(&api.get("queries/s/dead-letters")["rows"], "reason"), json!(["function"]));
    assert!(api.get("queries/s/logs").to_string().contains("a warning"));
    let parts = eventually("both workers' figures", || {
        let workers = column(&api.get("workers"), "queries");
        let parts: Vec<Value> =
            workers.as_array().unwrap().iter().filter_map(|queries| queries.get(0).cloned()).collect();
        let sum = |field: &str| parts.iter().map(|part| part[field].as_u64().unwrap()).sum::<u64>();
        (sum("keyGroups") == 128 && sum("stateRows") == 2 && sum("inputRows") == 4).then_some(parts)
    });
    assert_eq!(column(&parts.into(), "name"), json!(["s", "s"]));
    assert_eq!(api.metric("wasmill_workers{state=\"ready\"}"), Some(2.0));

    let real_time = reading("r", "n INT", "sink: {format: noop}\ntrigger: {realTime: 1 second}");
    api.call("POST", "queries", real_time).refused(400, "invalid_request", "without `--workers`");
}
