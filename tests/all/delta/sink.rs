//! Append and complete mode, schemas and statistics.

use std::{fs, sync::Arc};

use serde_json::{Value, json};
use wasmill_storage::LocalStore;

use super::{Table, expect_error, numbers, stream};
use crate::support::{Fault, FaultyStore, Scenario};

fn copying(steps: &str, fields: &str) -> (Scenario, Table) {
    let scenario = Scenario::new(&format!(
        "sources: {{events: {{format: json, schema: n BIGINT, options: {{path: in}}}}}}\n\
         steps: [{steps}]\nsink: {{format: delta, options: {{path: table}}, {fields}}}"
    ));
    let table = Table::of(&scenario);
    (scenario, table)
}

#[test]
fn checking_creates_nothing_and_an_empty_batch_commits_nothing() {
    let (mut scenario, table) = copying("{sql: SELECT n FROM events WHERE n > 1}", "");
    scenario.prepare().unwrap();
    assert!(!table.path.exists());
    scenario.add("in", numbers([1]));
    scenario.run().unwrap();
    assert_eq!((table.version(), table.rows().len()), (0, 0));
    scenario.add("in", numbers([2]));
    scenario.run().unwrap();
    scenario.run().unwrap();
    assert_eq!((table.version(), &table.actions(1, "txn")[0]["version"]), (1, &json!(1)));
}

#[test]
fn complete_mode_can_empty_the_table() {
    let sql = "{sql: 'SELECT n, count(*) AS c FROM events GROUP BY n HAVING c < 2'}";
    let (mut scenario, table) = copying(sql, "outputMode: complete");
    for expected in [json!([{"n": 1, "c": 1}]), json!([])] {
        scenario.add("in", numbers([1]));
        scenario.run().unwrap();
        table.expect(expected);
    }
}

#[test]
fn two_sinks_of_one_query_share_a_table() {
    let mut scenario = Scenario::new(
        "sources: {events: {format: json, schema: n BIGINT, options: {path: in}}}\n\
         sinks: {a: {format: delta, options: {path: table}}, b: {format: delta, options: {path: table}}}",
    );
    scenario.add("in", numbers([1]));
    scenario.run().unwrap();
    Table::of(&scenario).expect(numbers([1, 1]));
}

#[test]
fn an_unpublished_batch_goes_to_the_table_that_it_was_written_for() {
    let mut was_unpublished = false;
    for write in 3..8 {
        let (mut scenario, table) = copying("", "");
        scenario.add("in", numbers([1]));
        scenario.store = Arc::new(FaultyStore::new(Fault::CrashBefore, write));
        let failed_at = scenario.run().err().map(|error| error.message).unwrap_or_default();
        if failed_at.contains("_delta_log/00000000000000000001.json") {
            scenario.store = Arc::new(LocalStore);
            scenario.query["sink"]["options"]["path"] = json!("other");
            scenario.add("in", numbers([2]));
            scenario.run().unwrap();
            table.expect(numbers([1]));
            Table::at(Arc::new(LocalStore), scenario.path("other")).expect(numbers([2]));
            was_unpublished = true;
        }
    }
    assert!(was_unpublished);
}

#[test]
fn a_deleted_table_is_made_anew_without_the_last_batch() {
    for fields in ["", "keys: n"] {
        let (mut scenario, table) = copying("", fields);
        scenario.add("in", numbers([1]));
        scenario.run().unwrap();
        fs::remove_dir_all(&table.path).unwrap();
        scenario.add("in", numbers([2]));
        scenario.run().unwrap();
        table.expect(numbers([2]));
    }
}

#[test]
fn a_staged_file_that_is_gone_never_enters_the_log() {
    let (_scenario, table) = stream("");
    let mut writer = table.writer("n INT", "");
    let sealed = writer.seal(numbers([1])).unwrap();
    fs::remove_file(table.path.join(&table.data_files()[0])).unwrap();
    writer.sink.start(&writer.run, Some(&sealed)).unwrap();
    expect_error(writer.publish(&sealed), "perhaps by VACUUM");
    table.expect(json!([]));
}

#[test]
fn columns_are_matched_by_name_and_added_only_with_merge_schema() {
    let (_scenario, table) = stream("");
    table.writer("n BIGINT, s STRUCT<a: INT>", "").write(json!([{"n": 1, "s": {"a": 1}}]));
    table.writer("N INT", "").write(json!([{"N": 2}]));
    let wider = "s STRUCT<b: DATE, a: INT>, at TIMESTAMP_NTZ";
    expect_error(table.try_writer(wider, ""), "the table has no column `s.b`, only a");
    let row = json!({"s": {"a": 3, "b": "2026-03-01"}, "at": "2026-03-01T12:00:00.000"});
    table.writer(wider, "options: {mergeSchema: true}").write(json!([row]));
    table.expect(json!([{"n": 1, "s": {"a": 1}}, {"n": 2}, row]));
    assert_eq!(table.actions(3, "protocol")[0]["readerFeatures"], json!(["timestampNtz"]));

    let overwrite = "outputMode: complete, partitionBy: [k], options: {overwriteSchema: true}";
    let mut writer = table.writer("k STRING, n STRING", overwrite);
    (0..2).for_each(|_| writer.write(json!([{"k": "a", "n": "x"}])));
    table.expect(json!([{"k": "a", "n": "x"}]));
    assert_eq!([4, 5].map(|version| table.actions(version, "metaData").len()), [1, 0]);
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let (_scenario, table) = stream("");
    for (columns, fields, message) in [
        ("n INT, i INTERVAL DAY", "", "column `i`: a Delta table cannot hold INTERVAL"),
        ("n INT", "partitionBy: [n]", "no column is left"),
        ("n INT, b BINARY", "partitionBy: [b]", "partitioning by `b`"),
        ("n INT, k INT", "partitionBy: [kk]", "did you mean `k`?"),
        ("n INT", "outputMode: update", "needs `keys`"),
        ("n INT", "options: {overwriteSchema: true}", "needs `outputMode: complete`"),
        ("n INT", "options: {delta.enableRowTracking: true}", "unknown option"),
        ("_change_type INT", "options: {delta.enableChangeDataFeed: true}", "its own column `_change_type`"),
    ] {
        expect_error(table.try_writer(columns, fields), message);
        assert!(table.describe().is_none());
    }
    table.writer("n INT, k INT", "partitionBy: [k], options: {delta.appendOnly: true}");
    for (columns, fields, message) in [
        ("n BIGINT", "options: {mergeSchema: true}", "`n` is BIGINT in the query and INT in the table"),
        ("n INT, k INT", "partitionBy: [n]", "the table is partitioned by [k]"),
        ("n INT", "outputMode: complete", "delta.appendOnly"),
        ("n INT", "keys: n", "delta.appendOnly"),
    ] {
        expect_error(table.try_writer(columns, fields), message);
    }
}

#[test]
fn partition_values_of_any_length_and_spelling_come_back() {
    let (_scenario, table) = stream("");
    let values = [
        "a/b",
        "..",
        "50% off",
        "%2F",
        "a=b:c?#+",
        "é\n✓",
        " ",
        "__HIVE_DEFAULT_PARTITION__",
        &"long ✓".repeat(90),
    ];
    // More than are written at once.
    let all = values.map(String::from).into_iter().chain((0..20).map(|n| n.to_string()));
    let mut rows: Vec<_> = all.map(|k| json!({"k": k, "n": 1})).collect();
    let mut writer =
        table.writer("k STRING, n INT", "partitionBy: [k], options: {delta.checkpointInterval: 1}");
    writer.write([&rows[..], &[json!({"k": "", "n": 2}), json!({"n": 3})]].concat().into());
    rows.extend([json!({"n": 2}), json!({"n": 3})]);
    table.expect(rows.into());
    table.writer("k STRING, n INT", "outputMode: complete").write(json!([]));
    table.expect(json!([]));
}

#[test]
fn statistics_are_true_bounds() {
    let (_scenario, table) = stream("");
    let columns =
        "l ARRAY<INT>, s STRUCT<n: TINYINT, t: STRING>, d DECIMAL(38,2), at TIMESTAMP, x DOUBLE, y FLOAT";
    table.writer(columns, "").write(json!([
        {"l": [1], "s": {"n": -3, "t": "a"}, "d": "-123456789012345678901234567890.01", "at": "2026-03-01T12:00:00.000001Z", "x": "NaN", "y": 0.5},
        {"s": {"n": 7, "t": "z".repeat(100)}, "d": "0.05", "x": 1.0},
    ]));
    let text = table.actions(1, "add")[0]["stats"].as_str().unwrap().to_owned();
    assert!(text.contains(r#""d":-123456789012345678901234567890.01"#), "{text}");
    let mut stats: Value = text.parse().unwrap();
    stats["minValues"]["d"] = Value::Null;
    let longest = format!("{}{{", "z".repeat(63));
    let expected = json!({
        "numRecords": 2,
        "minValues": {"s": {"n": -3, "t": "a"}, "d": null, "at": "2026-03-01T12:00:00.000Z", "y": 0.5},
        "maxValues": {"s": {"n": 7, "t": longest}, "d": 0.05, "at": "2026-03-01T12:00:00.001Z", "y": 0.5},
        "nullCount": {"s": {"n": 0, "t": 0}, "d": 0, "at": 1, "x": 0, "y": 1},
    });
    assert_eq!(stats, expected);
}

#[test]
fn a_batch_is_not_repeated_after_its_commit_has_been_cleaned_away() {
    let (_scenario, table) = stream("");
    let options = "options: {delta.checkpointInterval: 3, delta.logRetentionDuration: 0 seconds}";
    let mut writer = table.writer("n INT", options);
    let sealed = writer.seal(numbers([1])).unwrap();
    let mut stale = table.writer("n INT", "");
    writer.publish(&sealed).unwrap();
    let mut other = table.writer("n INT", "");
    for n in 2..=3 {
        let old = std::time::UNIX_EPOCH;
        (0..n).for_each(|version| {
            fs::File::open(table.commit_path(version)).unwrap().set_modified(old).unwrap()
        });
        other.write(numbers([n]));
    }
    assert!(!table.commit_path(1).exists() && table.path.join("_delta_log/_last_checkpoint").exists());
    writer.publish(&sealed).unwrap();
    stale.write(numbers([4]));
    table.expect(numbers(1..=4));
}
