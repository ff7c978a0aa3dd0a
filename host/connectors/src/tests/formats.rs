//! What is written reads back, in every format, whole or in pieces.

use std::{io::Write, ops::Range};

use arrow::array::{ArrayRef, Int64Array, TimestampNanosecondArray, UInt64Array};
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::*;
use crate::format::{InputFile, Kind, Piece, ReadFormat, Request};

const FLAT: &str =
    "b BOOLEAN, t TINYINT, i BIGINT, x DOUBLE, s STRING, day DATE, at TIMESTAMP, local TIMESTAMP_NTZ";
const FLAT_ROWS: [&str; 3] = [
    r#"{"b":true,"t":-8,"i":-9223372036854775807,"x":1.2E-4,"s":"é \"q\", \\ 😀","day":"0001-01-01","at":"1969-07-20T20:17:40.250Z","local":"9999-12-31T23:59:59.999"}"#,
    r#"{"i":2}"#,
    r#"{"b":false,"i":3,"x":"NaN","s":"plain","at":"2026-03-01T12:00:00.000Z"}"#,
];

#[test]
fn every_format_and_codec_reads_back() {
    let text_codecs = &["none", "gzip", "bzip2", "zstd", "deflate"];
    let formats = [
        ("csv", text_codecs),
        ("json", text_codecs),
        ("parquet", &["none", "snappy", "gzip", "zstd", "lz4"]),
        ("orc", &["none", "snappy", "zlib", "zstd", "lz4"]),
    ];
    for (format, codecs) in formats {
        for codec in codecs {
            let desk = Desk::new();
            desk.save(&output(format, &[("path", "in"), ("compression", codec)]), &batch(FLAT, &FLAT_ROWS));
            let read = desk.table(&input(format, FLAT, &[])).unwrap();
            assert_eq!(
                (read.rows, read.malformed),
                (FLAT_ROWS.map(String::from).to_vec(), vec![]),
                "{format} {codec}"
            );
        }
    }
}

#[test]
fn orc_refuses_the_one_bigint_that_its_library_cannot_encode() {
    let (desk, rows) = (Desk::new(), batch("n BIGINT", &[r#"{"n":-9223372036854775808}"#]));
    let mut writer = desk
        .sink(&output("orc", &[]), &rows, ("query", 1), None)
        .writer(Batch { id: 0, time: 0 }, 0)
        .unwrap();
    assert_mentions(writer.write(rows).unwrap_err(), &["column `n`", "parquet"]);
}

#[test]
fn nested_columns_read_back_and_their_schema_is_inferred() {
    let schema = "d DECIMAL(30,2), m MAP<STRING,ARRAY<STRUCT<at: TIMESTAMP, y: BINARY>>>";
    let rows = [
        r#"{"d":-0.05,"m":{"k":[{"at":"2026-03-01T12:00:00.000Z","y":"aGk="},null],"e":[],"n":null}}"#,
        "{}",
    ];
    let desk = Desk::new();
    desk.save(&output("parquet", &[("path", "in")]), &batch(schema, &rows));
    assert_eq!(desk.table(&input("parquet", "", &[])).unwrap().rows, rows);
    let inferred = table(&input("parquet", "", &[]), &desk.build(None)).unwrap().schema();
    assert!(types::ddl(inferred.fields()).starts_with(schema));
}

#[test]
fn csv_options_apply_in_both_directions() {
    for encoding in ["UTF-16", "UTF-16BE", "ISO-8859-1"] {
        let options = [
            ("path", "in"),
            ("header", "true"),
            ("sep", ";"),
            ("encoding", encoding),
            ("dateFormat", "d.M.yyyy"),
        ];
        let (desk, rows) = (Desk::new(), [r#"{"s":"Müller;\nA","day":"2026-03-01"}"#]);
        desk.save(&output("csv", &options), &batch("s STRING, day DATE", &rows));
        let spec = input("csv", "s STRING, day DATE", &[&options[..], &[("multiLine", "true")]].concat());
        assert_eq!(desk.table(&spec).unwrap().rows, rows, "{encoding}");
    }
}

#[test]
fn a_query_that_uses_no_column_still_gets_the_rows() {
    for format in ["text", "csv", "json", "parquet", "orc"] {
        let desk = Desk::new();
        desk.save(
            &output(format, &[("path", "in")]),
            &batch("s STRING", &[r#"{"s":"a"}"#, "{}", r#"{"s":"c"}"#]),
        );
        let table = table(&input(format, "s STRING", &[]), &desk.build(None)).unwrap();
        assert_eq!(read_all(table.splits(&first_columns(0)).unwrap()).unwrap().rows, ["{}"; 3], "{format}");
    }
}

/// Reads `in/file` as pieces of `length` bytes.
fn read_in_pieces(desk: &Desk, kind: Kind, schema: &str, options: Pairs, length: u64) -> Output {
    let starts = (0..std::fs::metadata(desk.path("in/file")).unwrap().len()).step_by(length as usize);
    read_pieces(desk, kind, schema, options, starts.map(|start| start..start + length))
}

fn read_pieces(
    desk: &Desk,
    kind: Kind,
    schema: &str,
    options: Pairs,
    pieces: impl Iterator<Item = Range<u64>>,
) -> Output {
    let format = ReadFormat::parse(kind, &options.iter().copied().collect(), Zone::UTC, None).unwrap();
    let (schema, path) = (types::parse_schema(schema).unwrap(), desk.path("in/file"));
    let file = InputFile::new(&path, desk.build(None).storage.store.open(&path).unwrap(), u64::MAX);
    let request = Request {
        schema: schema.fields(),
        wanted: schema.fields(),
        inferred: false,
        has_dead_letters: false,
        warn: &drop,
    };
    let (mut output, line_counts) = (Output::default(), Arc::default());
    for bytes in pieces {
        let piece = Piece { file: file.clone(), bytes, line_counts: Arc::clone(&line_counts) };
        format.read(&piece, &request, &mut output).unwrap();
    }
    output
}

#[test]
fn pieces_of_any_size_give_the_same_rows_and_line_numbers() {
    let text = "\u{feff}Title\r\nname,n\r\né,1\r\n\r\nb,x\rc,3\n\nd,y\r\ne,5";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(text.as_bytes()).unwrap();
    for bytes in [
        text.as_bytes().to_vec(),
        gzip.finish().unwrap(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let desk = Desk::new();
        desk.write("in/file", &bytes);
        for length in 1..=bytes.len() as u64 {
            let read = read_in_pieces(&desk, Kind::Csv, "n INT, name STRING", &[("header", "true")], length);
            let expected =
                r#"{"n":1,"name":"é"}{"name":"b"}{"n":3,"name":"c"}{"name":"d"}{"n":5,"name":"e"}"#;
            assert_eq!(read.rows.concat(), expected, "pieces of {length}");
            assert_mentions(read.malformed.concat(), &["file, line 5: `x`", "file, line 8: `y`"]);
            assert_eq!(read_in_pieces(&desk, Kind::Text, "value STRING", &[], length).rows.len(), 9);
        }
    }
}

fn write_parquet(desk: &Desk, columns: Vec<(&str, ArrayRef)>) {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(10)).build();
    save_parquet(desk, &RecordBatch::try_from_iter(columns).unwrap(), properties);
}

fn save_parquet(desk: &Desk, rows: &RecordBatch, properties: WriterProperties) {
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(rows).unwrap();
    desk.write("in/file", writer.into_inner().unwrap());
}

#[test]
fn each_row_is_read_by_exactly_one_piece() {
    let desk = Desk::new();
    write_parquet(&desk, vec![("n", Arc::new(Int64Array::from_iter_values(0..95)))]);
    let expected: Vec<_> = (0..95).map(|n| format!(r#"{{"n":{n}}}"#)).collect();
    for length in [50, 333, 1 << 20] {
        assert_eq!(read_in_pieces(&desk, Kind::Parquet, "n BIGINT", &[], length).rows, expected);
    }
}

#[test]
fn pieces_share_a_large_row_group_unless_they_read_arrays() {
    let lines: Vec<_> = (0..3000)
        .map(|n| match n % 7 {
            0 => format!(r#"{{"n":{n},"list":[]}}"#),
            _ => format!(r#"{{"n":{n},"s":"text {}","inner":{{"x":{n}}},"list":[{n},1]}}"#, n / 3),
        })
        .collect();
    let (flat, nested) = ("n BIGINT, s STRING, inner STRUCT<x: INT>", "list ARRAY<INT>");
    let rows = batch(&format!("{flat}, {nested}"), &Vec::from_iter(lines.iter().map(String::as_str)));
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        // Many pages, of which the first use a dictionary.
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_max_row_group_row_count(Some(2000))
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(100)
            .set_dictionary_page_size_limit(2000);
        let desk = Desk::new();
        save_parquet(&desk, &rows, properties.build());
        let read = |schema, length| read_in_pieces(&desk, Kind::Parquet, schema, &[], length).rows;
        for schema in [flat, nested, "absent INT"] {
            let whole = read(schema, 1 << 30);
            assert_eq!(whole.len(), lines.len());
            for length in [997, 20_000] {
                assert!(read(schema, length) == whole, "{schema} in pieces of {length}");
            }
        }
        let first_piece =
            |schema| read_pieces(&desk, Kind::Parquet, schema, &[], std::iter::once(0..5000)).rows.len();
        assert!((1..1000).contains(&first_piece(flat)) && first_piece(nested) == 2000);
    }
}

#[test]
fn other_writers_types_keep_their_values_or_are_refused() {
    let desk = Desk::new();
    write_parquet(
        &desk,
        vec![
            ("U", Arc::new(UInt64Array::from(vec![u64::MAX]))),
            ("at", Arc::new(TimestampNanosecondArray::from(vec![-1]))),
        ],
    );
    let read = |schema| desk.table(&input("parquet", schema, &[]));
    assert_eq!(
        read("u DECIMAL(20,0), at TIMESTAMP").unwrap().rows,
        [r#"{"u":18446744073709551615,"at":"1969-12-31T23:59:59.999Z"}"#]
    );
    assert_mentions(read("u BIGINT").unwrap_err(), &["in/file", "column `u`", "wider type"]);
    assert_mentions(read("at STRING").unwrap_err(), &["TIMESTAMP_NTZ in the file and STRING in the schema"]);
}

#[test]
fn a_cut_file_is_named_and_can_be_ignored() {
    for (format, codec) in [("parquet", "snappy"), ("orc", "zstd"), ("json", "gzip"), ("csv", "zstd")] {
        let desk = Desk::new();
        desk.save(&output(format, &[("compression", codec)]), &batch(FLAT, &FLAT_ROWS));
        let whole = fs::read(desk.path("out").join(&desk.names("out")[0])).unwrap();
        desk.write("in/cut", &whole[..whole.len() / 2]);
        desk.write("in/whole", &whole);
        assert_mentions(
            desk.table(&input(format, FLAT, &[])).unwrap_err(),
            &["in/cut", "ignoreCorruptFiles"],
        );
        let read = desk.table(&input(format, FLAT, &[("ignoreCorruptFiles", "true")])).unwrap();
        assert_eq!((read.rows.len(), read.malformed.len()), (3, 1), "{format}");
    }
}
