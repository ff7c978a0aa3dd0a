//! A scenario's rows as batches, and batches as the lines that are compared and shown.

use std::collections::HashMap;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{FieldRef, SchemaRef},
};
use serde_json::{Value, json};
use wasmill_model::{Options, Result, Zone, refuse, suggest, types};
use wasmill_operators::batch;
use wasmill_text::json::{Decoder, ReadOptions, WriteOptions, Writer};

/// A row is a mapping by column, in which NULLs may be left out, or a list of all its values.
pub fn parse(schema: &SchemaRef, rows: &[Value]) -> Result<RecordBatch> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    for row in rows {
        match row {
            Value::Object(cells) => {
                if let Some(name) =
                    cells.keys().find(|name| !names().any(|known| types::same_name(known, name)))
                {
                    refuse!("there is no column `{name}`; {}", suggest::hint(name, names()));
                }
            }
            Value::Array(cells) if cells.len() == schema.fields().len() => {}
            _ => refuse!(
                "`{row}` is not a row of ({}); give a mapping, or a list of them all",
                types::ddl(schema.fields())
            ),
        }
    }
    let columns = schema.fields().iter().enumerate().map(|(place, field)| parse_column(rows, place, field));
    batch(schema, columns.collect::<Result<_>>()?, rows.len())
}

fn parse_column(rows: &[Value], place: usize, field: &FieldRef) -> Result<ArrayRef> {
    let options = ReadOptions::parse(&Options::default(), Zone::UTC)?;
    let mut decoder = Decoder::new(&[field.clone()].into(), &options)?;
    for row in rows {
        let named = || row.as_object()?.iter().find(|(name, _)| types::same_name(name, field.name()));
        let cell = row.get(place).or_else(|| Some(named()?.1)).unwrap_or(&Value::Null);
        if decoder.push(&json!({field.name(): cell}).to_string())?.is_some() {
            refuse!("`{}` is {} and cannot hold {cell}", field.name(), types::type_name(field.data_type()));
        }
    }
    Ok(decoder.finish()?.column(0).clone())
}

/// Each row's cells, as `name: JSON`. Equal values give equal text.
pub fn cells(rows: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let mut options = Options::default();
    options.set("ignoreNullFields", "false");
    options.set("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX");
    options.set("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS");
    let options = WriteOptions::parse(&options, Zone::UTC)?;
    let mut table = vec![Vec::new(); rows.num_rows()];
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let has_map = types::type_name(field.data_type()).contains("MAP<");
        let schema = types::schema([types::field("", field.data_type().clone())]);
        let alone = batch(&schema, vec![column.clone()], rows.num_rows())?;
        let writer = Writer::new(&alone, &options);
        for (index, row) in table.iter_mut().enumerate() {
            let mut object = String::new();
            writer.write_row(index, &mut object);
            // A map's entries have no order.
            if has_map && let Ok(mut value) = serde_json::from_str::<Value>(&object) {
                value.sort_all_objects();
                object = value.to_string();
            }
            row.push(format!("{}: {}", field.name(), &object[r#"{"":"#.len()..object.len() - 1]));
        }
    }
    Ok(table)
}

/// How the rows differ, if they do. Order counts only among rows whose first `grouped_by` cells agree.
pub fn difference(expected: Vec<Vec<String>>, actual: Vec<Vec<String>>, grouped_by: usize) -> Option<String> {
    let [expected, actual] = [expected, actual].map(|mut rows| {
        rows.sort_by(|a, b| a.iter().take(grouped_by).cmp(b.iter().take(grouped_by)));
        rows.iter().map(|cells| format!("{{{}}}", cells.join(", "))).collect::<Vec<_>>()
    });
    if expected == actual {
        return None;
    }
    let (missing, extra) = (surplus(&expected, &actual), surplus(&actual, &expected));
    let marked = |mark: char, rows: Vec<&String>| -> String {
        rows.iter().map(|row| format!("\n  {mark} {row}")).collect()
    };
    if missing.is_empty() && extra.is_empty() {
        let (expected, actual) =
            (marked('-', expected.iter().collect()), marked('+', actual.iter().collect()));
        return Some(format!("has the right rows in another order (- expected, + actual){expected}{actual}"));
    }
    let matching = expected.len() - missing.len();
    Some(format!(
        "differs (- expected, + actual; {matching} more match){}{}",
        marked('-', missing),
        marked('+', extra)
    ))
}

/// The rows that `others` lacks, counting repeats.
fn surplus<'a>(rows: &'a [String], others: &[String]) -> Vec<&'a String> {
    let mut counts: HashMap<&String, i64> = HashMap::new();
    others.iter().for_each(|row| *counts.entry(row).or_default() += 1);
    let is_surplus =
        |row: &&String| counts.get_mut(*row).is_none_or(|count| std::mem::replace(count, *count - 1) <= 0);
    rows.iter().filter(is_surplus).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(ddl: &str, rows: Value) -> Result<Vec<Vec<String>>> {
        cells(&parse(&types::parse_schema(ddl)?, rows.as_array().unwrap())?)
    }

    fn compare(ddl: &str, expected: Value, actual: Value, grouped_by: usize) -> Option<String> {
        difference(read(ddl, expected).unwrap(), read(ddl, actual).unwrap(), grouped_by)
    }

    #[test]
    fn values_are_compared_rather_than_their_spellings() {
        let ddl = "x DOUBLE, m MAP<STRING,INT>, ts TIMESTAMP, s STRING";
        let expected = json!([{"X": 1, "m": {"a": 1, "b": 2}, "ts": "2026-03-01 12:00:00"}]);
        let actual = json!([[1.0, {"b": 2, "a": 1}, "2026-03-01T13:00:00+01:00", null]]);
        assert_eq!(compare(ddl, expected, actual, 0), None);
        let close = ["2026-03-01 12:00:00", "2026-03-01 12:00:00.000001"].map(|time| json!([[time]]));
        assert!(compare("ts TIMESTAMP", close[0].clone(), close[1].clone(), 0).is_some());
    }

    #[test]
    fn a_difference_shows_only_the_rows_that_differ() {
        let shown = compare("n INT", json!([[1], [1], [2]]), json!([[1], [2], [3]]), 0).unwrap();
        assert_eq!(shown, "differs (- expected, + actual; 2 more match)\n  - {n: 1}\n  + {n: 3}");
    }

    #[test]
    fn order_counts_within_a_group() {
        let (ddl, expected) = ("k INT, v INT", json!([[1, 1], [1, 2], [2, 1]]));
        assert_eq!(compare(ddl, expected.clone(), json!([[2, 1], [1, 1], [1, 2]]), 1), None);
        assert!(
            compare(ddl, expected, json!([[1, 2], [1, 1], [2, 1]]), 1).unwrap().contains("another order")
        );
    }

    #[test]
    fn a_row_that_does_not_fit_is_refused() {
        let message = |row: Value| read("amount INT", json!([row])).unwrap_err().message;
        assert_eq!(message(json!({"amuont": 1})), "there is no column `amuont`; did you mean `amount`?");
        assert_eq!(message(json!({"amount": "x"})), "`amount` is INT and cannot hold \"x\"");
        assert!(message(json!([1, 2])).contains("is not a row"));
    }
}
