//! One batch: log its offsets, step, stage, commit, publish.

use std::time::Instant;

use wasmill_connectors::Durable;
use wasmill_model::{Error, Result};
use wasmill_sql::Op;
use wasmill_state::Destination;

use super::{Driver, report::Stopwatch};
use crate::{
    checkpoint::{Commit, Logged, OperatorIdentity, Planned, Retention, STATE, SinkState, SourceState},
    dataflow::{Instants, Splits, Staged, Tally, Target, scan_of},
    query::all_sinks,
};

const DEFAULT_BATCHES_TO_RETAIN: u64 = 100;

impl Driver {
    /// Returns false if the query must be planned again.
    pub(super) fn run_batch(
        &mut self,
        planned: Planned,
        is_logged: bool,
        flush: bool,
        began: Instant,
    ) -> Result<bool> {
        let mut watch = Stopwatch::new(began, self.now());
        watch.lap("latestOffset");
        self.observer.batch_began(planned.batch_id);
        if !is_logged && matches!(self.lease.plan(&planned)?, Logged::Overtaken) {
            return Ok(false);
        }
        watch.lap("walCommit");
        let splits = self.splits(&planned)?;
        watch.lap("getBatch");
        watch.lap("queryPlanning");

        let checkpoint = &self.lease.checkpoint;
        let folder = checkpoint.root.join(STATE);
        let to = Destination {
            store: &*checkpoint.store,
            folder: &folder,
            batch: planned.batch_id,
            attempt: &self.lease.attempt,
        };
        let instants =
            Instants { batch_id: planned.batch_id, time: planned.time, watermarks: planned.watermarks };
        self.dataflow.step(instants, splits, Some(to))?;
        let tally = self.dataflow.take_tally();
        self.check_dead_letters(&tally)?;
        let staging = Instant::now();
        let staged = self.dataflow.stage(Some((to, &self.last.state)))?;
        watch.staging = staging.elapsed();
        self.watermarks.observe(&tally);
        let commit = self.seal(&planned, instants, staged, flush)?;
        watch.lap("addBatch");

        if matches!(self.lease.commit(&commit)?, Logged::Overtaken) {
            return Ok(false);
        }
        self.publish(&planned, &commit)?;
        watch.lap("commitOffsets");

        let before = std::mem::replace(&mut self.last, commit);
        self.next_batch += 1;
        self.watermarks.note_activity(self.now(), |source| planned.inputs.contains_key(source));
        self.report(&before, tally, watch)?;
        Ok(!self.sources.values().any(|source| source.schema_changed()))
    }

    fn splits(&mut self, planned: &Planned) -> Result<Splits> {
        let mut splits = Splits::new();
        for (id, node) in self.dataflow.graph.plan.nodes.iter().enumerate() {
            if let Op::Source(input) = &node.op
                && let Some(logged) = planned.inputs.get(&input.name)
            {
                let parts = self.sources[&input.name].splits(&logged.range, &scan_of(input))?;
                splits.extend(parts.into_iter().map(|split| (id, split)));
            }
        }
        Ok(splits)
    }

    fn check_dead_letters(&self, tally: &Tally) -> Result<()> {
        let most = self.setting.spec.dead_letters.as_ref().and_then(|letters| letters.max_ratio);
        let Some((most, letters)) = most.zip(tally.sinks.last()) else { return Ok(()) };
        let sources = self
            .dataflow
            .graph
            .plan
            .nodes
            .iter()
            .zip(&tally.nodes)
            .filter(|(node, _)| matches!(node.op, Op::Source(_)));
        let (read, malformed) =
            sources.fold((0, 0), |sum, (_, node)| (sum.0 + node.rows, sum.1 + node.malformed_rows));
        // A dropped record is not among the rows read, and a batch of timers alone has no ratio.
        let rows = read.max(malformed);
        if rows == 0 || letters.rows.min(rows) as f64 <= most * rows as f64 {
            return Ok(());
        }
        let example =
            letters.tail.last().map(|rows| wasmill_text::json::row_text(rows, 0, self.dataflow.graph.zone));
        Err(Error::data(format!(
            "batch {} made {} dead letters from {rows} rows, more than the `maxRatio` of {most}; fix the cause or raise it. One of them: {:.2000}",
            self.next_batch,
            letters.rows,
            example.unwrap_or_default()
        )))
    }

    fn seal(&mut self, planned: &Planned, instants: Instants, staged: Staged, flush: bool) -> Result<Commit> {
        let (spec, batch_id) = (&self.setting.spec, planned.batch_id);
        let identity = |blueprint: &wasmill_operators::Blueprint| OperatorIdentity {
            kind: blueprint.name.into(),
            fingerprint: blueprint.fingerprint.clone(),
        };
        let mut commit = Commit {
            batch_id,
            writer: self.lease.attempt.clone(),
            time: planned.time,
            watermark: planned.watermarks.current,
            stream_watermarks: self.watermarks.stored(),
            sources: self.last.sources.clone(),
            sinks: Default::default(),
            operators: self
                .dataflow
                .graph
                .stateful()
                .map(|(_, name, blueprint)| (name.into(), identity(blueprint)))
                .collect(),
            state: std::mem::take(&mut self.last.state),
        };
        commit.state.record(batch_id, staged.state);
        for (name, source) in &mut self.sources {
            let range = read_range(&self.dataflow.graph, planned, name);
            let earlier = || commit.sources.get(name).map(|state| state.offset.clone());
            let offset = range.map(|range| range.end.clone()).or_else(earlier).unwrap_or_default();
            let state = SourceState {
                format: spec.sources[name].format.clone(),
                offset,
                durable: source.seal(batch_id, range)?,
            };
            commit.sources.insert(name.clone(), state);
        }
        for (((name, spec), target), reports) in
            all_sinks(spec).zip(&mut self.dataflow.targets).zip(staged.sinks)
        {
            let mut state = SinkState {
                format: spec.format.clone(),
                batch_id,
                durable: Durable::default(),
                holds_rows: false,
            };
            if let Some(sink) = target.as_sink() {
                state.durable = sink.seal(instants.batch(), reports, flush)?;
                state.holds_rows = sink.flush_at().is_some();
            }
            commit.sinks.insert(name.into(), state);
        }
        Ok(commit)
    }

    fn publish(&mut self, planned: &Planned, commit: &Commit) -> Result<()> {
        for (target, state) in self.dataflow.targets.iter_mut().zip(commit.sinks.values()) {
            target.as_sink().map_or(Ok(()), |sink| sink.publish(commit.batch_id, &state.durable))?;
        }
        for (name, source) in &mut self.sources {
            read_range(&self.dataflow.graph, planned, name)
                .map_or(Ok(()), |range| source.committed(range))?;
        }
        match &mut self.retention {
            Some(retention) => retention.committed(&self.lease, commit),
            None => {
                let keep = self.setting.spec.min_batches_to_retain.unwrap_or(DEFAULT_BATCHES_TO_RETAIN);
                self.retention = Some(Retention::start(&self.lease, keep)?);
                self.dataflow.targets.iter_mut().filter_map(Target::as_sink).try_for_each(|sink| sink.sweep())
            }
        }
    }
}

/// A source's input in this batch. A changed query may no longer read what was logged for it.
fn read_range<'a>(
    graph: &crate::dataflow::Graph,
    planned: &'a Planned,
    source: &str,
) -> Option<&'a wasmill_connectors::Range> {
    graph.source_node(source).and(planned.inputs.get(source)).map(|input| &input.range)
}
