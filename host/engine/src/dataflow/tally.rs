//! What happened in one step, counted by each worker and then added up.

use std::{sync::Arc, time::Duration};

use arrow::array::{Array, RecordBatch, TimestampMicrosecondArray};
use serde::{Deserialize, Serialize};
use wasmill_model::time::Micros;
use wasmill_sql::{NodeId, Op, Plan};

/// How many of a sink's last rows are kept for the observer.
const TAIL_ROWS: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub nodes: Vec<NodeTally>,
    pub sinks: Vec<SinkTally>,
    pub future_rows: u64,
    pub lane_times: Vec<LaneTime>,
}

/// The latest event time that a watermark node found in some rows of one lane of a source.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LaneTime {
    pub node: NodeId,
    pub source: NodeId,
    pub lane: Arc<str>,
    pub time: Micros,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct NodeTally {
    pub rows: u64,
    pub time: Duration,
    /// The part of `time` that a keyed node spent finishing.
    pub finish_time: Duration,
    pub late_rows: u64,
    pub malformed_rows: u64,
    pub event_times: Option<EventTimes>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct EventTimes {
    pub min: Micros,
    pub max: Micros,
    pub sum: i128,
    pub count: u64,
}

impl EventTimes {
    /// `None` if no row has a time.
    pub fn of(times: &TimestampMicrosecondArray) -> Option<Self> {
        let one = |time: Micros| Self { min: time, max: time, sum: time.into(), count: 1 };
        match times.null_count() {
            0 => times.values().iter().copied().map(one).reduce(Self::merge),
            _ => times.iter().flatten().map(one).reduce(Self::merge),
        }
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SinkTally {
    pub rows: u64,
    /// Slices, oldest first.
    #[serde(skip)]
    pub tail: Vec<RecordBatch>,
}

impl SinkTally {
    pub fn add(&mut self, rows: &RecordBatch) {
        self.rows += rows.num_rows() as u64;
        self.extend_tail(rows);
    }

    fn extend_tail(&mut self, rows: &RecordBatch) {
        let kept = rows.num_rows().min(TAIL_ROWS);
        self.tail.push(rows.slice(rows.num_rows() - kept, kept));
        while self.tail[1..].iter().map(RecordBatch::num_rows).sum::<usize>() >= TAIL_ROWS {
            self.tail.remove(0);
        }
    }
}

impl Tally {
    pub fn new(nodes: usize, sinks: usize) -> Self {
        Self {
            nodes: vec![NodeTally::default(); nodes],
            sinks: vec![SinkTally::default(); sinks],
            ..Self::default()
        }
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> Self {
        let empty = Self::new(self.nodes.len(), self.sinks.len());
        std::mem::replace(self, empty)
    }

    pub fn of_sources<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a NodeTally> {
        let nodes = self.nodes.iter().zip(&plan.nodes);
        nodes.filter(|(_, node)| matches!(node.op, Op::Source(_))).map(|(counts, _)| counts)
    }

    pub fn source_rows(&self, plan: &Plan) -> u64 {
        self.of_sources(plan).map(|counts| counts.rows).sum()
    }

    /// Adds `other`, and leaves it empty.
    pub fn absorb(&mut self, other: &mut Self) {
        self.lane_times.append(&mut other.lane_times);
        self.future_rows += std::mem::take(&mut other.future_rows);
        for (sum, part) in self.nodes.iter_mut().zip(other.nodes.iter_mut().map(std::mem::take)) {
            sum.rows += part.rows;
            sum.time += part.time;
            sum.finish_time += part.finish_time;
            sum.late_rows += part.late_rows;
            sum.malformed_rows += part.malformed_rows;
            sum.event_times = sum.event_times.into_iter().chain(part.event_times).reduce(EventTimes::merge);
        }
        for (sum, part) in self.sinks.iter_mut().zip(other.sinks.iter_mut().map(std::mem::take)) {
            sum.rows += part.rows;
            part.tail.iter().for_each(|rows| sum.extend_tail(rows));
        }
    }
}
