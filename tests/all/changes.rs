//! Editing a query, rewinding it, and reading its state.

use std::sync::Arc;

use serde_json::json;
use wasmill_engine::checkpoint::Checkpoint;
use wasmill_model::ErrorKind;
use wasmill_storage::LocalStore;

use crate::support::Scenario;

fn totals() -> Scenario {
    let mut scenario = Scenario::new(
        "
sources: {a: {format: json, schema: 'k STRING, n INT', options: {path: in}}}
steps:
- {name: clean, sql: 'SELECT k, n FROM a'}
- {name: totals, sql: 'SELECT k, sum(n) AS total, count(*) AS rows FROM clean GROUP BY k'}
sink: {format: noop, outputMode: update}",
    );
    scenario.add("in", json!([{"k": "x", "n": 1}, {"k": "x", "n": 2}]));
    scenario.run().unwrap();
    scenario
}

const ROWS: &str = "SELECT k, rows FROM totals_aggregate";

#[test]
fn a_new_source_a_new_sink_and_an_edited_stateless_step_keep_the_state() {
    let mut scenario = totals();
    scenario.query["sources"]["b"] =
        json!({"format": "json", "schema": "k STRING, n INT", "options": {"path": "more"}});
    scenario.query["steps"][0]["sql"] = json!("SELECT lower(k) AS k, n FROM a UNION ALL SELECT k, n FROM b");
    let sink = scenario.query.as_object_mut().unwrap().remove("sink");
    scenario.query["sinks"] =
        json!({"sink": sink, "copy": {"from": "clean", "format": "json", "options": {"path": "out"}}});
    scenario.add("in", json!([{"k": "X", "n": 3}]));
    scenario.add("more", json!([{"k": "x", "n": 4}]));
    scenario.expect_new_rows(json!([{"k": "x", "n": 3}, {"k": "x", "n": 4}]));
    assert_eq!(scenario.state(ROWS), [json!({"k": "x", "rows": 4})]);
}

#[test]
fn a_change_that_cannot_keep_the_state_is_refused_before_anything_is_written() {
    let mut scenario = totals();
    let edits = [
        (
            "SELECT k, n, sum(n) AS total, count(*) AS rows FROM clean GROUP BY k, n",
            "(k STRING) and now has (k STRING, n INT)",
        ),
        ("SELECT k, max(n) AS total, count(*) AS rows FROM clean GROUP BY k", "[max, count]"),
        ("SELECT k FROM clean", "`totals_aggregate` is gone"),
    ];
    for (sql, difference) in edits {
        scenario.query["steps"][1]["sql"] = json!(sql);
        let error = scenario.run().unwrap_err();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(difference), "{error}");
    }
    assert_eq!(scenario.path("checkpoint/epochs").read_dir().unwrap().count(), 1);
}

#[test]
fn a_poison_row_is_fixed_by_editing_the_query() {
    let mut scenario = Scenario::new(
        "sources: {a: {format: json, schema: n INT, options: {path: in}}}\nsteps: [{sql: SELECT 6 DIV n AS q FROM a}]",
    );
    scenario.add("in", json!([{"n": 2}, {"n": 0}]));
    assert_eq!(scenario.run().unwrap_err().kind, ErrorKind::Data);
    scenario.add("in", json!([{"n": 3}]));
    scenario.query["steps"][0]["sql"] = json!("SELECT 6 DIV n AS q FROM a WHERE n <> 0");
    let run = scenario.expect_new_rows(json!([{"q": 3}, {"q": 2}]));
    assert_eq!(run.progress.iter().map(|batch| batch.num_input_rows).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn a_rewind_replays_under_new_batch_ids() {
    let mut scenario = Scenario::new(
        "sources: {a: {format: json, schema: n INT, options: {path: in}}}\nsteps: [{dropDuplicates: []}]",
    );
    for rows in [json!([{"n": 1}]), json!([{"n": 1}, {"n": 2}])] {
        scenario.add("in", rows);
        scenario.run().unwrap();
    }
    let checkpoint = Checkpoint::new(Arc::new(LocalStore), &scenario.path("checkpoint"));
    assert!(checkpoint.rewind(Some(7)).unwrap_err().message.contains("0 to 1"));
    checkpoint.rewind(Some(0)).unwrap();
    assert_eq!(scenario.run().unwrap().last().batch_id, 3);
    assert_eq!(scenario.rows("out"), [1, 2, 2].map(|n| json!({"n": n})));
    checkpoint.rewind(None).unwrap();
    scenario.run().unwrap();
    assert_eq!(scenario.rows("out"), [1, 1, 2, 2, 2].map(|n| json!({"n": n})));
}

#[test]
fn state_seeds_another_query() {
    let first = totals();
    let mut second = Scenario::new(
        "sources: {a: {format: json, schema: k STRING, options: {path: in}}}\nsteps: [{sql: 'SELECT k, rows FROM a JOIN old USING (k)'}]",
    );
    second.query["tables"] =
        json!({"old": {"format": "state", "options": {"path": first.path("checkpoint")}}});
    second.add("in", json!([{"k": "x"}, {"k": "y"}]));
    second.expect_new_rows(json!([{"k": "x", "rows": 2}]));
}

#[test]
fn spilled_state_survives_the_loss_of_its_disk() {
    let mut scenario = totals();
    scenario.state_memory = 0;
    for round in 1..=2 {
        scenario.add("in", (0..500).map(|k| json!({"k": k.to_string(), "n": 1})).collect());
        assert_eq!(scenario.run().unwrap().last().state_operators[0].custom_metrics["numRowsOnDisk"], 501);
        std::fs::remove_dir_all(scenario.path("spill")).unwrap();
        assert_eq!(
            scenario.state("SELECT sum(rows) AS n FROM totals_aggregate"),
            [json!({"n": 2 + 500 * round})]
        );
    }
}

#[test]
fn the_checkpoint_stops_growing() {
    let mut scenario = totals();
    scenario.query["minBatchesToRetain"] = json!(3);
    scenario.query["sources"]["a"]["options"]["maxFilesPerTrigger"] = json!(1);
    (0..30).for_each(|_| scenario.add("in", json!([{"k": "x", "n": 1}])));
    scenario.run().unwrap();
    let files = |part: &str| scenario.path("checkpoint").join(part).read_dir().unwrap().count();
    assert_eq!(["offsets", "commits", "state"].map(files), [3, 3, 3]);
}

#[test]
fn a_preview_closes_windows_and_writes_nothing() {
    let scenario = Scenario::new(
        "
sources: {a: {format: json, schema: ts TIMESTAMP, options: {path: in}}}
steps:
- {name: timed, withWatermark: {column: ts, delay: 1 minute}}
- sql: SELECT count(*) AS n FROM timed GROUP BY window(ts, '1 minute')",
    );
    let samples = [("a".to_owned(), vec![json!({"ts": 61}), json!({"ts": 62}), json!({"ts": 200})])].into();
    let preview = scenario.prepare().unwrap().preview(&samples, 1, Arc::default()).unwrap();
    let answer = &preview.outputs[0].1;
    assert_eq!((answer.rows.num_rows(), answer.truncated), (1, true));
    assert!(!scenario.path("out").exists() && !scenario.path("checkpoint").exists());
}
