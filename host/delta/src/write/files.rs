//! Sorting rows into partitions and writing them to Parquet files.
//!
//! A file is written once, under its final name. Nobody reads it until a commit adds it.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::{Schema, SchemaRef},
    row::{RowConverter, SortField},
};
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::Compression,
    file::properties::WriterProperties,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use wasmill_connectors::files::{self, NULL_FOLDER, OutputFile, escape_folder};
use wasmill_model::{Options, Result};

use super::stats;
use crate::{
    layout::{Layout, rename_fields, value_text},
    log::{DataFile, INDEXED_COLUMNS, Log, Metadata, PartitionValues, now_millis},
};

/// The rows of further partitions wait in memory, up to a limit, and are then written one at a time.
const MAX_OPEN_FILES: usize = 16;
const MAX_WAITING_BYTES: usize = 128 << 20;
/// The log holds the whole value, so a folder's name may be cut to suit any store.
const MAX_FOLDER_BYTES: usize = 120;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.');

/// The batch and the run that wrote a file. Its name says so, which tells a file that is waiting for its
/// commit from one that was abandoned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub app: String,
    pub epoch: u64,
    pub batch: u64,
}

impl Origin {
    pub fn of(path: &str) -> Option<Self> {
        let (stem, rest) = path.rsplit('/').next()?.split_once('.')?;
        let ["part", batch, epoch, _] = stem.split('-').collect::<Vec<_>>()[..] else { return None };
        let app = rest.split_once('.').filter(|(app, _)| app.starts_with("wasmill-"))?.0.into();
        Some(Self { app, epoch: epoch.parse().ok()?, batch: batch.parse().ok()? })
    }
}

#[derive(Clone)]
pub struct FileSettings {
    pub codec: (Compression, &'static str),
    pub max_rows: usize,
    pub max_bytes: u64,
    /// `None` for files that no sink writes.
    pub origin: Option<Origin>,
    /// Empty, or ends with a slash.
    pub folder: &'static str,
}

impl FileSettings {
    pub const OPTIONS: &[&str] = &["compression", "maxRecordsPerFile"];

    pub fn parse(options: &Options) -> Result<Self> {
        Ok(Self {
            codec: files::parquet_codec(options)?,
            max_rows: options.number("maxRecordsPerFile")?.filter(|rows| *rows > 0).unwrap_or(usize::MAX),
            max_bytes: 512 << 20,
            origin: None,
            folder: "",
        })
    }

    fn new_name(&self) -> String {
        let (id, codec) = (uuid::Uuid::new_v4().simple(), self.codec.1);
        match &self.origin {
            Some(Origin { app, epoch, batch }) => {
                format!("part-{batch:08}-{epoch}-{id}.{app}{codec}.parquet")
            }
            None => format!("part-{id}{codec}.parquet"),
        }
    }
}

struct Partition {
    values: PartitionValues,
    file: Option<OpenFile>,
    waiting: Vec<RecordBatch>,
}

struct OpenFile {
    name: String,
    output: OutputFile,
    writer: ArrowWriter<OutputFile>,
    rows: usize,
    has_nan: Vec<bool>,
}

pub struct Stage {
    partitions: Vec<Partition>,
    /// By the row encoding of their values.
    positions: HashMap<Box<[u8]>, usize>,
    waiting_bytes: usize,
    files: Files,
}

/// Opens, fills and closes the files.
struct Files {
    log: Log,
    layout: Arc<Layout>,
    settings: FileSettings,
    stored: Vec<usize>,
    schema: SchemaRef,
    indexed_columns: usize,
    written: Vec<DataFile>,
}

impl Stage {
    pub fn new(log: &Log, metadata: &Metadata, layout: &Arc<Layout>, settings: FileSettings) -> Self {
        let stored = layout.stored();
        let fields: Vec<_> = stored.iter().map(|column| layout.physical[*column].clone()).collect();
        let files = Files {
            log: log.clone(),
            layout: layout.clone(),
            settings,
            stored,
            schema: Arc::new(Schema::new(fields)),
            indexed_columns: metadata.property(INDEXED_COLUMNS).map_or(32, |count: i64| count as usize),
            written: Vec::new(),
        };
        Self { partitions: Vec::new(), positions: HashMap::new(), waiting_bytes: 0, files }
    }

    /// Takes rows with all the layout's columns.
    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let layout = self.files.layout.clone();
        if layout.partitions.is_empty() {
            return self.add_to(&PartitionValues::new(), rows);
        }
        let columns: Vec<_> = layout.partitions.iter().map(|column| rows.column(*column).clone()).collect();
        let types = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
        let mut members = Vec::<Vec<u32>>::new();
        for (row, key) in RowConverter::new(types)?.convert_columns(&columns)?.iter().enumerate() {
            let position = self.position(key.data(), || {
                let value =
                    |own: &usize| (layout.physical[*own].name().clone(), value_text(rows.column(*own), row));
                layout.partitions.iter().map(value).collect()
            });
            members.resize_with(members.len().max(position + 1), Vec::new);
            members[position].push(row as u32);
        }
        let data = self.files.to_stored(rows)?;
        for (position, members) in members.into_iter().enumerate().filter(|(_, members)| !members.is_empty())
        {
            let is_whole = members.len() == data.num_rows();
            let own =
                if is_whole { data.clone() } else { take_record_batch(&data, &UInt32Array::from(members))? };
            self.put(position, own)?;
        }
        Ok(())
    }

    /// For a stage whose rows are all of one partition, spelt as given.
    pub fn add_to(&mut self, values: &PartitionValues, rows: &RecordBatch) -> Result<()> {
        let position = self.position(&[], || values.clone());
        self.put(position, self.files.to_stored(rows)?)
    }

    fn position(&mut self, key: &[u8], values: impl FnOnce() -> PartitionValues) -> usize {
        self.positions.get(key).copied().unwrap_or_else(|| {
            self.positions.insert(key.into(), self.partitions.len());
            self.partitions.push(Partition { values: values(), file: None, waiting: Vec::new() });
            self.partitions.len() - 1
        })
    }

    fn put(&mut self, position: usize, rows: RecordBatch) -> Result<()> {
        let partition = &mut self.partitions[position];
        if position < MAX_OPEN_FILES {
            return self.files.write(partition, rows);
        }
        self.waiting_bytes += rows.get_array_memory_size();
        partition.waiting.push(rows);
        if self.waiting_bytes > MAX_WAITING_BYTES { self.drain(MAX_OPEN_FILES) } else { Ok(()) }
    }

    /// Ends the files of the partitions from `first` on.
    fn drain(&mut self, first: usize) -> Result<()> {
        for partition in &mut self.partitions[first..] {
            for rows in std::mem::take(&mut partition.waiting) {
                self.files.write(partition, rows)?;
            }
            self.files.close(partition)?;
        }
        self.waiting_bytes = 0;
        Ok(())
    }

    /// Makes every file durable, and returns their `add` actions.
    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.drain(0).map(|()| self.files.written)
    }
}

impl Files {
    fn to_stored(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.stored.iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| rename_fields(rows.column(*column), field.data_type()));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
    }

    fn write(&mut self, partition: &mut Partition, mut rows: RecordBatch) -> Result<()> {
        while rows.num_rows() > 0 {
            let file = match &mut partition.file {
                Some(file) => file,
                none => none.insert(self.open(&partition.values)?),
            };
            let part = rows.slice(0, rows.num_rows().min(self.settings.max_rows - file.rows));
            rows = rows.slice(part.num_rows(), rows.num_rows() - part.num_rows());
            file.writer.write(&part).map_err(|error| file.output.explain(error))?;
            file.rows += part.num_rows();
            file.has_nan
                .iter_mut()
                .zip(part.columns())
                .for_each(|(seen, own)| *seen |= stats::holds_nan(own));
            let bytes = file.output.written() + file.writer.in_progress_size() as u64;
            if file.rows == self.settings.max_rows || bytes >= self.settings.max_bytes {
                self.close(partition)?;
            }
        }
        Ok(())
    }

    fn open(&self, values: &PartitionValues) -> Result<OpenFile> {
        let mut name = String::from(self.settings.folder);
        for column in self.layout.partitions.iter().map(|column| self.layout.physical[*column].name()) {
            for (text, end) in [(Some(column), '='), (values.get(column).and_then(Option::as_ref), '/')] {
                let start = name.len();
                escape_folder(text.map_or(NULL_FOLDER, String::as_str), &mut name);
                name.truncate(name.floor_char_boundary(start + MAX_FOLDER_BYTES));
                name.push(end);
            }
        }
        name += &self.settings.new_name();
        let output =
            OutputFile::new(self.log.store().upload(&self.log.storage.resolve(&self.log.root.join(&name))?)?);
        let properties = WriterProperties::builder()
            .set_compression(self.settings.codec.0)
            .set_max_row_group_bytes(Some(files::GROUP_BYTES))
            .set_coerce_types(true);
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(output.clone(), self.schema.clone(), options);
        let writer = writer.map_err(|error| output.explain(error))?;
        Ok(OpenFile { name, output, writer, rows: 0, has_nan: vec![false; self.stored.len()] })
    }

    fn close(&mut self, partition: &mut Partition) -> Result<()> {
        let Some(OpenFile { name, output, writer, has_nan, .. }) = partition.file.take() else {
            return Ok(());
        };
        let footer = writer.close().map_err(|error| output.explain(error))?;
        output.finish()?;
        self.written.push(DataFile {
            path: utf8_percent_encode(&name, ESCAPED).to_string(),
            partition_values: Some(partition.values.clone()),
            size: Some(output.written()),
            modification_time: Some(now_millis()),
            data_change: true,
            stats: Some(stats::to_json(
                self.schema.fields(),
                &has_nan,
                footer.row_groups(),
                self.indexed_columns,
            )),
            ..DataFile::default()
        });
        Ok(())
    }
}
