//! One deployed query: what is stored about it, and what it is doing now.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use parking_lot::{Condvar, Mutex};
use wasmill_engine::{Column, MemoryTables};
use wasmill_model::{
    Result,
    progress::Progress,
    time::{self, Clock, Micros, SystemClock},
};

use super::{
    definition::{Definition, Fault, Intent, Stored},
    worker::Worker,
};
use crate::{
    app::Services,
    store::history::Series,
    wire::{self, LogEntry, LogLevel, QueryState, Row, Trend},
};

const TREND_BATCHES: usize = 30;
const TAIL_ROWS: usize = 100;
const TAIL_BYTES: usize = 256 << 10;
const LONGEST_MESSAGE: usize = 16 << 10;

pub struct Handle {
    pub name: String,
    pub services: Arc<Services>,
    /// Held for the whole of a stop, start, upgrade, rewind or delete.
    pub(super) control: Mutex<Control>,
    stored: Mutex<Stored>,
    pub(super) live: Mutex<Live>,
    /// Notified when `live.state` changes.
    pub(super) moved: Condvar,
    pub memory: Arc<MemoryTables>,
}

#[derive(Default)]
pub(super) struct Control {
    pub worker: Option<Worker>,
    pub deleted: bool,
}

#[derive(Default)]
pub(super) struct Live {
    /// `Starting`, `Running` or `Restarting` while it has a thread.
    pub state: Option<QueryState>,
    pub run_id: Option<String>,
    /// The fault that it is recovering from, until it has got through a batch or found no input.
    pub fault: Option<Fault>,
    pub retry_at: Option<String>,
    /// When the start, the batch or the real-time commit in hand began.
    pub busy_since: Option<Moment>,
    /// When the real-time step in hand began. Steps go on during a commit.
    pub stepping_since: Option<Moment>,
    pub totals: Totals,
    last_progress: Option<Progress>,
    trend: VecDeque<Trend>,
    tails: IndexMap<String, Tail>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(Instant, Micros);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemClock.now())
    }
}

/// Since the server started.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub batches: u64,
    pub input_rows: u64,
    pub output_rows: u64,
    pub malformed_rows: u64,
    pub late_rows: u64,
    pub dead_letters: u64,
    pub restarts: u64,
}

#[derive(Default)]
struct Tail {
    rows: VecDeque<Row>,
    bytes: usize,
    truncated: bool,
}

impl Live {
    pub fn begin_work(&mut self) {
        self.busy_since = Some(Moment::now());
    }

    pub fn end_work(&mut self) {
        (self.busy_since, self.stepping_since) = (None, None);
    }

    fn remember(&mut self, progress: Progress) {
        if self.trend.len() == TREND_BATCHES {
            self.trend.pop_front();
        }
        self.trend.push_back(Trend {
            timestamp: progress.timestamp.clone(),
            input_rows_per_second: progress.input_rows_per_second,
            processed_rows_per_second: progress.processed_rows_per_second,
            batch_duration: progress.batch_duration,
        });
        self.last_progress = Some(progress);
    }

    pub fn count(&mut self, progress: &Progress) {
        let totals = &mut self.totals;
        totals.batches += 1;
        totals.input_rows += progress.num_input_rows;
        totals.output_rows += progress.sinks.iter().map(|sink| sink.num_output_rows).sum::<u64>();
        totals.malformed_rows += progress.sources.iter().map(|source| source.num_malformed_rows).sum::<u64>();
        totals.late_rows +=
            progress.state_operators.iter().map(|op| op.num_rows_dropped_by_watermark).sum::<u64>();
        totals.dead_letters += progress.num_dead_letters;
        self.remember(progress.clone());
    }

    pub fn extend_tail(&mut self, sink: &str, rows: Vec<Row>) {
        let tail = self.tails.entry(sink.into()).or_default();
        tail.bytes += rows.iter().map(|row| row.get().len()).sum::<usize>();
        tail.rows.extend(rows);
        while (tail.rows.len() > TAIL_ROWS || tail.bytes > TAIL_BYTES)
            && let Some(oldest) = tail.rows.pop_front()
        {
            tail.bytes -= oldest.get().len();
            tail.truncated = true;
        }
    }

    pub fn clear_tails(&mut self) {
        self.tails.clear();
    }
}

/// Cuts a text that is too long to keep in the history.
pub(super) fn clip(text: &mut String) {
    if text.len() > LONGEST_MESSAGE {
        text.truncate(text.floor_char_boundary(LONGEST_MESSAGE));
        text.push('…');
    }
}

impl Handle {
    pub fn new(services: Arc<Services>, stored: Stored) -> Self {
        let name = stored.definition.name.clone();
        let mut live = Live::default();
        match services.history.read(&name, Series::Progress, None, TREND_BATCHES) {
            Ok(reports) => reports.into_iter().for_each(|(_, progress)| live.remember(progress)),
            Err(error) => tracing::warn!("the history of `{name}` cannot be read: {error}"),
        }
        Self {
            name,
            services,
            control: Mutex::default(),
            stored: Mutex::new(stored),
            live: Mutex::new(live),
            moved: Condvar::new(),
            memory: Arc::default(),
        }
    }

    pub fn stored(&self) -> Stored {
        self.stored.lock().clone()
    }

    pub fn definition(&self) -> Arc<Definition> {
        self.stored.lock().definition.clone()
    }

    /// The change takes effect only once it is durable.
    pub(super) fn update(&self, change: impl FnOnce(&mut Stored)) -> Result<()> {
        let mut stored = self.stored.lock();
        let mut changed = stored.clone();
        change(&mut changed);
        self.services.catalog.put(&changed)?;
        *stored = changed;
        Ok(())
    }

    /// Records how a run ended, unless the query was stopped meanwhile.
    pub(super) fn conclude(&self, intent: Intent) {
        let mut stored = self.stored.lock();
        if stored.intent == Intent::Run {
            stored.intent = intent;
            // If this is lost, a restarted server runs the query again and comes to the same end.
            if let Err(error) = self.services.catalog.put(&*stored) {
                tracing::warn!("the end of `{}` was not saved: {error}", self.name);
            }
        }
    }

    pub fn log(&self, level: LogLevel, source: &str, message: &str) {
        let mut entry =
            LogEntry { id: 0, time: crate::now(), level, source: source.into(), message: message.into() };
        clip(&mut entry.message);
        self.services.history.append(&self.name, Series::Log, &[entry]);
    }

    /// Writes to the query's log and to the server's.
    pub(super) fn announce(&self, level: LogLevel, message: &str) {
        let first_line = message.lines().next().unwrap_or_default();
        match level {
            LogLevel::Error => tracing::error!("{}: {first_line}", self.name),
            LogLevel::Warn => tracing::warn!("{}: {first_line}", self.name),
            _ => tracing::info!("{}: {first_line}", self.name),
        }
        self.log(level, "server", message);
    }

    /// So that a reply can show the id, or an immediate failure.
    pub(super) fn await_start(&self, limit: Duration) {
        self.moved.wait_while_for(
            &mut self.live.lock(),
            |live| live.state == Some(QueryState::Starting),
            limit,
        );
    }

    pub fn totals(&self) -> Totals {
        self.live.lock().totals
    }

    pub fn show(&self, stall_after: Duration) -> wire::Query {
        // A thread stores how it ended before it clears its state, so this order sees no gap.
        let live = self.live.lock();
        let Stored { definition, intent, id, revision, created_at, updated_at } = self.stored();
        let (state, fault) = match (live.state, intent) {
            (Some(state), _) => (state, live.fault.clone()),
            (None, Intent::Run) => (QueryState::Starting, None),
            (None, Intent::Stopped) => (QueryState::Stopped, None),
            (None, Intent::Finished) => (QueryState::Finished, None),
            (None, Intent::Failed(fault)) => (QueryState::Failed, Some(fault)),
        };
        let (error_code, error) = fault.map(|fault| (fault.code, fault.message)).unzip();
        let busy_since = live.busy_since.into_iter().chain(live.stepping_since).min();
        wire::Query {
            name: self.name.clone(),
            id,
            run_id: live.run_id.clone(),
            state,
            error,
            error_code,
            stalled: busy_since.is_some_and(|Moment(since, _)| since.elapsed() > stall_after),
            busy_since: busy_since.map(|Moment(_, time)| time::iso(time)),
            retry_at: live.retry_at.clone(),
            restarts: live.totals.restarts,
            revision,
            modules: definition.modules.iter().map(|(alias, pin)| (alias.clone(), pin.to_string())).collect(),
            created_at,
            updated_at,
            last_progress: live.last_progress.clone(),
            trend: live.trend.iter().cloned().collect(),
        }
    }

    pub fn output(&self) -> Vec<wire::SinkRows> {
        let (definition, live) = (self.definition(), self.live.lock());
        let show = |name: &String, columns: &Vec<Column>| {
            let (rows, truncated) = live
                .tails
                .get(name)
                .map(|tail| (tail.rows.iter().cloned().collect(), tail.truncated))
                .unwrap_or_default();
            wire::SinkRows {
                name: name.clone(),
                rows: wire::Rows { columns: columns.clone(), rows, truncated },
            }
        };
        definition.plan.sinks.iter().map(|sink| show(&sink.name, &sink.columns)).collect()
    }
}
