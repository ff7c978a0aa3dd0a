//! The buffers of the ABI's `table`. A column is either loaded and read, or written and taken.

use std::{mem, ops::Range};

use crate::{
    Error, Result, Value, abi,
    schema::{DataType, Field},
};

pub struct Column {
    pub(crate) field: Field,
    /// The values written, for a BOOLEAN or a STRUCT. Other types count by their buffers.
    counted: usize,
    /// While it is written, it reaches only as far as the last NULL.
    validity: Vec<u8>,
    offsets: Vec<u8>,
    data: Vec<u8>,
    pub children: Vec<Column>,
}

impl Column {
    fn new(field: Field) -> Self {
        let child = |data_type: &DataType| Self::new(Field::new(&field.name, data_type.clone()));
        let children = match &field.data_type {
            DataType::Array(element) => vec![child(element)],
            DataType::Map(key, value) => vec![child(key), child(value)],
            DataType::Struct(fields) => fields.iter().cloned().map(Self::new).collect(),
            _ => Vec::new(),
        };
        let mut column =
            Self { field, counted: 0, validity: Vec::new(), offsets: Vec::new(), data: Vec::new(), children };
        if column.has_offsets() {
            column.offsets = vec![0; 4];
        }
        column
    }

    fn has_offsets(&self) -> bool {
        matches!(
            self.field.data_type,
            DataType::String | DataType::Binary | DataType::Array(_) | DataType::Map(..)
        )
    }

    fn load(&mut self, buffers: &mut impl Iterator<Item = Vec<u8>>) {
        self.validity = buffers.next().unwrap_or_default();
        if self.has_offsets() {
            self.offsets = buffers.next().unwrap_or_default();
        }
        if self.children.is_empty() {
            self.data = buffers.next().unwrap_or_default();
        }
        self.children.iter_mut().for_each(|child| child.load(buffers));
    }

    fn take(&mut self, buffers: &mut Vec<Vec<u8>>) {
        // The next page is likely to be as large as this one.
        let renew = |buffer: &mut Vec<u8>| mem::replace(buffer, Vec::with_capacity(buffer.len()));
        let len = self.len();
        self.counted = 0;
        if !self.validity.is_empty() {
            self.validity.resize(len.div_ceil(8), 0xff);
        }
        buffers.push(mem::take(&mut self.validity));
        if self.has_offsets() {
            buffers.push(renew(&mut self.offsets));
            self.offsets.extend_from_slice(&[0; 4]);
        }
        if self.children.is_empty() {
            buffers.push(renew(&mut self.data));
        }
        self.children.iter_mut().for_each(|child| child.take(buffers));
    }

    fn len(&self) -> usize {
        match self.field.data_type.width() {
            Some(width) => self.data.len() / width,
            None if self.has_offsets() => self.offsets.len() / 4 - 1,
            None => self.counted,
        }
    }

    fn bytes(&self) -> usize {
        self.offsets.len() + self.data.len() + self.children.iter().map(Self::bytes).sum::<usize>()
    }

    #[inline]
    pub(crate) fn has_nulls(&self) -> bool {
        !self.validity.is_empty()
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.validity.get(row / 8).is_some_and(|byte| byte >> (row % 8) & 1 == 0)
    }

    #[cold]
    pub(crate) fn unexpected_null(&self) -> Error {
        Error::new(format!(
            "`{}` holds a NULL; read it as an Option, or filter such rows out",
            self.field.name
        ))
    }

    #[inline]
    pub(crate) fn fixed<const WIDTH: usize>(&self) -> &[[u8; WIDTH]] {
        self.data.as_chunks().0
    }

    #[inline]
    pub(crate) fn bit(&self, row: usize) -> bool {
        self.data[row / 8] >> (row % 8) & 1 == 1
    }

    #[inline]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        let offsets = self.offsets.as_chunks().0;
        u32::from_le_bytes(offsets[row]) as usize..u32::from_le_bytes(offsets[row + 1]) as usize
    }

    #[inline]
    pub(crate) fn slice(&self, row: usize) -> &[u8] {
        &self.data[self.range(row)]
    }

    #[inline]
    pub(crate) fn push_fixed<const WIDTH: usize>(&mut self, value: [u8; WIDTH]) {
        self.data.extend_from_slice(&value);
    }

    #[inline]
    pub(crate) fn extend_fixed<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>) {
        self.data.extend(values.flatten());
    }

    #[inline]
    pub(crate) fn push_bit(&mut self, value: bool) {
        self.data.resize(self.counted / 8 + 1, 0);
        self.data[self.counted / 8] |= u8::from(value) << (self.counted % 8);
        self.counted += 1;
    }

    /// A copy of unknown length is a call out of WebAssembly, which costs more than a short value does.
    #[inline(always)]
    pub(crate) fn push_slice(&mut self, value: &[u8]) {
        match value.len() {
            0..4 => value.iter().for_each(|byte| self.data.push(*byte)),
            4..8 => append_by_ends::<4>(&mut self.data, value),
            8..=16 => append_by_ends::<8>(&mut self.data, value),
            17..=32 => append_by_ends::<16>(&mut self.data, value),
            _ => self.data.extend_from_slice(value),
        }
        self.push_offset(self.data.len());
    }

    /// Ends an array or a map whose content has been written to the children.
    #[inline]
    pub(crate) fn end_collection(&mut self) {
        self.push_offset(self.children[0].len());
    }

    /// Ends a struct whose fields have been written to the children.
    #[inline]
    pub fn end_struct(&mut self) {
        self.counted += 1;
    }

    #[inline(always)]
    fn push_offset(&mut self, end: usize) {
        self.offsets.extend_from_slice(&(end as u32).to_le_bytes());
    }

    pub(crate) fn push_null(&mut self) {
        let row = self.len();
        self.validity.resize(row / 8 + 1, 0xff);
        self.validity[row / 8] &= !(1 << (row % 8));
        match &self.field.data_type {
            DataType::Boolean => self.push_bit(false),
            DataType::String | DataType::Binary => self.push_slice(&[]),
            DataType::Array(_) | DataType::Map(..) => self.end_collection(),
            other => {
                self.data.resize(self.data.len() + other.width().unwrap_or(0), 0);
                self.children.iter_mut().for_each(Self::push_null);
                self.counted += 1;
            }
        }
    }
}

/// Appends from `N` to `2 * N` bytes, as their first `N` and their last `N`.
#[inline(always)]
fn append_by_ends<const N: usize>(buffer: &mut Vec<u8>, value: &[u8]) {
    let (Some(first), Some(last), true) =
        (value.first_chunk::<N>(), value.last_chunk::<N>(), value.len() <= 2 * N)
    else {
        return buffer.extend_from_slice(value);
    };
    buffer.reserve(value.len());
    // SAFETY: there is room for `value`, and the two writes lie within it and cover all of it.
    unsafe {
        let end = buffer.as_mut_ptr().add(buffer.len());
        end.cast::<[u8; N]>().write(*first);
        end.add(value.len() - N).cast::<[u8; N]>().write(*last);
        buffer.set_len(buffer.len() + value.len());
    }
}

/// Rows that came from the host.
#[derive(Default)]
pub struct Table {
    pub(crate) rows: usize,
    pub(crate) columns: Vec<Column>,
}

impl Table {
    pub(crate) fn new(fields: Vec<Field>) -> Self {
        Self { rows: 0, columns: fields.into_iter().map(Column::new).collect() }
    }

    pub(crate) fn load(&mut self, table: abi::Table) {
        let mut buffers = table.buffers.into_iter();
        self.columns.iter_mut().for_each(|column| column.load(&mut buffers));
        self.rows = table.rows as usize;
    }

    #[inline]
    pub(crate) fn row<'a, T: Value<'a>>(&'a self, row: usize) -> Result<T> {
        T::read_row(&self.columns, row)
    }

    pub(crate) fn take(&mut self) -> abi::Table {
        let mut buffers = Vec::new();
        if self.rows > 0 {
            self.columns.iter_mut().for_each(|column| column.take(&mut buffers));
        }
        abi::Table { rows: mem::take(&mut self.rows) as u32, buffers }
    }
}

/// Rows for the host, each with the item that owns it.
#[derive(Default)]
pub struct Owned {
    pub(crate) table: Table,
    owners: Vec<[u8; 4]>,
}

impl Owned {
    /// Past this, rows are handed over before the call ends.
    const PAGE_BYTES: usize = 1 << 20;

    pub(crate) fn new(fields: Vec<Field>) -> Self {
        Self { table: Table::new(fields), owners: Vec::new() }
    }

    /// The columns, each of which must then be given one value.
    #[inline]
    pub(crate) fn add_row(&mut self, owner: usize) -> &mut [Column] {
        self.owners.push((owner as u32).to_le_bytes());
        self.add_rows_in_turn(1)
    }

    /// As [`Self::add_row`], where every item has a row and so owners need not be noted.
    #[inline]
    pub(crate) fn add_rows_in_turn(&mut self, count: usize) -> &mut [Column] {
        self.table.rows += count;
        &mut self.table.columns
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.table.rows.is_multiple_of(8)
            && self.table.columns.iter().map(Column::bytes).sum::<usize>() > Self::PAGE_BYTES
    }

    pub(crate) fn take(&mut self) -> abi::OwnedRows {
        abi::OwnedRows { data: self.table.take(), owners: mem::take(&mut self.owners).into_flattened() }
    }
}
