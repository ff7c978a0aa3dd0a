//! Taking lists, maps and structs apart, and putting them together in their one Arrow form.

use std::sync::Arc;

use arrow::{
    array::*,
    buffer::{NullBuffer, OffsetBuffer},
    compute::{nullif, take},
    datatypes::DataType,
};
use wasmill_model::{Error, Result, types};

/// A position as Arrow's offsets hold it.
#[inline]
pub fn offset(position: usize) -> Result<i32> {
    i32::try_from(position).map_err(|_| {
        Error::invalid("a column of one batch grew past 2 GiB or 2 billion elements; make the values smaller")
    })
}

/// Which entries belong to which row of a list or a map.
#[derive(Clone)]
pub struct Shape {
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
}

impl Shape {
    pub fn list(self, elements: ArrayRef) -> Result<ArrayRef> {
        let item = types::list_item(elements.data_type().clone());
        Ok(Arc::new(ListArray::try_new(item, self.offsets, elements, self.nulls)?))
    }

    /// Does not look for repeated keys.
    pub fn map(self, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
        if keys.logical_null_count() > 0 {
            return Err(Error::data("a map's key cannot be NULL; filter such entries out"));
        }
        let field = types::map_entries(keys.data_type().clone(), values.data_type().clone());
        let entries = record(field.data_type(), vec![keys.clone(), values], None, keys.len())?;
        Ok(Arc::new(MapArray::try_new(field, self.offsets, entries.as_struct().clone(), self.nulls, false)?))
    }

    /// The row that each entry belongs to.
    pub fn parents(&self) -> UInt32Array {
        let rows = self.offsets.lengths().enumerate();
        UInt32Array::from_iter_values(
            rows.flat_map(|(row, length)| std::iter::repeat_n(row as u32, length)).collect::<Vec<_>>(),
        )
    }

    /// Each entry's place in its row, from 0.
    pub fn ordinals(&self) -> ArrayRef {
        Arc::new(Int32Array::from(
            self.offsets.lengths().flat_map(|length| 0..length as i32).collect::<Vec<_>>(),
        ))
    }
}

/// A list's elements or a map's keys and values, unsliced. Positions from a reader refer to these.
pub fn entries(array: &ArrayRef) -> &[ArrayRef] {
    match array.as_map_opt() {
        Some(map) => map.entries().columns(),
        None => std::slice::from_ref(array.as_list::<i32>().values()),
    }
}

/// Like [`entries`], but without those that are sliced off or under a NULL. No row has them, so they
/// must not be able to fail a computation.
pub fn unpack(array: &ArrayRef) -> Result<(Shape, Vec<ArrayRef>)> {
    let offsets = array.as_map_opt().map_or_else(|| array.as_list::<i32>().offsets(), MapArray::offsets);
    let visible =
        |row: usize| if array.is_null(row) { 0..0 } else { offsets[row] as u32..offsets[row + 1] as u32 };
    let compact = OffsetBuffer::<i32>::from_lengths((0..array.len()).map(|row| visible(row).len()));
    let (start, count) = (offsets[0] as usize, compact[array.len()] as usize);
    let children = if count == offsets[array.len()] as usize - start {
        entries(array).iter().map(|child| child.slice(start, count)).collect()
    } else {
        let picks = UInt32Array::from((0..array.len()).flat_map(visible).collect::<Vec<_>>());
        entries(array).iter().map(|child| take(child, &picks, None)).collect::<Result<_, _>>()?
    };
    Ok((Shape { offsets: compact, nulls: array.nulls().cloned() }, children))
}

/// A struct's field, which is NULL wherever the struct is.
pub fn field(array: &ArrayRef, position: usize) -> Result<ArrayRef> {
    let column = array.as_struct().column(position);
    match array.nulls().filter(|nulls| nulls.null_count() > 0 && !column.data_type().is_null()) {
        Some(nulls) => Ok(nullif(column, &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(column.clone()),
    }
}

/// A column of structs.
pub fn record(
    data_type: &DataType,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = data_type else { return Err(Error::bug("not a struct")) };
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?))
}

/// The type of a list's elements.
pub fn element_type(data_type: &DataType) -> Option<&DataType> {
    if let DataType::List(item) = data_type { Some(item.data_type()) } else { None }
}

/// Whether a type, or any type inside it, passes a test.
pub fn contains(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => contains(inner.data_type(), test),
            DataType::Struct(fields) => fields.iter().any(|field| contains(field.data_type(), test)),
            _ => false,
        }
}
