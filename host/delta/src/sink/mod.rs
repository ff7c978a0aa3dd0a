//! The Delta sink.
//!
//! Writers put their rows in data files that no commit names yet, and the query's commit entry lists
//! them. Publishing adds them to the table together with a `txn` action that holds the batch's id, so
//! whoever repeats it, after a crash or as a zombie, finds it done. An upsert's rows are staged in the
//! checkpoint instead, and merged into the table when they are published.

mod bounds;
mod intent;
mod ledger;
mod merge;
mod publish;
mod sweep;

use std::{path::PathBuf, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use intent::{Intent, Mode};
use parking_lot::Mutex;
use publish::Destination;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmill_connectors::{
    Batch, BuildContext, Durable, Publisher, RunContext, Sink, SinkWriter, relabel,
    staging::{Staged, Staging},
    stored,
};
use wasmill_model::{Error, Result, Zone, query::SinkSpec};

use crate::{
    log::{DataFile, Keep, LOG, Log, Metadata},
    write::{FileSettings, Origin, Shape, Stage},
};

/// A batch, between its commit entry and the table's commit.
#[derive(Serialize, Deserialize)]
struct Sealed {
    root: PathBuf,
    intent: Intent,
    written: Written,
    changes: Staged,
}

/// Data files, and the definition that they were written for.
#[derive(Serialize, Deserialize)]
struct Written {
    metadata: Metadata,
    files: Vec<DataFile>,
}

/// What a run of the sink writes with, on the driver and on workers.
#[derive(Clone)]
struct Run {
    /// Names the sink in `txn` actions and in its files' names.
    app: String,
    epoch: u64,
    files: FileSettings,
    staging: Staging,
    zone: Zone,
    warn: Arc<dyn Fn(String) + Send + Sync>,
}

impl Run {
    fn files(&self, batch: u64) -> FileSettings {
        FileSettings {
            origin: Some(Origin { app: self.app.clone(), epoch: self.epoch, batch }),
            ..self.files.clone()
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Handover {
    app: String,
    epoch: u64,
    staging: Value,
    metadata: Metadata,
}

struct DeltaSink {
    name: String,
    log: Log,
    input: SchemaRef,
    intent: Intent,
    files: FileSettings,
    zone: Zone,
    /// For the next batch's writers.
    shape: Arc<Shape>,
    run: Option<Run>,
    destination: Option<Arc<Mutex<Destination>>>,
}

pub fn sink(spec: &SinkSpec, input: SchemaRef, context: &BuildContext) -> Result<Box<dyn Sink>> {
    spec.options.allow_only(&[&[&["path"], FileSettings::OPTIONS], &Intent::OPTIONS[..]].concat())?;
    let (log, intent) = (Log::from_options(&context.storage, &spec.options)?, Intent::new(spec, &input)?);
    let definition = intent.define(log.load(None, &Keep::default())?.as_ref(), context.zone)?;
    Ok(Box::new(DeltaSink {
        name: context.name.clone(),
        files: FileSettings::parse(&spec.options)?,
        zone: context.zone,
        shape: Arc::new(definition.shape),
        log,
        input,
        intent,
        run: None,
        destination: None,
    }))
}

fn unstarted() -> Error {
    Error::bug("a Delta sink was used before its start")
}

impl DeltaSink {
    fn new_run(&self, context: &RunContext, app: String, epoch: u64, staging: Staging) -> Run {
        Run { app, epoch, staging, files: self.files.clone(), zone: self.zone, warn: context.warn.clone() }
    }

    fn destination(&self) -> Result<&Arc<Mutex<Destination>>> {
        self.destination.as_ref().ok_or_else(unstarted)
    }
}

impl Sink for DeltaSink {
    fn description(&self) -> String {
        format!("DeltaSink[{}]", self.log)
    }

    fn start(&mut self, context: &RunContext, _committed: Option<&Durable>) -> Result<()> {
        let sink = wasmill_expr::hash::xxhash64(self.name.as_bytes(), 0);
        let app = format!("wasmill-{}-{sink:016x}", context.query_id);
        let run =
            self.new_run(context, app, context.epoch, Staging::new(self.log.storage.store.clone(), context));
        self.log.store().check_create(&self.log.root.join(LOG))?;
        let destination = Destination::open_or_create(&self.log, &self.intent, run.clone())?;
        self.shape = destination.define(&self.intent)?.shape.into();
        (self.run, self.destination) = (Some(run), Some(Arc::new(destination.into())));
        Ok(())
    }

    fn ordered(&self) -> bool {
        matches!(self.intent.mode, Mode::Upsert(_))
    }

    fn handover(&self) -> Option<Value> {
        let Run { app, epoch, staging, .. } = self.run.clone()?;
        Some(json!(Handover {
            app,
            epoch,
            staging: staging.handover(),
            metadata: self.shape.metadata.clone()
        }))
    }

    fn take_over(&mut self, context: &RunContext, handover: &Value) -> Result<()> {
        let Handover { app, epoch, staging, metadata } = stored::decode(handover)?;
        let staging = Staging::take_over(self.log.storage.store.clone(), context, &staging)?;
        self.shape = Shape::new(metadata, self.zone)?.into();
        self.run = Some(self.new_run(context, app, epoch, staging));
        Ok(())
    }

    fn writer(&self, batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        let (run, shape, input) =
            (self.run.as_ref().ok_or_else(unstarted)?, self.shape.clone(), self.input.clone());
        let Mode::Upsert(changes) = self.intent.mode.clone() else {
            let stage = Stage::new(&self.log, &shape.metadata, &shape.layout, run.files(batch.id));
            return Ok(Box::new(Writer { input, shape, stage }));
        };
        let check = move |rows: &RecordBatch| merge::check(&changes, &shape, rows);
        Ok(Box::new(Relabelling { input, writer: run.staging.writer(batch, check) }))
    }

    fn seal(&mut self, batch: Batch, reports: Vec<Value>, _flush: bool) -> Result<Durable> {
        if reports.is_empty() && !matches!(self.intent.mode, Mode::Complete) {
            return Ok(Durable::default());
        }
        let (groups, changes) = match self.intent.mode {
            Mode::Upsert(_) => (Vec::new(), Staged::of(&reports)?),
            _ => (reports.iter().map(stored::decode).collect::<Result<Vec<Written>>>()?, Staged::default()),
        };
        let destination = self.destination()?.clone();
        let (shape, written) =
            destination.lock().prepare(batch.id, &self.intent, &self.shape, groups, &changes)?;
        self.shape = shape.into();
        if written.files.is_empty() && changes.rows() == 0 && !matches!(self.intent.mode, Mode::Complete) {
            return Ok(Durable::default());
        }
        let files = changes.files();
        let sealed = Sealed { root: self.log.root.clone(), intent: self.intent.clone(), written, changes };
        Ok(Durable { value: stored::encode(&sealed)?, files })
    }

    fn publish(&mut self, batch_id: u64, sealed: &Durable) -> Result<()> {
        self.destination()?.lock().publish(batch_id, stored::decode(&sealed.value)?)
    }

    fn publisher(&mut self, batch_id: u64, sealed: &Durable) -> Option<Publisher> {
        let (destination, sealed) = (self.destination.clone()?, stored::decode(&sealed.value));
        Some(Box::new(move || destination.lock().publish(batch_id, sealed?)))
    }

    fn sweep(&mut self) -> Result<()> {
        self.destination()?.lock().sweep()
    }
}

struct Writer {
    input: SchemaRef,
    shape: Arc<Shape>,
    stage: Stage,
}

impl SinkWriter for Writer {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        self.stage.add(&self.shape.complete(&relabel(&rows, &self.input)?)?)
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        stored::encode(&Written { metadata: self.shape.metadata.clone(), files: self.stage.finish()? })
    }
}

/// Staged rows are matched with the table by name, so they must carry the sink's own names.
struct Relabelling {
    input: SchemaRef,
    writer: Box<dyn SinkWriter>,
}

impl SinkWriter for Relabelling {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        self.writer.write(relabel(&rows, &self.input)?)
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        self.writer.finish()
    }
}
