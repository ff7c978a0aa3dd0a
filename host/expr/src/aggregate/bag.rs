//! Folds that keep each group's values, and the functions that need them all.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BooleanArray, Int64Array, UInt32Array, new_empty_array},
    buffer::OffsetBuffer,
    compute::{interleave, take},
    datatypes::DataType,
};
use hashbrown::HashMap;
use wasmill_model::{Error, Result, types};

use super::{Aggregate, Fold, passing};
use crate::{
    Expr, Reader,
    kernel::ok,
    nested::{self, Shape},
    ops,
    order::{self, KeyEncoder},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeats {
    Kept,
    Dropped,
    /// A second argument, if there is one, says how many times a value counts.
    Counted,
}

/// The state is the values other than NULL, in order of arrival, and their counts if those are kept.
pub(super) fn aggregate(repeats: Repeats, element: &DataType) -> Aggregate {
    let state = [("values", types::list(element.clone())), ("counts", types::list(DataType::Int64))];
    let element = element.clone();
    Aggregate::new(state.into_iter().take(1 + usize::from(repeats == Repeats::Counted)), move || {
        Ok(Box::new(Bag {
            repeats,
            encoder: (repeats != Repeats::Kept).then(|| KeyEncoder::new(&element)).transpose()?,
            chunks: vec![new_empty_array(&element)],
            entries: Vec::new(),
            known: HashMap::new(),
            groups: 0,
        }))
    })
}

/// Applies `inner` to the distinct values of its arguments.
pub(super) fn distinct(inner: Aggregate, mut arguments: Vec<Expr>) -> (Aggregate, Expr) {
    let width = arguments.len();
    let argument = match width {
        1 => arguments.remove(0),
        _ => {
            ops::named_struct(arguments.into_iter().enumerate().map(|(i, a)| (format!("c{i}"), a)).collect())
        }
    };
    let (name, data_type) = (inner.answer.to_string(), inner.return_type().clone());
    let outer =
        aggregate(Repeats::Dropped, argument.data_type()).answered_by(&name, data_type, move |args| {
            let (shape, mut columns) = nested::unpack(&args.columns[0])?;
            if width > 1 {
                columns = (0..width).map(|i| nested::field(&columns[0], i)).collect::<Result<_>>()?;
            }
            let groups: Vec<_> = shape.parents().values().iter().map(|group| *group as usize).collect();
            let mut accumulator = inner.accumulator()?;
            accumulator.update(&columns, &groups, None, args.rows)?;
            accumulator.evaluate()
        });
    (outer, argument)
}

/// Of equally frequent values, gives the least.
pub(super) fn mode(element: &DataType) -> Aggregate {
    aggregate(Repeats::Counted, element).answered_by("mode", element.clone(), |args| {
        let values = &nested::entries(&args.columns[0])[0];
        let compare = order::comparator(values, values)?;
        ops::pick(args, values, &mut |row| {
            let counted = row.items(0).zip(row.items(1).map(|item| row.elements(1).int(item)));
            Ok(counted.max_by(|a, b| a.1.cmp(&b.1).then_with(|| compare(b.0, a.0))).map(|(item, _)| item))
        })
    })
}

/// Of strings or binaries.
pub(super) fn listagg(element: &DataType, separator: Vec<u8>) -> Aggregate {
    let name = format!("listagg by {separator:?}");
    aggregate(Repeats::Kept, element).answered_by(&name, element.clone(), move |args| {
        args.map(&mut |row| {
            let parts: Vec<_> = row.items(0).map(|item| row.elements(0).bytes(item)).collect();
            ok((!parts.is_empty()).then(|| parts.join(&separator[..])))
        })
    })
}

struct Entry {
    group: usize,
    /// The chunk and the row.
    place: (usize, usize),
    count: i64,
}

struct Bag {
    repeats: Repeats,
    encoder: Option<KeyEncoder>,
    chunks: Vec<ArrayRef>,
    entries: Vec<Entry>,
    /// The entry for a group followed by a value's key.
    known: HashMap<Box<[u8]>, usize>,
    groups: usize,
}

impl Bag {
    /// `columns` are the values and perhaps their counts.
    fn add(&mut self, columns: &[ArrayRef], rows: &mut dyn Iterator<Item = (usize, usize)>) -> Result<()> {
        let (values, counts) = (Reader::new(&columns[0]), columns.get(1).map(Reader::new));
        let keys = self.encoder.as_ref().map(|encoder| encoder.encode(&columns[0])).transpose()?;
        let (mut kept, mut key) = (Vec::new(), Vec::new());
        for (row, group) in rows.filter(|(row, _)| !values.is_null(*row)) {
            let count =
                counts.as_ref().map_or(1, |counts| if counts.is_null(row) { 0 } else { counts.int(row) });
            if count < 0 {
                return Err(Error::data(format!(
                    "a percentile's frequency cannot be {count}; filter it out"
                )));
            } else if count == 0 {
                continue;
            }
            if let Some(keys) = &keys {
                key.clear();
                key.extend(group.to_le_bytes());
                key.extend(keys.row(row).data());
                if let Some(entry) = self.known.get(&key[..]) {
                    self.entries[*entry].count = self.entries[*entry].count.saturating_add(count);
                    continue;
                }
                self.known.insert(key[..].into(), self.entries.len());
            }
            self.entries.push(Entry { group, place: (self.chunks.len(), kept.len()), count });
            kept.push(row as u32);
        }
        self.chunks.push(take(&columns[0], &UInt32Array::from(kept), None)?);
        Ok(())
    }
}

impl Fold for Bag {
    fn grow(&mut self, groups: usize) -> Result<()> {
        self.groups = groups;
        Ok(())
    }

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        self.add(arguments, &mut passing(groups, filter))
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let (shape, mut columns) = nested::unpack(&state[0])?;
        if let Some(counts) = state.get(1) {
            columns.extend(nested::unpack(counts)?.1);
        }
        self.add(&columns, &mut shape.parents().values().iter().map(|row| groups[*row as usize]).enumerate())
    }

    fn state(mut self: Box<Self>) -> Result<Vec<ArrayRef>> {
        nested::offset(self.entries.len())?;
        self.entries.sort_by_key(|entry| entry.group);
        let mut lengths = vec![0; self.groups];
        self.entries.iter().for_each(|entry| lengths[entry.group] += 1);
        let shape = Shape { offsets: OffsetBuffer::from_lengths(lengths), nulls: None };
        let chunks: Vec<&dyn Array> = self.chunks.iter().map(AsRef::as_ref).collect();
        let places: Vec<_> = self.entries.iter().map(|entry| entry.place).collect();
        let mut state = vec![shape.clone().list(interleave(&chunks, &places)?)?];
        if self.repeats == Repeats::Counted {
            state.push(
                shape.list(Arc::new(Int64Array::from_iter_values(self.entries.iter().map(|e| e.count))))?,
            );
        }
        Ok(state)
    }
}
