//! Arrays, maps and structs.
//!
//! Most of these functions only choose elements, so they note positions row by row and then gather
//! them with one Arrow kernel, whatever the elements' type.

pub(crate) mod arrays;
pub(crate) mod lambdas;
pub(crate) mod maps;
mod sequence;
pub(crate) mod sets;

use arrow::{
    array::{Array, ArrayRef, NullBufferBuilder, new_null_array},
    buffer::{NullBuffer, OffsetBuffer},
    compute::interleave,
};
use wasmill_expr::{
    kernel::{Args, Row},
    nested::{self, Shape},
};
use wasmill_model::Result;

use crate::limits::check_elements;

/// Visits the rows outside `skipped`, which are NULL. `each` adds a row's entries somewhere, and gives
/// how many there now are in all, or adds none and gives `None` for NULL.
pub(crate) fn shape_rows(
    args: &Args,
    skipped: Option<NullBuffer>,
    each: &mut dyn FnMut(Row) -> Result<Option<usize>>,
) -> Result<Shape> {
    let (readers, mut offsets, mut nulls) = (args.readers(), vec![0], NullBufferBuilder::new(args.rows));
    for index in 0..args.rows {
        let row = Row { readers: &readers, index };
        let end = match skipped.as_ref().is_some_and(|skipped| skipped.is_null(index)) {
            true => None,
            false => each(row).or_else(|error| args.tolerate(error, row).map(|()| None))?,
        };
        check_elements(end.unwrap_or(0))?;
        offsets.push(end.map_or(offsets[index], |end| end as i32));
        nulls.append(end.is_some());
    }
    Ok(Shape { offsets: OffsetBuffer::new(offsets.into()), nulls: nulls.finish() })
}

/// Positions in several arrays of one type.
#[derive(Default)]
struct Picks(Vec<(usize, usize)>);

impl Picks {
    fn add(&mut self, source: usize, positions: impl IntoIterator<Item = usize>) {
        self.0.extend(positions.into_iter().map(|position| (source + 1, position)));
    }

    fn add_nulls(&mut self, count: usize) -> Result<()> {
        check_elements(self.0.len() + count)?;
        self.0.resize(self.0.len() + count, (0, 0));
        Ok(())
    }

    /// Adds a position, or NULL for none.
    fn add_or_null(&mut self, source: usize, position: Option<usize>) {
        self.0.push(position.map_or((0, 0), |position| (source + 1, position)));
    }

    /// Ends a row for [`shape_rows`].
    fn end(&self) -> Result<Option<usize>> {
        Ok(Some(self.0.len()))
    }

    fn take(&self, sources: &[&ArrayRef]) -> Result<ArrayRef> {
        let null = new_null_array(sources[0].data_type(), 1);
        let sources: Vec<&dyn Array> =
            [&null].into_iter().chain(sources.iter().copied()).map(AsRef::as_ref).collect();
        Ok(interleave(&sources, &self.0)?)
    }
}

/// All the elements of an array argument, or all the keys of a map.
fn elements<'a>(args: &Args<'a>, argument: usize) -> &'a ArrayRef {
    &nested::entries(&args.columns[argument])[0]
}

/// The rows in which one argument is NULL.
fn nulls_of(args: &Args, argument: usize) -> Option<NullBuffer> {
    match args.columns[argument].logical_nulls() {
        Some(nulls) if nulls.len() != args.rows => nulls.is_null(0).then(|| NullBuffer::new_null(args.rows)),
        nulls => nulls,
    }
}

/// Makes an array for each row outside `skipped` from the positions in `sources` that `each` picks.
fn gather(
    args: &Args,
    skipped: Option<NullBuffer>,
    sources: &[&ArrayRef],
    each: &mut dyn FnMut(Row, &mut Picks) -> Result<()>,
) -> Result<ArrayRef> {
    let mut picks = Picks::default();
    shape_rows(args, skipped, &mut |row| each(row, &mut picks).and_then(|()| picks.end()))?
        .list(picks.take(sources)?)
}

/// Has `each` reorder or thin out the positions of the first argument's elements.
pub(crate) fn rearrange(args: &Args, each: &mut dyn FnMut(Row, &mut Vec<usize>)) -> Result<ArrayRef> {
    let mut items = Vec::new();
    gather(args, args.nulls(), &[elements(args, 0)], &mut |row, picks| {
        items.extend(row.items(0));
        each(row, &mut items);
        picks.add(0, items.drain(..));
        Ok(())
    })
}
