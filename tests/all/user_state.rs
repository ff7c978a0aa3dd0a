//! `transformWithState`, driven by the probe guest's `script`, whose rows are commands.
//!
//! `show` says a key's value, list, map keys and timers.

use serde_json::{Value, json};

use crate::support::{Run, Scenario};

/// The scenario's clock at its start, in milliseconds.
const NOON: i64 = 1_772_366_400_000;

struct Script(Scenario);

impl Script {
    fn new(time_mode: &str) -> Self {
        Self(Scenario::new(&format!(
            "
modules: {{probe: probe}}
sources:
  input: {{format: json, schema: 'k STRING, op STRING, n BIGINT', options: {{path: in}}}}
steps:
  - name: s
    transformWithState: {{function: probe.script, key: [k], timeMode: {time_mode}, outputMode: append}}
deadLetters: {{format: json, options: {{path: rejected}}}}"
        )))
    }

    fn step(&mut self) -> &mut Value {
        &mut self.0.query["steps"][0]["transformWithState"]
    }

    /// Adds rows from text such as `a: set 1, show; b: push 2`.
    fn add(&mut self, commands: &str) {
        let mut rows = Vec::new();
        for (key, commands) in commands.split("; ").filter_map(|part| part.split_once(": ")) {
            for command in commands.split(", ") {
                let (op, n) = command.split_once(' ').unwrap_or((command, "0"));
                rows.push(json!({"k": key, "op": op, "n": n.parse::<i64>().unwrap()}));
            }
        }
        self.0.add("in", rows.into());
    }

    /// Runs as a new process, and checks the new output, given as `key: words`.
    #[track_caller]
    fn expect(&mut self, said: &[&str]) -> Run {
        let rows = said.iter().filter_map(|line| line.split_once(": "));
        self.0.expect_new_rows(rows.map(|(key, said)| json!({"key": key, "said": said})).collect())
    }

    #[track_caller]
    fn play(&mut self, commands: &str, said: &[&str]) {
        self.add(commands);
        self.expect(said);
    }

    fn letters(&self, field: &str) -> Vec<String> {
        self.0.rows("rejected").iter().map(|letter| letter[field].as_str().unwrap().into()).collect()
    }
}

#[test]
fn reads_see_earlier_writes_in_the_call_and_across_restarts() {
    let mut script = Script::new("none");
    script.play(
        "a: set 1, push 5, push 4, put 3, put 2, get 3, remove 3, get 3, show; ab: show",
        &["a: Some(9)", "a: None", "a: Some(1) [5, 4] [2] []", "ab: None [] [] []"],
    );
    script.0.query["parallelism"] = json!(3);
    script.play("a: push 3, show, clear, push 7", &["a: Some(1) [5, 4, 3] [2] []"]);
    script.play("a: show", &["a: None [7] [] []"]);
    assert_eq!(script.0.state("SELECT k, value FROM s_list"), [json!({"k": "a", "value": 7})]);
}

#[test]
fn nothing_of_a_failed_key_survives_and_other_keys_go_on() {
    for (failure, cause) in [("fail", "told to fail"), ("panic", "told to panic")] {
        let mut script = Script::new("processingTime");
        let (early, late) = (NOON + 50_000, NOON + 60_000);
        let before = format!("bad: Some(1) [1] [1] [{late}]");
        script.play(&format!("bad: set 1, push 1, put 1, timer {late}"), &[]);
        // `show` makes the writes before it early, and those after it are still waiting.
        let doomed =
            format!("bad: put 2, clear, set 2, push 2, put 3, timer {early}, show, push 3, {failure}");
        let others = String::from_iter((0..20).map(|key| format!("; k{key}: push {key}, get 0")));
        let answers = Vec::from_iter((0..20).map(|key| format!("k{key}: None")));
        script.play(&(doomed + &others), &Vec::from_iter(answers.iter().map(String::as_str)));
        script.play("bad: show; k7: show", &[&before, "k7: None [7] [] []"]);
        let errors = script.letters("error");
        assert!(errors.len() == 9 && errors.iter().all(|error| error.contains(cause)), "{errors:?}");
    }
}

#[test]
fn processing_time_timers_survive_restarts_and_fire_in_order() {
    let mut script = Script::new("processingTime");
    let at = |seconds: i64| NOON + seconds * 1000;
    script.play(
        &format!("a: after 20000, after 10000, after 30000, cancel {}; b: timer 5", at(30)),
        &["b: fired 5"],
    );
    script.0.advance_clock(9);
    script.expect(&[]);
    script.0.advance_clock(1);
    script.expect(&[&format!("a: fired {}", at(10))]);
    script.play("a: show", &[&format!("a: None [] [] [{}]", at(20))]);
    script.0.advance_clock(100);
    script.expect(&[&format!("a: fired {}", at(20))]);
    assert_eq!(script.0.state("SELECT * FROM s_timers"), Vec::<Value>::new());
}

#[test]
fn a_timer_fires_without_input_and_one_set_in_the_past_at_the_next_pass() {
    let mut script = Script::new("processingTime");
    script.0.query.as_object_mut().unwrap().remove("trigger");
    script.add("a: after 5000, push 1");
    let mut running = script.0.start().unwrap();
    running.wait_until("the first batch", |run| run.progress.len() == 1 && run.idles > 0);
    script.0.advance_clock(5);
    running.wait_until("both timers", |run| run.progress.len() == 3);
    running.stop().unwrap();
    script.0.query["trigger"] = json!("availableNow");
    script.expect(&[&format!("a: fired {}", NOON + 5000), "a: fired 1"]);
}

#[test]
fn a_failing_timer_is_one_dead_letter_and_does_not_fire_again() {
    let mut script = Script::new("processingTime");
    script.play("a: set -1, timer 3; b: timer 4", &["b: fired 4"]);
    script.play("a: show", &["a: Some(-1) [] [] []"]);
    assert_eq!(script.letters("row"), [r#"{"k":"a","expiry":3}"#]);
}

#[test]
fn a_timer_without_a_time_mode_fails_the_query_despite_dead_letters() {
    let mut script = Script::new("none");
    script.add("a: timer 1");
    assert!(script.0.run().unwrap_err().message.contains("`timeMode` is none"));
}

#[test]
fn each_element_expires_by_itself_and_only_a_write_renews_it() {
    let mut script = Script::new("none");
    script.step()["params"] = json!({"ttl": "10 seconds"});
    script.play("a: set 1, push 1, put 1, put 2; b: set 1", &[]);
    script.0.advance_clock(9);
    script.play("a: push 2, put 2, show; b: set 2", &["a: Some(1) [1, 2] [1, 2] []"]);
    script.0.advance_clock(1);
    script.play("a: show; b: show", &["a: None [2] [2] []", "b: Some(2) [] [] []"]);
    script.0.advance_clock(9);
    assert_eq!(script.expect(&[]).last().state_operators[0].num_rows_total, 0);
}

#[test]
fn initial_state_may_set_timers_and_is_applied_once() {
    let mut script = Script::new("processingTime");
    script.0.write("seed.csv", format!("a,7\nb,{}\n", NOON + 1000));
    script.0.query["tables"] =
        json!({"seed": {"format": "csv", "schema": "k STRING, n BIGINT", "options": {"path": "seed.csv"}}});
    script.step()["initialState"] = json!("seed");
    script.play("a: show", &["a: Some(7) [] [] [7]", "a: fired 7"]);
    script.0.advance_clock(1);
    script.play("a: clear", &[&format!("b: fired {}", NOON + 1000)]);
    script.play("a: show", &["a: None [] [] []"]);
}

#[test]
fn a_huge_key_arrives_whole_and_sorted_in_a_small_memory() {
    let mut script = Script::new("none");
    script.0.limits.memory_bytes = 4 << 20;
    script.step()["orderBy"] = json!(["n"]);
    let steps = script.0.query["steps"].as_array_mut().unwrap();
    let spread =
        "SELECT k, op, CAST(hash(i) AS BIGINT) AS n FROM input LATERAL VIEW explode(sequence(1, n)) AS i";
    steps.insert(0, json!({"sql": spread}));
    script.add("big: count 100000; small: count 3");
    script.play("big: count 50000", &["big: 150000 rows, sorted: true", "small: 3 rows, sorted: true"]);
}

#[test]
fn a_list_may_be_far_larger_than_the_guests_memory() {
    let mut script = Script::new("none");
    script.0.limits.memory_bytes = 8 << 20;
    script.play("a: fill 400, measure", &[&format!("a: {}", 400 << 16)]);
    script.play("a: fill 1, measure, clear, measure", &[&format!("a: {}", 401 << 16), "a: 0"]);
}

#[test]
fn long_lists_and_maps_are_read_and_cleared_in_pages_even_from_disk() {
    let mut script = Script::new("none");
    script.0.state_memory = 1;
    let all = Vec::from_iter(0..2500);
    script.play(
        &format!("a: {}", Vec::from_iter(all.iter().map(|n| format!("push {n}, put {n}"))).join(", ")),
        &[],
    );
    script.play("a: show, clear, show", &[&format!("a: None {all:?} {all:?} []"), "a: None [] [] []"]);
}

#[test]
fn another_key_or_time_mode_cannot_use_the_state() {
    for (field, value) in [("key", json!(["op"])), ("timeMode", json!("processingTime"))] {
        let mut script = Script::new("none");
        script.play("a: set 1", &[]);
        script.step()[field] = value;
        let message = script.0.run().unwrap_err().message;
        assert!(message.contains("had the key (k string) and timeMode none"), "{message}");
    }
}
