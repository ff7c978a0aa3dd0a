//! The sink.
//!
//! Writers put data files and their manifests where they will stay; no reader sees them until a snapshot
//! lists them. The commit entry names the manifests, and publishing commits that snapshot together with a
//! table property that holds the batch's id. So a batch that is published twice is in the table once.

mod commit;
mod create;
mod expire;
mod fit;
mod layout;
mod manifests;
mod metrics;
mod partition;
mod stage;
mod sweep;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use commit::{Committer, Pending};
use layout::{Layout, Owner, Plan};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;
use wasmill_connectors::{Batch, BuildContext, Durable, Publisher, RunContext, Sink, SinkWriter, stored};
use wasmill_model::{Error, OutputMode, Result, query::SinkSpec, refuse};

use crate::{
    catalog::{Catalog, same_table},
    metadata::Metadata,
};

const OPTIONS: &[&str] = &[
    "location",
    "table-property.",
    "snapshot-property.",
    "target-file-size-bytes",
    "compression-codec",
    "fanout-enabled",
    "snapshotsToRetain",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    version: crate::Version,
    table_uuid: Uuid,
    runs: Vec<sweep::Run>,
    pending: Option<Pending>,
}

pub(crate) struct IcebergSink {
    name: String,
    spec: SinkSpec,
    schema: SchemaRef,
    catalog: Arc<Catalog>,
    /// Known from the start on, or on a worker from the handover.
    plan: Option<Arc<Plan>>,
    /// On the driver alone.
    committer: Option<Arc<Committer>>,
    runs: Vec<sweep::Run>,
}

impl IcebergSink {
    pub fn new(spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Self> {
        if spec.output_mode == OutputMode::Update {
            refuse!("an Iceberg sink adds rows or replaces them all; use `outputMode: append` or `complete`");
        }
        let catalog = Catalog::new(&spec.options, OPTIONS, &context.storage)?.into();
        // Rows need never be sorted by partition, so there is nothing to turn on.
        spec.options.flag("fanout-enabled", true)?;
        spec.options.positive("snapshotsToRetain")?;
        let (name, spec) = (context.name.clone(), spec.clone());
        let sink = Self { name, spec, schema, catalog, plan: None, committer: None, runs: Vec::new() };
        // A worker leaves the catalog to the driver.
        if context.outline.is_none() {
            sink.check().map_err(|error| sink.catalog.blame(error))?;
        }
        Ok(sink)
    }

    /// Tries the query's columns on the table, or on the one that would be created.
    fn check(&self) -> Result<()> {
        let layout = |table: &_| Layout::new(table, &self.spec.options, Owner::default(), 0);
        let layout = match self.catalog.find()? {
            Some(table) => {
                let layout = layout(&table)?;
                self.catalog.files.0.locate(&layout.data_folder).map(|_| layout)?
            }
            None => {
                layout(&create::preview(create::creation(&self.spec, &self.schema, &self.catalog.files)?)?)?
            }
        };
        Plan::new(layout, self.schema.clone()).map(drop)
    }

    fn open(&mut self, context: &RunContext, state: Option<State>) -> Result<()> {
        let table = match (self.catalog.find()?, &state) {
            (Some(table), _) => table,
            (None, None) => {
                self.catalog.create(&create::creation(&self.spec, &self.schema, &self.catalog.files)?)?
            }
            (None, Some(_)) => refuse!(
                "the query has written to it before, and the catalog no longer has it; check `uri` and `table`, or \
                 use a new checkpoint location"
            ),
        };
        if let Some(state) = state {
            same_table(state.table_uuid, table.uuid())?;
            self.runs = state.runs;
        }
        if !create::is_partitioned_by(&table, &self.spec.partition_by) {
            (context.warn)(format!(
                "Iceberg table `{}` keeps its own partitioning, not `partitionBy`",
                self.catalog
            ));
        }
        let committer = Committer::new(self.catalog.clone(), table.uuid(), &self.name, &self.spec, context)?;
        self.committer = Some(committer.into());
        self.follow(&table)
    }

    /// Has the next writers use the table's current schema, partitioning and properties.
    fn follow(&mut self, table: &Metadata) -> Result<()> {
        let committer = self.committer()?;
        let layout = Layout::new(table, &self.spec.options, committer.owner, committer.epoch)?;
        if self.plan.as_ref().is_none_or(|plan| plan.layout != layout) {
            self.plan = Some(Plan::new(layout, self.schema.clone())?.into());
        }
        Ok(())
    }

    fn committer(&self) -> Result<Arc<Committer>> {
        self.committer.clone().ok_or_else(|| Error::bug("an Iceberg sink was used before its start"))
    }

    fn state(&mut self, batch: u64, reports: &[Value]) -> Result<State> {
        let committer = self.committer()?;
        let table = self.catalog.known().map_or_else(|| self.catalog.load(), Ok)?;
        // Going on would drop this batch's rows, and sweep files that the table holds.
        if let Some(published) = committer.published(&table)?.filter(|published| *published >= batch) {
            return Err(Error::fenced(format!(
                "it already has batch {published} of this query, and the checkpoint is at batch {batch}: another \
                 driver is running, or the checkpoint is an old copy; stop the other, or give the sink a new name"
            )));
        }
        self.follow(&table)?;
        sweep::note(&mut self.runs, committer.epoch, batch);
        let manifests = reports.iter().map(stored::decode::<Vec<_>>).collect::<Result<Vec<_>>>()?.concat();
        let replaces = self.spec.output_mode == OutputMode::Complete;
        Ok(State {
            version: crate::Version::First,
            table_uuid: committer.table_uuid,
            runs: self.runs.clone(),
            pending: (replaces || !manifests.is_empty()).then_some(Pending { batch, replaces, manifests }),
        })
    }
}

impl Sink for IcebergSink {
    fn description(&self) -> String {
        format!("IcebergSink[{}]", self.catalog)
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        let state = committed.map(|state| stored::decode(&state.value)).transpose()?.flatten();
        self.open(context, state).map_err(|error| self.catalog.blame(error))
    }

    fn handover(&self) -> Option<Value> {
        stored::encode(&self.plan.as_ref()?.layout).ok()
    }

    fn take_over(&mut self, _: &RunContext, handover: &Value) -> Result<()> {
        self.plan = Some(Plan::new(stored::decode(handover)?, self.schema.clone())?.into());
        Ok(())
    }

    fn writer(&self, batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        let plan =
            self.plan.clone().ok_or_else(|| Error::bug("an Iceberg sink was used before its start"))?;
        Ok(Box::new(stage::Stage::new(plan, self.catalog.files.clone(), batch.id)))
    }

    fn seal(&mut self, batch: Batch, reports: Vec<Value>, _flush: bool) -> Result<Durable> {
        let state = self.state(batch.id, &reports).map_err(|error| self.catalog.blame(error))?;
        Ok(Durable { value: stored::encode(&state)?, files: Vec::new() })
    }

    fn publish(&mut self, batch_id: u64, sealed: &Durable) -> Result<()> {
        self.publisher(batch_id, sealed).map_or(Ok(()), |publish| publish())
    }

    fn publisher(&mut self, _: u64, sealed: &Durable) -> Option<Publisher> {
        let (committer, state) = (self.committer(), stored::decode::<Option<State>>(&sealed.value));
        Some(Box::new(move || {
            let (committer, Some(pending)) = (committer?, state?.and_then(|state| state.pending)) else {
                return Ok(());
            };
            committer.publish(&pending).map_err(|error| committer.catalog.blame(error))
        }))
    }

    fn sweep(&mut self) -> Result<()> {
        sweep::sweep(&*self.committer()?, &self.runs).map_err(|error| self.catalog.blame(error))
    }
}
