//! One query on one worker: its share of the dataflow, and the stages of a wave.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::{array::RecordBatch, buffer::Buffer};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Level;
use wasmill_connectors::{RunContext, Source, Split};
use wasmill_model::{Error, Result, cluster::WorkerQuery, document, refuse, signal::Signal};
use wasmill_operators::Routed;
use wasmill_sql::{NodeId, Op};
use wasmill_state::{Destination, KEY_GROUPS, Manifest};

use super::{
    Packet,
    protocol::{
        Assignment, Beginning, Ending, Input, Label, Line, Opening, Order, Outlook, Place, Report, ToDriver,
    },
    stand_ins::Recording,
    wire::{self, Message, Parts},
};
use crate::{
    Environment, Observer, Query,
    checkpoint::{Checkpoint, DATA, STATE},
    dataflow::{Dataflow, Graph, Host, Log, Parcel, Partitions, Piece, Target, Yield, scan_of},
    query::all_sinks,
};

/// What a worker holds of a query's log until the wave ends.
const MOST_LINES: usize = 2000;

/// The part of a session that can be reached while a stage is running.
#[derive(Default)]
pub(super) struct Shared {
    pub signal: Arc<Signal>,
    pub lines: Mutex<Vec<Line>>,
    pub status: Mutex<WorkerQuery>,
}

impl Observer for Shared {
    fn log(&self, level: Level, origin: &str, message: &str) {
        let mut lines = self.lines.lock();
        if lines.len() < MOST_LINES {
            lines.push(Line { level: level.to_string(), origin: origin.into(), message: message.into() });
        }
    }
}

pub(super) struct Session {
    shared: Arc<Shared>,
    pub log: Log,
    dataflow: Dataflow,
    sources: IndexMap<String, Box<dyn Source>>,
    targets: Arc<[Target]>,
    /// For each target, its context and the handover that it last took.
    outlets: Vec<(RunContext, Option<Value>)>,
    checkpoint: Checkpoint,
    attempt: String,
    seat: usize,
    /// Each seat's key groups.
    groups: Vec<Range<usize>>,
    /// The node of each stage after the first.
    keyed: Vec<NodeId>,
    batch: Option<OpenBatch>,
}

#[derive(Default)]
struct OpenBatch {
    id: u64,
    /// Each source's splits, of which this worker takes some.
    splits: HashMap<NodeId, Vec<Option<Box<dyn Split>>>>,
    /// The last stage's parcels, for this worker's own key groups.
    kept: Vec<(Place, Parcel)>,
    for_driver: Vec<Packet>,
    ending: Option<Manifest>,
}

/// A line for each node, by which a worker can tell that it has planned what the driver has.
pub(super) fn summary(graph: &Graph) -> Vec<String> {
    let line = |(id, node): (NodeId, &wasmill_sql::Node)| {
        let columns = wasmill_model::types::ddl(node.schema.fields());
        format!("{} in `{}` with the columns {columns}", graph.plan.describe_node(id).0, node.step)
    };
    graph.plan.nodes.iter().enumerate().map(line).collect()
}

impl Session {
    pub fn open(opening: Opening, environment: &Environment, shared: Arc<Shared>) -> Result<Self> {
        let mut spec = document::from_expanded(opening.document)?;
        spec.modules = opening.modules;
        let Query { setting, graph, mut sources, targets, .. } = Query::prepare(&spec, environment)?;
        let checkpoint = setting.open_checkpoint().ok_or_else(|| Error::bug("no checkpoint"))?;
        if checkpoint.query_id()?.as_ref() != Some(&opening.query_id) {
            refuse!(
                "it cannot see the checkpoint {}; put `checkpointLocation` on an object store, or in a folder that every machine shares",
                checkpoint.root.display()
            );
        }
        let ours = summary(&graph);
        if ours != opening.plan {
            let (here, there) = ours.into_iter().zip(opening.plan).find(|(a, b)| a != b).unwrap_or_default();
            return Err(Error::unavailable(format!(
                "it plans {here}, where the driver has {there}; let every machine see the same input, or give a `schema`"
            )));
        }

        let total = opening.seats.last().map_or(0, |last| last.end);
        let partitions = |own: &Range<usize>| Partitions { own: own.clone(), total };
        let groups: Vec<_> = opening.seats.iter().map(|own| partitions(own).key_groups()).collect();
        let log = Log::new(shared.clone(), setting.secrets.clone());
        let context = |name: &str| RunContext {
            query_id: opening.query_id.clone(),
            attempt: opening.attempt.clone(),
            epoch: opening.epoch,
            folder: checkpoint.root.join(DATA),
            parallelism: total,
            real_time: false,
            signal: shared.signal.clone(),
            warn: log.warner(name),
        };
        let outlets = all_sinks(&spec).map(|(name, _)| (context(name), None)).collect();
        sources.iter_mut().for_each(|(name, source)| source.take_over(&context(name)));
        let host = Host {
            runtime: environment.runtime.clone(),
            query_id: opening.query_id.clone(),
            signal: shared.signal.clone(),
            log: log.clone(),
            dead_letters: spec.dead_letters.is_some().then(|| targets.len() - 1),
        };
        let (targets, own): (Arc<[Target]>, _) = (targets.into(), partitions(&opening.seats[opening.seat]));
        *shared.status.lock() = WorkerQuery {
            name: opening.name,
            first_key_group: groups[opening.seat].start,
            key_groups: groups[opening.seat].len(),
            partitions: own.own.len(),
            ..WorkerQuery::default()
        };
        let mut dataflow = Dataflow::new(graph.clone(), host, targets.clone(), own, &opening.manifest)?;
        dataflow.restore(&checkpoint, &opening.stored, |name| {
            opening.have_run.iter().any(|known| known == name)
        })?;
        let mut session = Self {
            shared,
            log,
            dataflow,
            sources,
            targets,
            outlets,
            checkpoint,
            attempt: opening.attempt,
            seat: opening.seat,
            groups,
            keyed: graph.keyed(true).collect(),
            batch: None,
        };
        session.take_usage();
        Ok(session)
    }

    pub fn outlook(&mut self) -> Outlook {
        Outlook { next_wake: self.dataflow.next_wake(), earliest_expiry: self.dataflow.earliest_expiry() }
    }

    pub fn abandon(&mut self, error: &str) {
        self.batch = None;
        self.dataflow.abandon(error);
    }

    pub fn run_stage(&mut self, stage: usize, inbound: Vec<Buffer>) -> Result<Vec<Packet>> {
        let mut batch = self.batch.take().unwrap_or_default();
        let made = match stage.checked_sub(1) {
            None => {
                let order =
                    inbound.into_iter().next().ok_or_else(|| Error::bug("a wave without an order"))?;
                self.read(&mut batch, order)?
            }
            Some(index) => {
                self.receive(&mut batch, inbound)?;
                self.dataflow.run_keyed(self.keyed[index], batch.ending.is_some())?
            }
        };
        let mut packets = self.send(&mut batch, stage, made)?;
        if stage == self.keyed.len() {
            packets = std::mem::take(&mut batch.for_driver);
            packets.push(Packet { to: 0, bytes: self.report(&batch)? });
            if batch.ending.is_some() {
                return Ok(packets);
            }
        }
        self.batch = Some(batch);
        Ok(packets)
    }

    fn read(&mut self, batch: &mut OpenBatch, order: Buffer) -> Result<Yield> {
        let (Order { beginning, shares, ending }, mut parts) = wire::open(order)?;
        batch.ending = ending;
        if let Some(beginning) = beginning {
            self.begin(batch, beginning)?;
        }
        let mut piece = |assignment| batch.piece(assignment, &mut parts);
        let shares = shares.into_iter().map(|share| share.into_iter().map(&mut piece).collect());
        self.dataflow.read(shares.collect::<Result<_>>()?)
    }

    fn begin(
        &mut self,
        batch: &mut OpenBatch,
        Beginning { step, ranges, handovers }: Beginning,
    ) -> Result<()> {
        batch.id = step.instants.batch_id;
        for ((target, (context, taken)), handover) in
            self.targets.iter().zip(&mut self.outlets).zip(handovers)
        {
            if let (Some(sink), Some(new)) = (target.shared(), handover)
                && taken.as_ref() != Some(&new)
            {
                sink.lock().take_over(context, &new)?;
                *taken = Some(new);
            }
        }
        for (id, node) in self.dataflow.graph.plan.nodes.iter().enumerate() {
            if let Op::Source(input) = &node.op
                && let Some(range) = ranges.get(&input.name)
            {
                let splits = self.sources[&input.name].splits(range, &scan_of(input))?;
                batch.splits.insert(id, splits.into_iter().map(Some).collect());
            }
        }
        self.dataflow.begin(step)?;
        self.forward(batch, None, 0)
    }

    /// Keeps the parcels' rows that are for this worker, and packs the rest.
    fn send(&mut self, batch: &mut OpenBatch, stage: usize, made: Yield) -> Result<Vec<Packet>> {
        let mut packets = Vec::new();
        for (order, parcels) in made {
            for (turn, parcel) in parcels.into_iter().enumerate() {
                let Parcel::Keyed { node, input, rows } = &parcel else {
                    self.dataflow.sort([parcel]);
                    continue;
                };
                let label = Label { place: (order, turn), node: *node, input: *input };
                for (to, groups) in self.groups.iter().enumerate() {
                    if to != self.seat && rows.count(groups.clone()) > 0 {
                        let bytes = Message::new(&label)?.rows(&rows.slice(groups.clone()))?.finish();
                        packets.push(Packet { to, bytes });
                    }
                }
                batch.kept.push((label.place, parcel));
            }
            self.forward(batch, Some(stage), order)?;
        }
        Ok(packets)
    }

    fn forward(&mut self, batch: &mut OpenBatch, stage: Option<usize>, order: usize) -> Result<()> {
        for (turn, (target, rows)) in self.dataflow.ordered.drain(..).enumerate() {
            let head = ToDriver::Rows { stage, place: (order, turn), target };
            batch.for_driver.push(Packet { to: 0, bytes: Message::new(&head)?.rows(&rows)?.finish() });
        }
        Ok(())
    }

    fn receive(&mut self, batch: &mut OpenBatch, inbound: Vec<Buffer>) -> Result<()> {
        let mut parcels = std::mem::take(&mut batch.kept);
        let graph = self.dataflow.graph.clone();
        for message in inbound {
            let (Label { place, node, input }, mut parts) = wire::open(message)?;
            let routing = &graph.blueprints[node].as_ref().expect("a keyed node").inputs[input];
            let rows = Routed::new(parts.rows()?, &routing.keys)?;
            if rows.count(self.groups[self.seat].clone()) != rows.count(0..KEY_GROUPS) {
                return Err(Error::bug(
                    "rows reached a worker that does not own their keys; please report it",
                ));
            }
            let parcel = Parcel::Keyed { node, input, rows: rows.into() };
            self.dataflow.receive(&parcel);
            parcels.push((place, parcel));
        }
        parcels.sort_by_key(|(place, _)| *place);
        self.dataflow.sort(parcels.into_iter().map(|(_, parcel)| parcel));
        Ok(())
    }

    /// Ends a wave, and with the last one the batch.
    fn report(&mut self, batch: &OpenBatch) -> Result<Vec<u8>> {
        let (store, folder) = (self.checkpoint.store.clone(), self.checkpoint.root.join(STATE));
        let attempt = self.attempt.clone();
        let to = Destination { store: &*store, folder: &folder, batch: batch.id, attempt: &attempt };
        let mut tails: Vec<(usize, RecordBatch)> = Vec::new();
        let ending = match &batch.ending {
            None => self.dataflow.relieve(to).map(|()| None)?,
            Some(stored) => {
                let staged = self.dataflow.freeze(Some((to, stored)))?.finish()?;
                let mut tally = self.dataflow.tally().take();
                for (target, sink) in tally.sinks.iter_mut().enumerate() {
                    tails.extend(sink.tail.drain(..).map(|rows| (target, rows)));
                }
                let (usage, outlook) = (self.take_usage(), self.outlook());
                let mut status = self.shared.status.lock();
                status.batches += 1;
                status.input_rows += tally.source_rows(&self.dataflow.graph.plan);
                let tails = tails.iter().map(|(target, _)| *target).collect();
                let findings =
                    self.sources.iter_mut().map(|(name, source)| (name.clone(), source.findings())).collect();
                Some(Ending { tally, findings, tails, staged, usage, outlook })
            }
        };
        let report = Report { seat: self.seat, lines: std::mem::take(&mut self.shared.lines.lock()), ending };
        let message = Message::new(&ToDriver::Report(report.into()))?;
        Ok(tails.iter().map(|(_, rows)| rows).try_fold(message, Message::rows)?.finish())
    }

    fn take_usage(&mut self) -> Vec<wasmill_state::Usage> {
        let (usage, mut status) = (self.dataflow.take_usage(), self.shared.status.lock());
        status.state_rows = usage.iter().map(|usage| usage.rows).sum();
        status.state_bytes = usage.iter().map(|usage| usage.memory_bytes).sum();
        usage
    }
}

impl OpenBatch {
    fn piece(&mut self, Assignment { order, node, input }: Assignment, parts: &mut Parts) -> Result<Piece> {
        let split = match input {
            Input::Shipped(events) => Box::new(Recording::received(events, parts)?),
            Input::Split { index, of, weight } => {
                let splits = self.splits.get_mut(&node).filter(|splits| splits.len() == of);
                let split = splits.and_then(|splits| splits[index].take());
                split.filter(|split| split.weight() == weight).ok_or_else(|| {
                    Error::unavailable(
                        "it sees other input than the driver does; let every machine see the same files",
                    )
                })?
            }
        };
        Ok(Piece { order, node, split })
    }
}
