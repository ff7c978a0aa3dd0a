//! Named tables.

use std::fs;

use serde_json::{Value, json};

use super::harness::{Client, Server, column, reading, wasmill};
use crate::{
    cluster::processes::{TOKEN, Worker},
    support::{Bucket, eventually},
};

fn reader(name: &str, table: &str) -> String {
    format!("name: {name}\nsources: {{t: {{table: {table}}}}}\nsink: {{format: memory}}\n")
}

/// Deploys the query `w`, which keeps its stream in the table `t`, with one commit for each number.
fn write_numbers(api: &Client, numbers: std::ops::Range<i32>) {
    api.deploy(&reading("w", "n INT", "sink: {table: t}"));
    numbers.for_each(|n| drop(api.feed("w", json!({"n": n}))));
}

#[track_caller]
fn await_numbers(api: &Client, table: &str, numbers: std::ops::Range<i32>) {
    let found = eventually(table, || {
        // The table appears when its query has started.
        let reply =
            api.call("POST", "sql", json!({"sql": format!("SELECT n FROM {table} ORDER BY n")}).to_string());
        let rows = Some(reply).filter(|reply| reply.status != 400)?.expect(200)["rows"].take();
        (rows.as_array().unwrap().len() >= numbers.len()).then(|| column(&rows, "n"))
    });
    assert_eq!(found, Value::from_iter(numbers));
}

fn data_files(server: &Server) -> usize {
    let entries = fs::read_dir(server.path("warehouse/t")).unwrap().flatten();
    entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "parquet")).count()
}

#[test]
fn one_query_writes_a_table_that_others_stream_and_join_through_a_crash() {
    let mut server = Server::start(&[]);
    let problem = server.api.call("POST", "queries", reader("r", "numbers")).refused(
        400,
        "invalid_request",
        "no table `numbers` yet",
    );
    assert_eq!((&problem["field"], &problem["line"]), (&json!("sources.t.table"), &json!(2)));
    server.api.deploy(&reading("w", "n INT, k STRING", "sink: {table: Numbers, partitionBy: [k]}"));
    server.api.await_state("w", "running");
    server.api.call("POST", "queries", reader("r", "numbres")).refused(
        400,
        "invalid_request",
        "did you mean `numbers`",
    );
    server.api.deploy("name: r\nsources: {t: {table: NUMBERS}}\nsink: {table: the-copy}");
    server.api.await_state("r", "running");
    server.api.feed("w", json!([{"n": 0, "k": "a"}, {"n": 1, "k": "b"}]));
    server.api.post("streams/w", json!({"n": 2, "k": "a"}).to_string());
    server.restart();
    let api = &server.api;
    await_numbers(api, "`the-copy`", 0..3);

    let join = "tables: {d: {table: numbers}}\nsteps: [{sql: SELECT k FROM input JOIN d USING (n)}]\nsink: {format: memory}";
    api.deploy(&reading("j", "n INT", join));
    api.feed("j", json!({"n": 1}));
    assert_eq!(api.sql("sql", "SELECT n FROM j JOIN Numbers USING (k)"), json!([{"n": 1}]));
    api.call("POST", "sql", r#"{"sql": "SELECT * FROM numbres"}"#).refused(
        400,
        "invalid_request",
        "did you mean `numbers`",
    );

    let listed = api.get("tables");
    assert_eq!(column(&listed, "name"), json!(["j", "numbers", "the-copy"]));
    assert_eq!(column(&listed, "kind"), json!(["memory", "named", "named"]));
    let table = api.get("tables/Numbers?history=2");
    assert_eq!(table["columns"], json!([{"name": "n", "type": "INT"}, {"name": "k", "type": "STRING"}]));
    assert_eq!(
        [&table["writtenBy"], &table["readBy"], &table["partitionBy"]],
        [&json!(["w"]), &json!(["j", "r"]), &json!(["k"])]
    );
    assert_eq!([&table["current"]["rows"], &table["current"]["files"]], [3, 3]);
    assert_eq!(
        (column(&table["history"], "version"), column(&table["history"], "rowsAdded")),
        (json!([2, 1]), json!([1, 2]))
    );
    let earlier = api.post("tables/numbers/sql", r#"{"version": 1}"#);
    assert_eq!(earlier["rows"].as_array().unwrap().len(), 2);
    api.call("POST", "tables/numbers/sql", r#"{"version": 9}"#).refused(
        400,
        "invalid_request",
        "no version 9",
    );
}

#[test]
fn upserts_dead_letters_and_deltas_options_pass_through() {
    let server = Server::start(&[]);
    let api = &server.api;
    let sinks = "sink: {table: t, outputMode: update, keys: [k], sequenceBy: n}\ndeadLetters: {table: bad}";
    api.deploy(&reading("w", "k STRING, n INT, day DATE", sinks));
    api.feed("w", json!([{"k": "a", "n": 2}, {"k": "b", "n": 1}]));
    api.feed("w", json!([{"k": "a", "n": 1}, {"k": "b", "n": 3}]));
    assert_eq!(
        api.sql("sql", "SELECT k, n FROM t ORDER BY k"),
        json!([{"k": "a", "n": 2}, {"k": "b", "n": 3}])
    );
    api.feed("w", json!({"k": "c", "n": 1, "day": "x"}));
    assert_eq!(api.sql("sql", "SELECT reason FROM bad"), json!([{"reason": "malformed"}]));
    let old = "tables: {d: {table: t, options: {versionAsOf: 1}}}\nsteps: [{sql: SELECT n FROM input JOIN d USING (k)}]";
    api.deploy(&reading("j", "k STRING", &format!("{old}\nsink: {{format: memory}}")));
    api.feed("j", json!({"k": "b"}));
    assert_eq!(api.sql("sql", "SELECT * FROM j"), json!([{"n": 1}]));
}

#[test]
fn a_table_is_dropped_only_when_no_query_uses_it_and_its_name_starts_afresh() {
    let server = Server::start(&[]);
    let api = &server.api;
    write_numbers(api, 0..1);
    api.deploy(&reader("r", "t"));
    api.post("queries/r/stop", "");
    api.call("PUT", "tables/t", r#"{"retentionSeconds": 5}"#).expect(200);
    assert_eq!(
        api.call("DELETE", "tables/t", "").refused(409, "in_use", "table `t`")["queries"],
        json!(["r", "w"])
    );
    ["r", "w"].iter().for_each(|name| drop(api.call("DELETE", &format!("queries/{name}"), "").expect(200)));
    api.call("DELETE", "tables/T", "").expect(204);
    assert!(!server.path("warehouse/t").exists());
    for (method, path) in [
        ("GET", "tables/t"),
        ("DELETE", "tables/t"),
        ("POST", "tables/t/maintain"),
        ("DELETE", "tables/..%2Ffiles"),
    ] {
        api.call(method, path, "").refused(404, "not_found", "no table");
    }

    api.deploy(&reading("again", "word STRING", "sink: {table: t}"));
    api.feed("again", json!({"word": "new"}));
    let table = api.get("tables/t");
    assert_eq!(
        (column(&table["columns"], "name"), &table["retentionSeconds"]),
        (json!(["word"]), &json!(7 * 86_400))
    );
}

#[test]
fn a_damaged_table_disturbs_no_other_and_can_be_dropped() {
    let server = Server::start(&[]);
    let api = &server.api;
    write_numbers(api, 0..1);
    for folder in ["broken/_delta_log", "not-a-table"] {
        fs::create_dir_all(server.path("warehouse").join(folder)).unwrap();
    }
    fs::write(server.path("warehouse/broken/_delta_log/00000000000000000000.json"), "{oops").unwrap();
    let listed = api.get("tables");
    assert_eq!(column(&listed, "name"), json!(["broken", "t"]));
    assert!(listed[0]["error"].is_string() && listed[1]["error"].is_null(), "{listed}");
    await_numbers(api, "t", 0..1);
    api.call("DELETE", "tables/not-a-table", "").expect(404);
    api.call("DELETE", "tables/broken", "").expect(204);
}

#[test]
fn maintenance_keeps_every_row_and_the_files_that_a_stopped_reader_needs() {
    let mut server = Server::start(&["--maintain-every", "0 seconds"]);
    write_numbers(&server.api, 0..1);
    server.api.deploy("name: r\nsources: {t: {table: t}}\nsink: {table: copy}");
    server.api.await_query("r", |query| query["lastProgress"]["numInputRows"] == 1);
    server.api.post("queries/r/stop", "");
    (1..12).for_each(|n| drop(server.api.feed("w", json!({"n": n}))));
    let done = server.api.post("tables/t/maintain", "");
    assert_eq!([&done["filesCompacted"], &done["filesWritten"], &done["filesVacuumed"]], [12, 1, 0]);
    server.api.call("PUT", "tables/t", r#"{"retentionSeconds": 0}"#).expect(200);
    server.restart();
    let api = &server.api;
    assert_eq!(api.post("tables/t/maintain", "")["keptFor"], json!(["r"]));
    assert_eq!(data_files(&server), 13);

    api.post("queries/r/start", "");
    await_numbers(api, "copy", 0..12);
    eventually("the vacuum", || {
        api.post("tables/t/maintain", "");
        (data_files(&server) == 1).then_some(())
    });
    await_numbers(api, "t", 0..12);
}

#[test]
fn the_server_maintains_tables_by_itself_while_they_are_written() {
    let server = Server::start(&["--maintain-every", "100 ms", "--table-retention", "0 seconds"]);
    write_numbers(&server.api, 0..20);
    eventually("compaction and a vacuum", || (data_files(&server) < 20).then_some(()));
    assert!(server.api.get("tables/t")["current"]["files"].as_u64() < Some(20));
    eventually("the rows", || {
        // With no retention at all, a file can go while it is being read.
        let reply = server.api.call("POST", "sql", r#"{"sql": "SELECT count(*) AS n, sum(n) AS s FROM t"}"#);
        (reply.status == 200).then(|| assert_eq!(reply.expect(200)["rows"], json!([{"n": 20, "s": 190}])))
    });
}

#[test]
fn a_query_reaches_the_warehouse_by_name_alone_and_a_viewer_changes_nothing() {
    let server = Server::start_with_token(&[], Some("a-made-up-token"));
    let api = &server.api;
    write_numbers(api, 0..1);
    for rest in [
        "sinks: {a: {table: t}, b: {format: json, options: {path: ../warehouse/t/x}}}",
        "tables: {d: {format: delta, options: {path: ../warehouse/t}}}\nsink: {table: t}",
        "sink: {table: t}\ncheckpointLocation: ../warehouse/t/x",
    ] {
        api.call("POST", "queries", reading("q", "n INT", rest)).refused(
            400,
            "invalid_request",
            "--allow-path",
        );
    }
    let token = api.call("POST", "tokens", r#"{"name": "v", "role": "viewer"}"#).expect(201);
    let viewer = api.with_token(token["token"].as_str().unwrap());
    assert_eq!(viewer.get("tables/t")["current"]["rows"], 1);
    assert_eq!(viewer.post("tables/t/sql", "{}")["rows"], json!([{"n": 0}]));
    for (method, path) in [("PUT", "tables/t"), ("POST", "tables/t/maintain"), ("DELETE", "tables/t")] {
        viewer.call(method, path, "{}").refused(403, "forbidden", "deployer");
    }
}

#[test]
fn the_commands_share_a_warehouse_with_a_server() {
    let project = tempfile::tempdir().unwrap();
    let server = Server::start(&["--warehouse", project.path().join("lake").to_str().unwrap()]);
    fs::create_dir_all(project.path().join("queries/in")).unwrap();
    fs::write(project.path().join("queries/in/a.csv"), "tea,12345678901234567890.50\ncake,\n").unwrap();
    let source = "{format: csv, schema: 'item STRING, price DECIMAL(30,2)', options: {path: in}}";
    let query = format!("sources: {{s: {source}}}\nsink: {{table: prices}}\ntrigger: availableNow");
    fs::write(project.path().join("queries/load.yaml"), query).unwrap();
    let run = |arguments: &[&str], code: i32| {
        let mut command = wasmill();
        command.args(arguments).current_dir(project.path()).env("WASMILL_SERVER", &server.api.url);
        let ended = command.output().unwrap();
        let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        assert_eq!(ended.status.code(), Some(code), "{arguments:?}: {said}");
        said
    };
    assert!(run(&["check", "queries/load.yaml"], 2).contains("add `--warehouse DIR`"));
    run(&["check", "queries/load.yaml", "--warehouse", "lake"], 0);
    assert!(!project.path().join("lake").exists());
    run(&["run", "queries/load.yaml", "--warehouse", "lake"], 0);

    assert!(run(&["table", "list"], 0).contains("\nprices  named  1        2  "));
    assert!(run(&["table", "describe", "prices"], 0).contains("price   DECIMAL(30,2)\n"));
    let sql = "SELECT * FROM prices ORDER BY item";
    assert_eq!(run(&["sql", sql], 0), "item  price\ncake  NULL\ntea   12345678901234567890.50\n");
    assert!(
        run(&["sql", sql, "--json"], 0).ends_with("{\"item\":\"tea\",\"price\":12345678901234567890.50}\n")
    );
    assert_eq!(run(&["sql", "SELECT 1 AS a, 2 AS a"], 0), "a  a\n1  2\n");
    assert!(run(&["table", "maintain", "prices"], 0).contains("vacuumed 0"));
    assert!(run(&["table", "drop", "price"], 2).contains("did you mean `prices`"));
    run(&["table", "drop", "prices"], 0);
    assert_eq!(run(&["table", "list", "--json"], 0), "[]\n");
}

#[test]
fn the_warehouse_may_be_in_an_object_store() {
    let bucket = Bucket::s3();
    let (warehouse, variables) = (bucket.url("tables"), bucket.environment());
    let variables = variables.each_ref().map(|(name, value)| (*name, value.as_str()));
    let server =
        Server::start_with(&["--warehouse", &warehouse, "--table-retention", "0 seconds"], &variables);
    let api = &server.api;
    write_numbers(api, 0..2);
    api.deploy(&reader("r", "t"));
    await_numbers(api, "r", 0..2);
    let by_path = format!(
        "name: q\nsources: {{t: {{format: delta, options: {{path: '{warehouse}/t'}}}}}}\nsink: {{format: noop}}"
    );
    api.call("POST", "queries", by_path).refused(400, "invalid_request", "--allow-path");
    ["r", "w"].iter().for_each(|name| drop(api.call("DELETE", &format!("queries/{name}"), "").expect(200)));
    assert_eq!(api.post("tables/t/maintain", "")["filesCompacted"], 2);
    await_numbers(api, "t", 0..2);
    assert_eq!(api.get("tables/t")["location"], bucket.url("tables/t"));
    api.call("DELETE", "tables/t", "").expect(204);
    assert!(bucket.store().stat(&bucket.path("tables/t")).unwrap().is_none());
}

#[test]
fn workers_write_and_read_named_tables() {
    let worker = Worker::start(&std::env::temp_dir(), &[]);
    let server = Server::start_with(&["--workers", &worker.address], &[("WASMILL_CLUSTER_TOKEN", TOKEN)]);
    write_numbers(&server.api, 0..2);
    server.api.deploy("name: r\nsources: {t: {table: t}}\nsink: {table: copy}");
    await_numbers(&server.api, "copy", 0..2);
    let listed = wasmill().args(["workers", "--server", &server.api.url]).output().unwrap();
    assert!(String::from_utf8(listed.stdout).unwrap().contains(&format!("\n{}  ready  ", worker.address)));
}

#[test]
fn a_tables_own_retention_wins_over_the_servers_and_gives_way_to_the_apis() {
    let server = Server::start(&["--table-retention", "1 hour"]);
    let api = &server.api;
    api.deploy(&reading(
        "w",
        "n INT",
        "sink: {table: t, options: {delta.deletedFileRetentionDuration: interval 30 days}}",
    ));
    api.await_state("w", "running");
    let set = |body: &str| api.call("PUT", "tables/t", body);
    assert_eq!(set(r#"{"retentionSeconds": 60}"#).expect(200)["retentionSeconds"], 60);
    assert_eq!(set("{}").expect(200)["retentionSeconds"], 30 * 86_400);
    set(&json!({"retentionSeconds": u64::MAX}).to_string()).refused(400, "invalid_request", "at most");
}
