use wasmill_model::{Zone, types};

use super::*;
use crate::plan_batch;

fn columns(sql: &str) -> String {
    let plan = plan_in("append", sql).unwrap();
    types::ddl(plan.nodes[plan.sinks[0].input].schema.fields())
}

#[test]
fn errors_give_the_field_the_place_and_the_way_out() {
    for (sql, position, words) in [
        ("SELECT k,\n  nite FROM events", (2, 3), "did you mean `note`?"),
        ("SELECT e.nite FROM events e", (1, 8), "did you mean `e.note`?"),
        ("SELECT k FROM evnts", (1, 15), "did you mean `events`?"),
        ("SELECT uper(k) FROM events", (1, 8), "did you mean `upper`?"),
        ("SELECT explod(k) FROM events", (1, 8), "did you mean `explode`?"),
        ("SELECT score(v) FROM events", (1, 8), "did you mean `m.score`?"),
        ("SELECT m.words(k) FROM events", (1, 8), "use it in a `flatMap` step"),
        ("SELECT m.score(k) FROM events", (1, 8), "needs BIGINT, not STRING"),
        ("SELECT k FROM events, teams", (1, 8), "`events.k` or `teams.k`"),
        ("SELECT v, count(*) FROM events GROUP BY k", (1, 8), "`v` is neither grouped nor aggregated"),
        ("SELECT k FROM events WHERE sum(v) > 1", (1, 28), "cannot be used in WHERE"),
        ("SELECT CAST(v AS STRNG) FROM events", (1, 18), "did you mean `STRING`?"),
        ("SELECT 128Y FROM events", (1, 8), "fits its type"),
        ("SELECT INTERVAL 1 MONTH 1 DAY FROM events", (1, 8), "not a valid interval"),
        ("SELECT * FROM (SELECT k FROM events WHERE v = )", (1, 47), "syntax error"),
        ("SELECT 'open FROM events", (1, 8), "syntax error"),
        ("DROP TABLE events", (1, 1), "only queries"),
        ("SELECT k FROM events; SELECT 1", (1, 21), "the end of the query"),
    ] {
        let error = refusal(plan_in("update", sql));
        assert!(error.message.contains(words), "{sql}: {error}");
        assert_eq!((error.field.as_deref(), error.position), (Some("steps[1].sql"), Some(position)), "{sql}");
    }
}

#[test]
fn a_clause_that_is_not_honoured_is_refused_by_name() {
    for (sql, name) in [
        ("SELECT k FROM events CLUSTER BY k", "CLUSTER BY"),
        ("SELECT k FROM events DISTRIBUTE BY k", "DISTRIBUTE BY"),
        ("SELECT k FROM events SORT BY k", "SORT BY"),
        ("SELECT k FROM events QUALIFY v = 1", "QUALIFY"),
        ("SELECT k FROM events TABLESAMPLE (10 PERCENT)", "TABLESAMPLE"),
        ("SELECT DISTINCT ON (k) v FROM events", "DISTINCT ON"),
        ("SELECT * FROM events PIVOT (sum(v) FOR k IN ('a'))", "PIVOT"),
        ("SELECT * FROM events UNPIVOT (x FOR name IN (k, note))", "UNPIVOT"),
        ("SELECT lag(v) OVER (ORDER BY ts) FROM events", "OVER"),
        ("SELECT sum(v) OVER (ORDER BY ts ROWS 2 PRECEDING) FROM events", "OVER"),
        ("SELECT upper(DISTINCT k) FROM events", "DISTINCT"),
        ("SELECT collect_list(k ORDER BY v) FROM events", "ORDER BY"),
        ("SELECT k COLLATE UTF8_LCASE FROM events", "COLLATE"),
        ("WITH RECURSIVE t AS (SELECT 1) SELECT * FROM t", "RECURSIVE"),
        ("SELECT k FROM teams EXCEPT ALL SELECT k FROM teams", "EXCEPT ALL"),
        ("SELECT k FROM events UNION BY NAME SELECT k FROM events", "BY"),
        ("SELECT k FROM events FETCH FIRST 1 ROW ONLY", "syntax error"),
        ("SELECT k INTO other FROM events", "syntax error"),
        ("SELECT k WATERMARK ts DELAY OF INTERVAL 1 SECOND FROM events", "WATERMARK"),
        ("FROM events |> SELECT k", "|>"),
    ] {
        let error = refusal(plan_in("append", sql));
        assert!(error.message.contains(name), "{sql}: {error}");
    }
}

#[test]
fn hidden_columns_appear_only_when_named() {
    assert_eq!(columns("SELECT * FROM timed"), "ts TIMESTAMP, k STRING, v INT, note STRING");
    assert_eq!(columns("SELECT t._metadata.file_name FROM STREAM timed t"), "file_name STRING");
}

#[test]
fn clauses_are_told_from_names() {
    assert_eq!(columns("SELECT v AS limit FROM events WHERE v > 1 IS UNKNOWN LIMIT 1"), "limit INT");
    assert_eq!(columns("SELECT col FROM events LATERAL VIEW explode(array(v)) t LIMIT 1"), "col INT");
    let totals = "SELECT k, count(ALL v) FROM events GROUP BY k WITH ROLLUP ORDER BY grouping(k)";
    assert_eq!(ids(&plan_in("complete", totals).unwrap()), ["sql_aggregate"]);
}

#[test]
fn nested_types_can_be_cast_to() {
    let sql = "SELECT CAST(NULL AS MAP<STRING, ARRAY<STRUCT<`a b`: DECIMAL(4,1)>>>) AS m, \
               NULL::ARRAY<ARRAY<LONG>> AS a FROM events";
    assert_eq!(columns(sql), "m MAP<STRING,ARRAY<STRUCT<`a b`: DECIMAL(4,1)>>>, a ARRAY<ARRAY<BIGINT>>");
}

#[test]
fn what_is_too_deep_or_multiplies_is_refused() {
    let nest =
        |open: &str, core: &str, close: &str, n| format!("{}{core}{}", open.repeat(n), close.repeat(n));
    let doubling: Vec<_> = (1..60)
        .map(|n| format!("t{n} AS (SELECT * FROM t{0} UNION ALL SELECT * FROM t{0})", n - 1))
        .collect();
    for (sql, words) in [
        (format!("SELECT v{} FROM events", "+1".repeat(20_000)), "nested more than"),
        (format!("SELECT {} FROM events", nest("(", "v", ")", 5000)), "nested more than"),
        (nest("SELECT * FROM (", "SELECT * FROM events", ")", 2000), "nested more than"),
        (
            format!("SELECT {} FROM events", nest("CASE ", "v", " WHEN 1 THEN 2 WHEN 2 THEN 1 END", 60)),
            "too large",
        ),
        (
            format!("SELECT {} FROM events", nest("transform(array(1), (a, b) -> ", "*", ")", 40)),
            "syntax error",
        ),
        (format!("WITH t0 AS (SELECT * FROM timed), {} SELECT * FROM t59", doubling.join(", ")), "too large"),
        (nest("SELECT struct(v AS a, v AS b) AS v FROM (", "SELECT v FROM events", ")", 40), "too large"),
        (nest("SELECT *, * FROM (", "SELECT * FROM events", ")", 40), "columns"),
        (
            format!(
                "SELECT v AS a0{} FROM events",
                (1..600).map(|n| format!(", a{} + 1 AS a{n}", n - 1)).collect::<String>()
            ),
            "pass through",
        ),
        (format!("SELECT 1 FROM events GROUP BY CUBE (v{})", ", v".repeat(40)), "grouping sets"),
    ] {
        let error = refusal(plan_in("append", &sql));
        assert!(error.message.contains(words), "{}: {error}", &sql[..60]);
    }
}

#[test]
fn long_lists_and_chains_of_aliases_are_planned() {
    let tests: Vec<_> = (0..1000).map(|n| format!("v = {n}")).collect();
    assert_eq!(columns(&format!("SELECT v FROM events WHERE {}", tests.join(" OR "))), "v INT");
    let doubling: Vec<_> = (1..60).map(|n| format!("a{0} + a{0} AS a{n}", n - 1)).collect();
    let sql = format!("SELECT a59 FROM (SELECT v AS a0, {} FROM timed) WHERE a59 > 0", doubling.join(", "));
    assert_eq!(columns(&sql), "a59 INT");
}

#[test]
fn batch_sql_reads_static_tables() {
    let tables = [("state".to_string(), Fixture.relation("teams").unwrap())];
    let plan =
        plan_batch("SELECT DISTINCT k FROM State ORDER BY k DESC LIMIT 2 OFFSET 1", &tables, Zone::UTC)
            .unwrap();
    assert_eq!(outline(&plan), ["table state (k)", "aggregate by k", "sort k DESC", "limit 2 after 1"]);
    assert!(plan.nodes.iter().all(|node| !node.streaming && node.id.is_none()));
    assert_eq!(refusal(plan_batch("DELETE FROM state", &tables, Zone::UTC)).field.unwrap(), "sql");
}
