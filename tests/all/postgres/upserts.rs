//! `keys`, `sequenceBy`, `deleteWhen` and `exceptColumns`.

use std::collections::BTreeMap;

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;

/// The query of docs/change-data.md, reading files in place of a topic.
fn debezium(database: &Database) -> Scenario {
    let docs = std::fs::read_to_string(crate::support::checkout().join("docs/change-data.md")).unwrap();
    let mut scenario = scenario(database, docs.split("```yaml").nth(1).unwrap().split("```").next().unwrap());
    let source = &mut scenario.query["sources"]["changes"];
    (source["format"], source["options"]) = (json!("json"), json!({"path": "in"}));
    sink_options(&mut scenario).as_object_mut().unwrap().retain(|name, _| name == "url" || name == "dbtable");
    scenario
}

fn change(op: &str, lsn: i64, id: i64, email: &str) -> Value {
    let (row, none) = (json!({"id": id, "email": email}), Value::Null);
    let (before, after) = if op == "d" { (row, none) } else { (none, row) };
    json!({"before": before, "after": after, "op": op, "source": {"lsn": lsn, "table": "customers"}})
}

#[test]
fn debezium_records_keep_a_copy_and_an_old_update_does_not_undo_a_delete() {
    let database = Database::create();
    let mut scenario = debezium(&database);
    for (batch, expected) in [
        (
            vec![change("r", 1, 1, "a"), change("r", 1, 2, "b"), change("c", 2, 3, "c")],
            &["1|a|1", "2|b|1", "3|c|2"][..],
        ),
        // The record after a delete is the topic's tombstone. A delete's other values are never looked at.
        (
            vec![change("u", 6, 1, "new"), change("u", 4, 1, "old"), change("d", 7, 2, "\0"), json!({})],
            &["1|new|6", "3|c|2"],
        ),
        (
            vec![change("u", 5, 2, "late"), change("d", 3, 1, ""), change("d", 9, 4, "")],
            &["1|new|6", "3|c|2"],
        ),
        (
            vec![change("c", 8, 4, "never seen"), change("c", 10, 2, "back")],
            &["1|new|6", "2|back|10", "3|c|2"],
        ),
    ] {
        scenario.add("in", batch.into());
        scenario.run().unwrap();
        assert_eq!(database.rows("TABLE customers"), expected);
    }
    assert_eq!(database.rows("TABLE customers_wasmill_sequences"), ["4|9"]);
}

#[test]
fn a_sequence_in_local_time_is_refused_unless_that_is_utc() {
    let database = Database::create();
    let first = writing(&database, "k INT, at TIMESTAMP_NTZ", "keys: k, sequenceBy: at");
    first.run().unwrap();
    let mut scenario = writing(&database, "k INT, at TIMESTAMP", "keys: k, sequenceBy: at");
    scenario.add("in", json!([{"k": 1, "at": "2026-11-01T05:30:00Z"}]));
    scenario.query["timeZone"] = json!("America/New_York");
    fails(&scenario, ErrorKind::Invalid, &["local time", "timestamptz"]);
    scenario.query["timeZone"] = json!("UTC");
    scenario.run().unwrap();
    assert_eq!(database.rows("TABLE t"), ["1|2026-11-01 05:30:00"]);
}

#[test]
fn update_mode_keeps_an_aggregate() {
    let database = Database::create();
    let mut scenario =
        writing(&database, "k STRING, n INT", "outputMode: update, keys: k, deleteWhen: total = 0");
    scenario.query["steps"] = json!([{"sql": "SELECT k, sum(n) AS total FROM a GROUP BY k"}]);
    scenario.add("in", json!([{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "c", "n": 3}]));
    scenario.add("in", json!([{"k": "a", "n": 4}, {"k": "b", "n": -2}, {"k": "d"}]));
    scenario.run().unwrap();
    assert_eq!(database.rows("TABLE t"), ["a|5", "c|3", "d|NULL"]);

    scenario.add("in", json!([{"n": 1}]));
    fails(&scenario, ErrorKind::Data, &["`k` is in `keys` and is NULL"]);
}

#[test]
fn rows_that_were_there_before_are_compared_as_spark_would() {
    let database = Database::create();
    let id = |n: u8| format!("00000000-0000-0000-0000-00000000000{n}");
    database.execute(&format!(
        "CREATE TABLE t (id uuid PRIMARY KEY, version text COLLATE \"und-x-icu\", own text DEFAULT 'new');
         INSERT INTO t VALUES ('{}', NULL, 'kept'), ('{}', 'a', 'kept'), ('{}', 'B', 'kept')",
        id(1),
        id(2),
        id(3)
    ));
    let mut scenario = writing(&database, "id STRING, version STRING", "keys: id, sequenceBy: version");
    let changes = [(1, "A"), (2, "B"), (3, "a"), (4, "a")];
    scenario
        .add("in", changes.iter().map(|(n, version)| json!({"id": id(*n), "version": version})).collect());
    scenario.run().unwrap();
    assert_eq!(
        database.rows("SELECT right(id::text, 1), version, own FROM t"),
        ["1|A|kept", "2|a|kept", "3|a|kept", "4|a|new"]
    );
}

#[test]
fn tombstones_belong_to_their_table_and_its_columns() {
    let database = Database::create();
    let mut scenario = writing(&database, "k INT, n INT, m INT", "keys: k, sequenceBy: n, deleteWhen: n = 9");
    scenario.add("in", json!([{"k": 1, "n": 9}]));
    scenario.run().unwrap();

    let mut other = writing(&database, "k INT, n INT, m INT", "keys: k, sequenceBy: n");
    other.add("in", json!([{"k": 1, "n": 1}]));
    other.run().unwrap();
    assert_eq!(database.rows("SELECT count(*) FROM t"), ["0"]);

    scenario.query["sink"]["sequenceBy"] = json!("m");
    fails(&scenario, ErrorKind::Invalid, &["remembers changes by (\"k\", \"n\")"]);
    database.execute("DROP TABLE t");
    other.add("in", json!([{"k": 1, "n": 2}]));
    other.run().unwrap();
    assert_eq!(database.rows("TABLE t"), ["1|2|NULL"]);
}

#[test]
fn random_changes_end_as_they_do_in_a_model() {
    let database = Database::create();
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let (has_sequence, fields) = [
            (true, "sequenceBy: [file, position], exceptColumns: gone"),
            (true, "sequenceBy: [file, position], exceptColumns: [gone, position]"),
            (false, "exceptColumns: gone"),
        ][seed as usize % 3];
        database.execute("DROP TABLE IF EXISTS t");
        let columns = "a INT, b STRING, file STRING, position INT, gone BOOLEAN, value INT";
        let mut scenario = writing(&database, columns, &format!("keys: [a, b], deleteWhen: gone, {fields}"));
        scenario.query["sources"]["a"]["options"]["maxFilesPerTrigger"] = json!(random.random_range(1..4));
        // For each key, the winning sequence, and the value unless that change is a delete.
        let mut model = BTreeMap::new();
        let mut values = 0..;
        for _restart in 0..3 {
            for _file in 0..3 {
                let change = |value: i32| {
                    let key = (random.random_range(0..4), ["x", "X", ""][random.random_range(0..3)]);
                    let (file, position) =
                        (["B", "a", "a0"][random.random_range(0..3)], random.random_range(-1..2));
                    let gone = [Some(true), Some(false), None][random.random_range(0..3)];
                    let sequence = has_sequence.then_some((file, position));
                    if model.get(&key).is_none_or(|(newest, _)| *newest <= sequence) {
                        model.insert(key, (sequence, (gone != Some(true)).then_some(value)));
                    }
                    json!({"a": key.0, "b": key.1, "file": file, "position": position, "gone": gone, "value": value})
                };
                scenario.add("in", values.by_ref().take(8).map(change).collect());
            }
            scenario.query["parallelism"] = json!(random.random_range(1..5));
            scenario.run().unwrap();
            let alive =
                model.iter().filter_map(|((a, b), (_, value))| Some(format!("{a}|{b}|{}", (*value)?)));
            let mut expected: Vec<String> = alive.collect();
            expected.sort();
            assert_eq!(database.rows("SELECT a, b, value FROM t"), expected, "seed {seed}");
        }
    }
}
