//! A table as a stream, and as a static table.

use std::{
    fs,
    time::{Duration, UNIX_EPOCH},
};

use serde_json::{Value, json};
use wasmill_connectors::Scan;
use wasmill_model::ErrorKind;

use super::{Rows, Table, expect_error, numbers, stream};
use crate::support::{Run, Scenario};

fn batch_sizes(run: &Run) -> Vec<u64> {
    run.progress.iter().map(|progress| progress.num_input_rows).collect()
}

/// Commit `n` adds the row `n`, `n` days after 1 January 2026.
fn three_commits(table: &Table) -> super::Writer {
    let mut writer = table.writer("n BIGINT", "");
    (1..=3).for_each(|n| writer.write(numbers([n])));
    for version in 0..=3 {
        let time = UNIX_EPOCH + Duration::from_secs(1_767_225_600 + version as u64 * 86_400);
        fs::File::open(table.commit_path(version)).unwrap().set_modified(time).unwrap();
    }
    writer
}

fn remove(table: &Table, version: i64) -> Value {
    json!({"remove": {"path": table.actions(version, "add")[0]["path"], "dataChange": true}})
}

#[test]
fn the_snapshot_and_then_each_commit_within_the_limit() {
    let (mut scenario, table) = stream("maxFilesPerTrigger: 2");
    let mut writer = table.writer("n BIGINT", "options: {maxRecordsPerFile: 1}");
    writer.write(numbers(1..=4));
    table.commit(&[remove(&table, 1)]);
    assert_eq!(batch_sizes(&scenario.expect_new_rows(numbers(2..=4))), [2, 1]);
    writer.write(numbers(5..=7));
    writer.write(numbers(8..=9));
    let run = scenario.expect_new_rows(numbers(5..=9));
    assert_eq!(batch_sizes(&run), [2, 2, 1]);
    let offset = &run.progress[0].sources[0].end_offset;
    assert_eq!((&offset["reservoirVersion"], &offset["index"]), (&json!(3), &json!(1)));
    assert!(scenario.expect_new_rows(json!([])).progress.is_empty());

    let (mut scenario, table) = stream("maxBytesPerTrigger: 1b");
    three_commits(&table);
    assert_eq!(batch_sizes(&scenario.expect_new_rows(numbers(1..=3))), [1, 1, 1]);
}

#[test]
fn a_restart_goes_on_in_the_middle_of_the_snapshot() {
    let (mut scenario, table) = stream("maxFilesPerTrigger: 1");
    let mut writer = three_commits(&table);
    scenario.query["trigger"] = json!({"processingTime": "1 hour"});
    let mut running = scenario.start().unwrap();
    let run = running.wait_until("a batch", |run| run.progress.len() == 1);
    assert_eq!(run.last().sources[0].backlog.files, Some(2));
    running.stop().unwrap();
    writer.write(numbers([4]));
    scenario.query["trigger"] = json!("availableNow");
    scenario.expect_new_rows(numbers(1..=4));
}

#[test]
fn where_a_new_stream_starts() {
    for (options, first) in [
        ("startingVersion: 0", 1),
        ("startingVersion: 2", 2),
        ("startingVersion: latest", 4),
        ("startingTimestamp: '2020-01-01'", 1),
        ("startingTimestamp: '2026-01-03'", 2),
        ("startingTimestamp: '2026-01-03T00:00:00.001Z'", 3),
    ] {
        let (mut scenario, table) = stream(options);
        let mut writer = three_commits(&table);
        scenario.expect_new_rows(numbers(first..=3));
        writer.write(numbers([4]));
        scenario.expect_new_rows(numbers([4]));
    }
    for (options, message) in [
        ("startingVersion: 9", "has no version 9; give a `startingVersion` from 0 to 3"),
        ("startingVersion: -1", "a version, from 0, or `latest`"),
        ("startingTimestamp: '2027-01-01'", "after the last commit"),
        ("startingVersion: 1, startingTimestamp: '2026-01-01'", "remove one"),
        ("readChangeFeed: true", "delta.enableChangeDataFeed"),
        ("skipChangeCommit: true", "did you mean `skipChangeCommits`?"),
    ] {
        let (scenario, table) = stream(options);
        three_commits(&table);
        assert_eq!(expect_error(scenario.run(), message).kind, ErrorKind::Invalid);
    }
    expect_error(stream("").0.run(), "is not a Delta table");
}

#[test]
fn deletes_and_updates_stop_the_stream_unless_an_option_says_what_to_do() {
    let (mut scenario, table) = stream("startingVersion: 0");
    let mut writer = three_commits(&table);
    table.commit(&[json!({"commitInfo": {"operation": "DELETE"}}), remove(&table, 1)]);
    writer.write(numbers([4]));
    table.writer("n BIGINT", "outputMode: complete").write(numbers([5]));
    writer.write(numbers([6]));

    assert_eq!(expect_error(scenario.run(), "version 4 (DELETE) deletes rows").kind, ErrorKind::Data);
    assert_eq!(scenario.rows("out").len(), 3);
    scenario.query["sources"]["t"]["options"]["ignoreDeletes"] = json!(true);
    expect_error(scenario.run(), "version 6 (STREAMING UPDATE) updates or deletes rows");
    scenario.query["sources"]["t"]["options"]["skipChangeCommits"] = json!(true);
    scenario.expect_new_rows(numbers([1, 2, 3, 4, 6]));

    let (mut repeating, _) = stream("startingVersion: 0, ignoreChanges: true");
    repeating.query["sources"]["t"]["options"]["path"] = json!(table.path);
    repeating.expect_new_rows(numbers(1..=6));
}

#[test]
fn the_change_feed_has_inserts_deletes_and_both_images_of_an_update() {
    let (mut scenario, table) = stream("readChangeFeed: true, maxFilesPerTrigger: 1");
    scenario.query["steps"] = json!([{"sql": "SELECT concat_ws(' ', _commit_version, _change_type, k, n, _commit_timestamp > '2020') AS c FROM t"}]);
    let changes = |all: &[&str]| all.iter().map(|change| json!({"c": format!("{change} true")})).collect();
    let fields = "keys: n, deleteWhen: x, partitionBy: [k], options: {delta.enableChangeDataFeed: true}";
    let mut writer = table.writer("k STRING, n INT, x BOOLEAN", fields);
    let change = |k: &str, n: i32, x: bool| json!({"k": k, "n": n, "x": x});
    writer.write(json!([change("a", 1, false), change("a", 2, false), change("a", 3, false)]));
    scenario.expect_new_rows(changes(&["1 insert a 1", "1 insert a 2", "1 insert a 3"]));

    writer.write(json!([change("b", 1, false), change("a", 2, true), change("c", 4, false)]));
    let merged = ["2 update_preimage a 1", "2 update_postimage b 1", "2 delete a 2", "2 insert c 4"];
    assert_eq!(batch_sizes(&scenario.expect_new_rows(changes(&merged))), [4]);

    table.writer("k STRING, n INT", "outputMode: complete").write(json!([{"k": "d", "n": 5}]));
    scenario.expect_new_rows(changes(&["3 delete a 3", "3 delete b 1", "3 delete c 4", "3 insert d 5"]));

    table.alter(None, |metadata| metadata["configuration"] = json!({}));
    expect_error(scenario.run(), "records no change feed at version 4");
}

#[test]
fn a_new_column_stops_the_run_and_the_next_has_it() {
    let (mut scenario, table) = stream("");
    let mut writer = three_commits(&table);
    scenario.query.as_object_mut().unwrap().remove("trigger");
    let mut running = scenario.start().unwrap();
    running.wait_until("the snapshot", |run| run.progress.len() == 1);
    writer.write(numbers([4]));
    table.writer("n BIGINT, s STRING", "options: {mergeSchema: true}").write(json!([{"n": 5, "s": "new"}]));
    writer.write(numbers([6]));
    assert_eq!(expect_error(running.join(), "grew at version 5").kind, ErrorKind::Unavailable);
    assert_eq!(scenario.rows("out").len(), 4);
    scenario.query["trigger"] = json!("availableNow");
    scenario.expect_new_rows(json!([{"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}, {"n": 5, "s": "new"}, {"n": 6}]));

    table
        .writer("n STRING", "outputMode: complete, options: {overwriteSchema: true}")
        .write(json!([{"n": "x"}]));
    expect_error(scenario.run(), "column `n` went from BIGINT to STRING");
}

#[test]
fn a_replaced_table_is_noticed_running_or_not() {
    let (mut scenario, table) = stream("");
    three_commits(&table);
    scenario.query.as_object_mut().unwrap().remove("trigger");
    let mut running = scenario.start().unwrap();
    running.wait_until("the snapshot", |run| run.progress.len() == 1);
    fs::rename(&table.path, scenario.path("old")).unwrap();
    three_commits(&table).write(numbers([4]));
    let error = running.join().unwrap_err();
    assert!(
        ["has been replaced", "has been deleted"].iter().any(|part| error.message.contains(part)),
        "{error}"
    );
    expect_error(scenario.run(), "has been replaced");
    assert_eq!(scenario.rows("out").len(), 3);
}

#[test]
fn commits_and_files_that_were_cleaned_away_are_never_passed_over_silently() {
    let (mut scenario, table) = stream("");
    let mut writer = table.writer("n BIGINT", "options: {delta.checkpointInterval: 3}");
    writer.write(numbers([1]));
    scenario.expect_new_rows(numbers([1]));
    (2..=4).for_each(|n| writer.write(numbers([n])));
    (0..=2).for_each(|version| fs::remove_file(table.commit_path(version)).unwrap());
    expect_error(scenario.run(), "from version 2 to 2 were cleaned away");
    scenario.query["sources"]["t"]["options"]["failOnDataLoss"] = json!(false);
    assert!(scenario.expect_new_rows(numbers(3..=4)).logs.concat().contains("cleaned away"));

    (5..=6).for_each(|n| writer.write(numbers([n])));
    fs::remove_file(table.path.join(table.actions(5, "add")[0]["path"].as_str().unwrap())).unwrap();
    assert_eq!(expect_error(scenario.run(), "VACUUM").kind, ErrorKind::Data);
    scenario.query["sources"]["t"]["options"]["ignoreMissingFiles"] = json!(true);
    scenario.expect_new_rows(numbers([6]));
}

#[test]
fn a_filter_on_partitions_spares_their_files() {
    let (mut scenario, table) = stream("");
    let mut writer = table.writer("n INT, day DATE", "partitionBy: [day]");
    writer.write(json!([{"n": 1, "day": "2026-01-01"}, {"n": 2, "day": "2026-01-02"}, {"n": 3}]));
    for name in table.data_files().iter().filter(|name| !name.contains("2026-01-02")) {
        fs::write(table.path.join(name), "not Parquet").unwrap();
    }
    scenario.query["steps"] = json!([{"sql": "SELECT day FROM t WHERE day > DATE '2026-01-01'"}]);
    scenario.expect_new_rows(json!([{"day": "2026-01-02"}]));
    expect_error(table.read(json!({})), "cannot be read as Parquet");
}

#[test]
fn a_copy_with_the_outline_reads_a_range_without_the_log() {
    let (scenario, table) = stream("");
    let (run, spec) = (three_commits(&table).run, table.spec(json!({})));
    let mut source = wasmill_delta::source(&spec, &table.context()).unwrap();
    source.start(&run, None).unwrap();
    let range = source.next_range().unwrap().unwrap();
    fs::remove_dir_all(scenario.path("table/_delta_log")).unwrap();
    let context = wasmill_connectors::BuildContext { outline: source.outline(), ..table.context() };
    let (mut copy, mut rows) = (wasmill_delta::source(&spec, &context).unwrap(), Rows(Vec::new()));
    for split in copy.splits(&range, &Scan { columns: vec![0], ..Scan::default() }).unwrap() {
        split.read(&mut rows).unwrap();
    }
    assert_eq!(json!(crate::support::sorted(rows.0)), numbers(1..=3));
}

#[test]
fn a_static_table_at_a_version_or_a_time() {
    let (_scenario, table) = stream("");
    three_commits(&table);
    let read = |options| table.read(options).map(Value::from);
    assert_eq!(read(json!({"versionAsOf": 0})).unwrap(), json!([]));
    assert_eq!(read(json!({"versionAsOf": 2})).unwrap(), numbers(1..=2));
    assert_eq!(read(json!({"timestampAsOf": "2026-01-02 23:00"})).unwrap(), numbers([1]));
    assert_eq!(read(json!({"timestampAsOf": "2026-01-04"})).unwrap(), numbers(1..=3));
    expect_error(read(json!({"versionAsOf": 4})), "give one from 0 to 3");
    expect_error(read(json!({"timestampAsOf": "2025-01-01"})), "before version 0");
    expect_error(read(json!({"timestampAsOf": "2026-02-01"})), "versionAsOf: 3");
}

#[test]
fn a_join_sees_the_newest_version_in_each_batch() {
    let mut scenario = Scenario::new(
        "sources: {events: {format: json, schema: n INT, options: {path: in}}}\n\
         tables: {names: {format: delta, options: {path: table}}}\n\
         steps: [{sql: SELECT name FROM events JOIN names USING (n)}]",
    );
    let mut writer = Table::of(&scenario).writer("n INT, name STRING", "keys: n");
    writer.write(json!([{"n": 1, "name": "old"}]));
    scenario.query.as_object_mut().unwrap().remove("trigger");
    let mut running = scenario.start().unwrap();
    scenario.add("in", numbers([1]));
    running.wait_until("the first batch", |run| run.progress.len() == 1);
    writer.write(json!([{"n": 1, "name": "new"}]));
    scenario.add("in", numbers([1]));
    running.wait_until("the second batch", |run| run.progress.len() == 2);
    assert_eq!(scenario.rows("out"), [json!({"name": "new"}), json!({"name": "old"})]);
}
