//! Sorting rows into partition folders and writing them to hidden files.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use arrow::{
    array::{Array, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::{DataType, SchemaRef},
};
use serde::{Deserialize, Serialize};
use wasmill_model::{Error, Result, Zone, refuse, types};
use wasmill_storage::{Address, Storage, is_remote};
use wasmill_text::{display::Formatter, excerpt};

use super::Run;
use crate::{
    format::{Encoder, OutputFile, WriteFormat},
    partition,
};

/// The rows of further folders wait in memory, up to a limit, and are then written a folder at a time.
const MAX_OPEN_FILES: usize = 16;
const MAX_WAITING_BYTES: usize = 128 << 20;
const MAX_NAME_BYTES: usize = 255;
const MAX_KEY_BYTES: usize = 1024;
/// A file's size is looked at after this many rows.
const SIZE_CHECK_ROWS: usize = 1024;

/// Where and how a sink writes.
pub(super) struct Target {
    pub storage: Storage,
    pub root: PathBuf,
    pub format: WriteFormat,
    pub partition_by: Vec<String>,
    pub max_rows: usize,
    pub zone: Zone,
}

/// A hidden file and its final name, both below the output folder.
#[derive(Serialize, Deserialize)]
pub(super) struct Move {
    pub from: String,
    pub to: String,
}

impl Target {
    /// The positions of the columns that name folders, and of those that go into the files.
    pub fn columns(&self, schema: &SchemaRef) -> Result<(Vec<usize>, Vec<usize>)> {
        let fields = schema.fields();
        let mut names = HashSet::new();
        if let Some(field) = fields.iter().find(|field| !names.insert(field.name().to_lowercase())) {
            refuse!(
                "more than one column is named `{}`, and a file could not tell them apart; rename one with AS",
                field.name()
            );
        }
        let mut keys = Vec::new();
        for name in &self.partition_by {
            let index = types::find_column(fields, name).map_err(|error| error.context("partitionBy"))?;
            let data_type = fields[index].data_type();
            if data_type.is_nested() || data_type == &DataType::Binary {
                refuse!(
                    "`partitionBy` cannot name folders after `{name}`, which is {}; give a simpler column",
                    types::type_name(data_type)
                );
            }
            if keys.contains(&index) {
                refuse!("`partitionBy` has `{name}` twice; remove one");
            }
            keys.push(index);
        }
        let rest: Vec<usize> = (0..fields.len()).filter(|index| !keys.contains(index)).collect();
        if rest.is_empty() {
            refuse!("no column is left to write in the files; leave at least one out of `partitionBy`");
        }
        self.format.check(schema.project(&rest)?.fields())?;
        Ok((keys, rest))
    }
}

#[derive(Default)]
struct Folder {
    /// Empty, or ends with a slash.
    path: String,
    /// The file being written, and its rows so far.
    file: Option<(Encoder, usize)>,
    waiting: Vec<RecordBatch>,
}

pub(super) struct Stage {
    schema: SchemaRef,
    keys: Vec<usize>,
    rest: Vec<usize>,
    folders: Vec<Folder>,
    positions: HashMap<String, usize>,
    waiting_bytes: usize,
    files: Files,
}

/// Opens, fills and closes the files.
struct Files {
    target: Arc<Target>,
    run: Run,
    /// The batch and the partition, which lead each name.
    label: (u64, usize),
    max_bytes: u64,
    moves: Vec<Move>,
    written: u64,
}

impl Stage {
    pub fn new(
        target: Arc<Target>,
        run: Run,
        schema: &SchemaRef,
        label: (u64, usize),
        max_bytes: u64,
    ) -> Result<Self> {
        let (keys, rest) = target.columns(schema)?;
        let files = Files { target, run, label, max_bytes, moves: Vec::new(), written: 0 };
        Ok(Self {
            schema: schema.clone(),
            keys,
            rest,
            folders: Vec::new(),
            positions: HashMap::new(),
            waiting_bytes: 0,
            files,
        })
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let rows = crate::relabel(rows, &self.schema)?;
        let data = rows.project(&self.rest)?;
        if self.keys.is_empty() {
            return self.position("").and_then(|folder| self.put(folder, data));
        }
        for (folder, members) in self.group(&rows)? {
            let whole = members.len() == data.num_rows();
            self.put(
                folder,
                if whole { data.clone() } else { take_record_batch(&data, &UInt32Array::from(members))? },
            )?;
        }
        Ok(())
    }

    /// Each folder that has rows, with those rows.
    fn group(&mut self, rows: &RecordBatch) -> Result<Vec<(usize, Vec<u32>)>> {
        let column = |index: &usize| {
            let (mut prefix, column) = (String::new(), rows.column(*index));
            partition::escape(self.schema.field(*index).name(), &mut prefix);
            (prefix + "=", column.logical_nulls(), Formatter::new(column, self.files.target.zone))
        };
        let keys: Vec<_> = self.keys.iter().map(column).collect();
        let (mut path, mut value, mut members) = (String::new(), String::new(), Vec::<Vec<u32>>::new());
        for row in 0..rows.num_rows() {
            path.clear();
            for (prefix, nulls, formatter) in &keys {
                value.clear();
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    formatter.write(row, &mut value);
                }
                path.push_str(prefix);
                partition::escape(if value.is_empty() { partition::DEFAULT } else { &value }, &mut path);
                path.push('/');
            }
            let folder = self.position(&path)?;
            members.resize_with(members.len().max(folder + 1), Vec::new);
            members[folder].push(row as u32);
        }
        Ok(members.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).collect())
    }

    fn position(&mut self, path: &str) -> Result<usize> {
        if let Some(position) = self.positions.get(path) {
            return Ok(*position);
        }
        // Whatever would fail the rename has to fail now: after the commit it could never be put right.
        if let Some(name) = path.split('/').find(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::data(format!(
                "the folder name `{}` is longer than {MAX_NAME_BYTES} bytes; shorten the value, or partition by another column",
                excerpt(name)
            )));
        }
        self.files.target.storage.resolve(&self.files.target.root.join(path))?;
        self.positions.insert(path.into(), self.folders.len());
        self.folders.push(Folder { path: path.into(), ..Folder::default() });
        Ok(self.folders.len() - 1)
    }

    fn put(&mut self, folder: usize, rows: RecordBatch) -> Result<()> {
        if folder < MAX_OPEN_FILES {
            return self.files.write(&mut self.folders[folder], rows);
        }
        self.waiting_bytes += rows.get_array_memory_size();
        self.folders[folder].waiting.push(rows);
        if self.waiting_bytes > MAX_WAITING_BYTES { self.write_out(MAX_OPEN_FILES) } else { Ok(()) }
    }

    /// Writes and closes the files of the folders from `first` on.
    fn write_out(&mut self, first: usize) -> Result<()> {
        self.waiting_bytes = 0;
        for folder in &mut self.folders[first..] {
            std::mem::take(&mut folder.waiting)
                .into_iter()
                .try_for_each(|rows| self.files.write(folder, rows))?;
            self.files.close(folder)?;
        }
        Ok(())
    }

    /// Makes every file durable, and returns them with their mean size for each folder.
    pub fn close(mut self) -> Result<(Vec<Move>, u64)> {
        self.write_out(0)?;
        Ok((self.files.moves, self.files.written / self.folders.len().max(1) as u64))
    }
}

impl Files {
    fn write(&mut self, folder: &mut Folder, mut rows: RecordBatch) -> Result<()> {
        let step = if self.max_bytes == u64::MAX { usize::MAX } else { SIZE_CHECK_ROWS };
        while rows.num_rows() > 0 {
            let (encoder, count) = match &mut folder.file {
                Some(file) => file,
                none => none.insert((self.open(&folder.path, rows.schema_ref())?, 0)),
            };
            let length = rows.num_rows().min(self.target.max_rows - *count).min(step);
            encoder.write(&rows.slice(0, length))?;
            *count += length;
            rows = rows.slice(length, rows.num_rows() - length);
            if *count == self.target.max_rows || encoder.size() >= self.max_bytes {
                self.close(folder)?;
            }
        }
        Ok(())
    }

    fn open(&mut self, folder: &str, schema: &SchemaRef) -> Result<Encoder> {
        let (Target { storage, root, format, .. }, (batch, partition)) = (&*self.target, self.label);
        let id = uuid::Uuid::new_v4().simple().to_string();
        let from = self.run.hidden_name(&id);
        let to = format!(
            "{folder}part-{batch:08}-{partition:03}-{:03}-{id}{}",
            self.moves.len(),
            format.extension
        );
        let path = root.join(&to);
        if is_remote(&path) && Address::of(&path)?.key.len() > MAX_KEY_BYTES {
            return Err(Error::data(format!(
                "a file in `{}` would have a key longer than {MAX_KEY_BYTES} bytes; shorten the path or the values",
                excerpt(folder)
            )));
        }
        let file = OutputFile::new(storage.store.stage(&root.join(&from), &path)?);
        self.moves.push(Move { from, to });
        format.encoder(schema, file)
    }

    fn close(&mut self, folder: &mut Folder) -> Result<()> {
        self.written += folder.file.take().map_or(Ok(0), |(encoder, _)| encoder.finish())?;
        Ok(())
    }
}
