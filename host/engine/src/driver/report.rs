//! Tells the observer of a committed batch, in Spark's progress format.

use std::time::Duration;

use arrow::{array::UInt32Array, compute::concat_batches};
use indexmap::IndexMap;
use wasmill_model::{
    Result,
    progress::{NodeProgress, Progress, SinkProgress, SourceProgress, StateOperatorProgress},
    time::{Micros, iso},
};

use super::{Driver, batch::ClosedBatch};
use crate::{
    checkpoint::Commit,
    dataflow::{EventTimes, Tally},
};

fn millis(length: Duration) -> u64 {
    (length.as_micros() as u64 + 500) / 1000
}

impl Driver {
    pub(super) fn report(&mut self, before: &Commit, closed: ClosedBatch) -> Result<()> {
        let ClosedBatch { batch, tally, usage } = closed;
        self.idle_at = None;
        let (graph, secrets) = (self.graph.clone(), self.setting.secrets.clone());
        let took = batch.began.elapsed();
        let since_previous = self.previous.replace(batch.began).map(|previous| batch.began - previous);
        // A real-time batch's rows arrived while it ran, and a micro-batch's before it began.
        let latency_ms = batch.latencies.summary();
        let gap = if latency_ms.is_some() { Some(took) } else { since_previous };
        let rate = |rows: u64, time: Option<Duration>| {
            time.filter(|time| !time.is_zero()).map_or(0.0, |time| rows as f64 / time.as_secs_f64())
        };
        let phases = batch.phases.into_iter().chain([("triggerExecution", took)]);

        let sources = self.sources.iter().map(|(name, source)| {
            let counts = graph.source_node(name).map(|node| tally.nodes[node].clone()).unwrap_or_default();
            let offset = |commit: &Commit| {
                commit.sources.get(name).map(|state| state.offset.clone()).unwrap_or_default()
            };
            SourceProgress {
                description: secrets.hide(&source.description()),
                start_offset: offset(before),
                end_offset: offset(&self.last),
                latest_offset: source.latest_offset(),
                num_input_rows: counts.rows,
                input_rows_per_second: rate(counts.rows, gap),
                processed_rows_per_second: rate(counts.rows, Some(took)),
                name: name.clone(),
                num_malformed_rows: counts.malformed_rows,
                backlog: source.backlog(),
            }
        });
        let sources: Vec<_> = sources.collect();
        let targets = self.last.sinks.keys().zip(self.targets.iter()).zip(&tally.sinks);
        let mut sinks = Vec::new();
        for ((name, target), counts) in targets {
            sinks.push(SinkProgress {
                description: secrets.hide(&target.description()),
                num_output_rows: counts.rows,
                name: name.clone(),
            });
            if let Some(first) = counts.tail.first() {
                // A copy, so that whoever keeps the tail does not keep the batches that it was cut from.
                let tail = concat_batches(first.schema_ref(), &counts.tail)?;
                let tail = wasmill_operators::take(
                    &tail,
                    &UInt32Array::from_iter_values(0..tail.num_rows() as u32),
                )?;
                self.observer.output(name, self.last.batch_id, &tail);
            }
        }
        let num_dead_letters =
            self.host.dead_letters.and_then(|_| sinks.pop()).map_or(0, |letters| letters.num_output_rows);
        let rows = sources.iter().map(|source| source.num_input_rows).sum();
        let nodes = tally.nodes.iter().enumerate();
        let progress = Progress {
            id: self.lease.query_id.clone(),
            run_id: self.lease.run_id.clone(),
            name: self.setting.spec.name.clone().unwrap_or_default(),
            timestamp: iso(batch.timestamp),
            batch_id: self.last.batch_id,
            batch_duration: millis(took),
            num_input_rows: rows,
            input_rows_per_second: rate(rows, gap),
            processed_rows_per_second: rate(rows, Some(took)),
            duration_ms: phases.map(|(phase, time)| (phase.into(), millis(time))).collect(),
            event_time: self.event_time(&tally),
            state_operators: self.state_operators(&tally, usage, batch.staging),
            sources,
            sink: sinks[0].clone(),
            sinks,
            nodes: nodes
                .map(|(id, node)| NodeProgress {
                    id,
                    num_output_rows: node.rows,
                    time_ms: node.time.as_micros() as f64 / 1000.0,
                })
                .collect(),
            num_dead_letters,
            num_future_rows: tally.future_rows,
            latency_ms,
        };
        self.observer.progress(&progress);
        Ok(())
    }

    fn event_time(&self, tally: &Tally) -> IndexMap<String, String> {
        let seen = tally.nodes.iter().filter_map(|node| node.event_times).reduce(EventTimes::merge);
        let seen = seen.into_iter().flat_map(|times| {
            [("avg", (times.sum / i128::from(times.count)) as Micros), ("max", times.max), ("min", times.min)]
        });
        let watermark = (!self.watermarks.is_empty()).then_some(("watermark", self.last.watermark));
        seen.chain(watermark).map(|(name, time)| (name.into(), iso(time))).collect()
    }

    fn state_operators(
        &self,
        tally: &Tally,
        usages: Vec<wasmill_state::Usage>,
        staging: Duration,
    ) -> Vec<StateOperatorProgress> {
        let shards = self.executor.parallelism() as u64;
        let operators = self.graph.stateful().zip(usages).map(|((node, name, blueprint), usage)| {
            let counts = &tally.nodes[node];
            StateOperatorProgress {
                operator_name: blueprint.name.into(),
                num_rows_total: usage.rows,
                num_rows_updated: usage.updates,
                all_updates_time_ms: millis(counts.time.saturating_sub(counts.finish_time)),
                num_rows_removed: usage.removals,
                all_removals_time_ms: millis(counts.finish_time),
                commit_time_ms: millis(staging),
                memory_used_bytes: usage.memory_bytes,
                num_rows_dropped_by_watermark: counts.late_rows,
                num_shuffle_partitions: shards,
                num_state_store_instances: shards,
                custom_metrics: [("numRowsOnDisk".into(), usage.spilled_rows)].into(),
                id: name.into(),
            }
        });
        // Spark lists the operator nearest the sink first.
        operators.collect::<Vec<_>>().into_iter().rev().collect()
    }
}
