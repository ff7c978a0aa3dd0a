//! Every type in both directions, each checked against the other side's own text for it.

use super::*;

/// Writes one row of Spark expressions, named `c0` and so on, and one of NULLs.
fn write_values(database: &Database, values: &[&str], fields: &str) -> Scenario {
    let mut scenario = writing(database, "id INT", fields);
    let columns =
        values.iter().enumerate().map(|(at, value)| format!(", CASE WHEN id = 1 THEN {value} END AS c{at}"));
    scenario.query["steps"] = json!([{"sql": format!("SELECT id{} FROM a", columns.collect::<String>())}]);
    scenario.query["timeZone"] = json!("+05:30");
    scenario.add("in", json!([{"id": 1}, {"id": 2}]));
    scenario
}

/// A Spark expression, a PostgreSQL type, and the text that it has there.
type Written = (&'static str, &'static str, &'static str);

fn expect_written(database: &Database, cases: &[Written], fields: &str) {
    write_values(database, &cases.iter().map(|case| case.0).collect::<Vec<_>>(), fields).run().unwrap();
    for (at, (value, data_type, text)) in cases.iter().enumerate() {
        let declared = format!(
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'c{at}'"
        );
        assert_eq!(database.rows(&declared), [*data_type], "{value}");
        assert_eq!(
            database.rows(&format!("SELECT id, c{at} FROM t")),
            [&format!("1|{text}"), "2|NULL"],
            "{value}"
        );
    }
}

#[test]
fn each_spark_type_gets_a_column() {
    let cases = [
        ("true", "boolean", "t"),
        ("-128Y", "smallint", "-128"),
        ("32767S", "smallint", "32767"),
        ("-2147483648", "integer", "-2147483648"),
        ("9223372036854775807L", "bigint", "9223372036854775807"),
        ("CAST('NaN' AS FLOAT)", "real", "NaN"),
        ("CAST(0.1 AS FLOAT)", "real", "0.1"),
        ("CAST('-Infinity' AS DOUBLE)", "double precision", "-Infinity"),
        ("CAST(-0.00105 AS DECIMAL(9,5))", "numeric(9,5)", "-0.00105"),
        ("CAST(0 AS DECIMAL(3,2))", "numeric(3,2)", "0.00"),
        (
            "9999999999999999999999999999999999999.9BD",
            "numeric(38,1)",
            "9999999999999999999999999999999999999.9",
        ),
        ("'é🦀'", "text", "é🦀"),
        ("X'00FF'", "bytea", "\\x00ff"),
        ("DATE '1582-10-10'", "date", "1582-10-10"),
        (
            "TIMESTAMP '1970-01-01 05:29:59.999999'",
            "timestamp with time zone",
            "1969-12-31 23:59:59.999999+00",
        ),
        ("TIMESTAMP_NTZ '2026-03-01 12:00:00'", "timestamp without time zone", "2026-03-01 12:00:00"),
        ("INTERVAL '1 02:03:04.5' DAY TO SECOND", "interval", "1 day 02:03:04.5"),
        ("INTERVAL '-1-2' YEAR TO MONTH", "interval", "-1 years -2 mons"),
        ("make_interval(0, 1, 0, 2, 3)", "interval", "1 mon 2 days 03:00:00"),
        ("NULL", "text", "NULL"),
        ("array('a,b', NULL, 'NULL')", "text[]", r#"{"a,b",NULL,"NULL"}"#),
        ("CAST(array() AS ARRAY<INT>)", "integer[]", "{}"),
        ("array(1.5, 20.25)", "numeric(4,2)[]", "{1.50,20.25}"),
        ("array(array(1, 2, 3), array(4, NULL, 6))", "integer[]", "{{1,2,3},{4,NULL,6}}"),
        ("named_struct('a', 1, 'b', array('x'))", "jsonb", r#"{"a": 1, "b": ["x"]}"#),
        ("array(map('k', 1.5))", "jsonb", r#"[{"k": 1.5}]"#),
    ];
    for fields in ["", "keys: id"] {
        expect_written(&Database::create(), &cases, fields);
    }
}

#[test]
fn values_are_converted_to_the_columns_that_are_there() {
    let cases = [
        ("'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("'{\"b\":1, \"a\":2}'", "json", r#"{"b":1, "a":2}"#),
        ("'{\"b\":1, \"a\":2}'", "jsonb", r#"{"a": 2, "b": 1}"#),
        ("'happy'", "mood", "happy"),
        ("array('sad')", "mood[]", "{sad}"),
        ("'abc'", "code", "abc"),
        ("array('abc')", "code[]", "{abc}"),
        ("'a'", "character(3)", "a  "),
        ("'10.0.0.0/8'", "inet", "10.0.0.0/8"),
        ("'101'", "bit(3)", "101"),
        ("7L", "smallint", "7"),
        ("7", "numeric(5,2)", "7.00"),
        ("7", "character varying(5)", "7"),
        ("1.005", "numeric(5,2)", "1.01"),
        ("0.5D", "real", "0.5"),
        ("TIMESTAMP '2026-03-01 01:00:00'", "timestamp without time zone", "2026-03-01 01:00:00"),
        ("'2026-03-01 05:30:00'", "timestamp with time zone", "2026-03-01 00:00:00+00"),
        ("array(1, 2)", "bigint[]", "{1,2}"),
        ("array(array(1), array(2, 3))", "jsonb", "[[1], [2, 3]]"),
        ("map('k', 1)", "text", r#"{"k":1}"#),
        ("NULL", "point", "NULL"),
    ];
    for fields in ["", "keys: id"] {
        let database = Database::create();
        let columns: String =
            cases.iter().enumerate().map(|(at, case)| format!(", c{at} {}", case.1)).collect();
        database.execute(&format!(
            "CREATE TYPE mood AS ENUM ('sad', 'happy'); CREATE DOMAIN code AS varchar(3);
             CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY{columns})"
        ));
        expect_written(&database, &cases, fields);
    }
}

#[test]
fn a_value_that_would_be_bent_is_refused() {
    let database = Database::create();
    database.execute("CREATE DOMAIN code AS varchar(3)");
    for (value, data_type, words) in [
        ("array(array(1), array(2, 3))", "int[]", "of one length"),
        ("array(array(1), NULL)", "int[]", "of one length"),
        ("array(chr(0))", "text[]", "NUL"),
        ("12345", "varchar(3)", "too long"),
        ("array('abcd')", "code[]", "too long"),
        ("123.4", "numeric(3,1)", "column c0"),
        ("timestamp_micros(-9223372036854775807L)", "timestamptz", "out of range"),
        ("date_from_unix_date(-2147472691)", "date", "out of range"),
        ("'{'", "jsonb", "column c0"),
    ] {
        database.execute(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int, c0 {data_type})"));
        fails(&write_values(&database, &[value], ""), ErrorKind::Data, &[words]);
    }
}

/// Each case is a PostgreSQL type, a value, and the Spark type and text that it gets.
fn expect_read(cases: &[[&str; 4]], options: &str) {
    let database = Database::create();
    let each = |show: &dyn Fn(usize, &[&str; 4]) -> String| {
        cases.iter().enumerate().map(|(at, case)| show(at, case)).collect::<Vec<_>>().join(", ")
    };
    database.execute(&format!(
        "CREATE TYPE mood AS ENUM ('sad', 'happy'); CREATE DOMAIN price AS numeric(6,2);
         CREATE TYPE pair AS (a int, b text); CREATE TABLE t (id serial, {});
         INSERT INTO t VALUES (DEFAULT, {}); INSERT INTO t DEFAULT VALUES",
        each(&|at, case| format!("c{at} {}", case[0])),
        each(&|_, case| format!("'{}'", case[1]))
    ));
    let select = each(&|at, _| format!("upper(typeof(c{at})) || ' ' || CAST(c{at} AS STRING) AS c{at}"));
    let mut scenario = reading(&database, &format!("dbtable: t, {options}"), &format!("id, {select}"));
    scenario.query["timeZone"] = json!("Europe/Paris");
    scenario.run().unwrap();
    let rows = scenario.rows("out");
    for (at, [data_type, _, spark_type, text]) in cases.iter().enumerate() {
        assert_eq!(rows[0][format!("c{at}")], format!("{spark_type} {text}"), "{data_type}");
    }
    assert_eq!(rows[1], json!({"id": 2}));
}

#[test]
fn each_postgres_type_is_read_as_in_spark() {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    expect_read(
        &[
            ["boolean", "t", "BOOLEAN", "true"],
            ["bit(1)", "1", "BOOLEAN", "true"],
            ["smallint", "-32768", "SMALLINT", "-32768"],
            ["integer", "7", "INT", "7"],
            ["bigint", "-9223372036854775808", "BIGINT", "-9223372036854775808"],
            ["oid", "4294967295", "BIGINT", "4294967295"],
            ["real", "NaN", "FLOAT", "NaN"],
            ["float8", "-Infinity", "DOUBLE", "-Infinity"],
            ["numeric(12,5)", "-10000.00105", "DECIMAL(12,5)", "-10000.00105"],
            ["numeric", "0.6666666666666666666666", "DECIMAL(38,18)", "0.666666666666666667"],
            ["numeric(40,4)", "1.005", "DECIMAL(38,2)", "1.01"],
            ["numeric(2,-3)", "12000", "DECIMAL(5,0)", "12000"],
            ["numeric(2,4)", "0.0012", "DECIMAL(4,4)", "0.0012"],
            ["price", "9.5", "DECIMAL(6,2)", "9.50"],
            ["text", "é🦀", "STRING", "é🦀"],
            ["char(3)", "a", "STRING", "a  "],
            ["bytea", "\\x6869", "BINARY", "hi"],
            ["date", "1582-10-10", "DATE", "1582-10-10"],
            ["date", "infinity", "DATE", "9999-12-31"],
            ["date", "-infinity", "DATE", "0001-01-01"],
            ["timestamptz", "2026-07-01 12:00:00.000001+00", "TIMESTAMP", "2026-07-01 14:00:00.000001"],
            ["timestamptz", "infinity", "TIMESTAMP", "+10000-01-01 00:59:59.999"],
            ["timestamp", "2026-07-01 12:00:00", "TIMESTAMP", "2026-07-01 12:00:00"],
            ["time", "12:30", "TIMESTAMP", "1970-01-01 12:30:00"],
            ["timetz", "12:30+00", "TIMESTAMP", "1970-01-01 13:30:00"],
            ["interval", "1 day 2 hours", "STRING", "1 day 02:00:00"],
            ["uuid", uuid, "STRING", uuid],
            ["json", "{\"b\":1}", "STRING", "{\"b\":1}"],
            ["jsonb", "{\"b\":1}", "STRING", "{\"b\": 1}"],
            ["mood", "happy", "STRING", "happy"],
            ["inet", "10.1.2.3", "STRING", "10.1.2.3"],
            ["int4range", "[1,3]", "STRING", "[1,4)"],
            ["pair", "(,)", "STRING", "(,)"],
            ["int[]", "[5:7]={1,NULL,3}", "ARRAY<INT>", "[1, null, 3]"],
            ["int[]", "{}", "ARRAY<INT>", "[]"],
            ["text[][]", "{{a,b,c},{d,NULL,f}}", "ARRAY<ARRAY<STRING>>", "[[a, b, c], [d, null, f]]"],
            ["numeric(4,1)[]", "{1.5}", "ARRAY<DECIMAL(4,1)>", "[1.5]"],
            ["timestamp[]", "{2026-07-01}", "ARRAY<TIMESTAMP>", "[2026-07-01 00:00:00]"],
            ["mood[]", "{sad}", "ARRAY<STRING>", "[sad]"],
            ["price[]", "{2}", "ARRAY<DECIMAL(38,18)>", "[2.000000000000000000]"],
        ],
        "",
    );
}

#[test]
fn options_choose_other_types() {
    expect_read(
        &[
            ["numeric", "NaN", "DOUBLE", "NaN"],
            ["numeric", "1e30", "DECIMAL(38,0)", "1000000000000000000000000000000"],
            ["interval", "1 day 2 hours", "INTERVAL DAY TO SECOND", "INTERVAL '1 02:00:00' DAY TO SECOND"],
            ["int[]", "{{1},{2}}", "ARRAY<ARRAY<INT>>", "[[1], [2]]"],
            ["int[]", "{1,2}", "STRING", "{1,2}"],
            ["timestamp", "2026-03-29 02:30:00", "TIMESTAMP_NTZ", "2026-03-29 02:30:00"],
        ],
        "preferTimestampNTZ: true, \
         customSchema: 'c0 DOUBLE, C1 DECIMAL(38,0), c2 INTERVAL DAY TO SECOND, c3 ARRAY<ARRAY<INT>>, c4 STRING'",
    );
}

#[test]
fn a_value_that_spark_cannot_hold_is_refused_by_column_and_value() {
    let database = Database::create();
    for (value, words) in [
        ("'NaN'::numeric", "NaN does not fit"),
        ("'-Infinity'::numeric", "-Infinity does not fit"),
        ("1e20::numeric", "100000000000000000000.0"),
        ("1e400::numeric", "about 1e400"),
        ("'{{1},{2}}'::int[]", "2 dimensions"),
        ("'294270-01-01'::timestamptz", "after the year"),
    ] {
        let scenario = reading(&database, &format!("query: \"SELECT {value} AS odd\""), "odd");
        fails(&scenario, ErrorKind::Data, &["column `odd`", words, "`customSchema`"]);
    }
}
