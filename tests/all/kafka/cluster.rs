//! Kafka read and written by workers.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Kafka, reading, scenario, texts};
use crate::{
    cluster::processes::{Process, Worker, addresses, progress, run},
    support::Scenario,
};

#[track_caller]
fn await_end(driver: &mut Process, scenario: &Scenario, end: Value) {
    driver.wait_until("the end", |_| {
        (progress(scenario).last()?["sources"][0]["endOffset"] == end).then_some(())
    });
}

#[test]
fn workers_share_a_partition_and_the_loss_of_one_repeats_no_row() {
    // Enough for the first partition to be cut into slices.
    const MANY: u32 = 40_000;
    let kafka = Kafka::shared();
    ["spread", "spread-exactly", "spread-at-least"].iter().for_each(|topic| kafka.create(topic, 2));
    let send = |partition, numbers: std::ops::Range<u32>| {
        kafka.send("spread", partition, &Vec::from_iter(numbers.map(|n| n.to_string())));
    };
    send(0, 0..MANY);
    send(1, MANY..MANY + 100);
    let mut scenario = scenario(
        &kafka,
        "sources: {a: {format: kafka, options: {subscribe: spread, startingOffsets: earliest}}}
sinks:
  exact: {format: kafka, from: a, options: {topic: spread-exactly, exactlyOnce: true}}
  fast: {format: kafka, from: a, options: {topic: spread-at-least}}",
    );
    scenario.query["trigger"] = Value::Null;
    let workers = [(); 2].map(|()| Worker::start(&scenario.path(""), &[]));
    let mut driver = run(&scenario, &addresses(&workers), &[]);
    await_end(&mut driver, &scenario, json!({"spread": {"0": MANY, "1": 100}}));
    let commit = std::fs::read(scenario.path("checkpoint/commits/0")).unwrap();
    assert!(String::from_utf8_lossy(&commit).contains("\"more\""), "one writer staged every row");

    send(0, MANY + 100..MANY + 110);
    await_end(&mut driver, &scenario, json!({"spread": {"0": MANY + 10, "1": 100}}));
    workers[0].process.signal(Signal::KILL);
    send(1, MANY + 110..MANY + 120);
    await_end(&mut driver, &scenario, json!({"spread": {"0": MANY + 10, "1": 110}}));

    let numbers = |topic| {
        let values = kafka.values(topic, MANY as usize + 120);
        let mut numbers: Vec<u32> = values.iter().map(|value| value.parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    };
    assert!(numbers("spread-exactly").into_iter().eq(0..MANY + 120));
    let mut at_least_once = numbers("spread-at-least");
    at_least_once.dedup();
    assert!(at_least_once.into_iter().eq(0..MANY + 120));
}

#[test]
fn a_worker_reads_a_topic_that_was_made_anew() {
    let kafka = Kafka::shared();
    kafka.create("remade", 1);
    kafka.send("remade", 0, &["a", "b"]);
    let mut scenario = reading(&kafka, "subscribe: remade, failOnDataLoss: false");
    scenario.query["trigger"] = Value::Null;
    let worker = Worker::start(&scenario.path(""), &[]);
    let mut driver = run(&scenario, &worker.address, &[]);
    await_end(&mut driver, &scenario, json!({"remade": {"0": 2}}));
    kafka.delete("remade");
    await_end(&mut driver, &scenario, json!({}));
    kafka.create("remade", 1);
    kafka.send("remade", 0, &["c"]);
    await_end(&mut driver, &scenario, json!({"remade": {"0": 1}}));
    assert_eq!(Value::from(scenario.rows("out")), texts(&["a", "b", "c"]));
}
