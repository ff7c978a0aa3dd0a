//! Prometheus's text format. Labels are checked names, so they need no escaping.

use std::fmt::{Display, Write};

use wasmill_model::{Result, progress::Progress};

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
    ("state_rows", "Rows of state.", |batch| sum(batch.state_operators.iter().map(|op| op.num_rows_total))),
    ("state_bytes", "State in memory.", |batch| {
        sum(batch.state_operators.iter().map(|op| op.memory_used_bytes))
    }),
    ("backlog_rows", "Rows not yet read.", |batch| sum(batch.sources.iter().filter_map(|s| s.backlog.rows))),
    ("backlog_files", "Files not yet read.", |batch| {
        sum(batch.sources.iter().filter_map(|s| s.backlog.files))
    }),
    ("backlog_bytes", "Bytes not yet read.", |batch| {
        sum(batch.sources.iter().filter_map(|s| s.backlog.bytes))
    }),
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

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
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
}

pub fn render(app: &App) -> Result<String> {
    let queries: Vec<(Query, Totals)> =
        app.queries.handles().iter().map(|handle| (app.queries.show(handle), handle.totals())).collect();
    let label = |query: &Query| format!("{{query=\"{}\"}}", query.name);
    let mut page = Page::default();
    let version = format!("{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
    page.add("wasmill_build_info", "The server's version.", [(version, 1)]);
    page.add(
        "process_resident_memory_bytes",
        "Resident memory.",
        resident_bytes().map(|n| (String::new(), n)),
    );
    let states = queries.iter().flat_map(|(query, _)| {
        let labels = |word| format!("{{query=\"{}\",state=\"{word}\"}}", query.name);
        STATES.map(|(word, state)| (labels(word), u8::from(query.state == state)))
    });
    page.add("wasmill_query_state", "1 for the state that the query is in.", states);
    let stalled = queries.iter().map(|(query, _)| (label(query), u8::from(query.stalled)));
    page.add("wasmill_query_stalled", "1 if one batch has taken longer than --stall-after.", stalled);
    for (name, help, read) in COUNTERS {
        let samples = queries.iter().map(|(query, totals)| (label(query), read(totals)));
        page.add(&format!("wasmill_query_{name}_total"), help, samples);
    }
    for (name, help, read) in LAST_BATCH {
        let samples = queries
            .iter()
            .filter_map(|(query, _)| Some((label(query), read(query.last_progress.as_ref()?)?)));
        page.add(&format!("wasmill_query_{name}"), help, samples);
    }
    let streams = app.services.streams.list()?;
    for (name, help, read) in STREAMS {
        let samples = streams.iter().map(|stream| (format!("{{stream=\"{}\"}}", stream.name), read(stream)));
        page.add(&format!("wasmill_stream_{name}"), help, samples);
    }
    Ok(page.0)
}
