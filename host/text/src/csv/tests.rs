use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray, StructArray};
use wasmill_model::{Zone, types};

use super::*;
use crate::{json::row_text, test_options};

fn options(pairs: &[(&str, &str)]) -> ReadOptions {
    ReadOptions::parse(&test_options(pairs), Zone::UTC).unwrap()
}

/// The rows as JSON, and the messages.
fn read(schema: &str, pairs: &[(&str, &str)], lines: &[&str]) -> (String, String) {
    let (schema, options) = (types::parse_schema(schema).unwrap(), options(pairs));
    let preamble = Preamble::find(lines, schema.fields(), false, &options).unwrap();
    let mut decoder = Decoder::new(schema.fields(), schema.fields(), &preamble.layout, &options).unwrap();
    let faults = lines[preamble.length..].iter().filter_map(|line| decoder.push(line).unwrap());
    let messages = preamble.warning.into_iter().chain(faults.map(|fault| fault.error)).collect();
    let batch = decoder.finish().unwrap();
    ((0..batch.num_rows()).map(|row| row_text(&batch, row, Zone::UTC)).collect(), messages)
}

#[test]
fn quotes_are_read_in_both_conventions() {
    let cases: [(&str, &[&str]); 7] = [
        (r#""x,y",plain,"#, &["x,y", "plain", ""]),
        (r#""say \"hi\"",back\slash"#, &[r#"say "hi""#, r"back\slash"]),
        (r#""say ""hi"", then","""""#, &[r#"say "hi", then"#, "\""]),
        (r#""C:\data\","next""#, &[r"C:\data\", "next"]),
        (r#"5" nail,"a" ,"x" #y"#, &[r#"5" nail"#, "a", r#""x" #y"#]),
        ("\"a\r\nb\",\"\"", &["a\nb", ""]),
        (r#"1,"open,2"#, &["1", "open,2"]),
    ];
    for (record, fields) in cases {
        assert_eq!(options(&[]).dialect.split(record), fields, "{record}");
    }
    assert_eq!(options(&[("sep", "||")]).dialect.split("a|b||c"), ["a|b", "c"]);
}

#[test]
fn a_record_ends_at_a_line_end_outside_quotes() {
    let dialect = options(&[]).dialect;
    assert_eq!(dialect.record_length(b"1,\"a\nb\"\r\n2", false), Some(7));
    assert_eq!(dialect.record_length(b"1,\"a\nb", false), None);
    assert_eq!(dialect.record_length(b"5\" nail\n\"", false), Some(7));
}

#[test]
fn any_text_survives_being_written_and_read() {
    const PIECES: [&str; 8] = ["a", "\"", "\\", ",", "\n", "é", "#", "'"];
    let texts = (1..4096usize).map(|n| (0..=n.ilog(8)).map(|i| PIECES[n >> (3 * i) & 7]).collect::<String>());
    let column: ArrayRef = Arc::new(StringArray::from_iter_values(texts));
    let fields = types::parse_schema("a STRING, b STRING").unwrap().fields().clone();
    let rows = StructArray::new(fields.clone(), vec![column.clone(), column], None);
    for pairs in [&[][..], &[("escape", "\"")], &[("quote", "'"), ("sep", "#")]] {
        let untrimmed = [("ignoreLeadingWhiteSpace", "false"), ("ignoreTrailingWhiteSpace", "false")];
        let writing = WriteOptions::parse(&test_options(&[pairs, &untrimmed].concat()), Zone::UTC).unwrap();
        let lines = format_column(&rows, &writing);
        assert_eq!(parse_column(&lines, &fields, &options(pairs)).unwrap().as_struct(), &rows, "{pairs:?}");
    }
}

#[test]
fn a_header_tells_the_order_the_separator_and_where_the_data_starts() {
    let files: [&[&str]; 4] = [
        &["unit_price,id", "2,1"],
        &[" ID ;Unit Price;extra", "1;2;x"],
        &["Sales report,", "id,unit_price", "1,2"],
        &["sep=|", "id|unit_price", "1|2"],
    ];
    for lines in files {
        let (rows, message) = read("id INT, unit_price INT", &[("header", "true")], lines);
        assert_eq!(rows, r#"{"id":1,"unit_price":2}"#, "{lines:?}");
        assert!(
            if lines.len() == 2 { message.is_empty() } else { message.contains("skipRows") },
            "{message}"
        );
    }
    let (rows, message) = read("id INT, n INT", &[("header", "true")], &["a,b", "1,2"]);
    assert!(rows == r#"{"id":1,"n":2}"# && message.contains("by position"));
}

#[test]
fn an_ambiguous_value_is_null_and_the_message_names_the_option() {
    let cases = [
        ("DECIMAL(9,2)", "\"1,5\"", ("decimalSeparator", ","), "1.50"),
        ("DOUBLE", "\"1.234,5\"", ("decimalSeparator", ","), "1234.5"),
        ("INT", "\"1,234\"", ("decimalSeparator", "."), "1234"),
        ("INT", " 3", ("ignoreLeadingWhiteSpace", "true"), "3"),
        ("DATE", "01/02/2026", ("dateFormat", "dd/MM/yyyy"), "\"2026-02-01\""),
        ("INT", "1;2", ("sep", ";"), "1"),
    ];
    for (data_type, value, option, expected) in cases {
        let schema = format!("v {data_type}, w INT");
        let line = if option.0 == "sep" { value.into() } else { format!("{value},2") };
        let (rows, message) = read(&schema, &[], &[&line]);
        assert!(!rows.contains('v') && message.contains(option.0), "{value}: {rows} {message}");
        assert_eq!(
            read(&schema, &[option], &[&line]),
            (format!(r#"{{"v":{expected},"w":2}}"#), String::new())
        );
    }
}

#[test]
fn a_serial_date_is_not_a_year() {
    let (rows, message) = read("day DATE, at TIMESTAMP, year DATE", &[], &["46082,46082,2026"]);
    assert!(
        rows == r#"{"year":"2026-01-01"}"# && message.contains("`46082` in column `day`"),
        "{rows} {message}"
    );
}

#[test]
fn repeated_names_never_fill_one_column_twice() {
    assert_eq!(read("a0 INT", &[("header", "true")], &["a,a,a0", "1,2,3"]).0, r#"{"a0":3}"#);
}

#[test]
fn inference_finds_the_header_and_the_types() {
    let lines =
        ["Report", "id;when;;x;x", "1;2026-03-01;true;1;a", "3000000000;2026-03-01 12:00:00;false;2.5;"];
    let options = options(&[("header", "true"), ("inferSchema", "true")]);
    let preamble = Preamble::guess(&lines, &options);
    let mut inference = Inference::new(&preamble.layout, &options);
    lines[preamble.length..].iter().for_each(|line| inference.push(line));
    assert_eq!(
        types::ddl(&inference.fields()),
        "id BIGINT, when TIMESTAMP, _c2 BOOLEAN, x3 DOUBLE, x4 STRING"
    );
}
