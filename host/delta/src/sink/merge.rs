//! Upserts: each file that holds a changed key is written anew.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, RecordBatch, StringArray, UInt32Array},
    compute::{concat_batches, filter_record_batch, not, take_record_batch},
    datatypes::{FieldRef, Fields},
    row::Rows,
};
use wasmill_connectors::{
    BATCH_ROWS,
    changes::{Changes, comparable},
    staging::{Staged, Staging},
};
use wasmill_model::{Result, types};

use super::{bounds, ledger::Ledger};
use crate::{
    layout::Layout,
    log::{Actions, CHANGE_FEED, DataFile, Snapshot},
    read::FileReader,
    write::{CHANGE_FOLDER, FileSettings, Shape, Stage},
};

/// A batch with more changes than this is merged in several passes, which share no key.
const PASS_BYTES: usize = 64 << 20;
/// A change to one row costs its whole file.
const FILE_BYTES: u64 = 64 << 20;

/// Refuses changes that could not be merged.
pub fn check(roles: &Changes, shape: &Shape, rows: &RecordBatch) -> Result<()> {
    roles.check(rows, shape.zone)?;
    let kept = filter_record_batch(&rows.project(&roles.kept)?, &not(&roles.deletes(rows))?)?;
    shape.complete(&kept).map(drop)
}

/// The keys and then the sequence of one pass's changes, in the table's types.
pub struct Probe {
    pub rows: RecordBatch,
    pub key_count: usize,
    positions: HashMap<Box<[u8]>, usize>,
    sequences: Option<Rows>,
}

impl Probe {
    fn new(changes: &RecordBatch, roles: &Changes, shape: &Shape) -> Result<Self> {
        let table = shape.layout.schema.fields();
        let field = |column: &usize| -> Result<FieldRef> {
            let own = &changes.schema_ref().fields()[*column];
            Ok(if roles.kept.contains(column) { &table[types::find_column(table, own.name())?] } else { own }
                .clone())
        };
        let fields = roles.keys.iter().chain(&roles.sequence).map(field).collect::<Result<Fields>>()?;
        let rows = RecordBatch::try_new(types::schema(fields.to_vec()), shape.conform(changes, &fields)?)?;
        let mut probe =
            Self { rows, key_count: roles.keys.len(), positions: HashMap::new(), sequences: None };
        let (keys, sequences) = probe.encode(&probe.rows)?;
        probe.positions = keys.iter().enumerate().map(|(row, key)| (key.data().into(), row)).collect();
        probe.sequences = sequences;
        Ok(probe)
    }

    /// The keys of rows with the probe's columns, and their sequences if they have those columns too.
    pub fn encode(&self, rows: &RecordBatch) -> Result<(Rows, Option<Rows>)> {
        let columns: Vec<_> = (0..rows.num_columns()).collect();
        let (keys, sequence) = columns.split_at(self.key_count);
        Ok((comparable(rows, keys)?, (!sequence.is_empty()).then(|| comparable(rows, sequence)).transpose()?))
    }

    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.positions.get(key).copied()
    }

    pub fn sequence(&self, change: usize) -> &[u8] {
        self.sequences.as_ref().map_or(&[], |sequences| sequences.row(change).data())
    }
}

pub struct Merge<'a> {
    table: &'a Snapshot,
    shape: &'a Shape,
    roles: &'a Changes,
    files: FileSettings,
    ledger: &'a mut Ledger,
    /// The change files, if the table has a change feed.
    feed: Option<(Arc<Layout>, Stage)>,
    /// The table's files that have been replaced, by path, and the files that replace them.
    removed: HashMap<String, DataFile>,
    added: Vec<DataFile>,
}

/// One pass's changes, and what is known about each.
struct Pass {
    /// With the columns that go into the table.
    rows: RecordBatch,
    deletes: BooleanArray,
    probe: Probe,
    /// The table's columns that are compared: the keys, and the sequence if it has that.
    compared: Vec<usize>,
    /// The ledger has a later change.
    outdated: Vec<bool>,
    /// The table has a row with its key.
    found: Vec<bool>,
}

impl Pass {
    /// For rows with the compared columns, the change that replaces each.
    fn replacements(&mut self, stored: &RecordBatch) -> Result<Vec<Option<usize>>> {
        let (keys, sequences) = self.probe.encode(stored)?;
        let replacement = |row| {
            let change = self.probe.find(keys.row(row).data())?;
            self.found[change] = true;
            let is_newer =
                sequences.as_ref().is_some_and(|own| own.row(row).data() > self.probe.sequence(change));
            (!is_newer && !self.outdated[change]).then_some(change)
        };
        Ok((0..stored.num_rows()).map(replacement).collect())
    }
}

impl<'a> Merge<'a> {
    pub fn new(
        table: &'a Snapshot,
        shape: &'a Shape,
        roles: &'a Changes,
        files: FileSettings,
        ledger: &'a mut Ledger,
    ) -> Result<Self> {
        let mut feed = None;
        if shape.metadata.is_on(CHANGE_FEED) {
            let layout = Arc::new(Layout::with_change_columns(&shape.metadata, 1)?);
            let settings = FileSettings { folder: CHANGE_FOLDER, ..files.clone() };
            feed = Some((layout.clone(), Stage::new(&table.log, &shape.metadata, &layout, settings)));
        }
        let files = FileSettings { max_bytes: FILE_BYTES, ..files };
        Ok(Self { table, shape, roles, files, ledger, feed, removed: HashMap::new(), added: Vec::new() })
    }

    pub fn run(mut self, staging: &Staging, staged: &Staged) -> Result<Actions> {
        let (roles, mut held, mut bytes) = (self.roles, Vec::new(), 0);
        roles.newest(staging, staged, &mut |rows| {
            bytes += rows
                .columns()
                .iter()
                .filter_map(|own| own.to_data().get_slice_memory_size().ok())
                .sum::<usize>();
            held.push(rows);
            if bytes >= PASS_BYTES {
                bytes = 0;
                self.apply(std::mem::take(&mut held))?;
            }
            Ok(())
        })?;
        self.apply(held)?;
        let cdc = self.feed.map_or(Ok(Vec::new()), |(_, stage)| stage.finish())?;
        Ok(Actions {
            removes: self.removed.into_values().collect(),
            adds: self.added,
            cdc,
            ..Actions::default()
        })
    }

    fn apply(&mut self, changes: Vec<RecordBatch>) -> Result<()> {
        let Some(schema) = changes.first().map(RecordBatch::schema) else { return Ok(()) };
        let mut pass = self.begin(&concat_batches(&schema, &changes)?)?;
        drop(changes);
        let (log, Shape { metadata, layout, zone, .. }) = (&self.table.log, self.shape);
        let mut stage = Stage::new(log, metadata, layout, self.files.clone());
        let whole = FileReader::new(log, layout, layout.all(), *zone)?;
        for file in self.touched(&mut pass)? {
            whole.read_whole(&file, &mut |rows| self.rewrite(&rows, &mut pass, &mut stage))?;
            match self.added.iter().position(|own| own.path == file.path) {
                Some(earlier) => log.delete(&[self.added.swap_remove(earlier)])?,
                None => drop(self.removed.insert(file.path.clone(), file)),
            }
        }
        let is_new =
            |change: &usize| !(pass.found[*change] || pass.outdated[*change] || pass.deletes.value(*change));
        let inserts: Vec<_> = (0..pass.rows.num_rows()).filter(is_new).collect();
        for part in inserts.chunks(BATCH_ROWS) {
            let rows = self.shape.complete(&pick(&pass.rows, part.iter().copied())?)?;
            stage.add(&rows)?;
            self.record("insert", &rows)?;
        }
        self.added.extend(stage.finish()?);
        Ok(())
    }

    fn begin(&mut self, changes: &RecordBatch) -> Result<Pass> {
        let (roles, count) = (self.roles, changes.num_rows());
        let (probe, deletes) = (Probe::new(changes, roles, self.shape)?, roles.deletes(changes));
        let outdated = if roles.sequence.is_empty() {
            vec![false; count]
        } else {
            // Even a sink without deletes must heed those of another.
            let entered = if roles.keeps_sequence() { deletes.clone() } else { vec![true; count].into() };
            self.ledger.consult(self.table, &probe, &entered)?
        };
        let width = if roles.keeps_sequence() { probe.rows.num_columns() } else { probe.key_count };
        let names = probe.rows.schema_ref().fields()[..width].iter();
        let compared = names.map(|own| types::find_column(self.shape.layout.schema.fields(), own.name()));
        let (rows, compared) = (changes.project(&roles.kept)?, compared.collect::<Result<_>>()?);
        Ok(Pass { rows, deletes, probe, compared, outdated, found: vec![false; count] })
    }

    /// The files in which a row changes. Their bounds rule out most, and their keys settle the rest.
    fn touched(&self, pass: &mut Pass) -> Result<Vec<DataFile>> {
        let Shape { layout, zone, .. } = self.shape;
        let kept = self.table.files.values().filter(|file| !self.removed.contains_key(&file.path));
        let files: Vec<_> = kept.chain(&self.added).collect();
        let keys = pass.compared.iter().copied().zip(pass.probe.rows.columns()).take(pass.probe.key_count);
        let verdicts = bounds::may_hold(layout, &files, &keys.collect::<Vec<_>>(), *zone)?;
        let reader = FileReader::new(&self.table.log, layout, pass.compared.clone(), *zone)?;
        let mut touched = Vec::new();
        for (file, _) in files.into_iter().zip(verdicts).filter(|(_, may_hold)| *may_hold) {
            let mut changes = false;
            reader.read_whole(file, &mut |rows| {
                changes |= pass.replacements(&rows)?.iter().any(Option::is_some);
                Ok(())
            })?;
            touched.extend(changes.then(|| file.clone()));
        }
        Ok(touched)
    }

    fn rewrite(&mut self, stored: &RecordBatch, pass: &mut Pass, stage: &mut Stage) -> Result<()> {
        let replacements = pass.replacements(&stored.project(&pass.compared)?)?;
        let unchanged = replacements.iter().map(|change| Some(change.is_none())).collect();
        stage.add(&filter_record_batch(stored, &unchanged)?)?;
        let pairs = replacements.iter().enumerate().filter_map(|(row, change)| Some((row, (*change)?)));
        let (deleted, updated): (Vec<_>, Vec<_>) = pairs.partition(|(_, change)| pass.deletes.value(*change));
        self.record("delete", &pick(stored, deleted.iter().map(|(row, _)| *row))?)?;
        if updated.is_empty() {
            return Ok(());
        }
        let old = pick(stored, updated.iter().map(|(row, _)| *row))?;
        let given = pick(&pass.rows, updated.iter().map(|(_, change)| *change))?;
        // A column that the query lacks keeps its value, unless it is computed from the others.
        let (mut fields, mut columns) = (given.schema_ref().fields().to_vec(), given.columns().to_vec());
        for (index, field) in old.schema_ref().fields().iter().enumerate() {
            let is_given =
                given.schema_ref().fields().iter().any(|own| types::same_name(own.name(), field.name()));
            if !is_given && !self.shape.is_generated(index) {
                fields.push(field.clone());
                columns.push(old.column(index).clone());
            }
        }
        let new = self.shape.complete(&RecordBatch::try_new(types::schema(fields), columns)?)?;
        stage.add(&new)?;
        self.record("update_preimage", &old)?;
        self.record("update_postimage", &new)
    }

    fn record(&mut self, kind: &str, rows: &RecordBatch) -> Result<()> {
        let Some((layout, stage)) = &mut self.feed else { return Ok(()) };
        let kinds: ArrayRef = Arc::new(StringArray::new_repeated(kind, rows.num_rows()));
        stage.add(&RecordBatch::try_new(layout.schema.clone(), [rows.columns(), &[kinds]].concat())?)
    }
}

fn pick(rows: &RecordBatch, positions: impl Iterator<Item = usize>) -> Result<RecordBatch> {
    Ok(take_record_batch(rows, &UInt32Array::from_iter_values(positions.map(|row| row as u32)))?)
}
