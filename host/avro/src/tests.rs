use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, StringArray},
    datatypes::DataType,
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use wasmill_model::{Options, Zone, types};
use wasmill_text::json;

use super::*;

/// The record of the Avro specification's own example, where {a: 27, b: "foo"} is 36 06 66 6f 6f.
const PAIR: &str = r#"{"type": "record", "name": "test", "fields": [{"name": "a", "type": "long"}, {"name": "b", "type": "string"}]}"#;
const FOO: &[u8] = b"\x36\x06foo";

const RICH: &str = r#"{"type": "record", "name": "r", "namespace": "shop", "fields": [
    {"name": "suit", "type": {"type": "enum", "name": "suit", "symbols": ["CLUBS", "HEARTS"]}},
    {"name": "suits", "type": {"type": "array", "items": ["null", "suit"]}},
    {"name": "pin", "type": ["null", {"type": "fixed", "name": "pin", "size": 2}]},
    {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}},
    {"name": "count", "type": ["int", "long"]},
    {"name": "either", "type": ["null", "string", "boolean"]},
    {"name": "inner", "type": ["null", {"type": "record", "name": "i", "fields": [
        {"name": "n", "type": "int"}, {"name": "u", "type": ["float", "double"]}]}]},
    {"name": "tags", "type": {"type": "map", "values": "double"}}]}"#;
const RICH_ROWS: [&str; 2] = [
    r#"{"suit":"HEARTS","suits":["CLUBS",null],"pin":"AQI=","id":"x","at":"1969-12-31T23:59:59.999Z","price":-12.50,"count":5000000000,"either":{"member1":true},"inner":{"n":1,"u":0.5},"tags":{"k":1.5}}"#,
    r#"{"suit":"CLUBS","suits":[],"id":"","at":"2024-01-01T00:00:00.000Z","price":0.00,"count":1,"tags":{}}"#,
];

fn options(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().copied().collect()
}

fn reader(schema: &str) -> Reader {
    Reader::new(Some(schema), None, &Options::default(), None).unwrap()
}

fn record(ddl: &str) -> DataType {
    DataType::Struct(types::parse_schema(ddl).unwrap().fields().clone())
}

fn parse(rows: &[&str], data_type: &DataType) -> ArrayRef {
    let options = json::ReadOptions::parse(&options(&[("mode", "FAILFAST")]), Zone::UTC).unwrap();
    json::parse_column(&StringArray::from(rows.to_vec()), data_type, &options).unwrap()
}

fn show(values: &ArrayRef) -> Vec<String> {
    let texts = json::format_column(values, &json::WriteOptions::new(Zone::UTC));
    texts.iter().map(|text| text.unwrap_or("null").to_owned()).collect()
}

fn encode(rows: &[&str], data_type: &DataType, schema: Option<&str>) -> wasmill_model::Result<BinaryArray> {
    Writer::new(data_type, schema, &Options::default(), None)?.encode(&parse(rows, data_type))
}

#[test]
fn the_specifications_examples_are_read_and_written() {
    let pair = reader(PAIR);
    assert_eq!(show(&pair.decode(&vec![FOO].into()).unwrap().values), [r#"{"a":27,"b":"foo"}"#]);
    assert_eq!(
        encode(&[r#"{"b":"foo","a":27}"#], &record("b STRING, a INT"), Some(PAIR)).unwrap().value(0),
        FOO
    );
    let longs = reader(r#"{"type": "array", "items": "long"}"#);
    assert_eq!(show(&longs.decode(&vec![&b"\x04\x06\x36\x00"[..]].into()).unwrap().values), ["[3,27]"]);
    let text = reader(r#"["null", "string"]"#).decode(&vec![&b"\x00"[..], b"\x02\x02a"].into()).unwrap();
    assert_eq!(text.values.as_string::<i32>(), &StringArray::from(vec![None, Some("a")]));
}

#[test]
fn avro_types_map_to_sparks_and_back() {
    let rich = reader(RICH);
    let ddl = "suit STRING, suits ARRAY<STRING>, pin BINARY, id STRING, at TIMESTAMP, price DECIMAL(6,2), \
               count BIGINT, either STRUCT<member0: STRING, member1: BOOLEAN>, inner STRUCT<n: INT, u: DOUBLE>, \
               tags MAP<STRING,DOUBLE>";
    assert_eq!(rich.data_type(), &record(ddl));
    let bytes = encode(&RICH_ROWS, rich.data_type(), Some(RICH)).unwrap();
    assert_eq!(show(&rich.decode(&bytes).unwrap().values), RICH_ROWS);
}

#[test]
fn a_reader_and_a_writer_serve_one_column_after_another() {
    let without_unions = RICH.replace(r#"["int", "long"]"#, r#""long""#).replace(r#"["float", "double"]"#, r#""double""#).replace(
        r#"["null", "string", "boolean"]"#,
        r#"["null", {"type": "record", "name": "e", "fields": [{"name": "member1", "type": "boolean"}]}]"#,
    );
    for schema in [RICH, &without_unions] {
        let reader = reader(schema);
        let writer = Writer::new(reader.data_type(), Some(schema), &Options::default(), None).unwrap();
        for rows in [&RICH_ROWS[..], &RICH_ROWS[..1], &RICH_ROWS[1..], &RICH_ROWS[..]] {
            let bytes = writer.encode(&parse(rows, reader.data_type())).unwrap();
            assert_eq!(show(&reader.decode(&bytes).unwrap().values), rows);
        }
    }
}

#[test]
fn a_schema_is_derived_from_a_type() {
    let data_type = record(
        "t TINYINT, d DATE, n TIMESTAMP_NTZ, m DECIMAL(38,2), s STRUCT<m: DECIMAL(3,0)>, l ARRAY<STRUCT<f: FLOAT>>",
    );
    let rows = [
        r#"{"t":-3,"d":"2020-02-29","n":"2020-01-01T01:02:03.000","m":-1.25,"s":{"m":999},"l":[{"f":1.5},null]}"#,
        "{}",
    ];
    let reader = Reader::new(None, Some(data_type.clone()), &Options::default(), None).unwrap();
    assert_eq!(show(&reader.decode(&encode(&rows, &data_type, None).unwrap()).unwrap().values), rows);
    assert_eq!(
        encode(&[r#"{"a":27}"#], &record("a BIGINT, b STRING"), None).unwrap().value(0),
        b"\x00\x36\x02"
    );
}

#[test]
fn an_old_value_is_resolved_against_a_newer_schema() {
    let newer = r#"{"type": "record", "name": "test", "fields": [
        {"name": "c", "type": "int", "default": 7}, {"name": "a", "type": "double"}]}"#;
    let reader = Reader::new(Some(PAIR), None, &options(&[("avroSchema", newer)]), None).unwrap();
    assert_eq!(show(&reader.decode(&vec![FOO].into()).unwrap().values), [r#"{"c":7,"a":27.0}"#]);
}

#[test]
fn each_bad_value_fails_alone() {
    let framed = [b"\0\0\0\0\x07", FOO].concat();
    let bad: [&[u8]; 5] = [b"\xff\x00", b"", b"\x36\x06fo", b"\x36\x02\xff", &framed];
    let values: Vec<_> = bad.iter().flat_map(|bad| [Some(FOO), Some(*bad), None]).collect();
    let Decoded { values, failures } = reader(PAIR).decode(&values.into()).unwrap();
    assert_eq!(show(&values), [r#"{"a":27,"b":"foo"}"#, "null", "null"].repeat(5));
    assert_eq!(failures.iter().map(|(row, _)| *row).collect::<Vec<_>>(), [1, 4, 7, 10, 13]);
    assert!(failures[4].1.contains("`confluentFormat`"), "{failures:?}");
}

#[test]
fn damaged_bytes_never_panic_or_spoil_their_neighbours() {
    let (rich, mut random) = (reader(RICH), StdRng::seed_from_u64(8));
    let good = encode(&RICH_ROWS[..1], rich.data_type(), Some(RICH)).unwrap().value(0).to_vec();
    let mut values = Vec::new();
    for _ in 0..400 {
        let mut damaged = good.clone();
        (0..2).for_each(|_| damaged[random.random_range(0..good.len())] = random.random());
        values.extend([damaged, good.clone()]);
    }
    let decoded = rich.decode(&BinaryArray::from_iter_values(values)).unwrap();
    assert!(decoded.failures.len() > 100);
    for (row, shown) in show(&decoded.values).iter().enumerate().skip(1).step_by(2) {
        assert_eq!(shown, RICH_ROWS[0], "row {row}");
    }
}

#[test]
fn what_does_not_fit_is_named() {
    let refusal = |row, ddl, schema| encode(&[row], &record(ddl), Some(schema)).unwrap_err().message;
    assert!(refusal(r#"{"a":1}"#, "a INT, b STRING", PAIR).starts_with("`b` is NULL"));
    assert!(refusal("{}", "a STRING, b STRING", PAIR).starts_with("`a` is STRING"));
    assert!(refusal("{}", "a INT", PAIR).contains("needs the field `b`"));
    assert!(refusal("{}", "a INT, b STRING, z INT", PAIR).contains("no field `z`"));
    let list = r#"{"type": "record", "name": "l", "fields": [{"name": "next", "type": ["null", "l"]}]}"#;
    assert!(refusal("{}", "next INT", list).contains("without recursion"));
    let spade = RICH_ROWS[1].replace("CLUBS", "SPADES");
    let error = encode(&[&spade], reader(RICH).data_type(), Some(RICH)).unwrap_err();
    assert!(error.message.starts_with("`suit` is `SPADES`"), "{error}");
}
