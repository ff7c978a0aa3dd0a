//! A state file: a header line, then checksummed blocks of changes, each to one table of one key group.
//!
//! A block is its checksum (4 bytes), key group (1), table (4), length (4), and the changes. The
//! checksum also covers the file's name and the block's position, so nothing can stand in for it.
//!
//! A change is a tag, a time if it has one, and its key and value, each after its length. A put may
//! lean on the put before it in the block: its time is then a difference, and its key and value each
//! start with the number of bytes that they share with that one's. Writing is what a commit waits
//! for, and this leaves about a third of it.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use wasmill_model::{Error, Result, time::Micros};
use wasmill_storage::{Store, Upload, envelope::damaged};

use crate::{
    Entry, NEVER,
    codec::{read_varint, take, take_array, write_varint},
};

const MAGIC: &[u8] = b"wasmill state v1\n";
const BLOCK_HEADER: usize = 13;
const BLOCK_BYTES: usize = 1 << 20;

const EXPIRE: u8 = 0;
const REMOVE: u8 = 1;
const PUT: u8 = 2;
const PUT_EXPIRING: u8 = 3;
/// Added to the tag of a put that leans on the one before.
const LEANS: u8 = 4;

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Expire(Micros),
    Remove(&'a [u8]),
    Put(Entry<'a>),
}

impl Change<'_> {
    #[inline]
    fn write(self, before: Option<Entry>, out: &mut Vec<u8>) {
        if let (Self::Put(entry), Some(before)) = (self, before) {
            return write_leaning(entry, before, out);
        }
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
        strings.iter().for_each(|string| write_string(string, out));
    }
}

#[inline]
fn write_string(string: &[u8], out: &mut Vec<u8>) {
    write_varint(string.len(), out);
    out.extend_from_slice(string);
}

#[inline]
fn write_leaning(entry: Entry, before: Entry, out: &mut Vec<u8>) {
    if entry.expiry == before.expiry {
        out.push(PUT + LEANS);
    } else {
        let difference = entry.expiry.wrapping_sub(before.expiry);
        out.push(PUT_EXPIRING + LEANS);
        write_varint(((difference << 1) ^ (difference >> 63)) as usize, out);
    }
    for (string, before) in [(entry.key, before.key), (entry.value, before.value)] {
        let shared = shared_length(string, before);
        write_varint(shared, out);
        write_string(&string[shared..], out);
    }
}

/// Of the start of two strings, compared a word at a time. What is left of a word is not looked at.
#[inline]
fn shared_length(a: &[u8], b: &[u8]) -> usize {
    let mut length = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        length += difference.trailing_zeros() as usize / 8;
        if difference != 0 {
            break;
        }
    }
    length
}

/// Visits the changes in a block.
pub(crate) fn each_change(mut bytes: &[u8], mut visit: impl FnMut(Change) -> Result<()>) -> Result<()> {
    let bytes = &mut bytes;
    let (mut key, mut value, mut expiry) = (Vec::new(), Vec::new(), NEVER);
    while let Some(&tag) = bytes.split_off_first() {
        match tag {
            EXPIRE => visit(Change::Expire(Micros::from_le_bytes(take_array(bytes)?)))?,
            REMOVE => visit(Change::Remove(read_string(bytes)?))?,
            _ => {
                let leans = tag >= LEANS;
                expiry = match (tag % LEANS, leans) {
                    (PUT, false) => NEVER,
                    (PUT, true) => expiry,
                    (_, false) => Micros::from_le_bytes(take_array(bytes)?),
                    (_, true) => {
                        let folded = read_varint(bytes)?;
                        expiry.wrapping_add((folded >> 1) as i64 ^ -((folded & 1) as i64))
                    }
                };
                for string in [&mut key, &mut value] {
                    string.truncate(if leans { read_varint(bytes)? } else { 0 });
                    string.extend_from_slice(read_string(bytes)?);
                }
                visit(Change::Put(Entry { key: &key, value: &value, expiry }))?
            }
        }
    }
    Ok(())
}

fn read_string<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    read_varint(bytes).and_then(|length| take(bytes, length))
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

    pub fn write<'e>(
        &mut self,
        group: usize,
        table: u32,
        changes: impl IntoIterator<Item = Change<'e>>,
    ) -> Result<()> {
        let mut before = None;
        changes.into_iter().try_for_each(|change| {
            if self.target != (group as u8, table) || self.block.len() >= BLOCK_BYTES {
                self.end_block()?;
                (self.target, before) = ((group as u8, table), None);
            }
            change.write(before, &mut self.block);
            if let Change::Put(entry) = change {
                before = Some(entry);
            }
            Ok(())
        })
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
