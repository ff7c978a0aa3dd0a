//! The exchange: rows are sorted by key group where they are produced, and each shard then gathers
//! its groups one after another. An operator thus works on a few small tables at a time.

use std::ops::Range;

use arrow::{array::RecordBatch, compute::concat_batches};
use hashbrown::{HashTable, hash_table::Entry};
use wasmill_model::Result;
use wasmill_state::{
    KEY_GROUPS, Key, KeyHash, OperatorState,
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
    pub hashes: Vec<KeyHash>,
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
        let mut seen: HashTable<u32> = HashTable::new();
        let (mut of_row, mut firsts, mut hashes) =
            (Vec::with_capacity(self.keys.len()), Vec::new(), Vec::new());
        for (group, rows) in &self.groups {
            seen.clear();
            seen.reserve(rows.len(), |_| 0);
            of_row.extend(rows.clone().map(|row| {
                let key = Key::from(self.keys.get(row));
                let is_it = |number: &u32| {
                    let (_, first): (usize, usize) = firsts[*number as usize];
                    hashes[*number as usize] == key.hash && key.is(self.keys.get(first))
                };
                match seen.entry(key.hash.spread(), is_it, |number| KeyHash::spread(hashes[*number as usize]))
                {
                    Entry::Occupied(number) => *number.get() as usize,
                    Entry::Vacant(place) => {
                        place.insert(firsts.len() as u32);
                        firsts.push((*group, row));
                        hashes.push(key.hash);
                        firsts.len() - 1
                    }
                }
            }));
        }
        Distinct { of_row, firsts, hashes }
    }
}

impl Distinct {
    /// Each key with its group and first row.
    pub fn keys<'a>(&'a self, chunk: &'a Chunk) -> impl Iterator<Item = (Key<'a>, usize, usize)> {
        let key = |(&(group, row), &hash)| (Key { bytes: chunk.keys.get(row), hash }, group, row);
        self.firsts.iter().zip(&self.hashes).map(key)
    }

    /// Tells one of the operator's tables, in every key group, that the keys are about to be used.
    pub fn prefetch(&self, state: &mut OperatorState, table: usize) {
        let mut hashes = &self.hashes[..];
        for keys in self.firsts.chunk_by(|a, b| a.0 == b.0) {
            state.group(keys[0].0)[table]
                .prefetch(hashes.split_off(..keys.len()).expect("a hash for each key"));
        }
    }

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
