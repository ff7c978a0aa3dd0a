//! PostgreSQL as a static table.

use super::*;

#[test]
fn only_the_columns_in_use_are_read() {
    let database = Database::create();
    database.execute("CREATE VIEW v AS SELECT n, 1 / (n - 2) AS trap FROM generate_series(1, 3) n");
    reading(&database, "dbtable: V", "n").expect_new_rows(json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    reading(&database, "dbtable: v", "tick").expect_new_rows(json!([{"tick": 1}, {"tick": 1}, {"tick": 1}]));
    fails(&reading(&database, "dbtable: v", "trap"), ErrorKind::Data, &["table `t`", "division by zero"]);
}

#[test]
fn a_query_is_one_statement_that_cannot_write() {
    let database = Database::create();
    database.execute("CREATE SEQUENCE counter; CREATE TABLE victim ()");
    for options in
        ["query: 'SELECT 1 AS n;'", "query: 'SELECT 1 AS n -- one'", "dbtable: '(SELECT 1 AS n) AS one'"]
    {
        reading(&database, options, "n").expect_new_rows(json!([{"n": 1}]));
    }
    for (options, words) in [
        ("query: \"SELECT nextval('counter') AS n\"", "read-only transaction"),
        ("query: 'SELECT 1) q; DROP TABLE victim; SELECT (1'", "multiple commands"),
        ("query: 'SELECT 1 AS n, 2 AS \"N\"'", "two columns are named"),
        ("dbtable: missing", "does not exist"),
        ("dbtable: victim, query: SELECT 1", "keep one"),
    ] {
        fails(&reading(&database, options, "n"), ErrorKind::Invalid, &[words]);
    }
}

#[test]
fn partitions_cover_every_row_once_whatever_the_bounds() {
    let database = Database::create();
    database.execute(
        "CREATE TABLE t AS SELECT n, n / 3.0 AS third, DATE '2026-01-01' + n AS day,
           TIMESTAMP '2026-01-01' + n * INTERVAL '1 hour' AS at, n::text AS label FROM generate_series(-5, 14) n;
         INSERT INTO t DEFAULT VALUES",
    );
    let partitioned = |column: &str, lower: &str, upper: &str| {
        let bounds = format!("partitionColumn: {column}, lowerBound: '{lower}', upperBound: '{upper}'");
        reading(&database, &format!("dbtable: t, numPartitions: 4, {bounds}"), "coalesce(n, 15) AS n")
    };
    for (column, lower, upper) in [
        ("N", "0", "10"),
        ("n", "3", "4"),
        ("n", "-9223372036854775808", "9223372036854775807"),
        ("third", "-1", "3"),
        ("day", "2026-01-01", "2026-01-09"),
        ("at", "2026-01-01", "2026-01-01 08:00:00"),
    ] {
        partitioned(column, lower, upper).expect_new_rows((-5..=15).map(|n| json!({"n": n})).collect());
    }
    fails(&partitioned("label", "0", "1"), ErrorKind::Invalid, &["name a number"]);
    fails(&partitioned("n", "0 OR true", "1"), ErrorKind::Invalid, &["`lowerBound` is `0 OR true`"]);
    fails(&partitioned("n", "2", "1"), ErrorKind::Invalid, &["swap them"]);
}

#[test]
fn many_rows_go_from_one_table_to_another() {
    let database = Database::create();
    database.execute(
        "CREATE TABLE big AS SELECT n, repeat(md5(n::text), 2) AS s FROM generate_series(1, 40000) n",
    );
    let mut scenario = reading(&database, "dbtable: big", "t.*");
    scenario.query["sink"] =
        json!({"format": "postgres", "options": {"url": database.url(), "dbtable": "copy"}});
    scenario.run().unwrap();
    assert_eq!(
        database.rows("SELECT count(*), count(big.n) FROM copy LEFT JOIN big USING (n, s)"),
        ["40000|40000"]
    );
    assert_eq!(database.rows("SELECT count(DISTINCT n) FROM copy"), ["40000"]);
}

#[test]
fn refresh_interval_reads_the_table_again() {
    let database = Database::create();
    database.execute("CREATE TABLE t AS SELECT 'old' AS price");
    let mut scenario = reading(&database, "dbtable: t, refreshInterval: 1 minute", "tick, price");
    scenario.query["trigger"] = Value::Null;
    let mut running = scenario.start().unwrap();
    running.wait_until("the first batch", |run| run.progress.len() == 1);
    database.execute("UPDATE t SET price = 'new'");
    for (tick, seconds) in [(2, 30), (3, 31)] {
        scenario.advance_clock(seconds);
        scenario.add("in", json!([{"tick": tick}]));
        running.wait_until("the batch", |run| run.progress.len() == tick);
    }
    let expected =
        [(1, "old"), (2, "old"), (3, "new")].map(|(tick, price)| json!({"tick": tick, "price": price}));
    assert_eq!(scenario.rows("out"), expected);
}
