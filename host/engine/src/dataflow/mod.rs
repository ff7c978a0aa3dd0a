//! Runs one step of a plan: it reads a range of input, and changes state in memory.
//!
//! Nothing is planned for a step, so its fixed cost is microseconds. Workers push each split's rows
//! through the stateless nodes. Rows for a keyed node wait as parcels until every worker is done,
//! and then each shard takes its own, in the order of the input. A large step is cut into waves of
//! splits, so that the parcels stay small.

mod calls;
mod graph;
mod host;
mod staged;
mod tally;
mod task;
mod threads;
mod worker;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use arrow::{array::RecordBatch, compute::concat_batches};
use graph::Reader;
pub(crate) use graph::{Domain, Graph};
use host::Opener;
pub(crate) use host::{FunctionSink, Host, Log, SharedSink, Target};
pub(crate) use staged::{Frozen, Staged};
pub(crate) use tally::{EventTimes, Tally};
pub(crate) use task::LaneTime;
use task::{Parcel, Scene, Task};
pub(crate) use threads::catching;
use wasmill_connectors::{Scan, Split};
use wasmill_model::{Result, time::Micros};
use wasmill_operators::{Lookup, Routed};
use wasmill_sandbox::Moment;
use wasmill_sql::{Input, NodeId, Op};
use wasmill_state::{Destination, Manifest, NEVER, Shard, ShardReport, Spill, Usage, groups_of};
use worker::Worker;

use crate::{checkpoint::BatchWatermarks, memory::Ready};

const WAVE_BYTES_PER_WORKER: u64 = 48 << 20;
/// Below these, starting threads costs more than it saves.
const PARALLEL_ROWS: usize = 2048;
const PARALLEL_STATE_ROWS: u64 = 50_000;

/// The times that are fixed for a step.
#[derive(Clone, Copy, Default)]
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

pub(crate) type Splits = Vec<(NodeId, Box<dyn Split>)>;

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
    pub host: Host,
    pub targets: Vec<Target>,
    workers: Vec<Worker>,
    inboxes: Vec<Inbox>,
    lookups: Vec<Option<Lookup>>,
    held: AtomicU64,
    instants: Instants,
    /// For each node, those of its domain in this step.
    pub watermarks: Vec<BatchWatermarks>,
    statics_ready: bool,
    /// The keyed nodes that have had their static input, which is initial state.
    seeded: Vec<bool>,
    /// For each node, the rows in its state after the last step.
    state_rows: Vec<u64>,
}

impl Dataflow {
    pub fn new(
        graph: Arc<Graph>,
        host: Host,
        targets: Vec<Target>,
        parallelism: usize,
        manifest: &Manifest,
    ) -> Result<Self> {
        let (spill, layouts) = (Spill::new(host.runtime.state_budget.clone()), graph.layouts());
        let worker = |partition| {
            let shard = Shard::new(groups_of(partition, parallelism), &layouts, manifest, spill.clone());
            Worker::new(Opener { graph: &graph, host: &host, partition }, shard, targets.len())
        };
        let nodes = graph.plan.nodes.len();
        Ok(Self {
            workers: (0..parallelism).map(worker).collect::<Result<_>>()?,
            inboxes: (0..nodes).map(|_| Inbox::default()).collect(),
            lookups: (0..nodes).map(|_| None).collect(),
            held: AtomicU64::new(0),
            instants: Instants::default(),
            watermarks: vec![BatchWatermarks::default(); nodes],
            statics_ready: false,
            seeded: vec![false; nodes],
            state_rows: vec![u64::MAX; nodes],
            graph,
            host,
            targets,
        })
    }

    pub fn parallelism(&self) -> usize {
        self.workers.len()
    }

    /// `has_run` says whether an operator has been through a committed batch.
    pub fn restore(
        &mut self,
        store: &dyn wasmill_storage::Store,
        folder: &std::path::Path,
        stored: &Manifest,
        has_run: impl Fn(&str) -> bool,
    ) -> Result<()> {
        self.graph.stateful().for_each(|(node, name, _)| self.seeded[node] = has_run(name));
        let (layouts, has_files) = (self.graph.layouts(), stored.file_names().next().is_some());
        threads::each(&mut self.workers, has_files, |worker| {
            worker.shard.restore(store, folder, stored, &layouts)
        })
        .map(drop)
    }

    /// With `overflow`, state that outgrows memory in mid-step is logged there so that it can spill.
    pub fn step(&mut self, instants: Instants, splits: Splits, overflow: Option<Destination>) -> Result<()> {
        self.instants = instants;
        let stepped = self.run_statics().and_then(|()| self.run_waves(splits, true, overflow));
        if let Err(error) = &stepped {
            // The function is only being told; the step's own error is the one to report.
            self.workers
                .iter_mut()
                .for_each(|worker| drop(worker.local.close_writers(instants, Some(&error.message))));
        }
        stepped
    }

    /// Evaluates the nodes that depend on no stream, in order, each to its end.
    fn run_statics(&mut self) -> Result<()> {
        let graph = self.graph.clone();
        if std::mem::replace(&mut self.statics_ready, true) && !graph.statics_vary() {
            return Ok(());
        }
        let mut needed = vec![false; graph.plan.nodes.len()];
        for id in (0..needed.len()).rev() {
            let reads = |reader: &Reader| match *reader {
                Reader::Node(node, input) => needed[node] && !(input == 1 && self.seeded[node]),
                Reader::Sink(_) => true,
            };
            needed[id] = graph.plan.nodes[id].streaming || graph.readers[id].iter().any(reads);
        }
        self.lookups.iter_mut().for_each(|lookup| *lookup = None);
        (0..needed.len()).for_each(|node| self.release(node));
        for (id, node) in graph.plan.nodes.iter().enumerate().filter(|(id, _)| needed[*id]) {
            let of = |splits: Vec<Box<dyn Split>>| splits.into_iter().map(|split| (id, split)).collect();
            match &node.op {
                Op::Table(input) => {
                    self.run_waves(of(graph.tables[&input.name].splits(&scan_of(input))?), false, None)?
                }
                Op::Values(rows) => self.run_waves(of(vec![Ready::split(rows.clone())]), false, None)?,
                Op::Lookup(join) => {
                    let [probe, build] = std::mem::take(&mut self.inboxes[id].whole);
                    let [probe_schema, build_schema] =
                        [0, 1].map(|input| &graph.plan.nodes[node.inputs[input]].schema);
                    let lookup =
                        Lookup::new(join, probe_schema, concat_batches(build_schema, &build)?, &node.schema)?;
                    self.lookups[id] = Some(lookup);
                    for rows in probe {
                        let (scene, workers) = self.scene();
                        let lookup = scene.lookups[id].as_ref().expect("just built");
                        let parcels =
                            Task::run(&scene, &mut workers[0].local, id, |at| lookup.probe(&rows, at))?;
                        self.sort(parcels)?;
                        self.run_waves(Vec::new(), false, None)?;
                    }
                }
                _ if !node.streaming && graph.blueprints[id].is_some() => self.run_keyed(id, true)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn run_waves(&mut self, splits: Splits, streaming: bool, overflow: Option<Destination>) -> Result<()> {
        let graph = self.graph.clone();
        let mut splits = splits.into_iter().enumerate().peekable();
        loop {
            // Shares go by weight alone, so that a rerun gives each partition the same rows.
            let mut shares: Vec<(u64, Vec<_>)> = self.workers.iter().map(|_| (0, Vec::new())).collect();
            while let Some((load, share)) = shares
                .iter_mut()
                .min_by_key(|(load, _)| *load)
                .filter(|(load, _)| *load < WAVE_BYTES_PER_WORKER)
            {
                let Some((order, (node, split))) = splits.next() else { break };
                *load += split.weight().max(1);
                share.push((order, node, split));
            }
            let (scene, workers) = self.scene();
            let busy = workers.iter_mut().zip(shares).filter(|(_, (_, share))| !share.is_empty());
            let read = threads::each(busy, true, |(worker, (_, share))| {
                let read = |(order, node, split): (usize, NodeId, Box<dyn Split>)| {
                    Ok((order, Task::run(&scene, &mut worker.local, node, |at| split.read(at))?))
                };
                share.into_iter().map(read).collect::<Result<Vec<_>>>()
            })?;
            let mut read: Vec<_> = read.into_iter().flatten().collect();
            read.sort_by_key(|(order, _)| *order);
            read.into_iter().try_for_each(|(_, parcels)| self.sort(parcels))?;

            let is_last = splits.peek().is_none();
            for id in (0..graph.plan.nodes.len())
                .filter(|id| graph.blueprints[*id].is_some() && graph.plan.nodes[*id].streaming == streaming)
            {
                self.run_keyed(id, streaming && is_last)?;
            }
            if is_last {
                return Ok(());
            }
            if let Some(to) = overflow {
                threads::each(&mut self.workers, true, |worker| worker.shard.relieve(to))?;
            }
        }
    }

    fn run_keyed(&mut self, node: NodeId, finish: bool) -> Result<()> {
        let mut inputs = std::mem::take(&mut self.inboxes[node].keyed);
        if self.seeded[node]
            && self.graph.plan.nodes[node]
                .inputs
                .get(1)
                .is_some_and(|input| !self.graph.plan.nodes[*input].streaming)
        {
            inputs[1].clear();
        }
        let rows: usize = inputs.iter().flatten().map(|part| part.count(0..wasmill_state::KEY_GROUPS)).sum();
        if rows > 0 || finish {
            let holds_input =
                self.graph.blueprints[node].as_ref().is_some_and(|blueprint| blueprint.holds_input);
            let may_be_long = finish
                && (self.state_rows[node] >= PARALLEL_STATE_ROWS || self.inboxes[node].bytes > 1 << 20);
            let (scene, workers) = self.scene();
            let parcels = threads::each(workers, rows >= PARALLEL_ROWS || may_be_long, |worker| {
                worker.run_keyed(&scene, node, &inputs, finish)
            })?;
            parcels.into_iter().try_for_each(|parcels| self.sort(parcels))?;
            self.seeded[node] |= finish && self.graph.plan.nodes[node].streaming;
            if finish || !holds_input {
                self.release(node);
            }
        }
        Ok(())
    }

    fn release(&mut self, node: NodeId) {
        self.held.fetch_sub(std::mem::take(&mut self.inboxes[node].bytes), Relaxed);
    }

    fn scene(&mut self) -> (Scene<'_>, &mut [Worker]) {
        let Self { graph, host, targets, lookups, held, instants, watermarks, workers, .. } = self;
        (
            Scene {
                graph,
                host,
                targets,
                lookups,
                instants: *instants,
                watermarks,
                held,
                failed: false.into(),
            },
            workers,
        )
    }

    /// Takes parcels to where they are going.
    fn sort(&mut self, parcels: Vec<Parcel>) -> Result<()> {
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
                    self.workers[0].local.write(&self.targets, self.instants, target, rows)?;
                }
            }
        }
        Ok(())
    }

    pub fn take_tally(&mut self) -> Tally {
        let mut tally = Tally::new(self.graph.plan.nodes.len(), self.targets.len());
        self.workers.iter_mut().for_each(|worker| tally.absorb(&mut worker.local.tally));
        tally
    }

    pub fn latest_event_time(&self, node: NodeId) -> Option<Micros> {
        self.workers
            .iter()
            .filter_map(|worker| worker.local.tally.nodes[node].event_times)
            .map(|times| times.max)
            .max()
    }

    pub fn take_lane_times(&mut self) -> impl Iterator<Item = LaneTime> {
        self.workers.iter_mut().flat_map(|worker| worker.local.lane_times.drain(..))
    }

    /// The rows read since the tally was last taken.
    pub fn source_rows(&self) -> u64 {
        let nodes = self
            .workers
            .iter()
            .flat_map(|worker| worker.local.tally.nodes.iter().zip(&self.graph.plan.nodes));
        nodes.filter(|(_, node)| matches!(node.op, Op::Source(_))).map(|(counts, _)| counts.rows).sum()
    }

    /// Tells the sinks' writers that a step has ended and the batch has not.
    pub fn end_step(&mut self) -> Result<()> {
        self.workers.iter_mut().try_for_each(|worker| worker.local.end_step())
    }

    /// Ends a batch: takes the sinks' writers, and logs the state's changes or with no destination forgets them.
    pub fn freeze(&mut self, state: Option<(Destination, &Manifest)>) -> Result<Frozen> {
        let instants = self.instants;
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
            targets: self.targets.len(),
            state,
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
