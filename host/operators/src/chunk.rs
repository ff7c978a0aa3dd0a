//! The exchange: rows are sorted by key group where they are produced, and each shard then gathers
//! its groups one after another. An operator thus works on a few small tables at a time.

use std::{hash::BuildHasher, ops::Range};

use arrow::{array::RecordBatch, compute::concat_batches};
use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};
use wasmill_model::Result;
use wasmill_state::{
    KEY_GROUPS,
    codec::{Encoder, Rows},
    key_group,
};

use crate::{OUTPUT_ROWS, pick, take};

/// A batch in the order of its key groups.
pub struct Routed {
    rows: RecordBatch,
    keys: Rows,
    starts: [usize; KEY_GROUPS + 1],
}

impl Routed {
    pub fn new(rows: RecordBatch, key_columns: &[usize]) -> Result<Self> {
        let keys = Encoder::keys(&pick(&rows, key_columns))?.rows(rows.num_rows());
        let groups: Vec<u8> = keys.iter().map(|key| key_group(key) as u8).collect();
        let mut starts = [0; KEY_GROUPS + 1];
        groups.iter().for_each(|group| starts[usize::from(*group) + 1] += 1);
        (0..KEY_GROUPS).for_each(|group| starts[group + 1] += starts[group]);
        if groups.is_sorted() {
            return Ok(Self { rows, keys, starts });
        }
        let (order, _) = counting_sort(groups.iter().map(|group| usize::from(*group)), &starts);
        let mut sorted = Rows::with_capacity(keys.len(), keys.total_bytes());
        order.iter().for_each(|row| sorted.push(keys.get(*row as usize)));
        Ok(Self { rows: take(&rows, &order.into())?, keys: sorted, starts })
    }

    pub fn bytes(&self) -> u64 {
        crate::bytes_of(&self.rows) + (self.keys.total_bytes() + self.keys.len() * size_of::<usize>()) as u64
    }

    /// The rows of these key groups.
    pub fn slice(&self, groups: Range<usize>) -> RecordBatch {
        self.rows.slice(self.starts[groups.start], self.count(groups))
    }

    pub fn count(&self, groups: Range<usize>) -> usize {
        self.starts[groups.end] - self.starts[groups.start]
    }
}

/// The stable order of items by their classes, given where each class starts; and where each ends.
fn counting_sort(classes: impl ExactSizeIterator<Item = usize>, starts: &[usize]) -> (Vec<u32>, Vec<usize>) {
    let (mut order, mut next) = (vec![0; classes.len()], starts.to_vec());
    for (item, class) in classes.enumerate() {
        order[next[class]] = item as u32;
        next[class] += 1;
    }
    (order, next)
}

/// Rows of a few key groups.
pub struct Chunk {
    pub rows: RecordBatch,
    /// Each row's key, encoded.
    pub keys: Rows,
    /// Each key group with its rows, ascending.
    pub groups: Vec<(usize, Range<usize>)>,
}

/// A chunk's distinct keys, numbered in the order of their first rows.
pub struct Distinct {
    /// Each row's key.
    pub of_row: Vec<usize>,
    /// Each key's group and first row.
    pub firsts: Vec<(usize, usize)>,
}

impl Chunk {
    /// Visits the rows of these key groups, keeping the order of `parts` within each.
    pub fn gather(
        parts: &[Routed],
        groups: Range<usize>,
        visit: &mut dyn FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        let mut pieces: Vec<(&Routed, Range<usize>)> = Vec::new();
        let mut spans: Vec<(usize, Range<usize>)> = Vec::new();
        let mut count = 0;
        for group in groups {
            for part in parts {
                let rows = part.starts[group]..part.starts[group + 1];
                if rows.is_empty() {
                    continue;
                }
                match spans.last_mut() {
                    Some((last, span)) if *last == group => span.end += rows.len(),
                    _ => spans.push((group, count..count + rows.len())),
                }
                count += rows.len();
                match pieces.last_mut() {
                    Some((last, piece)) if std::ptr::eq(*last, part) => piece.end = rows.end,
                    _ => pieces.push((part, rows)),
                }
                if count >= OUTPUT_ROWS {
                    visit(Self::join(std::mem::take(&mut pieces), std::mem::take(&mut spans))?)?;
                    count = 0;
                }
            }
        }
        if count > 0 { visit(Self::join(pieces, spans)?) } else { Ok(()) }
    }

    fn join(pieces: Vec<(&Routed, Range<usize>)>, groups: Vec<(usize, Range<usize>)>) -> Result<Self> {
        let mut keys = Rows::default();
        let mut slices = Vec::with_capacity(pieces.len());
        for (part, rows) in pieces {
            slices.push(part.rows.slice(rows.start, rows.len()));
            keys.extend(&part.keys, rows);
        }
        Ok(Self { rows: concat_batches(slices[0].schema_ref(), &slices)?, keys, groups })
    }

    /// Each row with its key group.
    pub fn each_row(&self) -> impl Iterator<Item = (usize, usize)> {
        self.groups.iter().flat_map(|(group, rows)| rows.clone().map(move |row| (*group, row)))
    }

    pub fn distinct(&self) -> Distinct {
        let hasher = DefaultHashBuilder::default();
        let mut seen: HashTable<u32> = HashTable::new();
        let mut distinct = Distinct { of_row: Vec::with_capacity(self.keys.len()), firsts: Vec::new() };
        for (group, rows) in &self.groups {
            let key_of = |row: &u32| self.keys.get(*row as usize);
            seen.clear();
            seen.reserve(rows.len(), |row| hasher.hash_one(key_of(row)));
            for row in rows.clone() {
                let key = self.keys.get(row);
                let number = match seen.entry(
                    hasher.hash_one(key),
                    |other| key_of(other) == key,
                    |row| hasher.hash_one(key_of(row)),
                ) {
                    Entry::Occupied(first) => distinct.of_row[*first.get() as usize],
                    Entry::Vacant(place) => {
                        place.insert(row as u32);
                        distinct.firsts.push((*group, row));
                        distinct.firsts.len() - 1
                    }
                };
                distinct.of_row.push(number);
            }
        }
        distinct
    }
}

impl Distinct {
    /// The rows sorted by key, and for each key where its rows end in that order.
    pub fn runs(&self) -> (Vec<u32>, Vec<usize>) {
        runs(&self.of_row, self.firsts.len())
    }
}

pub(crate) fn runs(classes: &[usize], count: usize) -> (Vec<u32>, Vec<usize>) {
    let mut starts = vec![0; count + 1];
    classes.iter().for_each(|class| starts[class + 1] += 1);
    (0..count).for_each(|class| starts[class + 1] += starts[class]);
    counting_sort(classes.iter().copied(), &starts[..count])
}
