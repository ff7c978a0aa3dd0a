//! What a worker must be told in order to plan a query as the driver has.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::array::RecordBatch;
use indexmap::IndexMap;
use wasmill_connectors::Source;
use wasmill_model::Result;
use wasmill_sandbox::Module;
use wasmill_state::Manifest;

use super::{
    protocol::{Opening, Request},
    session::summary,
    wire::Message,
};
use crate::{
    checkpoint::{Commit, Lease},
    dataflow::{Graph, Target},
    query::{Setting, all_sinks},
};

pub(crate) struct Brief {
    /// With no seats and no state.
    opening: Opening,
    /// An empty batch for each source that the driver reads.
    schemas: Vec<RecordBatch>,
    /// By digest.
    modules: HashMap<String, Arc<Module>>,
    pub(super) parallelism: Option<usize>,
}

impl Brief {
    /// The sinks must have been started.
    pub fn new(
        setting: &Setting,
        graph: &Graph,
        sources: &IndexMap<String, Box<dyn Source>>,
        targets: &[Target],
        lease: &Lease,
    ) -> Self {
        let (spec, environment) = (&setting.spec, &setting.environment);
        let shipped = || sources.iter().filter(|(_, source)| !source.is_portable());
        let handover = |((name, _), target): ((&str, _), &Target)| {
            let sink = target.shared()?;
            let sink = sink.lock();
            Some((name.into(), sink.handover().filter(|_| !sink.ordered())?))
        };
        let outlines = sources.iter().map(|(name, source)| (name, source.outline()));
        let outlines = outlines.chain(graph.tables.iter().map(|(name, table)| (name, table.outline())));
        let names_tables = spec.clone().connectors().iter().any(|connector| connector.table.is_some());
        let warehouse = environment.warehouse.as_ref().filter(|_| names_tables);
        let opening = Opening {
            name: spec.name.clone().unwrap_or_default(),
            document: spec.document().clone(),
            secrets: setting.secrets.values().clone(),
            modules: graph
                .modules
                .iter()
                .map(|(alias, module)| (alias.clone(), module.sha256().into()))
                .collect(),
            shipped_sources: shipped()
                .map(|(name, source)| (name.clone(), source.hidden_columns()))
                .collect(),
            handovers: all_sinks(spec).zip(targets).filter_map(handover).collect(),
            outlines: outlines.filter_map(|(name, outline)| Some((name.clone(), outline?))).collect(),
            plan: summary(graph),
            base: environment.storage.base().into(),
            grants: environment.storage.grants().to_vec(),
            limits: environment.runtime.sandbox.limits().clone(),
            query_memory: environment.runtime.query_memory,
            warehouse: warehouse.map(|warehouse| warehouse.root().into()),
            checkpoint: lease.checkpoint.root.clone(),
            query_id: lease.query_id.clone(),
            epoch: lease.epoch,
            attempt: lease.attempt.clone(),
            seats: Vec::new(),
            seat: 0,
            stored: Manifest::default(),
            manifest: Manifest::default(),
            have_run: Vec::new(),
        };
        Self {
            opening,
            schemas: shipped().map(|(_, source)| RecordBatch::new_empty(source.schema())).collect(),
            modules: graph.modules.values().map(|module| (module.sha256().into(), module.clone())).collect(),
            parallelism: spec.parallelism,
        }
    }

    /// Whether the driver reads this source.
    pub(super) fn ships(&self, source: &str) -> bool {
        self.opening.shipped_sources.contains_key(source)
    }

    /// The request that opens a seat's session, with the components that have these digests.
    pub(super) fn opening(
        &self,
        (seats, seat): (&[Range<usize>], usize),
        (stored, last): (&Manifest, &Commit),
        digests: &[String],
    ) -> Result<Vec<u8>> {
        let opening = Opening {
            seats: seats.to_vec(),
            seat,
            stored: stored.clone(),
            manifest: last.state.clone(),
            have_run: last.operators.keys().cloned().collect(),
            ..self.opening.clone()
        };
        let message =
            self.schemas.iter().try_fold(Message::new(&Request::Open(opening.into()))?, Message::rows)?;
        let components = digests.iter().filter_map(|digest| self.modules.get(digest));
        Ok(components.map(|module| module.component()).try_fold(message, Message::blob)?.finish())
    }
}
