use std::sync::Arc;

use arrow::{array::RecordBatch, json::ReaderBuilder};
use wasmill_model::{ErrorKind, types::parse_schema};

use super::{decode, encode};
use crate::abi::Table;

fn sample() -> RecordBatch {
    let ddl = "flag BOOLEAN, n INT, amount DECIMAL(5,2), name STRING, ts TIMESTAMP, \
               scores MAP<STRING,INT>, points ARRAY<STRUCT<x: BIGINT, label: STRING>>";
    let rows = r#"{"flag":true,"n":1,"amount":1.25,"name":"é","ts":5,"scores":{"a":1,"b":null},"points":[{"x":1},null]}
        {}
        {"flag":false,"n":-7,"name":"","scores":{},"points":[]}
        {"name":"last","scores":{"a":3},"points":[{"label":"p"}]}
        "#;
    let reader = ReaderBuilder::new(parse_schema(ddl).unwrap()).build(std::io::Cursor::new(rows.repeat(5)));
    reader.unwrap().next().unwrap().unwrap()
}

fn refusal(ddl: &str, rows: u32, buffers: &[&[u8]]) -> String {
    let table = Table { rows, buffers: buffers.iter().map(|buffer| buffer.to_vec()).collect() };
    let error = decode(table, &parse_schema(ddl).unwrap()).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Guest);
    error.message
}

fn offsets(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn every_slice_survives_the_round_trip() {
    let batch = sample().slice(1, 19);
    for start in 0..batch.num_rows() {
        for end in start..=batch.num_rows() {
            let back = decode(encode(&batch, start..end).unwrap(), &batch.schema()).unwrap();
            assert_eq!(back, batch.slice(start, end - start), "rows {start}..{end}");
        }
    }
}

#[test]
fn broken_buffers_are_named() {
    let cases = [
        (refusal("n INT", 2, &[&[], &[0; 7]]), "7 bytes where 8"),
        (refusal("n INT", 1, &[&[]]), "missing"),
        (refusal("n INT", 1, &[&[], &[0; 4], &[]]), "too many"),
        (refusal("n INT", 9, &[&[1], &[0; 36]]), "1 bytes where 2"),
        (refusal("s STRING", 2, &[&[], &offsets(&[0, 2, 1]), b"ab"]), "offsets"),
        (refusal("s STRING", 1, &[&[], &offsets(&[-1, 1]), b"ab"]), "offsets"),
        (refusal("s STRING", 1, &[&[], &offsets(&[0, 3]), b"ab"]), "2 bytes where 3"),
        (refusal("s STRING", 1, &[&[], &offsets(&[0, 1]), b"\xff"]), "UTF-8"),
        (refusal("s STRING", 2, &[&[], &offsets(&[0, 1, 2]), "é".as_bytes()]), "UTF-8"),
        (refusal("d DECIMAL(2,0)", 1, &[&[], &100_i128.to_le_bytes()]), "too large"),
        (refusal("a ARRAY<INT>", 1, &[&[], &offsets(&[0, i32::MAX]), &[], &[]]), "0 bytes where"),
        (refusal("m MAP<BYTE,BYTE>", 1, &[&[], &offsets(&[0, 2]), &[], &[4, 4], &[], &[1, 2]]), "twice"),
        (refusal("m MAP<BYTE,BYTE>", 1, &[&[], &offsets(&[0, 1]), &[0], &[4], &[], &[1]]), "null"),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "`{message}` lacks `{expected}`");
    }
}

#[test]
fn any_damaged_byte_gives_an_error_or_a_valid_batch() {
    let batch = sample().slice(0, 4);
    let table = encode(&batch, 0..4).unwrap();
    for (buffer, bytes) in table.buffers.iter().enumerate() {
        for (byte, flip) in (0..bytes.len()).flat_map(|byte| [(byte, 0x01), (byte, 0x80)]) {
            let mut damaged = table.clone();
            damaged.buffers[buffer][byte] ^= flip;
            match decode(damaged, &Arc::clone(batch.schema_ref())) {
                Ok(back) => back.columns().iter().for_each(|c| c.to_data().validate_full().unwrap()),
                Err(error) => assert_eq!(error.kind, ErrorKind::Guest),
            }
        }
    }
}
