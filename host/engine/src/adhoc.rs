//! Runs a plan with no checkpoint and keeps its first rows: SQL over tables, and previews.

use std::{sync::Arc, time::Duration};

use arrow::{array::RecordBatch, compute::concat_batches, datatypes::SchemaRef};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;
use wasmill_connectors::{
    Batch, Malformed, RunContext, Scan, Sink, SinkWriter, Source, Split, SplitOutput, Table,
};
use wasmill_model::{
    DeadLetter, Error, ErrorKind, Options, OutputMode, Result, Zone, refuse, signal::Signal, suggest,
};
use wasmill_sql::{Op, Relation};
use wasmill_state::Manifest;

use crate::{
    Observer, Query, Runtime,
    checkpoint::BatchWatermarks,
    dataflow::{Dataflow, Graph, Host, Instants, Log, Partitions, Splits, Step, Target, catching, scan_of},
    memory::Ready,
    query::all_sinks,
};

const SAMPLE_ROWS: usize = 1000;
const RECENT_ROWS: u64 = 100;
const SAMPLE_WAIT: Duration = Duration::from_secs(2);
const MOST_LOG_LINES: usize = 200;
/// The year 9999: it closes every window, and functions can still do sums with it.
const END_OF_TIME: i64 = 253_402_214_400_000_000;

pub type NamedTables = Vec<(String, Arc<dyn Table>)>;

pub struct Answer {
    pub rows: RecordBatch,
    /// There were more rows than the limit.
    pub truncated: bool,
}

pub struct Preview {
    /// For each sink, and for `deadLetters`.
    pub outputs: Vec<(String, Answer)>,
    pub logs: Vec<String>,
}

/// Keeps the first rows that it is given.
#[derive(Clone)]
struct Collector {
    schema: SchemaRef,
    limit: usize,
    /// Once full, it ends the work with [`ErrorKind::Stopped`].
    stops: bool,
    /// The rows kept, and the number seen.
    taken: Arc<Mutex<(Vec<RecordBatch>, usize)>>,
}

impl Collector {
    fn new(schema: SchemaRef, limit: usize, stops: bool) -> Self {
        Self { schema, limit, stops, taken: Arc::default() }
    }

    fn is_full(&self) -> bool {
        self.taken.lock().1 > self.limit
    }

    /// Takes the outcome of the work that fed it.
    fn excuse(&self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(
            |error| if error.kind == ErrorKind::Stopped && self.is_full() { Ok(()) } else { Err(error) },
        )
    }

    fn take(&self) -> Result<Answer> {
        let (batches, seen) = std::mem::take(&mut *self.taken.lock());
        Ok(Answer { rows: concat_batches(&self.schema, &batches)?, truncated: seen > self.limit })
    }
}

impl Sink for Collector {
    fn description(&self) -> String {
        String::new()
    }

    fn ordered(&self) -> bool {
        true
    }

    fn writer(&self, _: Batch, _: usize) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl SinkWriter for Collector {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let (batches, seen) = &mut *self.taken.lock();
        if *seen < self.limit {
            batches.push(rows.slice(0, rows.num_rows().min(self.limit - *seen)));
        }
        *seen += rows.num_rows();
        if self.stops && *seen > self.limit { Err(Error::stopped()) } else { Ok(()) }
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        Ok(Value::Null)
    }
}

impl SplitOutput for Collector {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.write(rows)
    }

    fn malformed(&mut self, _: Malformed) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Lines(Mutex<Vec<String>>);

impl Observer for Lines {
    fn log(&self, level: tracing::Level, origin: &str, message: &str) {
        let mut lines = self.0.lock();
        if lines.len() < MOST_LOG_LINES {
            lines.push(format!("{level} {origin}: {message}"));
        }
    }
}

fn dataflow(graph: Arc<Graph>, host: Host, collectors: &[Collector], parallelism: usize) -> Result<Dataflow> {
    let targets = collectors.iter().map(|collector| Target::sink(Box::new(collector.clone()))).collect();
    Dataflow::new(graph, host, targets, Partitions::all(parallelism), &Manifest::default())
}

/// Runs one read-only query over static tables.
pub fn batch_sql(
    runtime: &Arc<Runtime>,
    sql: &str,
    tables: &NamedTables,
    zone: Zone,
    limit: usize,
    signal: Arc<Signal>,
) -> Result<Answer> {
    let relation =
        |table: &Arc<dyn Table>| Relation { schema: table.schema(), hidden: table.hidden_columns() };
    let relations: Vec<_> = tables.iter().map(|(name, table)| (name.clone(), relation(table))).collect();
    catching(|| {
        let graph = Graph::new(
            wasmill_sql::plan_batch(sql, &relations, zone)?,
            tables.clone(),
            IndexMap::new(),
            zone,
        )?;
        let collector =
            Collector::new(graph.plan.nodes[graph.plan.sinks[0].input].schema.clone(), limit, true);
        let log = Log::new(Arc::new(Lines::default()), Arc::default());
        let host =
            Host { runtime: runtime.clone(), query_id: String::new(), signal, log, dead_letters: None };
        let step = Step::new(&graph, Instants { time: runtime.clock.now(), ..Instants::default() });
        let mut dataflow = dataflow(
            graph.into(),
            host,
            std::slice::from_ref(&collector),
            crate::driver::default_parallelism(),
        )?;
        collector.excuse(dataflow.run_step(step, Vec::new(), None))?;
        collector.take()
    })
}

impl Query {
    /// Runs the query on a few rows, touching no sink and no checkpoint.
    ///
    /// A source without samples is read from its start, or from just before `latest`. The watermark then
    /// jumps to the end of time, so that every window closes and every event-time timer fires.
    pub fn preview(
        self,
        samples: &IndexMap<String, Vec<Value>>,
        limit: usize,
        signal: Arc<Signal>,
    ) -> Result<Preview> {
        let secrets = self.setting.secrets.clone();
        catching(|| self.run_preview(samples, limit, signal)).map_err(|error| secrets.hide_in(error))
    }

    fn run_preview(
        self,
        samples: &IndexMap<String, Vec<Value>>,
        limit: usize,
        signal: Arc<Signal>,
    ) -> Result<Preview> {
        let Self { setting, graph, mut sources, .. } = self;
        if let Some(name) = samples.keys().find(|name| !sources.contains_key(*name)) {
            refuse!(
                "there are samples for `{name}`, which is no source; {}",
                suggest::hint(name, sources.keys().map(String::as_str))
            );
        }
        let mut splits = Splits::new();
        for (id, node) in graph.plan.nodes.iter().enumerate() {
            let Op::Source(input) = &node.op else { continue };
            let source = &mut *sources[&input.name];
            let rows = match samples.get(&input.name) {
                Some(rows) => {
                    decode(&input.name, rows, &source.schema(), graph.zone)?.project(&input.columns)?
                }
                None => first_rows(source, &scan_of(input), &node.schema, &signal)?,
            };
            splits.push((id, Ready::split(rows)));
        }
        let schemas = graph.plan.sinks.iter().map(|sink| graph.plan.nodes[sink.input].schema.clone());
        let schemas = schemas.chain(setting.spec.dead_letters.iter().map(|_| DeadLetter::schema()));
        let collectors: Vec<_> = schemas.map(|schema| Collector::new(schema, limit, false)).collect();
        let (lines, runtime) = (Arc::new(Lines::default()), setting.environment.runtime.clone());
        let first = Instants { time: runtime.clock.now(), ..Instants::default() };
        let (log, dead_letters) = (
            Log::new(lines.clone(), setting.secrets.clone()),
            setting.spec.dead_letters.is_some().then(|| collectors.len() - 1),
        );
        let mut dataflow = dataflow(
            graph.clone(),
            Host { runtime, query_id: "preview".into(), signal, log, dead_letters },
            &collectors,
            1,
        )?;
        dataflow.run_step(Step::new(&graph, first), splits, None)?;
        dataflow.freeze(None)?;
        if graph.domains.iter().any(|domain| domain.follows_watermark) {
            let complete = graph
                .plan
                .sinks
                .iter()
                .zip(&collectors)
                .filter(|(sink, _)| sink.mode == OutputMode::Complete);
            complete.for_each(|(_, collector)| *collector.taken.lock() = Default::default());
            let mut last = Step::new(&graph, Instants { batch_id: 1, ..first });
            last.watermarks.fill(BatchWatermarks { late: 0, current: END_OF_TIME });
            dataflow.run_step(last, Vec::new(), None)?;
        }
        let outputs = all_sinks(&setting.spec)
            .zip(&collectors)
            .map(|((name, _), collector)| Ok((name.into(), collector.take()?)));
        Ok(Preview { outputs: outputs.collect::<Result<_>>()?, logs: std::mem::take(&mut lines.0.lock()) })
    }
}

fn decode(source: &str, rows: &[Value], schema: &SchemaRef, zone: Zone) -> Result<RecordBatch> {
    use wasmill_text::json::{Decoder, ReadOptions};
    let mut decoder = Decoder::new(schema.fields(), &ReadOptions::parse(&Options::default(), zone)?)?;
    for (index, row) in rows.iter().enumerate() {
        if let Some(fault) = decoder.push(&row.to_string())? {
            refuse!("sample {} of `{source}`: {}", index + 1, fault.error);
        }
    }
    decoder.finish()
}

fn first_rows(
    source: &mut dyn Source,
    scan: &Scan,
    schema: &SchemaRef,
    signal: &Arc<Signal>,
) -> Result<RecordBatch> {
    let folder = tempfile::tempdir().map_err(Error::unavailable)?;
    let context = RunContext {
        query_id: "preview".into(),
        attempt: "preview".into(),
        epoch: 0,
        folder: folder.path().into(),
        parallelism: 1,
        real_time: false,
        signal: signal.clone(),
        warn: Arc::new(drop),
    };
    source.include_recent(RECENT_ROWS);
    source.start(&context, None)?;
    let began = std::time::Instant::now();
    let mut collector = Collector::new(schema.clone(), SAMPLE_ROWS, true);
    while let Some(left) = SAMPLE_WAIT.checked_sub(began.elapsed()) {
        if let Some(range) = source.next_range()? {
            let read = source
                .splits(&range, scan)?
                .into_iter()
                .try_for_each(|split: Box<dyn Split>| split.read(&mut collector));
            collector.excuse(read)?;
            break;
        }
        signal.check()?;
        signal.wait(left);
    }
    Ok(collector.take()?.rows)
}
