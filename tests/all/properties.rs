//! A random stream without late rows, cut into random batches with random crashes, gives what the
//! same query gives once as a batch. The batch runs on SQLite, which shares no code with the engine.

use std::sync::Arc;

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use wasmill_storage::LocalStore;

use crate::support::{Fault, FaultyStore, Scenario, sorted};

const SEEDS: u64 = 6;
const DELAY: i64 = 20;

/// `streaming` reads `t`, and `batch` the same rows with `ts` in seconds.
fn agrees(streaming: &str, batch: &str) {
    for seed in 0..SEEDS {
        let mut random = StdRng::seed_from_u64(seed);
        let mut scenario = Scenario::new(&format!(
            "
minBatchesToRetain: 2
sources: {{events: {{format: json, schema: 'ts TIMESTAMP, k INT, v INT', options: {{path: in}}}}}}
steps: [{{name: t, withWatermark: {{column: ts, delay: {DELAY} seconds}}}}, {{sql: {streaming:?}}}]"
        ));
        scenario.state_memory = [u64::MAX, 0][seed as usize % 2];
        let database = rusqlite::Connection::open_in_memory().unwrap();
        database.execute("CREATE TABLE t (ts, k, v)", []).unwrap();
        let mut now = 1000;
        for _ in 0..5 {
            for _ in 0..random.random_range(1..4) {
                let count = random.random_range(1..18);
                let row = |_| {
                    now += random.random_range(0..4);
                    let ts = now - random.random_range(0..DELAY);
                    let [k, v] =
                        [4, 50].map(|bound| Some(random.random_range(-1..bound)).filter(|value| *value >= 0));
                    database.execute("INSERT INTO t VALUES (?, ?, ?)", (ts, k, v)).unwrap();
                    json!({"ts": ts, "k": k, "v": v})
                };
                scenario.add("in", (0..count).map(row).collect());
            }
            scenario.query["parallelism"] = json!(random.random_range(1..5));
            scenario.query["sources"]["events"]["options"]["maxFilesPerTrigger"] =
                json!(random.random_range(1..4));
            let store = FaultyStore::new(Fault::ALL[random.random_range(0..4)], random.random_range(0..40));
            scenario.store = Arc::new(store.clone());
            if let Err(error) = scenario.run() {
                assert!(store.has_struck(), "seed {seed}: {error}");
            }
        }
        // Far ahead, so that it closes everything and is itself never output. Both sides of a join see it.
        scenario.add(
            "in",
            json!([{"ts": now + 100_000, "k": 99, "v": 10}, {"ts": now + 100_000, "k": 98, "v": 11}]),
        );
        scenario.store = Arc::new(LocalStore);
        scenario.run().unwrap();
        let streamed: Vec<_> =
            scenario.rows("out").into_iter().filter(|row| row["k"].as_i64() < Some(98)).collect();
        let expected = select(&database, batch);
        assert!(!expected.is_empty());
        assert_eq!(streamed, expected, "seed {seed}");
    }
}

/// As JSON rows, without their NULLs.
fn select(database: &rusqlite::Connection, sql: &str) -> Vec<Value> {
    let mut statement = database.prepare(sql).unwrap();
    let names: Vec<String> = statement.column_names().map(Into::into).collect();
    let rows = statement.query_map([], |row| {
        let cell = |name: &String| Some((name.clone(), row.get_unwrap::<_, Option<i64>>(name.as_str())?));
        Ok(names.iter().filter_map(cell).collect())
    });
    sorted(rows.unwrap().map(Result::unwrap).collect())
}

const AGGREGATES: &str = "count(*) AS n, sum(v) AS total, min(v) AS least, max(v) - count(v) AS rest";

#[test]
fn sliding_windows() {
    agrees(
        &format!(
            "SELECT unix_seconds(window.start) AS w, k, {AGGREGATES} FROM t GROUP BY window(ts, '20 seconds', '10 seconds'), k"
        ),
        &format!(
            "SELECT ts / 10 * 10 - back AS w, k, {AGGREGATES} FROM t, (SELECT 0 AS back UNION SELECT 10) GROUP BY w, k"
        ),
    );
}

#[test]
fn windows_over_windows() {
    agrees(
        "SELECT unix_seconds(window.start) AS w, max(n) AS most FROM \
         (SELECT window AS small, count(*) AS n FROM t GROUP BY window(ts, '5 seconds'), k) GROUP BY window(small, '30 seconds')",
        "SELECT small / 6 * 30 AS w, max(n) AS most FROM (SELECT ts / 5 AS small, count(*) AS n FROM t GROUP BY small, k) GROUP BY w",
    );
}

#[test]
fn sessions() {
    agrees(
        &format!(
            "SELECT k, unix_seconds(session_window.end) AS e, {AGGREGATES} FROM t GROUP BY k, session_window(ts, '7 seconds')"
        ),
        &format!(
            "SELECT k, max(ts) + 7 AS e, {AGGREGATES} FROM (SELECT *, total(opens) OVER w AS session FROM \
             (SELECT *, ts - lag(ts) OVER w > 7 AS opens FROM t WINDOW w AS (PARTITION BY k ORDER BY ts)) \
             WINDOW w AS (PARTITION BY k ORDER BY ts)) GROUP BY k, session"
        ),
    );
}

#[test]
fn distinct_rows() {
    agrees(
        "SELECT k, unix_seconds(ts) AS s FROM (SELECT DISTINCT k, ts FROM t)",
        "SELECT DISTINCT k, ts AS s FROM t",
    );
}

const SIDES: [&str; 2] = ["(SELECT * FROM t WHERE v % 2 = 0) l", "(SELECT * FROM t WHERE v % 2 = 1) r"];

#[test]
fn inner_and_outer_joins() {
    for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
        let sql = |range: &str| {
            let [left, right] = SIDES;
            format!(
                "SELECT coalesce(l.k, r.k) AS k, l.v AS x, r.v AS y FROM {left} {kind} JOIN {right} ON l.k = r.k AND l.v > 5 AND r.ts BETWEEN l.ts AND l.ts + {range}"
            )
        };
        agrees(&sql("INTERVAL 15 SECONDS"), &sql("15"));
    }
}

#[test]
fn semi_joins() {
    let [left, right] = SIDES;
    agrees(
        &format!(
            "SELECT l.k, l.v FROM {left} LEFT SEMI JOIN {right} ON l.k = r.k AND r.ts BETWEEN l.ts AND l.ts + INTERVAL 15 SECONDS"
        ),
        &format!(
            "SELECT l.k AS k, l.v AS v FROM {left} WHERE EXISTS (SELECT 1 FROM {right} WHERE l.k = r.k AND r.ts BETWEEN l.ts AND l.ts + 15)"
        ),
    );
}
