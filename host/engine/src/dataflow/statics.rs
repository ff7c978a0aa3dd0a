//! Evaluates the nodes that depend on no stream, and again when what they depend on has changed.

use arrow::compute::concat_batches;
use serde::{Deserialize, Serialize};
use wasmill_connectors::{Scan, Split};
use wasmill_model::Result;
use wasmill_operators::Lookup;
use wasmill_sql::{Join, NodeId, Op};

use super::{Dataflow, Reader, scan_of, task::Task, waves};
use crate::memory::Ready;

/// Which reading of a static table a step joins with.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// Rises each time that the table is to be read again.
    pub count: u64,
    pub version: Option<i64>,
    /// For workers.
    pub outline: Option<serde_json::Value>,
}

impl Dataflow {
    /// `before` is what the last step used, if there was one.
    pub(super) fn run_statics(&mut self, before: Option<&[Reading]>) -> Result<()> {
        if before == Some(&self.step.tables) && !self.graph.statics_vary {
            return Ok(());
        }
        self.passed_over = self.up_to_date(before);
        let graph = self.graph.clone();
        let wanted: Vec<NodeId> = (0..graph.plan.nodes.len()).filter(|id| !self.passed_over[*id]).collect();
        for &id in &wanted {
            self.lookups[id] = None;
            self.release(id);
        }
        for id in wanted {
            let node = &graph.plan.nodes[id];
            match &node.op {
                Op::Table(input) => {
                    let (position, _, table) = graph.tables.get_full(&input.name).expect("a planned table");
                    let Reading { version, outline, .. } = self.step.tables[position].clone();
                    let scan = Scan { version, outline, ..scan_of(input) };
                    self.read_static(id, table.splits(&scan)?)?
                }
                Op::Values(rows) => self.read_static(id, vec![Ready::split(rows.clone())])?,
                Op::Lookup(join) => self.build_lookup(id, join)?,
                _ if !node.streaming && graph.blueprints[id].is_some() => self.run_and_sort(id, true)?,
                _ => {}
            }
        }
        self.passed_over.fill(false);
        Ok(())
    }

    /// For each node, whether it can do without static rows this time.
    fn up_to_date(&self, before: Option<&[Reading]>) -> Vec<bool> {
        let (graph, nodes) = (&self.graph, &self.graph.plan.nodes);
        let mut stale = Vec::new();
        for node in nodes {
            let changed = match (&node.op, before) {
                (_, None) => true,
                (Op::Table(input), Some(before)) => graph
                    .tables
                    .get_index_of(&input.name)
                    .is_some_and(|at| before[at] != self.step.tables[at]),
                _ => super::graph::varies(node),
            };
            stale.push(changed || node.inputs.iter().any(|input| !nodes[*input].streaming && stale[*input]));
        }
        let mut current = vec![true; nodes.len()];
        for (id, node) in nodes.iter().enumerate().rev() {
            let is_content = |reader: &Reader| matches!(*reader, Reader::Node(reader, _) if current[reader]);
            current[id] = match node.streaming {
                true => self.seeded[id] || !stale[id],
                false => graph.readers[id].iter().all(is_content),
            };
        }
        current
    }

    fn read_static(&mut self, node: NodeId, splits: Vec<Box<dyn Split>>) -> Result<()> {
        for wave in waves(splits.into_iter().map(|split| (node, split)).collect(), self.workers.len()) {
            self.read(wave.shares)?.into_iter().for_each(|(_, parcels)| self.sort(parcels));
            self.drain_static()?;
        }
        Ok(())
    }

    /// Lets the keyed nodes take what waits for them, so that it does not pile up.
    fn drain_static(&mut self) -> Result<()> {
        self.graph.clone().keyed(false).try_for_each(|node| self.run_and_sort(node, false))
    }

    fn build_lookup(&mut self, id: NodeId, join: &Join) -> Result<()> {
        let graph = self.graph.clone();
        let node = &graph.plan.nodes[id];
        let [probe, build] = std::mem::take(&mut self.inboxes[id].whole);
        let [probe_schema, build_schema] = [0, 1].map(|input| &graph.plan.nodes[node.inputs[input]].schema);
        let build = concat_batches(build_schema, &build)?;
        self.lookups[id] = Some(Lookup::new(join, probe_schema, build, &node.schema)?);
        for rows in probe {
            let (scene, workers) = self.scene();
            let lookup = scene.lookups[id].as_ref().expect("just built");
            let parcels = Task::run(&scene, &mut workers[0].local, id, |at| lookup.probe(&rows, at))?;
            self.sort(parcels);
            self.drain_static()?;
        }
        if !node.streaming {
            self.lookups[id] = None;
            self.release(id);
        }
        Ok(())
    }
}
