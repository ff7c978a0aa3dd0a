//! Fails each durable write in turn, restarts, and expects exactly the uninterrupted output.

use std::sync::Arc;

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use wasmill_model::ErrorKind;
use wasmill_storage::LocalStore;

use crate::support::{Fault, FaultyStore, Scenario};

const SEED: u64 = 7;

/// Three batches of input, of which two are retained, so that compaction is interrupted too.
fn scenario(rest: &str) -> Scenario {
    let mut scenario = Scenario::new(&format!(
        "minBatchesToRetain: 2\n\
         sources: {{events: {{format: json, schema: 'ts TIMESTAMP, k STRING, amount BIGINT', options: {{path: in, maxFilesPerTrigger: 1}}}}}}\n\
         {rest}"
    ));
    let mut random = StdRng::seed_from_u64(SEED);
    for batch in 0..3 {
        let row = |_| {
            let (ts, k) = (
                100 + batch * 40 + random.random_range(0..40),
                ["a", "b", "c", "d"][random.random_range(0..4)],
            );
            json!({"ts": ts, "k": k, "amount": random.random_range(1..1000)})
        };
        scenario.add("in", (0..12).map(row).collect());
    }
    scenario
}

/// A rerun batch has the same id and time, so even dead letters are equal.
fn output(scenario: &Scenario) -> [Vec<Value>; 2] {
    [scenario.rows("out"), scenario.rows("other")]
}

fn survives(rest: &str) {
    let unbroken = scenario(rest);
    unbroken.run().unwrap();
    let expected = output(&unbroken);
    assert!(!expected[0].is_empty(), "the query must write something");
    for fault in Fault::ALL {
        for write in 0.. {
            let (mut scenario, store) = (scenario(rest), FaultyStore::new(fault, write));
            let place = format!("{fault:?} at write {write}, seed {SEED}");
            scenario.store = Arc::new(store.clone());
            if let Err(error) = scenario.run() {
                assert!(
                    error.kind == ErrorKind::Unavailable && error.message.contains("injected"),
                    "{place}: {error}"
                );
            }
            let mut left = expected.concat();
            for row in output(&scenario).concat() {
                let position = left.iter().position(|expected| *expected == row);
                left.swap_remove(position.unwrap_or_else(|| panic!("{place}: a reader sees {row}")));
            }
            scenario.store = Arc::new(LocalStore);
            scenario.query["parallelism"] = json!(1 + write % 3);
            scenario.run().unwrap_or_else(|error| panic!("{place}: {error}"));
            assert_eq!(output(&scenario), expected, "{place}");
            if !store.has_struck() {
                assert!(write > 15, "only {write} writes were tried");
                break;
            }
        }
    }
}

const TIMED: &str = "steps:\n- {name: timed, withWatermark: {column: ts, delay: 5 seconds}}\n";

#[test]
fn two_file_sinks_one_partitioned() {
    survives(
        "sinks: {all: {format: json, partitionBy: [k], options: {path: out}}, copy: {format: json, options: {path: other}}}",
    );
}

#[test]
fn a_function_with_dead_letters() {
    survives(
        "modules: {ref: reference-rust}\ndeadLetters: {format: json, options: {path: other}}\n\
         steps: [{sql: 'SELECT k AS value, amount FROM events'}, {map: {function: ref.fail_on, params: {value: b}}, keep: [amount]}]",
    );
}

#[test]
fn deduplication_then_windows() {
    survives(&format!(
        "{TIMED}- {{name: unique, dropDuplicates: [k, ts]}}\n\
         - sql: SELECT window.start, k, count(*) AS n FROM unique GROUP BY window(ts, '20 seconds', '10 seconds'), k"
    ));
}

#[test]
fn sessions_then_a_limit() {
    survives(&format!(
        "{TIMED}- {{name: s, sql: \"SELECT k, session_window.end, sum(amount) AS total FROM timed GROUP BY k, session_window(ts, '8 seconds')\"}}\n\
         - {{name: few, from: events, sql: SELECT amount FROM events LIMIT 17}}\n\
         sinks: {{a: {{from: s, format: json, options: {{path: out}}}}, b: {{from: few, format: json, options: {{path: other}}}}}}"
    ));
}

#[test]
fn a_full_outer_join() {
    survives(&format!(
        "{TIMED}- sql: SELECT l.amount AS l, r.amount AS r FROM timed l FULL JOIN timed r \
         ON l.k = r.k AND r.ts > l.ts AND r.ts < l.ts + INTERVAL 9 SECONDS"
    ));
}

#[test]
fn a_function_with_value_state_and_timers() {
    survives(&format!(
        "modules: {{ref: reference-rust}}\n{TIMED}\
         - transformWithState: {{function: ref.idle_sessions, key: [k], timeMode: eventTime, outputMode: append, params: {{gap_ms: 1}}}}"
    ));
}

#[test]
fn functions_with_list_and_map_state() {
    survives(
        "modules: {ref: reference-rust}\nsteps:\n\
         - {name: items, sql: 'SELECT k, amount AS seq, amount AS delta, CAST(amount % 3 AS STRING) AS item FROM events'}\n\
         - {name: a, from: items, transformWithState: {function: ref.last_three, key: [k], outputMode: append}}\n\
         - {name: b, from: items, transformWithState: {function: ref.item_counts, key: [k], outputMode: append}}\n\
         sinks: {a: {from: a, format: json, options: {path: out}}, b: {from: b, format: json, options: {path: other}}}",
    );
}

#[test]
fn a_damaged_checkpoint_file_is_an_error_that_names_it() {
    let rest = format!("{TIMED}- dropDuplicates: [k]");
    for part in ["metadata", "commits", "state"] {
        let mut scenario = scenario(&rest);
        scenario.query["minBatchesToRetain"] = json!(1);
        scenario.run().unwrap();
        let path = scenario.path("checkpoint").join(part);
        let file = path.read_dir().map_or(path.clone(), |mut files| files.next().unwrap().unwrap().path());
        let whole = std::fs::read(&file).unwrap();
        std::fs::write(&file, &whole[..whole.len() - 3]).unwrap();
        let error = scenario.run().unwrap_err();
        assert_eq!(error.kind, ErrorKind::Corrupt, "{error}");
        assert!(error.message.contains(file.to_str().unwrap()), "{error}");
    }
}
