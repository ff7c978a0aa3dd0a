//! Combining rows before the exchange, by group or by pane, must change no answer.

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{Scenario, sorted};

const SEED: u64 = 5;
const ROWS: usize = 2400;

/// The output and the late rows of four batches.
fn outputs(sql: &str) -> [Vec<Value>; 2] {
    let mut scenario = Scenario::new(&format!(
        "sources: {{events: {{format: json, schema: 'ts TIMESTAMP, k STRING, n BIGINT', options: {{path: in}}}}}}\n\
         steps: [{{name: timed, withWatermark: {{column: ts, delay: 0 seconds}}}}, {{sql: \"{sql}\"}}]\n\
         deadLetters: {{format: json, options: {{path: late}}}}"
    ));
    let mut random = StdRng::seed_from_u64(SEED);
    // The third batch has late rows, and the last closes every window.
    for (from, to) in [(100, 130), (130, 160), (120, 190), (1000, 1001)] {
        let row = |_| {
            let (k, n) = (
                [json!("a"), json!("b"), Value::Null][random.random_range(0..3)].clone(),
                random.random_range(0..50),
            );
            json!({"ts": random.random_range(from..to), "k": k, "n": Some(n).filter(|n| n % 7 > 0)})
        };
        scenario.add("in", (0..ROWS).map(row).collect());
        scenario.run().unwrap();
    }
    // The two queries' aggregates differ, and a letter must show nothing of those.
    let late = |letter: &Value| letter["row"].clone();
    [scenario.rows("out"), sorted(scenario.rows("late").iter().map(late).collect())]
}

#[test]
fn combined_rows_give_the_answers_of_single_ones() {
    let calls = "count(*) AS a, count(n) AS b, sum(n * 2) FILTER (WHERE n > 9) AS c, min(k) AS d, bit_xor(n) AS e, \
                 avg(CAST(n AS DECIMAL(5, 1))) AS f";
    for (keys, calls) in [
        ("window(ts, '10 seconds'), k", calls),
        ("k, window(ts, '15 seconds', '5 seconds')", calls),
        ("k, window(ts, '15 seconds', '5 seconds')", "count(*) AS a"),
        ("window(ts, '12 seconds', '5 seconds'), k", calls),
    ] {
        let sql = format!("SELECT window.start, k, {calls} FROM timed GROUP BY {keys}");
        // An aggregate that depends on the order of the rows keeps them from being combined.
        let [combined, single] = ["", "HAVING first(1) = 1"].map(|more| outputs(&format!("{sql} {more}")));
        for (combined, single) in combined.iter().zip(&single) {
            assert!(!combined.is_empty(), "{sql}");
            assert_eq!(combined, single, "{sql}, seed {SEED}");
        }
    }
}
