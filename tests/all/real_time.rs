//! Real-time mode, on the rate source and a clock that the test moves.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_model::ErrorKind;
use wasmill_storage::LocalStore;

use crate::support::{Fault, FaultyStore, Scenario, eventually};

const RATE: u64 = 10;

fn ticks(rest: &str) -> Scenario {
    Scenario::new(&format!(
        "sources: {{ticks: {{format: rate, options: {{rowsPerSecond: {RATE}}}}}}}\ntrigger: {{realTime: 20 ms}}\n{rest}"
    ))
}

/// The seconds of the rate source that are committed.
fn offset(run: &crate::support::Run) -> Option<i64> {
    run.progress.last().map(|batch| batch.sources[0].end_offset.as_i64().unwrap_or(0))
}

/// Every kind of stateful operator, each with a sink.
const EVERYTHING: &str = "
modules: {ref: reference-rust}
steps:
- {name: rows, sql: 'SELECT timestamp AS ts, value AS v, CAST(value % 3 AS STRING) AS k FROM ticks WHERE value % 20 < 14'}
- {name: t, withWatermark: {column: ts, delay: 1 second}}
- {name: windows, sql: \"SELECT window.end, k, sum(v) AS total FROM t GROUP BY window(ts, '2 seconds'), k\"}
- {name: sessions, sql: \"SELECT session_window.end, count(*) AS n FROM t GROUP BY session_window(ts, '300 milliseconds')\"}
- {name: pairs, sql: 'SELECT l.v AS l, r.v AS r FROM t l LEFT JOIN t r ON l.k = r.k AND r.ts > l.ts AND r.ts < l.ts + INTERVAL 0.5 SECONDS'}
- {name: firsts, from: t, dropDuplicates: [k]}
- {name: bursts, sql: 'SELECT ts, CAST(v DIV 20 AS STRING) AS k FROM t'}
- {name: timers, transformWithState: {function: ref.idle_sessions, key: [k], timeMode: eventTime, params: {gap_ms: 500}}}
sinks:
  a: {from: windows, format: json, options: {path: out/a}}
  b: {from: sessions, format: json, options: {path: out/b}}
  c: {from: pairs, format: json, options: {path: out/c}}
  d: {from: firsts, format: json, options: {path: out/d}}
  e: {from: timers, format: json, options: {path: out/e}}";

/// Runs until `seconds` of input are committed, moving the clock there from `from`.
fn run_until(scenario: &mut Scenario, trigger: Value, from: i64, seconds: i64) {
    scenario.query["trigger"] = trigger;
    let mut running = scenario.start().unwrap();
    running.wait_until("the start", |run| run.idles > 0);
    for second in from + 1..=seconds {
        scenario.advance_clock(1);
        running.wait_until("a commit", |run| offset(run) >= Some(second));
    }
    running.stop().unwrap();
}

#[test]
fn a_checkpoint_moves_from_micro_batch_to_real_time_and_back() {
    let (mut unbroken, mut moved) = (ticks(EVERYTHING), ticks(EVERYTHING));
    run_until(&mut unbroken, Value::Null, 0, 12);
    run_until(&mut moved, Value::Null, 0, 3);
    run_until(&mut moved, json!({"realTime": "20 ms"}), 3, 8);
    run_until(&mut moved, Value::Null, 8, 12);
    for sink in ["a", "b", "c", "d", "e"].map(|name| format!("out/{name}")) {
        // A stop may come before the last batch without input.
        for scenario in [&mut unbroken, &mut moved] {
            scenario.query["trigger"] = json!("availableNow");
            scenario.run().unwrap();
        }
        assert!(!unbroken.rows(&sink).is_empty(), "{sink}");
        assert_eq!(moved.rows(&sink), unbroken.rows(&sink), "{sink}");
    }
}

#[test]
fn micro_batches_with_asynchronous_progress_keep_their_pace_and_outrun_their_commits() {
    let mut scenario = ticks(
        "modules: {probe: probe}\nsteps: [{sql: \"SELECT 'log' AS value FROM ticks WHERE value % 10 = 0\"}, {map: {function: probe.misbehave}}]",
    );
    scenario.query["sink"]["options"]["asyncProgressTrackingEnabled"] = true.into();
    scenario.query["sink"]["options"]["asyncProgressTrackingCheckpointIntervalMs"] = 3_600_000.into();
    assert!(scenario.prepare().err().unwrap().message.contains("is for the default trigger"));
    scenario.query["trigger"] = json!({"processingTime": "2 seconds"});
    let mut running = scenario.start().unwrap();
    running.wait_until("the start", |run| run.idles > 0);
    scenario.advance_clock(1);
    let reads = scenario.clock_reads();
    assert!(running.wait_until("a few turns", |_| scenario.clock_reads() > reads + 5).logs.is_empty());
    for rows in [2, 4] {
        scenario.advance_clock(rows as i64 / 2);
        let run = running.wait_until("a batch", |run| run.logs.len() == rows);
        assert!(
            run.progress.iter().all(|commit| commit.num_input_rows == 0) && scenario.rows("out").is_empty()
        );
    }
    drop(running);

    scenario.query["sink"]["options"]["asyncProgressTrackingCheckpointIntervalMs"] = 10.into();
    let mut running = scenario.start().unwrap();
    running.wait_until("a commit", |run| offset(run) == Some(4));
    assert_eq!(scenario.rows("out").len(), 4);
}

#[test]
fn every_failed_write_leaves_state_and_files_exactly_once() {
    for (fault, write) in Fault::ALL.into_iter().flat_map(|fault| (4..20).map(move |write| (fault, write))) {
        let mut scenario =
            ticks("steps: [{dropDuplicates: [value]}, {name: v, dropDuplicates: [timestamp]}]");
        scenario.store = Arc::new(FaultyStore::new(fault, write));
        let running = scenario.start().unwrap();
        let mut seconds = 0;
        eventually("the fault", || {
            if scenario.path("checkpoint/commits/0").exists() {
                seconds += 1;
                scenario.advance_clock(1);
            }
            running.wake();
            running.has_ended().then_some(())
        });
        assert_eq!(running.join().unwrap_err().kind, ErrorKind::Unavailable);
        scenario.store = Arc::new(LocalStore);
        run_until(&mut scenario, json!({"realTime": "20 ms"}), seconds, seconds + 1);
        let mut values: Vec<_> =
            scenario.rows("out").iter().map(|row| row["value"].as_u64().unwrap()).collect();
        values.sort_unstable();
        assert!(values.len() as u64 >= (seconds as u64 + 1) * RATE, "{fault:?} at {write}");
        assert!(values.iter().copied().eq(0..values.len() as u64), "{fault:?} at {write}: {values:?}");
    }
}

#[test]
fn each_step_outputs_the_keys_that_it_touched() {
    let mut scenario = ticks(
        "steps: [{sql: 'SELECT value DIV 10 AS k, count(*) AS n FROM ticks GROUP BY k'}]\n\
         sink: {format: noop, outputMode: update}",
    );
    scenario.query["trigger"] = json!({"realTime": "1 hour"});
    let mut running = scenario.start().unwrap();
    for second in 1..=3 {
        let reads = scenario.clock_reads();
        running.wait_until("the driver to settle", |run| {
            !run.progress.is_empty() && scenario.clock_reads() > reads + 20
        });
        scenario.advance_clock(i64::from(second < 3));
    }
    let run = running.stop().unwrap();
    // Row 0, then the rest of each second with the first of the next.
    assert_eq!((run.last().num_input_rows, run.last().sink.num_output_rows), (21, 5));
    assert!(run.last().latency_ms.is_some());
}

#[test]
fn steps_go_on_during_a_commit() {
    let mut scenario = ticks("");
    let ((tell, stuck), (release, wait)) = (mpsc::channel(), mpsc::channel::<()>());
    let wait = Mutex::new(wait);
    scenario.store = Arc::new(FaultyStore::watching(move |path| {
        if path.ends_with("commits/1") {
            tell.send(()).unwrap();
            wait.lock().recv().unwrap();
        }
    }));
    let mut running = scenario.start().unwrap();
    stuck.recv().unwrap();
    let staged = || scenario.path("out").read_dir().unwrap().count();
    let before = staged();
    scenario.advance_clock(1);
    running.wait_until("the next batch's rows to be staged", |_| staged() > before);
    assert!(scenario.rows("out").is_empty());
    release.send(()).unwrap();
    running.stop().unwrap();
    assert_eq!(scenario.rows("out").len() as u64, RATE + 1);
}

#[test]
fn batch_ids_that_a_crash_left_in_doubt_are_not_used_again() {
    let scenario = ticks("sink: {format: noop}");
    let mut running = scenario.start().unwrap();
    let crashed = running.wait_until("the first row", |run| run.progress.len() == 2).last().batch_id;
    drop(running);
    scenario.advance_clock(1);
    let run = scenario.start().unwrap().wait_until("a commit", |run| !run.progress.is_empty());
    assert_eq!((run.last().batch_id, run.last().num_input_rows), (crashed + 3, RATE));
}

#[test]
fn complete_mode_is_refused() {
    let scenario =
        ticks("steps: [{sql: SELECT count(*) FROM ticks}]\nsink: {format: noop, outputMode: complete}");
    assert!(scenario.run().unwrap_err().message.contains("outputMode: update"));
}
