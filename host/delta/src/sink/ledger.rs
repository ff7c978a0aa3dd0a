//! The sequences that the table's own rows cannot tell: those of deleted keys, or of all keys if the
//! table lacks the `sequenceBy` columns.
//!
//! An entry says that a key has had a change with that sequence. That is true for ever, whether or
//! not the change has reached the table yet, so entries need no transaction: they may be written twice,
//! and by any number of writers. They lie in a folder that Delta's readers and VACUUM pass over.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use arrow::{
    array::{BooleanArray, RecordBatch, UInt32Array},
    compute::{concat_batches, filter_record_batch, take_record_batch},
    datatypes::SchemaRef,
};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::Compression,
    file::properties::WriterProperties,
};
use wasmill_connectors::{
    BATCH_ROWS,
    files::{InputFile, conform_struct, parquet_metadata},
};
use wasmill_model::{Error, Result};
use wasmill_storage::Listing;

use super::merge::Probe;
use crate::{
    log::{Log, Snapshot, file_name},
    read::Visit,
};

/// Small files are joined once there are this many, into one that has each key once.
const MAX_SMALL_FILES: usize = 32;
const SMALL_BYTES: u64 = 4 << 20;
const MAX_JOINED_BYTES: u64 = 16 << 20;

/// The highest sequence in each file that has been read. Changes mostly come in order, and then no
/// file has to be read again.
#[derive(Default)]
pub struct Ledger {
    highest: HashMap<PathBuf, Box<[u8]>>,
    /// The sequences are encoded for these types.
    schema: Option<SchemaRef>,
}

impl Ledger {
    /// Which of the probe's changes an entry outdates. Then enters those that are `wanted`.
    pub fn consult(&mut self, table: &Snapshot, probe: &Probe, wanted: &BooleanArray) -> Result<Vec<bool>> {
        let (log, schema) = (&table.log, probe.rows.schema());
        let folder = log.storage.resolve(&log.root.join(folder(table, probe)))?;
        if self.schema.replace(schema.clone()).as_ref() != Some(&schema) {
            self.highest.clear();
        }
        let lowest = (0..probe.rows.num_rows()).map(|row| probe.sequence(row)).min().unwrap_or_default();
        let (mut outdated, mut seen) = (vec![false; probe.rows.num_rows()], HashSet::new());
        // Another writer may be joining files, so the folder is listed until it shows nothing new.
        let files = loop {
            let (files, mut has_news) = (list(log, &folder)?, false);
            for (path, _) in files.iter().filter(|(path, _)| seen.insert(path.clone())) {
                has_news = true;
                if self.highest.get(path).is_none_or(|highest| **highest > *lowest) {
                    self.highest.insert(path.clone(), compare(log, path, probe, &mut outdated)?);
                }
            }
            if !has_news {
                break files;
            }
        };
        self.highest.retain(|path, _| seen.contains(path));

        let fresh = wanted.values().iter().zip(&outdated).map(|(wanted, outdated)| Some(wanted && !outdated));
        write(log, &folder, &filter_record_batch(&probe.rows, &fresh.collect())?)?;
        let small: Vec<_> = files.into_iter().filter(|(_, size)| *size < SMALL_BYTES).collect();
        if small.len() >= MAX_SMALL_FILES {
            join(log, &folder, small, probe)?;
        }
        Ok(outdated)
    }
}

/// Entries mean something only for one table and one choice of columns.
fn folder(table: &Snapshot, probe: &Probe) -> String {
    let mut names: Vec<_> =
        probe.rows.schema_ref().fields().iter().map(|field| field.name().to_lowercase()).collect();
    // Entries are read by name, so the order of `keys` is no part of the choice.
    names[..probe.key_count].sort_unstable();
    let identity = serde_json::json!([table.metadata.id, probe.key_count, names]).to_string();
    format!("_wasmill/sequences-v1/{:016x}", wasmill_expr::hash::xxhash64(identity.as_bytes(), 0))
}

/// Each file with its size.
fn list(log: &Log, folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    log.store().entries(folder, Listing::default(), &mut |entry| {
        if file_name(&entry.path).ends_with(".parquet") && !entry.is_link {
            files.push((entry.path, entry.size));
        }
        Ok(())
    })?;
    Ok(files)
}

/// Marks the changes that a file outdates, and returns its highest sequence.
fn compare(log: &Log, path: &Path, probe: &Probe, outdated: &mut [bool]) -> Result<Box<[u8]>> {
    let mut highest = Box::<[u8]>::default();
    read(log, path, &probe.rows.schema(), &mut |entries| {
        let (keys, sequences) = probe.encode(&entries)?;
        for (key, sequence) in keys.iter().zip(sequences.iter().flatten()) {
            if let Some(change) = probe.find(key.data()) {
                outdated[change] |= sequence.data() > probe.sequence(change);
            }
            if *sequence.data() > *highest {
                highest = sequence.data().into();
            }
        }
        Ok(())
    })?;
    Ok(highest)
}

/// A file that has vanished has been joined into another.
fn read(log: &Log, path: &Path, schema: &SchemaRef, each: Visit) -> Result<()> {
    let mut read = || {
        let file = InputFile::of_table(path, log.store().open(path)?);
        let mut batches = file.decode("Parquet", || {
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), parquet_metadata(&file)?);
            builder.with_batch_size(BATCH_ROWS).build()
        })?;
        while let Some(rows) = file.decode("Parquet", || batches.next().transpose())? {
            each(
                conform_struct(&rows.into(), schema.fields()).map_err(|error| error.context(&file))?.into(),
            )?;
        }
        Ok(())
    };
    read().or_else(|error: Error| if error.is_missing() { Ok(()) } else { Err(error) })
}

fn write(log: &Log, folder: &Path, entries: &RecordBatch) -> Result<()> {
    if entries.num_rows() == 0 {
        return Ok(());
    }
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let bytes = ArrowWriter::try_new(Vec::new(), entries.schema(), Some(properties))
        .and_then(|mut writer| writer.write(entries).and_then(|()| writer.into_inner()));
    // Whole or not at all, because readers find it by listing.
    log.store()
        .replace(&folder.join(format!("{}.parquet", uuid::Uuid::new_v4())), &bytes.map_err(Error::data)?)
}

fn join(log: &Log, folder: &Path, mut files: Vec<(PathBuf, u64)>, probe: &Probe) -> Result<()> {
    files.sort_unstable_by_key(|(_, size)| *size);
    let (schema, mut parts, mut joined, mut bytes) = (probe.rows.schema(), Vec::new(), Vec::new(), 0);
    for (path, size) in files {
        bytes += size;
        if bytes > MAX_JOINED_BYTES {
            break;
        }
        read(log, &path, &schema, &mut |rows| {
            parts.push(rows);
            Ok(())
        })?;
        joined.push(path);
    }
    let all = concat_batches(&schema, &parts)?;
    let (keys, sequences) = probe.encode(&all)?;
    let sequence = |row: u32| sequences.as_ref().map(|own| own.row(row as usize));
    let mut newest = HashMap::new();
    for (row, key) in (0..).zip(&keys) {
        let best = newest.entry(key).or_insert(row);
        if sequence(row) > sequence(*best) {
            *best = row;
        }
    }
    let mut rows: Vec<u32> = newest.into_values().collect();
    rows.sort_unstable();
    write(log, folder, &take_record_batch(&all, &UInt32Array::from(rows))?)?;
    log.store().delete_files(&joined)
}
