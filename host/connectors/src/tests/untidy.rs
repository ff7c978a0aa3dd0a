//! Files as people have them, the deliberate differences from Spark, and the limits.

use super::*;

const HEADER: Pairs = &[("header", "true")];

fn read(format: &str, schema: &str, options: Pairs, content: impl AsRef<[u8]>) -> Result<Output> {
    let desk = Desk::new();
    desk.write("in/data", content);
    desk.table(&input(format, schema, options))
}

#[test]
fn however_a_csv_file_was_saved_its_rows_are_the_same() {
    let clean = "id,full name\n1,\"Zoë \"\"Z\"\" Li\"\n2,Bo\n";
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let variants: [Vec<u8>; 10] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").into(),
        clean.replace('\n', "\n\n  \n").into(),
        clean.replace(',', ";").into(),
        utf16(&format!("\u{feff}{}", clean.replace(',', "\t")), u16::to_le_bytes),
        utf16(clean, u16::to_be_bytes),
        format!("Staff list,\n\n{clean}").into(),
        clean.replace("id,full name", " ID , Full_Name").into(),
        "full name,id\n\"Zoë \"\"Z\"\" Li\",1\nBo,2".into(),
    ];
    for (number, variant) in variants.iter().enumerate() {
        for multi_line in ["false", "true"] {
            let read =
                read("csv", "id INT, `full name` STRING", &[HEADER[0], ("multiLine", multi_line)], variant)
                    .unwrap();
            assert_eq!(
                read.rows,
                [r#"{"id":1,"full name":"Zoë \"Z\" Li"}"#, r#"{"id":2,"full name":"Bo"}"#],
                "variant {number}"
            );
            assert_eq!(read.malformed, [""; 0], "variant {number}");
        }
    }
}

#[test]
fn what_is_ambiguous_is_reported_with_its_file_its_line_and_an_option() {
    let cases: [(&[u8], &str, &str); 6] = [
        (b"s,x,day\nM\xfcller,1,2026-03-01", "encoding", "latin1"),
        (b"s;x;day\na;1,5;2026-03-01", "decimalSeparator", ","),
        (b"s,x,day\na,1,01/03/2026", "dateFormat", "dd/MM/yyyy"),
        (b"s,x,day\n\"a\nb\",1,2026-03-01", "multiLine", "true"),
        (b"s,x,day\na,N/A,2026-03-01", "nullValue", "N/A"),
        (b"s,x,day\n,,\na,1,2026-03-01", "skipEmptyRows", "true"),
    ];
    let schema = "s STRING, x DECIMAL(5,2), day DATE";
    for (content, option, value) in cases {
        assert_mentions(
            &read("csv", schema, HEADER, content).unwrap().malformed[0],
            &["in/data, line 2", option],
        );
        let settled = read("csv", schema, &[HEADER[0], (option, value)], content).unwrap();
        assert_eq!((settled.rows.len(), settled.malformed), (1, vec![]), "{option}");
    }
}

#[test]
fn every_mode_names_the_line() {
    let content = "{\"n\":1}\n\n{\"n\":\"x\"}\n";
    for (mode, rows) in [("PERMISSIVE", 2), ("DROPMALFORMED", 1)] {
        let read = read("json", "n INT", &[("mode", mode)], content).unwrap();
        assert_eq!(read.rows.len(), rows);
        assert_mentions(read.malformed.concat(), &["in/data, line 3", "`\"x\"` in column `n` is not INT"]);
    }
    assert_mentions(
        read("json", "n INT", &[("mode", "FAILFAST")], content).unwrap_err(),
        &["in/data, line 3", "FAILFAST"],
    );
}

#[test]
fn with_dead_letters_unused_columns_are_checked_and_deep_nesting_is_one_record() {
    let mut desk = Desk::new();
    desk.write("in/data", format!("{{\"a\":1,\"b\":\"x\"}}\n{{\"a\":{}\n", "[".repeat(100_000)));
    let first_column = |desk: &Desk| {
        read_all(table(&input("json", "a INT, b INT", &[]), &desk.build(None))?.splits(&first_columns(1))?)
    };
    assert_mentions(first_column(&desk).unwrap_err(), &["line 2", "256"]);
    desk.has_dead_letters = true;
    let read = first_column(&desk).unwrap();
    assert_eq!((read.rows.concat(), read.malformed.len()), (r#"{"a":1}"#.into(), 2));
}

/// The same 1 MiB over and over, as zstd frames.
fn repeated(start: &str, mebibyte: &[u8], count: usize, end: &str) -> Vec<u8> {
    let frame = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();

    [frame(start.as_bytes()), frame(mebibyte).repeat(count), frame(end.as_bytes())].concat()
}

#[test]
fn a_huge_record_and_a_bomb_are_refused() {
    let generous = [("maxCompressionRatio", "1000000"), ("wholetext", "true")];
    let huge = repeated("", &[b'a'; 1 << 20], 65, "");
    assert_mentions(read("text", "", &generous, huge).unwrap_err(), &["in/data, line 1", "64 MiB"]);
    let lines = repeated("", &[[b' '; (1 << 20) - 1].as_slice(), b"\n"].concat(), 10_000, "");
    assert_mentions(
        read("text", "", &[("skipRows", "10000")], lines).unwrap_err(),
        &["bomb", "maxCompressionRatio"],
    );
}

#[test]
fn an_array_too_long_for_one_record_is_read_by_its_elements() {
    let file =
        repeated("\n[{\"s\":\"],\\\"\"},\n{\"s\":7,\n\"n\":\"x\"},", &[b' '; 1 << 20], 65, "{\"n\":3}\n]\n");
    let read =
        read("json", "s STRING, n INT", &[("multiLine", "true"), ("maxCompressionRatio", "1000000")], file)
            .unwrap();
    assert_eq!(read.rows, [r#"{"s":"],\""}"#, r#"{"s":"7"}"#, r#"{"n":3}"#]);
    assert_mentions(read.malformed.concat(), &["line 3"]);
}

#[test]
fn a_file_of_another_kind_is_not_read_as_text() {
    assert_mentions(
        read("csv", "s STRING", &[], b"PK\x03\x04sheet").unwrap_err(),
        &["in/data", "spreadsheet"],
    );
}
