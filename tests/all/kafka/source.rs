use rdkafka::{
    Message,
    message::{Header, OwnedHeaders},
    producer::{BaseRecord, Producer},
};
use serde_json::{Value, json};
use wasmill_model::ErrorKind;

use super::{
    Kafka,
    broker::{PATIENCE, record, send_with},
    reading, rows_read, scenario, source_options, texts,
};
use crate::support::{Scenario, eventually, sorted};

#[test]
fn records_have_sparks_columns() {
    let kafka = Kafka::shared();
    kafka.create("columns", 2);
    let headers = OwnedHeaders::new()
        .insert(Header { key: "h", value: Some("x") })
        .insert(Header::<&str> { key: "h", value: None });
    let tombstone = BaseRecord::to("columns").partition(1).key(&b"k"[..]).timestamp(2000);
    kafka.send_all([record("columns", 0, "v").key(b"k").timestamp(1500).headers(headers), tombstone]);
    let mut scenario = scenario(
        &kafka,
        "sources: {a: {format: kafka, options: {subscribe: columns, startingOffsets: earliest, includeHeaders: true}}}",
    );
    let run = scenario.expect_new_rows(json!([
        {"key": "aw==", "value": "dg==", "topic": "columns", "partition": 0, "offset": 0, "timestamp": "1970-01-01T00:00:01.500Z",
         "timestampType": 0, "headers": [{"key": "h", "value": "eA=="}, {"key": "h"}]},
        {"key": "aw==", "topic": "columns", "partition": 1, "offset": 0, "timestamp": "1970-01-01T00:00:02.000Z", "timestampType": 0},
    ]));
    let source = &run.last().sources[0];
    assert_eq!(
        (&*source.description, &source.end_offset),
        ("KafkaV2[Subscribe[columns]]", &json!({"columns": {"0": 1, "1": 1}}))
    );
}

#[test]
fn a_query_starts_at_the_latest_offsets_and_remembers_them_without_any_row() {
    let kafka = Kafka::shared();
    kafka.create("latest", 1);
    kafka.send("latest", 0, &["old"]);
    let mut scenario = reading(&kafka, "subscribe: latest");
    source_options(&mut scenario).as_object_mut().unwrap().remove("startingOffsets");
    scenario.expect_new_rows(json!([]));
    kafka.send("latest", 0, &["new"]);
    scenario.expect_new_rows(texts(&["new"]));
    assert!(scenario.expect_new_rows(json!([])).progress.is_empty());
}

#[test]
fn offsets_and_timestamps_bound_a_backfill() {
    let kafka = Kafka::shared();
    kafka.create("bounds", 2);
    let values = [(0, "a", 1000), (0, "b", 2000), (0, "c", 3000), (1, "x", 1000), (1, "y", 2000)];
    kafka.send_all(values.map(|(partition, value, time)| record("bounds", partition, value).timestamp(time)));
    let with = |options: Value| {
        let mut scenario = reading(&kafka, "subscribe: bounds");
        let all = source_options(&mut scenario).as_object_mut().unwrap();
        all.extend(options.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        scenario
    };
    let offsets = json!({"startingOffsets": r#"{"bounds":{"0":1,"1":-2}}"#, "endingOffsets": r#"{"bounds":{"0":2,"1":-1}}"#});
    with(offsets).expect_new_rows(texts(&["b", "x", "y"]));
    with(json!({"startingTimestamp": 1500, "endingTimestamp": 2500})).expect_new_rows(texts(&["b", "y"]));
    with(json!({"subscribe": null, "assign": r#"{"bounds":[1]}"#})).expect_new_rows(texts(&["x", "y"]));

    let mut late = with(json!({"startingOffsetsByTimestamp": r#"{"bounds":{"0":2500,"1":2500}}"#}));
    assert!(late.run().unwrap_err().message.contains("partition 1 has no record at or after"));
    source_options(&mut late)["startingOffsetsByTimestampStrategy"] = json!("latest");
    late.expect_new_rows(texts(&["c"]));
    let partial = with(json!({"startingOffsets": r#"{"bounds":{"0":1}}"#})).run().unwrap_err();
    assert!(partial.message.contains("lacks topic bounds partition 1"), "{partial}");
    assert!(with(json!({"subscribe": "bonds"})).run().unwrap_err().message.contains("has no topic bonds"));

    let mut table = scenario(
        &kafka,
        "sources: {a: {format: json, schema: o BIGINT, options: {path: in}}}
tables: {t: {format: kafka, options: {subscribe: bounds}}}
steps: [{sql: SELECT CAST(value AS STRING) AS v FROM a JOIN t ON o = t.offset}]",
    );
    table.add("in", json!([{"o": 1}]));
    table.expect_new_rows(texts(&["b", "y"]));
}

#[test]
fn a_limit_is_shared_among_partitions_and_the_rest_shows_as_lag() {
    let kafka = Kafka::shared();
    kafka.create("limit", 2);
    kafka.send("limit", 0, &["a"; 8]);
    kafka.send("limit", 1, &["b"; 4]);
    let run = reading(&kafka, "subscribe: limit, maxOffsetsPerTrigger: 6").run().unwrap();
    let batches: Vec<_> = run
        .progress
        .iter()
        .map(|it| (it.sources[0].end_offset["limit"].clone(), it.sources[0].backlog.rows))
        .collect();
    assert_eq!(batches, [(json!({"0": 4, "1": 2}), Some(6)), (json!({"0": 8, "1": 4}), Some(0))]);
    assert_eq!(run.progress[0].sources[0].latest_offset, json!({"limit": {"0": 8, "1": 4}}));
}

#[test]
fn a_backlog_larger_than_the_buffers_is_one_batch_and_keeps_its_order() {
    let kafka = Kafka::shared();
    kafka.create("large", 1);
    kafka.create("large-out", 1);
    let values: Vec<String> = (0..90_000).map(|number| number.to_string()).collect();
    kafka.send("large", 0, &values);
    let scenario = scenario(
        &kafka,
        "sources: {a: {format: kafka, options: {subscribe: large, startingOffsets: earliest, kafka.queued.min.messages: 1000}}}
sink: {format: kafka, options: {topic: large-out, exactlyOnce: true, kafka.queue.buffering.max.messages: 1000}}",
    );
    assert_eq!(scenario.run().unwrap().progress.len(), 1);
    assert!(kafka.values("large-out", values.len()) == values);
}

#[test]
fn partitions_and_topics_added_on_the_way_are_read_from_their_start() {
    let kafka = Kafka::shared();
    kafka.create("grow-1", 1);
    kafka.create("overgrow-1", 1);
    kafka.send("overgrow-1", 0, &["unmatched"]);
    let mut scenario = reading(&kafka, "subscribePattern: 'grow-.'");
    source_options(&mut scenario)["startingOffsets"] = json!("latest");
    scenario.query["trigger"] = json!({"realTime": "100 milliseconds"});
    let mut running = scenario.start().unwrap();
    running.wait_until("the first commit", |run| !run.progress.is_empty());
    kafka.grow("grow-1", 2);
    kafka.create("grow-2", 1);
    [("grow-1", 0, "a"), ("grow-1", 1, "b"), ("grow-2", 0, "c")]
        .iter()
        .for_each(|(topic, at, value)| kafka.send(topic, *at, &[value]));
    running.wait_until("three rows", |run| rows_read(run) == 3);
    running.stop().unwrap();

    kafka.grow("grow-2", 2);
    kafka.send("grow-2", 1, &["d"]);
    scenario.query["trigger"] = json!("availableNow");
    scenario.expect_new_rows(texts(&["a", "b", "c", "d"]));
}

#[test]
fn aborted_records_and_markers_are_passed_over_and_an_open_transaction_is_waited_for() {
    let kafka = Kafka::shared();
    kafka.create("aborted", 1);
    let [first, second] = ["first", "second"].map(|id| {
        let producer = kafka.producer(&[("transactional.id", id), ("transaction.timeout.ms", "600000")]);
        producer.init_transactions(PATIENCE).unwrap();
        producer
    });
    let begin = |producer: &rdkafka::producer::BaseProducer, value: &str| {
        producer.begin_transaction().unwrap();
        send_with(producer, [record("aborted", 0, value)]);
    };
    let mut scenario = reading(&kafka, "subscribe: aborted");
    scenario.query["trigger"] = Value::Null;
    let mut running = scenario.start().unwrap();
    let mut reach = |end: i64| {
        running.wait_until("the end", |run| {
            run.progress.last().is_some_and(|it| it.sources[0].end_offset["aborted"]["0"] == end)
        });
    };
    begin(&first, "kept");
    first.commit_transaction(PATIENCE).unwrap();
    reach(2);
    // The stable offset then lies after an aborted record, and before its marker.
    begin(&first, "aborted");
    begin(&second, "open");
    first.abort_transaction(PATIENCE).unwrap();
    reach(3);
    running.stop().unwrap();
    scenario.query["trigger"] = json!("availableNow");
    scenario.expect_new_rows(texts(&["kept"]));

    second.commit_transaction(PATIENCE).unwrap();
    kafka.values("aborted", 2);
    scenario.expect_new_rows(texts(&["open"]));
    reading(&kafka, "subscribe: aborted, maxOffsetsPerTrigger: 1").expect_new_rows(texts(&["kept", "open"]));
    reading(&kafka, "subscribe: aborted, kafka.isolation.level: read_uncommitted")
        .expect_new_rows(texts(&["kept", "aborted", "open"]));
}

#[test]
fn the_gaps_of_a_compacted_topic_are_no_data_loss() {
    let kafka = Kafka::shared();
    kafka.create_with(
        "compacted",
        1,
        &[("cleanup.policy", "compact"), ("segment.ms", "1000"), ("min.cleanable.dirty.ratio", "0")],
    );
    let keyed =
        |key: &'static str, value, time| record("compacted", 0, value).key(key.as_bytes()).timestamp(time);
    kafka.send_all([
        keyed("a", "a1", 1),
        keyed("b", "b1", 1),
        keyed("a", "a2", 1),
        keyed("a", "a3", 1),
        keyed("a", "a4", 1),
    ]);
    kafka.send_all([keyed("c", "c1", 10_000)]);
    eventually("compaction", || {
        kafka.read("compacted").iter().map(Message::offset).eq([1, 4, 5]).then_some(())
    });
    reading(&kafka, "subscribe: compacted, maxOffsetsPerTrigger: 1")
        .expect_new_rows(texts(&["b1", "a4", "c1"]));
}

#[test]
fn lost_offsets_fail_the_query_unless_it_says_otherwise() {
    let kafka = Kafka::shared();
    kafka.create("lost", 1);
    kafka.send("lost", 0, &["0"]);
    let mut scenario = reading(&kafka, "subscribe: lost");
    scenario.expect_new_rows(texts(&["0"]));
    let mut survive = |loss: &str, rows: &[&str]| {
        source_options(&mut scenario)["failOnDataLoss"] = json!(true);
        let error = scenario.run().unwrap_err();
        assert!(error.kind == ErrorKind::Data && error.message.contains(loss), "{error}");
        source_options(&mut scenario)["failOnDataLoss"] = json!(false);
        let logs = scenario.expect_new_rows(texts(rows)).logs;
        assert!(logs.iter().any(|line| line.contains(loss)), "{logs:?}");
    };
    kafka.send("lost", 0, &["1", "2", "3"]);
    kafka.expire("lost", 3);
    survive("offsets 1 to 2 of topic lost partition 0 were deleted", &["3"]);
    kafka.delete("lost");
    kafka.create("lost", 1);
    survive("ends at offset 0, before 4", &[]);
    kafka.delete("lost");
    survive("topic lost partition 0 is gone", &[]);
    kafka.create("lost", 1);
    kafka.send("lost", 0, &["anew"]);
    scenario.expect_new_rows(texts(&["anew"]));
}

#[test]
fn a_running_query_outlives_its_topic_if_it_may_lose_data() {
    let kafka = Kafka::shared();
    kafka.create("reborn", 1);
    kafka.send("reborn", 0, &["a", "b"]);
    let mut scenario = reading(&kafka, "subscribe: reborn, failOnDataLoss: false");
    scenario.query["trigger"] = Value::Null;
    let mut running = scenario.start().unwrap();
    let mut reach = |end: Value| {
        running.wait_until("the end", |run| {
            run.progress.last().is_some_and(|it| it.sources[0].end_offset == end)
        })
    };
    reach(json!({"reborn": {"0": 2}}));
    kafka.delete("reborn");
    assert!(reach(json!({})).logs.iter().any(|line| line.contains("is gone")));
    kafka.create("reborn", 1);
    kafka.send("reborn", 0, &["c"]);
    reach(json!({"reborn": {"0": 1}}));
    assert_eq!(Value::from(scenario.rows("out")), texts(&["a", "b", "c"]));
}

#[test]
fn a_batch_can_wait_for_enough_offsets() {
    let kafka = Kafka::shared();
    kafka.create("least", 1);
    let mut scenario = reading(&kafka, "subscribe: least, minOffsetsPerTrigger: 3");
    scenario.query["trigger"] = Value::Null;
    let mut running = scenario.start().unwrap();
    running.wait_until("the first batch", |run| !run.progress.is_empty());
    ["a", "b", "c"].iter().for_each(|value| kafka.send("least", 0, &[value]));
    assert_eq!(running.wait_until("a batch", |run| run.progress.len() > 1).last().num_input_rows, 3);
}

#[test]
fn a_cluster_that_does_not_answer_is_named() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let options =
        format!("subscribe: a, kafka.bootstrap.servers: '{address}', kafka.default.api.timeout.ms: 1");
    let error = Scenario::new(&format!("sources: {{a: {{format: kafka, options: {{{options}}}}}}}"))
        .run()
        .unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains(&address.to_string()), "{error}");
}

#[test]
fn a_logged_range_is_read_again_even_if_part_of_it_has_expired() {
    let kafka = Kafka::shared();
    kafka.create("replay", 1);
    kafka.send("replay", 0, &["1", "2", "x"]);
    let mut scenario = reading(&kafka, "subscribe: replay");
    let sql = |cast: &str| json!(format!("SELECT {cast}(CAST(value AS STRING) AS INT) AS n, offset FROM a"));
    scenario.query["steps"][0]["sql"] = sql("CAST");
    scenario.run().unwrap_err();
    kafka.send("replay", 0, &["4"]);
    kafka.expire("replay", 1);
    scenario.query["steps"][0]["sql"] = sql("try_cast");
    assert!(scenario.run().unwrap_err().message.contains("offsets 0 to 0 of topic replay"));
    source_options(&mut scenario)["failOnDataLoss"] = json!(false);
    let run = scenario.expect_new_rows(json!([{"n": 2, "offset": 1}, {"offset": 2}, {"n": 4, "offset": 3}]));
    assert_eq!(run.progress.iter().map(|it| it.num_input_rows).collect::<Vec<_>>(), [2, 1]);
}

fn decoding(kafka: &Kafka, topic: &str, format: &str, rest: &str) -> Scenario {
    let options = format!("{{subscribe: {topic}, startingOffsets: earliest, valueFormat: {format}}}");
    scenario(
        kafka,
        &format!(
            "sources: {{a: {{format: kafka, schema: 'n INT, topic STRING', options: {options}}}}}\n{rest}"
        ),
    )
}

#[test]
fn one_bad_record_is_one_dead_letter() {
    let kafka = Kafka::shared();
    let formats: [(&str, [&[u8]; 2]); 3] = [
        ("json", [br#"{"n":1,"topic":"x"}"#, br#"{"n":2}"#]),
        ("csv", [b"1,x\n", b"2,"]),
        ("avro", [b"\x00\x02\x00\x02x", b"\x00\x04\x02"]),
    ];
    for (format, [first, last]) in formats {
        kafka.create(format, 2);
        kafka.send(format, 1, &[first, b"\xff\x00", last]);
        let mut scenario =
            decoding(&kafka, format, format, "deadLetters: {format: json, options: {path: letters}}");
        scenario.expect_new_rows(json!([{"n": 1, "topic": "x"}, {"n": 2}]));
        let [letter] = &scenario.rows("letters")[..] else {
            panic!("{format}: {:?}", scenario.rows("letters"))
        };
        let origin = format!("topic {format} partition 1 offset 1");
        assert_eq!([&letter["reason"], &letter["raw"], &letter["origin"]], ["malformed", "/wA=", &origin]);

        let mut strict = decoding(&kafka, format, format, "");
        source_options(&mut strict)["mode"] = json!("FAILFAST");
        assert!(strict.run().unwrap_err().message.contains(&origin));
    }
}

#[test]
fn decoded_rows_keep_their_records_columns() {
    let kafka = Kafka::shared();
    kafka.create("decoded", 1);
    let tombstone = BaseRecord::to("decoded").key(&b"k"[..]);
    kafka.send_all([
        record("decoded", 0, r#"[{"n":1},{"n":2,"topic":"own"}]"#),
        tombstone,
        record("decoded", 0, "{"),
    ]);
    let sql = "SELECT *, offset, _metadata.topic AS source, value IS NULL AS deleted FROM a";
    let run =
        decoding(&kafka, "decoded", "json", &format!("steps: [{{sql: '{sql}'}}]")).expect_new_rows(json!([
            {"n": 1, "offset": 0, "source": "decoded", "deleted": false},
            {"n": 2, "topic": "own", "offset": 0, "source": "decoded", "deleted": false},
            {"offset": 1, "source": "decoded", "deleted": true},
            {"offset": 2, "source": "decoded", "deleted": false},
        ]));
    assert_eq!((run.last().sources[0].num_malformed_rows, run.logs.len()), (1, 1));
}

#[test]
fn the_watermark_can_follow_the_slowest_partition() {
    let kafka = Kafka::shared();
    kafka.create("skewed", 2);
    let send =
        |partition, seconds: i64| kafka.send_all([record("skewed", partition, "").timestamp(seconds * 1000)]);
    let counts = |per_partition: bool| {
        let mut scenario =
            reading(&kafka, &format!("subscribe: skewed, watermarkPerPartition: {per_partition}"));
        scenario.query["steps"] = json!([
            {"name": "timed", "withWatermark": {"column": "timestamp", "delay": "0 seconds", "idleAfter": "1 hour"}},
            {"sql": "SELECT CAST(window.start AS BIGINT) AS start, count(*) AS n FROM timed GROUP BY window(timestamp, '10 seconds')"},
        ]);
        scenario
    };
    let (mut fastest, mut slowest) = (counts(false), counts(true));
    send(0, 101);
    send(1, 11);
    fastest.expect_new_rows(json!([{"start": 10, "n": 1}]));
    slowest.expect_new_rows(json!([]));
    send(1, 12);
    fastest.expect_new_rows(json!([]));
    slowest.expect_new_rows(json!([]));
    send(1, 25);
    slowest.expect_new_rows(json!([{"start": 10, "n": 2}]));

    // A partition that has been quiet for `idleAfter` no longer counts.
    slowest.query["trigger"] = Value::Null;
    let mut running = slowest.start().unwrap();
    running.wait_until("an idle query", |run| run.idles > 0);
    slowest.advance_clock(3600);
    running.wait_until("a batch", |run| !run.progress.is_empty());
    assert_eq!(slowest.rows("out"), sorted(vec![json!({"start": 10, "n": 2}), json!({"start": 20, "n": 1})]));
}

#[test]
fn tls_with_sasl_works_and_a_wrong_login_says_so() {
    let kafka = Kafka::shared();
    kafka.create("secured", 1);
    kafka.create("secured-out", 1);
    kafka.send("secured", 0, &["secret"]);
    let (servers, certificate) = kafka.secured();
    let query = |login: &str| {
        let common =
            format!("kafka.bootstrap.servers: '{servers}', kafka.security.protocol: SASL_SSL, {login}");
        let mut scenario = Scenario::new(&format!(
            "sources: {{a: {{format: kafka, options: {{subscribe: secured, startingOffsets: earliest, {common}}}}}}}
sink: {{format: kafka, options: {{topic: secured-out, exactlyOnce: true, {common}}}}}"
        ));
        scenario.write("ca.pem", std::fs::read(&certificate).unwrap());
        scenario.run()
    };
    let scram =
        "kafka.sasl.mechanism: SCRAM-SHA-512, kafka.sasl.username: alice, kafka.sasl.password: alice-secret";
    query(&format!("{scram}, kafka.ssl.ca.location: ca.pem")).unwrap();
    let plain = r#"kafka.sasl.mechanism: PLAIN, kafka.ssl.truststore.type: PEM, kafka.ssl.truststore.location: ca.pem,
        kafka.sasl.jaas.config: 'PlainLoginModule required username="alice" password="alice-secret";'"#;
    query(plain).unwrap();
    assert_eq!(kafka.values("secured-out", 2), ["secret"; 2]);

    let refused = query(&plain.replace("alice-secret", "guess")).unwrap_err();
    assert!(refused.message.contains("Invalid username or password"), "{refused}");
    let untrusted = query(scram).unwrap_err();
    assert!(untrusted.message.contains("certificate"), "{untrusted}");
}
