//! A plan with what running it needs to know: who reads each node, and which nodes are keyed.

use std::{collections::BTreeSet, sync::Arc};

use indexmap::IndexMap;
use wasmill_connectors::Table;
use wasmill_expr::Expr;
use wasmill_model::{Result, Zone, time::Micros};
use wasmill_operators::{Blueprint, Panes};
use wasmill_sandbox::Module;
use wasmill_sql::{Node, NodeId, Op, Plan};
use wasmill_state::Layout;

use crate::NamedTables;

#[derive(Clone, Copy)]
pub(crate) enum Reader {
    /// A node, and which of its inputs this is.
    Node(NodeId, usize),
    Sink(usize),
}

pub(crate) struct Graph {
    pub plan: Plan,
    pub tables: IndexMap<String, Arc<dyn Table>>,
    pub modules: IndexMap<String, Arc<Module>>,
    pub zone: Zone,
    pub readers: Vec<Vec<Reader>>,
    pub blueprints: Vec<Option<Blueprint>>,
    /// For each node that unnests sliding windows for an aggregation.
    pub panes: Vec<Option<Panes>>,
    /// For each filter whose reader drops some of its columns.
    pub narrowings: Vec<Option<Narrowing>>,
    /// How far each node's watermark lies behind its domain's. `None` if none reaches it.
    lags: Vec<Option<Micros>>,
    pub domains: Vec<Domain>,
    pub statics_vary: bool,
}

/// Nodes that share a watermark: those linked by rows that have passed a watermark node.
///
/// Branches that never meet have one each, as they would as separate queries in Spark. So a sink
/// that selects rare rows does not hold up the windows of another.
pub(crate) struct Domain {
    pub nodes: Vec<NodeId>,
    /// The names of its nodes in the checkpoint. Its watermark is stored under each, so it survives while one is left.
    pub names: Vec<String>,
    /// A move of the watermark calls for a batch even without input.
    pub follows_watermark: bool,
}

/// A projection that follows a filter, so that the filter copies only the columns that are read.
pub(crate) struct Narrowing {
    pub project: NodeId,
    pub kept: Vec<usize>,
    /// The projection's, over the kept columns.
    pub columns: Vec<Expr>,
}

impl Narrowing {
    fn new(plan: &Plan, filter: NodeId, project: NodeId) -> Option<Self> {
        let (Op::Filter(_), Op::Project(columns)) = (&plan.nodes[filter].op, &plan.nodes[project].op) else {
            return None;
        };
        let kept = Vec::from_iter(columns.iter().flat_map(Expr::columns).collect::<BTreeSet<_>>());
        // A failing function's dead letter shows the whole row.
        if kept.len() == plan.nodes[filter].schema.fields().len() || columns.iter().any(Expr::calls_guests) {
            return None;
        }
        let rank = |column: usize| kept.partition_point(|other| *other < column);
        let columns = columns.iter().map(|column| column.clone().remap_columns(&rank)).collect();
        Some(Self { project, kept, columns })
    }
}

fn domains(plan: &Plan, blueprints: &[Option<Blueprint>], lags: &[Option<Micros>]) -> Vec<Domain> {
    let mut groups: Vec<Vec<NodeId>> = Vec::new();
    for (id, node) in plan.nodes.iter().enumerate() {
        let upstream = groups.extract_if(.., |group| node.inputs.iter().any(|input| group.contains(input)));
        let mut group: Vec<NodeId> = upstream.flatten().collect();
        if !group.is_empty() || (node.streaming && matches!(node.op, Op::Watermark { .. })) {
            group.push(id);
            groups.push(group);
        }
    }
    let follows = |node: &NodeId| {
        lags[*node].is_some() && blueprints[*node].iter().any(|blueprint| blueprint.follows_watermark)
    };
    let domain = |nodes: Vec<NodeId>| Domain {
        names: nodes.iter().filter_map(|node| plan.nodes[*node].id.clone()).collect(),
        follows_watermark: nodes.iter().any(follows),
        nodes,
    };
    groups.into_iter().map(domain).collect()
}

impl Graph {
    pub fn new(
        plan: Plan,
        tables: NamedTables,
        modules: IndexMap<String, Arc<Module>>,
        zone: Zone,
    ) -> Result<Self> {
        let mut readers = vec![Vec::new(); plan.nodes.len()];
        let (mut lags, mut output_lags) = (Vec::new(), Vec::<Option<Micros>>::new());
        for (id, node) in plan.nodes.iter().enumerate() {
            node.inputs
                .iter()
                .enumerate()
                .for_each(|(position, input)| readers[*input].push(Reader::Node(id, position)));
            let lag = node.inputs.iter().filter_map(|input| output_lags[*input]).max();
            lags.push(lag);
            output_lags.push(match &node.op {
                Op::Watermark { .. } if node.streaming => Some(0),
                Op::StreamJoin(join) => lag.map(|lag| lag.saturating_add(join.output_lag)),
                Op::Stateful(stateful) => lag.filter(|_| stateful.output_time.is_some()),
                _ => lag,
            });
        }
        plan.sinks.iter().enumerate().for_each(|(index, sink)| readers[sink.input].push(Reader::Sink(index)));
        let blueprints: Vec<_> =
            plan.nodes.iter().map(|node| wasmill_operators::blueprint(&plan, node)).collect::<Result<_>>()?;
        let domains = domains(&plan, &blueprints, &lags);
        let sole_reader = |node: NodeId| {
            if let [Reader::Node(reader, _)] = readers[node][..] { Some(reader) } else { None }
        };
        Ok(Self {
            panes: (0..plan.nodes.len()).map(|node| Panes::new(&plan, node, sole_reader)).collect(),
            narrowings: (0..plan.nodes.len())
                .map(|node| Narrowing::new(&plan, node, sole_reader(node)?))
                .collect(),
            statics_vary: plan.nodes.iter().any(varies),
            plan,
            domains,
            tables: tables.into_iter().collect(),
            modules,
            zone,
            readers,
            blueprints,
            lags,
        })
    }

    /// What a node sees when its domain's watermark is `watermark`.
    pub fn watermark_at(&self, node: NodeId, watermark: Micros) -> Option<Micros> {
        self.lags[node].map(|lag| watermark.saturating_sub(lag))
    }

    /// The nodes whose state is in the checkpoint, with their names there.
    pub fn stateful(&self) -> impl Iterator<Item = (NodeId, &str, &Blueprint)> {
        let nodes = self.plan.nodes.iter().zip(&self.blueprints).enumerate();
        nodes.filter_map(|(id, (node, blueprint))| Some((id, node.id.as_deref()?, blueprint.as_ref()?)))
    }

    pub fn layouts(&self) -> Vec<(&str, &[Layout])> {
        self.stateful().map(|(_, name, blueprint)| (name, &blueprint.tables[..])).collect()
    }

    /// `None` for a source that leads to no sink.
    pub fn source_node(&self, name: &str) -> Option<NodeId> {
        self.plan.nodes.iter().position(|node| matches!(&node.op, Op::Source(input) if input.name == name))
    }

    /// The names of the sources upstream of a node.
    pub fn sources_of(&self, node: NodeId) -> Vec<String> {
        let mut reached = vec![false; node + 1];
        reached[node] = true;
        let mut names = Vec::new();
        for (id, node) in self.plan.nodes[..=node].iter().enumerate().rev() {
            if reached[id] {
                node.inputs.iter().for_each(|input| reached[*input] = true);
                names.extend(if let Op::Source(input) = &node.op { Some(input.name.clone()) } else { None });
            }
        }
        names
    }

    /// The sources whose rows reach a node with no keyed node between, and so lane by lane.
    pub fn direct_sources_of(&self, node: NodeId) -> Vec<(NodeId, String)> {
        let mut reached = vec![false; node + 1];
        reached[node] = true;
        let mut sources = Vec::new();
        for id in (0..=node).rev().filter(|id| self.blueprints[*id].is_none()) {
            match &self.plan.nodes[id].op {
                _ if !reached[id] => {}
                Op::Source(input) => sources.push((id, input.name.clone())),
                _ => self.plan.nodes[id].inputs.iter().for_each(|input| reached[*input] = true),
            }
        }
        sources
    }

    /// The keyed nodes that are streaming, or those that are not, in the order in which they run.
    pub fn keyed(&self, streaming: bool) -> impl Iterator<Item = NodeId> {
        (0..self.blueprints.len())
            .filter(move |id| self.blueprints[*id].is_some() && self.plan.nodes[*id].streaming == streaming)
    }
}

/// Whether a static node can give other rows in another batch, as with `current_date()`.
pub(super) fn varies(node: &Node) -> bool {
    let varies = |expr: &Expr| expr.is_random() || expr.any(&|part| matches!(part, Expr::BatchTime));
    match &node.op {
        _ if node.streaming => false,
        Op::Project(columns) => columns.iter().any(varies),
        Op::Filter(condition) => varies(condition),
        Op::Lookup(join) => join.condition.iter().any(varies),
        _ => false,
    }
}
