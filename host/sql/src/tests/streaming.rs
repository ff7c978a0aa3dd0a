use super::*;
use crate::{Op, StreamJoin};

const MINUTE: i64 = 60_000_000;

fn stream_join(on: &str) -> StreamJoin {
    let plan =
        plan_in("append", &format!("SELECT a.k FROM timed a JOIN timed b ON a.k = b.k AND {on}")).unwrap();
    let join = plan
        .nodes
        .into_iter()
        .find_map(|node| if let Op::StreamJoin(join) = node.op { Some(join) } else { None });
    join.unwrap()
}

#[test]
fn a_join_keeps_rows_as_long_as_its_range_needs() {
    for (on, waits, lag) in [
        ("a.ts = b.ts", [Some(0), Some(0)], 0),
        ("b.ts BETWEEN a.ts AND a.ts + INTERVAL 1 MINUTE", [Some(MINUTE + 1000), Some(1000)], MINUTE + 1000),
        ("a.ts - INTERVAL 1 MINUTE < b.ts", [None, Some(MINUTE)], MINUTE),
        (
            "b.ts - a.ts < INTERVAL 2 MINUTES AND b.ts > a.ts + INTERVAL 1 MINUTE",
            [Some(2 * MINUTE), Some(-MINUTE)],
            2 * MINUTE,
        ),
        ("b.ts < a.ts + INTERVAL 1 MONTH", [None, None], 0),
        ("(b.ts < a.ts OR a.v = b.v)", [None, None], 0),
    ] {
        let join = stream_join(on);
        assert_eq!(
            (join.sides.map(|side| side.expiry.map(|(_, wait)| wait)), join.output_lag),
            (waits, lag),
            "{on}"
        );
    }
}

#[test]
fn event_time_that_cannot_be_relied_on_is_refused() {
    for (sql, words) in [
        ("SELECT a.k FROM timed a FULL JOIN timed b ON a.k = b.k AND b.ts < a.ts", "can no longer match"),
        ("SELECT count(*) FROM timed GROUP BY date_trunc('hour', ts)", "group by a window()"),
        ("SELECT * FROM timed WATERMARK ts DELAY OF INTERVAL 1 HOUR", "has a watermark already"),
    ] {
        let error = refusal(plan_in("append", sql));
        assert!(error.message.contains(words), "{sql}: {error}");
    }
}

#[test]
fn state_without_a_bound_is_warned_of() {
    let warnings = |mode, sql| plan_in(mode, sql).unwrap().warnings;
    assert_eq!(warnings("update", "SELECT count(*) FROM timed GROUP BY window(ts, '1 hour'), k"), [""; 0]);
    assert!(
        warnings("update", "SELECT count(*) FROM timed GROUP BY k")[0].contains("`sql_aggregate` can grow")
    );
    assert!(warnings("append", "SELECT k FROM timed JOIN timed b USING (k)")[0].contains("both sides"));
    assert!(warnings("append", "SELECT k FROM events")[0].contains("no sink reads step `timed`"));
}

#[test]
fn ids_outlast_stateless_edits() {
    let windows = "SELECT window(w, '1 hour'), sum(n) FROM \
                   (SELECT window AS w, count(*) AS n FROM timed GROUP BY window(ts, '1 minute')) GROUP BY 1";
    for extra in ["", "{name: more, sql: SELECT * FROM events WHERE v > 1},"] {
        let plan = plan_file(&format!(
            "steps: [{extra}{TIMED}, {{name: totals, sql: {windows:?}}}]\nsink: {{format: noop}}"
        ));
        assert_eq!(ids(&plan.unwrap()), ["timed", "totals_aggregate", "totals_aggregate_2"]);
    }
}

#[test]
fn sinks_behind_one_state_share_a_mode() {
    let sinks = |from: &str| {
        let sinks =
            format!("sinks: {{a: {{format: noop, outputMode: update}}, b: {{format: noop, {from}}}}}");
        plan_file(&format!("{}\n{sinks}", steps("SELECT k, count(*) FROM timed GROUP BY k")))
    };
    assert_eq!(sinks("from: events").unwrap().sinks.len(), 2);
    assert_eq!(refusal(sinks("outputMode: complete")).field.unwrap(), "sinks.b.outputMode");
}

#[test]
fn a_faulty_step_names_its_field() {
    for (step, field, words) in [
        ("{withWatermark: {column: k, delay: 1s}}", "withWatermark.column", "cast it to a TIMESTAMP"),
        ("{from: evnts, dropDuplicates: []}", "from", "did you mean `events`?"),
        ("{map: {function: m.words}}", "map.function", "a `flatMap` step"),
        ("{flatMap: {function: m.words}, keep: [nite]}", "flatMap.keep", "did you mean `note`?"),
        (
            "{transformWithState: {function: m.total, key: [k], timeMode: eventTime}}",
            "transformWithState",
            "needs a watermark",
        ),
        (
            "{transformWithState: {function: m.total, key: [k], eventTimeColumn: at}}",
            "transformWithState.eventTimeColumn",
            "timeMode",
        ),
        (
            "{transformWithState: {function: m.total, key: [k], initialState: teams}}",
            "transformWithState.initialState",
            "no initial state",
        ),
        (
            "{transformWithState: {function: m.total, key: [k], orderBy: [tss DESC]}}",
            "transformWithState.orderBy",
            "did you mean `ts`?",
        ),
    ] {
        let error = refusal(plan_file(&format!("steps: [{step}]\nsink: {{format: noop}}")));
        assert!(error.message.contains(words), "{step}: {error}");
        assert_eq!(error.field.unwrap(), format!("steps[0].{field}"));
    }
}

#[test]
fn delete_when_becomes_the_last_column_of_the_sink() {
    let plan =
        |condition: &str| plan_file(&format!("sink: {{format: delta, keys: k, deleteWhen: {condition:?}}}"));
    let planned = plan("note = 'd'").unwrap();
    assert_eq!(
        wasmill_model::types::ddl(planned.nodes[planned.sinks[0].input].schema.fields()),
        "ts TIMESTAMP, k STRING, v INT, note STRING, `(deleteWhen)` BOOLEAN"
    );
    for condition in ["", "nte = 'd'", "v", "max(v) > 1", "k IN (SELECT k FROM teams)", "true) OR (true"] {
        assert_eq!(refusal(plan(condition)).field.as_deref(), Some("sink.deleteWhen"), "{condition}");
    }
}
