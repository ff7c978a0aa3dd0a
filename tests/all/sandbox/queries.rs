//! Failing functions and function sinks, in whole queries.

use serde_json::{Value, json};

use super::{
    assert_has,
    mock::{Mock, Reply},
};
use crate::support::Scenario;

fn scenario(schema: &str, rest: &str) -> Scenario {
    Scenario::new(&format!(
        "
modules: {{probe: probe}}
sources:
  input: {{format: json, schema: '{schema}', options: {{path: in, maxFilesPerTrigger: 1}}}}
deadLetters: {{format: json, options: {{path: rejected}}}}
{rest}"
    ))
}

fn sink(function: &str, format: &str, schema: &str, server: &Mock) -> Scenario {
    let sink = format!(
        "sink: {{format: {format}, function: probe.{function}, params: {{url: '{}'}}}}",
        server.origin
    );
    let mut scenario = scenario(schema, &sink);
    scenario.query["parallelism"] = json!(1);
    scenario.limits = server.granted();
    scenario
}

fn bodies(server: &Mock) -> Vec<String> {
    server.requests().into_iter().map(|request| request.body).collect()
}

#[test]
fn a_division_by_zero_is_one_dead_letter_at_any_batch_size() {
    let steps = [
        ("map: {function: probe.hundredth}", "divide by zero"),
        ("map: {function: probe.hundredths}", "x is zero"),
        ("sql: SELECT probe.divide(x) AS value FROM input", "x is zero"),
    ];
    for ((step, cause), size) in steps.into_iter().flat_map(|step| [1, 2, 3, 4].map(|size| (step, size))) {
        let mut scenario = scenario("x INT", &format!("steps:\n  - name: ratio\n    {step}"));
        for batch in [1, 2, 0, 4].chunks(size) {
            scenario.add("in", batch.iter().map(|x| json!({"x": x})).collect());
        }
        scenario.expect_new_rows(json!([{"value": 100}, {"value": 50}, {"value": 25}]));
        let [letter] = &scenario.rows("rejected")[..] else { panic!("{step} in batches of {size}") };
        assert_eq!([&letter["step"], &letter["reason"], &letter["row"]], ["ratio", "function", r#"{"x":0}"#]);
        assert_has(letter["error"].as_str().unwrap(), &["function `probe.", cause]);
    }
}

#[test]
fn without_dead_letters_a_trap_fails_the_query_and_commits_nothing() {
    let mut scenario = scenario("value STRING", "steps: [{map: {function: probe.misbehave}}]");
    scenario.query.as_object_mut().unwrap().remove("deadLetters");
    scenario.add("in", json!([{"value": "fine"}, {"value": "panic"}]));
    assert_has(
        &scenario.run().unwrap_err().message,
        &["probe.misbehave", "the guest's own words", "at <probe::"],
    );
    assert_eq!(scenario.rows("out"), Vec::<Value>::new());
}

#[test]
fn null_gives_null_in_sql_and_fails_the_row_in_a_map() {
    let mut scalar = scenario("x BIGINT", "steps: [{sql: 'SELECT probe.divide(x) AS value FROM input'}]");
    scalar.add("in", json!([{}, {"x": 5}]));
    scalar.expect_new_rows(json!([{}, {"value": 20}]));
    for function in ["hundredth", "hundredths"] {
        let mut map = scenario("x BIGINT", &format!("steps: [{{map: {{function: probe.{function}}}}}]"));
        map.add("in", json!([{}, {"x": 5}]));
        map.expect_new_rows(json!([{"value": 20}]));
        assert_has(map.rows("rejected")[0]["error"].as_str().unwrap(), &["`x` holds a NULL"]);
    }
}

#[test]
fn foreach_gets_every_column_between_open_and_close_and_rides_out_an_outage() {
    let server = Mock::start(|_, earlier| Reply::Status(if earlier == 1 { 503 } else { 200 }, String::new()));
    let mut scenario =
        sink("post_each", "foreach", "id INT, at TIMESTAMP, tags MAP<STRING,DECIMAL(4,2)>", &server);
    scenario.add("in", json!([{"id": 1, "at": "2026-03-01T12:00:00Z", "tags": {"a": 1.5}}]));
    scenario.add("in", json!([{"id": 2}]));
    scenario.run().unwrap();
    let first = r#"{"at":"2026-03-01T12:00:00.000Z","id":1,"tags":{"a":"1.50"}}"#;
    let second = r#"{"at":null,"id":2,"tags":null}"#;
    assert_eq!(bodies(&server), ["open 0", first, first, "close ok", "open 1", second, "close ok"]);
    assert_eq!(scenario.rows("rejected"), Vec::<Value>::new());
}

#[test]
fn foreach_batch_gets_rows_together_and_a_refusal_is_traced_to_its_row() {
    let server = Mock::echoing_paths();
    let mut scenario = sink("post_all", "foreachBatch", "value STRING", &server);
    scenario.add("in", json!([{"value": "a"}, {"value": "b"}]));
    scenario.add("in", json!([{"value": "c"}, {"value": "bad"}, {"value": "d"}]));
    scenario.run().unwrap();
    assert_eq!(bodies(&server), [r#"["a","b"]"#, r#"["c"]"#, r#"["d"]"#]);
    assert_eq!(
        Vec::from_iter(scenario.rows("rejected").iter().map(|letter| &letter["row"])),
        [r#"{"value":"bad"}"#]
    );
}
