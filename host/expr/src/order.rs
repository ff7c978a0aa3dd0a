//! Spark's order and equality: NaN equals itself and is the largest number, -0.0 equals 0.0, and a
//! NULL inside an array or a struct equals another and comes first.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, DynComparator, make_array, make_comparator},
    compute::SortOptions,
    datatypes::{DataType, Float32Type, Float64Type},
    row::{RowConverter, Rows, SortField},
};
use wasmill_model::{Result, refuse, types};

use crate::nested;

/// Gives each float, however deep, the one bit pattern of its value, so that Arrow's order is Spark's.
pub fn normalize(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>();
            Arc::new(values.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }))
        }
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>();
            Arc::new(values.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }))
        }
        other if nested::contains(other, DataType::is_floating) => {
            let data = array.to_data();
            let children = data.child_data().iter().map(|c| Ok(normalize(&make_array(c.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}

/// Compares a position in `left` with one in `right`, which has the same type.
pub fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    if left.data_type().is_null() {
        return Ok(Box::new(|_, _| std::cmp::Ordering::Equal));
    }
    Ok(make_comparator(&normalize(left)?, &normalize(right)?, SortOptions::default())?)
}

/// Turns values into bytes that compare and hash as the values do. The bytes are never stored.
pub struct KeyEncoder(RowConverter);

impl KeyEncoder {
    pub fn new(data_type: &DataType) -> Result<Self> {
        Ok(Self(RowConverter::new(vec![SortField::new(data_type.clone())])?))
    }

    pub fn encode(&self, array: &ArrayRef) -> Result<Rows> {
        Ok(self.0.convert_columns(&[normalize(array)?])?)
    }
}

/// The keys of one array.
pub fn keys(array: &ArrayRef) -> Result<Rows> {
    KeyEncoder::new(array.data_type())?.encode(array)
}

/// Refuses a type whose values cannot be compared.
pub fn require_order(what: &str, data_type: &DataType) -> Result<()> {
    if nested::contains(data_type, |inner| matches!(inner, DataType::Map(..))) {
        refuse!(
            "{what} cannot compare values of {}; compare sort_array(map_entries(…)) instead",
            types::type_name(data_type)
        );
    }
    if nested::contains(data_type, |inner| *inner == types::CALENDAR_INTERVAL) {
        refuse!("{what} cannot compare intervals that mix months with days; add them to a date first");
    }
    Ok(())
}
