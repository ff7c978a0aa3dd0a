use super::*;
use crate::Op;

fn lines(sql: &str) -> Vec<String> {
    outline(&plan_in("append", sql).unwrap())
}

#[test]
fn only_filters_on_other_columns_pass_a_watermark() {
    let plan =
        plan_in("append", "SELECT ts FROM timed WHERE v > 1 AND hour(ts) = 1 AND rand() < 0.5D").unwrap();
    let lines = outline(&plan);
    assert_eq!(
        lines[..4],
        ["source events (ts, v)", "filter (v > 1)", "project ts", "watermark ts less 1 minute"]
    );
    assert!(lines[4].starts_with("filter") && lines[4].contains("hour(") && lines[4].contains("rand("));
    assert!(matches!(&plan.nodes[0].op, Op::Source(input) if input.filters.len() == 1));
}

#[test]
fn a_guest_is_called_once_and_after_its_guards() {
    let calls = |sql| lines(sql).join("\n").matches("m.score(").count();
    assert_eq!(calls("SELECT s, s + 1 AS t FROM (SELECT m.score(v) AS s FROM timed) WHERE s > 1"), 1);
    assert_eq!(calls("SELECT m.score(v) AS s, s + s AS t FROM timed"), 1);
    assert_eq!(calls("SELECT m.score(v) BETWEEN 1 AND 2 AS s FROM timed"), 1);
    assert_eq!(
        calls(
            "WITH t AS (SELECT m.score(v) AS s, k FROM timed) SELECT s FROM t WHERE k = 'a' UNION ALL SELECT s FROM t"
        ),
        1
    );
    let guarded = lines("SELECT k FROM timed WHERE hour(ts) = 1 AND m.score(v) = 1");
    assert!(guarded[1].starts_with("watermark") && guarded[2].contains(" AND (m.score("), "{guarded:?}");
}

#[test]
fn a_filtered_value_is_computed_once_and_the_rest_afterwards() {
    assert_eq!(
        lines("SELECT * FROM (SELECT upper(k) AS u, lower(note) AS l FROM events) WHERE u = 'A'"),
        [
            "source events (k, note)",
            "project note, upper(k) AS u",
            "filter (u = 'A')",
            "project u, lower(note) AS l"
        ]
    );
}

#[test]
fn a_condition_stays_behind_the_one_that_guards_it() {
    let lines =
        lines("SELECT k FROM (SELECT k, length(k) AS n FROM events) WHERE n = 1 AND CAST(k AS INT) > 1");
    assert_eq!(lines[2], "filter ((n = 1) AND (CAST(k AS INT) > 1))");
}

#[test]
fn a_self_join_shares_its_source_and_has_two_watermarks() {
    let plan =
        plan_in("append", "SELECT a.ts FROM timed a JOIN timed b USING (ts) WHERE a.v = 1 AND b.v = 2")
            .unwrap();
    assert_eq!(ids(&plan), ["timed", "timed_2", "sql_join"]);
    assert_eq!(plan.nodes.iter().filter(|node| matches!(node.op, Op::Source(_))).count(), 1);
    let join = plan.nodes.iter().find(|node| matches!(node.op, Op::StreamJoin(_))).unwrap();
    assert!(join.inputs.iter().all(|side| plan.nodes[*side].schema.fields().len() == 1));
}

#[test]
fn filters_stay_behind_functions_and_state() {
    let steps = "steps: [{name: w, flatMap: {function: m.words}, keep: all}, {name: u, dropDuplicates: [word]}, \
                 {sql: SELECT word FROM u WHERE v = 1}]";
    let plan = plan_file(&format!("{steps}\nsink: {{format: noop}}")).unwrap();
    let expected = [
        "source events (v, note)",
        "flatMap m.words(note), keeping v",
        "dedup by word; keeps keys for ever",
        "filter (v = 1)",
        "project word",
    ];
    assert_eq!(outline(&plan), expected);
}

#[test]
fn dead_letters_see_whole_rows() {
    for sql in ["SELECT m.score(v) FROM events", "SELECT count(*) FROM timed GROUP BY window(ts, '1 hour')"] {
        let plan =
            plan_file(&format!("{}\nsink: {{format: noop}}\ndeadLetters: {{format: noop}}", steps(sql)));
        assert_eq!(outline(&plan.unwrap())[0], "source events (ts, k, v, note)");
        assert!(!lines(sql)[0].contains("note"));
    }
}

#[test]
fn dead_letters_do_not_change_what_a_join_stores() {
    let sql = "SELECT m.score(a.v) FROM timed a JOIN timed b USING (ts)";
    let sides = |letters: &str| {
        let plan = plan_file(&format!("{}\nsink: {{format: noop}}\n{letters}", steps(sql))).unwrap();
        let node = plan.nodes.iter().find(|node| node.id.as_deref() == Some("sql_join")).unwrap();
        let Op::StreamJoin(join) = &node.op else { panic!("not a join") };
        let read = [0, 1].map(|side| plan.nodes[node.inputs[side]].schema.fields().len());
        (read, [0, 1].map(|side| read[side] - join.sides[side].unstored))
    };
    assert_eq!(sides(""), ([2, 1], [2, 1]));
    assert_eq!(sides("deadLetters: {format: noop}"), ([4, 4], [2, 1]));
}
