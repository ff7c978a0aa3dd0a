use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use wasmill_model::types::parse_schema;

use super::*;

fn rows(ddl: &str, json: &str) -> RecordBatch {
    let reader = arrow::json::ReaderBuilder::new(parse_schema(ddl).unwrap()).build(json.as_bytes());
    reader.unwrap().next().unwrap().unwrap()
}

#[test]
fn every_type_comes_back_from_a_slice() {
    let batch = rows(
        "b BOOLEAN, i INT, d DECIMAL(20,2), t TIMESTAMP, m MAP<STRING,ARRAY<STRUCT<x: DOUBLE, s: STRING>>>, v VOID",
        r#"{"i": 9} {"b": true, "i": -1, "d": 1.25, "t": 5, "m": {"é": [null, {"x": -0.0, "s": ""}], "": null}} {}"#,
    )
    .slice(1, 2);
    let mut decoder = Decoder::new(batch.schema().fields()).unwrap();
    for row in Encoder::values(batch.columns()).unwrap().rows(2).iter() {
        assert!(decoder.push(row).unwrap().is_empty());
    }
    assert_eq!(decoder.finish().unwrap(), batch.columns());
}

#[test]
fn a_column_at_a_time_gives_the_bytes_of_a_row_at_a_time() {
    for length in [0, 126, 127] {
        let row = |n| {
            format!(
                r#"{{"b": {}, "i": {n}, "w": {{"t": {n}, "s": "{}"}}, "f": -0.0}}"#,
                n == 2,
                "x".repeat(length)
            )
        };
        let batch = rows(
            "b BOOLEAN, i INT, w STRUCT<t: TIMESTAMP, s: STRING>, f DOUBLE",
            &[1, 2, -3].map(row).concat(),
        );
        let encoder = Encoder::keys(batch.slice(1, 2).columns()).unwrap();
        for (row, bytes) in encoder.rows(2).iter().enumerate() {
            let mut alone = Vec::new();
            encoder.write(row, &mut alone);
            assert_eq!(bytes, alone);
        }
    }
}

#[test]
fn the_stored_bytes_and_key_groups_never_change() {
    let batch = rows(
        "n BIGINT, s STRING, a ARRAY<SMALLINT>, b BOOLEAN",
        r#"{"n": -2, "s": "hi", "a": [3, null], "b": true}"#,
    );
    let keys = Encoder::keys(batch.columns()).unwrap().rows(1);
    assert_eq!(keys.get(0), b"\x01\x7f\xff\xff\xff\xff\xff\xff\xfe\x03hi\x03\x01\x03\x00\x00\x02");
    // The top seven bits of XXH3's published values for "" and "a".
    assert_eq!([crate::key_group(b""), crate::key_group(b"a")], [0x2d >> 1, 0xe6 >> 1]);
}

#[test]
fn nans_are_one_key_and_so_are_zeros() {
    let floats: ArrayRef = Arc::new(Float64Array::from(vec![f64::NAN, -f64::NAN, 0.0, -0.0]));
    let keys = Encoder::keys(&[floats]).unwrap().rows(4);
    assert_eq!((keys.get(0), keys.get(2)), (keys.get(1), keys.get(3)));
}
