//! Real guests in the real sandbox. Their source is in tests/guests.

mod http;
mod limits;
pub mod mock;
mod queries;

use std::{path::Path, sync::Arc};

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, StringArray},
    util::display::array_value_to_string,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_model::Result;
use wasmill_sandbox::{Context, Failure, Limits, Module, Moment, Runner, Sandbox};

use crate::support::guest;

const MOMENT: Moment = Moment { batch_id: 7, batch_time: 1_772_366_400_000_000, watermark: None };

fn load(name: &str, limits: Limits) -> Arc<Module> {
    let sandbox =
        Sandbox::new(limits, Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled"))).unwrap();
    sandbox.load(&std::fs::read(guest(name)).unwrap()).unwrap()
}

fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// A function of one column, run as in a query that has dead letters.
struct Subject {
    runner: Runner,
    context: Context,
    logs: Arc<Mutex<Vec<String>>>,
}

impl Subject {
    fn probe(function: &str, limits: Limits) -> Self {
        Self::new("probe", function, limits)
    }

    fn new(module: &str, function: &str, limits: Limits) -> Self {
        let (label, logs) = (format!("{module}.{function}"), Arc::new(Mutex::new(Vec::new())));
        let (module, params, lines) = (load(module, limits), Default::default(), logs.clone());
        let context = Context {
            query_id: "q".into(),
            partition: 3,
            log: Arc::new(move |level, line| lines.lock().push(format!("{level} {line}"))),
            keep_going: true,
            ..Context::detached(label)
        };
        let input = module.signature(function, &params).unwrap().input;
        Self { runner: module.runner(function, &params, input, context.clone()).unwrap(), context, logs }
    }

    /// The output rows as text, and the failures.
    fn try_run(&mut self, column: ArrayRef) -> Result<(Vec<String>, Vec<Failure>)> {
        let (schema, mut rows) = (self.runner.signature().input.clone(), Vec::new());
        let input = RecordBatch::try_from_iter([("only", column)])?;
        let input = input.project(&Vec::from_iter(0..schema.fields().len()))?;
        let failures = self.runner.transform(MOMENT, &input, &mut |page, origins| {
            assert_eq!(page.num_rows(), origins.len());
            let cells =
                |row| page.columns().iter().map(move |column| array_value_to_string(column, row).unwrap());
            rows.extend((0..page.num_rows()).map(|row| cells(row).collect::<Vec<_>>().join(", ")));
            Ok(())
        })?;
        Ok((rows, failures))
    }

    fn run(&mut self, column: ArrayRef) -> (Vec<String>, Vec<Failure>) {
        self.try_run(column).unwrap()
    }

    /// Puts `culprit` between two harmless rows, which must get through. Returns its error.
    #[track_caller]
    fn error_for(&mut self, culprit: &str) -> String {
        let (rows, failures) = self.run(texts(&["a", culprit, "b"]));
        assert_eq!(rows, ["a", "b"], "{culprit}: {failures:?}");
        let [Failure { row: 1, error }] = &failures[..] else { panic!("{culprit}: {failures:?}") };
        error.clone()
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}

#[test]
fn a_module_describes_its_functions() {
    let module = load("reference-rust", Limits::default());
    let described = |name: &str| json!(module.functions().iter().find(|function| function.name == name));
    let expected = json!({
        "name": "running_total",
        "kind": "transformWithState",
        "doc": "Adds the batch's amounts to the key's total, and emits it.",
        "input": "amount BIGINT",
        "output": "key STRING, total BIGINT",
        "params": [{"name": "reset_at", "type": "integer", "required": false}],
        "state": [{"name": "total", "kind": "value", "key": null, "value": "total BIGINT", "ttlMs": null}],
        "initial": "total BIGINT",
    });
    assert_eq!(described("running_total"), expected);
    assert_eq!(described("add_tax")["input"], "amount DOUBLE, percent INT");
}

#[test]
fn names_and_params_are_checked_before_anything_runs() {
    let module = load("probe", Limits::default());
    let signature = |name, params: Value| module.signature(name, params.as_object().unwrap());
    let cases = [
        ("scrypt", json!({}), "did you mean `script`?"),
        ("script", json!({"tll": "1 day"}), "has no param `tll`; did you mean `ttl`?"),
        ("script", json!({"ttl": "soon"}), "param `ttl`: \"soon\" is not a length of time"),
        ("post_each", json!({}), "needs the param `url`"),
        ("post_each", json!({"url": [1]}), "must be of the type string"),
    ];
    for (name, params, expected) in cases {
        assert_has(&signature(name, params).unwrap_err().message, &[expected]);
    }
    let ttl = signature("SCRIPT", json!({"ttl": "2 seconds"})).unwrap().state[0].ttl;
    assert_eq!(ttl, Some(std::time::Duration::from_secs(2)));
}

#[test]
fn a_guest_sees_its_batch_and_nothing_of_the_machine() {
    let (rows, _) = Subject::probe("look_around", Limits::default()).run(numbers([0]));
    assert_eq!(rows, ["1772366400000, 0, false, false, q 3 7 2026-03-01T12:00:00.000Z"]);
}

#[test]
fn exactly_the_failing_rows_fail_wherever_they_are() {
    let bad = [0, 15, 16, 17, 4000, 9999];
    let input = numbers((0..10_000).map(|row| if bad.contains(&row) { 0 } else { row as i64 % 50 + 1 }));
    let expected: Vec<_> =
        (0..10_000).filter(|row| !bad.contains(row)).map(|row| (100 / (row % 50 + 1)).to_string()).collect();
    // By a trap, by an error for the row, and by an error for the whole call.
    for function in ["hundredth", "divide", "hundredths"] {
        let (rows, failures) = Subject::probe(function, Limits::default()).run(input.clone());
        assert_eq!(Vec::from_iter(failures.iter().map(|failure| failure.row)), bad, "{function}");
        assert_eq!(rows, expected, "{function}");
    }
}

#[test]
fn large_rows_and_large_output_pass_through_a_small_memory() {
    let limits = Limits { memory_bytes: 16 << 20, ..Limits::default() };
    let long = "x".repeat(1 << 20);
    let (rows, failures) = Subject::probe("misbehave", limits.clone()).run(texts(&[&*long; 40]));
    assert!(failures.is_empty() && rows.len() == 40 && rows.iter().all(|row| *row == long));

    let mut subject = Subject::probe("count_to", limits);
    let (input, mut counts) =
        (RecordBatch::try_from_iter([("x", numbers([2_500_000, 0, 3]))]).unwrap(), [0; 3]);
    let failures = subject.runner.transform(MOMENT, &input, &mut |_, origins| {
        origins.values().iter().for_each(|row| counts[*row as usize] += 1);
        Ok(())
    });
    assert_eq!((counts, failures.unwrap()), ([2_500_000, 0, 3], Vec::new()));
}
