//! The sink's tables, names and refusals.

use super::*;
use crate::cluster::processes::{Worker, addresses, run};

#[test]
fn hostile_names_and_values_stay_text() {
    let database = Database::create();
    database.execute("CREATE TABLE victim (); CREATE SCHEMA \"Odd ' schema\"");
    let (key, other) = ("k\"); DROP TABLE victim; --", "$1 %s \\ 'é");
    let values = ["'); DROP TABLE victim; --", "\\.\n\t\\N", "", "NULL", "🦀\"{,}"];
    for fields in [json!({}), json!({"keys": key, "sequenceBy": other, "deleteWhen": "false"})] {
        database.execute("DROP TABLE IF EXISTS \"Odd ' schema\".\"t\"\"; DROP TABLE victim; --\"");
        let mut scenario = writing(&database, &format!("`{key}` STRING, `{other}` STRING"), "");
        let table = "\"Odd ' schema\".\"t\"\"; DROP TABLE victim; --\"";
        sink_options(&mut scenario)["dbtable"] = json!(table);
        let mut sink = scenario.query.as_object_mut().unwrap().remove("sink").unwrap();
        sink.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        scenario.query["sinks"] = json!({"it's \"a\" sink": sink});
        let rows: Value = values.iter().map(|value| json!({key: value, other: value})).collect();
        scenario.add("in", rows.clone());
        scenario.run().unwrap();
        reading(&database, &format!("dbtable: {table:?}"), "t.*").expect_new_rows(rows);
    }
    assert_eq!(database.rows("SELECT count(*) FROM victim"), ["0"]);
}

#[test]
fn what_cannot_work_is_refused_before_connecting() {
    let database = Database::create();
    let long = format!("{} INT", "x".repeat(64));
    for (columns, fields, words) in [
        (&*long, "", "1 to 63 bytes"),
        ("n INT", "partitionBy: [n]", "`partitionBy`"),
        ("n INT", "outputMode: update", "needs `keys`"),
        ("n INT", "keys: n, deleteWhen: \"opp = 'd'\"", "no column `opp`"),
    ] {
        let error = writing(&database, columns, fields).prepare().err().unwrap();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(words), "{error}");
    }
    for (option, value, words) in [
        ("dbtable", "t; DROP TABLE u", "not a table's name"),
        ("dbtabel", "t", "did you mean `dbtable`"),
        ("keys", "n", "a field of the sink"),
        ("url", "jdbc:mysql://db/shop", "the only database"),
    ] {
        let mut scenario = writing(&database, "n INT", "");
        sink_options(&mut scenario)[option] = json!(value);
        assert!(scenario.prepare().err().unwrap().message.contains(words), "{option}");
    }
}

#[test]
fn a_table_that_does_not_fit_is_refused_at_the_start() {
    let database = Database::create();
    for (definition, fields, words) in [
        ("k text, totl int", "", "no column `total`; did you mean `totl`?"),
        ("k text, total date", "", "cannot cast type integer to date"),
        ("k text, total int", "keys: k", "CREATE UNIQUE INDEX ON \"public\".\"t\" (\"k\")"),
        ("k text PRIMARY KEY, total text", "keys: k, sequenceBy: total", "order it differently"),
    ] {
        database.execute(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({definition})"));
        fails(&writing(&database, "k STRING, total INT", fields), ErrorKind::Invalid, &[words]);
    }
}

#[test]
fn a_row_that_the_table_refuses_fails_its_batch_before_the_commit() {
    let database = Database::create();
    database.execute("CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1)");
    for (definition, bad, words) in [
        ("s text, n int", json!({"s": "a\u{0}b", "n": 2}), &["column \"s\" holds", "NUL"][..]),
        ("s text, n int", json!({"n": 3_000_000_000u64}), &["column \"n\" holds 3000000000", "out of range"]),
        ("s varchar(2), n int", json!({"s": "long", "n": 2}), &["too long", "column s"]),
        ("s text NOT NULL, n int", json!({"n": 2}), &["null value in column \"s\""]),
        ("s text UNIQUE, n int", json!({"s": "1", "n": 2}), &["Key (s)=(1) already exists"]),
        ("s int, n int", json!({"s": "one", "n": 2}), &["invalid input syntax", "\"one\""]),
        (
            "s text, n int REFERENCES parent INITIALLY DEFERRED",
            json!({"n": 2}),
            &["Key (n)=(2) is not present"],
        ),
    ] {
        database.execute(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({definition})"));
        let mut scenario = writing(&database, "s STRING, n BIGINT", "");
        scenario.add("in", json!([{"s": "1", "n": 1}, bad]));
        fails(&scenario, ErrorKind::Data, &[words, &["Batch 0 was not committed"]].concat());
        assert!(!scenario.path("checkpoint/commits/0").exists());
        scenario.query["steps"] = json!([{"sql": "SELECT * FROM a WHERE n = 1"}]);
        scenario.run().unwrap();
        assert_eq!(database.rows("TABLE t"), ["1|1"], "{definition}");
    }
}

#[test]
fn the_tables_own_columns_partitions_and_views_are_respected() {
    let database = Database::create();
    database.execute(
        "CREATE TABLE base (id serial, note text DEFAULT 'none', userid int) PARTITION BY LIST (userid);
         CREATE TABLE rest PARTITION OF base DEFAULT; CREATE VIEW t AS SELECT userid FROM base",
    );
    let mut scenario = writing(&database, "userId INT", "");
    for (table, user) in [("t", 7), ("base", 8)] {
        sink_options(&mut scenario)["dbtable"] = json!(table);
        scenario.add("in", json!([{"userId": user}]));
        scenario.run().unwrap();
    }
    assert_eq!(database.rows("TABLE base"), ["1|none|7", "2|none|8"]);
}

#[test]
fn a_column_that_is_altered_between_batches_is_not_misread() {
    let database = Database::create();
    let mut scenario = writing(&database, "n INT", "");
    scenario.query["trigger"] = Value::Null;
    let mut running = scenario.start().unwrap();
    for n in 1..=2 {
        scenario.add("in", json!([{"n": n}]));
        running.wait_until("the batch", |run| run.progress.len() == n);
        database.execute("ALTER TABLE t ALTER n TYPE real");
    }
    running.stop().unwrap();
    assert_eq!(database.rows("TABLE t"), ["1", "2"]);
    assert_eq!(
        scenario.path("checkpoint/data").read_dir().unwrap().count(),
        1,
        "only the last batch stays staged"
    );
}

#[test]
fn complete_mode_can_empty_the_table() {
    let database = Database::create();
    for truncate in [false, true] {
        let mut scenario = writing(&database, "k STRING", "outputMode: complete");
        scenario.query["steps"] = json!([{"sql": "SELECT k, count(*) AS n FROM a GROUP BY k HAVING n < 2"}]);
        sink_options(&mut scenario)["truncate"] = json!(truncate);
        for expected in [&["x|1"][..], &[]] {
            scenario.add("in", json!([{"k": "x"}]));
            scenario.run().unwrap();
            assert_eq!(database.rows("TABLE t"), expected);
        }
    }
}

#[test]
fn the_sinks_of_a_query_share_a_transaction() {
    let database = Database::create();
    database.execute(
        "CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE lines (id int REFERENCES orders, n int)",
    );
    let mut scenario = scenario(
        &database,
        &format!(
            "{}\nmodules: {{ref: reference-rust}}
steps: [{{name: kept, map: {{function: ref.fail_on, params: {{value: bad}}}}, keep: [id, n]}}]
sinks:
  orders: {{format: postgres, keys: id, exceptColumns: [n, value], options: {{dbtable: orders}}}}
  again: {{format: postgres, keys: id, exceptColumns: [n, value], options: {{dbtable: orders}}}}
  lines: {{format: postgres, from: numbers, options: {{dbtable: lines}}}}
deadLetters: {{format: postgres, options: {{dbtable: rejected}}}}",
            source("id INT, n INT, value STRING")
        ),
    );
    let steps = scenario.query["steps"].as_array_mut().unwrap();
    steps.extend([
        json!({"name": "numbers", "sql": "SELECT id, n FROM kept"}),
        json!({"sql": "SELECT * FROM kept"}),
    ]);
    scenario.add("in", json!([{"id": 1, "n": 1}, {"id": 1, "n": 2}, {"id": 2, "value": "bad"}]));
    scenario.run().unwrap();
    assert_eq!(database.rows("TABLE lines"), ["1|1", "1|2"]);
    assert_eq!(database.rows("SELECT reason, \"batchId\" FROM rejected"), ["function|0"]);
    assert_eq!(database.rows("SELECT DISTINCT written_at FROM wasmill_batches").len(), 1);
}

#[test]
fn a_role_that_may_only_insert_needs_its_marker_table_made_for_it() {
    let database = Database::create();
    database.execute(
        "CREATE ROLE loader LOGIN PASSWORD 'loader-secret'; CREATE SCHEMA shop; CREATE TABLE shop.t (n int);
         GRANT USAGE ON SCHEMA shop TO loader; GRANT INSERT ON shop.t TO loader",
    );
    let mut scenario = writing(&database, "n INT", "");
    let options = json!({"user": "loader", "password": "loader-secret", "currentSchema": "shop", "markerTable": "marks"});
    sink_options(&mut scenario).as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    scenario.add("in", json!([{"n": 1}]));
    fails(&scenario, ErrorKind::Invalid, &["cannot create \"shop\".\"marks\"", "permission denied"]);

    let docs = std::fs::read_to_string(crate::support::checkout().join("docs/postgres.md")).unwrap();
    let (_, rest) = docs.split_once("CREATE TABLE wasmill_batches").unwrap();
    database.execute(&format!("CREATE TABLE shop.marks {}", rest.split_once(';').unwrap().0));
    database.execute("GRANT SELECT, INSERT, UPDATE ON shop.marks TO loader");
    scenario.run().unwrap();
    assert_eq!(database.rows("TABLE shop.t"), ["1"]);
}

#[test]
fn real_time_mode_writes_each_row_once() {
    let database = Database::create();
    let scenario = scenario(
        &database,
        "sources: {a: {format: rate, options: {rowsPerSecond: 10}}}\ntrigger: {realTime: 20 milliseconds}
sink: {format: postgres, options: {dbtable: t}}",
    );
    for _ in 0..2 {
        let mut running = scenario.start().unwrap();
        running.wait_until("two commits with rows", |run| {
            scenario.advance_clock(1);
            run.progress.iter().filter(|progress| progress.num_input_rows > 0).count() >= 2
        });
    }
    let is_gapless = "SELECT count(*) = count(DISTINCT value) AND count(*) = max(value) + 1 FROM t";
    assert_eq!(database.rows(is_gapless), ["t"]);
}

#[test]
fn workers_read_the_table_and_stage_rows_and_upserts_keep_their_order() {
    let database = Database::create();
    database.execute("CREATE TABLE prices AS SELECT k, k * 1.5 AS price FROM generate_series(0, 2) k");
    let mut scenario = scenario(
        &database,
        "parallelism: 4
sources: {a: {format: json, schema: 'k INT, n INT', options: {path: in, maxFilesPerTrigger: 4}}}
tables: {prices: {format: postgres, options: {dbtable: prices}}}
steps: [{sql: 'SELECT k, n, CAST(price AS DOUBLE) AS price FROM a JOIN prices USING (k)'}]
sinks:
  log: {format: postgres, options: {dbtable: log}}
  last: {format: postgres, keys: k, options: {dbtable: last}}",
    );
    for file in 0..8 {
        scenario.add("in", (file * 6..file * 6 + 6).map(|n| json!({"k": n % 3, "n": n})).collect());
    }
    let workers = [(); 2].map(|()| Worker::start(&scenario.path(""), &[]));
    run(&scenario, &addresses(&workers), &[]).expect(0, "");
    assert_eq!(database.rows("SELECT count(*), count(DISTINCT n), sum(price) FROM log"), ["48|48|72"]);
    assert_eq!(database.rows("TABLE last"), ["0|45|0", "1|46|1.5", "2|47|3"]);
}
