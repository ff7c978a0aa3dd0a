//! Workers and drivers that a test starts, signals and listens to.

use std::{
    fs,
    path::Path,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    server::harness::wasmill,
    support::{Scenario, eventually},
};

pub const TOKEN: &str = "made-up";

/// It is killed when dropped, and its log is shown if the test has failed.
pub struct Process {
    child: Child,
    said: NamedTempFile,
    printed: NamedTempFile,
}

pub fn command() -> Command {
    let mut command = wasmill();
    command.env("WASMILL_CLUSTER_TOKEN", TOKEN).env_remove("WASMILL_WORKERS");
    command
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let [said, printed] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command.stderr(said.reopen().unwrap()).stdout(printed.reopen().unwrap()).spawn().unwrap();
        Self { child, said, printed }
    }

    pub fn said(&self) -> String {
        fs::read_to_string(&self.said).unwrap()
    }

    pub fn printed(&self) -> String {
        fs::read_to_string(&self.printed).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait_until<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        eventually(what, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let found = probe(self);
            assert!(found.is_some() || !has_ended, "it ended before {what}");
            found
        })
    }

    /// Checks the status that it exits with, and some words of its log.
    #[track_caller]
    pub fn expect(&mut self, status: i32, words: &str) -> &Self {
        let ended = eventually("the end of a process", || self.child.try_wait().unwrap());
        assert_eq!(ended.code(), Some(status));
        assert!(self.said().contains(words), "the log lacks `{words}`");
        self
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
        if std::thread::panicking() {
            eprintln!("--- process {}\n{}", self.child.id(), self.said());
        }
    }
}

pub struct Worker {
    pub process: Process,
    pub address: String,
}

impl Worker {
    pub fn start(folder: &Path, arguments: &[&str]) -> Self {
        Self::start_at("127.0.0.1:0", folder, arguments)
    }

    pub fn start_at(address: &str, folder: &Path, arguments: &[&str]) -> Self {
        let mut process = Process::start(
            command().args(["worker", "--listen", address, "--allow-path"]).arg(folder).args(arguments),
        );
        let address = process.wait_until("the worker's address", |process| {
            Some(process.said().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        Self { process, address }
    }
}

pub fn addresses<'a>(workers: impl IntoIterator<Item = &'a Worker>) -> String {
    workers.into_iter().map(|worker| worker.address.as_str()).collect::<Vec<_>>().join(",")
}

/// `wasmill run` on the scenario's query, with these workers unless there are none.
pub fn run_command(scenario: &Scenario, workers: &str) -> Command {
    let mut query = scenario.query.clone();
    for module in
        query.get_mut("modules").and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut())
    {
        *module = crate::support::guest(module.as_str().unwrap()).to_str().into();
    }
    fs::write(scenario.path("query.json"), query.to_string()).unwrap();
    let mut command = command();
    command.args(["run", "query.json", "--progress", "progress.jsonl"]).current_dir(scenario.path(""));
    command.args(["--workers", workers].into_iter().filter(|_| !workers.is_empty()));
    command
}

pub fn run(scenario: &Scenario, workers: &str, arguments: &[&str]) -> Process {
    Process::start(run_command(scenario, workers).args(arguments))
}

/// Of every run in the scenario's folder.
pub fn progress(scenario: &Scenario) -> Vec<Value> {
    let text = fs::read_to_string(scenario.path("progress.jsonl")).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).collect()
}
