//! Runs one step of a plan: it reads a range of input, and changes state in memory.
//!
//! Nothing is planned for a step, so its fixed cost is microseconds. Workers push each split's rows
//! through the stateless nodes. Rows for a keyed node wait as parcels until every worker is done,
//! and then each shard takes its own, in the order of the input. A large step is cut into waves of
//! splits, so that the parcels stay small.
//!
//! On a cluster each process has a dataflow for some of the partitions, and the parcels cross the
//! network between those same phases.

mod calls;
mod graph;
mod host;
mod staged;
mod statics;
mod tally;
mod task;
mod threads;
mod waves;
mod worker;

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow::array::RecordBatch;
use graph::Reader;
pub(crate) use graph::{Domain, Graph};
use host::Opener;
pub(crate) use host::{FunctionSink, Host, Log, SharedSink, Target};
use serde::{Deserialize, Serialize};
pub(crate) use staged::{Frozen, Staged};
pub(crate) use statics::Reading;
pub(crate) use tally::{EventTimes, LaneTime, Tally};
pub(crate) use task::Parcel;
use task::{Scene, Task};
pub(crate) use threads::catching;
use wasmill_connectors::Scan;
use wasmill_model::{Result, time::Micros};
use wasmill_operators::{Lookup, Routed};
use wasmill_sandbox::Moment;
use wasmill_sql::{Input, NodeId};
use wasmill_state::{Destination, Manifest, NEVER, Shard, ShardReport, Spill, Usage, groups_of};
pub(crate) use waves::{Piece, Splits, waves};
use worker::Worker;

use crate::checkpoint::{BatchWatermarks, Checkpoint, STATE};

/// Below these, starting threads costs more than it saves.
const PARALLEL_ROWS: usize = 2048;
const PARALLEL_STATE_ROWS: u64 = 50_000;

/// The times that are fixed for a step.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Instants {
    pub batch_id: u64,
    pub time: Micros,
}

impl Instants {
    pub fn batch(self) -> wasmill_connectors::Batch {
        wasmill_connectors::Batch { id: self.batch_id, time: self.time }
    }

    fn moment(self, watermark: Option<Micros>) -> Moment {
        Moment { batch_id: self.batch_id, batch_time: self.time, watermark }
    }
}

/// All that is fixed for a step, but for its input.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Step {
    pub instants: Instants,
    /// For each node, those of its domain.
    pub watermarks: Vec<BatchWatermarks>,
    /// For each of [`Graph::tables`].
    pub tables: Vec<Reading>,
}

impl Step {
    /// With no watermark, and the tables as they are.
    pub fn new(graph: &Graph, instants: Instants) -> Self {
        Self {
            instants,
            watermarks: vec![BatchWatermarks::default(); graph.plan.nodes.len()],
            tables: vec![Reading::default(); graph.tables.len()],
        }
    }
}

/// Those of a query's partitions that one process runs.
#[derive(Clone)]
pub(crate) struct Partitions {
    pub own: Range<usize>,
    pub total: usize,
}

impl Partitions {
    pub fn all(total: usize) -> Self {
        Self { own: 0..total, total }
    }

    pub fn key_groups(&self) -> Range<usize> {
        groups_of(self.own.start, self.total).start..groups_of(self.own.end - 1, self.total).end
    }
}

/// The parcels that each split or partition left, with its place in the order of the rows.
pub(crate) type Yield = Vec<(usize, Vec<Parcel>)>;

pub(crate) fn scan_of(input: &Input) -> Scan {
    Scan { columns: input.columns.clone(), filters: input.filters.clone(), ..Scan::default() }
}

#[derive(Default)]
struct Inbox {
    keyed: [Vec<Routed>; 2],
    whole: [Vec<RecordBatch>; 2],
    /// Of everything here, and of what the node has taken and still holds.
    bytes: u64,
}

pub(crate) struct Dataflow {
    pub graph: Arc<Graph>,
    host: Host,
    targets: Arc<[Target]>,
    pub partitions: Partitions,
    workers: Vec<Worker>,
    inboxes: Vec<Inbox>,
    lookups: Vec<Option<Lookup>>,
    /// Rows for sinks with one writer, each with its target, that have not been written yet.
    pub ordered: Vec<(usize, RecordBatch)>,
    held: AtomicU64,
    step: Step,
    has_stepped: bool,
    /// While static nodes are evaluated, the nodes that want none of their rows.
    passed_over: Vec<bool>,
    /// Another process is doing the same work, and reports its dead letters.
    is_echo: bool,
    /// The keyed nodes that have had their static input, which is initial state.
    seeded: Vec<bool>,
    /// For each node, the rows in its state after the last step.
    state_rows: Vec<u64>,
    tally: Tally,
}

impl Dataflow {
    pub fn new(
        graph: Arc<Graph>,
        host: Host,
        targets: Arc<[Target]>,
        partitions: Partitions,
        manifest: &Manifest,
    ) -> Result<Self> {
        let (spill, layouts) = (Spill::new(host.runtime.state_budget.clone()), graph.layouts());
        let worker = |(index, partition)| {
            let shard = Shard::new(groups_of(partition, partitions.total), &layouts, manifest, spill.clone());
            let opener = Opener { graph: &graph, host: &host, partition };
            Worker::new(opener, shard, groups_of(index, partitions.own.len()), targets.len())
        };
        let nodes = graph.plan.nodes.len();
        Ok(Self {
            workers: partitions.own.clone().enumerate().map(worker).collect::<Result<_>>()?,
            inboxes: (0..nodes).map(|_| Inbox::default()).collect(),
            lookups: (0..nodes).map(|_| None).collect(),
            ordered: Vec::new(),
            held: AtomicU64::new(0),
            step: Step::default(),
            has_stepped: false,
            passed_over: vec![false; nodes],
            is_echo: false,
            seeded: vec![false; nodes],
            state_rows: vec![u64::MAX; nodes],
            tally: Tally::new(nodes, targets.len()),
            graph,
            host,
            targets,
            partitions,
        })
    }

    /// `has_run` says whether an operator has been through a committed batch.
    pub fn restore(
        &mut self,
        checkpoint: &Checkpoint,
        stored: &Manifest,
        has_run: impl Fn(&str) -> bool,
    ) -> Result<()> {
        self.graph.stateful().for_each(|(node, name, _)| self.seeded[node] = has_run(name));
        let (layouts, has_files) = (self.graph.layouts(), stored.file_names().next().is_some());
        let folder = checkpoint.root.join(STATE);
        threads::each(&mut self.workers, has_files, |worker| {
            worker.shard.restore(&*checkpoint.store, &folder, stored, &layouts)
        })
        .map(drop)
    }

    /// With `overflow`, state that outgrows memory in mid-step is logged there so that it can spill.
    pub fn run_step(&mut self, step: Step, splits: Splits, overflow: Option<Destination>) -> Result<()> {
        let stepped = self.begin(step).and_then(|()| self.run_waves(splits, overflow));
        stepped.inspect_err(|error| self.abandon(&error.message))
    }

    fn run_waves(&mut self, splits: Splits, overflow: Option<Destination>) -> Result<()> {
        let graph = self.graph.clone();
        for wave in waves(splits, self.workers.len()) {
            self.read(wave.shares)?.into_iter().for_each(|(_, parcels)| self.sort(parcels));
            self.write_ordered()?;
            for node in graph.keyed(true) {
                self.run_and_sort(node, wave.is_last)?;
                self.write_ordered()?;
            }
            overflow.filter(|_| !wave.is_last).map_or(Ok(()), |to| self.relieve(to))?;
        }
        Ok(())
    }

    /// Starts a step. Every process evaluates the static nodes whole, so their rows never travel.
    pub fn begin(&mut self, step: Step) -> Result<()> {
        let before = std::mem::replace(&mut self.step, step).tables;
        let has_stepped = std::mem::replace(&mut self.has_stepped, true);
        self.is_echo = self.partitions.own.start > 0;
        self.run_statics(has_stepped.then_some(&before))?;
        if std::mem::take(&mut self.is_echo) {
            self.tally().take();
        }
        Ok(())
    }

    /// Tells the functions that rows were being written to that the batch has failed.
    pub fn abandon(&mut self, error: &str) {
        for worker in &mut self.workers {
            // The batch's own error is the one to report.
            drop(worker.local.close_writers(self.step.instants, Some(error)));
        }
    }

    /// Reads each partition's share of a wave.
    pub fn read(&mut self, shares: Vec<Vec<Piece>>) -> Result<Yield> {
        let (scene, workers) = self.scene();
        let busy = workers.iter_mut().zip(shares).filter(|(_, share)| !share.is_empty());
        let read = threads::each(busy, true, |(worker, share)| {
            let read = |Piece { order, node, split }| {
                Ok((order, Task::run(&scene, &mut worker.local, node, |at| split.read(at))?))
            };
            share.into_iter().map(read).collect::<Result<Yield>>()
        })?;
        let mut read: Yield = read.into_iter().flatten().collect();
        read.sort_by_key(|(order, _)| *order);
        Ok(read)
    }

    /// Gives a keyed node what waits for it, and then perhaps finishes it.
    pub fn run_keyed(&mut self, node: NodeId, finish: bool) -> Result<Yield> {
        let inputs = std::mem::take(&mut self.inboxes[node].keyed);
        let rows: usize = inputs.iter().flatten().map(|part| part.count(0..wasmill_state::KEY_GROUPS)).sum();
        if rows == 0 && !finish {
            return Ok(Yield::new());
        }
        let holds_input = self.graph.blueprints[node].as_ref().is_some_and(|blueprint| blueprint.holds_input);
        let may_be_long =
            finish && (self.state_rows[node] >= PARALLEL_STATE_ROWS || self.inboxes[node].bytes > 1 << 20);
        let (scene, workers) = self.scene();
        let parcels = threads::each(workers, rows >= PARALLEL_ROWS || may_be_long, |worker| {
            Ok((worker.local.partition, worker.run_keyed(&scene, node, &inputs, finish)?))
        })?;
        self.seeded[node] |= finish && self.graph.plan.nodes[node].streaming;
        if finish || !holds_input {
            self.release(node);
        }
        Ok(parcels)
    }

    fn run_and_sort(&mut self, node: NodeId, finish: bool) -> Result<()> {
        self.run_keyed(node, finish)?.into_iter().for_each(|(_, parcels)| self.sort(parcels));
        Ok(())
    }

    /// Between waves: if state has outgrown memory, logs it so that it can spill.
    pub fn relieve(&mut self, to: Destination) -> Result<()> {
        threads::each(&mut self.workers, true, |worker| worker.shard.relieve(to)).map(drop)
    }

    fn release(&mut self, node: NodeId) {
        self.held.fetch_sub(std::mem::take(&mut self.inboxes[node].bytes), Relaxed);
    }

    fn scene(&mut self) -> (Scene<'_>, &mut [Worker]) {
        let Self { graph, host, targets, lookups, held, step, passed_over, is_echo, workers, .. } = self;
        let scene = Scene {
            graph,
            host,
            targets,
            lookups,
            instants: step.instants,
            watermarks: &step.watermarks,
            passed_over,
            is_echo: *is_echo,
            held,
            failed: false.into(),
        };
        (scene, workers)
    }

    /// Counts a parcel from another process among the rows that this one holds.
    pub fn receive(&mut self, parcel: &Parcel) {
        self.held.fetch_add(parcel.bytes(), Relaxed);
    }

    /// Takes parcels to where they are going.
    pub fn sort(&mut self, parcels: impl IntoIterator<Item = Parcel>) {
        for parcel in parcels {
            let bytes = parcel.bytes();
            match parcel {
                Parcel::Keyed { node, input, rows } => {
                    self.inboxes[node].bytes += bytes;
                    self.inboxes[node].keyed[input].push(*rows);
                }
                Parcel::Whole { node, input, rows } => {
                    self.inboxes[node].bytes += bytes;
                    self.inboxes[node].whole[input].push(rows);
                }
                Parcel::Ordered { target, rows } => {
                    self.held.fetch_sub(bytes, Relaxed);
                    self.ordered.push((target, rows));
                }
            }
        }
    }

    fn write_ordered(&mut self) -> Result<()> {
        let (local, instants) = (&mut self.workers[0].local, self.step.instants);
        self.ordered
            .drain(..)
            .try_for_each(|(target, rows)| local.write(&self.targets, instants, target, rows))
    }

    /// What has happened since it was last taken.
    pub fn tally(&mut self) -> &mut Tally {
        self.workers.iter_mut().for_each(|worker| self.tally.absorb(&mut worker.local.tally));
        &mut self.tally
    }

    /// Tells the sinks' writers that a step has ended and the batch has not.
    pub fn end_step(&mut self) -> Result<()> {
        self.workers.iter_mut().try_for_each(|worker| worker.local.end_step())
    }

    /// Ends a batch: takes the sinks' writers, and logs the state's changes or with no destination forgets them.
    pub fn freeze(&mut self, state: Option<(Destination, &Manifest)>) -> Result<Frozen> {
        let instants = self.step.instants;
        let changed = self
            .workers
            .iter_mut()
            .map(|worker| worker.shard.has_changes())
            .filter(|changed| *changed)
            .count();
        let parts = threads::each(&mut self.workers, changed > 1, |worker| {
            let writers = worker.local.close_writers(instants, None)?;
            let report = match state {
                Some((to, stored)) => worker.shard.commit(to, stored)?,
                None => worker.shard.forget_changes().map(|()| ShardReport::default())?,
            };
            Ok((writers, report))
        })?;
        let (writers, state): (Vec<_>, _) = parts.into_iter().unzip();
        Ok(Frozen {
            writers: writers.into_iter().filter(|writers| !writers.is_empty()).collect(),
            staged: Staged { state, ..Staged::new(self.targets.len()) },
        })
    }

    /// For each of [`Graph::stateful`]. Updates and removals are those since the last call.
    pub fn take_usage(&mut self) -> Vec<Usage> {
        let mut usages = Vec::new();
        self.state_rows.fill(0);
        for (position, (node, ..)) in self.graph.stateful().enumerate() {
            let mut usage = Usage::default();
            self.workers
                .iter_mut()
                .for_each(|worker| worker.shard.operators[position].take_usage(&mut usage));
            self.state_rows[node] = usage.rows;
            usages.push(usage);
        }
        usages
    }

    /// The processing time at which an operator next has work without input.
    pub fn next_wake(&mut self) -> Option<Micros> {
        self.workers.iter_mut().filter_map(Worker::next_wake).min()
    }

    /// No watermark below this would remove anything from the state.
    pub fn earliest_expiry(&mut self) -> Micros {
        self.workers.iter_mut().map(|worker| worker.shard.earliest_expiry()).min().unwrap_or(NEVER)
    }
}
