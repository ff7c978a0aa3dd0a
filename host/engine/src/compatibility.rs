//! Whether a changed query can go on from a checkpoint.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_connectors::Durable;
use wasmill_model::{QuerySpec, Result, refuse};

use crate::{checkpoint::Head, dataflow::Graph, query::all_sinks};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Compatibility {
    /// Why the query cannot use the checkpoint. Empty if it can.
    pub refusals: Vec<String>,
    /// What differs, and is allowed.
    pub changes: Vec<String>,
}

impl Compatibility {
    pub fn require(&self) -> Result<()> {
        if self.refusals.is_empty() {
            return Ok(());
        }
        refuse!(
            "the query cannot use its checkpoint: {}. Undo the change, or start afresh with a new `checkpointLocation`",
            self.refusals.join("; ")
        )
    }

    pub(crate) fn judge(spec: &QuerySpec, graph: &Graph, head: &Head) -> Result<Self> {
        let mut verdict = Self::default();
        verdict.sources(spec, head);
        verdict.sinks(spec, head);
        verdict.operators(graph, head)?;
        Ok(verdict)
    }

    fn sources(&mut self, spec: &QuerySpec, head: &Head) {
        let committed = head
            .commit
            .iter()
            .flat_map(|commit| &commit.sources)
            .map(|(name, source)| (name, &source.format));
        let planned = head
            .planned
            .iter()
            .flat_map(|planned| &planned.inputs)
            .map(|(name, input)| (name, &input.format));
        let stored: indexmap::IndexMap<_, _> = committed.chain(planned).collect();
        let added: Vec<_> =
            spec.sources.keys().filter(|name| !stored.is_empty() && !stored.contains_key(name)).collect();
        for (name, format) in stored {
            match spec.sources.get(name) {
                None => self.changes.push(format!("source `{name}` is no longer read")),
                Some(source) if source.format.eq_ignore_ascii_case(format) => {}
                Some(source) => self.refusals.push(format!(
                    "source `{name}` had the format `{format}` and now has `{}` (a source with a new name starts afresh)",
                    source.format
                )),
            }
        }
        self.changes
            .extend(added.iter().map(|name| format!("source `{name}` is new, and is read from its start")));
    }

    fn sinks(&mut self, spec: &QuerySpec, head: &Head) {
        let Some(commit) = &head.commit else { return };
        for (name, stored) in &commit.sinks {
            if all_sinks(spec)
                .any(|(new, sink)| new == name && sink.format.eq_ignore_ascii_case(&stored.format))
            {
                continue;
            }
            if stored.holds_rows || (!head.published && stored.durable != Durable::default()) {
                self.refusals.push(format!(
                    "the {} sink `{name}` is gone but may have committed rows to publish (run the old query once and stop it cleanly first)",
                    stored.format
                ));
            } else {
                self.changes.push(format!("the {} sink `{name}` is no longer written", stored.format));
            }
        }
        let added = all_sinks(spec).filter(|(name, _)| !commit.sinks.contains_key(*name));
        self.changes.extend(
            added.map(|(name, _)| format!("sink `{name}` is new, and gets rows from the next batch on")),
        );
    }

    fn operators(&mut self, graph: &Graph, head: &Head) -> Result<()> {
        let Some(commit) = head.commit.as_ref().filter(|commit| !commit.sources.is_empty()) else {
            return Ok(());
        };
        for id in commit.operators.keys().filter(|id| graph.stateful().all(|(_, new, _)| new != *id)) {
            self.refusals
                .push(format!("the stateful step `{id}` is gone or renamed, and its state would be lost"));
        }
        for (_, id, blueprint) in graph.stateful() {
            let Some(stored) = commit.operators.get(id) else {
                self.changes.push(format!("the stateful step `{id}` is new, and starts with no state"));
                continue;
            };
            if stored.kind != blueprint.name {
                self.refusals.push(format!("`{id}` was {} and is now {}", stored.kind, blueprint.name));
                continue;
            }
            if stored.fingerprint != blueprint.fingerprint {
                self.refusals
                    .push(format!("`{id}` had {} and now has {}", stored.fingerprint, blueprint.fingerprint));
            }
            let label = |name: &str| {
                if name.is_empty() { format!("`{id}`") } else { format!("state `{name}` of `{id}`") }
            };
            for layout in &blueprint.tables {
                let label = label(&layout.name);
                match commit.state.table(id, &layout.name) {
                    None => self.changes.push(format!("{label} is new, and starts empty")),
                    Some(table) => match table.conflict(layout)? {
                        Some(conflict) => self.refusals.push(format!("{label} {conflict}")),
                        None if table.needs_migration(layout) => {
                            let [old, new] = [&table.value_schema()?, &layout.value]
                                .map(|schema| wasmill_model::types::ddl(schema.fields()));
                            self.changes.push(format!("{label} is converted from ({old}) to ({new})"));
                        }
                        None => {}
                    },
                }
            }
            let stored = commit.state.tables.iter().filter(|table| table.operator == id);
            let dropped =
                stored.filter(|table| blueprint.tables.iter().all(|layout| layout.name != table.name));
            self.changes.extend(dropped.map(|table| format!("{} is dropped", label(&table.name))));
        }
        Ok(())
    }
}
