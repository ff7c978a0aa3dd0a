//! From a list of files to splits: large files are cut, small ones grouped, and filtered-out partitions skipped.

mod file;

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, RecordBatch, new_null_array},
    compute::BatchCoalescer,
};
pub use file::{FileReader, Piece, Visit};
use wasmill_connectors::{BATCH_ROWS, BuildContext, Scan, Split, SplitOutput};
use wasmill_expr::{Context, Expr};
use wasmill_model::{Error, Result, Zone, query::InputSpec, refuse};

use crate::{
    layout::Layout,
    log::{Keep, Log, Snapshot},
};

const PART_BYTES: u64 = 32 << 20;
/// Small files share a split up to this weight, to which opening each adds a little.
const GROUP_WEIGHT: u64 = 1 << 20;
const OPENING_WEIGHT: u64 = 4 << 10;
/// A guess at how much larger a file's rows are in memory.
const EXPANSION: u64 = 5;

/// What a source and a static table have in common.
pub struct Input {
    pub log: Log,
    zone: Zone,
    ignore_missing: bool,
}

impl Input {
    pub fn new(spec: &InputSpec, options: &[&str], context: &BuildContext) -> Result<Self> {
        spec.options.allow_only(&[&["path", "ignoreMissingFiles"], options])?;
        if spec.schema.is_some() {
            refuse!("a Delta table has its own schema; remove `schema`");
        }
        Ok(Self {
            log: Log::from_options(&context.storage, &spec.options)?,
            zone: context.zone,
            ignore_missing: spec.options.flag("ignoreMissingFiles", false)?,
        })
    }

    /// The table that the query is planned with, without its files.
    pub fn planned(&self, version: Option<i64>, context: &BuildContext) -> Result<Snapshot> {
        match &context.outline {
            Some(outline) => Snapshot::from_outline(&self.log, outline),
            None => self.log.open(version, &Keep::default()),
        }
    }

    pub fn splits(
        &self,
        layout: &Arc<Layout>,
        pieces: Vec<Piece>,
        scan: &Scan,
    ) -> Result<Vec<Box<dyn Split>>> {
        let reader = Arc::new(FileReader::new(&self.log, layout, scan.columns.clone(), self.zone)?);
        let mut wanted = vec![true; pieces.len()];
        for filter in &scan.filters {
            reject(&reader, &pieces, filter, &mut wanted);
        }
        let mut splits = Vec::<FileSplit>::new();
        for (piece, _) in pieces.into_iter().zip(wanted).filter(|(_, wanted)| *wanted) {
            // A size that the log overstates must not make millions of splits.
            let count = piece.file.bytes().div_ceil(PART_BYTES).clamp(1, 1024);
            let (length, piece) = (piece.file.bytes() / count, Arc::new(piece));
            let weight = OPENING_WEIGHT + length.min(1 << 40) * EXPANSION;
            for number in 1..=count {
                let end = if number == count { u64::MAX } else { number * length };
                let part = (piece.clone(), (number - 1) * length..end);
                match splits.last_mut().filter(|split| split.weight + weight <= GROUP_WEIGHT) {
                    Some(split) => {
                        split.parts.push(part);
                        split.weight += weight;
                    }
                    None => {
                        let (reader, ignore_missing) = (reader.clone(), self.ignore_missing);
                        splits.push(FileSplit { reader, parts: vec![part], weight, ignore_missing });
                    }
                }
            }
        }
        Ok(splits.into_iter().map(|split| Box::new(split) as _).collect())
    }
}

/// Marks the pieces whose partition values alone fail a filter. An error in it is the engine's to report.
fn reject(reader: &FileReader, pieces: &[Piece], filter: &Expr, wanted: &mut [bool]) -> Option<()> {
    if !filter.is_deterministic() || filter.calls_guests() {
        return None;
    }
    let fields = reader.output.fields();
    let mut columns: Vec<_> =
        fields.iter().map(|field| new_null_array(field.data_type(), pieces.len())).collect();
    for used in filter.columns() {
        let column = reader.columns[used];
        let name = reader.layout.physical[column].name();
        let texts: Vec<_> =
            pieces.iter().map(|piece| piece.file.partition_value(name)).collect::<Option<_>>()?;
        columns[used] = reader.layout.parse_values(column, texts.into(), reader.zone).ok()?;
    }
    let values = RecordBatch::try_new(reader.output.clone(), columns).ok()?;
    let verdicts = filter.evaluate_filter(&values, &mut Context::new(0)).ok()?;
    for (row, wanted) in wanted.iter_mut().enumerate() {
        *wanted &= verdicts.is_valid(row) && verdicts.value(row);
    }
    Some(())
}

struct FileSplit {
    reader: Arc<FileReader>,
    parts: Vec<(Arc<Piece>, Range<u64>)>,
    weight: u64,
    ignore_missing: bool,
}

impl Split for FileSplit {
    fn weight(&self) -> u64 {
        self.weight
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let joins = self.parts.len() > 1 && !self.reader.columns.is_empty();
        let mut held = BatchCoalescer::new(self.reader.output.clone(), BATCH_ROWS);
        for (piece, bytes) in &self.parts {
            let mut is_ours = true;
            let read = self.reader.read(piece, bytes.clone(), &mut |rows| {
                let passed = match joins {
                    true => {
                        held.push_batch(rows).map_err(Error::from).and_then(|()| pass_on(&mut held, output))
                    }
                    false => output.rows(rows),
                };
                passed.inspect_err(|_| is_ours = false)
            });
            match read {
                Err(error) if is_ours && error.is_missing() && self.ignore_missing => {}
                Err(error) if is_ours && error.is_missing() => {
                    return Err(Error::data(format!(
                        "{error}. The table's log names it, so VACUUM may have removed it; read a newer version \
                         or use a new checkpoint, or go on without its rows with `ignoreMissingFiles: true`"
                    )));
                }
                other => other?,
            }
        }
        held.finish_buffered_batch()?;
        pass_on(&mut held, output)
    }
}

fn pass_on(held: &mut BatchCoalescer, output: &mut dyn SplitOutput) -> Result<()> {
    std::iter::from_fn(|| held.next_completed_batch()).try_for_each(|rows| output.rows(rows))
}
