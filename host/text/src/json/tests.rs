use arrow::array::StringArray;
use wasmill_model::{Zone, types};

use super::*;
use crate::{Fault, test_options};

fn options(pairs: &[(&str, &str)]) -> ReadOptions {
    ReadOptions::parse(&test_options(pairs), Zone::UTC).unwrap()
}

fn decode(schema: &str, options: &ReadOptions, lines: &[&str]) -> (Vec<String>, Vec<Fault>) {
    let mut decoder = Decoder::new(types::parse_schema(schema).unwrap().fields(), options).unwrap();
    let faults = lines.iter().filter_map(|line| decoder.push(line).unwrap()).collect();
    let batch = decoder.finish().unwrap();
    ((0..batch.num_rows()).map(|row| row_text(&batch, row, Zone::UTC)).collect(), faults)
}

const EVERY_TYPE: &str = "b BOOLEAN, t TINYINT, i BIGINT, f FLOAT, x DOUBLE, d DECIMAL(6,2), s STRING, y BINARY, day DATE, \
    at TIMESTAMP, local TIMESTAMP_NTZ, a_rather_long_column_name ARRAY<STRUCT<m: MAP<STRING,INT>>>";
const EVERY_VALUE: &str = r#"{"b":true,"t":-8,"i":-9223372036854775808,"f":"NaN","x":1.2E-4,"d":2.50,"s":"é\"\\\n\u001F😀","y":"aGk=","day":"2026-03-01","at":"2026-03-01T12:00:00.250Z","local":"2026-03-01T12:00:00.000","a_rather_long_column_name":[{"m":{"k":1,"n":null}},null,{}]}"#;

#[test]
fn every_type_is_written_as_it_was_read() {
    let (rows, faults) = decode(EVERY_TYPE, &options(&[]), &[EVERY_VALUE, "{}", EVERY_VALUE]);
    assert_eq!((rows, faults), ([EVERY_VALUE, "{}", EVERY_VALUE].map(String::from).to_vec(), vec![]));
}

#[test]
fn a_record_cut_or_damaged_anywhere_leaves_its_neighbours_whole() {
    for (at, c) in EVERY_VALUE.char_indices().skip(1) {
        let (rows, faults) = decode(EVERY_TYPE, &options(&[]), &[&EVERY_VALUE[..at], EVERY_VALUE]);
        assert_eq!((&*rows[0], &*rows[1], faults.len()), ("{}", EVERY_VALUE, 1), "cut at {at}");
        for other in ["", "\"", "[", "}", "\\", "é", "0", "n"] {
            let damaged = [&EVERY_VALUE[..at], other, &EVERY_VALUE[at + c.len_utf8()..]].concat();
            assert_eq!(
                decode(EVERY_TYPE, &options(&[]), &[&damaged, EVERY_VALUE]).0[1],
                EVERY_VALUE,
                "{damaged}"
            );
        }
    }
}

#[test]
fn a_wrong_type_costs_its_field_or_its_array() {
    let line = r#"{"n":"7", "xs":[1,"two",3], "p":{"a":1.5,"b":2}, "s":{"k": 1.50}, "n2":1, "n2":2}"#;
    let schema = "n INT, xs ARRAY<INT>, p STRUCT<a: INT, b: INT>, s STRING, n2 INT";
    let (rows, faults) = decode(schema, &options(&[]), &[line]);
    assert_eq!(rows, [r#"{"p":{"b":2},"s":"{\"k\": 1.50}","n2":2}"#]);
    assert!(faults[0].error.starts_with("`\"7\"` in column `n` is not INT"));
    assert!(decode(schema, &options(&[("mode", "dropMalformed")]), &[line]).0.is_empty());
}

#[test]
fn what_spark_loses_silently_is_reported_and_kept() {
    let (rows, faults) =
        decode("id INT", &options(&[("mode", "FAILFAST")]), &[r#"{"id":1}{"id":2}"#, r#"{"ID":3}"#]);
    assert_eq!(rows, [r#"{"id":1}"#, "{}"]);
    assert!(faults[0].error.contains(r#"`{"id":2}` follows"#) && faults[1].error.contains("\"ID\""));
}

#[test]
fn each_leniency_is_named_in_the_error_and_then_works() {
    let cases = [
        ("allowComments", "{/* c */\"s\":1} // d", "1"),
        ("allowUnquotedFieldNames", "{s:1}", "1"),
        ("allowNumericLeadingZeros", "{\"s\":01}", "01"),
        ("allowBackslashEscapingAnyCharacter", r#"{"s":"\q"}"#, "q"),
        ("allowUnquotedControlChars", "{\"s\":\"\t\"}", "\\t"),
    ];
    for (option, line, value) in cases {
        assert!(decode("s STRING", &options(&[]), &[line]).1[0].error.contains(option), "{option}");
        assert_eq!(
            decode("s STRING", &options(&[(option, "true")]), &[line]),
            (vec![format!(r#"{{"s":"{value}"}}"#)], vec![])
        );
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth: usize| format!("{{\"x\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let mut decoder = Decoder::new(&Default::default(), &options(&[])).unwrap();
    assert_eq!(decoder.push(&nested(MAX_DEPTH)).unwrap(), None);
    assert!(decoder.push(&nested(MAX_DEPTH + 1)).unwrap_err().message.contains("256"));
    assert_eq!(decoder.finish().unwrap().num_rows(), 1);
}

#[test]
fn what_fits_no_column_is_rescued() {
    let mut options = options(&[("mode", "FAILFAST")]);
    options.recovery.rescued_column = Some("rest".into());
    let lines = [r#"{"id":"x","p":{"a":1,"b":2},"new":[1, 2]}"#, r#"{"id":2}"#];
    let (rows, _) = decode("id INT, p STRUCT<a: INT>, rest STRING", &options, &lines);
    assert_eq!(
        rows,
        [r#"{"p":{"a":1},"rest":"{\"id\":\"x\",\"p\":{\"a\":1,\"b\":2},\"new\":[1,2]}"}"#, r#"{"id":2}"#]
    );
}

#[test]
fn from_json_gives_one_value_for_each_text() {
    let parse = |data_type: &str, texts: Vec<&str>| {
        let data_type = types::parse_type(data_type).unwrap();
        let values = parse_column(&StringArray::from(texts), &data_type, &options(&[])).unwrap();
        let texts = format_column(&values, &WriteOptions::new(Zone::UTC));
        texts.iter().map(|text| text.unwrap_or("NULL")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        parse("STRUCT<b: STRING>", vec![r#"{"b":[1.50, 'x']}"#, "oops", "", "[{}]"]),
        r#"{"b":"[1.5,\"x\"]"} {} NULL {}"#
    );
    assert_eq!(
        parse("ARRAY<STRUCT<n: INT>>", vec![r#"{"n":3}"#, "[1", "[null]"]),
        r#"[{"n":3}] NULL [null]"#
    );
}

#[test]
fn inference_finds_a_type_for_all_the_values() {
    let mut inference = Inference::new(&options(&[]));
    for line in [
        r#"{"n":1,"x":1,"m":1,"p":{"b":[]},"e":{}}"#,
        r#"[{"x":2.5,"m":"a","p":{"a":true},"N":2}]"#,
        r#"{"cut":1,"#,
    ] {
        inference.push(line).unwrap();
    }
    assert_eq!(
        types::ddl(&inference.fields()),
        "m STRING, n BIGINT, p STRUCT<a: BOOLEAN, b: ARRAY<STRING>>, x DOUBLE"
    );
}
