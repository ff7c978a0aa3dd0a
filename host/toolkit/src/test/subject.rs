//! The function under test: each step is given to it as a batch, and what it does is checked.

use std::{mem, sync::Arc, time::Duration};

use arrow::{array::RecordBatch, compute::concat_batches, datatypes::SchemaRef};
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_model::{
    Result,
    function::{FunctionKind, Signature},
    query::TimeMode,
    refuse, types,
};
use wasmill_sandbox::{Context, Module, Moment, Runner};

use super::{
    Produced, rows,
    scenario::{Step, Test, advance},
    stateful::{Machine, TIMERS},
};

/// A query would go on trying for an hour.
const RETRY_TIME: Duration = Duration::from_secs(2);

enum Driver {
    Stateless(Box<Runner>),
    Stateful(Box<Machine>),
}

pub struct Subject {
    driver: Driver,
    signature: Signature,
    input: SchemaRef,
    moment: Moment,
    log: Arc<Mutex<Vec<String>>>,
}

impl Subject {
    pub fn new(module: &Arc<Module>, test: &Test) -> Result<Self> {
        let signature = module.signature(&test.function, &test.params)?;
        let name = &signature.name;
        let takes_all = is_sink(&signature) && signature.input.fields().is_empty();
        let input = match (&test.input, takes_all) {
            (Some(ddl), true) => types::parse_schema(ddl).map_err(|error| error.context("input"))?,
            (None, false) => signature.input.clone(),
            (None, true) => refuse!("`{name}` takes every column; say which, such as `input: id BIGINT`"),
            (Some(_), false) => refuse!("`{name}` declares its own columns; remove `input`"),
        };
        let log = Arc::<Mutex<Vec<String>>>::default();
        let lines = log.clone();
        let context = Context {
            query_id: "test".into(),
            log: Arc::new(move |level, line| lines.lock().push(format!("{level} {line}"))),
            keep_going: true,
            ..Context::detached(name)
        };
        let runner = module.runner(name, &test.params, input.clone(), context)?.retrying_for(RETRY_TIME);
        let (input, driver) = if signature.kind == FunctionKind::TransformWithState {
            let machine = Machine::new(test, runner)?;
            (machine.input.clone(), Driver::Stateful(Box::new(machine)))
        } else if test.key.is_some() || test.initial_state.is_some() || test.time_mode != TimeMode::None {
            refuse!("`{name}` has no state; remove `key`, `timeMode` and `initialState`");
        } else {
            (input, Driver::Stateless(Box::new(runner)))
        };
        let moment =
            Moment { watermark: (test.time_mode == TimeMode::EventTime).then_some(0), ..Moment::default() };
        Ok(Self { driver, signature, input, moment, log })
    }

    /// What is not as the step expects. An error is a fault of the scenario itself.
    pub fn check(&mut self, step: &Step) -> Result<Vec<String>> {
        if let Some(text) = &step.clock {
            self.moment.batch_time =
                advance(self.moment.batch_time, text).map_err(|error| error.context("clock"))?;
        }
        if let Some(text) = &step.watermark {
            let moved = advance(self.moment.watermark.unwrap_or(0), text);
            self.moment.watermark = Some(moved.map_err(|error| error.context("watermark"))?);
        }
        let input = rows::parse(&self.input, &step.rows).map_err(|error| error.context("rows"))?;
        let mut produced = Produced::default();
        let ran = self.run(input, &mut produced);
        self.moment.batch_id += 1;
        let log = mem::take(&mut *self.log.lock());
        let mut faults = match ran {
            Ok(()) => self.compare(step, produced)?,
            Err(error) => vec![format!("the batch failed: {error}")],
        };
        let unlogged = step.logs.iter().filter(|text| !log.iter().any(|line| line.contains(*text)));
        faults.extend(unlogged.map(|text| format!("no line of the log has {}", json!(text))));
        if !faults.is_empty() && !log.is_empty() {
            faults.push(format!("the log:\n  {}", log.join("\n  ")));
        }
        Ok(faults)
    }

    fn run(&mut self, input: RecordBatch, produced: &mut Produced) -> Result<()> {
        let (moment, is_sink) = (self.moment, is_sink(&self.signature));
        let runner = match &mut self.driver {
            Driver::Stateful(machine) => return machine.step(moment, input, produced),
            Driver::Stateless(runner) => runner,
        };
        if !is_sink || runner.open_partition(moment)? {
            let failures = runner.transform(moment, &input, &mut |rows, _| {
                produced.rows.push(rows);
                Ok(())
            })?;
            produced
                .errors
                .extend(failures.iter().map(|failure| format!("row {}: {}", failure.row + 1, failure.error)));
        }
        if is_sink { runner.close_partition(moment, None) } else { Ok(()) }
    }

    fn compare(&mut self, step: &Step, produced: Produced) -> Result<Vec<String>> {
        let mut faults = compare_errors(&step.errors, produced.errors);
        let mut compare = |label: &str, expected: &[Value], actual: &RecordBatch, grouped_by| {
            let expected =
                rows::parse(actual.schema_ref(), expected).map_err(|error| error.context(label))?;
            let difference = rows::difference(rows::cells(&expected)?, rows::cells(actual)?, grouped_by);
            faults.extend(difference.map(|text| format!("{label} {text}")));
            Result::<()>::Ok(())
        };
        if let Some(expected) = &step.output {
            let actual = concat_batches(&self.signature.output, &produced.rows)?;
            match self.signature.kind {
                FunctionKind::Scalar => compare(
                    "output",
                    &Vec::from_iter(expected.iter().map(|value| json!([value]))),
                    &actual,
                    0,
                ),
                // Keys are served in no particular order.
                FunctionKind::TransformWithState => compare("output", expected, &actual, usize::MAX),
                _ => compare("output", expected, &actual, 0),
            }?;
        }
        let variables =
            step.state.iter().map(|(name, expected)| (&**name, format!("state.{name}"), expected));
        for (name, label, expected) in
            variables.chain(step.timers.iter().map(|all| (TIMERS, TIMERS.into(), all)))
        {
            let Driver::Stateful(machine) = &mut self.driver else {
                refuse!("`{}` has no state; remove `state` and `timers`", self.signature.name);
            };
            let (actual, grouped_by) = machine.read(name)?;
            compare(&label, expected, &actual, grouped_by)?;
        }
        Ok(faults)
    }
}

fn is_sink(signature: &Signature) -> bool {
    matches!(signature.kind, FunctionKind::Foreach | FunctionKind::ForeachBatch)
}

/// Each expected text must be part of an error of its own, and no error may be left over.
fn compare_errors(expected: &[String], mut errors: Vec<String>) -> Vec<String> {
    // A long text goes first, so that a short one cannot take the only error that it fits.
    let mut expected = Vec::from_iter(expected);
    expected.sort_by_key(|text| std::cmp::Reverse(text.len()));
    let mut faults = Vec::new();
    for text in expected {
        match errors.iter().position(|error| error.contains(text)) {
            Some(found) => drop(errors.remove(found)),
            None => faults.push(format!("no error has {}", json!(text))),
        }
    }
    faults.extend(errors.iter().map(|error| format!("an unexpected error: {}", error.replace('\n', "\n  "))));
    faults
}
