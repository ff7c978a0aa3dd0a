//! One writer's part of a batch: a Parquet file for each partition, and a manifest that lists them.

use std::{collections::HashMap, mem::take, sync::Arc};

use arrow::array::RecordBatch;
use iceberg::spec::{DataFile, Struct};
use parquet::arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions};
use serde_json::Value;
use uuid::Uuid;
use wasmill_connectors::{SinkWriter, files::OutputFile, stored};
use wasmill_model::Result;

use super::{
    fit::fit,
    layout::Plan,
    manifests::{self, Staged},
    metrics::{self, Counts, Written},
};
use crate::files::Files;

/// The rows of further partitions wait in memory, and are then written a partition at a time.
const MAX_OPEN_FILES: usize = 16;
/// For those rows and the open files' unfinished row groups together.
const MAX_HELD_BYTES: usize = 256 << 20;
const MAX_FILES_PER_MANIFEST: usize = 5000;

pub(super) struct Stage {
    positions: HashMap<Struct, usize>,
    parts: Vec<Part>,
    waiting_bytes: usize,
    output: Output,
}

struct Part {
    partition: Struct,
    file: Option<Open>,
    waiting: Vec<RecordBatch>,
}

struct Open {
    path: String,
    file: OutputFile,
    writer: ArrowWriter<OutputFile>,
    nans: Counts,
}

/// Opens, fills and closes the files.
struct Output {
    plan: Arc<Plan>,
    files: Files,
    batch: u64,
    /// Not in a manifest yet.
    closed: Vec<DataFile>,
    manifests: Vec<Staged>,
}

impl Stage {
    pub fn new(plan: Arc<Plan>, files: Files, batch: u64) -> Self {
        let output = Output { plan, files, batch, closed: Vec::new(), manifests: Vec::new() };
        Self { positions: HashMap::new(), parts: Vec::new(), waiting_bytes: 0, output }
    }

    fn free_memory(&mut self) -> Result<()> {
        let open = self.parts.len().min(MAX_OPEN_FILES);
        let (open, waiting) = self.parts.split_at_mut(open);
        let files = || open.iter().filter_map(|part| part.file.as_ref());
        let buffered: usize = files().map(|open| open.writer.memory_size()).sum();
        if buffered + self.waiting_bytes <= MAX_HELD_BYTES {
            return Ok(());
        }
        if buffered > self.waiting_bytes {
            let mut files = open.iter_mut().filter_map(|part| part.file.as_mut());
            return files.try_for_each(|open| open.writer.flush().map_err(|error| open.file.explain(error)));
        }
        waiting.iter_mut().try_for_each(|part| self.output.complete(part))?;
        self.parts.truncate(MAX_OPEN_FILES);
        self.positions.retain(|_, position| *position < MAX_OPEN_FILES);
        self.waiting_bytes = 0;
        Ok(())
    }
}

impl SinkWriter for Stage {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let plan = &self.output.plan;
        for (partition, rows) in plan.partitioner.split(fit(&rows, &plan.input, &plan.layout.schema)?)? {
            let position = *self.positions.entry(partition).or_insert_with_key(|partition| {
                self.parts.push(Part { partition: partition.clone(), file: None, waiting: Vec::new() });
                self.parts.len() - 1
            });
            if position < MAX_OPEN_FILES {
                self.output.write(&mut self.parts[position], &rows)?;
            } else {
                self.waiting_bytes += rows.get_array_memory_size();
                self.parts[position].waiting.push(rows);
            }
        }
        self.free_memory()
    }

    fn finish(mut self: Box<Self>) -> Result<Value> {
        self.parts.iter_mut().try_for_each(|part| self.output.complete(part))?;
        self.output.list_closed()?;
        stored::encode(&self.output.manifests)
    }
}

impl Output {
    fn name(&self, folder: &str, extension: &str) -> String {
        format!("{folder}/{:08}-{}.{extension}", self.batch, Uuid::new_v4().simple())
    }

    fn write(&mut self, part: &mut Part, rows: &RecordBatch) -> Result<()> {
        let Open { file, writer, nans, .. } = match &mut part.file {
            Some(open) => open,
            none => none.insert(self.open(rows)?),
        };
        writer.write(rows).map_err(|error| file.explain(error))?;
        metrics::count_nans(rows.schema_ref().fields(), rows.columns(), nans);
        let size = (writer.bytes_written() + writer.in_progress_size()) as u64;
        if size >= self.plan.layout.file_bytes { self.close(part) } else { Ok(()) }
    }

    fn open(&self, rows: &RecordBatch) -> Result<Open> {
        let path = self.name(&self.plan.layout.data_folder, "parquet");
        let file = OutputFile::new(self.files.upload(&path)?);
        let options = ArrowWriterOptions::new()
            .with_properties(self.plan.parquet.clone())
            .with_schema_root("table".into())
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(file.clone(), rows.schema(), options);
        Ok(Open { path, writer: writer.map_err(|error| file.explain(error))?, file, nans: Counts::new() })
    }

    fn complete(&mut self, part: &mut Part) -> Result<()> {
        take(&mut part.waiting).into_iter().try_for_each(|rows| self.write(part, &rows))?;
        self.close(part)
    }

    fn close(&mut self, part: &mut Part) -> Result<()> {
        let Some(Open { path, file, writer, nans }) = part.file.take() else { return Ok(()) };
        let footer = writer.close().map_err(|error| file.explain(error))?;
        file.finish()?;
        let written = Written { path, size: file.written(), partition: part.partition.clone(), footer, nans };
        self.closed.push(metrics::describe(written, &self.plan.layout)?);
        if self.closed.len() >= MAX_FILES_PER_MANIFEST { self.list_closed() } else { Ok(()) }
    }

    fn list_closed(&mut self) -> Result<()> {
        if !self.closed.is_empty() {
            let (layout, added) = (&self.plan.layout, take(&mut self.closed));
            let output = self.files.output(&self.name(&layout.manifest_folder, "avro"));
            self.manifests.push(manifests::stage(output, layout, self.batch, added)?);
        }
        Ok(())
    }
}
