//! A state file: a header line, then checksummed blocks of changes, each to one table of one key group.
//!
//! A block is its checksum (4 bytes), key group (1), table (4), length (4), and the changes. The
//! checksum also covers the file's name and the block's position, so nothing can stand in for it.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use wasmill_model::{Error, Result, time::Micros};
use wasmill_storage::{Store, Upload, envelope::damaged};

use crate::{
    NEVER,
    codec::{read_varint, take, take_array, write_varint},
    memory::Entry,
};

const MAGIC: &[u8] = b"wasmill state v1\n";
const BLOCK_HEADER: usize = 13;
const BLOCK_BYTES: usize = 1 << 20;

const EXPIRE: u8 = 0;
const REMOVE: u8 = 1;
const PUT: u8 = 2;
const PUT_EXPIRING: u8 = 3;

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Expire(Micros),
    Remove(&'a [u8]),
    Put(Entry<'a>),
}

impl<'a> Change<'a> {
    fn write(self, out: &mut Vec<u8>) {
        let (tag, time, strings): (u8, _, &[&[u8]]) = match self {
            Self::Expire(through) => (EXPIRE, Some(through), &[]),
            Self::Remove(key) => (REMOVE, None, &[key]),
            Self::Put(Entry { key, value, expiry: NEVER }) => (PUT, None, &[key, value]),
            Self::Put(Entry { key, value, expiry }) => (PUT_EXPIRING, Some(expiry), &[key, value]),
        };
        out.push(tag);
        if let Some(time) = time {
            out.extend_from_slice(&time.to_le_bytes());
        }
        for string in strings {
            write_varint(string.len(), out);
            out.extend_from_slice(string);
        }
    }

    pub fn read(bytes: &mut &'a [u8]) -> Result<Self> {
        let [tag] = take_array(bytes)?;
        let time = if matches!(tag, EXPIRE | PUT_EXPIRING) {
            Micros::from_le_bytes(take_array(bytes)?)
        } else {
            NEVER
        };
        let mut string = || read_varint(bytes).and_then(|length| take(bytes, length));
        Ok(match tag {
            EXPIRE => Self::Expire(time),
            REMOVE => Self::Remove(string()?),
            _ => Self::Put(Entry { key: string()?, value: string()?, expiry: time }),
        })
    }
}

fn checksum(path: &Path, position: u64, block: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
    hasher.update(&position.to_le_bytes());
    hasher.update(&block[4..]);
    hasher.finalize().to_le_bytes()
}

/// Creates its file at the first change.
pub(crate) struct Writer<'a> {
    store: &'a dyn Store,
    path: PathBuf,
    file: Option<Box<dyn Upload>>,
    size: u64,
    block: Vec<u8>,
    target: (u8, u32),
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a dyn Store, path: PathBuf) -> Self {
        Self {
            store,
            path,
            file: None,
            size: MAGIC.len() as u64,
            block: vec![0; BLOCK_HEADER],
            target: (0, 0),
        }
    }

    #[inline]
    pub fn write(&mut self, group: usize, table: u32, change: Change) -> Result<()> {
        if self.target != (group as u8, table) || self.block.len() >= BLOCK_BYTES {
            self.end_block()?;
            self.target = (group as u8, table);
        }
        change.write(&mut self.block);
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        let length = (self.block.len() - BLOCK_HEADER) as u32;
        if length == 0 {
            return Ok(());
        }
        self.block[4] = self.target.0;
        self.block[5..9].copy_from_slice(&self.target.1.to_le_bytes());
        self.block[9..BLOCK_HEADER].copy_from_slice(&length.to_le_bytes());
        let sum = checksum(&self.path, self.size, &self.block);
        self.block[..4].copy_from_slice(&sum);
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = self.file.insert(self.store.upload(&self.path)?);
                file.write_all(MAGIC).map_err(Error::unavailable)?;
                file
            }
        };
        file.write_all(&self.block).map_err(Error::unavailable)?;
        self.size += self.block.len() as u64;
        self.block.truncate(BLOCK_HEADER);
        Ok(())
    }

    /// The file's size, or `None` if there was nothing to write.
    pub fn finish(mut self) -> Result<Option<u64>> {
        self.end_block()?;
        self.file.map(|file| file.finish().map(|()| self.size)).transpose()
    }
}

/// Visits each block's key group, table and changes.
pub(crate) fn read(
    store: &dyn Store,
    path: &Path,
    size: u64,
    mut visit: impl FnMut(usize, u32, &[u8]) -> Result<()>,
) -> Result<()> {
    let file = store.open(path).map_err(wasmill_storage::envelope::missing_is_damage(path))?;
    if file.size() != size {
        return Err(damaged(path, format!("{} of {size} bytes", file.size())));
    }
    if file.read_at(0, MAGIC.len())? != MAGIC {
        return Err(damaged(path, "a broken header"));
    }
    let mut position = MAGIC.len() as u64;
    let mut block = Vec::new();
    while position < size {
        let mut fill = |length: usize| {
            if position + length as u64 > size {
                return Err(damaged(path, format!("a broken block at byte {position}")));
            }
            block.resize(length, 0);
            file.fill(position, &mut block)
                .map(|()| <[u8; BLOCK_HEADER]>::try_from(&block[..BLOCK_HEADER]).expect("filled"))
        };
        let [.., group, t0, t1, t2, t3, l0, l1, l2, l3] = fill(BLOCK_HEADER)?;
        fill(BLOCK_HEADER + u32::from_le_bytes([l0, l1, l2, l3]) as usize)?;
        if block[..4] != checksum(path, position, &block) {
            return Err(damaged(path, format!("wrong checksum at byte {position}")));
        }
        visit(group.into(), u32::from_le_bytes([t0, t1, t2, t3]), &block[BLOCK_HEADER..])?;
        position += block.len() as u64;
    }
    Ok(())
}
