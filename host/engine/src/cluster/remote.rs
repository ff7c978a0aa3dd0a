//! The driver's side: it seats the workers, deals out each wave, and gathers their reports.

use std::{collections::HashMap, sync::Arc, time::Instant};

use arrow::{array::RecordBatch, buffer::Buffer};
use serde_json::Value;
use tracing::Level;
use wasmill_connectors::SinkWriter;
use wasmill_model::{Error, ErrorKind, Result, signal::Signal, time::Micros};
use wasmill_sql::{NodeId, Op};
use wasmill_state::{Destination, Manifest, Usage};

use super::{
    Brief, Cluster, Crew, Fault,
    protocol::{
        Assignment, Beginning, Ending, Input, Line, Opened, Order, Outlook, Parting, Report, Request,
        ToDriver,
    },
    seating::{Seating, Setbacks, ready_members},
    stand_ins::Recording,
    wire::{self, Message, Parts},
};
use crate::{
    checkpoint::Commit,
    dataflow::{Frozen, Graph, Host, Instants, Piece, Staged, Tally, Target, waves},
    executor::{Executor, Work},
};

/// Seating anew restores all the state. For a worker that merely joins, a query spends at most one
/// part in this many of its time on that.
const RESEATING_SHARE: u32 = 10;

pub(crate) struct Remote {
    cluster: Arc<dyn Cluster>,
    brief: Brief,
    graph: Arc<Graph>,
    host: Host,
    targets: Arc<[Target]>,
    setbacks: Arc<Setbacks>,
    seated: Option<Seated>,
    /// The state as an earlier run left it, until this one has staged a batch.
    inherited: Option<Manifest>,
    /// By target, for the sinks that the driver writes.
    writers: Vec<Option<Box<dyn SinkWriter>>>,
    tally: Tally,
    staged: Staged,
    usage: Vec<Usage>,
    outlook: Outlook,
}

struct Seated {
    seating: Seating,
    crew: Box<dyn Crew>,
    /// Until then, it is kept even if a better seating can be had.
    settled_until: Instant,
}

impl Remote {
    pub fn new(
        cluster: Arc<dyn Cluster>,
        brief: Brief,
        (graph, host, targets): (Arc<Graph>, Host, Arc<[Target]>),
        setbacks: Arc<Setbacks>,
        inherited: Manifest,
    ) -> Self {
        Self {
            seated: None,
            inherited: Some(inherited),
            writers: targets.iter().map(|_| None).collect(),
            tally: Tally::new(graph.plan.nodes.len(), targets.len()),
            staged: Staged::new(targets.len()),
            usage: Vec::new(),
            outlook: Outlook::NOTHING,
            cluster,
            brief,
            graph,
            host,
            targets,
            setbacks,
        }
    }

    fn seated(&self) -> &Seated {
        self.seated.as_ref().expect("the driver gets ready before a step")
    }

    fn seat(&mut self, seating: Seating, last: &Commit) -> Result<()> {
        self.dismiss(false);
        let (began, session) = (Instant::now(), uuid::Uuid::new_v4().simple().to_string());
        let Some(crew) = self.cluster.crew(&session, &seating.members) else { return self.get_ready(last) };
        let mut lacking: Vec<(usize, Vec<String>)> =
            (0..seating.members.len()).map(|seat| (seat, Vec::new())).collect();
        self.seated = Some(Seated { seating, crew, settled_until: began });
        self.outlook = Outlook::NOTHING;
        while !lacking.is_empty() {
            let Seated { seating, crew, .. } = self.seated();
            let stored = self.inherited.as_ref().unwrap_or(&last.state);
            let request = |(seat, digests): &(usize, Vec<String>)| {
                Ok((*seat, self.brief.opening((&seating.partitions, *seat), (stored, last), digests)?))
            };
            let answers = crew.ask(lacking.iter().map(request).collect::<Result<_>>()?, &self.host.signal);
            let mut refusals = Vec::new();
            for ((seat, _), answer) in std::mem::take(&mut lacking).into_iter().zip(answers) {
                match answer.and_then(wire::open).map_err(|error| self.fail(error, Vec::new()))?.0 {
                    Opened::Ready(outlook) => self.outlook = self.outlook.merge(outlook),
                    Opened::Lacks(digests) => lacking.push((seat, digests)),
                    Opened::Failed(error) => refusals.push((seat, error)),
                }
            }
            if let Some((_, first)) = refusals.first() {
                return Err(self.fail(first.clone(), refusals));
            }
        }
        let seated = self.seated.as_mut().expect("just seated");
        seated.settled_until = Instant::now() + began.elapsed() * RESEATING_SHARE;
        let (workers, partitions) = (seated.seating.members.len(), seated.seating.total());
        let plural = |count| if count == 1 { "" } else { "s" };
        let news = format!(
            "running {partitions} partition{} on {workers} worker{}",
            plural(partitions),
            plural(workers)
        );
        self.host.log.write(Level::INFO, "cluster", &news);
        Ok(())
    }

    /// Closes the sessions. Returns the errors that they had met, each with its seat.
    fn dismiss(&mut self, has_failed: bool) -> Vec<(usize, Error)> {
        let Some(Seated { seating, crew, .. }) = self.seated.take() else { return Vec::new() };
        let Ok(request) = Message::new(&Request::Close { has_failed }).map(Message::finish) else {
            return Vec::new();
        };
        let requests = (0..seating.members.len()).map(|seat| (seat, request.clone())).collect();
        let mut errors = Vec::new();
        // Not the query's signal: an aborted query is the one whose workers most need to be told.
        for (seat, answer) in crew.ask(requests, &Signal::default()).into_iter().enumerate() {
            let Ok((Parting { error, lines }, _)) = answer.and_then(wire::open) else { continue };
            self.relay(lines);
            errors.extend(error.map(|error| (seat, error)));
        }
        errors
    }

    /// Finds out why a call failed: a worker's own error is the cause, and the network's only a symptom.
    fn fail(&mut self, symptom: Error, reported: Vec<(usize, Error)>) -> Error {
        let members = self.seated().seating.members.clone();
        // What a session met comes first: a link is often blamed for the end of a worker that had failed.
        let met = self.dismiss(true);
        let errors = if met.is_empty() { reported } else { met };
        if symptom.kind == ErrorKind::Stopped {
            return symptom;
        }
        let cause = match errors.iter().min_by_key(|(_, error)| error.kind == ErrorKind::Unavailable) {
            // A bad value or a failing function is the same on every machine.
            Some((_, error)) if matches!(error.kind, ErrorKind::Data | ErrorKind::Guest) => {
                return error.clone();
            }
            Some((seat, error)) => error.clone().context(format!("worker {}", members[*seat].address)),
            None => symptom,
        };
        let culprits = errors.iter().map(|(seat, error)| (members[*seat].clone(), error.kind));
        self.setbacks.note(cause.kind, culprits, self.cluster.members().unwrap_or_default());
        cause
    }

    fn relay(&self, lines: Vec<Line>) {
        for Line { level, origin, message } in lines {
            self.host.log.write(level.parse().unwrap_or(Level::INFO), &origin, &message);
        }
    }

    fn beginning(&self, work: &Work) -> Beginning {
        let portable = work.inputs.iter().filter(|(name, _)| !self.brief.ships(name));
        let handover = |target: &Target| target.shared().and_then(|sink| sink.lock().handover());
        let mut step = work.step.clone();
        for (reading, table) in step.tables.iter_mut().zip(self.graph.tables.values()) {
            reading.outline = table.outline();
        }
        Beginning {
            step,
            ranges: portable.map(|(name, input)| (name.clone(), input.range.clone())).collect(),
            handovers: self.targets.iter().map(handover).collect(),
        }
    }

    /// `spans` has, for each source that workers read, the order of its first split and their number.
    fn assign(
        Piece { order, node, split }: Piece,
        spans: &HashMap<NodeId, (usize, usize)>,
        shipped: &mut Vec<RecordBatch>,
    ) -> Result<Assignment> {
        let input = match spans.get(&node) {
            Some(&(first, of)) => Input::Split { index: order - first, of, weight: split.weight() },
            None => {
                let Recording { events, batches } = Recording::of(split)?;
                shipped.extend(batches);
                Input::Shipped(events)
            }
        };
        Ok(Assignment { order, node, input })
    }

    /// Takes in what a wave's last stage sent. Nothing counts unless every seat has reported.
    /// Returns each seat's findings, with the source that they are for.
    fn gather(&mut self, messages: Vec<Buffer>, instants: Instants) -> Result<Vec<(usize, String, Value)>> {
        let (mut reports, mut ordered) = (Vec::new(), Vec::new());
        for message in messages {
            match wire::open(message)? {
                (ToDriver::Report(report), parts) => reports.push((report, parts)),
                (ToDriver::Rows { stage, place, target }, parts) => {
                    ordered.push(((stage, place), target, parts))
                }
            }
        }
        reports.sort_by_key(|(report, _)| report.seat);
        if !reports.iter().map(|(report, _)| report.seat).eq(0..self.seated().seating.members.len()) {
            return Err(self.fail(Error::unavailable("a worker did not report"), Vec::new()));
        }
        let mut findings = Vec::new();
        for (report, parts) in reports {
            let Report { seat, lines, ending } = *report;
            self.relay(lines);
            let Some(mut ending) = ending else { continue };
            findings.extend(ending.findings.drain(..).map(|(source, found)| (seat, source, found)));
            self.absorb(ending, parts)?;
        }
        ordered.sort_by_key(|(place, ..)| *place);
        for (_, target, mut parts) in ordered {
            let writer = match (&mut self.writers[target], self.targets[target].shared()) {
                (Some(writer), _) => writer,
                (empty, Some(sink)) => empty.insert(sink.lock().writer(instants.batch(), 0)?),
                (None, None) => return Err(Error::bug("rows for a function reached the driver")),
            };
            writer.write(parts.rows()?)?;
        }
        Ok(findings)
    }

    fn absorb(&mut self, mut ending: Ending, mut parts: Parts) -> Result<()> {
        for target in ending.tails {
            ending.tally.sinks[target].tail.push(parts.rows()?);
        }
        self.tally.absorb(&mut ending.tally);
        self.staged.extend(ending.staged);
        self.usage.resize(ending.usage.len(), Usage::default());
        self.usage.iter_mut().zip(ending.usage).for_each(|(sum, part)| *sum += part);
        self.outlook = self.outlook.merge(ending.outlook);
        Ok(())
    }
}

impl Executor for Remote {
    fn get_ready(&mut self, last: &Commit) -> Result<()> {
        // The last worker should not be kept from leaving while we wait for another.
        if self.cluster.members().is_err() {
            self.dismiss(false);
        }
        let members = self.setbacks.prefer(ready_members(&*self.cluster, &self.host.signal, &self.host.log)?);
        let may_stay = |seated: &Seated| {
            Instant::now() < seated.settled_until
                && seated.seating.members.iter().all(|member| members.contains(member))
        };
        if self.seated.as_ref().is_some_and(may_stay) {
            return Ok(());
        }
        let wanted = Seating::new(members, &self.host.query_id, self.brief.parallelism);
        if self.seated.as_ref().is_some_and(|seated| seated.seating == wanted) {
            return Ok(());
        }
        self.seat(wanted, last)
    }

    fn parallelism(&self) -> usize {
        self.seated().seating.total()
    }

    fn step(&mut self, work: Work) -> Result<()> {
        let (instants, mut beginning) = (work.step.instants, Some(self.beginning(&work)));
        let mut spans = HashMap::new();
        for (order, (node, _)) in work.splits.iter().enumerate() {
            if matches!(&self.graph.plan.nodes[*node].op, Op::Source(input) if !self.brief.ships(&input.name))
            {
                spans.entry(*node).or_insert((order, 0)).1 += 1;
            }
        }
        self.outlook = Outlook::NOTHING;
        for wave in waves(work.splits, self.parallelism()) {
            let (Seated { seating, crew, .. }, beginning) = (self.seated(), beginning.take());
            let (mut shares, mut orders) = (wave.shares.into_iter(), Vec::new());
            for partitions in &seating.partitions {
                let mut shipped = Vec::new();
                let assign = |share: Vec<Piece>| {
                    share.into_iter().map(|piece| Self::assign(piece, &spans, &mut shipped)).collect()
                };
                let order = Order {
                    beginning: beginning.clone(),
                    shares: shares.by_ref().take(partitions.len()).map(assign).collect::<Result<_>>()?,
                    ending: wave.is_last.then(|| work.stored.clone()),
                };
                orders.push(shipped.iter().try_fold(Message::new(&order)?, Message::rows)?.finish());
            }
            let sent = crew.run(orders, 1 + self.graph.keyed(true).count(), &self.host.signal);
            let messages = sent.map_err(|Fault { error, seat }| {
                self.fail(error.clone(), Vec::from_iter(seat.map(|seat| (seat, error))))
            })?;
            for (seat, name, findings) in self.gather(messages, instants)? {
                let Some(input) = work.inputs.get(&name).filter(|_| !self.brief.ships(&name)) else {
                    continue;
                };
                let reviewed = work.sources[&name].review(&input.range, findings);
                reviewed.map_err(|error| self.fail(error.clone(), vec![(seat, error)]))?;
            }
        }
        self.setbacks.forget_tries();
        Ok(())
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }

    /// The workers have staged their part with the step's last wave.
    fn freeze(&mut self, _: Destination, _: &Manifest) -> Result<Frozen> {
        self.inherited = None;
        let writers = self.writers.iter_mut().enumerate();
        Ok(Frozen {
            writers: vec![writers.filter_map(|(target, writer)| Some((target, writer.take()?))).collect()],
            staged: std::mem::replace(&mut self.staged, Staged::new(self.targets.len())),
        })
    }

    fn take_usage(&mut self) -> Vec<Usage> {
        std::mem::take(&mut self.usage)
    }

    fn next_wake(&mut self) -> Option<Micros> {
        self.outlook.next_wake
    }

    fn earliest_expiry(&mut self) -> Micros {
        self.outlook.earliest_expiry
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.dismiss(true);
    }
}
