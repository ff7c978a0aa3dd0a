//! The sink. By default a writer sends each row at once, and the commit waits for the acknowledgements.
//! With `exactlyOnce`, writers [`stage`] the rows, and a [`transaction`] sends them after the commit.
//! On a cluster the workers send or stage, and the driver holds the transaction.

mod producer;
mod records;
mod stage;
mod transaction;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use parking_lot::Mutex;
use producer::{Ledger, Producer};
use records::{Records, Shaper};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stage::Stage;
use transaction::{Part, Session, Staged, Transactor};
use uuid::Uuid;
use wasmill_connectors::{Batch, BuildContext, Durable, Publisher, RunContext, Sink, SinkWriter};
use wasmill_model::{Error, Result, query::SinkSpec, refuse};
use wasmill_storage::Store;

use crate::{
    client::Link,
    settings::{PREFIX, Settings},
};

const NAMES: &[&str] = &["topic", "exactlyOnce", "valueFormat", "includeHeaders", PREFIX];

pub fn sink(spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Box<dyn Sink>> {
    let options = &spec.options;
    options.allow_only(&[&[NAMES], Shaper::names(options)?].concat())?;
    if !spec.partition_by.is_empty() {
        refuse!("a Kafka sink partitions by the column `key` or `partition`; remove `partitionBy`");
    }
    let mut settings = Settings::parse(options, &context.storage)?;
    let (exactly_once, id_prefix) = (options.flag("exactlyOnce", false)?, settings.take("transactional.id"));
    if id_prefix.is_some() && !exactly_once {
        refuse!("`kafka.transactional.id` is for transactions; add `exactlyOnce: true`");
    }
    if exactly_once && !matches!(settings.get("acks"), None | Some("all" | "-1")) {
        refuse!("`exactlyOnce` needs every replica's acknowledgement; remove `kafka.acks`");
    }
    Ok(Box::new(KafkaSink {
        name: context.name.clone(),
        store: context.storage.store.clone(),
        shaper: Shaper::new(&schema, options, context.zone)?.into(),
        settings,
        id_prefix: exactly_once.then(|| id_prefix.unwrap_or_else(|| "wasmill".into())),
        running: None,
    }))
}

struct KafkaSink {
    name: String,
    store: Arc<dyn Store>,
    shaper: Arc<Shaper>,
    settings: Settings,
    /// Set if the sink is exactly-once.
    id_prefix: Option<String>,
    running: Option<Running>,
}

struct Running {
    producer: Arc<Producer>,
    folder: PathBuf,
    /// The driver's, which ends the name of each staged file.
    attempt: String,
    /// `None` on a worker.
    driving: Option<Driving>,
}

struct Driving {
    /// Even a sink that is no longer exactly-once may have a staged batch to publish.
    transactor: Arc<Mutex<Transactor>>,
    transactional_id: Option<String>,
    /// By batch. Its writers share one, so that a Kafka partition's rows stay in the order of their coming.
    stages: Mutex<HashMap<u64, SharedStage>>,
}

/// What a writer has staged.
#[derive(Serialize, Deserialize)]
struct Report {
    part: Part,
    topic: String,
}

/// `None` once it is sealed.
type SharedStage = Arc<Mutex<Option<Stage>>>;

impl KafkaSink {
    fn running(&self) -> Result<&Running> {
        self.running.as_ref().ok_or_else(|| Error::bug("the sink has not been started"))
    }
}

impl Sink for KafkaSink {
    fn description(&self) -> String {
        let promise = if self.id_prefix.is_some() { "exactly once" } else { "at least once" };
        format!("KafkaSink[{}, {promise}]", self.shaper.topic.as_deref().unwrap_or("each row's topic"))
    }

    fn start(&mut self, context: &RunContext, _committed: Option<&Durable>) -> Result<()> {
        let link = Link::new(&self.settings, context);
        let producer = Producer::connect(&link, &Producer::config(&link))?;
        if let Some(topic) = &self.shaper.topic {
            producer.require(topic, 0)?;
        }
        let id = self.id_prefix.as_ref().map(|prefix| format!("{prefix}-{}-{}", context.query_id, self.name));
        // At once, because the transaction that a crash left open holds up the topic's readers.
        let session = id.as_ref().map(|id| Session::open(&link, id)).transpose()?;
        let transactor =
            Transactor { link, store: self.store.clone(), folder: context.folder.clone(), session };
        self.running = Some(Running {
            producer: producer.into(),
            folder: context.folder.clone(),
            attempt: context.attempt.clone(),
            driving: Some(Driving {
                transactor: Arc::new(Mutex::new(transactor)),
                transactional_id: id,
                stages: Mutex::default(),
            }),
        });
        Ok(())
    }

    fn handover(&self) -> Option<Value> {
        self.running.as_ref().map(|running| running.attempt.as_str().into())
    }

    fn take_over(&mut self, context: &RunContext, handover: &Value) -> Result<()> {
        let attempt = String::deserialize(handover).map_err(Error::bug)?;
        let link = Link::new(&self.settings, context);
        let producer = Producer::connect(&link, &Producer::config(&link))?.into();
        self.running = Some(Running { producer, folder: context.folder.clone(), attempt, driving: None });
        Ok(())
    }

    fn writer(&self, batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        let running = self.running()?;
        let stage = || {
            let sink: String = self.name.bytes().map(|byte| format!("{byte:02x}")).collect();
            // A worker that was given up on may still be writing this batch.
            let name = format!("kafka-{sink}-{}-{}-{}", batch.id, Uuid::new_v4().simple(), running.attempt);
            Arc::new(Mutex::new(Some(Stage::new(&running.folder, name))))
        };
        let route = match (&self.id_prefix, &running.driving) {
            (None, _) => Route::Direct(Arc::default()),
            (Some(_), None) => Route::Staged(stage(), self.store.clone()),
            (Some(_), Some(Driving { stages, .. })) => {
                Route::Staged(stages.lock().entry(batch.id).or_insert_with(stage).clone(), self.store.clone())
            }
        };
        Ok(Box::new(Writer { shaper: self.shaper.clone(), producer: running.producer.clone(), route }))
    }

    fn seal(&mut self, batch: Batch, reports: Vec<Value>, _flush: bool) -> Result<Durable> {
        let driving = self.running()?.driving.as_ref().ok_or_else(|| Error::bug("a worker cannot seal"))?;
        driving.stages.lock().remove(&batch.id);
        let reports = reports.iter().filter(|report| !report.is_null()).map(Report::deserialize);
        let mut reports = reports.collect::<Result<Vec<_>, _>>().map_err(Error::bug)?.into_iter();
        let (Some(id), Some(Report { part: first, topic })) = (&driving.transactional_id, reports.next())
        else {
            return Ok(Durable::default());
        };
        let staged =
            Staged { first, more: reports.map(|report| report.part).collect(), topic, id: id.clone() };
        let files = staged.parts().map(|part| part.file.clone()).chain([staged.receipt()]).collect();
        Ok(Durable { files, value: json!(staged) })
    }

    fn publish(&mut self, batch_id: u64, sealed: &Durable) -> Result<()> {
        self.publisher(batch_id, sealed).map_or(Ok(()), |publish| publish())
    }

    fn publisher(&mut self, batch_id: u64, sealed: &Durable) -> Option<Publisher> {
        let running = self.running.as_ref().filter(|_| !sealed.value.is_null())?;
        let (transactor, attempt) = (running.driving.as_ref()?.transactor.clone(), running.attempt.clone());
        let staged = Staged::deserialize(&sealed.value);
        Some(Box::new(move || {
            let staged = staged
                .map_err(|error| Error::corrupt(format!("a Kafka sink's commit is damaged: {error}")))?;
            transactor.lock().publish(batch_id, &staged, staged.first.file.ends_with(&format!("-{attempt}")))
        }))
    }
}

struct Writer {
    shaper: Arc<Shaper>,
    producer: Arc<Producer>,
    route: Route,
}

enum Route {
    Direct(Arc<Ledger>),
    Staged(SharedStage, Arc<dyn Store>),
}

impl SinkWriter for Writer {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let shaped = self.shaper.shape(&rows)?;
        self.producer.check(&shaped)?;
        match &self.route {
            Route::Direct(ledger) => self.producer.send(&shaped, ledger),
            Route::Staged(stage, store) => {
                let mut stage = stage.lock();
                let stage = stage.as_mut().ok_or_else(|| Error::bug("rows for a batch that has ended"))?;
                if stage.topic.is_none() {
                    stage.topic = Records::of(&shaped)?.topics.iter().flatten().next().map(str::to_owned);
                }
                stage.add(&**store, shaped)
            }
        }
    }

    fn end_step(&mut self) -> Result<()> {
        self.producer.dispatch();
        Ok(())
    }

    /// No writer of a batch finishes before all have written, so the first to do so ends the stage.
    fn finish(self: Box<Self>) -> Result<Value> {
        match &self.route {
            Route::Direct(ledger) => self.producer.settle(ledger).map(|()| Value::Null),
            Route::Staged(stage, store) => {
                let Some(stage) = stage.lock().take() else { return Ok(Value::Null) };
                let Some(topic) = stage.topic.clone() else { return Ok(Value::Null) };
                let part = Part { file: stage.name.clone(), size: stage.finish(&**store)? };
                Ok(json!(Report { part, topic }))
            }
        }
    }
}
