//! Cuts a range into splits, and reads one.

use std::sync::{
    Arc,
    mpsc::{self, Receiver, Sender},
};

use wasmill_connectors::{BATCH_ROWS, Range, Split, SplitOutput};
use wasmill_model::{Error, Result};

use super::{
    held::Record,
    offsets::Partition,
    rows::{Rows, Selection},
    stream::stored,
};

/// Below this many offsets, more threads cost more than they save.
const SMALL: i64 = 4096;
const SLICE: i64 = 2 * BATCH_ROWS as i64;
/// A compacted partition may span far more offsets than it has records.
const MOST_SLICES: i64 = 4096;
const BYTES_PER_RECORD: u64 = 256;

/// Where one partition's records come from.
pub(super) trait Supply: Send + Sync {
    /// Gives each record in `from..to`. They were there when the range was chosen.
    fn read(&self, from: i64, to: i64, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<()>;
}

#[derive(Clone)]
pub(super) struct Stretch {
    partition: Partition,
    /// `None` if the partition has gone. The stretch still counts, so that every process cuts the same splits.
    supply: Option<Arc<dyn Supply>>,
    from: i64,
    to: i64,
    /// Its name for the watermark, if that follows the slowest partition.
    lane: Option<Arc<str>>,
}

/// A stretch for each partition that moves in the range.
pub(super) fn stretches(
    range: &Range,
    has_lanes: bool,
    mut supply: impl FnMut(&Partition) -> Result<Option<Arc<dyn Supply>>>,
) -> Result<Vec<Stretch>> {
    let stretch = |(partition, from): (Partition, i64)| {
        let to = range.end[&*partition.topic][partition.number.to_string()].as_i64().unwrap_or(from);
        let (supply, lane) = (supply(&partition)?, has_lanes.then(|| partition.lane()));
        Ok(Stretch { partition, supply, from, to, lane })
    };
    stored(&range.detail)?.into_iter().map(stretch).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Readers {
    /// This process reads every slice, so a partition's slices take turns and its feed never seeks.
    Alone,
    /// A slice cannot wait for one that another process may be reading.
    Many,
}

struct Slice {
    stretches: Vec<Stretch>,
    selection: Arc<Selection>,
    /// The same partition's previous slice, which another thread may still be reading.
    after: Option<Receiver<()>>,
    done: Option<Sender<()>>,
}

fn length(stretches: &[Stretch]) -> i64 {
    stretches.iter().map(|stretch| stretch.to - stretch.from).sum()
}

/// Slices go round the partitions, so that threads seldom wait for each other and every queue drains.
pub(super) fn cut(
    stretches: Vec<Stretch>,
    selection: &Arc<Selection>,
    readers: Readers,
) -> Vec<Box<dyn Split>> {
    let slice =
        |stretches, after, done| Box::new(Slice { stretches, selection: selection.clone(), after, done });
    match length(&stretches) {
        0 => return Vec::new(),
        ..SMALL => return vec![slice(stretches, None, None)],
        _ => {}
    }
    let mut slices: Vec<(usize, Box<dyn Split>)> = Vec::new();
    for stretch in stretches {
        let (step, mut after) = (SLICE.max((stretch.to - stretch.from) / MOST_SLICES), None);
        for (round, from) in (stretch.from..stretch.to).step_by(step as usize).enumerate() {
            let (done, next) = mpsc::channel();
            let part = Stretch { from, to: stretch.to.min(from.saturating_add(step)), ..stretch.clone() };
            let turn = after.replace(next).filter(|_| readers == Readers::Alone);
            slices.push((round, slice(vec![part], turn, Some(done))));
        }
    }
    slices.sort_by_key(|(round, _)| *round);
    slices.into_iter().map(|(_, slice)| slice).collect()
}

impl Split for Slice {
    fn weight(&self) -> u64 {
        (length(&self.stretches) as u64).saturating_mul(BYTES_PER_RECORD)
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        // If the previous slice was dropped unfinished, its own error is the one to report.
        self.after.iter().try_for_each(Receiver::recv).map_err(|_| Error::stopped())?;
        for group in self.stretches.chunk_by(|first, _| first.lane.is_none()) {
            let fresh = || Rows::new(&self.selection, BATCH_ROWS.min(length(group) as usize));
            let mut send = |rows: Rows| {
                let (batch, malformed) = rows.finish()?;
                malformed.into_iter().try_for_each(|record| output.malformed(record))?;
                match &group[0].lane {
                    Some(lane) => output.lane_rows(lane, batch),
                    None => output.rows(batch),
                }
            };
            let mut rows = fresh();
            for Stretch { partition, supply, from, to, .. } in group {
                let Some(supply) = supply else { continue };
                supply.read(*from, *to, &mut |record| {
                    if rows.is_full() {
                        send(std::mem::replace(&mut rows, fresh()))?;
                    }
                    rows.push(partition, &record);
                    Ok(())
                })?;
            }
            send(rows)?;
        }
        // The last slice has no one waiting.
        let _ = self.done.map(|done| done.send(()));
        Ok(())
    }
}
