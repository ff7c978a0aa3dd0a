//! File sources and sinks inside a whole query. Their own behaviour is tested in `host/connectors`.

use std::sync::Arc;

use serde_json::json;
use wasmill_storage::LocalStore;

use crate::support::{Fault, FaultyStore, Scenario, sorted};

#[test]
fn a_new_column_reaches_the_sink_without_a_restart() {
    let mut scenario = Scenario::new(
        "sources: {events: {format: json, options: {path: in}}}\nsteps: [{sql: SELECT * FROM events WHERE id > 0}]\n\
         trigger: null",
    );
    scenario.add("in", json!([{"id": 1}]));
    let mut running = scenario.start().unwrap();
    running.wait_until("the first file", |_| scenario.rows("out").len() == 1);
    scenario.add("in", json!([{"id": 2, "note": "new"}]));
    running.wait_until("the second file", |_| scenario.rows("out").len() == 2);
    let run = running.stop().unwrap();
    assert_eq!(scenario.rows("out"), [json!({"id": 1}), json!({"id": 2, "note": "new"})]);
    assert!(run.logs.concat().contains("`note STRING`"), "{:?}", run.logs);
}

#[test]
fn malformed_records_are_counted_warned_of_once_and_kept_as_dead_letters() {
    let mut scenario = Scenario::new(
        "sources: {people: {format: csv, schema: 'id INT, age INT', options: {path: in, mode: DROPMALFORMED}}}\n\
         deadLetters: {format: json, options: {path: rejected}}",
    );
    scenario.write("in/1.csv", "1,36\n2,forty\n3,fifty\n4\n");
    let run = scenario.expect_new_rows(json!([{"id": 1, "age": 36}]));
    let warnings = |cause: &str| run.logs.iter().filter(|line| line.contains(cause)).count();
    assert_eq!((warnings("is not INT"), warnings("1 fields, not 2")), (1, 1), "{:?}", run.logs);
    let letters = scenario.rows("rejected");
    let origins = letters
        .iter()
        .map(|letter| json!([letter["origin"].as_str().unwrap().rsplit('/').next(), letter["raw"]]));
    let expected =
        [("1.csv, line 2", "Mixmb3J0eQ=="), ("1.csv, line 3", "MyxmaWZ0eQ=="), ("1.csv, line 4", "NA==")];
    assert_eq!(sorted(origins.collect()), expected.map(|letter| json!(letter)));
}

#[test]
fn metadata_is_there_only_when_asked_for() {
    let mut scenario = Scenario::new(
        "sources: {lines: {format: text, options: {path: in}}}\n\
         steps: [{sql: 'SELECT *, _metadata.file_name, _metadata.file_size FROM lines WHERE day > DATE\"2026-03-01\"'}]",
    );
    scenario.write("in/day=2026-03-01/old.txt", "old");
    scenario.write("in/day=2026-03-02/new.txt", "new");
    scenario.expect_new_rows(
        json!([{"value": "new", "day": "2026-03-02", "file_name": "new.txt", "file_size": 3}]),
    );
}

#[test]
fn held_rows_come_out_when_the_stream_is_idle_and_at_a_stop() {
    let mut scenario = Scenario::new(
        "sources: {events: {format: json, schema: id INT, options: {path: in}}}\ntrigger: null\n\
         sink: {format: json, options: {path: out, rollIdle: 30 seconds}}",
    );
    let mut running = scenario.start().unwrap();
    for id in 1..=3 {
        scenario.add("in", json!([{"id": id}]));
        running.wait_until("a batch", |run| {
            run.progress.iter().map(|batch| batch.num_input_rows).sum::<u64>() == id
        });
        assert_eq!(scenario.rows("out").len(), if id == 3 { 2 } else { 0 });
        if id == 2 {
            scenario.advance_clock(30);
            running.wait_until("the idle flush", |_| scenario.rows("out").len() == 2);
        }
    }
    running.stop().unwrap();
    assert_eq!((scenario.rows("out").len(), scenario.path("out").read_dir().unwrap().count()), (3, 2));
}

/// Enough files for the list of those seen to leave the commit entry, and a sink that holds rows back.
#[test]
fn seen_files_and_held_rows_survive_the_failure_of_any_write() {
    let expected = sorted((0..70).map(|id| json!({"id": id})).collect());
    for fault in Fault::ALL {
        for write in 0.. {
            let mut scenario = Scenario::new(
                "minBatchesToRetain: 1\nparallelism: 1\n\
                 sources: {events: {format: json, schema: id INT, options: {path: in, maxFilesPerTrigger: 33}}}\n\
                 sink: {format: json, options: {path: out, rollSize: 1k}}",
            );
            (0..70).for_each(|id| scenario.add("in", json!([{"id": id}])));
            let store = FaultyStore::new(fault, write);
            scenario.store = Arc::new(store.clone());
            let place = format!("{fault:?} at write {write}");
            assert!(scenario.run().err().is_none_or(|error| error.message.contains("injected")), "{place}");
            scenario.store = Arc::new(LocalStore);
            scenario.run().unwrap_or_else(|error| panic!("{place}: {error}"));
            assert_eq!(scenario.rows("out"), expected, "{place}");
            if !store.has_struck() {
                break;
            }
        }
    }
}
