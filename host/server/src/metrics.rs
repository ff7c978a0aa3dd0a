//! Prometheus's text format.

use std::fmt::{Display, Write};

use wasmill_model::{
    Result,
    cluster::{WorkerQuery, WorkerState, WorkerStatus},
    progress::{Backlog, Progress},
};

use crate::{
    app::App,
    queries::Totals,
    streams::Info,
    wire::{Query, QueryState},
};

const STATES: [(&str, QueryState); 6] = [
    ("starting", QueryState::Starting),
    ("running", QueryState::Running),
    ("restarting", QueryState::Restarting),
    ("stopped", QueryState::Stopped),
    ("finished", QueryState::Finished),
    ("failed", QueryState::Failed),
];

const WORKER_STATES: [(&str, WorkerState); 4] = [
    ("ready", WorkerState::Ready),
    ("leaving", WorkerState::Leaving),
    ("down", WorkerState::Down),
    ("refused", WorkerState::Refused),
];

/// A name, its help, and how to read it.
type Metric<T, V> = (&'static str, &'static str, fn(&T) -> V);

const COUNTERS: &[Metric<Totals, u64>] = &[
    ("batches", "Batches committed.", |totals| totals.batches),
    ("input_rows", "Rows read.", |totals| totals.input_rows),
    ("output_rows", "Rows written to sinks.", |totals| totals.output_rows),
    ("malformed_rows", "Records that were dropped or lost a value.", |totals| totals.malformed_rows),
    ("late_rows", "Rows dropped behind the watermark.", |totals| totals.late_rows),
    ("dead_letters", "Dead letters written.", |totals| totals.dead_letters),
    ("restarts", "Restarts after a passing fault.", |totals| totals.restarts),
];

const LAST_BATCH: &[Metric<Progress, Option<f64>>] = &[
    ("batch_id", "The last batch.", |batch| Some(batch.batch_id as f64)),
    ("batch_timestamp_seconds", "When the last batch began.", |batch| seconds(&batch.timestamp)),
    ("batch_duration_seconds", "How long the last batch took.", |batch| {
        Some(batch.batch_duration as f64 / 1e3)
    }),
    ("input_rows_per_second", "The rate at which rows arrived.", |batch| Some(batch.input_rows_per_second)),
    ("processed_rows_per_second", "The rate of processing.", |batch| Some(batch.processed_rows_per_second)),
    ("watermark_timestamp_seconds", "The watermark.", |batch| seconds(batch.event_time.get("watermark")?)),
    ("latency_p50_seconds", "The median latency in real-time mode.", |batch| {
        Some(batch.latency_ms?.p50 / 1e3)
    }),
    ("latency_p99_seconds", "The 99th percentile of latency.", |batch| Some(batch.latency_ms?.p99 / 1e3)),
    ("state_rows", "Rows of state.", |batch| sum(batch.state_operators.iter().map(|op| op.num_rows_total))),
    ("state_bytes", "State in memory.", |batch| {
        sum(batch.state_operators.iter().map(|op| op.memory_used_bytes))
    }),
];

const BACKLOG: &[Metric<Backlog, Option<u64>>] = &[
    ("backlog_rows", "Rows not yet read.", |backlog| backlog.rows),
    ("backlog_files", "Files not yet read.", |backlog| backlog.files),
    ("backlog_bytes", "Bytes not yet read.", |backlog| backlog.bytes),
];

const WORKERS: &[Metric<WorkerStatus, f64>] = &[
    ("cores", "The cores that it may use.", |worker| worker.cores as f64),
    ("load", "The share of its cores that it is using.", |worker| worker.load),
    ("cpu_seconds_total", "Processor time.", |worker| worker.cpu_seconds),
    ("memory_bytes", "Resident memory.", |worker| worker.memory_bytes as f64),
];

const SHARES: &[Metric<WorkerQuery, f64>] = &[
    ("key_groups", "The query's key groups that it owns.", |share| share.key_groups as f64),
    ("state_rows", "Rows of the query's state.", |share| share.state_rows as f64),
    ("state_bytes", "The query's state in memory.", |share| share.state_bytes as f64),
    ("batches_total", "Batches that it took part in.", |share| share.batches as f64),
    ("input_rows_total", "Rows read.", |share| share.input_rows as f64),
    ("busy_seconds_total", "Time spent on the query's batches.", |share| share.busy_seconds),
];

const STREAMS: &[Metric<Info, u64>] = &[
    ("rows_total", "Rows ever appended.", |stream| stream.offsets.end),
    ("retained_rows", "Rows within retention.", |stream| stream.offsets.end - stream.offsets.start),
    ("retained_bytes", "Bytes within retention.", |stream| stream.bytes),
];

fn seconds(instant: &str) -> Option<f64> {
    Some(chrono::DateTime::parse_from_rfc3339(instant).ok()?.timestamp_millis() as f64 / 1e3)
}

fn sum(values: impl Iterator<Item = u64>) -> Option<f64> {
    values.reduce(u64::saturating_add).map(|sum| sum as f64)
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> String {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{{{}}}", pairs.map(|(name, value)| format!("{name}=\"{}\"", escape(value))).join(","))
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn add<V: Display>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, V)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}").ok();
        for (labels, value) in samples {
            writeln!(self.0, "{name}{labels} {value}").ok();
        }
    }

    fn add_queries(&mut self, queries: &[(Query, Totals)]) {
        let label = |query: &Query| labels([("query", &query.name)]);
        let states = queries.iter().flat_map(|(query, _)| {
            let labels = |word| labels([("query", &query.name), ("state", word)]);
            STATES.map(|(word, state)| (labels(word), u8::from(query.state == state)))
        });
        self.add("wasmill_query_state", "1 for the state that the query is in.", states);
        let stalled = queries.iter().map(|(query, _)| (label(query), u8::from(query.stalled)));
        self.add("wasmill_query_stalled", "1 if one batch has taken longer than --stall-after.", stalled);
        for (name, help, read) in COUNTERS {
            let samples = queries.iter().map(|(query, totals)| (label(query), read(totals)));
            self.add(&format!("wasmill_query_{name}_total"), help, samples);
        }
        let batches = || queries.iter().filter_map(|(query, _)| Some((query, query.last_progress.as_ref()?)));
        for (name, help, read) in LAST_BATCH {
            let samples = batches().filter_map(|(query, batch)| Some((label(query), read(batch)?)));
            self.add(&format!("wasmill_query_{name}"), help, samples);
        }
        for (name, help, read) in BACKLOG {
            let of = |batch: &Progress| sum(batch.sources.iter().filter_map(|source| read(&source.backlog)));
            let samples = batches().filter_map(|(query, batch)| Some((label(query), of(batch)?)));
            self.add(&format!("wasmill_query_{name}"), help, samples);
            // More workers would do nothing for a query that is not meant to run.
            let active = batches().filter(|(query, _)| {
                matches!(query.state, QueryState::Starting | QueryState::Running | QueryState::Restarting)
            });
            let total = active.filter_map(|(_, batch)| of(batch)).fold(0.0, |total, each| total + each);
            self.add(
                &format!("wasmill_{name}"),
                &format!("{help} The sum over active queries."),
                [(String::new(), total)],
            );
        }
    }

    fn add_workers(&mut self, workers: &[WorkerStatus]) {
        let counts = WORKER_STATES.map(|(word, state)| {
            (labels([("state", word)]), workers.iter().filter(|worker| worker.state == state).count())
        });
        self.add("wasmill_workers", "Workers in each state.", counts);
        let label = |worker: &WorkerStatus| labels([("worker", &worker.address)]);
        let is_up = |worker: &WorkerStatus| matches!(worker.state, WorkerState::Ready | WorkerState::Leaving);
        let ups = workers.iter().map(|worker| (label(worker), u8::from(is_up(worker))));
        self.add("wasmill_worker_up", "1 if it answers and accepts this server.", ups);
        let up = || workers.iter().filter(|worker| is_up(worker));
        for (name, help, read) in WORKERS {
            self.add(
                &format!("wasmill_worker_{name}"),
                help,
                up().map(|worker| (label(worker), read(worker))),
            );
        }
        for (name, help, read) in SHARES {
            let samples = up().flat_map(|worker| {
                let label =
                    |share: &WorkerQuery| labels([("worker", &worker.address), ("query", &share.name)]);
                worker.queries.iter().map(move |share| (label(share), read(share)))
            });
            self.add(&format!("wasmill_worker_{name}"), help, samples);
        }
    }
}

pub fn render(app: &App) -> Result<String> {
    let mut page = Page::default();
    page.add(
        "wasmill_build_info",
        "The server's version.",
        [(labels([("version", env!("CARGO_PKG_VERSION"))]), 1)],
    );
    page.add(
        "process_resident_memory_bytes",
        "Resident memory.",
        wasmill_model::cluster::resident_bytes().map(|n| (String::new(), n)),
    );
    let queries: Vec<(Query, Totals)> =
        app.queries.handles().iter().map(|handle| (app.queries.show(handle), handle.totals())).collect();
    page.add_queries(&queries);
    page.add_workers(&app.workers());
    let streams = app.services.streams.list()?;
    for (name, help, read) in STREAMS {
        let samples = streams.iter().map(|stream| (labels([("stream", &stream.name)]), read(stream)));
        page.add(&format!("wasmill_stream_{name}"), help, samples);
    }
    Ok(page.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_is_down_is_counted_and_has_no_stale_figures() {
        let share = WorkerQuery { name: "q".into(), key_groups: 128, ..WorkerQuery::default() };
        let down = WorkerStatus {
            address: "a\"b:1".into(),
            load: 0.5,
            queries: vec![share],
            ..WorkerStatus::default()
        };
        let ready = WorkerStatus { address: "c:2".into(), state: WorkerState::Ready, ..down.clone() };
        let mut page = Page::default();
        page.add_workers(&[down, ready]);
        let samples =
            |name: &str| page.0.lines().filter_map(|line| line.strip_prefix(name)).collect::<Vec<_>>();
        assert_eq!(samples("wasmill_workers{state=\"down\"}"), [" 1"]);
        assert_eq!(samples("wasmill_worker_up"), [r#"{worker="a\"b:1"} 0"#, r#"{worker="c:2"} 1"#]);
        assert_eq!(samples("wasmill_worker_load"), [r#"{worker="c:2"} 0.5"#]);
        assert_eq!(samples("wasmill_worker_key_groups"), [r#"{worker="c:2",query="q"} 128"#]);
    }
}
