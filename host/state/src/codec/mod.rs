//! Rows as bytes. This is a stored format, which neither Arrow's row format nor its IPC is meant to be.
//!
//! | Value | Bytes |
//! |---|---|
//! | NULL | 0 |
//! | BOOLEAN | 1 or 2 |
//! | BIGINT, TIMESTAMP and other 64-bit integers | 1, then big-endian with the sign flipped, so they sort |
//! | other fixed widths | 1, then little-endian |
//! | STRING, BINARY, ARRAY, MAP | the length plus one as a varint, then the bytes or elements |
//! | STRUCT | 1, then the fields |
//!
//! A row is its values one after another. No row is a prefix of another of its schema, so keys can
//! be extended with further columns and scanned by prefix.

mod decode;
mod encode;
#[cfg(test)]
mod tests;

pub use decode::Decoder;
pub use encode::Encoder;
use wasmill_model::{Error, Result};

/// The bytes that [`write_i64`] takes.
pub const I64_BYTES: usize = 9;

/// Appends a BIGINT or TIMESTAMP column.
#[inline]
pub fn write_i64(value: i64, out: &mut Vec<u8>) {
    let mut bytes = [1; I64_BYTES];
    bytes[1..].copy_from_slice(&(value ^ i64::MIN).to_be_bytes());
    out.extend_from_slice(&bytes);
}

/// Reads a BIGINT or TIMESTAMP that is not NULL from the front of `bytes`.
#[inline]
pub fn read_i64(bytes: &mut &[u8]) -> Result<i64> {
    let [_, digits @ ..] = take_array::<I64_BYTES>(bytes)?;
    Ok(i64::from_be_bytes(digits) ^ i64::MIN)
}

#[inline]
pub(crate) fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn read_varint(bytes: &mut &[u8]) -> Result<usize> {
    let mut value = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let [byte] = take_array(bytes)?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(mismatch())
}

#[inline]
pub(crate) fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    bytes.split_off(..length).ok_or_else(mismatch)
}

#[inline]
pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk().ok_or_else(mismatch)?;
    *bytes = rest;
    Ok(*head)
}

#[cold]
fn mismatch() -> Error {
    Error::corrupt("a stored row does not match its schema; restore the checkpoint from a backup")
}

/// Byte strings in one buffer.
#[derive(Clone, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(rows) }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        if row == 0 { 0 } else { self.ends[row - 1] }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.start(row)..self.ends[row]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|row| self.get(row))
    }

    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(row));
    }

    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn extend(&mut self, other: &Self, rows: std::ops::Range<usize>) {
        let (start, base) = (other.start(rows.start), self.bytes.len());
        self.bytes.extend_from_slice(&other.bytes[start..other.start(rows.end)]);
        self.ends.extend(other.ends[rows].iter().map(|end| end - start + base));
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

/// Whether a type is stored as a sortable 64-bit integer.
fn is_long(data_type: &arrow::datatypes::DataType) -> bool {
    use arrow::datatypes::DataType::*;
    matches!(data_type, Int64 | Timestamp(..) | Duration(_))
}

fn unsupported(data_type: &arrow::datatypes::DataType) -> Error {
    Error::bug(format!("values of type {data_type} cannot be kept in state"))
}
