//! Static tables that are read again while a query runs.

use serde_json::{Value, json};

use crate::support::Scenario;

#[test]
fn only_a_table_whose_interval_has_passed_is_read_again() {
    let mut scenario = Scenario::new(
        "
sources: {events: {format: json, schema: 'k INT, turn INT', options: {path: in}}}
tables:
  fresh: {format: json, schema: 'k INT, price INT', options: {path: fresh.json, refreshInterval: 1 minute}}
  fixed: {format: json, schema: 'k INT, name STRING', options: {path: fixed.json}}
steps:
- sql: SELECT turn, total, name FROM events JOIN (SELECT k, sum(price) AS total FROM fresh GROUP BY k) USING (k) JOIN fixed USING (k)
trigger: null",
    );
    let turn = |scenario: &mut Scenario, turn: usize| {
        scenario.write("fresh.json", json!({"k": 1, "price": turn}).to_string());
        scenario.write("fixed.json", json!({"k": 1, "name": turn.to_string()}).to_string());
        scenario.add("in", json!([{"k": 1, "turn": turn}]));
    };
    turn(&mut scenario, 1);
    let mut running = scenario.start().unwrap();
    for (number, seconds) in [(2, 59), (3, 1), (4, 30), (5, 30)] {
        running.wait_until("the batch before", |run| run.progress.len() == number - 1);
        scenario.advance_clock(seconds);
        turn(&mut scenario, number);
    }
    running.wait_until("the last batch", |run| run.progress.len() == 5);
    let row = |(turn, total)| json!({"turn": turn, "total": total, "name": "1"});
    assert_eq!(scenario.rows("out"), (1..).zip([1, 1, 3, 3, 5]).map(row).collect::<Vec<Value>>());

    scenario.query["tables"]["fresh"]["options"]["refreshInterval"] = "often".into();
    let error = scenario.prepare().err().unwrap();
    assert!(error.message.contains("tables.fresh") && error.message.contains("often"), "{error}");
}
