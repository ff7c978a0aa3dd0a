//! The commands that act on a server.

use std::fs;

use serde_json::json;

use super::harness::{Server, column, wasmill};
use crate::support::guest;

const TOKEN: &str = "a-made-up-token";

const QUERY: &str = "# Has no name but its file's.
modules: {p: functions/probe.wasm}
sources:
  numbers: {format: http, schema: x BIGINT}
steps:
  - sql: SELECT p.divide(x) + ${var:extra} AS y FROM numbers
sink: {format: json, options: {path: out}}
trigger: availableNow
";

#[test]
fn a_scheduler_can_deploy_the_same_file_every_day() {
    let server = Server::start_with_token(&[], Some(TOKEN));
    let project = tempfile::tempdir().unwrap();
    fs::create_dir(project.path().join("functions")).unwrap();
    fs::copy(guest("probe"), project.path().join("functions/probe.wasm")).unwrap();
    fs::write(project.path().join("daily.yaml"), QUERY).unwrap();
    let run_as = |token: &str, arguments: &str, code: i32| {
        let mut command = wasmill();
        command.args(arguments.split(' ')).current_dir(project.path());
        let ended =
            command.env("WASMILL_SERVER", &server.api.url).env("WASMILL_TOKEN", token).output().unwrap();
        let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        assert_eq!(ended.status.code(), Some(code), "{arguments}: {said}");
        said
    };
    let run = |arguments: &str, code: i32| run_as(TOKEN, arguments, code);
    let deploy = "deploy daily.yaml --var extra=1 --wait";

    for (day, x) in [(1, 50), (2, 25)] {
        server.api.post("streams/numbers", json!({"x": x}).to_string());
        assert!(run(deploy, 0).contains("`daily` is finished at revision 1"));
        assert_eq!(server.output("out").len(), day);
    }
    assert_eq!(column(&server.api.get("modules"), "version"), json!([1]));
    assert_eq!(
        server.api.get("queries/daily")["definition"],
        QUERY.replace("functions/probe.wasm", "\"probe@1\"")
    );
    assert!(run("upload functions/probe.wasm --name other", 0).starts_with("other@1\n"));
    assert!(run("list", 0).lines().nth(1).unwrap().starts_with("daily  finished  1 "));
    assert!(run("status daily", 0).contains("modules     probe@1\n"));

    server.api.post("streams/numbers", r#"{"x": 0}"#);
    assert!(run(deploy, 1).contains("x is zero"));
    assert!(run("logs daily", 0).contains("ERROR server: failed"));
    assert!(run("deploy daily.yaml --var extra=nope", 2).contains("daily.yaml: line 6"));
    assert!(run("status dialy", 2).contains("did you mean `daily`"));
    assert!(run_as("wrong", "list", 2).contains("WASMILL_TOKEN"));

    fs::write(
        project.path().join("daily.yaml"),
        QUERY.replace("trigger: availableNow", "deadLetters: {format: noop}"),
    )
    .unwrap();
    assert!(run(deploy, 0).contains("`daily` is running at revision 2"));
    assert!(run("stop daily", 0).contains("is stopped"));
    run("start daily", 0);
    server.api.await_state("daily", "running");
    assert!(run("delete daily --purge", 0).contains("is purged"));
    assert_eq!(run("list --json", 0), "[]\n");
}
