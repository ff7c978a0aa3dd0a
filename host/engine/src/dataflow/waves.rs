//! Deals a step's splits out to the partitions, a wave at a time, so that the parcels stay small.

use std::{iter::Peekable, vec};

use wasmill_connectors::Split;
use wasmill_sql::NodeId;

const WAVE_BYTES_PER_PARTITION: u64 = 48 << 20;

pub(crate) struct Piece {
    /// Its place in the order of the step's input.
    pub order: usize,
    pub node: NodeId,
    pub split: Box<dyn Split>,
}

pub(crate) type Splits = Vec<(NodeId, Box<dyn Split>)>;

pub(crate) struct Wave {
    /// What each partition reads.
    pub shares: Vec<Vec<Piece>>,
    pub is_last: bool,
}

/// At least one wave, which may be empty.
pub(crate) fn waves(splits: Splits, partitions: usize) -> impl Iterator<Item = Wave> {
    let piece = |(order, (node, split))| Piece { order, node, split };
    let mut pieces = splits.into_iter().enumerate().map(piece).collect::<Vec<_>>().into_iter().peekable();
    let mut has_ended = false;
    std::iter::from_fn(move || {
        let wave = (!has_ended).then(|| deal(&mut pieces, partitions))?;
        has_ended = wave.is_last;
        Some(wave)
    })
}

/// Shares go by weight alone, so that a rerun gives each partition the same rows.
fn deal(pieces: &mut Peekable<vec::IntoIter<Piece>>, partitions: usize) -> Wave {
    let mut shares: Vec<(u64, Vec<Piece>)> = (0..partitions).map(|_| (0, Vec::new())).collect();
    while let Some((load, share)) =
        shares.iter_mut().min_by_key(|(load, _)| *load).filter(|(load, _)| *load < WAVE_BYTES_PER_PARTITION)
        && let Some(piece) = pieces.next()
    {
        *load += piece.split.weight().max(1);
        share.push(piece);
    }
    Wave { shares: shares.into_iter().map(|(_, share)| share).collect(), is_last: pieces.peek().is_none() }
}
