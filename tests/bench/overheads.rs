//! Fixed costs: a trivial Rust map against the same loop run natively, and a one-row step.
//!
//! Usage: overheads REFERENCE.wasm

use std::{hint::black_box, sync::Arc, time::Instant};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, Float64Array, Float64Builder, Int64Array, Int64Builder, RecordBatch,
        StringArray, StringBuilder,
    },
    datatypes::{Float64Type, Int64Type, SchemaRef},
};
use parking_lot::Mutex;
use wasmill_connectors::{BuildContext, Durable, Range, RunContext, Scan, Source, Split, SplitOutput};
use wasmill_engine::{Connectors, Environment, Observer, Query, Runtime};
use wasmill_model::{Result, document, progress::Backlog, query::InputSpec, signal::Signal, types};
use wasmill_sandbox::{Context, Limits, Moment, Sandbox};
use wasmill_storage::Storage;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: usize = 8192;
const STEPS: usize = 20_000;

fn rows(count: usize) -> Result<RecordBatch> {
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(0..count as i64)),
        Arc::new(Float64Array::from_iter_values((0..count).map(|row| row as f64))),
        Arc::new(StringArray::from_iter_values((0..count).map(|row| format!("{row:016}")))),
    ];
    Ok(RecordBatch::try_new(types::parse_schema("id BIGINT, amount DOUBLE, name STRING")?, columns)?)
}

/// What the guest's `trivial` does, a row at a time.
fn native(rows: &RecordBatch) -> Vec<ArrayRef> {
    let (ids, amounts) =
        (rows.column(0).as_primitive::<Int64Type>(), rows.column(1).as_primitive::<Float64Type>());
    let (names, count) = (rows.column(2).as_string::<i32>(), rows.num_rows());
    let (mut new_ids, mut new_amounts) =
        (Int64Builder::with_capacity(count), Float64Builder::with_capacity(count));
    let mut new_names = StringBuilder::with_capacity(count, names.values().len());
    for row in 0..names.len() {
        new_ids.append_value(ids.value(row) + 1);
        new_amounts.append_value(amounts.value(row) * 2.0);
        new_names.append_value(names.value(row));
    }
    vec![Arc::new(new_ids.finish()), Arc::new(new_amounts.finish()), Arc::new(new_names.finish())]
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn trivial_map(sandbox: &Arc<Sandbox>, module: &[u8]) -> Result<()> {
    let input = rows(ROWS)?;
    let mut runner = sandbox.load(module)?.runner(
        "trivial",
        &Default::default(),
        input.schema(),
        Context::detached("trivial"),
    )?;
    let mut guest = || {
        let mut pages = Vec::new();
        let mut keep = |page, _| {
            pages.push(page);
            Ok(())
        };
        runner.transform(Moment::default(), &input, &mut keep).map(|_| pages)
    };
    assert_eq!(arrow::compute::concat_batches(&input.schema(), &guest()?)?.columns(), native(&input));
    let (mut natively, mut sandboxed) = (Vec::new(), Vec::new());
    for _ in 0..2000 {
        let began = Instant::now();
        black_box(native(black_box(&input)));
        let between = Instant::now();
        black_box(guest()?);
        sandboxed.push(between.elapsed().as_nanos() as f64 / ROWS as f64);
        natively.push((between - began).as_nanos() as f64 / ROWS as f64);
    }
    let (natively, sandboxed) = (median(natively), median(sandboxed));
    println!("trivial map   {sandboxed:.1} ns a row, natively {natively:.1}: {:.2}x", sandboxed / natively);
    Ok(())
}

/// Gives one row for every step, and notes when it was asked.
#[derive(Clone)]
struct Metronome {
    row: RecordBatch,
    asked: Arc<Mutex<Vec<Instant>>>,
    signal: Arc<Signal>,
}

impl Connectors for Metronome {
    fn source(&self, _: &InputSpec, _: &BuildContext) -> Result<Option<Box<dyn Source>>> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl Source for Metronome {
    fn schema(&self) -> SchemaRef {
        self.row.schema()
    }

    fn description(&self) -> String {
        "Metronome".into()
    }

    fn start(&mut self, _: &RunContext, _: Option<&Durable>) -> Result<()> {
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        Ok(())
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        let mut asked = self.asked.lock();
        asked.push(Instant::now());
        if asked.len() == STEPS {
            self.signal.stop();
        }
        Ok(Some(Range::default()))
    }

    fn splits(&mut self, _: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        Ok(vec![Box::new(Self { row: self.row.project(&scan.columns)?, ..self.clone() })])
    }

    fn seal(&mut self, _: u64, _: Option<&Range>) -> Result<Durable> {
        Ok(Durable::default())
    }

    fn backlog(&self) -> Backlog {
        Backlog::default()
    }
}

impl Split for Metronome {
    fn weight(&self) -> u64 {
        1
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        output.rows(self.row)
    }
}

impl Observer for Metronome {}

fn one_row_step(sandbox: Arc<Sandbox>, module: &str) -> Result<()> {
    let query = serde_json::json!({
        "modules": {"ref": module},
        "sources": {"ticks": {"format": "metronome"}},
        "steps": [
            {"sql": "SELECT id + 1 AS id, amount, upper(name) AS name FROM ticks WHERE amount >= 0"},
            {"map": {"function": "ref.trivial"}},
        ],
        "sink": {"format": "noop"},
        "trigger": {"realTime": "1 hour"},
    });
    let source = Metronome { row: rows(1)?, asked: Arc::default(), signal: Arc::default() };
    let local = Environment::local(Runtime::new(sandbox).into(), Storage::local(".".as_ref()));
    let environment = Environment { connectors: Some(Arc::new(source.clone())), ..local };
    Query::prepare(&document::from_value(query, &[])?, &environment)?
        .run(source.signal.clone(), Arc::new(source.clone()))?;
    let steps = source.asked.lock().windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64() * 1e3).collect();
    println!("one-row step  {:.4} ms through SQL and a map", median(steps));
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = std::env::args().nth(1).ok_or("usage: overheads REFERENCE.wasm")?;
    let sandbox = Sandbox::new(Limits::default(), None)?;
    trivial_map(&sandbox, &std::fs::read(&module)?)?;
    Ok(one_row_step(sandbox, &module)?)
}
