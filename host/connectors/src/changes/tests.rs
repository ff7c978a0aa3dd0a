use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Float64Array, Int32Array, StringArray},
    datatypes::Int32Type,
};
use wasmill_model::{document, types::parse_schema};

use super::*;

fn spec(fields: &str) -> SinkSpec {
    document::deserialize(document::to_value(&format!("{{{fields}}}")).unwrap()).unwrap()
}

fn changes(fields: &str, columns: &str) -> Result<Option<Changes>> {
    Changes::of(&spec(&format!("format: delta, {fields}")), &parse_schema(columns).unwrap())
}

#[test]
fn columns_get_their_roles() {
    let fields = "keys: ID, sequenceBy: [file, pos], deleteWhen: x, exceptColumns: [op, pos]";
    let changes = changes(fields, "op STRING, id INT, file STRING, pos INT, d BOOLEAN").unwrap().unwrap();
    assert_eq!(changes, Changes { keys: vec![1], sequence: vec![2, 3], delete: Some(4), kept: vec![1, 2] });
    assert!(changes.needs_tombstones() && !changes.keeps_sequence());
}

#[test]
fn mistakes_are_named() {
    for (fields, expected) in [
        ("sequenceBy: n", "`sequenceBy` needs `keys`"),
        ("outputMode: update", "update mode needs `keys`"),
        ("keys: id, outputMode: complete", "remove `keys`"),
        ("keys: [idd]", "`keys`: there is no column `idd`; did you mean `id`?"),
        ("keys: [id, ID]", "lists `ID` twice"),
        ("keys: id, exceptColumns: id", "in both `keys` and `exceptColumns`"),
        ("keys: window", "`window.start AS start`"),
        ("keys: id, sequenceBy: tags", "which is ARRAY<INT>"),
    ] {
        let error = changes(fields, "id INT, n INT, window STRUCT<start: INT>, tags ARRAY<INT>").unwrap_err();
        assert!(error.message.contains(expected), "{fields}: {error}");
    }
    let misplaced = |fields| check_placement(&spec(fields)).unwrap_err().message;
    assert!(misplaced("format: json, keys: id").contains("a `json` sink cannot change"));
    assert!(misplaced("format: delta, options: {sequenceby: n}").contains("move it out of `options`"));
}

#[test]
fn a_null_key_or_sequence_is_refused_with_its_row() {
    let changes = changes("keys: id, sequenceBy: n", "id STRING, n INT").unwrap().unwrap();
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(StringArray::from(vec!["a", "b"]))),
        ("n", Arc::new(Int32Array::from(vec![Some(1), None]))),
    ];
    let error = changes.check(&RecordBatch::try_from_iter(columns).unwrap(), Zone::default()).unwrap_err();
    assert!(error.message.contains(r#"`n` is in `sequenceBy` and is NULL in the row {"id":"b""#), "{error}");
}

/// The positions of the winners among rows of (key, sequence), read three at a time.
fn winners(fields: &str, rows: &[(f64, i32)], budget: usize) -> Vec<i32> {
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("n", Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.1)))),
        ("position", Arc::new(Int32Array::from_iter_values(0..rows.len() as i32))),
    ];
    let all = RecordBatch::try_from_iter(columns).unwrap();
    let changes = changes(fields, "id DOUBLE, n INT, position INT").unwrap().unwrap();
    let mut found = Vec::new();
    let mut note = |rows: RecordBatch| {
        found.extend(rows.column(2).as_primitive::<Int32Type>().values());
        Ok(())
    };
    let starts = || (0..rows.len()).step_by(3);
    let part = |start: usize| all.slice(start, 3.min(rows.len() - start));
    changes.newest_within(budget, &|visit| starts().map(part).try_for_each(visit), &mut note).unwrap();
    found
}

#[test]
fn the_highest_sequence_wins_and_then_the_last_arrival_whatever_the_memory() {
    let rows = [(1.0, 5), (0.0, -1), (f64::NAN, 2), (1.0, 4), (-0.0, -1), (-f64::NAN, 1), (7.0, 0)];
    for budget in [0, 300, usize::MAX] {
        assert_eq!(winners("keys: id, sequenceBy: n", &rows, budget), [0, 2, 4, 6]);
        assert_eq!(winners("keys: id", &rows, budget), [3, 4, 5, 6]);
    }
}
