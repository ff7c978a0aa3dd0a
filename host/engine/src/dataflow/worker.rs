//! One partition: a shard of the state, its operators, and its instances of the query's functions.

use std::{collections::HashMap, ops::Range, time::Instant};

use wasmill_model::{Result, time::Micros};
use wasmill_operators::{Chunk, Operator, Routed, Step};
use wasmill_sql::NodeId;
use wasmill_state::{OperatorState, Shard, Usage};

use super::{
    Graph, Tally,
    host::Opener,
    task::{Local, Parcel, Scene, Task},
};

pub(super) struct Worker {
    pub local: Local,
    pub shard: Shard,
    keyed: HashMap<NodeId, Keyed>,
}

struct Keyed {
    operator: Box<dyn Operator>,
    state: Home,
}

enum Home {
    /// A position in the shard.
    Checkpoint(usize),
    /// Emptied when the operator finishes.
    Scratch(OperatorState),
}

impl Worker {
    /// A process evaluates static nodes alone, so there this worker has `static_groups` instead of its shard's.
    pub fn new(
        mut opener: Opener,
        mut shard: Shard,
        static_groups: Range<usize>,
        targets: usize,
    ) -> Result<Self> {
        let Graph { plan, blueprints, .. } = opener.graph;
        let (mut keyed, mut positions) = (HashMap::new(), 0..);
        for (node, blueprint) in blueprints.iter().enumerate() {
            let Some(blueprint) = blueprint else { continue };
            let state = match plan.nodes[node].id.as_ref().and_then(|_| positions.next()) {
                Some(position) => {
                    shard.operators[position].reads_changes = blueprint.reads_changes;
                    Home::Checkpoint(position)
                }
                None => {
                    let groups =
                        if plan.nodes[node].streaming { shard.groups() } else { static_groups.clone() };
                    Home::Scratch(OperatorState::new(groups, &blueprint.tables))
                }
            };
            keyed.insert(node, Keyed { operator: (blueprint.build)(&mut opener)?, state });
        }
        fn unopened<T>(count: usize) -> Vec<Option<T>> {
            std::iter::repeat_with(|| None).take(count).collect()
        }
        let local = Local {
            partition: opener.partition,
            scalars: unopened(plan.scalars.len()),
            runners: unopened(plan.nodes.len() + targets),
            writers: unopened(targets),
            tally: Tally::new(plan.nodes.len(), targets),
        };
        Ok(Self { local, shard, keyed })
    }

    /// Pushes this shard's share of a keyed node's input, and then perhaps finishes the node.
    pub fn run_keyed(
        &mut self,
        scene: &Scene,
        node: NodeId,
        inputs: &[Vec<Routed>],
        finish: bool,
    ) -> Result<Vec<Parcel>> {
        let Keyed { operator, state: home } = self.keyed.get_mut(&node).expect("a keyed node");
        let (state, is_scratch) = match home {
            Home::Checkpoint(position) => (&mut self.shard.operators[*position], false),
            Home::Scratch(state) => (state, true),
        };
        let (batch_id, batch_time) = (scene.instants.batch_id, scene.instants.time);
        let watermark = scene.graph.watermark_at(node, scene.watermarks[node].current);
        let late_watermark = scene.graph.watermark_at(node, scene.watermarks[node].late);
        Task::run(scene, &mut self.local, node, |at| {
            // Backwards, so that initial state comes before the stream.
            for (input, parts) in inputs.iter().enumerate().rev() {
                Chunk::gather(parts, state.groups(), &mut |chunk| {
                    at.task.check()?;
                    operator.push(
                        input,
                        chunk,
                        state,
                        &mut Step { batch_id, batch_time, watermark, late_watermark, output: at },
                    )
                })?;
            }
            if is_scratch {
                let mut usage = Usage::default();
                state.take_usage(&mut usage);
                at.task.within_memory(node, usage.memory_bytes)?;
            }
            if finish {
                let began = Instant::now();
                operator.finish(
                    state,
                    &mut Step { batch_id, batch_time, watermark, late_watermark, output: at },
                )?;
                at.task.local.tally.nodes[node].finish_time += began.elapsed();
                if let Some(blueprint) = scene.graph.blueprints[node].as_ref().filter(|_| is_scratch) {
                    *state = OperatorState::new(state.groups(), &blueprint.tables);
                }
            }
            Ok(())
        })
    }

    pub fn next_wake(&mut self) -> Option<Micros> {
        let wake = |keyed: &Keyed| match keyed.state {
            Home::Checkpoint(position) => keyed.operator.next_wake(&mut self.shard.operators[position]),
            Home::Scratch(_) => None,
        };
        self.keyed.values().filter_map(wake).min()
    }
}
