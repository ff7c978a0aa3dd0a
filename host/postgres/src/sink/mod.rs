//! The sink, which writes each batch exactly once.
//!
//! Writers stage the rows in the checkpoint. `seal` sends them in a transaction and leaves it open, so
//! whatever PostgreSQL will not accept fails the batch before the checkpoint has it. `publish` then
//! commits. If that transaction is lost, the staged rows are sent again, and the batch's id, which
//! [`marker`] stores in the same transaction, tells whether that is still needed.

mod columns;
mod encode;
mod load;
mod marker;
mod session;
mod target;
mod upsert;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use load::{Job, Load, Mode, Run};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use session::Session;
use wasmill_connectors::{
    Batch, BuildContext, Durable, RunContext, Sink, SinkWriter,
    changes::Changes,
    staging::{Staged, Staging},
    stored,
};
use wasmill_model::{Error, OutputMode, Result, query::SinkSpec, refuse, types};
use wasmill_storage::Store;

use crate::{
    names::{self, TableName},
    settings::Settings,
};

/// The last three tune Spark's writer, and have no effect here.
const NAMES: &[&str] =
    &["dbtable", "markerTable", "truncate", "batchsize", "isolationLevel", "numPartitions"];

pub fn sink(spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Box<dyn Sink>> {
    let options = &spec.options;
    let settings = Settings::parse(options, NAMES, context)?.for_writing();
    if !spec.partition_by.is_empty() {
        refuse!(
            "a PostgreSQL sink takes no `partitionBy`; remove it, and create the table with PARTITION BY"
        );
    }
    let truncate = options.flag("truncate", false)?;
    let mode = match Changes::of(spec, &schema)? {
        Some(changes) => Mode::Upsert(changes),
        None if spec.output_mode == OutputMode::Complete => Mode::Replace { truncate },
        None => Mode::Append,
    };
    let marker_table = options.get("markerTable").map(|name| TableName::parse("markerTable", name));
    let load = Load {
        table: TableName::parse("dbtable", options.require("dbtable")?)?,
        marker_table: marker_table.transpose()?,
        columns: types::ddl(schema.fields()),
        mode,
        staged: Staged::default(),
    };
    if schema.fields().is_empty() {
        refuse!("the sink has no columns; select at least one");
    }
    for column in load.mode.columns_sent(schema.fields().len()) {
        names::check(schema.field(column).name())
            .map_err(|error| error.context("rename a column with AS"))?;
    }
    types::parse_schema(&load.columns)?;
    Ok(Box::new(PostgresSink {
        name: context.name.clone(),
        store: context.storage.store.clone(),
        settings: settings.into(),
        load,
        staging: None,
        running: None,
    }))
}

struct PostgresSink {
    name: String,
    store: Arc<dyn Store>,
    settings: Arc<Settings>,
    /// What each batch does, but for its rows.
    load: Load,
    staging: Option<Staging>,
    /// `None` on a worker.
    running: Option<Running>,
}

struct Running {
    run: Arc<Run>,
    session: Arc<Mutex<Session>>,
    /// The batch that `seal` last gave to the session.
    sealed: Option<u64>,
    /// The last batch that changed the table.
    written: Option<u64>,
    /// The last published batch's files, which recovery may need until there is a later one.
    published: Staged,
}

/// The sink's part of a commit entry.
#[derive(Serialize, Deserialize)]
struct Sealed {
    /// The last batch before this one that changed the table.
    previous: Option<u64>,
    load: Option<Load>,
}

fn not_started() -> Error {
    Error::bug("the sink has not been started")
}

impl Sink for PostgresSink {
    fn description(&self) -> String {
        format!("PostgresSink[{}, {}]", self.settings.server, self.load.table)
    }

    fn start(&mut self, context: &RunContext, _committed: Option<&Durable>) -> Result<()> {
        let staging = self.staging.insert(Staging::new(self.store.clone(), context)).clone();
        let zone = self.settings.zone;
        let run = Arc::new(Run { sink: self.name.clone(), context: context.clone(), staging, zone });
        let session = Session::shared(&self.settings, context);
        session.lock().prepare(&run, &self.load)?;
        self.running =
            Some(Running { run, session, sealed: None, written: None, published: Staged::default() });
        Ok(())
    }

    fn ordered(&self) -> bool {
        matches!(self.load.mode, Mode::Upsert(_))
    }

    fn handover(&self) -> Option<Value> {
        self.staging.as_ref().filter(|_| !self.ordered()).map(Staging::handover)
    }

    fn take_over(&mut self, context: &RunContext, handover: &Value) -> Result<()> {
        self.staging = Some(Staging::take_over(self.store.clone(), context, handover)?);
        Ok(())
    }

    fn writer(&self, batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        let (mode, zone) = (self.load.mode.clone(), self.settings.zone);
        Ok(self.staging.as_ref().ok_or_else(not_started)?.writer(batch, move |rows| match &mode {
            Mode::Upsert(changes) => changes.check(rows, zone),
            _ => Ok(()),
        }))
    }

    fn seal(&mut self, batch: Batch, reports: Vec<Value>, _flush: bool) -> Result<Durable> {
        let running = self.running.as_mut().ok_or_else(not_started)?;
        let load = Load { staged: Staged::of(&reports)?, ..self.load.clone() };
        let (previous, files) = (running.written, load.staged.files());
        let load = (load.staged.rows() > 0 || matches!(load.mode, Mode::Replace { .. })).then_some(load);
        if let Some(load) = load.clone() {
            running.session.lock().send(Job {
                run: running.run.clone(),
                batch_id: batch.id,
                previous,
                load,
            })?;
            running.sealed = Some(batch.id);
        }
        Ok(Durable { value: stored::encode(&Sealed { previous, load })?, files })
    }

    fn publish(&mut self, batch_id: u64, sealed: &Durable) -> Result<()> {
        let running = self.running.as_mut().ok_or_else(not_started)?;
        let Sealed { previous, load } = stored::decode(&sealed.value)?;
        running.written = load.as_ref().map(|_| batch_id).or(previous);
        let Some(load) = load else { return Ok(()) };
        let (staged, run) = (load.staged.clone(), running.run.clone());
        let recovered = (running.sealed != Some(batch_id)).then_some(Job { run, batch_id, previous, load });
        running.session.lock().commit(recovered)?;
        match std::mem::replace(&mut running.published, staged) {
            earlier if earlier != running.published => running.run.staging.discard(&earlier),
            _ => Ok(()),
        }
    }
}
