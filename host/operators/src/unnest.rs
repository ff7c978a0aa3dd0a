//! A row for each element of an array or a map: `explode` and its family, and sliding windows.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Builder, RecordBatch, UInt32Array, UInt32Builder},
    compute::take_arrays,
    datatypes::SchemaRef,
};
use wasmill_model::{Error, Result};

use crate::{OUTPUT_ROWS, batch};

/// Unnests the last column. With `outer`, an empty or NULL collection gives one row of NULLs.
pub fn unnest(
    rows: &RecordBatch,
    (outer, with_position): (bool, bool),
    schema: &SchemaRef,
    emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let (last, carried) = rows.columns().split_last().ok_or_else(|| Error::bug("nothing to unnest"))?;
    let (offsets, items) = match (last.as_list_opt::<i32>(), last.as_map_opt()) {
        (Some(list), _) => (list.offsets(), std::slice::from_ref(list.values())),
        (_, Some(map)) => (map.offsets(), map.entries().columns()),
        _ => return Err(Error::bug(format!("cannot unnest {}", last.data_type()))),
    };
    let mut pairs = (0..rows.num_rows()).flat_map(|row| {
        let elements = if last.is_valid(row) { offsets[row]..offsets[row + 1] } else { 0..0 };
        let filler = (outer && elements.is_empty()).then_some(None);
        elements.map(Some).chain(filler).map(move |element| (row, element))
    });
    loop {
        let (mut parents, mut elements, mut positions) =
            (Vec::new(), UInt32Builder::new(), Int32Builder::new());
        for (row, element) in pairs.by_ref().take(OUTPUT_ROWS) {
            parents.push(row as u32);
            elements.append_option(element.map(|element| element as u32));
            positions.append_option(element.map(|element| element - offsets[row]));
        }
        let count = parents.len();
        if count == 0 {
            return Ok(());
        }
        let mut columns = take_arrays(carried, &UInt32Array::from(parents), None)?;
        columns.extend(with_position.then(|| Arc::new(positions.finish()) as ArrayRef));
        columns.extend(take_arrays(items, &elements.finish(), None)?);
        emit(batch(schema, columns, count)?)?;
    }
}
