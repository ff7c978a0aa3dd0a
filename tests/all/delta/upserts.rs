//! `keys`, `sequenceBy` and `deleteWhen`.

use std::{collections::BTreeMap, fs, sync::Arc};

use arrow::array::{ArrayRef, BinaryArray, Int32Array, RecordBatch};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{Table, expect_error, stream};
use crate::support::Scenario;

fn debezium(left_out: &str) -> Scenario {
    Scenario::new(&format!(
        "sources: {{changes: {{format: json, options: {{path: in, maxFilesPerTrigger: 1}}, schema: 'op STRING, \
           source STRUCT<lsn: BIGINT>, before STRUCT<id: INT, email: STRING>, after STRUCT<id: INT, email: STRING>'}}}}\n\
         steps: [{{sql: 'SELECT coalesce(after.id, before.id) AS id, after.email, source.lsn, op FROM changes'}}]\n\
         sink: {{format: delta, keys: [id], sequenceBy: lsn, deleteWhen: op = 'd', exceptColumns: [{left_out}], options: {{path: table}}}}"
    ))
}

fn record(op: &str, lsn: i64, id: i32, email: &str) -> Value {
    let image = if op == "d" { "before" } else { "after" };
    json!({"op": op, "source": {"lsn": lsn}, image: {"id": id, "email": email}})
}

#[test]
fn an_old_update_never_revives_a_deleted_row() {
    for left_out in ["op", "op, lsn"] {
        let mut scenario = debezium(left_out);
        let table = Table::of(&scenario);
        let emails =
            || table.rows().iter().map(|row| row["email"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
        scenario.add(
            "in",
            json!([
                record("r", 1, 1, "a"),
                record("c", 2, 2, "b"),
                record("u", 9, 1, "a9"),
                record("u", 8, 1, "a8")
            ]),
        );
        scenario.add(
            "in",
            json!([record("d", 20, 2, "b"), record("u", 19, 2, "same batch"), record("d", 30, 3, "unseen")]),
        );
        scenario.add("in", json!([record("u", 18, 2, "later batch"), record("u", 7, 1, "a7")]));
        scenario.run().unwrap();
        assert_eq!(emails(), ["a9"]);
        scenario.add(
            "in",
            json!([record("u", 17, 2, "restart"), record("c", 29, 3, "c"), record("d", 6, 1, "a")]),
        );
        scenario.run().unwrap();
        assert_eq!(emails(), ["a9"]);

        // The memory belongs to the table, so it also holds for another query.
        scenario.query["checkpointLocation"] = json!("another");
        fs::remove_dir_all(scenario.path("in")).unwrap();
        scenario.add("in", json!([record("u", 16, 2, "new checkpoint"), record("c", 30, 3, "tie")]));
        scenario.run().unwrap();
        assert_eq!(emails(), ["a9", "tie"]);
        assert_eq!(table.describe().unwrap().rows, Some(2));
    }
}

#[test]
fn a_null_key_fails_before_the_commit() {
    let mut scenario = debezium("op");
    scenario.add("in", json!([record("c", 1, 1, "a"), {"op": "t", "source": {"lsn": 2}}]));
    expect_error(scenario.run(), "column `id` is in `keys` and is NULL");
    scenario.query["steps"]
        .as_array_mut()
        .unwrap()
        .push(json!({"sql": "SELECT * FROM flat WHERE op != 't'"}));
    scenario.query["steps"][0]["name"] = json!("flat");
    scenario.run().unwrap();
    Table::of(&scenario).expect(json!([{"id": 1, "email": "a", "lsn": 1}]));
}

#[test]
fn update_mode_keeps_an_aggregate() {
    let mut scenario = Scenario::new(
        "sources: {moves: {format: json, schema: 'k STRING, n INT', options: {path: in, maxFilesPerTrigger: 1}}}\n\
         steps: [{sql: 'SELECT k, sum(n) AS stock FROM moves GROUP BY k'}]\n\
         sink: {format: delta, outputMode: update, keys: k, deleteWhen: stock = 0, options: {path: table}}",
    );
    scenario.add("in", json!([{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "c", "n": 3}]));
    scenario.add("in", json!([{"k": "a", "n": 4}, {"k": "b", "n": -2}]));
    scenario.run().unwrap();
    Table::of(&scenario).expect(json!([{"k": "a", "stock": 5}, {"k": "c", "stock": 3}]));
}

#[test]
fn only_files_that_hold_a_key_are_rewritten_and_only_those_that_might_are_read() {
    let (_scenario, table) = stream("");
    let mut appender = table.writer("k STRING, n INT, note STRING", "");
    for keys in [["a", "c"], ["b", "d"], ["x", "z"]] {
        appender.write(keys.map(|k| json!({"k": k, "n": 0, "note": "kept"})).into());
    }
    let path = |version| table.actions(version, "add")[0]["path"].as_str().unwrap().to_owned();
    let far = table.path.join(path(3));
    let bytes = fs::read(&far).unwrap();
    fs::remove_file(&far).unwrap();
    table.writer("k STRING, n INT", "keys: k").write(json!([{"k": "c", "n": 1}, {"k": "m", "n": 2}]));
    fs::write(far, bytes).unwrap();
    let removed: Vec<_> = table.actions(4, "remove").iter().map(|file| file["path"].clone()).collect();
    assert_eq!(removed, [path(1)]);
    let changed: Vec<_> = table.rows().into_iter().filter(|row| row["n"] != 0).collect();
    assert_eq!(changed, [json!({"k": "c", "n": 1, "note": "kept"}), json!({"k": "m", "n": 2})]);
}

#[test]
fn keys_are_found_despite_bounds_that_another_writer_cut() {
    let (_scenario, table) = stream("");
    let (columns, at) = ("k STRING, at TIMESTAMP, n INT", "2026-03-01T12:00:00.000500Z");
    table.writer(columns, "").write(json!([{"k": "abc\u{1f600}", "at": at, "n": 0}]));
    let mut file = table.actions(1, "add").remove(0);
    let cut = |k| json!({"k": k, "at": "2026-03-01T13:00:00.000+01:00"});
    file["stats"] =
        json!({"numRecords": 1, "minValues": cut("abc"), "maxValues": cut("abc\u{fffd}")}).to_string().into();
    table.commit(&[json!({"add": file})]);
    table.writer(columns, "keys: [k, at]").write(json!([{"k": "abc\u{1f600}", "at": at, "n": 1}]));
    table.expect(json!([{"k": "abc\u{1f600}", "at": "2026-03-01T12:00:00.000Z", "n": 1}]));
}

#[test]
fn a_batch_too_large_for_one_pass_is_still_one_commit() {
    let (_scenario, table) = stream("");
    let mut writer = table.writer("k INT, v INT, ballast BINARY", "keys: k, exceptColumns: ballast");
    writer.write(json!([{"k": 1}, {"k": 2}, {"k": 3}]));
    let part = |(k, bytes): (i32, usize)| {
        let number: ArrayRef = Arc::new(Int32Array::from(vec![k]));
        let ballast = Arc::new(BinaryArray::from_iter_values([vec![0; bytes]]));
        RecordBatch::try_new(writer.schema.clone(), vec![number.clone(), number, ballast]).unwrap()
    };
    let sealed = writer.seal_parts([(1, 65 << 20), (2, 0), (4, 0)].map(part).into()).unwrap();
    writer.publish(&sealed).unwrap();
    table.expect(json!([{"k": 1, "v": 1}, {"k": 2, "v": 2}, {"k": 3}, {"k": 4, "v": 4}]));
    assert_eq!((table.version(), table.actions(2, "remove").len(), table.data_files().len()), (2, 1, 2));
}

#[test]
fn a_change_feed_keeps_a_copy() {
    let scenario = Scenario::new(
        "sources: {feed: {format: delta, options: {path: table, readChangeFeed: true, maxFilesPerTrigger: 1}}}\n\
         steps: [{sql: \"SELECT *, _change_type != 'delete' AS alive FROM feed WHERE _change_type != 'update_preimage'\"}]\n\
         sink: {format: delta, keys: k, sequenceBy: [_commit_version, alive], deleteWhen: NOT alive, \
                exceptColumns: [_change_type, _commit_version, _commit_timestamp, alive], options: {path: copy}}",
    );
    let table = Table::of(&scenario);
    let copy = Table { path: scenario.path("copy"), ..table.clone() };
    for (fields, rows) in [
        ("options: {delta.enableChangeDataFeed: true}", json!([{"k": 1, "v": 1}, {"k": 2, "v": 1}])),
        ("keys: k", json!([{"k": 2, "v": 2}, {"k": 3, "v": 2}])),
        ("outputMode: complete", json!([{"k": 3, "v": 3}, {"k": 4, "v": 3}])),
    ] {
        table.writer("k INT, v INT", fields).write(rows);
        scenario.run().unwrap();
        assert_eq!(copy.rows(), table.rows());
    }
}

#[test]
fn random_changes_from_two_writers_give_each_key_its_newest() {
    for (seed, left_out) in [(1, "op"), (2, "seq")] {
        let (mut random, (_scenario, table)) = (StdRng::seed_from_u64(seed), stream(""));
        let fields = format!(
            "keys: [a, b], sequenceBy: seq, deleteWhen: x, partitionBy: [p], exceptColumns: [{left_out}]"
        );
        let mut writers = [0, 1]
            .map(|_| table.writer("a INT, b STRING, p INT, seq INT, v INT, op STRING, x BOOLEAN", &fields));
        let mut newest = BTreeMap::<_, Value>::new();
        // Enough batches for the ledger's files to be joined.
        for batch in 0..45 {
            let change = |row| {
                let (a, b, p) = (
                    random.random_range(0..8),
                    ["", "é"][random.random_range(0..2)],
                    random.random_range(0..2),
                );
                let seq = batch * 2 + random.random_range(0..30);
                json!({"a": a, "b": b, "p": p, "seq": seq, "v": batch * 10 + row, "x": random.random_bool(0.4)})
            };
            let changes: Vec<_> = (0..8).map(change).collect();
            for change in &changes {
                let known = newest.entry(format!("{}{}", change["a"], change["b"])).or_insert(change.clone());
                if known["seq"].as_i64() <= change["seq"].as_i64() {
                    *known = change.clone();
                }
            }
            writers[random.random_range(0..2)].write(changes.into());
            if batch % 11 == 0 {
                let mut live: Vec<_> =
                    newest.values().filter(|change| change["x"] == false).cloned().collect();
                live.iter_mut().for_each(|row| {
                    row.as_object_mut().unwrap().retain(|name, _| name != "x" && name != left_out)
                });
                assert_eq!(table.rows(), crate::support::sorted(live), "seed {seed}, batch {batch}");
            }
        }
        let ledger = fs::read_dir(table.path.join("_wasmill/sequences-v1")).unwrap().next().unwrap().unwrap();
        assert!(fs::read_dir(ledger.path()).unwrap().count() < 20, "seed {seed}");
    }
}

#[test]
fn a_delete_is_remembered_whatever_the_order_of_the_keys() {
    let (_scenario, table) = stream("");
    let write = |keys: &str, lsn: i32, gone: bool| {
        let fields = format!("keys: [{keys}], sequenceBy: lsn, deleteWhen: gone");
        let mut writer = table.writer("a INT, b STRING, lsn INT, gone BOOLEAN", &fields);
        writer.write(json!([{"a": 1, "b": "x", "lsn": lsn, "gone": gone}]));
    };
    write("a, b", 2, true);
    write("b, a", 1, false);
    table.expect(json!([]));
    write("b, a", 3, false);
    assert_eq!(table.rows().len(), 1);
}
