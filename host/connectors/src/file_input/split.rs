//! From files to splits: large files are cut, small ones grouped, and filtered-out partitions skipped.
//!
//! The cuts and groups follow from the listed sizes alone, so that every worker arrives at the same splits.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::{
    array::*,
    compute::{concat_batches, take},
    datatypes::SchemaRef,
};
use parking_lot::Mutex;
use wasmill_expr::{CastMode, Context, Expr, cast_array};
use wasmill_model::{Error, ErrorKind, Result, time::Micros, types};
use wasmill_storage::{Address, Reader, in_parallel};

use super::{Warnings, dataset::Dataset, location, scanner::File, schema};
use crate::{
    BATCH_ROWS, Malformed, Scan, Split, SplitOutput,
    format::{InputFile, Piece, ReadFormat, Request},
};

const TEXT_PIECE: u64 = 8 << 20;
const COLUMNAR_PIECE: u64 = 32 << 20;
/// Small files share a split up to this weight, to which opening each adds a little.
const GROUP_WEIGHT: u64 = 1 << 20;
const OPENING_WEIGHT: u64 = 4 << 10;
/// A guess at how much larger compressed or columnar data is in memory.
const EXPANSION: u64 = 5;

/// Told the position and the path of each file that is no longer there.
type OnMissing = Box<dyn Fn(usize, &Path) -> Result<()> + Send + Sync>;

/// One row, with the columns that a file's folders name.
type Partition = Arc<Vec<(String, ArrayRef)>>;

/// What a scan asks of all its files.
struct Reading {
    dataset: Dataset,
    output: SchemaRef,
    warnings: Warnings,
    on_missing: OnMissing,
}

struct Part {
    /// The file's position, if it has not been looked at since it was listed. Then the part is all of it.
    unchecked: Option<usize>,
    tag: Option<String>,
    path: PathBuf,
    size: u64,
    modified: Micros,
    bytes: std::ops::Range<u64>,
    line_counts: Arc<Mutex<Vec<(u64, u64)>>>,
    partition: Partition,
}

struct FileSplit {
    reading: Arc<Reading>,
    parts: Vec<Part>,
    weight: u64,
}

pub(super) fn plan(
    dataset: &Dataset,
    files: &[File],
    scan: &Scan,
    warnings: &Warnings,
    on_missing: OnMissing,
) -> Result<Vec<Box<dyn Split>>> {
    let output = Arc::new(dataset.schema.project(&scan.columns)?);
    let reading =
        Arc::new(Reading { dataset: dataset.clone(), output, warnings: warnings.clone(), on_missing });
    let mut wanted = Vec::new();
    let mut folders = std::collections::HashMap::new();
    for (index, file) in files.iter().enumerate() {
        let folder = location::split(&file.name).0;
        if !folders.contains_key(folder) {
            let partition = reading.partition(folder)?;
            folders.insert(folder, reading.may_match(&partition, &scan.filters).then(|| Arc::new(partition)));
        }
        wanted.extend(folders[folder].clone().map(|partition| (index, file, partition)));
    }
    let cut = |(index, file, partition): &(usize, &File, Partition)| reading.cut(*index, file, partition);
    let mut splits = Vec::<FileSplit>::new();
    for (weight, part) in in_parallel(&wanted, dataset.location.threads(1), &cut)?.into_iter().flatten() {
        match splits.last_mut().filter(|split| split.weight + weight <= GROUP_WEIGHT) {
            Some(split) => {
                split.parts.extend(part);
                split.weight += weight;
            }
            None => splits.push(FileSplit { reading: reading.clone(), parts: Vec::from_iter(part), weight }),
        }
    }
    Ok(splits.into_iter().map(|split| Box::new(split) as _).collect())
}

impl Reading {
    /// A file's pieces with their weights. One that has gone has the weights alone.
    fn cut(&self, index: usize, file: &File, partition: &Partition) -> Result<Vec<(u64, Option<Part>)>> {
        let dataset = &self.dataset;
        let is_text = matches!(*dataset.format, ReadFormat::Textual(_));
        let (piece, expansion) = match is_text {
            true if [".gz", ".bz2", ".zst", ".deflate"].iter().any(|end| file.name.ends_with(end)) => {
                (u64::MAX, EXPANSION)
            }
            true => (TEXT_PIECE, 1),
            false => (COLUMNAR_PIECE, EXPANSION),
        };
        let (path, count) = (dataset.resolve(&file.name)?, file.size.div_ceil(piece).max(1));
        // A file's pieces have to agree on it as it is now. A lone piece finds out when it opens the file.
        let unchecked = (count == 1 && dataset.location.is_remote()).then_some(index);
        let now = match unchecked {
            Some(_) => Some((file.size, file.modified, None)),
            None => dataset.location.storage.store.stat(&path)?.map(|now| (now.size, now.modified, now.tag)),
        };
        if now.is_none() {
            (self.on_missing)(index, &path)?;
        }
        let line_counts = Arc::default();
        let part = |number: u64| {
            let (size, modified, tag) = now.clone()?;
            let bytes = number * size.div_ceil(count)..size.min((number + 1) * size.div_ceil(count));
            let (path, line_counts, partition) = (path.clone(), Arc::clone(&line_counts), partition.clone());
            (!bytes.is_empty()).then_some(Part {
                unchecked,
                tag,
                path,
                size,
                modified,
                bytes,
                line_counts,
                partition,
            })
        };
        let weight = OPENING_WEIGHT + file.size.div_ceil(count) * expansion;
        Ok((0..count).map(|number| (weight, part(number))).collect())
    }

    /// `None` if the file has gone, and that is no error.
    fn open(&self, part: &Part) -> Result<Option<Arc<dyn Reader>>> {
        match (self.dataset.location.storage.store.open(&part.path), part.unchecked) {
            (Err(error), Some(index)) if error.is_missing() => {
                (self.on_missing)(index, &part.path).map(|()| None)
            }
            (Err(error), None) if error.is_missing() && self.dataset.ignore_missing => Ok(None),
            (Ok(reader), None) if reader.tag() != part.tag.as_deref() => {
                Err(wasmill_storage::changed(&part.path))
            }
            (opened, _) => opened.map(Some),
        }
    }

    /// The values of the schema's columns that a folder's path gives.
    fn partition(&self, folder: &str) -> Result<Vec<(String, ArrayRef)>> {
        let dataset = &self.dataset;
        let mut values = Vec::new();
        for (key, value) in dataset.location.partitions(folder) {
            let Some(field) = schema::find(dataset.schema.fields(), &key) else {
                self.warnings.once("partition", || {
                    format!(
                        "folders name a column `{key}` that the schema lacks; add it to `schema` to read it"
                    )
                });
                continue;
            };
            let text: ArrayRef = Arc::new(StringArray::from(vec![value.as_deref()]));
            let value = cast_array(&text, field.data_type(), CastMode::Ansi, dataset.zone).map_err(|_| {
                Error::data(format!(
                    "the folder {} gives `{key}` a value that is not {}; give the column another type in `schema`",
                    dataset.location.path(folder).display(),
                    types::type_name(field.data_type())
                ))
            })?;
            values.push((field.name().clone(), value));
        }
        let unnamed =
            dataset.partitions.iter().filter(|field| values.iter().all(|(name, _)| name != field.name()));
        let nulls: Vec<_> =
            unnamed.map(|field| (field.name().clone(), new_null_array(field.data_type(), 1))).collect();
        Ok([values, nulls].concat())
    }

    /// False only if a filter on partition columns alone rejects them. One that fails is the engine's to report.
    fn may_match(&self, partition: &[(String, ArrayRef)], filters: &[Expr]) -> bool {
        let fields = self.output.fields();
        let value = |column: usize| {
            partition.iter().find(|(name, _)| name == fields[column].name()).map(|(_, value)| value)
        };
        let mut decisive = filters.iter().filter(|filter| {
            filter.is_deterministic()
                && !filter.calls_guests()
                && filter.columns().into_iter().all(|column| value(column).is_some())
        });
        decisive.all(|filter| {
            let columns = (0..fields.len())
                .map(|i| value(i).cloned().unwrap_or_else(|| new_null_array(fields[i].data_type(), 1)));
            let row = RecordBatch::try_new(self.output.clone(), columns.collect());
            let verdict = row.ok().and_then(|row| filter.evaluate_filter(&row, &mut Context::new(0)).ok());
            verdict.is_none_or(|verdict| verdict.value(0))
        })
    }

    fn is_metadata(&self, name: &str) -> bool {
        self.dataset.hidden_columns > 0 && name == schema::METADATA
    }

    fn read(
        &self,
        part: &mut Part,
        reader: Option<Arc<dyn Reader>>,
        collector: &mut Collector,
    ) -> Result<()> {
        let Some(reader) = reader.filter(|reader| reader.size() > 0) else { return Ok(()) };
        if part.unchecked.is_some() {
            (part.size, part.bytes) = (reader.size(), 0..reader.size());
        }
        let dataset = &self.dataset;
        let from_elsewhere =
            |name: &str| self.is_metadata(name) || part.partition.iter().any(|(own, _)| own == name);
        let mut schema = schema::without(dataset.schema.fields(), from_elsewhere);
        let mut wanted = schema::without(self.output.fields(), from_elsewhere);
        let is_rescued = |name: &str| dataset.rescued.as_deref() == Some(name);
        let rescues = wanted.iter().any(|field| is_rescued(field.name()));
        if !rescues {
            // Values that nobody would see rescued are reported as malformed instead.
            schema = schema::without(&schema, is_rescued);
        }
        let only_corrupt = wanted.len() == 1 && dataset.format.is_corrupt_column(wanted[0].name());
        if rescues
            || only_corrupt
            || (dataset.has_dead_letters && matches!(*dataset.format, ReadFormat::Textual(_)))
        {
            wanted = schema.clone();
        }
        let file = InputFile::new(&part.path, reader, part.size);
        let warn =
            |warning: String| self.warnings.once(&warning, || format!("{}: {warning}", part.path.display()));
        let request = Request {
            schema: &schema,
            wanted: &wanted,
            inferred: dataset.inferred,
            has_dead_letters: dataset.has_dead_letters,
            warn: &warn,
        };
        let piece = Piece { file, bytes: part.bytes.clone(), line_counts: part.line_counts.clone() };
        dataset.format.read(&piece, &request, &mut Completer { reading: self, part, collector })
    }
}

impl Split for FileSplit {
    fn weight(&self) -> u64 {
        self.weight
    }

    fn read(mut self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let mut collector =
            Collector { output, held: Vec::new(), rows: 0, merges: self.parts.len() > 1, failed: false };
        let (reading, threads) = (&*self.reading, self.reading.dataset.location.threads(1));
        for parts in self.parts.chunks_mut(threads) {
            let readers = in_parallel(parts, threads, &|part| Ok(reading.open(part)))?;
            for (part, reader) in parts.iter_mut().zip(readers) {
                match reader.and_then(|reader| reading.read(part, reader, &mut collector)) {
                    Err(error)
                        if reading.dataset.ignore_corrupt
                            && error.kind == ErrorKind::Data
                            && !collector.failed =>
                    {
                        let (cause, origin) = (
                            "a file cannot be read, or not to its end".into(),
                            part.path.display().to_string(),
                        );
                        collector.output.malformed(Malformed {
                            cause,
                            error: error.message,
                            raw: Vec::new(),
                            origin,
                        })?;
                    }
                    outcome => outcome?,
                }
            }
        }
        collector.flush()
    }
}

/// Joins the few rows of small files into batches.
struct Collector<'a> {
    output: &'a mut dyn SplitOutput,
    held: Vec<RecordBatch>,
    rows: usize,
    merges: bool,
    /// The error in hand came from the rest of the query, and says nothing about the file.
    failed: bool,
}

impl Collector<'_> {
    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        self.held.push(batch);
        if !self.merges || self.rows >= BATCH_ROWS / 2 { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = match &self.held[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            [first, ..] => concat_batches(first.schema_ref(), &self.held)?,
        };
        (self.held, self.rows) = (Vec::new(), 0);
        self.output.rows(batch).inspect_err(|_| self.failed = true)
    }
}

/// Adds the columns that come from a file's place rather than from its contents.
struct Completer<'a, 'b> {
    reading: &'a Reading,
    part: &'a Part,
    collector: &'a mut Collector<'b>,
}

impl SplitOutput for Completer<'_, '_> {
    fn rows(&mut self, batch: RecordBatch) -> Result<()> {
        let Self { reading, part, .. } = *self;
        let repeat = |one: &dyn Array| Ok(take(one, &UInt32Array::from_value(0, batch.num_rows()), None)?);
        let columns = reading.output.fields().iter().map(|field| {
            let named = part.partition.iter().rev().find(|(name, _)| name == field.name());
            match (named, batch.column_by_name(field.name())) {
                (Some((_, value)), _) => repeat(value),
                (_, Some(column)) => Ok(column.clone()),
                _ => repeat(&part.metadata()),
            }
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        self.collector.add(RecordBatch::try_new_with_options(
            reading.output.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }

    fn malformed(&mut self, record: Malformed) -> Result<()> {
        self.collector.output.malformed(record).inspect_err(|_| self.collector.failed = true)
    }
}

impl Part {
    fn uri(&self) -> Option<url::Url> {
        url::Url::from_file_path(&self.path).ok().or_else(|| {
            let address = Address::of(&self.path).ok()?;
            let mut uri = url::Url::parse(&address.with_key("").to_string()).ok()?;
            uri.path_segments_mut().ok()?.extend(address.key.split('/'));
            Some(uri)
        })
    }

    fn metadata(&self) -> StructArray {
        let uri = self.uri().map_or_else(|| self.path.display().to_string(), String::from);
        let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let number = |number: u64| Arc::new(Int64Array::from(vec![number as i64])) as ArrayRef;
        let modified =
            TimestampMicrosecondArray::from(vec![wasmill_model::time::floor_to_millis(self.modified)]);
        let columns = vec![
            text(&uri),
            text(location::split(&uri).1),
            number(self.size),
            number(self.bytes.start),
            number(self.bytes.end - self.bytes.start),
            Arc::new(modified.with_data_type(types::timestamp())),
        ];
        StructArray::new(schema::metadata_fields(), columns, None)
    }
}
