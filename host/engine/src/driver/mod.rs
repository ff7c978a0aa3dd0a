//! Recovers a query from its checkpoint, and then runs it.
//!
//! The driver knows two actions. A step runs the plan over a range of input and changes state in
//! memory. A commit makes the steps since the last one durable. `micro_batch` and `real_time` only
//! decide when each happens, so every operator works in both and a checkpoint moves between them.

mod batch;
mod committer;
mod latency;
mod micro_batch;
mod real_time;
mod report;
mod watermarks;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use batch::OpenBatch;
use committer::{Committer, Outlet};
use indexmap::IndexMap;
use tracing::Level;
use wasmill_connectors::{Durable, RunContext, Source};
use wasmill_model::{Error, Result, query::Trigger, signal::Signal, time::Micros};
use watermarks::Watermarks;

use crate::{
    Compatibility, Observer, Query,
    checkpoint::{Commit, DATA, Lease, STATE, SourceState},
    dataflow::{Dataflow, Host, Log},
    query::{Setting, all_sinks},
};

const DEFAULT_BATCHES_TO_RETAIN: u64 = 100;
const IDLE_REPORT: Duration = Duration::from_secs(10);
/// How often a watermark that follows the clock is looked at.
const CLOCK_TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// `availableNow` has read all its input.
    Finished,
    Stopped,
}

pub(crate) enum Ending {
    Done(Outcome),
    /// A source's schema has changed, or the checkpoint has moved on: build everything anew.
    PlanAgain,
}

struct Driver {
    setting: Setting,
    observer: Arc<dyn Observer>,
    lease: Arc<Lease>,
    sources: IndexMap<String, Box<dyn Source>>,
    /// Where the sources stand after the last step.
    positions: IndexMap<String, SourceState>,
    dataflow: Dataflow,
    watermarks: Watermarks,
    /// For each domain, the watermark that the last step used.
    used: Vec<Micros>,
    /// The last commit, with the running query's state tables.
    last: Commit,
    next_batch: u64,
    /// When a sink that holds rows back wants them flushed.
    flush_at: Option<Micros>,
    /// When the last reported batch began.
    previous: Option<Instant>,
    /// When the observer was last told of idleness, if no batch has run since.
    idle_at: Option<Instant>,
}

pub(crate) fn default_parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(wasmill_state::KEY_GROUPS)
}

pub(crate) fn run(query: Query, signal: &Arc<Signal>, observer: &Arc<dyn Observer>) -> Result<Ending> {
    // Before the lease, so that a query that is refused neither writes nor fences off a running one.
    query.compatibility()?.require()?;
    let Query { setting, graph, mut sources, targets, .. } = query;
    let checkpoint = setting.open_checkpoint().ok_or_else(|| Error::bug("no checkpoint"))?;
    let lease = Arc::new(Lease::take(checkpoint.clone())?);
    let head = lease.settled_head()?;
    Compatibility::judge(&setting.spec, &graph, &head)?.require()?;
    let (next_batch, stored) = (head.next_batch(), head.commit.unwrap_or_default());

    let (runtime, log) =
        (setting.environment.runtime.clone(), Log::new(observer.clone(), setting.secrets.clone()));
    let (trigger, parallelism) =
        (setting.spec.trigger, setting.spec.parallelism.unwrap_or_else(default_parallelism));
    let context = |name: &str| {
        let (log, origin) = (log.clone(), name.to_owned());
        RunContext {
            query_id: lease.query_id.clone(),
            attempt: lease.attempt.clone(),
            epoch: lease.epoch,
            folder: checkpoint.root.join(DATA),
            parallelism,
            real_time: matches!(trigger, Trigger::RealTime(_)),
            signal: signal.clone(),
            warn: Arc::new(move |message| log.write(Level::WARN, &origin, &message)),
        }
    };
    let outlets = all_sinks(&setting.spec).zip(&targets);
    let outlets = outlets.map(|((name, spec), target)| Outlet {
        name: name.into(),
        format: spec.format.clone(),
        sink: target.shared(),
    });
    let batches_to_retain = setting.spec.min_batches_to_retain.unwrap_or(DEFAULT_BATCHES_TO_RETAIN);
    let mut committer =
        Committer { lease: lease.clone(), outlets: outlets.collect(), batches_to_retain, retention: None };
    for outlet in &committer.outlets {
        let Some(mut sink) = outlet.sink.as_ref().map(|sink| sink.lock()) else { continue };
        let committed =
            stored.sinks.get(&outlet.name).filter(|state| state.format.eq_ignore_ascii_case(&outlet.format));
        sink.start(&context(&outlet.name), committed.map(|state| &state.durable))?;
        if let Some(state) = committed {
            lease.check()?;
            sink.publish(state.batch_id, &state.durable)?;
        }
    }
    for (name, source) in &mut sources {
        source.start(&context(name), stored.sources.get(name).map(|state| &state.durable))?;
        if trigger == Trigger::AvailableNow {
            source.freeze()?;
        }
    }

    let layouts = graph
        .stateful()
        .flat_map(|(_, name, blueprint)| blueprint.tables.iter().map(move |layout| (name, layout)));
    let manifest = stored.state.with_tables(layouts);
    let watermarks = Watermarks::new(&graph, &stored.stream_watermarks, runtime.clock.now());
    let stored_watermark =
        |names: &[String]| names.iter().filter_map(|name| stored.used_watermarks.get(name)).max().copied();
    let used = graph.domains.iter().map(|domain| stored_watermark(&domain.names).unwrap_or(0)).collect();
    let dead_letters = setting.spec.dead_letters.is_some().then(|| targets.len() - 1);
    let host = Host { runtime, query_id: lease.query_id.clone(), signal: signal.clone(), log, dead_letters };
    let mut dataflow = Dataflow::new(graph, host, targets, parallelism, &manifest)?;
    dataflow.restore(&*checkpoint.store, &checkpoint.root.join(STATE), &stored.state, |name| {
        stored.operators.contains_key(name)
    })?;
    observer.started(&lease.query_id, &lease.run_id);

    let mut driver = Driver {
        setting,
        observer: observer.clone(),
        lease,
        sources,
        positions: stored.sources.clone(),
        dataflow,
        watermarks,
        used,
        last: Commit { state: manifest, ..stored },
        next_batch,
        flush_at: committer.flush_at(),
        previous: None,
        idle_at: None,
    };
    if let Some(unfinished) = head.planned
        && !driver.run_logged(
            &mut committer,
            unfinished,
            OpenBatch::new(Instant::now(), driver.now()),
            false,
        )?
    {
        return Ok(Ending::PlanAgain);
    }
    let ending = match trigger {
        Trigger::RealTime(interval) => driver.run_real_time(&mut committer, interval)?,
        _ => driver.run_micro_batches(&mut committer)?,
    };
    if matches!(ending, Ending::Done(_))
        && driver.last.sinks.values().any(|sink| sink.durable != Durable::default())
    {
        driver.lease.mark_published(driver.last.batch_id)?;
    }
    Ok(ending)
}

impl Driver {
    fn now(&self) -> Micros {
        self.dataflow.host.runtime.clock.now()
    }

    fn note_idle(&mut self) -> Result<()> {
        if self.idle_at.is_none_or(|told| told.elapsed() >= IDLE_REPORT) {
            self.idle_at = Some(Instant::now());
            self.lease.check()?;
            self.observer.idle();
        }
        Ok(())
    }

    /// How long to wait for a source to wake us, when something else is due at `wake`.
    fn patience(&self, now: Micros, wake: Option<Micros>) -> Duration {
        let longest = if self.watermarks.watches_clock() { CLOCK_TICK } else { IDLE_REPORT };
        wake.map_or(longest, |wake| {
            longest.min(Duration::from_micros(wake.saturating_sub(now).max(1000) as u64))
        })
    }
}
