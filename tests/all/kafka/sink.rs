use std::sync::Arc;

use rdkafka::{Message, message::Headers};
use serde_json::{Value, json};
use wasmill_model::ErrorKind;
use wasmill_storage::LocalStore;

use super::{Kafka, reading, rows_read, scenario, texts};
use crate::support::{Fault, FaultyStore, Scenario};

fn writing(kafka: &Kafka, schema: &str, options: &str) -> Scenario {
    scenario(
        kafka,
        &format!(
            "sources: {{a: {{format: json, schema: '{schema}', options: {{path: in, maxFilesPerTrigger: 1}}}}}}
sink: {{format: kafka, options: {{{options}}}}}"
        ),
    )
}

#[test]
fn rows_choose_their_topic_partition_key_and_headers() {
    let kafka = Kafka::shared();
    for (topic, exactly_once) in [("direct", false), ("staged", true)] {
        kafka.create(topic, 7);
        let schema = "topic STRING, partition INT, key STRING, value STRING, headers ARRAY<STRUCT<key: STRING, value: BINARY>>";
        let mut scenario = writing(&kafka, schema, &format!("exactlyOnce: {exactly_once}"));
        let rows = json!([
            {"topic": topic, "partition": 6, "value": "", "headers": [{"key": "h", "value": "eA=="}, {"key": "i"}]},
            {"topic": topic, "key": "abc"},
        ]);
        scenario.add("in", rows);
        scenario.run().unwrap();
        assert_eq!(kafka.values(topic, 2), ["null", ""]);
        let [keyed, placed] = &kafka.read(topic)[..] else { panic!("not two records") };
        // Java's murmur2 of "abc" is 479470107.
        assert_eq!((keyed.key(), keyed.partition()), (Some(&b"abc"[..]), 479_470_107 % 7));
        let headers: Vec<_> =
            placed.headers().unwrap().iter().map(|header| (header.key, header.value)).collect();
        assert_eq!(
            (placed.key(), placed.partition(), headers),
            (None, 6, vec![("h", Some(&b"x"[..])), ("i", None)])
        );
    }
}

#[test]
fn every_compression_codec_is_written_and_read() {
    let kafka = Kafka::shared();
    kafka.create("codecs", 1);
    let values = ["gzip", "snappy", "lz4", "zstd"].map(|codec| {
        let (mut scenario, value) = (
            writing(&kafka, "value STRING", &format!("topic: codecs, kafka.compression.type: {codec}")),
            codec.repeat(100),
        );
        scenario.add("in", json!([{"value": value}]));
        scenario.run().unwrap();
        value
    });
    reading(&kafka, "subscribe: codecs").expect_new_rows(texts(&values.each_ref().map(String::as_str)));
}

#[test]
fn a_row_that_kafka_would_refuse_fails_its_batch_before_the_commit() {
    let kafka = Kafka::shared();
    kafka.create("refusals", 1);
    for (row, expected) in [
        (json!({"value": "x"}), "`topic` is NULL"),
        (json!({"topic": "a b"}), "`a b` is not a topic's name"),
        (json!({"topic": "refusals", "partition": 1}), "has 0 to 0"),
        (json!({"topic": "refusals", "value": "x".repeat(2000)}), "`kafka.max.request.size`"),
    ] {
        let options = "exactlyOnce: true, kafka.max.request.size: 1000";
        let mut scenario = writing(&kafka, "topic STRING, partition INT, value STRING", options);
        scenario.add("in", json!([row]));
        let error = scenario.run().unwrap_err();
        assert!(error.kind == ErrorKind::Data && error.message.contains(expected), "{error}");
        assert!(!scenario.path("checkpoint/commits/0").exists());
    }
    for (schema, options, expected) in [
        ("n INT", "topic: t", "needs a column `value`"),
        ("value INT", "topic: t", "STRING or BINARY"),
        ("value STRING", "exactlyOnce: true", "needs a topic"),
    ] {
        let error = writing(&kafka, schema, options).prepare().err().unwrap();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(expected), "{error}");
    }
}

#[test]
fn in_real_time_rows_leave_before_the_commit_unless_the_sink_is_exactly_once() {
    let kafka = Kafka::shared();
    ["live", "live-at-once", "live-exactly"].iter().for_each(|topic| kafka.create(topic, 1));
    let scenario = scenario(
        &kafka,
        "sources: {a: {format: kafka, schema: n INT, options: {subscribe: live, startingOffsets: earliest, valueFormat: csv}}}
sinks:
  fast: {format: kafka, from: a, options: {topic: live-at-once, valueFormat: json}}
  exact: {format: kafka, from: a, options: {topic: live-exactly, valueFormat: json, exactlyOnce: true}}
trigger: {realTime: 1 hour}",
    );
    let running = scenario.start().unwrap();
    kafka.send("live", 0, &["1", "2"]);
    let rows = [r#"{"n":1}"#, r#"{"n":2}"#];
    assert_eq!(kafka.values("live-at-once", 2), rows);
    assert!(kafka.read("live-exactly").is_empty());
    assert_eq!(rows_read(&running.stop().unwrap()), 2);
    assert_eq!(kafka.values("live-exactly", 2), rows);
}

/// Among them are the writes just before and just after Kafka's commit.
#[test]
fn a_crash_at_any_durable_write_leaves_each_row_once() {
    let kafka = Kafka::shared();
    kafka.create("once", 1);
    let mut expected = Vec::new();
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for write in 0.. {
            let (mut scenario, store) = (
                writing(&kafka, "value STRING", "topic: once, exactlyOnce: true"),
                FaultyStore::new(fault, write),
            );
            expected.push(format!("{fault:?} at write {write}"));
            scenario.add("in", json!([{"value": expected.last()}]));
            scenario.store = Arc::new(store.clone());
            if let Err(error) = scenario.run() {
                assert!(error.message.contains("injected"), "{error}");
            }
            scenario.store = Arc::new(LocalStore);
            // What was committed under the promise is published under it, even if the query withdraws it.
            scenario.query["sink"]["options"]["exactlyOnce"] = Value::Bool(write % 2 == 0);
            scenario.run().unwrap();
            if !store.has_struck() {
                assert!(write > 5, "only {write} writes were tried");
                break;
            }
        }
    }
    assert_eq!(kafka.values("once", expected.len()), expected);
}
