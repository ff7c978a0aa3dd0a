//! The query's watermark: each stream has its own, and the slowest decides.

use indexmap::IndexMap;
use wasmill_model::{
    query::WatermarkSpec,
    time::{Micros, floor_to_millis},
};
use wasmill_sql::{NodeId, Op};

use crate::dataflow::Graph;

const SECOND: Micros = 1_000_000;

struct Stream {
    node: NodeId,
    name: String,
    spec: WatermarkSpec,
    sources: Vec<String>,
    watermark: Micros,
    /// When one of its sources last had input.
    active_at: Micros,
}

impl Stream {
    fn is_idle(&self, now: Micros) -> bool {
        let by_default = self.spec.advance_when_idle.then(|| self.spec.delay.micros().max(SECOND));
        self.spec
            .idle_after
            .map(|span| span.micros())
            .or(by_default)
            .is_some_and(|patience| now - self.active_at >= patience)
    }

    fn holds_back(&self, now: Micros) -> bool {
        self.spec.idle_after.is_none() || !self.is_idle(now)
    }

    fn behind(&self, time: Micros) -> Micros {
        floor_to_millis(floor_to_millis(time).saturating_sub(self.spec.delay.micros()))
    }
}

pub(crate) struct Watermarks(Vec<Stream>);

pub(crate) struct Proposal {
    /// What the rows so far justify.
    pub by_data: Micros,
    /// With `advanceWhenIdle`, perhaps later.
    pub by_clock: Micros,
}

impl Watermarks {
    pub fn new(graph: &Graph, stored: &IndexMap<String, Micros>, now: Micros) -> Self {
        let stream = |(node, planned): (NodeId, &wasmill_sql::Node)| {
            let (Op::Watermark { spec, .. }, Some(name)) = (&planned.op, &planned.id) else { return None };
            let watermark = stored.get(name).copied().unwrap_or(0);
            Some(Stream {
                node,
                name: name.clone(),
                spec: spec.clone(),
                sources: graph.sources_of(node),
                watermark,
                active_at: now,
            })
        };
        Self(graph.plan.nodes.iter().enumerate().filter_map(stream).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the mere passing of time can move the watermark.
    pub fn watches_clock(&self) -> bool {
        self.0.iter().any(|stream| stream.spec.idle_after.is_some() || stream.spec.advance_when_idle)
    }

    pub fn note_activity(&mut self, now: Micros, has_input: impl Fn(&str) -> bool) {
        let active = self.0.iter_mut().filter(|stream| stream.sources.iter().any(|source| has_input(source)));
        active.for_each(|stream| stream.active_at = now);
    }

    pub fn observe(&mut self, latest_time: impl Fn(NodeId) -> Option<Micros>) {
        for stream in &mut self.0 {
            if let Some(latest) = latest_time(stream.node) {
                stream.watermark = stream.watermark.max(stream.behind(latest));
            }
        }
    }

    /// The next batch's watermark. It never moves back from `last`: windows behind that have been emitted.
    pub fn propose(&self, now: Micros, last: Micros) -> Proposal {
        let slowest =
            self.0.iter().filter(|stream| stream.holds_back(now)).map(|stream| stream.watermark).min();
        let by_data = slowest.or(self.0.iter().map(|stream| stream.watermark).max()).unwrap_or(0).max(last);
        let all_idle = self.0.iter().all(|stream| stream.is_idle(now));
        let following = self.0.iter().filter(|stream| all_idle && stream.spec.advance_when_idle);
        Proposal {
            by_data,
            by_clock: following.map(|stream| stream.behind(now)).min().unwrap_or(0).max(by_data),
        }
    }

    pub fn stored(&self) -> IndexMap<String, Micros> {
        self.0.iter().map(|stream| (stream.name.clone(), stream.watermark)).collect()
    }
}
