//! Late rows, and the watermark's options. Times are seconds after the clock's start.

use serde_json::{Value, json};

use crate::support::Scenario;

const NOON: i64 = 1_772_366_400;

fn at(seconds: &[i64]) -> Value {
    seconds.iter().map(|second| json!({"ts": NOON + second})).collect()
}

/// Counts for each minute over two streams.
fn counts(options_a: &str, options_b: &str) -> Scenario {
    Scenario::new(&format!(
        "
sources:
  a: {{format: json, schema: ts TIMESTAMP, options: {{path: a, maxFilesPerTrigger: 1}}}}
  b: {{format: json, schema: ts TIMESTAMP, options: {{path: b, maxFilesPerTrigger: 1}}}}
steps:
- {{name: ta, from: a, withWatermark: {{column: ts, delay: 5 seconds, {options_a}}}}}
- {{name: tb, from: b, withWatermark: {{column: ts, delay: 5 seconds, {options_b}}}}}
- sql: SELECT minute(window.start) AS minute, count(*) AS n FROM (SELECT * FROM ta UNION ALL SELECT * FROM tb) GROUP BY window(ts, '1 minute')
deadLetters: {{format: json, options: {{path: rejected}}}}"
    ))
}

#[test]
fn a_late_row_is_counted_and_becomes_a_dead_letter() {
    let mut query = counts("", "");
    query.add("a", at(&[3, 70]));
    query.add("b", at(&[70]));
    query.expect_new_rows(json!([{"minute": 0, "n": 1}]));
    query.add("a", at(&[4]));
    let run = query.expect_new_rows(json!([]));
    assert_eq!(run.last().state_operators[0].num_rows_dropped_by_watermark, 1);
    let letters = query.rows("rejected");
    assert_eq!((letters.len(), &letters[0]["reason"]), (1, &json!("late")));
    assert!(letters[0]["row"].as_str().unwrap().contains("12:00:04"), "{letters:?}");
}

#[test]
fn each_streams_own_watermark_survives_a_restart() {
    let mut query = counts("", "");
    query.add("a", at(&[3, 70]));
    query.expect_new_rows(json!([]));
    query.add("b", at(&[70]));
    query.expect_new_rows(json!([{"minute": 0, "n": 1}]));
}

#[test]
fn a_row_from_the_future_makes_no_other_row_late() {
    let mut query = counts("maxAhead: 1 hour", "");
    query.add("a", at(&[3, 86_400]));
    query.add("b", at(&[3000]));
    assert_eq!(query.expect_new_rows(json!([])).progress[0].num_future_rows, 1);
    assert_eq!(query.rows("rejected")[0]["reason"], "future");
    query.add("a", at(&[4, 70]));
    query.expect_new_rows(json!([{"minute": 0, "n": 2}]));
}

#[test]
fn too_many_dead_letters_fail_the_batch() {
    let mut query = counts("maxAhead: 1 hour", "");
    query.query["deadLetters"]["maxRatio"] = json!(0.4);
    query.add("a", at(&[3, 86_400]));
    assert!(query.run().unwrap_err().message.contains("1 dead letters from 2 rows"));
    assert!(query.rows("rejected").is_empty());
}

#[test]
fn an_idle_source_stops_holding_the_watermark_and_a_slow_one_does_not() {
    let mut query = counts("", "idleAfter: 10 seconds");
    query.query["trigger"] = json!({"processingTime": "1 minute"});
    query.add("a", at(&[3, 70]));
    (1..=2).for_each(|second| query.add("b", at(&[second])));
    let mut running = query.start().unwrap();
    running.wait_until("the first batch", |run| run.progress.len() == 1);
    query.advance_clock(60);
    let run = running.wait_until("the backlog's batch", |run| run.progress.len() == 2);
    assert_eq!(run.last().event_time["watermark"], "2026-03-01T11:59:56.000Z");
    query.advance_clock(60);
    running.wait_until("the window", |run| run.progress.len() == 3);
    assert_eq!(query.rows("out"), [json!({"minute": 0, "n": 3})]);
}

#[test]
fn with_every_source_idle_the_watermark_follows_the_clock() {
    let mut query = counts("advanceWhenIdle: true", "advanceWhenIdle: true");
    query.query["trigger"] = Value::Null;
    query.add("a", at(&[3]));
    let mut running = query.start().unwrap();
    running.wait_until("idleness", |run| !run.progress.is_empty() && run.idles > 0);
    assert!(query.rows("out").is_empty());
    query.advance_clock(65);
    let run = running.wait_until("the window", |run| run.last().sink.num_output_rows == 1);
    assert_eq!(run.last().event_time["watermark"], "2026-03-01T12:01:00.000Z");
    running.stop().unwrap();
}

#[test]
fn a_sink_of_rare_rows_does_not_hold_up_the_windows_of_another() {
    let mut query = Scenario::new(
        "
sources: {a: {format: json, schema: 'ts TIMESTAMP, rare BOOLEAN', options: {path: a}}}
steps:
- {name: t, withWatermark: {column: ts, delay: 5 seconds}}
- {name: everything, sql: \"SELECT count(*) AS n FROM t GROUP BY window(ts, '1 minute')\"}
- {name: few, sql: \"SELECT count(*) AS n FROM t WHERE rare GROUP BY window(ts, '1 minute')\"}
sinks:
  x: {from: everything, format: json, options: {path: out}}
  y: {from: few, format: noop}",
    );
    query.add("a", at(&[3, 70]));
    query.expect_new_rows(json!([{"n": 1}]));
    // Its own watermark has survived the restart, so the closed window stays closed.
    query.add("a", at(&[4]));
    query.expect_new_rows(json!([]));
}
