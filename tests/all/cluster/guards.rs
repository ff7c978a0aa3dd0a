//! Tokens, TLS, and the limits and grants of both operators.

use std::{path::Path, process::Command};

use serde_json::json;

use super::processes::{Process, Worker, command, run, run_command};
use crate::{server::receiver::Receiver, support::Scenario};

fn calling(function: &str, schema: &str) -> Scenario {
    Scenario::new(&format!(
        "modules: {{probe: probe}}\nsources: {{a: {{format: json, schema: {schema}, options: {{path: in}}}}}}\n\
         steps: [{{map: {{function: probe.{function}}}}}]"
    ))
}

fn one_row() -> Scenario {
    let mut scenario = calling("misbehave", "value STRING");
    scenario.add("in", json!([{"value": "fine"}]));
    scenario
}

#[test]
fn a_cluster_needs_one_token() {
    let scenario = one_row();
    let worker = Worker::start(&scenario.path(""), &[]);
    let driver = || run_command(&scenario, &worker.address);
    Process::start(driver().env("WASMILL_CLUSTER_TOKEN", "other")).expect(2, "it has another token");
    Process::start(driver().env_remove("WASMILL_CLUSTER_TOKEN")).expect(2, "set WASMILL_CLUSTER_TOKEN");
    Process::start(command().args(["worker", "--listen", "127.0.0.1:0"]).env("WASMILL_CLUSTER_TOKEN", " "))
        .expect(2, "set WASMILL_CLUSTER_TOKEN");
    assert!(!scenario.path("checkpoint").exists());
}

#[test]
fn a_worker_keeps_to_its_own_folders() {
    let mut scenario = one_row();
    let elsewhere = tempfile::tempdir().unwrap();
    let worker = Worker::start(elsewhere.path(), &[]);
    run(&scenario, &worker.address, &[]).expect(2, "--allow-path");

    let worker = Worker::start(&scenario.path(""), &[]);
    scenario.query["sink"]["options"]["path"] = elsewhere.path().to_str().into();
    let said = run(&scenario, &worker.address, &[]).expect(2, "--allow-path").said();
    assert!(said.contains(&format!("worker {}: sink", worker.address)), "{said}");
}

#[test]
fn a_function_gets_only_what_both_operators_allow() {
    let receiver = Receiver::start(200);
    let (none, grant, small): (&[&str], &[&str], &[&str]) =
        (&[], &["--allow-http", &receiver.origin], &["--function-memory", "16m"]);
    let folder = std::env::temp_dir();
    let (plain, strict) = (Worker::start(&folder, none), Worker::start(&folder, &[grant, small].concat()));
    for (worker, arguments, status) in [(&plain, grant, 1), (&strict, none, 1), (&strict, grant, 0)] {
        let mut scenario = calling("download", "value STRING");
        scenario.add("in", json!([{"value": receiver.origin}]));
        run(&scenario, &worker.address, arguments).expect(status, ["", "--allow-http"][status as usize]);
    }
    assert_eq!(receiver.deliveries().len(), 1);
    for (worker, arguments, status) in [(&plain, small, 1), (&strict, none, 1), (&plain, none, 0)] {
        let mut scenario = calling("leak", "x BIGINT");
        scenario.add("in", json!([{"x": 32}]));
        run(&scenario, &worker.address, arguments).expect(status, ["", "16 MiB"][status as usize]);
    }
}

/// Writes `NAME.pem` and `NAME.key`.
fn certificate(folder: &Path, name: &str, more: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
    );
    let output =
        Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn rows_are_shuffled_over_tls_and_a_stranger_is_not_trusted() {
    let mut scenario = one_row();
    scenario.add("in", (0..200).map(|n| json!({"value": n.to_string()})).collect());
    scenario.query["steps"] = json!([{"dropDuplicates": []}]);
    let folder = scenario.path("");
    certificate(&folder, "ca", "");
    certificate(&folder, "stranger", "");
    let signed =
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:workers.test";
    certificate(&folder, "worker", signed);
    let [ca, pem, key] =
        ["ca.pem", "worker.pem", "worker.key"].map(|name| folder.join(name).display().to_string());
    let trust = ["--cluster-ca", &ca, "--cluster-tls-name", "workers.test"];
    let arguments = [&trust[..], &["--tls-cert", &pem, "--tls-key", &key]].concat();
    let workers = [(); 2].map(|()| Worker::start(&folder, &arguments));
    let list = super::processes::addresses(&workers);

    let doubts = [
        (
            &["--cluster-ca", "stranger.pem", "--cluster-tls-name", "workers.test"][..],
            "invalid peer certificate",
        ),
        (&["--cluster-ca", "ca.pem"], "not valid for name"),
        (&[], "is down"),
    ];
    for (arguments, words) in doubts {
        let says = |driver: &Process| driver.said().contains(words).then_some(());
        run(&scenario, &list, arguments).wait_until(words, says);
    }
    assert!(!scenario.path("checkpoint").exists());
    // The driver reaches this one, and this one reaches no other.
    let confused = Worker::start(
        &folder,
        &[&arguments[4..], &["--cluster-ca", &ca, "--cluster-tls-name", "other"]].concat(),
    );
    scenario.query["parallelism"] = 3.into();
    let said =
        run(&scenario, &format!("{list},{}", confused.address), &trust).expect(0, "on 2 workers").said();
    assert!(said.contains(&format!("{} cannot reach", confused.address)), "{said}");
    assert_eq!(scenario.rows("out").len(), 201);
}
