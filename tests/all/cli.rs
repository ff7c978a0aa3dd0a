//! `wasmill run`, `check` and `state`, through the real binary.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Scenario, binary, eventually};

fn command(scenario: &Scenario, arguments: &[&str]) -> Command {
    std::fs::write(scenario.path("query.json"), scenario.query.to_string()).unwrap();
    let mut command = Command::new(binary());
    command.args(arguments).current_dir(scenario.path(""));
    command
}

fn outcome(command: &mut Command) -> (Option<i32>, String, String) {
    let output = command.output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn counts() -> Scenario {
    let mut scenario = Scenario::new(
        "
vars: {least: 1}
sources: {a: {format: json, schema: 'k STRING, n INT', options: {path: in}}}
steps: [{name: counts, sql: 'SELECT k, count(*) AS rows FROM a WHERE 6 / n >= ${var:least} GROUP BY k'}]
sink: {format: console, outputMode: complete, options: {jsonLines: true}}",
    );
    scenario.add("in", json!([{"k": "x", "n": 1}, {"k": "x", "n": 6}]));
    scenario
}

#[test]
fn check_shows_the_state_and_the_schema_and_writes_nothing() {
    let scenario = counts();
    let (code, plan, warnings) = outcome(&mut command(&scenario, &["check", "query.json"]));
    assert_eq!(code, Some(0), "{warnings}");
    assert!(plan.contains("[stateful: counts_aggregate]") && plan.contains("rows  BIGINT"), "{plan}");
    assert!(warnings.starts_with("warning: "), "{warnings}");
    assert!(!scenario.path("checkpoint").exists());
}

#[test]
fn run_prints_rows_alone_and_state_reads_them_back() {
    let scenario = counts();
    let (code, rows, _) = outcome(&mut command(
        &scenario,
        &["run", "query.json", "--var", "least=2", "--progress", "progress"],
    ));
    assert_eq!((code, &*rows), (Some(0), "{\"k\":\"x\",\"rows\":1}\n"));
    let progress: Value = std::fs::read_to_string(scenario.path("progress")).unwrap().parse().unwrap();
    assert_eq!(
        (&progress["numInputRows"], &progress["stateOperators"][0]["numRowsTotal"]),
        (&json!(2), &json!(1))
    );
    let state = ["state", "checkpoint", "--json", "--sql", "SELECT k, rows FROM counts_aggregate"];
    assert_eq!(outcome(&mut command(&scenario, &state)).1, rows);
}

#[test]
fn an_invalid_query_exits_with_2_and_a_failed_one_with_1() {
    let mut scenario = counts();
    scenario.add("in", json!([{"k": "x", "n": 0}]));
    assert_eq!(outcome(&mut command(&scenario, &["run", "query.json"])).0, Some(1));
    scenario.query["sources"]["a"]["options"]["maxFilePerTrigger"] = json!(1);
    let (code, _, message) = outcome(&mut command(&scenario, &["run", "query.json"]));
    assert!(code == Some(2) && message.contains("did you mean `maxFilesPerTrigger`"), "{message}");
}

#[test]
fn a_secret_stays_out_of_errors() {
    let mut scenario = counts();
    scenario.query["sources"]["a"]["options"]["maxFilesPerTrigger"] = json!("${secret:N}");
    let (code, _, message) =
        outcome(command(&scenario, &["check", "query.json"]).env("WASMILL_SECRET_N", "hunter2"));
    assert!(code == Some(2) && message.contains("${secret:N}") && !message.contains("hunter2"), "{message}");
}

#[test]
fn sigint_and_sigterm_stop_cleanly() {
    for signal in [rustix::process::Signal::INT, rustix::process::Signal::TERM] {
        let mut scenario = counts();
        scenario.query["trigger"] = Value::Null;
        let mut child = command(&scenario, &["run", "query.json"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("a commit", || scenario.path("checkpoint/commits/0").exists().then_some(()));
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(0));
    }
}
