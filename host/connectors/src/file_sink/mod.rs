//! The file sink.
//!
//! Writers put their rows in hidden files in the output folder. The commit entry lists those files
//! with their final names, and publishing renames them. So a reader that just lists the folder sees
//! only whole, committed files, and no log is needed to read it. An object store cannot rename a
//! file, but there too each appears whole and a repeated move changes nothing.

mod roll;
mod stage;

use std::{path::PathBuf, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use roll::{Held, Roller};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stage::{Move, Stage, Target};
use wasmill_model::{Error, OutputMode, Result, query::SinkSpec, refuse, time::Micros};
use wasmill_storage::Listing;

use crate::{
    Batch, BuildContext, Durable, RunContext, Sink, SinkWriter,
    file_input::SPARK_LOG,
    format::{Kind, WriteFormat},
    stored,
};

#[derive(Serialize, Deserialize)]
struct State {
    root: PathBuf,
    moves: Vec<Move>,
    held: Held,
}

pub(crate) struct FileSink {
    name: String,
    schema: SchemaRef,
    target: Arc<Target>,
    roller: Roller,
    /// Known from the start on.
    run: Option<Run>,
}

/// Marks the hidden files of one run of one sink.
#[derive(Clone)]
struct Run {
    owner: String,
    epoch: u64,
}

impl Run {
    fn hidden_name(&self, id: &str) -> String {
        format!("{}{}-{id}.tmp", self.owner, self.epoch)
    }

    fn is_left_over(&self, name: &str) -> bool {
        // While HDFS's client writes a file, it puts another dot in front.
        let epoch =
            name.split_once(&self.owner).and_then(|(_, rest)| rest.split('-').next()?.parse::<u64>().ok());
        epoch.is_some_and(|epoch| epoch < self.epoch)
    }
}

impl FileSink {
    pub fn new(kind: Kind, spec: &SinkSpec, schema: SchemaRef, context: &BuildContext) -> Result<Self> {
        let options = &spec.options;
        options.allow_only(
            &[WriteFormat::option_names(kind), vec![&["path", "maxRecordsPerFile"], Roller::OPTIONS]]
                .concat(),
        )?;
        if spec.output_mode != OutputMode::Append {
            refuse!(
                "files cannot be changed once written, so a {} sink needs `outputMode: append`; use foreachBatch, memory or console for the other modes",
                kind.name()
            );
        }
        let (storage, root) = (context.storage.clone(), context.storage.locate(options.require("path")?)?);
        if storage.store.stat(&root)?.is_some_and(|entry| !entry.is_folder) {
            refuse!("option `path` is {}, which is a file; give a folder", root.display());
        }
        if storage.store.stat(&root.join(SPARK_LOG))?.is_some() {
            refuse!(
                "{} has Spark's `{SPARK_LOG}`, so readers would ignore files written there; give another folder",
                root.display()
            );
        }
        let target = Target {
            format: WriteFormat::parse(kind, options, context.zone)?,
            partition_by: spec.partition_by.clone(),
            max_rows: options.number("maxRecordsPerFile")?.filter(|rows| *rows > 0).unwrap_or(usize::MAX),
            zone: context.zone,
            storage,
            root,
        };
        target.columns(&schema)?;
        Ok(Self {
            name: context.name.clone(),
            schema,
            roller: Roller::new(options, context)?,
            target: target.into(),
            run: None,
        })
    }

    fn run(&self) -> Result<&Run> {
        self.run.as_ref().ok_or_else(|| Error::bug("a file sink was used before its start"))
    }
}

/// `None` for a commit that had nothing to publish or to hold.
fn state(durable: &Durable) -> Result<Option<State>> {
    stored::decode(&durable.value)
}

impl Sink for FileSink {
    fn description(&self) -> String {
        format!("FileSink[{}]", self.target.root.display())
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        let owner = twox_hash::XxHash3_64::oneshot(format!("{}/{}", context.query_id, self.name).as_bytes());
        self.run = Some(Run { owner: format!(".wasmill-{owner:016x}-"), epoch: context.epoch });
        self.roller.start(
            context,
            committed.map(state).transpose()?.flatten().map(|state| state.held).unwrap_or_default(),
        );
        Ok(())
    }

    fn handover(&self) -> Option<Value> {
        Some(Value::Bool(true))
    }

    /// A writer needs nothing but the context.
    fn take_over(&mut self, context: &RunContext, _handover: &Value) -> Result<()> {
        self.start(context, None)
    }

    fn writer(&self, batch: Batch, partition: usize) -> Result<Box<dyn SinkWriter>> {
        if self.roller.is_on() {
            return self.roller.writer(&self.schema);
        }
        Ok(Box::new(Stage::new(
            self.target.clone(),
            self.run()?.clone(),
            &self.schema,
            (batch.id, partition),
            u64::MAX,
        )?))
    }

    fn seal(&mut self, batch: Batch, reports: Vec<Value>, flush: bool) -> Result<Durable> {
        let mut moves = Vec::new();
        for report in &reports {
            match self.roller.is_on() {
                true => self.roller.hold(stored::decode(report)?),
                false => moves.extend(stored::decode::<Vec<Move>>(report)?),
            }
        }
        let (target, run) = (self.target.clone(), self.run()?.clone());
        let stage =
            |schema: &SchemaRef, size| Stage::new(target.clone(), run.clone(), schema, (batch.id, 0), size);
        moves.extend(self.roller.seal(flush, &stage)?);
        let (held, files) = self.roller.held();
        if moves.is_empty() && files.is_empty() {
            return Ok(Durable::default());
        }
        Ok(Durable { value: stored::encode(&State { root: target.root.clone(), moves, held })?, files })
    }

    fn publish(&mut self, _batch_id: u64, sealed: &Durable) -> Result<()> {
        let Some(State { root, moves, .. }) = state(sealed)?.filter(|state| !state.moves.is_empty()) else {
            return Ok(());
        };
        // After a crash the query may name another folder, or the folder may have been moved there.
        let (storage, mut roots) = (&self.target.storage, vec![&root, &self.target.root]);
        roots.dedup();
        let mut renames = Vec::new();
        for root in roots {
            for Move { from, to } in &moves {
                renames.push((storage.resolve(&root.join(from))?, storage.resolve(&root.join(to))?));
            }
        }
        storage.store.rename(&renames)
    }

    fn sweep(&mut self) -> Result<()> {
        let (Target { storage, root, .. }, run) = (&*self.target, self.run()?);
        let mut left_over = Vec::new();
        storage.store.entries(root, Listing { prefix: ".", ..Listing::default() }, &mut |entry| {
            let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
            left_over.extend(run.is_left_over(&name).then_some(entry.path));
            Ok(())
        })?;
        storage.store.delete_files(&left_over)
    }

    fn flush_at(&self) -> Option<Micros> {
        self.roller.due_at()
    }
}

impl SinkWriter for Stage {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        self.add(&rows)
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        stored::encode(&self.close()?.0)
    }
}
