//! Kills the real binary and the broker with SIGKILL, at random moments under load.

use std::{
    fs,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread::sleep,
    time::Duration,
};

use rand::{Rng, SeedableRng, rngs::StdRng};
use rdkafka::{Message, producer::Producer};
use serde_json::{Value, json};

use super::{
    Kafka,
    broker::{PATIENCE, record},
    scenario,
};
use crate::support::{Scenario, binary, eventually};

const SEED: u64 = 8;
const KILLS: usize = 16;
const PARTITIONS: usize = 3;

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// Returns once it has committed something, so that every life makes progress.
fn launch(scenario: &Scenario) -> Process {
    fs::write(scenario.path("query.json"), scenario.query.to_string()).unwrap();
    fs::write(scenario.path("progress"), "").unwrap();
    let mut command = Command::new(binary());
    command.args(["run", "query.json", "--progress", "progress"]).current_dir(scenario.path(""));
    command.stdin(Stdio::null()).stderr(fs::File::create(scenario.path("errors")).unwrap());
    let mut process = Process(command.spawn().unwrap());
    commit_again(scenario, &mut process);
    process
}

fn commit_again(scenario: &Scenario, process: &mut Process) {
    let reported = || fs::metadata(scenario.path("progress")).unwrap().len();
    let before = reported();
    eventually("a commit", || {
        assert!(
            process.0.try_wait().unwrap().is_none(),
            "{}",
            fs::read_to_string(scenario.path("errors")).unwrap()
        );
        (reported() > before).then_some(())
    });
}

/// Sends 0, 1, 2, … round the partitions until it is told to stop, and returns how many.
fn load(kafka: &Kafka, is_done: &AtomicBool) -> usize {
    let (producer, mut sent) = (kafka.producer(&[("message.timeout.ms", "0")]), 0);
    while !is_done.load(SeqCst) {
        for _ in 0..if producer.in_flight_count() < 5000 { 20 } else { 0 } {
            let value = sent.to_string();
            producer.send(record("load", (sent % PARTITIONS) as i32, &value)).unwrap();
            sent += 1;
        }
        producer.poll(Duration::from_millis(10));
    }
    producer.flush(PATIENCE).unwrap();
    sent
}

/// Stops the load even if the test fails.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn nothing_is_lost_and_nothing_is_seen_twice() {
    let kafka = Kafka::alone();
    ["load", "load-exactly", "load-at-least", "load-counts"]
        .iter()
        .for_each(|topic| kafka.create(topic, PARTITIONS as i32));
    let mut scenario = scenario(
        &kafka,
        "sources: {a: {format: kafka, options: {subscribe: load, startingOffsets: earliest}}}
steps: [{name: counts, sql: 'SELECT partition, CAST(count(*) AS STRING) AS value FROM a GROUP BY partition'}]
sinks:
  exact: {format: kafka, from: a, options: {topic: load-exactly, exactlyOnce: true}}
  fast: {format: kafka, from: a, options: {topic: load-at-least}}
  counted: {format: kafka, from: counts, outputMode: update, options: {topic: load-counts}}",
    );
    let (mut random, is_done) = (StdRng::seed_from_u64(SEED), AtomicBool::new(false));
    let sent = std::thread::scope(|scope| {
        let (load, done) = (scope.spawn(|| load(&kafka, &is_done)), Done(&is_done));
        let broker_kill = random.random_range(2..KILLS / 2);
        for kill in 0..KILLS {
            scenario.query["trigger"] =
                if random.random() { json!({"realTime": "100 milliseconds"}) } else { Value::Null };
            scenario.query["parallelism"] = json!(random.random_range(1..4));
            let mut process = launch(&scenario);
            sleep(Duration::from_millis(random.random_range(0..400)));
            if kill == broker_kill {
                // The query rides this outage out, and dies in the next.
                kafka.kill_and_restart();
                (0..2).for_each(|_| commit_again(&scenario, &mut process));
            } else if kill == broker_kill + KILLS / 2 {
                let restart = scope.spawn(|| kafka.kill_and_restart());
                sleep(Duration::from_millis(random.random_range(0..400)));
                drop(process);
                restart.join().unwrap();
            }
        }
        drop(done);
        load.join().unwrap()
    });
    scenario.query["trigger"] = json!("availableNow");
    scenario.run().unwrap();

    let numbers =
        |topic| kafka.values(topic, sent).iter().map(|value| value.parse().unwrap()).collect::<Vec<usize>>();
    let in_order: Vec<usize> =
        (0..PARTITIONS).flat_map(|partition| (partition..sent).step_by(PARTITIONS)).collect();
    assert!(numbers("load") == in_order, "the load itself is broken");
    let exactly = numbers("load-exactly");
    assert!(exactly == in_order, "{} of {sent} rows, or out of order; seed {SEED}", exactly.len());
    let mut at_least = numbers("load-at-least");
    at_least.sort_unstable();
    at_least.dedup();
    assert_eq!(at_least.len(), sent, "seed {SEED}");
    let mut counts = [0; PARTITIONS];
    for record in kafka.read("load-counts") {
        let count = &mut counts[record.partition() as usize];
        *count = record.payload_view::<str>().unwrap().unwrap().parse::<usize>().unwrap().max(*count);
    }
    assert_eq!(counts.iter().sum::<usize>(), sent, "seed {SEED}");
}
