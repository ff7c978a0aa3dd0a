//! Rows that were deleted without rewriting their file: by position, by deletion vector or by key.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use arrow::{
    array::{AsArray, BooleanArray, RecordBatch},
    compute::filter_record_batch,
    datatypes::Int64Type,
    row::{RowConverter, SortField},
};
use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType};
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use wasmill_model::Result;

use super::{Task, file::DataFile, project::Gaps};
use crate::{files::Files, types::spark_fields};

/// The reserved field ids of a file of positions.
pub(super) const PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;
const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Delete {
    pub path: String,
    pub size: u64,
    pub kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Kind {
    Positions,
    Vector { offset: u64, length: u64 },
    Keys(Vec<NestedFieldRef>),
}

/// A delete file can apply to many data files, and is read once for all of them.
#[derive(Default)]
pub(super) struct Cache {
    positions: Shared<HashMap<String, RoaringTreemap>>,
    keys: Shared<Keys>,
}

type Shared<T> = Mutex<HashMap<String, Arc<OnceLock<Result<Arc<T>>>>>>;

fn once<T>(shared: &Shared<T>, path: &str, read: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let cell = shared.lock().entry(path.into()).or_default().clone();
    cell.get_or_init(|| read().map(Arc::new)).clone()
}

struct Keys {
    columns: Vec<NestedFieldRef>,
    converter: RowConverter,
    deleted: HashSet<Box<[u8]>>,
}

/// The deletes of one data file.
#[derive(Default)]
pub(super) struct Filter {
    positions: RoaringTreemap,
    /// Grouped by their columns, so that a row's key is encoded once for each group.
    keys: Vec<Vec<Arc<Keys>>>,
}

impl Cache {
    pub fn filter(&self, files: &Files, task: &Task) -> Result<Filter> {
        let mut filter = Filter::default();
        for Delete { path, size, kind } in &task.deletes {
            let open = || DataFile::open(files, path, *size);
            match kind {
                Kind::Vector { offset, length } => {
                    filter.positions |= read_vector(&open()?, *offset, *length)?
                }
                Kind::Positions => {
                    if let Some(own) =
                        once(&self.positions, path, || read_positions(&open()?))?.get(&task.path)
                    {
                        filter.positions |= own;
                    }
                }
                Kind::Keys(columns) => {
                    let keys = once(&self.keys, path, || read_keys(&open()?, columns))?;
                    match filter.keys.iter_mut().find(|group| group[0].columns == keys.columns) {
                        Some(group) => group.push(keys),
                        None => filter.keys.push(vec![keys]),
                    }
                }
            }
        }
        Ok(filter)
    }
}

impl Filter {
    /// What [`Self::apply`] needs in a batch from its column `first_key` on.
    pub fn columns(&self) -> impl Iterator<Item = &NestedFieldRef> {
        self.keys.iter().flat_map(|group| &group[0].columns)
    }

    pub fn apply(&self, first_row: u64, rows: RecordBatch, mut first_key: usize) -> Result<RecordBatch> {
        if self.positions.is_empty() && self.keys.is_empty() {
            return Ok(rows);
        }
        let positions = (first_row..).take(rows.num_rows());
        let mut kept: Vec<bool> = positions.map(|position| !self.positions.contains(position)).collect();
        for group in &self.keys {
            let count = group[0].columns.len();
            let keys = group[0].converter.convert_columns(&rows.columns()[first_key..][..count])?;
            first_key += count;
            for (kept, key) in kept.iter_mut().zip(&keys) {
                *kept = *kept && !group.iter().any(|keys| keys.deleted.contains(key.data()));
            }
        }
        Ok(filter_record_batch(&rows, &BooleanArray::from(kept))?)
    }
}

fn read_positions(file: &DataFile) -> Result<HashMap<String, RoaringTreemap>> {
    let columns = [
        NestedField::required(PATH_ID, "file_path", PrimitiveType::String.into()).into(),
        NestedField::required(POSITION_ID, "pos", PrimitiveType::Long.into()).into(),
    ];
    let mut deleted: HashMap<String, RoaringTreemap> = HashMap::new();
    file.read(0..u64::MAX, &columns, Gaps::default(), &mut |_, rows| {
        let (paths, positions) =
            (rows.column(0).as_string::<i32>(), rows.column(1).as_primitive::<Int64Type>());
        for (path, position) in paths.iter().zip(positions).filter_map(|(path, position)| path.zip(position))
        {
            let own = match deleted.get_mut(path) {
                Some(own) => own,
                None => deleted.entry(path.into()).or_default(),
            };
            own.insert(position as u64);
        }
        Ok(())
    })?;
    Ok(deleted)
}

fn read_keys(file: &DataFile, columns: &[NestedFieldRef]) -> Result<Keys> {
    let fields = spark_fields(columns)?;
    let converter =
        RowConverter::new(fields.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
    // Were a missing column read as null, the wrong rows would be deleted.
    let required =
        |key: &NestedFieldRef| NestedField::required(key.id, &key.name, (*key.field_type).clone()).into();
    let mut deleted = HashSet::new();
    file.read(
        0..u64::MAX,
        &columns.iter().map(required).collect::<Vec<_>>(),
        Gaps::default(),
        &mut |_, rows| {
            deleted
                .extend(converter.convert_columns(rows.columns())?.iter().map(|key| Box::from(key.data())));
            Ok(())
        },
    )?;
    Ok(Keys { columns: columns.into(), converter, deleted })
}

/// A vector is its length, a magic number, a bitmap, and a checksum of the middle two.
fn read_vector(DataFile(file): &DataFile, offset: u64, length: u64) -> Result<RoaringTreemap> {
    file.decode("a deletion vector", || {
        let blob = file.bytes(offset, length)?;
        let (body, checksum) = blob.get(4..).and_then(<[u8]>::split_last_chunk).unwrap_or((&[], &[0; 4]));
        match body.strip_prefix(&VECTOR_MAGIC).filter(|_| crc32fast::hash(body).to_be_bytes() == *checksum) {
            Some(bitmap) => RoaringTreemap::deserialize_from(bitmap),
            None => Err(std::io::Error::other("its magic number or its checksum is wrong")),
        }
    })
}
