//! Picks each key's newest change out of a staged batch.
//!
//! The rows are read twice: once to find the winners, holding only keys and sequences, and once to
//! pass them on. A batch with too many keys for that is taken in several shares, by the key's hash.

use std::collections::HashMap;

use arrow::{
    array::{BooleanArray, BooleanBufferBuilder, RecordBatch},
    compute::filter_record_batch,
    row::{RowConverter, Rows, SortField},
};
use twox_hash::XxHash3_64;
use wasmill_expr::order;
use wasmill_model::Result;

use super::Changes;
use crate::staging::{Staged, Staging};

/// Roughly the most memory that one share's keys take.
const SHARE_BYTES: usize = 256 << 20;
/// What a key costs beside its own bytes and its sequence's.
const ENTRY_BYTES: usize = 96;

type Visit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

struct Winner {
    sequence: Box<[u8]>,
    /// Among all the batch's rows.
    position: usize,
}

impl Changes {
    /// Gives one row for each key, deletes included, with all the input's columns and in order of arrival.
    pub fn newest(&self, staging: &Staging, staged: &Staged, each: Visit) -> Result<()> {
        self.newest_within(SHARE_BYTES, &|visit| staging.read(staged, visit), each)
    }

    pub(super) fn newest_within(
        &self,
        budget: usize,
        scan: &dyn Fn(Visit) -> Result<()>,
        each: Visit,
    ) -> Result<()> {
        let mut wins = BooleanBufferBuilder::new(0);
        let mut shares = vec![Share { bits: 0, value: 0 }];
        while let Some(share) = shares.pop() {
            let Some((winners, rows)) = self.winners(share, budget, scan)? else {
                shares.extend(share.halves());
                continue;
            };
            wins.resize(rows);
            winners.into_values().for_each(|winner| wins.set_bit(winner.position, true));
        }
        let (wins, mut first) = (BooleanArray::from(wins.finish()), 0);
        scan(&mut |rows| {
            let chosen = filter_record_batch(&rows, &wins.slice(first, rows.num_rows()))?;
            first += rows.num_rows();
            if chosen.num_rows() > 0 { each(chosen) } else { Ok(()) }
        })
    }

    /// A share's winners and the number of all rows, or `None` if the share is too large.
    fn winners(
        &self,
        share: Share,
        budget: usize,
        scan: &dyn Fn(Visit) -> Result<()>,
    ) -> Result<Option<(Winners, usize)>> {
        let (mut winners, mut bytes, mut first) = (Winners::new(), 0, 0);
        let is_full = |winners: &Winners, bytes| bytes > budget && winners.len() > 1 && share.bits < 32;
        scan(&mut |rows| {
            if is_full(&winners, bytes) {
                return Ok(());
            }
            let keys = comparable(&rows, &self.keys)?;
            let sequences =
                (!self.sequence.is_empty()).then(|| comparable(&rows, &self.sequence)).transpose()?;
            for (row, key) in keys.iter().enumerate().filter(|(_, key)| share.holds(key.data())) {
                let sequence = sequences.as_ref().map_or(&[][..], |sequences| sequences.row(row).data());
                let challenger = || Winner { sequence: sequence.into(), position: first + row };
                match winners.get_mut(key.data()) {
                    Some(winner) if *winner.sequence > *sequence => {}
                    Some(winner) => *winner = challenger(),
                    None => {
                        bytes += key.data().len() + sequence.len() + ENTRY_BYTES;
                        winners.insert(key.data().into(), challenger());
                    }
                }
            }
            first += rows.num_rows();
            Ok(())
        })?;
        Ok((!is_full(&winners, bytes)).then_some((winners, first)))
    }
}

type Winners = HashMap<Box<[u8]>, Winner>;

/// The keys whose hash has `value` in its low `bits`.
#[derive(Clone, Copy)]
struct Share {
    bits: u32,
    value: u64,
}

impl Share {
    fn holds(self, key: &[u8]) -> bool {
        self.bits == 0 || XxHash3_64::oneshot(key) & ((1 << self.bits) - 1) == self.value
    }

    fn halves(self) -> [Self; 2] {
        [0, 1].map(|bit| Self { bits: self.bits + 1, value: self.value | bit << self.bits })
    }
}

/// Bytes that compare as the columns do in Spark.
pub fn comparable(rows: &RecordBatch, columns: &[usize]) -> Result<Rows> {
    let arrays = columns.iter().map(|column| order::normalize(rows.column(*column)));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(&arrays)?)
}
