//! Avro through SQL and through Kafka. The schema registry is a stand-in.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

use rdkafka::Message;
use serde_json::{Value, json};
use wasmill_model::ErrorKind;

use super::{Kafka, scenario, source_options};
use crate::support::Scenario;

const ORDER: &str = r#"{"type": "record", "name": "order", "fields": [{"name": "id", "type": "long"}]}"#;
const COLOUR: &str = r#"{"type": "enum", "name": "shop.colour", "symbols": ["RED", "BLUE"]}"#;
const NEWER_ORDER: &str = r#"{"type": "record", "name": "order", "fields": [
    {"name": "id", "type": "long"}, {"name": "colour", "type": "shop.colour", "default": "RED"}]}"#;

/// Serves Confluent's API to the login `me:secret`. A schema's id is its place, from 1.
fn registry(mut entries: Vec<(String, Value)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(|stream| answer(stream.unwrap(), &mut entries)));
    url
}

fn answer(mut stream: TcpStream, entries: &mut Vec<(String, Value)>) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|it| it.0.eq_ignore_ascii_case(name))
            .map(|it| it.1)
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let is_known = header("authorization") == Some("Basic bWU6c2VjcmV0");
    let found = match head[0].split(' ').nth(1).unwrap().split('/').collect::<Vec<_>>()[1..] {
        _ if !is_known => None,
        ["schemas", "ids", id] => id.parse::<usize>().unwrap().checked_sub(1),
        ["subjects", subject, "versions"] => {
            entries.push((subject.into(), serde_json::from_slice(&body).unwrap()));
            Some(entries.len() - 1)
        }
        ["subjects", subject, "versions", _] => entries.iter().rposition(|(name, _)| name == subject),
        _ => None,
    };
    let (status, body) = match found.and_then(|at| Some((at, entries.get(at)?.1.clone()))) {
        Some((at, mut entry)) => {
            entry["id"] = json!(at + 1);
            (200, entry)
        }
        None if is_known => (404, json!({"error_code": 40403, "message": "Schema not found"})),
        None => (401, json!({"error_code": 401, "message": "Unauthorized"})),
    };
    let body = body.to_string();
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
}

fn selecting(columns: &str) -> Scenario {
    let mut scenario =
        Scenario::new("sources: {a: {format: json, schema: 'id INT, raw BINARY', options: {path: in}}}");
    scenario.query["steps"] = json!([{"sql": format!("SELECT {columns} FROM a")}]);
    scenario.add("in", json!([{"id": 27, "raw": "/w=="}]));
    scenario
}

#[test]
fn sql_writes_and_reads_avro_bare_and_framed() {
    let login =
        format!("'schemaRegistryUrl', '{}', 'schemaRegistryUserInfo', 'me:secret'", registry(Vec::new()));
    let registered = format!("to_avro(struct(id), '{ORDER}', map({login}, 'schemaRegistrySubject', 's'))");
    let framed = format!("to_avro(struct(id), '{ORDER}', map('schemaId', '258'))");
    selecting(&format!(
        "hex(to_avro(struct(id), '{ORDER}')) AS bare, hex({framed}) AS framed,
         from_avro({framed}, '{ORDER}', map('confluentFormat', 'true')).id AS skipped,
         from_avro({registered}, '{ORDER}', map({login})) AS registered,
         from_avro(raw, '{ORDER}', map('mode', 'PERMISSIVE')) AS bad"
    ))
    .expect_new_rows(
        json!([{"bare": "36", "framed": "000000010236", "skipped": 27, "registered": {"id": 27}, "bad": {}}]),
    );
    let error = selecting(&format!("from_avro(raw, '{ORDER}') AS bad")).run().unwrap_err();
    assert!(error.kind == ErrorKind::Data && error.message.contains("PERMISSIVE"), "{error}");
}

#[test]
fn each_record_is_read_with_the_schema_that_it_names() {
    let kafka = Kafka::shared();
    kafka.create("orders", 1);
    kafka.create("orders-out", 1);
    let references = json!([{"name": "shop.colour", "subject": "colour", "version": 1}]);
    let url = registry(vec![
        ("orders-value".into(), json!({"schema": ORDER})),
        ("colour".into(), json!({"schema": COLOUR})),
        ("orders-value".into(), json!({"schema": NEWER_ORDER, "references": references})),
    ]);
    kafka.send(
        "orders",
        0,
        &[&b"\0\0\0\0\x03\x02\x02"[..], b"\0\0\0\0\x01\x04", b"\0\0\0\0\x63\x06", b"\xff\x00"],
    );
    let avro = format!("valueFormat: avro, schemaRegistryUrl: '{url}', schemaRegistryUserInfo: 'me:secret'");
    let query = format!(
        "sources: {{a: {{format: kafka, options: {{subscribe: orders, startingOffsets: earliest, {avro}}}}}}}
deadLetters: {{format: json, options: {{path: letters}}}}\n"
    );
    let mut newest = scenario(&kafka, &query);
    newest.expect_new_rows(json!([{"id": 1, "colour": "BLUE"}, {"id": 2, "colour": "RED"}]));
    let errors = newest.rows("letters").iter().map(|letter| letter["error"].to_string()).collect::<String>();
    assert!(errors.contains("schema 99") && errors.contains("zero byte"), "{errors}");

    let mut declared =
        scenario(&kafka, &format!("{query}sink: {{format: kafka, options: {{topic: orders-out, {avro}}}}}"));
    declared.query["sources"]["a"]["schema"] = json!("colour STRING");
    // A registry that cannot be asked condemns no record.
    source_options(&mut declared)["schemaRegistryUserInfo"] = json!("me:guess");
    assert!(declared.run().unwrap_err().message.contains("`schemaRegistryUserInfo`"));
    source_options(&mut declared)["schemaRegistryUserInfo"] = json!("me:secret");
    declared.run().unwrap();
    let records = kafka.read("orders-out");
    let values: Vec<_> = records.iter().map(|record| record.payload().unwrap()).collect();
    assert_eq!(values, [&b"\0\0\0\0\x04\x00\x08BLUE"[..], b"\0\0\0\0\x04\x02"]);
}
