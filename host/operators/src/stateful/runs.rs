//! Held rows, put in runs of one key each. Rows stay where they are until a call needs them, so a
//! key may have more than one batch can hold.

use std::{hash::BuildHasher, ops::Range};

use arrow::{
    array::{Array, RecordBatch},
    compute::interleave,
    row,
};
use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};
use wasmill_model::Result;

use crate::{Chunk, OUTPUT_ROWS, batch, chunk::runs};

pub struct Held {
    pub chunk: Chunk,
    pub key: RecordBatch,
    /// The columns that the function takes.
    pub arguments: RecordBatch,
    /// Each row's `orderBy` columns, in a form that compares.
    pub order: Option<row::Rows>,
}

/// Some of a key group's rows: the group, the chunk and the rows in it.
type Piece<'a> = (usize, &'a Held, Range<usize>);

/// The keys of a few key groups, with all their rows.
pub struct Runs<'a> {
    parts: Vec<&'a Held>,
    /// Each row's part and its place there, by key.
    places: Vec<(usize, usize)>,
    /// Where each key's rows start in `places`, and where the last end.
    pub offsets: Vec<usize>,
    /// Each key's group, and its encoded form.
    pub keys: Vec<(usize, &'a [u8])>,
}

impl<'a> Runs<'a> {
    pub fn each(held: &'a [Held], visit: &mut dyn FnMut(Self) -> Result<()>) -> Result<()> {
        let pieces =
            |held: &'a Held| held.chunk.groups.iter().map(move |(group, rows)| (*group, held, rows.clone()));
        let mut pieces: Vec<Piece> = held.iter().flat_map(pieces).collect();
        pieces.sort_by_key(|(group, ..)| *group);
        let (mut start, mut rows) = (0, 0);
        for (index, (group, _, piece)) in pieces.iter().enumerate() {
            rows += piece.len();
            if pieces.get(index + 1).is_none_or(|(next, ..)| next != group && rows >= OUTPUT_ROWS) {
                visit(Self::new(&pieces[start..=index], rows))?;
                (start, rows) = (index + 1, 0);
            }
        }
        Ok(())
    }

    fn new(pieces: &[Piece<'a>], rows: usize) -> Self {
        let (mut parts, mut keys) = (Vec::<&Held>::new(), Vec::<(usize, &[u8])>::new());
        let (mut places, mut key_of_row) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let (hasher, mut numbers) =
            (DefaultHashBuilder::default(), HashTable::with_capacity(rows.min(2 * OUTPUT_ROWS)));
        for (group, held, rows) in pieces {
            if !parts.last().is_some_and(|last| std::ptr::eq(*last, *held)) {
                parts.push(held);
            }
            for row in rows.clone() {
                let (key, of) = (held.chunk.keys.get(row), |number: &u32| keys[*number as usize].1);
                let number =
                    match numbers.entry(hasher.hash_one(key), |n| of(n) == key, |n| hasher.hash_one(of(n))) {
                        Entry::Occupied(found) => *found.get() as usize,
                        Entry::Vacant(place) => {
                            place.insert(keys.len() as u32);
                            keys.push((*group, key));
                            keys.len() - 1
                        }
                    };
                key_of_row.push(number);
                places.push((parts.len() - 1, row));
            }
        }
        let (order, ends) = runs(&key_of_row, keys.len());
        let mut places: Vec<(usize, usize)> = order.iter().map(|row| places[*row as usize]).collect();
        let offsets = [&[0], &ends[..]].concat();
        if parts[0].order.is_some() {
            let rank = |&(part, row): &(usize, usize)| parts[part].order.as_ref().map(|order| order.row(row));
            offsets.windows(2).for_each(|run| places[run[0]..run[1]].sort_by_key(rank));
        }
        Self { parts, places, offsets, keys }
    }

    pub fn gather(&self, rows: Range<usize>, columns: fn(&Held) -> &RecordBatch) -> Result<RecordBatch> {
        self.interleave(&self.places[rows], columns)
    }

    pub fn key_columns(&self, keys: Range<usize>) -> Result<RecordBatch> {
        let firsts: Vec<_> = self.offsets[keys].iter().map(|first| self.places[*first]).collect();
        self.interleave(&firsts, |held| &held.key)
    }

    fn interleave(
        &self,
        places: &[(usize, usize)],
        columns: fn(&Held) -> &RecordBatch,
    ) -> Result<RecordBatch> {
        let schema = columns(self.parts[0]).schema_ref();
        let column = |index| {
            let arrays: Vec<&dyn Array> =
                self.parts.iter().map(|held| &**columns(held).column(index)).collect();
            interleave(&arrays, places)
        };
        batch(schema, (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?, places.len())
    }
}
