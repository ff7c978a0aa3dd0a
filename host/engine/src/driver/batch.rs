//! The parts of a batch that both modes share: its steps, the draft of its commit, and its end.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use wasmill_connectors::Range;
use wasmill_model::{
    Error, Result,
    time::{Micros, floor_to_millis},
};
use wasmill_sql::Op;

use super::{CLOCK_TICK, Driver, committer::Committed, latency::Latencies};
use crate::{
    checkpoint::{BatchWatermarks, Commit, OperatorIdentity, Planned, PlannedInput, SourceState},
    dataflow::{Instants, Splits, Step, Tally, scan_of},
    executor::{Inputs, Work},
};

/// A batch from its first step until it has been reported.
pub(super) struct OpenBatch {
    pub began: Instant,
    pub timestamp: Micros,
    /// The time of its last step.
    pub time: Micros,
    /// Each source's last range.
    pub ranges: IndexMap<String, Range>,
    pub latencies: Latencies,
    /// By Spark's names for them.
    pub phases: IndexMap<&'static str, Duration>,
    /// The part of `addBatch` that went into making state and sinks' files durable.
    pub staging: Duration,
    steps: u64,
    lap: Instant,
}

impl OpenBatch {
    pub fn new(began: Instant, now: Micros) -> Self {
        let phases = ["latestOffset", "walCommit", "getBatch", "queryPlanning", "addBatch", "commitOffsets"];
        Self {
            began,
            timestamp: now,
            time: now,
            ranges: IndexMap::new(),
            latencies: Latencies::default(),
            phases: phases.into_iter().map(|phase| (phase, Duration::ZERO)).collect(),
            staging: Duration::ZERO,
            steps: 0,
            lap: began,
        }
    }

    /// Charges a phase with the time since the last lap, and returns that time.
    pub fn lap(&mut self, phase: &'static str, now: Instant) -> Duration {
        let took = now - std::mem::replace(&mut self.lap, now);
        self.phases[phase] += took;
        took
    }

    /// The time until `now` was spent waiting, in no phase.
    pub fn resume(&mut self, now: Instant) {
        self.lap = now;
    }
}

/// A batch whose steps are over.
pub(super) struct ClosedBatch {
    pub batch: OpenBatch,
    pub tally: Tally,
    pub usage: Vec<wasmill_state::Usage>,
}

impl Driver {
    pub(super) fn new_input(&mut self) -> Result<Inputs> {
        let mut inputs = Inputs::new();
        for (name, source) in
            self.sources.iter_mut().filter(|(name, _)| self.graph.source_node(name).is_some())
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

    pub(super) fn plan(&mut self, now: Micros, inputs: Inputs) -> Planned {
        self.watermarks.note_activity(now, |source| inputs.contains_key(source));
        self.watermarks.note_lanes(now, |source| self.sources[source].lanes());
        let mut watermarks = IndexMap::new();
        for (domain, &late) in self.graph.domains.iter().zip(&self.used) {
            let pair = BatchWatermarks { late, current: self.watermarks.propose(domain, now, late).by_clock };
            watermarks.extend(domain.names.iter().map(|name| (name.clone(), pair)));
        }
        Planned {
            batch_id: self.next_batch,
            writer: self.lease.attempt.clone(),
            time: floor_to_millis(now),
            watermarks,
            inputs,
            open: false,
        }
    }

    /// Whether the watermark has moved enough for a step without input.
    pub(super) fn watermark_is_due(&mut self, now: Micros) -> bool {
        let graph = self.graph.clone();
        let mut following =
            graph.domains.iter().zip(&self.used).filter(|(domain, _)| domain.follows_watermark);
        following.any(|(domain, &used)| {
            let proposal = self.watermarks.propose(domain, now, used);
            let has_ticked = proposal.by_clock - used >= CLOCK_TICK.as_micros() as Micros;
            proposal.by_data > used || (has_ticked && self.executor.earliest_expiry() <= proposal.by_clock)
        })
    }

    /// Runs the plan over the input, and moves the sources and the watermark past it.
    pub(super) fn step(
        &mut self,
        mut planned: Planned,
        batch: &mut OpenBatch,
        may_overflow: bool,
    ) -> Result<()> {
        let graph = self.graph.clone();
        // A changed query may no longer read what was logged.
        planned.inputs.retain(|name, _| graph.source_node(name).is_some());
        let mut splits = Splits::new();
        for (id, node) in graph.plan.nodes.iter().enumerate() {
            if let Op::Source(input) = &node.op
                && let Some(logged) = planned.inputs.get(&input.name)
            {
                let parts = self.sources[&input.name].splits(&logged.range, &scan_of(input))?;
                splits.extend(parts.into_iter().map(|split| (id, split)));
            }
        }
        batch.lap("getBatch", Instant::now());

        if batch.steps == 0 {
            self.tables.refresh(batch.timestamp)?;
        }
        batch.steps += 1;
        let instants = Instants { batch_id: planned.batch_id, time: planned.time };
        let mut step = Step { tables: self.tables.readings(), ..Step::new(&graph, instants) };
        for (domain, used) in graph.domains.iter().zip(&mut self.used) {
            let logged = domain
                .names
                .iter()
                .filter_map(|name| planned.watermarks.get(name))
                .max_by_key(|pair| pair.current);
            let pair = logged.copied().unwrap_or(BatchWatermarks { late: *used, current: *used });
            domain.nodes.iter().for_each(|node| step.watermarks[*node] = pair);
            *used = pair.current;
        }
        let overflow = may_overflow.then(|| self.lease.destination(planned.batch_id));
        self.executor.step(Work {
            step,
            inputs: &planned.inputs,
            sources: &mut self.sources,
            splits,
            stored: &self.last.state,
            overflow,
        })?;
        let (now, tally) = (self.now(), self.executor.tally());
        self.watermarks.observe(|node| tally.nodes[node].event_times.map(|times| times.max));
        self.watermarks.observe_lanes(now, tally.lane_times.drain(..));
        self.watermarks.note_activity(now, |source| planned.inputs.contains_key(source));
        batch.time = planned.time;

        for (name, source) in &mut self.sources {
            let range = planned.inputs.swap_remove(name).map(|input| input.range);
            let durable = source.seal(planned.batch_id, range.as_ref())?;
            let earlier = || self.positions.get(name).map(|state| state.offset.clone());
            let offset = range.as_ref().map(|range| range.end.clone()).or_else(earlier).unwrap_or_default();
            self.positions.insert(
                name.clone(),
                SourceState { format: self.setting.spec.sources[name].format.clone(), offset, durable },
            );
            batch.ranges.extend(range.map(|range| (name.clone(), range)));
        }
        batch.lap("addBatch", Instant::now());
        Ok(())
    }

    /// The steps' counts, unless they made too many dead letters.
    pub(super) fn judge_steps(&mut self) -> Result<Tally> {
        let tally = self.executor.tally().take();
        let most = self.setting.spec.dead_letters.as_ref().and_then(|letters| letters.max_ratio);
        let Some((most, letters)) = most.zip(tally.sinks.last()) else { return Ok(tally) };
        let sources = tally.of_sources(&self.graph.plan);
        let (read, malformed) =
            sources.fold((0, 0), |sum, node| (sum.0 + node.rows, sum.1 + node.malformed_rows));
        // A dropped record is not among the rows read, and a batch of timers alone has no ratio.
        let rows = read.max(malformed);
        if rows == 0 || letters.rows.min(rows) as f64 <= most * rows as f64 {
            return Ok(tally);
        }
        let example = letters.tail.last().map(|rows| wasmill_text::json::row_text(rows, 0, self.graph.zone));
        Err(Error::data(format!(
            "batch {} made {} dead letters from {rows} rows, more than the `maxRatio` of {most}; fix the cause or raise it. One of them: {:.2000}",
            self.next_batch,
            letters.rows,
            example.unwrap_or_default()
        )))
    }

    /// All of the commit entry but the sinks' part and the new state files. Later steps belong to the next batch.
    pub(super) fn draft(&mut self, batch: &OpenBatch, open: bool) -> Commit {
        let operators = self.graph.stateful().map(|(_, name, blueprint)| {
            (
                name.into(),
                OperatorIdentity { kind: blueprint.name.into(), fingerprint: blueprint.fingerprint.clone() },
            )
        });
        let domains = || self.graph.domains.iter().zip(self.used.iter().copied());
        let slowest = domains().min_by_key(|(domain, used)| (!domain.follows_watermark, *used));
        self.next_batch += 1;
        Commit {
            batch_id: self.next_batch - 1,
            writer: self.lease.attempt.clone(),
            time: batch.time,
            watermark: slowest.map_or(0, |(_, used)| used),
            used_watermarks: domains()
                .flat_map(|(domain, used)| domain.names.iter().map(move |name| (name.clone(), used)))
                .collect(),
            stream_watermarks: self.watermarks.stored(),
            sources: self.positions.clone(),
            sinks: IndexMap::new(),
            operators: operators.collect(),
            state: std::mem::take(&mut self.last.state),
            open,
        }
    }

    /// Returns false if the query must be planned again.
    pub(super) fn conclude(&mut self, mut closed: ClosedBatch, committed: Option<Committed>) -> Result<bool> {
        let Some(Committed { commit, sealed_at, flush_at }) = committed else { return Ok(false) };
        closed.batch.staging = closed.batch.lap("addBatch", sealed_at);
        closed.batch.ranges.iter().try_for_each(|(name, range)| self.sources[name].committed(range))?;
        closed.batch.lap("commitOffsets", Instant::now());
        self.flush_at = flush_at;
        let before = std::mem::replace(&mut self.last, commit);
        self.report(&before, closed)?;
        Ok(!self.sources.values().any(|source| source.schema_changed()))
    }
}
