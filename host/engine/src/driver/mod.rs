//! The loop that decides when a batch runs. `batch` runs one, and `report` tells of it.

mod batch;
mod report;
mod watermarks;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use tracing::Level;
use wasmill_connectors::{RunContext, Source};
use wasmill_model::{
    Error, Result,
    query::Trigger,
    signal::Signal,
    time::{Micros, floor_to_millis},
};
use watermarks::Watermarks;

use crate::{
    Compatibility, Observer, Query,
    checkpoint::{BatchWatermarks, Commit, DATA, Lease, Planned, PlannedInput, Retention, STATE},
    dataflow::{Dataflow, Host, Log, Target},
    query::{Setting, all_sinks},
};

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
    lease: Lease,
    sources: IndexMap<String, Box<dyn Source>>,
    dataflow: Dataflow,
    watermarks: Watermarks,
    /// The last commit, with the running query's state tables.
    last: Commit,
    next_batch: u64,
    /// Starts with this run's first commit.
    retention: Option<Retention>,
    /// When the previous batch began.
    previous: Option<Instant>,
}

pub(crate) fn default_parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(wasmill_state::KEY_GROUPS)
}

pub(crate) fn run(query: Query, signal: &Arc<Signal>, observer: &Arc<dyn Observer>) -> Result<Ending> {
    // Before the lease, so that a query that is refused neither writes nor fences off a running one.
    query.compatibility()?.require()?;
    let Query { setting, graph, mut sources, mut targets } = query;
    let checkpoint = setting.open_checkpoint().ok_or_else(|| Error::bug("no checkpoint"))?;
    let lease = Lease::take(checkpoint.clone())?;
    let head = checkpoint.head()?;
    Compatibility::judge(&setting.spec, &graph, &head)?.require()?;
    let (next_batch, stored) = (head.next_batch(), head.commit.unwrap_or_default());

    let (runtime, log) =
        (setting.environment.runtime.clone(), Log::new(observer.clone(), setting.secrets.clone()));
    let parallelism = setting.spec.parallelism.unwrap_or_else(default_parallelism);
    let context = |name: &str| {
        let (log, origin) = (log.clone(), name.to_owned());
        RunContext {
            query_id: lease.query_id.clone(),
            attempt: lease.attempt.clone(),
            epoch: lease.epoch,
            folder: checkpoint.root.join(DATA),
            parallelism,
            signal: signal.clone(),
            warn: Arc::new(move |message| log.write(Level::WARN, &origin, &message)),
        }
    };
    for ((name, spec), target) in all_sinks(&setting.spec).zip(&mut targets) {
        let Some(sink) = target.as_sink() else { continue };
        let committed =
            stored.sinks.get(name).filter(|state| state.format.eq_ignore_ascii_case(&spec.format));
        sink.start(&context(name), committed.map(|state| &state.durable))?;
        if let Some(state) = committed {
            lease.check()?;
            sink.publish(state.batch_id, &state.durable)?;
        }
    }
    for (name, source) in &mut sources {
        source.start(&context(name), stored.sources.get(name).map(|state| &state.durable))?;
        if setting.spec.trigger == Trigger::AvailableNow {
            source.freeze()?;
        }
    }

    let layouts = graph
        .stateful()
        .flat_map(|(_, name, blueprint)| blueprint.tables.iter().map(move |layout| (name, layout)));
    let manifest = stored.state.with_tables(layouts);
    let watermarks = Watermarks::new(&graph, &stored.stream_watermarks, runtime.clock.now());
    let dead_letters = setting.spec.dead_letters.is_some().then(|| targets.len() - 1);
    let host = Host { runtime, query_id: lease.query_id.clone(), signal: signal.clone(), log, dead_letters };
    let mut dataflow = Dataflow::new(graph, host, targets, parallelism, &manifest)?;
    dataflow.restore(&*checkpoint.store, &checkpoint.root.join(STATE), &stored.state, |name| {
        stored.operators.contains_key(name)
    })?;
    observer.started(&lease.query_id, &lease.run_id);

    let (observer, last) = (observer.clone(), Commit { state: manifest, ..stored });
    let mut driver = Driver {
        setting,
        observer,
        lease,
        sources,
        dataflow,
        watermarks,
        last,
        next_batch,
        retention: None,
        previous: None,
    };
    driver.drive(head.planned)
}

impl Driver {
    fn now(&self) -> Micros {
        self.dataflow.host.runtime.clock.now()
    }

    fn drive(&mut self, mut unfinished: Option<Planned>) -> Result<Ending> {
        let (signal, trigger) = (self.dataflow.host.signal.clone(), self.setting.spec.trigger);
        let once = trigger == Trigger::AvailableNow;
        let (mut not_before, mut idle_since) = (Micros::MIN, None::<Instant>);
        // Timers that keep setting timers must not keep `availableNow` from ending.
        let mut timers_count = true;
        let outcome = loop {
            let (began, now) = (Instant::now(), self.now());
            if signal.is_stopping() {
                break Outcome::Stopped;
            }
            if now < not_before {
                signal.wait(Duration::from_micros((not_before - now) as u64));
                continue;
            }
            if let Trigger::ProcessingTime(interval) = trigger {
                let interval = (interval.as_micros() as Micros).max(1);
                not_before = (now / interval + 1) * interval;
            }
            let (planned, is_logged) = match unfinished.take() {
                Some(planned) => (planned, true),
                None => {
                    let inputs = self.new_input()?;
                    (self.plan(now, inputs), false)
                }
            };
            let flush_at = self.flush_at();
            let wake = self.dataflow.next_wake().filter(|_| timers_count).into_iter().chain(flush_at).min();
            let has_input = !planned.inputs.is_empty();
            if is_logged
                || has_input
                || wake.is_some_and(|wake| wake <= planned.time)
                || self.watermark_is_due(now)
            {
                timers_count = !once || has_input || is_logged;
                let flush = !has_input && flush_at.is_some_and(|at| at <= now);
                if !self.run_batch(planned, is_logged, flush, began)? {
                    return Ok(Ending::PlanAgain);
                }
                idle_since = None;
                continue;
            }
            if once {
                break Outcome::Finished;
            }
            if idle_since.is_none_or(|since| since.elapsed() >= IDLE_REPORT) {
                idle_since = Some(Instant::now());
                self.lease.check()?;
                self.observer.idle();
            }
            if not_before <= now {
                let longest = if self.watermarks.watches_clock() { CLOCK_TICK } else { IDLE_REPORT };
                signal.wait(wake.map_or(longest, |wake| {
                    longest.min(Duration::from_micros(wake.saturating_sub(now).max(1000) as u64))
                }));
            }
        };
        self.wind_down(outcome, unfinished.is_some())
    }

    fn wind_down(&mut self, outcome: Outcome, has_unfinished: bool) -> Result<Ending> {
        if self.flush_at().is_some() && !has_unfinished {
            let planned = self.plan(self.now(), IndexMap::new());
            if !self.run_batch(planned, false, true, Instant::now())? {
                return Ok(Ending::PlanAgain);
            }
        }
        if self.next_batch > 0 && self.last.sinks.values().any(|sink| sink.durable != Default::default()) {
            self.lease.mark_published(self.next_batch - 1)?;
        }
        Ok(Ending::Done(outcome))
    }

    fn new_input(&mut self) -> Result<IndexMap<String, PlannedInput>> {
        let mut inputs = IndexMap::new();
        for (name, source) in
            self.sources.iter_mut().filter(|(name, _)| self.dataflow.graph.source_node(name).is_some())
        {
            if let Some(range) = source.next_range()? {
                inputs.insert(
                    name.clone(),
                    PlannedInput { format: self.setting.spec.sources[name].format.clone(), range },
                );
            }
        }
        Ok(inputs)
    }

    fn plan(&mut self, now: Micros, inputs: IndexMap<String, PlannedInput>) -> Planned {
        self.watermarks.note_activity(now, |source| inputs.contains_key(source));
        let late = self.last.watermark;
        let watermarks = BatchWatermarks { late, current: self.watermarks.propose(now, late).by_clock };
        Planned {
            batch_id: self.next_batch,
            writer: self.lease.attempt.clone(),
            time: floor_to_millis(now),
            watermarks,
            inputs,
        }
    }

    /// Whether the watermark has moved enough for a batch without input.
    fn watermark_is_due(&mut self, now: Micros) -> bool {
        let (follows, proposal) =
            (self.dataflow.graph.follows_watermark(), self.watermarks.propose(now, self.last.watermark));
        let has_ticked = proposal.by_clock - self.last.watermark >= CLOCK_TICK.as_micros() as Micros;
        follows
            && (proposal.by_data > self.last.watermark
                || (has_ticked && self.dataflow.earliest_expiry() <= proposal.by_clock))
    }

    fn flush_at(&mut self) -> Option<Micros> {
        self.dataflow.targets.iter_mut().filter_map(Target::as_sink).filter_map(|sink| sink.flush_at()).min()
    }
}
