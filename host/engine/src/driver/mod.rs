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
mod tables;
mod watermarks;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use batch::OpenBatch;
use committer::{Committer, Outlet};
use indexmap::IndexMap;
pub(crate) use tables::REFRESH_INTERVAL;
use tables::Tables;
use wasmill_connectors::{Durable, RunContext};
use wasmill_model::{Error, Result, query::Trigger, signal::Signal, time::Micros};
use watermarks::Watermarks;

use crate::{
    Compatibility, Observer, Query,
    checkpoint::{Commit, DATA, Lease, Planned, SourceState},
    cluster::{Brief, Remote, Setbacks, ready_members},
    dataflow::{Dataflow, Graph, Host, Log, Partitions, Target},
    executor::{Executor, Sources},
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

/// What one call of [`run`] leaves for the next, when a query starts over without having stopped.
#[derive(Default)]
pub(crate) struct History {
    epoch: Option<u64>,
    pub setbacks: Arc<Setbacks>,
    /// The sources that rows are sent to, which go on through a retry: a new connection would lose some.
    receivers: Sources,
}

struct Driver {
    setting: Setting,
    observer: Arc<dyn Observer>,
    lease: Arc<Lease>,
    sources: Sources,
    /// Where the sources stand after the last step.
    positions: IndexMap<String, SourceState>,
    graph: Arc<Graph>,
    host: Host,
    targets: Arc<[Target]>,
    executor: Box<dyn Executor>,
    tables: Tables,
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

pub(crate) fn run(
    query: Query,
    signal: &Arc<Signal>,
    observer: &Arc<dyn Observer>,
    history: &mut History,
) -> Result<Ending> {
    // Before the lease, so that a query that is refused neither writes nor fences off a running one.
    query.compatibility()?.require()?;
    let Query { setting, graph, mut sources, targets, .. } = query;
    let checkpoint = setting.open_checkpoint().ok_or_else(|| Error::bug("no checkpoint"))?;
    let (runtime, log) =
        (setting.environment.runtime.clone(), Log::new(observer.clone(), setting.secrets.clone()));
    let cores = match &runtime.cluster {
        None => default_parallelism(),
        Some(cluster) => {
            let members = ready_members(&**cluster, signal, &log)?;
            members.iter().map(|member| member.cores).sum::<usize>().min(wasmill_state::KEY_GROUPS)
        }
    };
    let lease = Arc::new(Lease::take(checkpoint.clone(), history.epoch)?);
    history.epoch = Some(lease.epoch);
    let head = lease.settled_head()?;
    Compatibility::judge(&setting.spec, &graph, &head)?.require()?;
    let (next_batch, stored) = (head.next_batch(), head.commit.unwrap_or_default());

    let (trigger, parallelism) = (setting.spec.trigger, setting.spec.parallelism.unwrap_or(cores));
    let context = |name: &str| RunContext {
        query_id: lease.query_id.clone(),
        attempt: lease.attempt.clone(),
        epoch: lease.epoch,
        folder: checkpoint.root.join(DATA),
        parallelism,
        real_time: matches!(trigger, Trigger::RealTime(_)),
        signal: signal.clone(),
        warn: log.warner(name),
    };
    let outlets = all_sinks(&setting.spec).zip(&targets);
    let outlets = outlets.map(|((name, spec), target)| Outlet {
        name: name.into(),
        format: spec.format.clone(),
        sink: target.shared(),
    });
    let batches_to_retain = setting.spec.min_batches_to_retain.unwrap_or(DEFAULT_BATCHES_TO_RETAIN);
    let committer =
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
        if let Some(running) = history.receivers.swap_remove(name) {
            *source = running;
            continue;
        }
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
    let targets: Arc<[Target]> = targets.into();
    let last = Commit { state: manifest, ..stored.clone() };
    let executor: Box<dyn Executor> = match host.runtime.cluster.clone() {
        Some(cluster) => {
            let brief = Brief::new(&setting, &graph, &sources, &targets, &lease);
            let parts = (graph.clone(), host.clone(), targets.clone());
            Box::new(Remote::new(cluster, brief, parts, history.setbacks.clone(), stored.state))
        }
        None => {
            let partitions = Partitions::all(parallelism);
            let mut dataflow =
                Dataflow::new(graph.clone(), host.clone(), targets.clone(), partitions, &last.state)?;
            dataflow.restore(&checkpoint, &stored.state, |name| stored.operators.contains_key(name))?;
            Box::new(dataflow)
        }
    };

    let mut driver = Driver {
        tables: Tables::new(&graph, &setting.spec.tables)?,
        setting,
        observer: observer.clone(),
        lease,
        sources,
        positions: stored.sources,
        graph,
        host,
        targets,
        executor,
        watermarks,
        used,
        last,
        next_batch,
        flush_at: committer.flush_at(),
        previous: None,
        idle_at: None,
    };
    let ending = driver.drive(committer, head.planned);
    if ending.is_err() {
        history.receivers = driver.sources.into_iter().filter(|(_, source)| !source.is_portable()).collect();
    }
    ending
}

impl Driver {
    fn drive(&mut self, mut committer: Committer, unfinished: Option<Planned>) -> Result<Ending> {
        self.executor.get_ready(&self.last)?;
        self.observer.started(&self.lease.query_id, &self.lease.run_id);
        if let Some(unfinished) = unfinished
            && !self.run_logged(
                &mut committer,
                unfinished,
                OpenBatch::new(Instant::now(), self.now()),
                false,
            )?
        {
            return Ok(Ending::PlanAgain);
        }
        let ending = match (self.setting.spec.trigger, self.setting.spec.async_progress) {
            (Trigger::RealTime(interval), _) | (_, Some(interval)) => {
                self.run_real_time(&mut committer, interval)?
            }
            _ => self.run_micro_batches(&mut committer)?,
        };
        if matches!(ending, Ending::Done(_))
            && self.last.sinks.values().any(|sink| sink.durable != Durable::default())
        {
            self.lease.mark_published(self.last.batch_id)?;
        }
        Ok(ending)
    }

    fn now(&self) -> Micros {
        self.host.runtime.clock.now()
    }

    /// The earliest time for the step after one that begins now.
    fn next_turn(&self, now: Micros) -> Micros {
        match self.setting.spec.trigger {
            Trigger::ProcessingTime(interval) if !interval.is_zero() => {
                let interval = interval.as_micros() as Micros;
                (now / interval + 1) * interval
            }
            _ => Micros::MIN,
        }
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
