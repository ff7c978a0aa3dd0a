//! A join with static rows, which are indexed once and then shared by every thread and batch.

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use hashbrown::HashTable;
use wasmill_model::Result;
use wasmill_sql::{Join, JoinKind};
use wasmill_state::{
    Key,
    codec::{Encoder, Rows},
};

use super::Matcher;
use crate::{Output, pick};

const END: u32 = u32::MAX;

pub struct Lookup {
    matcher: Matcher,
    rows: RecordBatch,
    keys: Rows,
    /// Each key's first row.
    index: HashTable<u32>,
    /// Each row's successor with the same key.
    next: Vec<u32>,
}

#[inline]
fn hash(key: &[u8]) -> u64 {
    Key::from(key).hash.spread()
}

impl Lookup {
    pub fn new(join: &Join, probe: &SchemaRef, rows: RecordBatch, output: &SchemaRef) -> Result<Self> {
        let matcher = Matcher::new(join, [probe, rows.schema_ref()], output);
        let keys = Encoder::keys(&pick(&rows, &matcher.key_columns(1)))?.rows(rows.num_rows());
        let nulls = matcher.null_keys(1, &rows);
        let (mut index, mut next) = (HashTable::new(), vec![END; keys.len()]);
        let key_of = |row: &u32| keys.get(*row as usize);
        for row in (0..keys.len()).rev().filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        {
            let key = keys.get(row);
            let first = index.entry(hash(key), |other| key_of(other) == key, |row| hash(key_of(row)));
            next[row] = std::mem::replace(first.or_insert(END).get_mut(), row as u32);
        }
        Ok(Self { matcher, rows, keys, index, next })
    }

    pub fn probe(&self, rows: &RecordBatch, output: &mut dyn Output) -> Result<()> {
        let keys = Encoder::keys(&pick(rows, &self.matcher.key_columns(0)))?.rows(rows.num_rows());
        // The index holds no NULL that must not match, so such a probe finds nothing.
        let first = |key: Key| {
            *self
                .index
                .find(key.hash.spread(), |other| key.is(self.keys.get(*other as usize)))
                .unwrap_or(&END)
        };
        let mut partners: Vec<u32> = keys.iter().map(Key::from).map(first).collect();
        let mut row = 0;
        let candidates = std::iter::from_fn(|| {
            row += partners[row..].iter().position(|partner| *partner != END)?;
            let partner = partners[row];
            partners[row] = self.next[partner as usize];
            Some([row as u32, partner])
        });
        let mut matched = vec![false; rows.num_rows()];
        self.matcher.run([rows, &self.rows], candidates, output, |[row, _]| matched[row as usize] = true)?;
        match self.matcher.join.kind {
            JoinKind::Inner => Ok(()),
            kind => self.matcher.output_alone(
                0,
                rows,
                matched.iter().map(|matched| *matched == (kind == JoinKind::Semi)),
                output,
            ),
        }
    }
}
