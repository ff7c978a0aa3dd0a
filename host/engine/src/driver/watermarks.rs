//! The query's watermark: each stream has its own, and the slowest decides.
//!
//! If a stream's sources have lanes, its own watermark in turn waits for the slowest of those.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use wasmill_connectors::Lane;
use wasmill_model::{
    query::WatermarkSpec,
    time::{Micros, floor_to_millis},
};
use wasmill_sql::{NodeId, Op};

use crate::dataflow::{Domain, Graph, LaneTime};

const SECOND: Micros = 1_000_000;

struct Stream {
    node: NodeId,
    name: String,
    spec: WatermarkSpec,
    sources: Vec<String>,
    watermark: Micros,
    /// When one of its sources last had input.
    active_at: Micros,
    inlets: Vec<Inlet>,
}

/// A source that feeds a stream directly, with its lanes if it has any.
struct Inlet {
    node: NodeId,
    source: String,
    lanes: BTreeMap<Arc<str>, LaneMark>,
}

#[derive(Clone, Copy)]
struct LaneMark {
    watermark: Micros,
    /// When it last had rows, or a backlog.
    active_at: Micros,
}

/// What the name of a lane's stored watermark starts with.
fn lane_prefix(stream: &str, source: &str) -> String {
    format!("{stream}/{source}/")
}

impl Stream {
    /// Its watermark, held back by each lane that has not been quiet for `idleAfter`.
    fn slowest(&self, now: Micros) -> Micros {
        let counts =
            |lane: &&LaneMark| self.spec.idle_after.is_none_or(|span| now - lane.active_at < span.micros());
        let lanes = self.inlets.iter().flat_map(|inlet| inlet.lanes.values());
        lanes.filter(counts).map(|lane| lane.watermark).fold(self.watermark, Micros::min)
    }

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
            let inlet = |(node, source): (NodeId, String)| {
                let prefix = lane_prefix(name, &source);
                let lanes = stored.iter().filter_map(|(key, watermark)| {
                    Some((
                        key.strip_prefix(&prefix)?.into(),
                        LaneMark { watermark: *watermark, active_at: now },
                    ))
                });
                Inlet { node, source, lanes: lanes.collect() }
            };
            Some(Stream {
                node,
                name: name.clone(),
                spec: spec.clone(),
                sources: graph.sources_of(node),
                watermark,
                active_at: now,
                inlets: graph.direct_sources_of(node).into_iter().map(inlet).collect(),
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

    /// Takes in new lanes, which hold the watermark until they have had rows, and forgets those that have gone.
    pub fn note_lanes(&mut self, now: Micros, lanes_of: impl Fn(&str) -> Vec<Lane>) {
        for inlet in self.0.iter_mut().flat_map(|stream| &mut stream.inlets) {
            let mark = |Lane { name, has_backlog }| {
                let known =
                    inlet.lanes.get(&name).copied().unwrap_or(LaneMark { watermark: 0, active_at: now });
                (name, if has_backlog { LaneMark { active_at: now, ..known } } else { known })
            };
            inlet.lanes = lanes_of(&inlet.source).into_iter().map(mark).collect();
        }
    }

    pub fn observe_lanes(&mut self, now: Micros, times: impl Iterator<Item = LaneTime>) {
        for LaneTime { node, source, lane, time } in times {
            let Some(stream) = self.0.iter_mut().find(|stream| stream.node == node) else { continue };
            let watermark = stream.behind(time);
            let Some(inlet) = stream.inlets.iter_mut().find(|inlet| inlet.node == source) else { continue };
            let before = inlet.lanes.get(&lane).map_or(0, |known| known.watermark);
            inlet.lanes.insert(lane, LaneMark { watermark: watermark.max(before), active_at: now });
        }
    }

    /// The next batch's watermark. It never moves back from `last`: windows behind that have been emitted.
    pub fn propose(&self, domain: &Domain, now: Micros, last: Micros) -> Proposal {
        let streams = || self.0.iter().filter(|stream| domain.nodes.contains(&stream.node));
        let slowest =
            streams().filter(|stream| stream.holds_back(now)).map(|stream| stream.slowest(now)).min();
        let by_data = slowest.or(streams().map(|stream| stream.watermark).max()).unwrap_or(0).max(last);
        let all_idle = streams().all(|stream| stream.is_idle(now));
        let following = streams().filter(|stream| all_idle && stream.spec.advance_when_idle);
        Proposal {
            by_data,
            by_clock: following.map(|stream| stream.behind(now)).min().unwrap_or(0).max(by_data),
        }
    }

    pub fn stored(&self) -> IndexMap<String, Micros> {
        let mut stored = IndexMap::new();
        for stream in &self.0 {
            stored.insert(stream.name.clone(), stream.watermark);
            for inlet in &stream.inlets {
                let prefix = lane_prefix(&stream.name, &inlet.source);
                stored.extend(
                    inlet.lanes.iter().map(|(name, lane)| (format!("{prefix}{name}"), lane.watermark)),
                );
            }
        }
        stored
    }
}
