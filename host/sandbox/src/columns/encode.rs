//! The way in.

use std::ops::Range;

use arrow::{
    array::{Array, AsArray, RecordBatch, downcast_primitive_array},
    buffer::BooleanBuffer,
    datatypes::{DataType, ToByteSlice},
};
use wasmill_model::{Error, Result};

use crate::abi::Table;

pub fn encode(batch: &RecordBatch, rows: Range<usize>) -> Result<Table> {
    let mut buffers = Vec::with_capacity(3 * batch.num_columns());
    for column in batch.columns() {
        write(column, rows.clone(), &mut buffers)?;
    }
    Ok(Table { rows: rows.len() as u32, buffers })
}

fn write(array: &dyn Array, rows: Range<usize>, out: &mut Vec<Vec<u8>>) -> Result<()> {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    out.push(nulls.map_or_else(Vec::new, |nulls| bits(nulls.inner(), &rows)));
    downcast_primitive_array!(
        array => out.push(array.values()[rows].to_byte_slice().to_vec()),
        DataType::Boolean => out.push(bits(array.as_boolean().values(), &rows)),
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            let bytes = offsets(strings.value_offsets(), rows, out);
            out.push(strings.value_data()[bytes].to_vec());
        }
        DataType::Binary => {
            let binaries = array.as_binary::<i32>();
            let bytes = offsets(binaries.value_offsets(), rows, out);
            out.push(binaries.value_data()[bytes].to_vec());
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            write(lists.values(), offsets(lists.value_offsets(), rows, out), out)?;
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let entries = offsets(maps.value_offsets(), rows, out);
            write(maps.keys(), entries.clone(), out)?;
            write(maps.values(), entries, out)?;
        }
        DataType::Struct(_) => {
            for field in array.as_struct().columns() {
                write(field, rows.clone(), out)?;
            }
        }
        other => return Err(Error::bug(format!("{other} cannot be sent to a function"))),
    );
    Ok(())
}

fn bits(buffer: &BooleanBuffer, rows: &Range<usize>) -> Vec<u8> {
    buffer.slice(rows.start, rows.len()).sliced()[..rows.len().div_ceil(8)].to_vec()
}

/// Writes the rows' offsets, moved to start at 0, and returns the range that they pointed into.
fn offsets(all: &[i32], rows: Range<usize>, out: &mut Vec<Vec<u8>>) -> Range<usize> {
    let (first, last) = (all[rows.start], all[rows.end]);
    let moved: Vec<[u8; 4]> =
        all[rows.start..=rows.end].iter().map(|offset| (offset - first).to_le_bytes()).collect();
    out.push(moved.into_flattened());
    first as usize..last as usize
}
