//! Workers and drivers die, freeze, join and leave under load, and the output is one machine's.

use std::{io::Write, net::TcpListener};

use rand::{Rng, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::processes::{Process, Worker, addresses, progress, run};
use crate::support::{Bucket, Scenario};

const SEED: u64 = 11;
const ROWS_IN_A_FILE: i64 = 300;
const IMPATIENT: &[&str] = &["--worker-timeout", "3 seconds"];

/// No row is late, so the batches without input, which depend on timing, change no result.
const QUERY: &str = "
modules: {ref: reference-rust}
sources: {events: {format: json, schema: 'ts TIMESTAMP, id BIGINT, k STRING, amount BIGINT', options: {path: in, maxFilesPerTrigger: 1}}}
steps:
- {name: timed, withWatermark: {column: ts, delay: 5 seconds}}
- {name: unique, dropDuplicates: [id, ts]}
- {name: windows, sql: \"SELECT window.start, k, count(*) AS n, collect_list(amount) AS amounts FROM unique GROUP BY window(ts, '20 seconds'), k\"}
- {name: totals, from: events, transformWithState: {function: ref.running_total, key: [k], outputMode: append}}
sinks:
  windows: {from: windows, format: json, options: {path: windows}}
  totals: {from: totals, format: json, options: {path: totals}}
parallelism: 4
minBatchesToRetain: 3";

struct Load {
    scenario: Scenario,
    files: i64,
}

impl Load {
    fn new() -> Self {
        Self { scenario: Scenario::new(QUERY), files: 0 }
    }

    fn on(bucket: &Bucket) -> Self {
        let mut load = Self::new();
        load.scenario.query["checkpointLocation"] = bucket.url("checkpoint").into();
        load.scenario.query["storage"] = bucket.settings();
        load.scenario.query["trigger"] = Value::Null;
        load
    }

    fn add_file(&mut self) {
        let mut random = StdRng::seed_from_u64(SEED + self.files as u64);
        let row = |_| {
            let id = random.random_range(0..ROWS_IN_A_FILE);
            json!({"ts": 10 * self.files + id % 10 + 1, "id": id, "k": format!("k{}", id % 40), "amount": id * self.files})
        };
        let rows = (0..ROWS_IN_A_FILE).map(row).collect();
        self.scenario.add("in", rows);
        self.files += 1;
    }

    fn batches(&self) -> i64 {
        progress(&self.scenario).iter().filter(|batch| batch["numInputRows"] != 0).count() as i64
    }

    /// Keeps a backlog until the driver has said `words` after the first `since` bytes of its log,
    /// and has then run two more batches.
    #[track_caller]
    fn press(&mut self, driver: &mut Process, since: usize, words: &str) -> usize {
        let mut goal = None;
        driver.wait_until(words, |driver| {
            let (batches, said) = (self.batches(), driver.said());
            while self.files < batches + 6 {
                self.add_file();
            }
            goal = goal.or(said[since..].contains(words).then_some(batches + 2));
            goal.filter(|goal| batches >= *goal).map(|_| said.len())
        })
    }

    /// Finishes the input, and compares with a run of all of it on one machine.
    #[track_caller]
    fn finish(mut self, workers: &str) {
        self.scenario.query["trigger"] = "availableNow".into();
        run(&self.scenario, workers, &[]).expect(0, "");
        let mut alone = Self::new();
        (0..self.files).for_each(|_| alone.add_file());
        alone.scenario.run().unwrap();
        for sink in ["windows", "totals"] {
            let (got, wanted) = (self.scenario.rows(sink), alone.scenario.rows(sink));
            assert!(wanted.len() >= 40 && got == wanted, "{sink}: {} rows, not {}", got.len(), wanted.len());
        }
        let ids: Vec<_> = progress(&self.scenario).iter().map(|batch| batch["batchId"].as_u64()).collect();
        assert!(ids.is_sorted_by(|a, b| a < b), "a batch was committed twice: {ids:?}");
    }
}

#[test]
fn workers_die_freeze_join_and_leave_and_the_driver_is_killed() {
    let bucket = Bucket::s3();
    let (mut load, url) = (Load::on(&bucket), bucket.url(""));
    let (folder, arguments) = (load.scenario.path(""), [IMPATIENT, &["--allow-path", &url]].concat());
    let [first, second, mut third] = [(); 3].map(|()| Worker::start(&folder, &arguments));
    let list = addresses([&first, &second, &third]);
    let mut driver = run(&load.scenario, &list, IMPATIENT);
    let mut seen = load.press(&mut driver, 0, "on 3 workers");

    first.process.signal(Signal::KILL);
    seen = load.press(&mut driver, seen, "on 2 workers");

    second.process.signal(Signal::STOP);
    seen = load.press(&mut driver, seen, "on 1 worker");
    // It wakes in the middle of a batch that has long been committed without it.
    second.process.signal(Signal::CONT);
    seen = load.press(&mut driver, seen, "on 2 workers");

    let address = first.address.clone();
    drop(first);
    let _new = Worker::start_at(&address, &folder, &arguments);
    load.press(&mut driver, seen, "on 3 workers");

    driver.signal(Signal::KILL);
    let mut driver = run(&load.scenario, &list, &[]);
    seen = load.press(&mut driver, 0, "on 3 workers");

    third.process.signal(Signal::TERM);
    load.press(&mut driver, seen, "on 2 workers");
    third.process.expect(0, "leaving");
    driver.signal(Signal::TERM);
    driver.expect(0, &format!("worker {} is leaving", third.address));
    load.finish(&list);
}

#[test]
fn a_new_driver_fences_off_a_frozen_one_and_the_checkpoint_returns_to_one_machine() {
    let bucket = Bucket::s3();
    let mut load = Load::on(&bucket);
    let mut alone = run(&load.scenario, "", &[]);
    load.press(&mut alone, 0, "");
    alone.signal(Signal::KILL);

    let workers =
        [(); 2].map(|()| Worker::start(&load.scenario.path(""), &["--allow-path", &bucket.url("")]));
    let mut old = run(&load.scenario, &addresses(&workers), &[]);
    load.press(&mut old, 0, "on 2 workers");
    old.signal(Signal::STOP);
    // The old driver may yet report a batch that it committed before it froze.
    let reports = load.scenario.path("progress.jsonl");
    let so_far = std::fs::read(&reports).unwrap();
    std::fs::remove_file(&reports).and_then(|()| std::fs::write(&reports, so_far)).unwrap();
    let mut new = run(&load.scenario, &addresses(&workers), &[]);
    let seen = load.press(&mut new, 0, "on 2 workers");
    old.signal(Signal::CONT);
    old.expect(1, "fenced off");
    load.press(&mut new, seen, "");
    new.signal(Signal::TERM);
    new.expect(0, "");
    load.finish("");
}

#[test]
fn a_query_does_without_the_workers_that_cannot_serve_it() {
    let mut load = Load::new();
    (0..3).for_each(|_| load.add_file());
    let (folder, elsewhere) = (load.scenario.path(""), tempfile::tempdir().unwrap());
    let workers =
        [Worker::start(&folder, &[]), Worker::start(elsewhere.path(), &[]), Worker::start(&folder, &[])];
    let said = run(&load.scenario, &addresses(&workers), &[]).expect(0, "on 2 workers").said();
    assert!(
        said.contains(&format!("worker {}: ", workers[1].address)) && said.contains("--allow-path"),
        "{said}"
    );
    load.finish("");
}

#[test]
fn the_lines_of_a_socket_outlast_a_lost_worker() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let scenario = Scenario::new(&format!(
        "sources: {{lines: {{format: socket, options: {{host: 127.0.0.1, port: {port}}}}}}}\ntrigger: null"
    ));
    let workers = [(); 2].map(|()| Worker::start(&scenario.path(""), &[]));
    let mut driver = run(&scenario, &addresses(&workers), IMPATIENT);
    let (mut connection, _) = listener.accept().unwrap();
    driver.wait_until("both workers", |driver| driver.said().contains("on 2 workers").then_some(()));
    workers[0].process.signal(Signal::STOP);
    let mut sent = 0;
    driver.wait_until("the loss", |driver| {
        sent += 1;
        writeln!(connection, "{sent}").unwrap();
        driver.said().contains("on 1 worker").then_some(())
    });
    driver.wait_until("every line", |_| (scenario.rows("out").len() == sent).then_some(()));
}
