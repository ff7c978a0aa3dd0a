//! One thread pushing rows through the stateless nodes, as far as the next keyed node or sink.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::{filter_record_batch, kernels::cmp, not, prep_null_mask_filter},
};
use wasmill_connectors::{Malformed, SinkWriter, SplitOutput};
use wasmill_expr::Expr;
use wasmill_model::{DeadLetter, Error, Reason, Result, query::WatermarkSpec, time};
use wasmill_operators::{Blueprint, Lookup, Output, Routed, batch, event_times, unnest};
use wasmill_sandbox::Runner;
use wasmill_sql::{Node, NodeId, Op};

use super::{EventTimes, Graph, Host, Instants, LaneTime, Reader, Tally, Target, staged::Writers};

/// What every task of a step shares.
pub(super) struct Scene<'a> {
    pub graph: &'a Graph,
    pub host: &'a Host,
    pub targets: &'a [Target],
    pub lookups: &'a [Option<Lookup>],
    pub instants: Instants,
    pub watermarks: &'a [crate::checkpoint::BatchWatermarks],
    pub passed_over: &'a [bool],
    pub is_echo: bool,
    /// Bytes of rows that wait for a later node.
    pub held: &'a AtomicU64,
    pub failed: AtomicBool,
}

/// What a worker keeps from one task to the next.
pub(super) struct Local {
    pub partition: usize,
    pub scalars: Vec<Option<Runner>>,
    /// By node, and after the nodes by target.
    pub runners: Vec<Option<Runner>>,
    pub writers: Vec<Option<Writer>>,
    pub tally: Tally,
}

pub(super) enum Writer {
    Sink(Box<dyn SinkWriter>),
    /// False if the function's `open` declined the partition.
    Function(bool),
}

/// Rows that a task cannot take any further by itself.
pub(crate) enum Parcel {
    Keyed {
        node: NodeId,
        input: usize,
        rows: Box<Routed>,
    },
    /// For a join with static rows, which needs them all first.
    Whole {
        node: NodeId,
        input: usize,
        rows: RecordBatch,
    },
    Ordered {
        target: usize,
        rows: RecordBatch,
    },
}

pub(super) struct Task<'a> {
    pub scene: &'a Scene<'a>,
    pub local: &'a mut Local,
    pub parcels: Vec<Parcel>,
    pub letters: Vec<DeadLetter>,
    /// The node that is being charged for time, and since when.
    clock: (NodeId, Instant),
    /// The source and the lane that the rows in hand are from.
    lane: Option<(NodeId, Arc<str>)>,
}

impl<'a> Task<'a> {
    /// Runs `work` on behalf of a node, and returns the parcels that it left.
    pub fn run(
        scene: &'a Scene<'a>,
        local: &'a mut Local,
        node: NodeId,
        work: impl FnOnce(&mut At) -> Result<()>,
    ) -> Result<Vec<Parcel>> {
        let mut task = Self {
            scene,
            local,
            parcels: Vec::new(),
            letters: Vec::new(),
            clock: (node, Instant::now()),
            lane: None,
        };
        let done = work(&mut At { task: &mut task, node }).and_then(|()| task.send_letters());
        task.charge(node);
        done.map(|()| task.parcels).inspect_err(|_| scene.failed.store(true, Relaxed))
    }

    /// Stops the clock of the node in hand, starts that of `next`, and returns the former.
    fn charge(&mut self, next: NodeId) -> NodeId {
        let now = Instant::now();
        let (node, since) = std::mem::replace(&mut self.clock, (next, now));
        self.local.tally.nodes[node].time += now - since;
        node
    }

    pub fn check(&self) -> Result<()> {
        if self.scene.failed.load(Relaxed) { Err(Error::stopped()) } else { self.scene.host.signal.check() }
    }

    pub fn step(&self, node: NodeId) -> &'a str {
        &self.scene.graph.plan.nodes[node].step
    }

    /// Hands a node's output to each of its readers.
    pub fn emit(&mut self, node: NodeId, rows: RecordBatch) -> Result<()> {
        self.check()?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.local.tally.nodes[node].rows += rows.num_rows() as u64;
        for reader in &self.scene.graph.readers[node] {
            match *reader {
                Reader::Sink(target) => self.deliver(target, rows.clone())?,
                Reader::Node(next, _) if self.scene.passed_over[next] => {}
                Reader::Node(next, input) => {
                    let caller = self.charge(next);
                    self.accept(next, input, rows.clone())?;
                    self.charge(caller);
                }
            }
        }
        Ok(())
    }

    fn accept(&mut self, id: NodeId, input: usize, rows: RecordBatch) -> Result<()> {
        let graph = self.scene.graph;
        let node = &graph.plan.nodes[id];
        if let Some(blueprint) = &graph.blueprints[id] {
            return self.route(id, input, blueprint, rows);
        }
        match &node.op {
            Op::Project(columns) => self.project(id, columns, rows),
            Op::Filter(condition) => self.filter(id, condition, &rows),
            Op::Unnest { .. } if self.route_panes(id, &rows)? => Ok(()),
            Op::Unnest { outer, position } => {
                unnest(&rows, (*outer, *position), &node.schema, &mut |rows| self.emit(id, rows))
            }
            Op::Union => self.emit(id, batch(&node.schema, rows.columns().to_vec(), rows.num_rows())?),
            Op::Watermark { column, spec } => self.note_times(id, *column, spec, rows),
            Op::Map { call, keep } => self.map(id, call, keep, rows),
            Op::Lookup(_) => match &self.scene.lookups[id] {
                Some(lookup) if input == 0 => lookup.probe(&rows, &mut At { task: self, node: id }),
                _ => self.hold(id, Parcel::Whole { node: id, input, rows }),
            },
            _ => Err(Error::bug(format!("node {id} takes no input"))),
        }
    }

    fn project(&mut self, node: NodeId, columns: &[Expr], rows: RecordBatch) -> Result<()> {
        let (_, columns, count) = self.evaluate(node, columns, rows)?;
        self.emit(node, batch(&self.scene.graph.plan.nodes[node].schema, columns, count)?)
    }

    fn filter(&mut self, node: NodeId, condition: &Expr, rows: &RecordBatch) -> Result<()> {
        let Scene { graph, passed_over, .. } = self.scene;
        let passed = self.test(node, condition, rows)?;
        let Some(next) = graph.narrowings[node].as_ref().filter(|next| !passed_over[next.project]) else {
            return self.emit(node, filter_record_batch(rows, &passed)?);
        };
        let rows = filter_record_batch(&rows.project(&next.kept)?, &passed)?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.local.tally.nodes[node].rows += rows.num_rows() as u64;
        // The caller stops the clock.
        self.charge(next.project);
        self.project(next.project, &next.columns, rows)
    }

    fn hold(&mut self, node: NodeId, parcel: Parcel) -> Result<()> {
        let bytes = parcel.bytes();
        self.parcels.push(parcel);
        self.within_memory(node, self.scene.held.fetch_add(bytes, Relaxed) + bytes)
    }

    pub fn within_memory(&self, node: NodeId, bytes: u64) -> Result<()> {
        let limit = self.scene.host.runtime.query_memory;
        if bytes <= limit {
            return Ok(());
        }
        Err(Error::data(format!(
            "`{}` needs more than the {} MiB that a query may hold at once; read less in each batch \
             (`maxBytesPerTrigger`), use smaller tables, or raise `--query-memory`",
            self.step(node),
            limit >> 20
        )))
    }

    fn route(
        &mut self,
        node: NodeId,
        input: usize,
        blueprint: &Blueprint,
        mut rows: RecordBatch,
    ) -> Result<()> {
        let routing = &blueprint.inputs[input];
        let watermark = self.scene.graph.watermark_at(node, self.scene.watermarks[node].late);
        if let Some((column, watermark)) = routing.late.zip(watermark) {
            let late = compare(&rows, column, watermark, cmp::lt_eq)?;
            self.local.tally.nodes[node].late_rows += late.true_count() as u64;
            let error = || format!("its time is not after the watermark, {}", time::iso(watermark));
            rows = self.reject(node, Reason::Late, error, rows, &late)?;
        }
        let combined =
            blueprint.combiner.as_ref().map(|combiner| combiner.combine(&rows)).transpose()?.flatten();
        let (input, rows) = combined.map_or((input, rows), |(combined, _)| (1, combined));
        self.exchange(node, input, blueprint, rows)
    }

    fn exchange(
        &mut self,
        node: NodeId,
        input: usize,
        blueprint: &Blueprint,
        rows: RecordBatch,
    ) -> Result<()> {
        let rows = Routed::new(rows, &blueprint.inputs[input].keys)?.into();
        self.hold(node, Parcel::Keyed { node, input, rows })
    }

    /// Says whether the rows have gone to their aggregation without being unnested.
    fn route_panes(&mut self, unnest: NodeId, rows: &RecordBatch) -> Result<bool> {
        let Scene { graph, instants, watermarks, passed_over, .. } = self.scene;
        let Some(panes) = graph.panes[unnest].as_ref().filter(|panes| !passed_over[panes.aggregate]) else {
            return Ok(false);
        };
        let node = panes.aggregate;
        let Some(blueprint @ Blueprint { combiner: Some(combiner), .. }) = &graph.blueprints[node] else {
            return Ok(false);
        };
        let late = blueprint.inputs[0].late.and(graph.watermark_at(node, watermarks[node].late));
        let Some((combined, count)) = panes.combine(rows, combiner, (instants.time, late))? else {
            return Ok(false);
        };
        panes.skipped.iter().for_each(|skipped| self.local.tally.nodes[*skipped].rows += count as u64);
        self.exchange(node, 1, blueprint, combined).map(|()| true)
    }

    fn note_times(
        &mut self,
        node: NodeId,
        column: usize,
        spec: &WatermarkSpec,
        mut rows: RecordBatch,
    ) -> Result<()> {
        if let Some(ahead) = spec.max_ahead {
            let latest = self.scene.instants.time.saturating_add(ahead.micros());
            let future = compare(&rows, column, latest, cmp::gt)?;
            let error = || {
                format!("its `{}` is after {}, further ahead than `maxAhead`", spec.column, time::iso(latest))
            };
            if future.true_count() > 0 {
                self.local.tally.future_rows += future.true_count() as u64;
                self.scene
                    .host
                    .log
                    .warn_once(self.step(node), "future", || format!("a row was rejected: {}", error()));
            }
            rows = self.reject(node, Reason::Future, error, rows, &future)?;
        }
        let times = EventTimes::of(&event_times(rows.column(column))?);
        if let Some(((source, lane), EventTimes { max: time, .. })) = self.lane.as_ref().zip(times) {
            self.local.tally.lane_times.push(LaneTime { node, source: *source, lane: lane.clone(), time });
        }
        let seen = &mut self.local.tally.nodes[node].event_times;
        *seen = seen.iter().copied().chain(times).reduce(EventTimes::merge);
        self.emit(node, rows)
    }

    /// Removes the chosen rows, which become dead letters if the query has those.
    fn reject(
        &mut self,
        node: NodeId,
        reason: Reason,
        error: impl Fn() -> String,
        rows: RecordBatch,
        chosen: &BooleanArray,
    ) -> Result<RecordBatch> {
        if chosen.true_count() == 0 {
            return Ok(rows);
        }
        if self.scene.host.dead_letters.is_some() {
            let (step, error) = (self.step(node), error());
            let shown = match &self.scene.graph.plan.nodes[node] {
                Node { op: Op::Aggregate(aggregation), schema, .. } => {
                    rows.project(&aggregation.own_columns(rows.schema_ref(), schema))?
                }
                _ => rows.clone(),
            };
            chosen
                .values()
                .set_indices()
                .try_for_each(|row| self.letter(step, reason, &error, Some((&shown, row))))?;
        }
        Ok(filter_record_batch(&rows, &not(chosen)?)?)
    }

    /// A function's failure without a sink for dead letters fails the query.
    pub fn letter(
        &mut self,
        step: &str,
        reason: Reason,
        error: &str,
        row: Option<(&RecordBatch, usize)>,
    ) -> Result<()> {
        if self.scene.host.dead_letters.is_none() {
            return Err(Error::guest(error).context(step));
        }
        let row = row.map(|(rows, row)| wasmill_text::json::row_text(rows, row, self.scene.graph.zone));
        let error = self.scene.host.log.secrets.hide(error);
        self.post(DeadLetter { step: step.into(), reason, error, row, raw: None, origin: None })
    }

    fn post(&mut self, letter: DeadLetter) -> Result<()> {
        let is_large =
            letter.raw.as_ref().map_or(0, Vec::len) + letter.row.as_ref().map_or(0, String::len) > 1 << 16;
        self.letters.push(letter);
        if is_large || self.letters.len() >= 1024 { self.send_letters() } else { Ok(()) }
    }

    fn send_letters(&mut self) -> Result<()> {
        let Some(target) = self.scene.host.dead_letters.filter(|_| !self.letters.is_empty()) else {
            return Ok(());
        };
        let Instants { batch_id, time, .. } = self.scene.instants;
        let letters = DeadLetter::to_batch(&std::mem::take(&mut self.letters), time, batch_id)?;
        if self.scene.is_echo { Ok(()) } else { self.deliver(target, letters) }
    }

    fn deliver(&mut self, target: usize, rows: RecordBatch) -> Result<()> {
        self.local.tally.sinks[target].add(&rows);
        match &self.scene.targets[target] {
            Target::Sink { ordered: true, .. } => self.hold(self.clock.0, Parcel::Ordered { target, rows }),
            Target::Sink { .. } => self.local.write(self.scene.targets, self.scene.instants, target, rows),
            Target::Function(sink) => self.for_each(target, sink, rows),
        }
    }
}

type Comparison =
    fn(&dyn arrow::array::Datum, &dyn arrow::array::Datum) -> Result<BooleanArray, arrow::error::ArrowError>;

/// Compares an event-time column with an instant. A row without a time gives false.
fn compare(
    rows: &RecordBatch,
    column: usize,
    instant: time::Micros,
    comparison: Comparison,
) -> Result<BooleanArray> {
    let result = comparison(
        &event_times(rows.column(column))?,
        &arrow::array::TimestampMicrosecondArray::new_scalar(instant),
    )?;
    Ok(if arrow::array::Array::nulls(&result).is_some() { prep_null_mask_filter(&result) } else { result })
}

impl Parcel {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Keyed { rows, .. } => rows.bytes(),
            Self::Whole { rows, .. } | Self::Ordered { rows, .. } => wasmill_operators::bytes_of(rows),
        }
    }
}

impl Local {
    pub fn write(
        &mut self,
        targets: &[Target],
        instants: Instants,
        target: usize,
        rows: RecordBatch,
    ) -> Result<()> {
        if let (None, Target::Sink { sink, .. }) = (&self.writers[target], &targets[target]) {
            self.writers[target] = Some(Writer::Sink(sink.lock().writer(instants.batch(), self.partition)?));
        }
        match &mut self.writers[target] {
            Some(Writer::Sink(writer)) => writer.write(rows),
            _ => Err(Error::bug("rows for a sink without a writer")),
        }
    }

    pub fn end_step(&mut self) -> Result<()> {
        self.writers.iter_mut().try_for_each(|writer| {
            if let Some(Writer::Sink(writer)) = writer { writer.end_step() } else { Ok(()) }
        })
    }

    /// Ends the batch for the functions that this worker wrote to, and hands over its other writers.
    pub fn close_writers(&mut self, instants: Instants, error: Option<&str>) -> Result<Writers> {
        let first_target = self.runners.len() - self.writers.len();
        let mut open = Writers::new();
        for (target, writer) in self.writers.iter_mut().enumerate() {
            match (writer.take(), &mut self.runners[first_target + target]) {
                (Some(Writer::Sink(writer)), _) => open.push((target, writer)),
                (Some(Writer::Function(_)), Some(runner)) => {
                    runner.close_partition(instants.moment(None), error)?
                }
                _ => {}
            }
        }
        Ok(open)
    }
}

/// A task, as seen by the node that it is working for.
pub(super) struct At<'t, 'a> {
    pub task: &'t mut Task<'a>,
    pub node: NodeId,
}

impl Output for At<'_, '_> {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.task.emit(self.node, rows)
    }

    fn test(&mut self, condition: &Expr, rows: &RecordBatch) -> Result<BooleanArray> {
        self.task.test(self.node, condition, rows)
    }

    fn failed(&mut self, rows: &RecordBatch, error: &str) -> Result<()> {
        let step = self.task.step(self.node);
        match rows.num_rows() {
            0 => self.task.letter(step, Reason::Function, error, None),
            count => (0..count)
                .try_for_each(|row| self.task.letter(step, Reason::Function, error, Some((rows, row)))),
        }
    }
}

impl SplitOutput for At<'_, '_> {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.task.emit(self.node, rows)
    }

    fn lane_rows(&mut self, lane: &Arc<str>, rows: RecordBatch) -> Result<()> {
        self.task.lane = Some((self.node, lane.clone()));
        let emitted = self.task.emit(self.node, rows);
        self.task.lane = None;
        emitted
    }

    fn malformed(&mut self, record: Malformed) -> Result<()> {
        let (task, Malformed { cause, error, raw, origin }) = (&mut *self.task, record);
        let (step, host) = (task.step(self.node), task.scene.host);
        task.local.tally.nodes[self.node].malformed_rows += 1;
        host.log.warn_once(step, &cause, || format!("{origin}: {error}"));
        // A static table is read again at every start, which would repeat its letters.
        if host.dead_letters.is_none() || !task.scene.graph.plan.nodes[self.node].streaming {
            return Ok(());
        }
        let origin = Some(host.log.secrets.hide(&origin));
        task.post(DeadLetter {
            step: step.into(),
            reason: Reason::Malformed,
            error,
            row: None,
            raw: Some(raw),
            origin,
        })
    }
}
